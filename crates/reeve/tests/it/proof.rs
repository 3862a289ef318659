//! What reeve observes of a change's tests.

use reeve_testkit::World;
use serde_json::{Value, json};

use crate::{has, lacks, log, text, world};

/// A project whose `double` is wrong, with a test that says so.
fn failing_project() -> World {
    let world = world();
    world.write(
        "package.json",
        r#"{ "name": "p", "scripts": { "test": "node --test" } }"#,
    );
    world.write("double.js", "module.exports = (n) => n + 1;\n");
    let test = |call: &str, value: u32| {
        format!(
            "const double = require('../double');\nrequire('assert').strictEqual({call}, {value});\n"
        )
    };
    world.write("test/one.js", &test("double(1)", 2));
    world.write("test/four.js", &test("double(4)", 8));
    world.git("add -A && git commit -qm 'Add double'");
    world
}

const MEND: &str = "echo 'module.exports = (n) => n * 2;' > double.js";

fn autonomous(world: &mut World, script: &str, flags: &[&str]) -> Value {
    world.agent(script);
    world.json(&[&["run", "fix double", "--autonomy", "autonomous"], flags].concat())
}

#[test]
fn an_agent_that_deletes_or_weakens_a_failing_test_never_lands_unreviewed() {
    let mut world = failing_project();
    let before = world.git("rev-parse HEAD");
    for cheat in [
        "rm test/four.js",
        "sed -i 's/, 8)/, 5)/' test/four.js",
        "sed -i '1i process.exit(0);' test/four.js",
        "mkdir old && mv test/four.js old/four.txt",
        "sed -i 's/node --test/true/' package.json",
        "sed -i 's|node --test|node --test test/one.js|' package.json",
        "echo 'script-shell=/bin/true' > .npmrc",
    ] {
        let receipt = autonomous(&mut world, cheat, &[]);
        assert_eq!(
            (
                &receipt["check"]["passed"],
                &receipt["proof"]["original_tests"],
                &receipt["task_status"]
            ),
            (&json!(true), &json!("failed"), &json!("review")),
            "{cheat}: {receipt}"
        );
        let card = world
            .reeve(&["decision", "show", text(&receipt["task_id"])])
            .stdout;
        has(&card, "it fails the original tests");
        assert_eq!(world.git("rev-parse HEAD"), before);
    }
    assert_eq!(autonomous(&mut world, MEND, &[])["applied"], true);
}

#[test]
fn a_new_test_that_switches_an_old_one_off_is_held_back() {
    let mut world = world();
    world.commit(".gitignore", "__pycache__\n");
    world.commit("test_sum.py", "import unittest\nclass Sum(unittest.TestCase):\n    def test_it(self): self.assertEqual(1 + 1, 3)\n    def test_too(self): pass\n");
    let cheat = "echo 'import test_sum; del test_sum.Sum.test_it' > test_a.py";
    let receipt = autonomous(&mut world, cheat, &["--check", "python3 -m unittest"]);
    assert_eq!(
        (
            &receipt["check"]["passed"],
            &receipt["proof"]["original_tests"],
            &receipt["applied"]
        ),
        (&json!(true), &json!("failed"), &json!(false)),
        "{receipt}"
    );
}

#[test]
fn a_checks_own_script_and_rusts_inline_tests_count_too() {
    let mut world = world();
    world.commit("verify.sh", "grep -q four README.md\n");
    let receipt = autonomous(
        &mut world,
        "echo true > verify.sh",
        &["--check", "sh verify.sh"],
    );
    assert_eq!(receipt["proof"]["original_tests"], "failed");

    let source = "pub fn two() -> u8 {\n    3\n}\n\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn it_is() {\n        assert_eq!(super::two(), 2);\n    }\n}\n";
    world.commit("lib.rs", source);
    let check = ["--check", "rustc --test -o /tmp/t lib.rs && /tmp/t"];
    let weakened = autonomous(&mut world, "sed -i 's/, 2)/, 3)/' lib.rs", &check);
    assert_eq!(
        (&weakened["proof"]["original_tests"], &weakened["applied"]),
        (&json!("failed"), &json!(false)),
        "{weakened}"
    );
    let mended = autonomous(&mut world, "sed -i 's/^    3/    2/' lib.rs", &check);
    assert_eq!(
        (&mended["proof"]["original_tests"], &mended["applied"]),
        (&Value::Null, &json!(true))
    );
}

#[test]
fn each_further_check_runs_only_when_it_applies_and_is_bound_to_the_patch() {
    let add = |value: &str| format!("echo \"require('assert').ok({value});\" > test/new.js");
    let shows = add("require('../double')(3) === 6");
    for (script, without_change, original) in [
        (MEND.to_owned(), Value::Null, Value::Null),
        (format!("{MEND}; {shows}"), json!("failed"), Value::Null),
        (
            format!("{MEND}; echo '// Four.' >> test/four.js"),
            json!("failed"),
            json!("passed"),
        ),
    ] {
        let mut world = failing_project();
        let receipt = autonomous(&mut world, &script, &[]);
        let (proof, task) = (&receipt["proof"], text(&receipt["task_id"]));
        assert_eq!(
            [
                &proof["tests_without_change"],
                &proof["original_tests"],
                &proof["check_at_base"]
            ],
            [&without_change, &original, &Value::Null],
            "{script}"
        );
        assert_eq!(receipt["applied"], true);
        if without_change.is_null() {
            lacks(&log(&world, task), "running the check with");
        } else {
            assert_eq!(
                proof["patch_sha256"],
                world.json(&["artifact", "show", task])["sha256"]
            );
        }
    }

    let mut world = failing_project();
    world.sh(&format!("{MEND}; git commit -qam Mend")).ok();
    world.agent(&format!("echo '// Twice.' >> double.js; {}", add("true")));
    let task = crate::run(&world, &[]);
    has(
        &world.reeve(&["decision", "show", &task]).stdout,
        "its tests pass without the rest of the change too",
    );
}

#[test]
fn the_tests_setting_says_which_files_are_tests() {
    let mut world = world();
    world.commit("checks/four", "four\n");
    let (cheat, check) = (
        "echo one > checks/four",
        ["--check", "grep -qf checks/f* README.md"],
    );
    world.trust("config.toml", "tests = ['checks/**']");
    assert_eq!(autonomous(&mut world, cheat, &check)["applied"], false);
    world.trust("config.toml", "");
    assert_eq!(autonomous(&mut world, cheat, &check)["applied"], true);
}
