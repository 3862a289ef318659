//! What must hold for an `autonomous` result to be applied with no review.

use serde::Deserialize;

use crate::egress::is_registry;
use crate::profile::{Rule, is_listed};
use crate::proof::Finding;
use crate::provider::{Auth, Provider};
use crate::receipt::{Denial, DenialKind, Receipt};
use crate::runs_unasked::runs_unasked;
use crate::text::{count, some_of};

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Guardrails {
    pub max_files: usize,
    /// Added and removed together.
    pub max_lines: usize,
    /// The total size of those lines, since a single line can be of any length.
    pub max_bytes: usize,
    /// Protected paths, in addition to the files that git, CI, an editor or an agent obeys
    /// automatically.
    pub protected: Vec<Rule>,
}

impl Default for Guardrails {
    fn default() -> Self {
        Self {
            max_files: 20,
            max_lines: 400,
            max_bytes: 100_000,
            protected: Vec::new(),
        }
    }
}

impl Guardrails {
    /// These guardrails, with the paths that a workspace protects.
    pub fn with_protected(&self, paths: &[Rule]) -> Self {
        // The operator's rules come last, so that the workspace's cannot make an exception to them.
        Self {
            protected: [paths, &self.protected].concat(),
            ..self.clone()
        }
    }

    /// Each guardrail that a run broke. `patch` is empty for a document; `hooks` are the paths of
    /// git's hooks.
    pub fn broken(&self, run: &Receipt, patch: &[u8], hooks: &[String]) -> Vec<String> {
        let mut broken = run.failures();
        if run.proof.original_tests == Some(Finding::Failed) {
            broken.push("it passes only with its own edits to the tests".to_owned());
        }
        broken.extend(self.risks(run, patch, hooks));
        broken
    }

    /// The broken guardrails that are not about the check, the hooks or the proof.
    pub fn risks(&self, run: &Receipt, patch: &[u8], hooks: &[String]) -> Vec<String> {
        let mut broken = Vec::new();
        if run.environment.fault.is_some() {
            broken.push("the project could not be set up as it was detected".to_owned());
        }
        if !run.contract_misses.is_empty() {
            broken.push("it does not meet its contract".to_owned());
        }
        let denials = run.denials.iter().filter(|denial| !is_routine(denial, run));
        let denied: Vec<&str> = denials.map(|denial| denial.subject.as_str()).collect();
        if !denied.is_empty() {
            broken.push(format!(
                "the run had {}: {}",
                count(denied.len(), "denial"),
                some_of(&denied)
            ));
        }
        if !run.unfetched_links.is_empty() {
            broken.push(format!(
                "it cites what it did not fetch: {}",
                some_of(&run.unfetched_links)
            ));
        }
        if run.breach_id.is_some() {
            broken.push("the run exceeded a cap".to_owned());
        }
        let protected: Vec<&String> = run
            .changed_files
            .iter()
            .filter(|path| self.protects(path, hooks))
            .collect();
        if !protected.is_empty() {
            broken.push(format!("it touches the protected {}", some_of(&protected)));
        }
        // A renamed file has two paths, and counts once.
        let renames = patch
            .split(|byte| *byte == b'\n')
            .filter(|line| line.starts_with(b"rename from "));
        let files = run.changed_files.len().saturating_sub(renames.count());
        if files > self.max_files {
            broken.push(format!(
                "it changes {files} files, and the limit is {}",
                self.max_files
            ));
        }
        match size_of(patch) {
            None => broken.push("it changes a binary file".to_owned()),
            Some(Size { lines, .. }) if lines > self.max_lines => {
                broken.push(format!(
                    "it changes {lines} lines, and the limit is {}",
                    self.max_lines
                ));
            }
            Some(Size { bytes, .. }) if bytes > self.max_bytes => {
                broken.push(format!(
                    "it changes {bytes} bytes, and the limit is {}",
                    self.max_bytes
                ));
            }
            Some(_) => {}
        }
        broken
    }

    fn protects(&self, path: &str, hooks: &[String]) -> bool {
        runs_unasked(path, hooks) || is_listed(&self.protected, path)
    }
}

/// Whether a denial is expected and harmless. A package manager contacts its registry on its own,
/// as for an update check, and works without an answer. So does Gemini CLI when it looks up the
/// signed-in user's name.
fn is_routine(denial: &Denial, run: &Receipt) -> bool {
    let is_google_login = run.provider == Some(Provider::Gemini) && run.auth == Auth::Login;
    let asks_name = is_google_login && denial.subject == "www.googleapis.com:443";
    denial.kind == DenialKind::Host && (is_registry(&denial.subject) || asks_name)
}

/// What a patch adds and removes.
#[derive(Debug, Default, PartialEq, Eq)]
struct Size {
    lines: usize,
    bytes: usize,
}

/// `None` if the patch has binary content, which lines do not measure.
fn size_of(patch: &[u8]) -> Option<Size> {
    let mut size = Size::default();
    let mut in_hunk = false;
    for line in patch.split(|byte| *byte == b'\n') {
        match line {
            b"GIT binary patch" => return None,
            [b'd', ..] => in_hunk = false,
            [b'@', ..] => in_hunk = true,
            [b'+' | b'-', text @ ..] if in_hunk => {
                size.lines += 1;
                size.bytes += text.len();
            }
            _ => {}
        }
    }
    Some(size)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers_are_not_counted_as_lines_and_lines_like_headers_are() {
        let file =
            "diff --git a/a b/a\n--- a/a\n+++ b/a\n@@ -1,2 +1,2 @@\n same\n--- old\n+++ new\n";
        assert_eq!(
            size_of(file.repeat(2).as_bytes()),
            Some(Size {
                lines: 4,
                bytes: 24
            })
        );
        assert_eq!(
            size_of(b"diff --git a/a b/a\nGIT binary patch\nliteral 1\n"),
            None
        );
    }
}
