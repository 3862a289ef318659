//! A patch, as a list of files that fold. A small patch comes whole with its page. Of a large one
//! the script fetches each file when it is wanted.

mod colours;
pub mod parts;
mod rows;

use maud::{Markup, html};
use reeve_core::artifact::Artifact;
use reeve_core::patch::{self, FileDiff, LineKind};
use reeve_core::text::count;
use serde::{Deserialize, Serialize};

use crate::present::files::remarks;
use crate::web::request::RequestContext;

/// The most lines that come with a page.
const INLINE_LINES: usize = 600;
/// With more files than this, all start folded.
const MAX_UNFOLDED: usize = 30;

/// Which of an artifact's patches is shown, and how. The address of each part repeats it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Showing {
    /// An earlier artifact, to show only what differs from that.
    pub since: Option<String>,
    /// Whether the reader can comment on a line.
    #[serde(default)]
    pub comments: bool,
}

pub struct Viewer<'a> {
    pub request: &'a RequestContext,
    pub artifact: &'a Artifact,
    pub showing: Showing,
}

impl Viewer<'_> {
    /// With `is_wanted`, the first files come with their lines.
    pub fn render(&self, patch: &str, is_wanted: bool) -> Markup {
        let is_split = self.request.wants_split_diffs();
        let Showing { since, comments } = &self.showing;
        let key = format!(
            "{}-{}-{comments}-{is_split}",
            self.artifact.id,
            since.as_deref().unwrap_or("whole")
        );
        html! {
            .changes data-key=(key) data-keep data-task=(self.artifact.task_id) {
                @if !self.request.has_part(&key) { (self.files(&patch::parse(patch), is_wanted)) }
            }
        }
    }

    fn files(&self, files: &[FileDiff<'_>], is_wanted: bool) -> Markup {
        let (added, removed) = patch::totals(files);
        let is_split = self.request.wants_split_diffs();
        let starts_open = |file: &FileDiff<'_>| files.len() <= MAX_UNFOLDED && !file.is_generated();
        let mut room = if is_wanted { INLINE_LINES } else { 0 };
        let mut is_inline = |file: &FileDiff<'_>| {
            let fits = starts_open(file) && file.lines.len() <= room;
            room -= if fits { file.lines.len() } else { 0 };
            fits
        };
        html! {
            .toolbar {
                strong { (count(files.len(), "file")) } (totals(added, removed))
                span.aside.viewed-count {}
                .actions {
                    @if files.len() > 1 { button type="button" data-folds { "Fold all" } }
                    button.layout type="button" data-layout=(if is_split { "unified" } else { "split" }) {
                        @if is_split { "Unified" } @else { "Side by side" }
                    }
                }
            }
            // Folded files are their own list.
            @if (2..=MAX_UNFOLDED).contains(&files.len()) {
                details.listing open[files.len() > 3] {
                    summary { "The list of files" }
                    ul { @for (index, file) in files.iter().enumerate() {
                        li { a href={ "#" (self.anchor(index)) } { code { (file.path) } } (totals_of(file)) }
                    } }
                }
            }
            @if self.showing.comments && !files.is_empty() { small { "To comment on a line, press its number." } }
            @for (index, file) in files.iter().enumerate() {
                .file id=(self.anchor(index)) data-path=(file.path) data-blobs=(file.blobs) {
                    details open[starts_open(file)] {
                        summary { code { (file.path) } small { (notes(file).join(" · ")) } (totals_of(file)) }
                        @if is_inline(file) { (self.body(index, file)) } @else {
                            .pending data-load=(self.address("lines", index, &[])) { "Loading…" }
                        }
                    }
                    label.check.viewed { input type="checkbox" aria-label={ "Viewed " (file.path) }; "Viewed" }
                }
            }
        }
    }

    fn anchor(&self, index: usize) -> String {
        let patch = if self.showing.since.is_some() {
            "revised"
        } else {
            "file"
        };
        format!("{patch}-{index}")
    }

    /// The address of a `part` of the file at `index`.
    fn address(&self, part: &str, index: usize, more: &[(&str, u32)]) -> String {
        let showing = serde_urlencoded::to_string(&self.showing).unwrap_or_default();
        let more: String = more
            .iter()
            .map(|(name, value)| format!("&{name}={value}"))
            .collect();
        self.request.link(format!(
            "artifacts/{}/{part}?file={index}&{showing}{more}",
            self.artifact.id
        ))
    }

    /// A file's pictures, and its first lines.
    fn body(&self, index: usize, file: &FileDiff<'_>) -> Markup {
        let is_image = parts::image_type(&file.path).is_some() && self.artifact.commits.is_some();
        let has_before = !file.is_new && self.showing.since.is_none();
        let picture = |caption: &str, is_before: bool| {
            let address = self.address("image", index, &[("before", is_before.into())]);
            html! { figure { img src=(address) alt={ (file.path) ", " (caption) } loading="lazy"; figcaption.sentence { (caption) } } }
        };
        html! {
            .body {
                @if is_image {
                    .pictures {
                        @if has_before { (picture("before", true)) }
                        @if !file.is_deleted { (picture("after", false)) }
                    }
                }
                @if !file.lines.is_empty() { (self.table(self.rows_from(index, file, 0))) }
                @else if !file.binary.is_empty() { @if !is_image { p.aside { "A binary file is not shown." } } }
                @else if file.is_new || file.is_deleted { p.aside { "The file is empty." } }
                @else { p.aside { "Its content is unchanged." } }
            }
        }
    }
}

fn notes(file: &FileDiff<'_>) -> Vec<String> {
    let states = [
        (file.is_new, "new"),
        (file.is_deleted, "deleted"),
        (file.is_generated(), "generated"),
    ];
    let states = states
        .into_iter()
        .filter(|(holds, _)| *holds)
        .map(|(_, state)| state.to_owned());
    let renamed = file
        .renamed_from
        .iter()
        .map(|path| format!("renamed from {path}"));
    states.chain(renamed).chain(remarks(file)).collect()
}

fn totals_of(file: &FileDiff<'_>) -> Markup {
    html! { @if !file.lines.is_empty() { (totals(file.count(LineKind::Added), file.count(LineKind::Removed))) } }
}

fn totals(added: usize, removed: usize) -> Markup {
    html! { span.totals { span.plus { "+" (added) } " " span.minus { "−" (removed) } } }
}
