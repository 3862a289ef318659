//! A model provider on loopback that answers from a script, and keeps its own account of what it billed.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{HeaderMap, Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

use crate::reply::{Fault, Reply, Tokens};
use crate::strict::{Limits, refusal};
use crate::wire::{Answer, Events, Wire};

type Body = UnsyncBoxBody<Bytes, io::Error>;
type Script = dyn Fn(usize, &Call) -> Reply + Send + Sync;

/// A request that reached the provider.
#[derive(Debug, Clone)]
pub struct Call {
    pub path: String,
    pub headers: HeaderMap,
    pub body: Value,
    pub billed: Tokens,
}

impl Call {
    /// Whether the request has `text` in it anywhere.
    pub fn mentions(&self, text: &str) -> bool {
        let escaped = json!(text).to_string();
        self.body
            .to_string()
            .contains(&escaped[1..escaped.len() - 1])
    }

    /// The first line of the task in reeve's prompt.
    pub fn task(&self) -> String {
        let body = self.body.to_string();
        body.split_once("# Task\\n\\n")
            .and_then(|(_, rest)| rest.split("\\n").next())
            .unwrap_or_default()
            .to_owned()
    }

    /// What an Anthropic model was last told, unless that is a tool's result.
    pub fn prompt(&self) -> Option<String> {
        let content = &self.body["messages"].as_array()?.last()?["content"];
        let Some(blocks) = content.as_array() else {
            return content.as_str().map(str::to_owned);
        };
        let texts: Vec<&str> = blocks
            .iter()
            .filter_map(|block| block["text"].as_str())
            .collect();
        (!texts.is_empty()).then(|| texts.join("\n"))
    }

    /// Whether it is the least request, by which reeve asks whether a provider is back.
    pub fn is_probe(&self) -> bool {
        self.mentions("Say OK.")
    }

    /// How many of its own answers an Anthropic model is sent back.
    pub fn turn(&self) -> usize {
        self.body["messages"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|message| message["role"] == "assistant")
            .count()
    }

    /// How many answers an Anthropic model has given since its latest prompt.
    pub fn step(&self) -> usize {
        let is_prompt = |message: &Value| {
            let content = &message["content"];
            message["role"] == "user"
                && (content.is_string()
                    || content
                        .as_array()
                        .into_iter()
                        .flatten()
                        .any(|block| block["type"] == "text"))
        };
        let newest_first = self.body["messages"].as_array().into_iter().flatten().rev();
        newest_first
            .take_while(|message| !is_prompt(message))
            .filter(|message| message["role"] == "assistant")
            .count()
    }
}

pub struct Model {
    pub url: String,
    state: Arc<State>,
    _runtime: Runtime,
}

struct State {
    script: Box<Script>,
    limits: Mutex<Limits>,
    calls: Mutex<Vec<Call>>,
    /// Each answer that is under way holds a clone.
    in_flight: Arc<()>,
    most_in_flight: Mutex<usize>,
}

impl Model {
    /// Gives these replies in turn, and then the last for ever.
    pub fn replying<const N: usize>(replies: [Reply; N]) -> Self {
        Self::scripted(move |number, _| replies[number.min(N - 1)].clone())
    }

    /// Asks `script` for each reply, with the number of calls before it.
    pub fn scripted(script: impl Fn(usize, &Call) -> Reply + Send + Sync + 'static) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (limits, calls, in_flight, most_in_flight) = Default::default();
        let state = Arc::new(State {
            script: Box::new(script),
            limits,
            calls,
            in_flight,
            most_in_flight,
        });
        runtime.spawn(accept(listener, state.clone()));
        Self {
            url,
            state,
            _runtime: runtime,
        }
    }

    /// A request past these is refused before the script sees it.
    pub fn within(self, limits: Limits) -> Self {
        *self.state.limits.lock().unwrap() = limits;
        self
    }

    pub fn calls(&self) -> Vec<Call> {
        self.state.calls.lock().unwrap().clone()
    }

    pub fn most_in_flight(&self) -> usize {
        *self.state.most_in_flight.lock().unwrap()
    }

    /// The whole bill in micro-dollars, at these dollars for a million tokens.
    pub fn bill(&self, input: u64, output: u64) -> u64 {
        let calls = self.state.calls.lock().unwrap();
        calls
            .iter()
            .map(|call| call.billed.all_input() * input + call.billed.output * output)
            .sum()
    }
}

async fn accept(listener: TcpListener, state: Arc<State>) {
    while let Ok((stream, _)) = listener.accept().await {
        stream.set_nodelay(true).unwrap();
        let state = state.clone();
        let service = hyper::service::service_fn(move |request| answer(state.clone(), request));
        tokio::spawn(
            hyper::server::conn::http1::Builder::new()
                .serve_connection(TokioIo::new(stream), service),
        );
    }
}

async fn answer(state: Arc<State>, request: Request<Incoming>) -> io::Result<Response<Body>> {
    let (head, body) = request.into_parts();
    let bytes = body
        .collect()
        .await
        .map(|body| body.to_bytes())
        .unwrap_or_default();
    let body = serde_json::from_slice(&bytes).unwrap_or_default();
    let mut call = Call {
        path: head.uri.path().to_owned(),
        headers: head.headers,
        body,
        billed: Tokens::default(),
    };
    let Some(wire) = Wire::of(&call.path) else {
        state.calls.lock().unwrap().push(call);
        return Ok(whole(
            200,
            "application/json",
            json!({ "input_tokens": 100, "totalTokens": 100 }).to_string(),
        ));
    };
    let flight = state.in_flight.clone();
    let (reply, events) = {
        let mut most = state.most_in_flight.lock().unwrap();
        *most = (*most).max(Arc::strong_count(&flight) - 1);
        let mut calls = state.calls.lock().unwrap();
        let number = calls
            .iter()
            .filter(|call| Wire::of(&call.path).is_some())
            .count();
        let reply = match refusal(
            *state.limits.lock().unwrap(),
            wire,
            &call.body,
            bytes.len() as u64 / 4,
        ) {
            Some((status, body)) => Reply::raw(status, "application/json", &body.to_string()),
            None => (state.script)(number, &call),
        };
        let mut tokens = reply
            .tokens
            .unwrap_or(Tokens::plain(bytes.len() as u64 / 4, reply.output));
        let limit = wire
            .output_limit(&call.body)
            .filter(|limit| reply.keeps_limit && *limit < tokens.output);
        tokens.output = limit.unwrap_or(tokens.output);
        let answer = Answer {
            act: &reply.act,
            tokens,
            at_limit: limit.is_some(),
            number,
            request: &call.body,
        };
        let mut events = match &reply.beside {
            Some(act) => wire.both(
                &Answer { act, ..answer },
                &Answer {
                    number: number + 1000,
                    ..answer
                },
            ),
            None => wire.events(&answer),
        };
        if reply.thinks && wire == Wire::Anthropic {
            events = Wire::with_thinking(events, &call.body);
        }
        call.billed = match reply.fault {
            Some(Fault::Raw(..)) => Tokens::default(),
            // Only Anthropic has reported its input by then.
            Some(Fault::InStream(false)) if wire != Wire::Anthropic => Tokens::default(),
            Some(Fault::InStream(_)) => Tokens {
                output: 1,
                ..tokens
            },
            Some(Fault::HangUp) | None => tokens,
        };
        if let Some(Fault::InStream(has_output)) = reply.fault {
            events = wire.overloaded(events, has_output);
        }
        calls.push(call);
        (reply, events)
    };
    if !reply.delay.is_zero() {
        tokio::time::sleep(reply.delay).await;
    }
    match &reply.fault {
        Some(Fault::HangUp) => Err(io::ErrorKind::ConnectionAborted.into()),
        Some(Fault::Raw(status, content_type, body)) => {
            let mut response = whole(*status, content_type, body.clone());
            response.headers_mut().extend(
                reply
                    .retry_after
                    .map(|seconds| (http::header::RETRY_AFTER, seconds.into())),
            );
            Ok(response)
        }
        Some(Fault::InStream(_)) | None => Ok(streamed(wire, &reply, events, flight)),
    }
}

fn whole(status: u16, content_type: &str, body: String) -> Response<Body> {
    let body = Full::new(Bytes::from(body))
        .map_err(|never| match never {})
        .boxed_unsync();
    Response::builder()
        .status(status)
        .header("content-type", content_type)
        .body(body)
        .unwrap()
}

fn streamed(wire: Wire, reply: &Reply, events: Events, flight: Arc<()>) -> Response<Body> {
    let size = if reply.splintered { 7 } else { usize::MAX };
    let framed = |events: Vec<Value>| -> Vec<Option<Bytes>> {
        let pieces = |event| {
            wire.frame(event)
                .as_bytes()
                .chunks(size)
                .map(|piece| Some(Bytes::copy_from_slice(piece)))
                .collect::<Vec<_>>()
        };
        events.iter().flat_map(pieces).collect()
    };
    let padding = Bytes::from(wire.frame(&json!({ "type": "ping", "padding": "x".repeat(1000) })));
    let closing = if reply.cut {
        vec![None]
    } else {
        framed(events.closing)
    };
    let opening = framed(events.opening);
    let last = opening.len() + reply.padding + closing.len() - 1;
    let frames = opening
        .into_iter()
        .chain(std::iter::repeat_n(Some(padding), reply.padding))
        .chain(closing);
    let (gap, mut flight) = (reply.gap, Some(flight));
    let frames = stream::iter(frames.enumerate()).then(move |(place, frame)| {
        let flight = flight.take_if(|_| place == last);
        async move {
            // What was sent before a cut must arrive before it.
            let wait = if frame.is_none() {
                Duration::from_millis(100)
            } else {
                gap
            };
            if place > 0 && !wait.is_zero() {
                tokio::time::sleep(wait).await;
            }
            drop(flight);
            frame
                .map(Frame::data)
                .ok_or(io::ErrorKind::ConnectionAborted.into())
        }
    });
    let body = BodyExt::boxed_unsync(StreamBody::new(frames));
    Response::builder()
        .header("content-type", wire.content_type())
        .body(body)
        .unwrap()
}
