//! A conversation, kept within the model's context window.

use reeve_core::attachment::Attachment;
use reeve_core::problem::{Code, Problem};
use reeve_core::provider::Effort;
use reeve_gateway::ToolSpec;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{LoopTransport, ToolResult};

/// Text and code come to about four bytes a token. Counting three leaves room for the answer.
const BYTES_PER_TOKEN: usize = 3;

const CLEARED: &str = "[this result was cleared to make room; call the tool again if you need it]";

/// Some messages, and the results of the calls in them.
type Exchange = (Vec<Value>, Vec<ToolResult>);

#[derive(Debug, Serialize, Deserialize)]
pub struct Conversation {
    opening: Value,
    steps: Vec<Exchange>,
    /// How much of `opening` is images and PDFs, which take far fewer tokens than text of their size.
    #[serde(default)]
    media_bytes: usize,
}

impl Conversation {
    pub(super) fn new(opening: Value, media: &[Attachment]) -> Self {
        Self {
            opening,
            media_bytes: media.iter().map(|one| one.content.len() / 3 * 4).sum(),
            steps: Vec::new(),
        }
    }
}

pub struct History<'a> {
    transport: &'a dyn LoopTransport,
    opening: Value,
    steps: Vec<Exchange>,
    media_bytes: usize,
    context_tokens: u64,
    max_output_tokens: Option<u64>,
    /// The largest request that may be sent.
    most_bytes: usize,
    /// The size of the latest request.
    sent_bytes: usize,
}

impl<'a> History<'a> {
    pub fn new(
        transport: &'a dyn LoopTransport,
        Conversation {
            opening,
            steps,
            media_bytes,
        }: Conversation,
        context_tokens: u64,
        max_output_tokens: Option<u64>,
    ) -> Self {
        let most_bytes = usize::try_from(context_tokens)
            .unwrap_or(usize::MAX)
            .saturating_mul(BYTES_PER_TOKEN);
        Self {
            transport,
            opening,
            steps,
            media_bytes,
            context_tokens,
            max_output_tokens,
            most_bytes,
            sent_bytes: 0,
        }
    }

    pub fn into_conversation(self) -> Conversation {
        Conversation {
            opening: self.opening,
            steps: self.steps,
            media_bytes: self.media_bytes,
        }
    }

    pub fn has_steps(&self) -> bool {
        !self.steps.is_empty()
    }

    /// Lowers the size limit after the provider refused the latest request as too long.
    pub fn shrink(&mut self) {
        self.most_bytes = self.sent_bytes / 4 * 3;
    }

    pub fn push(&mut self, answer: Vec<Value>, results: Vec<ToolResult>) {
        self.steps.push((answer, results));
    }

    /// Adds a follow-up message. It joins the step of the answer that it responds to, so that
    /// trimming never drops one without the other.
    pub fn follow_up(&mut self, prompt: &str) {
        let message = self.transport.opening(prompt, &[]);
        match self.steps.last_mut() {
            Some((messages, results)) if results.is_empty() => messages.push(message),
            _ => self.steps.push((vec![message], Vec::new())),
        }
    }

    /// Builds the next request. To make it fit, the oldest results are cleared first, and then the
    /// oldest steps are dropped.
    pub fn request(
        &mut self,
        model: &str,
        tools: &[ToolSpec],
        effort: Option<Effort>,
        is_streaming: bool,
    ) -> Result<String, Problem> {
        loop {
            let mut messages = vec![self.opening.clone()];
            for (said, results) in &self.steps {
                messages.extend_from_slice(said);
                if !results.is_empty() {
                    messages.extend(self.transport.results(results));
                }
            }
            let mut body = self.transport.request(model, messages, tools);
            if let Some(effort) = effort {
                self.transport.set_effort(&mut body, effort);
            }
            if !is_streaming {
                body["stream"] = false.into();
            }
            // Only Anthropic's API requires a limit here. The gateway sets it for the others.
            if let (Some(limit), Some(tokens)) =
                (body.get_mut("max_tokens"), self.max_output_tokens)
            {
                *limit = tokens.into();
            }
            let body = body.to_string();
            let text_bytes = body.len().saturating_sub(self.media_bytes);
            if text_bytes <= self.most_bytes {
                self.sent_bytes = text_bytes;
                return Ok(body);
            }
            let was_shortened = self.shorten();
            if !was_shortened {
                let tokens = self
                    .context_tokens
                    .min((self.most_bytes / BYTES_PER_TOKEN) as u64);
                return Err(Problem::new(
                    Code::TooLarge,
                    format!("the task does not fit in a context of {tokens} tokens"),
                )
                .hint("shorten it, or raise `context_tokens` under the provider in config.toml"));
            }
            // A provider refuses signed reasoning once anything before it has changed.
            for message in self.steps.iter_mut().flat_map(|(answer, _)| answer) {
                self.transport.forget_reasoning(message);
            }
        }
    }

    /// Frees half of what can be freed, and returns whether there was anything. Every change
    /// invalidates the provider's cache, so a few large cuts are better than many small ones.
    fn shorten(&mut self) -> bool {
        let earlier = self.steps.len().saturating_sub(1);
        let (older, latest) = self.steps.split_at_mut(earlier);
        let is_long = |result: &&mut ToolResult| result.text.len() > 4 * CLEARED.len();
        let mut long: Vec<_> = older
            .iter_mut()
            .flat_map(|(_, results)| results)
            .filter(is_long)
            .collect();
        if !long.is_empty() {
            long.truncate(long.len().div_ceil(2));
            for result in long {
                CLEARED.clone_into(&mut result.text);
            }
            return true;
        }
        if earlier > 0 {
            self.steps.drain(..earlier.div_ceil(2));
            return true;
        }
        let longest = latest
            .iter_mut()
            .flat_map(|(_, results)| results)
            .filter(is_long)
            .max_by_key(|result| result.text.len());
        let Some(result) = longest else {
            return false;
        };
        result.text = reeve_core::text::head(&result.text, result.text.len() / 2);
        true
    }
}
