//! What works in the user's own shell works for the agent and the check: git's refs, and tools on `PATH`.

use reeve_testkit::World;
use serde_json::json;

use crate::{has, lacks, text, world_with};

/// What the check `command` prints.
#[track_caller]
fn checked(world: &World, command: &str) -> String {
    let receipt = world.json(&["run", "fix it", "--check", command]);
    text(&receipt["check"]["output"]).to_owned()
}

fn put_first_on_path(world: &mut World, folder: &str) {
    let path = format!(
        "{}/{folder}:{}",
        world.home.display(),
        world.env["PATH"].display()
    );
    world.env.insert("PATH", path.into());
}

#[test]
fn tags_and_the_target_branch_are_there_also_where_files_are_hidden() {
    for has_hidden_file in [false, true] {
        let world = world_with("touch made");
        if has_hidden_file {
            world.commit(".env", "CANARY");
        }
        world.git("tag -a v2.3.0 -m Release && git checkout -qb other");
        world.commit("other.txt", "CANARY");
        world.git("tag elsewhere && git checkout -q main");
        world.sh("for n in $(seq 120); do git commit -q --allow-empty -m $n; done; git tag light HEAD~1").ok();
        let output = checked(
            &world,
            "git describe main | cut -d- -f1,2; git tag | xargs; git diff --name-only main...HEAD; \
             git diff --name-only origin/main; git cat-file --batch-all-objects --batch | grep -a CANARY; git fsck",
        );
        assert_eq!(
            output.lines().take(4).collect::<Vec<_>>(),
            ["v2.3.0-120", "light v2.3.0", "made", "made"]
        );
        lacks(&output, "CANARY");
        lacks(&output, "error");
    }
}

#[test]
fn the_checkout_is_at_the_workspaces_path_and_at_the_usual_one() {
    let world = world_with("pwd -P > made; cd /sandbox/work && git status --short >> made");
    world.write("untracked.txt", "CANARY");
    let root = world.repo.display();
    let output = checked(
        &world,
        &format!("cat /sandbox/work/made; cat {root}/untracked.txt"),
    );
    has(&output, &format!("{root}\n?? made\n"));
    lacks(&output, "CANARY");
}

#[test]
fn any_tool_on_the_path_runs_and_nothing_beside_it_is_read() {
    let mut world = world_with("touch made");
    let shim = "#!/bin/sh\nbasedir=$(dirname \"$0\")\nexec node \"$basedir/global/5/node_modules/greet/cli.js\" \"$@\"\n";
    world.write("../home/pnpm/greet", shim);
    world.write(
        "../home/pnpm/global/5/.pnpm/greet@1/node_modules/greet/cli.js",
        "console.log(require('words'))",
    );
    world.write(
        "../home/pnpm/global/5/.pnpm/greet@1/node_modules/words.js",
        "module.exports = 'from pnpm'",
    );
    world.sh(
        r#"cd ~; chmod +x pnpm/greet; mkdir -p pnpm/global/5/node_modules .local/bin
        ln -s ../.pnpm/greet@1/node_modules/greet pnpm/global/5/node_modules/greet
        tool=~/.local/share/uv/tools/lint; python3 -m venv --without-pip $tool
        echo 'print("from uv")' > $(echo $tool/lib/*/site-packages)/lint.py
        printf '#!%s\nimport lint\n' $tool/bin/python > $tool/bin/lint; chmod +x $tool/bin/lint; ln -s $tool/bin/lint .local/bin/
        for beside in pnpm .local/bin .local/share .local/share/uv/tools; do echo CANARY > $beside/notes; done"#,
    ).ok();
    put_first_on_path(&mut world, "pnpm");
    put_first_on_path(&mut world, ".local/bin");
    let command = format!(
        "greet; lint; grep -r -h --include=notes . {}",
        world.home.display()
    );
    assert_eq!(world.sh(&command).stdout.matches("CANARY").count(), 4);
    assert_eq!(checked(&world, &command), "from pnpm\nfrom uv\n");
}

#[test]
fn another_project_on_the_path_gives_its_programs_and_none_of_its_secrets() {
    let mut world = world_with("touch made");
    world.sh(
        r#"mkdir ~/other; cd ~/other; git init -q; python3 -m venv --without-pip .venv
        mkdir -p node_modules/.bin node_modules/.vite tools/bin tools/lib
        for tool in .venv/bin/one node_modules/.bin/two tools/bin/three; do printf '#!/bin/sh\necho ran\n' > $tool; chmod +x $tool; done
        for secret in .venv/bin/postactivate node_modules/.npmrc node_modules/.vite/app.js tools/lib/.env; do echo CANARY > $secret; done"#,
    ).ok();
    for folder in [".venv/bin", "node_modules/.bin", "tools/bin"] {
        put_first_on_path(&mut world, &format!("other/{folder}"));
    }
    let command = format!(
        "one; two; three; grep -r -s -h -x CANARY {}/other",
        world.home.display()
    );
    assert_eq!(world.sh(&command).stdout.matches("CANARY").count(), 4);
    assert_eq!(checked(&world, &command), "ran\nran\nran\n");
}

#[test]
fn a_version_managers_pin_is_obeyed_and_a_missing_version_is_named() {
    let mut world = world_with("touch made");
    for version in ["20.1.0", "22.3.0"] {
        let program = format!("../home/mise/installs/node/{version}/bin/node");
        world.write(&program, &format!("#!/bin/sh\necho v{version}\n"));
        world
            .sh(&format!("chmod +x {program}; mkdir -p ~/mise/shims"))
            .ok();
    }
    put_first_on_path(&mut world, "mise/shims");
    world.write("../home/.config/mise/config.toml", "[tools]\nnode = '20'\n");
    assert_eq!(checked(&world, "node -v"), "v20.1.0\n");
    world.commit("mise.toml", "[tools]\nnode = '22'\n");
    assert_eq!(checked(&world, "node -v"), "v22.3.0\n");
    world.commit("mise.toml", "[tools]\nnode = '24'\n");
    let receipt = world.json(&["run", "fix it"]);
    has(&receipt["warnings"].to_string(), "node 24 is pinned");
    assert_eq!(receipt["changed_files"], json!(["made"]));
}
