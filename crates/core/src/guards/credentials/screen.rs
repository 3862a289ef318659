//! Takes what looks like a credential out of free text, such as a CI log or a comment.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::settings::{Strictness, has_token_prefix, is_random, secret_values};
use crate::secrets::{REDACTED, without_userinfo};

static KEY_BLOCK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----.*?(-----END [A-Z ]*-----|\z)")
});
/// An AWS key's id, a Google API key, and a JSON web token.
static KNOWN_SHAPE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"\b(A[KS]IA[0-9A-Z]{16}\b|AIza[\w-]{35}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,})")
});
static WORD: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)(\b(?:bearer|basic|token) +)?([\w-]{16,}[\w+/=-]*)"));

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

pub fn screened(text: &str) -> String {
    let text = KEY_BLOCK.replace_all(text, REDACTED);
    let text = KNOWN_SHAPE.replace_all(&text, REDACTED);
    let text = WORD.replace_all(&text, |found: &Captures<'_>| {
        let scheme = found.get(1).map_or("", |scheme| scheme.as_str());
        if has_token_prefix(&found[2]) || (!scheme.is_empty() && is_random(&found[2])) {
            format!("{scheme}{REDACTED}")
        } else {
            found[0].to_owned()
        }
    });
    let without_values = |line: &str| {
        let values = secret_values(line, Strictness::NameAndValue);
        values.fold(line.to_owned(), |line, value| line.replace(value, REDACTED))
    };
    let text: String = text
        .split_inclusive(['\r', '\n'])
        .map(|line| {
            let content = line.trim_end_matches(['\r', '\n']);
            without_values(content) + &line[content.len()..]
        })
        .collect();
    without_userinfo(&text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_go_and_the_rest_of_a_log_stays() {
        let random = "a1B2c3D4e5F6g7H8i9J0";
        for (line, shown) in [
            (format!("using ghp_{random}."), "using [secret]."),
            (
                format!("+ export DEPLOY_TOKEN={random}\r\nnext"),
                "+ export DEPLOY_TOKEN=[secret]\r\nnext",
            ),
            (
                format!("> Authorization: Bearer {random}"),
                "> Authorization: Bearer [secret]",
            ),
            (format!("GET https://ci:{random}@h/x"), "GET https://h/x"),
            (format!("AKIA{}", "Q7".repeat(8)), "[secret]"),
            (
                format!("a\n-----BEGIN RSA PRIVATE KEY-----\n{random}"),
                "a\n[secret]",
            ),
        ] {
            assert_eq!(screened(&line), shown);
        }
        let harmless = "commit 3f786850e387550fdab836ed7e6dc881de23001b\n# pass 12\nexpected token: Identifier\n";
        assert_eq!(screened(harmless), harmless);
    }
}
