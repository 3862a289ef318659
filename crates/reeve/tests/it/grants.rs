//! Giving connected tools to built-in agents, and signing in to a server.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Stdio;

use reeve_testkit::{Model, Reply, Server, World, project_root};
use serde_json::json;

use crate::research::site;
use crate::tools::offered;
use crate::{has, lacks, pending, text, world};

const ASK: [&str; 8] = [
    "run",
    "who?",
    "--agent",
    "sales",
    "--capability",
    "plain_answer",
    "--backend",
    "http",
];

/// Connects the reference filesystem server for `folder`.
fn connect_as(world: &World, name: &str, folder: &Path, flags: &[&str]) -> serde_json::Value {
    let server = project_root().join(".tools/clis/node_modules/.bin/mcp-server-filesystem");
    let command = ["--", server.to_str().unwrap(), folder.to_str().unwrap()];
    world.json(&[&["tool", "connect", name], flags, &command].concat())
}

fn connect(world: &World, flags: &[&str]) -> serde_json::Value {
    world.write("../crm/leads.csv", "Ann,Acme\nBo,Bolt\n");
    connect_as(world, "crm", &world.root.join("crm"), flags)
}

#[test]
fn sales_reads_leads_and_a_page_and_lands_one_cited_email_for_each() {
    let mut world = world();
    let host = site("203.0.113.7");
    let page = format!("http://{host}/news");
    let (leads, log) = (
        world.root.join("crm/leads.csv"),
        world.root.join("crm/log.txt"),
    );
    let model = Model::replying([
        Reply::say("I have no leads."),
        Reply::call("crm_read_text_file", json!({ "path": leads })),
        Reply::call("web_fetch", json!({ "url": page })),
        Reply::call(
            "crm_write_file",
            json!({ "path": log, "content": "drafted" }),
        ),
        Reply::say(&format!(
            "Two leads.\n=== File: ann.md\nAnn, I read {page}\n=== File: bo.md\nBo, I read {page}\n"
        )),
    ]);
    world.serve(&model);
    world.configure(&format!("# Mine.\n[egress]\nallow = ['{host}']"));
    let proposed = connect(&world, &[])["proposed_read_only"].to_string();
    assert!(proposed.contains("read_text_file") && !proposed.contains("write_file"));
    lacks(&world.read("../data/config.toml"), "read_only");
    world.json(&["tool", "confirm", "crm"]);
    world.json(&ASK);
    let without = offered(&model.calls()[0]).join(" ");
    assert!(
        !without.contains("crm_") && !without.contains("web_fetch"),
        "{without}"
    );

    world.json(&["tool", "grant", "crm", "web.fetch", "--agent", "Sales"]);
    has(&world.read("../data/config.toml"), "# Mine.");
    let receipt = world.json(&[
        "run",
        "Write a cold email for each lead in the CRM, and save them in outreach/",
        "--backend",
        "http",
    ]);
    assert_eq!(receipt["capability"], "personalized_outreach");
    assert!(model.calls()[2].mentions("Bo,Bolt") && model.calls()[3].mentions("has raised"));
    assert_eq!(
        (&receipt["fetched"], &receipt["unfetched_links"]),
        (&json!([page]), &json!([]))
    );
    world.json(&["decision", "approve", text(&receipt["decision_id"])]);
    assert_eq!(
        world.git("show --format=%s --name-only"),
        "Add outreach/\n\noutreach/ann.md\noutreach/bo.md"
    );
    assert_eq!(world.read("outreach/bo.md"), format!("Bo, I read {page}\n"));
    assert!(!log.exists());
    world.json(&[
        "decision",
        "approve",
        text(&pending(&world, "tool_approval")[0]["id"]),
    ]);
    assert_eq!(world.read("../crm/log.txt"), "drafted");
}

#[test]
fn grants_are_narrowed_revoked_and_removed_with_their_server() {
    let world = world();
    connect(&world, &["--agent", "sales", "--yes"]);
    has(&world.read("../data/config.toml"), "read_text_file");
    world.json(&[
        "tool",
        "grant",
        "crm.read_text_file",
        "--capability",
        "funnel_support",
    ]);
    let granted = |agent| {
        let all = world.json(&["agent", "show", agent])["capabilities"].clone();
        all.as_array()
            .unwrap()
            .iter()
            .filter(|one| one["granted"] != json!([]))
            .count()
    };
    assert_eq!((granted("sales"), granted("marketing")), (5, 1));
    for (args, why) in [
        ("grant proc.spawn --agent sales", "cannot be granted"),
        ("grant erp --agent sales", "no server called `erp`"),
        (
            "grant crm.write_fil --agent sales",
            "did you mean `crm.write_file`",
        ),
        ("login crm", "only a server on HTTP"),
        ("grant crm --agent slaes", "no agent"),
        (
            "revoke crm.write_file --agent sales",
            "wider grant of `crm.*`",
        ),
        ("disconnect erp", "no server called"),
        ("revoke cmr --agent sales", "no server called"),
        ("revoke crm --capability plain_answer", "several agents"),
    ] {
        has(
            &world
                .reeve(&format!("tool {args}").split(' ').collect::<Vec<_>>())
                .exits(2)
                .stderr,
            why,
        );
    }
    world.json(&["tool", "revoke", "crm", "--agent", "marketing"]);
    assert_eq!((granted("sales"), granted("marketing")), (5, 0));
    world.json(&["tool", "disconnect", "crm"]);
    lacks(&world.read("../data/config.toml"), "crm");
    lacks(&world.read("../data/config.toml"), "[agents");
    assert!(
        ["tool.granted", "tool.revoked", "tool.disconnected"]
            .iter()
            .all(|kind| world.events().contains(&kind.to_string()))
    );
}

#[test]
fn a_waiting_call_goes_to_no_other_server_of_the_same_name() {
    let mut world = world();
    let log = world.root.join("crm/log.txt");
    let model = Model::replying([
        Reply::call("crm_write_file", json!({ "path": log, "content": "x" })),
        Reply::say("Queued."),
    ]);
    world.serve(&model);
    connect(&world, &["--agent", "sales"]);
    world.json(&ASK);
    let call = pending(&world, "tool_approval")[0]["id"].clone();
    let approve = ["decision", "approve", text(&call)];

    world.json(&["tool", "disconnect", "crm"]);
    connect_as(&world, "crm", &world.root, &[]);
    has(&world.reeve(&approve).stderr, "another server");
    assert!(!log.exists());

    world.json(&["tool", "disconnect", "crm"]);
    connect(&world, &[]);
    world.json(&approve);
    assert!(log.exists());
}

#[test]
fn a_tool_with_a_long_name_is_offered_under_a_shorter_one() {
    let name = "customer-relationship-management";
    let wire_name = reeve_core::allowlist::wire_name(&format!("{name}.list_allowed_directories"));
    let model = Model::replying([Reply::call(&wire_name, json!({})), Reply::say("Listed.")]);
    let mut world = world();
    world.serve(&model);
    connect_as(&world, name, &world.root, &["--agent", "sales", "--yes"]);
    world.json(&ASK);
    assert!(
        offered(&model.calls()[0])
            .iter()
            .all(|tool| tool.len() <= 52)
    );
    assert!(model.calls()[1].mentions("Allowed directories"));
}

#[test]
fn a_server_that_is_down_is_named_with_the_cause() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    drop(listener);
    let said = world()
        .reeve(&["tool", "connect", "crm", "--url", &url])
        .stderr;
    has(&said, "Connection refused");
    assert!(!said.contains("rmcp"), "{said}");
}

#[test]
fn neither_a_workspace_nor_its_token_can_grant() {
    let model = Model::replying([Reply::say("Nobody.")]);
    let mut world = world();
    world.serve(&model);
    let server = Server::start(&world, &[]);
    let token =
        text(&world.json(&["token", "create", "ci", "--role", "operator"])["token"]).to_owned();
    let grant = r#"{"tools": ["web.fetch"], "agent": "sales"}"#;
    has(
        &server.send_as(&token, "POST /api/v1/grants", grant).text,
        "this token opens only some",
    );
    world.write(
        ".reeve/config.toml",
        "[agents.sales]\ntools = ['web.fetch']\nopen_web = true\n",
    );
    has(
        &world.reeve(&["workspace", "trust"]).exits(2).stderr,
        "a workspace cannot grant",
    );
    world.json(&ASK);
    assert!(!offered(&model.calls()[0]).contains(&"web_fetch".to_owned()));
}

/// The official SDK's server and authority. Each access token lasts for two seconds, and each refresh token for one use.
const GUARDED: &str = "import express from 'express';
    import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
    import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js';
    import { mcpAuthRouter, getOAuthProtectedResourceMetadataUrl } from '@modelcontextprotocol/sdk/server/auth/router.js';
    import { requireBearerAuth } from '@modelcontextprotocol/sdk/server/auth/middleware/bearerAuth.js';
    import { InvalidGrantError, InvalidTokenError } from '@modelcontextprotocol/sdk/server/auth/errors.js';
    const clients = new Map(), expiry = new Map();
    let challenge, issued = 0;
    const issue = () => {
        expiry.set(`CANARY-access-${++issued}`, Date.now() / 1000 + 2);
        return { access_token: `CANARY-access-${issued}`, refresh_token: `CANARY-refresh-${issued}`, token_type: 'bearer', expires_in: 2 };
    };
    const provider = {
        clientsStore: { getClient: (id) => clients.get(id), registerClient: (client) => (clients.set(client.client_id, client), client) },
        authorize(client, asked, response) {
            challenge = asked.codeChallenge;
            response.redirect(`${asked.redirectUri}?code=c&state=${asked.state}`);
        },
        challengeForAuthorizationCode: () => challenge,
        exchangeAuthorizationCode: issue,
        exchangeRefreshToken(client, token) {
            if (token !== `CANARY-refresh-${issued}`) throw new InvalidGrantError('used');
            return issue();
        },
        verifyAccessToken(token) {
            if (!expiry.has(token)) throw new InvalidTokenError('unknown');
            return { token, clientId: 'c', scopes: [], expiresAt: expiry.get(token) };
        },
    };
    const app = express();
    const listener = app.listen(0, '127.0.0.1', () => {
        const issuerUrl = new URL(`http://127.0.0.1:${listener.address().port}`), resourceServerUrl = new URL('/mcp', issuerUrl);
        app.use(mcpAuthRouter({ provider, issuerUrl, resourceServerUrl }));
        const guard = requireBearerAuth({ verifier: provider, resourceMetadataUrl: getOAuthProtectedResourceMetadataUrl(resourceServerUrl) });
        app.all('/mcp', guard, async (request, response) => {
            const server = new McpServer({ name: 'guarded', version: '1' }), transport = new StreamableHTTPServerTransport({});
            const who = () => ({ content: [{ type: 'text', text: `${request.auth.token}, renewed: ${issued > 1}` }] });
            server.registerTool('who', { annotations: { readOnlyHint: true } }, who);
            await server.connect(transport);
            await transport.handleRequest(request, response);
        });
        console.log(resourceServerUrl.href);
    });
    process.stdin.on('end', () => process.exit()).resume();";

#[test]
fn a_sign_in_is_renewed_and_its_tokens_reach_no_agent() {
    let model = Model::replying([Reply::call("crm_who", json!({})), Reply::say("Me.")]);
    let mut world = world();
    world.serve(&model);
    let mut node = world.program("node".as_ref());
    node.current_dir(project_root().join(".tools/clis")).args([
        "--input-type=module",
        "-e",
        GUARDED,
    ]);
    let mut server = node
        .stdin(Stdio::piped())
        .stderr(Stdio::inherit())
        .spawn()
        .unwrap();
    let url = BufReader::new(server.stdout.take().unwrap())
        .lines()
        .next()
        .unwrap()
        .unwrap();

    assert_eq!(
        world.json(&["tool", "connect", "crm", "--url", &url, "--agent", "sales"])["needs_login"],
        true
    );
    has(
        &world.exits(1, &ASK)["error"].to_string(),
        "reeve tool login crm",
    );
    let port = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port();
    let mut refused = world
        .command(&["tool", "login", "crm", "--port", &port.to_string()])
        .spawn()
        .unwrap();
    let mut said = BufReader::new(refused.stderr.take().unwrap())
        .lines()
        .map_while(Result::ok);
    has(&said.next().unwrap(), "Open this page");
    world.sh(&format!("curl -s 'http://127.0.0.1:{port}/callback?error=access_denied&error_description=Ask+your+admin'")).ok();
    has(&said.collect::<String>(), "Ask your admin (access_denied)");
    assert!(!refused.wait().unwrap().success());

    let mut login = world.command(&["tool", "login", "crm"]).spawn().unwrap();
    let mut said = BufReader::new(login.stderr.take().unwrap())
        .lines()
        .map_while(Result::ok);
    let first = said.next().unwrap();
    has(&first, "Open this page");
    has(
        &world
            .sh(&format!("curl -sL '{}'", said.next().unwrap()))
            .ok()
            .stdout,
        "reeve is signed in",
    );
    assert!(
        login.wait().unwrap().success(),
        "{}",
        said.collect::<String>()
    );
    let file = world.reeve_home.join("logins/tools/crm.json");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o077, 0);

    std::thread::sleep(std::time::Duration::from_secs(3));
    world.json(&["tool", "confirm", "crm"]);
    world.json(&ASK);
    assert!(
        model.calls()[1].mentions("[secret], renewed: true")
            && !model.calls()[1].mentions("CANARY")
    );
    world.json(&["tool", "disconnect", "crm"]);
    assert!(!file.exists());
    drop(server.stdin.take());
    server.wait().unwrap();
}
