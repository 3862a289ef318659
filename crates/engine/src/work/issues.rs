//! Makes a task of an issue.

use reeve_core::forge::{IssueLink, without_hidden_text};
use reeve_core::problem::{Code, Problem};
use reeve_core::task::{Kind, MAX_TEXT_BYTES};
use reeve_core::text::{head, headline};
use reeve_core::workspace::Land;
use reeve_forge::Issue;
use url::Url;

use super::tasks::NewTask;
use crate::context::forge::{self, Connection};
use crate::{Context, Result};

/// `new` with the text of the issue that `reference` names, by its number or its URL. The text that
/// `new` has already is added to that.
pub async fn fill_in(cx: &Context, reference: &str, new: NewTask) -> Result<NewTask> {
    if new.kind != Kind::Task {
        return Err(Problem::new(
            Code::InvalidInput,
            format!("an issue makes a task, and no {}", new.kind),
        ));
    }
    let forge = forge::connect(cx).await?;
    let issue = forge.api.issue(number_in(reference, &forge)?).await?;
    if !issue.is_open {
        return Err(Problem::new(
            Code::WrongState,
            format!("issue {} is closed", issue.number),
        )
        .hint("open it again first"));
    }
    with_issue(cx, &forge, &issue, new).await
}

fn number_in(reference: &str, forge: &Connection) -> Result<u64> {
    let invalid = |message: String| Problem::new(Code::InvalidInput, message);
    let reference = reference.trim();
    if let Ok(number) = reference.trim_start_matches('#').parse() {
        return Ok(number);
    }
    let url = Url::parse(reference).ok();
    let found = url.as_ref().and_then(|url| {
        let (path, rest) = ["/issues/", "/work_items/"]
            .iter()
            .find_map(|word| url.path().rsplit_once(word))?;
        Some((
            url.host_str()?,
            path.trim_end_matches("/-"),
            rest.trim_end_matches('/').parse().ok()?,
        ))
    });
    let Some((host, path, number)) = found else {
        return Err(invalid(format!(
            "{:?} is no issue's number or URL",
            headline(reference, 80)
        )));
    };
    let is_same_host = forge.host.split(':').next() == Some(host);
    if !is_same_host
        || !path
            .to_lowercase()
            .ends_with(&format!("/{}", forge.path.to_lowercase()))
    {
        return Err(invalid(format!(
            "that issue is in {host}{path}, and `origin` is {}",
            forge.name()
        ))
        .hint("run reeve in a clone of the issue's repository"));
    }
    Ok(number)
}

pub(crate) fn link_to(forge: &Connection, issue: &Issue) -> IssueLink {
    IssueLink {
        url: issue.url.clone(),
        number: issue.number,
        repository: forge.name(),
    }
}

pub(crate) async fn with_issue(
    cx: &Context,
    forge: &Connection,
    issue: &Issue,
    new: NewTask,
) -> Result<NewTask> {
    let body = without_hidden_text(&issue.body.replace("\r\n", "\n").replace('\0', ""));
    let body = head(body.trim(), MAX_TEXT_BYTES / 2);
    let parts = [issue.title.trim(), &body, new.text.trim()];
    let parts: Vec<&str> = parts.into_iter().filter(|part| !part.is_empty()).collect();
    // A forge closes an issue only on a merge into the default branch.
    let base = match new.base {
        None if cx.catalog().await?.settings.land == Land::PullRequest => {
            Some(forge.default_branch().await?)
        }
        base => base,
    };
    Ok(NewTask {
        text: forge.redacted(&parts.join("\n\n")),
        issue: Some(link_to(forge, issue)),
        base,
        ..new
    })
}
