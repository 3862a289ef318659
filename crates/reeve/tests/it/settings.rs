//! The files that people write: the operator's, and a workspace's `.reeve/`.

use serde_json::{Value, json};

use crate::{has, text, world, world_with};

fn policy(spec: &str) -> String {
    format!("schemaVersion: 2\nkind: Policy\nmetadata:\n  name: own\nspec:\n  {spec}\n")
}

#[test]
fn workspace_files_count_only_as_they_were_trusted() {
    let world = world_with("touch made");
    let check = |world: &reeve_testkit::World| {
        let receipt = world.json(&["run", "fix it"]);
        (receipt["check"]["command"].clone(), receipt["warnings"].to_string().contains("reeve workspace trust"))
    };
    world.commit(".reeve/config.toml", "check = 'true'");
    assert_eq!(check(&world), (Value::Null, true));
    world.json(&["workspace", "trust"]);
    assert_eq!(check(&world), (json!("true"), false));
    world.commit(".reeve/config.toml", "check = 'false'");
    assert_eq!(check(&world), (Value::Null, true));
}

#[test]
fn a_workspace_can_add_a_deny_and_lift_none() {
    let world = world();
    world.trust("policies/own.yaml", &policy("denyRead: ['secrets/**', '!**/.env']"));
    world.exits(3, &["policy", "check", "read", ".env"]);
    world.exits(3, &["policy", "check", "read", "secrets/a"]);
    world.write(".reeve/policies/own.yaml", &policy("description: emptied"));
    world.exits(3, &["policy", "check", "read", "secrets/a"]);

    world.write("../data/policies/own.yaml", &policy("denyRead: ['!**/.env']"));
    world.json(&["policy", "check", "read", ".env"]);

    world.write(".reeve/config.toml", "[providers.claude]\nbase_url = 'http://127.0.0.1:9'");
    has(text(&world.exits(2, &["workspace", "trust"])["error"]["message"]), "unknown field `providers`");
}

#[test]
fn a_mistake_is_named_with_its_file_and_line() {
    for (file, content, expected) in [
        (".reeve/config.toml", "\nchek = 'make'".to_owned(), &["config.toml", "line 2", "did you mean `check`"][..]),
        (
            "../data/config.toml",
            "[runtime]\nprovider = 'claud'".to_owned(),
            &["config.toml", "line 2", "claude, codex"],
        ),
        (".reeve/policies/a.yaml", policy("denyReed: []"), &["a.yaml", "line 6", "did you mean `denyRead`"]),
        (".reeve/policies/a.yaml", policy("denyRead: ['../x']"), &["a.yaml", "../x"]),
        (".reeve/policies/a.yaml", policy("{}").replace("Version: 2", "Version: 1"), &["a.yaml", "schemaVersion"]),
    ] {
        let world = world();
        world.write(file, &content);
        let error = world.exits(2, &["workspace", "trust"])["error"].to_string();
        expected.iter().for_each(|part| has(&error, part));
    }
}

#[test]
fn files_saved_on_windows_load() {
    let world = world_with("touch made");
    world.write(".reeve/config.toml", "\u{feff}check = 'true'\r\nland = 'Merge'\r\n");
    world.trust("policies/Own.YML", &format!("\u{feff}{}", policy("denyRead: [secret]").replace('\n', "\r\n")));
    world.exits(3, &["policy", "check", "read", "secret"]);
    assert_eq!(world.json(&["run", "fix it"])["check"]["passed"], true);
}
