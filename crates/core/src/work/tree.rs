//! The work tree: initiative > workstream > milestone > task, and what waits for what.

use std::collections::{HashMap, HashSet};

use crate::id::TaskId;
use crate::problem::{Code, Problem};
use crate::task::{Task, TaskStatus};

/// Some of a workspace's tasks, with all that they refer to.
#[derive(Debug, Default)]
pub struct WorkTree {
    /// Oldest first.
    tasks: Vec<Task>,
    index_by_id: HashMap<TaskId, usize>,
}

impl FromIterator<Task> for WorkTree {
    fn from_iter<I: IntoIterator<Item = Task>>(tasks: I) -> Self {
        let tasks: Vec<Task> = tasks.into_iter().collect();
        Self {
            index_by_id: tasks
                .iter()
                .enumerate()
                .map(|(place, task)| (task.id.clone(), place))
                .collect(),
            tasks,
        }
    }
}

impl WorkTree {
    pub fn get(&self, id: &TaskId) -> Option<&Task> {
        self.tasks.get(*self.index_by_id.get(id)?)
    }

    /// `task`, its parent, and so on up.
    pub fn lineage<'a>(&'a self, task: &'a Task) -> impl Iterator<Item = &'a Task> {
        std::iter::successors(Some(task), |task| self.get(task.parent_id.as_ref()?))
    }

    /// What `task` or anything above it depends on.
    pub fn prerequisites<'a>(&'a self, task: &'a Task) -> impl Iterator<Item = &'a Task> {
        self.lineage(task)
            .flat_map(|node| &node.depends_on)
            .filter_map(|id| self.get(id))
    }

    /// Why `task` is not ready, if it waits for other work.
    pub fn waits_for(&self, task: &Task) -> Option<String> {
        let open = self
            .prerequisites(task)
            .filter(|other| !other.status.frees_dependents());
        let open: Vec<String> = open
            .map(|other| format!("{} {} ({})", other.kind, other.id, other.status))
            .collect();
        (!open.is_empty()).then(|| format!("waits for {}", crate::text::some_of(&open)))
    }

    /// The tasks at or below the nodes of `scope`, oldest first. An empty scope is the whole
    /// workspace.
    pub fn tasks_in<'a>(&'a self, scope: &'a [TaskId]) -> impl Iterator<Item = &'a Task> {
        let covered = move |task: &Task| {
            scope.is_empty() || self.lineage(task).any(|node| scope.contains(&node.id))
        };
        self.tasks
            .iter()
            .filter(move |task| task.is_runnable() && covered(task))
    }

    fn parts(&self) -> HashMap<&TaskId, Vec<&Task>> {
        let mut parts: HashMap<&TaskId, Vec<&Task>> = HashMap::new();
        for task in &self.tasks {
            if let Some(parent) = &task.parent_id {
                parts.entry(parent).or_default().push(task);
            }
        }
        parts
    }

    pub fn tasks(&self) -> &[Task] {
        &self.tasks
    }

    /// Maps each task that can never become ready as things stand to the oldest failed or cancelled
    /// work that blocks it.
    pub fn stranded(&self) -> HashMap<&TaskId, &Task> {
        let mut dependents = HashMap::<&TaskId, Vec<&Task>>::new();
        for task in self.tasks_in(&[]).filter(|task| !task.status.is_over()) {
            for prerequisite in self.prerequisites(task) {
                dependents.entry(&prerequisite.id).or_default().push(task);
            }
        }
        let mut stranded = HashMap::new();
        let mut seen = HashSet::new();
        for cause in self
            .tasks
            .iter()
            .filter(|task| matches!(task.status, TaskStatus::Failed | TaskStatus::Cancelled))
        {
            let mut stuck = vec![cause];
            while let Some(node) = stuck.pop() {
                if !seen.insert(&node.id) {
                    continue;
                }
                for dependent in dependents.get(&node.id).into_iter().flatten() {
                    stranded.entry(&dependent.id).or_insert(cause);
                    stuck.push(dependent);
                }
                stuck.extend(
                    self.lineage(node)
                        .nth(1)
                        .filter(|above| !above.status.is_over()),
                );
            }
        }
        stranded
    }

    /// Rejects `new` if its parent cannot hold it, or if a cycle would keep it from ever being
    /// ready.
    pub fn ensure_fits(&self, new: &Task) -> Result<(), Problem> {
        let invalid = |message: String| Problem::new(Code::InvalidInput, message);
        if let Some(parent) = self.lineage(new).nth(1) {
            if parent.kind >= new.kind {
                return Err(invalid(format!("a {} cannot be part of the {} {}", new.kind, parent.kind, parent.id))
                    .hint("the levels are initiative, workstream, milestone and task; set one with `--kind`"));
            }
            if parent.is_runnable() {
                return Err(Problem::new(
                    Code::WrongState,
                    format!("the initiative {} has no plan yet", parent.id),
                )
                .hint("approve its plan first"));
            }
            if parent.status != TaskStatus::Queued {
                let message = format!("the {} {} is {}", parent.kind, parent.id, parent.status);
                return Err(
                    Problem::new(Code::WrongState, message).hint("choose another `--parent`")
                );
            }
        }
        // The ancestors of `new` will wait for it, so nothing that `new` waits for may wait for
        // them.
        let above: HashSet<&TaskId> = self.lineage(new).map(|node| &node.id).collect();
        let parts = self.parts();
        let mut seen = HashSet::new();
        let mut queue = Vec::from_iter(self.prerequisites(new));
        while let Some(node) = queue.pop() {
            if above.contains(&node.id) {
                return Err(invalid(format!(
                    "that is a cycle: it would wait for the {} {}, which it is part of",
                    node.kind, node.id
                ))
                .hint("change its `--after` or its `--parent`"));
            }
            if seen.insert(&node.id) {
                queue.extend(
                    self.prerequisites(node)
                        .chain(parts.get(&node.id).into_iter().flatten().copied()),
                );
            }
        }
        Ok(())
    }
}

/// Whether a node is done, given its children's statuses: all have ended, and not all were
/// cancelled.
pub fn is_complete(parts: &[TaskStatus]) -> bool {
    parts.iter().all(|part| part.is_over()) && parts.contains(&TaskStatus::Done)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::id::Entropy;
    use crate::task::Kind;
    use crate::task::tests::running;

    fn node(id: u64, kind: Kind, parent: Option<u64>, after: &[u64]) -> Task {
        let (parent_id, depends_on) = (
            parent.map(|id| Entropy(id).into()),
            after.iter().map(|id| Entropy(*id).into()).collect(),
        );
        Task {
            id: Entropy(id).into(),
            kind,
            parent_id,
            depends_on,
            status: TaskStatus::Queued,
            ..running()
        }
    }

    /// Milestone 1 holds task 3. Milestone 2 comes after it, and holds task 4.
    fn tree() -> WorkTree {
        let milestones = [
            node(1, Kind::Milestone, None, &[]),
            node(2, Kind::Milestone, None, &[1]),
        ];
        milestones
            .into_iter()
            .chain([
                node(3, Kind::Task, Some(1), &[]),
                node(4, Kind::Task, Some(2), &[]),
            ])
            .collect()
    }

    #[test]
    fn a_task_waits_for_what_its_ancestors_do() {
        let tree = tree();
        assert_eq!(
            tree.tasks_in(&[])
                .map(|task| tree.waits_for(task).is_some())
                .collect::<Vec<_>>(),
            [false, true]
        );
    }

    #[test]
    fn a_failed_or_cancelled_part_strands_all_that_waits_for_its_node() {
        let stranded = |status, sibling: bool| {
            let mut tasks = tree().tasks;
            tasks[2].status = status;
            tasks.extend([
                node(5, Kind::Task, None, &[4]),
                node(6, Kind::Task, None, &[]),
            ]);
            tasks.extend(sibling.then(|| node(7, Kind::Task, Some(1), &[])));
            let tree: WorkTree = tasks.into_iter().collect();
            let cause = |id| {
                tree.stranded()
                    .get(&TaskId::from(Entropy(id)))
                    .map(|cause| cause.id.clone())
            };
            [4, 5, 6].map(|id| cause(id) == Some(Entropy(3).into()))
        };
        assert_eq!(stranded(TaskStatus::Failed, true), [true, true, false]);
        assert_eq!(stranded(TaskStatus::Cancelled, false), [true, true, false]);
        assert_eq!(stranded(TaskStatus::Cancelled, true), [true, true, false]);
        assert_eq!(stranded(TaskStatus::Paused, false), [false; 3]);
    }

    #[test]
    fn cycles_through_the_tree_are_refused() {
        let fits = |parent, after| {
            tree()
                .ensure_fits(&node(9, Kind::Task, Some(parent), &[after]))
                .is_ok()
        };
        assert!(fits(1, 3) && fits(2, 3) && fits(2, 1));
        assert!(!fits(1, 1) && !fits(1, 2) && !fits(1, 4));
        assert!(
            tree()
                .ensure_fits(&node(9, Kind::Milestone, Some(1), &[]))
                .is_err()
        );
    }
}
