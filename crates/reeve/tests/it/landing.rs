//! An approved diff meets the user's repository, in whatever state that is.

use reeve_testkit::World;
use serde_json::json;

use crate::{has, lacks, run, status, text, world_with};

const EDIT: &str = "sed -i s/one/ONE/ README.md";

fn approve(world: &World, task: &str) {
    world.json(&["decision", "approve", task]);
}

/// Expects an approval to fail with `code`, and to change nothing.
#[track_caller]
fn refused(world: &World, task: &str, code: &str) -> String {
    let state = || {
        world.sh("git for-each-ref refs/heads; git status --porcelain; git diff HEAD; find . -path ./.git -prune -o -type f -exec cksum {} +").stdout
    };
    let before = state();
    let error = world.exits(1, &["decision", "approve", task])["error"].clone();
    assert_eq!((text(&error["code"]), state()), (code, before));
    text(&error["message"]).to_owned()
}

#[test]
fn every_kind_of_change_lands_with_each_git_on_the_machine() {
    let odd = "printf '\\0\\1' > 'sp ace\"é.bin'; mkdir -- -d; echo x > -d/'*'; ln -s README.md link; rm gone; chmod +x tool; mv old new";
    for folder in ["/usr/bin", "/usr/local/bin"] {
        let mut world = world_with(odd);
        world.env.insert(
            "PATH",
            format!("{folder}:{}", world.env["PATH"].display()).into(),
        );
        ["gone", "tool", "old"]
            .iter()
            .for_each(|name| world.commit(name, name));
        let task = run(&world, &[]);
        world.commit("meanwhile", "x");
        approve(&world, &task);
        let expected = "100644 -d/*\n100644 README.md\n120000 link\n100644 meanwhile\n100644 new\n100644 sp ace\"é.bin\n100755 tool\n";
        assert_eq!(
            world
                .git("ls-files -z --format='%(objectmode) %(path)'")
                .replace('\0', "\n"),
            expected
        );
        assert_eq!(
            world.git(
                "status --porcelain; git for-each-ref --format='%(refname)'; git fsck --no-dangling"
            ),
            "refs/heads/main"
        );
        assert_eq!(world.git("log -1 --format=%an"), "Tester");
    }
}

#[test]
fn a_moved_target_gets_the_patch_again_and_the_check_again() {
    let world = world_with(EDIT);
    let task = run(&world, &["--check", "test ! -e poison"]);
    world.commit("poison", "x");
    has(
        &refused(&world, &task, "merge_conflict"),
        "fails `test ! -e poison`",
    );
    world.git("rm -q poison && git commit -qm Cure");
    world.commit("README.md", "one\ntwo\nthree\nfour\n");
    approve(&world, &task);
    assert_eq!(world.read("README.md"), "ONE\ntwo\nthree\nfour\n");
    assert_eq!(
        world
            .events()
            .iter()
            .filter(|kind| *kind == "check.rerun")
            .count(),
        2
    );
}

#[test]
fn a_conflict_changes_nothing_and_the_agent_can_resolve_it() {
    let mut world = world_with(EDIT);
    let task = run(&world, &[]);
    world.commit("README.md", "uno\ntwo\nthree\n");
    has(&refused(&world, &task, "merge_conflict"), "README.md");
    assert_eq!(
        (
            status(&world, &task).as_str(),
            text(&world.items(&["decision", "list"])[0]["kind"])
        ),
        ("queued", "merge_conflict")
    );

    world.agent("grep -q '<<<<<<<' README.md && grep -q 'Resolve the conflicts' /tmp/prompt && echo UNO > README.md");
    world.json(&["task", "resume", &task]);
    approve(&world, &task);
    assert_eq!(
        (
            world.read("README.md").as_str(),
            world.items(&["decision", "list"]).len()
        ),
        ("UNO\n", 0)
    );
}

#[test]
fn uncommitted_work_is_never_written_over() {
    let world = world_with(&format!("{EDIT}; echo agent > new.txt"));
    let task = run(&world, &[]);
    for (make, undo) in [
        ("echo mine >> README.md", "git checkout -q README.md"),
        (
            "echo mine >> README.md; git add README.md",
            "git reset -q --hard",
        ),
        ("echo mine > new.txt", "rm new.txt"),
        (
            "echo mine > new.txt; echo new.txt > .git/info/exclude",
            "rm new.txt .git/info/exclude",
        ),
        ("mkdir new.txt; echo mine > new.txt/inner", "rm -r new.txt"),
    ] {
        world.sh(make).ok();
        has(
            &refused(&world, &task, "merge_conflict"),
            "your uncommitted work",
        );
        world.sh(undo).ok();
    }
    world.commit("other", "a\n");
    world
        .sh("echo staged > other; git add other; echo edited > other; echo x > untracked")
        .ok();
    approve(&world, &task);
    assert_eq!(
        (world.git("status --porcelain"), world.git("show :other")),
        ("MM other\n?? untracked".into(), "staged".into())
    );
}

#[test]
fn dirty_edits_are_seen_only_on_request_and_never_committed() {
    let world = world_with("cat README.md draft > seen");
    world.write("README.md", "edited\n");
    world.write("draft", "drafted\n");
    let clean = world.json(&["run", "fix it"]);
    has(text(&clean["warnings"][0]), "--include-dirty");
    lacks(
        &world
            .reeve(&["task", "diff", text(&clean["task_id"])])
            .stdout,
        "edited",
    );

    approve(&world, &run(&world, &["--include-dirty"]));
    assert_eq!(world.read("seen"), "edited\ndrafted\n");
    assert_eq!(
        world.git("show --name-only --format=; git status --porcelain"),
        "seen\n M README.md\n?? draft"
    );
}

#[test]
fn it_lands_on_the_branch_that_the_task_was_made_on() {
    let world = world_with("echo x >> log");
    let task = run(&world, &[]);
    world.git("checkout -qb other");
    approve(&world, &task);
    assert!(!world.has("log") && world.git("show main:log") == "x");

    world.git("checkout -q main");
    let task = run(&world, &[]);
    world.git("checkout -q other && git worktree add -q ../second main");
    approve(&world, &task);
    assert_eq!(
        (
            world.read("../second/log").as_str(),
            world.git("-C ../second status --porcelain").as_str()
        ),
        ("x\nx\n", "")
    );
}

#[test]
fn with_no_branch_to_land_on_it_gets_one_of_its_own() {
    let world = world_with(EDIT);
    let head = world.git("rev-parse HEAD");
    world.git("checkout -qb brief");
    let deleted = run(&world, &[]);
    world.git("checkout -q --detach && git branch -qD brief");
    let detached = run(&world, &[]);
    approve(&world, &deleted);
    approve(&world, &detached);
    world.git("checkout -q main");
    world.trust("config.toml", "land = 'branch'");
    let by_setting = run(&world, &[]);
    approve(&world, &by_setting);
    for task in [deleted, detached, by_setting] {
        has(&world.git(&format!("show reeve/{task}:README.md")), "ONE");
    }
    assert_eq!(world.git("rev-parse HEAD"), head);
}

#[test]
fn a_busy_repository_says_what_to_do() {
    let world = world_with(EDIT);
    let task = run(&world, &[]);
    world.git("checkout -qb side");
    world.commit("clash", "a");
    world.git("checkout -q main");
    world.commit("clash", "b");
    for (begin, end, cause) in [
        (
            "git merge side",
            "git merge --abort",
            "a merge is in progress",
        ),
        (
            "git rebase side",
            "git rebase --abort",
            "a rebase is in progress",
        ),
        ("touch .git/index.lock", "rm .git/index.lock", "index.lock"),
    ] {
        world.sh(begin);
        has(&refused(&world, &task, "repository_busy"), cause);
        world.sh(end).ok();
    }
    approve(&world, &task);
}

#[test]
fn a_worktree_that_has_moved_holds_up_a_landing_on_its_branch() {
    let world = world_with(EDIT);
    let task = run(&world, &[]);
    world.git(
        "checkout -qb side && git worktree add -q --lock ../linked main && mv ../linked ../moved",
    );
    has(
        &refused(&world, &task, "repository_busy"),
        "the branch is checked out in the worktree",
    );
    world.git("-C ../moved -c sequence.editor='echo break >>' rebase -i HEAD");
    has(
        &refused(&world, &task, "repository_busy"),
        "/linked, which git cannot find",
    );
    world.git("-C ../moved worktree repair");
    has(
        &refused(&world, &task, "repository_busy"),
        "a rebase is in progress in /",
    );
    world
        .sh("rm -r ../moved && git worktree unlock moved && git worktree prune")
        .ok();
    approve(&world, &task);
}

#[test]
fn a_folder_where_a_worktree_was_is_not_taken_for_it() {
    let world = world_with(EDIT);
    let task = run(&world, &[]);
    world.git("checkout -qb side && git worktree add -q inner main && mv inner ../caf$(printf '\\351') && mkdir inner");
    has(
        &refused(&world, &task, "repository_busy"),
        "/inner, which git cannot find",
    );
    world.git("-C ../caf* worktree repair 2> /dev/null");
    approve(&world, &task);
    assert_eq!(
        [
            world.sh("head -n 1 ../caf*/README.md").stdout,
            world.sh("head -n 1 README.md").stdout
        ],
        ["ONE\n", "one\n"]
    );
}

#[test]
fn a_decision_is_made_once() {
    let world = world_with(EDIT);
    let task = run(&world, &[]);
    let rivals = [(); 4].map(|()| world.spawn(&["decision", "approve", &task]));
    let mut statuses = rivals.map(|rival| rival.wait().status.unwrap());
    statuses.sort_unstable();
    assert_eq!(
        (statuses, world.git("rev-list --count HEAD").as_str()),
        ([0, 2, 2, 2], "2")
    );
    assert_eq!(
        world.exits(2, &["decision", "reject", &task])["error"]["code"],
        "already_decided"
    );
}

#[test]
fn a_revision_goes_on_from_the_work_and_voids_the_old_card() {
    let mut world = world_with(EDIT);
    let first = world.json(&["run", "fix it"]);
    let task = text(&first["task_id"]);
    world.json(&["decision", "revise", task, "- also shout two"]);
    assert_eq!(status(&world, task), "queued");
    world.agent("grep -q 'also shout two' /tmp/prompt && sed -i s/two/TWO/ README.md");
    world.json(&["task", "start", task]);
    world.exits(2, &["decision", "approve", text(&first["decision_id"])]);
    approve(&world, task);
    assert_eq!(world.read("README.md"), "ONE\nTWO\nthree\n");
}

#[test]
fn a_rejection_cancels_the_task_and_keeps_its_record() {
    let world = world_with(EDIT);
    let task = run(&world, &[]);
    assert_eq!(
        world.json(&["decision", "reject", &task, "--note", "no"])["status"],
        "rejected"
    );
    assert_eq!(
        (
            status(&world, &task).as_str(),
            world.read("README.md").as_str()
        ),
        ("cancelled", "one\ntwo\nthree\n")
    );
    world
        .sh(&format!(
            "{} task diff {task} | git apply",
            world.binary.display()
        ))
        .ok();
    has(&world.read("README.md"), "ONE");
}

#[test]
fn a_hook_that_the_change_brings_is_pointed_out_and_not_run() {
    let world = world_with(
        "mkdir hooks; printf '#!/bin/sh\\ntouch ../hook-ran\\n' > hooks/post-merge; chmod +x hooks/post-merge",
    );
    world.git("config core.hooksPath hooks");
    let receipt = world.json(&["run", "fix it"]);
    has(text(&receipt["warnings"][0]), "hooks/post-merge");
    approve(&world, text(&receipt["task_id"]));
    assert!(!world.has("../hook-ran"));
    world.git("reset -q --hard HEAD~ && git merge -q HEAD@{1}");
    assert!(world.has("../hook-ran"));
}

#[test]
fn an_empty_change_is_flagged_and_lands_nothing() {
    let world = world_with("true");
    let receipt = world.json(&["run", "fix it"]);
    assert_eq!(
        (
            receipt["contract_misses"].as_array().unwrap().len(),
            &receipt["changed_files"]
        ),
        (1, &json!([]))
    );
    approve(&world, text(&receipt["task_id"]));
    assert_eq!(world.git("rev-list --count HEAD"), "1");
}

#[test]
fn the_users_filters_apply_to_what_lands() {
    let world = world_with("echo password > secrets/new; mv secrets/old secrets/moved");
    world.git(
        "config filter.crypt.clean 'tr a-z b-za' && git config filter.crypt.smudge 'tr b-za a-z'",
    );
    world.commit(".gitattributes", "secrets/** filter=crypt\n");
    world.commit("secrets/old", "abc\n");
    approve(&world, &run(&world, &[]));
    assert_eq!(
        world.git("cat-file -p HEAD:secrets/new; git cat-file -p HEAD:secrets/moved"),
        "qbttxpse\nbcd"
    );
    assert_eq!(
        [world.read("secrets/new"), world.git("status --porcelain")],
        ["password\n", ""]
    );
}

#[test]
fn the_agent_is_told_what_went_wrong_and_markers_that_it_leaves_are_flagged() {
    let mut world = world_with(EDIT);
    let task = run(&world, &["--check", "echo too $((6 * 7)); false"]);
    world.commit("README.md", "uno\ntwo\nthree\n");
    refused(&world, &task, "merge_conflict");
    world.agent("true");
    assert_eq!(
        world.json(&["task", "resume", &task])["contract_misses"],
        json!(["the change has conflict markers in it"])
    );
    let told = crate::log(&world, &task);
    [
        "Your change failed `echo",
        "too 42",
        "It could not land: the change conflicts",
    ]
    .iter()
    .for_each(|part| has(&told, part));
}

#[test]
fn the_filters_are_those_of_the_target_branch_whichever_is_checked_out() {
    let world = world_with("echo password > new.secret");
    world.git("config filter.crypt.clean 'tr a-z b-za' && git branch older");
    world.commit(".gitattributes", "*.secret filter=crypt\n");
    let task = run(&world, &[]);
    world.git("checkout -q older");
    approve(&world, &task);
    assert_eq!(world.git("cat-file -p main:new.secret"), "qbttxpse");
}

#[test]
fn what_a_sparse_checkout_leaves_out_stays_out() {
    let world = world_with("echo more | tee -a in/file >> out/file; rm out/gone");
    ["in/file", "out/file", "out/gone"]
        .iter()
        .for_each(|file| world.commit(file, "one\n"));
    world.git("sparse-checkout set --sparse-index in");
    approve(&world, &run(&world, &[]));
    assert_eq!(
        [
            world.read("in/file"),
            world.git("show :out/file"),
            world.git("status --porcelain")
        ],
        ["one\nmore\n", "one\nmore", ""]
    );
    assert!(!world.has("out"));
}

#[test]
fn an_edit_that_git_status_does_not_show_is_not_written_over() {
    let world = world_with(
        "mkdir logs; touch logs/keep; rm -r folder; touch folder; echo more >> README.md",
    );
    world.commit("folder/file", "x");
    let task = run(&world, &[]);
    world.write(".git/info/exclude", "logs\n*.local\n");
    for (make, undo, code) in [
        (
            "mkdir ../away; ln -s ../away logs",
            "rm logs",
            "merge_conflict",
        ),
        (
            "touch folder/mine.local",
            "rm folder/mine.local",
            "merge_conflict",
        ),
        (
            "git update-index --assume-unchanged README.md; echo mine >> README.md",
            "git update-index --no-assume-unchanged README.md; git checkout -q README.md",
            "repository_busy",
        ),
    ] {
        world.sh(make).ok();
        refused(&world, &task, code);
        world.sh(undo).ok();
    }
    approve(&world, &task);
}

#[test]
fn a_landing_is_undone_as_a_merge_is() {
    let world = world_with(EDIT);
    world.git("reset -q --hard");
    world.commit("mine", "x");
    let before = world.git("rev-parse HEAD");
    approve(&world, &run(&world, &[]));
    world.git("reset -q --hard ORIG_HEAD");
    assert_eq!(world.git("rev-parse HEAD"), before);
}
