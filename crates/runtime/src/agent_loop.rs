//! The `http` backend: reeve's own loop of asking a model and running the tools that it calls.
//!
//! Its requests go through the same gateway as a CLI's, so one meter and one cap serve both.

mod anthropic;
mod chat;
mod gemini;
mod history;
mod ollama;
mod responses;

use std::time::Duration;

use http::{Method, Request, header};
use http_body_util::{BodyExt, Full};
use reeve_core::allowlist::OnDenial;
use reeve_core::problem::{Code, Problem};
use reeve_core::provider::Provider;
use reeve_core::text::head;
use reeve_core::transcript::Step;
use serde_json::Value;

use self::history::History;
use crate::command::cancelled;
use crate::gateway::upstream::retry_after;
use crate::gateway::{Gateway, Upstream};
use crate::providers::items;
use crate::tools::{Kit, ToolSpec, Toolbox, as_text};
use crate::wire::{self, Reading, Route};
use crate::{Supervision, Turn};

const MAX_ITERATIONS: u32 = 200;
const RETRIES: u32 = 4;
/// A provider that asks for a longer wait ends the run as busy.
const LONGEST_WAIT: Duration = Duration::from_secs(120);

/// One provider's way to hold a conversation.
trait LoopTransport: Sync {
    fn path(&self, model: &str) -> String;

    /// A message from the user.
    fn opening(&self, prompt: &str) -> Value {
        serde_json::json!({ "role": "user", "content": prompt })
    }

    fn request(&self, model: &str, messages: Vec<Value>, tools: &[ToolSpec]) -> Value;

    /// Puts one answer together from the events of its stream.
    fn answer(&self, events: &[Value]) -> Answer;

    /// The messages that carry the results of one answer's calls.
    fn results(&self, results: &[ToolResult]) -> Vec<Value>;
}

#[derive(Debug, Default)]
struct Answer {
    text: String,
    calls: Vec<Call>,
    /// The answer as it must be sent back, thinking and signatures intact.
    messages: Vec<Value>,
    ending: Ending,
}

#[derive(Debug, Default, PartialEq, Eq)]
enum Ending {
    /// The stream ended before the answer did.
    #[default]
    Cut,
    Done,
    /// The provider's reason for stopping it short, such as its length.
    Short(String),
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

#[derive(Debug, Clone)]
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
            Value::String(text) if !text.trim().is_empty() => serde_json::from_str(text).unwrap_or_default(),
            Value::Object(_) => arguments.clone(),
            _ => serde_json::json!({}),
        };
        Self { id: id.clone(), name: name.as_str().unwrap_or_default().to_owned(), arguments }
    }
}

#[derive(Debug)]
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

/// `body`, with `tools` if there are any. Several providers refuse an empty list.
fn with_tools(mut body: Value, tools: Vec<Value>) -> Value {
    if !tools.is_empty() {
        body["tools"] = tools.into();
    }
    body
}

pub(crate) async fn run(
    turn: Turn<'_>,
    upstream: Upstream,
    supervision: &Supervision,
    draft: &mut String,
) -> Result<String, Problem> {
    let transport: &dyn LoopTransport = match turn.provider {
        Provider::Claude => &anthropic::Messages,
        Provider::Codex => &responses::Responses,
        Provider::Gemini => &gemini::Gemini,
        Provider::Ollama => &ollama::Ollama,
        Provider::OpenaiCompat => &chat::Chat,
    };
    supervision.tell(Step::Prompt { text: turn.prompt.to_owned() }).await;
    let kit = Kit::new(turn.activity.tools.tools(), turn.plan.clone(), turn.toolbox.clone(), supervision.clone());
    let gateway = Gateway::within(supervision, upstream);
    let mut agent = Agent { turn: &turn, transport, gateway: &gateway, kit: &kit, tools: kit.specs(), supervision };
    let ended = tokio::select! {
        ended = agent.converse(draft) => ended,
        () = supervision.cancel.cancelled() => Err(cancelled()),
        () = tokio::time::sleep_until(supervision.deadline) => Err(crate::agent::timed_out()),
    };
    gateway.close().await.0.map_or(ended, Err)
}

struct Agent<'a> {
    turn: &'a Turn<'a>,
    transport: &'a dyn LoopTransport,
    gateway: &'a Gateway,
    kit: &'a Kit,
    /// Those that the model is offered.
    tools: &'a [ToolSpec],
    supervision: &'a Supervision,
}

/// A request that failed, and how long the provider asks to be left alone if it may be tried again.
struct Setback(Problem, Option<Duration>);

impl Agent<'_> {
    async fn converse(&mut self, draft: &mut String) -> Result<String, Problem> {
        let most = self.turn.activity.max_iterations.map_or(MAX_ITERATIONS, |most| most.get());
        let mut history = History::new(self.transport, self.turn.prompt);
        for iteration in 1..=most {
            let Answer { text, calls, messages, ending } = self.ask(&mut history).await?;
            if !text.trim().is_empty() {
                self.supervision.tell(Step::Message { text: text.clone() }).await;
            }
            if text.len() > draft.len() {
                draft.clone_from(&text);
            }
            match ending {
                // Its calls may be half written, so none is run.
                Ending::Short(why) => {
                    return Err(Problem::new(
                        Code::AgentFailed,
                        format!("the model's answer was stopped short: {why}"),
                    ));
                }
                _ if calls.is_empty() => return Ok(text),
                _ => {}
            }
            let results = self.run_calls(calls, iteration == most).await?;
            history.push(messages, results);
        }
        Err(Problem::new(Code::MaxIterations, format!("the agent had not finished after {most} requests"))
            .hint("raise the activity's `max_iterations`, or go on with `reeve task resume`"))
    }

    /// All are held against the allowlist before any is run. After the last request none is.
    async fn run_calls(&self, calls: Vec<Call>, is_last: bool) -> Result<Vec<ToolResult>, Problem> {
        let mut checked = Vec::new();
        for call in calls {
            let tool = match self.kit.find(&call.name) {
                Some(spec) => Ok(spec.name.clone()),
                None => Err(self.kit.refuse(&call.name).await),
            };
            if let (Err(refusal), OnDenial::Terminate) = (&tool, self.turn.activity.on_denial) {
                return Err(refusal.clone().hint(crate::gateway::DENIAL_HINT));
            }
            checked.push((call, tool));
        }
        let mut results = Vec::new();
        for (call, tool) in checked.into_iter().filter(|_| !is_last) {
            let (ok, text) = as_text(match tool {
                Ok(tool) if call.arguments.is_object() => self.kit.call(&tool, call.arguments.clone()).await,
                Ok(_) => Err(Problem::new(Code::InvalidInput, "the arguments are not a JSON object")),
                Err(refusal) => Err(refusal),
            });
            self.supervision.tell(Step::ToolResult { ok, output: head(&text, 16 << 10) }).await;
            results.push(ToolResult { call, ok, text });
        }
        Ok(results)
    }

    async fn ask(&mut self, history: &mut History<'_>) -> Result<Answer, Problem> {
        let mut failures = 0;
        loop {
            let body = history.request(self.turn.model, self.tools, self.turn.context_tokens)?;
            let Setback(problem, wait) = match self.send(body).await {
                Ok(answer) => return Ok(answer),
                Err(setback) => setback,
            };
            if !self.tools.is_empty() && problem.message.contains("does not support tools") {
                self.supervision
                    .tell(Step::Notice { text: "the model cannot call tools, so it works without".to_owned() })
                    .await;
                self.tools = &[];
                continue;
            }
            let wait = wait.unwrap_or(Duration::from_millis(500 << failures));
            if problem.code != Code::ProviderBusy || failures == RETRIES || wait > LONGEST_WAIT {
                return Err(problem);
            }
            self.supervision
                .tell(Step::Notice { text: format!("{}; trying again in {wait:?}", problem.message) })
                .await;
            tokio::time::sleep(wait).await;
            failures += 1;
        }
    }

    async fn send(&self, body: String) -> Result<Answer, Setback> {
        let (provider, target) = (self.turn.provider, self.transport.path(self.turn.model));
        let unfit = || {
            Setback(Problem::new(Code::InvalidInput, format!("{provider} has no model `{}`", self.turn.model)), None)
        };
        let mut request = Request::post(target).header(header::CONTENT_TYPE, "application/json");
        if provider == Provider::Claude {
            request = request.header("anthropic-version", "2023-06-01");
        }
        let request = request.body(Full::from(body)).map_err(|_| unfit())?;
        let Route::Model(format) = wire::api(provider).route(&Method::POST, request.uri().path()) else {
            return Err(unfit());
        };

        let exchange = async {
            let (head, mut body) = self.gateway.relay(request).await.into_parts();
            let content_type = head.headers.get(header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
            let (mut reading, mut events) = (Reading::new(format, content_type.unwrap_or_default()), Vec::new());
            while let Some(Ok(frame)) = body.frame().await {
                events.extend(reading.feed(frame.into_data().unwrap_or_default()));
            }
            let events: Vec<Value> = events.into_iter().chain(reading.end()).filter_map(|event| event.json).collect();
            (head, self.transport.answer(&events))
        };
        let (head, answer) = tokio::select! {
            exchanged = exchange => exchanged,
            stalled = self.gateway.stalled(self.turn.stall) => return Err(Setback(stalled, None)),
        };
        if head.status.is_success() && answer.ending != Ending::Cut {
            return Ok(answer);
        }
        let code = if head.status.is_success() { Code::ProviderBusy } else { Code::ProviderError };
        let unexplained = Problem::new(code, format!("{provider} gave no whole answer (status {})", head.status));
        Err(Setback(self.gateway.explanation().await.unwrap_or(unexplained), retry_after(&head.headers)))
    }
}
