//! The agents, policies and settings in force: built in, the operator's, and the workspace's.

mod built_in;
#[cfg(test)]
mod tests;

use std::ops::Deref;

use reeve_core::actor::Actor;
use reeve_core::asset::{
    Activity, Agent, AgentOverride, Asset, Capability, Executor, Policies, Policy, Spec, kind_of,
};
use reeve_core::budget::Scope;
use reeve_core::problem::{Cause, Code, Problem};
use reeve_core::router::{Lesson, Router};
use reeve_core::task::Task;
use reeve_core::text::{fold_name, nearest};
use reeve_core::workspace::{Trust, WorkspaceFiles};

use super::config::{self, WorkspaceConfig};
use super::home::Home;
use super::identity::notify;
use super::progress::{Progress, Watcher};
use super::settings::folder::SettingsFolder;
use super::settings::{self, FOLDER};
use crate::{Context, Result};

/// The agent name of a task that runs a standalone activity.
pub(crate) const ACTIVITY: &str = "activity";

/// The agents, policies, activities, executors and settings that are in force for a workspace.
#[derive(Debug, Clone)]
pub struct Catalog {
    pub agents: Agents,
    pub(crate) policies: Policies,
    pub(crate) settings: WorkspaceConfig,
    /// Each activity's name and the text of its file.
    activities: Vec<(String, String)>,
    pub(crate) executors: Vec<Asset<Executor>>,
    /// What is wrong with each file that was skipped. An invalid policy is never skipped: it stops
    /// all work.
    faults: Vec<Problem>,
    /// The text of each skipped agent file, and what is wrong with it.
    broken_agents: Vec<(String, Problem)>,
    /// Warnings about content of `.reeve/` that is not in force.
    trust_warnings: Vec<String>,
    is_untrusted: bool,
    /// Whether `.reeve/` may ask for a safeguard that is not in force.
    may_protect_more: bool,
}

/// The agents in force. Unless the workspace adds or replaces an agent, these are the built-in
/// ones, which are parsed on first use.
#[derive(Debug, Clone, Default)]
pub struct Agents(Option<Vec<Asset<Agent>>>);

impl Deref for Agents {
    type Target = [Asset<Agent>];

    fn deref(&self) -> &Self::Target {
        self.0.as_deref().unwrap_or_else(|| &built_in::AGENTS)
    }
}

impl Context {
    /// Loads only the policies, so faults in other files do not matter.
    pub(crate) async fn policies(&self) -> Result<Policies> {
        self.ensure_in_place()?;
        let folder = self.settings_folder().await?;
        load_policies(&self.home, &folder.trusted, &[&folder])
    }

    pub async fn catalog(&self) -> Result<Catalog> {
        let folder = self.settings_folder().await?;
        Catalog::load(&self.home, &folder.trusted, &[&folder])
    }

    /// Like [`Self::catalog`], plus the restrictions in `.reeve/` on the task's own branch.
    pub(crate) async fn catalog_for(&self, task: &Task) -> Result<Catalog> {
        match self.catalog_of_branch(task).await? {
            Some(catalog) => Ok(catalog),
            None => self.catalog().await,
        }
    }

    /// Warns the person who approves a landing if `.reeve/` differs from the trusted copy.
    pub(crate) fn announce_settings(&self, catalog: &Catalog, watcher: &Watcher) {
        // When reeve applies a result itself, the run's warnings already say this.
        if self.actor == Actor::Reeve {
            return;
        }
        for warning in &catalog.trust_warnings {
            if self.serving.is_some() {
                watcher.tell(Progress::Warning(warning.clone()));
            } else {
                // A command's watcher shows nothing unless a person is at the terminal.
                notify(warning);
            }
        }
    }

    /// The trust warnings of a branch's `catalog` that the current worktree does not also have.
    pub(crate) async fn branch_warnings(&self, catalog: &Catalog) -> Result<Vec<String>> {
        let own = self.settings_folder().await?.warning();
        Ok(catalog
            .trust_warnings
            .iter()
            .filter(|one| Some(*one) != own.as_ref())
            .cloned()
            .collect())
    }

    /// The catalog for a task whose branch is not checked out here, which includes the restrictions
    /// in that branch's `.reeve/`. `None` for any other task.
    pub(crate) async fn catalog_of_branch(&self, task: &Task) -> Result<Option<Catalog>> {
        let (Some(branch), Some(repository), Ok(dir)) =
            (&task.target_branch, &self.repository, self.dir())
        else {
            return Ok(None);
        };
        let worktree = dir.worktree_on(branch);
        if worktree.as_ref() == Some(dir) {
            return Ok(None);
        }
        let here = self.settings_folder().await?;
        let there = if let Some(worktree) = worktree {
            self.settings_folder_in(
                &worktree.root,
                worktree.root.join(FOLDER).display().to_string(),
            )
            .await?
        } else {
            // No worktree has the branch, so read only its policies and config from the commit. The
            // other files are assumed to match the trusted copy.
            let mut files = here.trusted.clone();
            for (path, content) in repository
                .files_on(branch, &[".reeve/config.toml", ".reeve/policies"])
                .await?
            {
                let name = path.trim_start_matches(FOLDER);
                if settings::is_setting(name.as_ref()) {
                    files.0.insert(
                        name.to_owned(),
                        encoding_rs::UTF_8.decode(&content).0.into_owned(),
                    );
                }
            }
            SettingsFolder::of(format!("{branch}:{FOLDER}"), files, here.trusted.clone())
        };
        Catalog::load(&self.home, &there.trusted, &[&here, &there]).map(Some)
    }
}

impl Catalog {
    /// Loads the trusted `files`, plus any untrusted restrictions in `folders`.
    pub(crate) fn load(
        home: &Home,
        files: &WorkspaceFiles,
        folders: &[&SettingsFolder],
    ) -> Result<Self> {
        let mut agents = Agents::default();
        let mut faults = Vec::new();
        let in_workspace = |folder| {
            files
                .under(folder)
                .map(|(name, text)| (format!(".reeve/{name}"), text.clone()))
        };
        let activities = parse_each::<Activity>(in_workspace("activities/"), &mut faults);
        let activities = activities
            .into_iter()
            .map(|(activity, text)| (activity.name, text))
            .collect();
        let declared = settings::read_settings(&home.executors()).unwrap_or_else(|problem| {
            faults.push(problem);
            WorkspaceFiles::default()
        });
        let declared = declared
            .0
            .into_iter()
            .map(|(name, text)| (home.executors().join(name).display().to_string(), text));
        let executors = parse_each(declared, &mut faults)
            .into_iter()
            .map(|(executor, _)| executor)
            .collect();
        let mut broken_agents = Vec::new();
        for (file, text) in in_workspace("agents/") {
            let own = match parse_agent(&file, &text) {
                Ok(own) => own,
                Err(fault) => {
                    faults.push(fault.clone());
                    broken_agents.push((text, fault));
                    continue;
                }
            };
            let agents = agents.0.get_or_insert_with(|| built_in::AGENTS.clone());
            match agents
                .iter_mut()
                .find(|agent| Agent::same_name(&agent.name, &own.name))
            {
                Some(replaced) => *replaced = own,
                None => agents.push(own),
            }
        }
        let policies = load_policies(home, files, folders)?;
        let mut settings: WorkspaceConfig = config::parse(
            ".reeve/config.toml",
            files.0.get("config.toml").map_or("", String::as_str),
        )?;
        let mut may_protect_more = folders.iter().any(|folder| folder.present.is_err());
        for folder in folders {
            match folder.untrusted_restrictions() {
                Ok(Some(asked)) => {
                    may_protect_more |= asked.ask_for_more_than(&settings);
                    settings.protected.extend(asked.protected);
                }
                Ok(None) => {}
                Err(_) => may_protect_more = true,
            }
        }
        Ok(Self {
            agents,
            policies,
            settings,
            activities,
            executors,
            faults,
            broken_agents,
            trust_warnings: folders
                .iter()
                .filter_map(|folder| folder.warning())
                .collect(),
            is_untrusted: folders
                .iter()
                .any(|folder| folder.trust() == Trust::Untrusted),
            may_protect_more,
        })
    }

    /// The offline router for these agents. `lessons` are oldest first.
    pub(crate) fn router(&self, lessons: &[Lesson]) -> Router<'_> {
        Router::new(&self.agents, &built_in::ROUTING, lessons)
    }

    /// A warning about files that exist but are not in force.
    pub fn warning(&self) -> Option<String> {
        let faults = self.faults.iter().map(|fault| format!("left out {fault}"));
        let warnings: Vec<String> = self.trust_warnings.iter().cloned().chain(faults).collect();
        (!warnings.is_empty()).then(|| warnings.join("\n"))
    }

    /// Whether every trusted file and every restriction is in force.
    pub(crate) fn is_complete(&self) -> bool {
        self.faults.is_empty() && !self.may_protect_more
    }

    /// Whether there is a `.reeve/` of which no copy was ever trusted.
    pub(crate) fn is_untrusted(&self) -> bool {
        self.is_untrusted
    }

    /// The text of the activity called `name`.
    pub(crate) fn activity(&self, name: &str) -> Result<&str> {
        let found = self
            .activities
            .iter()
            .find(|(own, _)| fold_name(own) == fold_name(name));
        found.map(|(_, text)| text.as_str()).ok_or_else(|| {
            self.missing(format!(
                "`{name}` is no file, and no activity in .reeve/activities/"
            ))
        })
    }

    pub(crate) fn executor(&self, name: &str) -> Result<&Asset<Executor>> {
        let found = self
            .executors
            .iter()
            .find(|executor| fold_name(&executor.name) == fold_name(name));
        // With a fault, the operator's own executor of that name may be the file that is broken.
        let is_bundled = fold_name(name) == "opencode" && self.faults.is_empty();
        found
            .or(is_bundled.then(|| &*built_in::OPENCODE))
            .ok_or_else(|| {
                let known = self
                    .executors
                    .iter()
                    .map(|one| one.name.as_str())
                    .chain(["opencode"]);
                let near = nearest(name, known)
                    .filter(|_| self.faults.is_empty())
                    .map(|near| format!("; did you mean `{near}`?"));
                self.missing(format!(
                    "there is no executor `{name}` in $REEVE_HOME/executors/{}",
                    near.unwrap_or_default()
                ))
            })
    }

    fn missing(&self, message: String) -> Problem {
        Problem {
            hint: self.warning(),
            ..Problem::new(Code::NotFound, message)
        }
    }

    /// The agent called `name`, with or without `-agent`.
    pub fn agent(&self, name: &str) -> Result<&Asset<Agent>> {
        let found = self
            .agents
            .iter()
            .find(|agent| Agent::same_name(&agent.name, name));
        found.ok_or_else(|| {
            unknown(
                "agent",
                name,
                self.agents
                    .iter()
                    .map(|agent| agent.name.as_str())
                    .collect(),
            )
        })
    }

    /// Refuses an agent that an invalid file was meant to replace, since that file may have been
    /// written to take tools away from it.
    pub(crate) fn ensure_not_replaced(&self, agent: &str) -> Result<()> {
        let names_it = |text: &str| {
            let values = text
                .split("name")
                .filter_map(|rest| rest.trim_start_matches(['"', '\'', ' ']).strip_prefix(':'));
            let mut names = values.filter_map(|value| value.split([',', '}', '#', '\n']).next());
            names.any(|name| Agent::same_name(name.trim().trim_matches(['"', '\'']), agent))
        };
        match self.broken_agents.iter().find(|(text, _)| names_it(text)) {
            Some((_, fault)) => Err(Problem::new(
                Code::InvalidFile,
                format!("{agent} cannot run: {fault}"),
            )
            .hint("correct that file or remove it, and run `reeve workspace trust`")),
            None => Ok(()),
        }
    }

    /// The orchestrator, and its capability that plans and routes.
    pub(crate) fn dispatcher(&self) -> Result<(&Asset<Agent>, &Capability)> {
        let agent = self.agent("orchestrator")?;
        Ok(self
            .capability(Some(&agent.name), "task_routing")
            .unwrap_or((agent, &agent.spec.capabilities[0])))
    }

    /// Resolves the names to a scope (the workspace, an agent or a capability) with their canonical
    /// spelling.
    pub(crate) fn scope(&self, agent: Option<&str>, capability: Option<&str>) -> Result<Scope> {
        Ok(match (agent, capability) {
            (Some(ACTIVITY), _) if self.agent(ACTIVITY).is_err() => Scope {
                agent: Some(ACTIVITY.to_owned()),
                capability: capability.map(str::to_owned),
            },
            (_, Some(name)) => self
                .capability(agent, name)
                .map(|(agent, one)| Scope::of(&agent.name, &one.name))?,
            (Some(name), None) => Scope {
                agent: Some(self.agent(name)?.name.clone()),
                capability: None,
            },
            (None, None) => Scope::default(),
        })
    }

    /// The capability called `name`, of `agent` or of whichever agent has it.
    pub(crate) fn capability(
        &self,
        agent: Option<&str>,
        name: &str,
    ) -> Result<(&Asset<Agent>, &Capability)> {
        let agents = match agent {
            Some(agent) => std::slice::from_ref(self.agent(agent)?),
            None => &self.agents,
        };
        let all = || {
            agents
                .iter()
                .flat_map(|agent| agent.spec.capabilities.iter().map(move |one| (agent, one)))
        };
        let found = all().find(|(_, capability)| fold_name(&capability.name) == fold_name(name));
        let noun = match agent {
            Some(_) => format!("{} capability", agents[0].name),
            None => "capability".to_owned(),
        };
        found.ok_or_else(|| {
            unknown(
                &noun,
                name,
                all()
                    .map(|(_, capability)| capability.name.as_str())
                    .collect(),
            )
        })
    }
}

/// The agent that a file in `.reeve/agents/` describes: one of its own, or a built-in one with changes.
pub(crate) fn parse_agent(file: &str, text: &str) -> Result<Asset<Agent>> {
    if kind_of(text).as_deref() != Some("agentoverride") {
        return Asset::parse(file, text);
    }
    let Asset { name, spec } = Asset::<AgentOverride>::parse(file, text)?;
    let original = built_in::agent_file(&name).ok_or_else(|| {
        Problem::new(
            Code::InvalidFile,
            format!("{file}: there is no built-in agent `{name}` to override"),
        )
    })?;
    spec.apply(file, original)
}

/// The file of the built-in agent called `name`, to start one's own from.
pub fn export_agent(name: &str) -> Result<&'static str> {
    let known = || {
        built_in::AGENTS
            .iter()
            .map(|agent| agent.name.as_str())
            .collect()
    };
    built_in::agent_file(name).ok_or_else(|| unknown("built-in agent", name, known()))
}

fn load_policies(
    home: &Home,
    files: &WorkspaceFiles,
    folders: &[&SettingsFolder],
) -> Result<Policies> {
    let policy = |file: String, text: &str| Ok(Asset::<Policy>::parse(&file, text)?.spec);
    let folder = home.policies();
    let operator = settings::read_settings(&folder)?.0.into_iter();
    let operator =
        operator.map(|(name, text)| policy(folder.join(name).display().to_string(), &text));
    let workspace = files
        .under("policies/")
        .map(|(name, text)| policy(format!(".reeve/{name}"), text));
    let mut workspace: Vec<Policy> = workspace.collect::<Result<_>>()?;
    // Untrusted denies go last, so that no trusted exception overrides them.
    for folder in folders {
        workspace.extend(folder.untrusted_denies()?);
    }
    Ok(Policies::new(
        built_in::POLICY.clone(),
        operator.collect::<Result<_>>()?,
        workspace,
    ))
}

/// The files that can be parsed, each with its text. One bad file does not break the others.
fn parse_each<S: Spec>(
    files: impl Iterator<Item = (String, String)>,
    faults: &mut Vec<Problem>,
) -> Vec<(Asset<S>, String)> {
    let mut parsed = Vec::new();
    for (file, text) in files {
        match Asset::parse(&file, &text) {
            Ok(asset) => parsed.push((asset, text)),
            Err(fault) => faults.push(fault),
        }
    }
    parsed
}

fn unknown(noun: &str, name: &str, known: Vec<&str>) -> Problem {
    let problem = Problem::new(Code::NotFound, format!("there is no {noun} `{name}`"));
    match nearest(name, known) {
        Some(meant) => problem
            .hint(format!("did you mean `{meant}`?"))
            .caused_by(Cause::Misspelled),
        None => problem.hint("see them all with `reeve agent list`"),
    }
}

impl config::Agents {
    /// A warning for each configured name that matches no agent.
    pub fn unknown_agent_warnings(&self, catalog: &Catalog) -> Vec<String> {
        let unknown = self.names().filter(|name| catalog.agent(name).is_err());
        unknown
            .map(|name| format!("config.toml has `[agents.{name}]`, and there is no such agent"))
            .collect()
    }

    /// A warning for each capability that is granted tools, and that `agent` lacks.
    pub(crate) fn unknown_capability_warnings(
        &self,
        catalog: &Catalog,
        agent: &str,
    ) -> Vec<String> {
        let unknown = self
            .capabilities_of(agent)
            .filter(|name| catalog.capability(Some(agent), name).is_err());
        unknown
            .map(|name| {
                format!("config.toml grants tools to `{name}`, and {agent} has no such capability")
            })
            .collect()
    }
}
