//! A workspace's `.reeve/` folder comes with the repository, so it counts only once the operator
//! has trusted exactly that content.

use std::path::Path;

use reeve_core::problem::{Code, Problem};
use reeve_core::workspace::{Trust, Workspace, WorkspaceFiles};
use serde::Serialize;
use serde_json::json;
use walkdir::WalkDir;

use crate::config::read_text;
use crate::{Catalog, Engine, Result};

const MAX_FILES: usize = 1000;

#[derive(Debug, Clone, Serialize)]
pub struct WorkspaceStatus {
    #[serde(flatten)]
    pub workspace: Workspace,
    pub git: bool,
    /// With PostgreSQL, what it is known by on every machine.
    pub origin: Option<String>,
    pub trust: Trust,
    /// The files of `.reeve/` that reeve reads.
    pub files: Vec<String>,
    pub home: String,
}

impl Engine {
    pub async fn workspace_status(&self) -> Result<WorkspaceStatus> {
        Ok(WorkspaceStatus {
            workspace: self.workspace.clone(),
            git: self.repository.is_some(),
            origin: if self.is_shared() { self.repository()?.origin().await? } else { None },
            trust: self.files_against_trusted().await?.0,
            files: self.workspace_files().map(|files| files.0.into_keys().collect()).unwrap_or_default(),
            home: self.home.path.display().to_string(),
        })
    }

    /// A shared store knows the others by their origins.
    pub async fn workspaces(&self) -> Result<Vec<Workspace>> {
        let here = |one: Workspace| if one.id == self.workspace.id { self.workspace.clone() } else { one };
        Ok(self.store.workspaces().await?.into_iter().map(here).collect())
    }

    /// Trusts `.reeve/` as it is now, if its settings and policies can be loaded.
    pub async fn trust_workspace(&self) -> Result<WorkspaceStatus> {
        let files = self.workspace_files()?;
        Catalog::load(&self.home, Trust::Trusted, &files)?;
        let mut tx = self.write().await?;
        let names: Vec<&String> = files.0.keys().collect();
        tx.record("workspace.trusted", &self.actor, None, json!({ "sha256": files.digest(), "files": names })).await?;
        tx.set_trusted_files(&files).await?;
        tx.commit().await?;
        self.workspace_status().await
    }

    /// The files to load. They are the stored copies, so what was trusted is what is used.
    pub(crate) async fn files_in_force(&self) -> Result<(Trust, WorkspaceFiles)> {
        // A worker's clone may be older or newer, and all machines must go by the same rules.
        let shared = if self.is_shared() { self.read().await?.trusted_files().await? } else { None };
        match shared {
            Some(trusted) => Ok((Trust::Trusted, trusted)),
            None => self.files_against_trusted().await,
        }
    }

    async fn files_against_trusted(&self) -> Result<(Trust, WorkspaceFiles)> {
        let now = self.workspace_files().ok();
        let trusted = self.read().await?.trusted_files().await?.unwrap_or_default();
        Ok(match (now.as_ref() == Some(&trusted), trusted.0.is_empty()) {
            (true, true) => (Trust::Empty, trusted),
            (true, false) => (Trust::Trusted, trusted),
            (false, true) => (Trust::Untrusted, trusted),
            // An edit must not switch off a deny that was in force.
            (false, false) => {
                let policies = trusted.under("policies/").map(|(name, text)| (name.clone(), text.clone()));
                (Trust::Changed, WorkspaceFiles(policies.collect()))
            }
        })
    }

    fn workspace_files(&self) -> Result<WorkspaceFiles> {
        read_settings(&self.root().join(".reeve"))
    }
}

/// The TOML and YAML files in `folder`, and the text files of its `context/`, by their paths inside it.
pub fn read_settings(folder: &Path) -> Result<WorkspaceFiles> {
    let mut files = WorkspaceFiles::default();
    if !folder.is_dir() {
        return Ok(files);
    }
    for entry in WalkDir::new(folder).min_depth(1).max_depth(3).follow_links(true) {
        let entry = match entry {
            // An editor's lock is a link to nowhere.
            Err(error) if error.path().and_then(Path::file_name).is_some_and(is_hidden) => continue,
            entry => entry.map_err(|error| Problem::io("read", folder, error))?,
        };
        let extension = entry.path().extension().unwrap_or_default().to_ascii_lowercase();
        let is_one_of = |extensions: &[&str]| extensions.iter().any(|wanted| extension == *wanted);
        let is_context = entry.path().starts_with(folder.join("context")) && is_one_of(&["md", "markdown", "txt"]);
        let wanted = is_context || is_one_of(&["toml", "yaml", "yml"]);
        if wanted && entry.file_type().is_file() && !is_hidden(entry.file_name()) {
            let name = entry.path().strip_prefix(folder).unwrap_or(entry.path()).to_string_lossy().into_owned();
            files.0.insert(name, read_text(entry.path())?);
        }
        if files.0.len() > MAX_FILES {
            return Err(Problem::new(Code::InvalidFile, format!("{} has over {MAX_FILES} files", folder.display())));
        }
    }
    Ok(files)
}

fn is_hidden(name: &std::ffi::OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
}
