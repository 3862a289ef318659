//! Who gets into the server. Each refusal stands beside the same request, let through.

use std::io::Read;

use reeve_testkit::{Server, World, eventually};
use serde_json::json;

use crate::{add, has, lacks, run, status, text, world, world_with};

pub fn token(world: &World, name: &str, flags: &[&str]) -> String {
    text(&world.json(&[&["token", "create", name], flags].concat())["token"]).to_owned()
}

#[test]
fn every_route_needs_a_token() {
    let world = world();
    let server = Server::start(&world, &[]);
    let inbox = format!(
        "/w/{}/inbox",
        text(&world.json(&["workspace", "show"])["id"])
    );
    for path in [&inbox, "/assets/app.js", "/api/v1/openapi.json"] {
        assert_eq!(
            server
                .send_as(&server.token, &format!("GET {path}"), "")
                .status,
            200
        );
    }
    let mut lines = [
        "/",
        &inbox,
        "/assets/app.js",
        "/api/v1/openapi.json",
        "/mcp",
        "/none",
    ]
    .map(|path| format!("GET {path}"))
    .to_vec();
    for (path, methods) in server.get("openapi.json")["paths"].as_object().unwrap() {
        let path = path.replace("{id}", "x");
        lines.extend(
            methods
                .as_object()
                .unwrap()
                .keys()
                .map(|method| format!("{} {path}", method.to_uppercase())),
        );
    }
    assert!(lines.len() > 45);
    for line in lines {
        assert_eq!(
            [
                server.send(&line, &[], "").status,
                server.send_as("", &line, "").status
            ],
            [401, 401],
            "{line}"
        );
    }
    assert_eq!(
        server
            .send(
                &format!("GET /api/v1/tasks?token={}", server.token),
                &[],
                ""
            )
            .status,
        401
    );
}

#[test]
fn only_an_operator_decides_and_the_log_says_who() {
    let world = world_with(r#"echo four >> README.md; echo "$ANTHROPIC_API_KEY" > run.key"#);
    let (task, server) = (run(&world, &[]), Server::start(&world, &[]));
    let patch = world.reeve(&["task", "diff", &task]).ok().stdout;
    let runs_key = patch.lines().last().unwrap().trim_start_matches('+');
    assert!(runs_key.len() > 20, "{patch}");
    let [gone, viewer, ada] = [("gone", "operator"), ("vi", "viewer"), ("ada", "operator")]
        .map(|(name, role)| token(&world, name, &["--role", role]));
    assert_eq!(server.send_as(&gone, "GET /api/v1/tasks", "").status, 200);
    world.json(&["token", "revoke", "gone"]);

    let approve = format!("POST /api/v1/decisions/{task}/approve");
    let refusals = [&gone, runs_key, &viewer]
        .map(|token| server.send_as(token, &approve, "").json()["error"]["code"].clone());
    assert_eq!(refusals, ["unauthorized", "unauthorized", "forbidden"]);
    assert_eq!(status(&world, &task), "review");
    assert_eq!(
        world
            .events()
            .iter()
            .filter(|kind| *kind == "access.denied")
            .count(),
        3
    );
    has(
        &server
            .send_as(&viewer, &format!("GET /api/v1/decisions/{task}"), "")
            .ok()
            .to_string(),
        "+four",
    );

    assert_eq!(
        server.send_as(&ada, &approve, "").ok()["decided_by"],
        "token:ada"
    );
    assert_eq!(
        server.get("chronicle?type=decision&actor=token:ada")["items"][0]["type"],
        "decision.approved"
    );
    has(&world.read("README.md"), "four");
    let rows = world
        .postgres
        .as_ref()
        .map(|postgres| postgres.sql("SELECT database_to_xml(false, false, '')"));
    world.write("../data/rows", &rows.unwrap_or_default());
    let stored = |text: &str| {
        world
            .sh(&format!(
                "grep -rqF {text} '{}'",
                world.reeve_home.display()
            ))
            .status
            == Some(0)
    };
    assert_eq!(
        [stored("token:ada"), stored(&ada), stored(&server.token)],
        [true, false, false]
    );
}

#[test]
fn an_agent_cannot_reach_the_server_even_with_its_token() {
    let mut world = world();
    let server = Server::start(&world, &[]);
    let call = format!(
        "curl -s --noproxy '*' -o /dev/null -w '%{{http_code}}' -H 'Authorization: Bearer {}' {}/api/v1/tasks",
        server.token, server.url
    );
    assert_eq!(world.sh(&call).stdout, "200");
    world.agent(&format!("echo \"status $({call})\" > reached"));
    let task = run(&world, &[]);
    has(&world.reeve(&["task", "diff", &task]).stdout, "status 000");
}

#[test]
fn a_foreign_host_or_origin_is_refused() {
    let world = world();
    let server = Server::start(&world, &[]);
    let (bearer, port) = (
        format!("Bearer {}", server.token),
        server.url.rsplit(':').next().unwrap(),
    );
    let status = |header: (&str, &str)| {
        server
            .send(
                "POST /api/v1/budget",
                &[("authorization", &bearer), header],
                r#"{"daily":1}"#,
            )
            .status
    };
    for host in [
        "rebound.example",
        "localhost.example",
        "127.0.0.1.example",
        "rebound.example@localhost",
        "",
    ] {
        assert_eq!(status(("host", host)), 403, "{host}");
    }
    for origin in [
        "https://rebound.example",
        "null",
        "http://127.0.0.1:1",
        &format!("https://127.0.0.1:{port}"),
    ] {
        assert_eq!(status(("origin", origin)), 403, "{origin}");
    }
    assert_eq!(world.events(), ["access.denied"; 9]);
    assert_eq!(
        [
            status(("host", "localhost:8000")),
            status(("host", "[::1]:1")),
            status(("origin", &server.url))
        ],
        [200; 3]
    );
}

#[test]
fn the_link_sets_a_cookie_that_writes_only_with_an_origin() {
    let world = world();
    let server = Server::start(&world, &[]);
    assert!(
        !server
            .send("GET /?token=wrong", &[], "")
            .headers
            .contains_key("set-cookie")
    );
    let linked = server.send(&format!("GET /?token={}", server.token), &[], "");
    let set = linked.headers["set-cookie"].to_str().unwrap();
    has(set, "HttpOnly; SameSite=Lax");
    assert_eq!(
        (linked.status, linked.headers["location"].to_str().unwrap()),
        (303, "/")
    );
    let cookie = format!("theme=grün; {}", set.split(';').next().unwrap());
    let write = |headers: &[(&str, &str)]| {
        server
            .send("POST /api/v1/budget", headers, r#"{"daily":1}"#)
            .status
    };
    assert_eq!(
        [
            write(&[("cookie", &cookie)]),
            write(&[("cookie", &cookie), ("origin", &server.url)])
        ],
        [403, 200]
    );
    has(
        linked.headers["content-security-policy"].to_str().unwrap(),
        "default-src 'none'; script-src 'self';",
    );
}

#[test]
fn beyond_loopback_it_answers_to_its_public_name() {
    let world = world();
    has(
        text(&world.exits(2, &["serve", "--bind", "0.0.0.0"])["error"]["hint"]),
        "--public-url",
    );
    let mut server = Server::start(&world, &["--public-url", "https://reeve.example"]);
    assert_eq!(server.url, "https://reeve.example");
    let socket = world
        .sh(&format!("ss -Hltnp | grep 'pid={},'", server.process.id()))
        .ok()
        .stdout;
    server.url = socket.split_whitespace().nth(3).unwrap().to_owned();
    let link = format!("GET /?token={}", server.token);
    has(
        server.send(&link, &[("host", "reeve.example")], "").headers["set-cookie"]
            .to_str()
            .unwrap(),
        "; Secure",
    );
    assert_eq!(
        server.send(&link, &[("host", "other.example")], "").status,
        403
    );
}

#[test]
fn a_token_opens_only_its_workspaces() {
    let mut world = crate::lone_world();
    let (server, first) = (
        Server::start(&world, &[]),
        world.json(&["workspace", "show"])["id"].clone(),
    );
    let task = server.post("tasks", json!({ "text": "fix the readme" }));
    world.enter_new("second");
    let (second, bound) = (
        world.json(&["workspace", "show"])["id"].clone(),
        token(&world, "bound", &[]),
    );
    let (first, task) = (text(&first), text(&task["id"]));
    for path in [
        format!("/api/v1/tasks?workspace={first}"),
        format!("/w/{first}/tasks"),
        format!("/api/v1/tasks/{task}"),
    ] {
        let status = |token| server.send_as(token, &format!("GET {path}"), "").status;
        assert_eq!(
            [status(&bound), status(&server.token)],
            [404, 200],
            "{path}"
        );
    }
    let seen = server.send_as(&bound, "GET /api/v1/workspaces", "").ok();
    assert_eq!(
        (
            seen["items"].as_array().unwrap().len(),
            &seen["items"][0]["id"]
        ),
        (1, &second)
    );
    lacks(
        &server
            .send_as(&bound, &format!("GET /w/{}/inbox", text(&second)), "")
            .text,
        first,
    );
}

#[test]
fn a_refusal_is_on_record_only_in_the_workspace_that_it_was_for() {
    let mut world = crate::lone_world();
    let (server, first) = (
        Server::start(&world, &[]),
        world.json(&["workspace", "show"])["id"].clone(),
    );
    let own_folder = world.enter_new("second");
    let (second, task) = (
        world.json(&["workspace", "show"])["id"].clone(),
        add(&world, "write a PRD", &[]),
    );
    let (first, second) = (text(&first), text(&second));
    world.repo = own_folder;
    let viewer = token(
        &world,
        "stranger",
        &["--role", "viewer", "--workspace", "../second"],
    );
    token(&world, "both", &["--workspace", ".", "--workspace", second]);
    let cancel = |token: &str, query: &str| {
        server
            .send_as(
                token,
                &format!("POST /api/v1/tasks/{task}/cancel{query}"),
                "",
            )
            .status
    };
    let statuses = [
        "",
        &format!("?workspace={second}"),
        &format!("?workspace={first}"),
    ]
    .map(|query| cancel(&viewer, query));
    assert_eq!(statuses, [403; 3]);
    world.json(&["token", "revoke", "stranger"]);
    assert_eq!(cancel(&viewer, ""), 401);

    let log = |workspace| {
        server
            .get(&format!("events?workspace={workspace}"))
            .to_string()
    };
    for foreign in ["stranger", &task, second] {
        lacks(&log(first), foreign);
        has(&log(second), foreign);
    }
    lacks(&log(second), first);
    assert_eq!(
        [first, second].map(|workspace| log(workspace).matches("access.denied").count()),
        [1, 3]
    );
}

#[test]
fn metrics_count_only_the_runs_of_the_tokens_workspace() {
    let mut world = crate::lone_world();
    world.agent("touch made");
    let (server, own) = (
        Server::start(&world, &[]),
        token(&world, "own", &["--role", "viewer"]),
    );
    server.post("tasks", json!({ "text": "fix the readme", "start": true }));
    let counts_it = |token: &str| {
        server
            .send_as(token, "GET /metrics", "")
            .text
            .contains("reeve_runs_total{")
    };
    eventually("the run is counted", || counts_it(&server.token));
    world.enter_new("second");
    let other = token(&world, "other", &["--role", "viewer"]);
    assert_eq!([counts_it(&own), counts_it(&other)], [true, false]);
    has(
        &server.send_as(&other, "GET /metrics", "").text,
        "reeve_run_duration_seconds_count 0",
    );
}

#[test]
fn revoking_a_token_ends_its_stream() {
    let world = world();
    let (server, token) = (
        Server::start(&world, &[]),
        token(&world, "reader", &["--role", "viewer"]),
    );
    let mut curl = world.program("curl".as_ref());
    curl.args([
        "-sN",
        "--max-time",
        "120",
        "--oauth2-bearer",
        &token,
        &format!("{}/api/v1/events/stream", server.url),
    ]);
    let mut curl = curl.spawn().unwrap();
    curl.stdout
        .as_mut()
        .unwrap()
        .read_exact(&mut [0; 6])
        .unwrap();
    world.json(&["token", "revoke", "reader"]);
    server.post("tasks", json!({ "text": "fix the secret" }));
    let ended = curl.wait_with_output().unwrap();
    assert_eq!(
        (
            ended.status.code(),
            String::from_utf8(ended.stdout).unwrap().trim()
        ),
        (Some(0), "")
    );
}

#[test]
fn a_large_request_is_refused_before_it_is_read() {
    let world = world();
    let server = Server::start(&world, &[]);
    let post = |bytes: usize, flags: &str| {
        world.write(
            "../body",
            &json!({ "text": "fix ".repeat(bytes / 4) }).to_string(),
        );
        let call = format!(
            "curl -s -o /dev/null -w '%{{http_code}}' --oauth2-bearer {} {flags} -d @../body",
            server.token
        );
        world
            .sh(&format!("{call} {}/api/v1/tasks", server.url))
            .stdout
    };
    assert_eq!(
        [
            post(1 << 20, ""),
            post(17 << 20, ""),
            post(17 << 20, "-H 'Transfer-Encoding: chunked'")
        ],
        ["201", "413", "413"]
    );
}
