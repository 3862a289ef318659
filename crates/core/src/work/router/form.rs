//! Tells from a task's wording whether it asks for a change or for an answer. The vocabulary cannot,
//! since "the headline" is the subject of both "suggest a headline" and "change the headline on the page".

use super::words::{Term, Word, code_in};

const EDITS: &str = "add adjust apply change correct delete edit fix increase make move reduce remove rename replace set swap update";
/// Where a change is made in a product.
const PLACES: &str = "app banner button css footer form header homepage html menu modal navbar page readme screen sidebar site \
    stylesheet template website";
const PREPOSITIONS: &str = "at from in of on to";
/// How many words may lie between a preposition and its place.
const REACH: usize = 3;
/// Files that people name without an extension.
const FILES: &str = "changelog readme";
/// These open a question only in a task that has a question mark.
const AUXILIARIES: &str = "are did do does has is should was";
const ASKING: &[&str] = &[
    "can you explain",
    "can you tell",
    "could you explain",
    "could you tell",
    "tell me",
];
const REVIEWING: &[&str] = &["look over", "review"];
const QUESTIONS: &str = "explain how what when where which who why";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// It opens with an order to edit something, and says where in the product if `has_place`.
    Edit {
        has_place: bool,
    },
    /// It opens with an order to edit the changelog or the README.
    EditOfFile,
    /// It opens with an order to review something, and orders no edit afterwards.
    Review,

    /// It opens as a question, and orders no edit afterwards.
    Question,
    Other,
}

fn is_among(word: &Word, list: &str) -> bool {
    list.split(' ')
        .any(|one| Term::phrase(one) == Some(word.term))
}

pub fn of(text: &str, words: &[Word]) -> Form {
    let Some(first) = words.first() else {
        return Form::Other;
    };
    // Only an imperative counts: "Update the page", but not "Updates to the page".
    let is_order = |word: &Word| {
        let typed = text[word.span.clone()].to_lowercase();
        EDITS.split(' ').any(|edit| edit == typed)
    };
    if is_order(first) {
        if words.get(1).is_some_and(|word| is_among(word, FILES)) {
            return Form::EditOfFile;
        }
        let leads_to_place = |at: usize| {
            is_among(&words[at], PREPOSITIONS)
                && words[at + 1..]
                    .iter()
                    .take(REACH)
                    .any(|word| is_among(word, PLACES))
        };
        let has_place = code_in(text).is_some() || (0..words.len()).any(leads_to_place);
        return Form::Edit { has_place };
    }
    let orders_later = words.windows(2).any(|pair| {
        (pair[1].starts_clause || is_among(&pair[0], "and then")) && is_order(&pair[1])
    });
    let opens_with = |phrases: &[&str]| {
        let opening = |count: usize| {
            words
                .iter()
                .take(count)
                .map(|word| word.term)
                .reduce(Term::then)
        };
        phrases
            .iter()
            .any(|phrase| Term::phrase(phrase) == opening(phrase.split(' ').count()))
    };
    if orders_later {
        Form::Other
    } else if is_among(first, QUESTIONS)
        || opens_with(ASKING)
        || (is_among(first, AUXILIARIES) && text.contains('?'))
    {
        Form::Question
    } else if opens_with(REVIEWING) {
        Form::Review
    } else {
        Form::Other
    }
}
