//! What an agent is told. It is the same text for every CLI.

use std::io::Read;
use std::path::Path;

use reeve_core::artifact::ArtifactKind;
use reeve_core::conflict::Conflict;
use reeve_core::contract::demands;
use reeve_core::profile::Profile;
use reeve_core::receipt::CheckCommand;
use reeve_core::task::{Answer, Task};
use reeve_core::text::head;
use reeve_repo::credential_in;

use super::briefing::Briefing;
use crate::dispatch::Dispatch;
use crate::workdir::DISPLACED;

const GUIDES: &[&str] = &["AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md"];
const MAX_GUIDE_BYTES: usize = 64 << 10;

/// What came before this turn.
#[derive(Debug, Default)]
pub(crate) struct Earlier {
    /// The last document, or the reason given for the last diff.
    pub answer: String,
    pub has_changes: bool,
    /// Where the earlier work conflicts with the branch.
    pub conflicts: Vec<Conflict>,
    /// What went wrong with the earlier work.
    pub setbacks: Vec<String>,
    /// What the last answer lacked.
    pub misses: Vec<String>,
}

pub(crate) fn compose(
    task: &Task,
    dispatch: &Dispatch,
    check: Option<&CheckCommand>,
    guides: &[String],
    briefing: &Briefing,
    earlier: &Earlier,
) -> String {
    let capability = &dispatch.capability;
    // The prompt opens with a heading, because a CLI treats a leading `/` as one of its commands.
    let role = capability
        .activity
        .role
        .map_or(dispatch.role.clone(), |role| {
            format!("You are the {role}. {}", dispatch.role)
        });
    let mut parts = vec![format!(
        "# Role\n\n{} {}",
        role.trim(),
        capability.activity.instruction
    )];
    parts.extend_from_slice(guides);
    parts.extend_from_slice(&briefing.sections);
    parts.extend(briefing.hidden_files.clone());
    parts.push(format!("# Task\n\n{}", task.description));
    if let Some(folder) = &task.folder {
        parts.push(format!("This was asked in the folder `{folder}`."));
    }
    if earlier.has_changes {
        parts
            .push("# Earlier work\n\nThe files already hold your earlier work on this task. Go on from it.".to_owned());
    }
    parts.extend_from_slice(&earlier.setbacks);
    if !earlier.conflicts.is_empty() {
        let saved = format!("~/{DISPLACED}");
        let conflicts: Vec<String> = earlier
            .conflicts
            .iter()
            .map(|conflict| conflict.instruction(&saved))
            .collect();
        parts.push(format!(
            "# Conflicts\n\nThe branch has moved since. Resolve the conflicts:\n\n- {}",
            conflicts.join("\n- ")
        ));
    }
    if !earlier.answer.trim().is_empty() {
        parts.push(format!("# Your earlier answer\n\n{}", earlier.answer));
    }
    for Answer { question, answer } in &task.answers {
        let answer = answer
            .as_deref()
            .unwrap_or("Nobody answered. Use your judgement, and say what you assumed.");
        parts.push(format!(
            "# You asked\n\n{question}\n\n## The answer\n\n{answer}"
        ));
    }
    if !task.notes.is_empty() {
        parts.push(format!(
            "# What the reviewer asks for\n\n- {}",
            task.notes.join("\n- ")
        ));
    }
    if !earlier.misses.is_empty() {
        parts.push(to_put_right(earlier));
    }
    if let Some(schema) = &capability.activity.output_schema_json {
        parts.push(format!(
            "# Output\n\nYour final answer must be JSON alone, and fit this schema:\n\n{}",
            serde_json::json!(schema)
        ));
    } else if task.activity.is_none() {
        parts.push(format!("# Result\n\n{}", expectation(dispatch, check)));
        parts.extend(briefing.plan_format.clone());
    }
    parts.join("\n\n") + "\n"
}

/// The prompt for a repair, when the agent's conversation still holds its earlier turn.
pub(crate) fn repair(earlier: &Earlier) -> String {
    format!(
        "{}\n\nThen give your whole final answer again, in the form that was asked for.\n",
        to_put_right(earlier)
    )
}

fn to_put_right(earlier: &Earlier) -> String {
    format!("# What to put right\n\n- {}", earlier.misses.join("\n- "))
}

fn expectation(dispatch: &Dispatch, check: Option<&CheckCommand>) -> String {
    let Dispatch {
        capability, grant, ..
    } = dispatch;
    let headings: Vec<String> = capability
        .sections
        .iter()
        .map(|name| format!("\"## {name}\""))
        .collect();
    let headings = if headings.is_empty() {
        String::new()
    } else {
        format!(", under the headings {}", headings.join(", "))
    };
    let mut text = match capability.produces {
        ArtifactKind::Document if grant.suggests == Some(ArtifactKind::Diff) => format!(
            "In this run you can change nothing. Answer with the change that you would make, as a unified diff in a \
             fenced block, and why, in Markdown{headings}."
        ),
        ArtifactKind::Document => format!("Answer with the whole document, in Markdown{headings}."),
        ArtifactKind::Diff => format!(
            "Change the files in the current folder; you need not commit. The network reaches only listed hosts.{} End \
             with a few plain sentences on what the whole change does and why: they become the commit message.",
            check
                .map(|check| format!(" The change will be checked with {check}."))
                .unwrap_or_default()
        ),
    };
    if grant.explanation.is_some() {
        text += " Under \"Reasoning\", teach the reader how you got there, and what you ruled out.";
    }
    let can_escalate = dispatch.access.harness.can_call_tools()
        && capability.activity.tools.names("reeve.task.escalate");
    text += if can_escalate {
        " Nobody is watching. If only a person can settle something that the result depends on, ask with the tool \
         `reeve_task_escalate`; otherwise state your assumption and go on."
    } else {
        " Nobody can answer questions."
    };
    text + &demands(capability)
        .iter()
        .map(|demand| format!("\n- {demand}"))
        .collect::<String>()
}

/// The sections of a prompt that hold the guides in `root`.
pub(crate) fn guides(root: &Path, profile: &Profile) -> Vec<String> {
    let mut texts = Vec::new();
    let mut sections = Vec::new();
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
    let file = root
        .join(name)
        .canonicalize()
        .ok()
        .filter(|file| file.is_file())?;
    let target = file.strip_prefix(root).ok()?.to_str()?;
    if !profile.can_read(name)
        || !profile.can_read(target)
        || credential_in(root, target, profile).is_some()
    {
        return None;
    }
    let mut bytes = Vec::new();
    std::fs::File::open(file)
        .ok()?
        .take(16 * MAX_GUIDE_BYTES as u64)
        .read_to_end(&mut bytes)
        .ok()?;
    let guide = head(String::from_utf8_lossy(&bytes).trim(), MAX_GUIDE_BYTES);
    if guide.is_empty() { None } else { Some(guide) }
}
