//! Picks the specialist for a task, offline, and says why and how sure it is.

mod form;
mod index;
mod lessons;
mod score;
mod table;
mod words;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::form::Form;
use self::index::Index;
use self::lessons::{Lessons, Precedent};
use self::score::Scores;
pub use self::table::Table;
use crate::artifact::ArtifactKind;
use crate::asset::{Agent, Asset};
use crate::destination;
use crate::text::headline;

/// The capability that answers a question with no template.
const PLAIN_ANSWER: &str = "plain_answer";
const CODE_REVIEW: &str = "code_review";
/// The least confidence at which a route may be taken without asking.
const CONFIDENT: f64 = 0.75;
/// The confidence in a task that the operator has already routed.
const TAUGHT: f64 = 0.99;
const ALTERNATIVES: usize = 3;
/// How much of a corrected task a reason quotes.
const QUOTED_CHARS: usize = 48;

/// An operator's correction.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Lesson {
    pub text: String,
    pub agent: String,
    pub capability: String,
}

/// What a route may choose from.
#[derive(Debug, Clone, Copy, Default)]
pub struct Candidates<'a> {
    /// An agent's exact name: only its capability is chosen, and the confidence is in that choice.
    pub agent: Option<&'a str>,
    /// Offer only capabilities that produce documents. Ignored if that would leave none.
    pub documents_only: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Route {
    pub agent: String,
    pub capability: String,
    /// From 0 to 1, to two decimals.
    pub confidence: f64,
    pub confident: bool,
    pub reason: String,
    /// The next best other agents, best first.
    pub alternatives: Vec<Alternative>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Alternative {
    pub agent: String,
    pub capability: String,
    pub confidence: f64,
}

#[derive(Debug, Clone)]
pub struct Router<'a> {
    agents: &'a [Asset<Agent>],
    index: Index<'a>,
    lessons: Lessons,
}

/// An agent's best capability for a task, both by position.
struct Candidate {
    agent: usize,
    capability: usize,
    confidence: f64,
}

impl<'a> Router<'a> {
    /// The first of `agents` is the default, and `lessons` are oldest first.
    ///
    /// # Panics
    /// If there is no agent.
    pub fn new(agents: &'a [Asset<Agent>], table: &'a Table<'a>, lessons: &[Lesson]) -> Self {
        assert!(!agents.is_empty(), "a router needs an agent");
        Self {
            agents,
            index: Index::new(agents, table),
            lessons: Lessons::new(agents, lessons),
        }
    }

    pub fn route(&self, text: &str, among: Candidates<'_>) -> Route {
        // The path that a document is to be saved at would count as code.
        let text = &match destination::request_in(text) {
            Some((request, _)) if request.start > 0 => {
                [&text[..request.start], &text[request.end..]].concat()
            }
            _ => text.to_owned(),
        };
        let only = among
            .agent
            .and_then(|name| self.agents.iter().position(|agent| agent.name == name));
        let offered = self.offered(only, among.documents_only);
        let words = words::read(text);
        let mut scores = Scores::new(self.agents, &self.index, text, &words);
        let is_offered = |agent: usize, capability: Option<usize>| {
            capability.map_or(!offered[agent].is_empty(), |capability| {
                offered[agent].contains(&capability)
            })
        };
        let precedent = self.lessons.nearest(text, &words, is_offered);
        if let Some(precedent) = &precedent {
            scores.lean(precedent);
        }
        let mut ranked = rank(&scores, &offered, only, precedent.as_ref());
        let mut reason = reason(&scores, &ranked[0], only.is_some(), precedent.as_ref());
        if precedent.is_none()
            && let Some((fitting, why)) =
                self.fit_to_form(form::of(text, &words), &ranked[0], &scores, &offered)
        {
            ranked.retain(|other| other.agent != fitting.agent);
            ranked.insert(0, fitting);
            reason = format!("{reason}, and {why}");
        }
        let best = &ranked[0];
        let Alternative {
            agent,
            capability,
            confidence,
        } = self.name(best);
        Route {
            agent,
            capability,
            confidence,
            confident: confidence >= CONFIDENT,
            reason,
            alternatives: ranked[1..]
                .iter()
                .take(ALTERNATIVES)
                .map(|other| self.name(other))
                .collect(),
        }
    }

    /// The candidate to take in place of `best`, if that makes the wrong kind of result, and why.
    fn fit_to_form(
        &self,
        form: Form,
        best: &Candidate,
        scores: &Scores,
        offered: &[Vec<usize>],
    ) -> Option<(Candidate, &'static str)> {
        let capability = |agent: usize, one: usize| &self.agents[agent].spec.capabilities[one];
        let diffs = |agent: usize| {
            let all = offered[agent].iter().copied();
            all.filter(move |one| capability(agent, *one).produces == ArtifactKind::Diff)
        };
        let is_diff = diffs(best.agent).any(|one| one == best.capability);
        let is_guess = !scores.points_to(best.agent, best.capability);
        let called = |name: &str| {
            let mut all = offered[best.agent].iter().copied();
            let capability = all.find(|one| capability(best.agent, *one).name == name)?;
            Some(Candidate {
                capability,
                ..*best
            })
        };
        match form {
            Form::Edit { has_place }
                if !is_diff && self.index.is_built_in(best.agent, best.capability) =>
            {
                let own = scores.best_capability(best.agent, diffs(best.agent));
                let fitting =
                    match own.filter(|one| scores.points_to(best.agent, *one) && best.agent != 0) {
                        Some(capability) => Candidate {
                            capability,
                            ..*best
                        },
                        None if has_place && best.agent != 0 => Candidate {
                            agent: 0,
                            capability: diffs(0).next()?,
                            confidence: best.confidence.max(CONFIDENT),
                        },
                        None => return None,
                    };
                Some((fitting, "it asks for a change"))
            }
            Form::EditOfFile if !is_diff && best.agent == 0 => Some((
                Candidate {
                    capability: diffs(0).next()?,
                    ..*best
                },
                "it asks for a change",
            )),
            Form::Review if is_diff => Some((called(CODE_REVIEW)?, "it asks for a review")),
            Form::Question if is_diff || is_guess => {
                Some((called(PLAIN_ANSWER)?, "it is a question"))
            }
            // Its own capability is not on offer, and another's template would not fit.
            _ if is_guess && !is_diff && !offered[best.agent].contains(&0) => {
                Some((called(PLAIN_ANSWER)?, "no kind of document fits it"))
            }
            _ => None,
        }
    }

    /// For each agent, the capabilities that may be chosen.
    fn offered(&self, only: Option<usize>, documents_only: bool) -> Vec<Vec<usize>> {
        let of = |(position, agent): (usize, &Asset<Agent>)| {
            if only.is_some_and(|only| only != position) {
                return Vec::new();
            }
            let all = &agent.spec.capabilities;
            (0..all.len())
                .filter(|&one| !documents_only || all[one].produces == ArtifactKind::Document)
                .collect()
        };
        let offered: Vec<Vec<usize>> = self.agents.iter().enumerate().map(of).collect();
        if documents_only && offered.iter().all(Vec::is_empty) {
            self.offered(only, false)
        } else {
            offered
        }
    }

    fn name(&self, candidate: &Candidate) -> Alternative {
        let agent = &self.agents[candidate.agent];
        Alternative {
            agent: agent.name.clone(),
            capability: agent.spec.capabilities[candidate.capability].name.clone(),
            confidence: (candidate.confidence * 100.0).round() / 100.0,
        }
    }
}

/// Each agent that has something on offer, best first. Ties go to the one declared first.
fn rank(
    scores: &Scores,
    offered: &[Vec<usize>],
    only: Option<usize>,
    precedent: Option<&Precedent>,
) -> Vec<Candidate> {
    let shares = scores.agent_shares();
    let candidate = |(agent, offered): (usize, &Vec<usize>)| {
        let favourite = scores.best_capability(agent, offered.iter().copied())?;
        let mut capability = favourite;
        let mut confidence = match only {
            Some(_) => scores.capability_share(agent, capability, offered),
            // The agent fits, but the capability that the task asks for is not on offer.
            None if scores.prefers_another(agent, capability) => shares[agent] / 2.0,
            None => shares[agent],
        };
        match precedent.filter(|precedent| precedent.is_same) {
            Some(same) if same.agent == agent => {
                capability = same.capability.unwrap_or(favourite);
                confidence = TAUGHT;
            }
            Some(_) => confidence *= 1.0 - TAUGHT,
            None => {}
        }
        Some(Candidate {
            agent,
            capability,
            confidence,
        })
    };
    let mut ranked: Vec<Candidate> = offered.iter().enumerate().filter_map(candidate).collect();
    ranked.sort_by(|a, b| b.confidence.total_cmp(&a.confidence));
    ranked
}

fn reason(
    scores: &Scores,
    best: &Candidate,
    capability_only: bool,
    precedent: Option<&Precedent>,
) -> String {
    let followed = |precedent: &&Precedent| {
        precedent.agent == best.agent
            && precedent
                .capability
                .is_none_or(|taught| taught == best.capability)
    };
    match precedent.filter(followed) {
        Some(precedent) if precedent.is_same => {
            "you corrected the same task to this agent".to_owned()
        }
        Some(precedent) => format!(
            "it is like \"{}\", which you corrected",
            headline(precedent.text, QUOTED_CHARS)
        ),
        None => match scores
            .deciding_words(best.agent, capability_only.then_some(best.capability))
            .as_slice()
        {
            [] => "no word of the task points to a choice, so this is the default".to_owned(),
            words => format!("the task mentions \"{}\"", words.join("\", \"")),
        },
    }
}
