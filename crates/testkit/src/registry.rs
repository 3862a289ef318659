//! A package registry on loopback, for npm, pip, cargo, Go, Maven and RubyGems. All of them can read one
//! that is only a folder of files.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Stdio};

use serde_json::{Value, json};

use crate::{World, project_root};

/// `scripts/isolated` routes this address to loopback, and the gateway takes it for a public one.
const ADDRESS: &str = "203.0.113.7";

pub struct Registry {
    /// Its host and port.
    pub authority: String,
    pub folder: PathBuf,
    server: Child,
}

impl Drop for Registry {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Registry {
    /// Serves what `scripts/test` has downloaded, and points the user's tools and the sandbox at it.
    pub fn start(world: &mut World) -> Self {
        let folder = world.root.join("registry");
        fs::create_dir(&folder).unwrap();
        let mut server = world.program("python3".as_ref());
        server.args(["-u", "-m", "http.server", "0", "--bind", ADDRESS]);
        server.stderr(File::create(folder.join("log")).unwrap());
        let server = server.current_dir(&folder).stdout(Stdio::piped());
        let mut server = server.spawn().unwrap();
        let mut lines = BufReader::new(server.stdout.as_mut().unwrap()).lines();
        let greeting = lines.next().unwrap().unwrap();
        let port = greeting
            .split(' ')
            .skip_while(|word| *word != "port")
            .nth(1);
        let registry = Self {
            authority: format!("{ADDRESS}:{}", port.unwrap()),
            folder,
            server,
        };

        let tools = ["clis/node_modules/.bin", "python/bin", "just/bin"];
        let tools = tools.map(|folder| project_root().join(".tools").join(folder));
        // Only the package managers are taken from there, and not the agent CLIs or Python.
        for (folder, names) in tools.iter().zip(["pnpm yarn bun", "uv poetry", "just"]) {
            let link = format!(
                "for name in {names}; do ln -s '{}'/$name ../home/bin; done",
                folder.display()
            );
            world.sh(&format!("mkdir -p ../home/bin; {link}")).ok();
        }
        let path = format!(
            "{}/bin:{}",
            world.home.display(),
            world.env["PATH"].display()
        );
        world.env.insert("PATH", path.into());
        let variables = [
            ("PIP_INDEX_URL", registry.url("pypi")),
            ("PIP_TRUSTED_HOST", registry.authority.clone()),
            ("PIP_RETRIES", "0".to_owned()),
            ("UV_DEFAULT_INDEX", registry.url("pypi")),
            ("POETRY_KEYRING_ENABLED", "false".to_owned()),
            ("GOPROXY", registry.url("go")),
            ("GOSUMDB", "off".to_owned()),
            ("npm_config_fetch_retries", "0".to_owned()),
        ];
        let mut settings = format!(
            "[egress]\nallow = ['{}']\n[sandbox.env]\n",
            registry.authority
        );
        for (name, value) in variables {
            settings += &format!("{name} = '{value}'\n");
            world.env.insert(name, value.into());
        }
        world.configure_more(&settings);
        registry.add_downloads(world);
        registry
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}/{path}/", self.authority)
    }

    /// How many requests have named `part`.
    pub fn requests(&self, part: &str) -> usize {
        let log = fs::read_to_string(self.folder.join("log")).unwrap();
        log.lines().filter(|line| line.contains(part)).count()
    }

    pub fn stop(&mut self) {
        let _ = self.server.kill().and_then(|()| self.server.wait());
    }

    fn add_downloads(&self, world: &World) {
        let downloads = fs::read_dir(project_root().join(".tools/packages")).unwrap();
        for file in downloads.map(|entry| entry.unwrap().path()) {
            let name = file.file_name().unwrap().to_str().unwrap();
            let content = fs::read(&file).unwrap();
            let digest = |command: &str| {
                let printed = world
                    .sh(&format!("< '{}' {command}", file.display()))
                    .ok()
                    .stdout;
                printed.split_whitespace().next().unwrap().to_owned()
            };
            if let Some(stem) = name.strip_suffix(".tgz") {
                let (package, version) = stem.rsplit_once('-').unwrap();
                self.put(&format!("tarballs/{name}"), &content);
                let integrity = digest("openssl dgst -sha512 -binary | base64 -w0");
                self.list_on_npm(package, version, &integrity);
            } else if name.ends_with(".whl") {
                let package = name
                    .split('-')
                    .next()
                    .unwrap()
                    .to_lowercase()
                    .replace('_', "-");
                self.put(&format!("pypi/{package}/{name}"), &content);
            } else if name == "hex-0.4.3.crate" {
                self.put("crates/hex/0.4.3/download", &content);
                let settings = json!({ "dl": format!("http://{}/crates", self.authority) });
                self.put("cargo/config.json", settings.to_string().as_bytes());
                let features = json!({ "alloc": [], "default": ["std"], "std": ["alloc"] });
                let entry = json!({ "name": "hex", "vers": "0.4.3", "deps": [], "features": features, "cksum": digest("sha256sum") });
                self.put("cargo/3/h/hex", entry.to_string().as_bytes());
            }
        }
    }

    fn list_on_npm(&self, package: &str, version: &str, integrity: &str) {
        let path = format!("npm/{package}");
        let earlier = fs::read(self.folder.join(&path)).unwrap_or_default();
        let mut listing: Value =
            serde_json::from_slice(&earlier).unwrap_or(json!({ "name": package }));
        let tarball = format!("{}{package}-{version}.tgz", self.url("tarballs"));
        let dist = json!({ "tarball": tarball, "integrity": format!("sha512-{integrity}") });
        listing["versions"][version] = json!({ "name": package, "version": version, "dist": dist });
        listing["time"][version] = json!("2020-01-01T00:00:00.000Z");
        listing["dist-tags"]["latest"] = json!(version);
        self.put(&path, listing.to_string().as_bytes());
    }

    fn put(&self, path: &str, content: &[u8]) {
        let file = self.folder.join(path);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, content).unwrap();
    }
}
