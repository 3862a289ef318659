//! What a program reports on its output, in the same terms for all.

use reeve_core::allowlist::Tool;
use reeve_gateway::BuiltIns;
use reeve_sandbox::Sandboxed;
use serde_json::Value;

use crate::lines::MAX_LINE_BYTES;

/// One thing that a CLI reported.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Event {
    Message(String),
    Call {
        native: String,
        /// `None` for a tool that reeve does not know.
        tool: Option<Tool>,
        detail: String,
    },
    /// A call of which the program says only what kind it is. The gateway has judged it by its name.
    Reported {
        tool: Tool,
        native: String,
        detail: String,
    },
    Output {
        ok: bool,
        text: String,
    },
    Notice(String),
    /// The final answer, or why there is none.
    Verdict(Result<String, String>),
}

/// Turns a CLI's output into events, and skips what it does not recognise.
pub trait Reader: Send + Sync {
    /// Called once the program has started.
    fn begin(&mut self, _process: &Sandboxed) {}

    fn read(&mut self, line: &str) -> Vec<Event>;

    /// Whether the program has yet to answer the greeting of its protocol.
    fn awaits_greeting(&self) -> bool {
        false
    }

    fn finish(&mut self, _exit_status: i32) -> Vec<Event> {
        Vec::new()
    }

    /// The CLI's own id for the conversation, once it has named one.
    fn session_id(&self) -> Option<String> {
        None
    }
}

pub fn call(built_ins: BuiltIns, native: &Value, arguments: &Value) -> Event {
    let native = text(native);
    let tool = built_ins
        .iter()
        .find(|(name, _)| *name == native)
        .map(|(_, tool)| *tool);
    Event::Call {
        native,
        tool,
        detail: detail_of(arguments),
    }
}

/// The command, path or pattern among a call's arguments.
pub fn detail_of(arguments: &Value) -> String {
    let detail_keys = [
        "command",
        "file_path",
        "filePath",
        "notebook_path",
        "pattern",
        "url",
        "dir_path",
        "prompt",
    ];
    let detail = detail_keys
        .iter()
        .find_map(|key| arguments[key].as_str().map(str::to_owned));
    detail.unwrap_or_else(|| arguments.to_string())
}

/// Parses a line as JSON. Any other line that is not blank becomes a notice.
pub fn parse(line: &str) -> Result<Value, Vec<Event>> {
    serde_json::from_str(line).map_err(|_| {
        if line.trim().is_empty() {
            Vec::new()
        } else {
            vec![Event::Notice(line.trim_end().to_owned())]
        }
    })
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

/// For a program that has no events: all that it prints is its answer.
#[derive(Default)]
pub struct PlainText {
    answer: String,
}

impl Reader for PlainText {
    fn read(&mut self, line: &str) -> Vec<Event> {
        if self.answer.len() > MAX_LINE_BYTES as usize {
            return vec![Event::Verdict(Err(
                "its answer is longer than 4 MiB".to_owned()
            ))];
        }
        self.answer += line;
        Vec::new()
    }

    fn finish(&mut self, exit_status: i32) -> Vec<Event> {
        let answer = self.answer.trim().to_owned();
        if exit_status == 0 {
            vec![Event::Message(answer.clone()), Event::Verdict(Ok(answer))]
        } else {
            Vec::new()
        }
    }
}
