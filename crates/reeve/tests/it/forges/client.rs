//! Tokens, paging, ETags and rate limits.

use serde_json::{Value, json};

use super::Team;
use crate::{has, lacks, text, world};

fn requests(team: &Team) -> Vec<Value> {
    team.forge.record()["requests"].as_array().unwrap().clone()
}

#[test]
fn an_idle_poll_reads_every_page_and_gets_only_304s() {
    let team = Team::new("github", "autonomous");
    team.forge.behave(json!({ "pageSize": 2 }));
    for number in 0..3 {
        team.labelled(&format!("Fix {number}"));
    }
    assert_eq!(team.work()["open_pull_requests"], 3);
    team.sync();
    let (before, calls) = (requests(&team).len(), team.model.calls().len());
    team.work();
    let statuses: Vec<Value> = requests(&team)[before..]
        .iter()
        .map(|request| request["status"].clone())
        .collect();
    // Two pages of pull requests and of issues, and three requests for each pull request.
    assert_eq!(
        (statuses, team.model.calls().len()),
        (vec![json!(304); 13], calls)
    );
}

#[test]
fn a_rate_limit_is_obeyed_by_later_processes_too() {
    let in_a_while = jiff::Timestamp::now().as_second() + 900;
    for (kind, limit) in [
        (
            "github",
            json!({ "status": 403, "headers": { "x-ratelimit-remaining": "0", "x-ratelimit-reset": in_a_while.to_string() } }),
        ),
        ("github", json!({ "status": 403 })),
        (
            "gitlab",
            json!({ "status": 429, "headers": { "retry-after": "900" } }),
        ),
    ] {
        let team = Team::new(kind, "supervised");
        team.forge.behave(json!({ "limit": limit }));
        let problem = || team.world.exits(1, &["forge", "sync"])["problems"][0].clone();
        let first = problem();
        let until: jiff::Timestamp = text(&first["message"])
            .rsplit(' ')
            .next()
            .unwrap()
            .parse()
            .unwrap();
        let expected = if limit["headers"].is_null() {
            in_a_while - 840
        } else {
            in_a_while
        };
        assert!(
            (expected - 2..expected + 200).contains(&until.as_second()),
            "{first}"
        );
        assert_eq!((problem(), requests(&team).len()), (first, 1));
    }

    let team = Team::new("gitlab", "supervised");
    team.forge
        .behave(json!({ "limit": { "status": 429, "headers": { "retry-after": "1" } } }));
    team.world.exits(1, &["forge", "sync"]);
    team.forge.behave(json!({ "limit": null }));
    reeve_testkit::eventually("the pause is over", || {
        team.world.reeve(&["forge", "sync"]).status == Some(0)
    });
}

#[test]
fn a_fine_grained_token_finds_the_log_through_actions() {
    let team = Team::new("github", "autonomous");
    team.forge.behave(json!({ "isFineGrained": true }));
    let (_, pull) = team.submit("dates", &[]);
    team.forge.fail_job(pull, "FAILED test_leap_year");
    team.work();
    assert_eq!(team.told("FAILED test_leap_year"), 1);
}

#[test]
fn a_token_is_borrowed_for_its_own_host_alone() {
    for (kind, cli, variable) in [
        ("github", "gh", "GH_ENTERPRISE_TOKEN"),
        ("gitlab", "glab", "GITLAB_TOKEN"),
    ] {
        let mut team = Team::new(kind, "supervised");
        let (host, token) = (
            team.forge.host().to_owned(),
            team.forge.token("bot").to_owned(),
        );
        let world = &mut team.world;
        world.env.remove("FORGE_TOKEN");
        world.env.insert(variable, "meant-for-another-host".into());
        // Like the real ones, it prefers the variable, whatever host it is asked about.
        let stub = world.script(cli, &format!("[ -n \"${variable}\" ] && echo \"${variable}\" || cat \"$HOME/$(echo \"$*\" | tr ' ' _)\""));
        let path = format!(
            "{}:{}",
            stub.parent().unwrap().display(),
            world.env["PATH"].display()
        );
        world.env.insert("PATH", path.into());
        has(
            text(&world.exits(2, &["forge", "sync"])["error"]["hint"]),
            &format!("{cli} auth login"),
        );

        let question = if cli == "gh" {
            "auth_token_--hostname"
        } else {
            "config_get_token_--host"
        };
        world.write(&format!("../home/{question}_{host}"), &token);
        has(
            &world.reeve(&["doctor"]).stdout,
            &format!("as bot, with the token from {cli}"),
        );
    }
}

#[test]
fn the_token_is_in_no_sandbox_no_argument_list_and_no_log() {
    let spy = json!({ "command": "env > seen; cat .git/config /proc/*/environ >> seen 2>/dev/null; echo PATH >> seen" });
    let model = reeve_testkit::Model::scripted(move |_, call| match call.step() {
        0 => reeve_testkit::Reply::call("proc_spawn", spy.clone()),
        _ => reeve_testkit::Reply::say("It was needed."),
    });
    let mut team = Team::with("gitlab", "supervised", model);
    let git = team.world.sh("command -v git").stdout;
    let stub = team.world.script(
        "git",
        &format!(
            "echo \"$*\" >> \"$HOME/arguments\"; exec {} \"$@\"",
            git.trim()
        ),
    );
    let path = format!(
        "{}:{}",
        stub.parent().unwrap().display(),
        team.world.env["PATH"].display()
    );
    team.world
        .env
        .extend([("PATH", path.into()), ("REEVE_LOG", "debug".into())]);
    let issue = team.labelled("Fix it");
    let mut shown = team.world.reeve(&["forge", "sync", "--run"]).ok().stderr;
    shown += &team
        .world
        .reeve(&["decision", "approve", &team.task_of(issue)])
        .ok()
        .stderr;
    has(&shown, "/api/v4/projects");
    shown += &team.world.read("../home/arguments");
    has(&shown, "--force-with-lease");
    shown += &team.file(&team.branch_of(team.pull_of(&team.task_of(issue))), "seen");
    // The second is the start of the header that git is given.
    for secret in [team.forge.token("bot"), "b2F1dGgyOnRva2Vu"] {
        lacks(&shown, secret);
    }
}

#[test]
fn what_is_missing_is_named_before_anything_is_spent() {
    let mut world = world();
    world.trust("config.toml", "land = 'pull_request'");
    let error =
        |world: &reeve_testkit::World| world.exits(2, &["forge", "sync"])["error"].to_string();
    has(&error(&world), "no `origin` on a forge");
    world.git("config remote.origin.url ssh://git@git.example.com:2222/team/app.git");
    has(&error(&world), "what kind of forge git.example.com:2222 is");
    world.configure_more("[forges.'git.example.com']\nkind = 'Gitea'\ntoken_env = 'FORGE_TOKEN'");
    has(&error(&world), "put one in FORGE_TOKEN");

    let mut team = Team::new("gitlab", "supervised");
    team.world
        .env
        .insert("FORGE_TOKEN", "an-expired-token".into());
    has(
        &team.world.reeve(&["doctor"]).stdout,
        "is wrong, or has expired",
    );
    let run = team
        .world
        .exits(1, &["run", "Fix it", "--capability", "code_remediation"]);
    assert_eq!(
        (text(&run["error"]["code"]), team.model.calls().len()),
        ("forge_refused", 0)
    );
}
