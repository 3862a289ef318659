//! The client's side of one turn in version 1 of the protocol: initialise, open a session, and prompt.

use std::collections::HashMap;
use std::path::PathBuf;

use reeve_core::allowlist::Tool;
use reeve_core::attachment::{Attachment, AttachmentKind};
use reeve_gateway::MCP_PATH;
use reeve_gateway::api::items;
use reeve_sandbox::{ATTACHMENTS, GATEWAY, Sandboxed};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::cli::events::{Event, Reader, detail_of, parse, text};
use crate::lines::MAX_LINE_BYTES;

const VERSION: u32 = 1;
/// The ids of reeve's three requests.
const INITIALIZE: u64 = 1;
const OPEN: u64 = 2;
const PROMPT: u64 = 3;
const METHOD_NOT_FOUND: i32 = -32601;

/// What the turn asks of the program.
pub struct Request<'a> {
    pub folder: PathBuf,
    pub has_served_tools: bool,
    /// The session to continue.
    pub earlier: Option<String>,
    pub prompt: &'a str,
    pub media: &'a [Attachment],
}

pub struct Dialogue<'a> {
    request: Request<'a>,
    /// `None` once the turn has ended, which closes the program's stdin.
    stdin: Option<mpsc::UnboundedSender<String>>,
    gateway_port: u16,
    /// Set once the prompt is sent. Until then the program only replays its history.
    session_id: Option<String>,
    has_greeted: bool,
    can_load: bool,
    /// The pieces of the message that is being written.
    draft: String,
    /// The title and the kind of each call whose arguments have yet to come.
    calls: HashMap<String, (String, Option<Tool>)>,
}

impl<'a> Dialogue<'a> {
    /// Also returns what is to be written to the program.
    pub fn new(request: Request<'a>) -> (Self, mpsc::UnboundedReceiver<String>) {
        let (sender, receiver) = mpsc::unbounded_channel();
        let dialogue = Self {
            request,
            stdin: Some(sender),
            gateway_port: GATEWAY.port(),
            session_id: None,
            has_greeted: false,
            can_load: false,
            draft: String::new(),
            calls: HashMap::new(),
        };
        (dialogue, receiver)
    }

    fn send(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        if let Some(stdin) = &self.stdin {
            // A program that has ended is reported by its supervisor.
            let _ = stdin.send(format!("{message}\n"));
        }
    }

    fn open_session(&mut self, agent: &Value) -> Result<(), String> {
        let can = &agent["agentCapabilities"];
        if agent["protocolVersion"] != VERSION {
            return Err(format!(
                "it speaks version {} of the protocol, and reeve {VERSION}",
                agent["protocolVersion"]
            ));
        }
        for media in self.request.media {
            let needed = if media.kind == AttachmentKind::Image {
                "image"
            } else {
                "embeddedContext"
            };
            if can["promptCapabilities"][needed] != true {
                return Err(format!("it cannot take the attachment {}", media.name));
            }
        }
        let mut servers = Vec::new();
        if self.request.has_served_tools {
            if can["mcpCapabilities"]["http"] != true {
                return Err("it cannot use reeve's tools, which are served over HTTP".to_owned());
            }
            let url = format!("http://{}:{}{MCP_PATH}", GATEWAY.ip(), self.gateway_port);
            servers.push(json!({ "type": "http", "name": "reeve", "url": url, "headers": [] }));
        }
        self.can_load = can["loadSession"] == true;
        let mut params =
            json!({ "cwd": self.request.folder.to_string_lossy(), "mcpServers": servers });
        let mut method = "session/new";
        if let Some(id) = &self.request.earlier {
            params["sessionId"] = id.as_str().into();
            method = "session/load";
        }
        self.send(json!({ "id": OPEN, "method": method, "params": params }));
        Ok(())
    }

    fn prompt(&mut self, session: &Value) {
        let id = self
            .request
            .earlier
            .clone()
            .unwrap_or_else(|| text(&session["sessionId"]));
        let block = |media: &Attachment| match media.kind {
            AttachmentKind::Image => {
                json!({ "type": "image", "mimeType": media.media_type, "data": media.base64() })
            }
            AttachmentKind::Pdf | AttachmentKind::Text => {
                let uri = format!("file://{ATTACHMENTS}/{}", media.name);
                json!({ "type": "resource", "resource": { "uri": uri, "mimeType": media.media_type, "blob": media.base64() } })
            }
        };
        let mut blocks = vec![json!({ "type": "text", "text": self.request.prompt })];
        blocks.extend(self.request.media.iter().map(block));
        self.send(json!({ "id": PROMPT, "method": "session/prompt", "params": { "sessionId": id, "prompt": blocks } }));
        self.session_id = Some(id);
    }

    /// Handles the response to one of reeve's requests. Returns the turn's outcome, if that ends it.
    fn outcome_of(&mut self, response: &Value) -> Option<Result<String, String>> {
        if let Some(error) = response.get("error") {
            let why = format!(
                "{} {}",
                text(&error["message"]),
                text(&error["data"]["details"])
            );
            return Some(Err(why.trim().to_owned()));
        }
        let result = &response["result"];
        match response["id"].as_u64()? {
            INITIALIZE => self.open_session(result).err().map(Err),
            OPEN => {
                self.prompt(result);
                None
            }
            PROMPT if result["stopReason"] == "end_turn" => Some(Ok(self.draft.clone())),
            PROMPT => Some(Err(format!("it stopped with {}", result["stopReason"]))),
            _ => None,
        }
    }

    fn respond_to(&self, request: &Value) {
        let id = &request["id"];
        if request["method"] != "session/request_permission" {
            return self.send(json!({ "id": id, "error": { "code": METHOD_NOT_FOUND, "message": "Method not found" } }));
        }
        let options = items(&request["params"]["options"]);
        let allowing = |kind: &str| options.iter().find(|option| option["kind"] == kind);
        let outcome = match allowing("allow_once").or(allowing("allow_always")) {
            Some(option) => json!({ "outcome": "selected", "optionId": option["optionId"] }),
            None => json!({ "outcome": "cancelled" }),
        };
        self.send(json!({ "id": id, "result": { "outcome": outcome } }));
    }

    fn end_message(&mut self) -> Vec<Event> {
        let message = std::mem::take(&mut self.draft);
        Vec::from_iter((!message.is_empty()).then_some(Event::Message(message)))
    }

    fn read_update(&mut self, update: &Value) -> Vec<Event> {
        let id = text(&update["toolCallId"]);
        match update["sessionUpdate"].as_str() {
            Some("agent_message_chunk") if self.draft.len() < MAX_LINE_BYTES as usize => {
                self.draft += &text(&update["content"]["text"]);
                return Vec::new();
            }
            Some("tool_call") => drop(self.calls.insert(
                id.clone(),
                (text(&update["title"]), tool_of(&update["kind"])),
            )),
            Some("tool_call_update") => {}
            _ => return Vec::new(),
        }
        let mut events = self.end_message();
        let status = update["status"].as_str().unwrap_or("pending");
        // A call of no known kind is one that reeve serves, and so has recorded.
        if status != "pending"
            && let Some((native, Some(tool))) = self.calls.remove(&id)
        {
            let detail = update
                .get("rawInput")
                .map_or_else(|| native.clone(), detail_of);
            events.push(Event::Reported {
                tool,
                native,
                detail,
            });
        }
        if ["completed", "failed"].contains(&status) {
            let parts = items(&update["content"])
                .iter()
                .map(|part| text(&part["content"]["text"]));
            events.push(Event::Output {
                ok: status == "completed",
                text: parts.collect(),
            });
        }
        events
    }
}

fn tool_of(kind: &Value) -> Option<Tool> {
    Some(match kind.as_str()? {
        "read" => Tool::FsRead,
        "search" => Tool::FsSearch,
        "edit" | "move" => Tool::FsEdit,
        "delete" => Tool::FsDelete,
        "execute" => Tool::ProcSpawn,
        _ => return None,
    })
}

impl Reader for Dialogue<'_> {
    fn begin(&mut self, process: &Sandboxed) {
        if let Some(folder) = process.staged_folder() {
            folder.clone_into(&mut self.request.folder);
        }
        if let Some(Ok(address)) = process
            .gateway
            .as_ref()
            .map(std::net::TcpListener::local_addr)
        {
            self.gateway_port = address.port();
        }
        let client = json!({ "name": "reeve", "version": env!("CARGO_PKG_VERSION") });
        let params =
            json!({ "protocolVersion": VERSION, "clientCapabilities": {}, "clientInfo": client });
        self.send(json!({ "id": INITIALIZE, "method": "initialize", "params": params }));
    }

    fn read(&mut self, line: &str) -> Vec<Event> {
        let message = match parse(line) {
            Ok(message) => message,
            Err(remark) => return remark,
        };
        match (message["method"].as_str(), message.get("id")) {
            (Some("session/update"), None) if self.session_id.is_some() => {
                return self.read_update(&message["params"]["update"]);
            }
            (Some(_), Some(_)) => self.respond_to(&message),
            (None, Some(_)) => {
                self.has_greeted = true;
                if let Some(outcome) = self.outcome_of(&message) {
                    self.stdin = None;
                    return [self.end_message(), vec![Event::Verdict(outcome)]].concat();
                }
            }
            (_, None) => {}
        }
        Vec::new()
    }

    fn awaits_greeting(&self) -> bool {
        !self.has_greeted
    }

    fn session_id(&self) -> Option<String> {
        self.session_id.clone().filter(|_| self.can_load)
    }
}
