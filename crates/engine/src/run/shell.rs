//! Runs a shell activity on the `local-shell` executor. That executor has no sandbox, so only
//! `reeve activity run` can reach this code.

use std::time::Duration;

use reeve_core::asset::Activity;
use reeve_core::audit::event::ShellStarted;
use reeve_core::id::RunId;
use reeve_core::problem::{Code, Problem};
use reeve_core::receipt::Receipt;
use reeve_core::task::{Move, Task};
use reeve_core::text::last_line;
use reeve_core::transcript::Step;
use reeve_gateway::Supervision;
use reeve_harness::run_unconfined;
use serde_json::{Value, json};

use super::journal::Journal;
use super::work;
use crate::closing::close;
use crate::closing::product::Product;
use crate::context::progress::Watcher;
use crate::context::{new_id, schema};
use crate::site::lock::{self, TaskGuard};
use crate::{Context, Result, dispatch};

pub(crate) async fn run_shell(
    cx: &Context,
    task: Task,
    activity: &Activity,
    input: &Value,
    watcher: &Watcher,
) -> Result<Receipt> {
    let guard = lock::task(cx, task.id.as_str(), || async { Ok(()) }).await?;
    run_shell_under_lock(&guard, task, activity, input, watcher).await
}

async fn run_shell_under_lock(
    guard: &TaskGuard,
    task: Task,
    activity: &Activity,
    input: &Value,
    watcher: &Watcher,
) -> Result<Receipt> {
    let run: RunId = new_id()?;
    let journal = Journal::open(guard, &run)?;
    let mut task = Task {
        run_id: Some(run.clone()),
        ..task
    };
    task.apply(Move::Claim)?;
    let mut receipt = Receipt {
        executor: Some("local-shell".to_owned()),
        ..Receipt::open(run.clone(), &task, jiff::Timestamp::now())
    };
    let mut tx = guard.write().await?;
    let started = ShellStarted {
        task_id: task.id.clone(),
        title: task.title.clone(),
        executor: receipt.executor.clone(),
        program: activity.program.clone(),
        args: activity.args.clone(),
    };
    tx.record(&guard.actor, Some(&run), started).await?;
    tx.save(&task).await?;
    tx.save(&receipt).await?;
    tx.commit().await?;

    let timeout = dispatch::timeout_for(
        guard,
        &task,
        activity.timeout_seconds.map(|seconds| seconds.get().into()),
    );
    let (supervision, steps) = guard.supervision(timeout, watcher);
    let recording = journal.keep(
        guard,
        receipt.clone(),
        steps,
        supervision.cancel.clone(),
        watcher,
    );
    let (ran, recorded) = tokio::join!(
        execute(guard, activity, input, timeout, supervision),
        recording
    );
    match recorded.and(ran) {
        Ok((stdout, output)) => {
            close::close(
                guard,
                Receipt {
                    output: Some(output),
                    ..receipt
                },
                Some(Product::Document(stdout)),
            )
            .await
        }
        Err(problem) => {
            receipt.error = Some(problem);
            close::close(guard, receipt, None).await
        }
    }
}

/// Returns what the program printed, and the activity's output.
async fn execute(
    cx: &Context,
    activity: &Activity,
    input: &Value,
    timeout: Duration,
    supervision: Supervision,
) -> Result<(String, Value)> {
    let program = activity.program.clone().unwrap_or_default();
    let is_allowed = activity
        .allowed_programs
        .iter()
        .flatten()
        .any(|allowed| *allowed == program);
    if !is_allowed {
        return Err(Problem::new(
            Code::ToolDenied,
            format!("`{program}` is not among the activity's `allowed_programs`"),
        ));
    }
    let (exit_code, stdout, stderr) = run_unconfined(
        &program,
        &activity.args,
        cx.root(),
        &input.to_string(),
        &supervision,
    )
    .await?;
    let command = [program.clone()]
        .iter()
        .chain(&activity.args)
        .cloned()
        .collect::<Vec<_>>()
        .join(" ");
    supervision
        .tell(Step::Command {
            command,
            exit_code,
            output: format!("{stdout}{stderr}"),
        })
        .await;
    let code = exit_code.ok_or_else(|| {
        Problem::new(
            Code::TimedOut,
            format!("`{program}` ran for over {} s", timeout.as_secs()),
        )
    })?;
    let expected: &[i32] = if activity.expected_exit_codes.is_empty() {
        &[0]
    } else {
        &activity.expected_exit_codes
    };
    if !expected.contains(&code) {
        let last_line = last_line(&stderr);
        return Err(Problem::new(
            Code::ToolFailed,
            format!("`{program}` ended with status {code}: {last_line}"),
        ));
    }
    let output = match activity.output_schema_json.clone() {
        Some(declared) => schema::conforming(&declared.into(), &stdout)
            .map_err(|faults| work::unfit_output(&faults))?,
        None => json!({ "exit_code": code, "stdout": stdout, "stderr": stderr }),
    };
    Ok((stdout, output))
}
