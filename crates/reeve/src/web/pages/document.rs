//! Renders an agent's Markdown as HTML that runs no script and loads no resource.

use maud::{Markup, PreEscaped, html};
use pulldown_cmark::{Alignment, CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag, TagEnd};
use url::Url;

fn lowered(level: HeadingLevel) -> HeadingLevel {
    HeadingLevel::try_from((level as usize + 2).min(6)).unwrap_or(level)
}

const OPTIONS: Options = Options::ENABLE_TABLES
    .union(Options::ENABLE_STRIKETHROUGH)
    .union(Options::ENABLE_TASKLISTS);

/// A single word between double underscores is far more often a name, as in `__init__.py`, than bold.
fn parse(markdown: &str) -> impl Iterator<Item = Event<'_>> {
    Parser::new_ext(markdown, OPTIONS)
        .into_offset_iter()
        .map(|(event, range)| {
            let is_name = || {
                markdown[range.clone()].starts_with("__")
                    && !markdown[range.clone()].contains(char::is_whitespace)
            };
            match event {
                Event::Start(Tag::Strong) | Event::End(TagEnd::Strong) if is_name() => {
                    Event::Text("__".into())
                }
                event => event,
            }
        })
}

/// Raw HTML is shown as text, and an image as a link. Only http, https and mailto links are kept.
pub fn render(markdown: &str) -> Markup {
    html! { .document { (to_html(parse(markdown))) } }
}

/// The same, with a button to comment on each passage: a paragraph, a heading, a list or a table.
pub fn render_for_comments(markdown: &str) -> Markup {
    let mut passages = Vec::new();
    let mut passage = Vec::new();
    let mut depth = 0;
    for event in parse(markdown) {
        depth +=
            i32::from(matches!(event, Event::Start(_))) - i32::from(matches!(event, Event::End(_)));
        passage.push(event);
        if depth == 0 {
            passages.push(std::mem::take(&mut passage));
        }
    }

    html! {
        .document {
            @for (index, events) in passages.into_iter().enumerate() {
                .passage {
                    .words { (to_html(events.into_iter())) }
                    button.remark type="button" data-passage=(index) aria-label={ "Comment on passage " (index + 1) } { "+" }
                }
            }
        }
    }
}

/// The words of `markdown`, without its marks.
pub fn plain(markdown: &str) -> String {
    let word = |event| match event {
        Event::Text(text) | Event::Code(text) | Event::Html(text) | Event::InlineHtml(text) => text,
        Event::SoftBreak
        | Event::HardBreak
        | Event::End(TagEnd::Paragraph | TagEnd::Item | TagEnd::Heading(_)) => " ".into(),
        _ => "".into(),
    };
    parse(markdown)
        .map(|event| word(event).to_string())
        .collect()
}

fn to_html<'a>(events: impl Iterator<Item = Event<'a>>) -> Markup {
    let mut closing_tags = Vec::new();
    let mut page = String::new();
    pulldown_cmark::html::push_html(
        &mut page,
        events.flat_map(|event| sanitize(event, &mut closing_tags)),
    );
    PreEscaped(page)
}

/// The events to render in place of `event`. `closing_tags` has an entry for each open link.
fn sanitize<'a>(event: Event<'a>, closing_tags: &mut Vec<&'static str>) -> Vec<Event<'a>> {
    let raw = |html: &'static str| Event::InlineHtml(html.into());
    match event {
        Event::Html(text) | Event::InlineHtml(text) => vec![Event::Text(text)],
        Event::Start(Tag::HtmlBlock | Tag::CodeBlock(_)) => {
            vec![Event::Start(Tag::CodeBlock(CodeBlockKind::Indented))]
        }
        Event::End(TagEnd::HtmlBlock) => vec![Event::End(TagEnd::CodeBlock)],
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
            match Url::parse(&dest_url) {
                Ok(url) if matches!(url.scheme(), "http" | "https" | "mailto") => {
                    closing_tags.push("</a>");
                    vec![Event::InlineHtml(opening_tag(&url).into())]
                }
                _ => {
                    closing_tags.push("");
                    Vec::new()
                }
            }
        }
        Event::End(TagEnd::Link | TagEnd::Image) => {
            closing_tags.pop().map(raw).into_iter().collect()
        }
        Event::Start(Tag::Heading { level, .. }) => {
            vec![Event::Start(Tag::Heading {
                level: lowered(level),
                id: None,
                classes: Vec::new(),
                attrs: Vec::new(),
            })]
        }
        Event::End(TagEnd::Heading(level)) => vec![Event::End(TagEnd::Heading(lowered(level)))],
        // An alignment would be an inline style, which the content security policy forbids.
        Event::Start(Tag::Table(columns)) => {
            vec![
                raw(r#"<div class="wide" tabindex="0">"#),
                Event::Start(Tag::Table(vec![Alignment::None; columns.len()])),
            ]
        }
        Event::End(TagEnd::Table) => vec![Event::End(TagEnd::Table), raw("</div>")],
        Event::TaskListMarker(is_done) => {
            vec![Event::Text(if is_done { "☑ " } else { "☐ " }.into())]
        }
        event => vec![event],
    }
}

fn opening_tag(url: &Url) -> String {
    let link = html! {
        a href=(url) title=(url) rel="noopener noreferrer nofollow" target="_blank" {}
    };
    link.0.trim_end_matches("</a>").to_owned()
}

#[cfg(test)]
mod tests {
    use super::render;

    #[test]
    fn a_name_keeps_its_underscores() {
        assert_eq!(
            super::plain("**Which** __init__.py?"),
            "Which __init__.py? "
        );
    }

    #[test]
    fn markup_stays_text_and_nothing_is_loaded() {
        let hostile = "<script>x</script>\n\n[a](javascript:x) [b](JAVA&#x53;CRIPT:x) [c](/api/v1/tasks) <img src=x> \
            ![chart](https://example.com/\"onload=\"x)";
        let page = render(hostile).into_string();
        assert!(
            page.contains("<pre><code>&lt;script&gt;x&lt;/script&gt;"),
            "{page}"
        );
        assert!(
            page.contains("a b c &lt;img src=x&gt; <a href=\"https://example.com/%22onload=%22x\""),
            "{page}"
        );
        assert_eq!(
            (page.matches("<a ").count(), page.matches("</a>").count()),
            (1, 1)
        );
    }
}
