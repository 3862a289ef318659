//! reeve's own tools: tasks, the code graph and memory for agents, and more for the operator.

use std::sync::Arc;

use reeve_core::decision::DecisionStatus;
use reeve_core::money::Usd;
use reeve_core::page::PageRequest;
use reeve_core::problem::{Code, Problem};
use reeve_core::session::Terms;
use reeve_core::task::{Task, TaskStatus, validate_text};
use reeve_runtime::ToolSpec;
use reeve_store::Filter;
use serde_json::{Value, json};

use super::Registry;
use crate::{Engine, NewTask, OPERATOR, Result, Verdict, Watcher};

const LIMIT: (&str, &str, &str) = ("limit", "integer?", "The most results; 30 unless set");
const MAX_LIMIT: u64 = 500;

pub fn for_agents() -> Vec<ToolSpec> {
    let (name, agent) = (
        ("name", "string", "A symbol's exact name"),
        ("agent", "string?", "The specialist; chosen from the text unless set"),
    );
    let task = ("id", "string?", "A task's id; in a run, its own unless set");
    vec![
        ToolSpec::new("reeve.task.show", true, "Show a task.", &[task]),
        ToolSpec::new(
            "reeve.task.list",
            true,
            "List tasks, newest first.",
            &[("status", "string?", "Only those with this status"), LIMIT],
        ),
        ToolSpec::new("reeve.task.add", false, "Queue a new task.", &[("text", "string", "What is to be done"), agent]),
        ToolSpec::new(
            "reeve.task.update",
            false,
            "Add a note to a task, for its next run.",
            &[task, ("note", "string", "The note")],
        ),
        ToolSpec::new(
            "reeve.graph.search",
            true,
            "Find definitions by part of their name.",
            &[("query", "string", "Part of a name"), LIMIT],
        ),
        ToolSpec::new("reeve.graph.show", true, "Show the source of a definition.", &[name, LIMIT]),
        ToolSpec::new("reeve.graph.refs", true, "Find where a name is called or used.", &[name, LIMIT]),
        memory("reeve.memory.search"),
    ]
}

fn memory(name: &str) -> ToolSpec {
    ToolSpec::new(
        name,
        true,
        "Search earlier tasks, accepted artifacts and decisions.",
        &[("query", "string", "Words to look for"), LIMIT],
    )
}

pub fn for_operator(allow_decisions: bool) -> Vec<ToolSpec> {
    let session = [
        ("max_cost_usd", "number", "The cap for all its runs"),
        ("max_receipts", "integer?", "The most runs"),
        ("scope", "array?", "Ids in the work tree; the whole workspace unless set"),
    ];
    let task = [
        ("task", "string", "What is to be done"),
        ("agent", "string?", "The specialist; chosen from the text unless set"),
    ];
    let decision = ("decision_id", "string", "The decision's id");
    let mut specs = vec![
        ToolSpec::new(
            "start_autonomous_session",
            false,
            "Work through the ready tasks in the background, under a cap.",
            &session,
        ),
        ToolSpec::new("spawn_agent_task", false, "Queue a task for a specialist. A session then runs it.", &task),
        ToolSpec::new("get_pending_decisions", true, "List what waits for a person.", &[LIMIT]),
        ToolSpec::new("get_agent_status", true, "Show each agent's open tasks.", &[]),
        memory("query_org_memory"),
    ];
    if allow_decisions {
        specs.push(ToolSpec::new(
            "approve_decision",
            false,
            "Approve a decision. A diff lands.",
            &[decision, ("note", "string?", "For the record")],
        ));
        specs.push(ToolSpec::new(
            "reject_decision",
            false,
            "Reject a decision.",
            &[decision, ("reason", "string?", "For the record")],
        ));
    }
    specs
}

impl Registry {
    /// `arguments` have been checked against the tool's schema.
    pub(super) async fn own(&self, name: &str, arguments: &Value) -> Result<Value> {
        let engine = &self.engine;
        let given = |key: &str| arguments[key].as_str().map(str::to_owned);
        let text = |key: &str| given(key).unwrap_or_default();
        let limit = arguments["limit"].as_u64().unwrap_or(30).clamp(1, MAX_LIMIT) as u32;
        let task_id = given("id").or(self.run.as_ref().map(|run| run.task_id.to_string())).unwrap_or_default();
        if self.run.is_none() && !name.contains(".graph.") {
            // The operator's server lives long, and a run may have died meanwhile.
            engine.recover().await?;
        }
        Ok(match name {
            "reeve.task.show" => {
                let task = engine.task(&task_id).await?;
                let mut shown = brief(&task);
                (shown["description"], shown["notes"]) = (task.description.into(), task.notes.into());
                shown
            }
            "reeve.task.list" => {
                let status = given("status").map(|status| status.parse()).transpose().map_err(invalid)?;
                json!({ "items": engine.tasks(status, PageRequest::first(limit)).await?.items.iter().map(brief).collect::<Vec<_>>() })
            }
            "reeve.task.add" | "spawn_agent_task" => {
                let text = text(if name == "spawn_agent_task" { "task" } else { "text" });
                brief(&engine.add_task(NewTask { text, agent: given("agent"), ..NewTask::default() }).await?)
            }
            "reeve.task.update" => brief(&engine.add_note(&task_id, text("note")).await?),
            "reeve.graph.search" | "reeve.graph.show" | "reeve.graph.refs" => {
                let (graph, tool, limit) = (self.graph.clone(), name.to_owned(), limit as usize);
                let (query, symbol) = (text("query"), text("name"));
                let asked = tokio::task::spawn_blocking(move || match tool.as_str() {
                    "reeve.graph.search" => graph.search(query.trim(), limit),
                    "reeve.graph.show" => graph.show(symbol.trim(), limit),
                    _ => graph.refs(symbol.trim(), limit),
                });
                json!({ "items": asked.await.map_err(|error| Problem::new(Code::ToolFailed, error.to_string()))?? })
            }
            "reeve.memory.search" | "query_org_memory" => {
                json!({ "items": engine.read().await?.recall(&text("query"), limit).await? })
            }
            "get_pending_decisions" => {
                json!(engine.decisions(Some(DecisionStatus::Pending), PageRequest::first(limit)).await?)
            }
            "get_agent_status" => engine.agent_status().await?,
            "start_autonomous_session" => engine.start_session_with(arguments).await?,
            "approve_decision" | "reject_decision" => {
                let verdict =
                    if name == "reject_decision" { Verdict::Reject } else { Verdict::Approve { skip_check: false } };
                let unwatched = Watcher { on_progress: Arc::new(|_| ()), cancel: Default::default() };
                json!(
                    engine.decide(&text("decision_id"), verdict, given("note").or(given("reason")), &unwatched).await?
                )
            }
            _ => return Err(Problem::new(Code::NotFound, format!("there is no tool `{name}`"))),
        })
    }
}

impl Engine {
    async fn add_note(&self, prefix: &str, note: String) -> Result<Task> {
        validate_text("note", &note)?;
        let (id, mut tx) = (self.task(prefix).await?.id, self.write().await?);
        let mut task: Task = tx.get(id.as_str()).await?;
        tx.record("task.updated", OPERATOR, None, json!({ "task_id": id, "note": note })).await?;
        task.notes.push(note);
        tx.save(&task).await?;
        tx.commit().await?;
        Ok(task)
    }

    async fn agent_status(&self) -> Result<Value> {
        let (catalog, mut open) = (self.catalog().await?, Vec::<Task>::new());
        for status in TaskStatus::ALL.iter().filter(|status| !status.is_over()) {
            open.extend(self.read().await?.all(Filter { task: None, status: Some(status.as_str()) }).await?);
        }
        let tasks_of = |agent: &str| open.iter().filter(|task| task.agent == agent).map(brief).collect::<Vec<_>>();
        let agents = catalog.agents.iter().map(|agent| json!({ "agent": agent.name, "tasks": tasks_of(&agent.name) }));
        Ok(json!({ "items": agents.collect::<Vec<_>>() }))
    }

    async fn start_session_with(&self, arguments: &Value) -> Result<Value> {
        let max_cost_usd: Usd = serde_json::from_value(arguments["max_cost_usd"].clone()).map_err(invalid)?;
        let max_receipts = serde_json::from_value(arguments["max_receipts"].clone()).map_err(invalid)?;
        let mut scope = Vec::new();
        for prefix in arguments["scope"].as_array().cloned().unwrap_or_default() {
            scope.push(self.task(prefix.as_str().unwrap_or_default()).await?.id);
        }
        let terms =
            Terms { max_cost_usd, max_receipts, scope, cap: self.usual_cap(), jobs: 1, provider: None, model: None };
        let (session, lock) = self.open_session(terms).await?;
        self.detach_session(&session, lock)?;
        Ok(json!(session))
    }
}

fn brief(task: &Task) -> Value {
    json!({
        "id": task.id, "kind": task.kind, "title": task.title, "status": task.status, "agent": task.agent,
        "capability": task.capability, "parent_id": task.parent_id, "depends_on": task.depends_on,
    })
}

fn invalid(why: impl ToString) -> Problem {
    Problem::new(Code::InvalidInput, why.to_string())
}
