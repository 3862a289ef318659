//! Wording and formatting that the command line and the dashboard share.

use std::sync::LazyLock;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use reeve_core::artifact::{Artifact, ArtifactKind};
use reeve_core::autonomy::Tally;
use reeve_core::budget::EstimateBasis;
use reeve_core::money::Usd;
use reeve_core::open_web::Sight;
use reeve_core::provider::Backend;
use reeve_core::receipt::{CostBasis, Receipt, RunStatus};
use reeve_core::task::{Purpose, Task};
use reeve_core::text::{clean, count};
use reeve_core::worker::Worker;
use reeve_engine::report::stats::ModelRecord;
use reeve_engine::{PriceLine, PriceSource};
use regex::Regex;

/// What a status means to a person, which decides its colour.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    Good,
    Busy,
    Waiting,
    Quiet,
    Bad,
}

impl Tone {
    /// Its class in the dashboard's style sheet.
    pub fn class(self) -> &'static str {
        match self {
            Self::Good => "good",
            Self::Busy => "busy",
            Self::Waiting => "waiting",
            Self::Quiet => "quiet",
            Self::Bad => "bad",
        }
    }
}

pub fn tone(status: &str) -> Tone {
    match status {
        "done" | "succeeded" | "approved" | "completed" | "applied" | "routed" | "accepted"
        | "passed" | "ready" => Tone::Good,
        "queued" | "running" | "open" | "working" | "submitted" => Tone::Busy,
        "review" | "pending" | "paused" | "revised" | "awaiting_review" | "escalated"
        | "handed_on" | "draining" | "not_started" | "idle" => Tone::Waiting,
        "cancelled" | "superseded" | "rejected" | "stopped" | "proposed" | "declined"
        | "unavailable" | "empty" => Tone::Quiet,
        _ => Tone::Bad,
    }
}

/// How long something took, or has taken so far.
pub fn elapsed(start: Timestamp, end: Option<Timestamp>) -> String {
    duration(
        end.unwrap_or_else(Timestamp::now)
            .duration_since(start)
            .as_secs()
            .unsigned_abs(),
    )
}

pub fn why_this_agent(task: &Task) -> String {
    match task.next {
        Purpose::Routing => {
            "that is only a guess, so the orchestrator is asked before it runs".to_owned()
        }
        _ => clean(&task.routing),
    }
}

pub fn time(at: Timestamp) -> String {
    at.to_zoned_datetime(TimeZone::system())
        .strftime("%F %T %Z")
        .to_string()
}

/// An instant in one of reeve's messages: in UTC, or in a zone that it names.
static INSTANT: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"\d{4}-\d\d-\d\d(T[\d:]{8}Z| \d\d:\d\d (UTC|[A-Za-z]+(/[A-Za-z0-9_+-]+)+))";
    Regex::new(pattern).expect("the pattern is valid")
});

/// Splits a message into pieces of text, each with the instant that follows it, if one does.
pub fn around_instants(text: &str) -> Vec<(&str, Option<Timestamp>)> {
    let read = |written: &str| {
        let in_zone = || {
            Some(
                jiff::fmt::strtime::parse("%F %R %Q", written)
                    .ok()?
                    .to_zoned_datetime()
                    .ok()?
                    .timestamp(),
            )
        };
        written.parse().ok().or_else(in_zone)
    };
    let mut pieces = Vec::new();
    let mut rest = 0;
    for found in INSTANT.find_iter(text) {
        if let Some(at) = read(found.as_str()) {
            pieces.push((&text[rest..found.start()], Some(at)));
            rest = found.end();
        }
    }
    pieces.push((&text[rest..], None));
    pieces
}

/// A message with its instants in this machine's zone.
pub fn in_local_time(text: &str) -> String {
    let piece =
        |(text, at): (&str, Option<Timestamp>)| text.to_owned() + &at.map(time).unwrap_or_default();
    around_instants(text).into_iter().map(piece).collect()
}

pub fn ago(at: Timestamp) -> String {
    match Timestamp::now().as_second() - at.as_second() {
        ..60 => "just now".to_owned(),
        seconds @ ..3600 => format!("{} min ago", seconds / 60),
        seconds @ ..172_800 => format!("{} h ago", seconds / 3600),
        seconds => format!("{} days ago", seconds / 86_400),
    }
}

pub fn duration(seconds: u64) -> String {
    match seconds {
        ..60 => format!("{seconds}s"),
        60..3600 => format!("{}m {:02}s", seconds / 60, seconds % 60),
        _ => format!("{}h {:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

/// What ran the agent: the executor or provider, the model, and how it authenticated.
pub fn runner(run: &Receipt) -> String {
    if run.purpose == Purpose::Amendment {
        return "amended by hand".to_owned();
    }
    let name = run
        .executor
        .clone()
        .or(run.provider.map(|provider| provider.to_string()))
        .unwrap_or_default();
    let way = if run.backend == Backend::Http {
        " by http"
    } else {
        ""
    };
    clean(&format!(
        "{}{way} (auth: {})",
        format!("{name} {}", run.model).trim_end(),
        run.auth
    ))
}

pub fn open_web(sight: &Sight) -> String {
    format!(
        "With web.fetch it may reach any public host, and then sees only {}.",
        sight.in_words()
    )
}

/// A run's cost, marked if part of it is reeve's figure and not the provider's.
pub fn amount(run: &Receipt) -> String {
    match run.cost_basis {
        CostBasis::Metered | CostBasis::Estimated => run.cost().to_string(),
        basis @ (CostBasis::Corrected | CostBasis::Notional) => format!("{} ({basis})", run.cost()),
    }
}

/// The price of a million tokens: input, output, cache read and cache write.
pub fn rates(line: &PriceLine) -> [String; 4] {
    [
        line.input_usd,
        line.output_usd,
        line.cache_read_usd,
        line.cache_write_usd,
    ]
    .map(|rate| format!("${}", rate.dollars()))
}

pub fn price_source(source: PriceSource) -> &'static str {
    match source {
        PriceSource::Config => "config.toml",
        PriceSource::Downloaded => "downloaded",
        PriceSource::BuiltIn => "built in",
    }
}

pub fn estimate(cost: Usd, basis: EstimateBasis) -> String {
    match basis {
        EstimateBasis::Operator => format!("{cost} (your figure)"),
        EstimateBasis::Capability => cost.to_string(),
        EstimateBasis::Receipts => format!("{cost} (from earlier runs)"),
    }
}

/// The run's status, or a more specific word for a run that succeeded.
pub fn outcome(run: &Receipt) -> &'static str {
    match run.status {
        RunStatus::Succeeded if run.handed_to.is_some() => "handed_on",
        RunStatus::Succeeded if run.applied => "applied",
        RunStatus::Succeeded if run.question.is_some() => "escalated",
        RunStatus::Succeeded if run.purpose == Purpose::Routing => "routed",
        status => status.as_str(),
    }
}

pub fn tally(tally: Tally) -> String {
    let Tally {
        accepted,
        applied,
        revised,
        rejected,
        reverted,
        failed,
        violations,
    } = tally;
    let counts = [
        (accepted, "accepted"),
        (applied, "applied"),
        (revised, "revised"),
        (rejected, "rejected"),
        (reverted, "reverted"),
        (failed, "failed"),
    ];
    let mut parts: Vec<String> = counts
        .iter()
        .filter(|(runs, _)| *runs > 0)
        .map(|(runs, what)| format!("{runs} {what}"))
        .collect();
    if violations > 0 {
        parts.push(count(violations, "violation"));
    }
    if parts.is_empty() {
        "no results yet".to_owned()
    } else {
        parts.join(", ")
    }
}

/// A model's record as a row: capability, model, runs, accepted, cost, and cost of each accepted result.
pub fn model_record(record: &ModelRecord) -> [String; 6] {
    let share = |share: f64| {
        format!(
            "{:.0}% ({} of {})",
            100.0 * share,
            record.accepted,
            record.judged
        )
    };
    [
        clean(&record.capability),
        clean(&record.model),
        record.runs.to_string(),
        record
            .accepted_share
            .map_or("none judged".to_owned(), share),
        record.cost_usd.to_string(),
        record
            .cost_per_accepted_usd
            .map(|cost| cost.to_string())
            .unwrap_or_default(),
    ]
}

/// A name to save an artifact under.
pub fn file_name(artifact: &Artifact) -> String {
    let title = artifact.title.to_lowercase();
    let words: Vec<&str> = title
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .take(6)
        .collect();
    let stem = if words.is_empty() {
        artifact.id.to_string()
    } else {
        words.join("-")
    };
    match artifact.kind {
        ArtifactKind::Diff => format!("{stem}.patch"),
        ArtifactKind::Document => format!("{stem}.md"),
    }
}

/// How busy a worker is, and its providers.
pub fn worker(worker: &Worker) -> (String, String) {
    let providers: Vec<&str> = worker
        .providers
        .iter()
        .map(|provider| provider.as_str())
        .collect();
    (
        format!("{} of {}", worker.running.len(), worker.jobs),
        providers.join(", "),
    )
}

/// When a schedule makes its next task.
pub fn slot(schedule: &reeve_core::schedule::Schedule) -> String {
    let since = if schedule.next_at < jiff::Timestamp::now() {
        "due since "
    } else {
        ""
    };
    format!("{since}{}", time(schedule.next_at))
}
