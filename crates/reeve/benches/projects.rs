//! What a task costs on a project, beside the usual way to give it a checkout. Run it with `scripts/bench`.
//!
//! The agent is a script that appends a line, so no model's time is counted.

use std::cell::Cell;
use std::time::Duration;

use reeve_testkit::{Registry, World, interleaved, project_root};
use serde_json::json;

const ROUNDS: usize = 11;

fn world() -> World {
    let mut world = World::new(env!("CARGO_BIN_EXE_reeve"));
    world.agent("echo more >> README.md");
    world
}

fn run(world: &World, check: &str, source: &str) {
    let receipt = world.json(&["run", "fix it", "--check", check]);
    assert_eq!(
        (
            &receipt["check"]["passed"],
            &receipt["environment"]["source"]
        ),
        (&json!(true), &json!(source)),
        "{receipt:#}"
    );
}

/// Gives a new folder each time, so that removing one is not timed.
fn new_folders() -> impl Fn() -> String {
    let count = Cell::new(0);
    move || format!("../copy{}", count.replace(count.get() + 1))
}

fn report(what: &str, ours: Duration, usual: &str, theirs: Duration) -> f64 {
    let ratio = ours.div_duration_f64(theirs);
    println!("{what}: {ours:.2?}, {usual} {theirs:.2?}: {ratio:.2} times");
    ratio
}

/// Its dependencies are those that `scripts/bench` has installed in `.tools/node-project`, with a cache.
fn node() -> bool {
    let world = world();
    let installed = project_root().join(".tools/node-project");
    world.write(".gitignore", "node_modules\n");
    world
        .sh(&format!(
            "cd '{}' && cp -a cache ~/.npm && cp package*.json $OLDPWD",
            installed.display()
        ))
        .ok();
    let install = "npm ci --offline --no-audit --no-fund";
    world
        .sh(&format!(
            "{install} && git add -A && git commit -qm Project"
        ))
        .ok();
    let size = world
        .sh("du -sm node_modules | cut -f1; find node_modules -type f | wc -l")
        .stdout;
    let folder = new_folders();
    let usual = || {
        let folder = folder();
        world
            .sh(&format!(
                "git clone -q . {folder} && cd {folder} && {install}"
            ))
            .ok();
    };
    let check = "test -f node_modules/eslint/package.json";
    let [ours, theirs] = interleaved(ROUNDS, [&|| run(&world, check, "reused"), &usual]);
    let what = format!("Node, with {} files", size.trim().replace('\n', " MB in "));
    report(&what, ours, "a clone and npm ci", theirs) <= 0.1
}

fn many_files() -> bool {
    let world = world();
    for number in 0..30_000 {
        let path = format!("part{}/module{}/file{number}.c", number / 1500, number / 15);
        world.write(&path, &format!("int value_{number}(void);\n").repeat(100));
    }
    world.git("add -A && git -c gc.auto=0 commit -qm Many && git gc -q");
    let folder = new_folders();
    let usual = || drop(world.git(&format!("worktree add -q --detach {}", folder())));
    let [ours, theirs] = interleaved(ROUNDS, [&|| run(&world, "true", "none"), &usual]);
    report("30,000 files", ours, "git worktree add", theirs) <= 0.5
}

/// The whole run is timed, on a workspace of four crates in which the edit is to the last.
fn rust() -> bool {
    let mut world = world();
    let registry = Registry::start(&mut world);
    let source = format!(
        "[source.crates-io]\nreplace-with = 'own'\n[source.own]\nregistry = 'sparse+{}'\n",
        registry.url("cargo")
    );
    world.write(".cargo/config.toml", &source);
    world.write(".gitignore", "target\n");
    world.write(
        "Cargo.toml",
        "[workspace]\nresolver = '2'\nmembers = ['part*']\n",
    );
    for part in 0..4 {
        let manifest = format!(
            "[package]\nname = 'part{part}'\nedition = '2021'\n[dependencies]\nhex = '0.4'\n"
        );
        world.write(&format!("part{part}/Cargo.toml"), &manifest);
        let function = |n| {
            format!(
                "pub fn f{n}() -> String {{ hex::encode([{n}u32.to_le_bytes()].concat()) }}\n#[test]\nfn t{n}() {{ assert_eq!(f{n}().len(), 8); }}\n"
            )
        };
        world.write(
            &format!("part{part}/src/lib.rs"),
            &(0..400).map(function).collect::<String>(),
        );
    }
    world
        .sh("cargo test && git add -A && git commit -qm Project")
        .ok();
    // The user's own edits go to a copy, so that both start from the same build.
    world.sh("cp -a . ../own && cd ../own && cargo test").ok();
    let edit = "echo \"pub const EDIT_$(date +%N): u8 = 1;\" >> part3/src/lib.rs";
    world.agent(edit);
    let usual = || drop(world.sh(&format!("cd ../own && {edit} && cargo test")).ok());
    let [ours, theirs] = interleaved(ROUNDS, [&|| run(&world, "cargo test", "reused"), &usual]);
    report("Rust, after one edit", ours, "cargo test", theirs) <= 1.5
}

fn main() {
    assert_eq!([node(), many_files(), rust()], [true; 3]);
}
