//! Kills during repairs, hooks, the proof, the landing queue and a revert.

use std::time::Instant;

use reeve_testkit::{Model, World, eventually};

use crate::caps::{INPUT, OUTPUT};
use crate::night::{erring, squares};
use crate::{add, micros, text};

const KILLS: u32 = 60;

fn settle(world: &World) {
    eventually("the runs are closed", || {
        world
            .items(&["task", "list", "--status", "running"])
            .is_empty()
    });
}

#[test]
fn kills_in_the_later_steps_lose_nothing_and_do_nothing_twice() {
    let model = Model::scripted(|_, call| erring(call));
    let mut world = squares(&model);
    world.configure_more("[limits]\nretries = 100");
    world.write(
        ".git/hooks/pre-commit",
        "#!/bin/sh\nsed -i 's/^grep -qx/grep -q -x/' tests/*.sh; git add tests\n",
    );
    world.sh("chmod +x .git/hooks/pre-commit").ok();
    // Each of these errs at first, is formatted, adds a test, and conflicts with the other of its pair.
    let mut tasks = Vec::new();
    let add_pair = |tasks: &mut Vec<String>| {
        for _ in 0..2 {
            tasks.push(add(
                &world,
                &format!("fix square {}", 6 * (tasks.len() + 1)),
                &[],
            ));
        }
    };
    let session = ["session", "start", "--max-cost-usd", "50", "--jobs", "2"];
    add_pair(&mut tasks);
    let began = Instant::now();
    world.json(&session);
    let usual = began.elapsed();

    // Multiples of the golden ratio spread the moments evenly.
    let share = |round: u32| (f64::from(round) * 0.618_034).fract();
    for round in 0..KILLS {
        if world
            .items(&["task", "list", "--status", "queued"])
            .is_empty()
        {
            add_pair(&mut tasks);
        }
        let running = world.spawn(&session);
        std::thread::sleep(usual.mul_f64(share(round) * 0.8));
        running.kill();
        settle(&world);
    }
    let ended = world.json(&session);
    let all = world.items(&["task", "list"]);
    assert!(all.iter().all(|task| task["status"] == "done"), "{ended}");
    world.sh("make test && ! grep -r -e -qx tests").ok();
    assert_eq!(world.read("CHANGELOG.md").lines().count(), tasks.len() + 1);
    assert_eq!(
        world
            .git("log --format=%s --grep=Reeve-Task")
            .lines()
            .count(),
        tasks.len()
    );
    let runs = world.items(&["receipt", "list"]);
    assert!(
        runs.iter()
            .filter(|run| run["status"] == "interrupted")
            .count()
            > 10
    );
    assert!(
        runs.iter().map(|run| micros(&run["cost_usd"])).sum::<u64>() >= model.bill(INPUT, OUTPUT)
    );

    // Newest first, so that none conflicts.
    let landed = world.git("log --format='%(trailers:key=Reeve-Task,valueonly)' --grep=Reeve-Task");
    let mut usual = None;
    for (round, task) in (0..).zip(landed.split_whitespace()) {
        if let Some(usual) = usual {
            let running = world.spawn(&["task", "revert", task]);
            std::thread::sleep(std::time::Duration::mul_f64(usual, share(round)));
            running.kill();
        }
        let began = Instant::now();
        let again = world.reeve(&["--json", "task", "revert", task]).json();
        usual = usual.or(Some(began.elapsed()));
        assert!(
            again["reverted"].is_object()
                || text(&again["error"]["message"]).contains("reverted already"),
            "{again}"
        );
    }
    assert_eq!(
        world
            .git("log --format=%s --grep=Reeve-Reverts")
            .lines()
            .count(),
        tasks.len()
    );
    assert_eq!(
        (
            world.read("CHANGELOG.md").as_str(),
            world.git("status --porcelain").as_str()
        ),
        ("# Changes\n", "")
    );
    assert_eq!(world.json(&["budget", "show"])["held_usd"], 0.0);
    world.json(&["audit", "verify"]);
}
