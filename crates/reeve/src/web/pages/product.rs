//! A result: a change or a document, and what its agent says of it.

use maud::{Markup, html};
use reeve_core::artifact::{Artifact, ArtifactKind};
use reeve_core::text::head;
use reeve_engine::report::review::Revision;

use super::diff::{Showing, Viewer};
use super::document;
use crate::present::card::shown;
use crate::present::words;
use crate::web::request::RequestContext;

/// A page shows at most this much of a document.
const SHOWN_BYTES: usize = 512 << 10;

pub struct Product<'a> {
    pub artifact: &'a Artifact,
    pub content: &'a [u8],
    /// If it is set, what differs from the earlier version comes first.
    pub revision: Option<&'a Revision>,
    pub takes_comments: bool,
}

impl Product<'_> {
    pub fn render(&self, request: &RequestContext) -> Markup {
        let artifact = self.artifact;
        if artifact.pruned {
            return html! { p.aside { "This " (artifact.kind) " was removed to free space." } };
        }
        let difference = self.revision.and_then(|revision| {
            Some((
                revision.judged.artifact_id.as_ref()?,
                revision.patch.as_ref()?,
            ))
        });
        html! {
            @if let Some(reason) = artifact.reason.as_ref().filter(|reason| !reason.trim().is_empty()) {
                .said { small { "The agent says" } (document::render(&head(reason, SHOWN_BYTES))) }
            }
            @if let Some(revision) = self.revision {
                p.notice.busy #revised { strong { "Revised. " } span.sentence { (shown(revision)) "." } }
            }
            @match difference {
                Some((earlier, patch)) if !patch.is_empty() => {
                    (self.viewer(request, Some(earlier.to_string())).render(patch, true))
                    details data-key="whole" { summary { "The whole result" } (self.whole(request, false)) }
                }
                _ => (self.whole(request, true)),
            }
            p.aside { a href=(self.download(request)) { "Download " (words::file_name(artifact)) } }
        }
    }

    fn download(&self, request: &RequestContext) -> String {
        request.link(format!("artifacts/{}", self.artifact.id))
    }

    fn viewer<'a>(&'a self, request: &'a RequestContext, since: Option<String>) -> Viewer<'a> {
        Viewer {
            request,
            artifact: self.artifact,
            showing: Showing {
                since,
                comments: self.takes_comments,
            },
        }
    }

    fn whole(&self, request: &RequestContext, is_in_sight: bool) -> Markup {
        let text = String::from_utf8_lossy(self.content);
        if self.artifact.kind == ArtifactKind::Diff {
            return self.viewer(request, None).render(&text, is_in_sight);
        }
        let start = &text[..text.floor_char_boundary(SHOWN_BYTES)];
        html! {
            @if start.len() < text.len() {
                p.notice.waiting {
                    "Only the first 512 KiB are shown. " a href=(self.download(request)) { "Download all of it" } " before you decide."
                }
            }
            .sheet data-key={ (self.artifact.id) "-" (self.takes_comments) } data-keep {
                @if self.takes_comments { (document::render_for_comments(start)) } @else { (document::render(start)) }
            }
        }
    }
}
