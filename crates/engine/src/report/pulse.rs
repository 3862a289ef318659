//! How one node of the work tree stands: its progress, its cost, and what waits for a person.

use std::collections::{HashMap, HashSet};

use reeve_core::decision::Decision;
use reeve_core::id::TaskId;
use reeve_core::page::Listed;
use reeve_core::task::TaskStatus;
use reeve_core::text::count;
use reeve_core::tree::WorkTree;
use schemars::JsonSchema;
use serde::Serialize;

use super::{NodeSummary, STUCK, describe_decision, listed, section, summaries_in, with_status};
use crate::spend::estimates;
use crate::work::{lookup, tree};
use crate::{Context, Result};

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Pulse {
    #[serde(flatten)]
    pub root: NodeSummary,
    /// The root's descendants, in outline order.
    pub items: Vec<NodeSummary>,
    /// Whether `items` are only proposed, and await the plan's approval.
    pub proposed: bool,
    pub decisions: Vec<Listed<Decision>>,
    /// The same information as Markdown prose.
    pub narrative: String,
}

pub async fn pulse(cx: &Context, prefix: &str) -> Result<Pulse> {
    let root = lookup::task(cx, prefix).await?;
    let mut tx = cx.read().await?;
    let mut nodes = tree::at_or_below(&mut tx, &root.id).await?;
    let mut decisions = tx.tree().pending_about(&tree::ids_of(&nodes)).await?;
    let offer = decisions
        .iter_mut()
        .filter(|one| one.task_id == root.id)
        .find_map(Decision::take_plan);
    let is_proposed = offer.is_some();
    nodes.extend(offer.into_iter().flat_map(|offer| offer.tasks));
    for decision in &mut decisions {
        decision.take_plan();
    }
    let decisions = listed::with_reasons(&mut tx, decisions).await?;

    let inside: HashSet<&TaskId> = nodes.iter().map(|node| &node.id).collect();
    let prerequisites = nodes
        .iter()
        .flat_map(|node| &node.depends_on)
        .filter(|id| !inside.contains(id));
    let mut known = tree::load(&mut tx, prerequisites).await?;
    known.extend_from_slice(tree::around(&mut tx, &root).await?.tasks());
    let start = known.len();
    let tree: WorkTree = known.into_iter().chain(nodes).collect();
    let nodes = &tree.tasks()[start..];
    let mut summaries = summaries_in(&mut tx, &tree, nodes).await?;
    drop(tx);

    let index_of: HashMap<&TaskId, usize> = nodes.iter().map(|node| &node.id).zip(0..).collect();
    let estimates = estimates::of_each(cx, nodes).await?.0;
    // Children follow their parents, so each node's totals are complete before they are added to
    // its parent's.
    for index in (0..summaries.len()).rev() {
        let summary = &mut summaries[index];
        summary.estimate_usd = estimates
            .get(&summary.id)
            .copied()
            .unwrap_or(summary.estimate_usd);
        let NodeSummary {
            estimate_usd,
            tasks,
            done,
            cancelled,
            ..
        } = *summary;
        let cost = summary.cost();
        let parent_index = summary.parent_id.as_ref().and_then(|id| index_of.get(id));
        if let Some(&parent_index) = parent_index {
            let parent = &mut summaries[parent_index];
            parent.add_cost(cost);
            parent.estimate_usd = parent.estimate_usd + estimate_usd;
            parent.tasks += tasks;
            parent.done += done;
            parent.cancelled += cancelled;
        }
    }
    let narrative = narrate(&summaries, &decisions, is_proposed);
    let items = summaries.split_off(1);
    Ok(Pulse {
        root: summaries.remove(0),
        items,
        proposed: is_proposed,
        decisions,
        narrative,
    })
}

impl NodeSummary {
    /// The node's progress and cost, in a sentence.
    pub fn summary(&self) -> String {
        let Self {
            done, estimate_usd, ..
        } = self;
        let cost = self.cost();
        let rest = (estimate_usd.micros() > 0)
            .then(|| format!(" What has yet to run is estimated at {estimate_usd}."));
        let dropped = if self.cancelled > 0 {
            format!(" and {} cancelled", self.cancelled)
        } else {
            String::new()
        };
        format!(
            "{done} of {} done{dropped}, for {cost}.{}",
            count(self.tasks, "task"),
            rest.unwrap_or_default()
        )
    }
}

fn narrate(summaries: &[NodeSummary], decisions: &[Listed<Decision>], is_proposed: bool) -> String {
    let queued = if is_proposed {
        "Proposed"
    } else {
        "Still to do"
    };
    [
        format!("# {}\n\n{}\n", summaries[0].title, summaries[0].summary()),
        section("Waiting for you", decisions.iter().map(describe_decision)),
        section("Stuck", with_status(summaries, STUCK)),
        section(
            "Open pull requests",
            with_status(summaries, &[TaskStatus::Submitted]),
        ),
        section("Done", with_status(summaries, &[TaskStatus::Done])),
        section(
            "Cancelled",
            with_status(summaries, &[TaskStatus::Cancelled]),
        ),
        section("Under way", with_status(summaries, &[TaskStatus::Running])),
        section(queued, with_status(summaries, &[TaskStatus::Queued])),
    ]
    .concat()
}
