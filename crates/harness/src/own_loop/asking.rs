//! Gets one usable answer from the model. The gateway handles the provider's failures. This module
//! handles the model's, such as an empty answer.

use http::header;
use http_body_util::{BodyExt, Full};
use reeve_core::problem::{Code, Problem};
use reeve_core::transcript::Step;
use reeve_gateway::api::{Event, ResponseReader, model_request};
use reeve_gateway::{Flaw, LastFailure};
use serde_json::Value;

use super::history::History;
use super::{Agent, Answer, Ending};

/// How many malformed or empty answers in a row a model may give.
const MAX_BAD_ANSWERS: u32 = 3;

impl Agent<'_> {
    pub(super) async fn ask(&mut self, history: &mut History<'_>) -> Result<Answer, Problem> {
        let mut bad_answers = 0;
        loop {
            let body = history.request(
                self.turn.model,
                self.tools,
                self.turn.effort,
                self.is_streaming,
            )?;
            let fault = match self.send(body).await? {
                // After tool calls a model may have nothing to add, so an empty answer is accepted
                // on a retry.
                Ok(answer) if answer.is_empty() && (bad_answers == 0 || !history.has_steps()) => {
                    "the model's answer was empty".to_owned()
                }
                Ok(Answer {
                    ending: Ending::Malformed(reason),
                    ..
                }) => {
                    format!("the model's call was malformed: {reason}")
                }
                Ok(answer) => return Ok(answer),
                Err(LastFailure {
                    flaw: Some(Flaw::MalformedCall),
                    problem,
                }) => problem.message,
                Err(LastFailure {
                    flaw: Some(Flaw::Tools),
                    ..
                }) if !self.tools.is_empty() => {
                    self.notice("the model cannot call tools, so it works without".to_owned())
                        .await;
                    self.tools = &[];
                    continue;
                }
                Err(LastFailure {
                    flaw: Some(Flaw::Overflow),
                    problem,
                }) if history.has_steps() => {
                    self.notice(format!(
                        "{}; trying again with less of the conversation",
                        problem.message
                    ))
                    .await;
                    history.shrink();
                    continue;
                }
                // The next request waits in the gateway, which also knows when to give up.
                Err(LastFailure { problem, .. }) if problem.outage().is_some() => continue,
                Err(LastFailure { problem, .. }) => return Err(problem),
            };
            bad_answers += 1;
            if bad_answers == MAX_BAD_ANSWERS {
                return Err(Problem::new(
                    Code::AgentFailed,
                    format!("{fault}, {bad_answers} times in a row"),
                ));
            }
            self.notice(format!("{fault}; asking again")).await;
        }
    }

    async fn notice(&self, text: String) {
        self.turn.supervision.tell(Step::Notice { text }).await;
    }

    /// The outer error ends the run.
    async fn send(&mut self, body: String) -> Result<Result<Answer, LastFailure>, Problem> {
        let (format, request) =
            model_request(self.turn.provider, self.turn.model, Full::from(body))?;
        let exchange = async {
            let (head, mut body) = self.gateway.relay(request).await.into_parts();
            let content_type = head
                .headers
                .get(header::CONTENT_TYPE)
                .and_then(|kind| kind.to_str().ok());
            let mut reading = ResponseReader::new(format, content_type.unwrap_or_default());
            let mut events = Vec::new();
            while let Some(Ok(frame)) = body.frame().await {
                events.extend(reading.feed(frame.into_data().unwrap_or_default()));
            }
            let events: Vec<Value> = events
                .into_iter()
                .chain(reading.end())
                .filter_map(Event::into_json)
                .collect();
            (head.status, events, reading.finish())
        };
        let (status, events, billed) = tokio::select! {
            exchanged = exchange => exchanged,
            stalled = self.gateway.stalled(self.turn.stall) => return Err(stalled),
        };
        if let Some(trouble) = self.gateway.explanation().await? {
            return Ok(Err(trouble));
        }
        if !status.is_success() {
            return Err(Problem::new(
                Code::ProviderError,
                format!("{} gave no answer (status {status})", self.turn.provider),
            ));
        }
        // A request with no usage is booked at its worst case. An unstreamed answer always includes
        // usage, so stop streaming.
        if billed.tally.is_none() && self.transport.can_answer_whole() {
            self.is_streaming = false;
        }
        let mut answer = self.transport.answer(&events);
        // The gateway saw the stream end properly, so the server merely omitted the finish reason.
        if answer.ending == Ending::Cut {
            answer.ending = Ending::Done;
        }
        Ok(Ok(answer))
    }
}
