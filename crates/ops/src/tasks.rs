//! Add, read and move tasks.

use reeve_core::attachment::Upload;
use reeve_core::budget::Estimate;
use reeve_core::money::Usd;
use reeve_core::page::{Listed, Page};
use reeve_core::provider::Provider;
use reeve_core::task::{Action, Kind, Priority, RunOptions, Task, TaskStatus};
use reeve_engine::Context;
use reeve_engine::control::options::OptionChanges;
use reeve_engine::control::{self, Control, MoveResult};
use reeve_engine::forge::comments;
use reeve_engine::landing::revert;
use reeve_engine::report::listed::{self, WaitReasons};
use reeve_engine::report::search;
use reeve_engine::schedule::started;
use reeve_engine::site::background;
use reeve_engine::spend::estimates;
use reeve_engine::work::tasks::{self, NewTask};
use reeve_engine::work::{issues, lookup};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::options::{self, Jobs, given};
use crate::{Call, Operation, Result, invalid};

/// A task, with what lies ahead of it.
#[derive(Debug, Serialize, JsonSchema)]
pub struct TaskDetails {
    #[serde(flatten)]
    pub task: Task,
    #[serde(flatten)]
    pub estimate: Option<Estimate>,
    /// Why its result was not applied with no review.
    pub held_back: Vec<String>,
    #[serde(skip)]
    pub waits_for: Option<String>,
}

impl TaskDetails {
    async fn of(cx: &Context, task: Task) -> Result<Self> {
        let WaitReasons {
            waits_for,
            held_back,
        } = listed::wait_reasons(cx, &task).await?;
        let estimate = estimates::next_run(cx, &task).await;
        Ok(Self {
            task,
            estimate,
            held_back,
            waits_for,
        })
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct AddTask {
    /// What you want done. With `issue` it may be left out, and is added to the issue's text.
    #[serde(alias = "title", default)]
    pub text: String,
    /// The number or the URL of an issue on the repository's forge.
    pub issue: Option<IssueReference>,
    /// The specialist; chosen from the text unless set.
    pub agent: Option<String>,
    /// Which of its capabilities; chosen from the text unless set.
    pub capability: Option<String>,
    /// Its level in the work tree. Only a task runs.
    #[serde(default)]
    pub kind: Kind,
    /// The initiative, workstream or milestone that it is part of.
    pub parent: Option<String>,
    /// The ids of work that must be done first.
    #[serde(default)]
    pub after: Vec<String>,
    pub priority: Option<Priority>,
    /// The branch to start from and to land on; the one that is checked out unless set.
    pub base: Option<String>,
    /// Images, PDFs and text files: 10 at most, of 10 MiB together.
    #[serde(default)]
    pub attachments: Vec<Upload>,
    #[serde(default)]
    pub options: RunOptions,
    /// Run it as soon as it is ready.
    #[serde(default)]
    pub start: bool,
    /// Whether a person chose `agent` where the router was unsure. The router learns from that.
    #[serde(skip)]
    pub teaches: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum IssueReference {
    Number(u64),
    Text(String),
}

impl AddTask {
    pub fn new(task: NewTask, issue: Option<String>, start: bool) -> Self {
        let NewTask {
            issue: _,
            text,
            agent,
            capability,
            kind,
            parent,
            after,
            priority,
            base,
            attachments,
            options,
            teaches,
        } = task;
        Self {
            text,
            issue: issue.map(IssueReference::Text),
            agent,
            capability,
            kind,
            parent,
            after,
            priority,
            base,
            attachments,
            options,
            start,
            teaches,
        }
    }
}

impl Operation for AddTask {
    type Response = TaskDetails;

    async fn run(self, call: &Call) -> Result<TaskDetails> {
        let Self {
            text,
            issue,
            agent,
            capability,
            kind,
            parent,
            after,
            priority,
            base,
            attachments,
            options,
            start,
            teaches,
        } = self;
        options::check(call, &options).await?;
        options::check_base(call, base.as_ref())?;
        let new = NewTask {
            text,
            agent,
            capability,
            kind,
            parent,
            after,
            priority,
            base,
            attachments,
            options,
            teaches,
            issue: None,
        };
        let new = match issue {
            Some(IssueReference::Number(number)) => {
                issues::fill_in(&call.cx, &number.to_string(), new).await?
            }
            Some(IssueReference::Text(text)) => issues::fill_in(&call.cx, &text, new).await?,
            None => new,
        };
        let task = if start {
            started::add(&call.cx, new).await?
        } else {
            tasks::add(&call.cx, new).await?
        };
        TaskDetails::of(&call.cx, task).await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct ListTasks {
    /// Only those with this status.
    pub status: Option<TaskStatus>,
    /// Only those that have all these words in their request, a result or a verdict, or whose id starts so.
    pub q: Option<String>,
}

impl Operation for ListTasks {
    type Response = Page<Listed<Task>>;

    async fn run(self, call: &Call) -> Result<Self::Response> {
        let page = match self.q.filter(|words| !words.trim().is_empty()) {
            Some(words) => search::tasks(&call.cx, &words, self.status, call.page).await?,
            None => lookup::tasks(&call.cx, self.status, call.page).await?,
        };
        listed::page(&call.cx, page).await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct ShowTask {
    /// The task's id.
    pub id: String,
}

impl Operation for ShowTask {
    type Response = TaskDetails;

    async fn run(self, call: &Call) -> Result<TaskDetails> {
        let task = lookup::task(&call.cx, &self.id).await?;
        TaskDetails::of(&call.cx, task).await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct AddNote {
    /// The task's id.
    pub id: String,
    pub note: String,
}

impl Operation for AddNote {
    type Response = Task;

    async fn run(self, call: &Call) -> Result<Task> {
        tasks::add_note(&call.cx, &self.id, &self.note).await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct TellAgent {
    /// The task's id.
    pub id: String,
    /// What to tell its agent.
    pub note: String,
}

impl Operation for TellAgent {
    type Response = Task;

    async fn run(self, call: &Call) -> Result<Task> {
        tasks::tell(&call.cx, &self.id, &self.note).await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct RevertTask {
    /// The id of a task that has landed.
    pub id: String,
    /// Why, for the commit's message.
    #[serde(alias = "reason")]
    pub note: Option<String>,
}

impl Operation for RevertTask {
    type Response = Task;

    async fn run(self, call: &Call) -> Result<Task> {
        revert::revert(&call.cx, &self.id, self.note, &call.watcher).await
    }
}

/// An option that is left out stays as it is, and `null` takes one back to the usual.
#[derive(Deserialize, JsonSchema)]
pub struct SetOptions {
    /// The id of a task, or of a node for all the open tasks below it.
    pub id: String,
    #[serde(default, deserialize_with = "given")]
    pub max_cost_usd: Option<Option<Usd>>,
    #[serde(default, deserialize_with = "given")]
    pub provider: Option<Option<Provider>>,
    #[serde(default, deserialize_with = "given")]
    pub model: Option<Option<String>>,
    #[serde(default, deserialize_with = "given")]
    pub check: Option<Option<String>>,
    /// Where a new `check` runs, from the repository's top.
    pub check_folder: Option<String>,
    /// Then resume it.
    #[serde(default)]
    pub start: bool,
}

impl Operation for SetOptions {
    type Response = MoveResult;

    async fn run(self, call: &Call) -> Result<MoveResult> {
        let Self {
            id,
            max_cost_usd,
            provider,
            model,
            check,
            check_folder,
            start,
        } = self;
        let changes = OptionChanges {
            max_cost_usd,
            provider,
            model,
            check,
            check_folder,
        };
        if changes == OptionChanges::default() && !start {
            return Err(invalid("give a cap, a provider, a model or a check"));
        }
        options::check(call, &changes.given()).await?;
        let node = lookup::task(&call.cx, &id).await?.id;
        let changed = control::options::change(&call.cx, &node, &changes).await?;
        if !start {
            return Ok(changed);
        }
        let resume = MoveTask {
            queue: false,
            runner: Runner::default(),
            ..MoveTask::new(id, Action::Resume, None)
        };
        resume.run(call).await
    }
}

/// Who runs the tasks that a move starts.
#[derive(Debug, Clone, Copy)]
pub enum Runner {
    /// The caller, once the move is made.
    Caller,
    /// The server or the workers. Where there are none, a new process.
    Background(Jobs),
}

impl Default for Runner {
    fn default() -> Self {
        Self::Background(Jobs::ONE)
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct MoveTask {
    /// The id of a task, or of a node for all the tasks below it.
    pub id: String,
    pub action: Action,
    /// Why. Whoever works on it next is told.
    pub note: Option<String>,
    /// For a handoff, the specialist that takes it. This or the capability is needed.
    pub agent: Option<String>,
    pub capability: Option<String>,
    /// For a start, a resume or a restart: only queue it, for a session to run.
    #[serde(default)]
    pub queue: bool,
    #[serde(default)]
    pub options: RunOptions,
    #[serde(skip)]
    pub runner: Runner,
}

impl MoveTask {
    /// A move that starts nothing.
    pub fn new(id: String, action: Action, note: Option<String>) -> Self {
        let options = RunOptions::default();
        Self {
            id,
            action,
            note,
            agent: None,
            capability: None,
            queue: true,
            options,
            runner: Runner::Caller,
        }
    }
}

impl Operation for MoveTask {
    type Response = MoveResult;

    async fn run(self, call: &Call) -> Result<MoveResult> {
        let Self {
            id,
            action,
            note,
            agent,
            capability,
            queue,
            options,
            runner,
        } = self;
        let names_a_taker = agent.is_some() || capability.is_some();
        if names_a_taker != (action == Action::Handoff) {
            return Err(invalid(
                "a handoff needs an agent or a capability, and no other move takes one",
            ));
        }
        options::check(call, &options).await?;
        let starts = !queue && matches!(action, Action::Start | Action::Resume | Action::Restart);
        let node = lookup::task(&call.cx, &id).await?.id;
        let moved = control::act(
            &call.cx,
            &node,
            &Control {
                action,
                note,
                agent,
                capability,
                options,
                starts,
            },
        )
        .await?;
        if starts && let Runner::Background(jobs) = runner {
            background::work_on_started(&call.cx, &node, jobs.get())?;
        }
        if moved.task.status.is_over() {
            comments::post_or_warn(&call.cx, &moved.task, &call.watcher).await;
        }
        Ok(moved)
    }
}
