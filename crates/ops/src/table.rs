//! Where each operation is offered. The API's routes and the MCP tools are made from this table, and
//! `tests/it/parity.rs` holds the CLI to it.

mod binding;
mod row;

use std::sync::LazyLock;

use reeve_core::page::Page;
use reeve_core::task::Action;
use reeve_engine::tools::summary;
use serde_json::{Value, json};

pub use self::binding::{Binding, Input};
use self::row::Method::{Create, Delete, Get, Post};
pub use self::row::{Effect, Method, Route, Row, Table, Tool};
use self::row::{ToolOptions, tool};
use crate::agents::{
    ChangeGrant, ListAgents, SetAutonomy, ShowAgent, ShowAutonomy, ShowStats, ShowTrust,
    ShowWorkload,
};
use crate::decisions::{ApproveAll, Decide, ListDecisions, ShowDecision, VerdictKind};
use crate::forge::SyncForge;
use crate::history::{ChronicleQuery, ListEvents, SearchMemory, ShowBrief, VerifyAudit};
use crate::plans::{ListPlans, MakePlan, RequestPlan, ShowPlan};
use crate::runs::{ListArtifacts, ListReceipts, ReadTranscript, ShowArtifact, ShowReceipt};
use crate::schedules::{AddSchedule, ListSchedules, RemoveSchedule};
use crate::servers::{ListWorkers, ListWorkspaces};
use crate::sessions::{ListSessions, ShowSession, StartSession, StopSession};
use crate::spend::{
    CorrectReceipt, ListPrices, ListProviders, ResumeProvider, SetBudget, ShowBudget,
};
use crate::tasks::{
    AddNote, AddTask, ListTasks, MoveTask, RevertTask, SetOptions, ShowTask, TaskDetails, TellAgent,
};

pub static OPERATIONS: LazyLock<Table> = LazyLock::new(|| {
    let mut table = Table::default();
    tasks(&mut table);
    moves(&mut table);
    plans(&mut table);
    decisions(&mut table);
    runs(&mut table);
    sessions(&mut table);
    agents(&mut table);
    spend(&mut table);
    schedules(&mut table);
    history(&mut table);
    table
});

/// The other commands, each group under the reason why only the CLI has it.
pub const CLI_ONLY: &[(&str, &[&str])] = &[
    (
        "runs a command on the host",
        &[
            "activity run",
            "doctor",
            "login",
            "sandbox",
            "tool call",
            "tool confirm",
            "tool connect",
            "tool disconnect",
            "tool list",
            "tool login",
        ],
    ),
    (
        "reads or writes a path on the host",
        &[
            "artifact save",
            "gc",
            "plan import",
            "policy check",
            "price update",
            "route",
            "store move",
            "task amend",
            "task checkout",
            "task import",
            "validate",
            "workspace adopt",
            "workspace diff",
            "workspace show",
        ],
    ),
    (
        "manages tokens",
        &["token create", "token list", "token revoke"],
    ),
    ("trusts `.reeve/`", &["init", "workspace trust"]),
    (
        "works in its own process until it is done",
        &["mcp", "run", "serve", "worker"],
    ),
    (
        "prints a file",
        &[
            "agent export",
            "audit export",
            "completions",
            "schema",
            "task diff",
            "task export",
        ],
    ),
];

/// The tools of agents that an MCP client gets as they are. They show only what the workspace's profile lets an agent see.
pub const AGENTS_TOOLS: &[&str] = &[
    "reeve.artifact.show",
    "reeve.graph.search",
    "reeve.graph.show",
    "reeve.graph.refs",
    "get_my_trust_context",
];

/// A list for a model to read: each item in short, and no cursor.
fn items<T>(page: Page<T>, shorten: fn(&T) -> Value) -> Value {
    json!({ "items": page.items.iter().map(shorten).collect::<Vec<_>>() })
}

fn tasks(table: &mut Table) {
    // Only a server has a worker to start it. `reeve.task.start` works without one.
    let adding = |name| {
        tool(name)
            .without(&["start"])
            .showing(|added: TaskDetails| summary::task(&added.task))
    };
    table
        .write::<AddTask>("Queue a task for a specialist")
        .command("task add")
        .route(Create, "/tasks")
        .tool(adding("reeve.task.add"))
        .tool(adding("spawn_agent_task").renaming("text", "task"));
    table
        .read::<ListTasks>("List or search tasks, newest first")
        .command("task list")
        .route(Get, "/tasks")
        .tool(tool("reeve.task.list").showing(|page| items(page, summary::listed_task)));
    table
        .read::<ShowTask>("Show a task")
        .command("task show")
        .route(Get, "/tasks/{id}")
        .tool(
            tool("reeve.task.show")
                .showing(|one: TaskDetails| summary::whole_task(&one.task, &one.held_back)),
        );
    table
        .write::<AddNote>("Add a note to a task, for its next run")
        .tool(tool("reeve.task.update").showing(|task| summary::task(&task)));
    table
        .write::<TellAgent>("Send a message to a task's agent, even while it works")
        .command("task tell")
        .route(Post, "/tasks/{id}/tell")
        .tool(tool("reeve.task.tell").showing(|task| summary::task(&task)));
    table
        .decision::<SetOptions>("Change the cap, provider, model or check of a task's next run")
        .command("task set")
        .route(Post, "/tasks/{id}/options")
        .tool(
            tool("reeve.task.set")
                .without(&["start"])
                .showing(|moved| summary::moved(&moved)),
        );
    table
        .decision::<RevertTask>("Undo a task's landing with a new commit")
        .command("task revert")
        .route(Post, "/tasks/{id}/revert")
        .tool(tool("reeve.task.revert").showing(|task| summary::task(&task)));
    table
        .write::<SyncForge>(
            "Poll the forge once, for labelled issues, answers, CI, reviews and merges",
        )
        .command("forge sync")
        .route(Post, "/forge/sync");
}

fn moves(table: &mut Table) {
    for &action in Action::ALL {
        let (effect, summary) = match action {
            Action::Start => (
                Effect::Write,
                "Run a task, or the tasks below a node, as soon as each is ready",
            ),
            Action::Pause => (Effect::Write, "Stop a task, and keep its work"),
            Action::Resume => (
                Effect::Write,
                "Queue a paused, blocked or failed task, to go on from its work",
            ),
            Action::Handoff => (Effect::Write, "Give a task to another specialist"),
            // These three can do what a verdict does, or undo one.
            Action::Restart => (
                Effect::Decision,
                "Queue a task again, without its earlier work",
            ),
            Action::Resolve => (
                Effect::Decision,
                "Call a task done, with no result of a run",
            ),
            Action::Cancel => (Effect::Decision, "Give up a task"),
        };
        let moving = |name: &str| -> ToolOptions<MoveTask> {
            // Of the tools, only `start` runs anything.
            let moving = tool(name)
                .fixing("queue", action != Action::Start)
                .without(&["options"]);
            let moving = moving.showing(|moved| summary::moved(&moved));
            if action == Action::Handoff {
                moving
            } else {
                moving.without(&["agent", "capability"])
            }
        };
        let row = table
            .add::<MoveTask>(effect, summary)
            .fixing("action", action)
            .command(&format!("task {action}"))
            .route(Post, &format!("/tasks/{{id}}/{action}"))
            .tool(moving(&format!("reeve.task.{action}")));
        if action == Action::Handoff {
            row.tool(moving("handoff_task").renaming("id", "task_id"));
        }
    }
}

fn plans(table: &mut Table) {
    table
        .write::<MakePlan>(
            "Offer a plan for approval: yours, a pattern's, or else the orchestrator's, which costs a run",
        )
        .command("plan create")
        .tool(tool("scaffold_initiative").showing_or_failing(|offered: crate::plans::OfferedPlan| {
            match offered.receipt.and_then(|run| run.error) {
                Some(error) => Err(error),
                None => Ok(json!(offered.pulse)),
            }
        }));
    table
        .write::<RequestPlan>("Have a goal planned; the plan comes as a decision")
        .route(Create, "/plans");
    table
        .read::<ListPlans>("List the roots of the work tree")
        .route(Get, "/plans");
    table
        .read::<ShowPlan>(
            "Show a node with all below it, its progress, its cost and what blocks it",
        )
        .command("plan show")
        .route(Get, "/plans/{id}")
        .tool(tool("get_initiative_pulse").renaming("id", "initiative_id"));
}

fn decisions(table: &mut Table) {
    table
        .read::<ListDecisions>(
            "List what waits for a person: cards, failed tasks and stalled plans",
        )
        .command("decision list")
        .route(Get, "/decisions")
        .tool(tool("get_pending_decisions").without(&["all"]));
    table
        .read::<ShowDecision>("Show a card")
        .command("decision show")
        .route(Get, "/decisions/{id}");

    table
        .decision::<ApproveAll>("Approve several cards in order, and stop at the first that fails")
        .route(Post, "/decisions/approve");
    let deciding = |name| {
        tool(name)
            .renaming("id", "decision_id")
            .without(&["skip_check", "start", "comments"])
    };
    for (verdict, summary, offered) in [
        (
            VerdictKind::Approve,
            "Land a diff, accept a document or a plan, make a call, or promote",
            Some(deciding("approve_decision")),
        ),
        (
            VerdictKind::Revise,
            "Queue the task again, with a note or an answer",
            None,
        ),
        (
            VerdictKind::Reject,
            "Turn the result down, and cancel its task",
            Some(
                deciding("reject_decision")
                    .renaming("note", "reason")
                    .without(&["message"]),
            ),
        ),
    ] {
        let row = table
            .decision::<Decide>(summary)
            .fixing("verdict", verdict)
            .command(&format!("decision {}", verdict.as_str()))
            .route(Post, &format!("/decisions/{{id}}/{}", verdict.as_str()));
        if let Some(offered) = offered {
            row.tool(offered);
        }
    }
}

fn runs(table: &mut Table) {
    table
        .read::<ListReceipts>("List runs, newest first, with their cost and errors")
        .command("receipt list")
        .route(Get, "/receipts")
        .tool(
            tool("reeve.receipt.list")
                .renaming("task", "task_id")
                .showing(|page| items(page, summary::run)),
        );
    table
        .read::<ShowReceipt>("Show a run")
        .command("receipt show")
        .route(Get, "/receipts/{id}");
    table
        .read::<ReadTranscript>("Read the transcript of a task's latest run, or of a run")
        .command("task logs")
        .route(Get, "/tasks/{id}/logs");
    table
        .read::<ListArtifacts>("List diffs and documents")
        .command("artifact list")
        .route(Get, "/artifacts");
    table
        .read::<ShowArtifact>("Show a diff or a document")
        .command("artifact show")
        .route(Get, "/artifacts/{id}");
}

fn sessions(table: &mut Table) {
    table
        .write::<StartSession>("Work through the ready tasks in the background, under one cap")
        .command("session start")
        .route(Create, "/sessions")
        .tool(tool("start_autonomous_session"));
    table
        .read::<ListSessions>("List sessions, newest first")
        .command("session list")
        .route(Get, "/sessions");
    table
        .read::<ShowSession>("Show a session")
        .command("session show")
        .route(Get, "/sessions/{id}");
    table
        .write::<StopSession>("Pause a session's tasks, and end it")
        .command("session stop")
        .route(Post, "/sessions/{id}/stop");
    table
        .read::<ListWorkers>("List the live workers")
        .command("worker list")
        .route(Get, "/workers");
}

fn agents(table: &mut Table) {
    table
        .read::<ListAgents>("List the agents")
        .command("agent list")
        .route(Get, "/agents");
    table
        .read::<ShowAgent>("Show an agent")
        .command("agent show")
        .route(Get, "/agents/{id}");
    table
        .read::<ShowWorkload>("Count each agent's open tasks, and show the newest of each status")
        .tool(tool("get_agent_status").showing(|page| items(page, summary::workload)));
    table
        .read::<ShowTrust>("Show an agent's levels, with their evidence")
        .command("trust")
        .route(Get, "/agents/{id}/trust");
    table
        .read::<ShowStats>(
            "Show the share of accepted results, and the cost of each, by capability and model",
        )
        .command("stats")
        .route(Get, "/stats")
        .tool(tool("reeve.stats"));
    table
        .read::<ShowAutonomy>("Show the levels of autonomy")
        .command("autonomy show")
        .route(Get, "/autonomy");
    table
        .decision::<SetAutonomy>("Set or remove a level of autonomy")
        .command("autonomy set")
        .command("autonomy unset")
        .route(Post, "/autonomy");
    table
        .decision::<ChangeGrant>("Give connected tools or `web.fetch` to an agent or a capability")
        .fixing("revokes", false)
        .command("tool grant")
        .route(Post, "/grants");
    table
        .decision::<ChangeGrant>("Take granted tools back")
        .fixing("revokes", true)
        .command("tool revoke")
        .route(Post, "/grants/revoke");
}

fn spend(table: &mut Table) {
    table
        .read::<ShowBudget>("Show the caps, and what is spent, held and left")
        .command("budget show")
        .route(Get, "/budget")
        .tool(tool("reeve.budget.show"));
    table
        .decision::<SetBudget>("Set or remove caps")
        .command("budget set")
        .route(Post, "/budget");
    table
        .decision::<CorrectReceipt>("Say what a run's unconfirmed requests cost")
        .command("receipt correct")
        .route(Post, "/receipts/{id}/correct");
    table
        .read::<ListProviders>("List the providers, with their pauses")
        .command("provider list")
        .route(Get, "/providers");
    table
        .write::<ResumeProvider>("End a provider's pause")
        .command("provider resume")
        .route(Post, "/providers/{id}/resume");
    table
        .read::<ListPrices>("List the prices in force on this machine")
        .command("price list")
        .route(Get, "/prices");
}

fn schedules(table: &mut Table) {
    table
        .write::<AddSchedule>("Add a schedule")
        .command("schedule add")
        .route(Create, "/schedules");
    table
        .read::<ListSchedules>("List the schedules")
        .command("schedule list")
        .route(Get, "/schedules");
    table
        .write::<RemoveSchedule>("Remove the schedule with this name")
        .command("schedule remove")
        .route(Delete, "/schedules/{id}");
}

fn history(table: &mut Table) {
    table
        .read::<ListEvents>("List the audit log, oldest first")
        .command("audit list")
        .route(Get, "/events");
    table
        .read::<VerifyAudit>("Verify the audit log")
        .command("audit verify")
        .route(Get, "/audit");
    table
        .read::<ChronicleQuery>("Search the history, newest first")
        .command("chronicle")
        .route(Get, "/chronicle");
    table
        .read::<ShowBrief>("Say what happened lately, and what needs a person")
        .command("brief")
        .route(Get, "/brief")
        .tool(tool("get_morning_brief"));
    table
        .read::<SearchMemory>("Search earlier tasks, accepted artifacts and decisions")
        .tool(tool("reeve.memory.search"))
        .tool(tool("query_org_memory"));
    table
        .read::<ListWorkspaces>("List the workspaces that the caller may open")
        .command("workspace list")
        .route(Get, "/workspaces");
}
