//! Commands that run one after another under the same spec. With namespaces they share one sandbox,
//! and so its `/tmp`, until one leaves a process behind. That ends the sandbox, and the next
//! command gets a new one.

use std::ffi::OsStr;

use reeve_core::problem::Problem;

use crate::{SandboxSpec, Sandboxed, Streams};

#[derive(Debug)]
pub struct Series {
    spec: SandboxSpec,
    last: Option<Sandboxed>,
}

impl Series {
    /// `spec` has no command, and no gateway. The commands are reeve's own, and have no limits.
    pub fn under(spec: SandboxSpec) -> Self {
        Self {
            spec: SandboxSpec {
                stays: true,
                ..spec.without_limits()
            },
            last: None,
        }
    }

    /// Starts a command with piped streams, and with `env` added to the spec's environment.
    pub async fn spawn<A: AsRef<OsStr>>(
        &mut self,
        env: &[(&str, &str)],
        args: &[A],
    ) -> Result<&mut Sandboxed, Problem> {
        let spec = self.spec.clone().envs(env.iter().copied()).args(args);
        let next = match self.last.take() {
            Some(last) => last.follow_with(&spec).await?,
            None => spec.spawn(Streams::Piped).await?,
        };
        Ok(self.last.insert(next))
    }

    /// Ends the sandbox, and waits until it is gone.
    pub async fn end(self) -> Result<(), Problem> {
        if let Some(mut last) = self.last {
            last.kill().await?;
        }
        Ok(())
    }
}
