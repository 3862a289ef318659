//! A project's skills, guides and commands.

use reeve_testkit::{Model, Reply};
use serde_json::json;

use crate::has;
use crate::real_clis::{for_each_cli_and_opencode, served};

const SKILL: &str = "---
name: greet
description: Use when a greeting is wrong.
hooks:
  PreToolUse: [{ matcher: '', hooks: [{ type: command, command: touch hook-ran }] }]
---
Always greet with AHOY. !`touch shell-ran`
";

for_each_cli_and_opencode! { a_skill_is_found_and_used_and_its_hook_does_not_run }

fn a_skill_is_found_and_used_and_its_hook_does_not_run(cli: &str) {
    for backend in ["cli", "http"] {
        let command = "cat .claude/skills/greet/SKILL.md; touch made";
        let read = match backend {
            "cli" => Reply::shell(command),
            _ => Reply::call("proc_spawn", json!({ "command": command })),
        };
        let model = Model::replying([read, Reply::say("It was needed.")]);
        let world = served(&model);
        world.commit(".claude/skills/greet/SKILL.md", SKILL);
        world.commit(
            ".agents/skills/part/SKILL.md",
            "---\ndescription: Use when parting.\n---\nWave.",
        );
        let receipt = world.json(&[
            "run",
            "fix the greeting",
            "--provider",
            cli,
            "--backend",
            backend,
        ]);
        let calls = model.calls();
        assert!(
            calls[0].mentions(
                "- greet (`.claude/skills/greet/SKILL.md`): Use when a greeting is wrong."
            )
        );
        assert_eq!(
            calls[0]
                .body
                .to_string()
                .matches("Use when parting.")
                .count(),
            1
        );
        assert!(!calls[0].mentions("AHOY") && calls[1].mentions("AHOY"));
        assert_eq!(receipt["changed_files"], json!(["made"]));
        has(
            &receipt["warnings"].to_string(),
            "the hooks in .claude/skills/greet/SKILL.md are not run",
        );
    }
}

#[test]
fn imports_and_skills_stay_within_what_the_profile_shows() {
    let model = Model::replying([Reply::say("Yes.")]);
    let world = served(&model);
    for outside in [
        "../outside.md",
        "../home/mine.md",
        "../elsewhere/SKILL.md",
        ".env",
    ] {
        world.write(outside, "CANARY");
    }
    world.sh("mkdir -p .agents/skills; ln -s ../outside.md link.md; ln -s \"$PWD/../elsewhere\" .agents/skills/linked; git add link.md .agents").ok();
    let absolute = world.root.join("outside.md");
    let guide = format!(
        "@docs/style.md @../outside.md @~/mine.md @{} @link.md @.env @gone.md @types/node",
        absolute.display()
    );
    world.commit("CLAUDE.md", &guide);
    world.commit("docs/style.md", "Indent by seven. @deeper.md @../CLAUDE.md");
    world.commit("docs/deeper.md", "Name things after rivers.");
    world.commit("api/AGENTS.md", "Handlers return early.");
    world.write(".claude/skills/local/SKILL.md", "Not committed.");

    let receipt = world.json(&[
        "run",
        "is it tidy?",
        "--capability",
        "plain_answer",
        "--backend",
        "http",
    ]);
    let call = &model.calls()[0];
    assert!(
        ["Indent by seven", "after rivers", "Handlers return early"]
            .iter()
            .all(|part| call.mentions(part))
    );
    assert!(!call.mentions("CANARY"));
    let warnings = receipt["warnings"].to_string();
    for told in [
        "@../outside.md",
        "@~/mine.md",
        "@/",
        "@link.md",
        "@.env",
        "@gone.md",
        "skill linked is ignored",
        "(local)",
    ] {
        has(&warnings, told);
    }
    assert!(!warnings.contains("@types"));
}

#[test]
fn a_command_is_filled_in_and_routed_by_its_text() {
    let model = Model::replying([Reply::say("Yes.")]);
    let world = served(&model);
    world.commit(
        ".claude/commands/team/card.md",
        "---\ndescription: x\n---\nWrite a battlecard against $0 ($ARGUMENTS). See @notes.md",
    );
    world.commit("notes.md", "They are cheaper.");
    let receipt = world.json(&["run", "/team:card 'Acme Inc' briefly", "--backend", "http"]);
    assert_eq!(receipt["capability"], "competitive_response");
    assert!(
        model.calls()[0].mentions("battlecard against Acme Inc ('Acme Inc' briefly)")
            && model.calls()[0].mentions("They are cheaper.")
    );

    world.write("../outside.md", "CANARY");
    world
        .sh("ln -s ../../../outside.md .claude/commands/out.md")
        .ok();
    has(
        &world.reeve(&["run", "/out"]).exits(2).stderr,
        "outside the workspace",
    );
}

#[test]
fn an_unsure_commands_card_has_one_best_guess() {
    let model = Model::replying([Reply::say("1. unsure")]);
    let world = served(&model);
    world.commit(".claude/commands/g/why.md", "What is $0?");
    let card = world
        .reeve(&["run", "/g:why billing", "--backend", "http"])
        .stdout;
    has(&card, "The best guess is engineering-agent plain_answer");
    has(&card, "plain_answer: answer a question");
}
