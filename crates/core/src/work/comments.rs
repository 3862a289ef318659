//! A reviewer's comments on lines and passages, which reach the agent as one note.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::text::head;

/// The most that is quoted of the line or passage that a comment is on.
const QUOTED_BYTES: usize = 600;

#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Comment {
    /// The file, for a comment on a diff.
    pub path: Option<String>,
    /// The line's number in the result.
    pub line: Option<u32>,
    /// Whether the result has removed the line, so that `line` is the number that it had.
    #[serde(default)]
    pub removed: bool,
    /// The line or the passage.
    pub quote: Option<String>,
    pub text: String,
}

/// Reads `PATH:LINE:TEXT`.
impl FromStr for Comment {
    type Err = &'static str;

    fn from_str(written: &str) -> Result<Self, Self::Err> {
        let read = |(colon, _)| {
            let (line, text) = written[colon + 1..].split_once(':')?;
            Some(Self {
                path: Some(written[..colon].trim().to_owned()),
                line: Some(line.trim().parse().ok()?),
                text: text.to_owned(),
                ..Self::default()
            })
        };
        written
            .match_indices(':')
            .find_map(read)
            .ok_or("write it as PATH:LINE:TEXT")
    }
}

impl Comment {
    fn in_markdown(&self) -> String {
        let removed = if self.removed { "removed " } else { "" };
        let place = match (&self.path, self.line) {
            (Some(path), Some(line)) => format!("On {path}, {removed}line {line}:"),
            (Some(path), None) => format!("On {path}:"),
            (None, Some(line)) => format!("On {removed}line {line}:"),
            (None, None) if self.quote.is_none() => return self.text.trim().to_owned(),
            (None, None) => "On this passage:".to_owned(),
        };
        let quote = head(
            self.quote.as_deref().unwrap_or_default().trim(),
            QUOTED_BYTES,
        );
        let quote: String = quote.lines().map(|line| format!("> {line}\n")).collect();
        format!("{place}\n{quote}\n{}", self.text.trim())
    }
}

/// `note`, followed by each comment that has a text.
pub fn with_comments(note: Option<String>, comments: &[Comment]) -> Option<String> {
    let written = comments
        .iter()
        .filter(|comment| !comment.text.trim().is_empty());
    let parts: Vec<String> = note
        .into_iter()
        .chain(written.map(Comment::in_markdown))
        .collect();
    (!parts.is_empty()).then(|| parts.join("\n\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_follow_the_note_with_their_places() {
        let passage = Comment {
            quote: Some("We are\nthe best".into()),
            text: "Prove it".into(),
            ..Comment::default()
        };
        assert_eq!(
            with_comments(
                Some("Close.".into()),
                &["a:b.rs:12: see 3:4".parse().unwrap(), passage]
            )
            .unwrap(),
            "Close.\n\nOn a:b.rs, line 12:\n\nsee 3:4\n\nOn this passage:\n> We are\n> the best\n\nProve it"
        );
        assert!("a.rs: no line".parse::<Comment>().is_err());
        assert_eq!(with_comments(None, &["a.rs:1: ".parse().unwrap()]), None);
    }
}
