use reeve_core::text::count;
use reeve_engine::Engine;

use super::{Exit, Result, Ui};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Only say what it would remove
    #[arg(long)]
    dry_run: bool,
}

pub async fn execute(Args { dry_run }: Args, ui: Ui) -> Result<Exit> {
    ui.show(&Engine::open().await?.sweep(dry_run).await?, |swept| {
        let (verb, size) = (if dry_run { "Would remove" } else { "Removed" }, indicatif::HumanBytes(swept.bytes));
        let kept: String =
            swept.kept.iter().map(|path| format!("Kept, as it holds an agent's files: {path}\n")).collect();
        let (folders, refs) = (count(swept.folders.len(), "folder"), count(swept.released.len(), "finished task"));
        format!("{verb} {folders} ({size}), and the private refs of {refs}.\n{kept}")
    })
}
