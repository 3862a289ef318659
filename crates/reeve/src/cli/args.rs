//! The arguments that several commands share.

use std::io::Read;
use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use reeve_core::attachment::{MAX_ATTACHED_BYTES, Upload};
use reeve_core::autonomy::Autonomy;
use reeve_core::destination::Destination;
use reeve_core::money::Usd;
use reeve_core::page::PageRequest;
use reeve_core::problem::{Code, Problem};
use reeve_core::provider::{BackendChoice, Effort, Fallback, Provider};
use reeve_core::receipt::CapKind;
use reeve_core::task::{MAX_TEXT_BYTES, Priority, RunOptions};
use reeve_engine::work::tasks::NewTask;
use reeve_ops::options::MAX_REPAIRS;

use super::Result;

/// A parser for one of core's named enums. It also lists the values for help and completions.
#[derive(Clone)]
pub struct OneOf<T: 'static>(pub &'static [T], pub fn(T) -> &'static str);

impl<T: std::str::FromStr<Err = String> + Copy + Send + Sync> TypedValueParser for OneOf<T> {
    type Value = T;

    fn parse_ref(
        &self,
        command: &clap::Command,
        arg: Option<&clap::Arg>,
        value: &std::ffi::OsStr,
    ) -> std::result::Result<T, clap::Error> {
        let listed = PossibleValuesParser::new(self.0.iter().copied().map(self.1))
            .try_map(|name| name.parse());
        value
            .to_string_lossy()
            .parse()
            .or_else(|_| listed.parse_ref(command, arg, value))
    }

    fn possible_values(
        &self,
    ) -> Option<Box<dyn Iterator<Item = clap::builder::PossibleValue> + '_>> {
        Some(Box::new(self.0.iter().copied().map(self.1).map(Into::into)))
    }
}

#[derive(Debug, clap::Args)]
pub struct Paging {
    /// Show at most this many
    #[arg(long, value_name = "N", default_value_t = 50)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
    /// Go on from where an earlier page ended
    #[arg(long)]
    cursor: Option<i64>,
}

impl Paging {
    pub fn request(&self) -> PageRequest {
        PageRequest {
            limit: self.limit,
            cursor: self.cursor,
        }
    }
}

#[derive(Debug, clap::Args)]
pub struct TaskArgs {
    /// What you want done, in quotes; `-` reads it from stdin
    #[arg(allow_hyphen_values = true, value_parser = prose, required_unless_present = "issue")]
    text: Option<String>,
    /// Take the task from this issue on the repository's forge; any text is added to the issue's
    #[arg(long, value_name = "NUMBER|URL")]
    pub issue: Option<String>,
    /// An image, a PDF or a text file to go with the task; may be repeated
    #[arg(long, value_name = "FILE")]
    attach: Vec<PathBuf>,
    #[command(flatten)]
    assignment: AssignmentArgs,
}

impl TaskArgs {
    pub fn read(self) -> Result<NewTask> {
        Ok(NewTask {
            attachments: self
                .attach
                .iter()
                .map(|file| upload(file))
                .collect::<Result<_>>()?,
            ..self.assignment.with_text(self.text.unwrap_or_default())?
        })
    }
}

/// Reads only as much of `file` as shows that it is too large.
fn upload(file: &Path) -> Result<Upload> {
    let mut content = Vec::new();
    std::fs::File::open(file)
        .and_then(|opened| {
            opened
                .take(MAX_ATTACHED_BYTES as u64 + 1)
                .read_to_end(&mut content)
        })
        .map_err(|error| {
            Problem::new(
                Code::InvalidInput,
                format!("{} cannot be read: {error}", file.display()),
            )
        })?;
    let real = file.canonicalize().unwrap_or_else(|_| file.to_owned());
    let own_name = || Some(real.file_name()?.to_string_lossy().into_owned());
    Ok(Upload {
        source: reeve_engine::path_in_repository(&real).or_else(own_name),
        name: file.to_string_lossy().into_owned(),
        content,
    })
}

/// Parses a path as it is typed in the current folder, into one from the repository's top.
fn destination(path: &str) -> std::result::Result<String, String> {
    let is_folder = path.ends_with('/') || Path::new(path).is_dir();
    let ending = if is_folder { "/" } else { "" };
    let (folder, path) = match reeve_engine::path_in_repository(path.as_ref()) {
        Some(from_top) => (None, from_top),
        None => (reeve_engine::folder_in_repository(), path.to_owned()),
    };
    Ok(Destination::new(folder.as_deref(), &format!("{path}{ending}"))?.path)
}

#[derive(Debug, clap::Args)]
pub struct AssignmentArgs {
    /// The specialist to give it to [default: chosen from the text]
    #[arg(long)]
    agent: Option<String>,
    /// The capability to use, as `reeve agent list` shows them
    #[arg(long)]
    capability: Option<String>,
    /// Which of the ready tasks goes first [default: its parent's, or normal]
    #[arg(long, value_parser = OneOf(Priority::ALL, Priority::as_str))]
    priority: Option<Priority>,
    /// The branch to start from and to land on [default: the one that is checked out]
    #[arg(long, value_name = "BRANCH")]
    base: Option<String>,
    #[command(flatten)]
    run: RunArgs,
}

impl AssignmentArgs {
    pub fn with_text(self, text: String) -> Result<NewTask> {
        let text = text_or_stdin(text)?;
        Ok(NewTask {
            text,
            agent: self.agent,
            capability: self.capability,
            priority: self.priority,
            base: self.base,
            options: self.run.into(),
            ..NewTask::default()
        })
    }
}

#[derive(Debug, clap::Args)]
pub struct RunArgs {
    /// Whose model to use [default: the first that is ready]
    #[arg(long, value_parser = OneOf(Provider::ALL, Provider::as_str))]
    provider: Option<Provider>,
    /// The provider's name for the model
    #[arg(long)]
    model: Option<String>,
    /// How hard the model thinks [default: its provider's]
    #[arg(long, value_name = "LEVEL", value_parser = OneOf(Effort::ALL, Effort::as_str))]
    effort: Option<Effort>,
    /// A model that takes over when repairs run out or a provider is paused; may be repeated
    #[arg(long, value_name = "PROVIDER[:MODEL]")]
    fallback: Option<Vec<Fallback>>,
    /// How often the agent may try again after its check or a hook has failed [default: 2]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=i64::from(MAX_REPAIRS)))]
    repairs: Option<u32>,
    /// What runs the agent
    #[arg(long, value_parser = OneOf(BackendChoice::ALL, BackendChoice::as_str))]
    backend: Option<BackendChoice>,
    /// What drives the agent, in place of the provider's CLI: `opencode`, or a program in $REEVE_HOME/executors/
    #[arg(long = "harness", visible_alias = "executor", value_name = "NAME")]
    executor: Option<String>,
    /// How far the result may go without you [default: as `reeve autonomy show` says]
    #[arg(long, value_name = "LEVEL", value_parser = OneOf(Autonomy::ALL, Autonomy::as_str))]
    autonomy: Option<Autonomy>,
    /// The cap on the run and on all that reeve follows it with, in dollars [default: 5, or as `reeve budget set --per-run` says]
    #[arg(long, value_name = "USD")]
    max_cost_usd: Option<Usd>,
    /// A cap on the run's tokens, input and output together
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    max_tokens: Option<u64>,
    /// Whether caps are ceilings, or only signals to start nothing more [default: hard]
    #[arg(long, value_parser = OneOf(CapKind::ALL, CapKind::as_str))]
    cap: Option<CapKind>,
    /// What you expect the run to cost, in place of reeve's estimate
    #[arg(long, value_name = "USD")]
    estimate_usd: Option<Usd>,
    /// Stop the run after this long [default: 3600]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(1..))]
    timeout: Option<u64>,
    /// The filesystem profile, in place of the capability's
    #[arg(long)]
    profile: Option<String>,
    /// A command to run on the result, in the sandbox, from the folder that you are in
    #[arg(long, value_name = "CMD")]
    check: Option<String>,
    /// Land the document as this file, or as several in a folder that ends in `/`
    #[arg(long, value_name = "PATH", value_parser = destination)]
    save: Option<String>,
    /// Give the agent your uncommitted edits too
    #[arg(long)]
    include_dirty: bool,
}

impl From<RunArgs> for RunOptions {
    fn from(args: RunArgs) -> Self {
        let check_folder = if args.check.is_some() {
            reeve_engine::folder_in_repository()
        } else {
            None
        };
        Self {
            provider: args.provider,
            model: args.model,
            backend: args.backend,
            executor: args.executor,
            profile: args.profile,
            check_folder,
            check: args.check,
            include_dirty: args.include_dirty,
            save: args.save,
            max_cost_usd: args.max_cost_usd,
            task_cap_usd: None,
            max_tokens: args.max_tokens,
            cap: args.cap,
            estimate_usd: args.estimate_usd,
            timeout_seconds: args.timeout,
            repairs: args.repairs,
            fallback: args.fallback,
            effort: args.effort,
            autonomy: args.autonomy,
        }
    }
}

#[derive(Debug, clap::Args)]
pub struct PlanArgs {
    /// The cap of each of its tasks, and of the planning run unless `--max-cost-usd` is given
    #[arg(long, value_name = "USD")]
    task_cap_usd: Option<Usd>,
    #[command(flatten)]
    run: RunArgs,
}

impl From<PlanArgs> for RunOptions {
    fn from(args: PlanArgs) -> Self {
        Self {
            task_cap_usd: args.task_cap_usd,
            ..args.run.into()
        }
    }
}

#[derive(Debug, clap::Args)]
pub struct Jobs {
    /// How many runs at a time
    #[arg(long, short, value_name = "N", default_value = "1")]
    pub jobs: reeve_ops::options::Jobs,
}

/// Parses free text. Text may start with a dash, as a list does, but a single word that starts with
/// one is taken for a mistyped flag.
pub fn prose(text: &str) -> std::result::Result<String, &'static str> {
    let is_flag = text.len() > 1 && text.starts_with('-') && !text.contains(char::is_whitespace);
    if is_flag {
        Err("there is no such flag")
    } else {
        Ok(text.to_owned())
    }
}

pub fn text_or_stdin(text: String) -> Result<String> {
    if text != "-" {
        return Ok(text);
    }
    let invalid =
        |why: String| Problem::new(Code::InvalidInput, format!("the text on stdin {why}"));
    let mut bytes = Vec::new();
    let length = std::io::stdin()
        .take(MAX_TEXT_BYTES as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| invalid(format!("cannot be read: {error}")))?;
    if length > MAX_TEXT_BYTES {
        return Err(invalid("is longer than 1 MiB".to_owned())
            .hint("put the material in a file in the workspace, and name that file"));
    }
    let text = String::from_utf8(bytes)
        .map_err(|_| invalid("is not UTF-8".to_owned()).hint("save it as UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

pub fn json_value(text: &str) -> std::result::Result<serde_json::Value, serde_json::Error> {
    serde_json::from_str(text)
}
