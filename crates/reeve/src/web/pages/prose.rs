//! reeve's own messages, as a page shows them. They are written for the terminal, so a page
//! drops their commands, and shows titles for their ids and local times for their instants.

use std::sync::LazyLock;

use maud::{Markup, PreEscaped, html};
use reeve_core::id::looks_like_id;
use reeve_engine::report::titles::{self, Named};
use regex::Regex;

use super::parts::clock;
use crate::Result;
use crate::present::words::around_instants;
use crate::web::request::RequestContext;

/// What stands around an id until [`with_titles`] replaces it. Escaped text cannot contain these.
const OPENING: &str = "<x-id>";
const CLOSING: &str = "</x-id>";
/// Before an id, this asks for its title without a link.
const UNLINKED: char = '-';

/// A command or a flag for which the dashboard has a control. What needs the host, such as a login, is not among them.
const COMMAND: &str =
    "`(reeve (task|decision|budget|session|plan|run|receipt|schedule|provider|agent)\\b|--)[^`]*`";

static ANY_COMMAND: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(COMMAND).expect("the pattern is valid"));
/// The end of a clause that still makes sense without it.
static TRAILING_COMMAND: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = format!(", (and |or |then )+[^,`]*{COMMAND}.*$");
    Regex::new(&pattern).expect("the pattern is valid")
});

/// What a page shows of a hint, which is nothing if it only names a command.
pub fn shown_hint(hint: Option<&str>) -> Option<String> {
    hint.map(without_commands).filter(|rest| !rest.is_empty())
}

/// `advice` without what sends its reader to the command line.
fn without_commands(advice: &str) -> String {
    if !advice.contains('`') {
        return advice.to_owned();
    }
    let cut = |clause: &str| {
        let with_command = clause
            .rsplit_once(" with `")
            .filter(|(start, _)| !start.contains('`'));
        match with_command {
            Some((start, _)) if ANY_COMMAND.is_match(clause) => {
                start.trim_end_matches(',').to_owned()
            }
            _ => TRAILING_COMMAND.replace(clause, "").into_owned(),
        }
    };
    let clauses: Vec<String> = advice
        .split("; ")
        .map(cut)
        .filter(|clause| !ANY_COMMAND.is_match(clause))
        .collect();
    clauses.join("; ")
}

/// A message, with what is in backticks set as code, and with links to what it names.
pub fn prose(text: &str) -> Markup {
    render(&shortened(text), true)
}

/// The same for use inside a link.
pub fn unlinked(text: &str) -> Markup {
    render(&shortened(text), false)
}

/// The same for a line of the record, which quotes people and so is shown whole.
pub fn recorded(text: &str) -> Markup {
    render(text, false)
}

/// A message that is nothing but a command is better than none.
fn shortened(message: &str) -> String {
    Some(without_commands(message))
        .filter(|rest| !rest.is_empty())
        .unwrap_or_else(|| message.to_owned())
}

/// The title of what `id` names, as a link.
pub fn title_of(id: &str) -> Markup {
    placeholder(id, true)
}

fn placeholder(id: &str, is_linked: bool) -> Markup {
    html! { (PreEscaped(OPENING)) @if !is_linked { (UNLINKED) } (id) (PreEscaped(CLOSING)) }
}

fn render(text: &str, is_linked: bool) -> Markup {
    // The style sheet capitalises the first letter of a sentence. An empty span in front prevents
    // that when the text starts with a path or a name.
    let first_word = text.split([' ', ',']).next().unwrap_or_default();
    let starts_with_name = !first_word.chars().all(char::is_alphabetic);
    html! {
        @if starts_with_name { span.sentence {} }
        @for (index, piece) in text.split('`').enumerate() {
            @if index % 2 == 1 { code { (piece) } } @else {
                @for (words, at) in around_instants(piece) {
                    (with_ids(words, is_linked))
                    @if let Some(at) = at { (clock(at)) }
                }
            }
        }
    }
}

fn with_ids(words: &str, is_linked: bool) -> Markup {
    html! {
        @for word in words.split_inclusive(' ') {
            @let id = word.trim_end_matches([' ', ',', '.', ':', ';', ')']);
            @if looks_like_id(id) { (placeholder(id, is_linked)) (word[id.len()..]) } @else { (word) }
        }
    }
}

/// Replaces each id that [`prose`] has marked in `page`. One that names nothing stays as it is.
pub async fn with_titles(request: &RequestContext, page: Markup) -> Result<Markup> {
    let mut pieces = page.0.split(OPENING);
    let mut shown = pieces.next().unwrap_or_default().to_owned();
    let marked: Vec<(&str, &str)> = pieces
        .filter_map(|piece| piece.split_once(CLOSING))
        .collect();
    if marked.is_empty() {
        return Ok(PreEscaped(shown));
    }
    let ids = marked
        .iter()
        .map(|(id, _)| id.trim_start_matches(UNLINKED))
        .collect();
    let titles = titles::of(&request.cx, ids).await?;
    for (written, rest) in marked {
        let id = written.trim_start_matches(UNLINKED);
        match titles.get(id) {
            Some(named) => shown += &title(request, id, named, id == written).0,
            None => shown += id,
        }
        shown += rest;
    }
    Ok(PreEscaped(shown))
}

fn title(request: &RequestContext, id: &str, named: &Named, is_linked: bool) -> Markup {
    let page = match named.noun {
        "receipt" => format!("runs/{id}"),
        "decision" => format!("inbox/{id}"),
        _ => format!("tasks/{}", named.task_id),
    };
    html! { @if is_linked { a href=(request.link(page)) { q { (named.title) } } } @else { q { (named.title) } } }
}

#[cfg(test)]
mod tests {
    use super::without_commands;

    #[test]
    fn advice_keeps_all_but_its_commands() {
        for (advice, expected) in [
            (
                "run `reeve task resume t` with a higher `--max-cost-usd`; `--estimate-usd` replaces the estimate",
                "",
            ),
            (
                "wait until noon, or raise it with `reeve budget set --daily USD`; then run `reeve task resume t`",
                "wait until noon, or raise it",
            ),
            (
                "commit, stash or move it, then run `reeve decision approve d`",
                "commit, stash or move it",
            ),
            (
                "approve them in order, with `reeve decision approve a b`",
                "approve them in order",
            ),
            (
                "run `git push origin b`, and then `reeve task resume t --detach`",
                "run `git push origin b`",
            ),
            (
                "the login no longer works; run `reeve login claude`",
                "the login no longer works; run `reeve login claude`",
            ),
        ] {
            assert_eq!(without_commands(advice), expected);
        }
    }
}
