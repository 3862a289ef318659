//! Which tools an activity may call. An empty list means none.

use serde::{Deserialize, Serialize};

use crate::audit::sha256;

/// Models allow 64 characters in a tool's name. This leaves room for the longest prefix that a CLI adds.
const MAX_WIRE_NAME: usize = 52;

named_enum! {
    /// A file, process or web tool. An agent CLI may have a built-in equivalent of these.
    pub enum Tool as "tool" {
        FsRead = "fs.read",
        FsSearch = "fs.search",
        FsLog = "fs.log",
        FsWrite = "fs.write",
        FsEdit = "fs.edit",
        FsDelete = "fs.delete",
        ProcSpawn = "proc.spawn",
        /// A shell with no network, which can write only to a scratch folder.
        ProcCompute = "proc.compute",
        WebFetch = "web.fetch",
    }
}

impl Tool {
    pub fn writes(self) -> bool {
        matches!(
            self,
            Self::FsWrite | Self::FsEdit | Self::FsDelete | Self::ProcSpawn
        )
    }
}

named_enum! {
    /// What a call outside the allowlist does to the run.
    #[derive(Default)]
    pub enum OnDenial as "on_denial" {
        #[default]
        Terminate = "terminate",
        Continue = "continue",
    }
}

/// Dotted tool names, each of which may end in `.*`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct Allowlist(Vec<String>);

impl TryFrom<Vec<String>> for Allowlist {
    type Error = String;

    fn try_from(names: Vec<String>) -> Result<Self, String> {
        let normalise = |name: String| {
            let name = name.trim();
            let stem = name.strip_suffix(".*").unwrap_or(name);
            if stem.is_empty() || stem.contains(|c: char| c == '*' || c == ',' || c.is_whitespace())
            {
                return Err(format!(
                    "`{name}` is not a tool; name one (`fs.read`) or a family (`fs.*`)"
                ));
            }
            Ok(name
                .strip_prefix("orbit.")
                .map_or_else(|| name.to_owned(), |rest| format!("reeve.{rest}")))
        };
        names
            .into_iter()
            .map(normalise)
            .collect::<Result<_, _>>()
            .map(Self)
    }
}

impl Allowlist {
    pub fn of(tools: &[&'static str]) -> Self {
        Self(tools.iter().map(ToString::to_string).collect())
    }

    pub fn allows(&self, tool: Tool) -> bool {
        self.names(tool.as_str())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the list allows the tool with this dotted name.
    pub fn names(&self, tool: &str) -> bool {
        self.0.iter().any(|entry| covers(entry, tool))
    }

    pub fn reads_graph(&self) -> bool {
        ["reeve.graph.search", "reeve.graph.show", "reeve.graph.refs"]
            .iter()
            .any(|tool| self.names(tool))
    }

    /// Whether the list allows any tool of the connected `server`.
    pub fn reaches(&self, server: &str) -> bool {
        self.0
            .iter()
            .any(|entry| entry.split('.').next() == Some(server))
    }

    /// The same list, without the tools that change a file or run a command.
    pub fn reading_only(&self) -> Self {
        let reading = self
            .tools()
            .filter(|tool| !tool.writes() && *tool != Tool::ProcCompute)
            .map(|tool| tool.as_str());
        Self(reading.chain(self.unknown()).map(str::to_owned).collect())
    }

    /// The same list, with the entries of `more` that it lacks.
    pub fn with(&self, more: &Self) -> Self {
        let mut entries = self.0.clone();
        for entry in &more.0 {
            if !entries.contains(entry) {
                entries.push(entry.clone());
            }
        }
        Self(entries)
    }

    /// The tools that both lists allow.
    pub fn within(&self, other: &Self) -> Self {
        let own = self.0.iter().filter(|entry| other.names(entry));
        let narrower = other.0.iter().filter(|entry| self.names(entry));
        Self::default().with(&Self(own.chain(narrower).cloned().collect()))
    }

    /// Whether an agent with these tools can read a file that it knows the path of.
    pub fn reads_files(&self) -> bool {
        self.allows(Tool::FsRead) || self.allows(Tool::ProcSpawn)
    }

    pub fn entries(&self) -> &[String] {
        &self.0
    }

    /// The file, process and web tools that the list allows.
    pub fn tools(&self) -> impl Iterator<Item = Tool> {
        Tool::ALL.iter().copied().filter(|tool| self.allows(*tool))
    }

    /// The entries that name no file, process or web tool.
    pub fn unknown(&self) -> impl Iterator<Item = &str> {
        self.0
            .iter()
            .map(String::as_str)
            .filter(|entry| !Tool::ALL.iter().any(|tool| covers(entry, tool.as_str())))
    }
}

/// The server whose tools `entry` names, unless it names some of reeve's own.
pub fn server_of(entry: &str) -> Option<&str> {
    let family = entry.split('.').next()?;
    let is_own = ["fs", "proc", "web", "reeve", "get_my_trust_context"].contains(&family);
    (!is_own).then_some(family)
}

/// Whether `entry` names what the operator grants: `web.fetch`, or tools of a connected server.
pub fn is_grantable(entry: &str) -> bool {
    server_of(entry).is_some() || covers(entry, Tool::WebFetch.as_str())
}

/// The entries for `names`, in which a server's name stands for all its tools.
pub fn entries_for(names: &[String]) -> Result<Allowlist, String> {
    let entry = |name: &String| match name.trim() {
        name if name.contains('.') => name.to_owned(),
        name => format!("{name}.*"),
    };
    names.iter().map(entry).collect::<Vec<_>>().try_into()
}

/// Whether the allowlist entry `entry`, which may end in `*`, matches `tool`.
pub fn covers(entry: &str, tool: &str) -> bool {
    match entry.strip_suffix('*') {
        Some(family) => tool.starts_with(family),
        None => tool == entry,
    }
}

/// A tool's name in the form that models and MCP clients accept.
pub fn wire_name(tool: &str) -> String {
    let tool = tool
        .strip_prefix("orbit.")
        .map_or_else(|| tool.to_owned(), |rest| format!("reeve.{rest}"));
    let name = tool.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    if name.len() <= MAX_WIRE_NAME {
        return name;
    }
    format!("{}_{}", &name[..MAX_WIRE_NAME - 9], &sha256(&name)[..8])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list(names: &[&str]) -> Result<Allowlist, String> {
        names
            .iter()
            .map(|name| name.to_string())
            .collect::<Vec<_>>()
            .try_into()
    }

    #[test]
    fn empty_means_none() {
        assert_eq!(list(&[]).unwrap().tools().count(), 0);
    }

    #[test]
    fn a_wildcard_covers_its_family_alone() {
        let list = list(&["fs.*", "orbit.task.show"]).unwrap();
        assert!(list.allows(Tool::FsDelete) && !list.allows(Tool::ProcSpawn));
        assert_eq!(list.unknown().collect::<Vec<_>>(), ["reeve.task.show"]);
    }

    #[test]
    fn loose_wildcards_are_refused() {
        for name in ["*", "*.*", "f*", ".*", "", "fs.read, fs.write"] {
            assert!(list(&[name]).is_err(), "{name}");
        }
    }
}
