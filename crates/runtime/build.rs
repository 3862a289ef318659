//! Splits the table of the `genai-prices` crate by vendor. The whole takes some 60 ms and 20 MiB to load, and a run
//! needs one vendor's part.

use std::env::var;
use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// The crate does not export its table, so it is read from the crate's files.
fn table() -> Result<PathBuf> {
    let how = ["metadata", "--format-version=1", "--locked", "--filter-platform", &var("TARGET")?];
    let said = Command::new(var("CARGO")?).args(how).stderr(Stdio::inherit()).output()?;
    let metadata: Value = serde_json::from_slice(&said.stdout).map_err(|_| "`cargo metadata` failed")?;
    let mut packages = metadata["packages"].as_array().into_iter().flatten();
    let manifest = packages.find(|it| it["name"] == "genai-prices").and_then(|it| it["manifest_path"].as_str());
    Ok(Path::new(manifest.ok_or("genai-prices is no dependency")?).with_file_name("data/prices.json"))
}

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=../../Cargo.lock");
    let vendors: Vec<Value> = serde_json::from_slice(&fs::read(table()?)?)?;
    for id in ["anthropic", "google", "openai"] {
        let own = vendors.iter().find(|vendor| vendor["id"] == id).ok_or(format!("the table has no {id}"))?;
        // A vendor may resell another's models.
        let resold = own["fallback_model_providers"].as_array().map_or(&[][..], Vec::as_slice);
        let part: Vec<_> = vendors.iter().filter(|it| it["id"] == id || resold.contains(&it["id"])).collect();
        fs::write(Path::new(&var("OUT_DIR")?).join(format!("{id}.json")), serde_json::to_vec(&part)?)?;
    }
    Ok(())
}
