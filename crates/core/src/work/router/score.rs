//! Scores each agent and capability from a task's terms.

use std::ops::Range;

use super::index::{Index, TermStats};
use super::lessons::Precedent;
use super::words::{LONGEST_PHRASE, Term, Word, code_in};
use crate::asset::{Agent, Asset};
use crate::text::headline;

/// The first word counts this much extra, and the extra halves by the word at `OPENING_WORDS`.
const OPENING_BONUS: f64 = 0.8;
const OPENING_WORDS: f64 = 8.0;
/// An opening verb or a file name decides a task this short. In a longer one it fades, since the
/// rest says more.
const TERSE_WORDS: f64 = 6.0;
/// The weight factor for a term inside a listed phrase: "sales pipeline" says little about build
/// pipelines.
const INSIDE_PHRASE: f64 = 0.25;
/// The weight factor for each earlier occurrence of the same term.
const REPEATED: f64 = 0.35;
/// A score below this is a stray word that an example happens to have, as in a text in another
/// language.
const LEAST_EVIDENCE: f64 = 1.25;
/// How fast confidence grows with the lead over the others.
const SHARPNESS: f64 = 1.6;
/// An agent's first capability is its default, and a stray word must not displace it.
const DEFAULT_LEAD: f64 = 0.4;
/// The boost from a nearly identical lesson, as a multiple of the highest score.
const LESSON_PULL: f64 = 2.6;
const WORDS_NAMED: usize = 4;
const NAMED_CHARS: usize = 40;

/// A term of the task that is in the index.
struct Hit {
    term: Term,
    /// Its words, by position.
    words: Range<usize>,
    span: Range<usize>,
    scale: f64,
    evidence: TermStats,
}

/// What one hit gave to each agent, and to each capability of each.
struct Vote {
    span: Range<usize>,
    agents: Vec<f64>,
    capabilities: Vec<Vec<f64>>,
}

pub struct Scores<'t> {
    text: &'t str,
    votes: Vec<Vote>,
    agents: Vec<f64>,
    capabilities: Vec<Vec<f64>>,
}

impl<'t> Scores<'t> {
    pub fn new(agents: &[Asset<Agent>], index: &Index, text: &'t str, words: &[Word]) -> Self {
        let sizes: Vec<usize> = agents
            .iter()
            .map(|agent| agent.spec.capabilities.len())
            .collect();
        let hits = hits(index, text, words);
        let vote = |(position, hit): (usize, &Hit)| {
            let weight = weight(hit, &hits[..position], &hits);
            let of_agent = |(agent, &size): (usize, &usize)| {
                scale_by_share(
                    (0..size)
                        .map(|one| hit.evidence.for_capability(agent, one))
                        .collect(),
                    weight,
                )
            };
            Vote {
                span: hit.span.clone(),
                agents: scale_by_share(
                    (0..sizes.len())
                        .map(|agent| hit.evidence.for_agent(agent))
                        .collect(),
                    weight,
                ),
                capabilities: sizes.iter().enumerate().map(of_agent).collect(),
            }
        };
        let mut votes: Vec<Vote> = hits.iter().enumerate().map(vote).collect();
        let mut agents: Vec<f64> = (0..sizes.len())
            .map(|agent| votes.iter().map(|vote| vote.agents[agent]).sum())
            .collect();
        if highest(&agents) < LEAST_EVIDENCE {
            votes.clear();
            agents.fill(0.0);
        }
        let of_agent = |(agent, &size): (usize, &usize)| {
            (0..size)
                .map(|one| {
                    votes
                        .iter()
                        .fold(lead(one), |sum, vote| sum + vote.capabilities[agent][one])
                })
                .collect()
        };
        let capabilities = sizes.iter().enumerate().map(of_agent).collect();
        Self {
            text,
            votes,
            agents,
            capabilities,
        }
    }

    /// Boosts the agent and capability of a correction. The boost grows with the highest score, so
    /// that it can change the result for a long task too.
    pub fn lean(&mut self, precedent: &Precedent) {
        let pull =
            |scores: &[f64]| LESSON_PULL * precedent.similarity.powi(3) * (highest(scores) + 3.0);
        self.agents[precedent.agent] += pull(&self.agents);
        if let Some(capability) = precedent.capability {
            let scores = &mut self.capabilities[precedent.agent];
            scores[capability] += pull(scores);
        }
    }

    /// How likely each agent is.
    pub fn agent_shares(&self) -> Vec<f64> {
        shares(&self.agents)
    }

    /// How likely `capability` is among those `offered`.
    pub fn capability_share(&self, agent: usize, capability: usize, offered: &[usize]) -> f64 {
        let scores: Vec<f64> = offered
            .iter()
            .map(|&one| self.capabilities[agent][one] - lead(one))
            .collect();
        offered
            .iter()
            .zip(shares(&scores))
            .find(|(one, _)| **one == capability)
            .map_or(0.0, |(_, share)| share)
    }

    /// Ties go to the first.
    pub fn best_capability(
        &self,
        agent: usize,
        offered: impl Iterator<Item = usize>,
    ) -> Option<usize> {
        let scores = &self.capabilities[agent];
        offered.min_by(|&a, &b| scores[b].total_cmp(&scores[a]))
    }

    /// Whether more than a stray word of the task points to the capability.
    pub fn points_to(&self, agent: usize, capability: usize) -> bool {
        self.capabilities[agent][capability] - lead(capability) >= LEAST_EVIDENCE
    }

    /// Whether the task's words point to a capability other than `capability`.
    pub fn prefers_another(&self, agent: usize, capability: usize) -> bool {
        let scores = &self.capabilities[agent];
        highest(scores) > scores[capability].max(DEFAULT_LEAD)
    }

    /// The words that contributed most to `agent`, or to that capability of it, as they were typed
    /// and in their order.
    pub fn deciding_words(&self, agent: usize, capability: Option<usize>) -> Vec<String> {
        let given = |vote: &Vote| {
            capability.map_or(vote.agents[agent], |one| vote.capabilities[agent][one])
        };
        let mut votes: Vec<&Vote> = self.votes.iter().filter(|vote| given(vote) > 0.0).collect();
        votes.sort_by(|a, b| given(b).total_cmp(&given(a)));
        let mut named: Vec<&Range<usize>> = Vec::new();
        for Vote { span, .. } in votes
            .iter()
            .take_while(|vote| given(vote) >= given(votes[0]) / 5.0)
        {
            let repeats = |other: &&Range<usize>| {
                (other.start < span.end && span.start < other.end)
                    || self.text[(*other).clone()].eq_ignore_ascii_case(&self.text[span.clone()])
            };
            if named.len() < WORDS_NAMED && !named.iter().any(repeats) {
                named.push(span);
            }
        }
        named.sort_by_key(|span| span.start);
        named
            .into_iter()
            .map(|span| headline(&self.text[span.clone()], NAMED_CHARS))
            .collect()
    }
}

fn hits(index: &Index, text: &str, words: &[Word]) -> Vec<Hit> {
    let terseness = (TERSE_WORDS / words.len() as f64).min(1.0);
    let mut hits = Vec::new();
    let mut look_up = |term, words, span, scale| {
        hits.extend(index.evidence(term).map(|evidence| Hit {
            term,
            words,
            span,
            scale,
            evidence,
        }));
    };
    for (first, opener) in words.iter().enumerate() {
        let mut term = opener.term;
        for (last, word) in words.iter().enumerate().skip(first).take(LONGEST_PHRASE) {
            if last > first {
                if word.starts_clause {
                    break;
                }
                term = term.then(word.term);
            }
            let span = opener.span.start..word.span.end;
            // Only an imperative counts as an opening verb: "Add a flag", but not "Adds polish".
            if first == 0 && !text[opener.span.clone()].ends_with('s') {
                look_up(
                    Term::OPENING.then(term),
                    0..last + 1,
                    span.clone(),
                    terseness,
                );
            }
            look_up(term, first..last + 1, span, 1.0);
        }
    }
    if let Some(span) = code_in(text) {
        let at = words.partition_point(|word| word.span.start < span.start);
        look_up(Term::CODE, at..at + 1, span, terseness.max(0.5));
    }
    // Drop common words unless they are listed: "put" has the stem of "putting", which an example
    // may contain.
    let is_common = |hit: &Hit| {
        hit.words.len() == 1
            && words
                .get(hit.words.start)
                .is_some_and(|word| !word.is_content)
    };
    hits.retain(|hit| hit.evidence.is_listed() || !is_common(hit));
    hits
}

/// How much a hit counts, given its position in the task.
fn weight(hit: &Hit, earlier: &[Hit], all: &[Hit]) -> f64 {
    let contains_hit = |other: &Hit| {
        other.words.start <= hit.words.start
            && hit.words.end <= other.words.end
            && other.words.len() > hit.words.len()
            && other.evidence.is_listed()
    };
    let inside = if all.iter().any(contains_hit) {
        INSIDE_PHRASE
    } else {
        1.0
    };
    let repeats = earlier
        .iter()
        .filter(|other| other.term == hit.term)
        .fold(1.0, |left, _| left * REPEATED);
    hit.scale
        * inside
        * repeats
        * (1.0 + OPENING_BONUS * OPENING_WORDS / (OPENING_WORDS + hit.words.start as f64))
}

/// Scales each strength by its share of them all, so that a term that many claim does little for
/// any.
fn scale_by_share(mut strengths: Vec<f64>, weight: f64) -> Vec<f64> {
    let total: f64 = strengths.iter().sum();
    for strength in strengths.iter_mut().filter(|strength| **strength > 0.0) {
        *strength *= weight * (*strength / total).sqrt();
    }
    strengths
}

/// A softmax that needs a wider lead when scores are high, since a long task has more stray words.
fn shares(scores: &[f64]) -> Vec<f64> {
    let top = highest(scores);
    let odds: Vec<f64> = scores
        .iter()
        .map(|score| (SHARPNESS * (score - top) / (top + 2.0).sqrt()).exp())
        .collect();
    let total: f64 = odds.iter().sum();
    odds.into_iter().map(|odds| odds / total).collect()
}

fn lead(capability: usize) -> f64 {
    if capability == 0 { DEFAULT_LEAD } else { 0.0 }
}

fn highest(scores: &[f64]) -> f64 {
    scores.iter().copied().fold(0.0, f64::max)
}
