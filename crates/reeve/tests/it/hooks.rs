//! Commit messages, and the user's commit hooks.

use reeve_testkit::{KEY, World};
use serde_json::{Value, json};

use crate::{has, lacks, run, text, world, world_with};

fn install(world: &World, path: &str, script: &str) {
    world.write(path, &format!("#!/bin/sh\n{script}\n"));
    world.sh(&format!("chmod +x '{path}'")).ok();
}

fn autonomous(world: &World) -> Value {
    world.json(&["run", "fix it", "--autonomy", "autonomous"])
}

/// An agent that runs `script`, and answers with `$answer`.
fn answering(script: &str) -> World {
    let mut world = world();
    let result = r#"{"type":"result","subtype":"success","is_error":false,"result":"%s"}"#;
    world.stub(
        "claude",
        &format!("cat > /tmp/prompt\n{script}\nprintf '{result}\\n' \"$answer\""),
    );
    world
}

#[test]
fn the_agent_proposes_the_subject_and_a_message_replaces_it() {
    let world = answering(
        r"grep -c '^- fix(docs): count to three' /tmp/prompt >> seen; answer='Subject: fix(docs): count on\n\nFour was missing.'",
    );
    world.git("commit -q --allow-empty -m 'fix(docs): count to three'");
    let message = || world.git("log -1 --format=%B");
    let task = run(&world, &[]);
    has(
        &world.reeve(&["decision", "show", &task]).stdout,
        "fix(docs): count on",
    );
    world.json(&["decision", "approve", &task]);
    assert!(
        message().starts_with("fix(docs): count on\n\nFour was missing.\n\nReeve-Task: "),
        "{}",
        message()
    );
    assert_eq!(world.read("seen"), "1\n");

    world.json(&[
        "decision",
        "approve",
        &run(&world, &[]),
        "--message",
        "Mine; $(touch no)",
    ]);
    assert!(
        message().starts_with("Mine; $(touch no)\n\nFour was missing.\n\nReeve-Task: "),
        "{}",
        message()
    );
    world.json(&[
        "decision",
        "approve",
        &run(&world, &[]),
        "--message",
        "Mine\n\nAnd why.",
    ]);
    assert!(
        message().starts_with("Mine\n\nAnd why.\n\nReeve-Task: "),
        "{}",
        message()
    );
    world.exits(
        2,
        &["decision", "approve", &run(&world, &[]), "--message", " "],
    );
}

#[test]
fn a_hook_is_the_bases_and_runs_in_the_sandbox() {
    let world =
        world_with("echo TODO > notes; printf '#!/bin/sh\\ntrue\\n' > .githooks/pre-commit");
    let outside = world.root.join("escaped");
    let hook = format!(
        "touch '{}'\n! git diff --cached -- notes | grep TODO",
        outside.display()
    );
    install(&world, ".githooks/pre-commit", &hook);
    world.git("add -A && git commit -qm Hooks && git config core.hooksPath .githooks");
    let receipt = autonomous(&world);
    assert_eq!(
        (&receipt["hooks"][0]["status"], &receipt["applied"]),
        (&json!("failed"), &json!(false))
    );
    has(text(&receipt["hooks"][0]["output"]), "+TODO");
    world.json(&["decision", "approve", text(&receipt["task_id"])]);
    assert!(!outside.exists());

    world.git("reset -q --hard HEAD~ && git commit -q --allow-empty -m 'By hand'");
    assert!(outside.exists());
}

#[test]
fn a_formatters_edits_join_the_change_before_the_check() {
    for ending in ["git add made", "git diff --quiet"] {
        let world = world_with("echo 'lower' > made");
        install(
            &world,
            ".git/hooks/pre-commit",
            &format!("sed -i s/lower/UPPER/ made; touch cache; {ending}"),
        );
        let receipt = world.json(&[
            "run",
            "fix it",
            "--autonomy",
            "autonomous",
            "--check",
            "grep -q UPPER made",
        ]);
        assert_eq!(
            (
                &receipt["hooks"][0]["edited"],
                &receipt["repairs"],
                &receipt["changed_files"]
            ),
            (&json!(["made"]), &json!(0), &json!(["made"])),
            "{receipt}"
        );
        assert_eq!(world.git("show HEAD:made"), "UPPER");
    }
}

#[test]
fn a_hooks_edits_pass_the_profile_the_screen_for_secrets_and_the_guardrails() {
    let (head, tail) = KEY.split_at(5);
    let leak = format!("printf '%s%s\\n' {head} {tail} >> made; git add made");
    for (hook, field, expected) in [
        ("echo more >> made; git add made", "changed_files", "made"),
        (
            "echo x > deps.lock; git add -f deps.lock",
            "warnings",
            "the profile keeps the hook's edits to deps.lock out",
        ),
        (&leak, "held_back", "one of your secrets"),
        ("seq 500 >> made; git add made", "held_back", "lines"),
        (
            "mkdir -p .github/workflows; echo x > .github/workflows/ci.yml; git add .github",
            "held_back",
            "ci.yml",
        ),
    ] {
        let world = world_with("echo x > made");
        let spec = "spec: {denyModify: ['*.lock']}";
        world.trust(
            "policies/p.yaml",
            &format!("schemaVersion: 2\nkind: Policy\nmetadata: {{name: p}}\n{spec}"),
        );
        install(&world, ".git/hooks/pre-commit", hook);
        let receipt = autonomous(&world);
        has(&receipt[field].to_string(), expected);
        assert_eq!(receipt["applied"], field != "held_back", "{receipt}");
        assert!(!world.has("deps.lock"));
    }
}

#[test]
fn what_a_hook_refuses_is_repaired() {
    let world = answering(
        r"[ -e made ] || echo debugger > made; answer='Subject: Add it'
        if grep -q 'no debugger, please' /tmp/prompt; then echo clean > made; fi
        if grep -q 'give a type' /tmp/prompt; then answer='Subject: feat: add it'; fi",
    );
    install(
        &world,
        ".git/hooks/pre-commit",
        "! grep -q debugger made || { echo 'no debugger, please'; exit 1; }",
    );
    install(
        &world,
        ".git/hooks/commit-msg",
        "grep -q '^feat: ' \"$1\" || { echo 'give a type'; exit 1; }; echo 'Change-Id: I1' >> \"$1\"",
    );
    let receipt = autonomous(&world);
    assert_eq!(
        (&receipt["repairs"], &receipt["applied"]),
        (&json!(1), &json!(true)),
        "{receipt}"
    );
    assert_eq!(
        (world.read("made"), world.git("log -1 --format=%s")),
        ("clean\n".into(), "feat: add it".into())
    );
    has(&world.git("log -1 --format=%B"), "Change-Id: I1");
}

#[test]
fn huskys_hooks_run_without_its_generated_files() {
    let world = world_with("touch made");
    world.commit(".husky/pre-commit", "echo 'husky refuses'; exit 1\n");
    world.write(".husky/_/.gitignore", "*\n");
    install(&world, ".husky/_/pre-commit", ". \"$(dirname \"$0\")/h\"");
    world.write(
        ".husky/_/h",
        "sh -e \"$(dirname \"$(dirname \"$0\")\")/$(basename \"$0\")\"\n",
    );
    world.git("config core.hooksPath .husky/_");
    has(
        text(&autonomous(&world)["hooks"][0]["output"]),
        "husky refuses",
    );
}

#[test]
fn a_hook_that_cannot_run_is_named_and_holds_nothing_back() {
    for hook in [
        "no-such-linter --staged",
        "cat ~/.company/rules",
        "for file in $(git diff --cached --name-only); do echo linting $file; ~/tools/style $file || exit 1; done",
        &format!("TOKEN={KEY} true"),
    ] {
        let world = world_with("touch made");
        install(&world, ".git/hooks/pre-commit", hook);
        let receipt = autonomous(&world);
        assert_eq!(
            (
                &receipt["hooks"][0]["status"],
                &receipt["repairs"],
                &receipt["applied"]
            ),
            (&json!("cannot_run"), &json!(0), &json!(true)),
            "{hook}"
        );
        let card = world
            .reeve(&["decision", "show", text(&receipt["task_id"])])
            .stdout;
        has(&card, "pre-commit cannot run in the sandbox");
        lacks(&card, KEY);
    }
}

#[test]
fn a_refusal_that_sounds_like_a_lack_still_holds_the_result_back() {
    let world = world_with("touch made");
    install(
        &world,
        ".git/hooks/commit-msg",
        "grep -q PROJ-1 \"$1\" || { echo 'ticket number not found in the message'; exit 1; }",
    );
    let receipt = autonomous(&world);
    assert_eq!(
        (&receipt["hooks"][0]["status"], &receipt["applied"]),
        (&json!("failed"), &json!(false))
    );
}

#[test]
fn a_hook_sees_the_users_own_address() {
    let world = world_with("touch made");
    world.git("config user.email me@company.test");
    install(
        &world,
        ".git/hooks/pre-commit",
        "git config user.email | grep -q @company.test && git var GIT_AUTHOR_IDENT | grep -q @company.test",
    );
    assert_eq!(autonomous(&world)["hooks"][0]["status"], "passed");
}
