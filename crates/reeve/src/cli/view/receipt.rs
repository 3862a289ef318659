//! Receipts.

use console::style;
use reeve_core::autonomy::{Autonomy, Explanation};
use reeve_core::money::Usd;
use reeve_core::page::Page;
use reeve_core::profile::HiddenFile;
use reeve_core::receipt::{Check, EnvironmentRecord, Receipt};
use reeve_core::task::Purpose;
use reeve_core::task::Task;
use reeve_core::text::{count, some_of};

use super::{Fields, ago, clean, next, status, task, time, toned};

use crate::present::findings::{self, FAILING_LINES, Observation};
use crate::present::words::elapsed;
pub use crate::present::words::{amount, estimate, outcome, runner};

/// How many hidden files are named.
const HIDDEN_FILES: usize = 12;

pub fn who(run: &Receipt) -> String {
    if run.purpose == Purpose::Amendment {
        return format!("{} {}, {}", run.agent, run.capability, runner(run));
    }
    format!("{} {}, on {}", run.agent, run.capability, runner(run))
}

/// Adds what reeve itself observed of the run, as opposed to what the agent said.
pub fn observations(run: &Receipt, fields: &mut Fields) {
    match run.autonomy {
        Autonomy::Supervised => {}
        level if run.applied => fields.add("autonomy", format!("{level}: applied with no review")),
        level if level.only_suggests() => {
            fields.add("autonomy", format!("{level}: this is only a suggestion"))
        }
        level => fields.add("autonomy", level),
    }
    for reason in &run.held_back {
        fields.add("held back", style(clean(reason)).yellow());
    }
    if let Some(Explanation { agent, rules, caps }) = &run.explanation {
        fields.add("why this agent", clean(agent));
        fields.add("its rules", clean(&rules.join("\n")));
        fields.add("its caps", clean(&caps.join("\n")));
    }
    let built_on: Vec<String> = run
        .handed_over
        .iter()
        .map(|id| format!("artifact {id}"))
        .collect();
    fields.add("built on", some_of(&built_on));
    fields.add("files", clean(&some_of(&run.changed_files)));
    fields.add("project", clean(&run.environment.to_string()));
    if let Some(check) = &run.check {
        fields.add(
            "check",
            verdict(check, &run.environment) + &failing_lines(check),
        );
    }
    for Observation {
        label,
        text,
        tone,
        output,
    } in findings::of(run)
    {
        fields.add(
            label,
            format!("{}\n{}", toned(clean(&text), tone), clean(&output)).trim_end(),
        );
    }
    if run.purpose == Purpose::Work
        && let Some(output) = &run.output
    {
        fields.add("output", clean(&format!("{output:#}")));
    }
    if run.provider.is_some() {
        fields.add("cost", cost(run));
    }
    for miss in &run.contract_misses {
        fields.add("lacks", style(clean(miss)).yellow());
    }
    for denial in &run.denials {
        let text = format!("{} {}: {}", denial.kind, denial.subject, denial.reason);
        fields.add("denied", style(clean(&text)).yellow());
    }
    fields.add("hidden", hidden(run));
    for warning in &run.warnings {
        fields.add("warning", style(clean(warning)).yellow());
    }
}

/// The files that were hidden from the agent, each with the setting that would reveal it.
fn hidden(run: &Receipt) -> String {
    let named = &run.hidden_files[..run.hidden_files.len().min(HIDDEN_FILES)];
    let mut lines = Vec::new();
    for file in named {
        lines.push(format!("{}: {}", file.path, file.reason));
        if let Some(line) = &file.show_with {
            lines.push(format!("  {line}"));
        }
    }
    if run.hidden_count > named.len() {
        lines.push(format!(
            "and {}",
            count(run.hidden_count - named.len(), "more file")
        ));
    }
    if named.iter().any(|file| file.show_with.is_some()) {
        lines.push(format!(
            "to show one, add its line to {}",
            HiddenFile::WHERE_TO_SHOW
        ));
    }
    clean(&lines.join("\n"))
}

/// One line: whether the check passed, and its command.
pub fn verdict(check: &Check, environment: &EnvironmentRecord) -> String {
    let remark = match &check.folder {
        Some(folder) => format!(" (in {folder})"),
        None if environment.is_check_detected => " (detected)".to_owned(),
        None => String::new(),
    };
    let how = match check.exit_code {
        _ if check.passed => style("passed".to_owned()).green(),
        Some(code) => style(format!("failed with status {code}")).red().bold(),
        None => style("did not finish".to_owned()).red().bold(),
    };
    format!("{how}: {}", clean(&format!("{}{remark}", check.command)))
}

fn failing_lines(check: &Check) -> String {
    if check.passed {
        return String::new();
    }
    format!("\n{}", clean(&check.failing_lines(FAILING_LINES)))
}

fn cost(run: &Receipt) -> String {
    format!(
        "{} of a {} {} cap; {}, {} tokens, {}",
        style(amount(run)).bold(),
        run.max_cost_usd,
        run.enforcement.cap,
        count(run.requests as usize, "request"),
        run.usage.total(),
        elapsed(run.started_at, run.ended_at),
    )
}

pub fn details(run: &Receipt) -> String {
    let usage = run.usage;
    let guards = run.enforcement;
    let mut fields = Fields::default();
    fields.add(
        "task",
        format!("{} ({})", run.task_id, status(run.task_status.as_str())),
    );
    fields.add("agent", who(run));
    fields.add("started", time(run.started_at));
    let profile = clean(&run.profile);
    fields.add(
        "guards",
        format!(
            "sandbox {}, tools {}, profile {profile}, {}",
            guards.sandbox, guards.tools, run.autonomy
        ),
    );
    let input = format!(
        "{} in ({} cache reads, {} cache writes)",
        usage.input_tokens, usage.cache_read_tokens, usage.cache_write_tokens
    );
    fields.add(
        "tokens",
        format!(
            "{input}, {} out ({} reasoning)",
            usage.output_tokens, usage.reasoning_tokens
        ),
    );
    fields.add("estimate", estimate(run.estimate_usd, run.estimate_basis));
    if let Some(session) = &run.session_id {
        fields.add("session", session);
    }
    observations(run, &mut fields);
    let correction = (
        format!("receipt correct {} --cost-usd X", run.run_id),
        "say what the unconfirmed requests cost",
    );
    let next_steps = if run.unconfirmed_usd > Usd::ZERO && run.ended_at.is_some() {
        next(&[correction])
    } else {
        String::new()
    };
    format!(
        "Run {}: {}\n{fields}{}{next_steps}",
        style(&run.run_id).bold(),
        status(run.status.as_str()),
        error(run)
    )
}

/// A run that left nothing to review: why it ended, what is kept, and what to do next.
pub fn ending(run: &Receipt, own_task: &Task) -> String {
    let mut fields = Fields::default();
    fields.add(
        "task",
        format!("{} ({})", run.task_id, status(run.task_status.as_str())),
    );
    task::add_links(own_task, &mut fields);
    fields.add("agent", who(run));
    observations(run, &mut fields);
    // A run with no provider is a shell activity, which cannot be resumed.
    let next_steps = if run.provider.is_some() {
        task::next_commands(&run.task_id, run.task_status)
    } else {
        String::new()
    };
    format!(
        "Run {}: {}\n{fields}{}{next_steps}",
        style(&run.run_id).bold(),
        status(run.status.as_str()),
        error(run)
    )
}

fn error(run: &Receipt) -> String {
    let Some(problem) = &run.error else {
        return String::new();
    };
    let hint = problem
        .hint
        .as_ref()
        .map(|hint| format!("{} {}\n", style("hint:").cyan().bold(), clean(hint)));
    format!(
        "\n{} {}\n{}",
        style("error:").red().bold(),
        clean(&problem.message),
        hint.unwrap_or_default()
    )
}

pub fn list(page: &Page<Receipt>) -> String {
    super::page(
        page,
        "No runs yet.",
        [
            "RUN",
            "STATUS",
            "TASK",
            "CAPABILITY",
            "MODEL",
            "COST",
            "STARTED",
        ],
        |run| {
            [
                run.run_id.to_string(),
                run.status.to_string(),
                run.task_id.to_string(),
                run.capability.clone(),
                clean(&run.model),
                amount(run),
                ago(run.started_at),
            ]
        },
    )
}
