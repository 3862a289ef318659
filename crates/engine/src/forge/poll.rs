//! One poll of the forge, and the loop in which a server or a worker repeats it.

use std::collections::HashMap;
use std::time::Duration;

use reeve_core::actor::Actor;
use reeve_core::id::TaskId;
use reeve_core::problem::{Code, Problem};
use reeve_core::task::{Task, TaskStatus};
use reeve_forge::Pull;
use schemars::JsonSchema;
use serde::Serialize;

pub(crate) use super::intake::ensure_capped;
use super::looks::Looks;
use super::{answers, comments, follow, intake};
use crate::context::forge::{self, Connection, Intake, USUAL_POLL_INTERVAL};
use crate::context::progress::{Progress, Watcher};
use crate::landing::interrupted;
use crate::report::forge_trouble;
use crate::review::apply;
use crate::site::lock;
use crate::work::pulls::Following;
use crate::{Context, Result};

/// The wait after a change to the store, while there is no forge to poll.
const IDLE_DELAY: Duration = Duration::from_secs(2);

/// What one poll has found.
#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
pub struct Synced {
    pub changes: Vec<Change>,
    /// The tasks with an issue or a pull request that are started, and wait for their run.
    pub ready: Vec<TaskId>,
    /// How many pull requests are still open.
    pub open_pull_requests: usize,
    /// What could not be done. The next poll tries it again.
    pub problems: Vec<Problem>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Change {
    pub task_id: TaskId,
    pub title: String,
    /// As in "is done, since its pull request is merged".
    pub what: String,
}

/// Polls once, and looks at everything.
pub async fn sync(cx: &Context, watcher: &Watcher) -> Result<Synced> {
    let forge = forge::connect(cx).await?;
    // A server does this as a chore of its own.
    if cx.serving.is_none() {
        interrupted::finish_all(cx).await?;
        apply::finish_applying(cx, watcher).await?;
    }
    poll(cx, &forge, None, watcher).await
}

/// Polls for as long as the workspace has a use for that. Of several processes, one at a time does.
pub(crate) async fn keep_polling(cx: &Context, watcher: &Watcher) {
    let mut changes = cx.changes();
    let mut poller = Poller::default();
    let polling = async {
        loop {
            match poller.poll_if_wanted(cx, watcher).await {
                Some(interval) => tokio::time::sleep(interval).await,
                None => {
                    changes.next().await;
                    tokio::time::sleep(IDLE_DELAY).await;
                }
            }
        }
    };
    watcher.cancel.run_until_cancelled(polling).await;
}

#[derive(Default)]
struct Poller {
    turn: Option<lock::Lock>,
    looks: Looks,
    /// What has been reported already.
    problems: Vec<Problem>,
}

impl Poller {
    /// Returns how long to wait for the next poll. `None` if there is nothing to poll for.
    async fn poll_if_wanted(&mut self, cx: &Context, watcher: &Watcher) -> Option<Duration> {
        let mut interval = USUAL_POLL_INTERVAL;
        let polled = async {
            if !is_wanted(cx).await? {
                forge_trouble::save(cx, &[]).await?;
                return Ok(None);
            }
            let forge = forge::connect(cx).await?;
            interval = forge.poll_interval();
            if self.turn.is_none() {
                self.turn = lock::try_take(cx, "forge-poller").await?;
            }
            if self.turn.is_none() {
                return Ok(Some(Vec::new()));
            }
            Ok(Some(
                poll(cx, &forge, Some(&mut self.looks), watcher)
                    .await?
                    .problems,
            ))
        };
        let problems = match polled.await {
            Ok(problems) => problems?,
            Err(problem) => {
                // Another worker may have a token, and be polling.
                self.turn = None;
                if !cx.is_shared() {
                    let _ = forge_trouble::save(cx, std::slice::from_ref(&problem)).await;
                }
                vec![problem]
            }
        };
        for problem in problems
            .iter()
            .filter(|problem| !self.problems.contains(problem))
        {
            watcher.tell(Progress::Warning(problem.message.clone()));
        }
        self.problems = problems;
        Some(interval)
    }
}

/// Whether the workspace takes issues in, or follows any task on its forge.
async fn is_wanted(cx: &Context) -> Result<bool> {
    let is_following = !cx
        .read()
        .await?
        .tasks_in_step::<Following>()
        .await?
        .is_empty();
    Ok(is_following
        || cx
            .catalog()
            .await
            .is_ok_and(|catalog| catalog.settings.intake.is_some()))
}

async fn poll(
    cx: &Context,
    forge: &Connection,
    looks: Option<&mut Looks>,
    watcher: &Watcher,
) -> Result<Synced> {
    let is_wanted = || async {
        if watcher.cancel.is_cancelled() {
            Err(reeve_gateway::cancelled())
        } else {
            Ok(())
        }
    };
    let lock = lock::take(cx, "forge", is_wanted).await?;
    let cx = &lock.fence(cx).acting_as(Actor::Reeve);
    let mut poll = Poll {
        cx,
        forge,
        watcher,
        synced: Synced::default(),
    };
    match Box::pin(poll.run(looks)).await {
        Err(problem) if problem.code == Code::Store => return Err(problem),
        Err(problem) => poll.synced.problems.push(problem),
        Ok(()) => {}
    }
    let mut synced = poll.synced;
    for task in followed(cx).await? {
        synced.open_pull_requests += usize::from(task.open_pull_request().is_some());
        if task.status == TaskStatus::Queued && task.started {
            synced.ready.push(task.id);
        }
    }
    forge_trouble::save(cx, &synced.problems).await?;
    Ok(synced)
}

/// Oldest first, so that a pull request comes before those that are stacked on it.
async fn followed(cx: &Context) -> Result<Vec<Task>> {
    Ok(cx.read().await?.tasks_with_step::<Following>().await?)
}

struct Poll<'a> {
    cx: &'a Context,
    forge: &'a Connection,
    watcher: &'a Watcher,
    synced: Synced,
}

impl Poll<'_> {
    async fn run(&mut self, looks: Option<&mut Looks>) -> Result<()> {
        let Self {
            cx, forge, watcher, ..
        } = *self;
        let tasks = followed(cx).await?;
        self.follow_pull_requests(&tasks, looks).await?;
        for task in &tasks {
            if task.status == TaskStatus::Blocked {
                let answered = answers::take(cx, forge, task, watcher).await;
                self.note(task, answered)?;
            }
            let posted = comments::post_due(cx, forge, &task.id).await;
            self.note(task, posted.map(|()| None))?;
        }
        match &cx.catalog().await?.settings.intake {
            Some(intake) => self.take_issues_in(intake).await,
            None => Ok(()),
        }
    }

    async fn follow_pull_requests(
        &mut self,
        tasks: &[Task],
        looks: Option<&mut Looks>,
    ) -> Result<()> {
        let Self { cx, forge, .. } = *self;
        let mut open: Vec<_> = tasks
            .iter()
            .filter_map(|task| Some((task, task.open_pull_request()?)))
            .collect();
        if open.is_empty() {
            return Ok(());
        }
        let listed = forge.api.open_pulls().await?.into_iter();
        let mut listed: HashMap<u64, Pull> = listed.map(|pull| (pull.number, pull)).collect();
        if let Some(looks) = looks {
            let due = looks.due(
                open.iter()
                    .map(|(task, known)| (&task.id, listed.get(&known.number))),
            );
            open.retain(|(task, _)| due.contains(&task.id));
        }
        for (task, known) in open {
            let followed = async {
                forge.ensure_is(&known.repository)?;
                let pull = match listed.remove(&known.number) {
                    Some(pull) => pull,
                    None => forge.api.pull(known.number).await?,
                };
                follow::follow(cx, forge, task, known, pull).await
            };
            self.note(task, followed.await)?;
        }
        Ok(())
    }

    async fn take_issues_in(&mut self, intake: &Intake) -> Result<()> {
        for number in intake::new_issues(self.cx, self.forge, intake).await? {
            match intake::take(self.cx, self.forge, intake, number).await {
                Ok(None) => {}
                Ok(Some(task)) => {
                    let waits = if task.status == TaskStatus::Blocked {
                        ", and waits for you to read it"
                    } else {
                        ""
                    };
                    self.note(
                        &task,
                        Ok(Some(format!("is made from issue {number}{waits}"))),
                    )?;
                }
                Err(problem) => self.note_problem(format!("issue {number}"), problem)?,
            }
        }
        Ok(())
    }

    fn note(&mut self, task: &Task, outcome: Result<Option<String>>) -> Result<()> {
        match outcome {
            Ok(what) => {
                let change = |what| Change {
                    task_id: task.id.clone(),
                    title: task.title.clone(),
                    what,
                };
                self.synced.changes.extend(what.map(change));
                Ok(())
            }
            Err(problem) => self.note_problem(format!("task {}", task.id), problem),
        }
    }

    /// Trouble with one task or issue does not hold up the others, unless they would all have it.
    fn note_problem(&mut self, subject: String, problem: Problem) -> Result<()> {
        if matches!(problem.code, Code::ForgeUnavailable | Code::Store) {
            return Err(problem);
        }
        let problem = Problem {
            message: format!("{subject}: {problem}"),
            ..problem
        };
        if !self.synced.problems.contains(&problem) {
            self.synced.problems.push(problem);
        }
        Ok(())
    }
}
