//! Crashes, a full disk, a locked database, and `reeve gc`.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use reeve_testkit::{Model, Ran, Reply, Server, World, eventually, processes_with};
use serde_json::{Value, json};

use crate::api::{call_over_mcp, until};
use crate::audit::connect;
use crate::caps::{INPUT, OUTPUT};
use crate::team::by_http;
use crate::{add, has, micros, run, status, text, world_with};

/// Approves a task with a git that does `script` in the place of moving the branch. The branch is not checked out, so
/// that one git does all of the landing.
fn approve_with(world: &World, task: &str, script: &str) {
    world.git("checkout -q --detach");
    let git = world.sh("command -v git").stdout;
    let wrapper = world.script(
        "git",
        &format!(
            r#"case "$*" in *"reeve: land"*) {script};; esac; exec {} "$@""#,
            git.trim()
        ),
    );
    let path = format!(
        "{}:{}",
        wrapper.parent().unwrap().display(),
        world.env["PATH"].display()
    );
    let ended = world
        .command(&["decision", "approve", task, "--note", "Fine."])
        .env("PATH", path)
        .status()
        .unwrap();
    assert_eq!(ended.code(), None);
}

#[test]
fn a_landing_that_is_cut_off_is_finished_or_never_was() {
    let world = world_with("echo four >> README.md");
    let task = run(&world, &[]);
    approve_with(&world, &task, "kill -9 $PPID; exit");
    assert_eq!(
        (
            status(&world, &task).as_str(),
            world.git("rev-list --count main").as_str()
        ),
        ("review", "1")
    );

    // git goes on after reeve has died, and is still at it when the next command comes.
    approve_with(&world, &task, "kill -9 $PPID; sleep 1");
    assert_eq!(
        world.exits(2, &["decision", "reject", &task])["error"]["code"],
        "already_decided"
    );
    assert_eq!(
        world.json(&["task", "show", &task])["landed"]["commit"],
        world.git("rev-parse main")
    );
    assert_eq!(
        (
            world.git("rev-list --count main").as_str(),
            text(&world.json(&["decision", "show", &task])["note"])
        ),
        ("2", "Fine.")
    );
}

#[test]
fn two_hundred_kills_lose_nothing_and_do_nothing_twice() {
    kill_at_random(200, "0.0517", "proc_spawn", by_http);
}

#[test]
fn kills_under_a_real_cli_lose_nothing_and_do_nothing_twice() {
    kill_at_random(100, "0.0519", "Bash", crate::caps::priced);
}

/// `mark` is how long the agent's `shell` works, and tells its processes from those of other tests.
fn kill_at_random(
    rounds: usize,
    mark: &'static str,
    shell: &'static str,
    world: fn(&Model) -> World,
) {
    let model = Model::scripted(move |_, call| match call.turn() {
        0 => Reply::call(
            shell,
            json!({ "command": format!("echo work > {0}; setsid sleep 7200 {mark} > /dev/null 2>&1 & sleep {mark}", call.task()) }),
        ),
        _ => Reply::say("It was needed.").after(Duration::from_millis(30)),
    });
    let world = world(&model);
    let new = |number: usize| {
        add(
            &world,
            &format!("file-{number}"),
            &["--capability", "code_remediation"],
        )
    };
    let timed = |args: &[&str]| {
        let start = Instant::now();
        world.json(args);
        start.elapsed()
    };
    // A first run is slow, and most kills that were timed by it would come too late.
    timed(&["task", "start", &new(rounds)]);
    let first = new(0);
    let (running, landing) = (
        timed(&["task", "start", &first]),
        timed(&["decision", "approve", &first]),
    );
    let (mut made, mut task, mut random) = (1, new(1), 7_u64);
    let cut_off = || {
        let runs = world.items(&["receipt", "list"]);
        runs.iter()
            .filter(|run| run["status"] == "interrupted")
            .count()
    };
    // The latest time of a kill, as a multiple of the time that its command took above.
    let mut reach = 1.3;
    for round in 0.. {
        // If the machine's load has changed since then, most kills came too early or too late. More rounds make up for it.
        if round >= rounds {
            if made > 3 && cut_off() > rounds / 10 {
                break;
            }
            assert!(
                round < 3 * rounds,
                "{made} landed, and {} runs were cut off",
                cut_off()
            );
            reach = if made > 3 {
                f64::max(reach * 0.9, 0.1)
            } else {
                reach * 1.1
            };
        }
        let (args, usual) = match status(&world, &task).as_str() {
            "review" => (["decision", "approve", &task], landing),
            "queued" | "failed" => (["task", "start", &task], running),
            other => panic!("it is {other}"),
        };
        let calls = model.calls().len();
        let process = world.spawn(&args);
        random = random
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1_442_695_040_888_963_407);
        std::thread::sleep(usual.mul_f64((random >> 40) as f64 / f64::from(1 << 24) * reach));
        process.kill();
        eventually("no process is left", || processes_with(mark) == 0);
        let has_worked = model.calls()[calls..]
            .iter()
            .any(|call| call.turn() == 1 && call.task() == format!("file-{made}"));
        eventually("the run is closed", || status(&world, &task) != "running");
        if has_worked {
            has(&world.reeve(&["task", "diff", &task]).ok().stdout, "+work");
        }
        let is_landed = status(&world, &task) == "done";
        assert_eq!(world.has(&format!("file-{made}")), is_landed);
        if is_landed {
            made += 1;
            task = new(made);
        }
    }
    let runs = world.items(&["receipt", "list"]);
    assert!(
        runs.iter().map(|run| micros(&run["cost_usd"])).sum::<u64>() >= model.bill(INPUT, OUTPUT)
    );
    assert_eq!(world.json(&["budget", "show"])["held_usd"], 0.0);
    let events = world.items(&["audit", "list"]);
    let life = events
        .iter()
        .map(|event| text(&event["type"]))
        .filter(|kind| ["run.started", "run.finished"].contains(kind));
    assert!(
        life.collect::<Vec<_>>()
            .chunks(2)
            .all(|pair| pair == ["run.started", "run.finished"])
    );
    let titles = world.git("log --format=%s");
    assert_eq!(
        (
            titles.lines().count(),
            titles.lines().collect::<HashSet<_>>().len()
        ),
        (made + 1, made + 1)
    );
    assert_eq!(
        (
            world.git("status --porcelain").as_str(),
            &world.json(&["audit", "verify"])["ok"]
        ),
        ("", &json!(true))
    );
}

#[test]
fn a_kill_while_the_files_are_being_read_loses_none() {
    let commit = "git add file && git -c user.name=a -c user.email=a@example.com commit -qm One";
    let world = world_with(&format!(
        "git init -q app && cd app && touch file && {commit}; sleep 7303"
    ));
    let running = world.spawn(&["run", "fix it"]);
    eventually("it has worked", || processes_with("7303") == 1);
    running.kill();
    // One git has taken the nested repository for a submodule, and the next was killed.
    let half_way = "git --git-dir=../git --work-tree=. add --all && touch ../git/index.lock";
    world
        .sh(&format!(
            "cd $(find ../data -path '*/bench/work') && {half_way}"
        ))
        .ok();
    assert_eq!(
        world.items(&["receipt", "list"])[0]["changed_files"],
        json!(["app/file"])
    );
}

#[test]
fn nothing_is_recovered_while_git_cannot_work() {
    let world =
        world_with("echo four >> README.md; if grep -q five README.md; then sleep 7304; fi");
    let with_a_typo = || {
        let settings = world.read("../home/.gitconfig");
        world.write("../home/.gitconfig", "[user\n");
        has(
            &world.reeve(&["task", "list"]).exits(2).stderr,
            "bad config",
        );
        world.write("../home/.gitconfig", &settings);
    };
    let landed = run(&world, &[]);
    approve_with(
        &world,
        &landed,
        r#"PATH=${PATH#*:} git "$@"; kill -9 $PPID; exit"#,
    );
    with_a_typo();
    assert_eq!(status(&world, &landed), "done");

    world.git("checkout -q main");
    world.commit("README.md", "five\n");
    let running = world.spawn(&["run", "fix it"]);
    eventually("it has worked", || processes_with("7304") == 1);
    running.kill();
    with_a_typo();
    assert_eq!(
        world.items(&["receipt", "list"])[0]["changed_files"],
        json!(["README.md"])
    );
}

#[test]
fn a_git_that_dies_has_not_said_that_a_landing_never_was() {
    let world = world_with("echo four >> README.md");
    let task = run(&world, &[]);
    approve_with(
        &world,
        &task,
        r#"PATH=${PATH#*:} git "$@"; kill -9 $PPID; exit"#,
    );
    for (death, cause) in [
        ("kill -9 $$", "SIGKILL"),
        ("exit 137", "137"),
        ("exit 128", "128"),
    ] {
        let dying = format!(
            r#"case "$*" in *--is-ancestor*) {death};; esac; PATH=${{PATH#*:}} exec git "$@""#
        );
        let dying = world.script("git", &dying);
        let path = format!(
            "{}:{}",
            dying.parent().unwrap().display(),
            world.env["PATH"].display()
        );
        let listed = world
            .command(&["task", "list"])
            .env("PATH", path)
            .output()
            .unwrap();
        has(&String::from_utf8_lossy(&listed.stderr), cause);
    }
    assert_eq!(status(&world, &task), "done");
}

#[test]
fn a_killed_writer_keeps_its_draft() {
    let draft = json!({ "type": "assistant", "message": { "content": [{ "type": "text", "text": "Half a battlecard" }] } });
    let world = world_with(&format!("echo '{draft}'; sleep 600"));
    let task = add(
        &world,
        "Write it",
        &["--capability", "competitive_response"],
    );
    let running = world.spawn(&["task", "start", &task]);
    eventually("it has spoken", || {
        world
            .reeve(&["task", "logs", &task])
            .stdout
            .contains("Half")
    });
    running.kill();
    assert_eq!(
        world.json(&["artifact", "show", &task])["content"],
        "Half a battlecard\n"
    );
}

#[test]
fn a_run_stops_at_once_while_the_database_is_locked() {
    let world = world_with("echo four >> README.md; sleep 7301");
    let (server, task) = (
        Server::start(&world, &[]),
        add(&world, "fix the readme", &[]),
    );
    server.post(&format!("tasks/{task}/start"), json!({}));
    eventually("it works", || processes_with("7301") == 1);
    let lock = connect(&world, "BEGIN IMMEDIATE");
    let pausing = world.spawn(&["task", "pause", &task]);
    eventually("it is dead", || processes_with("7301") == 0);
    assert_eq!(server.get(&format!("tasks/{task}"))["status"], "running");
    drop(lock);
    assert_eq!(pausing.wait().ok().json()["status"], "paused");
    has(&world.reeve(&["task", "diff", &task]).stdout, "+four");
}

#[test]
fn a_database_that_stays_locked_gives_a_clear_error() {
    let world = world_with("");
    add(&world, "fix one", &[]);
    let lock = connect(&world, "BEGIN IMMEDIATE");
    has(
        text(&world.exits(1, &["task", "add", "fix two"])["error"]["message"]),
        "kept reeve's database locked",
    );
    assert_eq!(world.items(&["task", "list"]).len(), 1);
    drop(lock);
}

/// The JSON that `script` prints, with reeve's data on a disk of `size`.
fn on_small_disk(world: &World, size: &str, script: &str) -> Vec<Value> {
    let script = format!(
        r#"cp ../data/config.toml ..; mount -t tmpfs -o size={size} tmpfs ../data; cp ../config.toml ../data
        reeve() {{ '{}' --json "$@"; }}; {script}"#,
        world.binary.display()
    );
    let ran = Ran::from(
        world
            .program("unshare".as_ref())
            .args(["-Urm", "sh", "-c", &script])
            .output()
            .unwrap(),
    );
    println!("{ran:?}");
    ran.stdout
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn a_full_disk_gives_a_clear_error_and_loses_nothing() {
    let world = world_with("echo four >> README.md; cat /dev/zero > ~/filler");
    // The run cannot be closed on the full disk. A later command closes it, once no child of reeve has its lock.
    let script = r#"reeve run 'fix the readme'; mount -o remount,size=64m ../data
        for _ in $(seq 1000); do reeve receipt list | grep '"status":"running"' > /dev/null || break; sleep 0.1; done
        reeve receipt list; reeve audit verify
        reeve task list | grep -o '"id":"[^"]*' | cut -c7- > ../id; reeve task diff $(cat ../id)
        cat /dev/zero > ../data/filler; reeve task add 'fix more'; rm ../data/filler; reeve task list"#;
    let said = on_small_disk(&world, "8m", script);
    assert_eq!(said.len(), 6);
    assert_ne!(said[1]["items"][0]["status"], "running");
    assert_eq!(said[2]["ok"], true);
    has(text(&said[3]["content"]), "+four");
    has(text(&said[4]["error"]["message"]), "is full");
    assert_eq!(said[5]["items"].as_array().unwrap().len(), 1);
}

#[test]
fn an_import_that_fills_the_disk_gives_the_space_back() {
    let world = world_with("echo four >> README.md");
    world.write(
        "../tasks.csv",
        &format!("title\n{}", "Fix the crash\n".repeat(5000)),
    );
    let script = "reeve task import ../tasks.csv; wc -c < ../data/reeve.db-wal; reeve task list; reeve run 'fix it'";
    let said = on_small_disk(&world, "4m", script);
    has(text(&said[0]["error"]["message"]), "is full");
    assert_eq!(
        (&said[1], &said[2]["items"], &said[3]["status"]),
        (&json!(0), &json!([]), &json!("succeeded"))
    );
}

#[test]
fn gc_removes_leftovers_and_never_unlanded_work() {
    let mut world = world_with("echo $$ > \"$(head -c 6 /dev/urandom | od -An -tx1 | tr -d ' ')\"");
    let [landed, rejected, waiting] = [(); 3].map(|()| run(&world, &[]));
    world.json(&["decision", "approve", &landed]);
    world.json(&["decision", "reject", &rejected]);
    world.agent("echo live > live; sleep 7302");
    let live = add(&world, "fix the readme", &[]);
    let running = world.spawn(&["task", "start", &live]);
    eventually("it works", || processes_with("7302") == 1);
    has(&world.json(&["gc"])["folders"].to_string(), "/histories/");
    // What a crash just after a landing leaves.
    let workspace = world.json(&["workspace", "show"])["id"].clone();
    let leftover = format!(
        "../data/workspaces/{}/tasks/{landed}/bench/file",
        text(&workspace)
    );
    world.write(&leftover, "12345");
    world.git(&format!("update-ref refs/reeve/tasks/{landed}/old HEAD"));

    let foreseen = world.json(&["gc", "--dry-run"]);
    assert!(world.has(&leftover));
    assert_eq!(
        (&foreseen["bytes"], &foreseen["released"]),
        (&json!(5), &json!([landed]))
    );
    assert_eq!(
        (world.json(&["gc"]), world.has(&leftover)),
        (foreseen, false)
    );
    running.kill();
    world.json(&["gc"]);
    world.git("gc --quiet --prune=now");
    for task in [&rejected, &waiting, &live] {
        world.json(&["task", "checkout", task, &format!("../{task}")]);
    }
    assert_eq!(world.read(&format!("../{live}/live")), "live\n");
}

#[test]
fn a_task_whose_folder_was_deleted_or_whose_cli_would_not_start_can_be_tried_again() {
    let mut world = world_with("echo four >> README.md");
    let task = run(&world, &[]);
    world.json(&["decision", "revise", &task, "More."]);
    world.agent("sleep 7305");
    let running = world.spawn(&["task", "start", &task]);
    eventually("it works", || processes_with("7305") == 1);
    running.kill();
    world
        .sh("rm -rf ../data/workspaces/*/tasks; printf '#!/no/such/shell\n' > ../stubs/claude")
        .ok();
    assert_eq!(
        world.reeve(&["--json", "task", "start", &task]).json()["status"],
        "failed"
    );
    world.agent("echo five >> README.md");
    world.json(&["task", "resume", &task]);
    has(
        &world.reeve(&["task", "diff", &task]).stdout,
        "+four\n+five",
    );
}

#[test]
fn a_task_that_is_started_by_every_door_at_once_runs_once() {
    let world = world_with("sleep 1; echo four >> README.md");
    let (servers, task) = (
        [(); 2].map(|()| Server::start(&world, &[])),
        add(&world, "fix the readme", &[]),
    );
    let others =
        [["task", "start", &task], ["task", "resume", &task]].map(|args| world.spawn(&args));
    let session = world.spawn(&["session", "start", "--max-cost-usd", "5"]);
    let by_mcp = call_over_mcp(&servers[0], "reeve_task_start", json!({ "id": task }));
    assert!(
        by_mcp.contains(r#""isError":false"#) || by_mcp.contains(&format!("{task} is ")),
        "{by_mcp}"
    );
    for server in &servers {
        let answer = server.send_as(
            &server.token,
            &format!("POST /api/v1/tasks/{task}/start"),
            "",
        );
        assert!([200, 409].contains(&answer.status), "{answer:?}");
    }
    others
        .into_iter()
        .chain([session])
        .for_each(|process| drop(process.wait()));
    until(&world, &task, "review");
    assert_eq!(world.items(&["receipt", "list"]).len(), 1);
}
