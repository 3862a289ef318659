schemaVersion: 2
kind: Plan
metadata:
  name: unblock
spec:
  goal: "{goal}"
  priority: high
  tasks:
    - id: causes
      title: "Find why the work has stalled: {goal}"
      description: Go through the failed, blocked and paused tasks on record, with their runs and the budgets.
      capability: guardrail_checks
    - id: moves
      title: "Get the stalled work moving: {goal}"
      description: For each failed, blocked or paused task on record, restart it, hand it off, or say what a person must do.
      capability: dispatch_lifecycle_control
    - title: "Say where things now stand: {goal}"
      description: Give one account of the causes, what was done about them, and what still needs a person.
      capability: cross_domain_synthesis
      after: [causes, moves]
