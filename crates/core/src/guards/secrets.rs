//! Redacts known secrets from what is recorded.

use serde_json::Value;

use crate::transcript::Step;

/// The shortest secret that is redacted. A shorter one could be an ordinary word.
const SHORTEST: usize = 8;

/// The shortest piece of a secret that is looked for. Many keys begin alike, as with
/// `sk-ant-api03-`.
const SHORTEST_PIECE: usize = 16;

pub(crate) const REDACTED: &str = "[secret]";

/// The secret values to redact, longest first.
#[derive(Clone, Default)]
pub struct Secrets(Vec<String>);

impl FromIterator<String> for Secrets {
    fn from_iter<I: IntoIterator<Item = String>>(secrets: I) -> Self {
        let mut secrets: Vec<String> = secrets
            .into_iter()
            .filter(|secret| secret.len() >= SHORTEST)
            .collect();
        // Longest first, because one secret may be a prefix of another.
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Self(secrets)
    }
}

impl Secrets {
    pub fn are_in(&self, text: &str) -> bool {
        self.0.iter().any(|secret| text.contains(secret))
    }

    pub fn redact(&self, text: &mut String) {
        for secret in &self.0 {
            if text.contains(secret) {
                *text = text.replace(secret, REDACTED);
            }
            redact_cut_ends(secret, text);
        }
    }

    pub fn redacted(&self, text: &str) -> String {
        let mut text = text.to_owned();
        self.redact(&mut text);
        text
    }

    pub fn redact_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.redact(text),
            Value::Array(items) => {
                for item in items {
                    self.redact_json(item);
                }
            }
            Value::Object(fields) => {
                for field in fields.values_mut() {
                    self.redact_json(field);
                }
            }
            _ => {}
        }
    }

    pub fn redact_step(&self, step: &mut Step) {
        let texts = match step {
            Step::Prompt { text } | Step::Message { text } | Step::Notice { text } => vec![text],
            Step::ToolCall {
                tool,
                native,
                detail,
            } => vec![tool, native, detail],
            Step::ToolResult { output, .. } => vec![output],
            Step::Denied(denial) => vec![&mut denial.subject, &mut denial.reason],
            Step::Command {
                command, output, ..
            } => vec![command, output],
        };
        for text in texts {
            self.redact(text);
        }
    }
}

/// Redacts the parts of a secret that a size limit has cut in two: its start just before a cut, or
/// its end at the start of `text`.
fn redact_cut_ends(secret: &str, text: &mut String) {
    let lengths = || (SHORTEST_PIECE..secret.len()).rev();
    let Some(start) = secret.get(..SHORTEST_PIECE) else {
        return;
    };
    if let Some(at) = text.rfind(start) {
        let is_cut =
            |rest: &str| rest.is_empty() || rest.starts_with('…') || rest.starts_with("\n[");
        let is_there = |length: &usize| {
            secret
                .get(..*length)
                .and_then(|piece| text[at..].strip_prefix(piece))
                .is_some_and(is_cut)
        };
        if let Some(length) = lengths().find(is_there) {
            text.replace_range(at..at + length, REDACTED);
        }
    }
    if let Some(end) = lengths()
        .filter_map(|length| secret.get(secret.len() - length..))
        .find(|end| text.starts_with(end))
    {
        text.replace_range(..end.len(), REDACTED);
    }
}

/// `text`, with the user and the password taken out of each URL.
pub fn without_userinfo(text: &str) -> String {
    let mut pieces = text.split("://");
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |result, piece| {
        let url = piece.split(char::is_whitespace).next().unwrap_or_default();
        format!(
            "{result}://{}",
            url.rfind('@').map_or(piece, |at| &piece[at + 1..])
        )
    })
}

/// Whether a variable's name says that it holds a secret.
pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_uppercase();
    ["KEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "CREDENTIAL"]
        .iter()
        .any(|word| name.contains(word))
}

/// Whether the value of an HTTP header with this name is a secret.
pub fn is_secret_header(name: &str) -> bool {
    let last_word = name
        .rsplit(['-', '_'])
        .next()
        .unwrap_or_default()
        .to_lowercase();
    is_secret_name(name) || ["auth", "authorization", "cookie"].contains(&last_word.as_str())
}

/// The parts of such a header's value that may be secrets, as in `Bearer TOKEN` or `a=ONE; b=TWO`.
pub fn secrets_in_header(value: &str) -> impl Iterator<Item = &str> {
    // Base64 may end in `=`. In that case the text before the `=` is not a name.
    fn without_name(part: &str) -> &str {
        part.split_once('=')
            .map(|(_, value)| value)
            .filter(|value| value.len() >= SHORTEST)
            .unwrap_or(part)
    }
    value
        .split([' ', '\t', ';', ','])
        .map(without_name)
        .filter(|part| part.len() >= SHORTEST)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::{head, headline};

    #[test]
    fn a_header_is_secret_by_its_name_and_in_each_of_its_parts() {
        let names = [
            "Authorization",
            "cf-aig-authorization",
            "Helicone-Auth",
            "cookie",
            "x-api-key",
        ];
        assert!(names.into_iter().all(is_secret_header));
        assert!(
            !["x-author", "x-auth-method"]
                .into_iter()
                .any(is_secret_header)
        );
        let parts = |value| secrets_in_header(value).collect::<Vec<_>>();
        assert_eq!(
            parts("a=first-secret; b=second-secret"),
            ["first-secret", "second-secret"]
        );
        assert_eq!(
            parts("Basic dXNlcjpwYXNzd29yZA=="),
            ["dXNlcjpwYXNzd29yZA=="]
        );
    }

    #[test]
    fn what_a_size_limit_leaves_of_a_secret_is_redacted() {
        let secret = "key-0123456789abcdefghijklmnopqrstuvwxyz";
        let secrets = Secrets::from_iter([secret.to_owned()]);
        let text = format!("Use {secret} here");
        assert_eq!(secrets.redacted(&headline(&text, 30)), "Use [secret]…");
        assert_eq!(
            secrets.redacted(&head(&text, 30)),
            "Use [secret]\n[19 more bytes cut]"
        );
        assert_eq!(secrets.redacted(&text[10..]), "[secret] here");
        assert_eq!(
            secrets.redacted("key-0123456789abcdef is another"),
            "key-0123456789abcdef is another"
        );
    }
}
