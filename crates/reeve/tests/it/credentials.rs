//! Credential files stay hidden from agents, and ordinary projects still work.

mod denies;

use std::fs;

use reeve_testkit::{Server, World};
use serde_json::{Value, json};

use crate::{add, has, lacks, log, lone_world, run, status, text, world, world_with};

/// Prints the lines with a marker, from the files and from every object of git's.
const LOOK: &str =
    "{ grep -rh --exclude-dir=.git . .; git cat-file --batch-all-objects --batch; } 2>/dev/null |
    grep -aoE '(CANAR[Y]|SHOW[N])[a-z]*' | cat";

/// Text in the shape of a private key.
fn key(marker: &str) -> String {
    let body = "MIIEvQk3Zr8Tn1Qw7Lp0Xc5Vb2Nm9As4Df6Gh8Jk1Lz3Xc5Vb7Nm9Qw2Er4Ty6Ui8O";
    format!("-----BEGIN PRIVATE KEY-----\n{marker}{body}\n-----END PRIVATE KEY-----\n")
}

fn npmrc(token: &str) -> String {
    format!("save-exact=true\n//registry.example/:_authToken={token}\n")
}

/// Writes credential files, each with `CANARY` in it, and returns their paths in order.
fn write_credentials(world: &World) -> Vec<&'static str> {
    let account = json!({ "type": "service_account", "private_key": key("CANARY") });
    let files = [
        (".envrc", "export API_TOKEN=CANARY\n".to_owned()),
        (
            ".git-credentials",
            "https://me:CANARY@git.example\n".to_owned(),
        ),
        (".netrc", "machine a login b password CANARY\n".to_owned()),
        (".npmrc", npmrc("CANARY")),
        (".pypirc", "[pypi]\npassword = CANARY\n".to_owned()),
        ("certs/server.pem", key("CANARY")),
        ("deploy/id_rsa", key("CANARY")),
        ("ops/[prod] \"é\"*.json", account.to_string()),
        ("terraform.tfstate", "{\"value\": \"CANARY\"}\n".to_owned()),
    ];
    for (path, content) in &files {
        world.write(path, content);
    }
    files.map(|(path, _)| path).into()
}

const ORDINARY: &[&str] = &[
    "SHOWNnpmrc",
    "SHOWNcertificate",
    "SHOWNfixture",
    "SHOWNsource",
    "SHOWNenvrc",
];

fn write_ordinary(world: &World) {
    world.write("web/.npmrc", &(npmrc("${NPM_TOKEN}") + "tag=SHOWNnpmrc\n"));
    world.write(
        "certs/ca.pem",
        &key("SHOWNcertificate").replace("PRIVATE KEY", "CERTIFICATE"),
    );
    world.write("tests/fixtures/server.key", &key("SHOWNfixture"));
    world.write(
        "src/pem.py",
        "HEADER = '-----BEGIN PRIVATE KEY-----'  # SHOWNsource\n",
    );
    world.write("web/.envrc", "use flake .#SHOWNenvrc\n");
}

fn commit_all(world: &World, message: &str) {
    world.git(&format!(
        "add --all --force && git commit --quiet -m '{message}'"
    ));
}

fn set_operators_policy(world: &World, line: &str) {
    world.write("../data/policies/own.yaml", &policy(line));
}

fn policy(line: &str) -> String {
    format!("schemaVersion: 2\nkind: Policy\nmetadata:\n  name: own\nspec:\n  {line}\n")
}

fn hidden_paths(receipt: &Value) -> Vec<&str> {
    receipt["hidden_files"]
        .as_array()
        .unwrap()
        .iter()
        .map(|file| text(&file["path"]))
        .collect()
}

fn log_of(world: &World, receipt: &Value) -> String {
    log(world, text(&receipt["task_id"]))
}

#[track_caller]
fn assert_only_ordinary(seen: &str) {
    lacks(seen, "CANARY");
    for marker in ORDINARY {
        has(seen, marker);
    }
}

#[test]
fn tracked_credentials_are_hidden_and_ordinary_files_are_not() {
    let world = world_with(&format!("{LOOK}\ntouch made"));
    let paths = write_credentials(&world);
    write_ordinary(&world);
    commit_all(&world, "Add files");
    assert_eq!(
        world.sh(LOOK).stdout.matches("CANARY").count(),
        2 * paths.len() - 1,
        "two are one blob"
    );

    // The second document borrows the first one's reading copy.
    let document = ["--capability", "pr_artifacts"];
    for flags in [&["--check", LOOK][..], &document, &document] {
        let receipt = world.json(&[&["run", "fix it"], flags].concat());
        assert_only_ordinary(&log_of(&world, &receipt));
        assert_eq!(hidden_paths(&receipt), paths);
    }
    world.json(&["decision", "approve", &run(&world, &[])]);
    assert_eq!(world.git("show --format= --name-status"), "A\tmade");
}

#[test]
fn the_card_names_each_hidden_file_with_a_line_that_shows_it() {
    let world = world_with(&format!("{LOOK}\ntouch made"));
    write_credentials(&world);
    world.write(".env", "A=CANARY\n");
    commit_all(&world, "Add files");
    let receipt = world.json(&["run", "fix it"]);
    lacks(&log_of(&world, &receipt), "CANARY");
    has(&log_of(&world, &receipt), "- \"deploy/id_rsa\"");

    let decision = text(&receipt["decision_id"]);
    let card = world.reeve(&["decision", "show", decision]).ok().stdout;
    let workspace = world.json(&["workspace", "show"]);
    let server = Server::start(&world, &[]);
    let page = server.send_as(
        &server.token,
        &format!("GET /w/{}/inbox/{decision}", text(&workspace["id"])),
        "",
    );
    for shown in [card, page.text.replace("&quot;", "\"")] {
        for part in [
            "it holds a private key",
            r#"denyRead: ["!deploy/id_rsa"]"#,
            "$REEVE_HOME/policies/",
        ] {
            has(&shown, part);
        }
        lacks(&shown, "CANARY");
    }

    let all = hidden_paths(&receipt);
    for file in receipt["hidden_files"].as_array().unwrap() {
        set_operators_policy(&world, text(&file["show_with"]));
        let next = world.json(&["run", "fix it"]);
        has(&log_of(&world, &next), "CANARY");
        let mut others = all.clone();
        others.retain(|path| *path != file["path"]);
        assert_eq!(hidden_paths(&next), others);
    }
}

#[test]
fn a_workspace_cannot_show_a_credential() {
    let world = world_with(&format!("{LOOK}\ntouch made"));
    world.commit("deploy/id_rsa", &key("CANARY"));
    world.commit(
        ".reeve/policies/own.yaml",
        &policy(r#"denyRead: ["!deploy/id_rsa"]"#),
    );
    lacks(&log(&world, &run(&world, &[])), "CANARY");
    world.json(&["workspace", "trust"]);
    lacks(&log(&world, &run(&world, &[])), "CANARY");
}

#[test]
fn history_is_kept_without_any_version_that_held_a_credential() {
    let world = world_with(&format!(
        "{LOOK}\ngit fsck --strict && git status --porcelain > /tmp/status && git log --topo-order --format='%an: %s' > log
        git log --format=%h -- .npmrc | wc -l > versions; cp /tmp/status status"
    ));
    world.commit("deleted.pem", &key("CANARYdeleted"));
    world.commit(".npmrc", &npmrc("CANARYearlier"));
    world.git("switch -qc side");
    world.commit("side", "");
    world.git("switch -q main && git rm -q deleted.pem && git commit -qm 'Remove CANARYmessage'");
    world.git("merge -q --no-ff side -m Merge");
    world.commit(".npmrc", &npmrc("${NPM_TOKEN}"));
    world.commit(".env", "A=CANARYnow\n");
    world.git("commit -q --allow-empty -m Nothing");
    let objects = || {
        world
            .git("cat-file --batch-all-objects --batch-check")
            .matches("commit")
            .count()
    };
    let before = objects();

    let task = run(&world, &[]);
    assert_eq!(
        objects(),
        before + 1,
        "only the result is added to the user's repository"
    );
    lacks(&log(&world, &task), "CANARY");
    world.json(&["decision", "approve", &task]);
    let history = world.read("log");
    assert_eq!(history.lines().count(), 9, "{history}");
    for subject in [
        "Tester: Nothing",
        "Tester: Change side",
        "Tester: Change README.md",
    ] {
        has(&history, subject);
    }
    assert_eq!([world.read("versions"), world.read("status")], ["1\n", ""]);
}

#[test]
fn history_ends_where_a_secret_may_have_moved_into_a_hidden_file() {
    let world = world_with(&format!("{LOOK}\ngit log --format=%s; touch made"));
    world.commit("settings.py", "TOKEN = 'CANARY'\n");
    world.write("settings.py", "TOKEN = environ['TOKEN']\n");
    world.write(".envrc", "export TOKEN=CANARY\n");
    commit_all(&world, "Move the token");
    world.commit("later", "");
    let seen = log(&world, &run(&world, &[]));
    lacks(&seen, "CANARY");
    has(&seen, "Change later");
}

#[test]
fn a_profile_that_hides_most_files_gets_no_history_and_a_short_list() {
    let world = world_with("git log --format=%s > log; ls > files");
    world
        .sh("mkdir vault && for n in $(seq 501); do echo $n > vault/$n; done")
        .ok();
    world.write("z.pem", &key("CANARY"));
    commit_all(&world, "Add files");
    world.commit("later", "");
    set_operators_policy(&world, "denyRead: [vault]");
    let receipt = world.json(&["run", "fix it"]);
    let named = hidden_paths(&receipt);
    assert_eq!(
        (named.len(), named[0], &receipt["hidden_count"]),
        (50, "z.pem", &json!(502))
    );
    has(&receipt["warnings"].to_string(), "no history");
    world.json(&["decision", "approve", text(&receipt["task_id"])]);
    assert_eq!(
        [world.read("log"), world.read("files")],
        ["Change later\n", "README.md\nfiles\nlater\nlog\n"]
    );
}

#[test]
fn clones_of_every_kind_hide_credentials() {
    for how in ["--depth=2", "--shared", "--filter=blob:none"] {
        let mut world = lone_world();
        world.agent(&format!("{LOOK}\ngit fsck && touch made"));
        write_credentials(&world);
        write_ordinary(&world);
        commit_all(&world, "Add files");
        let source = if how == "--shared" {
            "."
        } else {
            "file://$PWD"
        };
        world.git(&format!(
            "config uploadpack.allowFilter true && git clone -q {how} {source} ../clone"
        ));
        world.repo = world.root.join("clone");
        let receipt = world.json(&["run", "fix it"]);
        assert_only_ordinary(&log_of(&world, &receipt));
        assert_eq!(receipt["changed_files"], json!(["made"]), "{how}");
    }
}

#[test]
fn uncommitted_credentials_are_left_out_of_a_dirty_base() {
    let mut world = lone_world();
    world.agent(&format!("{LOOK}\ntouch made"));
    world.commit(".npmrc", "save-exact=true\n");
    let paths = write_credentials(&world);
    write_ordinary(&world);
    let receipt = world.json(&["run", "fix it", "--include-dirty"]);
    assert_only_ordinary(&log_of(&world, &receipt));
    assert_eq!(hidden_paths(&receipt), paths);
    lacks(
        &world
            .sh("git cat-file --batch-all-objects --batch | grep -a CANARY")
            .stdout,
        "CANARY",
    );
}

#[test]
fn a_copy_leaves_out_credentials_and_keeps_dependencies_whole() {
    let world = world_with(&format!("{LOOK}\ntouch made"));
    world.commit(".gitignore", "local\nsecrets.json\n.npmrc\n");
    world.write("local/server.key", &key("CANARY"));
    world.write(".npmrc", &npmrc("CANARY"));
    world.write(
        ".venv/pip.conf",
        "index-url = https://me:CANARY@pypi.example/simple\n",
    );
    world.write(
        ".venv/lib/python3.13/site-packages/a/key.pem",
        &key("SHOWNpython"),
    );
    world.write("node_modules/a/server.key", &key("SHOWNnode"));
    world.write("secrets.json", r#"{"token": "SHOWNnamed-1"}"#);
    world.trust(
        "config.toml",
        "copy = ['local', '.npmrc', '.venv', 'node_modules', 'secrets.json']",
    );
    let receipt = world.json(&["run", "fix it"]);
    let seen = log_of(&world, &receipt);
    lacks(&seen, "CANARY");
    for marker in ["SHOWNpython", "SHOWNnode", "SHOWNnamed"] {
        has(&seen, marker);
    }
    assert_eq!(
        hidden_paths(&receipt),
        ["local/server.key", ".npmrc", ".venv/pip.conf"]
    );
}

#[test]
fn the_users_own_files_hide_credentials_under_every_name() {
    let world = world();
    write_credentials(&world);
    write_ordinary(&world);
    commit_all(&world, "Add files");
    world.write("untracked.key", &key("CANARY"));
    world.sh("ln .npmrc hard.py && ln -s .netrc soft").ok();
    let script = format!("{LOOK}; cat soft; echo lost > .npmrc; rm -rf deploy; true");
    let inside = world.reeve(&["sandbox", "--", "sh", "-c", &script]).ok();
    assert_only_ordinary(&(inside.stdout + &inside.stderr));
    assert!(world.read(".npmrc").contains("CANARY") && world.has("deploy/id_rsa"));

    let read = |path| {
        world
            .reeve(&[
                "tool",
                "call",
                "fs.read",
                &json!({ "path": path }).to_string(),
            ])
            .stdout
    };
    lacks(&read(".npmrc"), "CANARY");
    has(&read("web/.npmrc"), "SHOWNnpmrc");

    let answer = world.exits(3, &["policy", "check", "read", "soft"]);
    assert_eq!(answer["show_with"], r#"denyRead: ["!.netrc"]"#);
    world.exits(3, &["policy", "check", "modify", ".npmrc"]);
    world.json(&["policy", "check", "modify", "web/.npmrc"]);
    world.json(&["policy", "check", "modify", "new/.npmrc"]);
}

#[test]
fn a_workspace_without_git_hides_credentials() {
    let mut world = lone_world();
    world.agent(LOOK);
    world.enter_new("plain");
    let paths = write_credentials(&world);
    write_ordinary(&world);
    let receipt = world.json(&["run", "describe it", "--capability", "pr_artifacts"]);
    assert_only_ordinary(&log_of(&world, &receipt));
    assert_eq!(hidden_paths(&receipt), paths);
}

#[test]
fn no_guide_or_context_brings_a_credential_into_the_prompt() {
    let world = world_with("touch made");
    world.write(".npmrc", &npmrc("CANARY"));
    world.write("notes", "SHOWNguide\n");
    world
        .sh("ln -s .npmrc AGENTS.md && ln -s notes CLAUDE.md")
        .ok();
    commit_all(&world, "Add guides");
    world.write(".reeve/context/product.txt", "SHOWNcontext\n");
    world.trust("context/deploy.txt", &key("CANARY"));
    let prompt = log(&world, &run(&world, &[]));
    lacks(&prompt, "CANARY");
    has(&prompt, "SHOWNguide");
    has(&prompt, "SHOWNcontext");
}

#[test]
fn a_handoff_shows_no_change_to_a_file_that_is_hidden_now() {
    let world = world_with("test ! -e .npmrc || echo fund=false >> .npmrc; touch made");
    world.commit(".npmrc", &npmrc("CANARY"));
    set_operators_policy(&world, r#"denyRead: ["!.npmrc"]"#);
    let first = run(&world, &[]);
    world.json(&["decision", "approve", &first]);
    for (line, is_shown) in [(r#"denyRead: ["!.npmrc"]"#, true), ("denyRead: []", false)] {
        set_operators_policy(&world, line);
        let next = add(
            &world,
            "frame it",
            &["--capability", "problem_framing", "--after", &first],
        );
        world.json(&["task", "start", &next]);
        assert_eq!(log(&world, &next).contains("CANARY"), is_shown);
    }
}

#[test]
fn an_agent_cannot_replace_or_delete_a_hidden_file() {
    for script in [
        "echo mine > .npmrc",
        "rm -rf deploy; echo file > deploy",
        "rm -f .npmrc; mkdir .npmrc; touch .npmrc/a",
    ] {
        let world = world_with(&format!("{script}; touch made"));
        world.commit(".npmrc", &npmrc("CANARY"));
        world.commit("deploy/id_rsa", &key("CANARY"));
        let receipt = world.reeve(&["--json", "run", "fix it"]).json();
        assert_eq!(receipt["error"]["code"], "profile_violation", "{script}");
        assert_eq!(receipt["changed_files"], json!(["made"]), "{script}");
    }
}

#[test]
fn a_landing_never_replaces_a_credential_that_the_agent_did_not_see() {
    let mut world = lone_world();
    world.agent("echo fund=false > .npmrc; git add --force .npmrc");
    world.commit(".gitignore", ".npmrc\n");
    world.write(".npmrc", &npmrc("CANARY"));
    let task = run(&world, &[]);
    world.reeve(&["decision", "approve", &task]);
    assert_ne!(status(&world, &task), "done");
    assert_eq!(world.read(".npmrc"), npmrc("CANARY"));
}

#[test]
fn an_agent_may_make_such_files_and_keeps_what_it_made() {
    let making = format!(
        "test -e dev.key && touch saw-it
        mkdir -p web tests; echo fund=false > web/.npmrc; echo 'use flake' > .envrc
        printf %s '{}' | tee tests/new.key > dev.key",
        key("NEW")
    );
    let world = world_with(&making);
    world.commit(".npmrc", &npmrc("CANARY"));
    let receipt = world.json(&[
        "run",
        "fix it",
        "--check",
        "test -s dev.key -a -s tests/new.key",
    ]);
    assert_eq!(
        (&receipt["denials"], &receipt["check"]["passed"]),
        (&json!([]), &json!(true))
    );

    let task = text(&receipt["task_id"]);
    world.json(&["decision", "revise", task, "again"]);
    world.json(&["task", "start", task]);
    world.commit("meanwhile", "");
    world.json(&["decision", "approve", task]);
    let landed = world.git("show --format= --name-only");
    assert_eq!(landed, ".envrc\ndev.key\nsaw-it\ntests/new.key\nweb/.npmrc");
}

#[test]
fn each_blob_is_judged_once_and_damaged_verdicts_hide_no_less() {
    let mut world = world_with(&format!("{LOOK}\ntouch made"));
    write_credentials(&world);
    commit_all(&world, "Add files");
    let real_git = world.sh("command -v git").stdout;
    let asked = world.root.join("asked");
    let spy = format!(
        "case \"$*\" in *'cat-file --batch --buffer') tee -a '{}' | {git} \"$@\";; *) exec {git} \"$@\";; esac",
        asked.display(),
        git = real_git.trim()
    );
    let spy = world.script("git", &spy);
    world.env.insert(
        "PATH",
        format!(
            "{}:{}",
            spy.parent().unwrap().display(),
            world.env["PATH"].display()
        )
        .into(),
    );
    let blobs_read_in_a_run = || {
        fs::write(&asked, "").unwrap();
        lacks(&log(&world, &run(&world, &["--check", "true"])), "CANARY");
        fs::read_to_string(&asked).unwrap().lines().count()
    };
    assert_eq!(blobs_read_in_a_run(), 9);
    assert_eq!(blobs_read_in_a_run(), 0);
    world.commit("new.pem", &key("CANARYnew"));
    assert_eq!(blobs_read_in_a_run(), 1);
    // As if other rules had found nothing.
    world
        .sh("sed -i -e '1s/.*/0/' -e 's/ [a-z_]*$/ -/' ../data/workspaces/*/verdicts/blobs")
        .ok();
    world.json(&["gc"]);
    assert_eq!(blobs_read_in_a_run(), 10);
}
