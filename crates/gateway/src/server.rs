//! The gateway's server, for one sandbox. Requests for the provider are metered and given the key;
//! requests for other hosts are tunnelled if the egress list allows them.

mod admit;
mod attempt;
mod egress;
mod guard;
mod outlet;
mod recovery;
mod relay;
mod route;
pub mod upstream;

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Request, Response, StatusCode, header};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use reeve_core::allowlist::OnDenial;
use reeve_core::outage::{Failure, FailureKind};
use reeve_core::problem::{Code, Problem};
use reeve_core::receipt::{Denial, DenialKind};
use reeve_core::text::headline;
use reeve_core::transcript::Step;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, SetOnce};
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use self::admit::Refusal;
pub use self::guard::{BuiltIns, DENIAL_HINT, ToolGuard, ToolNames, denial, termination};
use self::recovery::FailureStreak;
pub use self::route::{Destination, permit};
pub use self::upstream::{ApiKey, Endpoint, Upstream};
use crate::failure::Flaw;
use crate::mcp::McpServer;
use crate::{Supervision, Toolbox, cancelled, stalled, timed_out, without_window};

pub const MCP_PATH: &str = "/mcp";

/// Further connections wait, so that an agent cannot use up the supervisor's descriptors.
const MAX_CONNECTIONS: usize = 128;

/// How long to keep reading responses after the agent has exited. A request whose usage never
/// arrives must be booked at its worst case.
const DRAIN: Duration = Duration::from_secs(30);
/// The user is told about any wait longer than this.
const NOTICEABLE: Duration = Duration::from_secs(1);

pub type Body = UnsyncBoxBody<Bytes, std::io::Error>;

/// Serves one sandbox, until it is closed or dropped.
pub struct Gateway {
    state: Arc<GatewayState>,
    _shut_on_drop: DropGuard,
}

/// How a request to the provider failed.
#[derive(Debug, Clone)]
pub struct LastFailure {
    pub problem: Problem,
    pub flaw: Option<Flaw>,
}

/// What the gateway saw of a turn.
pub struct Closed {
    /// The gateway's reason to end the run, if it had one.
    pub stop: Option<Problem>,
    /// The provider's last failure, which explains an agent that has given up.
    pub trouble: Option<Problem>,
    /// Whether an output limit or the model's window stopped the last answer.
    pub was_cut_short: bool,
}

/// What the connections of one sandbox share.
struct GatewayState {
    supervision: Supervision,
    upstream: Option<Arc<Upstream>>,
    /// For a CLI. reeve's own loop checks the calls itself.
    guard: Option<ToolGuard>,
    /// The tools that are served at `/mcp`.
    tools: Option<Arc<dyn Toolbox>>,
    /// The model calls under way. Each ends by settling its charge.
    calls: TaskTracker,
    /// Cancelled when the agent has exited, so that no request waits for the provider to recover.
    closing: CancellationToken,
    /// Cancelled to abort every connection and call.
    shut: CancellationToken,
    /// Why the run must end.
    stop: SetOnce<Problem>,
    /// How the latest model call failed, which explains a CLI that then gives up.
    trouble: Mutex<Option<LastFailure>>,
    streak: Mutex<FailureStreak>,
    /// Held by the one request that waits for the provider, and probes it.
    recovering: tokio::sync::Mutex<()>,
    /// Whether any request had a price.
    is_paid: AtomicBool,
    was_cut_short: AtomicBool,
    last_traffic: Mutex<Instant>,
}

impl Gateway {
    /// For a plain command, which has no model.
    pub fn serve(
        listener: Option<std::net::TcpListener>,
        supervision: &Supervision,
    ) -> Result<Self, Problem> {
        Self::new(supervision, None, None, None).listen(listener)
    }

    pub fn for_agent(
        listener: Option<std::net::TcpListener>,
        supervision: &Supervision,
        upstream: Option<Upstream>,
        guard: ToolGuard,
        tools: Arc<dyn Toolbox>,
    ) -> Result<Self, Problem> {
        Self::new(supervision, upstream, Some(guard), Some(tools)).listen(listener)
    }

    /// For reeve's own loop, which hands its requests to [`Gateway::relay`].
    pub fn in_process(supervision: &Supervision, upstream: Upstream) -> Self {
        Self::new(supervision, Some(upstream), None, None)
    }

    fn new(
        supervision: &Supervision,
        upstream: Option<Upstream>,
        guard: Option<ToolGuard>,
        tools: Option<Arc<dyn Toolbox>>,
    ) -> Self {
        let state = Arc::new(GatewayState {
            supervision: supervision.clone(),
            upstream: upstream.map(Arc::new),
            guard,
            tools,
            calls: TaskTracker::new(),
            shut: CancellationToken::new(),
            stop: SetOnce::new(),
            closing: CancellationToken::new(),
            trouble: Mutex::new(None),
            streak: Mutex::default(),
            recovering: tokio::sync::Mutex::default(),
            is_paid: AtomicBool::new(false),
            was_cut_short: AtomicBool::new(false),
            last_traffic: Mutex::new(Instant::now()),
        });
        Self {
            _shut_on_drop: state.shut.clone().drop_guard(),
            state,
        }
    }

    fn listen(self, listener: Option<std::net::TcpListener>) -> Result<Self, Problem> {
        let listen = || {
            let listener = listener.ok_or(std::io::ErrorKind::NotConnected)?;
            listener
                .set_nonblocking(true)
                .and_then(|()| TcpListener::from_std(listener))
        };
        let listener = listen()
            .map_err(|error| Problem::new(Code::Io, format!("cannot open the gateway: {error}")))?;
        self.state.spawn(self.state.clone().accept(listener));
        Ok(self)
    }

    pub async fn relay(&self, request: Request<Full<Bytes>>) -> Response<Body> {
        relay::relay(self.state.clone(), request).await
    }

    /// Waits until no request to the model is under way.
    pub async fn settled(&self) {
        let calls = &self.state.calls;
        calls.close();
        calls.wait().await;
        calls.reopen();
    }

    /// Waits until the request that was just relayed is settled, and returns why it failed. An
    /// error if the run must end.
    pub async fn explanation(&self) -> Result<Option<LastFailure>, Problem> {
        self.settled().await;
        let state = &self.state;
        match state.stop.get() {
            Some(reason) => Err(reason.clone()),
            None => Ok(state.trouble().clone()),
        }
    }

    /// Probes a paused provider at once, and then waits for it as a request would.
    async fn await_provider(&self, model: &str) -> Result<(), Problem> {
        let state = self.state.clone();
        let model = model.to_owned();
        let Some(upstream) = state.upstream.clone() else {
            return Ok(());
        };
        // The probe runs in its own task, so that it is settled even if the run is stopped.
        let waiting = self.state.calls.spawn(async move {
            recovery::probe(&state, &upstream, &model).await?;
            recovery::await_provider(&state, &upstream, &model).await
        });
        if let Ok(Err(Refusal::Halt(problem))) = waiting.await {
            Err(problem)
        } else {
            Ok(())
        }
    }

    /// Finds out whether the provider has an outage, after its failure made the agent give up.
    pub async fn diagnose(&self) {
        let state = self.state.clone();
        if self.explanation().await.is_err() {
            return;
        }
        let unprobed = state.streak().unprobed.clone();
        let (Some(upstream), Some((model, failure))) = (state.upstream.clone(), unprobed) else {
            return;
        };
        let probing = self.state.calls.spawn(async move {
            let problem = match recovery::probe(&state, &upstream, &model).await {
                Ok(Some(lasting)) => lasting.problem(),
                _ if state.streak().is_overload => failure.problem(),
                _ => recovery::own_fault(&failure),
            };
            state.set_trouble(Some(LastFailure {
                problem,
                flaw: None,
            }));
        });
        let _ = probing.await;
    }

    /// Waits until there has been no traffic for `quiet`, counted from now at the earliest.
    pub async fn stalled(&self, quiet: Duration) -> Problem {
        self.state.touch();
        while self.last_traffic().elapsed() < quiet {
            tokio::time::sleep_until(self.last_traffic() + quiet).await;
        }
        stalled(quiet)
    }

    /// The error of a run that has reached its time limit. If it was waiting for its provider, that
    /// is an outage.
    pub fn timed_out(&self) -> Problem {
        let is_waiting =
            self.state.recovering.try_lock().is_err() || self.state.streak().unprobed.is_some();
        if is_waiting {
            timed_out_in_outage()
        } else {
            timed_out()
        }
    }

    /// Waits until the gateway has a reason to end the run.
    pub async fn stopped(&self) -> Problem {
        self.state.stop.wait().await.clone()
    }

    pub fn last_traffic(&self) -> Instant {
        *self
            .state
            .last_traffic
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    /// Call when the agent has exited. Abandons its requests that are waiting for the provider.
    pub fn dismiss(&self) {
        self.state.closing.cancel();
    }

    /// Settles every call.
    pub async fn close(self) -> Closed {
        let state = &self.state;
        self.dismiss();
        state.calls.close();
        // A cap never cuts off a request that is in flight.
        let is_capped = state
            .stop
            .get()
            .is_some_and(|stop| stop.code == Code::CapReached);
        if is_capped {
            let Supervision {
                cancel, deadline, ..
            } = &state.supervision;
            let calls_ended = cancel.run_until_cancelled(state.calls.wait());
            let _ = tokio::time::timeout_at(*deadline, calls_ended).await;
        }
        // A request that has been silent for minutes is unlikely to end within `DRAIN`.
        let is_worth_waiting =
            state.is_paid.load(Ordering::Relaxed) && self.last_traffic().elapsed() < 10 * DRAIN;
        let drained = tokio::time::timeout(NOTICEABLE, state.calls.wait()).await;
        if drained.is_err() && is_worth_waiting {
            let text = format!(
                "waiting up to {} s for the provider to say what a request cost",
                DRAIN.as_secs()
            );
            state.supervision.tell(Step::Notice { text }).await;
            let _ = tokio::time::timeout(DRAIN - NOTICEABLE, state.calls.wait()).await;
        }
        state.shut.cancel();
        state.calls.wait().await;
        Closed {
            stop: state.stop.get().cloned(),
            trouble: state.trouble().take().map(|trouble| trouble.problem),
            was_cut_short: state.was_cut_short.load(Ordering::Relaxed),
        }
    }
}

fn timed_out_in_outage() -> Problem {
    Failure::new(
        FailureKind::Temporary,
        "the run reached its time limit while it waited for its provider",
    )
    .problem()
}

/// For a run that begins while its provider is paused. It returns once a probe for `model` has
/// succeeded.
pub async fn await_provider(
    upstream: Upstream,
    model: &str,
    stall: Duration,
    supervision: &Supervision,
) -> Result<(), Problem> {
    let gateway = Gateway::in_process(supervision, upstream);
    let ended = tokio::select! {
        ended = gateway.await_provider(without_window(model)) => ended,
        stalled = gateway.stalled(stall) => Err(stalled),
        () = supervision.cancel.cancelled() => Err(cancelled()),
        () = tokio::time::sleep_until(supervision.deadline) => Err(timed_out_in_outage()),
    };
    gateway.close().await;
    ended
}

impl GatewayState {
    /// Runs `work` until the gateway shuts.
    fn spawn(&self, work: impl Future<Output: Send> + Send + 'static) {
        tokio::spawn(self.shut.clone().run_until_cancelled_owned(work));
    }

    async fn accept(self: Arc<Self>, listener: TcpListener) {
        let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        while let Ok(slot) = slots.clone().acquire_owned().await {
            match listener.accept().await {
                Ok((stream, _)) => {
                    self.spawn(self.clone().serve_connection(stream, Arc::new(slot)))
                }
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
    }

    async fn serve_connection(
        self: Arc<Self>,
        stream: TcpStream,
        slot: Arc<tokio::sync::OwnedSemaphorePermit>,
    ) {
        let _ = stream.set_nodelay(true);
        let service = hyper::service::service_fn(|request: Request<Incoming>| {
            let state = self.clone();
            let slot = slot.clone();
            async move {
                state.touch();
                // A client names a host in its request line only when it speaks to a proxy.
                Ok::<_, Infallible>(match request.uri().authority() {
                    Some(_) => egress::forward(&state, request, slot).await,
                    None if request.uri().path() == MCP_PATH => state.serve_tools(request).await,
                    None => relay::relay(state, request).await,
                })
            }
        });
        let connection = hyper::server::conn::http1::Builder::new()
            .serve_connection(TokioIo::new(stream), service);
        // A connection that breaks is the client's concern.
        let _ = connection.with_upgrades().await;
    }

    async fn serve_tools(self: Arc<Self>, request: Request<Incoming>) -> Response<Body> {
        let tools = match &self.tools {
            Some(tools) if !self.stop.initialized() => tools.clone(),
            _ => return plain(StatusCode::NOT_FOUND, "this sandbox has no tools"),
        };
        let state = self.clone();
        let on_refusal = Arc::new(move |refusal: &Problem| {
            if state
                .guard
                .as_ref()
                .is_some_and(|guard| guard.on_denial == OnDenial::Terminate)
            {
                state.halt(refusal.clone().hint(DENIAL_HINT));
            }
        });
        let server = McpServer {
            toolbox: tools,
            on_refusal,
            shut: self.shut.clone(),
        };
        server
            .answer(request)
            .await
            .map(|body| body.map_err(|never| match never {}).boxed_unsync())
    }

    fn touch(&self) {
        *self
            .last_traffic
            .lock()
            .unwrap_or_else(PoisonError::into_inner) = Instant::now();
    }

    fn trouble(&self) -> MutexGuard<'_, Option<LastFailure>> {
        self.trouble.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn set_trouble(&self, trouble: Option<LastFailure>) {
        *self.trouble() = trouble;
    }

    fn streak(&self) -> MutexGuard<'_, FailureStreak> {
        self.streak.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Ends the run. Only the first reason is kept.
    fn halt(&self, reason: Problem) {
        let _ = self.stop.set(reason);
    }

    async fn deny(&self, kind: DenialKind, subject: &str, reason: &str) {
        let denial = Denial {
            kind,
            subject: headline(subject, 200),
            reason: reason.to_owned(),
        };
        self.supervision.tell(Step::Denied(denial)).await;
    }
}

fn respond(
    status: StatusCode,
    content_type: &'static str,
    body: impl Into<Bytes>,
) -> Response<Body> {
    let mut response = Response::new(
        Full::new(body.into())
            .map_err(|never| match never {})
            .boxed_unsync(),
    );
    *response.status_mut() = status;
    response.headers_mut().insert(
        header::CONTENT_TYPE,
        header::HeaderValue::from_static(content_type),
    );
    response
}

fn plain(status: StatusCode, message: &str) -> Response<Body> {
    respond(
        status,
        "text/plain; charset=utf-8",
        format!("reeve: {message}\n"),
    )
}

/// Removes the headers that concern one connection alone.
fn strip_hop_by_hop(headers: &mut HeaderMap) {
    let names = [
        "connection",
        "keep-alive",
        "proxy-connection",
        "proxy-authorization",
        "te",
        "transfer-encoding",
        "trailer",
        "upgrade",
        "expect",
    ];
    for name in names {
        headers.remove(name);
    }
}
