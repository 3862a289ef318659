//! Decides whether a run's document is saved in the repository, and where.

use reeve_core::artifact::ArtifactKind;
use reeve_core::destination::{Destination, paths_asked_for};
use reeve_core::open_web::Material;
use reeve_core::problem::{Code, Problem};
use reeve_core::profile::{Operation, Profile};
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
    let paths = paths_asked_for(task, &dispatch.request);
    // Files that are already written cannot be moved, so the first path stays.
    let asked = paths
        .first()
        .filter(|_| is_document && task.activity.is_none());
    let destination = match (&task.options.save, asked) {
        _ if task.next != Purpose::Work => return Ok(()),
        (Some(_), _) if !is_document => {
            return Err(invalid(format!("{} makes a diff", capability.name))
                .hint("leave out `--save`, or choose a capability that writes a document"));
        }
        (Some(path), _) => Destination::new(None, path),
        (None, Some(path)) => Destination::new(task.folder.as_deref(), path),
        (None, None) => return Ok(()),
    };
    let hindrance = match &destination {
        Err(why) => Some(why.clone()),
        Ok(_) if task.base_commit.is_none() => Some("there is no commit to add it to".to_owned()),
        Ok(_) if capability.proposes_plan || capability.activity.output_schema_json.is_some() => {
            Some(format!("what {} makes is not for a file", capability.name))
        }
        Ok(destination) => why_denied(&dispatch.profile, destination),
    };
    // A path in the task's text may have been misread, so that costs only the saving.
    if let Some(why) = hindrance.as_ref().filter(|_| task.options.save.is_some()) {
        return Err(invalid(why.clone()).hint(
            "choose another path, or leave out `--save` and use `reeve artifact save` afterwards",
        ));
    }
    let only_suggests = dispatch
        .grant
        .suggests
        .map(|_| format!("at {} a run only suggests", dispatch.grant.level));
    if let Some(why) = hindrance.or(only_suggests) {
        dispatch
            .warnings
            .push(format!("the document is not saved: {why}"));
        return Ok(());
    }
    let destination = destination.map_err(invalid)?;
    let elsewhere = |path: &&String| {
        Destination::new(task.folder.as_deref(), path).as_ref() != Ok(&destination)
    };
    if let Some(path) = paths.last().filter(elsewhere) {
        dispatch.warnings.push(format!(
            "the document goes to {}, and not to {path}; to move it, use `reeve task amend`",
            destination.path
        ));
    }
    if !destination.is_markdown() {
        capability.sections.clear();
        capability.rules.clear();
    }
    // What a check prints would show the repository.
    if !dispatch.sees(Material::Repository) {
        dispatch.repairs = 0;
    }
    dispatch.profile = dispatch.profile.clone().saving_to(&destination);
    dispatch.destination = Some(destination);
    Ok(())
}

fn why_denied(profile: &Profile, destination: &Destination) -> Option<String> {
    let path = &destination.path;
    let file = if destination.is_folder() {
        format!("{path}file")
    } else {
        path.clone()
    };
    let profile = profile.clone().saving_to(destination);
    let verdict = profile.check(Operation::Modify, &file);
    (!verdict.allowed()).then(|| format!("{path} may not be written, since {verdict}"))
}
