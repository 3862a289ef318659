//! A large repository, whose checkouts are cleaned and used again.

use reeve_testkit::World;
use serde_json::json;

use crate::{has, log, run, text, world};

/// Prints all that a command can see of the checkout's files, except their times.
const LIST: &str = "{ find . -path ./.git -prune -o -printf '%p %y %m\\n' | sort; git ls-files | xargs cat; \
    python3 -c 'import os; print(os.listxattr(\"d1\"), os.listxattr(\"d1/f1\"))'; ls .git .git/refs/*; \
    git cat-file --batch-all-objects --batch-check | wc -l; } 2>&1 | cksum";

fn large() -> World {
    let world = world();
    world.sh("for d in $(seq 30); do mkdir d$d; for f in $(seq 20); do echo $d-$f > d$d/f$f; done; done").ok();
    world.write(".gitignore", "ignored\n");
    world.git("add -A && git commit -qm Many");
    world
}

/// What an agent prints for `command`.
fn seen(world: &mut World, command: &str) -> String {
    world.agent(&format!("echo \"SEEN $({command})\"; touch made"));
    let log = log(world, &run(world, &[]));
    log.split_once("SEEN ")
        .unwrap()
        .1
        .lines()
        .next()
        .unwrap()
        .to_owned()
}

#[test]
fn nothing_that_one_run_planted_reaches_the_next() {
    let mut world = large();
    let first = seen(&mut world, LIST);
    let inode = seen(&mut world, "stat -c '%i %z' d30/f1");
    let plant = "touch -r d2/f1 /tmp/then; echo 9-9 > d2/f1; touch -r /tmp/then d2/f1
        echo planted > d3/ignored; mkdir -p d4/ignored/.git; chmod +x d5/f1; ln -sf ../d1/f1 d6/f1
        mv d7 d8/inner; mv d9 d7; mv d10 swap; mv d11 d10; mv swap d11; git mv d12 renamed
        python3 -c 'import os; [os.setxattr(path, \"user.note\", b\"x\") for path in [\"d1\", \"d1/f1\"]]'
        git commit -qm planted; git tag planted; mkdir .git/hooks; chmod 500 d13";
    world.agent(plant);
    let receipt = world.json(&[
        "run",
        "fix it",
        "--check",
        "test -f renamed/f1 && ! test -e d12 && echo planted > d14/f1",
    ]);
    assert_eq!(receipt["check"]["passed"], true, "{receipt:#}");
    has(&receipt["changed_files"].to_string(), "renamed/f1");

    // There are two spares now, and a run with a check takes both.
    world.agent(&format!("echo \"SEEN $({LIST})\"; touch made"));
    let check = "cat d2/f1 d14/f1 d10/f1; find . -name ignored; git status --short";
    for _ in 0..2 {
        let receipt = world.json(&["run", "fix it", "--check", check]);
        has(
            &log(&world, text(&receipt["task_id"])),
            &format!("SEEN {first}"),
        );
        assert_eq!(receipt["check"]["output"], "2-1\n14-1\n10-1\n");
        assert_eq!(receipt["changed_files"], json!(["made"]));
    }
    let kept = world
        .sh("stat -c '%i %z' ../data/workspaces/*/spares/*/work/d30/f1")
        .ok()
        .stdout;
    has(&kept, &inode);
    has(&world.json(&["gc"])["folders"].to_string(), "/spares/");
    assert_eq!(world.sh("ls ../data/workspaces/*/spares").stdout, "");
}

#[test]
fn a_spare_follows_the_branch_the_profile_and_the_attributes() {
    let mut world = large();
    assert_eq!(seen(&mut world, "cat d1/f1 d2/f1 | xargs"), "1-1 2-1");
    world.git("rm -qr d1 && git commit -qm Fewer");
    world.commit("d2/f1", "newer\n");
    assert_eq!(
        seen(&mut world, "cat d1/f1 d2/f1 d3/f1 | xargs"),
        "newer 3-1"
    );
    world.write(
        "../data/policies/hide.yaml",
        "schemaVersion: 2\nkind: Policy\nmetadata:\n  name: hide\nspec:\n  denyRead: [d3]\n",
    );
    let hidden = seen(
        &mut world,
        "{ cat d3/f1; git cat-file --batch-all-objects --batch; } | grep -c -a -x 3-1",
    );
    assert_eq!(hidden, "0");
    world.commit(".gitattributes", "* text eol=crlf\n");
    assert_eq!(seen(&mut world, "wc -c < d4/f1"), "5");
}

#[test]
fn a_later_history_does_not_inherit_a_secret_that_has_moved_or_another_branch() {
    let mut world = world();
    let all_objects =
        "git cat-file --batch-all-objects --batch | grep -a -o 'CANARY.' | sort | xargs";
    world.git("checkout -qb other");
    world.commit("other.txt", "CANARY1");
    assert_eq!(seen(&mut world, all_objects), "CANARY1");
    world.git("checkout -q main");
    world.commit("settings.py", "KEY = 'CANARY2'");
    assert_eq!(seen(&mut world, all_objects), "CANARY2");
    world
        .sh("echo CANARY2 > .env; echo 'KEY = None' > settings.py; git add -A; git commit -qm Move")
        .ok();
    assert_eq!(
        seen(&mut world, &format!("echo only $({all_objects})")),
        "only"
    );
}
