//! Decides whether an agent may reach a host, and whether that goes through the user's own proxy.

use std::io;
use std::net::SocketAddr;
use std::sync::LazyLock;
use std::time::Duration;

use http::{StatusCode, Uri};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use reeve_core::egress::{HostRule, is_on_private_network, is_public};
use reeve_core::receipt::{Denial, DenialKind};
use reeve_core::text::headline;
use reeve_core::transcript::Step;
use tokio::net::TcpStream;
use tower_service::Service;
use url::Url;

use super::upstream::{build_trusting_extra_roots, causes};
use crate::Supervision;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// Where a proxy is the only way out, a look-up may get no answer at all.
const LOOKUP_TIMEOUT_WITH_PROXY: Duration = Duration::from_secs(2);

static PROXIES: LazyLock<Matcher> = LazyLock::new(|| {
    let exceptions = variable("no_proxy").unwrap_or_default();
    if exceptions.trim() == "*" {
        return Matcher::builder().build();
    }
    let proxies = Matcher::builder()
        .all(proxy_url("all_proxy"))
        .http(proxy_url("http_proxy"));
    proxies
        .https(proxy_url("https_proxy"))
        .no(exceptions)
        .build()
});

/// As for curl, the name in lower case comes first, and an empty value does not count.
fn variable(name: &str) -> Option<String> {
    let value_of = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    value_of(name).or_else(|| value_of(&name.to_uppercase()))
}

/// The variable's URL, with any `@` or backslash in its user and password escaped. Empty if it has none.
fn proxy_url(name: &str) -> String {
    let value = variable(name).unwrap_or_default().replace('\\', "%5C");
    let url = if value.contains("://") {
        value
    } else {
        format!("http://{value}")
    };
    Url::parse(&url).map(String::from).unwrap_or_default()
}

/// What an agent asks to reach.
#[derive(Debug, Clone, Copy)]
pub struct Destination<'a> {
    pub host: &'a str,
    pub port: u16,
    /// False for a request in plain HTTP.
    pub is_tunnel: bool,
    /// Whether `web.fetch` asks, and not a command.
    pub is_page: bool,
}

/// The way to a destination that is allowed.
pub struct Route {
    uri: Uri,
    is_tunnel: bool,
    first_hop: FirstHop,
}

enum FirstHop {
    /// The addresses that were checked. A second look-up could give others.
    Direct(Vec<SocketAddr>),
    Proxy(Intercept),
}

/// A refusal is recorded as a denial.
pub async fn permit(
    supervision: &Supervision,
    destination: Destination<'_>,
) -> Result<Route, (StatusCode, String)> {
    let Destination {
        host,
        port,
        is_page,
        ..
    } = destination;
    let rules: Vec<&HostRule> = supervision
        .egress
        .iter()
        .filter(|rule| rule.allows(host, port))
        .collect();
    // A name that is not listed is never looked up: a DNS query could itself carry data out.
    let reason = if rules.is_empty() && !(is_page && supervision.web.is_open) {
        "it is not on the egress list"
    } else {
        let may_be_private = !is_page && rules.iter().any(|rule| rule.may_be_private());
        match find_route(destination, may_be_private, !rules.is_empty()).await {
            Ok(Some(route)) => return Ok(route),
            Ok(None) if is_page => "it is not known to be a public host",
            Ok(None) if may_be_private => "it resolves to this machine or a reserved address",
            Ok(None) => {
                "it resolves to this machine or a private network; for a private registry, list it as `private` under [egress]"
            }
            Err(error) => {
                let why = format!("cannot reach {host}:{port}: {error}");
                return Err((StatusCode::BAD_GATEWAY, why));
            }
        }
    };
    let subject = headline(&format!("{host}:{port}"), 200);
    let why = format!("{subject} is refused: {reason}");
    let denial = Denial {
        kind: DenialKind::Host,
        subject,
        reason: reason.to_owned(),
    };
    supervision.tell(Step::Denied(denial)).await;
    Err((StatusCode::FORBIDDEN, why))
}

/// `None` if the host has an address that an agent may not reach.
async fn find_route(
    destination: Destination<'_>,
    may_be_private: bool,
    is_listed: bool,
) -> io::Result<Option<Route>> {
    let Destination {
        host,
        port,
        is_tunnel,
        ..
    } = destination;
    let scheme = if is_tunnel { "https" } else { "http" };
    let uri: Uri = format!("{scheme}://{host}:{port}")
        .parse()
        .map_err(io::Error::other)?;
    // The agent reads the answer to a plain request, in which a proxy may quote that request,
    // as for TRACE. So a proxy's password is sent only to open a tunnel.
    let is_usable = |proxy: &Intercept| {
        proxy.uri().scheme_str() == Some("http") && (is_tunnel || proxy.basic_auth().is_none())
    };
    let proxy = PROXIES.intercept(&uri).filter(is_usable);

    let lookup = tokio::net::lookup_host((host.trim_matches(['[', ']']), port));
    let addresses: Vec<SocketAddr> = if proxy.is_some() {
        // A listed name that this machine cannot resolve is left to the proxy.
        let found = tokio::time::timeout(LOOKUP_TIMEOUT_WITH_PROXY, lookup).await;
        found
            .ok()
            .and_then(Result::ok)
            .into_iter()
            .flatten()
            .collect()
    } else {
        lookup.await?.collect()
    };
    let own = if_addrs::get_if_addrs()?;
    let is_allowed = |address: &SocketAddr| {
        let ip = address.ip().to_canonical();
        let is_own = own.iter().any(|interface| interface.ip() == ip);
        !is_own && (is_public(ip) || may_be_private && is_on_private_network(ip))
    };
    if !addresses.iter().all(is_allowed) || (addresses.is_empty() && !is_listed) {
        return Ok(None);
    }
    let first_hop = proxy.map_or(FirstHop::Direct(addresses), FirstHop::Proxy);
    Ok(Some(Route {
        uri,
        is_tunnel,
        first_hop,
    }))
}

impl Route {
    pub(super) fn has_proxy(&self) -> bool {
        matches!(self.first_hop, FirstHop::Proxy(_))
    }

    /// A connection to the host. For plain HTTP behind a proxy, it is one to the proxy.
    pub async fn connect(&self) -> io::Result<TcpStream> {
        let connecting = async {
            match &self.first_hop {
                FirstHop::Direct(addresses) => TcpStream::connect(&addresses[..]).await,
                // The agent reads this, so it does not quote the proxy's URL.
                FirstHop::Proxy(proxy) => self.connect_by(proxy).await.map_err(|error| {
                    io::Error::other(format!("the proxy failed: {}", causes(&*error)))
                }),
            }
        };
        let connected = tokio::time::timeout(CONNECT_TIMEOUT, connecting)
            .await
            .unwrap_or_else(|elapsed| Err(elapsed.into()));
        if let Err(error) = &connected {
            tracing::debug!(target: "sandbox", to = %self.uri, %error, "cannot connect");
        }
        connected
    }

    async fn connect_by(
        &self,
        proxy: &Intercept,
    ) -> Result<TcpStream, Box<dyn std::error::Error + Send + Sync>> {
        let mut connector = HttpConnector::new();
        if !self.is_tunnel {
            return Ok(connector.call(proxy.uri().clone()).await?.into_inner());
        }
        let mut tunnel = Tunnel::new(proxy.uri().clone(), connector);
        if let Some(credentials) = proxy.basic_auth() {
            tunnel = tunnel.with_auth(credentials.clone());
        }
        Ok(tunnel.call(self.uri.clone()).await?.into_inner())
    }

    /// A client that takes this route, and follows no redirect.
    pub fn client(&self) -> reqwest::Result<reqwest::Client> {
        build_trusting_extra_roots(|| {
            let client = reqwest::Client::builder()
                .no_proxy()
                .redirect(reqwest::redirect::Policy::none());
            Ok(match &self.first_hop {
                FirstHop::Direct(addresses) => {
                    client.resolve_to_addrs(self.uri.host().unwrap_or_default(), addresses)
                }
                FirstHop::Proxy(proxy) => {
                    let mut by_proxy = reqwest::Proxy::all(proxy.uri().to_string())?;
                    if let Some(credentials) = proxy.basic_auth() {
                        by_proxy = by_proxy.custom_http_auth(credentials.clone());
                    }
                    client.proxy(by_proxy)
                }
            })
        })
    }
}
