//! Kills, two pollers, lost answers and a forge that is down: nothing is doubled, and nothing is lost.

use std::time::{Duration, Instant};

use reeve_testkit::{Server, eventually};
use serde_json::json;

use super::Team;
use crate::{has, text};

/// Multiples of the golden ratio spread the moments evenly.
fn share(round: u32) -> f64 {
    (f64::from(round) * 0.618_034).fract()
}

/// Each issue has one task and one pull request, with one commit for each of `lines`, and each comment once.
#[track_caller]
fn assert_once(team: &Team, issues: &[u64], lines: &[&str]) {
    assert_eq!(
        [
            team.world.items(&["task", "list"]).len(),
            team.forge.pulls().len()
        ],
        [issues.len(); 2]
    );
    assert_eq!(
        team.git("branch --remotes --list 'origin/reeve/*'")
            .lines()
            .count(),
        issues.len()
    );
    for issue in issues {
        let pull = team.pull_of(&team.task_of(*issue));
        let commits = team.git(&format!(
            "log --format=%s --grep=Reeve-Task origin/{}",
            team.branch_of(pull)
        ));
        assert_eq!(commits.lines().count(), lines.len(), "{issue}");
        // An agent that is killed after its edit may make it again.
        let file = team.file(&team.branch_of(pull), &format!("file{issue}"));
        assert!(lines.iter().all(|line| file.contains(line)), "{file}");
        let count = |number, words: &str| {
            team.forge
                .said(number)
                .iter()
                .filter(|said| said.contains(words))
                .count()
        };
        let said = [
            count(*issue, "has started"),
            count(*issue, "has opened"),
            count(*issue, "is done"),
            count(pull, "in answer"),
        ];
        assert_eq!(said, [1; 4], "{:?}", team.forge.said(*issue));
    }
    team.world.json(&["audit", "verify"]);
}

#[test]
fn with_kills_two_pollers_and_an_outage() {
    let mut team = Team::new("gitea", "autonomous");
    team.world.configure_more("[limits]\nretries = 100");
    let mut issues = vec![team.labelled("Fix file1")];
    let began = Instant::now();
    team.work();
    let usual = began.elapsed();
    issues.extend((3..7).map(|number| team.labelled(&format!("Fix file{number}"))));

    let mut kills = 0;
    let mut kill_until = |team: &mut Team, what: &str, holds: &dyn Fn(&Team) -> bool| {
        let mut tries = 0;
        while !holds(team) {
            kills += 1;
            tries += 1;
            assert!(
                tries < 150,
                "gave up on {what}: {}",
                team.world.reeve(&["task", "list"]).stdout
            );
            let pollers = [(); 2].map(|()| team.world.spawn(&["forge", "sync", "--run"]));
            // The moments get later, so that the work ends.
            std::thread::sleep(usual.mul_f64(share(kills) * f64::from(tries) / 6.0));
            if tries == 3 && what != "merges" {
                team.forge.go_down();
                std::thread::sleep(Duration::from_secs(1));
                drop(pollers);
                team.world.exits(1, &["forge", "sync"]);
                team.forge.come_back();
            }
        }
    };
    let all_are = |team: &Team, status: &str| {
        team.world
            .items(&["task", "list", "--status", status])
            .len()
            == 5
    };
    kill_until(&mut team, "pull requests", &|team| {
        all_are(team, "submitted")
    });
    let pulls: Vec<u64> = issues
        .iter()
        .map(|issue| team.pull_of(&team.task_of(*issue)))
        .collect();
    for pull in &pulls {
        team.forge
            .ask_for_changes("writer", *pull, &format!("Review of {pull}."), &[]);
    }
    kill_until(&mut team, "replies", &|team| {
        pulls.iter().all(|pull| !team.forge.said(*pull).is_empty())
    });
    for pull in &pulls {
        team.forge.squash(*pull);
    }
    kill_until(&mut team, "merges", &|team| all_are(team, "done"));
    team.work();
    assert_once(&team, &issues, &["made", "revised"]);
    let events = team.world.events();
    assert_eq!(
        events
            .iter()
            .filter(|kind| *kind == "forge.feedback")
            .count(),
        5
    );
    assert!(kills >= 10, "{kills}");
}

#[test]
fn with_every_other_answer_lost() {
    for kind in ["github", "gitlab"] {
        let team = Team::new(kind, "autonomous");
        let issue = team.labelled("Fix file1");
        let settle = |status: &str| {
            for _ in 0..3 {
                team.forge.behave(json!({ "losesAnswers": 2 }));
                team.world.reeve(&["forge", "sync", "--run"]);
            }
            team.forge.behave(json!({ "losesAnswers": 0 }));
            team.work();
            assert_eq!(team.status(&team.task_of(issue)), status);
        };
        team.forge.behave(json!({ "losesAnswers": 3 }));
        team.world.reeve(&["forge", "sync", "--run"]);
        settle("submitted");
        let pull = team.pull_of(&team.task_of(issue));
        team.forge.ask_for_changes("writer", pull, "Again.", &[]);
        settle("submitted");
        team.forge.squash(pull);
        settle("done");
        assert_once(&team, &[issue], &["made", "revised"]);
    }
}

#[test]
fn work_goes_on_by_itself_once_the_forge_is_back() {
    let mut team = Team::new("gitlab", "supervised");
    let by_person = text(
        &team
            .world
            .json(&["run", "Fix one", "--capability", "code_remediation"])["task_id"],
    )
    .to_owned();
    let waiting = crate::add(
        &team.world,
        "Fix two",
        &[
            "--capability",
            "code_remediation",
            "--autonomy",
            "autonomous",
        ],
    );

    // The push arrives, and the API is out.
    team.forge.behave(json!({ "limit": { "status": 503 } }));
    has(
        text(&team.world.exits(1, &["decision", "approve", &by_person])["error"]["hint"]),
        "the approval is kept",
    );
    team.world.exits(1, &["decision", "reject", &by_person]);
    let by_reeve = team.world.json(&[
        "run",
        "Fix three",
        "--capability",
        "code_remediation",
        "--autonomy",
        "full_auto",
        "--max-cost-usd",
        "2",
    ]);
    has(&by_reeve["warnings"].to_string(), "once it answers");
    team.forge.behave(json!({ "limit": null }));

    team.forge.go_down();
    let server = Server::start(&team.world, &[]);
    server.post(&format!("tasks/{waiting}/start"), json!({}));
    std::thread::sleep(Duration::from_secs(2));
    team.forge.come_back();
    eventually("all are submitted", || {
        team.world
            .items(&["task", "list", "--status", "submitted"])
            .len()
            == 3
    });
    assert_eq!(
        (
            team.forge.pulls().len(),
            team.world.items(&["receipt", "list"]).len()
        ),
        (3, 3)
    );
}
