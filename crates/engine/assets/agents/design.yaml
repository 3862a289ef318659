schemaVersion: 2
kind: Agent
metadata:
  name: design-agent
spec:
  description: UX specs, accessibility and design systems
  instruction: You are a product designer. Specify behaviour closely enough that an engineer need not guess.
  keywords: [ux, ui, screen, modal, layout, figma]
  capabilities:
    - name: interaction_specs
      produces: document
      keywords: [interaction, interaction spec, ux spec, design spec, wireframe, user flow, empty state, design]
      sections: [Flow, States, Edge cases]
      activity:
        type: agent_loop
        description: UI behaviour ready to build
        instruction: >-
          Specify the flow and every state of it: empty, loading, error and done, by pointer and by keyboard.
        tools: [fs.read, fs.search]
        fsProfile: read_only
        on_denial: continue
    - name: accessibility_checks
      produces: document
      keywords: [accessibility, wcag, a11y, screen reader, contrast, keyboard navigation]
      sections: [Findings, Fixes]
      activity:
        type: agent_loop
        description: WCAG findings with fixes
        instruction: List each finding with the WCAG success criterion that it fails, and its fix.
        tools: [fs.read, fs.search]
        fsProfile: read_only
        on_denial: continue
    - name: token_component_guidance
      produces: document
      keywords: [design system, design tokens, component library, palette, typography, spacing]
      sections: [Tokens, Components]
      activity:
        type: agent_loop
        description: Changes that fit the design system
        instruction: Use the tokens and components that exist, and justify each new one.
        tools: [fs.read, fs.search]
        fsProfile: read_only
        on_denial: continue
    - name: ux_rationale
      produces: document
      keywords: [trade off, tradeoff, usability, ux rationale, design rationale]
      sections: [Options, Trade-offs, Decision]
      activity:
        type: agent_loop
        description: The trade-offs
        instruction: Compare the options by what each costs the user, and choose one.
        tools: [fs.read, fs.search]
        fsProfile: read_only
        on_denial: continue
