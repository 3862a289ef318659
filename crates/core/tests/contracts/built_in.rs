//! The capabilities of the six specialists and the orchestrator.

use std::collections::BTreeMap;

use reeve_core::allowlist::{OnDenial, Tool};
use reeve_core::artifact::ArtifactKind;
use reeve_core::asset::Tokens;

use super::*;

fn documents() -> impl Iterator<Item = Capability> {
    capabilities()
        .into_iter()
        .filter(|capability| capability.produces == ArtifactKind::Document)
}

#[test]
fn every_capability_is_complete() {
    let all = capabilities();
    assert_eq!(all.len(), 31);
    for Capability {
        name,
        activity,
        examples,
        estimate,
        ..
    } in all
    {
        assert!(
            (70..=220).contains(&activity.instruction.split_whitespace().count()),
            "{name}"
        );
        // The router reaches these two from their documents, by the form of the request.
        let has_no_subject = ["accessibility_fixes", "token_updates"].contains(&name.as_str());
        assert!(
            has_no_subject || (3..=5).contains(&examples.len()),
            "{name}"
        );
        assert_ne!(
            estimate,
            Tokens::default(),
            "{name} has no estimate of its own"
        );
        assert_eq!(activity.on_denial, OnDenial::Continue, "{name}");
        assert!(
            activity.tools.names("reeve.task.escalate") && !activity.tools.allows(Tool::WebFetch),
            "{name}"
        );
        assert_eq!(
            activity.tools.names("reeve.task.cancel"),
            name == "dispatch_lifecycle_control",
            "{name}"
        );
    }
}

#[test]
fn document_work_is_read_only_and_modest() {
    for Capability {
        name,
        activity,
        estimate,
        rules,
        reviews_change,
        ..
    } in documents()
    {
        assert_eq!(activity.profile(), "read_only", "{name}");
        assert!(
            activity.tools.tools().all(|tool| matches!(
                tool,
                Tool::FsRead | Tool::FsSearch | Tool::FsLog | Tool::ProcCompute
            )),
            "{name}"
        );
        // A review gets a whole diff in its prompt.
        let most_input = if reviews_change { 80_000 } else { 60_000 };
        assert!(
            estimate.input_tokens <= most_input && estimate.output_tokens <= 6_000,
            "{name}"
        );
        assert!(!rules.is_empty(), "{name}");
    }
}

#[test]
fn the_record_and_the_plan_go_to_those_that_need_them() {
    for agent in AGENTS {
        for Capability {
            name,
            reads_record,
            proposes_plan,
            ..
        } in capabilities_of(agent)
        {
            assert_eq!(
                reads_record,
                matches!(agent, "operations" | "orchestrator"),
                "{name}"
            );
            assert_eq!(proposes_plan, name == "plan_decomposition", "{name}");
        }
    }
}

/// Most commands load the built-in agents, and each pattern would be compiled every time.
#[test]
fn no_built_in_rule_has_a_pattern() {
    for rule in documents().flat_map(|capability| capability.rules) {
        let mut matches = [rule.each, rule.somewhere, rule.never]
            .into_iter()
            .flatten();
        assert!(matches.all(|one| one.pattern.is_none()), "{}", rule.must);
    }
}

#[test]
fn every_sample_meets_its_contract() {
    let misses: Vec<_> = documents()
        .map(|one| (document_misses(&one, &sample(&one)), one.name))
        .collect();
    assert_eq!(misses.len(), 26);
    assert_eq!(
        misses
            .iter()
            .filter(|(misses, _)| !misses.is_empty())
            .collect::<Vec<_>>(),
        [] as [&_; 0]
    );
}

#[test]
fn an_empty_section_is_one_miss() {
    for capability in documents() {
        for section in &capability.sections {
            let expected = [format!("the section \"{section}\" is empty")];
            assert_eq!(
                misses_with(&capability, section, "\n...\n\n---"),
                expected,
                "{}",
                capability.name
            );
        }
    }
}

#[test]
fn every_rule_catches_a_bad_answer() {
    let bad: BTreeMap<String, Vec<(String, String)>> =
        serde_saphyr::from_str(include_str!("bad_answers.yaml")).unwrap();
    for capability in documents() {
        let answers = &bad[&capability.name];
        assert_eq!(answers.len(), capability.rules.len(), "{}", capability.name);
        for (rule, (section, body)) in capability.rules.iter().zip(answers) {
            let misses = misses_with(&capability, section, body);
            assert!(
                misses.iter().any(|miss| miss.contains(&rule.must)),
                "{body:?} gave {misses:?}"
            );
        }
    }
}

#[test]
fn an_honest_lack_of_anything_to_report_is_no_miss() {
    for (name, section, body) in [
        (
            "qualification_structure",
            "Champion",
            "Unknown - no evidence in the notes",
        ),
        ("accessibility_checks", "Findings", "No findings."),
        ("accessibility_checks", "Findings", "- None"),
        (
            "accessibility_checks",
            "Findings",
            "There are no findings. I checked:\n- labels\n- focus order",
        ),
        (
            "problem_framing",
            "Evidence",
            "There is no evidence in the material.",
        ),
        ("pipeline_risk_detection", "Risks", "No deals are at risk."),
        (
            "incident_analysis",
            "Timeline",
            "- 09:10 deployed\n- Time unknown: the first retry",
        ),
        (
            "guardrail_checks",
            "Checks",
            "- Uptime: unknown, as nothing measures it.",
        ),
        ("guardrail_checks", "Actions", "None."),
        ("cadence_reporting", "Progress", "Nothing moved this week."),
        (
            "dispatch_lifecycle_control",
            "Actions",
            "No action is needed.",
        ),
        ("cross_domain_synthesis", "Decisions needed", "**None**"),
    ] {
        assert_eq!(
            misses_with(&capability(name), section, body),
            [""; 0],
            "{name}"
        );
    }
}

#[test]
fn the_look_of_an_answer_is_not_enough() {
    for (name, section, body) in [
        (
            "qualification_structure",
            "Pain",
            "- **Score:** 2\n- **Evidence:**\n- **Ask:** why now?",
        ),
        (
            "qualification_structure",
            "Pain",
            "| Score | Evidence |\n|---|---|\n| 2 | - |",
        ),
        (
            "accessibility_checks",
            "Findings",
            "- Major: low contrast (WCAG 1.4.19)",
        ),
        (
            "accessibility_checks",
            "Findings",
            "- No issues in the header\n- Major: the footer is hard to read",
        ),
        (
            "accessibility_checks",
            "Findings",
            "Major: none of the images has a text alternative.",
        ),
        (
            "prd_scaffolds",
            "Acceptance criteria",
            "| # | Criterion |\n|---|---|\n| 1 | R1 is fast |",
        ),
    ] {
        assert_eq!(
            misses_with(&capability(name), section, body).len(),
            1,
            "{body}"
        );
    }
}

#[test]
fn the_reference_gives_every_rule() {
    let page = read("../docs/reference/contracts.md");
    for Capability {
        name,
        sections,
        rules,
        ..
    } in documents()
    {
        let row = page
            .lines()
            .find(|line| line.starts_with(&format!("| `{name}` |")))
            .unwrap_or_default();
        assert!(
            row.contains(&sections.join(", ")) && rules.iter().all(|rule| row.contains(&rule.must)),
            "{name}"
        );
    }
}
