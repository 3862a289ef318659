//! One turn of an agent: its prompt, the messages that reach it meanwhile, and its conversation.

use std::time::Duration;

use reeve_core::problem::{Code, Problem};
use reeve_harness::{MessageSender, Turn};
use reeve_sandbox::SandboxSpec;

use super::conversation::afresh_warning;
use super::prompt::{Earlier, Material};
use super::work::Work;
use crate::context::progress::Progress;
use crate::dispatch::Dispatch;
use crate::work::lookup;
use crate::{Context, Result};

/// How often a turn looks for messages from `reeve task tell`.
const MESSAGE_POLL: Duration = Duration::from_millis(250);

/// Passes the task's messages on as they come, for ever. `sent` counts them.
async fn relay_messages(cx: &Context, task: &str, sender: MessageSender, sent: &mut usize) {
    loop {
        tokio::time::sleep(MESSAGE_POLL).await;
        // A store that cannot be read is the run's to report.
        let Ok(task) = lookup::task(cx, task).await else {
            continue;
        };
        for message in task.messages.into_iter().skip(*sent) {
            *sent += usize::from(sender.send(message).is_ok());
        }
    }
}

impl Work<'_> {
    /// Gives the agent one turn. It continues the task's conversation if that is possible. Otherwise
    /// the agent gets the whole prompt.
    pub(super) async fn turn(&mut self, sandbox: SandboxSpec, earlier: &Earlier) -> Result<String> {
        let phase = match (&earlier.failures[..], &earlier.misses[..]) {
            ([], []) => "thinking",
            ([], _) => "repairing its answer",
            _ => "repairing its change",
        };
        self.watcher.tell(Progress::Phase(phase.to_owned()));
        let is_first = self.conversation.turns == 0;
        if is_first {
            let warning = self
                .conversation
                .take_up(self.cx, self.task, self.dispatch)
                .await?;
            self.warn(Vec::from_iter(warning));
        }
        let continues = self.conversation.session.can_continue();
        let mut answer = self.converse(sandbox.clone(), earlier, is_first).await;
        // Another version of the CLI, or another model, may not take the conversation up.
        let is_refusal = |problem: &Problem| {
            problem.code == Code::AgentFailed
                || (is_first && problem.code == Code::ProviderError && problem.outage().is_none())
        };
        if continues
            && self.conversation.session.draft.is_empty()
            && answer.as_ref().is_err_and(is_refusal)
        {
            self.conversation.forget(self.cx, self.task).await?;
            self.warn(vec![afresh_warning("it could not be continued")]);
            answer = self.converse(sandbox, earlier, is_first).await;
        }
        self.conversation.turns += 1;
        answer
    }

    async fn converse(
        &mut self,
        sandbox: SandboxSpec,
        earlier: &Earlier,
        is_first: bool,
    ) -> Result<String> {
        let (cx, task) = (self.cx, self.task);
        if is_first {
            self.receipt.conversation = Some(self.conversation.start());
        }
        let material = Material {
            task,
            dispatch: self.dispatch,
            check: self.check.as_ref(),
            guides: &self.guides,
            briefing: &self.briefing,
            earlier,
            messages: &lookup::task(cx, task.id.as_str()).await?.messages,
        };
        let prompt = if self.conversation.session.can_continue() {
            material.follow_up(&self.conversation.told, is_first)
        } else {
            material.whole()
        };
        let mut told = material.told();

        let sender = self.conversation.session.sender();
        let answer = tokio::select! {
            answer = self.ask(sandbox, &prompt) => answer,
            () = relay_messages(cx, task.id.as_str(), sender, &mut told.messages) => unreachable!("it never returns"),
        };
        told.messages -= self.conversation.session.withdraw_unread();
        self.receipt.messages_read = told.messages;
        let saved = self
            .conversation
            .save(cx, task, self.dispatch, &self.receipt.run_id, told)
            .await;
        answer.and_then(|answer| saved.map(|()| answer))
    }

    /// Whether a message has come that the agent has not read.
    pub(super) async fn has_unread_message(&self) -> Result<bool> {
        let task = lookup::task(self.cx, self.task.id.as_str()).await?;
        Ok(task.messages.len() > self.receipt.messages_read)
    }

    /// The agent's final answer to `prompt`. If the turn is cut short, the session has the
    /// draft.
    pub(super) async fn ask(&mut self, sandbox: SandboxSpec, prompt: &str) -> Result<String> {
        // A guide or a context file may hold a secret too.
        let prompt = &self.cx.secrets().redacted(prompt);
        let Dispatch {
            access, capability, ..
        } = self.dispatch;
        let toolbox = self.toolbox().await?;
        let mut session = std::mem::take(&mut self.conversation.session);
        let turn = Turn {
            sandbox: self.with_own_folders(sandbox)?,
            media: &self.media,
            upstream: self.upstream()?,
            supervision: &self.supervision,
            provider: access.provider(),
            model: &access.model,
            max_output_tokens: access.max_output_tokens,
            effort: self.dispatch.effort,
            prompt,
            activity: &capability.activity,
            toolbox,
            stall: self.dispatch.stall,
            grant: None,
        };
        let answer = match &access.login {
            Some(login) => {
                self.ask_under_login(login, turn, self.meter(), &mut session)
                    .await
            }
            None => access.harness.run(turn, &mut session).await,
        };
        self.conversation.session = session;
        answer
    }
}
