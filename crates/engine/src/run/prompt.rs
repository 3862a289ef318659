//! What an agent is told. It is the same text for every CLI.

use std::io::Read;
use std::path::Path;

use reeve_core::artifact::ArtifactKind;
use reeve_core::profile::Profile;
use reeve_core::task::Task;
use reeve_core::text::head;

use crate::dispatch::Dispatch;

const GUIDES: &[&str] = &["AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md"];
const MAX_GUIDE_BYTES: usize = 64 << 10;

/// What came before this turn.
#[derive(Debug, Default)]
pub struct Earlier {
    /// The last document, or the reason given for the last diff.
    pub answer: String,
    pub has_changes: bool,
    /// Files in which the earlier work conflicts with the branch.
    pub conflicts: Vec<String>,
    /// What went wrong with the earlier work.
    pub setbacks: Vec<String>,
    /// What the last answer lacked.
    pub misses: Vec<String>,
}

pub fn compose(task: &Task, dispatch: &Dispatch, guides: &[String], earlier: &Earlier) -> String {
    let capability = &dispatch.capability;
    // It opens with a heading, because a CLI takes a leading `/` for a command of its own.
    let role =
        capability.activity.role.map_or(dispatch.role.clone(), |role| format!("You are the {role}. {}", dispatch.role));
    let mut parts = vec![format!("# Role\n\n{} {}", role.trim(), capability.activity.instruction)];
    parts.extend_from_slice(guides);
    parts.push(format!("# Task\n\n{}", task.description));
    parts.extend(task.folder.iter().map(|folder| format!("This was asked in the folder `{folder}`.")));
    if earlier.has_changes {
        parts
            .push("# Earlier work\n\nThe files already hold your earlier work on this task. Go on from it.".to_owned());
    }
    parts.extend_from_slice(&earlier.setbacks);
    if !earlier.conflicts.is_empty() {
        let files = earlier.conflicts.join(", ");
        parts.push(format!("The branch has moved since. Resolve the conflicts, and their markers, in: {files}."));
    }
    if !earlier.answer.trim().is_empty() {
        parts.push(format!("# Your earlier answer\n\n{}", earlier.answer));
    }
    if !task.notes.is_empty() {
        parts.push(format!("# What the reviewer asks for\n\n- {}", task.notes.join("\n- ")));
    }
    if !earlier.misses.is_empty() {
        parts.push(format!("# What to put right\n\n- {}", earlier.misses.join("\n- ")));
    }
    if let Some(schema) = &capability.activity.output_schema_json {
        parts.push(format!(
            "# Output\n\nYour final answer must be JSON alone, and fit this schema:\n\n{}",
            serde_json::json!(schema)
        ));
    } else if task.activity.is_none() {
        parts.push(format!("# Result\n\n{}", expectation(dispatch)));
    }
    parts.join("\n\n") + "\n"
}

fn expectation(dispatch: &Dispatch) -> String {
    let sections: Vec<String> = dispatch.capability.sections.iter().map(|name| format!("\"## {name}\"")).collect();
    match dispatch.capability.produces {
        ArtifactKind::Document if sections.is_empty() => "Answer with the whole document, in Markdown.".to_owned(),
        ArtifactKind::Document => {
            format!("Answer with the whole document, in Markdown, under the headings {}.", sections.join(", "))
        }
        ArtifactKind::Diff => {
            let check = dispatch.check.as_ref().map(|check| format!(" It will be checked with `{check}`."));
            format!(
                "Change the files in the current folder; you need not commit. Nobody can answer questions, and the \
                 network reaches only listed hosts. A person will review the change.{} End with a few plain sentences \
                 on what the whole change does and why: they become the commit message.",
                check.unwrap_or_default()
            )
        }
    }
}

/// The sections of a prompt that hold the guides in `root`.
pub fn guides(root: &Path, profile: &Profile) -> Vec<String> {
    let (mut texts, mut sections) = (Vec::new(), Vec::new());
    for name in GUIDES {
        if let Some(text) = read_guide(root, name, profile).filter(|text| !texts.contains(text)) {
            sections.push(format!("# This project's {name}\n\n{text}"));
            texts.push(text);
        }
    }
    if !sections.is_empty() {
        sections.push(
            "Read the files that these guides refer to, and any such guide in a folder that you work in.".to_owned(),
        );
    }
    sections
}

/// A guide's text, unless it is a link to something that the agent may not read.
fn read_guide(root: &Path, name: &str, profile: &Profile) -> Option<String> {
    let file = root.join(name).canonicalize().ok().filter(|file| file.is_file())?;
    if !profile.can_read(name) || !profile.can_read(file.strip_prefix(root).ok()?.to_str()?) {
        return None;
    }
    let mut bytes = Vec::new();
    std::fs::File::open(file).ok()?.take(16 * MAX_GUIDE_BYTES as u64).read_to_end(&mut bytes).ok()?;
    Some(head(String::from_utf8_lossy(&bytes).trim(), MAX_GUIDE_BYTES)).filter(|guide| !guide.is_empty())
}
