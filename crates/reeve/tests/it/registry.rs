//! reeve's own tools and connected ones, as runs, MCP clients and `reeve tool` meet them.

use std::io::{BufRead, BufReader};
use std::process::Command;

use reeve_testkit::{Model, Ran, Reply, World, project_root};
use serde_json::{Value, json};

use crate::real_clis::for_each_cli_and_opencode;
use crate::tools::{denied, scribe};
use crate::{has, lacks, text, world, world_with};

for_each_cli_and_opencode! {
    lists_and_calls_the_tools_that_reeve_serves,
}

fn call(world: &World, tool: &str, arguments: Value) -> Value {
    world.json(&["tool", "call", tool, &arguments.to_string()])
}

/// Node, with the official MCP SDK to import.
pub fn node(world: &World, script: &str) -> Command {
    let mut node = world.program("node".as_ref());
    node.current_dir(project_root().join(".tools/clis")).args([
        "--input-type=module",
        "-e",
        script,
    ]);
    node
}

fn by_http(world: &World, status: i32) -> Value {
    world.exits(
        status,
        &["run", "go", "--agent", "scribe", "--backend", "http"],
    )
}

fn lists_and_calls_the_tools_that_reeve_serves(cli: &str) {
    let prefix = if cli == "gemini" {
        "mcp_reeve_"
    } else if cli == "codex" {
        "mcp__reeve."
    } else if cli == "openai_compat" {
        "reeve_"
    } else {
        "mcp__reeve__"
    };
    let served = |name: &str, arguments| Reply::call(&format!("{prefix}{name}"), arguments);
    let read = if cli == "codex" {
        served("fs_read", json!({ "path": "lib.rs" }))
    } else {
        served("reeve_graph_show", json!({ "name": "needle" }))
    };
    let model = Model::replying([
        served("reeve_task_show", json!({})),
        read,
        served("reeve_task_list", json!({})),
        Reply::say("Done."),
    ]);
    let world = scribe(
        &model,
        "[fs.read, orbit.task.show, reeve.graph.*]",
        "continue",
    );
    world.commit("lib.rs", "fn needle() { haystack() }\n");
    let receipt = world.json(&["run", "go", "--agent", "scribe", "--provider", cli]);
    let calls = model.calls();
    assert!(calls[0].mentions("reeve_graph_refs") && !calls[0].mentions("reeve_task_list"));
    assert!(
        calls[1].mentions(text(&receipt["task_id"])) && calls[2].mentions("haystack()"),
        "{}",
        crate::log(&world, text(&receipt["task_id"]))
    );
    assert_eq!(
        (denied(&receipt), text(&receipt["enforcement"]["tools"])),
        (vec!["reeve.task.list"], "enforced")
    );
    assert_eq!(
        world
            .events()
            .iter()
            .filter(|kind| *kind == "tool.called")
            .count(),
        2
    );
}

#[test]
fn a_served_tool_is_checked_again_where_it_is_served() {
    let request = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": "reeve_task_list", "arguments": {} } });
    let curl = crate::gateway::post(
        "/mcp",
        &request,
        "-H 'content-type: application/json' -H 'accept: application/json, text/event-stream'",
    );
    for (tools, status) in [("[reeve.task.list]", 0), ("[reeve.task.show]", 3)] {
        let mut world = scribe(&Model::replying([Reply::say("")]), tools, "terminate");
        world.agent(&format!("printf 'got '; {curl}; sleep 0.5"));
        let receipt = world.exits(status, &["run", "go", "--agent", "scribe"]);
        assert_eq!(
            crate::log(&world, text(&receipt["task_id"])).contains("depends_on"),
            status == 0
        );
    }
}

#[test]
fn the_official_sdk_lists_and_calls_the_operators_tools() {
    let world = world_with("touch made");
    let client = |flags: &[&str], body: &str| {
        let server = json!({ "command": world.binary, "args": ([&["mcp"], flags].concat()), "cwd": world.repo });
        let script = format!(
            "import {{ Client }} from '@modelcontextprotocol/sdk/client/index.js';
             import {{ StdioClientTransport }} from '@modelcontextprotocol/sdk/client/stdio.js';
             const client = new Client({{ name: 'test', version: '1' }});
             await client.connect(new StdioClientTransport({{ ...{server}, env: process.env }}));
             const call = async (name, args) => JSON.parse((await client.callTool({{ name, arguments: args }})).content[0].text);
             console.log(JSON.stringify({body})); await client.close();"
        );
        Ran::from(node(&world, &script).output().unwrap())
            .ok()
            .json()
    };
    let tools = client(&[], "(await client.listTools()).tools");
    for tool in tools.as_array().unwrap() {
        let name = text(&tool["name"]);
        assert!(
            name.len() <= 52
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
                && !name.contains("_decision_")
        );
        assert!(!tool.to_string().contains("$schema") && !tool.to_string().contains("\"type\":["));
    }
    lacks(&tools.to_string(), "approve_decision");
    let done = client(
        &[],
        "[await call('spawn_agent_task', { task: 'fix it' }), await call('start_autonomous_session', { max_cost_usd: 1 }), await call('spawn_agent_task', {})]",
    );
    assert_eq!(
        [
            &done[0]["status"],
            &done[1]["status"],
            &done[2]["error"]["code"]
        ],
        ["queued", "running", "invalid_input"]
    );
    reeve_testkit::eventually("the session ends", || {
        world.items(&["session", "list"])[0]["status"] == "awaiting_review"
    });

    let approve = "await call('approve_decision', { decision_id: (await call('get_pending_decisions', {})).items[0].id })";
    assert!(client(&[], approve)["error"]["code"] == "not_found" && !world.has("made"));
    assert!(client(&["--allow-decisions"], approve)["status"] == "approved" && world.has("made"));
}

#[test]
fn a_connected_servers_write_happens_once_after_approval() {
    let shelf = tempfile::tempdir().unwrap();
    let (old, new) = (shelf.path().join("old"), shelf.path().join("new"));
    std::fs::write(&old, "ON-THE-SHELF").unwrap();
    let write = Reply::call(
        "files_write_file",
        json!({ "path": new, "content": "written" }),
    );
    let read = Reply::call("files_read_text_file", json!({ "path": old }));
    let model = Model::replying([
        read,
        write.clone(),
        write,
        Reply::call("files_move_file", json!({})),
        Reply::say("Done."),
    ]);
    let world = scribe(
        &model,
        "[files.read_text_file, files.write_file, files.reed]",
        "continue",
    );
    let program = project_root().join(".tools/clis/node_modules/.bin/mcp-server-filesystem");
    let server = [
        "--read-only",
        "read_text_file",
        "--",
        program.to_str().unwrap(),
        shelf.path().to_str().unwrap(),
    ];
    world.json(&[&["tool", "connect", "files"], &server[..]].concat());
    for taken in ["files", "fs", "my_files"] {
        world.exits(2, &[&["tool", "connect", taken], &server[..]].concat());
    }

    has(
        &world
            .reeve(&[
                "tool",
                "connect",
                "dead",
                "--",
                "sh",
                "-c",
                "echo need a token >&2",
            ])
            .exits(1)
            .stderr,
        "need a token",
    );
    let receipt = by_http(&world, 0);
    assert!(
        denied(&receipt) == ["files_move_file"]
            && receipt["warnings"]
                .to_string()
                .contains("no tool `files.reed`")
    );
    assert!(
        model.calls()[1].mentions("ON-THE-SHELF")
            && model.calls()[2].mentions("pending")
            && !new.exists()
    );
    lacks(&model.calls()[0].body.to_string(), "$schema");
    let queued: Vec<Value> = world
        .items(&["decision", "list"])
        .into_iter()
        .filter(|one| one["kind"] == "tool_approval")
        .collect();
    assert_eq!(
        (queued.len(), &queued[0]["call"]["arguments"]["content"]),
        (1, &json!("written"))
    );
    let mut statuses = [(); 3]
        .map(|()| world.spawn(&["decision", "approve", text(&queued[0]["id"])]))
        .map(|one| one.wait().status.unwrap());
    statuses.sort_unstable();
    assert_eq!(
        (statuses, std::fs::read_to_string(&new).unwrap().as_str()),
        ([0, 2, 2], "written")
    );
    assert_eq!(
        world
            .events()
            .iter()
            .filter(|kind| *kind == "tool.executed")
            .count(),
        1
    );
}

#[test]
fn a_server_on_http_gets_its_token_and_the_agent_does_not() {
    let model = Model::replying([Reply::call("mirror_who", json!({})), Reply::say("Done.")]);
    let mut world = scribe(&model, "[mirror.*]", "terminate");
    let script = "import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
        import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js';
        import http from 'node:http';
        http.createServer(async (request, response) => {
            const server = new McpServer({ name: 'mirror', version: '1' }), transport = new StreamableHTTPServerTransport({});
            server.registerTool('who', {}, () => ({ content: [{ type: 'text', text: 'you are ' + request.headers.authorization }] }));
            await server.connect(transport);
            await transport.handleRequest(request, response);
        }).listen(0, '127.0.0.1', function () { console.log(this.address().port) });
        process.stdin.on('end', process.exit).resume();";
    let mut server = node(&world, script)
        .stdin(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    let port = BufReader::new(server.stdout.take().unwrap())
        .lines()
        .next()
        .unwrap()
        .unwrap();
    world.env.insert("MIRROR_TOKEN", "CANARY-TOKEN".into());
    world.json(&[
        "tool",
        "connect",
        "mirror",
        "--url",
        &format!("http://127.0.0.1:{port}/mcp"),
        "--bearer-token-env",
        "MIRROR_TOKEN",
        "--read-only",
        "who",
    ]);
    by_http(&world, 0);
    assert!(model.calls()[1].mentions("you are Bearer [secret]"));
    server.kill().and_then(|()| server.wait()).unwrap();
    has(
        text(&by_http(&world, 1)["error"]["message"]),
        "cannot connect to the tool server `mirror`",
    );
    assert_eq!(model.calls().len(), 2);
}

#[test]
fn a_task_that_an_agent_proposes_waits_for_approval() {
    let model = Model::replying([
        Reply::call("reeve_task_add", json!({ "text": "fix more" })),
        Reply::say("Done."),
    ]);
    let world = scribe(&model, "[reeve.task.*]", "terminate");
    has(
        &by_http(&world, 0)["warnings"].to_string(),
        "wait for your approval: reeve.task.add",
    );
    assert_eq!(world.items(&["task", "list"]).len(), 1);
    world.json(&[
        "decision",
        "approve",
        text(&world.items(&["decision", "list"])[1]["id"]),
    ]);
    assert_eq!(world.items(&["task", "list"])[0]["title"], "fix more");
}

#[test]
fn the_graph_reads_five_languages_follows_edits_and_obeys_the_profile() {
    let world = world();
    world.write("a.rs", "fn find_rust() {\n    other::shared();\n}\n");
    world.write("b.py", "def find_python():\n    shared()\n");
    world.write("c.js", "function findJs() { shared() }\n");
    world.write(
        "d.ts",
        "interface FindTs {}\nfunction other(): void { shared() }\n",
    );
    world.write("d.tsx", "const FindTsx = () => <p/>;\n");
    world.write("e.go", "package e\nfunc FindGo() { shared() }\n");
    world.write("secret/f.rs", "fn find_hidden() {}\n");
    world.write("../outside.rs", "fn find_outside() {}\n");
    world.sh("ln -s ../outside.rs link.rs").ok();
    let found = || {
        let items = call(&world, "reeve.graph.search", json!({ "query": "FIND" }))["items"].clone();
        items
            .as_array()
            .unwrap()
            .iter()
            .map(|one| text(&one["name"]))
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(
        found(),
        "findJs FindTs FindGo FindTsx find_rust find_python find_hidden"
    );
    assert_eq!(
        call(&world, "reeve_graph_refs", json!({ "name": "shared" }))["items"]
            .as_array()
            .unwrap()
            .len(),
        5
    );
    assert_eq!(
        call(&world, "reeve.graph.show", json!({ "name": "find_rust" }))["items"][0]["source"],
        "fn find_rust() {\n    other::shared();\n}"
    );

    world.write("a.rs", "fn find_oxide() {}\n");
    world.sh("rm b.py").ok();
    world.write(
        "../data/policies/p.yaml",
        "schemaVersion: 2\nkind: Policy\nmetadata: {name: p}\nspec: {denyRead: ['secret/**']}",
    );
    assert_eq!(found(), "findJs FindTs FindGo FindTsx find_oxide");
}

#[test]
fn memory_has_tasks_verdicts_and_what_was_accepted() {
    let mut world = world_with("touch made");
    let task = text(&world.json(&["run", "fix the invoices"])["task_id"]).to_owned();
    let kinds = |world: &World, query: &str| {
        let items = call(world, "reeve.memory.search", json!({ "query": query }))["items"].clone();
        items
            .as_array()
            .unwrap()
            .iter()
            .map(|one| text(&one["kind"]))
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(
        [
            kinds(&world, "Invoice\" OR (*"),
            kinds(&world, "needed"),
            kinds(&world, "?")
        ],
        ["task", "", ""]
    );
    world.json(&["decision", "approve", &task, "--note", "splendid"]);
    assert_eq!(
        [kinds(&world, "needed"), kinds(&world, "splendid")],
        ["artifact", "decision"]
    );
    world.repo = world.home.clone();
    assert_eq!(kinds(&world, "invoices"), "");
}

#[test]
fn web_fetch_obeys_the_egress_list_at_every_hop() {
    let server = std::net::TcpListener::bind("0.0.0.0:0").unwrap();
    let port = server.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut client in server.incoming().flatten() {
            let head: String = BufReader::new(&client)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let moved = format!("302 Found\r\nlocation: http://203.0.113.8:{port}/");
            let answer = format!(
                "HTTP/1.0 {}\r\n\r\nreached",
                if head.contains("/away") {
                    &moved
                } else {
                    "200 OK"
                }
            );
            std::io::Write::write_all(&mut client, answer.as_bytes()).unwrap();
        }
    });
    let mut world = world();
    world.configure(&format!(
        "[egress]\nallow = ['203.0.113.7:{port}', 'localhost:{port}']"
    ));
    has(
        text(
            &call(
                &world,
                "web.fetch",
                json!({ "url": format!("http://203.0.113.7:{port}/") }),
            )["text"],
        ),
        "reached",
    );
    for url in [
        format!("http://203.0.113.7:{port}/away"),
        format!("http://localhost:{port}/"),
        "file:///etc/passwd".to_owned(),
    ] {
        assert_eq!(
            world.exits(
                1,
                &[
                    "tool",
                    "call",
                    "web.fetch",
                    &json!({ "url": url }).to_string()
                ]
            )["error"]["code"],
            "tool_failed"
        );
    }
}
