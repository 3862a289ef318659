//! A patch or a document, in colour.

use console::style;
use reeve_core::artifact::ArtifactKind;
use reeve_core::patch::{self, FileDiff};
use reeve_core::text::reveal_invisible;

use super::clean;
use crate::present::files;

/// The lines to show.
pub fn render(kind: ArtifactKind, content: &[u8]) -> Vec<String> {
    let text = String::from_utf8_lossy(content);
    match kind {
        ArtifactKind::Diff => patch(&text),
        ArtifactKind::Document => {
            let shown = |line: &str| {
                if line.starts_with('#') {
                    style(line).bold().to_string()
                } else {
                    line.to_owned()
                }
            };
            clean(&text).lines().map(shown).collect()
        }
    }
}

pub fn document(markdown: &str) -> String {
    render(ArtifactKind::Document, markdown.as_bytes()).join("\n")
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Header,
    Hunk,
    Binary,
}

fn patch(text: &str) -> Vec<String> {
    let mut files = patch::parse(text).into_iter();
    let mut part = Part::Header;
    let show = |line: &str| {
        let styled = match (part, line.chars().next()) {
            _ if line.starts_with("diff --git ") => {
                part = Part::Header;
                let explanation = files
                    .next()
                    .and_then(|file| explained(&file, line.ends_with('"')));
                return Some(style(line).bold().to_string() + &explanation.unwrap_or_default());
            }
            (Part::Binary, _) => return None,
            (Part::Header, _) if line == "GIT binary patch" => {
                part = Part::Binary;
                style("(binary content)").dim()
            }
            (_, Some('@')) => {
                part = Part::Hunk;
                style(line).cyan()
            }
            (Part::Header, _) => style(line).dim(),
            (Part::Hunk, Some('+')) => style(line).green(),
            (Part::Hunk, Some('-')) => style(line).red(),
            (Part::Hunk, _) => style(line),
        };
        Some(styled.to_string())
    };
    clean(&reveal_invisible(text))
        .lines()
        .filter_map(show)
        .collect()
}

/// A further line for a file whose name git has quoted, or whose lines do not show all of its change.
fn explained(file: &FileDiff<'_>, is_quoted: bool) -> Option<String> {
    let remarks = files::remarks(file);
    if remarks.is_empty() && !is_quoted {
        return None;
    }
    let name = file.path.replace('\n', "\\n");
    let line = [vec![name], remarks].concat().join("; ");
    Some(format!("\n{}", style(clean(&format!("({line})"))).yellow()))
}
