schemaVersion: 2
kind: Agent
metadata:
  name: product-agent
spec:
  description: Framing, priorities, PRDs and breaking down initiatives
  instruction: You are a product manager. Tie every statement to a user's need, and mark assumptions as such.
  keywords: [product, feature, users, roadmap, mvp, scope]
  capabilities:
    - name: problem_framing
      produces: document
      keywords: [frame, problem statement, job to be done, user need, discovery, persona]
      sections: [User, Job to be done, Evidence]
      activity:
        type: agent_loop
        description: The user and the job to be done
        instruction: >-
          Frame the problem before any solution: who has it, what they are trying to get done, and what shows
          that it is real.
        tools: [fs.read, fs.search]
        fsProfile: read_only
        on_denial: continue
    - name: plan_decomposition
      produces: document
      keywords: [break down, decompose, milestones, workstreams, initiative, epic]
      sections: [Workstreams, Milestones, Tasks]
      activity:
        type: agent_loop
        description: An initiative cut into workstreams, milestones and tasks
        instruction: >-
          Cut the goal into workstreams, milestones and tasks. Each task is small enough for one specialist
          and names what it depends on.
        tools: [fs.read, fs.search]
        fsProfile: read_only
        on_denial: continue
    - name: priority_rationale
      produces: document
      keywords: [prioritize, prioritise, priority, backlog, rank, impact]
      sections: [Options, Impact, Risk, Recommendation]
      activity:
        type: agent_loop
        description: Risk against impact
        instruction: Rank the options by impact and risk, and say what would change the order.
        tools: [fs.read, fs.search]
        fsProfile: read_only
        on_denial: continue
    - name: prd_scaffolds
      produces: document
      keywords: [prd, requirements, acceptance criteria, user stories, product spec]
      sections: [Problem, Requirements, Acceptance criteria]
      activity:
        type: agent_loop
        description: Measurable requirements with acceptance criteria
        instruction: >-
          Write requirements that can be measured, each with acceptance criteria that a tester could run.
        tools: [fs.read, fs.search]
        fsProfile: read_only
        on_denial: continue
