//! Files that a profile hides for what they hold, and how the operator can show a hidden file.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Operation, Profile, Rule, Verdict, is_listed, last_match};
use crate::credentials::{Credential, Format};

/// What a profile knows about credential files. A profile reads no files itself: the caller passes
/// its findings to [`Profile::hiding`].
#[derive(Debug, Clone, Default)]
pub struct Credentials {
    /// The operator's own `denyRead` rules. Only an exception among these can make a credential
    /// file visible.
    operators_rules: Vec<Rule>,
    pub(super) found: BTreeMap<String, Credential>,
}

impl Credentials {
    pub fn shown_by(operators_rules: Vec<Rule>) -> Self {
        Self {
            operators_rules,
            found: BTreeMap::new(),
        }
    }

    fn is_shown(&self, path: &str) -> bool {
        let Some(exception) =
            last_match(&self.operators_rules, true, path).filter(|rule| rule.negated)
        else {
            return false;
        };
        // In `["**", "!src/**"]` the exception is meant for the operator's own deny, and not for a
        // key in `src`.
        let undoes_own_deny = self
            .operators_rules
            .iter()
            .any(|rule| !rule.negated && rule.covers(path));
        !(exception.takes_any_name() && undoes_own_deny)
    }
}

/// A file that is kept from an agent.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct HiddenFile {
    pub path: String,
    /// The credential in the file. `None` if a deny rule hides the file regardless of its content.
    pub holds: Option<Credential>,
    pub reason: String,
    /// The line that makes the file visible, to put under `spec:` in a policy in
    /// `$REEVE_HOME/policies/`. `None` if the workspace denies the file.
    pub show_with: Option<String>,
}

impl HiddenFile {
    /// Where [`HiddenFile::show_with`] goes.
    pub const WHERE_TO_SHOW: &str = "the `spec` of a policy in $REEVE_HOME/policies/";
}

impl Profile {
    /// How to judge the content of `path`. `None` if no content would change whether it may be
    /// read.
    pub fn format_to_judge(&self, path: &str) -> Option<Format> {
        let format = Format::of(path)?;
        (self.can_read(path) && !self.credentials.is_shown(path)).then_some(format)
    }

    /// Whether `path` may be read, given that it holds `text`.
    pub fn can_read_text(&self, path: &str, text: &str) -> bool {
        self.can_read(path) && !self.finds_credential(path, text.as_bytes())
    }

    /// Whether a deny rule or a credential would hide a file at `path` that holds `content`.
    pub fn hides(&self, path: &str, content: &[u8]) -> bool {
        matches!(self.check(Operation::Read, path), Verdict::Denied(..))
            || self.finds_credential(path, content)
    }

    fn finds_credential(&self, path: &str, content: &[u8]) -> bool {
        self.format_to_judge(path)
            .is_some_and(|format| format.judge(content).is_some())
    }

    /// The same profile, which also hides these files.
    pub fn hiding(mut self, found: impl IntoIterator<Item = (String, Credential)>) -> Self {
        self.credentials.found.extend(found);
        self
    }

    /// The files that were found to hold a credential.
    pub fn hidden_credentials(&self) -> Vec<HiddenFile> {
        self.credentials
            .found
            .keys()
            .filter_map(|path| self.hidden_file(path))
            .collect()
    }

    /// Why `path` is hidden, if a credential or a deny is the reason.
    pub fn hidden_file(&self, path: &str) -> Option<HiddenFile> {
        let verdict = self.check(Operation::Read, path);
        let holds = match verdict {
            Verdict::Credential(credential) => Some(credential),
            Verdict::Denied(..) => None,
            _ => return None,
        };
        let is_granted =
            last_match(&self.grants.read, false, path).is_some_and(|rule| !rule.negated);
        let is_denied_by_others = self
            .denies
            .iter()
            .skip(1)
            .any(|denies| is_listed(&denies.read, path));
        let show_with = if is_granted && !is_denied_by_others {
            line_that_shows(path)
        } else {
            None
        };
        Some(HiddenFile {
            path: path.to_owned(),
            holds,
            reason: verdict.to_string(),
            show_with,
        })
    }
}

fn line_that_shows(path: &str) -> Option<String> {
    let rule = Rule::exception_for(path)?;
    // A JSON string is also a YAML string.
    Some(format!(
        "denyRead: [{}]",
        serde_json::Value::from(rule.to_string())
    ))
}

#[cfg(test)]
mod tests {
    use crate::asset::{Policies, Policy};
    use crate::profile::tests::rules;
    use crate::profile::{Grants, Profile};

    fn profile(operator: &str, workspace: &str) -> Profile {
        let denying = |globs| Policy {
            deny_read: rules(globs),
            ..Policy::default()
        };
        let mut built_in = denying("**/.env !**/*.pem");
        built_in.fs_profiles.insert(
            "all".into(),
            Grants {
                read: rules("**"),
                modify: Vec::new(),
            },
        );
        Policies::new(built_in, vec![denying(operator)], vec![denying(workspace)])
            .profile("all")
            .unwrap()
    }

    #[test]
    fn only_an_exception_that_the_operator_meant_for_it_shows_a_credential() {
        let is_judged = |operator, workspace| {
            profile(operator, workspace)
                .format_to_judge("src/a.pem")
                .is_some()
        };
        assert!(is_judged("", "") && is_judged("", "!src/a.pem") && is_judged("!a.pem", ""));
        assert!(is_judged("** !src/**", ""));
        assert!(
            !is_judged("!src/a.pem", "")
                && !is_judged("!src/**", "")
                && !is_judged("** !src/** !src/a.pem", "")
        );
    }

    #[test]
    fn no_line_is_offered_where_the_workspace_denies_the_file() {
        let line = |workspace| {
            profile("", workspace)
                .hidden_file(".env")
                .unwrap()
                .show_with
        };
        assert_eq!(line("").as_deref(), Some(r#"denyRead: ["!.env"]"#));
        assert_eq!(line(".env"), None);
    }
}
