//! Compiles the built-in agents and their routing data, so that no start of reeve parses them.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

use reeve_core::asset::{Agent, Asset};
use reeve_core::router::Table;
use serde_json::{Value, json};

/// The first is the default.
const AGENTS: &[&str] = &["engineering", "product", "marketing", "sales", "design", "operations", "orchestrator"];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=assets/agents");
    println!("cargo::rerun-if-changed=assets/routing");
    let read = |file: String| match fs::read_to_string(&file) {
        Ok(text) => Ok((file, text)),
        Err(error) => Err(format!("{file}: {error}")),
    };
    let mut agents = Vec::new();
    let mut routing = Vec::new();
    for name in AGENTS {
        let (file, text) = read(format!("assets/agents/{name}.yaml"))?;
        let agent = Asset::<Agent>::parse(&file, &text).map_err(|problem| problem.message)?;
        let spec = serde_saphyr::from_str::<Value>(&text)?["spec"].take();
        // Read without its type, a bare `404` or `no` stops being a string.
        serde_json::from_value::<Agent>(spec.clone()).map_err(|error| format!("{file}: {error}; put it in quotes"))?;
        agents.push(json!([agent.name, spec]));
        routing.push(read(format!("assets/routing/{name}.txt"))?);
    }
    let table = Table::compile(routing.iter().map(|(file, text)| (file.as_str(), text.as_str())))?;
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?);
    fs::write(out.join("agents.json"), serde_json::to_string(&agents)?)?;
    fs::write(out.join("routing.bin"), table)?;
    Ok(())
}
