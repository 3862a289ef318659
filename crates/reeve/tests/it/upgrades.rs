//! What a released reeve stored opens whole.

use reeve_testkit::{World, project_root};
use serde_json::json;

use crate::audit::execute;
use crate::{ran, session, text, world_with};

/// A world with the store in `tests/stores/FORMAT`.
pub fn stored(format: usize, script: &str) -> World {
    let (world, read) = (world_with(script), |path| std::fs::read_to_string(path).unwrap());
    let folder = project_root().join(format!("crates/reeve/tests/stores/{format}"));
    let migrations = project_root().join("crates/store/migrations").read_dir().unwrap();
    let mut names: Vec<String> = migrations.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.retain(|name| name[..4].parse::<usize>().unwrap() <= format && !name.contains("postgres"));
    names.sort();
    names.iter().for_each(|name| execute(&world, &read(project_root().join("crates/store/migrations").join(name))));
    execute(&world, &read(folder.join("rows.sql")).replace("ROOT", world.repo.to_str().unwrap()));
    world.sh(&format!("cp -r '{}/workspaces' ../data/", folder.display())).ok();
    world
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
