//! Syntax colours for the lines of a patch.

use std::ops::Range;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use reeve_core::patch::{Line, LineKind};
use syntect::easy::ScopeRangeIterator;
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxSet};

/// A longer line is seldom written by hand, and can take a grammar very long.
const MAX_LINE_BYTES: usize = 500;
/// The lines that are not reached in this time stay plain.
const TIME_LIMIT: Duration = Duration::from_secs(1);

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_newlines);

/// Each scope, with its class in the style sheet. The first that fits counts.
static CLASSES: LazyLock<Vec<(Scope, &str)>> = LazyLock::new(|| {
    let classes = [
        ("comment", "comment"),
        ("string", "string"),
        ("constant", "constant"),
        ("keyword.operator", ""),
        ("keyword", "keyword"),
        ("storage", "keyword"),
        ("entity", "name"),
        ("support.function", "name"),
        ("variable.function", "name"),
        ("support", "constant"),
        ("markup.heading", "name"),
    ];
    classes
        .into_iter()
        .filter_map(|(scope, class)| Some((Scope::new(scope).ok()?, class)))
        .collect()
});

/// The coloured parts of one line, in order.
pub type Spans = Vec<(Range<usize>, &'static str)>;

#[derive(Clone)]
struct Reader {
    state: ParseState,
    scopes: ScopeStack,
}

impl Reader {
    fn read(&mut self, text: &str) -> Option<Spans> {
        let line = format!("{text}\n");
        let changes = self.state.parse_line(&line, &SYNTAXES).ok()?;
        let mut spans = Spans::new();
        for (range, change) in ScopeRangeIterator::new(&changes, &line) {
            self.scopes.apply(change).ok()?;
            let class_of = |scope: &Scope| {
                CLASSES
                    .iter()
                    .find(|(prefix, _)| prefix.is_prefix_of(*scope))
            };
            let class = self
                .scopes
                .as_slice()
                .iter()
                .rev()
                .find_map(class_of)
                .map_or("", |(_, class)| class);
            let range = range.start..range.end.min(text.len());
            match spans.last_mut() {
                _ if class.is_empty() || range.is_empty() => {}
                Some((last, same)) if *same == class && last.end == range.start => {
                    last.end = range.end
                }
                _ => spans.push((range, class)),
            }
        }
        Some(spans)
    }
}

/// The spans of each of `lines`, in the language that `path` suggests.
pub fn of(path: &str, lines: &[Line<'_>]) -> Vec<Spans> {
    let name = path.rsplit('/').next().unwrap_or(path);
    let extension = name.rsplit('.').next().unwrap_or(name);
    let syntax = [name, extension]
        .into_iter()
        .find_map(|word| SYNTAXES.find_syntax_by_extension(word));
    let Some(syntax) = syntax else {
        return vec![Spans::new(); lines.len()];
    };
    let began = Instant::now();
    let at_start = Reader {
        state: ParseState::new(syntax),
        scopes: ScopeStack::new(),
    };
    let mut reader = at_start.clone();
    // Removed lines are no part of the new version, so they are read on the side.
    let mut aside: Option<Reader> = None;
    let spans = |line: &Line<'_>| {
        let chosen = match line.kind {
            LineKind::Hunk => {
                (reader, aside) = (at_start.clone(), None);
                return None;
            }
            LineKind::Remark => return None,
            _ if line.text.len() > MAX_LINE_BYTES || began.elapsed() > TIME_LIMIT => return None,
            LineKind::Removed => aside.get_or_insert_with(|| reader.clone()),
            LineKind::Added | LineKind::Context => {
                aside = None;
                &mut reader
            }
        };
        chosen.read(line.text)
    };
    lines
        .iter()
        .map(spans)
        .map(Option::unwrap_or_default)
        .collect()
}
