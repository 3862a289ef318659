//! Makes a task, and picks its specialist. Adding a task never spends.

use jiff::Timestamp;
use reeve_core::artifact::ArtifactKind;
use reeve_core::asset::{Agent, Asset, Capability};
use reeve_core::problem::{Code, Problem};
use reeve_core::router::Among;
use reeve_core::task::{Kind, RunOptions, Task, TaskStatus, validate_text};
use reeve_core::text::headline;
use serde_json::json;

use crate::{Catalog, Engine, OPERATOR, Result, new_id, tree};

/// What git advises for a commit's subject, which the title becomes.
const TITLE_CHARS: usize = 72;

#[derive(Debug, Clone, Default)]
pub struct NewTask {
    pub text: String,
    pub agent: Option<String>,
    pub capability: Option<String>,
    pub options: RunOptions,
    pub kind: Kind,
    /// An id or a prefix of one, as are those in `after`.
    pub parent: Option<String>,
    pub after: Vec<String>,
}

impl Engine {
    pub async fn add_task(&self, new: NewTask) -> Result<Task> {
        let task = self.draft(new, &self.catalog().await?).await?;
        self.save_new(&task).await?;
        Ok(task)
    }

    /// The task that `new` would be, not yet stored.
    pub(crate) async fn draft(&self, new: NewTask, catalog: &Catalog) -> Result<Task> {
        validate_text("task", &new.text)?;
        if let Some(profile) = &new.options.profile {
            catalog.policies.profile(profile)?;
        }
        let (target_branch, origin) = self.starting_point().await?;
        let (agent, capability, routing) = select(catalog, &new, origin.is_some())?;
        if new.kind == Kind::Task && capability.produces == ArtifactKind::Diff && origin.is_none() {
            self.repository()?;
            return Err(Problem::new(
                Code::BadWorkspace,
                "a diff needs a commit to start from, and this branch has none",
            )
            .hint("make a first commit: `git add -A && git commit --allow-empty -m init`"));
        }
        let mut depends_on = Vec::new();
        for prefix in &new.after {
            depends_on.extend(Some(self.task(prefix).await?.id).filter(|id| !depends_on.contains(id)));
        }
        let below_root = self.folder.strip_prefix(self.root()).ok().map(|folder| folder.display().to_string());
        Ok(Task {
            id: new_id()?,
            kind: new.kind,
            parent_id: self.task_filter(new.parent.as_deref()).await?,
            title: headline(&new.text, TITLE_CHARS),
            status: TaskStatus::Queued,
            agent: agent.name.clone(),
            capability: capability.name.clone(),
            depends_on,
            activity: None,
            description: new.text,
            routing,
            target_branch,
            origin,
            folder: below_root.filter(|folder| !folder.is_empty()),
            options: new.options,
            notes: Vec::new(),
            run_id: None,
            artifact_id: None,
            landed: None,
            retries: 0,
            created_at: Timestamp::now(),
        })
    }

    /// The branch and the commit that are checked out.
    pub(crate) async fn starting_point(&self) -> Result<(Option<String>, Option<String>)> {
        let Some(repository) = &self.repository else { return Ok((None, None)) };
        Ok((repository.current_branch().await?, repository.resolve("HEAD").await?))
    }

    pub(crate) async fn save_new(&self, task: &Task) -> Result<()> {
        let mut tx = self.write().await?;
        tree::ensure_fits(&mut tx, task).await?;
        let data = json!({
            "task_id": task.id, "kind": task.kind, "title": task.title, "agent": task.agent,
            "capability": task.capability, "parent_id": task.parent_id, "depends_on": task.depends_on,
        });
        tx.record("task.created", OPERATOR, None, data).await?;
        tx.save(task).await?;
        tx.remember("task", task.id.as_str(), &task.id, &task.title, &task.description).await?;
        Ok(tx.commit().await?)
    }
}

/// The agent and capability for a task, and why. `diffs` says whether a diff could be made here.
fn select<'a>(catalog: &'a Catalog, new: &NewTask, diffs: bool) -> Result<(&'a Asset<Agent>, &'a Capability, String)> {
    if let Some(name) = &new.capability {
        let (agent, capability) = catalog.capability(new.agent.as_deref(), name)?;
        return Ok((agent, capability, "the operator chose it".to_owned()));
    }
    if new.kind != Kind::Task && new.agent.is_none() {
        let orchestrator = catalog.agent("orchestrator")?;
        return Ok((orchestrator, &orchestrator.spec.capabilities[0], "it only holds other work".to_owned()));
    }
    let agent = new.agent.as_deref().map(|name| catalog.agent(name)).transpose()?.map(|agent| agent.name.as_str());
    let router = catalog.router(&[]);
    let mut route = router.route(&new.text, Among { agent, documents_only: false });
    // A task that plainly asks for a diff is told what that needs, not given a document instead.
    if !diffs && !route.confident {
        route = router.route(&new.text, Among { agent, documents_only: true });
    }
    let reason = match agent {
        Some(_) => "the operator chose the agent".to_owned(),
        None if route.confident => route.reason,
        None => format!("{}; pick another with --agent", route.reason),
    };
    let (agent, capability) = catalog.capability(Some(&route.agent), &route.capability)?;
    Ok((agent, capability, reason))
}
