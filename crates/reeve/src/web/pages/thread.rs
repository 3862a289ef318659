//! A task's whole request, and what has been said about it since.

use maud::{Markup, html};
use reeve_core::actor::Actor;
use reeve_core::task::Task;
use reeve_engine::report::thread::Remark;

use super::document;
use super::parts::ago;
use crate::web::request::RequestContext;

/// The request is left out if its title has all of it.
pub fn render(request: &RequestContext, task: &Task, thread: &[Remark]) -> Markup {
    let text = task.description.trim();
    if text == task.title && thread.is_empty() && task.attachments.is_empty() {
        return Markup::default();
    }
    html! {
        ol.thread aria-label="The request, and what was said" {
            li {
                small { "The request, " (ago(task.created_at)) }
                p.text { (text) }
                @if !task.attachments.is_empty() {
                    .chips {
                        @for one in &task.attachments {
                            a href=(request.link(format!("tasks/{}/attachments/{}", task.id, one.name))) { (one.name) }
                        }
                    }
                }
            }
            @for Remark { at, by, act, text, decision_id } in thread {
                li {
                    small {
                        strong { (by) } " "
                        @match decision_id {
                            Some(id) => a href=(request.link(format!("inbox/{id}"))) { (act) },
                            None => (act),
                        }
                        ", " (ago(*at))
                    }
                    @match (text, by) {
                        (Some(text), Actor::Agent(_)) => (document::render(text)),
                        (Some(text), _) => p.text { (with_quotes(text.trim())) },
                        (None, _) => {}
                    }
                }
            }
        }
    }
}

/// A person's words as they typed them, with the lines that a comment quotes set apart.
fn with_quotes(text: &str) -> Markup {
    html! {
        @for line in text.split_inclusive('\n') {
            @match line.strip_prefix("> ") { Some(quoted) => samp { (quoted.trim_end()) }, None => (line) }
        }
    }
}
