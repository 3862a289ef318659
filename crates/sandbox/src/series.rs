//! Commands that run one after another under the same plan. With namespaces they share one sandbox,
//! and so its `/tmp`, until one leaves a process behind. That ends the sandbox, and the next gets a new one.

use std::ffi::OsStr;

use reeve_core::problem::Problem;

use crate::plan::has_mounts;
use crate::{Plan, Sandboxed, Streams};

#[derive(Debug)]
pub struct Series {
    plan: Plan,
    last: Option<Sandboxed>,
}

impl Series {
    /// `plan` has no command, and no gateway.
    pub fn under(plan: Plan) -> Self {
        Self { plan: Plan { stays: true, ..plan }, last: None }
    }

    /// Builds the sandbox ahead of the first command, where commands share one. If that fails, the command tries again.
    pub async fn open(&mut self) {
        if has_mounts(self.plan.level)
            && let Ok(shell) = self.spawn(&[], &["/bin/sh", "-c", ":"]).await
        {
            let _ = shell.wait().await;
        }
    }

    /// Starts a command with piped streams, and with `env` added to the plan's.
    pub async fn spawn<A: AsRef<OsStr>>(
        &mut self,
        env: &[(&str, &str)],
        args: &[A],
    ) -> Result<&mut Sandboxed, Problem> {
        let plan = self.plan.clone().envs(env.iter().copied()).args(args);
        let next = match self.last.take() {
            Some(last) => last.follow_with(&plan).await?,
            None => plan.spawn(Streams::Piped).await?,
        };
        Ok(self.last.insert(next))
    }
}
