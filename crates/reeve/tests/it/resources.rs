//! The limits on a run's memory, processes and disk. Each program here is bounded, and ends by itself.

use reeve_testkit::{Model, Reply};
use serde_json::json;

use crate::{has, text, world, world_with};

/// Each setting, a program that goes past it, and what the error then says.
const EXCESSES: &[(&str, &str, &str)] = &[
    (
        "memory = '64MiB'",
        "python3 -c 'import time; held = b\"x\" * (200 << 20); time.sleep(SECONDS)'",
        "of memory",
    ),
    (
        "processes = 20",
        "for n in $(seq 60); do sleep SECONDS & done; wait",
        "processes",
    ),
    (
        "disk = '8MiB'",
        "head -c 30000000 /dev/zero > ~/large; sleep SECONDS",
        "of files",
    ),
    (
        "memory = '32MiB'",
        "head -c 100000000 /dev/zero > /tmp/large; sleep SECONDS",
        "of memory",
    ),
];

#[test]
fn a_run_past_a_limit_is_ended_and_keeps_its_work() {
    for (setting, program, said) in EXCESSES {
        let mut world = world_with(&format!(
            "touch made; {}",
            program.replace("SECONDS", "1.2")
        ));
        assert_eq!(world.json(&["run", "fix it"])["status"], "succeeded");

        world.agent(&format!("touch made; {}", program.replace("SECONDS", "60")));
        world.configure(&format!("[sandbox]\n{setting}"));
        let receipt = world.exits(3, &["run", "fix it"]);
        has(text(&receipt["error"]["message"]), said);
        assert_eq!(
            (&receipt["error"]["code"], &receipt["changed_files"]),
            (&json!("limit_reached"), &json!(["made"]))
        );
    }
}

#[test]
fn a_check_past_a_limit_fails_also_without_namespaces() {
    for level in ["namespaces", "landlock"] {
        let mut world = world_with("touch made");
        let (setting, program, said) = EXCESSES[0];
        world.configure(&format!("[sandbox]\nlevel = '{level}'\n{setting}"));
        let receipt = world.json(&[
            "run",
            "fix it",
            "--check",
            &program.replace("SECONDS", "60"),
        ]);
        assert_eq!(receipt["check"]["passed"], false);
        has(text(&receipt["check"]["output"]), said);
    }
}

#[test]
fn on_http_the_commands_of_one_run_share_the_limit_on_disk() {
    let model = Model::scripted(|_, call| {
        let command = format!(
            "touch made; head -c 6000000 /dev/zero > ~/{}; sleep {}",
            call.turn(),
            call.turn() * 60
        );
        Reply::call("proc_spawn", json!({ "command": command }))
    });
    let mut world = world();
    world.serve(&model);
    world.configure("[runtime]\nbackend = 'http'\n[sandbox]\ndisk = '8MiB'");
    let receipt = world.exits(3, &["run", "fix it"]);
    has(text(&receipt["error"]["hint"]), "`disk` under [sandbox]");
    assert_eq!(
        (&receipt["changed_files"], model.calls().len()),
        (&json!(["made"]), 2)
    );
}

#[test]
fn memory_that_is_only_reserved_or_is_shared_does_not_count() {
    let program = "import mmap, os, time\nreserved = mmap.mmap(-1, 4 << 30)\nheld = b'x' * (60 << 20)\n\
                   os.fork(); os.fork(); os.fork(); time.sleep(1.5)";
    let mut world = world();
    world.configure("[sandbox]\nmemory = '200MiB'");
    world
        .reeve(&["sandbox", "--", "python3", "-c", program])
        .ok();
}

#[test]
fn a_size_needs_its_unit() {
    let mut world = world();
    for (size, is_valid) in [
        ("'8GiB'", true),
        ("'1.5 gb'", true),
        ("8", false),
        ("'8'", false),
        ("'0MB'", false),
        ("'lots'", false),
    ] {
        world.configure(&format!("[sandbox]\nmemory = {size}"));
        let ran = world.reeve(&["task", "list"]);
        assert_eq!(
            ran.stderr.contains("such as \"8GiB\""),
            !is_valid,
            "{size}: {}",
            ran.stderr
        );
    }
}
