//! The rows of one file's table, unified or side by side.

use std::ops::Range;

use maud::{Markup, html};
use reeve_core::patch::{FileDiff, Line, LineKind};
use reeve_core::text::{count, reveal_invisible};

use super::Viewer;
use super::colours::{self, Spans};

/// The most lines of a file that are sent at a time.
const PAGE_LINES: usize = 1000;
/// The most that is shown of one line.
const LINE_BYTES: usize = 4000;
/// How many unchanged lines git puts after a change.
const TRAILING_CONTEXT: usize = 3;

/// Unchanged lines that the patch leaves out.
#[derive(Debug, Clone, Copy)]
pub(super) struct Gap {
    /// The numbers of its first line.
    pub old: u32,
    pub new: u32,
    /// `None` if it reaches to the end of the file.
    pub length: Option<u32>,
}

/// A line, with its text as HTML.
struct Shown<'a> {
    line: Line<'a>,
    code: Markup,
}

impl Viewer<'_> {
    pub(super) fn table(&self, rows: Markup) -> Markup {
        let is_split = self.request.wants_split_diffs();
        html! {
            table.diff.split[is_split] {
                colgroup { @for _ in 0..=u8::from(is_split) { col.gutter; col; } }
                tbody { (rows) }
            }
        }
    }

    /// One page of the file's lines, from the place `start` among them.
    pub(super) fn rows_from(&self, index: usize, file: &FileDiff<'_>, start: usize) -> Markup {
        let start = start.min(file.lines.len());
        let end = file.lines.len().min(start + PAGE_LINES);
        let mut next = file.lines[..start]
            .last()
            .map_or((1, 1), Line::next_numbers);
        let shown = shown_lines(file, &file.lines[start..end]);
        let is_header = |one: &Shown<'_>| one.line.kind == LineKind::Hunk;
        let mut rows = Vec::new();
        for hunk in shown.chunk_by(|a, b| !is_header(a) && !is_header(b)) {
            let first = hunk[0].line;
            rows.push(if first.kind == LineKind::Hunk {
                let length = first.new.saturating_sub(next.1);
                self.gap(
                    index,
                    file,
                    Gap {
                        old: next.0,
                        new: next.1,
                        length: Some(length),
                    },
                    first.text,
                )
            } else {
                self.lines(hunk)
            });
            next = hunk[hunk.len() - 1].line.next_numbers();
        }
        let trailing = file
            .lines
            .iter()
            .rev()
            .take_while(|line| line.kind == LineKind::Context)
            .count();
        html! {
            @for row in rows { (row) }
            @if end < file.lines.len() {
                @let address = self.address("lines", index, &[("start", end as u32)]);
                (self.wide_row(html! {
                    button type="button" data-load=(address) { "Show more" } (count(file.lines.len() - end, "line")) " to go"
                }))
            } @else if trailing >= TRAILING_CONTEXT {
                (self.gap(index, file, Gap { old: next.0, new: next.1, length: None }, ""))
            }
        }
    }

    /// Lines that the patch has left out.
    pub(super) fn context(&self, file: &FileDiff<'_>, lines: &[Line<'_>]) -> Markup {
        self.lines(&shown_lines(file, lines))
    }

    /// The row that stands for `gap`, with the `header` of the hunk after it.
    pub(super) fn gap(&self, index: usize, file: &FileDiff<'_>, gap: Gap, header: &str) -> Markup {
        // A viewer reads the record, and not the repository's files.
        let can_open = gap.length != Some(0)
            && file.has_context()
            && self.artifact.commits.is_some()
            && self.request.may_write();
        let mut place = vec![("old", gap.old), ("new", gap.new)];
        place.extend(gap.length.map(|length| ("length", length)));
        let label = match gap.length {
            Some(length) => count(length as usize, "unchanged line"),
            None => "The lines below".to_owned(),
        };
        html! {
            @if can_open {
                (self.wide_row(html! {
                    button type="button" data-load=(self.address("context", index, &place)) { "↕ " (label) }
                    (header.splitn(3, "@@").nth(2).unwrap_or_default())
                }))
            } @else if gap.length.is_some_and(|length| length > 0) { (self.wide_row(html! { (header) })) }
        }
    }

    fn wide_row(&self, content: Markup) -> Markup {
        html! { tr.hunk { td colspan=(if self.request.wants_split_diffs() { 4 } else { 2 }) { (content) } } }
    }

    fn lines(&self, lines: &[Shown<'_>]) -> Markup {
        if !self.request.wants_split_diffs() {
            return html! { @for one in lines { tr { (self.cells(Some(one), (true, true))) } } };
        }
        let is_changed = |one: &Shown<'_>| one.line.kind != LineKind::Context;
        html! {
            @for block in lines.chunk_by(|a, b| is_changed(a) && is_changed(b)) {
                @let (left, right) = sides(block);
                @for row in 0..left.len().max(right.len()) {
                    tr { (self.cells(left.get(row), (true, false))) (self.cells(right.get(row), (false, true))) }
                }
            }
        }
    }

    /// A line's numbers and its text. `(old, new)` says which numbers to show.
    fn cells(&self, shown: Option<&Shown<'_>>, (old, new): (bool, bool)) -> Markup {
        let Some(Shown { line, code }) = shown else {
            return html! { td.absent colspan="2" {} };
        };
        let (class, sign) = match line.kind {
            LineKind::Added => ("added", "+"),
            LineKind::Removed => ("removed", "−"),
            LineKind::Context => ("same", " "),
            LineKind::Hunk | LineKind::Remark => {
                return html! { td.aside colspan="2" { (line.text) } };
            }
        };
        let is_removed = line.kind == LineKind::Removed;
        let number = if is_removed { line.old } else { line.new };
        let numbers = html! {
            // The style sheet draws the old number, which is no part of a button's name.
            @if old { span.old data-number=[(line.kind != LineKind::Added).then_some(line.old)] {} }
            @if new { span.new { @if !is_removed { (line.new) } } }
            span.sign { (sign) }
        };
        html! {
            td class={ "number " (class) } {
                @if self.showing.comments && (new || is_removed) {
                    button.remark type="button" data-line=(number) data-removed[is_removed]
                        aria-label={ "Comment on " @if is_removed { "removed " } "line " (number) } { (numbers) }
                } @else { div { (numbers) } }
            }
            td class={ "code " (class) } { (code) }
        }
    }
}

/// What a block of lines has for the old version, and for the new. git puts removed lines first.
fn sides<'a, 'b>(block: &'a [Shown<'b>]) -> (&'a [Shown<'b>], &'a [Shown<'b>]) {
    if block[0].line.kind == LineKind::Context {
        return (block, block);
    }
    block.split_at(
        block
            .iter()
            .position(|one| one.line.kind == LineKind::Added)
            .unwrap_or(block.len()),
    )
}

fn shown_lines<'a>(file: &FileDiff<'_>, lines: &[Line<'a>]) -> Vec<Shown<'a>> {
    let shows_line_ends = file.line_end_change().is_some();
    let mut lines = lines.to_vec();
    for line in lines.iter_mut().filter(|_| !shows_line_ends) {
        line.text = line.text.strip_suffix('\r').unwrap_or(line.text);
    }
    let spans = tokio::task::block_in_place(|| colours::of(&file.path, &lines));
    let show = |((line, spans), other): ((&Line<'a>, Spans), Option<&str>)| {
        let changed = other
            .map(|other| changed_part(line.text, other))
            .unwrap_or_default();
        Shown {
            line: *line,
            code: code(line.text, &spans, changed),
        }
    };
    lines
        .iter()
        .zip(spans)
        .zip(counterparts(&lines))
        .map(show)
        .collect()
}

/// For each line, the line that it replaces or is replaced by. Lines are paired only where a block
/// of removed lines is followed by the same number of added lines.
fn counterparts<'a>(lines: &[Line<'a>]) -> Vec<Option<&'a str>> {
    let runs: Vec<&[Line<'a>]> = lines.chunk_by(|a, b| a.kind == b.kind).collect();
    let counterpart = |(index, run): (usize, &&[Line<'a>])| {
        let other = match run[0].kind {
            LineKind::Removed => runs
                .get(index + 1)
                .filter(|other| other[0].kind == LineKind::Added),
            LineKind::Added => runs[..index]
                .last()
                .filter(|other| other[0].kind == LineKind::Removed),
            _ => None,
        };
        let other = other.filter(|other| other.len() == run.len());
        (0..run.len()).map(move |row| other.map(|other| other[row].text))
    };
    runs.iter().enumerate().flat_map(counterpart).collect()
}

/// The part of `text` that differs from `other`, widened to whole words. Empty if they share nothing.
fn changed_part(text: &str, other: &str) -> Range<usize> {
    fn common_bytes(a: impl Iterator<Item = char>, b: impl Iterator<Item = char>) -> usize {
        a.zip(b)
            .take_while(|(a, b)| a == b)
            .map(|(same, _)| same.len_utf8())
            .sum()
    }
    let start = text[..common_bytes(text.chars(), other.chars())]
        .trim_end_matches(char::is_alphanumeric)
        .len();
    let suffix_bytes = common_bytes(text[start..].chars().rev(), other[start..].chars().rev());
    let tail = text[text.len() - suffix_bytes..].trim_start_matches(char::is_alphanumeric);
    if start == 0 && tail.is_empty() {
        0..0
    } else {
        start..text.len() - tail.len()
    }
}

/// `text` in its colours, with the part `changed` marked.
fn code(text: &str, spans: &Spans, changed: Range<usize>) -> Markup {
    let end = text.floor_char_boundary(LINE_BYTES);
    let coloured = |part: Range<usize>| {
        let mut cuts: Vec<usize> = spans
            .iter()
            .flat_map(|(span, _)| [span.start, span.end])
            .filter(|cut| part.contains(cut))
            .collect();
        cuts.insert(0, part.start);
        cuts.push(part.end);
        cuts.dedup();
        html! {
            @for piece in cuts.windows(2) {
                @match spans.iter().find(|(span, _)| span.contains(&piece[0])) {
                    Some((_, class)) => span class=(class) { (reveal_invisible(&text[piece[0]..piece[1]])) },
                    None => (reveal_invisible(&text[piece[0]..piece[1]])),
                }
            }
        }
    };
    let changed = changed.start.min(end)..changed.end.min(end);
    html! {
        (coloured(0..changed.start))
        @if !changed.is_empty() { mark { (coloured(changed.clone())) } }
        (coloured(changed.end..end))
        @if end < text.len() { " " span.badge.waiting { (text.len() - end) " more bytes are in the download" } }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_change_within_a_line_is_marked() {
        let marked =
            |text, other| code(text, &Spans::new(), changed_part(text, other)).into_string();
        assert_eq!(
            marked("café <b> thé", "café <i> thé"),
            "café &lt;<mark>b</mark>&gt; thé"
        );
        assert_eq!(
            marked("a tall tree", "a till tree"),
            "a <mark>tall</mark> tree"
        );
    }

    #[test]
    fn colours_go_on_through_a_mark_and_markup_stays_text() {
        let line = Line {
            kind: LineKind::Added,
            old: 1,
            new: 1,
            text: "let a = \"<é b>\";",
        };
        let spans = colours::of("src/a.ts", &[line]).remove(0);
        assert_eq!(
            code(
                line.text,
                &spans,
                changed_part(line.text, "let a = \"<é c>\";")
            )
            .into_string(),
            "<span class=\"keyword\">let</span> a = <span class=\"string\">&quot;&lt;é </span>\
             <mark><span class=\"string\">b</span></mark><span class=\"string\">&gt;&quot;</span>;"
        );
    }
}
