//! The agents, routing data, executor and policy in `assets/`. Each is parsed when it is first needed.

use std::sync::LazyLock;

use reeve_core::asset::{Agent, Asset, Executor, Policy};
use reeve_core::router::Table;

/// The name and the text of a file in `assets/`.
macro_rules! asset {
    ($file:literal) => {
        ($file, include_str!(concat!("../../../assets/", $file)))
    };
}

/// A specialist's file, with the capability that they all have.
macro_rules! specialist {
    ($file:literal) => {
        (
            $file,
            concat!(
                include_str!(concat!("../../../assets/", $file)),
                include_str!("../../../assets/plain-answer.yaml")
            ),
        )
    };
}

/// The name and the text of each agent's file. The first is the default.
pub const AGENT_FILES: [(&str, &str); 7] = [
    specialist!("agents/engineering.yaml"),
    specialist!("agents/product.yaml"),
    specialist!("agents/marketing.yaml"),
    specialist!("agents/sales.yaml"),
    specialist!("agents/design.yaml"),
    specialist!("agents/operations.yaml"),
    asset!("agents/orchestrator.yaml"),
];

pub static AGENTS: LazyLock<Vec<Asset<Agent>>> = LazyLock::new(|| {
    AGENT_FILES
        .map(|(file, text)| Asset::parse(file, text).expect("the tests parse it"))
        .into()
});

pub static OPENCODE: LazyLock<Asset<Executor>> = LazyLock::new(|| {
    let (file, text) = asset!("executors/opencode.yaml");
    Asset::parse(file, text).expect("the tests parse it")
});

/// The text of the built-in agent called `name`.
pub fn agent_file(name: &str) -> Option<&'static str> {
    let position = AGENTS
        .iter()
        .position(|agent| Agent::same_name(&agent.name, name))?;
    Some(AGENT_FILES[position].1)
}

pub static ROUTING: LazyLock<Table<'static>> = LazyLock::new(|| {
    let files = [
        asset!("routing/engineering.txt"),
        asset!("routing/product.txt"),
        asset!("routing/marketing.txt"),
        asset!("routing/sales.txt"),
        asset!("routing/design.txt"),
        asset!("routing/operations.txt"),
        asset!("routing/orchestrator.txt"),
    ];
    Table::parse(files).expect("the tests parse it")
});

pub static POLICY: LazyLock<Policy> = LazyLock::new(|| {
    let (file, text) = asset!("policy.yaml");
    Asset::parse(file, text).expect("the tests parse it").spec
});
