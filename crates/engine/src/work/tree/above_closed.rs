//! What becomes of the work that is stacked on a pull request which is closed.

use reeve_core::actor::Actor;
use reeve_core::audit::event::{MoveCause, TaskMoved};
use reeve_core::decision::Subject;
use reeve_core::task::{Move, Task, TaskStatus};
use reeve_store::Tx;

use crate::Result;
use crate::work::decisions;

/// Stops the results that hold the change of `dropped`, a cancelled task that had a pull request.
pub(super) async fn hold_back_dependents(tx: &mut Tx, dropped: &Task) -> Result<()> {
    let reason = format!(
        "it holds the change of task {}, whose pull request is closed",
        dropped.id
    );
    for (id, status) in tx.tree().open_dependents(&[&dropped.id]).await? {
        if !matches!(status, TaskStatus::Submitted | TaskStatus::Review) {
            continue;
        }
        let mut above: Task = tx.get(id.as_str()).await?;
        decisions::supersede(tx, &mut above).await?;
        if above.open_pull_request().is_some() {
            above.notes.push(format!(
                "Your branch holds the change \"{}\", which has been turned down. Take it out, as far as your task can do without it.",
                dropped.title
            ));
            above.apply(Move::Block)?;
            decisions::raise(
                tx,
                &decisions::about(&above.id, Subject::Blocker, reason.clone())?,
            )
            .await?;
        } else {
            above.apply(Move::Revise)?;
        }
        let cause = MoveCause::Requeued {
            reason: reason.clone(),
        };
        tx.record(&Actor::Reeve, None, TaskMoved::of(&above, cause))
            .await?;
        tx.save(&above).await?;
    }
    Ok(())
}
