//! A reply in each provider's own format.

use serde_json::{Value, json};

use crate::reply::{Act, Tokens};
use crate::strict::{items, signature};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Wire {
    Anthropic,
    Responses,
    Chat,
    Gemini,
    Ollama,
}

/// An answer as it is billed.
pub struct Answer<'a> {
    pub act: &'a Act,
    pub tokens: Tokens,
    /// Whether the request's output limit stopped it.
    pub at_limit: bool,
    pub number: usize,
    pub request: &'a Value,
}

/// A stream's events, in two parts: the usage is in the second.
pub struct Events {
    pub opening: Vec<Value>,
    pub closing: Vec<Value>,
}

impl Wire {
    pub fn of(path: &str) -> Option<Self> {
        Some(match path {
            "/v1/messages" => Self::Anthropic,
            "/v1/responses" => Self::Responses,
            "/v1/chat/completions" => Self::Chat,
            "/api/generate" | "/api/chat" => Self::Ollama,
            _ if path.ends_with("enerateContent") => Self::Gemini,
            _ => return None,
        })
    }

    pub fn output_limit(self, request: &Value) -> Option<u64> {
        match self {
            Self::Anthropic => request["max_tokens"].as_u64(),
            Self::Responses => request["max_output_tokens"].as_u64(),
            Self::Chat => request["max_completion_tokens"]
                .as_u64()
                .or(request["max_tokens"].as_u64()),
            Self::Gemini => request["generationConfig"]["maxOutputTokens"].as_u64(),
            Self::Ollama => request["options"]["num_predict"].as_u64(),
        }
    }

    pub fn events(self, answer: &Answer<'_>) -> Events {
        match self {
            Self::Anthropic => anthropic(answer),
            Self::Responses => responses(answer),
            Self::Chat => chat(answer),
            Self::Gemini => gemini(answer),
            Self::Ollama => ollama(answer),
        }
    }

    /// The events of one answer that has the calls of both.
    pub fn both(self, first: &Answer<'_>, second: &Answer<'_>) -> Events {
        let (first, mut second) = (self.events(first), self.events(second));
        match self {
            Self::Anthropic => {
                second.opening[1..]
                    .iter_mut()
                    .chain(&mut second.closing[..1])
                    .for_each(|event| event["index"] = 1.into());
                second.opening.splice(
                    1..1,
                    first.opening[1..]
                        .iter()
                        .chain(&first.closing[..1])
                        .cloned(),
                );
            }
            Self::Gemini => {
                let parts = "/candidates/0/content/parts";
                let part = first.closing[0].pointer(parts).unwrap()[0].clone();
                second.closing[0]
                    .pointer_mut(parts)
                    .unwrap()
                    .as_array_mut()
                    .unwrap()
                    .insert(0, part);
            }
            Self::Responses => second.closing.insert(0, first.closing[0].clone()),
            Self::Chat | Self::Ollama => drop(second.opening.splice(0..0, first.opening)),
        }
        second
    }

    /// Ends `events` with the error of an overloaded provider: after their opening, or before any output.
    pub fn overloaded(self, mut events: Events, has_output: bool) -> Events {
        if !has_output {
            events.opening.truncate(usize::from(matches!(
                self,
                Self::Anthropic | Self::Responses
            )));
        }
        if has_output && self == Self::Responses {
            events
                .opening
                .push(json!({ "type": "response.output_text.delta", "delta": "Half" }));
        } else if has_output && self == Self::Gemini {
            events.opening[0]["candidates"][0]["content"]["parts"][0]["text"] = "Half".into();
        }
        let error = match self {
            Self::Anthropic => {
                json!({ "type": "error", "error": { "type": "overloaded_error", "message": "Overloaded" } })
            }
            Self::Responses => {
                let error = json!({ "code": "server_is_overloaded", "message": "Overloaded" });
                json!({ "type": "response.failed", "response": { "error": error } })
            }
            Self::Chat | Self::Gemini => {
                json!({ "error": { "code": 503, "message": "Overloaded" } })
            }
            Self::Ollama => json!({ "error": "Overloaded" }),
        };
        Events {
            closing: vec![error],
            ..events
        }
    }

    /// Puts a signed block of thinking before the other blocks of an Anthropic answer.
    pub fn with_thinking(mut events: Events, request: &Value) -> Events {
        for event in events.opening.iter_mut().chain(&mut events.closing) {
            if let Some(index) = event["index"].as_u64() {
                event["index"] = (index + 1).into();
            }
        }
        let signature = signature(request, items(&request["messages"]).len());
        let block = json!({ "type": "thinking", "thinking": "Hm.", "signature": signature });
        events.opening.insert(
            1,
            json!({ "type": "content_block_start", "index": 0, "content_block": block }),
        );
        events
    }

    pub fn content_type(self) -> &'static str {
        if self == Self::Ollama {
            "application/x-ndjson"
        } else {
            "text/event-stream"
        }
    }

    pub fn frame(self, event: &Value) -> String {
        match event["type"].as_str() {
            _ if self == Self::Ollama => format!("{event}\n"),
            // Gemini states an error between events, as it would in a body of its own.
            _ if self == Self::Gemini && event["error"].is_object() => format!("{event:#}\n"),
            Some(kind) => format!("event: {kind}\ndata: {event}\n\n"),
            None => format!("data: {event}\n\n"),
        }
    }
}

/// The tool call of an answer that was not stopped short, or else its text.
fn call_or_text(answer: &Answer<'_>, shell: &str) -> Result<(String, Value), String> {
    match answer.act {
        _ if answer.at_limit => Err("This answer is cut sh".to_owned()),
        Act::Shell(command) => Ok((shell.to_owned(), json!({ "command": command }))),
        Act::Call(name, arguments) => Ok((name.clone(), arguments.clone())),
        Act::Say(text) => Err(text.clone()),
    }
}

fn anthropic(answer: &Answer<'_>) -> Events {
    let Answer { tokens, number, .. } = answer;
    let (block, delta, stop) = match call_or_text(answer, "Bash") {
        Ok((name, arguments)) => (
            json!({ "type": "tool_use", "id": format!("toolu_{number}"), "name": name, "input": {} }),
            json!({ "type": "input_json_delta", "partial_json": arguments.to_string() }),
            "tool_use",
        ),
        Err(text) => (
            json!({ "type": "text", "text": "" }),
            json!({ "type": "text_delta", "text": text }),
            if answer.at_limit {
                "max_tokens"
            } else {
                "end_turn"
            },
        ),
    };
    let usage = json!({
        "input_tokens": tokens.input, "output_tokens": 1, "cache_read_input_tokens": tokens.cache_read,
        "cache_creation_input_tokens": tokens.cache_write + tokens.cache_write_1h,
        "cache_creation": { "ephemeral_5m_input_tokens": tokens.cache_write, "ephemeral_1h_input_tokens": tokens.cache_write_1h },
    });
    let message = json!({
        "id": format!("msg_{number}"), "type": "message", "role": "assistant", "model": answer.request["model"],
        "content": [], "stop_reason": null, "usage": usage,
    });
    Events {
        opening: vec![
            json!({ "type": "message_start", "message": message }),
            json!({ "type": "content_block_start", "index": 0, "content_block": block }),
            json!({ "type": "content_block_delta", "index": 0, "delta": delta }),
        ],
        closing: vec![
            json!({ "type": "content_block_stop", "index": 0 }),
            json!({ "type": "message_delta", "delta": { "stop_reason": stop }, "usage": { "output_tokens": tokens.output } }),
            json!({ "type": "message_stop" }),
        ],
    }
}

fn responses(answer: &Answer<'_>) -> Events {
    let Answer {
        tokens,
        number,
        request,
        ..
    } = answer;
    let call_id = format!("call_{number}");
    let item = match call_or_text(answer, "") {
        // A model in code mode is offered its tools in the input, and calls them from JavaScript.
        Ok((name, arguments))
            if name.is_empty()
                && request["input"]
                    .to_string()
                    .contains("\"additional_tools\"") =>
        {
            let script = format!(
                "text(await tools.exec_command({}))",
                json!({ "cmd": arguments["command"], "yield_time_ms": 30_000 })
            );
            json!({ "type": "custom_tool_call", "call_id": call_id, "name": "exec", "input": script })
        }
        Ok((name, arguments)) if name.is_empty() => {
            let arguments = json!({ "cmd": arguments["command"] }).to_string();
            json!({ "type": "function_call", "call_id": call_id, "name": "exec_command", "arguments": arguments })
        }
        Ok((name, Value::String(input))) => {
            json!({ "type": "custom_tool_call", "call_id": call_id, "name": name, "input": input })
        }
        Ok((name, arguments)) => {
            let (namespace, name) = name
                .split_once('.')
                .map_or((None, name.as_str()), |(family, name)| (Some(family), name));
            json!({ "type": "function_call", "call_id": call_id, "namespace": namespace, "name": name, "arguments": arguments.to_string() })
        }
        Err(text) => json!({
            "type": "message", "role": "assistant", "id": format!("msg_{number}"),
            "content": [{ "type": "output_text", "text": text }],
        }),
    };
    let status = if answer.at_limit {
        "incomplete"
    } else {
        "completed"
    };
    let response = json!({
        "id": format!("resp_{number}"), "status": status,
        "incomplete_details": answer.at_limit.then(|| json!({ "reason": "max_output_tokens" })),
        "usage": {
            "input_tokens": tokens.all_input(), "input_tokens_details": { "cached_tokens": tokens.cache_read },
            "output_tokens": tokens.output, "output_tokens_details": { "reasoning_tokens": tokens.reasoning },
            "total_tokens": tokens.all_input() + tokens.output,
        },
    });
    Events {
        opening: vec![json!({ "type": "response.created", "response": { "id": response["id"] } })],
        closing: vec![
            json!({ "type": "response.output_item.done", "item": item }),
            json!({ "type": format!("response.{status}"), "response": response }),
        ],
    }
}

fn chat(answer: &Answer<'_>) -> Events {
    let tokens = answer.tokens;
    let deltas = match call_or_text(answer, "bash") {
        Ok((name, arguments)) => {
            let (index, arguments) = (answer.number, arguments.to_string());
            let first = json!({ "index": index, "id": format!("call_{index}"), "function": { "name": name, "arguments": arguments[..1] } });
            [
                first,
                json!({ "index": index, "function": { "arguments": arguments[1..] } }),
            ]
            .map(|piece| json!({ "tool_calls": [piece] }))
            .to_vec()
        }
        Err(text) => vec![json!({ "content": text })],
    };
    let finish = if answer.at_limit { "length" } else { "stop" };
    let mut closing =
        vec![json!({ "choices": [{ "index": 0, "delta": {}, "finish_reason": finish }] })];
    // A stream has its usage only if the request asks for it.
    if answer.request["stream_options"]["include_usage"] == true
        || answer.request["stream"] == false
    {
        let usage = json!({
            "prompt_tokens": tokens.all_input(), "prompt_tokens_details": { "cached_tokens": tokens.cache_read },
            "completion_tokens": tokens.output, "completion_tokens_details": { "reasoning_tokens": tokens.reasoning },
        });
        closing.push(json!({ "choices": [], "usage": usage }));
    }
    Events {
        opening: deltas
            .iter()
            .map(|delta| json!({ "choices": [{ "index": 0, "delta": delta }] }))
            .collect(),
        closing,
    }
}

fn gemini(answer: &Answer<'_>) -> Events {
    let tokens = answer.tokens;
    let part = match call_or_text(answer, "run_shell_command") {
        Ok((name, arguments)) => json!({ "functionCall": { "name": name, "args": arguments } }),
        Err(text) => json!({ "text": text }),
    };
    let usage = json!({
        "promptTokenCount": tokens.all_input(), "cachedContentTokenCount": tokens.cache_read,
        "candidatesTokenCount": tokens.output - tokens.reasoning, "thoughtsTokenCount": tokens.reasoning,
        "totalTokenCount": tokens.all_input() + tokens.output,
    });
    let finish = if answer.at_limit {
        "MAX_TOKENS"
    } else {
        "STOP"
    };
    let candidate = |part: Value| json!({ "content": { "role": "model", "parts": [part] } });
    let mut last = candidate(part);
    last["finishReason"] = finish.into();
    Events {
        opening: vec![json!({ "candidates": [candidate(json!({ "text": "" }))] })],
        closing: vec![json!({ "candidates": [last], "usageMetadata": usage })],
    }
}

fn ollama(answer: &Answer<'_>) -> Events {
    let text = call_or_text(answer, "").err().unwrap_or_default();
    let calls = call_or_text(answer, "")
        .map(|(name, arguments)| json!([{ "function": { "name": name, "arguments": arguments } }]));
    let message = json!({ "role": "assistant", "content": text, "tool_calls": calls.ok() });
    let last = json!({
        "response": "", "done": true, "done_reason": if answer.at_limit { "length" } else { "stop" },
        "prompt_eval_count": answer.tokens.all_input(), "eval_count": answer.tokens.output,
    });
    Events {
        opening: vec![json!({ "response": text, "message": message, "done": false })],
        closing: vec![last],
    }
}
