//! The tasks that ids stand for.

use std::collections::HashMap;

use reeve_core::artifact::Artifact;
use reeve_core::audit::Event;
use reeve_core::decision::Decision;
use reeve_core::id::RunId;
use reeve_core::receipt::Receipt;
use reeve_core::task::Task;
use reeve_store::{Record, Tx};

use crate::{Context, Result};

/// What an id names, and the task that this is or belongs to.
#[derive(Debug, Clone)]
pub struct Named {
    /// `task`, `receipt`, `decision` or `artifact`.
    pub noun: &'static str,
    pub task_id: String,
    /// The task's level in the work tree.
    pub kind: String,
    pub title: String,
}

pub type Titles = HashMap<String, Named>;

/// An id that names nothing is left out.
pub async fn of(cx: &Context, ids: Vec<&str>) -> Result<Titles> {
    within(&mut cx.read().await?, ids).await
}

pub(super) async fn within(tx: &mut Tx, mut ids: Vec<&str>) -> Result<Titles> {
    ids.sort_unstable();
    ids.dedup();
    let mut titles = Titles::new();
    add::<Task>(tx, &mut ids, &mut titles).await?;
    add::<Receipt>(tx, &mut ids, &mut titles).await?;
    add::<Decision>(tx, &mut ids, &mut titles).await?;
    add::<Artifact>(tx, &mut ids, &mut titles).await?;
    Ok(titles)
}

/// Moves those of `ids` that name an `R` into `titles`.
async fn add<R: Record>(tx: &mut Tx, ids: &mut Vec<&str>, titles: &mut Titles) -> Result<()> {
    if !ids.is_empty() {
        for (id, task_id, kind, title) in tx.titles::<R>(ids).await? {
            titles.insert(
                id,
                Named {
                    noun: R::NOUN,
                    task_id,
                    kind,
                    title,
                },
            );
        }
        ids.retain(|id| !titles.contains_key(*id));
    }
    Ok(())
}

/// The id that leads from an event to its task: the task's own, or else the run's.
pub fn subject_of(event: &Event) -> Option<&str> {
    event.task_id().or(event.run_id.as_ref().map(RunId::as_str))
}
