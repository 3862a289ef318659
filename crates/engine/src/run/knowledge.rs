//! Gives a run the project's own knowledge: its guides, its skills, and the command that the task calls.

use std::path::Path;

use reeve_core::destination::paths_asked_for;
use reeve_core::open_web::Material;
use reeve_core::problem::{Code, Problem};
use reeve_core::text::some_of;
use reeve_repo::History;

use super::work::Work;
use crate::Result;
use crate::context::knowledge::Knowledge;

impl Work<'_> {
    /// `files` is the folder that the agent sees, if it sees one, and `history` is that of its checkout.
    pub(super) fn learn_project(
        &mut self,
        files: Option<&Path>,
        history: Option<&History>,
    ) -> Result<()> {
        let (task, dispatch) = (self.task, self.dispatch);
        let users_own = self.cx.files_root();
        // Prefer the user's own folder, since a guide may be untracked. But read the run's checkout
        // if that folder is on another branch, or is a clone that nobody keeps up to date.
        let root = files
            .filter(|_| !self.is_on_users_branch)
            .unwrap_or(users_own);
        let mut guides = Knowledge::new(root, &dispatch.profile);
        if !dispatch.sees(Material::Repository) {
            if guides.command(&task.description)?.is_some() {
                let message = "the task's command is a file of the repository, which `open_web_sees` does not list";
                return Err(Problem::new(Code::InvalidInput, message).hint("write the task out"));
            }
            return Ok(());
        }
        let tracked = history.map(History::files).transpose()?.unwrap_or_default();
        let tracked: Vec<String> = tracked.into_iter().map(|(path, _)| path).collect();
        guides.add_guides(&tracked, task.folder.as_deref());
        if let Some(text) = guides.command(&task.description)? {
            if task.options.save.is_none()
                && paths_asked_for(task, &text) != paths_asked_for(task, &dispatch.request)
            {
                let message =
                    "on the task's branch, its command saves to another path than in this folder";
                return Err(
                    Problem::new(Code::InvalidInput, message).hint("say where with `--save`")
                );
            }
            guides
                .sections
                .push(format!("# The command that your task calls\n\n{text}"));
        }

        let mut unseen = Knowledge::new(root, &dispatch.profile).skill_files();
        let mut why = "the agent has no tool to read them with";
        if let Some(files) = files.filter(|_| dispatch.capability.activity.tools.reads_files()) {
            let mut skills = Knowledge::new(files, &dispatch.profile);
            skills.add_skills();
            guides.sections.append(&mut skills.sections);
            guides.warnings.append(&mut skills.warnings);
            unseen.retain(|(_, file)| !files.join(file).exists() && root.join(file).exists());
            why = "the agent's checkout lacks them; commit them, or list their folder under `copy`";
        }
        if !unseen.is_empty() {
            let names: Vec<&String> = unseen.iter().map(|(name, _)| name).collect();
            guides.warnings.push(format!(
                "some skills are ignored ({}), since {why}",
                some_of(&names)
            ));
        }
        self.guides = guides.sections;
        self.warn(guides.warnings);
        Ok(())
    }
}
