//! Claude Code.

mod login;

use std::path::Path;

use async_trait::async_trait;
use reeve_core::allowlist::{Allowlist, Tool};
use reeve_core::attachment::Attachment;
use reeve_core::problem::Problem;
use reeve_core::provider::Provider;
use reeve_core::receipt::ToolEnforcement;
use reeve_gateway::api::{USUAL_OUTPUT_TOKENS, items};
use reeve_gateway::{BuiltIns, ToolSpec};
use reeve_sandbox::SandboxSpec;
use serde_json::{Value, json};

use super::events::{Event, Reader, call, parse, text};
use super::{Cli, CliInfo, NO_TIMEOUT_MS, Persistence, STATE, allowed, by_gateway, mcp_url};
use crate::Turn;
use crate::own_loop::anthropic_message;

const BUILT_INS: BuiltIns = &[
    ("Read", Tool::FsRead),
    ("Glob", Tool::FsSearch),
    ("Grep", Tool::FsSearch),
    ("Write", Tool::FsWrite),
    ("Edit", Tool::FsEdit),
    ("NotebookEdit", Tool::FsEdit),
    ("Bash", Tool::ProcSpawn),
];

const SWITCHED_ON: &[&str] = &[
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "DISABLE_AUTOUPDATER",
    "DISABLE_TELEMETRY",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY",
    "CLAUDE_CODE_NO_MODEL_FALLBACK",
    // Leaves out of the prompt how to commit and open a pull request (reeve does that), and the git
    // status (the checkout is clean).
    "CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS",
    // `@file` in a prompt would be read without any tool.
    "CLAUDE_CODE_DISABLE_FILE_MENTIONS",
];

#[derive(Debug)]
pub struct ClaudeCode;

#[async_trait]
impl Cli for ClaudeCode {
    fn about(&self) -> CliInfo {
        CliInfo {
            program: "claude",
            api: Provider::Claude,
            install: "npm install -g @anthropic-ai/claude-code",
            tested: Some("2.1"),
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
        let tools = allowed(BUILT_INS, &turn.activity.tools).join(",");
        let approved = if served.is_empty() {
            tools.clone()
        } else {
            format!("mcp__reeve,{tools}")
        };
        let servers =
            json!({ "mcpServers": { "reeve": { "type": "http", "url": mcp_url() } } }).to_string();
        let mcp_args: &[&str] = if served.is_empty() {
            &[]
        } else {
            &["--mcp-config", &servers]
        };
        let sandbox = sandbox
            .args(mcp_args)
            .args(if persistence.media(turn).is_empty() {
                &[][..]
            } else {
                &["--input-format", "stream-json"]
            })
            .args(
                turn.effort
                    .iter()
                    .flat_map(|effort| ["--effort", effort.as_str()]),
            )
            .args([
                "-p",
                "--output-format",
                "stream-json",
                "--verbose",
                "--model",
                turn.model,
            ])
            // Without this, the repository's settings could redirect requests and run hooks.
            .args([
                "--setting-sources",
                "",
                "--strict-mcp-config",
                "--disable-slash-commands",
            ])
            .args(["--settings", r#"{"sandbox":{"enabled":false}}"#])
            // `--tools` decides which tools exist. `--allowedTools` only skips the permission
            // prompt.
            .args([
                "--permission-mode",
                "dontAsk",
                "--tools",
                &tools,
                "--allowedTools",
                &approved,
            ])
            .envs(SWITCHED_ON.iter().map(|name| (name, "1")))
            .env("CLAUDE_CONFIG_DIR", STATE)
            .envs([
                ("ENABLE_TOOL_SEARCH", "false"),
                ("CLAUDE_CODE_MAX_RETRIES", "4"),
            ])
            .env(
                "CLAUDE_CODE_MAX_OUTPUT_TOKENS",
                turn.max_output_tokens
                    .unwrap_or(USUAL_OUTPUT_TOKENS)
                    .to_string(),
            )
            .env("API_TIMEOUT_MS", NO_TIMEOUT_MS)
            // The first request needs reeve's tools, and a blocking connection gets them sooner.
            .env("MCP_CONNECTION_NONBLOCKING", "0")
            .envs(by_gateway(turn, "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"));
        Ok(match persistence {
            Persistence::None => sandbox.args(["--no-session-persistence"]),
            Persistence::New => sandbox,
            // Otherwise it would take the system prompt from the transcript, which the agent can
            // edit.
            Persistence::Resume(id) => {
                sandbox.args(["--resume", id, "--system-prompt-snapshot", "off"])
            }
        })
    }

    fn takes(&self, _: &Attachment, _: &Allowlist) -> bool {
        true
    }

    fn input(&self, prompt: &str, media: &[Attachment]) -> String {
        if media.is_empty() {
            return prompt.to_owned();
        }
        format!(
            "{}\n",
            json!({ "type": "user", "message": anthropic_message(prompt, media) })
        )
    }

    fn transcripts(&self) -> Option<&'static str> {
        Some("projects")
    }

    fn project_folder(&self, cwd: &Path) -> Option<String> {
        let is_special = |c: char| !c.is_ascii_alphanumeric();
        let name = cwd.to_str()?.replace(is_special, "-");
        // It cuts a longer name, and adds a digest of its own.
        (name.len() <= 200).then_some(name)
    }

    fn tool_enforcement(&self, _: &Allowlist) -> ToolEnforcement {
        ToolEnforcement::Enforced
    }

    fn reader(&self) -> Box<dyn Reader> {
        Box::<Events>::default()
    }

    fn built_ins(&self, _: &Allowlist) -> BuiltIns {
        BUILT_INS
    }
}

#[derive(Default)]
struct Events {
    session_id: Option<String>,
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
        match event["type"].as_str() {
            Some("assistant" | "user") => {
                // The CLI also reports its own errors as assistant messages.
                let spoken =
                    event["type"] == "assistant" && event["message"]["model"] != "<synthetic>";
                items(&event["message"]["content"])
                    .iter()
                    .filter_map(|block| read_block(block, spoken))
                    .collect()
            }
            // After an API error `subtype` still says "success", so `is_error` must be checked too.
            Some("result") if event["is_error"] == false && event["subtype"] == "success" => {
                vec![Event::Verdict(Ok(text(&event["result"])))]
            }
            Some("result") => {
                let causes = [&event["result"], &event["errors"][0], &event["subtype"]];
                let cause = causes.into_iter().map(text).find(|cause| !cause.is_empty());
                vec![Event::Verdict(Err(cause.unwrap_or_default()))]
            }
            _ => Vec::new(),
        }
    }
}

fn read_block(block: &Value, spoken: bool) -> Option<Event> {
    Some(match block["type"].as_str()? {
        "text" if spoken => Event::Message(text(&block["text"])),
        "tool_use" => call(BUILT_INS, &block["name"], &block["input"]),
        "tool_result" => {
            let parts = items(&block["content"])
                .iter()
                .map(|part| text(&part["text"]));
            Event::Output {
                ok: block["is_error"] != true,
                text: text(&block["content"]) + &parts.collect::<String>(),
            }
        }
        _ => return None,
    })
}
