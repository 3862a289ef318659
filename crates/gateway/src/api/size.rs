//! An upper bound on the input tokens that a request can be billed for.
//!
//! No token is shorter than a byte, but counting bytes alone would overestimate a long conversation
//! about four times. So the parts that the provider has already counted use its count, and only new
//! parts are counted in bytes.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reeve_core::attachment::Attachment;
use reeve_core::audit::sha256;
use serde_json::{Map, Value};

/// An allowance for the provider's own preamble, such as its explanation of tools.
const PREAMBLE_TOKENS: u64 = 512;

/// An image is billed by its pixels, not its bytes. Providers scale an image down to fewer tokens
/// than this.
const IMAGE_TOKENS: u64 = 16_000;

/// A PDF is billed for a picture of each page and for its text. At Anthropic, the dearest, that is up to
/// 4,784 tokens for the picture and usually 1,500 to 3,000 for the text.
const PAGE_TOKENS: u64 = 8000;

/// The keys that lead from a message to an image or a PDF. Under any other key, a value that looks
/// like one is billed as text.
const MEDIA_HOLDERS: &[&str] = &[
    "content",
    "source",
    "output",
    "parts",
    "functionResponse",
    "inlineData",
    "image_url",
];

/// The most bytes in a cache marker. A marker moves from message to message, so it is left out of a
/// message's fingerprint.
const MARKER_BYTES: u64 = 64;

/// How many conversations of one run are tracked.
const REMEMBERED: usize = 16;

/// A request, cut into its messages, tools and other fields.
#[derive(Debug, Default)]
pub struct RequestParts {
    model: String,
    /// The total bytes of the parts, by fingerprint.
    parts: HashMap<u64, u64>,
    pub asks_hour_cache: bool,
    /// Whether it has images, sound, video or documents in it.
    pub has_media: bool,
    pdf_pages: PdfPages,
}

/// The latest request of each conversation, with the input tokens that were reported for it.
#[derive(Debug, Default)]
pub struct Conversations {
    /// Randomly keyed, so that an agent cannot craft two parts with the same fingerprint.
    fingerprints: RandomState,
    known: VecDeque<(RequestParts, u64)>,
    pdf_pages: PdfPages,
}

/// The pages of each attached PDF, by its SHA-256. The gateway parses no file that an agent sends.
type PdfPages = Arc<HashMap<String, u64>>;

impl Conversations {
    pub fn with_attachments(attachments: &[Attachment]) -> Self {
        let pages = |one: &Attachment| Some((one.sha256.clone(), one.pages?));
        Self {
            pdf_pages: Arc::new(attachments.iter().filter_map(pages).collect()),
            ..Self::default()
        }
    }

    pub fn outline(&self, model: &str, body: &Value) -> RequestParts {
        let mut outline = RequestParts {
            model: model.to_owned(),
            pdf_pages: self.pdf_pages.clone(),
            ..RequestParts::default()
        };
        for (key, field) in body.as_object().into_iter().flatten() {
            for part in field
                .as_array()
                .map_or(std::slice::from_ref(field), Vec::as_slice)
            {
                let mut hasher = self.fingerprints.build_hasher();
                let in_messages =
                    field.is_array() && ["messages", "input", "contents"].contains(&key.as_str());
                let bytes = weigh_text(key, &mut hasher)
                    + 2
                    + outline.weigh(part, in_messages, &mut hasher);
                outline.asks_hour_cache |= key == "cache_control" && part["ttl"] == "1h";
                *outline.parts.entry(hasher.finish()).or_default() += bytes;
            }
        }
        outline
    }

    pub fn most_tokens(&self, request: &RequestParts) -> u64 {
        let afresh = request.bytes() + PREAMBLE_TOKENS;
        let Some((index, shared)) = self.closest(request) else {
            return afresh;
        };
        let (earlier, reported) = &self.known[index];
        let incremental = reported.saturating_add(request.bytes() - shared);
        // A conversation that was compacted has lost most of what was counted.
        if shared * 2 >= earlier.bytes() {
            incremental
        } else {
            incremental.min(afresh)
        }
    }

    pub fn remember(&mut self, request: RequestParts, reported: u64) {
        // A request that repeats nine tenths of an earlier one continues it, and replaces it here.
        if let Some((index, shared)) = self.closest(&request)
            && shared * 10 >= self.known[index].0.bytes() * 9
        {
            self.known.remove(index);
        }
        self.known.truncate(REMEMBERED - 1);
        self.known.push_front((request, reported));
    }

    /// The index of the known request that shares most with this one, and the bytes they share.
    fn closest(&self, request: &RequestParts) -> Option<(usize, u64)> {
        let shared = |earlier: &RequestParts| -> u64 {
            request
                .parts
                .iter()
                .filter_map(|(part, bytes)| Some(earlier.parts.get(part)?.min(bytes)))
                .sum()
        };
        let same_model = self
            .known
            .iter()
            .enumerate()
            .filter(|(_, (earlier, _))| earlier.model == request.model);
        same_model
            .map(|(index, (earlier, _))| (index, shared(earlier)))
            .rev()
            .max_by_key(|(_, shared)| *shared)
    }
}

impl RequestParts {
    pub fn bytes(&self) -> u64 {
        self.parts.values().sum()
    }

    /// The size of `value` as JSON, in bytes. Also feeds `value` to `hasher`.
    fn weigh(&mut self, value: &Value, may_be_media: bool, hasher: &mut impl Hasher) -> u64 {
        match value {
            Value::String(text) => weigh_text(text, hasher),
            Value::Array(items) => {
                items.len().hash(hasher);
                2 + items
                    .iter()
                    .map(|item| 1 + self.weigh(item, may_be_media, hasher))
                    .sum::<u64>()
            }
            Value::Object(fields) => {
                let bytes: u64 = fields
                    .iter()
                    .map(|(key, field)| self.weigh_field(fields, key, field, may_be_media, hasher))
                    .sum();
                '}'.hash(hasher);
                2 + bytes
            }
            scalar => weigh_text(&scalar.to_string(), hasher),
        }
    }

    fn weigh_field(
        &mut self,
        of: &Map<String, Value>,
        key: &str,
        field: &Value,
        may_be_media: bool,
        hasher: &mut impl Hasher,
    ) -> u64 {
        if key == "cache_control" {
            self.asks_hour_cache |= field["ttl"] == "1h";
            if field.to_string().len() as u64 <= MARKER_BYTES {
                return key.len() as u64 + MARKER_BYTES;
            }
        }
        let bytes = weigh_text(key, hasher)
            + 2
            + self.weigh(field, may_be_media && MEDIA_HOLDERS.contains(&key), hasher);
        let media_type = match (key, field.as_str()) {
            ("data", Some(_)) => ["media_type", "mimeType", "mime_type", "format"]
                .iter()
                .find_map(|key| of.get(*key)?.as_str()),
            ("image_url" | "url" | "file_data", Some(url)) => url.strip_prefix("data:"),
            _ => None,
        };
        self.has_media |= media_type.is_some();
        match media_type.filter(|_| may_be_media) {
            Some(kind) if kind.starts_with("image/") => IMAGE_TOKENS,
            Some(kind) if kind.starts_with("application/pdf") => self
                .pages_in(field)
                .map_or(bytes, |pages| pages.saturating_mul(PAGE_TOKENS)),
            _ => bytes,
        }
    }

    /// The pages of the attachment that `field` holds in base64, bare or as a data URL.
    fn pages_in(&self, field: &Value) -> Option<u64> {
        let text = field.as_str().filter(|_| !self.pdf_pages.is_empty())?;
        let encoded = text
            .strip_prefix("data:application/pdf;base64,")
            .unwrap_or(text);
        self.pdf_pages
            .get(&sha256(STANDARD.decode(encoded).ok()?))
            .copied()
    }
}

fn weigh_text(text: &str, hasher: &mut impl Hasher) -> u64 {
    text.hash(hasher);
    // Summing `u8`s in chunks that cannot overflow lets this compile to vector instructions.
    let is_escaped = |byte: &u8| u8::from((*byte < b' ') | (*byte == b'"') | (*byte == b'\\'));
    let escaped: usize = text
        .as_bytes()
        .chunks(255)
        .map(|run| usize::from(run.iter().map(is_escaped).sum::<u8>()))
        .sum();
    (text.len() + escaped + 2) as u64
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn most(conversations: &Conversations, model: &str, messages: Value) -> u64 {
        conversations.most_tokens(&conversations.outline(model, &json!({ "messages": messages })))
    }

    #[test]
    fn what_was_counted_is_taken_at_its_count_and_the_rest_in_bytes() {
        let (long, reply) = ("x".repeat(40_000), "y".repeat(1000));
        let mut seen = Conversations::default();
        let first =
            json!({ "messages": [{ "text": long, "cache_control": { "type": "ephemeral" } }] });
        assert!(seen.most_tokens(&seen.outline("m", &first)) > first.to_string().len() as u64);
        seen.remember(seen.outline("m", &first), 10_000);
        seen.remember(
            seen.outline("m", &json!({ "messages": ["a side call"] })),
            5,
        );

        assert!((11_000..11_100).contains(&most(&seen, "m", json!([{ "text": long }, reply]))));
        assert!(most(&seen, "m", json!([{ "text": long }, { "text": long }])) > 49_000);
        assert!(most(&seen, "another", json!([{ "text": long }])) > 40_000);
        assert!(most(&seen, "m", json!([reply])) < 2000);
    }

    #[test]
    fn an_image_counts_as_an_image_only_where_one_can_be() {
        let image = |bytes| json!({ "type": "image", "source": { "media_type": "image/png", "data": "A".repeat(bytes) } });
        let most = |block| {
            most(
                &Conversations::default(),
                "m",
                json!([{ "content": [block] }]),
            )
        };
        assert_eq!(most(image(10)), most(image(1_000_000)));
        assert!(most(image(10)) > IMAGE_TOKENS);
        assert!(most(json!({ "type": "tool_use", "input": image(1_000_000) })) > 1_000_000);
    }
}
