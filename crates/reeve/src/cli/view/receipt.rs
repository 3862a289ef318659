//! Receipts.

use console::style;
use reeve_core::autonomy::{Autonomy, Explanation};
use reeve_core::budget::EstimateBasis;
use reeve_core::money::Usd;
use reeve_core::page::Page;
use reeve_core::provider::Backend;
use reeve_core::receipt::{Check, CostBasis, Receipt, RunStatus};
use reeve_core::task::Purpose;
use reeve_core::text::{count, some_of};

use super::{Fields, ago, clean, duration, status, task, time};

/// How many lines from the end of a failed check are shown.
const CHECK_LINES: usize = 15;

pub fn who(run: &Receipt) -> String {
    format!("{} {}, on {}", run.agent, run.capability, runner(run))
}

pub fn runner(run: &Receipt) -> String {
    let name = run.executor.clone().or(run.provider.map(|provider| provider.to_string())).unwrap_or_default();
    let way = if run.backend == Backend::Http { " by http" } else { "" };
    clean(&format!("{}{way} (auth: {})", format!("{name} {}", run.model).trim_end(), run.auth))
}

/// A run's cost, marked if part of it is reeve's figure and not the provider's.
pub fn amount(run: &Receipt) -> String {
    if run.cost_basis == CostBasis::Metered {
        run.cost_usd.to_string()
    } else {
        format!("{} ({})", run.cost_usd, run.cost_basis)
    }
}

pub fn estimate(cost: Usd, basis: EstimateBasis) -> String {
    match basis {
        EstimateBasis::Operator => format!("{cost} (your figure)"),
        EstimateBasis::Capability => cost.to_string(),
        EstimateBasis::Receipts => format!("{cost} (from earlier runs)"),
    }
}

/// Its status, or what is more telling about a run that succeeded.
pub fn outcome(run: &Receipt) -> &'static str {
    match run.status {
        RunStatus::Succeeded if run.applied => "applied",
        RunStatus::Succeeded if run.question.is_some() => "escalated",
        RunStatus::Succeeded if run.purpose == Purpose::Routing => "routed",
        status => status.as_str(),
    }
}

/// What reeve saw for itself.
pub fn observations(run: &Receipt, fields: &mut Fields) {
    match run.autonomy {
        Autonomy::Supervised => {}
        level if run.applied => fields.add("autonomy", format!("{level}: applied with no review")),
        level if level.only_suggests() => fields.add("autonomy", format!("{level}: this is only a suggestion")),
        level => fields.add("autonomy", level),
    }
    run.held_back.iter().for_each(|why| fields.add("held back", style(clean(why)).yellow()));
    if let Some(Explanation { agent, rules, caps }) = &run.explanation {
        fields.add("why this agent", clean(agent));
        fields.add("its rules", clean(&rules.join("\n")));
        fields.add("its caps", clean(&caps.join("\n")));
    }
    fields.add("built on", some_of(&run.handed_over.iter().map(|id| format!("artifact {id}")).collect::<Vec<_>>()));
    fields.add("files", clean(&some_of(&run.changed_files)));
    fields.add("check", run.check.as_ref().map(check).unwrap_or_default());
    run.output
        .iter()
        .filter(|_| run.purpose == Purpose::Work)
        .for_each(|output| fields.add("output", clean(&format!("{output:#}"))));
    run.provider.iter().for_each(|_| fields.add("cost", cost(run)));
    for miss in &run.contract_misses {
        fields.add("lacks", style(clean(miss)).yellow());
    }
    for denial in &run.denials {
        fields.add("denied", style(clean(&format!("{} {}: {}", denial.kind, denial.subject, denial.reason))).yellow());
    }
    for warning in &run.warnings {
        fields.add("warning", style(clean(warning)).yellow());
    }
}

fn check(check: &Check) -> String {
    let command = clean(&check.command);
    if check.passed {
        return format!("{}: {command}", style("passed").green());
    }
    let how = check.exit_code.map_or("did not finish".to_owned(), |code| format!("failed with status {code}"));
    let output = clean(check.output.trim_end());
    let lines: Vec<&str> = output.lines().collect();
    format!("{}: {command}\n{}", style(how).red().bold(), lines[lines.len().saturating_sub(CHECK_LINES)..].join("\n"))
}

fn cost(run: &Receipt) -> String {
    let seconds = run.ended_at.unwrap_or_else(jiff::Timestamp::now).duration_since(run.started_at).as_secs();
    format!(
        "{} of a {} {} cap; {}, {} tokens, {}",
        style(amount(run)).bold(),
        run.max_cost_usd,
        run.enforcement.cap,
        count(run.requests as usize, "request"),
        run.usage.total(),
        duration(seconds.unsigned_abs()),
    )
}

pub fn details(run: &Receipt) -> String {
    let (usage, guards) = (run.usage, run.enforcement);
    let mut fields = Fields::default();
    fields.add("task", format!("{} ({})", run.task_id, status(run.task_status.as_str())));
    fields.add("agent", who(run));
    fields.add("started", time(run.started_at));
    let profile = clean(&run.profile);
    fields.add(
        "guards",
        format!("sandbox {}, tools {}, profile {profile}, {}", guards.sandbox, guards.tools, run.autonomy),
    );
    let input = format!(
        "{} in ({} cache reads, {} cache writes)",
        usage.input_tokens, usage.cache_read_tokens, usage.cache_write_tokens
    );
    fields.add("tokens", format!("{input}, {} out ({} reasoning)", usage.output_tokens, usage.reasoning_tokens));
    fields.add("estimate", estimate(run.estimate_usd, run.estimate_basis));
    run.session_id.iter().for_each(|session| fields.add("session", session));
    observations(run, &mut fields);
    format!("Run {}: {}\n{fields}{}", style(&run.run_id).bold(), status(run.status.as_str()), error(run))
}

/// A run that left nothing to review: why, what is kept, and the way on.
pub fn ending(run: &Receipt) -> String {
    let mut fields = Fields::default();
    fields.add("task", format!("{} ({})", run.task_id, status(run.task_status.as_str())));
    fields.add("agent", who(run));
    observations(run, &mut fields);
    // A shell activity cannot be resumed.
    let ways = run.provider.map(|_| task::ways_on(&run.task_id, run.task_status)).unwrap_or_default();
    format!("Run {}: {}\n{fields}{}{ways}", style(&run.run_id).bold(), status(run.status.as_str()), error(run))
}

fn error(run: &Receipt) -> String {
    let Some(problem) = &run.error else { return String::new() };
    let hint = problem.hint.as_ref().map(|hint| format!("{} {}\n", style("hint:").cyan().bold(), clean(hint)));
    format!("\n{} {}\n{}", style("error:").red().bold(), clean(&problem.message), hint.unwrap_or_default())
}

pub fn list(page: &Page<Receipt>) -> String {
    super::page(page, "No runs yet.", ["RUN", "STATUS", "TASK", "CAPABILITY", "MODEL", "COST", "STARTED"], |run| {
        let (id, task, cost) = (run.run_id.to_string(), run.task_id.to_string(), amount(run));
        [id, run.status.to_string(), task, run.capability.clone(), clean(&run.model), cost, ago(run.started_at)]
    })
}
