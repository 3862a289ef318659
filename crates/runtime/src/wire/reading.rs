//! Reads the usage out of a response as it passes, holding at most one event.

use std::num::NonZeroUsize;

use bytes::Bytes;
use sse_core::{SseDecoder, SseEvent};

use super::{Format, Seen};
use crate::prices::Tally;

/// The largest event, line or whole response that is read. Past it, the usage counts as missing.
const MAX_EVENT_BYTES: NonZeroUsize = NonZeroUsize::new(16 << 20).unwrap();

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
        Billed { tally: self.format.tally(&self.seen).filter(|_| self.seen.complete), at_limit: self.seen.at_limit }
    }
}

fn append(buffer: &mut Vec<u8>, piece: &[u8]) {
    if buffer.len() < MAX_EVENT_BYTES.get() {
        buffer.extend_from_slice(piece);
    }
}

fn observe(format: &dyn Format, json: &[u8], seen: &mut Seen) {
    if let Ok(event) = serde_json::from_slice(json) {
        format.observe(&event, seen);
    }
}
