//! The formats in which a project keeps what agents should know: guides with `@imports`, skills and
//! commands.

use std::sync::LazyLock;

use pulldown_cmark::{Event, Parser, Tag};
use regex::{Captures, Regex};
use serde::Deserialize;
use serde::de::IgnoredAny;

static IMPORT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?:^|\s)@((?:\\ |[^\s`])+)").expect("the pattern is valid"));
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$ARGUMENTS\[(\d+)\]|\$ARGUMENTS|\$(\d)\b").expect("the pattern is valid")
});

/// What follows each `@` that starts a word outside code. Not all of these are files.
pub fn imports(markdown: &str) -> Vec<String> {
    let is_code =
        |event: &Event<'_>| matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(_)));
    let events = Parser::new(markdown).into_offset_iter();
    let code: Vec<_> = events
        .filter(|(event, _)| is_code(event))
        .map(|(_, range)| range)
        .collect();
    IMPORT
        .captures_iter(markdown)
        .filter_map(|found| found.get(1))
        .filter(|path| !code.iter().any(|range| range.contains(&path.start())))
        .map(|path| {
            path.as_str()
                .trim_end_matches(['.', ',', ';', ':', ')', '!', '?'])
                .replace("\\ ", " ")
        })
        .collect()
}

/// The keys that reeve reads of a skill's or a command's front matter.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct FrontMatter {
    description: Option<String>,
    disable_model_invocation: bool,
    hooks: Option<IgnoredAny>,
}

/// A skill or a command.
#[derive(Debug)]
pub struct Recipe<'a> {
    /// When to use it.
    pub description: String,
    /// Whether only a person may call for it.
    pub is_manual: bool,
    pub has_hooks: bool,
    pub body: &'a str,
}

impl<'a> Recipe<'a> {
    pub fn parse(text: &'a str) -> Self {
        let parts = text
            .strip_prefix("---")
            .and_then(|rest| rest.split_once("\n---"));
        let (header, body) = parts.unwrap_or(("", text));
        // People often leave a colon in a description unquoted, which is not YAML.
        let value_of = |key: &str| {
            header
                .lines()
                .find_map(|line| line.strip_prefix(key))
                .map(str::trim)
        };
        let header = serde_saphyr::from_str(header).unwrap_or_else(|_| FrontMatter {
            description: value_of("description:").map(str::to_owned),
            disable_model_invocation: value_of("disable-model-invocation:") == Some("true"),
            hooks: value_of("hooks:").map(|_| IgnoredAny),
        });
        let first_line = || body.trim().lines().next().unwrap_or_default().to_owned();
        Self {
            description: header.description.unwrap_or_else(first_line),
            is_manual: header.disable_model_invocation,
            has_hooks: header.hooks.is_some(),
            body: body.trim(),
        }
    }

    /// Whether it asks for a command's output to be put into its text.
    pub fn has_inline_shell(&self) -> bool {
        self.body.contains("!`") || self.body.contains("```!")
    }

    /// Its body, for `arguments`. As in Claude Code, `$0` is the first of `words`.
    pub fn with_arguments(&self, arguments: &str, words: &[String]) -> String {
        let value = |found: &Captures<'_>| match found.get(1).or(found.get(2)) {
            Some(index) => {
                let word = index
                    .as_str()
                    .parse()
                    .ok()
                    .and_then(|index: usize| words.get(index));
                word.map_or(&found[0], String::as_str).to_owned()
            }
            None => arguments.to_owned(),
        };
        PLACEHOLDER.replace_all(self.body, value).into_owned()
    }
}

/// The name and the arguments of a task that is written as `/name arguments`.
pub fn invocation(task: &str) -> Option<(&str, &str)> {
    let line = task.trim().strip_prefix('/')?;
    let (name, arguments) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let is_name = !name.is_empty()
        && name
            .chars()
            .all(|c| c.is_alphanumeric() || "-_:".contains(c));
    is_name.then(|| (name, arguments.trim()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_import_starts_a_word_outside_code() {
        let guide =
            "@a.md, see @docs/my\\ b_c_d.md. Not me@x.md or ` @e.md`\n```\n@f.md\n```\n- @~/g";
        assert_eq!(imports(guide), ["a.md", "docs/my b_c_d.md", "~/g"]);
    }

    #[test]
    fn front_matter_is_read_even_if_it_is_not_quite_yaml() {
        for header in [
            "description: >-\r\n  Use when: x\r\nhooks: {a: 1}\r",
            "description: Use when: x\nhooks:\n  a: 1",
        ] {
            let text = format!("---\n{header}\n---\nFix $0 ($ARGUMENTS[1], $5): $ARGUMENTS");
            let recipe = Recipe::parse(&text);
            assert_eq!(
                (recipe.description.as_str(), recipe.has_hooks),
                ("Use when: x", true)
            );
            assert_eq!(
                recipe.with_arguments("a $1", &["a".into(), "$1".into()]),
                "Fix a ($1, $5): a $1"
            );
        }
    }
}
