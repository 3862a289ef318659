//! Cuts a response into events as it passes, and reads the usage out of them. It holds at most one.
//!
//! Only what was read goes on to the client, so nothing can be in it that the gateway has not seen.

use std::borrow::Cow;
use std::fmt;
use std::num::NonZeroUsize;

use bytes::Bytes;
use serde_json::Value;
use sse_core::{SseDecoder, SseEvent};

use super::{Format, Seen};
use crate::prices::Tally;

/// The largest event, line or whole response that is read. A longer one is dropped.
const MAX_EVENT_BYTES: NonZeroUsize = NonZeroUsize::new(16 << 20).unwrap();

/// The events that can come before a model has done any work.
const PRELUDES: &[&str] = &["ping", "response.created", "response.queued", "response.in_progress"];

const DONE: &str = "[DONE]";

pub struct Reading {
    format: &'static dyn Format,
    framing: Framing,
    seen: Seen,
}

/// What a response showed of its cost.
#[derive(Default)]
pub struct Billed {
    /// The provider's final count, if it arrived.
    pub tally: Option<Tally>,
    pub at_limit: bool,
    /// The error that the provider gave before it began any work.
    pub rejection: Option<Value>,
}

/// One event, line or whole response.
pub struct Event {
    /// Its name, if it came as a server-sent event.
    name: Option<Cow<'static, str>>,
    /// `None` for the mark that ends a stream of Chat Completions.
    pub json: Option<Value>,
}

/// Its form on the wire.
impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let data = self.json.as_ref().map_or(DONE.to_owned(), Value::to_string);
        match self.name.as_deref() {
            None => writeln!(f, "{data}"),
            Some("message") => write!(f, "data: {data}\n\n"),
            Some(name) => write!(f, "event: {name}\ndata: {data}\n\n"),
        }
    }
}

enum Framing {
    Events(Box<SseDecoder>),
    Lines(Vec<u8>),
    Whole(Vec<u8>),
}

impl Reading {
    pub fn new(format: &'static dyn Format, content_type: &str) -> Self {
        let framing = match content_type {
            kind if kind.contains("event-stream") => Framing::Events(SseDecoder::with_limit(MAX_EVENT_BYTES).into()),
            kind if kind.contains("ndjson") => Framing::Lines(Vec::new()),
            _ => Framing::Whole(Vec::new()),
        };
        Self { format, framing, seen: Seen::default() }
    }

    /// The events that `chunk` completes.
    pub fn feed(&mut self, mut chunk: Bytes) -> Vec<Event> {
        let mut texts = Vec::new();
        match &mut self.framing {
            Framing::Events(decoder) => {
                while let Some(event) = decoder.next(&mut chunk) {
                    if let Ok(SseEvent::Message(event)) = event {
                        texts.push((Some(event.event), event.data.into_bytes()));
                    }
                }
            }
            Framing::Lines(line) => {
                for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
                    append(line, piece);
                    texts.extend(piece.ends_with(b"\n").then(|| (None, std::mem::take(line))));
                }
            }
            Framing::Whole(body) => append(body, &chunk),
        }
        texts.into_iter().filter_map(|(name, text)| self.read(name, &text)).collect()
    }

    /// The event that the end of the response completes.
    pub fn end(&mut self) -> Option<Event> {
        let (Framing::Lines(rest) | Framing::Whole(rest)) = &mut self.framing else { return None };
        let rest = std::mem::take(rest);
        self.read(None, &rest)
    }

    fn read(&mut self, name: Option<Cow<'static, str>>, text: &[u8]) -> Option<Event> {
        if text == DONE.as_bytes() {
            return Some(Event { name, json: None });
        }
        let seen = &mut self.seen;
        let Ok(event) = serde_json::from_slice::<Value>(text) else {
            seen.has_begun |= !text.trim_ascii().is_empty();
            return None;
        };
        let error = [&event["error"], &event["response"]["error"]].into_iter().find(|error| !error.is_null());
        match error.or(Some(&event).filter(|event| event["type"] == "error")) {
            Some(error) => seen.error = Some(error.clone()),
            None => seen.has_begun |= !PRELUDES.iter().any(|kind| event["type"] == *kind),
        }
        self.format.observe(&event, seen);
        Some(Event { name, json: Some(event) })
    }

    pub fn finish(mut self) -> Billed {
        self.end();
        let tally = self.format.tally(&self.seen).filter(|_| self.seen.complete);
        let rejection = self.seen.error.filter(|_| !self.seen.has_begun && tally.is_none());
        Billed { tally, at_limit: self.seen.at_limit, rejection }
    }
}

fn append(buffer: &mut Vec<u8>, piece: &[u8]) {
    if buffer.len() < MAX_EVENT_BYTES.get() {
        buffer.extend_from_slice(piece);
    }
}

#[cfg(test)]
mod tests {
    use reeve_core::provider::Provider;
    use serde_json::json;

    use super::*;
    use crate::wire::{Route, api};

    fn is_rejected(provider: Provider, path: &str, events: &[Value]) -> bool {
        let Route::Model(format) = api(provider).route(&http::Method::POST, path) else { panic!("{path}") };
        let mut reading = Reading::new(format, "text/event-stream");
        events.iter().for_each(|event| drop(reading.feed(format!("data: {event}\n\n").into())));
        reading.finish().rejection.is_some()
    }

    #[test]
    fn only_an_error_before_any_work_is_free() {
        let (start, error) =
            (json!({ "type": "message_start" }), json!({ "type": "error", "error": { "type": "overloaded_error" } }));
        let claude = |events: &[Value]| is_rejected(Provider::Claude, "/v1/messages", events);
        assert!(claude(&[json!({ "type": "ping" }), error.clone()]));
        assert!(!claude(&[start, error]) && !claude(&[]));

        let created = json!({ "type": "response.created", "response": { "error": null } });
        let failed = json!({ "type": "response.failed", "response": { "error": { "code": "rate_limit_exceeded" } } });
        let codex = |events: &[Value]| is_rejected(Provider::Codex, "/v1/responses", events);
        assert!(codex(&[created.clone(), failed.clone()]));
        assert!(
            !codex(&[created.clone(), json!({ "type": "response.output_item.added" }), failed]) && !codex(&[created])
        );
    }
}
