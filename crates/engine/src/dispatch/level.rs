//! Decides a run's autonomy level, and restricts the run if that level only suggests.

use reeve_core::artifact::ArtifactKind;
use reeve_core::autonomy::{Autonomy, AutonomyBasis, Explanation};
use reeve_core::budget::{Account, Budget, Period};
use reeve_core::problem::{Code, Problem};
use reeve_core::task::{Purpose, Task};

use super::{Dispatch, Starter};
use crate::context::config::CheckChoice;
use crate::{Context, Result};

#[derive(Debug, Clone, Default)]
pub(crate) struct Grant {
    pub level: Autonomy,
    pub basis: AutonomyBasis,
    /// Set if the run only suggests: the kind of artifact that it would otherwise produce.
    pub suggests: Option<ArtifactKind>,
    pub explanation: Option<Explanation>,
}

pub(crate) async fn grant(
    cx: &Context,
    task: &Task,
    starter: Starter<'_>,
    dispatch: &mut Dispatch,
) -> Result<()> {
    // Only work needs a level: a plan always waits for a person, and routing changes nothing.
    if task.next != Purpose::Work {
        return Ok(());
    }
    let mut tx = cx.read().await?;
    let setting = tx.levels().await?.level(&task.agent, &task.capability);
    let budget = tx.ledger().budget().await?;
    let account = Account {
        agent: task.agent.clone(),
        capability: task.capability.clone(),
        session_id: None,
    };
    let asked = task.options.autonomy;
    let mut level = asked.unwrap_or(setting);
    let has_cap = task.options.max_cost_usd.is_some()
        || budget.caps.iter().any(|cap| cap.scope.covers(&account));
    let missing_for_full_auto = match starter {
        Starter::Session(session) => session
            .terms
            .scope
            .is_empty()
            .then_some(("a scope", "--scope")),
        Starter::Operator | Starter::Worker { .. } => {
            (!has_cap).then_some(("a cost cap", "--max-cost-usd"))
        }
    };
    if let (Autonomy::FullAuto, Some((what, flag))) = (level, missing_for_full_auto) {
        let message = format!("full_auto is granted only with {what}");
        if asked.is_some() && matches!(starter, Starter::Operator) {
            return Err(Problem::new(Code::Usage, message).hint(format!("add `{flag}`")));
        }
        dispatch
            .warnings
            .push(format!("{message} (`{flag}`), so this run is autonomous"));
        level = Autonomy::Autonomous;
    }
    dispatch.grant = Grant {
        level,
        basis: if asked.is_some() {
            AutonomyBasis::Operator
        } else {
            AutonomyBasis::Setting
        },
        suggests: level
            .only_suggests()
            .then_some(dispatch.capability.produces),
        explanation: (level == Autonomy::Tutor)
            .then(|| explain(task, dispatch, &budget, &account, starter)),
    };
    if level.only_suggests() {
        let capability = &mut dispatch.capability;
        capability.produces = ArtifactKind::Document;
        capability.activity.tools = capability.activity.tools.reading_only();
        if level == Autonomy::Tutor {
            capability.sections.push("Reasoning".to_owned());
        }
    }
    Ok(())
}

fn explain(
    task: &Task,
    dispatch: &Dispatch,
    budget: &Budget,
    account: &Account,
    starter: Starter<'_>,
) -> Explanation {
    let Dispatch {
        capability,
        profile,
        check,
        cap,
        ..
    } = dispatch;
    let tools =
        Some(capability.activity.tools.entries().join(", ")).filter(|tools| !tools.is_empty());
    let mut rules = vec![
        format!("it may call {}", tools.as_deref().unwrap_or("no tool")),
        format!(
            "the profile `{}` limits what it reads and changes",
            profile.name
        ),
    ];
    rules.extend(match capability.produces {
        ArtifactKind::Diff => match check {
            CheckChoice::Given(check) => vec![format!("its change is checked with {check}")],
            CheckChoice::Detected => {
                vec!["its change is checked with the project's tests, if it has any".to_owned()]
            }
            CheckChoice::None => Vec::new(),
        },
        ArtifactKind::Document => reeve_core::contract::demands(capability),
    });
    rules.push(format!(
        "its {} waits for your approval",
        capability.produces
    ));

    let mut caps = vec![format!(
        "{} a run ({cap})",
        task.options.max_cost_usd.unwrap_or(budget.per_run(account))
    )];
    if let Starter::Session(session) = starter {
        caps.push(format!("{} for the session", session.terms.max_cost_usd));
    }
    let period_caps = budget
        .caps
        .iter()
        .filter(|cap| cap.period != Period::Run && cap.scope.covers(account));
    caps.extend(period_caps.map(|cap| {
        format!(
            "{} a {} for {}",
            cap.cap_usd,
            cap.period,
            cap.scope.name().unwrap_or("the workspace".to_owned())
        )
    }));
    Explanation {
        agent: task.routing.clone(),
        rules,
        caps,
    }
}
