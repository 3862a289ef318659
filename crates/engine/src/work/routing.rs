//! Selects a task's specialist: the operator's choice, else the offline router's, else the
//! orchestrator's.

use std::cell::OnceCell;

use reeve_core::artifact::ArtifactKind;
use reeve_core::id::RunId;
use reeve_core::profile::UNRESTRICTED;
use reeve_core::receipt::Receipt;
use reeve_core::router::{Candidates, Lesson, Route, Router};
use reeve_core::task::{Kind, Purpose, Task, validate_text};
use reeve_core::text::{fold_name, headline};
use reeve_store::Tx;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::context::catalog::Catalog;
use crate::context::knowledge::Knowledge;
use crate::{Context, Result};

/// How many characters of a task are kept in a lesson or shown to the orchestrator.
const GIST_CHARS: usize = 1000;
pub(crate) const ORCHESTRATOR_REASON: &str = "the router was unsure, and the orchestrator chose it";

/// The orchestrator's answer for one task.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Pick {
    pub agent: String,
    pub capability: String,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Routed {
    #[serde(flatten)]
    pub route: Route,
    /// The orchestrator's run, if the orchestrator chose. `confidence` is still the offline
    /// router's.
    pub run_id: Option<RunId>,
}

/// The offline part of selection.
pub(crate) struct Selector<'a> {
    catalog: &'a Catalog,
    lessons: &'a [Lesson],
    /// Built only if the operator has left something to choose.
    router: OnceCell<Router<'a>>,
}

impl<'a> Selector<'a> {
    pub fn new(catalog: &'a Catalog, lessons: &'a [Lesson]) -> Self {
        Self {
            catalog,
            lessons,
            router: OnceCell::new(),
        }
    }

    fn route(&self, text: &str, among: Candidates<'_>) -> Route {
        self.router
            .get_or_init(|| self.catalog.router(self.lessons))
            .route(text, among)
    }

    /// The route of `task`, among the capabilities of `agent` if one is named.
    pub fn route_of(&self, task: &Task, agent: Option<&str>) -> Route {
        let route = self.route(
            &task.description,
            Candidates {
                agent,
                documents_only: task.options.save.is_some(),
            },
        );
        // Without a base commit, only documents are possible. But a task that clearly asks for a
        // diff keeps that route, so that it fails with an explanation instead of producing a
        // document.
        if task.base_commit.is_some() || (route.confident && agent.is_none()) {
            return route;
        }
        self.route(
            &task.description,
            Candidates {
                agent,
                documents_only: true,
            },
        )
    }

    /// Gives `task` its agent and capability, and the reason for them.
    pub fn assign(
        &self,
        task: &mut Task,
        agent: Option<&str>,
        capability: Option<&str>,
    ) -> Result<()> {
        let mut is_sure = true;
        match (agent, capability) {
            (_, Some(name)) => {
                let (agent, capability) = self.catalog.capability(agent, name)?;
                task.agent = agent.name.clone();
                task.capability = capability.name.clone();
                task.routing = "the operator chose it".to_owned();
            }
            (Some(name), None) => {
                let route = self.route_of(task, Some(&self.catalog.agent(name)?.name));
                task.agent = route.agent;
                task.capability = route.capability;
                task.routing = "the operator chose the agent".to_owned();
            }
            (None, None) if task.kind != Kind::Task => {
                let (agent, capability) = self.catalog.dispatcher()?;
                task.agent = agent.name.clone();
                task.capability = capability.name.clone();
                task.routing = "it only holds other work".to_owned();
            }
            (None, None) => {
                let route = self.route_of(task, None);
                is_sure = route.confident;
                task.agent = route.agent;
                task.capability = route.capability;
                task.routing = route.reason;
            }
        }
        if task.kind == Kind::Task {
            task.next = if is_sure {
                Purpose::Work
            } else {
                Purpose::Routing
            };
        }
        Ok(())
    }

    /// Parses the orchestrator's `answer` into a pick for each of `texts`. The answer has one line
    /// for each text, which starts with the text's number.
    pub fn picks(&self, answer: &str, texts: &[&str], documents_only: bool) -> Vec<Option<Pick>> {
        let number = |line: &str| self::words(line).first()?.parse::<usize>().ok();
        let pick = |(index, text): (usize, &&str)| {
            let numbered_lines = answer
                .lines()
                .filter(|line| number(line) == Some(index + 1));
            // With only one task, the answer need not be numbered.
            let whole_answer = (texts.len() == 1).then_some(answer);
            numbered_lines
                .chain(whole_answer)
                .find_map(|said| self.pick(said, text, documents_only))
        };
        texts.iter().enumerate().map(pick).collect()
    }

    /// The capability that `said` names, if it names exactly one. Otherwise the likeliest
    /// capability of the agent that it names.
    fn pick(&self, said: &str, text: &str, documents_only: bool) -> Option<Pick> {
        let words = self::words(said);
        let named: Vec<_> = self
            .catalog
            .agents
            .iter()
            .filter(|agent| words.contains(&fold_name(&agent.name)))
            .collect();
        let among = if named.is_empty() {
            self.catalog.agents.iter().collect()
        } else {
            named.clone()
        };
        let all = among
            .into_iter()
            .flat_map(|agent| agent.spec.capabilities.iter().map(move |one| (agent, one)));
        let found: Vec<_> = all
            .filter(|(_, one)| words.contains(&fold_name(&one.name)))
            .filter(|(_, one)| !documents_only || one.produces == ArtifactKind::Document)
            .collect();
        let agent = match (found.as_slice(), named.as_slice()) {
            ([(agent, one)], _) => {
                return Some(Pick {
                    agent: agent.name.clone(),
                    capability: one.name.clone(),
                });
            }
            (_, [agent]) => *agent,
            _ if words.len() <= 2 => self.catalog.agent(words.last()?).ok()?,
            _ => return None,
        };
        let Route {
            agent, capability, ..
        } = self.route(
            text,
            Candidates {
                agent: Some(&agent.name),
                documents_only,
            },
        );
        Some(Pick { agent, capability })
    }
}

fn words(text: &str) -> Vec<String> {
    let words = text.split(|c: char| !c.is_alphanumeric() && !matches!(c, '_' | '-'));
    words
        .map(|word| fold_name(word.trim_matches(['_', '-'])))
        .filter(|word| !word.is_empty())
        .collect()
}

/// The start of a task, on one line.
pub(crate) fn first_words(text: &str) -> String {
    headline(
        &text[..text.floor_char_boundary(8 * GIST_CHARS)].replace(['\n', '\r'], " "),
        GIST_CHARS,
    )
}

/// Teaches the router that similar tasks go to this task's agent.
pub(crate) async fn teach(tx: &mut Tx, task: &Task) -> Result<()> {
    let lesson = Lesson {
        text: first_words(&task.description),
        agent: task.agent.clone(),
        capability: task.capability.clone(),
    };
    Ok(tx.save_lesson(&task.id, &lesson).await?)
}

/// The picks on the receipt of a routing run.
pub(crate) fn picks_of(run: &Receipt) -> Vec<Option<Pick>> {
    run.output
        .clone()
        .and_then(|output| serde_json::from_value(output).ok())
        .unwrap_or_default()
}

pub(crate) async fn route_of(cx: &Context, task: &Task) -> Result<Route> {
    let catalog = cx.catalog().await?;
    let lessons = cx.read().await?.lessons().await?;
    let task = Task {
        description: text_of(cx, &catalog, task)?,
        ..task.clone()
    };
    Ok(Selector::new(&catalog, &lessons).route_of(&task, None))
}

/// What `task` is routed by. A command's own text says more of its subject than its name does.
pub(crate) fn text_of(cx: &Context, catalog: &Catalog, task: &Task) -> Result<String> {
    let profile = catalog
        .policies
        .profile(task.options.profile.as_deref().unwrap_or(UNRESTRICTED))?;
    Knowledge::new(cx.files_root(), &profile).request_of(task)
}

/// Routes each text offline. Also returns the catalog's warning, since some agents may not have
/// been loaded.
pub async fn route(cx: &Context, texts: &[String]) -> Result<(Vec<Routed>, Option<String>)> {
    for text in texts {
        validate_text("task", text)?;
    }
    let catalog = cx.catalog().await?;
    let lessons = cx.read().await?.lessons().await?;
    let router = catalog.router(&lessons);
    let routes = texts.iter().map(|text| Routed {
        route: router.route(text, Candidates::default()),
        run_id: None,
    });
    Ok((routes.collect(), catalog.warning()))
}
