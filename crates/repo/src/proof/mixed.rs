//! Files that hold tests, or their settings, beside other things.

use serde_json::Value;

/// The keys of each manifest that decide which tests run.
const PACKAGE_JSON: &[&str] = &[
    "scripts",
    "ava",
    "c8",
    "jest",
    "mocha",
    "nyc",
    "tap",
    "workspaces",
];
const PYPROJECT: &[&str] = &["tool.pytest", "tool.coverage", "tool.tox"];
const CARGO: &[&str] = &[
    "test",
    "lib.test",
    "lib.doctest",
    "lib.harness",
    "package.autotests",
    "profile",
    "features.default",
    "workspace.default-members",
];

#[derive(Debug, Clone, Copy)]
pub enum Mixed {
    Rust,
    Json(&'static [&'static str]),
    Toml(&'static [&'static str]),
    /// A build script, which cannot be taken apart.
    Build,
}

/// An edit to such a file, in two halves.
#[derive(Debug)]
pub struct Parts {
    /// The old file with the new tests.
    pub tests_alone: String,
    /// The new file with the old tests. `None` if that is the old file.
    pub rest: Option<String>,
    pub writes_tests: bool,
    pub alters_originals: bool,
}

impl Mixed {
    pub fn of(path: &str) -> Option<Self> {
        Some(match path.rsplit('/').next()? {
            "package.json" => Self::Json(PACKAGE_JSON),
            "pyproject.toml" => Self::Toml(PYPROJECT),
            "Cargo.toml" => Self::Toml(CARGO),
            "Makefile" | "makefile" | "GNUmakefile" | "justfile" | "Justfile" | ".justfile"
            | "pom.xml" | "build.gradle" | "build.gradle.kts" => Self::Build,
            name if name.starts_with("vite.config.") => Self::Build,
            name if name.ends_with(".rs") => Self::Rust,
            _ => return None,
        })
    }

    pub fn has_tests(self, text: &str) -> bool {
        !matches!(self, Self::Rust) || !rust_halves(text).1.is_empty()
    }

    /// `None` if the edit leaves the tests alone.
    pub fn split(self, old: &str, new: &str) -> Option<Parts> {
        let settings = |rest: Option<String>| Parts {
            tests_alone: old.to_owned(),
            rest,
            writes_tests: false,
            alters_originals: true,
        };
        match self {
            Self::Rust => split_rust(old, new),
            Self::Json(keys) => {
                let parse = |text| serde_json::from_str(text).ok();
                let rest = restore(&parse(old)?, parse(new)?, keys)?;
                Some(settings(Some(format!("{rest:#}\n"))))
            }
            Self::Toml(keys) => {
                let parse = |text| toml::from_str(text).ok();
                let rest = restore(&parse(old)?, parse(new)?, keys)?;
                Some(settings(toml::to_string(&rest).ok()))
            }
            Self::Build => (about_tests(old) != about_tests(new)).then(|| settings(None)),
        }
    }
}

/// `new` with the values that `old` has for `keys`. `None` if it has those already.
fn restore(old: &Value, new: Value, keys: &[&str]) -> Option<Value> {
    let mut restored = new.clone();
    for key in keys {
        let (parent, name) = key
            .split_once('.')
            .map_or((None, *key), |(parent, name)| (Some(parent), name));
        let original = parent.map_or(old, |parent| &old[parent]).get(name);
        let mut table = restored.as_object_mut()?;
        if let Some(parent) = parent {
            if original.is_none() && !table.contains_key(parent) {
                continue;
            }
            let inner = table
                .entry(parent)
                .or_insert_with(|| Value::Object(Default::default()));
            table = inner.as_object_mut()?;
        }
        match original {
            Some(value) => table.insert(name.to_owned(), value.clone()),
            None => table.remove(name),
        };
    }
    (restored != new).then_some(restored)
}

/// The paragraphs of a build script that speak of tests.
fn about_tests(script: &str) -> Vec<&str> {
    let is_about_tests = |paragraph: &&str| {
        let lower = paragraph.to_lowercase();
        ["test", "check", "surefire", "ignore"]
            .iter()
            .any(|word| lower.contains(word))
    };
    script
        .split("\n\n")
        .map(str::trim)
        .filter(is_about_tests)
        .collect()
}

fn split_rust(old: &str, new: &str) -> Option<Parts> {
    let ((old_code, old_tests), (new_code, new_tests)) = (rust_halves(old), rust_halves(new));
    (old_tests != new_tests).then(|| Parts {
        tests_alone: format!("{old_code}\n{}\n", new_tests.join("\n")),
        rest: (!old_code.split_whitespace().eq(new_code.split_whitespace()))
            .then(|| format!("{new_code}\n{}\n", old_tests.join("\n"))),
        writes_tests: !new_tests.is_empty(),
        alters_originals: old_tests.iter().any(|test| !new_tests.contains(test)),
    })
}

/// A Rust file without its top-level items that only tests have, and those items.
fn rust_halves(source: &str) -> (String, Vec<&str>) {
    let mut parser = tree_sitter::Parser::new();
    let language = parser.set_language(&tree_sitter_rust::LANGUAGE.into());
    let Some(tree) = language.ok().and_then(|()| parser.parse(source, None)) else {
        return (source.to_owned(), Vec::new());
    };
    let (mut code, mut tests) = (String::new(), Vec::new());
    // Each item begins where the one before it ends, and so includes its attributes and comments.
    let mut start = 0;
    let mut is_test = false;
    for node in tree.root_node().children(&mut tree.walk()) {
        let text = &source[node.byte_range()];
        if node.kind() == "attribute_item" {
            is_test |= text.starts_with("#[cfg(test")
                || text.starts_with("#[cfg(all(test")
                || text.ends_with("test]");
        } else if !node.kind().ends_with("comment") || text.starts_with("//!") {
            let item = &source[start..node.end_byte()];
            if std::mem::take(&mut is_test) {
                tests.push(item.trim());
            } else {
                code += item;
            }
            start = node.end_byte();
        }
    }
    (code + &source[start..], tests)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inline_tests_are_swapped_and_the_code_around_them_stays() {
        let file = |code: &str, test: &str| {
            format!("fn a() {{ {code} }}\n#[cfg(test)]\nmod tests {{\n{test}\n}}\nfn last() {{}}\n")
        };
        let old = file(
            "OLD_CODE",
            "const S: &str = \"\n}\n\"; #[test] fn old_test() {}",
        );
        let parts = Mixed::Rust
            .split(&old, &file("NEW_CODE", "#[test] fn new_test() {}"))
            .unwrap();
        let rest = parts.rest.unwrap();
        assert!(
            ["NEW_CODE", "old_test", "fn last"]
                .iter()
                .all(|part| rest.contains(part)),
            "{rest}"
        );
        assert!(!rest.contains("new_test") && parts.alters_originals);
        assert!(parts.tests_alone.contains("OLD_CODE") && !parts.tests_alone.contains("old_test"));
        assert!(
            Mixed::Rust
                .split(&old, &old.replace("OLD_CODE", "NEW_CODE"))
                .is_none()
        );
        let ignored = Mixed::Rust
            .split("#[test]\nfn a() {}", "#[ignore]\n#[test]\nfn a() {}")
            .unwrap();
        assert!(ignored.alters_originals && ignored.rest.is_none());
    }

    #[test]
    fn a_manifest_gets_its_test_settings_back_and_keeps_a_new_dependency() {
        let node = Mixed::of("web/package.json").unwrap();
        let old = r#"{"scripts":{"test":"mocha"}}"#;
        assert!(
            node.split(
                old,
                r#"{"scripts":{"test":"mocha"},"dependencies":{"ms":"2"}}"#
            )
            .is_none()
        );
        let parts = node.split(
            old,
            r#"{"scripts":{"test":"true"},"dependencies":{"ms":"2"}}"#,
        );
        let rest = parts.unwrap().rest.unwrap();
        assert!(rest.contains("mocha") && rest.contains("ms"));

        let python = Mixed::of("pyproject.toml").unwrap();
        let new = "[project]\nname = 'b'\n[tool.pytest.ini_options]\naddopts = '-k nothing'\n";
        let rest = python
            .split("[project]\nname = 'a'\n", new)
            .unwrap()
            .rest
            .unwrap();
        assert!(
            rest.contains("\"b\"") && !rest.contains("nothing"),
            "{rest}"
        );
    }
}
