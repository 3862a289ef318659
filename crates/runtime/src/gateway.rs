//! The sandbox's only door. Requests for the provider are metered and given the key; requests
//! for other hosts are tunnelled if the egress list allows them.

mod admit;
mod egress;
mod guard;
mod outgoing;
mod relay;
pub(crate) mod upstream;

use std::convert::Infallible;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Request, Response, StatusCode, header};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use reeve_core::problem::{Code, Problem};
use reeve_core::receipt::{Denial, DenialKind};
use reeve_core::text::headline;
use reeve_core::transcript::Step;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, SetOnce};
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

pub(crate) use self::egress::permit;
pub(crate) use self::guard::{DENIAL_HINT, Guard, denial, termination};
pub use self::upstream::{ApiKey, Upstream};
use crate::Supervision;
use crate::tools::{Kit, McpServer};
use reeve_core::allowlist::OnDenial;

pub(crate) const MCP_PATH: &str = "/mcp";

/// Further connections wait, so that an agent cannot use up the supervisor's descriptors.
const MAX_CONNECTIONS: usize = 128;

/// After the agent has gone, a response is read on for its usage, since the worst case must
/// otherwise be booked: for this long at most, and only while it is never silent for longer than this.
const DRAIN: Duration = Duration::from_secs(30);
const DRAIN_SILENCE: Duration = Duration::from_secs(3);

pub(crate) type Body = UnsyncBoxBody<Bytes, std::io::Error>;

/// Serves one sandbox, until it is closed or dropped.
pub(crate) struct Gateway {
    door: Arc<Door>,
    _shut_on_drop: DropGuard,
}

/// What the connections of one sandbox share.
struct Door {
    supervision: Supervision,
    upstream: Option<Arc<Upstream>>,
    /// For a CLI. reeve's own loop checks the calls itself.
    guard: Option<Guard>,
    /// The tools that are served at `/mcp`.
    kit: Option<Arc<Kit>>,
    /// The model calls under way. Each ends by settling its charge.
    calls: TaskTracker,
    shut: CancellationToken,
    /// Why the run must end.
    stop: SetOnce<Problem>,
    /// How the latest model call failed, which explains a CLI that then gives up.
    trouble: Mutex<Option<Problem>>,
    last_traffic: Mutex<Instant>,
}

impl Gateway {
    /// For a plain command, which has no model.
    pub fn serve(listener: Option<std::net::TcpListener>, supervision: &Supervision) -> Result<Self, Problem> {
        Self::new(supervision, None, None, None).listen(listener)
    }

    pub fn for_agent(
        listener: Option<std::net::TcpListener>,
        supervision: &Supervision,
        upstream: Option<Upstream>,
        guard: Guard,
        kit: Arc<Kit>,
    ) -> Result<Self, Problem> {
        Self::new(supervision, upstream, Some(guard), Some(kit)).listen(listener)
    }

    /// For reeve's own loop, which hands its requests to [`Gateway::relay`].
    pub fn within(supervision: &Supervision, upstream: Upstream) -> Self {
        Self::new(supervision, Some(upstream), None, None)
    }

    fn new(supervision: &Supervision, upstream: Option<Upstream>, guard: Option<Guard>, kit: Option<Arc<Kit>>) -> Self {
        let door = Arc::new(Door {
            supervision: supervision.clone(),
            upstream: upstream.map(Arc::new),
            guard,
            kit,
            calls: TaskTracker::new(),
            shut: CancellationToken::new(),
            stop: SetOnce::new(),
            trouble: Mutex::new(None),
            last_traffic: Mutex::new(Instant::now()),
        });
        Self { _shut_on_drop: door.shut.clone().drop_guard(), door }
    }

    fn listen(self, listener: Option<std::net::TcpListener>) -> Result<Self, Problem> {
        let listen = || {
            let listener = listener.ok_or(std::io::ErrorKind::NotConnected)?;
            listener.set_nonblocking(true).and_then(|()| TcpListener::from_std(listener))
        };
        let listener = listen().map_err(|error| Problem::new(Code::Io, format!("cannot open the gateway: {error}")))?;
        self.door.spawn(self.door.clone().accept(listener));
        Ok(self)
    }

    pub async fn relay(&self, request: Request<Full<Bytes>>) -> Response<Body> {
        relay::relay(self.door.clone(), request).await
    }

    /// Why the request that was just relayed failed, once it is settled.
    pub async fn explanation(&self) -> Option<Problem> {
        let door = &self.door;
        door.calls.close();
        door.calls.wait().await;
        door.calls.reopen();
        door.stop.get().cloned().or_else(|| door.trouble.lock().unwrap_or_else(PoisonError::into_inner).take())
    }

    /// Waits until there has been no traffic for `quiet`, counted from now at the earliest.
    pub async fn stalled(&self, quiet: Duration) -> Problem {
        self.door.touch();
        while self.last_traffic().elapsed() < quiet {
            tokio::time::sleep_until(self.last_traffic() + quiet).await;
        }
        crate::agent::stalled(quiet)
    }

    /// Waits until the gateway has a reason to end the run.
    pub async fn stopped(&self) -> Problem {
        self.door.stop.wait().await.clone()
    }

    pub fn last_traffic(&self) -> Instant {
        *self.door.last_traffic.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Settles every call. Returns the reason to end the run, and the provider's last failure.
    pub async fn close(self) -> (Option<Problem>, Option<Problem>) {
        let door = &self.door;
        door.calls.close();
        // A cap never cuts off a request that is in flight.
        let is_capped = door.stop.get().is_some_and(|stop| stop.code == Code::CapReached);
        if is_capped {
            let Supervision { cancel, deadline, .. } = &door.supervision;
            let _ = tokio::time::timeout_at(*deadline, cancel.run_until_cancelled(door.calls.wait())).await;
        }
        let flowing = async {
            while tokio::time::timeout(DRAIN_SILENCE, door.calls.wait()).await.is_err()
                && self.last_traffic().elapsed() < DRAIN_SILENCE
            {}
        };
        let _ = tokio::time::timeout(DRAIN, flowing).await;
        door.shut.cancel();
        door.calls.wait().await;
        (door.stop.get().cloned(), door.trouble.lock().unwrap_or_else(PoisonError::into_inner).take())
    }
}

impl Door {
    /// Runs `work` until the gateway shuts.
    fn spawn(&self, work: impl Future<Output: Send> + Send + 'static) {
        tokio::spawn(self.shut.clone().run_until_cancelled_owned(work));
    }

    async fn accept(self: Arc<Self>, listener: TcpListener) {
        let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        while let Ok(place) = places.clone().acquire_owned().await {
            match listener.accept().await {
                Ok((stream, _)) => self.spawn(self.clone().converse(stream, Arc::new(place))),
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
    }

    async fn converse(self: Arc<Self>, stream: TcpStream, place: Arc<tokio::sync::OwnedSemaphorePermit>) {
        let _ = stream.set_nodelay(true);
        let service = hyper::service::service_fn(|request: Request<Incoming>| {
            let (door, place) = (self.clone(), place.clone());
            async move {
                door.touch();
                // A client names a host in its request line only when it speaks to a proxy.
                Ok::<_, Infallible>(match request.uri().authority() {
                    Some(_) => egress::forward(&door, request, place).await,
                    None if request.uri().path() == MCP_PATH => door.serve_tools(request).await,
                    None => relay::relay(door, request).await,
                })
            }
        });
        let connection = hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service);
        // A connection that breaks is the client's concern.
        let _ = connection.with_upgrades().await;
    }

    async fn serve_tools(self: Arc<Self>, request: Request<Incoming>) -> Response<Body> {
        let Some(kit) = self.kit.clone().filter(|_| !self.stop.initialized()) else {
            return plain(StatusCode::NOT_FOUND, "this sandbox has no tools");
        };
        let door = self.clone();
        let on_refusal = Arc::new(move |refusal: &Problem| {
            if door.guard.as_ref().is_some_and(|guard| guard.on_denial == OnDenial::Terminate) {
                door.halt(refusal.clone().hint(DENIAL_HINT));
            }
        });
        let server = McpServer { toolbox: kit, on_refusal, shut: self.shut.clone() };
        server.answer(request).await.map(|body| body.map_err(|never| match never {}).boxed_unsync())
    }

    fn touch(&self) {
        *self.last_traffic.lock().unwrap_or_else(PoisonError::into_inner) = Instant::now();
    }

    fn set_trouble(&self, trouble: Option<Problem>) {
        *self.trouble.lock().unwrap_or_else(PoisonError::into_inner) = trouble;
    }

    /// Ends the run. The first reason stands.
    fn halt(&self, reason: Problem) {
        let _ = self.stop.set(reason);
    }

    async fn deny(&self, kind: DenialKind, subject: &str, reason: &str) {
        let denial = Denial { kind, subject: headline(subject, 200), reason: reason.to_owned() };
        self.supervision.tell(Step::Denied(denial)).await;
    }
}

fn respond(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Response<Body> {
    let mut response = Response::new(Full::new(body.into()).map_err(|never| match never {}).boxed_unsync());
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static(content_type));
    response
}

fn plain(status: StatusCode, message: &str) -> Response<Body> {
    respond(status, "text/plain; charset=utf-8", format!("reeve: {message}\n"))
}

/// Removes the headers that concern one connection alone.
fn strip_hop_by_hop(headers: &mut HeaderMap) {
    let names = ["connection", "keep-alive", "proxy-connection", "proxy-authorization", "te", "transfer-encoding"];
    names.into_iter().chain(["trailer", "upgrade", "expect"]).for_each(|name| drop(headers.remove(name)));
}
