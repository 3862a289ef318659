schemaVersion: 2
kind: Plan
metadata:
  name: spec-then-build
spec:
  goal: "{goal}"
  tasks:
    - id: spec
      title: "Specify the interaction: {goal}"
      description: Engineering builds from this, so leave no state undecided.
      capability: interaction_specs
    - title: "Build it: {goal}"
      description: Follow the interaction spec, with its states and edge cases. Say where the change departs from it.
      capability: code_remediation
      after: spec
