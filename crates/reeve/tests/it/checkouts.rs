//! The private checkout: what is in it, and what comes out.

use serde_json::json;

use crate::{has, lacks, log, run, text, world_with};

#[test]
fn git_works_inside_and_cannot_move_the_users_branch() {
    let world = world_with(
        "git status --porcelain > /tmp/s; git log --format=%s > log; cp /tmp/s status; git add -A; git commit -qm Mine; git branch -f main",
    );
    world.commit("second", "x");
    let head = world.git("rev-parse main");
    let task = run(&world, &[]);
    assert_eq!(world.git("rev-parse main"), head);
    world.json(&["decision", "approve", &task]);
    assert_eq!(
        (world.read("log").as_str(), world.read("status").as_str()),
        ("Change second\nChange README.md\n", "")
    );
    assert_eq!(world.sh("find ../data -name work").stdout, "");
}

#[test]
fn a_hidden_tracked_file_survives_a_landing() {
    let world = world_with("touch made");
    world.commit(".env", "KEY=1\n");
    world.json(&["decision", "approve", &run(&world, &[])]);
    assert_eq!(world.git("ls-files"), ".env\nREADME.md\nmade");
}

#[test]
fn set_up_and_copies_serve_the_agent_and_stay_out_of_the_change() {
    let world = world_with("cat generated local/data > seen");
    world.write("local/data", "copied\n");
    world.write("local/.env", "CANARY\n");
    world.trust("config.toml", "setup = ['echo built > generated']\ncopy = ['local', 'absent']\ncheck = 'grep built seen && test -e generated'");
    let receipt = world.json(&["run", "fix it"]);
    assert_eq!(
        (&receipt["changed_files"], &receipt["check"]["passed"]),
        (&json!(["seen"]), &json!(true))
    );
    has(
        &world
            .reeve(&["task", "diff", text(&receipt["task_id"])])
            .stdout,
        "+built\n+copied\n",
    );
    has(
        &receipt["warnings"].to_string(),
        "the profile hides local/.env",
    );
    has(
        &receipt["warnings"].to_string(),
        "absent: the workspace has no such path",
    );
}

#[test]
fn a_failed_set_up_ends_the_run_before_the_agent_starts() {
    let world = world_with("touch made");
    world.trust("config.toml", "setup = 'echo no such package; exit 4'");
    let receipt = world.exits(1, &["run", "fix it"]);
    has(
        text(&receipt["error"]["message"]),
        "status 4: no such package",
    );
    lacks(&log(&world, text(&receipt["task_id"])), "# Task");
}

#[test]
fn the_check_sees_the_change_and_nothing_else_that_the_agent_left() {
    let world = world_with("touch made ignored ~/planted");
    world.commit(".gitignore", "ignored\n");
    let receipt = world.json(&[
        "run",
        "fix it",
        "--check",
        "ls made; ls ignored || ls ~/planted",
    ]);
    assert_eq!(
        (&receipt["check"]["passed"], text(&receipt["task_status"])),
        (&json!(false), "review")
    );
    has(
        &world
            .reeve(&["decision", "show", text(&receipt["task_id"])])
            .stdout,
        "failed with status 2",
    );
}

#[test]
fn task_checkout_gives_the_result_without_the_agents_git_folder() {
    let world = world_with("touch made; git config core.fsmonitor planted");
    let task = run(&world, &[]);
    world.json(&["task", "checkout", &task, "../try"]);
    assert!(world.has("../try/made"));
    lacks(&world.read("../try/.git/config"), "planted");
    world.exits(2, &["task", "checkout", &task, "../try"]);
}

#[test]
fn shallow_sparse_linked_and_sha256_repositories_work() {
    for make in [
        "git clone -q --depth 1 file://$PWD ../other",
        "git clone -q --sparse . ../other",
        "git clone -q --shared . ../other",
        r#"git clone -q . '../a:"b\c' && git -C ../a:* worktree add -q -b side ../other"#,
        "git worktree add -q -b side ../other",
        "git init -q --object-format=sha256 ../other && git -C ../other commit -q --allow-empty -m First",
    ] {
        let mut world = world_with("touch made");
        world.commit("deep/file", "x");
        world.sh(make).ok();
        world.repo = world.root.join("other");
        world.json(&["decision", "approve", &run(&world, &[])]);
        assert!(
            world.has("made") && world.git("status --porcelain").is_empty(),
            "{make}"
        );
    }
}

#[test]
fn a_task_knows_its_branch_and_its_commit_whatever_head_is() {
    for (setting, branch, has_commit) in [
        ("update-ref refs/tags/HEAD main", json!("main"), true),
        ("tag main", json!("main"), true),
        ("checkout -q --detach", json!(null), true),
        ("checkout -q --orphan fresh", json!("fresh"), false),
    ] {
        let world = world_with("");
        let commit = has_commit.then(|| world.git("rev-parse main").trim().to_owned());
        world.git(setting);
        let task = world.json(&["task", "add", "Write it", "--capability", "prd_scaffolds"]);
        assert_eq!(
            [&task["target_branch"], &task["origin"]],
            [&branch, &json!(commit)],
            "{setting}"
        );
    }
}

#[test]
fn a_submodule_is_reported_missing_and_kept() {
    let world = world_with("touch made");
    world.git(
        "clone -q . ../library && git -c protocol.file.allow=always submodule add -q ../library && git commit -qm Add",
    );
    world.git("submodule -q deinit library");
    let receipt = world.json(&["run", "fix it"]);
    has(&receipt["warnings"].to_string(), "library");
    assert_eq!(receipt["changed_files"], json!(["made"]));
}

#[test]
fn a_diff_without_a_commit_or_a_repository_says_what_to_do() {
    let mut world = world_with("touch made");
    world.repo = world.root.join("plain");
    world.write("file", "x");
    has(
        text(&world.exits(2, &["run", "fix the failing test"])["error"]["hint"]),
        "git init",
    );
    world.git("init -q");
    has(
        text(&world.exits(2, &["run", "fix the failing test"])["error"]["hint"]),
        "first commit",
    );
    assert_eq!(
        world.json(&["run", "write a runbook"])["status"],
        "succeeded"
    );
}

#[test]
fn sixteen_tasks_at_once_leave_no_branch_and_all_land() {
    let world = world_with("touch \"$(grep -o 'file-[0-9]*' /tmp/prompt)\"");
    let runs: Vec<_> = (0..16)
        .map(|number| world.spawn(&["run", &format!("add file-{number}")]))
        .collect();
    let receipts: Vec<_> = runs.into_iter().map(|run| run.wait().ok().json()).collect();
    let approvals: Vec<_> = receipts
        .iter()
        .map(|receipt| world.spawn(&["decision", "approve", text(&receipt["task_id"])]))
        .collect();
    approvals
        .into_iter()
        .for_each(|approval| drop(approval.wait().ok()));
    assert_eq!(
        world.git("ls-files | wc -l; git for-each-ref --format='%(refname)'"),
        "17\nrefs/heads/main"
    );
    world.json(&["audit", "verify"]);
}

#[test]
fn an_ignored_file_is_kept_if_the_agent_adds_it_by_force() {
    let world = world_with("touch wanted.log litter.log; git add -f wanted.log");
    world.commit(".gitignore", "*.log\n");
    assert_eq!(
        world.json(&["run", "fix it"])["changed_files"],
        json!(["wanted.log"])
    );
}

#[test]
fn a_split_index_keeps_its_shared_part() {
    let world = world_with("touch made");
    world.git("config core.splitIndex true && git config splitIndex.sharedIndexExpire now");
    world.commit("file", "x");
    world.sh("touch -d yesterday .git/sharedindex.*").ok();
    run(&world, &[]);
    assert_eq!(world.git("status --porcelain"), "");
}

#[test]
fn a_tracked_file_counts_though_it_is_ignored() {
    let world = world_with("echo more >> kept.log; rm gone.log; touch litter.log");
    ["kept.log", "gone.log"]
        .iter()
        .for_each(|file| world.commit(file, "text\n"));
    world.commit(".gitignore", "*.log\n");
    assert_eq!(
        world.json(&["run", "fix it"])["changed_files"],
        json!(["gone.log", "kept.log"])
    );
}

#[test]
fn the_files_of_a_nested_repository_are_kept_whether_or_not_it_has_a_commit() {
    for rest in [
        "",
        "git add file && git -c user.name=a -c user.email=a@example.com commit -qm One",
    ] {
        let world = world_with(&format!(
            "rm README.md; git init -q app && cd app && touch file && git init -q deep && touch deep/file\n{rest}"
        ));
        assert_eq!(
            world.json(&["run", "fix it"])["changed_files"],
            json!(["README.md", "app/deep/file", "app/file"]),
            "{rest}"
        );
    }
}

#[test]
fn a_partial_clone_is_not_made_to_fetch_its_past() {
    let mut world = world_with("git log --oneline | wc -l > commits");
    world.commit("README.md", "newer");
    world.git("config uploadpack.allowFilter true && git clone -q --filter=blob:none file://$PWD ../other");
    std::fs::remove_dir_all(std::mem::replace(&mut world.repo, world.root.join("other"))).unwrap();
    has(
        &world.reeve(&["task", "diff", &run(&world, &[])]).stdout,
        "+1\n",
    );
}

#[test]
fn a_file_that_both_set_up_and_the_agent_change_is_pointed_out() {
    let world = world_with("echo agent >> README.md");
    world.trust("config.toml", "setup = 'echo set-up >> README.md'");
    has(
        &world.json(&["run", "fix it"])["warnings"].to_string(),
        "what `setup` or `copy` put in README.md",
    );
}

#[test]
fn the_agent_gets_its_own_branchs_guide_and_the_folder_that_was_asked_in() {
    let mut world = world_with("touch made");
    world.commit("AGENTS.md", "The guide of main.");
    world.commit("web/file", "x");
    world.repo = world.repo.join("web");
    let task = text(&world.json(&["task", "add", "fix it"])["id"]).to_owned();
    world.git("checkout -qb other");
    world.commit("../AGENTS.md", "The other guide.");
    world.git("branch -m main trunk");
    has(
        &world.json(&["task", "start", &task])["warnings"].to_string(),
        "the branch main is gone",
    );
    ["The guide of main.", "in the folder `web`"]
        .iter()
        .for_each(|part| has(&log(&world, &task), part));
    has(
        &world.reeve(&["decision", "approve", &task]).ok().stdout,
        &format!("git merge reeve/{task}"),
    );
}

#[test]
fn lfs_files_and_submodules_come_from_the_users_folder_or_are_reported_missing() {
    let world = world_with("cat big.bin lib/code.txt > seen; true");
    world.sh("git init -q ../lib && cd ../lib && echo CODE > code.txt && git add . && git commit -qm one").ok();
    world.git(
        "-c protocol.file.allow=always submodule -q add ../lib lib && git -C lib commit -q --allow-empty -m unpushed",
    );
    world.git(
        "lfs install --local && git lfs track '*.bin' && echo PAYLOAD > big.bin && git add -A && git commit -qm big",
    );
    world.write("lib/notes.txt", "UNTRACKED");
    let receipt = world.json(&[
        "run",
        "fix it",
        "--check",
        "grep PAYLOAD big.bin && ! ls lib/notes.txt",
    ]);
    assert_eq!(
        (&receipt["warnings"], &receipt["check"]["passed"]),
        (&json!([]), &json!(true))
    );
    has(
        &world
            .reeve(&["task", "diff", text(&receipt["task_id"])])
            .stdout,
        "+PAYLOAD\n+CODE\n",
    );

    world
        .sh("touch -d yesterday big.bin; git update-index -q --refresh; rm -r .git/lfs/objects; git -C lib commit -q --allow-empty -m later")
        .ok();
    let warnings = world.json(&["run", "fix it"])["warnings"].to_string();
    has(&warnings, "submodules are empty");
    has(&warnings, "LFS files are pointers");

    world.trust("config.toml", "copy = ['big.bin', 'lib']");
    let receipt = world.json(&["run", "fix it"]);
    assert_eq!(
        (&receipt["changed_files"], &receipt["warnings"]),
        (&json!(["seen"]), &json!([]))
    );
    world.json(&["decision", "approve", text(&receipt["task_id"])]);
    assert_eq!(
        (world.read("seen").as_str(), world.read("big.bin").as_str()),
        ("PAYLOAD\nCODE\n", "PAYLOAD\n")
    );
}

#[test]
fn a_linked_root_and_a_linked_hooks_folder_hide_no_less() {
    let mut world = world_with("cat .env a/.env > seen; true");
    world.commit("a/.env", "CANARY");
    world.sh("echo CANARY > .env; mv .git/hooks ../hooks; ln -s ../../hooks .git/hooks; ln -s repo ../link").ok();
    world.repo = world.root.join("link");
    assert_eq!(world.sh("cat .env a/.env").stdout, "CANARY\nCANARY");
    assert_eq!(
        world
            .reeve(&[
                "sandbox",
                "--",
                "sh",
                "-c",
                "cat .env a/.env ../link/.env; true"
            ])
            .ok()
            .stdout,
        ""
    );
    world.json(&["decision", "approve", &run(&world, &[])]);
    assert_eq!(world.read("seen"), "");
}

#[test]
fn edits_in_a_copied_submodule_are_named_and_kept() {
    let world =
        world_with("echo more > lib/code.txt; echo new > lib/new.txt; ln -s /etc/passwd lib/link");
    world
        .sh("git init -q ../lib && cd ../lib && echo CODE | tee code.txt same.txt && git add . && git commit -qm one")
        .ok();
    world.git("-c protocol.file.allow=always submodule -q add ../lib lib && git commit -qm Add");
    world.trust("config.toml", "copy = ['lib']");
    let warnings = world.json(&["run", "fix it"])["warnings"].to_string();
    has(&warnings, "edits in a submodule cannot land");
    let kept = world
        .sh("cd ../data/workspaces/*/runs/*/submodules/lib && ls && cat *")
        .ok()
        .stdout;
    assert_eq!(kept, "code.txt\nnew.txt\nmore\nnew\n");
}

#[test]
fn the_users_own_attributes_change_no_file() {
    let world = world_with("touch made");
    world.write("../home/.config/git/attributes", "* text=auto eol=crlf\n");
    assert_eq!(
        world.json(&["run", "fix it"])["changed_files"],
        json!(["made"])
    );
}

#[test]
fn a_file_that_its_attributes_would_convert_is_no_part_of_the_change() {
    let world = world_with("touch made docs/old.txt");
    world.commit("docs/old.txt", "one\r\n");
    world.commit("docs/.gitattributes", "*.txt text\n");
    assert_eq!(
        world.json(&["run", "fix it"])["changed_files"],
        json!(["made"])
    );
}

#[test]
fn an_edit_that_keeps_a_files_size_is_seen() {
    let world = world_with("printf X | dd of=README.md conv=notrunc");
    assert_eq!(
        world.json(&["run", "fix it"])["changed_files"],
        json!(["README.md"])
    );
}

#[test]
fn runs_that_only_read_share_a_checkout_of_each_commit() {
    let world = world_with("touch made README.md 2>&1; cat README.md");
    let read = || {
        crate::log(
            &world,
            &run(&world, &["--capability", "competitive_response"]),
        )
    };
    let copies = || {
        world
            .sh("ls -d ../data/workspaces/*/reading/*/work/*")
            .stdout
    };
    has(&read(), "Read-only file system");
    let first = copies();
    has(&read(), "three");
    assert_eq!((first.contains("made"), copies()), (false, first));
    world.commit("README.md", "NEWER\n");
    has(&read(), "NEWER");
    assert_eq!(copies().matches("README.md").count(), 1);
    world
        .sh("rm ../data/workspaces/*/reading/*/reeve-about.json")
        .ok();
    has(&read(), "NEWER");
    has(&world.json(&["gc"])["folders"].to_string(), "reading");
    assert_eq!(copies(), "");
}

#[test]
fn a_run_says_so_if_it_cannot_look_for_uncommitted_changes() {
    let world = world_with("touch made");
    world.git("config status.showUntrackedFiles typo");
    has(
        text(&world.json(&["run", "fix it"])["warnings"][0]),
        "cannot tell whether you have uncommitted changes",
    );
}

#[test]
fn tasks_at_once_on_a_branch_that_tracks_a_remote_leave_its_settings_alone() {
    let world = world_with("touch made");
    world.git("clone -q --bare . ../origin.git && git remote add origin ../origin.git && git fetch -q && git switch -qc work origin/main");
    let before = world.read(".git/config");
    for run in [(); 6].map(|()| world.spawn(&["run", "fix it"])) {
        run.wait().ok();
    }
    assert_eq!(world.read(".git/config"), before);
}
