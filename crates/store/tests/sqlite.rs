//! The store's promises, on a real SQLite database in a temporary folder.

use std::path::PathBuf;

use jiff::Timestamp;
use reeve_core::actor::Actor;
use reeve_core::audit::event::TaskCreated;
use reeve_core::audit::{Break, Head};
use reeve_core::budget::{Account, Budget, Hold, InFlightRequest, Scope};
use reeve_core::id::{Entropy, WorkspaceId};
use reeve_core::money::{Charge, Cost, Usage, Usd};
use reeve_core::page::PageRequest;
use reeve_core::receipt::CapKind;
use reeve_core::task::{Move, Task};
use reeve_store::{Error, Filter, Ready, Store, Tx};
use tempfile::TempDir;

/// A new database with one workspace.
struct Fixture {
    store: Store,
    workspace: WorkspaceId,
    file: PathBuf,
    _folder: TempDir,
}

impl Fixture {
    async fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("reeve.db");
        let store = Store::open(&file).await.unwrap();
        Self {
            workspace: register(&store, 1).await,
            store,
            file,
            _folder: folder,
        }
    }

    async fn read(&self) -> Tx {
        self.store.read(&self.workspace).await.unwrap()
    }

    async fn write(&self) -> Tx {
        self.store.write(&self.workspace).await.unwrap()
    }

    async fn add(&self, tasks: &[Task]) {
        let mut tx = self.write().await;
        for task in tasks {
            insert(&mut tx, task).await;
        }
        tx.commit().await.unwrap();
    }

    /// Changes the database as another program would.
    fn tamper(&self, sql: &str) {
        let connection = rusqlite::Connection::open(&self.file).unwrap();
        connection.execute_batch(sql).unwrap();
    }
}

async fn register(store: &Store, number: u64) -> WorkspaceId {
    let name = format!("workspace {number}");
    let registering = store.workspace(&name, Entropy(number).into(), Budget::default);
    registering.await.unwrap().id
}

fn task(number: u64) -> Task {
    let title = format!("task {number}");
    Task::new(Entropy(number).into(), title, Timestamp::UNIX_EPOCH)
}

/// Stores a new task with its event.
async fn insert(tx: &mut Tx, task: &Task) {
    let event = TaskCreated::of(task);
    tx.record(&Actor::Operator, None, event).await.unwrap();
    tx.save(task).await.unwrap();
}

async fn all_tasks(tx: &mut Tx) -> Vec<Task> {
    tx.all(Filter::default()).await.unwrap()
}

/// Checks each link of the audit chain, and returns where it ends.
async fn follow_chain(store: &Store, workspace: &WorkspaceId) -> Result<Head, Break> {
    let mut tx = store.read(workspace).await.unwrap();
    let events = tx.events(None, PageRequest::first(1000)).await.unwrap();
    let mut head = Head::genesis();
    for event in &events.items {
        head.advance(workspace, event)?;
    }
    assert_eq!(head, tx.head().await.unwrap());
    Ok(head)
}

/// The titles of the ready tasks, in the queue's order.
async fn ready(tx: &mut Tx, only_started: bool) -> Vec<String> {
    let which = Ready {
        scope: &[],
        only_started,
        ahead: false,
        without: &[],
        after: None,
        limit: 100,
    };
    let mut titles = Vec::new();
    for entry in tx.queue().ready_entries(which).await.unwrap() {
        let task: Task = tx.get(entry.task_id.as_str()).await.unwrap();
        titles.push(task.title);
    }
    titles
}

fn usd(dollars: u64) -> Usd {
    Usd::from_micros(dollars * 1_000_000)
}

fn time(text: &str) -> Timestamp {
    text.parse().unwrap()
}

fn charge(dollars: u64) -> Charge {
    Charge {
        model: "model".to_owned(),
        usage: Usage::plain(10, 5),
        cost_usd: usd(dollars),
        estimated: false,
    }
}

/// Books one request that `agent` sent at the time `at`.
async fn book(tx: &mut Tx, agent: &str, at: &str, charge: Charge) {
    let entropy = Entropy(time(at).as_second().unsigned_abs());
    let hold = Hold {
        run_id: entropy.into(),
        task_id: entropy.into(),
        account: Account {
            agent: agent.to_owned(),
            capability: "capability".to_owned(),
            session_id: None,
        },
        model: charge.model.clone(),
        kind: CapKind::Hard,
        max_cost: charge.cost_usd,
        max_tokens: None,
        session_cap: None,
        estimate: Usd::ZERO,
        spent: Usd::ZERO,
        tokens: 0,
        requests_in_flight: Vec::new(),
        room_needed: None,
    };
    let request = InFlightRequest {
        id: entropy.into(),
        at: time(at),
        reserved: charge.clone(),
    };
    tx.ledger().book(&hold, &request, &charge).await.unwrap();
}

#[tokio::test]
async fn a_change_and_its_event_appear_together_when_they_commit() {
    let db = Fixture::new().await;
    let mut writer = db.write().await;
    insert(&mut writer, &task(1)).await;

    let mut before = db.read().await;
    assert_eq!(all_tasks(&mut before).await, []);
    assert_eq!(before.head().await.unwrap(), Head::genesis());

    writer.commit().await.unwrap();
    let mut after = db.read().await;
    assert_eq!(all_tasks(&mut after).await, [task(1)]);
    assert_eq!(after.event(1).await.unwrap().kind, "task.created");
    assert_eq!(all_tasks(&mut before).await, [], "a reader keeps its view");
}

#[tokio::test]
async fn a_dropped_transaction_leaves_no_record_event_or_queue_entry() {
    let db = Fixture::new().await;
    let mut dropped = db.write().await;
    insert(&mut dropped, &task(1)).await;
    drop(dropped);
    db.add(&[task(2)]).await;

    let mut tx = db.read().await;
    assert_eq!(all_tasks(&mut tx).await, [task(2)]);
    assert_eq!(ready(&mut tx, false).await, ["task 2"]);
    assert_eq!(follow_chain(&db.store, &db.workspace).await.unwrap().seq, 1);
}

#[tokio::test]
async fn two_stores_on_one_file_extend_one_audit_chain() {
    let db = Fixture::new().await;
    let other = Store::open(&db.file).await.unwrap();
    for (number, store) in (1..).zip([&db.store, &other, &db.store, &other]) {
        let mut tx = store.write(&db.workspace).await.unwrap();
        insert(&mut tx, &task(number)).await;
        tx.commit().await.unwrap();
    }
    assert_eq!(follow_chain(&db.store, &db.workspace).await.unwrap().seq, 4);
}

#[tokio::test]
async fn an_altered_or_removed_event_breaks_the_chain_at_that_event() {
    let db = Fixture::new().await;
    db.add(&[task(1), task(2), task(3), task(4)]).await;

    db.tamper("UPDATE events SET body = replace(body, 'task 3', 'task 9') WHERE seq = 3");
    let followed = follow_chain(&db.store, &db.workspace).await;
    assert_eq!(followed, Err(Break::Altered(3)));

    db.tamper("DELETE FROM events WHERE seq = 2");
    let followed = follow_chain(&db.store, &db.workspace).await;
    assert_eq!(followed, Err(Break::Missing(2)));
}

#[tokio::test]
async fn a_workspace_sees_none_of_anothers_tasks_events_or_spend() {
    let db = Fixture::new().await;
    let other = register(&db.store, 2).await;
    let mut tx = db.write().await;
    insert(&mut tx, &task(1)).await;
    book(&mut tx, "sales", "2027-03-01T12:00Z", charge(1)).await;
    tx.commit().await.unwrap();

    let mut tx = db.store.read(&other).await.unwrap();
    assert_eq!(all_tasks(&mut tx).await, []);
    assert!(tx.get::<Task>(task(1).id.as_str()).await.is_err());
    assert_eq!(ready(&mut tx, false).await, [""; 0]);
    assert_eq!(follow_chain(&db.store, &other).await, Ok(Head::genesis()));
    let march = time("2027-03-01T00:00Z")..time("2027-04-01T00:00Z");
    assert_eq!(tx.ledger().spending(&march).await.unwrap(), []);
}

#[tokio::test]
async fn pages_give_each_task_once_while_tasks_are_added_and_changed() {
    let db = Fixture::new().await;
    db.add(&[task(1), task(2), task(3), task(4)]).await;
    let mut tx = db.write().await;
    let mut request = PageRequest::first(2);
    let first = tx.list::<Task>(Filter::default(), request).await.unwrap();
    assert_eq!(first.items, [task(4), task(3)]);

    insert(&mut tx, &task(5)).await;
    let mut paused = task(1);
    paused.apply(Move::Pause).unwrap();
    tx.save(&paused).await.unwrap();

    request.cursor = Some(first.next.unwrap().parse().unwrap());
    let last = tx.list::<Task>(Filter::default(), request).await.unwrap();
    assert_eq!(last.items, [task(2), paused]);
    assert_eq!(last.next, None);
}

#[tokio::test]
async fn a_task_is_ready_only_while_all_that_it_waits_for_is_done() {
    let db = Fixture::new().await;
    let [mut first, mut second, last] = [1, 2, 3].map(task);
    db.add(&[first.clone(), second.clone(), last.clone()]).await;
    let mut tx = db.write().await;
    let waits = [(&last.id, &first.id), (&last.id, &second.id)];
    tx.add_waits(&waits).await.unwrap();
    assert_eq!(ready(&mut tx, false).await, ["task 1", "task 2"]);

    second.apply(Move::Cancel).unwrap();
    tx.save(&second).await.unwrap();
    first.apply(Move::Resolve).unwrap();
    tx.save(&first).await.unwrap();
    assert_eq!(ready(&mut tx, false).await, [""; 0]);

    second.apply(Move::Resolve).unwrap();
    tx.save(&second).await.unwrap();
    assert_eq!(ready(&mut tx, false).await, ["task 3"]);

    first.apply(Move::Reopen).unwrap();
    tx.save(&first).await.unwrap();
    assert_eq!(ready(&mut tx, false).await, ["task 1"]);
}

#[tokio::test]
async fn a_worker_is_offered_only_started_tasks_and_nobody_a_paused_one() {
    let db = Fixture::new().await;
    let [queued, mut started, mut paused] = [1, 2, 3].map(task);
    started.started = true;
    paused.apply(Move::Pause).unwrap();
    db.add(&[queued, started, paused]).await;

    let mut tx = db.read().await;
    assert_eq!(ready(&mut tx, false).await, ["task 1", "task 2"]);
    assert_eq!(ready(&mut tx, true).await, ["task 2"]);
}

#[tokio::test]
async fn a_periods_total_counts_its_whole_days_and_its_partial_ones_once() {
    let db = Fixture::new().await;
    let mut tx = db.write().await;
    // Each cost is a power of two, so a total shows which charges are in it.
    for (at, dollars) in [
        ("2027-03-01T17:59:59Z", 1),
        ("2027-03-01T18:00:00Z", 2),
        ("2027-03-02T12:00:00Z", 4),
        ("2027-03-03T17:59:59Z", 8),
        ("2027-03-03T18:00:00Z", 16),
    ] {
        book(&mut tx, "sales", at, charge(dollars)).await;
    }

    let everyone = Scope::default();
    let two_days = time("2027-03-01T18:00Z")..time("2027-03-03T18:00Z");
    let one_hour = time("2027-03-02T12:00Z")..time("2027-03-02T13:00Z");
    let asked = [(&everyone, two_days), (&everyone, one_hour)];
    assert_eq!(tx.ledger().spent(&asked).await.unwrap(), [usd(14), usd(4)]);
}

#[tokio::test]
async fn totals_tell_agents_apart_and_say_what_is_unconfirmed() {
    let db = Fixture::new().await;
    let mut tx = db.write().await;
    let unconfirmed = Charge {
        estimated: true,
        ..charge(2)
    };
    book(&mut tx, "sales", "2027-03-01T10:00Z", charge(1)).await;
    book(&mut tx, "sales", "2027-03-01T11:00Z", unconfirmed).await;
    book(&mut tx, "design", "2027-03-01T12:00Z", charge(4)).await;

    let day = time("2027-03-01T00:00Z")..time("2027-03-02T00:00Z");
    let everyone = Scope::default();
    let sales = Scope::of("sales", "capability");
    let asked = [(&everyone, day.clone()), (&sales, day)];
    assert_eq!(
        tx.ledger().costs(&asked).await.unwrap(),
        [Cost::new(usd(7), usd(2)), Cost::new(usd(3), usd(2))]
    );
}

#[tokio::test]
async fn a_database_of_a_newer_format_is_refused() {
    let db = Fixture::new().await;
    db.tamper("INSERT INTO migrations SELECT MAX(version) + 1 FROM migrations");
    let error = Store::open(&db.file).await.unwrap_err();
    assert!(
        matches!(error, Error::Newer { found, known } if found == known + 1),
        "{error}"
    );
}
