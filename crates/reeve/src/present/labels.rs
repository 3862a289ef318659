//! Plain names for capabilities.

const BUILT_IN: &[(&str, &str)] = &[
    ("code_remediation", "Fix or change code"),
    ("test_hardening", "Write tests"),
    ("refactor_slices", "Refactor"),
    ("pr_artifacts", "Describe a pull request"),
    ("code_review", "Review a change"),
    ("plain_answer", "Answer a question"),
    ("accessibility_fixes", "Fix accessibility"),
    ("token_updates", "Change design tokens"),
    ("problem_framing", "Frame a problem"),
    ("plan_decomposition", "Break work into tasks"),
    ("priority_rationale", "Set priorities"),
    ("prd_scaffolds", "Write requirements"),
    ("qualification_structure", "Qualify a lead"),
    ("personalized_outreach", "Write outreach"),
    ("pipeline_risk_detection", "Find deals at risk"),
    ("competitive_response", "Answer a competitor"),
    ("task_routing", "Choose who takes a task"),
    ("dependency_handling", "Plan the order of work"),
    ("dispatch_lifecycle_control", "Steer work under way"),
    ("cross_domain_synthesis", "Sum up the team's work"),
    ("interaction_specs", "Specify an interaction"),
    ("accessibility_checks", "Check accessibility"),
    ("token_component_guidance", "Advise on the design system"),
    ("ux_rationale", "Explain a design"),
    ("incident_analysis", "Analyse an incident"),
    ("operational_playbooks", "Write a runbook"),
    ("guardrail_checks", "Check spend and safeguards"),
    ("cadence_reporting", "Write a status report"),
    ("campaign_design", "Plan a campaign"),
    ("messaging_variants", "Write marketing copy"),
    ("funnel_support", "Improve a funnel"),
    ("brand_alignment", "Check against the brand"),
];

/// The label of a built-in capability. That of any other is its id, as words.
pub fn capability(id: &str) -> String {
    match BUILT_IN.iter().find(|(known, _)| *known == id) {
        Some((_, label)) => (*label).to_owned(),
        None => capitalised(&id.replace('_', " ")),
    }
}

pub fn capitalised(words: &str) -> String {
    let mut letters = words.chars();
    letters
        .next()
        .into_iter()
        .flat_map(char::to_uppercase)
        .chain(letters)
        .collect()
}
