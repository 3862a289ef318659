//! How strongly a term points to each agent and capability, from the table and the agents' own
//! files.

use std::collections::BTreeMap;

use super::table::Table;
use super::words::{LONGEST_PHRASE, Term, read, terms_of_prose};
use crate::asset::{Agent, Asset};
use crate::text::fold_name;

/// The weight of a keyword that is not in its agent's vocabulary.
const KEYWORD: f64 = 5.0;
/// The highest vocabulary weight that a term keeps once another agent has claimed it as its
/// subject.
const OVERRULED: u8 = 1;
/// The lowest vocabulary weight at which a term is specific to one field.
const DISTINCTIVE: u8 = 3;
/// The weights of words in descriptions and examples. `PROSE` applies if the owner has a
/// vocabulary. Without one, these words must replace it and get `PROSE_ALONE`, or
/// `PROSE_ALONE_GENERAL` if the built-in agents show that any field uses the word.
const PROSE: f64 = 1.0;
const PROSE_ALONE: f64 = 4.0;
const PROSE_ALONE_GENERAL: f64 = 1.5;
/// A name or a description counts as this many examples. This many uses also make a term an agent's
/// subject.
const SUBJECT_USES: u8 = 2;

/// An agent or one of its capabilities, by position.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Owner {
    agent: usize,
    capability: Option<usize>,
}

#[derive(Debug, Clone, Copy)]
struct Mention {
    owner: Owner,
    /// The vocabulary's weight, or 0.
    weight: u8,
    is_keyword: bool,
    /// Uses in the prose of an owner that has a vocabulary, and of one that has none.
    uses: u8,
    uses_alone: u8,
}

/// All that is known of one term.
pub struct TermStats {
    mentions: Vec<Mention>,
    /// The vocabulary's highest weight for it, before any overruling.
    top_weight: u8,
}

#[derive(Debug, Clone)]
pub struct Index<'a> {
    table: &'a Table<'a>,
    /// For each of the table's headings, its owner if that is still in the catalog.
    owners: Vec<Option<Owner>>,
    /// The terms that the agents' own files declare.
    declared: BTreeMap<Term, Vec<Mention>>,
}

impl<'a> Index<'a> {
    pub fn new(agents: &[Asset<Agent>], table: &'a Table<'a>) -> Self {
        let owners: Vec<_> = table
            .owners()
            .map(|(agent, capability)| find(agents, agent, capability))
            .collect();
        let declared = declared_by(agents, &owners);
        Self {
            table,
            owners,
            declared,
        }
    }

    /// Whether the capability has a built-in vocabulary.
    pub fn is_built_in(&self, agent: usize, capability: usize) -> bool {
        self.owners.contains(&Some(Owner {
            agent,
            capability: Some(capability),
        }))
    }

    pub fn evidence(&self, term: Term) -> Option<TermStats> {
        let built_in = self.table.rows(term).filter_map(|(heading, row)| {
            Some(Mention {
                weight: row.weight,
                uses: row.uses,
                ..Mention::blank((*self.owners.get(heading)?)?)
            })
        });
        let declared = self.declared.get(&term).into_iter().flatten().copied();
        let mut mentions: Vec<Mention> = built_in.chain(declared).collect();
        let top_weight = mentions.iter().map(|mention| mention.weight).max()?;
        let is_claimed_by = |agent| {
            let own = || {
                mentions
                    .iter()
                    .filter(|mention| mention.owner.agent == agent)
            };
            let uses = own().fold(0, |sum, mention| mention.uses_alone.saturating_add(sum));
            own().all(|mention| mention.weight == 0)
                && (own().any(|mention| mention.is_keyword)
                    || (top_weight >= DISTINCTIVE && uses >= SUBJECT_USES))
        };
        if mentions
            .iter()
            .any(|mention| is_claimed_by(mention.owner.agent))
        {
            for mention in &mut mentions {
                mention.weight = mention.weight.min(OVERRULED);
            }
        }
        Some(TermStats {
            mentions,
            top_weight,
        })
    }
}

impl Mention {
    fn blank(owner: Owner) -> Self {
        Self {
            owner,
            weight: 0,
            is_keyword: false,
            uses: 0,
            uses_alone: 0,
        }
    }
}

impl TermStats {
    /// Whether the term is in a vocabulary or a keyword list, and not only in prose.
    pub fn is_listed(&self) -> bool {
        self.mentions
            .iter()
            .any(|mention| mention.weight > 0 || mention.is_keyword)
    }

    pub fn for_agent(&self, agent: usize) -> f64 {
        self.strength(|owner| owner.agent == agent)
    }

    pub fn for_capability(&self, agent: usize, capability: usize) -> f64 {
        let wanted = Owner {
            agent,
            capability: Some(capability),
        };
        self.strength(|owner| owner == wanted)
    }

    fn strength(&self, counts: impl Fn(Owner) -> bool) -> f64 {
        let mut weight = 0;
        let mut is_keyword = false;
        let mut uses = 0.0;
        let mut uses_alone = 0.0;
        for mention in self.mentions.iter().filter(|mention| counts(mention.owner)) {
            weight = weight.max(mention.weight);
            is_keyword |= mention.is_keyword;
            uses += f64::from(mention.uses);
            uses_alone += f64::from(mention.uses_alone);
        }
        let listed = if weight == 0 && is_keyword {
            KEYWORD
        } else {
            f64::from(weight)
        };
        // Each further use adds less, so that many examples do not beat a few by number alone.
        let saturate = |uses: f64| 2.0 * uses / (uses + 2.0);
        listed + PROSE * saturate(uses) + self.prose_alone() * saturate(uses_alone)
    }

    fn prose_alone(&self) -> f64 {
        if self.top_weight >= DISTINCTIVE {
            // High enough that one example weighs as much as the vocabulary's entry.
            return PROSE_ALONE + f64::from(self.top_weight);
        }
        let mut users = self
            .mentions
            .iter()
            .filter(|mention| mention.weight > 0 || mention.uses > 0);
        let first = users.next().map(|mention| mention.owner.agent);
        if users.any(|mention| Some(mention.owner.agent) != first) {
            PROSE_ALONE_GENERAL
        } else {
            PROSE_ALONE
        }
    }
}

fn declared_by(agents: &[Asset<Agent>], owners: &[Option<Owner>]) -> BTreeMap<Term, Vec<Mention>> {
    let mut declared = BTreeMap::<Term, Vec<Mention>>::new();
    let mut declare =
        |owner, name: &str, description: &str, keywords: &[String], examples: &[String]| {
            let blank = Mention::blank(owner);
            for term in keywords.iter().filter_map(|keyword| keyword_term(keyword)) {
                declared.entry(term).or_default().push(Mention {
                    is_keyword: true,
                    ..blank
                });
            }
            let has_vocabulary = owners.contains(&Some(owner));
            let examples = examples.iter().map(|example| (example.as_str(), 1));
            for (text, uses) in examples.chain([(name, SUBJECT_USES), (description, SUBJECT_USES)])
            {
                let mention = if has_vocabulary {
                    Mention { uses, ..blank }
                } else {
                    Mention {
                        uses_alone: uses,
                        ..blank
                    }
                };
                for term in terms_of_prose(text) {
                    declared.entry(term).or_default().push(mention);
                }
            }
        };
    for (agent, Asset { name, spec }) in agents.iter().enumerate() {
        declare(
            Owner {
                agent,
                capability: None,
            },
            &short_name(name),
            &spec.description,
            &spec.keywords,
            &[],
        );
        for (position, one) in spec.capabilities.iter().enumerate() {
            let owner = Owner {
                agent,
                capability: Some(position),
            };
            declare(
                owner,
                &one.name,
                &one.activity.description,
                &one.keywords,
                &one.examples,
            );
        }
    }
    declared
}

/// A keyword of more than `LONGEST_PHRASE` words is matched by its first words.
fn keyword_term(keyword: &str) -> Option<Term> {
    read(keyword)
        .iter()
        .take(LONGEST_PHRASE)
        .map(|word| word.term)
        .reduce(Term::then)
}

fn find(agents: &[Asset<Agent>], agent: &str, capability: Option<&str>) -> Option<Owner> {
    let agent = position_of(agents, agent)?;
    let capability = match capability {
        Some(name) => Some(capability_of(&agents[agent], name)?),
        None => None,
    };
    Some(Owner { agent, capability })
}

/// Names match as they do when a workspace replaces a built-in agent: with or without `-agent`.
pub fn position_of(agents: &[Asset<Agent>], name: &str) -> Option<usize> {
    let exact = agents.iter().position(|agent| agent.name == name);
    exact.or_else(|| {
        agents
            .iter()
            .position(|agent| short_name(&agent.name) == short_name(name))
    })
}

pub fn capability_of(agent: &Asset<Agent>, name: &str) -> Option<usize> {
    let all = &agent.spec.capabilities;
    let exact = all.iter().position(|one| one.name == name);
    exact.or_else(|| {
        all.iter()
            .position(|one| fold_name(&one.name) == fold_name(name))
    })
}

fn short_name(agent: &str) -> String {
    fold_name(agent).trim_end_matches("_agent").to_owned()
}
