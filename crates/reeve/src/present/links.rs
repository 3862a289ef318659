//! Links from a task to its issue and its pull request.

use reeve_core::forge::{CiState, IssueLink, PullRequest, PullState};
use reeve_core::task::Task;

use super::words::Tone;

pub struct Link<'a> {
    /// What it leads to, as in "pull request".
    pub noun: &'static str,
    /// Its number there, as in "#42".
    pub name: String,
    /// `None` unless it is an http or https address.
    pub url: Option<&'a str>,
    /// As in "open, CI failed".
    pub state: Option<(String, Tone)>,
}

impl<'a> Link<'a> {
    fn new(noun: &'static str, name: String, url: Option<&'a String>) -> Self {
        let is_web_address = |url: &&str| url.starts_with("https://") || url.starts_with("http://");
        Self {
            noun,
            name,
            url: url.map(String::as_str).filter(is_web_address),
            state: None,
        }
    }

    /// Its address, or else its name, and then its state.
    pub fn in_words(&self) -> String {
        let state = self.state.as_ref().map(|(words, _)| format!(" ({words})"));
        format!(
            "{}{}",
            self.url.unwrap_or(&self.name),
            state.unwrap_or_default()
        )
    }
}

pub fn of(task: &Task) -> Vec<Link<'_>> {
    let imported = task.source.as_ref().map(|source| {
        Link::new(
            "imported from",
            source.id.clone().unwrap_or("its tracker".to_owned()),
            source.url.as_ref(),
        )
    });
    imported
        .into_iter()
        .chain(to(task.issue.as_ref(), task.pull_request.as_deref()))
        .collect()
}

pub fn to<'a>(issue: Option<&'a IssueLink>, pull: Option<&'a PullRequest>) -> Vec<Link<'a>> {
    let issue =
        issue.map(|issue| Link::new("issue", format!("#{}", issue.number), Some(&issue.url)));
    let pull = pull.map(|pull| {
        let tone = match (pull.state, pull.ci) {
            (PullState::Merged, _) | (PullState::Open, Some(CiState::Passed)) => Tone::Good,
            (PullState::Open, Some(CiState::Failed)) => Tone::Bad,
            (PullState::Open, Some(CiState::Pending)) => Tone::Waiting,
            (PullState::Closed, _) | (PullState::Open, None) => Tone::Quiet,
        };
        Link {
            state: Some((pull.standing(), tone)),
            ..Link::new("pull request", format!("#{}", pull.number), Some(&pull.url))
        }
    });
    issue.into_iter().chain(pull).collect()
}
