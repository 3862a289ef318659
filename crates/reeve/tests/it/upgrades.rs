//! What a released reeve stored opens whole.

use std::path::{Path, PathBuf};

use reeve_testkit::{Postgres, World, project_root};
use serde_json::json;

use crate::audit::execute;
use crate::{lone_world, ran, session, status, text, world_with};

/// Fills the world's store with the rows and the transcripts in `folder`. `root` takes the place of `ROOT` in the rows.
fn restore(world: &World, format: usize, folder: &Path, root: &Path) {
    let read = |path: PathBuf| std::fs::read_to_string(path).unwrap();
    let migrations = project_root().join("crates/store/migrations");
    let other_store = if world.postgres.is_some() { ".sqlite." } else { ".postgres." };
    let entries = migrations.read_dir().unwrap();
    let mut names: Vec<String> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.retain(|name| name[..4].parse::<usize>().unwrap() <= format && !name.contains(other_store));
    // A common script comes before what one database adds.
    names.sort_by_key(|name| (name[..4].to_owned(), name.len()));
    for name in names {
        let script = read(migrations.join(&name));
        let is_collated = world.postgres.is_some() && !name.contains(".postgres.");
        execute(world, &if is_collated { script.replace(" TEXT", " TEXT COLLATE \"C\"") } else { script });
    }
    execute(world, &read(folder.join("rows.sql")).replace("ROOT", root.to_str().unwrap()));
    if world.postgres.is_none() {
        world.sh(&format!("cp -r '{}/workspaces' ../data/", folder.display())).ok();
    }
}

/// A world with the store in `tests/stores/FORMAT`.
pub fn stored(format: usize, script: &str) -> World {
    let world = world_with(script);
    restore(&world, format, &project_root().join(format!("crates/reeve/tests/stores/{format}")), &world.repo);
    world
}

/// The first workspace of the SQLite store of format 4.
pub const MAIN: &str = "18rsbhsqdgcd";

/// A world with the SQLite store of format 4, its repository and its worktree.
pub fn format_4_on_sqlite() -> World {
    let mut world = lone_world();
    world.agent("echo more >> README.md");
    let folder = project_root().join("crates/reeve/tests/stores/4/sqlite");
    restore(&world, 4, &folder, &world.root);
    let import = format!("git fast-import --quiet < '{}/repository.fast-export'", folder.display());
    world.sh(&format!("rm -rf .git && git init -qb main && {import} && git reset -q --hard")).ok();
    world.git("worktree add -q ../side side");
    world
}

fn format_4_on_postgres() -> World {
    let (mut world, postgres) = (lone_world(), Postgres::start(&[], &[]));
    world.agent("echo more >> README.md");
    world.use_store(&postgres.url());
    world.postgres = Some(postgres);
    let folder = project_root().join("crates/reeve/tests/stores/4/postgres");
    restore(&world, 4, &folder, &world.root);
    let import = format!("git -C ../origin.git fast-import --quiet < '{}/repository.fast-export'", folder.display());
    world.sh(&format!("git init -qb main --bare ../origin.git && {import}")).ok();
    world.sh("rm -rf .git README.md && git clone -q --no-local ../origin.git .").ok();
    world
}

pub fn task_called(world: &World, title: &str) -> String {
    text(&world.items(&["task", "list"]).iter().find(|task| task["title"] == title).unwrap()["id"]).to_owned()
}

/// `head` is where the stored chain ends, and `git` is the git folder that a landing goes to.
fn assert_format_4_is_whole(world: &World, head: &str, git: &str) {
    let nouns = ["task", "receipt", "artifact", "decision", "session", "schedule"];
    assert_eq!(nouns.map(|noun| world.items(&[noun, "list"]).len()), [8, 6, 5, 3, 1, 1]);
    let id = |name: &str| task_called(world, &format!("fix {name}.txt"));
    let statuses = ["landed", "waiting", "revised", "blocked"].map(|name| status(world, &id(name)));
    assert_eq!(statuses, ["done", "review", "queued", "blocked"]);
    assert_eq!(world.json(&["plan", "show", &task_called(world, "grow")])["items"].as_array().unwrap().len(), 2);
    assert_eq!(world.items(&["session", "list"])[0]["cost_usd"], 0.0066);
    assert_eq!(world.json(&["budget", "show"])["caps"][2]["cap_usd"], 40.0);
    assert_eq!(world.json(&["trust", "design"])["capabilities"][0]["autonomy"], "shadow");
    assert_eq!(world.json(&["workspace", "show"])["trust"], "trusted");
    assert_eq!(world.json(&["audit", "verify", "--head", head])["transcripts"], 6);

    world.json(&["decision", "approve", &id("waiting")]);
    assert_eq!(world.git(&format!("--git-dir {git} show main:waiting.txt")), "waiting");
    assert_eq!(world.json(&["task", "start", &id("revised")])["changed_files"], json!(["README.md", "revised.txt"]));
    world.json(&["audit", "verify", "--head", head]);
}

#[test]
fn format_4_opens_whole_on_sqlite() {
    let world = format_4_on_sqlite();
    assert_eq!(world.json(&["workspace", "show"])["id"], MAIN);
    assert_format_4_is_whole(&world, "99d19e61573673040a153ed6e1b767f6cbaca9335c1e8459b13b3b031789d663", ".git");
}

#[test]
fn format_4_opens_whole_on_postgres() {
    let head = "6735b8df6c6ce6b6369ba6caece2874861eaa461a49ddd5866f138f0a94c7242";
    assert_format_4_is_whole(&format_4_on_postgres(), head, "../origin.git");
}

#[test]
fn format_1_keeps_its_record_its_queue_and_its_order() {
    let world = stored(1, "true");
    let tasks = world.items(&["task", "list"]);
    let id = |title: &str| text(&tasks.iter().find(|task| task["title"] == title).unwrap()["id"]).to_owned();
    let counts = ["receipt", "artifact", "session", "decision"].map(|noun| world.items(&[noun, "list"]).len());
    assert_eq!((tasks.len(), counts), (6, [2, 2, 1, 1]));
    assert_eq!(world.json(&["budget", "show"])["caps"][0]["cap_usd"], 9.0);
    assert_eq!(world.json(&["artifact", "show", &id("accepted")])["content"], "Notes.\n");
    assert_eq!(world.json(&["trust", "product"])["capabilities"][0]["accepted"], json!(1));

    assert_eq!(ran(&world, &session(&world, 0, "5", &[])), [id("free")]);
    world.json(&["decision", "approve", &id("first")]);
    assert_eq!(ran(&world, &session(&world, 0, "5", &[])), [id("second")]);
    world.json(&["audit", "verify"]);

    // The backup is the store as it was, and can take its place.
    world.sh("cd ../data && rm -f reeve.db reeve.db-* && mv reeve.format-1.db reeve.db").ok();
    assert_eq!(world.items(&["task", "list"]), tasks);
}
