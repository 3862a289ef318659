//! Gemini CLI.

mod login;

use std::path::Path;

use async_trait::async_trait;
use reeve_core::allowlist::{Allowlist, Tool};
use reeve_core::attachment::Attachment;
use reeve_core::problem::Problem;
use reeve_core::provider::Provider;
use reeve_core::receipt::ToolEnforcement;
use reeve_gateway::{BuiltIns, ToolSpec};
use reeve_sandbox::{ATTACHMENTS, SandboxSpec};
use serde_json::json;

use super::events::{Event, Reader, call, parse, text};
use super::{
    Cli, CliInfo, NO_TIMEOUT_MS, Persistence, STATE, allowed, by_gateway, lacking, mcp_url, owned,
};
use crate::lines::MAX_LINE_BYTES;
use crate::own_loop::gemini_takes;
use crate::{ToolSet, Turn};

const BUILT_INS: BuiltIns = &[
    ("read_file", Tool::FsRead),
    ("list_directory", Tool::FsSearch),
    ("glob", Tool::FsSearch),
    ("grep_search", Tool::FsSearch),
    ("write_file", Tool::FsWrite),
    ("replace", Tool::FsEdit),
    ("run_shell_command", Tool::ProcSpawn),
    ("web_fetch", Tool::WebFetch),
];

/// All but `web_fetch`, which does its own DNS look-ups. Those fail in a sandbox, so reeve serves
/// its own fetch tool.
const USABLE: BuiltIns = BUILT_INS.split_last().unwrap().1;

/// Errors after which Gemini CLI gives up, but still reports success.
const GIVING_UP: &[&str] = &[
    "Loop detected",
    "Maximum session turns exceeded",
    "Agent execution blocked",
    "Agent execution stopped",
];

const POLICY: &str = "/sandbox/gemini-policy.toml";

#[derive(Debug)]
pub struct GeminiCli;

#[async_trait]
impl Cli for GeminiCli {
    fn about(&self) -> CliInfo {
        CliInfo {
            program: "gemini",
            api: Provider::Gemini,
            install: "npm install -g @google/gemini-cli",
            tested: Some("0.72"),
            login: Some(&login::LOGIN),
        }
    }

    async fn configure(
        &self,
        sandbox: SandboxSpec,
        turn: &Turn<'_>,
        served: &[ToolSpec],
        persistence: Persistence<'_>,
    ) -> Result<SandboxSpec, Problem> {
        let rule = |tool: &str, decision: &str, priority: u32| {
            format!(
                "[[rule]]\ntoolName = \"{tool}\"\ndecision = \"{decision}\"\npriority = {priority}\n"
            )
        };
        let allowing: String = allowed(USABLE, &turn.activity.tools)
            .iter()
            .map(|tool| rule(tool, "allow", 200))
            .collect();
        let serving: String = served
            .iter()
            .map(|spec| rule(&spec.wire_name(), "allow", 200) + "mcpName = \"reeve\"\n")
            .collect();
        let servers = if served.is_empty() {
            json!({})
        } else {
            json!({ "reeve": { "httpUrl": mcp_url() } })
        };
        let mut settings = json!({
            "mcpServers": servers,
            "security": { "auth": { "selectedType": if turn.grant.is_some() { "oauth-personal" } else { "gemini-api-key" } } },
            "privacy": { "usageStatisticsEnabled": false },
            "telemetry": { "enabled": false },
            "general": { "enableAutoUpdate": false, "enableAutoUpdateNotification": false, "maxAttempts": 3 },
            "advanced": { "ignoreLocalEnv": true },
            // reeve lists the skills in the prompt.
            "skills": { "enabled": false },
        });
        if let Some(effort) = turn.effort {
            let thinking =
                json!({ "thinkingConfig": { "thinkingLevel": effort.as_str().to_uppercase() } });
            let setting = json!({ "match": { "model": turn.model }, "modelConfig": { "generateContentConfig": thinking } });
            settings["modelConfigs"] = json!({ "customOverrides": [setting] });
        }
        let sandbox = sandbox
            .file(POLICY, rule("*", "deny", 100) + &allowing + &serving)
            .file(
                format!("{STATE}/.gemini/settings.json"),
                settings.to_string(),
            )
            // `--skip-trust` runs without trusting the folder, so its settings and hooks stay
            // unread.
            .args([
                "--output-format",
                "stream-json",
                "--model",
                turn.model,
                "--skip-trust",
                "--extensions",
                "none",
            ])
            // The policy's deny overrides `yolo`. Without `yolo`, an allowed shell could not
            // redirect output.
            .args([
                "--approval-mode",
                "yolo",
                "--admin-policy",
                POLICY,
                "--allowed-mcp-server-names",
                "reeve",
            ])
            .env("GEMINI_CLI_HOME", STATE)
            .envs([
                ("GEMINI_CLI_NO_RELAUNCH", "true"),
                ("GEMINI_SANDBOX", "false"),
            ])
            .env("GEMINI_API_HEADERS_TIMEOUT_MS", NO_TIMEOUT_MS)
            .envs(by_gateway(turn, "GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL"));
        let sandbox = match sandbox.variable("ATTACHMENTS") {
            Some(_) => sandbox.args(["--include-directories", ATTACHMENTS]),
            None => sandbox,
        };
        Ok(match persistence {
            Persistence::None | Persistence::New => sandbox,
            Persistence::Resume(id) => sandbox.args(["--resume", id]),
        })
    }

    fn transcripts(&self) -> Option<&'static str> {
        Some(".gemini/tmp")
    }

    fn forgets_when_interrupted(&self) -> bool {
        true
    }

    fn project_folder(&self, cwd: &Path) -> Option<String> {
        let name = cwd.file_name()?.to_str()?.to_lowercase();
        let words = name.split(|c: char| !c.is_ascii_alphanumeric());
        let words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
        Some(if words.is_empty() {
            "project".to_owned()
        } else {
            words.join("-")
        })
    }

    fn tool_enforcement(&self, _: &Allowlist) -> ToolEnforcement {
        ToolEnforcement::Enforced
    }

    fn reader(&self) -> Box<dyn Reader> {
        Box::<Events>::default()
    }

    fn built_ins(&self, _: &Allowlist) -> BuiltIns {
        USABLE
    }

    fn served_tools(&self, turn: &Turn<'_>) -> ToolSet {
        ToolSet::for_turn(lacking(&owned(USABLE), &turn.activity.tools), turn).with_fetch_renamed()
    }

    /// Only its own tool attaches a file to a request.
    fn takes(&self, media: &Attachment, tools: &Allowlist) -> bool {
        tools.allows(Tool::FsRead) && gemini_takes(media)
    }

    fn input(&self, prompt: &str, media: &[Attachment]) -> String {
        let reads: String = media
            .iter()
            .map(|one| {
                format!(
                    "\nFirst look at {ATTACHMENTS}/{} with `read_file`.",
                    one.name
                )
            })
            .collect();
        escape_mentions(&format!("{prompt}{reads}"))
    }

    /// After a partial answer, Gemini CLI either gives up, or retries and concatenates the two
    /// answers.
    fn needs_whole_answers(&self) -> bool {
        true
    }
}

/// Gemini CLI reads `@word` as a file to attach, whatever its tools, unless a backslash comes
/// first.
fn escape_mentions(prompt: &str) -> String {
    if !prompt.contains('@') {
        return prompt.to_owned();
    }
    prompt.replace('@', "\\@")
        + "\n\n(A backslash was put before each at sign above. Read the text without it.)\n"
}

#[derive(Default)]
struct Events {
    session_id: Option<String>,
    /// The pieces of the message that is being written.
    draft: String,
    error: String,
    /// Why the CLI gave up, if it did.
    gave_up: Option<String>,
}

impl Reader for Events {
    fn session_id(&self) -> Option<String> {
        self.session_id.clone()
    }

    fn read(&mut self, line: &str) -> Vec<Event> {
        let event = match parse(line) {
            Ok(event) => event,
            Err(remark) => return remark,
        };
        if let Some(id) = event["session_id"].as_str() {
            self.session_id = Some(id.to_owned());
        }
        let next = match event["type"].as_str() {
            Some("message")
                if event["role"] == "assistant" && self.draft.len() < MAX_LINE_BYTES as usize =>
            {
                self.draft += &text(&event["content"]);
                return Vec::new();
            }
            Some("error") => {
                self.error = text(&event["message"]);
                if GIVING_UP.iter().any(|words| self.error.contains(words)) {
                    self.gave_up = Some(self.error.clone());
                }
                return vec![Event::Notice(self.error.clone())];
            }
            Some("tool_use") => call(BUILT_INS, &event["tool_name"], &event["parameters"]),
            Some("tool_result") => {
                let output = event.get("output").unwrap_or(&event["error"]["message"]);
                Event::Output {
                    ok: event["status"] == "success",
                    text: text(output),
                }
            }
            Some("result") if event["status"] == "success" => match self.gave_up.take() {
                Some(why) => Event::Verdict(Err(why)),
                None => Event::Verdict(Ok(self.draft.clone())),
            },
            Some("result") => {
                let why = event["error"]["message"].as_str().unwrap_or(&self.error);
                Event::Verdict(Err(why.to_owned()))
            }
            _ => return Vec::new(),
        };
        let message = std::mem::take(&mut self.draft);
        if message.is_empty() {
            vec![next]
        } else {
            vec![Event::Message(message), next]
        }
    }
}
