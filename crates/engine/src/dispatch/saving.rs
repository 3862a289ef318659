//! Decides whether a run's document is saved in the repository, and where.

use reeve_core::artifact::ArtifactKind;
use reeve_core::destination::{Destination, request_in};
use reeve_core::open_web::Material;
use reeve_core::problem::{Code, Problem};
use reeve_core::profile::Operation;
use reeve_core::task::{Purpose, Task};

use super::Dispatch;
use crate::Result;

pub(super) fn resolve(task: &Task, dispatch: &mut Dispatch) -> Result<()> {
    let invalid = |why: String| {
        Problem::new(
            Code::InvalidInput,
            format!("the document cannot be saved: {why}"),
        )
    };
    let capability = &mut dispatch.capability;
    let is_document =
        dispatch.grant.suggests.unwrap_or(capability.produces) == ArtifactKind::Document;
    let asked = request_in(&task.description).filter(|_| is_document && task.activity.is_none());
    let destination = match (&task.options.save, asked) {
        _ if task.next != Purpose::Work => return Ok(()),
        (Some(_), _) if !is_document => {
            return Err(invalid(format!("{} makes a diff", capability.name))
                .hint("leave out `--save`, or choose a capability that writes a document"));
        }
        (Some(path), _) => Destination::new(None, path),
        (None, Some((_, path))) => Destination::new(task.folder.as_deref(), path),
        (None, None) => return Ok(()),
    };
    let destination = destination.map_err(invalid)?;
    let path = &destination.path;
    let hindrance = if task.base_commit.is_none() {
        Some("there is no commit to add it to".to_owned())
    } else if capability.proposes_plan || capability.activity.output_schema_json.is_some() {
        Some(format!("what {} makes is not for a file", capability.name))
    } else {
        None
    };
    if let Some(why) = hindrance.as_ref().filter(|_| task.options.save.is_some()) {
        return Err(invalid(why.clone())
            .hint("leave out `--save`, and use `reeve artifact save` afterwards"));
    }
    let only_suggests = dispatch
        .grant
        .suggests
        .map(|_| format!("at {} a run only suggests", dispatch.grant.level));
    if let Some(why) = hindrance.or(only_suggests) {
        dispatch
            .warnings
            .push(format!("the document is not saved as {path}, since {why}"));
        return Ok(());
    }
    let profile = dispatch.profile.clone().saving_to(&destination);
    let file = if destination.is_folder() {
        format!("{path}file")
    } else {
        path.clone()
    };
    let verdict = profile.check(Operation::Modify, &file);
    if !verdict.allowed() {
        return Err(invalid(format!(
            "{path} may not be written, since {verdict}"
        )));
    }
    if !destination.is_markdown() {
        capability.sections.clear();
        capability.rules.clear();
    }
    // What a check prints would show the repository.
    if !dispatch.sees(Material::Repository) {
        dispatch.repairs = 0;
    }
    dispatch.profile = profile;
    dispatch.destination = Some(destination);
    Ok(())
}
