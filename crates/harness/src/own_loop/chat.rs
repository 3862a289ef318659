//! Chat Completions, as OpenAI-compatible servers speak it. Each departs from OpenAI's shapes in
//! its own ways.

use reeve_core::attachment::Attachment;
use reeve_core::provider::Effort;
use reeve_gateway::ToolSpec;
use serde_json::{Value, json};

use super::{
    Answer, Call, Ending, LoopTransport, ToolResult, append, is_image, items, with_parts,
    with_tools,
};

pub struct Chat;

/// Reasoning goes back under the name that it came with, as a server may refuse the other.
const REASONING_KEYS: [&str; 2] = ["reasoning_content", "reasoning"];
const DETAILS: &str = "reasoning_details";

pub fn function(spec: &ToolSpec) -> Value {
    json!({ "type": "function", "function": { "name": spec.wire_name(), "description": spec.description, "parameters": spec.input_schema } })
}

impl LoopTransport for Chat {
    fn opening(&self, prompt: &str, media: &[Attachment]) -> Value {
        let part = |one: &Attachment| json!({ "type": "image_url", "image_url": { "url": one.data_url() } });
        with_parts(prompt, "text", media.iter().map(part).collect())
    }

    /// Few such servers read a PDF, and some drop it in silence.
    fn takes(&self, media: &Attachment) -> bool {
        is_image(media)
    }

    fn request(&self, model: &str, messages: Vec<Value>, tools: &[ToolSpec]) -> Value {
        with_tools(
            json!({ "model": model, "stream": true, "messages": messages }),
            tools.iter().map(function).collect(),
        )
    }

    fn can_answer_whole(&self) -> bool {
        true
    }

    fn set_effort(&self, request: &mut Value, effort: Effort) {
        request["reasoning_effort"] = effort.as_str().into();
    }

    fn answer(&self, events: &[Value]) -> Answer {
        let mut draft = Draft {
            message: json!({ "role": "assistant" }),
            ..Draft::default()
        };
        let mut ending = Ending::Cut;
        for choice in events.iter().map(|event| &event["choices"][0]) {
            // A server that does not stream sends the whole message.
            draft.add(choice.get("delta").unwrap_or(&choice["message"]));
            if choice["finish_reason"]
                .as_str()
                .is_some_and(|reason| !reason.is_empty())
            {
                ending = Ending::from_reason(
                    &choice["finish_reason"],
                    &["stop", "tool_calls", "function_call", "eos"],
                );
            }
        }
        if !draft.refusal.is_empty() {
            ending = Ending::Short(format!("it refused: {}", draft.refusal));
        }
        Answer {
            ending,
            ..draft.finish(events)
        }
    }

    fn results(&self, results: &[ToolResult]) -> Vec<Value> {
        results
            .iter()
            .map(|one| json!({ "role": "tool", "tool_call_id": one.call.id, "content": one.text }))
            .collect()
    }

    fn forget_reasoning(&self, message: &mut Value) {
        if let Some(fields) = message.as_object_mut() {
            fields.shift_remove(DETAILS);
        }
    }
}

/// An assistant message that is being assembled from streamed pieces.
#[derive(Default)]
struct Draft {
    message: Value,
    text: String,
    refusal: String,
    /// The chunks of `content` that are not text, such as Mistral's thinking.
    chunks: Vec<Value>,
    details: Vec<Value>,
    /// Each tool call, with the `index` that its pieces carry.
    calls: Vec<(Option<u64>, Value)>,
}

impl Draft {
    fn add(&mut self, delta: &Value) {
        self.text += delta["content"].as_str().unwrap_or_default();
        for chunk in items(&delta["content"]) {
            self.add_chunk(chunk);
        }
        self.refusal += delta["refusal"].as_str().unwrap_or_default();
        for key in REASONING_KEYS {
            append(&mut self.message, key, &delta[key]);
        }
        for detail in items(&delta[DETAILS])
            .iter()
            .filter(|detail| detail.is_object())
        {
            self.add_detail(detail);
        }
        for piece in items(&delta["tool_calls"]) {
            self.add_call(piece);
        }
        if delta["function_call"].is_object() {
            self.add_call(&json!({ "function": delta["function_call"] }));
        }
    }

    fn add_chunk(&mut self, chunk: &Value) {
        if let Some(text) = chunk["text"].as_str().or(chunk.as_str()) {
            self.text += text;
            return;
        }
        let is_unsigned_thinking =
            |last: &&mut Value| last["thinking"].is_array() && last["signature"].is_null();
        match self.chunks.last_mut().filter(is_unsigned_thinking) {
            Some(last) if chunk["thinking"].is_array() => {
                let thinking = [items(&last["thinking"]), items(&chunk["thinking"])].concat();
                *last = chunk.clone();
                last["thinking"] = thinking.into();
            }
            _ => self.chunks.push(chunk.clone()),
        }
    }

    /// OpenRouter streams one block of text in many pieces, and its signature may come last and
    /// alone.
    fn add_detail(&mut self, detail: &Value) {
        let is_text = detail["type"] == "reasoning.text" || detail["type"] == "reasoning.summary";
        let is_continued = |last: &&mut Value| {
            is_text && last["type"] == detail["type"] && last["index"] == detail["index"]
        };
        let Some(last) = self.details.last_mut().filter(is_continued) else {
            return self.details.push(detail.clone());
        };
        for (key, field) in detail.as_object().into_iter().flatten() {
            if key == "text" || key == "summary" {
                append(last, key, field);
            } else if last[key].is_null() || last[key] == "" {
                last[key] = field.clone();
            }
        }
    }

    /// Merges one streamed piece into its tool call. Some servers give every call the index 0, some
    /// omit the index, and some omit the id.
    fn add_call(&mut self, piece: &Value) {
        let index = piece["index"].as_u64();
        let function = &piece["function"];
        let id = piece["id"]
            .as_str()
            .filter(|id| !id.is_empty() && *id != "null");
        let has_name = function["name"]
            .as_str()
            .is_some_and(|name| !name.is_empty());
        let by_id = self
            .calls
            .iter()
            .rposition(|(_, call)| id.is_some_and(|id| call["id"] == id));
        let by_index = self
            .calls
            .iter()
            .rposition(|(own, _)| index.is_none() || *own == index)
            .filter(|position| {
                let call = &self.calls[*position].1;
                let has_other_id = id.is_some() && !call["id"].is_null();
                let is_whole = call["function"]["arguments"]
                    .as_str()
                    .is_some_and(is_json_object);
                !(has_other_id || (has_name && is_whole))
            });
        let position = match by_id.or(by_index) {
            Some(position) => position,
            None => {
                let empty =
                    json!({ "type": "function", "function": { "name": "", "arguments": "" } });
                self.calls.push((index, empty));
                self.calls.len() - 1
            }
        };
        let call = &mut self.calls[position].1;
        if let Some(id) = id {
            call["id"] = id.into();
        }
        // A name may come in pieces, or whole with every piece.
        if call["function"]["name"] != function["name"] {
            append(&mut call["function"], "name", &function["name"]);
        }
        match &function["arguments"] {
            whole @ Value::Object(_) => call["function"]["arguments"] = whole.to_string().into(),
            text => append(&mut call["function"], "arguments", text),
        }
        // This is where Gemini's compatible endpoint puts its signature.
        if let Some(extra) = piece.get("extra_content") {
            call["extra_content"] = extra.clone();
        }
    }

    fn finish(self, events: &[Value]) -> Answer {
        let Self {
            mut message,
            text,
            mut chunks,
            details,
            calls,
            ..
        } = self;
        let mut answer = Answer::default();
        let mut sent_back = Vec::new();
        for (position, (_, mut call)) in calls.into_iter().enumerate() {
            if call["id"].is_null() {
                // Mistral accepts only ids of nine letters and digits.
                call["id"] =
                    reeve_core::audit::sha256(format!("{position} {events:?}"))[..9].into();
            }
            let made = Call::new(
                &call["id"],
                &call["function"]["name"],
                &call["function"]["arguments"],
            );
            // llama.cpp answers 500 to a history with arguments that are not JSON.
            if !call["function"]["arguments"]
                .as_str()
                .is_some_and(is_json_object)
            {
                call["function"]["arguments"] = "{}".into();
            }
            answer.calls.push(made);
            sent_back.push(call);
        }
        message["content"] = if chunks.is_empty() {
            text.clone().into()
        } else {
            if !text.is_empty() {
                chunks.push(json!({ "type": "text", "text": text }));
            }
            chunks.into()
        };
        if !details.is_empty() {
            message[DETAILS] = details.into();
        }
        message["tool_calls"] = sent_back.into();
        Answer {
            text,
            messages: vec![message],
            ..answer
        }
    }
}

fn is_json_object(text: &str) -> bool {
    serde_json::from_str::<Value>(text).is_ok_and(|json| json.is_object())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answer(deltas: &[Value]) -> Answer {
        let mut events: Vec<Value> = deltas
            .iter()
            .map(|delta| json!({ "choices": [{ "delta": delta }] }))
            .collect();
        events.push(json!({ "choices": [{ "finish_reason": "stop" }] }));
        events.push(json!({ "choices": [{ "finish_reason": "" }] }));
        Chat.answer(&events)
    }

    fn calls(pieces: Value) -> String {
        let deltas: Vec<Value> = items(&pieces)
            .iter()
            .map(|piece| json!({ "tool_calls": [piece] }))
            .collect();
        answer(&deltas)
            .calls
            .iter()
            .map(|call| format!("{}{}", call.name, call.arguments))
            .collect()
    }

    #[test]
    fn calls_are_told_apart_however_they_are_numbered() {
        let piece = |index: Value, id: Value, name: &str, arguments: Value| json!({ "index": index, "id": id, "function": { "name": name, "arguments": arguments } });
        let (zero, one, null) = (|| json!(0), || json!(1), || Value::Null);
        let (whole, start, end) = (|| json!(r#"{"x":1}"#), || json!(r#"{"x""#), || json!(":1}"));
        for pieces in [
            json!([
                piece(zero(), json!("p"), "a", whole()),
                piece(zero(), json!("q"), "b", whole())
            ]),
            json!([
                piece(zero(), json!("null"), "a", whole()),
                piece(zero(), json!("null"), "b", json!({ "x": 1 }))
            ]),
            json!([
                piece(null(), json!("p"), "a", start()),
                piece(null(), null(), "", end()),
                piece(null(), null(), "b", whole())
            ]),
            json!([
                piece(zero(), null(), "a", start()),
                piece(one(), null(), "b", whole()),
                piece(zero(), json!("p"), "a", end())
            ]),
        ] {
            assert_eq!(calls(pieces.clone()), r#"a{"x":1}b{"x":1}"#, "{pieces}");
        }
    }

    #[test]
    fn a_broken_call_goes_back_in_a_form_that_any_server_takes() {
        let made = answer(&[
            json!({ "tool_calls": [{ "function": { "name": "a", "arguments": "{bad" } }] }),
        ]);
        let sent_back = &made.messages[0]["tool_calls"][0];
        assert_eq!(
            (
                sent_back["id"].as_str().unwrap().len(),
                &sent_back["function"]["arguments"]
            ),
            (9, &json!("{}"))
        );
        assert!(made.calls[0].arguments.is_null() && made.calls[0].id == sent_back["id"]);
    }

    #[test]
    fn reasoning_goes_back_as_it_came() {
        let detail =
            |key: &str, text: &str| json!({ "type": "reasoning.text", "index": 0, key: text });
        let sealed = json!({ "type": "reasoning.encrypted", "data": "x" });
        let made = answer(&[
            json!({ "reasoning": "Hm", DETAILS: [detail("text", "Hm")] }),
            json!({ "reasoning": "m.", DETAILS: [detail("text", "m."), detail("signature", "s"), sealed] }),
        ]);
        let joined =
            json!({ "type": "reasoning.text", "index": 0, "text": "Hmm.", "signature": "s" });
        assert_eq!(
            (&made.messages[0]["reasoning"], &made.messages[0][DETAILS]),
            (&json!("Hmm."), &json!([joined, sealed]))
        );
        assert_eq!(
            (made.messages[0].get("reasoning_content"), made.ending),
            (None, Ending::Done)
        );
    }

    #[test]
    fn content_in_chunks_and_a_refusal_are_not_dropped() {
        let thinking = |text: &str| json!({ "content": [{ "type": "thinking", "thinking": [{ "type": "text", "text": text }] }] });
        let made = answer(&[
            thinking("H"),
            thinking("m"),
            json!({ "content": [{ "type": "text", "text": "Ye" }] }),
            json!({ "content": "s" }),
        ]);
        assert_eq!(
            (
                made.text.as_str(),
                items(&made.messages[0]["content"][0]["thinking"]).len()
            ),
            ("Yes", 2)
        );
        assert_eq!(
            answer(&[json!({ "refusal": "No." })]).ending,
            Ending::Short("it refused: No.".to_owned())
        );
    }
}
