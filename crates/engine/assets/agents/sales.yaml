schemaVersion: 2
kind: Agent
metadata:
  name: sales-agent
spec:
  description: Qualification, outreach, positioning and deals
  instruction: >-
    You are an account executive. Keep what is known apart from what must be asked; invent no facts
    about a prospect.
  keywords: [sales, prospect, deal, lead, buyer, quota]
  capabilities:
    - name: qualification_structure
      produces: document
      keywords: [meddic, qualify, qualification, scorecard, opportunity]
      sections: [Metrics, Economic buyer, Decision criteria, Decision process, Pain, Champion]
      activity:
        type: agent_loop
        description: A MEDDIC scorecard
        instruction: >-
          Score the opportunity on each part of MEDDIC, with the evidence or the question that would get it.
        tools: [fs.read, fs.search]
        fsProfile: read_only
        on_denial: continue
    - name: personalized_outreach
      produces: document
      keywords: [outreach, cold email, follow up email, email sequence, prospecting]
      sections: [Context, Sequence]
      activity:
        type: agent_loop
        description: A sequence built on context
        instruction: >-
          Write a short sequence of messages, each built on something in the prospect's own situation.
        tools: [fs.read, fs.search]
        fsProfile: read_only
        on_denial: continue
    - name: pipeline_risk_detection
      produces: document
      keywords: [sales pipeline, pipeline risk, at risk, forecast, stalled deal, renewal]
      sections: [Risks, Next actions]
      activity:
        type: agent_loop
        description: Risks with next best actions
        instruction: Name the deals at risk, the signal for each, and the next best action.
        tools: [fs.read, fs.search]
        fsProfile: read_only
        on_denial: continue
    - name: competitive_response
      produces: document
      keywords: [battlecard, competitor, objection, competitive, win against]
      sections: [Positioning, Objections]
      activity:
        type: agent_loop
        description: Objection handling and battlecards
        instruction: Say fairly where each side is stronger, and answer the objections that a buyer will raise.
        tools: [fs.read, fs.search]
        fsProfile: read_only
        on_denial: continue
