//! The `http` backend: reeve's own loop of asking a model and running the tools that it calls.
//!
//! Its requests go through the same gateway as a CLI's, so one meter and one cap serve both.

mod anthropic;
mod asking;
mod chat;
mod gemini;
mod history;
mod ollama;
mod responses;

use async_trait::async_trait;
use reeve_core::allowlist::{Allowlist, OnDenial};
use reeve_core::attachment::{Attachment, AttachmentKind};
use reeve_core::problem::{Cause, Code, Problem};
use reeve_core::provider::{Effort, Provider};
use reeve_core::receipt::ToolEnforcement;
use reeve_core::text::head;
use reeve_core::transcript::Step;
use reeve_gateway::api::items;
use reeve_gateway::{DENIAL_HINT, Gateway, ToolSpec, Toolbox, as_text, cancelled, without_window};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::anthropic::message as anthropic_message;
pub use self::gemini::takes as gemini_takes;
pub use self::history::Conversation;
use self::history::History;
use crate::session::{Inbox, Memory};
use crate::{Harness, Session, ToolSet, Turn, cut_short};

const MAX_ITERATIONS: u32 = 200;

/// One provider's wire format for a conversation.
trait LoopTransport: Sync {
    /// A message from the user.
    fn opening(&self, prompt: &str, media: &[Attachment]) -> Value;

    /// Whether [`Self::opening`] can hold this image or PDF.
    fn takes(&self, _media: &Attachment) -> bool {
        true
    }

    fn request(&self, model: &str, messages: Vec<Value>, tools: &[ToolSpec]) -> Value;

    fn set_effort(&self, request: &mut Value, effort: Effort);

    /// Puts one answer together from the events of its stream.
    fn answer(&self, events: &[Value]) -> Answer;

    /// The messages that carry the results of one answer's calls.
    fn results(&self, results: &[ToolResult]) -> Vec<Value>;

    /// Whether [`Self::answer`] also reads an answer that is not streamed.
    fn can_answer_whole(&self) -> bool {
        false
    }

    /// Removes signed reasoning from an answer. Its signature is valid only while the earlier
    /// messages are unchanged.
    fn forget_reasoning(&self, _message: &mut Value) {}
}

fn transport_of(provider: Provider) -> &'static dyn LoopTransport {
    match provider {
        Provider::Claude => &anthropic::Messages,
        Provider::Codex => &responses::Responses,
        Provider::Gemini => &gemini::Gemini,
        Provider::Ollama => &ollama::Ollama,
        Provider::OpenaiCompat => &chat::Chat,
    }
}

#[derive(Debug, Default)]
struct Answer {
    text: String,
    calls: Vec<Call>,
    /// The answer as it must be sent back, thinking and signatures intact.
    messages: Vec<Value>,
    ending: Ending,
}

impl Answer {
    fn is_empty(&self) -> bool {
        self.ending == Ending::Done && self.calls.is_empty() && self.text.trim().is_empty()
    }
}

#[derive(Debug, Default, PartialEq, Eq)]
enum Ending {
    /// No event has said that the answer is over.
    #[default]
    Cut,
    Done,
    /// The provider's reason for stopping it short, such as its length.
    Short(String),
    /// The provider could not read the call that the model wrote.
    Malformed(String),
}

impl Ending {
    fn from_reason(reason: &Value, usual: &[&str]) -> Self {
        match reason.as_str() {
            None => Self::Cut,
            Some(reason) if usual.contains(&reason) => Self::Done,
            Some(reason) => Self::Short(reason.to_owned()),
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Call {
    /// Null where the provider has no ids.
    id: Value,
    name: String,
    /// An object, unless the model wrote bad JSON.
    arguments: Value,
}

impl Call {
    /// `arguments` is an object, or the text of one.
    fn new(id: &Value, name: &Value, arguments: &Value) -> Self {
        let arguments = match arguments {
            Value::String(text) if !text.trim().is_empty() => {
                serde_json::from_str(text).unwrap_or_default()
            }
            Value::Object(_) => arguments.clone(),
            _ => serde_json::json!({}),
        };
        Self {
            id: id.clone(),
            name: name.as_str().unwrap_or_default().to_owned(),
            arguments,
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
struct ToolResult {
    call: Call,
    ok: bool,
    text: String,
}

/// Adds a piece of text to the field `key`, which may not exist yet.
fn append(holder: &mut Value, key: &str, piece: &Value) {
    let Value::String(piece) = piece else { return };
    match &mut holder[key] {
        Value::String(text) => text.push_str(piece),
        field => *field = piece.clone().into(),
    }
}

/// A user's message in OpenAI's APIs: plain text, unless it has further `parts`.
fn with_parts(prompt: &str, text_type: &str, mut parts: Vec<Value>) -> Value {
    if parts.is_empty() {
        return serde_json::json!({ "role": "user", "content": prompt });
    }
    parts.push(serde_json::json!({ "type": text_type, "text": prompt }));
    serde_json::json!({ "role": "user", "content": parts })
}

fn is_image(media: &Attachment) -> bool {
    media.kind == AttachmentKind::Image
}

/// `body`, with `tools` if there are any. Several providers refuse an empty list.
fn with_tools(mut body: Value, tools: Vec<Value>) -> Value {
    if !tools.is_empty() {
        body["tools"] = tools.into();
    }
    body
}

#[derive(Debug)]
pub struct OwnLoop;

#[async_trait]
impl Harness for OwnLoop {
    async fn run(&self, mut turn: Turn<'_>, session: &mut Session) -> Result<String, Problem> {
        let Some(upstream) = turn.upstream.take() else {
            return Err(Problem::new(
                Code::ProviderUnavailable,
                format!("{} has no `base_url`", turn.provider),
            ));
        };
        turn.model = without_window(turn.model);
        let supervision = turn.supervision;
        let transport = transport_of(turn.provider);
        let (conversation, is_continued) = match session.memory.take() {
            Some(Memory::OwnLoop(earlier)) => (earlier, true),
            _ => (
                Conversation::new(transport.opening(turn.prompt, turn.media), turn.media),
                false,
            ),
        };
        session.draft.clear();
        let mut history = History::new(
            transport,
            conversation,
            upstream.endpoint.context_tokens,
            turn.max_output_tokens,
        );
        if is_continued {
            history.follow_up(turn.prompt);
        }
        supervision
            .tell(Step::Prompt {
                text: turn.prompt.to_owned(),
            })
            .await;
        let tool_set = ToolSet::for_turn(turn.activity.tools.tools(), &turn);
        let gateway = Gateway::in_process(supervision, upstream);
        let mut agent = Agent {
            turn: &turn,
            transport,
            gateway: &gateway,
            inbox: &session.inbox,
            tool_set: &tool_set,
            tools: tool_set.specs(),
            is_streaming: true,
        };
        let ended = tokio::select! {
            () = supervision.cancel.cancelled() => Err(cancelled()),
            ended = agent.converse(&mut history, &mut session.draft) => ended,
            () = tokio::time::sleep_until(supervision.deadline) => Err(gateway.timed_out()),
        };
        if history.has_steps() {
            session.memory = Some(Memory::OwnLoop(history.into_conversation()));
        }
        gateway.close().await.stop.map_or(ended, Err)
    }

    fn tool_enforcement(&self, _: &Allowlist) -> ToolEnforcement {
        ToolEnforcement::Enforced
    }

    fn name(&self) -> &str {
        "reeve"
    }

    fn takes(&self, media: &Attachment, provider: Provider, _: &Allowlist) -> bool {
        transport_of(provider).takes(media)
    }

    fn takes_effort(&self) -> bool {
        true
    }
}

struct Agent<'a> {
    turn: &'a Turn<'a>,
    transport: &'a dyn LoopTransport,
    gateway: &'a Gateway,
    inbox: &'a Inbox,
    tool_set: &'a ToolSet,
    /// The tools that the model is offered.
    tools: &'a [ToolSpec],
    is_streaming: bool,
}

impl Agent<'_> {
    async fn converse(
        &mut self,
        history: &mut History<'_>,
        draft: &mut String,
    ) -> Result<String, Problem> {
        let most = self
            .turn
            .activity
            .max_iterations
            .map_or(MAX_ITERATIONS, |most| most.get());
        let mut iteration = 0;
        while iteration < most {
            let mut delivery = self.inbox.delivery();
            if let Some(text) = delivery.prompt() {
                history.follow_up(&text);
                self.turn.supervision.tell(Step::Prompt { text }).await;
            }
            iteration += 1;
            let Answer {
                text,
                calls,
                messages,
                ending,
            } = self.ask(history).await?;
            delivery.mark_read();
            if !text.trim().is_empty() {
                self.turn
                    .supervision
                    .tell(Step::Message { text: text.clone() })
                    .await;
            }
            if text.len() > draft.len() {
                draft.clone_from(&text);
            }
            match ending {
                // The answer's calls may be incomplete, so none is run.
                Ending::Short(why) => return Err(cut_short(&why)),
                _ if calls.is_empty() => {
                    history.push(messages, Vec::new());
                    if !self.inbox.has_unread() {
                        return Ok(text);
                    }
                    // The agent finished within its limit, so the message gets a new allowance.
                    iteration = 0;
                    continue;
                }
                _ => {}
            }
            let results = self.run_calls(calls, iteration == most).await?;
            if self.turn.supervision.cancel.is_cancelled() {
                return Err(cancelled());
            }
            history.push(messages, results);
        }
        Err(Problem::new(
            Code::MaxIterations,
            format!("the agent had not finished after {most} requests"),
        )
        .hint("raise the activity's `max_iterations`, or go on with `reeve task resume`"))
    }

    /// Checks every call against the allowlist before it runs any. On the last iteration the calls
    /// are checked but not run.
    async fn run_calls(&self, calls: Vec<Call>, is_last: bool) -> Result<Vec<ToolResult>, Problem> {
        let mut checked = Vec::new();
        for call in calls {
            let tool = match self.tool_set.find(&call.name) {
                Some(spec) => Ok(spec.name.clone()),
                None if !self.tool_set.is_garbled(&call.name) => {
                    let refusal = self.tool_set.refuse(&call.name).await;
                    if self.turn.activity.on_denial == OnDenial::Terminate {
                        return Err(refusal.hint(DENIAL_HINT));
                    }
                    Err(refusal)
                }
                None => {
                    let names: Vec<String> = self.tools.iter().map(ToolSpec::wire_name).collect();
                    let message = format!(
                        "there is no tool `{}`; these are: {}",
                        head(&call.name, 100),
                        names.join(", ")
                    );
                    Err(Problem::new(Code::NotFound, message))
                }
            };
            checked.push((call, tool));
        }
        if is_last {
            return Ok(Vec::new());
        }
        let mut results = Vec::new();
        for (call, tool) in checked {
            let result = match tool {
                Ok(tool) if call.arguments.is_object() => {
                    self.tool_set.call(&tool, call.arguments.clone()).await
                }
                Ok(_) => Err(Problem::new(
                    Code::InvalidInput,
                    "the arguments are not a JSON object",
                )),
                Err(refusal) => Err(refusal),
            };
            let result = match result {
                Err(problem) if problem.cause == Some(Cause::ResourceLimit) => return Err(problem),
                result => result,
            };
            let (ok, text) = as_text(result);
            self.turn
                .supervision
                .tell(Step::ToolResult {
                    ok,
                    output: head(&text, 16 << 10),
                })
                .await;
            results.push(ToolResult { call, ok, text });
        }
        Ok(results)
    }
}
