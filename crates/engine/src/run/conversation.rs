//! Keeps an agent's conversation from one run of its task to the next, on whichever machine.
//!
//! The agent can write to its transcript, so it is trusted no more than the agent's other text. It
//! only ever goes back to the same agent.

use reeve_core::artifact::ArtifactKind;
use reeve_core::audit::sha256;
use reeve_core::id::RunId;
use reeve_core::open_web::{Sight, may_follow};
use reeve_core::problem::Code;
use reeve_core::provider::{Backend, Provider};
use reeve_core::receipt::{ConversationStart, Receipt};
use reeve_core::task::Task;
use reeve_harness::Session;
use serde::{Deserialize, Serialize};

use super::prompt::Told;
use crate::dispatch::Dispatch;
use crate::{Context, Result};

const DAMAGED: &str = "it is damaged";
const HOLDS_SECRET: &str = "it held one of your secrets";
const FILES_LOST: &str = "the edits of its last turn were lost with that run";

/// What is stored beside a transcript.
#[derive(Serialize, Deserialize)]
struct Description {
    agent: String,
    provider: Provider,
    backend: Backend,
    /// The name of the CLI or of the declared program.
    program: Option<String>,
    reading_rules: Vec<Vec<String>>,
    open_web_sees: Option<Sight>,
    told: Told,
    /// The run that it was last stored by.
    run: Option<RunId>,
    /// The transcript's digest. `None` if it held a secret, and so was not stored.
    sha256: Option<String>,
}

impl Description {
    fn of(dispatch: &Dispatch, told: Told, sha256: Option<String>) -> Self {
        let harness = &dispatch.access.harness;
        Self {
            agent: dispatch.agent.clone(),
            provider: dispatch.access.provider(),
            backend: dispatch.backend,
            program: harness.executor().map(|executor| executor.name.clone()),
            reading_rules: dispatch.profile.reading_rules(),
            open_web_sees: dispatch.open_web.clone(),
            told,
            run: None,
            sha256,
        }
    }

    /// Why a run with `dispatch` must not continue the conversation, if it must not.
    fn objection(
        &self,
        cx: &Context,
        dispatch: &Dispatch,
        transcript: &str,
    ) -> Option<&'static str> {
        let now = Self::of(dispatch, Told::default(), None);
        Some(if self.agent != now.agent {
            "the agent has changed"
        } else if self.provider != now.provider {
            "the provider has changed"
        } else if (self.backend, &self.program) != (now.backend, &now.program) {
            "the agent's program has changed"
        } else if dispatch.profile.may_hide_more_than(&self.reading_rules) {
            "the profile hides more than before"
        } else if !may_follow(now.open_web_sees.as_ref(), self.open_web_sees.as_ref()) {
            "it has seen more than the agent may on the open web"
        } else if self.sha256.is_none() || holds_secret(cx, transcript) {
            HOLDS_SECRET
        } else if self.sha256 != Some(sha256(transcript)) {
            DAMAGED
        } else {
            return None;
        })
    }
}

/// Whether `run` has left the agent remembering edits that no later run has, as when its machine was
/// lost between the turn and the push.
async fn has_lost_edits(cx: &Context, dispatch: &Dispatch, run: Option<&RunId>) -> Result<bool> {
    let Some(run) = run.filter(|_| dispatch.capability.produces == ArtifactKind::Diff) else {
        return Ok(false);
    };
    let run: Receipt = cx.read().await?.get(run.as_str()).await?;
    let was_cut_off = run
        .error
        .is_some_and(|error| matches!(error.code, Code::Interrupted | Code::OriginUnreachable));
    Ok(was_cut_off && run.changed_files.is_empty())
}

/// A transcript is JSON within JSON, which puts backslashes into some secrets.
fn holds_secret(cx: &Context, transcript: &str) -> bool {
    let secrets = cx.secrets();
    secrets.are_in(transcript) || secrets.are_in(&transcript.replace('\\', ""))
}

pub(super) fn afresh_warning(why: &str) -> String {
    format!("the agent starts a new conversation in place of its earlier one: {why}")
}

#[derive(Default)]
pub(super) struct Conversation {
    pub session: Session,
    pub told: Told,
    /// How many turns the agent has had in this run.
    pub turns: usize,
    /// The digest of the transcript in the store.
    stored: Option<String>,
}

impl Conversation {
    pub fn new(cx: &Context, task: &Task) -> Self {
        Self {
            session: Session::within(cx.task_folder(&task.id).join("conversation")),
            ..Self::default()
        }
    }

    pub fn start(&self) -> ConversationStart {
        if self.session.can_continue() {
            ConversationStart::Continued
        } else {
            ConversationStart::New
        }
    }

    /// Takes up the task's stored conversation. Returns a warning if there is one that cannot go on.
    pub async fn take_up(
        &mut self,
        cx: &Context,
        task: &Task,
        dispatch: &Dispatch,
    ) -> Result<Option<String>> {
        let Some((description, transcript)) = cx.read().await?.conversation(&task.id).await? else {
            return Ok(None);
        };
        let why = match serde_json::from_str::<Description>(&description) {
            Ok(description) => match description.objection(cx, dispatch, &transcript) {
                Some(why) => why,
                None if has_lost_edits(cx, dispatch, description.run.as_ref()).await? => FILES_LOST,
                None if self.session.import(&transcript) => {
                    self.told = description.told;
                    self.stored = description.sha256;
                    return Ok(None);
                }
                None => DAMAGED,
            },
            Err(_) => DAMAGED,
        };
        self.forget(cx, task).await?;
        Ok(Some(afresh_warning(why)))
    }

    pub async fn forget(&mut self, cx: &Context, task: &Task) -> Result<()> {
        self.session.forget();
        self.stored = None;
        let mut tx = cx.write().await?;
        tx.forget_conversations(&[&task.id]).await?;
        Ok(tx.commit().await?)
    }

    /// Stores the conversation after a turn in which the agent was `told` more.
    pub async fn save(
        &mut self,
        cx: &Context,
        task: &Task,
        dispatch: &Dispatch,
        run: &RunId,
        told: Told,
    ) -> Result<()> {
        let Some(mut transcript) = self.session.export() else {
            self.told = told;
            return if self.stored.is_some() {
                self.forget(cx, task).await
            } else {
                Ok(())
            };
        };
        let digest = Some(sha256(&transcript));
        // The turn ended before the agent had read its prompt.
        if digest == self.stored {
            return Ok(());
        }
        self.told = told;
        self.stored = digest;
        if holds_secret(cx, &transcript) {
            self.session.forget();
            self.stored = None;
            transcript.clear();
        }
        let description = Description {
            run: Some(run.clone()),
            ..Description::of(dispatch, self.told.clone(), self.stored.clone())
        };
        let mut tx = cx.write().await?;
        tx.save_conversation(
            &task.id,
            &serde_json::json!(description).to_string(),
            &transcript,
        )
        .await?;
        Ok(tx.commit().await?)
    }
}
