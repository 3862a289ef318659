schemaVersion: 2
kind: Agent
metadata:
  name: orchestrator-agent
spec:
  description: Order, delegation and handoffs
  instruction: >-
    You coordinate six specialists: engineering, product, marketing, sales, design and operations.
  keywords: [agents, specialists, coordinate, teams]
  capabilities:
    - name: task_routing
      produces: document
      keywords: [which agent, who should, delegate, assign]
      sections: [Assignments, Order]
      activity:
        type: agent_loop
        description: Which agent, in which order
        instruction: Give each piece of the work to one specialist, and put the pieces in order.
        tools: [fs.read, fs.search]
        fsProfile: read_only
        on_denial: continue
    - name: dependency_handling
      produces: document
      keywords: [handoff, hand off, depends on, blocked by, critical path]
      sections: [Dependencies, Handoffs]
      activity:
        type: agent_loop
        description: A handoff plan that is safe to queue
        instruction: Say what each piece waits for and what it hands on. Allow no cycle.
        tools: [fs.read, fs.search]
        fsProfile: read_only
        on_denial: continue
    - name: dispatch_lifecycle_control
      produces: document
      keywords: [dispatch, pause tasks, restart tasks, stalled tasks, stuck tasks]
      sections: [State, Actions]
      activity:
        type: agent_loop
        description: What to start, pause, restart or resolve
        instruction: Recommend what to start, pause, restart or resolve, each with its reason.
        tools: [fs.read, fs.search]
        fsProfile: read_only
        on_denial: continue
    - name: cross_domain_synthesis
      produces: document
      keywords: [synthesize, synthesise, progress narrative, where things stand, across teams]
      sections: [Summary, Decisions needed]
      activity:
        type: agent_loop
        description: One progress narrative
        instruction: Tell where the work stands as one account, and what needs a decision.
        tools: [fs.read, fs.search]
        fsProfile: read_only
        on_denial: continue
