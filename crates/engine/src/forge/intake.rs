//! Makes a started task of each issue that someone with write access has labelled.

use reeve_core::actor::Actor;
use reeve_core::budget::{Period, Scope};
use reeve_core::decision::Subject;
use reeve_core::problem::{Code, Problem};
use reeve_core::task::{Move, Task};
use reeve_core::tree::WorkTree;
use reeve_forge::Issue;

use crate::context::forge::{Connection, Intake};
use crate::work::tasks::{self, NewTask};
use crate::work::{decisions, issues};
use crate::{Context, Result};

/// Refuses intake in a workspace where labels could spend without end.
pub(crate) async fn ensure_capped(cx: &Context) -> Result<()> {
    let budget = cx.read().await?.ledger().budget().await?;
    let mut caps = budget.caps.iter();
    if caps.any(|cap| {
        cap.scope == Scope::default() && matches!(cap.period, Period::Day | Period::Month)
    }) {
        return Ok(());
    }
    Err(Problem::new(
        Code::OverBudget,
        "no issue is taken in until the workspace has a daily or a monthly cap",
    )
    .hint("set one with `reeve budget set --daily USD`"))
}

/// The labelled issues that have never had a task, oldest first.
pub(super) async fn new_issues(
    cx: &Context,
    forge: &Connection,
    intake: &Intake,
) -> Result<Vec<u64>> {
    ensure_capped(cx).await?;
    let labelled = forge.api.issues_with(&intake.label).await?;
    let keys: Vec<[String; 2]> = labelled
        .iter()
        .map(|issue| issues::link_to(forge, issue).keys())
        .collect();
    let wanted: Vec<&str> = keys.iter().flatten().map(String::as_str).collect();
    let taken = cx.read().await?.tasks_from(&wanted).await?;
    let is_new = |(_, keys): &(&Issue, &[String; 2])| {
        keys.iter().all(|key| !taken.contains_key(key.as_str()))
    };
    let mut numbers: Vec<u64> = labelled
        .iter()
        .zip(&keys)
        .filter(is_new)
        .map(|(issue, _)| issue.number)
        .collect();
    numbers.sort_unstable();
    numbers.dedup();
    Ok(numbers)
}

/// `None` if nobody with write access has labelled it.
pub(super) async fn take(
    cx: &Context,
    forge: &Connection,
    intake: &Intake,
    number: u64,
) -> Result<Option<Task>> {
    // The text is read after the labelling and before the edits, so no edit can slip between them.
    let Some(labelling) = forge.api.labelling(number, &intake.label).await? else {
        return Ok(None);
    };
    if !forge.may_steer(&labelling.by).await? {
        return Ok(None);
    }
    let issue = forge.api.issue(number).await?;
    if !issue.is_open || !issue.has_label(&intake.label) {
        return Ok(None);
    }
    let is_by_a_writer = match forge.may_steer(&issue.author).await {
        Err(unknown) if unknown.code == Code::Forbidden => false,
        known => known?,
    };
    let is_in_doubt = !is_by_a_writer && forge.api.was_edited(&issue, labelling.at).await?;

    let cx = &cx.acting_as(Actor::Forge(labelling.by.login));
    let new = NewTask {
        capability: intake.capability.clone(),
        ..NewTask::default()
    };
    let (drafted, _) = tasks::draft(cx, issues::with_issue(cx, forge, &issue, new).await?).await?;
    // The folder that the poller was started in means nothing to the issue.
    let mut task = Task {
        started: true,
        folder: None,
        ..drafted
    };
    if is_in_doubt {
        task.apply(Move::Block)?;
    }
    let mut tx = cx.write().await?;
    tasks::insert(cx, &mut tx, &task, &WorkTree::default()).await?;
    if is_in_doubt {
        let summary = format!(
            "issue {number} may have been edited after it was labelled, and its author has no write access; read the request before you let it run"
        );
        decisions::raise(
            &mut tx,
            &decisions::about(&task.id, Subject::Blocker, summary)?,
        )
        .await?;
    }
    tx.commit().await?;
    Ok(Some(task))
}
