//! `reeve serve` on a free port, and a client that sends exactly the headers that it is given.

use std::io::{BufRead, BufReader};

use bytes::Bytes;
use http::{HeaderMap, Request};
use http_body_util::{BodyExt, Full};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::net::TcpStream;

use crate::{Running, World};

pub struct Server {
    pub process: Running,
    pub url: String,
    pub token: String,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Server {
    pub fn start(world: &World, flags: &[&str]) -> Self {
        let (mut process, mut line) = (
            world.spawn(&[&["serve", "--port", "0"], flags].concat()),
            String::new(),
        );
        BufReader::new(process.stdout())
            .read_line(&mut line)
            .unwrap();
        let printed: Value = serde_json::from_str(&line).unwrap();
        let field = |name| {
            printed[name]
                .as_str()
                .unwrap_or_else(|| panic!("{line}"))
                .to_owned()
        };
        Self {
            process,
            url: field("url"),
            token: field("token"),
        }
    }

    /// `line` is a method and a path. The Host is the server's own unless one is given.
    pub fn send(&self, line: &str, headers: &[(&str, &str)], body: &str) -> Answer {
        send(&self.url, line, headers, body)
    }

    pub fn send_as(&self, token: &str, line: &str, body: &str) -> Answer {
        self.send(
            line,
            &[
                ("authorization", &format!("Bearer {token}")),
                ("content-type", "application/json"),
            ],
            body,
        )
    }

    /// `route` is below `/api/v1/`, as it is for [`Server::post`].
    #[track_caller]
    pub fn get(&self, route: &str) -> Value {
        self.send_as(&self.token, &format!("GET /api/v1/{route}"), "")
            .ok()
    }

    #[track_caller]
    pub fn post(&self, route: &str, body: Value) -> Value {
        self.send_as(
            &self.token,
            &format!("POST /api/v1/{route}"),
            &body.to_string(),
        )
        .ok()
    }

    /// The result of one request to its MCP endpoint.
    #[track_caller]
    pub fn mcp(&self, method: &str, params: Value) -> Value {
        let bearer = format!("Bearer {}", self.token);
        let headers = [
            ("authorization", bearer.as_str()),
            ("content-type", "application/json"),
            ("accept", "application/json, text/event-stream"),
        ];
        let request =
            serde_json::json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        self.send("POST /mcp", &headers, &request.to_string())
            .json()["result"]
            .take()
    }
}

pub(crate) fn send(url: &str, line: &str, headers: &[(&str, &str)], body: &str) -> Answer {
    let ((method, path), address) = (
        line.split_once(' ').unwrap(),
        url.trim_start_matches("http://"),
    );
    let mut request = Request::builder().method(method).uri(path);
    for (name, value) in headers {
        request = request.header(*name, value.as_bytes());
    }
    let mut request = request
        .body(Full::new(Bytes::from(body.to_owned())))
        .unwrap();
    request
        .headers_mut()
        .entry("host")
        .or_insert(address.parse().unwrap());
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap()
        .block_on(async {
            let stream = TokioIo::new(TcpStream::connect(address).await.unwrap());
            let (mut sender, connection) =
                hyper::client::conn::http1::handshake(stream).await.unwrap();
            tokio::spawn(connection);
            let (head, body) = sender.send_request(request).await.unwrap().into_parts();
            let text =
                String::from_utf8_lossy(&body.collect().await.unwrap().to_bytes()).into_owned();
            Answer {
                status: head.status.as_u16(),
                headers: head.headers,
                text,
            }
        })
}

impl Answer {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    #[track_caller]
    pub fn ok(&self) -> Value {
        assert!(self.status < 300, "{self:?}");
        self.json()
    }
}
