//! The capability for a task's next run: the task's own, its activity's, or the orchestrator's for
//! planning, routing and queries.

use reeve_core::allowlist::Allowlist;
use reeve_core::artifact::ArtifactKind;
use reeve_core::asset::{Activity, ActivityType, Asset, Capability, Tokens};
use reeve_core::problem::{Code, Problem};
use reeve_core::task::{Purpose, Task};

use crate::Result;
use crate::context::catalog::Catalog;

pub(crate) const PING: &str = "reeve.ping";
const PLANNING: &str = "Turn the goal into a plan for the specialists. Look at the workspace first, so that the plan \
    fits what is there. Use the fewest tasks that reach the goal, each small enough for one run. Make a task come \
    after another only if it needs that one's artifact, and name every artifact that it needs; the rest runs side by \
    side. Where more than one agent works, end with one `cross_domain_synthesis` task that comes after all the \
    others. Where the goal needs facts from the web and a capability is marked as able to fetch them, make that \
    research a task of its own, with its `agent` and `plain_answer`, and have the tasks that need it come after it. Its \
    description may be sent to any site, so put nothing private in it. Invent no dates, figures or customers. Open with a few sentences on the approach and its assumptions.";

const PLANNING_TOOLS: &[&str] = &[
    "fs.read",
    "fs.search",
    "reeve.memory.search",
    "reeve.task.escalate",
];

/// Returns the agent's name, the agent's instruction, and the capability.
pub(crate) fn for_next_run(task: &Task, catalog: &Catalog) -> Result<(String, String, Capability)> {
    if let Some(source) = &task.activity {
        return Ok((task.agent.clone(), String::new(), standalone(task, source)?));
    }
    let (agent, own) = match task.next {
        Purpose::Work | Purpose::Amendment => {
            catalog.capability(Some(&task.agent), &task.capability)?
        }
        Purpose::Planning | Purpose::Routing | Purpose::RouteQuery | Purpose::LiveCheck => {
            catalog.dispatcher()?
        }
    };
    catalog.ensure_not_replaced(&agent.name)?;
    // Planning, routing and queries use the provider and model of the orchestrator's capability,
    // but their own instruction and tools.
    let orchestrator_job = |instruction: &str, tools: &[&'static str]| {
        let mut activity = own.activity.clone();
        activity.tools = Allowlist::of(tools);
        activity.instruction = instruction.to_owned();
        activity.output_schema_json = None;
        Capability::bare(own.name.clone(), ArtifactKind::Document, activity)
    };
    let capability = match task.next {
        Purpose::Work | Purpose::Amendment => own.clone(),
        Purpose::Planning => Capability {
            proposes_plan: true,
            reads_record: true,
            ..orchestrator_job(PLANNING, PLANNING_TOOLS)
        },
        Purpose::Routing | Purpose::RouteQuery => Capability {
            estimate: Tokens {
                input_tokens: 8000,
                output_tokens: 500,
            },
            ..orchestrator_job("", &[])
        },
        Purpose::LiveCheck => Capability {
            estimate: Tokens {
                input_tokens: 8000,
                output_tokens: 100,
            },
            ..orchestrator_job("", &[PING])
        },
    };
    Ok((
        agent.name.clone(),
        agent.spec.instruction.clone(),
        capability,
    ))
}

/// The capability of a task that carries its own activity. It produces a diff if it could change a
/// file.
fn standalone(task: &Task, source: &str) -> Result<Capability> {
    let Asset {
        name,
        spec: activity,
    } = Asset::<Activity>::parse(&task.capability, source)?;
    if activity.kind == ActivityType::Shell {
        return Err(Problem::new(
            Code::WrongState,
            "a shell activity has no sandbox, so it is never run again by itself",
        )
        .hint("start it anew with `reeve activity run`"));
    }
    let writes = activity.tools.tools().any(|tool| tool.writes());
    let produces = if writes && task.base_commit.is_some() {
        ArtifactKind::Diff
    } else {
        ArtifactKind::Document
    };
    Ok(Capability::bare(name, produces, activity))
}
