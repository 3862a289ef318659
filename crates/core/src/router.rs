//! Picks the specialist for a task, offline, from the keywords in the agents' own files.

use crate::artifact::ArtifactKind;
use crate::asset::{Agent, Asset, Capability};

/// How much of a task is read: the request comes first, and pasted logs would drown it.
const WORDS_READ: usize = 120;

/// One agent's best capability for a task.
#[derive(Debug, Clone)]
pub struct Candidate<'a> {
    pub agent: &'a Asset<Agent>,
    pub capability: &'a Capability,
    pub score: usize,
    /// The keywords that the task contains.
    pub matched: Vec<&'a str>,
}

impl Candidate<'_> {
    pub fn reason(&self) -> String {
        match self.matched.as_slice() {
            [] => "no keyword matched, so this is the default".to_owned(),
            words => format!("the task mentions \"{}\"", words.join("\", \"")),
        }
    }
}

/// Each agent's best capability for `text`, best first. Ties go to the one declared first.
/// Without a repository (`diffs` false), only capabilities that write documents are offered.
pub fn rank<'a>(agents: impl IntoIterator<Item = &'a Asset<Agent>>, text: &str, diffs: bool) -> Vec<Candidate<'a>> {
    let words = stems(text);
    let best_of = |agent: &'a Asset<Agent>| {
        let (shared_score, shared) = matches(&agent.spec.keywords, &words);
        let offered = agent.spec.capabilities.iter().filter(|c| diffs || c.produces == ArtifactKind::Document);
        let candidates = offered.map(|capability| {
            let (score, mut matched) = matches(&capability.keywords, &words);
            matched.extend(&shared);
            // A capability's keyword names the deliverable; an agent's only names the field.
            Candidate { agent, capability, score: 2 * score + shared_score, matched }
        });
        candidates.min_by_key(|candidate| std::cmp::Reverse(candidate.score))
    };
    let mut ranked: Vec<_> = agents.into_iter().filter_map(best_of).collect();
    ranked.sort_by_key(|candidate| std::cmp::Reverse(candidate.score));
    ranked
}

/// Whether the first of `ranked` is ahead of all the others.
pub fn is_confident(ranked: &[Candidate<'_>]) -> bool {
    match ranked {
        [first, second, ..] => first.score > second.score,
        _ => true,
    }
}

/// The keywords found in `words`, and their score: a point a word, and two more for opening the task.
fn matches<'a>(keywords: &'a [String], words: &[String]) -> (usize, Vec<&'a str>) {
    let mut score = 0;
    let mut matched = Vec::new();
    for keyword in keywords {
        let phrase = stems(keyword);
        if let Some(at) = words.windows(phrase.len().max(1)).position(|window| window == phrase) {
            score += phrase.len() + if at == 0 { 2 } else { 0 };
            matched.push(keyword.as_str());
        }
    }
    (score, matched)
}

fn stems(text: &str) -> Vec<String> {
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.take(WORDS_READ).map(|word| stem(&word.to_lowercase()).to_owned()).collect()
}

/// Enough of a stemmer that `fixes`, `fixed` and `fixing` meet `fix`.
fn stem(word: &str) -> &str {
    let long_enough = |stem: &&str| stem.len() >= 3;
    let strip = |suffix| word.strip_suffix(suffix).filter(long_enough);
    let word = ["ing", "ed", "es", "s"].into_iter().find_map(strip).unwrap_or(word);
    word.strip_suffix('e').filter(long_enough).unwrap_or(word)
}
