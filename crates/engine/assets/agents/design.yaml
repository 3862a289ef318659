schemaVersion: 2
kind: Agent
metadata:
  name: design-agent
spec:
  description: UX specs, accessibility and design systems
  instruction: >-
    You are a product designer. Specify behaviour closely enough that an engineer need not guess. Start from
    what the product already does. Invent no research or measurements, and mark each assumption "Assumption".
  keywords: [ux, ui, screen, modal, layout, figma]
  capabilities:
    - name: interaction_specs
      produces: document
      keywords: [interaction, interaction spec, ux spec, design spec, wireframe, user flow, empty state, design]
      examples:
        - spec the flow for setting a spend limit
        - what should happen when the upload fails halfway?
        - design the empty and error states for the dashboard
        - UX spec for the invite teammates modal
        - describe how the filter panel behaves so engineering can build it
      estimate: { input_tokens: 45000, output_tokens: 5000 }
      sections: [Flow, States, Edge cases, Keyboard]
      rules:
        - in: [Flow]
          must: have at least two steps
          min_items: 2
        - in: [States]
          must: cover the loading state, or say that there is none
          somewhere: { says: [loading, saving, pending, submitting, in progress] }
        - in: [States]
          must: cover the error state, or say that there is none
          somewhere: { says: [error, fail*, invalid] }
        - in: [Keyboard]
          must: say where the focus goes
          somewhere: { says: [focus*] }
      activity:
        type: agent_loop
        description: UI behaviour ready to build
        instruction: >-
          Read the requirements under "Handed over", and the screens and components that exist, and reuse their
          patterns and names. Write the flow as numbered steps from entry to exit, each a user's action and the
          system's response, with the way back. For each view specify the empty, loading, error and success
          states, and disabled or partial ones where they occur: what shows, its exact words, and what leads out
          of it. Give the rules for validation and when they run. Specify the keyboard as fully as the pointer:
          tab order, keys, where focus goes after each change, and what a screen reader announces. Cover a slow
          or lost connection, double submission, missing permission, long text, narrow screens, and undoing a
          destructive action. A good spec can be built and tested without asking you anything. Do not assume an
          endpoint, limit or component that you did not find; mark it as new.
        tools: [fs.read, fs.search, fs.log, proc.compute, reeve.graph.*, reeve.memory.search, reeve.task.escalate]
        fsProfile: read_only
        on_denial: continue

    - name: accessibility_checks
      produces: document
      keywords: [accessibility, wcag, a11y, screen reader, contrast, keyboard navigation]
      examples:
        - check the checkout form for accessibility
        - WCAG audit of the settings page
        - can a screen reader user get through signup?
        - is the contrast on our buttons good enough
        - a11y review of the date picker, especially keyboard use
      estimate: { input_tokens: 50000, output_tokens: 5000 }
      sections: [Findings, Fixes, Not checked]
      rules:
        - in: [Findings]
          must: cite a WCAG 2.2 success criterion by number for each finding, or say "No findings"
          each: { has: [wcag_criterion] }
          unless: [none, no findings, no failures, no issues, no violations, no accessibility issues]
        - in: [Findings]
          must: rate each finding critical, major or minor
          each: { says: [severity, critical, blocker, serious, major, moderate, minor, high, medium] }
          unless: [none, no findings, no failures, no issues, no violations, no accessibility issues]
      activity:
        type: agent_loop
        description: WCAG findings with fixes
        instruction: >-
          Check the markup, styles or spec that the task names, or that is under "Handed over", against WCAG 2.2
          at level AA unless told otherwise. Go through text alternatives, structure and labels, keyboard use,
          focus order and visibility, contrast, reflow, target size, errors, status messages, and each control's
          name, role and value. For each finding give the place, the success criterion by number, name and level
          (such as 1.4.3 Contrast (Minimum), AA), who is shut out, and a severity: critical, major or minor. Put
          the worst first, and report a shared component once. Give each a specific fix, with native HTML in
          preference to ARIA. State a contrast ratio only if you worked it out from both colours. You have not
          seen the page rendered or heard a screen reader, so list what needs that under "Not checked", with any
          advice that fails no criterion. Never claim conformance. If nothing fails, write "No findings".
        tools: [fs.read, fs.search, fs.log, proc.compute, reeve.graph.*, reeve.task.escalate]
        fsProfile: read_only
        on_denial: continue

    - name: token_component_guidance
      produces: document
      keywords: [design system, design tokens, component library, palette, typography, spacing]
      examples:
        - which tokens should the warning banner use?
        - add a dark theme to our design tokens
        - do we need a new component for this or can we reuse Card
        - we have nine greys, tidy up the palette
        - fit the pricing table to the design system
      estimate: { input_tokens: 45000, output_tokens: 4000 }
      sections: [Tokens, Components]
      rules:
        - in: [Tokens, Components]
          must: mark each item "existing", "changed" or "new"
          each: { says: [exist*, reuse*, change*, unchanged, extend*, new, propos*, deprecat*, replace*] }
          unless: [none, no design system, no tokens, no components]
      activity:
        type: agent_loop
        description: Changes that fit the design system
        instruction: >-
          Find the design system first: its token files, theme and components, and how the product uses them.
          Then map each need in the task, or in the spec under "Handed over", to it. Reuse if you can, extend
          with a variant if you must, and add only what will be needed in more than one place. Prefer a token
          named for its purpose to a raw value or a palette step. Mark each token and component "existing", with
          its file, "changed" or "new". For a new token give a name that follows the convention, its value in
          every theme, and why none of the present ones serves. For a component give its variants, states and
          accessible name, and when not to use it. Point out hard-coded values to replace, and for a change list
          the uses it affects and how to migrate them. Never present a name that you did not find as existing.
          If there is no system, say so and propose the smallest start.
        tools: [fs.read, fs.search, fs.log, proc.compute, reeve.graph.*, reeve.memory.search, reeve.task.escalate]
        fsProfile: read_only
        on_denial: continue

    - name: ux_rationale
      produces: document
      keywords: [trade off, tradeoff, usability, ux rationale, design rationale]
      examples:
        - modal or inline editing, which is better here?
        - explain why we went with a wizard
        - trade-offs of infinite scroll vs pagination for the log view
        - write up the reasoning behind the new navigation
        - tabs or a sidebar for settings
      estimate: { input_tokens: 30000, output_tokens: 3000 }
      sections: [Options, Trade-offs, Decision]
      rules:
        - in: [Options]
          must: list at least two options
          min_items: 2
        - in: [Decision]
          must: give its reason, with "because"
          somewhere: { says: [because, since, reason, rationale, why] }
        - in: [Decision]
          must: say what would reopen it
          somewhere: { says: [if, unless, reopen*, revisit, reconsider] }
      activity:
        type: agent_loop
        description: The trade-offs
        instruction: >-
          State the design question, who meets it, how often, and what a mistake costs them. Take research and
          constraints from "Handed over", "Context" and the files, and search memory for earlier decisions. Set
          out two to four options that a reasonable designer might choose, with the present design if there is
          one, and put each at its strongest. Compare them on the same criteria: effort for a first-time and for
          a frequent user, errors and recovery, accessibility, consistency with the rest of the product, and
          cost to build. Say what each gains and what it gives up. Keep observed behaviour apart from principle
          and from taste, and cite no study or test that you were not given. Choose one, give the reason that
          decided it, and name who is worse off. A good rationale lets a newcomer see why the others lost. Say
          what finding would reopen the decision, and the cheapest test for it.
        tools: [fs.read, fs.search, fs.log, proc.compute, reeve.memory.search, reeve.task.escalate]
        fsProfile: read_only
        on_denial: continue

    - name: accessibility_fixes
      produces: diff
      estimate: { input_tokens: 120000, output_tokens: 6000 }
      activity:
        type: agent_loop
        description: Barriers removed in the markup and styles
        instruction: >-
          Mend the barriers that the task names, or the findings under "Handed over", to WCAG 2.2 at level AA.
          Prefer native HTML to ARIA, and mend a shared component once. Keep the look and the behaviour, except
          where they are the barrier. Take colours from the design system, and work out each contrast ratio that
          you rely on. Write alternative text for what an image is for, and never invent what it shows. Run the
          project's tests and linter. In your reason name each success criterion that you dealt with, and what
          still needs a person with a screen reader.
        tools: [fs.*, proc.spawn, reeve.graph.*, reeve.task.escalate]
        on_denial: continue

    - name: token_updates
      produces: diff
      estimate: { input_tokens: 120000, output_tokens: 6000 }
      activity:
        type: agent_loop
        description: The values of the system changed at their source
        instruction: >-
          Find where the design tokens are defined, and make the change there, in every theme. If other files are
          generated from them, run the generator and do not edit its output. Follow the naming convention. When
          you rename or remove a token, update every use. Replace only the hard-coded values that the task or the
          guidance under "Handed over" names. Work out the contrast of each pair of text and background that you
          alter. Run the project's tests. In your reason list each token with its old and its new value.
        tools: [fs.*, proc.spawn, reeve.graph.*, reeve.task.escalate]
        on_denial: continue
