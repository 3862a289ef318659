//! Makes the tasks of a plan without storing them, and prices them.

use std::collections::BTreeMap;

use reeve_core::asset::Plan;
use reeve_core::autonomy::Autonomy;
use reeve_core::budget::Period;
use reeve_core::id::TaskId;
use reeve_core::money::Usd;
use reeve_core::plan::{Proposal, outline};
use reeve_core::problem::{Code, Problem};
use reeve_core::task::{Kind, RunOptions, Task, validate_text};
use reeve_core::text::count;

use crate::control::likeness;
use crate::route::Selector;
use crate::{Engine, Result, new_id};

/// A node's title and description, as one text.
pub fn text_of(written: &Plan) -> String {
    let description = written.description.as_deref().unwrap_or_default().trim();
    format!("{}\n\n{description}", written.heading()).trim_end().to_owned()
}

impl Engine {
    /// All that lies below `root`, parents first. `author` is who named the agents.
    pub(crate) async fn draft_plan(&self, root: &Task, plan: &Plan, author: &str) -> Result<Vec<Task>> {
        let nodes = outline(plan).map_err(|why| Problem::new(Code::InvalidInput, why))?;
        let (catalog, lessons) = (self.catalog().await?, self.read().await?.lessons().await?);
        let selector = Selector::new(&catalog, &lessons);
        let ids = std::iter::once(Ok(root.id.clone())).chain(nodes[1..].iter().map(|_| new_id()));
        let ids = ids.collect::<Result<Vec<_>>>()?;
        // The caps, the time limit and the profile given with a goal are the planning run's own.
        let RunOptions { check, check_folder, cap, autonomy, .. } = root.options.clone();
        let options = RunOptions { check, check_folder, cap, autonomy, ..root.options.runner() };

        let secrets = self.secrets();
        let mut tasks = Vec::new();
        for (node, id) in nodes.iter().zip(&ids).skip(1) {
            let lineage =
                || std::iter::successors(Some(node), |node| Some(&nodes[node.parent?])).map(|node| node.written);
            let mut task = Task {
                kind: node.kind,
                parent_id: node.parent.map(|place| ids[place].clone()),
                depends_on: node.after.iter().map(|place| ids[*place].clone()).collect(),
                priority: lineage().find_map(|written| written.priority).unwrap_or(root.priority),
                target_branch: root.target_branch.clone(),
                origin: root.origin.clone(),
                folder: root.folder.clone(),
                options: options.clone(),
                ..Task::new(id.clone(), secrets.redacted(&text_of(node.written)), root.created_at)
            };
            let named = lineage().find(|written| written.agent.is_some() || written.capability.is_some());
            let (agent, capability) =
                named.map_or((None, None), |one| (one.agent.as_deref(), one.capability.as_deref()));
            validate_text("text", &task.description)
                .and_then(|()| selector.assign(&mut task, agent, capability))
                .and_then(|()| self.ensure_possible(&task, &catalog))
                .map_err(|problem| Problem { message: format!("{}: {problem}", node.name()), ..problem })?;
            if named.is_some() {
                task.routing = format!("{author} chose it");
            }
            tasks.push(task);
        }
        Ok(tasks)
    }

    /// The tasks of `plan`, with their price and what the operator should know before approving.
    pub(crate) async fn propose(&self, root: &Task, plan: &Plan, author: &str) -> Result<Proposal> {
        let tasks = self.draft_plan(root, plan, author).await?;
        let (estimates, obstacles) = self.estimate_each(&tasks).await?;
        let mut warnings: Vec<String> =
            obstacles.iter().map(|(why, tasks)| format!("no estimate for {}: {why}", count(*tasks, "task"))).collect();
        let total: Usd = estimates.values().copied().sum();
        if let Some(left) = self.budget(Period::Day).await?.left_usd.filter(|left| *left < total) {
            warnings.push(format!("it is estimated at {total}, but {left} is left under the workspace's caps"));
        }
        warnings
            .extend(root.options.autonomy.map(|level| format!("its tasks will run at {level}, as `--autonomy` says")));
        let levels = self.levels().await?;
        let level = |task: &Task| task.options.autonomy.unwrap_or(levels.level(&task.agent, &task.capability));
        let is_reviewed = |task: &Task| task.kind == Kind::Task && level(task) < Autonomy::Autonomous;
        if tasks.iter().any(|task| !task.depends_on.is_empty()) && tasks.iter().any(is_reviewed) {
            let advice = "to let it run through while you are away, use `reeve autonomy set autonomous`";
            warnings.push(format!("later tasks will wait for your review of earlier ones; {advice}"));
        }
        Ok(Proposal { tasks, estimates, warnings })
    }

    /// What each open task is expected to cost; and why others have no estimate, with how many.
    pub(crate) async fn estimate_each(
        &self,
        tasks: &[Task],
    ) -> Result<(BTreeMap<TaskId, Usd>, BTreeMap<String, usize>)> {
        let catalog = self.catalog().await?;
        let (mut known, mut estimates, mut obstacles) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
        for task in tasks.iter().filter(|task| task.kind == Kind::Task && task.ensure_startable().is_ok()) {
            let alike = likeness(task);
            if !known.contains_key(&alike) {
                known.insert(alike.clone(), self.estimate_in(task, &catalog).await);
            }
            match &known[&alike] {
                Ok(estimate) => _ = estimates.insert(task.id.clone(), estimate.estimate_usd),
                Err(problem) => *obstacles.entry(problem.message.clone()).or_default() += 1,
            }
        }
        Ok((estimates, obstacles))
    }
}
