# One entry for each rule, in order: a section of the sample, and a body for it that breaks the rule.
pr_artifacts:
  - [Summary, "Various fixes and improvements to billing."]
  - [Testing, "Looks good to me, should be safe to merge."]
code_review:
  - [Findings, "- Major: the retry loop never ends."]
problem_framing:
  - [Job to be done, "Build a usage dashboard with charts."]
  - [Evidence, "- Bills surprise people. Source: support notes.\n- 80% of developers prefer metered plans."]
plan_decomposition:
  - [Tasks, "- Engineering builds the whole thing."]
  - [Tasks, "- Engineering: meter API calls.\n- Tell customers about it."]
priority_rationale:
  - [Options, "- Ship spend alerts."]
  - [Risk, "- Alerts: low.\n- Credits: finance may have views."]
  - [Recommendation, "Do alerts first. They are clearly the best."]
prd_scaffolds:
  - [Requirements, "- A better billing page\n- Alerts of some kind"]
  - [Acceptance criteria, "1. R1: usage shows within 5 minutes.\n2. R2: customers are happy with the alerts."]
  - [Acceptance criteria, "- R1: given an account, when it opens usage, then the page is intuitive and loads quickly."]
campaign_design:
  - [Timeline, "- Warm up the audience\n- Make some noise"]
  - [Measures, "- More buzz and awareness."]
messaging_variants:
  - [Variants, "- Email: Pay only for the calls you make."]
  - [Variants, "- Email: Pay per call.\n- Website: Lorem ipsum dolor sit amet."]
funnel_support:
  - [Funnel, "- People see the page and then they buy."]
  - [Calls to action, "- Pricing page: \"Click here\""]
brand_alignment:
  - [Voice, "It is on brand."]
  - [Voice, "- Bold and playful\n- Full of energy"]
qualification_structure:
  - [Champion, "- Score: 3\n- The platform lead loves us and will push it through."]
  - [Champion, "- Evidence: the platform lead set up the trial (call notes)."]
  - [Verdict, "An interesting account with a lot going on."]
personalized_outreach:
  - [Sequence, "### Email 1, day 1\nYour traffic doubles in December.\n### Email 2\nWorth a call?"]
  - [Sequence, "- Day 1: I hope this email finds you well.\n- Day 4: Just checking in!"]
pipeline_risk_detection:
  - [Risks, "- Northwind feels shaky. High."]
  - [Next actions, "- Follow up with Northwind this week."]
  - [Next actions, "- Ask for a meeting with finance. Owner: account executive."]
competitive_response:
  - [Positioning, "We beat them on everything."]
  - [Objections, "- \"Bills will be unpredictable.\"\n- \"You are too small.\" Response: see our uptime history."]
interaction_specs:
  - [Flow, "The user sets a limit."]
  - [States, "- Empty: no limit.\n- Error: could not save."]
  - [States, "- Empty: no limit.\n- Loading: a spinner."]
  - [Keyboard, "Everything works by keyboard too."]
accessibility_checks:
  - [Findings, "- Major: the slider has no name (4.1.2).\n- Minor: the grey hint is hard to read, which is against WCAG."]
  - [Findings, "- The slider has no name (4.1.2)."]
token_component_guidance:
  - [Components, "- `Meter`: existing.\n- Use a FancyGauge for the total."]
ux_rationale:
  - [Options, "- A banner on every page."]
  - [Decision, "We go with the banner. Revisit if people ignore it."]
  - [Decision, "The banner, because it interrupts nobody."]
incident_analysis:
  - [Timeline, "- 09:10 The meter was deployed.\n- Later somebody noticed."]
  - [Root cause, "The cause was human error by a careless engineer."]
  - [Remediation, "- Be more careful with deploys."]
operational_playbooks:
  - [Steps, "Investigate the problem and fix it."]
  - [Escalation, "Contact the billing team as needed."]
guardrail_checks:
  - [Checks, "- Daily spend: $4.10 of $10.00, ok.\n- Monthly spend: $190 of $200."]
  - [Checks, "- Spend looks ok."]
  - [Actions, "- Keep an eye on spend."]
cadence_reporting:
  - [Progress, "Great momentum across the board this week."]
  - [Next steps, "- Keep pushing on the launch."]
task_routing:
  - [Assignments, "- Meter API calls: engineering.\n- Announce the plan: whoever is free."]
dependency_handling:
  - [Dependencies, "- Metering\n- Pricing page\n- Announcement"]
  - [Handoffs, "- Design syncs with engineering."]
dispatch_lifecycle_control:
  - [State, "- The metering work is not going well."]
  - [Actions, "- Look into the metering task, because it is late."]
  - [Actions, "- Restart the metering task."]
cross_domain_synthesis:
  - [Decisions needed, "- Pricing alignment. We recommend a meeting."]
  - [Decisions needed, "- Do we launch before alerts ship?"]
