//! Reads the usage out of a response as it passes, holding at most one event.

use std::num::NonZeroUsize;

use bytes::Bytes;
use serde_json::Value;
use sse_core::{SseDecoder, SseEvent};

use super::{Format, Seen};
use crate::prices::Tally;

/// The largest event, line or whole response that is read. Past it, the usage counts as missing.
const MAX_EVENT_BYTES: NonZeroUsize = NonZeroUsize::new(16 << 20).unwrap();

/// The events that can come before a model has done any work.
const PRELUDES: &[&str] = &["ping", "response.created", "response.queued", "response.in_progress"];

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

    pub fn feed(&mut self, mut chunk: Bytes) {
        let Self { format, framing, seen } = self;
        match framing {
            Framing::Events(decoder) => {
                while let Some(event) = decoder.next(&mut chunk) {
                    if let Ok(SseEvent::Message(event)) = event {
                        observe(*format, event.data.as_bytes(), seen);
                    }
                }
            }
            Framing::Lines(line) => {
                for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
                    append(line, piece);
                    if piece.ends_with(b"\n") {
                        observe(*format, &std::mem::take(line), seen);
                    }
                }
            }
            Framing::Whole(body) => append(body, &chunk),
        }
    }

    pub fn finish(mut self) -> Billed {
        if let Framing::Lines(rest) | Framing::Whole(rest) = &self.framing {
            observe(self.format, rest, &mut self.seen);
        }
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

fn observe(format: &dyn Format, json: &[u8], seen: &mut Seen) {
    let Ok(event) = serde_json::from_slice::<Value>(json) else {
        seen.has_begun |= !json.trim_ascii().is_empty() && json != b"[DONE]";
        return;
    };
    let error = [&event["error"], &event["response"]["error"]].into_iter().find(|error| !error.is_null());
    match error.or(Some(&event).filter(|event| event["type"] == "error")) {
        Some(error) => seen.error = Some(error.clone()),
        None => seen.has_begun |= !PRELUDES.iter().any(|kind| event["type"] == *kind),
    }
    format.observe(&event, seen);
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
        events.iter().for_each(|event| reading.feed(format!("data: {event}\n\n").into()));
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
