//! Runs the check on one commit, in a workdir of its own.

use reeve_core::failing_lines::failing_lines;
use std::path::{Path, PathBuf};

use reeve_core::problem::{Cause, Code, Problem};
use reeve_core::profile::HiddenFile;
use reeve_core::receipt::{Check, CheckCommand};
use reeve_core::text::{headline, last_line, some_of};
use reeve_harness::{Finished, run_command};
use reeve_project::first_program;

use super::environment::Environment;
use super::prepare::{self, Goal};
use super::{Source, Workdir, Workshop, end_of};
use crate::Result;
use crate::context::config::CheckChoice;

/// Fails with a sentence if the program `$REEVE_PROGRAM`, or its module `$REEVE_MODULE`, is missing.
const PROBE: &str = r#"command -v "$REEVE_PROGRAM" > /dev/null || { echo "$REEVE_PROGRAM is not found"; exit 1; }
[ -z "$REEVE_MODULE" ] || "$REEVE_PROGRAM" -c 'import importlib.util, os
assert importlib.util.find_spec(os.environ["REEVE_MODULE"])' > /dev/null 2>&1 ||
{ echo "$REEVE_PROGRAM has no module $REEVE_MODULE"; exit 1; }"#;

pub(crate) const MISSING_PROGRAM_HINT: &str = "put the program on your PATH, install it with `setup` in \
    .reeve/config.toml, or correct `check`; `reeve sandbox --checkout -- COMMAND` tries a command";

/// How many lines of a failed command an agent is shown.
const EXPLAINING_LINES: usize = 80;

pub(crate) struct Checked {
    pub check: Check,
    /// The detected set-up command that failed, if one did.
    pub fault: Option<String>,
}

/// One run of a check.
pub(crate) struct Request<'a> {
    /// Where its workdir is made, and removed again.
    pub folder: PathBuf,
    pub source: Source<'a>,
    pub command: &'a CheckCommand,
    /// How the command was chosen.
    pub choice: &'a CheckChoice,
}

/// Runs the check on exactly the request's commit. `earlier` is the environment that the agent had.
pub(crate) async fn run(
    shop: Workshop<'_>,
    request: Request<'_>,
    earlier: Option<&Environment>,
) -> Result<Checked> {
    let Request {
        folder,
        source,
        command,
        choice,
    } = request;
    let attempts = async {
        let fresh;
        let environment = match earlier.filter(|one| !one.is_disturbed()) {
            Some(environment) => environment,
            None => {
                fresh = environment_for(shop, source, choice, Goal::Ready).await?;
                &fresh
            }
        };
        let outcome = attempt(shop, &folder, source, command, environment).await;
        if !environment.is_disturbed() {
            return outcome;
        }
        shop.phase("checking again, since you have built or installed meanwhile".to_owned());
        let isolated = environment_for(shop, source, choice, Goal::Isolated).await?;
        attempt(shop, &folder, source, command, &isolated).await
    };
    let (Finished { exit_code, output }, fault) = match Box::pin(attempts).await {
        Ok(outcome) => outcome,
        Err(problem) if is_failure_of_the_check(&problem) => {
            let stopped = Finished {
                exit_code: None,
                output: problem.message,
            };
            (stopped, None)
        }
        Err(problem) => return Err(problem),
    };
    let check = Check {
        command: command.command.clone(),
        folder: command.folder.clone(),
        passed: exit_code == Some(0),
        exit_code,
        output: end_of(&output).to_owned(),
        failure: (exit_code != Some(0)).then(|| explanation(shop, &output)),
    };
    Ok(Checked { check, fault })
}

/// The lines of a failed command's `output` that say why it failed.
pub(super) fn explanation(shop: Workshop<'_>, output: &str) -> String {
    failing_lines(&shop.cx.secrets().redacted(output), EXPLAINING_LINES)
}

pub(super) fn is_failure_of_the_check(problem: &Problem) -> bool {
    matches!(problem.code, Code::SetupFailed | Code::TimedOut)
        || problem.cause == Some(Cause::ResourceLimit)
}

/// The environment of the target branch's tip.
pub(crate) async fn environment_for(
    shop: Workshop<'_>,
    source: Source<'_>,
    choice: &CheckChoice,
    goal: Goal,
) -> Result<Environment> {
    let history = shop.history(source.tip).await?;
    prepare::environment(shop, &history, choice, goal).await
}

async fn attempt(
    shop: Workshop<'_>,
    folder: &Path,
    source: Source<'_>,
    command: &CheckCommand,
    environment: &Environment,
) -> Result<(Finished, Option<String>)> {
    let mut workdir = shop.lay_out(folder.to_owned(), source, environment).await?;
    workdir
        .setup
        .splice(..0, environment.retries.iter().cloned());
    let outcome = async {
        let fault = workdir.set_up().await?;
        let finished = workdir.run("checking", &command.command, command.folder.as_deref());
        Ok((finished.await?, fault))
    };
    let outcome = outcome.await;
    workdir.remove().and(outcome)
}

impl Workdir<'_> {
    /// Why `check` cannot even start here, if it cannot. With `may_be_new`, a script of the
    /// repository is not looked for, since the task may be to write it.
    pub async fn why_it_cannot_start(
        &self,
        check: &CheckCommand,
        may_be_new: bool,
    ) -> Result<Option<String>> {
        let Some(words) = first_program(&check.command) else {
            return Ok(None);
        };
        let program = words[0].as_str();
        let is_script =
            program.contains('/') && !program.starts_with('/') && !program.contains("bin/");
        if program.starts_with('~') || (is_script && may_be_new) {
            return Ok(None);
        }
        let module = match &words[1..] {
            [flag, module, ..] if flag == "-m" && module == "pytest" => module.as_str(),
            _ => "",
        };
        let sandbox = self.command_sandbox().envs([
            ("REEVE_PROGRAM", program),
            ("REEVE_MODULE", module),
            ("REEVE_FOLDER", check.folder.as_deref().unwrap_or_default()),
        ]);
        let script = format!("cd \"./$REEVE_FOLDER\" 2> /dev/null\n{PROBE}");
        let probed = run_command(sandbox, &script, self.shop.supervision).await?;
        let cause = headline(probed.output.trim(), 200);
        Ok((probed.exit_code == Some(1))
            .then(|| format!("the check {check} cannot start: {cause}")))
    }
}

/// A warning for a failed check, if it ran without some of the repository's files.
pub(crate) fn note_on_hidden(check: &Check, hidden: &[HiddenFile]) -> Option<String> {
    let is_named = |file: &&HiddenFile| {
        let name = file.path.rsplit('/').next().unwrap_or(&file.path);
        check.output.contains(name)
    };
    let likeliest = hidden.iter().find(is_named).or(hidden.first());
    let file = likeliest.filter(|_| !check.passed)?;
    let others = hidden.iter().filter(|other| other.path != file.path);
    let paths: Vec<&str> = [file]
        .into_iter()
        .chain(others)
        .map(|one| one.path.as_str())
        .collect();
    let remedy = file.show_with.as_ref().map(|line| {
        format!(
            "; to show {}, put `{line}` in {}",
            file.path,
            HiddenFile::WHERE_TO_SHOW
        )
    });
    Some(format!(
        "the check ran without the hidden {}, which may be why it failed{}",
        some_of(&paths),
        remedy.unwrap_or_default()
    ))
}

/// The line of a failed command that says why. Package managers and test runners often end with
/// something else, such as the path of a log or a stack frame.
pub(crate) fn likely_cause(output: &str) -> String {
    let says_why = |line: &&str| {
        let lower = line.to_lowercase();
        let starts = ["error", "[error]", "npm error", "err_", "fatal", "failed "];
        let names_exception = line
            .split([':', ' '])
            .next()
            .is_some_and(|word| word.ends_with("Error"));
        (names_exception || starts.iter().any(|start| lower.starts_with(start)))
            && !lower.starts_with("npm error code")
    };
    let lines = output
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty());
    let mut from_cause = lines.skip_while(|line| !says_why(line));
    match (from_cause.next(), from_cause.next()) {
        // It is only a code, and the next line explains it.
        (Some(line), Some(next)) if line.split(' ').count() < 3 => {
            headline(&format!("{line} {next}"), 300)
        }
        (Some(line), _) => headline(line, 300),
        (None, _) => last_line(output),
    }
}
