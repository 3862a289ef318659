//! Runs a plain command in a sandbox: set-up, a check, or whatever `reeve sandbox` is given.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use reeve_core::problem::{Code, Problem};
use reeve_core::text::head;
use reeve_gateway::{Gateway, Supervision, cancelled};
use reeve_sandbox::{SandboxSpec, Streams, os};
use tokio::io::AsyncWriteExt;

use crate::lines;

/// How much of the end of a command's output is kept.
pub const OUTPUT_BYTES: usize = 16 << 10;

const VERSION_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, Clone)]
pub struct Finished {
    /// `None` if it ran out of time.
    pub exit_code: Option<i32>,
    /// Both streams, in the order written.
    pub output: String,
}

/// Runs a line of shell until it ends or the deadline comes.
pub async fn run_command(
    sandbox: SandboxSpec,
    script: &str,
    supervision: &Supervision,
) -> Result<Finished, Problem> {
    run_command_keeping(sandbox, script, supervision, OUTPUT_BYTES).await
}

/// Like [`run_command`], but keeps the last `bytes` of the output.
pub async fn run_command_keeping(
    sandbox: SandboxSpec,
    script: &str,
    supervision: &Supervision,
    bytes: usize,
) -> Result<Finished, Problem> {
    let sandbox = sandbox
        .with_gateway()
        .args(["/bin/sh", "-c", &format!("exec 2>&1\n{script}")]);
    let mut process = sandbox.spawn(Streams::Piped).await?;
    drop(process.stdin.take());
    let gateway = Gateway::serve(process.gateway.take(), supervision)?;
    let output = lines::tail(process.stdout.take(), bytes);
    let ending = async {
        let ending = tokio::select! {
            status = process.wait() => status.map(Some),
            () = tokio::time::sleep_until(supervision.deadline) => Ok(None),
            () = supervision.cancel.cancelled() => Err(cancelled()),
        };
        process.kill().await.and(ending)
    };
    let (exit_code, output) = tokio::join!(ending, output);
    gateway.close().await;
    if let Some(exceeded) = process.exceeded() {
        return Err(exceeded);
    }
    Ok(Finished {
        exit_code: exit_code?,
        output,
    })
}

/// The version that `program` reports in the sandbox. The inner error is its output if it fails to
/// run.
pub async fn version_of(
    sandbox: SandboxSpec,
    program: &Path,
) -> Result<Result<String, String>, Problem> {
    let supervision = Supervision {
        egress: [].into(),
        web: Default::default(),
        deadline: tokio::time::Instant::now() + VERSION_TIMEOUT,
        cancel: Default::default(),
        steps: tokio::sync::mpsc::channel(1).0,
    };
    let finished = run_command(
        sandbox.env("PROGRAM", program),
        r#""$PROGRAM" --version"#,
        &supervision,
    )
    .await?;
    let mut words = finished.output.split_whitespace();
    Ok(match finished.exit_code {
        Some(0) => Ok(words
            .rfind(|word| word.starts_with(|c: char| c.is_ascii_digit()))
            .unwrap_or("unknown")
            .into()),
        _ => Err(head(finished.output.trim(), 500)),
    })
}

/// Runs the spec's command on this process's own streams, and passes Ctrl-C on to it.
pub async fn run_attached(sandbox: SandboxSpec, supervision: &Supervision) -> Result<i32, Problem> {
    let mut interrupts = os::interrupts()
        .map_err(|error| Problem::new(Code::Io, format!("cannot listen for Ctrl-C: {error}")))?;
    let mut process = sandbox.with_gateway().spawn(Streams::Inherited).await?;
    let gateway = Gateway::serve(process.gateway.take(), supervision)?;
    let status = loop {
        tokio::select! {
            status = process.wait() => break status,
            _ = interrupts.recv() => process.interrupt().await,
        }
    };
    let (killed, _) = tokio::join!(process.kill(), gateway.close());
    process.exceeded().map_or(killed.and(status), Err)
}

/// Runs a program with no sandbox, as the operator. Returns its exit status, unless it ran out of
/// time, and the end of its stdout and its stderr.
pub async fn run_unconfined(
    program: &str,
    args: &[String],
    folder: &Path,
    input: &str,
    supervision: &Supervision,
) -> Result<(Option<i32>, String, String), Problem> {
    let mut command = tokio::process::Command::new(program);
    command
        .args(args)
        .current_dir(folder)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    os::in_own_process_group(&mut command);
    let mut child = command.spawn().map_err(|error| {
        Problem::new(Code::ToolFailed, format!("cannot run `{program}`: {error}"))
    })?;
    let group = child.id();
    let stdin = child.stdin.take();
    let stdout = child.stdout.take();
    let stderr = child.stderr.take();
    let feed = async { stdin?.write_all(input.as_bytes()).await.ok() };
    let ending = async {
        let ending = tokio::select! {
            status = child.wait() => Ok(Some(status.map_or(1, os::status_code))),
            () = tokio::time::sleep_until(supervision.deadline) => Ok(None),
            () = supervision.cancel.cancelled() => Err(cancelled()),
        };
        // Any process that it left running would hold the pipes open.
        os::kill_group(&mut child, group);
        ending
    };
    let talk = async {
        tokio::join!(
            ending,
            feed,
            lines::tail(stdout, 1 << 20),
            lines::tail(stderr, OUTPUT_BYTES)
        )
    };
    match tokio::time::timeout_at(supervision.deadline + Duration::from_secs(2), talk).await {
        Ok((ending, _, stdout, stderr)) => Ok((ending?, stdout, stderr)),
        Err(_) => Ok((None, String::new(), String::new())),
    }
}
