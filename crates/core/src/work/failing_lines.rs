//! Finds the part of a test run's output that explains its failure.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::text::head;

/// How many lines are kept before and after a line that reports a failure.
const BEFORE: usize = 2;
const AFTER: usize = 12;
/// The last lines usually hold the totals.
const LAST: usize = 4;
const MAX_LINE_BYTES: usize = 400;
const GAP: &str = "…";

/// Lines that only a failure prints.
static REPORT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\bFAIL(ED|URE)?\b|^\s*not ok\b|panicked at|^Traceback|^E  |^_{3,} .+ _{3,}$|^\s*(✗|✕|✖|×|● .)|^\s*\d+ failing|^\s*(Failure|Error):$|^\s*(error(\[\w+\])?|panic):|\[ERROR\]|Assertion\w*(Error|Failed)",
    )
});
/// Lines that a passing test may print too.
static HINT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i)error|exception|\bfail|assert|expected|\bfatal\b|cannot|not found")
});
/// Passing tests, and stack frames outside the project.
static NOISE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^\s*(✓|✔|ok\b|PASS\b|--- PASS|=== RUN)|\.\.\. ok$|\bPASSED\b|^\s*at .*(node_modules|node:|org\.junit|java\.base)|^\s*$",
    )
});
static COLOUR: LazyLock<Regex> = LazyLock::new(|| pattern(r"\x1b\[[0-9;]*[A-Za-z]"));

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// At most `limit` lines of `output`, and a mark for each gap between them. The first failures come
/// before later ones, which they often cause.
pub fn failing_lines(output: &str, limit: usize) -> String {
    let output = COLOUR.replace_all(output, "");
    let mut lines: Vec<&str> = output.trim_end().lines().collect();
    if lines.len() > limit {
        lines.retain(|line| !NOISE.is_match(line) && *line != GAP);
    }
    let mut kept: BTreeSet<usize> = (0..lines.len()).rev().take(LAST.min(limit)).collect();
    let around = |sign: &Regex| -> Vec<usize> {
        let found = (0..lines.len()).filter(|at| sign.is_match(lines[*at]));
        let windows = found.map(|at| at.saturating_sub(BEFORE)..lines.len().min(at + AFTER + 1));
        windows.take(limit).flatten().collect()
    };
    let mut wanted = around(&REPORT);
    if wanted.is_empty() {
        wanted = around(&HINT);
    }
    if wanted.is_empty() || lines.len() <= limit {
        wanted = (0..lines.len()).rev().take(limit).collect();
    }
    for at in wanted {
        if kept.len() < limit {
            kept.insert(at);
        }
    }
    let mut shown = Vec::new();
    for at in &kept {
        if *at > 0 && !kept.contains(&(at - 1)) {
            shown.push(GAP.to_owned());
        }
        shown.push(head(lines[*at], MAX_LINE_BYTES));
    }
    shown.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_is_found_among_passing_tests_and_logs() {
        for (passing, failure) in [
            (
                "=== RUN   TestErrorPath",
                "--- FAIL: TestSum (0.00s)\n    sum_test.go:9: got 3",
            ),
            (
                "test error::shows ... ok",
                "thread 'sum' panicked at src/lib.rs:9:\ngot 3",
            ),
            (
                "test_a.py::test_error PASSED",
                "____ test_sum ____\nE   assert got 3",
            ),
            (
                "    ✔ reports an error",
                "  1 failing\n\n  1) sum:\n     AssertionError: got 3",
            ),
            (
                "log: an error was handled",
                "\x1b[31mnot ok 7 - sum\x1b[0m\n  got 3",
            ),
            ("compiling", "main.c:9: undefined reference; fatal: got 3"),
        ] {
            let passing = format!("{passing}\n").repeat(500);
            let output = format!("{passing}{failure}\n{}total: 1001", "done\n".repeat(500));
            let shown = failing_lines(&output, 20);
            assert!(
                shown.contains("got 3") && shown.ends_with("total: 1001"),
                "{shown}"
            );
            assert!(
                shown.lines().count() <= 22 && !shown.contains('\x1b'),
                "{shown}"
            );
        }
    }

    #[test]
    fn short_output_is_whole_and_output_with_no_sign_is_cut_to_its_end() {
        assert_eq!(failing_lines("one\n\ntwo\n", 5), "one\n\ntwo");
        assert_eq!(failing_lines("1\n2\n3\n4\n5\n6\n7", 5), "…\n3\n4\n5\n6\n7");
        assert_eq!(failing_lines("", 5), "");
    }
}
