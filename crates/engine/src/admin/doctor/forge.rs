//! Tries the forge's token for each right that the workspace's settings need. It changes nothing.

use reeve_core::problem::{Code, Problem};
use reeve_core::workspace::Land;
use reeve_forge::User;

use super::{Finding, Health};
use crate::context::forge::{self, Connection, Intake};
use crate::forge::poll;
use crate::{Context, Result};

/// A login that is not the token's own, whose permission a forge always tells.
const SOMEONE_ELSE: &str = "ghost";

/// Empty if the workspace has no use for a forge.
pub(super) async fn findings(cx: &Context) -> Vec<Finding> {
    let Ok(catalog) = cx.catalog().await else {
        return Vec::new();
    };
    let pushes = catalog.settings.land == Land::PullRequest;
    let intake = catalog.settings.intake.as_ref();
    if !pushes && intake.is_none() {
        return Vec::new();
    }
    let signed_in = async {
        let forge = forge::connect(cx).await?;
        rights(&forge, pushes).await.map(|rights| (forge, rights))
    };
    let (forge, rights) = match signed_in.await {
        Ok(signed_in) => signed_in,
        Err(problem) => return vec![Finding::new("forge", Err(problem), Health::Failed)],
    };
    let mut findings = vec![
        Finding::new("forge", Ok(rights), Health::Failed),
        Finding::new("writers", writers(&forge).await, Health::Warning),
    ];
    if let Some(intake) = intake {
        findings.push(Finding::new(
            "intake",
            try_intake(cx, &forge, intake).await,
            Health::Failed,
        ));
    }
    findings
}

async fn rights(forge: &Connection, pushes: bool) -> Result<String> {
    let viewer = forge
        .api
        .viewer()
        .await?
        .map_or("an app".to_owned(), |user| user.login);
    let project = forge.api.project().await?;
    let who = format!(
        "{}, as {viewer}, with the token from {}",
        forge.name(),
        forge.token.source
    );
    if !pushes {
        return Ok(who);
    }
    if project.may_push == Some(false) {
        return Err(
            Problem::new(Code::ForgeRefused, format!("{who}, may not push"))
                .hint(format!("give {viewer} write access")),
        );
    }
    forge.remote.try_origin().await.map_err(|problem| {
        let is_untrusted = problem.message.contains("certificate");
        problem.hint(if is_untrusted {
            "name the forge's certificate authority in GIT_SSL_CAINFO"
        } else {
            "the token needs the right to write to the repository"
        })
    })?;
    forge.api.open_pulls().await?;
    Ok(format!("{who}; it may push, and read pull requests"))
}

async fn writers(forge: &Connection) -> Result<String> {
    let someone = User {
        id: 1,
        login: SOMEONE_ELSE.to_owned(),
    };
    match forge.api.may_write(&someone).await? {
        Some(_) => Ok("the forge says who has write access".to_owned()),
        None if forge.has_writers() => {
            Ok("those in `writers`, since the token may not ask the forge".to_owned())
        }
        None => Err(forge.cannot_read_permissions("anyone else")),
    }
}

async fn try_intake(
    cx: &Context,
    forge: &Connection,
    Intake { label, .. }: &Intake,
) -> Result<String> {
    poll::ensure_capped(cx).await?;
    let labelled = forge.api.issues_with(label).await?.len();
    Ok(format!(
        "by the label `{label}`, which {labelled} of the open issues have"
    ))
}
