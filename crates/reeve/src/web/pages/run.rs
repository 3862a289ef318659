//! A run: what reeve observed, why it failed, what it made, and its transcript.

use maud::{Markup, html};
use reeve_core::autonomy::Autonomy;
use reeve_core::money::Usd;
use reeve_core::problem::Problem;
use reeve_core::profile::HiddenFile;
use reeve_core::receipt::EnvironmentRecord;
use reeve_core::receipt::{Check, Receipt};
use reeve_core::task::Purpose;
use reeve_core::text::{count, headline};
use reeve_core::transcript::{Entry, Step};
use reeve_engine::site::transcripts;
use reeve_engine::work::lookup;

use super::document;
use super::forms::{checkbox, field, form};
use super::parts::{badge, capability, fact, spaced, task_link};
use super::prose::{prose, shown_hint};
use crate::Result;
use crate::present::findings::{self, FAILING_LINES, Observation};
use crate::present::labels::capitalised;
use crate::present::words;
use crate::web::request::RequestContext;

/// A page shows at most this much of the end of a transcript.
const SHOWN_BYTES: usize = 512 << 10;

pub fn failure(problem: &Problem) -> Markup {
    let hint = shown_hint(problem.hint.as_deref());
    html! {
        .notice.bad {
            p.sentence { strong { (prose(&problem.message)) } }
            @if let Some(hint) = hint { p.sentence { (prose(&hint)) } }
        }
    }
}

fn check(check: &Check, environment: &EnvironmentRecord) -> Markup {
    let Check {
        command,
        folder,
        passed,
        exit_code,
        output,
        ..
    } = check;
    html! {
        (badge(if *passed { "passed" } else { "failed" })) " " code { (command) }
        @if let Some(folder) = folder { " in " code { (folder) } }
        @if environment.is_check_detected { " (detected)" }
        @if !passed {
            @if let Some(code) = exit_code { " ended with status " (code) }
            @else { " did not finish" }
        }
        @let failing = if *passed { String::new() } else { check.failing_lines(FAILING_LINES) };
        @if !failing.is_empty() { pre { (failing) } }
        @if !output.trim().is_empty() && output.trim_end() != failing {
            details { summary { "Output" } pre { (output.trim_end()) } }
        }
    }
}

/// The files that were hidden from the agent, each with the setting that would reveal it.
fn hidden(run: &Receipt) -> Markup {
    let unnamed = run.hidden_count.saturating_sub(run.hidden_files.len());
    let files = html! {
        @for file in &run.hidden_files {
            p {
                code { (file.path) } ": " (prose(&file.reason))
                @if let Some(line) = &file.show_with { br; code { (line) } }
            }
        }
        @if unnamed > 0 { p { "and " (count(unnamed, "more file")) } }
        @if run.hidden_files.iter().any(|file| file.show_with.is_some()) {
            p { "To show one, add its line to " (prose(HiddenFile::WHERE_TO_SHOW)) }
        }
    };
    html! {
        @if run.hidden_count > 3 {
            details { summary { (count(run.hidden_count, "file")) } (files) }
        } @else {
            (files)
        }
    }
}

fn correction_form(request: &RequestContext, run: &Receipt) -> Markup {
    let fields = html! {
        .fields {
            (field(
                "What the unconfirmed requests cost, in dollars",
                html! { input name="cost_usd" type="number" min="0" step="any" placeholder="From the provider's bill" required; },
            ))
            (field("Note", html! { input name="note"; }))
        }
        (checkbox("allow_increase", "It may be higher than what was booked", false))
        .actions { button { "Correct the cost" } }
    };
    let route = format!("receipts/{}/correct", run.run_id);
    html! {
        details {
            summary { "Settle the unconfirmed " (run.unconfirmed_usd) }
            (form(request, &route, "The cost is corrected", None, fields))
        }
    }
}

fn paragraphs(lines: impl IntoIterator<Item = impl maud::Render>) -> Markup {
    html! { @for line in lines { p { (line) } } }
}

/// What reeve observed of a run, as rows for a `dl.facts`. The page shows the sentences in `said` already.
pub async fn observations(
    request: &RequestContext,
    run: &Receipt,
    said: &[String],
) -> Result<Markup> {
    let mut built_on = Vec::new();
    for id in run.handed_over.iter().take(20) {
        let (artifact, _) = lookup::artifact_even_if_pruned(&request.cx, id.as_str()).await?;
        built_on.push(task_link(request, &artifact.task_id, &artifact.title));
    }
    let denials = html! {

        @for one in &run.denials {
            p { (badge("denied")) " " (one.kind) " " code { (one.subject) } ": " (one.reason) }
        }
    };
    let unsaid = |lines: &[String]| {
        paragraphs(
            lines
                .iter()
                .filter(|line| !said.contains(line))
                .map(|line| prose(line)),
        )
    };
    let may_correct =
        run.unconfirmed_usd > Usd::ZERO && run.ended_at.is_some() && request.may_write();
    let cost = html! {
        strong { (words::amount(run)) } " of a "
        (run.max_cost_usd) " " (run.enforcement.cap) " cap · "
        (count(run.requests as usize, "request")) " · " (run.usage.total()) " tokens · "
        (words::elapsed(run.started_at, run.ended_at))
        @if may_correct { (correction_form(request, run)) }
    };
    Ok(html! {
        (fact("Agent", html! {
            (run.agent) " · " (capability(&run.capability)) small { (words::runner(run)) }
        }))
        (fact("This run", cost))
        (fact("Project", run.environment.to_string()))
        @if let Some(done) = &run.check { (fact("Check", check(done, &run.environment))) }
        @else if !run.changed_files.is_empty() { (fact("Check", "None was run")) }
        @for Observation { label, text, tone, output } in findings::of(run) {
            (fact(&capitalised(label), html! {
                span class={ "finding sentence " (tone.class()) } { (prose(&text)) }
                @if !output.is_empty() { pre { (output) } }
            }))
        }
        (fact("Denials", denials))
        @if run.autonomy != Autonomy::Supervised {
            (fact("Autonomy", html! {
                (spaced(run.autonomy.as_str()))
                @if run.applied { ": applied with no review" }
                @if run.autonomy.only_suggests() { ": this is only a suggestion" }
            }))
        }
        (fact("Held back", unsaid(&run.held_back)))
        (fact("Lacks", paragraphs(&run.contract_misses)))
        (fact("Hidden", hidden(run)))
        (fact("Warnings", unsaid(&run.warnings)))
        (fact("Built on", paragraphs(built_on)))
        @if let Some(why) = &run.explanation {
            (fact("Why this agent", &why.agent))
            (fact("Its rules", paragraphs(&why.rules)))
            (fact("Its caps", paragraphs(&why.caps)))
        }
        @if run.purpose == Purpose::Work {
            @if let Some(output) = &run.output {
                (fact("Output", html! { pre { (format!("{output:#}")) } }))
            }
        }
    })
}

pub async fn transcript(request: &RequestContext, run: &Receipt) -> Markup {
    let entries: Vec<Entry> = transcripts::read(&request.cx, &run.run_id, SHOWN_BYTES as u64)
        .await
        .into_iter()
        .flatten()
        .collect();
    let is_cut = transcripts::bytes(&request.cx, &run.run_id)
        .await
        .is_ok_and(|bytes| bytes > SHOWN_BYTES as u64);
    html! {
        @if is_cut {
            p.notice.quiet {
                "This is its end. " a href=(request.link(format!("runs/{}/transcript", run.run_id))) { "Download all of it" } "."
            }
        }
        ol.transcript { @for entry in &entries { (step(entry)) } }
        @if run.ended_at.is_none() { p.working { "Working" } }
        @else if run.pruned { p.aside { "It was removed to free space." } }
        @else if entries.is_empty() { p.aside { "It ended before the agent did anything." } }
    }
}

fn step(Entry { at, step }: &Entry) -> Markup {
    let folded = |text: &str| {
        let text = text.trim_end();
        html! {
            @if text.len() <= 160 && !text.contains('\n') { code { (text) } }
            @else { details { summary { (headline(text, 100)) } pre { (text) } } }
        }
    };
    let (label, tone, body) = match step {
        Step::Prompt { text } => (
            "prompt",
            "quiet",
            html! { details { summary { "What the agent was told" } pre { (text) } } },
        ),
        Step::Message { text } => ("agent", "good", document::render(text)),
        Step::ToolCall { tool, detail, .. } => (tool.as_str(), "busy", folded(detail)),
        Step::ToolResult { ok: true, output } => ("result", "quiet", folded(output)),
        Step::ToolResult { ok: false, output } => ("failed", "bad", folded(output)),
        Step::Denied(denial) => (
            "denied",
            "bad",
            html! { code { (denial.subject) } ": " (denial.reason) },
        ),
        Step::Command {
            command,
            exit_code,
            output,
        } => {
            let ending = exit_code.map_or("timed out".to_owned(), |code| format!("status {code}"));
            (
                "command",
                if *exit_code == Some(0) { "busy" } else { "bad" },
                folded(&format!("{command} ({ending})\n{output}")),
            )
        }
        Step::Notice { text } => ("notice", "waiting", prose(text)),
    };
    html! {
        li data-key=(at) {
            time datetime=(format!("{at:.0}")) data-clock="time" { (words::time(*at)["YYYY-MM-DD ".len()..]) }
            span class={ "who " (tone) } { (label) }
            div { (body) }
        }
    }
}
