//! What reeve has found out about a change beyond its check: repairs, proof, hooks and sources.

use reeve_core::citations::MAX_LISTED;
use reeve_core::failing_lines::failing_lines;
use reeve_core::proof::Finding::{Failed, Passed};
use reeve_core::receipt::{HookRun, HookStatus, Receipt};
use reeve_core::text::{count, some_of};

use super::words::Tone;

/// How many lines of a failure a card shows.
pub const FAILING_LINES: usize = 25;

pub struct Observation {
    pub label: &'static str,
    pub text: String,
    pub tone: Tone,
    /// What a command printed, if that explains it.
    pub output: String,
}

pub fn of(run: &Receipt) -> Vec<Observation> {
    let plain = |label, tone, text: &str| Observation {
        label,
        text: text.to_owned(),
        tone,
        output: String::new(),
    };
    let proof = &run.proof;
    // That the base passes says something only about a change that fails.
    let at_base = proof
        .check_at_base
        .filter(|finding| *finding == Failed || run.has_failing_result());
    let at_base = at_base.map(|finding| match finding {
        Passed => (Tone::Quiet, "the check passes without the change"),
        Failed => (Tone::Quiet, "the check fails without the change"),
    });
    let new_tests = proof.tests_without_change.map(|finding| match finding {
        Failed => (Tone::Good, "its tests fail without the rest of the change"),
        Passed => (
            Tone::Waiting,
            "its tests pass without the rest of the change too, so they do not show that it works",
        ),
    });
    let original_tests = proof.original_tests.map(|finding| match finding {
        Passed => (Tone::Good, "it passes the original tests too"),
        Failed => (
            Tone::Bad,
            "it fails the original tests, and passes only with its own edits to them",
        ),
    });
    let proofs = [at_base, new_tests, original_tests].into_iter().flatten();
    let mut found: Vec<Observation> = proofs
        .map(|(tone, text)| plain("proof", tone, text))
        .collect();
    if run.repairs > 0 {
        found.push(plain(
            "repairs",
            Tone::Quiet,
            &count(run.repairs as usize, "more turn"),
        ));
    }
    found.extend(run.hooks.iter().map(hook));
    let listing = |label, tone, text: String, addresses: &[String]| Observation {
        label,
        text,
        tone,
        output: addresses.join("\n"),
    };
    found.extend(
        run.reviewed
            .iter()
            .map(|change| plain("reviewed", Tone::Quiet, change)),
    );
    if !run.fetched.is_empty() {
        found.push(listing(
            "fetched",
            Tone::Quiet,
            count_listed(&run.fetched, "page"),
            &run.fetched,
        ));
    }
    if !run.unfetched_links.is_empty() {
        let text = format!(
            "it cites {} that it did not fetch",
            count_listed(&run.unfetched_links, "link")
        );
        found.push(listing("unread", Tone::Waiting, text, &run.unfetched_links));
    }
    if let Some(takeover) = &run.handed_to {
        found.push(plain(
            "fallback",
            Tone::Waiting,
            &format!("it takes over, since {}", takeover.reason),
        ));
    }
    found
}

/// A full list may have been cut.
fn count_listed(addresses: &[String], noun: &str) -> String {
    let bound = if addresses.len() < MAX_LISTED {
        ""
    } else {
        "at least "
    };
    format!("{bound}{}", count(addresses.len(), noun))
}

fn hook(
    HookRun {
        name,
        status,
        output,
        edited,
    }: &HookRun,
) -> Observation {
    let (tone, ending) = match status {
        HookStatus::Passed => (Tone::Good, "passed"),
        HookStatus::Failed => (Tone::Bad, "failed"),
        HookStatus::CannotRun => (
            Tone::Waiting,
            "cannot run in the sandbox, so it has not seen the change",
        ),
    };
    let edits = if edited.is_empty() {
        String::new()
    } else {
        format!("; it edited {}", some_of(edited))
    };
    Observation {
        label: "hook",
        text: format!("{name} {ending}{edits}"),
        tone,
        output: failing_lines(output, FAILING_LINES),
    }
}
