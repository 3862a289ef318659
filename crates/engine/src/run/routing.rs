//! A run in which the orchestrator picks an agent, for its own task or for those of `reeve route`.

use reeve_core::problem::{Code, Problem};
use reeve_core::task::Purpose;
use reeve_core::text::headline;
use reeve_sandbox::Host;
use serde_json::json;

use super::briefing;
use super::document::empty_sandbox;
use super::work::Work;
use crate::Result;
use crate::context::grants;
use crate::context::progress::Progress;
use crate::work::routing::{Selector, first_words};

impl Work<'_> {
    pub(super) async fn pick_agents(&mut self, host: &Host) -> Result<()> {
        let catalog = self.cx.catalog().await?;
        let lessons = self.cx.read().await?.lessons().await?;
        let task = self.task;
        let own_text = first_words(&format!(
            "{} {}",
            self.dispatch.request,
            task.notes.join(" ")
        ));
        let is_query = task.next == Purpose::RouteQuery;
        let texts: Vec<&str> = if is_query {
            task.description.lines().collect()
        } else {
            vec![&own_text]
        };
        let documents_only =
            !is_query && (task.base_commit.is_none() || task.options.save.is_some());
        let numbered: String = texts
            .iter()
            .zip(1..)
            .map(|(text, number)| format!("{number}. {text}\n"))
            .collect();
        let prompt = format!(
            "# Role\n\nYou route tasks to specialists. Do not do the tasks.\n\n# Capabilities\n\n{}\n\n# Tasks\n\n{numbered}\n\
             # Result\n\nAnswer with one line for each task: its number, an agent and one of its capabilities. If a task \
             does not say enough to tell, write `unsure` after its number. Write nothing else.\n",
            briefing::list_capabilities(&catalog, &grants::current(self.cx)?, documents_only)
        );
        self.watcher
            .tell(Progress::Phase("choosing an agent".to_owned()));
        let answer = self.ask(empty_sandbox(host), &prompt).await?;
        let picks = Selector::new(&catalog, &lessons).picks(&answer, &texts, documents_only);
        self.receipt.output = Some(json!(picks));
        if !is_query && picks[0].is_none() {
            let message = format!(
                "the orchestrator picked no agent; it said: {}",
                headline(&answer, 200)
            );
            return Err(Problem::new(Code::InvalidOutput, message));
        }
        Ok(())
    }
}
