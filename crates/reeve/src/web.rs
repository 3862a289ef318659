//! `reeve serve`: serves the dashboard, the API and MCP behind one guard, and runs the workers.

mod api;
mod guard;
mod live;
mod pages;
mod refusal;
mod request;
mod sign_in;

use std::collections::{HashMap, HashSet};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use axum::serve::ListenerExt;
use axum::{Router, middleware};
use reeve_core::id::WorkspaceId;
use reeve_core::problem::{Code, Problem};
use reeve_engine::admin::tokens::new_secret;
use reeve_engine::schedule::{housekeeping, serve};
use reeve_engine::{Context, Need, Progress, Serving, Watcher, answer_mcp};
use reeve_ops::mcp::OperatorTools;
use tokio::net::TcpListener;
use tokio::sync::Mutex;
use tokio_util::task::TaskTracker;
use url::Url;

use self::refusal::Refusal;
use self::request::RequestContext;
use crate::Result;
use crate::monitor::{Counted, Monitor};

/// The least time between two searches for work. A busy workspace changes hundreds of times a
/// second.
const MIN_SCAN_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Debug)]
pub struct Settings {
    pub address: SocketAddr,
    pub public_url: Option<Url>,
    pub jobs: u32,
    /// Whether MCP clients may approve and reject.
    pub allow_decisions: bool,
}

/// A server that has bound its address. It answers nothing until `run` is called.
pub struct Server {
    listener: TcpListener,
    app: App,
}

type App = Arc<Shared>;

struct Shared {
    /// Opened on the workspace that the server was started in.
    cx: Context,
    settings: Settings,
    /// The token that `reeve serve` prints at start-up. It is kept only in memory.
    secret: String,
    watcher: Watcher,
    monitor: Monitor,
    /// The workers, sessions and write requests that must finish before the process exits.
    work: TaskTracker,
    contexts: Mutex<HashMap<WorkspaceId, Context>>,
    with_worker: Mutex<HashSet<WorkspaceId>>,
    refusals: guard::Refusals,
}

impl Server {
    pub async fn listen(cx: Context, mut settings: Settings, watcher: Watcher) -> Result<Self> {
        let usage = |message: &str| Problem::new(Code::Usage, message);
        match &settings.public_url {
            None if !settings.address.ip().is_loopback() => {
                return Err(
                    usage("beyond loopback, reeve must know the address that people type")
                        .hint("give it with `--public-url https://reeve.example.com`"),
                );
            }
            Some(url) if !matches!(url.scheme(), "http" | "https") || url.path() != "/" => {
                return Err(usage(
                    "the public URL must be an http or https address with no path",
                ));
            }
            _ => {}
        }
        let cannot_listen = |error| {
            Problem::new(
                Code::Io,
                format!("cannot listen on {}: {error}", settings.address),
            )
            .hint("choose another port with `--port`")
        };
        let listener = TcpListener::bind(settings.address)
            .await
            .map_err(cannot_listen)?;
        settings.address = listener.local_addr().map_err(cannot_listen)?;
        let monitor = Monitor::new(cx.clone(), watcher.cancel.clone());
        let watcher = monitor.counting(watcher);
        let work = TaskTracker::new();
        let secret = new_secret()?;
        Ok(Self {
            listener,
            app: Arc::new(Shared {
                cx,
                settings,
                secret,
                watcher,
                monitor,
                work,
                contexts: Mutex::default(),
                with_worker: Mutex::default(),
                refusals: guard::Refusals::default(),
            }),
        })
    }

    pub fn url(&self) -> String {
        let Settings {
            address,
            public_url,
            ..
        } = &self.app.settings;
        public_url
            .as_ref()
            .map_or(format!("http://{address}"), |url| {
                url.origin().ascii_serialization()
            })
    }

    pub fn token(&self) -> &str {
        &self.app.secret
    }

    /// Serves until the watcher is cancelled, and then until the running tasks are paused.
    pub async fn run(self) -> Result<()> {
        let Self { listener, app } = self;
        let routes = Router::new()
            .merge(api::routes())
            .merge(pages::routes())
            .route("/mcp", any(mcp))
            .route("/metrics", get(metrics))
            .fallback(refusal::no_such_route)
            .method_not_allowed_fallback(refusal::no_such_method)
            .layer(middleware::from_fn_with_state(app.clone(), guard::admit))
            .with_state(app.clone());
        let routes = app.monitor.health_routes().fallback_service(routes);
        app.ensure_worker(&app.enter(&app.cx.workspace().id).await?)
            .await;
        let listener = listener.tap_io(|stream| {
            let _ = stream.set_nodelay(true);
        });
        let stopped = async {
            app.watcher
                .cancel
                .run_until_cancelled(app.follow_workspaces())
                .await;
            app.work.close();
            app.work.wait().await;
        };
        tokio::select! {
            served = axum::serve(listener, routes) => {
                served.map_err(|error| Problem::new(Code::Io, error.to_string()))
            }
            () = stopped => Ok(()),
        }
    }
}

impl Shared {
    /// The context of `workspace`. It is cached for as long as the repository stays where it was.
    async fn enter(&self, workspace: &WorkspaceId) -> Result<Context> {
        let mut contexts = self.contexts.lock().await;
        if let Some(cx) = contexts.get(workspace).filter(|cx| cx.is_in_place()) {
            return Ok(cx.clone());
        }
        let serving = Serving {
            work: self.work.clone(),
            watcher: self.watcher_for(workspace),
        };
        let cx = Box::pin(self.cx.enter(workspace)).await?.within(serving);
        if cx.is_shared() && !cx.is_in_place() {
            let message = format!("this server has no clone of {}", cx.workspace().root);
            return Err(Problem::new(Code::BadWorkspace, message).hint("run `reeve serve` in one"));
        }
        contexts.insert(workspace.clone(), cx.clone());
        Ok(cx)
    }

    fn watcher_for(&self, workspace: &WorkspaceId) -> Watcher {
        self.monitor.counting_for(workspace, self.watcher.clone())
    }

    /// Gives the workspace a worker, unless it has one.
    async fn ensure_worker(&self, cx: &Context) {
        let workspace = &cx.workspace().id;
        let is_new = self.with_worker.lock().await.insert(workspace.clone());
        if is_new {
            let cx = cx.clone();
            let jobs = self.settings.jobs;
            let watcher = self.watcher_for(workspace);
            self.work
                .spawn(async move { serve::serve(&cx, jobs, &watcher).await });
        }
    }

    /// Runs the schedules, webhook deliveries and started tasks of every workspace, not only of the
    /// one that the server was started in.
    async fn follow_workspaces(&self) {
        let mut changes = self.cx.changes();
        let mut seen = HashSet::new();
        // Look for started tasks only once: the command that starts a later task also arranges for
        // it to run.
        self.start_work_for(Need::Worker, &mut seen).await;
        loop {
            self.start_work_for(Need::Schedule, &mut seen).await;
            self.start_work_for(Need::Forge, &mut seen).await;
            self.start_work_for(Need::Delivery, &mut seen).await;
            changes.next().await;
            tokio::time::sleep(MIN_SCAN_INTERVAL).await;
        }
    }

    /// Starts a worker or a delivery loop for each workspace that has `need` and is not in `seen`.
    async fn start_work_for(&self, need: Need, seen: &mut HashSet<(Need, WorkspaceId)>) {
        let workspaces = serve::workspaces_with(&self.cx, need).await;
        for workspace in workspaces.unwrap_or_default() {
            let is_new = seen.insert((need, workspace.clone()));
            if !is_new || self.with_worker.lock().await.contains(&workspace) {
                continue;
            }
            match self.enter(&workspace).await {
                Ok(cx) if need == Need::Delivery => {
                    let watcher = self.watcher_for(&workspace);
                    self.work
                        .spawn(async move { housekeeping::keep_delivering(&cx, &watcher).await });
                }
                Ok(cx) => self.ensure_worker(&cx).await,
                Err(problem) => self.warn(format!("a workspace's work cannot go on: {problem}")),
            }
        }
    }

    fn warn(&self, warning: String) {
        (self.watcher.on_progress)(Progress::Warning(warning));
    }
}

/// A named token sees only the counters of the workspace that it asks about.
async fn metrics(request: RequestContext) -> Response {
    let counted = if request.caller.opens_all() {
        Counted::Process
    } else {
        Counted::Workspace
    };
    request.app.monitor.metrics(&request.cx, counted).await
}

async fn mcp(request: RequestContext, message: Request) -> std::result::Result<Response, Refusal> {
    if request.may_write() {
        request.ensure_worker().await?;
    }
    let toolbox = OperatorTools::new(
        request.cx,
        request.caller.role,
        request.app.settings.allow_decisions,
    )
    .await?;
    Ok(answer_mcp(Arc::new(toolbox), message).await.into_response())
}
