//! Looks for words, phrases and figures in text.

use serde::Deserialize;

/// Something to look for that no list of words could name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mark {
    /// A quantity, date or time in digits. An item's own number, and an id such as `R2`, are not figures.
    Figure,
    /// A question mark.
    Question,
    /// The number of a success criterion of WCAG 2.2.
    WcagCriterion,
    /// A place in a file, such as `src/main.rs:12`.
    FileAndLine,
}

/// Each guideline of WCAG 2.2, with its first and last criterion. 4.1.1 was removed in that
/// version.
const WCAG: &[(&str, u8, u8)] = &[
    ("1.1", 1, 1),
    ("1.2", 1, 9),
    ("1.3", 1, 6),
    ("1.4", 1, 13),
    ("2.1", 1, 4),
    ("2.2", 1, 6),
    ("2.3", 1, 3),
    ("2.4", 1, 13),
    ("2.5", 1, 8),
    ("3.1", 1, 6),
    ("3.2", 1, 6),
    ("3.3", 1, 9),
    ("4.1", 2, 3),
];

/// A number after one of these words is a label, as in "step 2", and not a figure.
const NUMBERED: &[&str] = &[
    "ac",
    "criterion",
    "finding",
    "option",
    "req",
    "requirement",
    "scenario",
    "step",
    "story",
];

impl Mark {
    pub(super) fn is_in(self, text: &str) -> bool {
        match self {
            Self::Figure => text.lines().any(has_figure),
            Self::Question => text.contains('?'),
            Self::WcagCriterion => text
                .split(|c: char| !c.is_ascii_digit() && c != '.')
                .any(is_wcag_criterion),
            Self::FileAndLine => text.split_whitespace().any(is_file_and_line),
        }
    }
}

fn has_figure(line: &str) -> bool {
    let is_numbering = |word: &&str| {
        let number = word.trim_matches('*');
        let is_number = number
            .chars()
            .all(|c| c.is_ascii_digit() || matches!(c, '.' | ')'));
        !word.contains(char::is_alphanumeric) || (is_number && number.ends_with(['.', ')']))
    };
    let words = line
        .split_whitespace()
        .skip_while(is_numbering)
        .flat_map(|word| word.split(['=', '<', '>', '+', '≤']));
    let mut previous = "";
    for word in words {
        let word = word.trim_matches(|c: char| !c.is_alphanumeric());
        let is_label = NUMBERED
            .iter()
            .any(|noun| noun.eq_ignore_ascii_case(previous));
        if !is_label && word.starts_with(|c: char| c.is_ascii_digit()) {
            return true;
        }
        previous = word;
    }
    false
}

fn is_file_and_line(word: &str) -> bool {
    let place = word.split_once(':').or(word.split_once("#L"));
    place.is_some_and(|(file, line)| {
        file.contains(char::is_alphabetic) && line.starts_with(|c: char| c.is_ascii_digit())
    })
}

fn is_wcag_criterion(number: &str) -> bool {
    number
        .trim_matches('.')
        .rsplit_once('.')
        .is_some_and(|(guideline, criterion)| {
            let exists = |first, last| {
                criterion
                    .parse()
                    .is_ok_and(|criterion: u8| (first..=last).contains(&criterion))
            };
            WCAG.iter()
                .any(|(known, first, last)| *known == guideline && exists(*first, *last))
        })
}

/// Whether `said`, which came from [`words`], has `phrase` or its plural. A final `*` allows any
/// ending.
pub fn says(said: &str, phrase: &str) -> bool {
    let whole = words(phrase);
    let stem = whole.trim_end();
    if phrase.ends_with('*') {
        said.contains(stem)
    } else {
        said.contains(&whole) || said.contains(&format!("{stem}s "))
    }
}

/// Lower-case words with a space on each side, so that `contains` matches whole words.
pub fn words(text: &str) -> String {
    let text = text.to_lowercase().replace('&', " and ");
    let words = text
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty());
    words.fold(" ".to_owned(), |all, word| all + word + " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_86_criteria_of_wcag_2_2_are_citations() {
        let numbers = (0..6)
            .flat_map(|a| (0..9).flat_map(move |b| (0..20).map(move |c| format!("{a}.{b}.{c}"))));
        assert_eq!(
            numbers
                .filter(|number| Mark::WcagCriterion.is_in(number))
                .count(),
            86
        );
        for text in ["fails SC1.4.3.", "(2.5.8, AA)", "1.3.1/4.1.2"] {
            assert!(Mark::WcagCriterion.is_in(text), "{text}");
        }
        for text in [
            "WCAG 2.2 AA",
            "4.1.1 Parsing",
            "1.4.30",
            "11.4.3",
            "1.4.3.2",
        ] {
            assert!(!Mark::WcagCriterion.is_in(text), "{text}");
        }
    }

    #[test]
    fn a_number_that_only_names_an_item_is_no_figure() {
        for text in [
            "1. Fast",
            "- **AC-1** (R2.1): fast",
            "### 2.1. Fast",
            "Requirement 3: fast",
            "**4.** Fast",
        ] {
            assert!(!Mark::Figure.is_in(text), "{text}");
        }
        for text in [
            "1. Under 200ms",
            "p95<2s",
            "- 14:02 paged",
            "costs $0.40.",
            "- 99.9% of calls",
            "T+5",
        ] {
            assert!(Mark::Figure.is_in(text), "{text}");
        }
    }

    #[test]
    fn phrases_match_whole_words_unless_starred() {
        let said = words("**Owners:** escalated, on-call");
        assert_eq!(
            ["owner", "own", "escalat*", "on call"].map(|phrase| says(&said, phrase)),
            [true, false, true, true]
        );
    }
}
