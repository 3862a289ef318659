//! Takes the answer to an agent's question from the place where it was posted.

use reeve_core::actor::Actor;
use reeve_core::decision::Subject;
use reeve_core::forge::without_hidden_text;
use reeve_core::task::{MAX_TEXT_BYTES, Task};
use reeve_core::text::head;

use super::comments::{is_by_reeve, place_for_questions, question_key};
use crate::context::forge::Connection;
use crate::context::progress::Watcher;
use crate::review::decide;
use crate::work::decisions;
use crate::work::pulls::Following;
use crate::work::verdict::Verdict;
use crate::{Context, Result};

/// Resumes the task with what people with write access have said since its question. Returns what
/// has happened, if anything has.
pub(super) async fn take(
    cx: &Context,
    forge: &Connection,
    task: &Task,
    watcher: &Watcher,
) -> Result<Option<String>> {
    let mut tx = cx.read().await?;
    let pending = decisions::pending(&mut tx, Some(&task.id)).await?;
    let following: Following = tx.step(task.id.as_str()).await?.unwrap_or_default();
    drop(tx);
    let question = pending.iter().find(|one| one.subject == Subject::Question);
    let asked = question
        .and_then(|question| Some((question, following.posted.get(&question_key(question))?)));
    let (Some((question, asked_as)), Some(place)) = (asked, place_for_questions(task)) else {
        return Ok(None);
    };
    forge.ensure_is(&place.repository)?;
    let mut answers = Vec::new();
    let mut unknown = None;
    for comment in forge.api.comments(place.thread).await? {
        if comment.id > *asked_as && !is_by_reeve(&comment.body) && !comment.body.trim().is_empty()
        {
            match forge.may_steer(&comment.author).await {
                Ok(true) => answers.push(comment),
                Ok(false) => {}
                Err(problem) => unknown = Some(problem),
            }
        }
    }
    let Some(by) = answers.first().map(|first| first.author.login.clone()) else {
        return unknown.map_or(Ok(None), Err);
    };
    let texts: Vec<String> = answers
        .iter()
        .map(|comment| without_hidden_text(comment.body.trim()))
        .collect();
    let answer = head(
        &forge.redacted(&texts.join("\n\n")).replace('\0', ""),
        MAX_TEXT_BYTES / 2,
    );
    let person = cx.acting_as(Actor::Forge(by.clone()));
    decide::decide(
        &person,
        question.id.as_str(),
        Verdict::Revise,
        Some(answer),
        watcher,
    )
    .await?;
    Ok(Some(format!("goes on, with the answer of {by}")))
}
