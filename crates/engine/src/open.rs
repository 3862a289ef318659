//! Finds the store, and the workspace in it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::tz::TimeZone;
use reeve_core::budget::Budget;
use reeve_core::problem::{Code, Problem};
use reeve_core::workspace::Workspace;
use reeve_repo::Repository;
use reeve_sandbox::launch_soon;
use reeve_store::Store;

use crate::config::Config;
use crate::home::Home;
use crate::{Engine, OPERATOR, Result, new_id};

/// How long a command waits for origin to say what became of a landing. The workers go on asking.
const FOR_LANDINGS: Duration = Duration::from_secs(3);

/// Machines that share a cap must agree on when its day ends, so the first one's time zone holds for all.
pub fn shared_budget() -> Budget {
    Budget { time_zone: Some(TimeZone::system().iana_name().unwrap_or("UTC").to_owned()), ..Budget::default() }
}

/// What a workspace is known by in a shared store.
pub async fn origin_of(repository: Option<&Repository>, root: &Path) -> Result<String> {
    let origin = if let Some(repository) = repository { repository.origin().await? } else { None };
    origin.ok_or_else(|| {
        let message = format!("with PostgreSQL a workspace is known by its `origin`, and {} has none", root.display());
        Problem::new(Code::BadWorkspace, message).hint("run reeve in a clone, or run `git remote add origin URL`")
    })
}

/// The current folder, and reeve's home.
pub fn whereabouts() -> Result<(PathBuf, Home)> {
    let folder = std::env::current_dir().map_err(|error| Problem::io("enter", "the current folder".as_ref(), error))?;
    let home = Home::locate()?;
    // Before git runs: a folder in there may have been written by an agent.
    home.ensure_apart_from(&folder)?;
    Ok((folder, home))
}

impl Engine {
    /// Opens the workspace that encloses the current folder, and closes any run whose process died.
    pub async fn open() -> Result<Self> {
        let (folder, home) = whereabouts()?;
        Self::open_at(&folder, Config::load(&home), home, Repository::discover(&folder)).await
    }

    /// The same for a run. Its first processes start meanwhile.
    pub async fn open_to_run() -> Result<Self> {
        let (folder, home) = whereabouts()?;
        let config = Config::load(&home);
        let level = config.as_ref().map(|config| config.sandbox.level).ok();
        let started = tokio::spawn(async move {
            level.into_iter().for_each(launch_soon);
            // Dispatch will want it, and it is remembered.
            tokio::spawn(reeve_repo::git_version());
        });
        let opened = Self::open_at(&folder, config, home, Repository::discover(&folder)).await;
        let _ = started.await;
        opened
    }

    pub(crate) async fn open_at(
        folder: &Path,
        config: Result<Config>,
        home: Home,
        discovery: impl Future<Output = Result<Option<Repository>>>,
    ) -> Result<Self> {
        // While git looks, but no new store: the home may turn out to lie in the repository.
        let early = async {
            let is_here = config.as_ref().is_ok_and(|config| config.store.url.is_none()) && home.database().exists();
            if is_here { Some(Store::open(&home.database()).await) } else { None }
        };
        let (repository, store) = tokio::join!(discovery, early);
        let mut repository = repository?;
        let path = repository.as_ref().map_or(folder, Repository::root);
        home.ensure_apart_from(path)?;
        let root = path.to_str().filter(|_| path.is_dir()).map(str::to_owned).ok_or_else(|| {
            Problem::new(Code::BadWorkspace, format!("the path {} is not UTF-8", path.display()))
                .hint("rename the folder")
        })?;
        home.create()?;
        let config = config?;
        let (store, known_as, first_budget): (_, _, fn() -> Budget) = match (store, &config.store.url) {
            (Some(store), _) => (store?, root.clone(), Budget::default),
            (None, None) => (Store::open(&home.database()).await?, root.clone(), Budget::default),
            (None, Some(url)) => {
                let origin = origin_of(repository.as_ref(), path).await?;
                repository = repository.map(Repository::through_origin);
                (Store::connect(url).await?, origin, shared_budget)
            }
        };
        let workspace = Workspace { root, ..store.workspace(&known_as, new_id()?, first_budget).await? };
        let engine = Self { repository, folder: folder.to_owned(), ..Self::on(home, config, store, workspace) };
        engine.open_outbox().await?;
        if engine.is_shared() {
            tokio::time::timeout(FOR_LANDINGS, engine.finish_landings()).await.ok().transpose()?;
        }
        engine.recover().await?;
        Ok(engine)
    }

    /// It has no repository until it [enters](Self::enter) its workspace.
    pub(crate) fn on(home: Home, config: Config, store: Store, workspace: Workspace) -> Self {
        let (folder, actor) = (PathBuf::from(&workspace.root), OPERATOR.to_owned());
        Self {
            home,
            config,
            store,
            workspace,
            repository: None,
            folder,
            actor,
            worker: None,
            serving: None,
            trouble: Default::default(),
            survey: None,
        }
    }

    /// The same reeve, opened on another workspace that it knows.
    pub async fn enter(&self, workspace: Workspace) -> Result<Self> {
        let folder = PathBuf::from(&workspace.root);
        if self.is_shared() {
            return Err(Problem::new(Code::BadWorkspace, format!("this server has no clone of {}", workspace.root))
                .hint("run `reeve serve` in one"));
        }
        if !folder.is_dir() {
            return Err(Problem::new(Code::BadWorkspace, format!("the folder {} is gone", workspace.root)));
        }
        self.home.ensure_apart_from(&folder)?;
        let repository = Repository::discover(&folder).await?.filter(|repository| repository.root() == folder);
        let engine = Self { workspace, repository, folder, ..self.clone() };
        engine.open_outbox().await.map(|()| engine)
    }
}
