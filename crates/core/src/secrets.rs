//! Takes known secrets out of what goes on record.

use serde_json::Value;

use crate::transcript::Step;

/// A shorter one could be any word.
const SHORTEST: usize = 8;

#[derive(Clone, Default)]
pub struct Secrets(Vec<String>);

impl FromIterator<String> for Secrets {
    fn from_iter<I: IntoIterator<Item = String>>(secrets: I) -> Self {
        let mut secrets: Vec<String> = secrets.into_iter().filter(|secret| secret.len() >= SHORTEST).collect();
        // One may be the start of another.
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
                *text = text.replace(secret, "[secret]");
            }
        }
    }

    pub fn redact_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.redact(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.redact_json(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.redact_json(field)),
            _ => {}
        }
    }

    pub fn redact_step(&self, step: &mut Step) {
        let texts = match step {
            Step::Prompt { text } | Step::Message { text } | Step::Notice { text } => vec![text],
            Step::ToolCall { tool, native, detail } => vec![tool, native, detail],
            Step::ToolResult { output, .. } => vec![output],
            Step::Denied(denial) => vec![&mut denial.subject, &mut denial.reason],
            Step::Command { command, output, .. } => vec![command, output],
        };
        texts.into_iter().for_each(|text| self.redact(text));
    }
}

/// `text`, with the user and the password taken out of each URL.
pub fn without_userinfo(text: &str) -> String {
    let mut pieces = text.split("://");
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |said, piece| {
        let url = piece.split(char::is_whitespace).next().unwrap_or_default();
        format!("{said}://{}", url.rfind('@').map_or(piece, |at| &piece[at + 1..]))
    })
}

/// Whether a variable's name says that it holds a secret.
pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_uppercase();
    ["KEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "CREDENTIAL"].iter().any(|word| name.contains(word))
}
