//! A plan as a tree, whether it is stored or only proposed.

use std::collections::HashMap;

use maud::{Markup, html};
use reeve_core::id::TaskId;
use reeve_core::plan::Proposal;
use reeve_core::task::{Kind, Task, TaskStatus};
use reeve_core::text::headline;
use reeve_engine::report::NodeSummary;

use super::graph::{self, Node};
use super::parts::{amount, badge, bar, capability, cost, task_link};
use super::prose::prose;
use crate::web::request::RequestContext;

/// The most nodes that one page lists.
const MAX_LISTED: usize = 2000;

/// Nested lists of `nodes`, which are in outline order. `row` renders the node at an index.
fn nested(nodes: &[Node<'_>], row: &dyn Fn(usize) -> Markup) -> Markup {
    fn below(
        parent: Option<usize>,
        parts: &HashMap<Option<usize>, Vec<usize>>,
        row: &dyn Fn(usize) -> Markup,
    ) -> Markup {
        html! {
            @if let Some(indexes) = parts.get(&parent) {
                ul {
                    @for &index in indexes { li { (row(index)) (below(Some(index), parts, row)) } }
                }
            }
        }
    }
    let indexes: HashMap<&TaskId, usize> = nodes.iter().map(|node| node.id).zip(0..).collect();
    let mut parts = HashMap::<_, Vec<usize>>::new();
    for (index, node) in nodes.iter().enumerate() {
        parts
            .entry(node.parent.and_then(|parent| indexes.get(parent).copied()))
            .or_default()
            .push(index);
    }
    html! { .tree { (below(None, &parts, row)) } }
}

pub fn on_record(request: &RequestContext, lines: &[NodeSummary]) -> Markup {
    let status_and_link = |line: &NodeSummary| {
        (
            line.status.to_string(),
            request.link(format!("tasks/{}", line.id)),
        )
    };
    let nodes: Vec<Node<'_>> = lines
        .iter()
        .map(|line| Node {
            id: &line.id,
            parent: line.parent_id.as_ref(),
            after: &line.depends_on,
            is_task: line.kind == Kind::Task,
            title: &line.title,
            agent: &line.agent,
            on_record: Some(status_and_link(line)),
        })
        .collect();
    let row = |index: usize| {
        let line = &lines[index];
        let is_held = matches!(
            line.status,
            TaskStatus::Blocked | TaskStatus::Failed | TaskStatus::Queued
        ) || !line.held_back.is_empty();
        html! {
            .node.holder[line.kind != Kind::Task] {
                .what {
                    (task_link(request, &line.id, &line.title))
                    @if line.kind == Kind::Task {
                        small {
                            (capability(&line.capability))
                            @if is_held { " · " (prose(&headline(&line.standing, 160))) }
                        }
                    } @else {
                        small { (line.kind) " · " (line.done) " of " (line.tasks) " done" }
                    }
                }
                @if line.kind == Kind::Task {
                    (badge(line.status.as_str()))
                } @else {
                    (bar("Done", line.done as u64, line.tasks as u64))
                }
                span.figure { (cost(line.cost())) }
            }
        }
    };
    html! {
        (graph::render(&nodes))
        (nested(&nodes[..nodes.len().min(MAX_LISTED)], &row))
        @if nodes.len() > MAX_LISTED {
            p.notice.quiet {
                (nodes.len() - MAX_LISTED) " more are not listed. Open a part to see its tasks."
            }
        }
    }
}

/// A proposed plan. No task's text is cut, because approval covers the whole text.
pub fn offered(plan: &Proposal) -> Markup {
    let nodes: Vec<Node<'_>> = plan
        .tasks
        .iter()
        .map(|task| Node {
            id: &task.id,
            parent: task.parent_id.as_ref(),
            after: &task.depends_on,
            is_task: task.kind == Kind::Task,
            title: &task.title,
            agent: &task.agent,
            on_record: None,
        })
        .collect();
    let titles: HashMap<&TaskId, &str> = nodes.iter().map(|node| (node.id, node.title)).collect();
    let row = |index: usize| {
        let Task {
            id,
            kind,
            title,
            description,
            agent,
            capability,
            depends_on,
            ..
        } = &plan.tasks[index];
        let after: Vec<&str> = depends_on
            .iter()
            .filter_map(|id| titles.get(id).copied())
            .collect();
        let text = description.trim();
        let details = text
            .strip_prefix(&format!("{title}\n"))
            .unwrap_or(text)
            .trim();
        html! {
            .node.holder[*kind != Kind::Task] {
                .what {
                    strong { (title) }
                    small {
                        @if *kind == Kind::Task {
                            (agent) " · " (self::capability(capability))
                        } @else {
                            (kind)
                        }
                        @if !after.is_empty() { " · after " (after.join("; ")) }
                    }
                    @if text != title { p.text { (details) } }
                }
                span.figure { (amount(plan.estimates.get(id).copied().unwrap_or_default())) }
            }
        }
    };
    html! { (graph::render(&nodes)) (nested(&nodes, &row)) }
}
