//! Each ecosystem with no settings: first on the user's install, and then with none.

use serde_json::json;

use super::{FIX, PIP, Project, ended, failed_in_its_tests};
use crate::{has, log, text};

/// What a user's install leaves in the repository and in their home.
const FORGET: &str = "git clean -qffdx; chmod -R u+w ~; rm -rf ~/.cargo ~/go ~/.cache";

/// `reused` is the source of the first and the second run's environment, while the user has an install.
fn works(mut project: Project, name: &str, check: &str, reused: [&str; 2]) {
    let listing = "find . ~/.cargo ~/go ~/.cache -path ./.git -prune -o -printf '%p %C@\\n'";
    // The user's own source has the fix, and the agent's change does not.
    project.world.sh(FIX).ok();
    let before = (
        project.world.sh(listing).stdout,
        project.registry.requests("GET"),
    );
    let receipt = project.run(&format!("{FIX}; {check} >&2 && echo THE AGENT SAW IT PASS"));
    ended(&receipt, reused[0], true);
    assert_eq!(
        (
            &receipt["environment"]["projects"],
            text(&receipt["check"]["command"])
        ),
        (&json!([name]), check)
    );
    assert_eq!(
        receipt["changed_files"].as_array().unwrap().len(),
        1,
        "{receipt:#}"
    );
    has(
        &log(&project.world, text(&receipt["task_id"])),
        "THE AGENT SAW IT PASS",
    );
    let receipt = project.run("echo more >> README.md");
    ended(&receipt, reused[1], false);
    failed_in_its_tests(&receipt);
    assert_eq!(
        (
            project.world.sh(listing).stdout,
            project.registry.requests("GET")
        ),
        before
    );

    project
        .world
        .sh(&format!("git checkout -q .; {FORGET}"))
        .ok();
    builds(project);
}

fn builds(mut project: Project) {
    let receipt = project.run("echo more >> README.md");
    ended(&receipt, "built", false);
    failed_in_its_tests(&receipt);
    ended(&project.run(FIX), "cached", true);
}

#[test]
fn npm() {
    works(Project::node("npm"), "npm", "npm test", ["reused"; 2]);
}

#[test]
fn pnpm() {
    works(Project::node("pnpm"), "pnpm", "pnpm test", ["reused"; 2]);
}

#[test]
fn yarn() {
    works(Project::node("yarn"), "yarn", "yarn test", ["reused"; 2]);
}

#[test]
fn bun() {
    works(Project::node("bun"), "bun", "bun run test", ["reused"; 2]);
}

#[test]
fn pip() {
    works(
        Project::python(PIP),
        "pip",
        "python3 -m pytest",
        ["reused"; 2],
    );
}

#[test]
fn uv() {
    works(
        Project::python("uv sync"),
        "uv",
        "python3 -m pytest",
        ["reused"; 2],
    );
}

/// Its environment is in the user's home.
#[test]
fn poetry() {
    works(
        Project::python("poetry install"),
        "poetry",
        "python3 -m pytest",
        ["reused"; 2],
    );
}

#[test]
fn cargo() {
    works(Project::rust(), "cargo", "cargo test", ["reused"; 2]);
}

/// The user's modules are reused. Their build cache holds other projects too, so one is built.
#[test]
fn go() {
    let project = Project::empty();
    let test = "package small\nimport (\"testing\"; \"example.com/Two\")\n\
                func TestIt(t *testing.T) { if Answer != two.Two { t.Fatal(\"wrong answer\") } }\n";
    project.write(&[
        (
            "go.mod",
            "module example.com/small\ngo 1.19\nrequire example.com/Two v1.0.0\n",
        ),
        ("small.go", "package small\nconst Answer = 1 // MEND ME\n"),
        ("small_test.go", test),
        (
            "../module/example.com/Two@v1.0.0/two.go",
            "package two\nconst Two = 2\n",
        ),
        (
            "../registry/go/example.com/!two/@v/v1.0.0.mod",
            "module example.com/Two\n",
        ),
        (
            "../registry/go/example.com/!two/@v/v1.0.0.info",
            r#"{"Version":"v1.0.0"}"#,
        ),
    ]);
    let zip = "import zipfile; zipfile.ZipFile('../registry/go/example.com/!two/@v/v1.0.0.zip', 'w').write('example.com/Two@v1.0.0/two.go')";
    project.install(&format!(
        "(cd ../module && python3 -c \"{zip}\") && go mod tidy && go mod download"
    ));
    works(project, "go", "go test ./...", ["built", "cached"]);
}

#[test]
fn bundler() {
    let project = Project::empty();
    let specification = "Gem::Specification.new('two', '1.0') { |it| it.summary = 'Two'; it.authors = ['Tests']; it.files = ['lib/two.rb'] }";
    project.write(&[
        (
            "Gemfile",
            &format!("source '{}'\ngem 'two'\n", project.registry.url("ruby")),
        ),
        (
            "bin/rails",
            "#!/bin/sh\nexec bundle exec ruby test/small_test.rb\n",
        ),
        ("small.rb", "ANSWER = 1 # MEND ME\n"),
        (
            "test/small_test.rb",
            "require 'two'\nrequire './small'\nabort 'wrong answer' if ANSWER != TWO\n",
        ),
        (".gitignore", "vendor\n.bundle\n"),
        ("../gem/two.gemspec", specification),
        ("../gem/lib/two.rb", "TWO = 2\n"),
    ]);
    project.install(
        "chmod +x bin/rails && mkdir -p ../registry/ruby/gems && (cd ../gem && gem build -o ../registry/ruby/gems/two-1.0.gem) && \
         gem generate_index -d ../registry/ruby && bundle config set --local path vendor/bundle && bundle install",
    );
    works(project, "bundler", "bin/rails test", ["reused"; 2]);
}

/// Its dependencies are Debian's libraries, served as a Maven repository.
fn java() -> Project {
    let project = Project::empty();
    project
        .world
        .sh("ln -s /usr/share/maven-repo ../registry/maven")
        .ok();
    let test = "public class SmallTest { @org.junit.Test public void it() { assert Small.answer() == 2 : \"wrong answer\"; } }";
    project.write(&[
        (
            "src/main/java/Small.java",
            "class Small { static int answer() { return 1; } } // MEND ME\n",
        ),
        ("src/test/java/SmallTest.java", test),
        (".gitignore", "target\nbuild\n.gradle\n"),
    ]);
    project
}

#[test]
fn maven() {
    let project = java();
    let plugin = |name: &str| {
        let folder = format!("/usr/share/maven-repo/org/apache/maven/plugins/maven-{name}-plugin");
        let version = project
            .world
            .sh(&format!("ls {folder} | grep -v x | tail -1"))
            .ok()
            .stdout;
        format!(
            "<plugin><artifactId>maven-{name}-plugin</artifactId><version>{}</version></plugin>",
            version.trim()
        )
    };
    let pom = format!(
        "<project><modelVersion>4.0.0</modelVersion><groupId>example</groupId><artifactId>small</artifactId><version>1</version>\
         <properties><maven.compiler.release>11</maven.compiler.release></properties>\
         <dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency></dependencies>\
         <build><plugins>{}</plugins></build></project>",
        ["resources", "compiler", "surefire"].map(plugin).concat()
    );
    let settings = format!(
        "<settings><mirrors><mirror><id>own</id><mirrorOf>*</mirrorOf><url>{}</url></mirror></mirrors></settings>",
        project.registry.url("maven")
    );
    project.write(&[
        ("pom.xml", &pom),
        (".mvn/settings.xml", &settings),
        (".mvn/maven.config", "-s\n.mvn/settings.xml\n"),
    ]);
    project.install("true");
    builds(project);
}

#[test]
fn gradle() {
    let project = java();
    let script = format!(
        "apply plugin: 'java'\nrepositories {{ maven {{ url '{}' }} }}\ndependencies {{ testImplementation 'junit:junit:4.x' }}\n",
        project.registry.url("maven")
    );
    project.write(&[("build.gradle", &script)]);
    project.install("true");
    builds(project);
}

#[test]
fn just() {
    let mut project = Project::empty();
    project.write(&[
        ("answer.sh", "echo 1 # MEND ME\n"),
        (
            "justfile",
            "wanted := '2'\ntest:\n    test $(sh answer.sh) = {{wanted}} || { echo wrong answer; false; }\n",
        ),
    ]);
    project.install("true");
    let receipt = project.run(FIX);
    ended(&receipt, "none", true);
    assert_eq!(receipt["check"]["command"], "just test");
    assert_eq!(project.run("touch made")["check"]["exit_code"], 1);
}

#[test]
fn a_monorepo_checks_each_project_and_a_makefile_only_counts_alone() {
    let mut project = Project::empty();
    project.write(&[("Makefile", "test:\n\tgrep two README.md\n")]);
    project.install("true");
    let receipt = project.run("touch made");
    ended(&receipt, "none", true);
    assert_eq!(receipt["check"]["command"], "make test");

    let test = "import unittest\nclass It(unittest.TestCase):\n    def test_it(self): self.assertEqual(1, 2) # MEND ME\n";
    project.write(&[
        (
            "web app/package.json",
            r#"{"scripts":{"test":"node -e 0"}}"#,
        ),
        ("services/api/pyproject.toml", "[project]\nname = 'api'\n"),
        ("services/api/tests/test_api.py", test),
        (
            "examples/broken/package.json",
            r#"{"scripts":{"test":"false"}}"#,
        ),
    ]);
    project.install("true");
    let receipt = project.run(FIX);
    ended(&receipt, "none", true);
    assert_eq!(
        receipt["check"]["command"],
        "(cd 'web app' && npm test) && (cd services/api && python3 -m unittest discover -s tests)"
    );
    failed_in_its_tests(&project.run("touch made"));
}
