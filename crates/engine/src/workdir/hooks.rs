//! Runs the user's `pre-commit` and `commit-msg` hooks on a change, in a workdir of their own.

use std::path::PathBuf;
use std::sync::LazyLock;

use reeve_core::commit_message::TASK_TRAILER;
use reeve_core::problem::Problem;
use reeve_core::receipt::{HookRun, HookStatus};
use reeve_core::text::some_of;
use reeve_harness::{Finished, run_command_keeping};
use reeve_repo::{Base, Collected, Collector, Hook, Preparation};
use regex::Regex;

use super::environment::Environment;
use super::{SEARCHED_BYTES, Source, Workdir, Workshop, check};
use crate::Result;
use crate::context::home::make_folder;

const MESSAGE_FILE: &str = ".git/COMMIT_EDITMSG";

/// Leaves the change staged, as it is when `git commit` runs a hook.
const STAGE: &str = "git reset --quiet --soft HEAD^";

/// Stages the edits to the change's own files, as a person does before they try again.
const RESTAGE: &str =
    "git diff --cached --name-only -z --no-renames | git update-index -z --add --remove --stdin";

/// Takes the change away. A `commit-msg` hook then sees a message that the project has accepted.
const UNSTAGE: &str = "git reset --quiet --hard; git log -1 --format=%B > .git/COMMIT_EDITMSG";

/// Starts `$REEVE_HOOK` as git does, or as husky does. Older husky hooks load a file that only an
/// install makes.
const START: &str = r#"export GIT_INDEX_FILE=.git/index GIT_EDITOR=:
if [ -n "$REEVE_HUSKY" ]; then
  generated="$(dirname "$REEVE_HOOK")/_"
  mkdir -p "$generated" && echo '*' > "$generated/.gitignore" && : >> "$generated/husky.sh"
  PATH="node_modules/.bin:$PATH" exec sh -e "./$REEVE_HOOK" $REEVE_ARGUMENT
fi
[ -x "$REEVE_HOOK" ] || chmod +x "./$REEVE_HOOK"
exec "./$REEVE_HOOK" $REEVE_ARGUMENT"#;

/// Gives git the user's name and address, which hooks check and sign with.
const IDENTIFY: &str =
    r#"git config user.name "$REEVE_NAME"; git config user.email "$REEVE_EMAIL""#;

/// What the system, a shell or a runtime says when the sandbox lacks something. A hook's own
/// refusal, such as "ticket not found", must not match.
static LACKS_SOMETHING: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = "(?im): (command )?not found$|command not found|(executable|command) [`'\"][^ ]+ not found|\
        no such file or directory|no module named|cannot find (module|package)|can't (open|find)|(is )?not installed|\
        could not resolve|unable to access|ENOTFOUND|EAI_AGAIN|network is unreachable|read-only file system|\
        cannot connect|cannot open";
    Regex::new(pattern).expect("the pattern is valid")
});

/// The program that a shell has not found, if that is the last thing in `output`.
fn missing_program(output: &str) -> Option<&str> {
    let last = output.lines().rfind(|line| !line.trim().is_empty())?;
    let endings = [": not found", ": command not found"];
    let path = endings
        .iter()
        .find_map(|ending| last.strip_suffix(ending))?;
    path.rsplit([' ', '/']).next()
}

pub(super) struct Request<'a> {
    /// Where the workdir is made, and removed again.
    pub folder: PathBuf,
    pub source: Source<'a>,
    pub environment: &'a Environment,
}

/// A change and its commit message, as the hooks have left them.
pub(super) struct Hooked {
    pub collected: Collected,
    pub commit_message: String,
    pub hooks: Vec<HookRun>,
    pub warnings: Vec<String>,
}

/// Runs the hooks as of the target branch's tip, so that no agent's edit can weaken one.
pub(super) async fn run(
    shop: Workshop<'_>,
    request: Request<'_>,
    collected: Collected,
    commit_message: String,
) -> Result<Hooked> {
    let mut hooked = Hooked {
        collected,
        commit_message,
        hooks: Vec::new(),
        warnings: Vec::new(),
    };
    if hooked.collected.paths.is_empty() {
        return Ok(hooked);
    }
    let secrets = shop.cx.secrets();
    let (withheld, hooks): (Vec<Hook>, Vec<Hook>) = shop
        .repository
        .commit_hooks(request.source.tip)
        .await?
        .into_iter()
        .partition(|hook| secrets.are_in(&String::from_utf8_lossy(&hook.program)));
    for hook in &withheld {
        hooked.note(
            hook,
            HookStatus::CannotRun,
            "it holds one of your secrets".to_owned(),
            Vec::new(),
        );
    }
    if hooks.is_empty() {
        return Ok(hooked);
    }
    let source = request.source;
    let workdir = shop
        .lay_out(request.folder, source, request.environment)
        .await?;
    let ran = hooked.run_all(&workdir, source, &hooks).await;
    match workdir.remove().and(ran) {
        Err(problem) if check::is_failure_of_the_check(&problem) => {
            let unfinished = hooks.iter().skip(hooked.hooks.len() - withheld.len());
            for hook in unfinished {
                hooked.note(
                    hook,
                    HookStatus::Failed,
                    problem.message.clone(),
                    Vec::new(),
                );
            }
        }
        ran => ran?,
    }
    Ok(hooked)
}

impl Hooked {
    fn note(&mut self, hook: &Hook, status: HookStatus, output: String, edited: Vec<String>) {
        self.hooks.push(HookRun {
            name: hook.name.to_owned(),
            status,
            output,
            edited,
        });
    }

    async fn run_all(
        &mut self,
        workdir: &Workdir<'_>,
        source: Source<'_>,
        hooks: &[Hook],
    ) -> Result<()> {
        let shop = workdir.shop;
        let changed = shop
            .repository
            .changed_paths(source.tip, source.commit)
            .await?;
        // These files are written before any command runs, since one could put a link in their way.
        let paths: Vec<String> = hooks
            .iter()
            .map(|hook| workdir.install(hook, &changed))
            .collect::<Result<_>>()?;
        workdir.write(MESSAGE_FILE, self.commit_message.as_bytes())?;
        workdir.set_up().await?;
        let commits = &self.collected.commits;
        let preparation = Preparation {
            base: Base {
                commit: commits.base.clone(),
                dirty: commits.dirty_base,
            },
            start: commits.result.clone(),
            exported: workdir.exported.clone(),
            was_set_up: workdir.has_setup(),
            concerns: Vec::new(),
        };
        workdir
            .checkout()
            .mark_baseline(shop.host, preparation)
            .await?;
        workdir.output_of(STAGE).await?;
        if let Some((name, email)) = shop.repository.user().await? {
            let sandbox = workdir
                .command_sandbox()
                .envs([("REEVE_NAME", &name), ("REEVE_EMAIL", &email)]);
            run_command_keeping(sandbox, IDENTIFY, shop.supervision, SEARCHED_BYTES).await?;
        }

        let mut ended = Vec::new();
        for (hook, path) in hooks.iter().zip(&paths) {
            let mut finished = workdir.run_hook(hook, path).await?;
            let mut edited = Vec::new();
            if hook.name == "pre-commit" {
                edited = self.take_edits(workdir).await?;
                // A formatter often fails the commit that it has just put right.
                if finished.exit_code != Some(0) && !edited.is_empty() {
                    workdir.output_of(RESTAGE).await?;
                    finished = workdir.run_hook(hook, path).await?;
                    edited.extend(self.take_edits(workdir).await?);
                    edited.sort();
                    edited.dedup();
                }
            } else if finished.exit_code == Some(0) {
                let message = workdir.output_of(&format!("cat {MESSAGE_FILE}")).await?;
                if message.contains(TASK_TRAILER) && !message.contains('\0') {
                    self.commit_message = message;
                }
            }
            ended.push((finished, edited));
        }
        for ((hook, path), (finished, edited)) in hooks.iter().zip(&paths).zip(ended) {
            let status = self.status_of(workdir, hook, path, &finished).await?;
            let output = match finished.exit_code {
                Some(0) => String::new(),
                Some(_) => check::explanation(shop, &finished.output),
                None => "it ran out of time".to_owned(),
            };
            self.note(hook, status, output, edited);
        }
        Ok(())
    }

    /// Tells a hook that refuses the change from one that cannot work in the sandbox.
    async fn status_of(
        &self,
        workdir: &Workdir<'_>,
        hook: &Hook,
        path: &str,
        finished: &Finished,
    ) -> Result<HookStatus> {
        let lacks_program = matches!(finished.exit_code, Some(126 | 127));
        let names_changed_file = self
            .collected
            .paths
            .iter()
            .any(|path| finished.output.contains(path));
        // The change cannot be why a program is missing if it does not name that program.
        let patch = String::from_utf8_lossy(&self.collected.patch);
        let lacks_other_program =
            missing_program(&finished.output).is_some_and(|name| !patch.contains(name));
        Ok(match finished.exit_code {
            Some(0) => HookStatus::Passed,
            _ if lacks_other_program || (lacks_program && !names_changed_file) => {
                HookStatus::CannotRun
            }
            _ if LACKS_SOMETHING.is_match(&finished.output) => {
                workdir.output_of(UNSTAGE).await?;
                let without_change = workdir.run_hook(hook, path).await?;
                if without_change.exit_code != Some(0)
                    && LACKS_SOMETHING.is_match(&without_change.output)
                {
                    HookStatus::CannotRun
                } else {
                    HookStatus::Failed
                }
            }
            _ => HookStatus::Failed,
        })
    }

    /// Adds to the change what a hook has staged, or has done to the change's own files, as far as the
    /// profile allows. Returns those paths.
    async fn take_edits(&mut self, workdir: &Workdir<'_>) -> Result<Vec<String>> {
        let Workshop {
            repository,
            host,
            profile,
            ..
        } = workdir.shop;
        let collector = Collector::of(&workdir.checkout(), host);
        let all = collector
            .collect(repository, profile, |_| async { Ok(()) })
            .await?;
        let refused: Vec<&str> = all
            .refused
            .iter()
            .map(|denial| denial.subject.as_str())
            .collect();
        if !refused.is_empty() {
            self.warnings.push(format!(
                "the profile keeps the hook's edits to {} out of the change",
                some_of(&refused)
            ));
        }
        let change = &mut self.collected;
        if all.patch == change.patch {
            return Ok(Vec::new());
        }
        let staged = workdir
            .output_of("git diff --cached --name-only -z --no-renames")
            .await?;
        let is_wanted = |path: &str| {
            change
                .paths
                .iter()
                .map(String::as_str)
                .chain(staged.split('\0'))
                .any(|own| own == path)
                && !refused.contains(&path)
        };
        let tree = repository
            .with_files_of(&change.commits.result, &all.commits.result, is_wanted)
            .await?;
        let edited = repository
            .changed_paths(&change.commits.result, &tree)
            .await?;
        let joined = repository
            .collect_tree(&change.commits, &tree, profile)
            .await?;
        if edited.is_empty() || !joined.refused.is_empty() {
            return Ok(Vec::new());
        }
        change.concerns.extend(
            all.concerns
                .into_iter()
                .filter(|concern| edited.contains(&concern.path)),
        );
        change.concerns.sort();
        change.concerns.dedup();
        change.commits = joined.commits;
        change.paths = joined.paths;
        change.patch = joined.patch;
        change.run_unasked = joined.run_unasked;
        Ok(edited)
    }
}

impl Workdir<'_> {
    /// Returns the path at which to start `hook`. A tracked hook stays in its place, where it finds
    /// the files beside it, unless it is among the `changed` paths.
    fn install(&self, hook: &Hook, changed: &[String]) -> Result<String> {
        if let Some(path) = hook.path.as_ref().filter(|path| !changed.contains(path)) {
            return Ok(path.clone());
        }
        let path = format!(".git/hooks/{}", hook.name);
        self.write(&path, &hook.program).map(|()| path)
    }

    fn write(&self, path: &str, content: &[u8]) -> Result<()> {
        let file = self.checkout().work().join(path);
        make_folder(file.parent().unwrap_or(&file))?;
        std::fs::write(&file, content).map_err(|error| Problem::io("write", &file, error))
    }

    async fn run_hook(&self, hook: &Hook, path: &str) -> Result<Finished> {
        let name = format!("{} hook", hook.name);
        self.shop.phase(format!("running the {name}"));
        let sandbox = self.command_sandbox().envs([
            ("REEVE_HOOK", path),
            ("REEVE_HUSKY", if hook.is_huskys { "1" } else { "" }),
            (
                "REEVE_ARGUMENT",
                if hook.name == "commit-msg" {
                    MESSAGE_FILE
                } else {
                    ""
                },
            ),
        ]);
        self.run_script(&name, sandbox, START).await
    }

    /// What one of reeve's own commands prints. It is not on the transcript.
    async fn output_of(&self, script: &str) -> Result<String> {
        let finished = run_command_keeping(
            self.command_sandbox(),
            script,
            self.shop.supervision,
            SEARCHED_BYTES,
        );
        Ok(finished.await?.output)
    }
}
