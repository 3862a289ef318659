//! Cron schedules. A schedule makes a task at each of its slots, but has only one task at a time.
//! Several missed slots make a single task.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use reeve_core::actor::Actor;
use reeve_core::asset::validate_name;
use reeve_core::audit::event::{ScheduleAdded, ScheduleCorrected, ScheduleFired, ScheduleRemoved};
use reeve_core::budget::Budget;
use reeve_core::id::TaskId;
use reeve_core::moment::CLOCK_TOLERANCE;
use reeve_core::problem::{Code, Problem};
use reeve_core::schedule::{Schedule, holds_up, next_slot};
use reeve_core::task::{Task, TaskStatus};
use reeve_core::tree::WorkTree;
use reeve_store::Tx;

use crate::context::new_id;
use crate::spend::ledger::zone_of;
use crate::work::tasks::{self, NewTask};
use crate::work::tree;
use crate::{Context, Result};

/// Timers stop while the machine is suspended, so the wall clock is read at least this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

/// Stands for the machine's own time zone, if that has no IANA name.
const LOCAL: &str = "local";

fn slot_after(cron: &str, time_zone: &str, at: Timestamp) -> Result<Timestamp> {
    let named = Budget {
        time_zone: (time_zone != LOCAL).then(|| time_zone.to_owned()),
        ..Budget::default()
    };
    next_slot(
        cron,
        &zone_of(&named).map_err(|problem| problem.hint("give one such as Europe/Paris or UTC"))?,
        at,
    )
}

/// The schedule's true next slot, if a clock that was ahead has made it skip that one.
fn skipped_slot(schedule: &Schedule, now: Timestamp) -> Option<Timestamp> {
    let slot_after = |at| slot_after(&schedule.cron, &schedule.time_zone, at).ok();
    // A clock that is set back a little must not repeat the slot that has just fired.
    let latest = slot_after(now.checked_add(CLOCK_TOLERANCE).ok()?).unwrap_or(now);
    if schedule.next_at <= latest {
        return None;
    }
    slot_after(now).filter(|slot| *slot < schedule.next_at)
}

/// Adds a schedule. Its time zone defaults to the budget's.
pub async fn add(
    cx: &Context,
    name: String,
    cron: &str,
    time_zone: Option<String>,
    task: NewTask,
) -> Result<Schedule> {
    validate_name(&name).map_err(|why| Problem::new(Code::InvalidInput, why))?;
    // A browser takes such a name in an address for a folder.
    if name.chars().all(|c| c == '.') {
        return Err(Problem::new(
            Code::InvalidInput,
            "the name must have more than dots",
        ));
    }
    let (template, _) = tasks::draft(cx, task).await?;
    let mut tx = cx.write().await?;
    if tx.schedules().await?.iter().any(|other| other.name == name) {
        return Err(Problem::new(
            Code::WrongState,
            format!("there is a schedule called `{name}` already"),
        )
        .hint("remove it first, or choose another name"));
    }
    let time_zone = time_zone.unwrap_or(
        zone_of(&tx.ledger().budget().await?)?
            .iana_name()
            .unwrap_or(LOCAL)
            .to_owned(),
    );
    let cron = cron.trim().to_owned();
    let next_at = slot_after(&cron, &time_zone, tx.now().await?)?;
    let schedule = Schedule {
        name,
        cron,
        time_zone,
        template,
        next_at,
        last_task_id: None,
    };
    let data = ScheduleAdded {
        name: schedule.name.clone(),
        cron: schedule.cron.clone(),
        title: schedule.template.title.clone(),
    };
    tx.record(&cx.actor, None, data).await?;
    tx.save_schedule(&schedule).await?;
    tx.commit().await?;
    Ok(schedule)
}

pub async fn remove(cx: &Context, name: &str) -> Result<Schedule> {
    let name = name.trim();
    let mut tx = cx.write().await?;
    let schedule = tx
        .schedules()
        .await?
        .into_iter()
        .find(|schedule| schedule.name == name)
        .ok_or_else(|| {
            Problem::new(Code::NotFound, format!("there is no schedule `{name}`"))
                .hint("see them with `reeve schedule list`")
        })?;
    tx.record(
        &cx.actor,
        None,
        ScheduleRemoved {
            name: name.to_owned(),
        },
    )
    .await?;
    tx.remove_schedule(name).await?;
    tx.commit().await?;
    Ok(schedule)
}

pub async fn list(cx: &Context) -> Result<Vec<Schedule>> {
    let mut tx = cx.read().await?;
    let now = tx.now().await?;
    let mut schedules = tx.schedules().await?;
    for schedule in &mut schedules {
        schedule.next_at = skipped_slot(schedule, now).unwrap_or(schedule.next_at);
    }
    Ok(schedules)
}

/// The status of the task that each of `schedules` made last.
pub async fn last_statuses(
    cx: &Context,
    schedules: &[Schedule],
) -> Result<HashMap<TaskId, TaskStatus>> {
    let ids: Vec<&TaskId> = schedules
        .iter()
        .filter_map(|one| one.last_task_id.as_ref())
        .collect();
    let tasks = tree::load(&mut cx.read().await?, ids).await?;
    Ok(tasks
        .into_iter()
        .map(|task| (task.id, task.status))
        .collect())
}

/// Corrects the schedules whose next slot is too late because the clock was ahead.
async fn correct_schedules(cx: &Context) -> Result<()> {
    if misplaced(&mut cx.read().await?).await?.is_empty() {
        return Ok(());
    }
    let mut tx = cx.write().await?;
    for (schedule, next_at) in misplaced(&mut tx).await? {
        let data = ScheduleCorrected {
            name: schedule.name.clone(),
            was: schedule.next_at,
            next_at,
        };
        tx.record(&Actor::Reeve, None, data).await?;
        tx.save_schedule(&Schedule {
            next_at,
            ..schedule
        })
        .await?;
    }
    Ok(tx.commit().await?)
}

/// The template, based on the current tip of its branch. If that branch is gone, it is based on the
/// branch that is checked out.
async fn brought_up_to_date(cx: &Context, template: Task) -> Result<Task> {
    if let (Some(repository), Some(branch)) = (&cx.repository, &template.target_branch)
        && let Some(tip) = repository.branch_tip(branch).await?
    {
        return Ok(Task {
            base_commit: Some(tip),
            ..template
        });
    }
    let Task {
        target_branch,
        base_commit,
        ..
    } = tasks::blank(cx, template.title.clone()).await?;
    Ok(Task {
        target_branch,
        base_commit,
        ..template
    })
}

/// Makes and starts the tasks that are due. Returns how long until another could be.
pub(crate) async fn fire_due(cx: &Context) -> Result<Option<Duration>> {
    correct_schedules(cx).await?;
    let now = cx.read().await?.now().await?;
    let found = due(&mut cx.read().await?, now).await?;
    for schedule in found {
        // If the update fails, make the task anyway. A task that cannot start says why, whereas a
        // slot without a task would go unnoticed.
        let template = brought_up_to_date(cx, schedule.template.clone())
            .await
            .unwrap_or(schedule.template.clone());
        let reeve = cx.acting_as(Actor::Reeve);
        let mut tx = cx.write().await?;
        if due(&mut tx, now).await?.contains(&schedule) {
            let task = Task {
                id: new_id()?,
                created_at: now,
                started: true,
                ..template
            };
            tasks::insert(&reeve, &mut tx, &task, &WorkTree::default()).await?;
            let data = ScheduleFired {
                name: schedule.name.clone(),
                task_id: task.id.clone(),
                slot: schedule.next_at,
            };
            tx.record(&Actor::Reeve, None, data).await?;
            // A cron expression that names its years can run out of slots.
            let next_at =
                slot_after(&schedule.cron, &schedule.time_zone, now).unwrap_or(Timestamp::MAX);
            tx.save_schedule(&Schedule {
                next_at,
                last_task_id: Some(task.id),
                ..schedule
            })
            .await?;
        }
        tx.commit().await?;
    }
    let schedules = cx.read().await?.schedules().await?;
    let next = schedules
        .iter()
        .map(|schedule| schedule.next_at)
        .filter(|at| *at > now)
        .min();
    Ok(next.map(|at| at.duration_since(now).unsigned_abs().min(LONGEST_SLEEP)))
}

/// The schedules that have skipped a slot, each with that slot.
async fn misplaced(tx: &mut Tx) -> Result<Vec<(Schedule, Timestamp)>> {
    let now = tx.now().await?;
    let with_slot = |schedule| skipped_slot(&schedule, now).map(|slot| (schedule, slot));
    Ok(tx
        .schedules()
        .await?
        .into_iter()
        .filter_map(with_slot)
        .collect())
}

async fn due(tx: &mut Tx, now: Timestamp) -> Result<Vec<Schedule>> {
    let mut due = Vec::new();
    for schedule in tx
        .schedules()
        .await?
        .into_iter()
        .filter(|schedule| schedule.next_at <= now)
    {
        match &schedule.last_task_id {
            Some(last) if holds_up(tx.get::<Task>(last.as_str()).await?.status) => {}
            _ => due.push(schedule),
        }
    }
    Ok(due)
}

#[cfg(test)]
mod tests {
    use reeve_core::id::Entropy;

    use super::*;

    fn skipped(cron: &str, next_at: Timestamp, now: &str) -> Option<String> {
        let schedule = Schedule {
            name: "s".to_owned(),
            cron: cron.to_owned(),
            time_zone: "UTC".to_owned(),
            template: Task::new(Entropy(1).into(), "t".to_owned(), Timestamp::UNIX_EPOCH),
            next_at,
            last_task_id: None,
        };
        skipped_slot(&schedule, now.parse().unwrap()).map(|slot| slot.to_string())
    }

    #[test]
    fn a_clock_that_is_set_back_a_little_repeats_no_slot() {
        let tomorrow = "2026-05-02T09:00:00Z".parse().unwrap();
        assert_eq!(skipped("0 9 * * *", tomorrow, "2026-05-01T08:59:30Z"), None);
        assert_eq!(
            skipped("0 9 * * *", tomorrow, "2026-05-01T07:00:00Z").unwrap(),
            "2026-05-01T09:00:00Z"
        );
    }

    #[test]
    fn a_schedule_that_ran_out_of_slots_by_a_wrong_clock_gets_them_back() {
        let once = "0 0 9 1 6 * 2026";
        assert_eq!(
            skipped(once, Timestamp::MAX, "2026-05-01T00:00:00Z").unwrap(),
            "2026-06-01T09:00:00Z"
        );
        assert_eq!(skipped(once, Timestamp::MAX, "2026-07-01T00:00:00Z"), None);
    }
}
