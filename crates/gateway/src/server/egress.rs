//! An HTTP proxy to the hosts on the egress list, and to nothing else.

use std::io;

use http::{Method, Request, Response, StatusCode, header};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

use super::route::{Destination, permit};
use super::{Body, GatewayState, plain, strip_hop_by_hop};

/// Serves a proxy request. `slot` is the connection's permit, which a tunnel holds until it closes.
pub async fn forward(
    state: &GatewayState,
    request: Request<Incoming>,
    slot: impl Send + 'static,
) -> Response<Body> {
    let tunnel = request.method() == Method::CONNECT;
    if !tunnel && request.uri().scheme_str() != Some("http") {
        return plain(
            StatusCode::BAD_REQUEST,
            "use CONNECT for anything but plain HTTP",
        );
    }
    let host = request.uri().host().unwrap_or_default().to_owned();
    let port = request
        .uri()
        .port_u16()
        .unwrap_or(if tunnel { 443 } else { 80 });
    let target = format!("{host}:{port}");
    let unreachable = |error: io::Error| {
        plain(
            StatusCode::BAD_GATEWAY,
            &format!("cannot reach {target}: {error}"),
        )
    };
    let destination = Destination {
        host: &host,
        port,
        is_tunnel: tunnel,
        is_page: false,
    };
    let route = match permit(&state.supervision, destination).await {
        Ok(route) => route,
        Err((status, why)) => return plain(status, &why),
    };
    let mut server = match route.connect().await {
        Ok(server) => server,
        Err(error) => return unreachable(error),
    };
    if !tunnel {
        return pass_on(state, request, server, route.has_proxy())
            .await
            .unwrap_or_else(unreachable);
    }
    state.spawn(async move {
        let _slot = slot;
        let mut client = TokioIo::new(hyper::upgrade::on(request).await.ok()?);
        tokio::io::copy_bidirectional(&mut client, &mut server)
            .await
            .ok()
    });
    Response::new(Body::default())
}

async fn pass_on(
    state: &GatewayState,
    mut request: Request<Incoming>,
    server: TcpStream,
    is_proxy: bool,
) -> io::Result<Response<Body>> {
    let uri = std::mem::take(request.uri_mut());
    strip_hop_by_hop(request.headers_mut());
    // The server may host other sites too, so `Host` must name the one that was allowed.
    let site = uri
        .authority()
        .and_then(|authority| authority.as_str().rsplit('@').next())
        .unwrap_or_default();
    request
        .headers_mut()
        .insert(header::HOST, site.parse().map_err(io::Error::other)?);
    let path = uri.path_and_query().map_or("/", |path| path.as_str());
    let target = if is_proxy {
        format!("http://{site}{path}")
    } else {
        path.to_owned()
    };
    *request.uri_mut() = target.parse().map_err(io::Error::other)?;
    let handshake = hyper::client::conn::http1::handshake(TokioIo::new(server));
    let (mut sender, connection) = handshake.await.map_err(io::Error::other)?;
    state.spawn(connection);
    let mut response = sender
        .send_request(request)
        .await
        .map_err(io::Error::other)?;
    strip_hop_by_hop(response.headers_mut());
    Ok(response.map(|body| body.map_err(io::Error::other).boxed_unsync()))
}
