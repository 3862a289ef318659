//! What is measured. A word in capitals, such as `NEW`, stands for an id that `Workspace::fill` finds or makes.

use reeve_testkit::Server;
use serde_json::json;

#[derive(Clone, Copy)]
pub enum Door {
    Command,
    /// A page, or a read of the API.
    Get,
    Tool,
}

/// What an answer depends on beyond what it shows, and so may grow with.
#[derive(Clone, Copy)]
pub enum Reads {
    Little,
    /// It searches, verifies or adds up the whole record.
    All,
}

pub struct Case {
    pub door: Door,
    pub line: String,
    pub reads: Reads,
}

/// A line that starts with `*` reads all.
fn cases(door: Door, lines: &[&str]) -> Vec<Case> {
    let case = |line: &&str| {
        let (reads, line) = match line.split_at(1) {
            ("*", rest) => (Reads::All, rest),
            _ => (Reads::Little, *line),
        };
        Case {
            door,
            line: line.to_owned(),
            reads,
        }
    };
    lines.iter().map(case).collect()
}

const COMMANDS: &[&str] = &[
    "task list",
    "task list --status queued",
    "task list --status review",
    "task list --status failed",
    "task list --search battlecard",
    "task show DONE",
    "task show PLAN",
    "--json task show PLAN",
    "task diff DIFF",
    "task logs DONE",
    "task checkout DIFF ../UNUSED",
    "task export",
    "plan show PLAN",
    "plan show PLAN --narrative",
    "decision list",
    "decision list --all",
    "decision show DIFF",
    "receipt list",
    "receipt list --task DONE",
    "receipt show DONE",
    "artifact list",
    "artifact show DONE",
    "artifact save DONE ../UNUSED.md",
    "session list",
    "session show SESSION",
    "budget show",
    "provider list",
    "provider resume claude",
    "price list",
    "worker list",
    "token list",
    "schedule list",
    "brief",
    "*brief --hours 87600",
    "chronicle",
    "agent list",
    "agent show sales",
    "route --offline triage",
    "autonomy show",
    "trust",
    "audit list",
    "audit list --run DONE",
    "*audit verify",
    "audit export",
    "workspace show",
    "workspace list",
    "policy check read README.md",
    "sandbox -- true",
    "tool list",
    "tool call reeve.task.list",
    "gc",
    "task add battlecard --capability competitive_response",
    "task add battlecard --capability competitive_response --after NEW",
    "task add battlecard --capability competitive_response --parent MILESTONE --after PART",
    "task import ../few.csv",
    "task pause NEW",
    "task set NEW --max-cost-usd 2",
    "task resume NEW --queue",
    "task restart REVIEW --queue",
    "task handoff NEW --agent product",
    "task resolve AWAITED",
    "task cancel AWAITED",
    "task pause PART",
    "task resume PART --queue",
    "task start NEW",
    "run battlecard --capability competitive_response",
    "run Fix --capability code_remediation",
    "run Report --capability cadence_reporting",
    "brief --narrate",
    "decision approve REVIEW",
    "decision revise REVIEW again",
    "decision reject REVIEW",
    "budget set --monthly 1000",
    "autonomy set tutor --agent design",
    "autonomy unset --agent design",
    "schedule add UNUSED battlecard --cron @yearly --capability competitive_response",
    "schedule remove SCHEDULE",
    "token create UNUSED --role viewer",
    "token revoke TOKEN",
    "plan import ../few.yaml",
    "plan create Launch --pattern go-to-market",
    "session start --max-cost-usd 100 --scope NEW",
    "session start --max-cost-usd 100 --max-receipts 3",
    "session start --max-cost-usd 0.001",
];

/// In this order, on a plan that has just been approved. `FIRST` is the task that all the others wait for.
pub const ON_A_PLAN: &[&str] = &[
    "plan show PLAN",
    "task show PLAN",
    "task pause PLAN --note later",
    "task resume PLAN --queue --model claude-sonnet-5-5",
    "task handoff PLAN --agent product",
    "task cancel FIRST",
    "decision approve FIRST",
    "task cancel PLAN",
    "task restart PLAN --queue",
    "task resolve PLAN",
];

const PAGES: &[&str] = &[
    "inbox",
    "inbox/DIFF",
    "tasks",
    "tasks?status=review",
    "tasks?status=failed",
    "tasks?q=battlecard",
    "approve?ids=DIFF",
    "tasks/DONE",
    "tasks/PLAN",
    "plans",
    "new-task",
    "new-plan",
    "schedules",
    "workers",
    "team",
    "team/sales-agent",
    "spend",
    "providers",
    "sessions",
    "sessions/SESSION",
    "chronicle",
    "chronicle?type=autonomy",
    "*chronicle?q=nowhere",
    "brief",
    "audit",
    "audit?type=token",
    "*audit?q=nowhere",
    "artifacts/DONE",
];

/// Those that start work come last, since it goes on in the server.
const TOOLS: &[&str] = &[
    r#"reeve_task_show {"id":"DONE"}"#,
    "reeve_task_list {}",
    r#"reeve_artifact_show {"id":"DONE"}"#,
    "reeve_receipt_list {}",
    "reeve_budget_show {}",
    r#"reeve_graph_search {"query":"main"}"#,
    r#"reeve_graph_show {"name":"main"}"#,
    r#"reeve_graph_refs {"name":"main"}"#,
    r#"reeve_memory_search {"query":"Launch"}"#,
    r#"*query_org_memory {"query":"Report battlecard"}"#,
    "get_my_trust_context {}",
    "get_pending_decisions {}",
    r#"get_initiative_pulse {"initiative_id":"PLAN"}"#,
    "get_agent_status {}",
    "get_morning_brief {}",
    r#"reeve_task_add {"text":"battlecard","agent":"sales"}"#,
    r#"spawn_agent_task {"task":"battlecard","agent":"sales"}"#,
    r#"reeve_task_update {"id":"NEW","note":"more"}"#,
    r#"reeve_task_tell {"id":"NEW","note":"more"}"#,
    "reeve_stats {}",
    r#"reeve_task_pause {"id":"NEW"}"#,
    r#"reeve_task_resume {"id":"NEW"}"#,
    r#"reeve_task_handoff {"id":"NEW","agent":"product"}"#,
    r#"handoff_task {"task_id":"NEW","agent":"product"}"#,
    r#"scaffold_initiative {"goal":"Launch","pattern":"go-to-market"}"#,
    r#"reeve_task_start {"id":"NEW"}"#,
    r#"start_autonomous_session {"max_cost_usd":100,"scope":["NEW"]}"#,
];

pub fn commands() -> Vec<Case> {
    cases(Door::Command, COMMANDS)
}

/// Each read that the API describes, each page, and each tool that the server offers.
pub fn requests(server: &Server) -> Vec<Case> {
    let described = server.get("openapi.json");
    let mut lines = Vec::new();
    for (path, methods) in described["paths"].as_object().unwrap() {
        if methods.get("get").is_none() || path.ends_with("/stream") {
            continue;
        }
        let (mark, id) = match path.split('/').nth(3).unwrap() {
            "audit" => ("*", ""),
            "plans" => ("", "PLAN"),
            "sessions" => ("", "SESSION"),
            "agents" => ("", "sales"),
            _ => ("", "DONE"),
        };
        lines.push(format!("{mark}{}", path.replace("{id}", id)));
    }
    let mut all = cases(
        Door::Get,
        &lines.iter().map(String::as_str).collect::<Vec<_>>(),
    );
    for page in cases(Door::Get, PAGES) {
        all.push(Case {
            line: format!("/w/WORKSPACE/{}", page.line),
            ..page
        });
    }

    let tools = cases(Door::Tool, TOOLS);
    for tool in server.mcp("tools/list", json!({}))["tools"]
        .as_array()
        .unwrap()
    {
        let name = tool["name"].as_str().unwrap();
        assert!(
            tools
                .iter()
                .any(|case| case.line.split(' ').next() == Some(name)),
            "the tool {name} has no case"
        );
    }
    all.extend(tools);
    all
}
