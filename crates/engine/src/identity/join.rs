//! Two workspaces of one repository. Their audit chains cannot be merged, so one joins the other: it keeps its
//! records, and from then on both have one set of caps and levels, and one count of what is spent.

use reeve_core::decision::{Decision, DecisionStatus};
use reeve_core::id::WorkspaceId;
use reeve_core::text::count;
use reeve_store::{Registration, Store};
use serde_json::json;

use super::notify;
use crate::{REEVE, Result};

pub async fn join(store: &Store, other: &Registration, main: &WorkspaceId) -> Result<()> {
    let id = &other.id;
    let mut tx = store.write(main).await?;
    if other.is_used {
        let budget = tx.peek(id, async |other| other.budget().await).await?;
        let levels = tx.peek(id, async |other| other.levels().await).await?;
        let budget = tx.budget().await?.stricter(&budget);
        let levels = tx.levels().await?.stricter(&levels, &format!("the lower of two, when workspace {id} joined"));
        tx.save_budget(&budget).await?;
        tx.save_levels(&levels).await?;
        if tx.trusted_files().await?.is_none_or(|files| files.0.is_empty())
            && let Some(files) = tx.peek(id, async |other| other.trusted_files().await).await?
        {
            tx.set_trusted_files(&files).await?;
        }
        let data = json!({ "workspace_id": id, "to": main, "caps": budget.caps, "levels": levels });
        tx.record("workspace.joined", REEVE, None, data).await?;
    }
    tx.take_in(id, other.root()).await?;
    tx.commit().await?;
    if !other.is_used {
        return Ok(());
    }

    let mut tx = store.write(id).await?;
    tx.record("workspace.joined", REEVE, None, json!({ "workspace_id": id, "to": main })).await?;
    let waiting = tx.count::<Decision>(DecisionStatus::Pending.as_str()).await?;
    tx.commit().await?;
    notify(&format!(
        "workspace {id} ({}) is of the same repository as workspace {main}. New work goes to {main}, under the stricter \
         caps and autonomy of the two. {id} keeps its tasks, and has {} waiting: `reeve --workspace {id} decision list`",
        other.root(),
        count(waiting as usize, "card")
    ));
    Ok(())
}
