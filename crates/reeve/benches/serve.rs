//! `reeve serve`: its start, its idle cost, its delay before a run, its pages at scale, and a burst of tasks.
//! Run it with `scripts/bench`.

use std::fs::File;
use std::sync::{Mutex, mpsc};
use std::time::{Duration, Instant};

use reeve_testkit::{Model, Reply, Server, World, document, eventually, median, memory, timed};
use rustix::fs::{Advice, fadvise};
use serde_json::{Value, json};

const TASKS: u32 = 100_000;
const BURST: usize = 200;
const IDLE: Duration = Duration::from_secs(10);

fn world(model: &Model) -> World {
    let mut world = World::new(env!("CARGO_BIN_EXE_reeve"));
    world.serve(model);
    world.configure("[runtime]\nbackend = 'http'");
    world
}

fn add(server: &Server, starts: bool) -> Value {
    server
        .post("tasks", json!({ "text": "Write the battlecard", "capability": "competitive_response", "start": starts }))
}

fn page(server: &Server, workspace: &Value, page: &str) -> Duration {
    let line = format!("GET /w/{}/{page}", workspace.as_str().unwrap());
    timed(|| assert_eq!(server.send_as(&server.token, &line, "").status, 200))
}

fn processor_time(server: &Server) -> Duration {
    let threads = std::fs::read_dir(format!("/proc/{}/task", server.process.id()))
        .unwrap()
        .flatten();
    let ran =
        threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("schedstat")).ok());
    Duration::from_nanos(
        ran.map(|text| {
            text.split_whitespace()
                .next()
                .unwrap()
                .parse::<u64>()
                .unwrap()
        })
        .sum(),
    )
}

/// Linux maps a cached file in the pieces that it was cached in, so what counts as resident
/// depends on who last wrote or read the program.
fn drop_program_from_cache() {
    let program = File::open(env!("CARGO_BIN_EXE_reeve")).unwrap();
    program.sync_all().unwrap();
    fadvise(&program, 0, None, Advice::DontNeed).unwrap();
}

fn start_and_idle(model: &Model) -> bool {
    let world = world(model);
    let workspace = world.json(&["workspace", "show"])["id"].clone();
    let started = || {
        let server = Server::start(&world, &[]);
        page(&server, &workspace, "inbox");
        server
    };
    let ready = median((0..21).map(|_| timed(|| drop(started()))).collect());
    let as_cached = memory(&started().process, "VmRSS").unwrap();
    println!(
        "ready: {ready:?} to the first page; {as_cached} KiB resident with the program as it was cached"
    );

    drop_program_from_cache();
    let server = started();
    std::thread::sleep(IDLE + Duration::from_secs(2));
    let before = processor_time(&server);
    std::thread::sleep(IDLE);
    let ran = processor_time(&server).saturating_sub(before);
    let [resident, own] =
        ["VmRSS", "RssAnon"].map(|figure| memory(&server.process, figure).unwrap());
    println!(
        "idle, read from disk: {resident} KiB resident, {own} KiB of it its own; {ran:?} of CPU in {IDLE:?}"
    );
    ready < Duration::from_millis(200) && resident < 30 << 10 && ran < Duration::from_millis(10)
}

fn first_request() -> bool {
    let (arrived, arrivals) = mpsc::channel();
    let arrived = Mutex::new(arrived);
    let model = Model::scripted(move |_, _| {
        arrived.lock().unwrap().send(Instant::now()).unwrap();
        Reply::say(&document("competitive_response"))
    });
    let world = world(&model);
    let server = Server::start(&world, &[]);
    let measure = |start: &dyn Fn(&str)| {
        let one = |_| {
            let task = add(&server, false)["id"].as_str().unwrap().to_owned();
            let asked = Instant::now();
            start(&task);
            let delay = arrivals.recv().unwrap() - asked;
            eventually("it has run", || {
                server.get(&format!("tasks/{task}"))["status"] == "review"
            });
            delay
        };
        median((0..21).map(one).collect())
    };
    let by_route = measure(&|task| drop(server.post(&format!("tasks/{task}/start"), json!({}))));
    let by_command = measure(&|task| drop(world.json(&["task", "start", task])));
    println!("to the first model request: {by_route:?} by the API, {by_command:?} by the command");
    println!(
        "after those runs: {} KiB resident",
        memory(&server.process, "VmRSS").unwrap()
    );
    by_route.max(by_command) < Duration::from_millis(100)
}

fn many_tasks(model: &Model) -> bool {
    let world = world(model);
    let (server, workspace) = (
        Server::start(&world, &[]),
        world.json(&["workspace", "show"])["id"].clone(),
    );
    add(&server, false);
    // Copies of that task, each with an id of its own.
    let copies = "WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < $1)
        INSERT INTO tasks (id, seq, workspace_id, status, body)
        SELECT printf('%012d', i), i, workspace_id, status, json_set(body, '$.id', printf('%012d', i)) FROM n, tasks";
    let store = rusqlite::Connection::open(world.reeve_home.join("reeve.db")).unwrap();
    assert_eq!(store.execute(copies, [TASKS]).unwrap() + 1, TASKS as usize);
    let lists = [
        "tasks",
        "tasks?cursor=50000",
        "tasks?status=queued",
        "tasks?status=failed",
        "plans",
        "inbox",
    ];
    let times =
        lists.map(|list| median((0..51).map(|_| page(&server, &workspace, list)).collect()));
    println!(
        "with {TASKS} tasks: {:?}",
        lists.iter().zip(times).collect::<Vec<_>>()
    );
    times.iter().all(|time| *time < Duration::from_millis(20))
}

/// The card of a change with 500 files and 20,000 lines, as a first result and as a revision on a branch that has moved.
fn large_card() -> bool {
    let mut world = World::new(env!("CARGO_BIN_EXE_reeve"));
    world.agent(r#"for n in $(seq 500); do seq 40 | sed "s/.*/let value& = call($n, \"$$\"); \/\/ $(date +%N)/" > file$n.rs; done"#);
    let task = world.json(&["run", "fix it"])["task_id"]
        .as_str()
        .unwrap()
        .to_owned();
    let workspace = world.json(&["workspace", "show"])["id"].clone();
    let server = Server::start(&world, &[]);
    let measure = |address: &str| {
        median(
            (0..21)
                .map(|_| page(&server, &workspace, address))
                .collect(),
        )
    };
    let first = measure("inbox");
    let file = format!("artifacts/{task}/lines?file=499");
    let (cold_file, warm_file) = (page(&server, &workspace, &file), measure(&file));
    world.json(&["decision", "revise", &task, "again"]);
    world.commit("other", "landed meanwhile\n");
    world.json(&["task", "start", &task]);
    let revised = measure("inbox");
    let at_terminal = median(
        (0..21)
            .map(|_| timed(|| drop(world.reeve(&["decision", "show", &task]).ok())))
            .collect(),
    );
    println!(
        "a card of 500 files: {first:?}; revised in every line {revised:?}, or {at_terminal:?} by the command; one file {warm_file:?}, and {cold_file:?} the first time"
    );
    first.max(revised) < Duration::from_millis(200)
}

fn search(model: &Model) -> bool {
    const AREAS: [&str; 7] = [
        "billing",
        "authentication",
        "export",
        "scheduler",
        "onboarding",
        "search",
        "webhooks",
    ];
    let world = world(model);
    let row = |number: u32| {
        let area = AREAS[number as usize % AREAS.len()];
        format!(
            "Report on {area} for customer{number},Say how {area} did in week {} and what went wrong,cadence_reporting\n",
            number % 52
        )
    };
    world.write(
        "tasks.csv",
        &format!(
            "title,description,capability\n{}",
            (0..TASKS).map(row).collect::<String>()
        ),
    );
    world.json(&["task", "import", "tasks.csv"]);
    let workspace = world.json(&["workspace", "show"])["id"].clone();
    let server = Server::start(&world, &[]);
    let queries = [
        "report",
        "billing+week+7",
        "authent",
        "customer4321",
        "nowhere",
        "cust",
        "billing&status=failed",
    ];
    let times = queries.map(|query| {
        median(
            (0..21)
                .map(|_| page(&server, &workspace, &format!("tasks?q={query}")))
                .collect(),
        )
    });
    let by_command = median(
        (0..21)
            .map(|_| timed(|| drop(world.json(&["task", "list", "--search", "billing week 7"]))))
            .collect(),
    );
    println!(
        "a search of {TASKS} tasks: {:?}; by the command {by_command:?}",
        queries.iter().zip(times).collect::<Vec<_>>()
    );
    times.iter().all(|time| *time < Duration::from_millis(50))
}

fn burst(model: &Model) -> bool {
    let world = world(model);
    let server = Server::start(&world, &["--jobs", &BURST.to_string()]);
    let (workspace, mut times) = (world.json(&["workspace", "show"])["id"].clone(), Vec::new());
    let took = timed(|| {
        std::thread::scope(|threads| {
            (0..BURST).for_each(|_| drop(threads.spawn(|| add(&server, true))));
            eventually("all have run", || {
                times.push(page(&server, &workspace, "tasks"));
                server.get("decisions?limit=1000")["items"]
                    .as_array()
                    .unwrap()
                    .len()
                    == BURST
            });
        });
    });
    let slowest = *times.iter().max().unwrap();
    println!(
        "{BURST} tasks at once: {took:?}; pages meanwhile {:?} at the median, {slowest:?} at most",
        median(times)
    );
    let runs = world.items(&["receipt", "list"]);
    runs.len() == BURST
        && runs.iter().all(|run| run["status"] == "succeeded")
        && slowest < Duration::from_secs(2)
}

fn main() {
    let model = Model::replying([
        Reply::say(&document("competitive_response")).after(Duration::from_secs(1))
    ]);
    assert_eq!(
        [
            start_and_idle(&model),
            first_request(),
            many_tasks(&model),
            large_card(),
            search(&model),
            burst(&model)
        ],
        [true; 6]
    );
}
