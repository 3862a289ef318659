//! What must hold for an `autonomous` result to be applied with no review.

use serde::Deserialize;

use crate::gate::runs_unasked;
use crate::profile::{Rule, is_listed};
use crate::receipt::Receipt;
use crate::text::{count, some_of};

/// Files that instruct every later agent.
const GUIDES: &[&str] = &["AGENTS.md", "CLAUDE.md", "GEMINI.md"];

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Guardrails {
    pub max_files: usize,
    /// Added and removed together.
    pub max_lines: usize,
    /// Beside the files that git, an editor or CI runs unasked, and the agents' guides.
    pub protected: Vec<Rule>,
}

impl Default for Guardrails {
    fn default() -> Self {
        Self { max_files: 20, max_lines: 400, protected: Vec::new() }
    }
}

impl Guardrails {
    /// Each guardrail that a run broke. `patch` is empty for a document; `hooks` is git's `core.hooksPath`.
    pub fn broken(&self, run: &Receipt, patch: &[u8], hooks: Option<&str>) -> Vec<String> {
        let mut broken = Vec::new();
        if let Some(check) = run.check.as_ref().filter(|check| !check.passed) {
            broken.push(format!("the check `{}` failed", check.command));
        }
        if !run.contract_misses.is_empty() {
            broken.push("it does not meet its contract".to_owned());
        }
        if !run.denials.is_empty() {
            broken.push(format!("the run had {}", count(run.denials.len(), "denial")));
        }
        if run.breach_id.is_some() {
            broken.push("the run exceeded a cap".to_owned());
        }
        let protected: Vec<&String> = run.changed_files.iter().filter(|path| self.protects(path, hooks)).collect();
        if !protected.is_empty() {
            broken.push(format!("it touches the protected {}", some_of(&protected)));
        }
        if run.changed_files.len() > self.max_files {
            broken.push(format!("it changes {} files, and the limit is {}", run.changed_files.len(), self.max_files));
        }
        match changed_lines(patch) {
            None => broken.push("it changes a binary file".to_owned()),
            Some(lines) if lines > self.max_lines => {
                broken.push(format!("it changes {lines} lines, and the limit is {}", self.max_lines));
            }
            Some(_) => {}
        }
        broken
    }

    fn protects(&self, path: &str, hooks: Option<&str>) -> bool {
        runs_unasked(path, hooks)
            || GUIDES.iter().any(|guide| path.rsplit('/').next() == Some(guide))
            || is_listed(&self.protected, path)
    }
}

/// `None` if the patch has binary content, which lines do not measure.
fn changed_lines(patch: &[u8]) -> Option<usize> {
    let (mut lines, mut in_hunk) = (0, false);
    for line in patch.split(|byte| *byte == b'\n') {
        match line {
            b"GIT binary patch" => return None,
            [b'd', ..] => in_hunk = false,
            [b'@', ..] => in_hunk = true,
            [b'+' | b'-', ..] if in_hunk => lines += 1,
            _ => {}
        }
    }
    Some(lines)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers_are_not_counted_as_lines_and_lines_like_headers_are() {
        let file = "diff --git a/a b/a\n--- a/a\n+++ b/a\n@@ -1,2 +1,2 @@\n same\n--- old\n+++ new\n";
        assert_eq!(changed_lines(file.repeat(2).as_bytes()), Some(4));
        assert_eq!(changed_lines(b"diff --git a/a b/a\nGIT binary patch\nliteral 1\n"), None);
    }
}
