//! Text on its way to or from a forge. A forge acts on what it finds in text: it notifies the people
//! who are mentioned, closes the issues that are named, and on GitLab runs lines such as `/merge`.

use std::sync::LazyLock;

use pulldown_cmark::{Event, Parser, Tag};
use regex::{Captures, Regex};

use crate::text::{clean, head};

/// GitHub takes 65,536 characters in a body, and a template needs some of them.
const MAX_FENCED_BYTES: usize = 16 << 10;
/// A forge does not wrap the lines of a code block.
const WIDTH: usize = 90;

/// What a mention or a reference starts with, and then what follows that.
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    let starts = r"[#!]|\bg[hl]-|/(?:issues|pulls?|merge_requests|work_items|incident)/";
    Regex::new(&format!(r"(?i)({starts})(\d)|(@)()")).expect("the pattern is valid")
});
/// In a commit message, these keep CI from running.
static SKIPS_CI: LazyLock<Regex> = LazyLock::new(|| {
    let pattern =
        r"(?i)(\[)((?:skip|no)[ _-](?:ci|actions)\]|(?:ci|actions)[ _-]skip\])|(skip-)(checks:)";
    Regex::new(pattern).expect("the pattern is valid")
});
static HTML_COMMENT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?s)<!--.*?(-->|\z)").expect("the pattern is valid"));
/// An opening tag's name, and its attributes.
static HTML_TAG: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"<([a-zA-Z][\w-]*)(\s(?:"[^"]*"|'[^']*'|[^>"'])*)>"#)
        .expect("the pattern is valid")
});
static ADDRESS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#" (?:href|src)="[^"\s]*""#).expect("the pattern is valid"));

/// `text` for a title or a commit message, where a fence means nothing. A word joiner, which does
/// not show, breaks each mention, reference and order to CI.
pub fn inert(text: &str) -> String {
    const JOINED: &str = "$1$3\u{2060}$2$4";
    let text = REFERENCE.replace_all(text, JOINED);
    SKIPS_CI.replace_all(&text, JOINED).into_owned()
}

/// `text` as a code block that nothing in it can end. It is [`inert`] too, since a squash merge can
/// copy a description into a commit message.
pub fn fenced(text: &str) -> String {
    let text = inert(&clean(&head(
        text.replace('\r', "").trim(),
        MAX_FENCED_BYTES,
    )));
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    let options = textwrap::Options::new(WIDTH).break_words(false);
    let lines: String = textwrap::wrap(&text, options)
        .iter()
        .map(|line| format!(" {line}\n"))
        .collect();
    format!("{fence}text\n{lines}{fence}")
}

/// Markdown without what a forge does not show of it. Whoever vouched for the text has not read that.
pub fn without_hidden_text(markdown: &str) -> String {
    let markdown = &without_unused_definitions(markdown);
    let plain_tag = |tag: &Captures<'_>| {
        let addresses: String = ADDRESS
            .find_iter(&tag[2])
            .map(|found| found.as_str())
            .collect();
        format!("<{}{addresses}>", &tag[1])
    };
    let mut shown = String::new();
    let mut copied = 0;
    for (event, range) in Parser::new(markdown).into_offset_iter() {
        let is_html = matches!(event, Event::Start(Tag::HtmlBlock) | Event::InlineHtml(_));
        if is_html && range.start >= copied {
            shown += &markdown[copied..range.start];
            let html = HTML_COMMENT.replace_all(&markdown[range.clone()], "");
            shown += &HTML_TAG.replace_all(&html, plain_tag);
            copied = range.end;
        }
    }
    shown + &markdown[copied..]
}

/// The definition of a link that nothing uses is Markdown's own way to write a comment. The parser
/// lists only the first of each label, so this looks for the lines that give no event.
fn without_unused_definitions(markdown: &str) -> String {
    let mut is_shown = vec![false; markdown.len()];
    let mut events = Parser::new(markdown).into_offset_iter();
    while let Some((event, range)) = events.next() {
        match event {
            Event::Start(Tag::BlockQuote(_) | Tag::List(_) | Tag::Item) | Event::End(_) => continue,
            Event::Start(Tag::Link { id, .. } | Tag::Image { id, .. }) => {
                if let Some(definition) = events.reference_definitions().get(&id) {
                    is_shown[definition.span.clone()].fill(true);
                }
            }
            _ => {}
        }
        is_shown[range].fill(true);
    }
    let mut end = 0;
    let keeps = |line: &&str| {
        end += line.len();
        line.trim().is_empty() || is_shown[end - line.len()..end].contains(&true)
    };
    markdown.split_inclusive('\n').filter(keeps).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mentions_references_and_orders_to_ci_are_broken() {
        let text = "Fixes #1, o/r!2, GH-3 and https://h/o/r/-/issues/4 for @ann @@bo [skip ci] [CI-skip]\nskip-checks: true";
        let expected = "Fixes #|1, o/r!|2, GH-|3 and https://h/o/r/-/issues/|4 for @|ann @|@|bo [|skip ci] [|CI-skip]\nskip-|checks: true";
        assert_eq!(inert(text).replace('\u{2060}', "|"), expected);
        assert_eq!(inert("#[test] a != b, # 1"), "#[test] a != b, # 1");
    }

    #[test]
    fn nothing_leaves_a_fence() {
        let text = "````\r\n/mer\rge\n~~~\n".to_owned() + &"word ".repeat(18) + "/close";
        let block = fenced(&text);
        let events: Vec<Event> = Parser::new(&block).collect();
        assert!(matches!(
            events[..],
            [
                Event::Start(Tag::CodeBlock(_)),
                Event::Text(_),
                Event::End(_)
            ]
        ));
        assert!(
            block.contains("\n /merge\n") && block.contains("\n /close\n"),
            "{block}"
        );
    }

    #[test]
    fn unused_definitions_and_attributes_go() {
        let issue = "See [it].\n\n[//]: # (a)\n[//]: # (b)\n[it]: /url\n\n> [x]: # (c)\n\n<img title=\"d > e\" src=\"f.png\">\n";
        let shown = "See [it].\n\n[it]: /url\n\n\n<img src=\"f.png\">\n";
        assert_eq!(without_hidden_text(issue), shown);
    }

    #[test]
    fn hidden_comments_go_and_code_stays() {
        let issue = "Fix it <!-- a -->now.\n\n<!--\nb\n\nc\n-->\n`<!-- d -->`\n\n```\n<!-- e -->\n```\n<!-- f";
        let shown = "Fix it now.\n\n\n`<!-- d -->`\n\n```\n<!-- e -->\n```\n";
        assert_eq!(without_hidden_text(issue), shown);
    }
}
