//! Runs the operator's own command in an agent's sandbox.

use std::ffi::OsString;
use std::path::Path;

use reeve_core::audit::event::SandboxStarted;
use reeve_core::profile::Profile;
use reeve_gateway::Supervision;
use reeve_sandbox::{SandboxSpec, Tree, TreeKind, WORK};
use walkdir::WalkDir;

use super::head::{Head, scratch_folder, supervised};
use crate::context::catalog::Catalog;
use crate::context::config::WorkspaceConfig;
use crate::context::progress::{Progress, Watcher};
use crate::workdir::Workshop;
use crate::workdir::environment::Environment;
use crate::workdir::live::{self, MountPoints};
use crate::workdir::placement::Placement;
use crate::workdir::prepare::{self, Goal};
use crate::{Context, Result};

/// Which files a command gets.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Files {
    /// The user's own.
    Live,
    /// A private checkout of the current commit, as a check has.
    Checkout,
}

/// Runs `command` under a profile, in the project's environment. Returns its exit status.
pub async fn run(
    cx: &Context,
    profile: &str,
    files: Files,
    command: &[OsString],
    watcher: &Watcher,
) -> Result<i32> {
    let catalog = cx.catalog().await?;
    for warning in catalog
        .warning()
        .into_iter()
        .chain(cx.config.sandbox.warning())
    {
        watcher.tell(Progress::Warning(warning));
    }
    let profile = catalog.policies.profile(profile)?;
    supervised(cx, watcher, async |supervision| {
        let call = Call {
            cx,
            command,
            supervision,
            watcher,
        };
        match files {
            Files::Live => call.on_live_files(profile, &catalog.settings).await,
            Files::Checkout => Box::pin(call.in_checkout(&catalog, &profile)).await,
        }
    })
    .await
}

struct Call<'a> {
    cx: &'a Context,
    command: &'a [OsString],
    supervision: &'a Supervision,
    watcher: &'a Watcher,
}

impl Call<'_> {
    fn warn(&self, warnings: impl IntoIterator<Item = String>) {
        for warning in warnings {
            self.watcher.tell(Progress::Warning(warning));
        }
    }

    async fn on_live_files(&self, profile: Profile, settings: &WorkspaceConfig) -> Result<i32> {
        let cx = self.cx;
        let mut host = cx.host();
        // It may be a script without a `#!` line, which is not shown by itself.
        let name = self.command.first().and_then(|name| name.to_str());
        if let Some(program) = name
            .filter(|name| !name.contains('/'))
            .and_then(|name| host.find(name))
        {
            host.show_program(&program);
        }
        self.warn(host.warnings.clone());
        let mut stand_in = None;
        let mut environment = Environment::bare(&host);
        environment.variables.extend(settings.env.clone());
        if let Some(repository) = &cx.repository
            && let Some((folder, history)) = repository
                .stand_in(&profile, &cx.histories(), &cx.stand_ins())
                .await?
        {
            let shop = Workshop {
                cx,
                repository,
                host: &host,
                profile: &profile,
                settings,
                branch: None,
                supervision: self.supervision,
                watcher: self.watcher,
            };
            environment = Box::pin(live::environment(shop, &history, self.command)).await?;
            stand_in = Some(folder);
        }

        let scratch = scratch_folder(cx)?;
        let layers: Vec<_> = environment.layers.iter().collect();
        let placement = Placement::of(
            &environment,
            &layers,
            scratch.path(),
            None,
            cx.root().to_owned(),
        )
        .await?;
        let lent = placement.overlaid_paths();
        let _mount_points = MountPoints::make(cx.root(), &lent)?;
        self.warn(lent.first().map(|path| {
            format!("{path} is the one that reeve built for tasks, and what the command writes there is not kept")
        }));
        let profile = cx.for_live_files(&profile);
        let sandbox = placement.host().spec().tree(Tree {
            source: cx.root(),
            at: cx.root(),
            profile: &profile,
            kind: TreeKind::Live,
        })?;
        let mut sandbox = placement.activate(placement.mount(sandbox, true, |_| true));
        // Show a stand-in for `.git`. The real one has hidden files in its history, and hooks that
        // would run outside the sandbox.
        let git_folder = cx.root().join(".git");
        if let Some(stand_in) = &stand_in
            && git_folder.is_dir()
            && !git_folder.is_symlink()
        {
            sandbox = sandbox.share(&stand_in.folder, git_folder, false);
        }

        let before = protected_paths(cx, &profile);
        let status = self.attach(sandbox.cwd(&cx.folder), &profile).await;
        let after = protected_paths(cx, &profile);
        self.warn(after.difference(&before).map(|path| {
            format!("the command made {path}, which the profile does not let it modify")
        }));
        status
    }

    async fn in_checkout(&self, catalog: &Catalog, profile: &Profile) -> Result<i32> {
        let head = Head::of(self.cx, catalog, &profile.name).await?;
        let shop = head.workshop(self.cx, self.supervision, self.watcher)?;
        let check = head.settings.check();
        let environment = prepare::environment(shop, &head.history, &check, Goal::Ready).await?;
        let scratch = scratch_folder(self.cx)?;
        let workdir = shop
            .lay_out(scratch.path().join("sandbox"), head.source(), &environment)
            .await?;
        let fault = environment.record.fault.clone().or(workdir.set_up().await?);
        self.warn(
            [
                &head.host.warnings[..],
                &workdir.exported.warnings,
                fault.as_slice(),
            ]
            .concat(),
        );
        let mut sandbox = workdir.command_sandbox();
        if let Some(folder) = reeve_repo::folder_in_repository() {
            sandbox = sandbox.cwd(Path::new(WORK).join(folder));
        }
        let status = self.attach(sandbox, profile).await;
        workdir.remove().and(status)
    }

    /// Records the command, and runs it on this process's streams.
    async fn attach(&self, sandbox: SandboxSpec, profile: &Profile) -> Result<i32> {
        let cx = self.cx;
        let program = self.command.first();
        let data = SandboxStarted {
            profile: profile.name.clone(),
            program: program.map(|program| program.to_string_lossy().into_owned()),
            level: cx.config.sandbox.level,
        };
        let mut tx = cx.write().await?;
        tx.record(&cx.actor, None, data).await?;
        tx.commit().await?;
        let terminal = std::env::var_os("TERM").map(|terminal| ("TERM", terminal));
        reeve_harness::run_attached(sandbox.args(self.command).envs(terminal), self.supervision)
            .await
    }
}

/// The existing paths that the profile forbids modifying. The kernel cannot stop such a path from
/// being created, so the caller compares the sets from before and after the command.
fn protected_paths(cx: &Context, profile: &Profile) -> std::collections::BTreeSet<String> {
    let mut protected = std::collections::BTreeSet::new();
    let mut walk = WalkDir::new(cx.root()).min_depth(1).into_iter();
    while let Some(entry) = walk.next() {
        let Ok(entry) = entry else { continue };
        let path = entry
            .path()
            .strip_prefix(cx.root())
            .unwrap_or(entry.path())
            .to_string_lossy();
        let is_git = entry.file_name() == ".git";
        if is_git && entry.file_type().is_dir() {
            walk.skip_current_dir();
        }
        if (is_git || !entry.file_type().is_dir()) && !profile.can_modify(&path) {
            protected.insert(path.into_owned());
        }
    }
    protected
}
