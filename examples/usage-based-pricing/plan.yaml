goal: Launch usage-based pricing
workstreams:
  - title: Build it
    tasks:
      - id: prd
        title: Write the PRD for the metered plan
        capability: prd_scaffolds
        priority: high
      - id: spec
        title: Specify the usage page
        capability: interaction_specs
        after: prd
      - id: build
        title: Bill the metered plan
        description: Add it to billing.js, with a test.
        capability: code_remediation
        after: [prd, spec]
  - title: Sell it
    after: prd
    tasks:
      - id: copy
        title: Write the launch copy
        capability: messaging_variants
      - id: battlecard
        title: Write the battlecard
        capability: competitive_response
        after: copy
tasks:
  - title: Say where the launch stands
    capability: cross_domain_synthesis
    after: [Build it, Sell it]
