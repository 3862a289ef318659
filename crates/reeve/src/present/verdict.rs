//! reeve's own verdict on a result, in a few words for each question that a reviewer has.

use reeve_core::artifact::ArtifactKind;
use reeve_core::money::Cost;
use reeve_core::proof::Finding::{Failed, Passed};
use reeve_core::receipt::Receipt;
use reeve_core::text::count;
use reeve_engine::work::lookup::Card;

use super::words::Tone;

pub struct Mark {
    pub label: &'static str,
    pub text: String,
    pub tone: Tone,
}

/// Empty unless the card offers a result. `cost` is that of the whole task.
pub fn marks(card: &Card, risks: &[String], cost: Cost) -> Vec<Mark> {
    let (Some(run), Some(artifact), true) = (
        &card.receipt,
        &card.artifact,
        card.decision.subject.is_result(),
    ) else {
        return Vec::new();
    };
    let mark = |label, (tone, text): (Tone, &str)| Mark {
        label,
        text: text.to_owned(),
        tone,
    };
    let mut marks = Vec::new();
    if artifact.kind == ArtifactKind::Diff {
        let repairs = if run.repairs == 0 {
            "none".to_owned()
        } else {
            run.repairs.to_string()
        };
        marks.extend([
            mark("check", check(run)),
            mark("proof", proof(run)),
            mark("repairs", (Tone::Quiet, &repairs)),
        ]);
    }
    marks.push(match risks.len() {
        0 => mark("risk", (Tone::Good, "none found")),
        flags if !run.hazards().is_empty() => mark("risk", (Tone::Bad, &count(flags, "flag"))),
        flags => mark("risk", (Tone::Waiting, &count(flags, "flag"))),
    });
    marks.push(mark("task's cost", (Tone::Quiet, &cost.to_string())));
    marks
}

fn check(run: &Receipt) -> (Tone, &'static str) {
    match &run.check {
        Some(check) if !check.passed => (Tone::Bad, "failed"),
        _ if run.failed_hook().is_some() => (Tone::Bad, "a hook failed"),
        Some(_) => (Tone::Good, "passed"),
        None => (Tone::Waiting, "none was run"),
    }
}

fn proof(run: &Receipt) -> (Tone, &'static str) {
    let proof = &run.proof;
    let has_passed = run.check.as_ref().is_some_and(|check| check.passed);
    match (
        proof.original_tests,
        proof.tests_without_change,
        proof.check_at_base,
    ) {
        (Some(Failed), ..) => (Tone::Bad, "fails the original tests"),
        (_, Some(Passed), _) => (Tone::Waiting, "its tests prove nothing"),
        (_, Some(Failed), _) => (Tone::Good, "its tests need it"),
        (.., Some(Failed)) if has_passed => (Tone::Good, "mends the check"),
        (.., Some(Failed)) => (Tone::Quiet, "the base fails too"),
        (Some(Passed), ..) => (Tone::Good, "passes the original tests"),
        (None, None, _) => (Tone::Quiet, "none"),
    }
}
