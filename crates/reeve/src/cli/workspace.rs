use reeve_core::page::Page;
use reeve_core::workspace::Trust;
use reeve_engine::{Engine, WorkspaceStatus};

use super::args::Paging;
use super::view::{self, Fields, clean};
use super::{Exit, Result, Ui};

/// See this workspace, and trust its `.reeve/` folder
#[derive(Debug, clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Show the workspace that encloses this folder
    Show,
    /// List every workspace that reeve has been used in
    List(Paging),
    /// Load `.reeve/` from now on, for as long as its content stays as it is
    Trust,
}

pub async fn execute(command: Command, ui: Ui) -> Result<Exit> {
    let engine = Engine::open().await?;
    match command {
        Command::Show => ui.show(&engine.workspace_status().await?, details),
        Command::Trust => {
            let status = engine.trust_workspace().await?;
            engine.catalog().await?.warning().inspect(|warning| ui.warn(warning));
            ui.show(&status, details)
        }
        Command::List(paging) => ui.show(&Page::slice(engine.workspaces().await?, paging.request()), |page| {
            view::page(page, "No workspaces.", ["ID", "ROOT"], |one| [one.id.to_string(), clean(&one.root)])
        }),
    }
}

fn details(status: &WorkspaceStatus) -> String {
    let trust = match status.trust {
        Trust::Empty => "has nothing to load",
        Trust::Trusted => "is trusted",
        Trust::Untrusted => "is not loaded; read it, then run `reeve workspace trust`",
        Trust::Changed => "has changed since you trusted it; read it, then run `reeve workspace trust`",
    };
    let mut fields = Fields::default();
    fields.add("id", &status.workspace.id);
    fields.add("root", clean(&status.workspace.root));
    fields.add("origin", clean(status.origin.as_deref().unwrap_or_default()));
    fields.add("kind", if status.git { "git repository" } else { "folder, for documents only" });
    fields.add(".reeve/", trust);
    fields.add("files", clean(&status.files.join("\n")));
    fields.add("data", clean(&status.home));
    fields.to_string()
}
