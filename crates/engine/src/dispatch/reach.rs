//! What a run can reach beyond its capability: granted tools, the open web, and attachments.

use reeve_core::allowlist::{Allowlist, Tool};
use reeve_core::artifact::ArtifactKind;
use reeve_core::asset::Capability;
use reeve_core::attachment::AttachmentKind;
use reeve_core::open_web::{Material, Sight};
use reeve_core::problem::{Code, Problem};
use reeve_core::profile::{Denies, Profile};
use reeve_core::task::{Purpose, Task};

use crate::context::access::Access;
use crate::context::grants;
use crate::{Context, Result};

#[derive(Default)]
pub(super) struct Reach {
    pub open_web: Option<Sight>,
    pub warnings: Vec<String>,
}

/// Adds the operator's grants to `capability`, and takes away what it may not have on the open web.
pub(super) fn extend(
    cx: &Context,
    task: &Task,
    agent: &str,
    capability: &mut Capability,
) -> Result<Reach> {
    let mut reach = Reach::default();
    if task.next != Purpose::Work || task.activity.is_some() {
        return Ok(reach);
    }
    let grants = grants::current(cx)?;
    let tools = &mut capability.activity.tools;
    *tools = tools.with(&grants.added_to(agent, &capability.name));
    let Some(sight) = grants
        .open_web(agent)
        .filter(|_| tools.allows(Tool::WebFetch))
    else {
        return Ok(reach);
    };
    if capability.produces == ArtifactKind::Diff && !sight.has(Material::Repository) {
        reach.warnings.push(
            "a diff needs the repository, which `open_web_sees` does not list, so `web.fetch` keeps to the egress list".to_owned(),
        );
        return Ok(reach);
    }
    *tools = sight.narrow(tools);
    capability.reads_record &= sight.has(Material::Record);
    capability.reviews_change &= sight.has(Material::Repository);
    if !task.attachments.is_empty() && !sight.has(Material::Attachments) {
        let warning = "on the open web the agent does not get the task's attachments, since `open_web_sees` does not list them";
        reach.warnings.push(warning.to_owned());
    }
    reach.open_web = Some(sight.clone());
    Ok(reach)
}

/// Refuses a task with an image or a PDF that would not reach its model.
pub(super) fn ensure_takes_attachments(
    task: &Task,
    access: &Access,
    tools: &Allowlist,
) -> Result<()> {
    // The run that routes a task has no tools, and gets no attachment. It still costs money.
    let usual = Allowlist::of(&["fs.read"]);
    let tools = if task.next == Purpose::Routing {
        &usual
    } else {
        tools
    };
    let (harness, provider) = (&access.harness, access.provider());
    let mut media = task
        .attachments
        .iter()
        .filter(|one| one.kind != AttachmentKind::Text);
    let Some(refused) = media.find(|one| !harness.takes(one, provider, tools)) else {
        return Ok(());
    };
    let message = format!(
        "{} cannot send {} ({}) to {provider}",
        harness.name(),
        refused.name,
        refused.media_type
    );
    Err(Problem::new(Code::UnsupportedBackend, message)
        .hint("choose another `--provider` or `--backend`; Claude takes every kind of attachment"))
}

/// The repository may have `.reeve/context/` among its files.
pub(super) fn hide_context(profile: &mut Profile) {
    profile.denies.push(Denies {
        read: "./.reeve/context/**".parse().into_iter().collect(),
        modify: Vec::new(),
    });
}
