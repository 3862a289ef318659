//! Opens, shows, stops and ends autonomous sessions.

use jiff::Timestamp;
use reeve_core::id::{SessionId, TaskId};
use reeve_core::money::Usd;
use reeve_core::page::{Page, PageRequest};
use reeve_core::problem::{Code, Problem};
use reeve_core::receipt::{CapKind, Receipt};
use reeve_core::session::{Passed, Session, SessionStatus, Terms};
use reeve_core::task::{Task, TaskStatus};
use reeve_core::tree::WorkTree;
use reeve_store::{Filter, Tx};
use serde_json::json;

use crate::decide::docket;
use crate::dispatch::Starter;
use crate::lock::Lock;
use crate::lookup::find;
use crate::report::standing;
use crate::{Engine, Progress, REEVE, Result, Serving, new_id, sandbox, tree};

impl Engine {
    /// The kind of cap that applies where none is named.
    pub fn usual_cap(&self) -> CapKind {
        self.config.budget.cap
    }

    /// The exact ids of these nodes.
    pub async fn nodes(&self, prefixes: &[String]) -> Result<Vec<TaskId>> {
        let mut ids = Vec::new();
        for prefix in prefixes {
            ids.push(self.task(prefix).await?.id);
        }
        Ok(ids)
    }

    /// Makes a session. It counts as alive for as long as the lock is held, by whichever process.
    pub async fn open_session(&self, terms: Terms) -> Result<(Session, Lock)> {
        self.ensure_workable(&terms).await?;
        let id: SessionId = new_id()?;
        let lock = self.lock(id.as_str(), || async { Ok(()) }).await?;
        let session = Session {
            id,
            status: SessionStatus::Running,
            terms,
            cost_usd: Usd::ZERO,
            receipts: Vec::new(),
            skipped: Vec::new(),
            waiting: Vec::new(),
            breaches: Vec::new(),
            stop_requested: false,
            reason: None,
            started_at: Timestamp::now(),
            ended_at: None,
        };
        let mut tx = self.write().await?;
        tx.record("session.started", &self.actor, None, json!({ "session_id": session.id, "terms": session.terms }))
            .await?;
        tx.save(&session).await?;
        tx.commit().await?;
        Ok((session, lock))
    }

    /// Hands the session to a process that outlives this one and its terminal. A server keeps it.
    pub async fn detach_session(&self, session: &Session, lock: Lock) -> Result<()> {
        if let Some(serving) = &self.serving {
            self.host_session(serving.clone(), session.id.clone(), lock);
            return Ok(());
        }
        if cfg!(windows) {
            // There a lock ends with the process that took it, so the session would look dead.
            return Err(Problem::new(Code::Usage, "on Windows a session cannot be detached")
                .hint("start it from `reeve serve`"));
        }
        self.hand_over(lock, &["session", "work", session.id.as_str()]).await
    }

    fn host_session(&self, Serving { work, watcher }: Serving, id: SessionId, lock: Lock) {
        let engine = self.clone();
        work.spawn(async move {
            if let Err(problem) = engine.work_session(&id, &watcher).await {
                watcher.tell(Progress::Warning(format!("session {id} broke off: {problem}")));
            }
            drop(lock);
        });
    }

    /// Says at once if no ready task could run, before the operator walks away.
    async fn ensure_workable(&self, terms: &Terms) -> Result<()> {
        let (catalog, tree) = (self.catalog().await?, tree::whole(&mut self.read().await?).await?);
        let mut obstacle = None;
        for task in ready(&tree, &terms.scope) {
            let task = Task { options: terms.apply(task.options.clone()), ..task.clone() };
            let dispatch = self.dispatch(&task, &catalog, Starter::Worker { can_wait: false }).await;
            match dispatch.and_then(|dispatch| self.quote(&dispatch)) {
                Ok(_) => return sandbox::probe(&self.host()).await,
                Err(problem) => obstacle = obstacle.or(Some(problem)),
            }
        }
        obstacle.map_or(Ok(()), Err)
    }

    pub async fn session(&self, prefix: &str) -> Result<Session> {
        let mut tx = self.read().await?;
        let mut session: Session = find(&mut tx, prefix).await?;
        session.cost_usd = tx.spent_in_session(&session.id).await?;
        Ok(session)
    }

    pub async fn sessions(&self, page: PageRequest) -> Result<Page<Session>> {
        let mut tx = self.read().await?;
        let mut sessions: Page<Session> = tx.list(Filter::default(), page).await?;
        for session in &mut sessions.items {
            session.cost_usd = tx.spent_in_session(&session.id).await?;
        }
        Ok(sessions)
    }

    /// The session's runs, each with its task.
    pub async fn runs_of(&self, session: &Session) -> Result<Vec<(Receipt, Task)>> {
        let mut runs = Vec::new();
        for run in &session.receipts {
            let receipt = self.receipt(run.as_str()).await?;
            let task = self.task(receipt.task_id.as_str()).await?;
            runs.push((receipt, task));
        }
        Ok(runs)
    }

    /// Has the session pause its tasks and end, and waits until it has.
    pub async fn stop_session(&self, prefix: &str) -> Result<Session> {
        let Session { id, status, .. } = self.session(prefix).await?;
        if status != SessionStatus::Running {
            return Err(Problem::new(Code::WrongState, format!("session {id} has ended already, as {status}")));
        }
        self.ask_to_stop(&id).await?;
        drop(self.lock(id.as_str(), || async { Ok(()) }).await?);
        self.recover().await?;
        self.session(id.as_str()).await
    }

    pub(crate) async fn ask_to_stop(&self, id: &SessionId) -> Result<()> {
        let mut tx = self.write().await?;
        let session: Session = tx.get(id.as_str()).await?;
        if session.status == SessionStatus::Running && !session.stop_requested {
            tx.record("session.stopping", &self.actor, None, json!({ "session_id": id })).await?;
            tx.save(&Session { stop_requested: true, ..session }).await?;
        }
        Ok(tx.commit().await?)
    }

    /// Closes the session, with an account of what is left in its scope.
    pub(crate) async fn end_session(&self, id: &SessionId, mishap: Option<String>) -> Result<Session> {
        let mut tx = self.write().await?;
        let mut session: Session = tx.get(id.as_str()).await?;
        if session.status != SessionStatus::Running {
            return Ok(session);
        }
        tree::block_stranded(&mut tx).await?;
        let tree = tree::whole(&mut tx).await?;
        let was_skipped = |task: &Task| session.skipped.iter().any(|skipped| skipped.task_id == task.id);
        for task in tree.tasks_in(&session.terms.scope).filter(|task| !task.status.is_over() && !was_skipped(task)) {
            let reason = match (task.status, standing(&mut tx, &tree, task).await?) {
                (TaskStatus::Running, _) => "is running outside this session".to_owned(),
                (TaskStatus::Queued, _) if tree.waits_for(task).is_none() => "is ready, and was not started".to_owned(),
                (_, standing) => standing,
            };
            session.waiting.push(passed(task, reason));
        }
        for call in docket::pending(&mut tx, None).await?.into_iter().filter(|one| one.call.is_some()) {
            let is_own = call.run_id.is_some_and(|run| session.receipts.contains(&run));
            if let Some(task) = tree.get(&call.task_id).filter(|task| is_own && task.status.is_over()) {
                session.waiting.push(passed(task, format!("waits for your approval to {}", call.summary)));
            }
        }
        session.cost_usd = tx.spent_in_session(id).await?;
        session.end(mishap, Timestamp::now());
        let data = json!({
            "session_id": id, "status": session.status, "cost_usd": session.cost_usd, "reason": session.reason,
            "runs": session.receipts.len(), "skipped": session.skipped.len(),
        });
        tx.record("session.finished", REEVE, None, data).await?;
        tx.save(&session).await?;
        tx.commit().await?;
        Ok(session)
    }
}

/// Notes that the session will not try `task` again.
pub async fn skip(tx: &mut Tx, id: &SessionId, task: &Task, reason: String) -> Result<()> {
    let (mut session, skipped): (Session, _) = (tx.get(id.as_str()).await?, passed(task, reason));
    tx.record(
        "session.skipped",
        REEVE,
        None,
        json!({ "session_id": id, "task_id": task.id, "reason": skipped.reason }),
    )
    .await?;
    session.skipped.push(skipped);
    Ok(tx.save(&session).await?)
}

fn ready<'a>(tree: &'a WorkTree, scope: &'a [TaskId]) -> Vec<&'a Task> {
    tree.tasks_in(scope).filter(|task| task.status == TaskStatus::Queued && tree.waits_for(task).is_none()).collect()
}

pub fn passed(task: &Task, reason: String) -> Passed {
    Passed { task_id: task.id.clone(), title: task.title.clone(), status: task.status, reason }
}
