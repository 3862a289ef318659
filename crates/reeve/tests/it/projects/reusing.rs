//! What comes along with the user's install, and what does not.

use serde_json::json;

use super::{FIX, PIP, Project, ended, failed_in_its_tests};
use crate::waits::{WAIT, WaitingScript};
use crate::{has, lacks, log, text};

/// Makes `node_modules` too large to be copied, so that it is an overlay where there are any.
const ENLARGE: &str = "for n in $(seq 100); do echo $n > node_modules/ms/file$n; done";

fn at_each_level(test: impl Fn(Project, &str), make: impl Fn() -> Project) {
    for level in ["namespaces", "landlock"] {
        let mut project = make();
        project
            .world
            .configure_more(&format!("[sandbox]\nlevel = '{level}'"));
        test(project, level);
    }
}

#[test]
fn no_credential_or_bundle_comes_with_a_dependency_folder() {
    let test = |mut project: Project, level: &str| {
        let token = "//registry.example.com/:_authToken=CANARY0a1b2c3d4e5f6a7b8c9d\n";
        project.write(&[
            ("node_modules/.npmrc", token),
            ("node_modules/ms/.npmrc", token),
            (
                "node_modules/ms/lib/deep/.netrc",
                "machine example.com password CANARY\n",
            ),
            ("node_modules/ms/.env", "KEY=CANARY\n"),
            ("node_modules/.vite/deps/app.js", "const key = 'CANARY';\n"),
            ("node_modules/.cache/webpack/0.pack", "CANARY"),
            ("dist/app.js", "const key = 'CANARY';\n"),
            ("node_modules/ms/notes.txt", "ORDINARY\n"),
        ]);
        project.world.sh(ENLARGE).ok();
        let search = "grep -r -h -e 'CAN[A]RY' -e 'ORDIN[A]RY' --exclude-dir=.git . /sandbox/work/ 2> /dev/null";
        assert_eq!(project.world.sh(search).stdout.matches("CANARY").count(), 7);
        project.world.agent(&format!("{search}; touch made"));
        let receipt = project
            .world
            .json(&["run", "fix it", "--check", &format!("{search}; true")]);
        ended(&receipt, "reused", true);
        for seen in [
            &log(&project.world, text(&receipt["task_id"])),
            text(&receipt["check"]["output"]),
        ] {
            has(seen, "ORDINARY");
            assert!(!seen.contains("CANARY"), "{level}: {seen}");
        }
    };
    at_each_level(test, || Project::node("npm"));
}

#[test]
fn what_an_agent_plants_reaches_neither_its_check_nor_the_next_task_nor_the_user() {
    let test = |mut project: Project, _: &str| {
        project.world.sh(ENLARGE).ok();
        let plant = "echo 'module.exports = () => 2000' > node_modules/ms/index.js; touch node_modules/planted ~/planted made
            git add -f node_modules/planted; npm test >&2 && echo IT PASSED FOR THE AGENT";
        let receipt = project.run(plant);
        has(
            &log(&project.world, text(&receipt["task_id"])),
            "IT PASSED FOR THE AGENT",
        );
        assert_eq!(receipt["changed_files"], json!(["made"]));
        failed_in_its_tests(&receipt);
        let next = project.run("ls node_modules ~; npm test >&2 || echo IT FAILS; touch made");
        let seen = log(&project.world, text(&next["task_id"]));
        has(&seen, "IT FAILS");
        lacks(&seen, "planted");
        assert!(!project.world.has("node_modules/planted"));
        lacks(&project.world.read("node_modules/ms/index.js"), "=> 2000");
    };
    at_each_level(test, || Project::node("npm"));
}

#[test]
fn a_virtual_environment_tests_the_change_without_its_secrets() {
    let test = |mut project: Project, level: &str| {
        project.write(&[(
            ".venv/pip.conf",
            "[global]\nindex-url = https://me:CANARY9f8e7d6c@example.com/\n",
        )]);
        project
            .world
            .sh(&format!(
                "echo 'export API_TOKEN=CANARY9f8e7d6c5b4a' >> .venv/bin/activate; {FIX}"
            ))
            .ok();
        let receipt = project.run("cat .venv/pip.conf .venv/bin/activate; pytest; touch made");
        let seen = log(&project.world, text(&receipt["task_id"]));
        has(&seen, "assert 1 == 2");
        assert!(!seen.contains("CANARY"), "{level}: {seen}");
        ended(&receipt, "reused", false);
        failed_in_its_tests(&receipt);
        ended(&project.run(FIX), "reused", true);
        project.world.sh("git checkout -q .; rm -r .venv").ok();
        ended(&project.run(FIX), "built", true);
    };
    at_each_level(test, || Project::python(PIP));
}

#[test]
fn an_install_that_holds_a_copy_of_the_source_is_not_reused() {
    let mut project = Project::python(&PIP.replace("-e ", ""));
    project
        .world
        .git("rm -rq build && git commit -qm 'Remove the build'");
    ended(&project.run(FIX), "built", true);
}

#[test]
fn a_local_package_that_an_install_copies_is_installed_again_from_the_change() {
    let mut node = Project::node("npm");
    node.install(
        "rm -r node_modules package-lock.json; echo install-links=true >> .npmrc; npm pkg delete workspaces && \
         npm pkg set devDependencies.inner=file:packages/inner && npm install",
    );
    let mut python = Project::empty();
    python.write(&[
        ("requirements.txt", "./libs/small\npytest\n"),
        (
            "libs/small/pyproject.toml",
            "[project]\nname = 'small'\nversion = '1'\n[build-system]\nrequires = ['setuptools']\nbuild-backend = 'setuptools.build_meta'\n",
        ),
        ("libs/small/small.py", "ANSWER = 1  # MEND ME\n"),
        (
            "test_small.py",
            "import small\ndef test_it():\n    assert small.ANSWER == 2\n",
        ),
        (".gitignore", "build\n*.egg-info\n"),
    ]);
    python.install("true");
    for project in [&mut node, &mut python] {
        ended(&project.run(FIX), "built", true);
        failed_in_its_tests(&project.run("touch made"));
    }
}

#[test]
fn the_projects_own_install_scripts_run_on_the_change() {
    for settings in ["", "setup = 'npm ci'"] {
        let mut project = Project::node("npm");
        project.write(&[(
            "test.js",
            "require('assert').equal(require('generated'), 2000);\n",
        )]);
        project.install("npm pkg set scripts.postinstall='cp packages/inner/index.js node_modules/generated.js' && npm install");
        project.world.trust("config.toml", settings);
        ended(&project.run(FIX), "reused", true);
        project.world.sh("rm -r node_modules").ok();
        ended(&project.run(FIX), "built", true);
    }
}

#[test]
fn a_library_that_the_user_built_with_make_is_not_reused() {
    let mut project = Project::python(PIP);
    project.write(&[
        ("libown.so", "The user's build."),
        (".git/info/exclude", "*.so\n"),
    ]);
    project.world.agent("touch made");
    ended(
        &project
            .world
            .json(&["run", "fix it", "--check", "! ls libown.so"]),
        "reused",
        true,
    );
}

#[test]
fn a_bundle_that_the_user_makes_during_a_run_stays_hidden() {
    let mut project = Project::node("npm");
    project.world.sh(ENLARGE).ok();
    project.world.agent(&format!(
        "{WAIT}; cat node_modules/.vite/app.js; mkdir node_modules/.vite && touch made"
    ));
    let running = project.world.spawn(&["run", "fix it", "--repairs", "0"]);
    let agent = WaitingScript::find(&project.world);
    project.write(&[("node_modules/.vite/app.js", "CANARY")]);
    agent.release();
    let receipt = running.wait().ok().json();
    lacks(&log(&project.world, text(&receipt["task_id"])), "CANARY");
    assert_eq!(receipt["changed_files"], json!(["made"]));
}

#[test]
fn cargo_compiles_a_link_that_leads_to_another_old_file() {
    let mut project = Project::rust();
    project.install("mv src/lib.rs src/one.rs; sed '/MEND/s/1/2/' src/one.rs > src/two.rs; ln -s two.rs src/lib.rs; cargo test");
    failed_in_its_tests(&project.run("ln -sf one.rs src/lib.rs"));
}

#[test]
fn only_this_lock_files_crates_are_shown_and_only_what_changed_is_compiled() {
    let mut project = Project::rust();
    let plant = "cd ~/.cargo; echo CANARY > credentials.toml; cd registry/src/*; mkdir other-1.0.0; echo CANARY > other-1.0.0/lib.rs";
    project.world.sh(plant).ok();
    let search = "grep -r -l -e 'CAN[A]RY' -e 'fn encode_upper' ${CARGO_HOME:-~/.cargo}";
    assert_eq!(project.world.sh(search).stdout.lines().count(), 3);
    let receipt = project.run(&format!("{search}; touch made"));
    let seen = log(&project.world, text(&receipt["task_id"]));
    has(&seen, "hex-0.4.3/src/lib.rs");
    lacks(&seen, "other-1.0.0");
    lacks(&seen, "credentials");
    lacks(text(&receipt["check"]["output"]), "Compiling");
    let compiled = project.run(FIX)["check"]["output"].to_string();
    has(&compiled, "Compiling small");
    lacks(&compiled, "Compiling hex");

    // The user builds the fix, and has not committed it.
    project.world.sh(&format!("{FIX}; cargo test")).ok();
    failed_in_its_tests(&project.run("touch made"));

    // A hidden file may have been compiled in.
    project.world.commit(".env.test", "KEY=1\n");
    let receipt = project.run("touch made");
    ended(&receipt, "built", false);
    has(
        &receipt["warnings"].to_string(),
        "the check ran without the hidden .env.test",
    );
}

#[test]
fn a_build_by_the_user_during_the_check_is_not_tested_in_its_place() {
    let mut project = Project::rust();
    project.world.agent("touch made");
    let check = format!("{WAIT}; cargo test");
    let running = project
        .world
        .spawn(&["run", "fix it", "--check", &check, "--repairs", "0"]);
    let first = WaitingScript::find(&project.world);
    project.world.sh(&format!("{FIX}; cargo test")).ok();
    first.release();
    for _second_check_then_base in 0..2 {
        WaitingScript::find(&project.world).release();
    }
    failed_in_its_tests(&running.wait().ok().json());
}

#[test]
fn an_install_that_is_behind_the_lock_file_is_not_reused() {
    for tool in ["npm", "pnpm", "yarn", "bun"] {
        let mut project = Project::node(tool);
        project.install(&format!(
            "tar -cf ../old.tar $(find . -name node_modules -prune) && sed -i s/2.1.2/2.1.3/ packages/inner/package.json && \
             {tool} install && find . -name node_modules -prune -exec rm -r {{}} + && tar -xf ../old.tar"
        ));
        let receipt = project.run(&format!(
            "{FIX}; cd packages/inner; node -p \"'ms ' + require('ms/package.json').version\""
        ));
        ended(&receipt, "built", true);
        assert_eq!(receipt["environment"]["stale"], json!(["node_modules"]));
        has(&log(&project.world, text(&receipt["task_id"])), "ms 2.1.3");
    }
}

#[test]
fn a_package_that_the_change_adds_is_installed_for_its_check() {
    for settings in ["", "copy = ['node_modules']", "setup = 'npm ci'"] {
        let mut project = Project::node("npm");
        project.world.sh(ENLARGE).ok();
        project.world.trust("config.toml", settings);
        let receipt = project.run(&format!(
            "{FIX}; npm install is-number >&2; echo \"require('is-number')\" >> test.js"
        ));
        ended(&receipt, "reused", true);
        has(&receipt["changed_files"].to_string(), "package-lock.json");
        assert!(!project.world.has("node_modules/is-number"));
    }
}

#[test]
fn the_landing_and_reeve_sandbox_have_the_runs_environment_whichever_shell_asks() {
    let mut project =
        Project::python("python3 -m venv ../home/own && ../home/own/bin/pip install -e . pytest");
    let world = &mut project.world;
    let helper = world.script("helper", "echo $GREETING $PORT");
    let plain = world.env.clone();
    let active = world.home.join("own");
    let path = format!(
        "{}/bin:{}:{}",
        active.display(),
        helper.with_file_name("").display(),
        plain["PATH"].display()
    );
    world
        .env
        .extend([("VIRTUAL_ENV", active.into()), ("PATH", path.into())]);
    let check = "pytest -q && test \"$(helper)\" = 'hello 80'";
    world.trust(
        "config.toml",
        &format!(
            "check = {}\nenv = {{ GREETING = 'hello', PORT = 80, PATH = 'own:$PATH' }}",
            json!(check)
        ),
    );
    for flags in [&[][..], &["--checkout"]] {
        let command = [
            &["sandbox"],
            flags,
            &["--", "sh", "-c", "helper; pytest -q"],
        ]
        .concat();
        let ran = world.reeve(&command).exits(1);
        has(&ran.stdout, "hello 80");
        has(&ran.stdout, "assert 1 == 2");
    }
    let receipt = project.run(FIX);
    ended(&receipt, "reused", true);

    project.registry.stop();
    let world = &mut project.world;
    world.env = plain;
    world.commit("README.md", "The branch has moved.\n");
    world.json(&["decision", "approve", text(&receipt["task_id"])]);
    has(&world.events().join(" "), "check.rerun");
    has(&world.read("src/small/__init__.py"), "ANSWER = 2");
}
