//! Compiles the built-in policy, agents and routing data, so that no start of reeve parses them.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

use reeve_core::asset::{Agent, Asset, Policy, Spec};
use reeve_core::router::Table;
use serde_json::Value;

/// The first is the default.
const AGENTS: &[&str] = &["engineering", "product", "marketing", "sales", "design", "operations", "orchestrator"];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=assets");
    let (mut agents, mut specs, mut routing) = (Vec::new(), Vec::new(), Vec::new());
    for name in AGENTS {
        let (agent, spec) = compile::<Agent>(format!("assets/agents/{name}.yaml"))?;
        specs.push((agent.name.clone(), spec));
        agents.push(agent);
        routing.push(read(format!("assets/routing/{name}.txt"))?);
    }
    let (_, policy) = compile::<Policy>("assets/policy.yaml".to_owned())?;
    let table = Table::compile(routing.iter().map(|(file, text)| (file.as_str(), text.as_str())))?;
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?);
    fs::write(out.join("agents.json"), serde_json::to_string(&specs)?)?;
    fs::write(out.join("agents.bin"), Table::new(&table).ok_or("the table is unreadable")?.compile_agents(&agents))?;
    fs::write(out.join("policy.json"), policy.to_string())?;
    fs::write(out.join("routing.bin"), table)?;
    Ok(())
}

/// The file's name and its text.
fn read(file: String) -> Result<(String, String), String> {
    let text = fs::read_to_string(&file).map_err(|error| format!("{file}: {error}"))?;
    Ok((file, text))
}

/// The asset, and its `spec` as JSON.
fn compile<S: Spec>(file: String) -> Result<(Asset<S>, Value), Box<dyn Error>> {
    let (file, text) = read(file)?;
    let asset = Asset::<S>::parse(&file, &text).map_err(|problem| problem.message)?;
    let spec = serde_saphyr::from_str::<Value>(&text)?["spec"].take();
    // Read without its type, a bare `404` or `no` stops being a string.
    serde_json::from_value::<S>(spec.clone()).map_err(|error| format!("{file}: {error}; put it in quotes"))?;
    Ok((asset, spec))
}
