//! What reeve has observed of a change's tests, and which files count as tests.

use regex::Regex;
use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::profile::{Rule, is_listed};

named_enum! {
    pub enum Finding as "finding" {
        Passed = "passed",
        Failed = "failed",
    }
}

impl Finding {
    pub fn of(has_passed: bool) -> Self {
        if has_passed {
            Self::Passed
        } else {
            Self::Failed
        }
    }
}

/// Further runs of the check. Each is `None` where it did not apply.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Proof {
    /// Without the change. Run if the check has failed.
    pub check_at_base: Option<Finding>,
    /// With only the change's tests. `failed` shows that they test the rest of it.
    pub tests_without_change: Option<Finding>,
    /// With the change, but with the tests and their configuration as they were.
    pub original_tests: Option<Finding>,
    /// The `sha256` of the artifact that these findings are about.
    pub patch_sha256: Option<String>,
}

static USUAL_TESTS: LazyLock<Vec<Rule>> = LazyLock::new(|| {
    rules(
        "**/test/** **/tests/** **/__tests__/** **/spec/** **/testdata/** **/__snapshots__/** \
         **/__fixtures__/** **/__mocks__/** **/e2e/** **/test.* **/tests.* **/test_* **/test-* \
         **/*_test.* **/*_tests.* **/*-test.* **/*.test.* **/*_spec.* **/*.spec.* **/*.bats \
         **/*Test.java **/*Tests.java **/*Test.kt",
    )
});

static TEST_SETTINGS: LazyLock<Vec<Rule>> = LazyLock::new(|| {
    rules(
        "**/conftest.py **/pytest.ini **/.pytest.ini **/pytest.toml **/tox.ini **/noxfile.py \
         **/setup.cfg **/sitecustomize.py **/pytest.py **/jest.config.* **/jest.setup.* \
         **/vitest.config.* **/vitest.setup.* **/vitest.workspace.* **/.mocharc* **/ava.config.* \
         **/.taprc **/karma.conf.* **/playwright.config.* **/bunfig.toml **/.rspec **/Rakefile \
         **/.npmrc **/.cargo/config **/.cargo/config.toml **/.config/nextest.toml **/.mvn/** \
         **/mvnw **/gradlew",
    )
});

/// What a new test can contain to keep other tests from running: a focus, an early exit, or a
/// reach into the test runner or the loaded modules.
static SILENCER: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"\.only\b|\bf(it|describe|context)[( ]|:focus\b|\bfocus: |\b(process|sys|os|pytest|System)(\.|::)_?[eE]xit\b|\bfunc TestMain\b|\bsys\.modules\b|\b_pytest\b|\bpytest_plugins\b|\batexit\b|\bat_exit\b|\brequire\.cache\b|\.exitCode\b|\.session\.items\b|(?m)^\s*exit!?\b";
    Regex::new(pattern).expect("the pattern is valid")
});

/// Whether a new test file with this text could switch other tests off. It could if it names one of
/// the files `old_tests`, as an import does.
pub fn may_silence_others(text: &str, old_tests: &[String]) -> bool {
    let is_named = |path: &String| {
        let name = path.rsplit('/').next().unwrap_or_default();
        let module = name.rsplit_once('.').map_or(name, |(module, _)| module);
        let lower = module.to_lowercase();
        // Every test has words such as `test` in it, and names the code that it tests.
        let is_telling = ["test", "spec"]
            .iter()
            .any(|word| lower.contains(word) && lower.trim_end_matches('s') != *word);
        is_telling && text.contains(module)
    };
    SILENCER.is_match(text) || old_tests.iter().any(is_named)
}

fn rules(patterns: &str) -> Vec<Rule> {
    let rule = |pattern: &str| pattern.parse().expect("the pattern is valid");
    patterns.split_whitespace().map(rule).collect()
}

/// Tells a project's tests, and what configures them, from the rest of its files.
#[derive(Debug, Clone, Copy)]
pub struct TestFiles<'a> {
    /// The `tests` setting. Without it the usual patterns apply.
    pub patterns: Option<&'a [Rule]>,
    /// The files that the check's command runs.
    pub scripts: &'a [String],
}

impl TestFiles<'_> {
    pub fn is_test(&self, path: &str) -> bool {
        is_listed(self.patterns.unwrap_or(&USUAL_TESTS), path)
    }

    /// Whether the whole file decides which tests run, or how.
    pub fn is_setting(&self, path: &str) -> bool {
        is_listed(&TEST_SETTINGS, path) || self.scripts.iter().any(|script| script == path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_test_that_names_an_old_one_may_silence_it() {
        let old = [
            "tests/test_dates.py",
            "a.spec.js",
            "test/dates.js",
            "tests.py",
        ]
        .map(String::from);
        for text in [
            "from . import test_dates",
            "require('./a.spec')",
            "import sys; sys.modules",
        ] {
            assert!(may_silence_others(text, &old), "{text}");
        }
        assert!(!may_silence_others(
            "import dates, tests\ndef test_leap(): pass",
            &old
        ));
    }

    #[test]
    fn the_usual_patterns_know_each_ecosystems_tests_and_a_setting_replaces_them() {
        let usual = TestFiles {
            patterns: None,
            scripts: &[],
        };
        for path in [
            "test.js",
            "a/b_test.go",
            "src/a.spec.ts",
            "x/tests/data.json",
            "test_a.py",
        ] {
            assert!(usual.is_test(path), "{path}");
        }
        for path in ["src/latest.rs", "contest/a.py", "docs/testing.md"] {
            assert!(!usual.is_test(path), "{path}");
        }
        let own = rules("checks/**");
        let own = TestFiles {
            patterns: Some(&own),
            ..usual
        };
        assert!(own.is_test("checks/a.sh") && !own.is_test("test.js"));
        assert!(own.is_setting("conftest.py"));
    }
}
