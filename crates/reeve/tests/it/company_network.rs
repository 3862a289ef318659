//! A company's network: its proxy, its certificate authority, and its private registry.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use reeve_testkit::{World, project_root};
use serde_json::json;

use crate::{has, lacks, text, world};

/// A name that only the proxy can resolve.
const REGISTRY: &str = "packages.corp.test";
const PASSWORD: &str = "CANARY-PROXY-PASSWORD";

/// A registry on HTTPS and on HTTP, with a certificate of the company's own, and a proxy before it.
struct Company {
    world: World,
    servers: Child,
    proxy_port: u64,
    http_port: u64,
}

impl Drop for Company {
    fn drop(&mut self) {
        let _ = self.servers.kill().and_then(|()| self.servers.wait());
    }
}

impl Company {
    fn start() -> Self {
        let mut world = world();
        let new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
        world.sh(&format!(
            "mkdir ../tls && cd ../tls && {new} -subj /CN=company -keyout ca.key -out ca.crt && cat ca.key ca.crt > ca.pem && \
             {new} -subj /CN=registry -CA ca.crt -CAkey ca.key -keyout leaf.key -out leaf.crt \
             -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:{REGISTRY}"
        )).ok();
        let mut node = world.program("node".as_ref());
        node.arg(project_root().join("crates/testkit/company.mjs"))
            .arg(format!("me:{PASSWORD}"));
        let mut servers = node
            .current_dir(world.root.join("tls"))
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let ports = BufReader::new(servers.stdout.take().unwrap())
            .lines()
            .next()
            .unwrap()
            .unwrap();
        let [proxy_port, http_port] = serde_json::from_str(&ports).unwrap();
        world.configure(&format!("[egress]\nallow = ['{REGISTRY}', 'localhost']"));
        Self {
            world,
            servers,
            proxy_port,
            http_port,
        }
    }

    fn use_proxy(&mut self, password: &str) {
        for name in ["HTTPS_PROXY", "http_proxy"] {
            let proxy = format!("http://me:{password}@127.0.0.1:{}", self.proxy_port);
            self.world.env.insert(name, proxy.into());
        }
    }

    fn trust_its_authority(&mut self) {
        for name in ["CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"] {
            let file = self.world.root.join("tls/ca.pem");
            self.world.env.insert(name, file.into());
        }
    }

    /// All that `script` prints in a sandbox.
    fn inside(&self, script: &str) -> String {
        let ran = self.world.reeve(&["sandbox", "--", "sh", "-c", script]);
        ran.stdout + &ran.stderr
    }

    fn fetch(&self, url: &str) -> String {
        let ran = self.world.reeve(&[
            "tool",
            "call",
            "web.fetch",
            &json!({ "url": url }).to_string(),
        ]);
        ran.stdout + &ran.stderr
    }
}

#[test]
fn a_listed_host_is_reached_through_the_users_proxy_and_trusted_by_their_authority() {
    let mut company = Company::start();
    let url = format!("https://{REGISTRY}/");
    let download = format!("curl -sS {url}");
    has(&company.inside(&download), "502");

    company.use_proxy(PASSWORD);
    has(&company.inside(&download), "certificate");
    has(&company.fetch(&url), "cannot fetch it");

    company.trust_its_authority();
    assert_eq!(company.inside(&download), "a package");
    has(&company.fetch(&url), "a package");
    let by_node = format!(
        r#"node -e 'require("http").request("http://127.0.0.1:18787", {{ method: "CONNECT", path: "{REGISTRY}:443" }})
           .on("connect", (_, socket) => require("tls").connect({{ socket, servername: "{REGISTRY}" }},
           () => {{ console.log("trusted"); process.exit(); }})).end()'"#
    );
    assert_eq!(company.inside(&by_node), "trusted\n");

    company.use_proxy("wrong");
    has(&company.inside(&download), "502");
}

#[test]
fn a_proxy_opens_no_other_host_and_its_password_and_the_authoritys_key_stay_outside() {
    let mut company = Company::start();
    company.use_proxy(PASSWORD);
    company.trust_its_authority();
    for host in ["other.corp.test", "localhost"] {
        let download = format!("curl -sSk --noproxy '' https://{host}/");
        assert_eq!(company.world.sh(&download).stdout, "a package");
        has(&company.inside(&download), "was refused");
    }

    // This proxy answers a plain request by quoting it, so one that needs a password gets none.
    let plain = format!("http://{REGISTRY}/quote");
    let by_plain_http = |company: &Company| {
        [
            company.inside(&format!("curl -s {plain}")),
            company.fetch(&plain),
        ]
    };
    has(
        &company.world.sh(&format!("curl -s {plain}")).stdout,
        "proxy-authorization",
    );
    for answer in by_plain_http(&company) {
        has(&answer, "cannot reach");
    }
    let open_proxy = format!("127.0.0.1:{}", company.proxy_port);
    company.world.env.insert("http_proxy", open_proxy.into());
    for answer in by_plain_http(&company) {
        has(&answer, &format!("{plain} {{"));
    }

    company.world.env.insert(
        "https_proxy",
        format!("http://me@corp.test:{PASSWORD}@127.0.0.1:9").into(),
    );
    company.world.env.insert("REEVE_LOG", "debug".into());
    let connect =
        format!("curl -s -X CONNECT --request-target {REGISTRY}:443 http://127.0.0.1:18787");
    for answer in [
        company.inside(&connect),
        company.fetch(&format!("https://{REGISTRY}/")),
    ] {
        has(&answer, "Connection refused");
        lacks(&answer, PASSWORD);
    }
    let seen = company.inside(r#"env; cat "$CURL_CA_BUNDLE" "$NODE_EXTRA_CA_CERTS""#);
    has(&seen, "BEGIN CERTIFICATE");
    lacks(&seen, "PRIVATE KEY");
    lacks(&seen, PASSWORD);
}

#[test]
fn a_private_address_needs_the_opt_in_which_never_opens_this_machine() {
    let mut company = Company::start();
    let port = company.http_port;
    // Every address of 10.203.0.0/24 leads to this test's own loopback.
    for (key, host, is_reached) in [
        ("allow", "10.203.0.7", false),
        ("private", "10.203.0.7", true),
        ("private", "localhost", false),
    ] {
        company
            .world
            .configure(&format!("[egress]\n{key} = ['{host}:{port}']"));
        let url = format!("http://{host}:{port}/");
        let download = format!("curl -s --noproxy '' {url}");
        assert_eq!(company.world.sh(&download).stdout, "a package");
        has(
            &company.inside(&download),
            if is_reached {
                "a package"
            } else {
                "is refused"
            },
        );
        has(&company.fetch(&url), "is refused");
    }
    company
        .world
        .configure("[egress]\nprivate = ['https://packages.corp.test/']");
    has(
        text(&company.world.exits(2, &["task", "list"])["error"]["message"]),
        "is not a host",
    );
}
