//! Which tasks a scheduler tries and in what order, which runs are admitted, and what becomes of a dead one.

use std::sync::{Arc, Mutex};

use jiff::{SignedDuration, Timestamp};
use reeve_core::actor::Actor;
use reeve_core::audit::event::SessionStarted;
use reeve_core::budget::{Hold, InFlightRequest, Period, Shortfall};
use reeve_core::decision::Subject;
use reeve_core::money::{Charge, Usage};
use reeve_core::outage::{Failure, FailureKind};
use reeve_core::problem::Code;
use reeve_core::provider::Provider;
use reeve_core::receipt::{CapKind, Receipt, RunStatus};
use reeve_core::session::{Session, Terms};
use reeve_core::task::{Action, Kind, Priority, Task, TaskStatus};
use tokio_util::sync::CancellationToken;

use super::{Fixture, document_task, isolated, task_after, usd};
use crate::closing::close;
use crate::closing::product::Product;
use crate::context::new_id;
use crate::control::{self, Control};
use crate::dispatch::Starter;
use crate::schedule::recovery;
use crate::schedule::scheduler::{self, TaskScope};
use crate::site::lock::{self, Lock};
use crate::spend::budget::{self, BudgetChange};
use crate::spend::{pauses, providers};
use crate::work::lookup;
use crate::work::tasks::NewTask;
use crate::{Progress, Watcher};

/// A session's cap that no task fits.
const TOO_LITTLE: f64 = 0.01;

/// Opens a session as `sessions::open` does, but without its trial of the sandbox.
async fn open_session(reeve: &Fixture, cap: f64, scope: &[&Task]) -> (Session, Lock) {
    let terms = Terms {
        max_cost_usd: usd(cap),
        max_receipts: None,
        scope: scope.iter().map(|node| node.id.clone()).collect(),
        cap: CapKind::Hard,
        jobs: 1,
        provider: None,
        model: None,
        ahead: false,
    };
    let session = Session::new(new_id().unwrap(), terms.clone(), Timestamp::now());
    let lock = lock::try_take(&reeve.cx, session.id.as_str()).await;
    let started = SessionStarted {
        session_id: session.id.clone(),
        terms,
    };
    let mut tx = reeve.cx.write().await.unwrap();
    tx.record(&Actor::Operator, None, started).await.unwrap();
    tx.save(&session).await.unwrap();
    tx.commit().await.unwrap();
    (session, lock.unwrap().unwrap())
}

/// The titles of the tasks that a real scheduler tries to start, in order. Its session can afford none of them, so it
/// lists each as skipped, and no agent starts.
async fn tried_by_a_session(reeve: &Fixture, scope: &[&Task], watcher: &Watcher) -> Vec<String> {
    let (session, _lock) = open_session(reeve, TOO_LITTLE, scope).await;
    let working = Box::pin(scheduler::work_session(&reeve.cx, &session.id, watcher));
    let ended = working.await.unwrap();
    assert_eq!(ended.run_count, 0);
    ended.skipped.into_iter().map(|task| task.title).collect()
}

async fn tried(reeve: &Fixture, scope: &[&Task]) -> Vec<String> {
    tried_by_a_session(reeve, scope, &Watcher::default()).await
}

/// A watcher that stops its scheduler at the first warning, and keeps that warning.
fn stopping_at_a_warning() -> (Watcher, Arc<Mutex<String>>) {
    let warning = Arc::new(Mutex::new(String::new()));
    let cancel = CancellationToken::new();
    let watcher = Watcher {
        cancel: cancel.clone(),
        on_progress: Arc::new({
            let warning = warning.clone();
            move |progress| {
                if let Progress::Warning(text) = progress {
                    *warning.lock().unwrap() = text;
                    cancel.cancel();
                }
            }
        }),
    };
    (watcher, warning)
}

async fn set_daily_cap(reeve: &Fixture, dollars: f64) {
    let change = BudgetChange {
        caps: vec![(Period::Day, Some(usd(dollars)))],
        time_zone: Some("UTC".to_owned()),
        ..BudgetChange::default()
    };
    budget::set(&reeve.cx, change).await.unwrap();
}

async fn holds(reeve: &Fixture) -> Vec<Hold> {
    let mut tx = reeve.cx.read().await.unwrap();
    tx.ledger().holds().await.unwrap()
}

/// Notes a request of the only live run as sent at the time `at`, and not yet answered.
async fn send_request(reeve: &Fixture, worst_case: f64, at: Timestamp) {
    let [mut hold] = holds(reeve).await.try_into().unwrap();
    hold.requests_in_flight.push(InFlightRequest {
        id: new_id().unwrap(),
        at,
        reserved: Charge {
            model: hold.model.clone(),
            usage: Usage::plain(1000, 1000),
            cost_usd: usd(worst_case),
            estimated: true,
        },
    });
    let mut tx = reeve.cx.write().await.unwrap();
    tx.ledger().save_hold(&hold).await.unwrap();
    tx.commit().await.unwrap();
}

async fn last_run(reeve: &Fixture, task: &Task) -> Receipt {
    lookup::receipt(&reeve.cx, task.id.as_str()).await.unwrap()
}

fn part_of(parent: &Task, title: &str) -> NewTask {
    NewTask {
        parent: Some(parent.id.to_string()),
        ..document_task(title)
    }
}

fn node(kind: Kind) -> NewTask {
    NewTask {
        text: format!("The {kind}"),
        kind,
        ..NewTask::default()
    }
}

#[test]
fn the_most_urgent_task_goes_first_and_among_equals_the_oldest() {
    isolated(async |reeve| {
        // The scheduler reads eight entries of the queue at first, so these take two reads.
        let priorities = [Priority::Low, Priority::Normal, Priority::Urgent];
        for (number, priority) in (1..=9).zip(priorities.into_iter().cycle()) {
            let new = NewTask {
                priority: Some(priority),
                ..document_task(&number.to_string())
            };
            reeve.add(new).await;
        }
        assert_eq!(tried(reeve, &[]).await.join(" "), "3 6 9 2 5 8 1 4 7");
    });
}

#[test]
fn a_task_is_neither_tried_nor_admitted_until_the_one_before_it_is_approved() {
    isolated(async |reeve| {
        let first = reeve.document_in_review().await;
        let second = reeve.add(task_after(&first, "Second")).await;
        assert_eq!(tried(reeve, &[]).await, [""; 0]);
        let refusal = reeve.admit(&second, Starter::Operator).await.err();
        assert_eq!(refusal.unwrap().problem.code, Code::WrongState);

        reeve.approve(&first).await.unwrap();
        assert_eq!(tried(reeve, &[]).await, ["Second"]);
    });
}

#[test]
fn a_task_that_comes_after_a_milestone_waits_for_all_of_its_parts() {
    isolated(async |reeve| {
        let milestone = reeve.add(node(Kind::Milestone)).await;
        let one = reeve.add(part_of(&milestone, "One")).await;
        let two = reeve.add(part_of(&milestone, "Two")).await;
        reeve.add(task_after(&milestone, "Later")).await;

        reeve.act(Action::Resolve, &one).await;
        assert_eq!(tried(reeve, &[]).await, ["Two"]);
        reeve.act(Action::Resolve, &two).await;
        assert_eq!(tried(reeve, &[]).await, ["Later"]);
    });
}

#[test]
fn a_session_tries_only_the_tasks_at_or_below_its_scope() {
    isolated(async |reeve| {
        let workstream = reeve.add(node(Kind::Workstream)).await;
        let milestone = NewTask {
            parent: Some(workstream.id.to_string()),
            ..node(Kind::Milestone)
        };
        let milestone = reeve.add(milestone).await;
        reeve.add(part_of(&milestone, "Deep")).await;
        reeve.add(part_of(&workstream, "Shallow")).await;
        let outside = reeve.add(document_task("Outside")).await;

        assert_eq!(tried(reeve, &[&workstream]).await, ["Deep", "Shallow"]);
        let two_nodes = [&milestone, &outside];
        assert_eq!(tried(reeve, &two_nodes).await, ["Deep", "Outside"]);
    });
}

#[test]
fn a_sessions_cap_counts_what_its_live_runs_hold_until_they_end() {
    isolated(async |reeve| {
        let first = reeve.add(document_task("First")).await;
        let second = reeve.add(document_task("Second")).await;
        let (session, _lock) = open_session(reeve, 1.5, &[]).await;
        let starter = Starter::Session(&session);
        let live = reeve.admit(&first, starter).await.unwrap();

        let refusal = reeve.admit(&second, starter).await.err().unwrap();
        assert_eq!(refusal.problem.code, Code::OverBudget);
        assert_eq!(reeve.reload(&second).await, second);

        let document = Some(Product::Document("Done.".to_owned()));
        let closing = Box::pin(close::close(&live.guard, live.receipt, document));
        closing.await.unwrap();
        let _live = reeve.admit(&second, starter).await.unwrap();
        assert_eq!(reeve.status(&second).await, TaskStatus::Running);
    });
}

#[test]
fn the_daily_cap_tells_money_that_is_held_from_money_that_is_spent() {
    isolated(async |reeve| {
        set_daily_cap(reeve, 1.5).await;
        let first = reeve.add(document_task("First")).await;
        let second = reeve.add(document_task("Second")).await;
        let live = reeve.admit(&first, Starter::Worker).await.unwrap();
        let refusal = reeve.admit(&second, Starter::Worker).await.err().unwrap();
        assert!(matches!(refusal.shortfall, Some(Shortfall::Held)));

        // The second request uses up tomorrow's cap, in case midnight passes during the test.
        let now = Timestamp::now();
        send_request(reeve, 1.0, now).await;
        send_request(reeve, 1.0, now + SignedDuration::from_hours(24)).await;
        drop(live);
        recovery::recover(&reeve.cx).await.unwrap();
        let refusal = reeve.admit(&second, Starter::Worker).await.err().unwrap();
        assert!(matches!(refusal.shortfall, Some(Shortfall::Spent(_))));
        assert_eq!(reeve.status(&second).await, TaskStatus::Queued);
    });
}

#[test]
fn started_tasks_that_pass_the_daily_cap_share_one_card_until_it_is_raised() {
    isolated(async |reeve| {
        set_daily_cap(reeve, 0.5).await;
        let milestone = reeve.add(node(Kind::Milestone)).await;
        let one = reeve.add(part_of(&milestone, "One")).await;
        let two = reeve.add(part_of(&milestone, "Two")).await;
        let start = Control {
            starts: true,
            ..Action::Start.into()
        };
        control::act(&reeve.cx, &milestone.id, &start)
            .await
            .unwrap();

        let scope = TaskScope {
            node: Some(milestone.id),
            jobs: 1,
            stays: true,
        };
        let (watcher, warning) = stopping_at_a_warning();
        let working = Box::pin(scheduler::work_scope(&reeve.cx, &scope, &watcher));
        working.await.unwrap();
        let card = reeve.only_pending().await;
        assert_eq!(card.subject, Subject::Blocker);
        assert_eq!(card.summary, *warning.lock().unwrap());
        for task in [&one, &two] {
            assert_eq!(reeve.status(task).await, TaskStatus::Queued);
        }

        set_daily_cap(reeve, 10.0).await;
        assert_eq!(reeve.pending().await, []);
    });
}

#[test]
fn the_tasks_of_a_paused_provider_are_not_tried_until_it_is_resumed() {
    isolated(async |reeve| {
        reeve.add(document_task("Waits")).await;
        let failure = Failure {
            until: Some(Timestamp::now() + SignedDuration::from_hours(1)),
            ..Failure::new(FailureKind::Limited, "slow down")
        };
        let run = new_id().unwrap();
        let pausing = pauses::pause(&reeve.cx, Provider::Claude, &failure, 0, &run);
        pausing.await.unwrap();

        let (watcher, warning) = stopping_at_a_warning();
        assert_eq!(tried_by_a_session(reeve, &[], &watcher).await, [""; 0]);
        assert!(warning.lock().unwrap().contains("claude"), "{warning:?}");

        let resuming = providers::resume(&reeve.cx, Provider::Claude);
        resuming.await.unwrap();
        assert_eq!(tried(reeve, &[]).await, ["Waits"]);
    });
}

#[test]
fn recovery_leaves_a_live_run_alone_and_closes_a_dead_one_at_its_worst_case() {
    isolated(async |reeve| {
        let task = reeve.add(document_task("Write it")).await;
        let live = reeve.admit(&task, Starter::Operator).await.unwrap();
        send_request(reeve, 0.25, Timestamp::now()).await;
        recovery::recover(&reeve.cx).await.unwrap();
        assert_eq!(last_run(reeve, &task).await.status, RunStatus::Running);

        drop(live);
        recovery::recover(&reeve.cx).await.unwrap();
        let run = last_run(reeve, &task).await;
        assert_eq!(run.status, RunStatus::Interrupted);
        assert_eq!([run.cost_usd, run.unconfirmed_usd], [usd(0.25); 2]);
        assert_eq!(holds(reeve).await, []);
        assert_eq!(reeve.status(&task).await, TaskStatus::Queued);
    });
}

#[test]
fn a_task_whose_runs_keep_dying_fails_after_two_retries() {
    isolated(async |reeve| {
        let task = reeve.add(document_task("Write it")).await;
        for status in [TaskStatus::Queued, TaskStatus::Queued, TaskStatus::Failed] {
            drop(reeve.admit(&task, Starter::Worker).await.unwrap());
            recovery::recover(&reeve.cx).await.unwrap();
            assert_eq!(reeve.status(&task).await, status);
        }
    });
}
