schemaVersion: 2
kind: Plan
metadata:
  name: plan-then-build
spec:
  goal: "{goal}"
  tasks:
    - id: prd
      title: "Write the PRD: {goal}"
      description: Engineering builds from this, so keep it to what one change can deliver.
      capability: prd_scaffolds
    - title: "Build it: {goal}"
      description: Meet the acceptance criteria of the PRD. Say which ones the change leaves open.
      capability: code_remediation
      after: prd
