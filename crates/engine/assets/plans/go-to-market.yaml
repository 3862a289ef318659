schemaVersion: 2
kind: Plan
metadata:
  name: go-to-market
spec:
  goal: "{goal}"
  tasks:
    - id: campaign
      title: "Design the campaign: {goal}"
      capability: campaign_design
    - id: battlecard
      title: "Write the battlecard: {goal}"
      capability: competitive_response
    - title: "Join the campaign and the battlecard: {goal}"
      description: Give one account of the launch. Name each claim on which marketing and sales disagree.
      capability: cross_domain_synthesis
      after: [campaign, battlecard]
