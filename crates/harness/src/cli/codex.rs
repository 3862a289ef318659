//! Codex.

mod login;

use async_trait::async_trait;
use reeve_core::allowlist::{Allowlist, Tool};
use reeve_core::attachment::{Attachment, AttachmentKind};
use reeve_core::problem::{Code, Problem};
use reeve_core::provider::Provider;
use reeve_core::receipt::ToolEnforcement;
use reeve_gateway::api::items;
use reeve_gateway::{BuiltIns, ToolSpec};
use reeve_sandbox::{ATTACHMENTS, GATEWAY, SandboxSpec, Streams};
use serde_json::{Value, json};

use super::events::{Event, Reader, parse, text};
use super::{Cli, CliInfo, PLACEHOLDER_KEY, Persistence, STATE, mcp_url};
use crate::{Turn, lines};

const BUILT_INS: BuiltIns = &[
    ("exec", Tool::ProcSpawn),
    ("wait", Tool::ProcSpawn),
    ("exec_command", Tool::ProcSpawn),
    ("write_stdin", Tool::ProcSpawn),
    ("apply_patch", Tool::FsWrite),
    ("apply_patch", Tool::FsEdit),
    ("apply_patch", Tool::FsDelete),
];

/// Codex offers these with any MCP server. reeve's has no resources, so they do nothing.
const RESOURCE_TOOLS: &[&str] = &[
    "list_mcp_resources",
    "list_mcp_resource_templates",
    "read_mcp_resource",
];

/// The number of leading entries of `BUILT_INS` that exist only in code mode.
const CODE_MODE_TOOLS: usize = 2;

/// Whether Codex may stay in code mode, where a model calls its tools from JavaScript and the
/// gateway cannot tell which. The models are tuned for that mode, so it stays on if all of Codex's
/// tools are allowed and no other tools are needed.
fn keeps_code_mode(tools: &Allowlist) -> bool {
    BUILT_INS.iter().all(|(_, tool)| tools.allows(*tool))
        && tools.unknown().next().is_none()
        && !tools.allows(Tool::WebFetch)
}

const CATALOG: &str = "/sandbox/codex-models.json";

#[derive(Debug)]
pub struct Codex;

#[async_trait]
impl Cli for Codex {
    fn about(&self) -> CliInfo {
        CliInfo {
            program: "codex",
            api: Provider::Codex,
            install: "npm install -g @openai/codex",
            tested: Some("0.177"),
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
        let mut sandbox = sandbox.envs([
            ("CODEX_HOME", STATE),
            ("REEVE_GATEWAY_KEY", PLACEHOLDER_KEY),
        ]);
        let base_url = format!("http://{GATEWAY}/v1");
        let shell = turn.activity.tools.allows(Tool::ProcSpawn);
        let mut config = toml::toml! {
            model_provider = "reeve"
            web_search = "disabled"
            check_for_update_on_startup = false
            // reeve puts AGENTS.md and the skills in the prompt, for every CLI alike.
            project_doc_max_bytes = 0
            skills.include_instructions = false
            skills.bundled.enabled = false
            analytics.enabled = false
            feedback.enabled = false
            agents.enabled = false
            tools.experimental_request_user_input.enabled = false

            [model_providers.reeve]
            name = "reeve"
            base_url = base_url
            env_key = "REEVE_GATEWAY_KEY"
            wire_api = "responses"
            request_max_retries = 4
            stream_max_retries = 4

            [features]
            shell_tool = shell
            plugins = false
            apps = false
            goals = false
            view_image = false
            image_generation = false
            sleep_tool = false
            tool_suggest = false
            model_catalog_lookup = false
            unbounded_connection_retries = false
        };
        if let Some(effort) = turn.effort {
            config.insert("model_reasoning_effort".to_owned(), effort.as_str().into());
        }
        if turn.grant.is_some() {
            // Codex's default provider would use a WebSocket, and ask for more of the account.
            config.extend(toml::toml! {
                cli_auth_credentials_store = "file"

                [model_providers.reeve]
                name = "reeve"
                requires_openai_auth = true
                wire_api = "responses"
                // The two counts multiply. Only the second covers an error inside a stream.
                request_max_retries = 1
                stream_max_retries = 3
            });
        }
        if !served.is_empty() {
            let url = mcp_url();
            config.extend(toml::toml! {
                [mcp_servers.reeve]
                url = url
                required = true
                tool_timeout_sec = 600
            });
        }
        if !keeps_code_mode(&turn.activity.tools) {
            let catalog = direct_catalog(sandbox.clone(), turn).await?;
            let correction = "There is no `functions.exec` here. Call your tools directly.";
            config.insert("developer_instructions".to_owned(), correction.into());
            sandbox = sandbox.file(CATALOG, catalog);
            config.insert("model_catalog_json".to_owned(), CATALOG.into());
        }
        let folder = sandbox.working_folder().to_owned();
        let sandbox = sandbox
            .file(format!("{STATE}/config.toml"), config.to_string())
            .args([
                "exec",
                "--json",
                "--strict-config",
                "--skip-git-repo-check",
                "--ignore-rules",
            ])
            // A resumed conversation would go on in its earlier folder, which another machine lacks.
            .args(["--cd".into(), folder])
            // Codex's own sandbox cannot start inside reeve's, which replaces it.
            .args([
                "--dangerously-bypass-approvals-and-sandbox",
                "--model",
                turn.model,
            ]);
        // The flag takes several values, so another flag must follow it.
        let images = persistence.media(turn).iter().flat_map(|image| {
            [
                "--image".to_owned(),
                format!("{ATTACHMENTS}/{}", image.name),
            ]
        });
        let sandbox = sandbox.args(images).args(["--color", "never"]);
        Ok(match persistence {
            Persistence::None => sandbox.args(["--ephemeral", "-"]),
            Persistence::New => sandbox.args(["-"]),
            Persistence::Resume(id) => sandbox.args(["resume", id, "-"]),
        })
    }

    fn takes(&self, media: &Attachment, _: &Allowlist) -> bool {
        media.kind == AttachmentKind::Image
    }

    fn transcripts(&self) -> Option<&'static str> {
        Some("sessions")
    }

    fn reader(&self) -> Box<dyn Reader> {
        Box::<Events>::default()
    }

    fn built_ins(&self, tools: &Allowlist) -> BuiltIns {
        if keeps_code_mode(tools) {
            BUILT_INS
        } else {
            &BUILT_INS[CODE_MODE_TOOLS..]
        }
    }

    fn mcp_extras(&self) -> &'static [&'static str] {
        RESOURCE_TOOLS
    }

    fn tool_enforcement(&self, tools: &Allowlist) -> ToolEnforcement {
        if keeps_code_mode(tools) {
            ToolEnforcement::HarnessDelegated
        } else {
            ToolEnforcement::Enforced
        }
    }
}

/// A catalog in which the model calls its tools directly. This is the only way to turn code mode
/// off, or to remove `apply_patch`.
async fn direct_catalog(sandbox: SandboxSpec, turn: &Turn<'_>) -> Result<String, Problem> {
    let model = turn.model;
    let mut process = sandbox
        .args(["debug", "models", "--bundled"])
        .spawn(Streams::Piped)
        .await?;
    drop(process.stdin.take());
    let listing = lines::tail(process.stdout.take(), 16 << 20);
    let listing = tokio::time::timeout(std::time::Duration::from_secs(30), listing)
        .await
        .unwrap_or_default();
    let bundled: Value = serde_json::from_str(&listing).unwrap_or_default();
    let models = items(&bundled["models"]);
    let entry = models
        .iter()
        .find(|entry| entry["slug"] == model)
        .or(models.first());
    let mut entry = entry.and_then(Value::as_object).cloned().ok_or_else(|| {
        Problem::new(
            Code::AgentFailed,
            "`codex debug models --bundled` lists no model, so its tools cannot be limited",
        )
        .hint(format!("update it with `{}`", Codex.about().install))
    })?;
    let direct = [
        ("slug", model.into()),
        ("tool_mode", Value::Null),
        ("multi_agent_version", Value::Null),
        ("use_responses_lite", false.into()),
        ("supports_search_tool", false.into()),
        ("experimental_supported_tools", json!([])),
    ];
    entry.extend(direct.map(|(key, value)| (key.to_owned(), value)));
    if BUILT_INS
        .iter()
        .any(|(name, tool)| *name == "apply_patch" && !turn.activity.tools.allows(*tool))
    {
        entry.insert("apply_patch_tool_type".to_owned(), Value::Null);
    }
    Ok(json!({ "models": [entry] }).to_string())
}

#[derive(Default)]
struct Events {
    session_id: Option<String>,
    answer: String,
    /// The ids of items that have started and not completed. Some kinds of item report no start.
    started: Vec<String>,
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
        if let Some(id) = event["thread_id"].as_str() {
            self.session_id = Some(id.to_owned());
        }
        let item = &event["item"];
        match event["type"].as_str() {
            Some("item.started") => {
                self.started.push(text(&item["id"]));
                calls(item)
            }
            Some("item.completed") => {
                let started_at = self.started.iter().position(|id| item["id"] == **id);
                let mut events = match started_at {
                    Some(index) => {
                        self.started.swap_remove(index);
                        Vec::new()
                    }
                    None => calls(item),
                };
                events.extend(self.outcome(item));
                events
            }
            Some("turn.completed") => vec![Event::Verdict(Ok(std::mem::take(&mut self.answer)))],
            Some("turn.failed") => vec![Event::Verdict(Err(text(&event["error"]["message"])))],
            Some("error") => vec![Event::Notice(text(&event["message"]))],
            _ => Vec::new(),
        }
    }
}

impl Events {
    fn outcome(&mut self, item: &Value) -> Option<Event> {
        Some(match item["type"].as_str()? {
            "agent_message" => {
                self.answer = text(&item["text"]);
                Event::Message(self.answer.clone())
            }
            "command_execution" => Event::Output {
                ok: item["exit_code"] == 0,
                text: text(&item["aggregated_output"]),
            },
            "mcp_tool_call" => Event::Output {
                ok: item["status"] == "completed",
                text: text(&item["result"]["content"][0]["text"]),
            },
            "file_change" => Event::Output {
                ok: item["status"] == "completed",
                text: String::new(),
            },
            // These are warnings; a failure is a `turn.failed`.
            "error" => Event::Notice(text(&item["message"])),
            _ => return None,
        })
    }
}

fn calls(item: &Value) -> Vec<Event> {
    let call = |native: &str, tool, detail| Event::Call {
        native: native.to_owned(),
        tool,
        detail: text(detail),
    };
    let change = |change| {
        let change: &Value = change;
        let tool = match change["kind"].as_str() {
            Some("add") => Tool::FsWrite,
            Some("delete") => Tool::FsDelete,
            _ => Tool::FsEdit,
        };
        call("apply_patch", Some(tool), &change["path"])
    };
    match item["type"].as_str() {
        Some("command_execution") => vec![call(
            "exec_command",
            Some(Tool::ProcSpawn),
            &item["command"],
        )],
        Some("file_change") => items(&item["changes"]).iter().map(change).collect(),
        Some("mcp_tool_call") if RESOURCE_TOOLS.iter().any(|name| item["tool"] == *name) => {
            Vec::new()
        }
        Some("mcp_tool_call") if item["server"] == "reeve" => {
            let native = format!("mcp__reeve__{}", text(&item["tool"]));
            vec![call(&native, None, &Value::Null)]
        }
        Some(other @ ("mcp_tool_call" | "web_search" | "collab_tool_call")) => {
            vec![call(other, None, &item["tool"])]
        }
        _ => Vec::new(),
    }
}
