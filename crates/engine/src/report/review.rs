//! A card with its background: all that a person needs to judge it.

use std::time::Duration;

use reeve_core::actor::Actor;
use reeve_core::artifact::{Artifact, ArtifactKind};
use reeve_core::decision::{Decision, DecisionStatus};
use reeve_core::money::Cost;
use reeve_core::task::Task;
use reeve_store::Filter;
use similar::TextDiff;

use super::thread::{self, Remark};
use crate::site::commits;
use crate::work::lookup::{self, Card};
use crate::work::{ahead, stack, tree};
use crate::{Context, Result};

/// How many of the tasks that a card blocks are named.
const MAX_BLOCKED: usize = 20;
/// The longest file that is read from git, for its image or for the lines around a change.
const MAX_FILE_BYTES: u64 = 20 << 20;
/// After this long, the comparison of two documents settles for a longer patch.
const COMPARISON_TIME: Duration = Duration::from_millis(500);

#[derive(Debug, Clone)]
pub struct Review {
    pub card: Card,
    pub thread: Vec<Remark>,
    pub revision: Option<Revision>,
    /// What calls for care, beyond the check and the proof.
    pub risks: Vec<String>,
    /// What all the task's runs have cost.
    pub cost: Cost,
    /// The tasks that must be approved first, in order.
    pub lands_after: Vec<Task>,
    /// The first of the tasks that wait for this one.
    pub blocks: Vec<Task>,
    /// Whether an approved diff goes to a pull request.
    pub is_for_pull_request: bool,
}

/// How a result differs from the last one that a person judged.
#[derive(Debug, Clone)]
pub struct Revision {
    /// The card of the earlier result.
    pub judged: Decision,
    /// `None` if the two cannot be compared, as when the earlier one is no longer kept.
    pub patch: Option<String>,
}

pub async fn of(cx: &Context, prefix: &str) -> Result<Review> {
    let card = lookup::card(cx, prefix).await?;
    let Card { decision, task, .. } = &card;
    let is_open_result = decision.status == DecisionStatus::Pending && decision.subject.is_result();
    let mut tx = cx.read().await?;
    let blocks = tree::load(&mut tx, decision.dependents().iter().take(MAX_BLOCKED)).await?;
    let lands_after = if is_open_result {
        ahead::awaited_by(&mut tx, task).await?
    } else {
        Vec::new()
    };
    drop(tx);
    let mut costs = lookup::costs(cx, std::slice::from_ref(task)).await?;
    Ok(Review {
        thread: thread::of(cx, task).await?,
        revision: if is_open_result {
            revision_of(cx, &card).await?
        } else {
            None
        },
        risks: risks_of(cx, &card).await,
        cost: costs.remove(&task.id).unwrap_or_default(),
        lands_after,
        blocks,
        is_for_pull_request: cx
            .catalog()
            .await
            .is_ok_and(|catalog| stack::goes_to_pull_request(task, &catalog.settings)),
        card,
    })
}

/// The guardrails that the result breaks, whatever its level of autonomy, and its concerns.
pub async fn risks_of(cx: &Context, card: &Card) -> Vec<String> {
    let (Some(run), Some(artifact)) = (&card.receipt, &card.artifact) else {
        return Vec::new();
    };
    let catalog = cx.catalog().await;
    let protected = catalog
        .as_ref()
        .map(|catalog| &catalog.settings.protected[..]);
    let guardrails = cx
        .config
        .guardrails
        .with_protected(protected.unwrap_or_default());
    let patch = if artifact.kind == ArtifactKind::Diff {
        &card.content[..]
    } else {
        &[]
    };
    let mut risks = run.hazards();
    risks.extend(
        artifact
            .concerns
            .iter()
            .map(|concern| concern.message.clone()),
    );
    let hooks = match &cx.repository {
        Some(repository) if !patch.is_empty() => repository.hook_paths().await.unwrap_or_default(),
        _ => Vec::new(),
    };
    risks.extend(guardrails.risks(run, patch, &hooks));
    risks
}

async fn revision_of(cx: &Context, card: &Card) -> Result<Option<Revision>> {
    let Some(result) = &card.artifact else {
        return Ok(None);
    };
    let newest_first: Vec<Decision> = cx.read().await?.all(Filter::of(&card.task.id)).await?;
    let is_judged = |one: &Decision| {
        one.subject.is_result()
            && one.artifact_id.is_some()
            && one.status != DecisionStatus::Superseded
            && one
                .decided_by
                .as_ref()
                .is_some_and(|by| *by != Actor::Reeve)
    };
    let judged = newest_first.into_iter().find(is_judged);
    // A change on top of a pull request is no new version of what has been pushed there.
    let is_open = card.task.open_pull_request().is_some();
    let judged = judged.filter(|judged| !is_open || judged.status == DecisionStatus::Revised);
    let Some(judged) = judged.filter(|judged| judged.artifact_id != card.decision.artifact_id)
    else {
        return Ok(None);
    };
    let earlier = judged.artifact_id.as_ref().map_or("", |id| id.as_str());
    // Without the comparison the card shows the whole result, and says why.
    let patch = difference(cx, earlier, result, &card.content)
        .await
        .ok()
        .flatten();
    Ok(Some(Revision { judged, patch }))
}

/// A patch from the artifact `earlier` to `result`, which has `content`. `None` unless they are
/// versions of one thing.
pub async fn difference(
    cx: &Context,
    earlier: &str,
    result: &Artifact,
    content: &[u8],
) -> Result<Option<String>> {
    let (earlier, earlier_content) = lookup::artifact(cx, earlier).await?;
    if (&earlier.task_id, earlier.kind) != (&result.task_id, result.kind) {
        return Ok(None);
    }
    let (Some(old), Some(new)) = (&earlier.commits, &result.commits) else {
        let [old, new] = [&earlier_content[..], content].map(String::from_utf8_lossy);
        let lines = TextDiff::configure()
            .timeout(COMPARISON_TIME)
            .diff_lines(&old, &new);
        let hunks = lines.unified_diff().to_string();
        return Ok(Some(if hunks.is_empty() {
            hunks
        } else {
            format!("diff --git a/document.md b/document.md\n{hunks}")
        }));
    };
    for commit in [&old.result, &new.result] {
        commits::obtain(cx, &result.task_id, commit).await?;
    }
    // Both are put on the same base, so that what others have landed meanwhile does not show.
    let repository = cx.repository()?;
    let replay = repository.replay(old, &new.base).await?;
    let patch = repository.patch(&replay.tree, &new.result).await?;
    Ok(Some(String::from_utf8_lossy(&patch).into_owned()))
}

/// The file `path` as `commit` has it, which is one of the two commits of `result`. `None` if it is
/// missing there, or too long.
pub async fn file_of(
    cx: &Context,
    result: &Artifact,
    commit: &str,
    path: &str,
) -> Result<Option<Vec<u8>>> {
    if let Some(commits) = &result.commits {
        commits::obtain(cx, &result.task_id, &commits.result).await?;
    }
    cx.repository()?.file_at(commit, path, MAX_FILE_BYTES).await
}
