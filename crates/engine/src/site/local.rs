//! One machine: stop signals and transcripts are files in reeve's home, and commits stay in the
//! repository.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::time::Duration;

use async_trait::async_trait;
use reeve_core::id::{RunId, TaskId};
use reeve_core::problem::Problem;
use reeve_core::receipt::Receipt;
use reeve_core::task::Task;
use reeve_repo::PrivateCommits;

use super::Site;
use crate::{Context, Result};

/// How often a run checks for its stop file. A file watch would cost more: a process that has
/// watched a file takes about 20 ms to exit, and each commit would wake every run.
const STOP_POLL: Duration = Duration::from_millis(100);

pub(crate) struct OneMachine;

#[async_trait]
impl Site for OneMachine {
    async fn ask_to_stop(&self, cx: &Context, _: &TaskId, run: &RunId) -> Result<()> {
        let file = cx.stop_file(run);
        std::fs::write(&file, "").map_err(|error| Problem::io("write", &file, error))
    }

    async fn stop_requested(&self, cx: &Context, run: &RunId) {
        while !cx.stop_file(run).exists() {
            tokio::time::sleep(STOP_POLL).await;
        }
    }

    fn begin_transcript(&self, cx: &Context, run: &RunId) -> Result<()> {
        let path = cx.transcript_file(run);
        File::create(&path)
            .map(drop)
            .map_err(|error| Problem::io("write", &path, error))
    }

    async fn append_transcript(&self, cx: &Context, run: &RunId, lines: &[u8]) -> Result<()> {
        let path = cx.transcript_file(run);
        let appended = File::options()
            .append(true)
            .open(&path)
            .and_then(|mut file| file.write_all(lines));
        appended.map_err(|error| Problem::io("write", &path, error))
    }

    fn end_transcript(&self, cx: &Context, run: &RunId) -> Result<()> {
        let path = cx.transcript_file(run);
        let synced = File::options()
            .append(true)
            .open(&path)
            .and_then(|file| file.sync_all());
        synced.map_err(|error| Problem::io("write", &path, error))
    }

    async fn transcript_bytes(&self, cx: &Context, run: &RunId) -> Result<u64> {
        Ok(cx
            .transcript_file(run)
            .metadata()
            .map_or(0, |file| file.len()))
    }

    async fn read_transcript(
        &self,
        cx: &Context,
        run: &RunId,
        start: u64,
    ) -> Result<Box<dyn Read + Send>> {
        let path = cx.transcript_file(run);
        let opened =
            File::open(&path).and_then(|mut file| file.seek(SeekFrom::Start(start)).map(|_| file));
        Ok(Box::new(
            opened.map_err(|error| Problem::io("read", &path, error))?,
        ))
    }

    /// If the task was given uncommitted files, its commits go to reeve's home, so that no push can
    /// publish them.
    async fn keep_commit(&self, cx: &Context, run: &Receipt, commit: &str) -> Result<()> {
        let task: Task = cx.read().await?.get(run.task_id.as_str()).await?;
        let name = format!("tasks/{}/{}", task.id, run.run_id);
        if task.options.include_dirty {
            PrivateCommits(cx.repository()?)
                .keep_privately(&name, commit, &cx.private_commits(&task.id))
                .await
        } else {
            cx.repository()?.keep(&name, commit).await
        }
    }

    async fn keep_start(&self, cx: &Context, run: &Receipt, commit: &str) -> Result<()> {
        self.keep_commit(cx, run, commit).await
    }
}
