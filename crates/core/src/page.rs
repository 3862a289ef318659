//! Pagination.

use schemars::JsonSchema;
use serde::Serialize;

use crate::forge::{IssueLink, PullRequest};
use crate::money::Usd;

/// Which page to fetch.
#[derive(Debug, Clone, Copy)]
pub struct PageRequest {
    pub limit: u32,
    /// The `next` of the page before.
    pub cursor: Option<i64>,
}

impl PageRequest {
    pub fn first(limit: u32) -> Self {
        Self {
            limit,
            cursor: None,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[schemars(rename = "{T}List")]
pub struct Page<T> {
    pub items: Vec<T>,
    pub next: Option<String>,
}

/// A task or a decision, as a list shows it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[schemars(rename = "Listed{T}")]
pub struct Listed<T> {
    #[serde(flatten)]
    pub item: T,
    /// Why the waiting result was not applied without review. Empty if no result was held back.
    pub held_back: Vec<String>,
    /// For a decision: what all the runs of its task have cost. A task has that as `cost_usd`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task_cost_usd: Option<Usd>,
    /// For a decision: the title of its task.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task_title: Option<String>,
    /// For a decision: the issue and the pull request of its task.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task_issue: Option<IssueLink>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task_pull_request: Option<Box<PullRequest>>,
    /// For a decision: whether it offers a plan, which a list may have taken out of it.
    #[serde(skip)]
    pub is_plan: bool,
    /// Whether the waiting result has passed its check and its hooks. Null if there is no such result, or no check was run.
    pub check_passed: Option<bool>,
}

impl<T> std::ops::Deref for Listed<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.item
    }
}

impl<T> Page<T> {
    /// Builds a page from up to `limit + 1` rows, each with its position in the list. The extra row
    /// shows that there is a next page.
    pub fn from_rows(mut rows: Vec<(i64, T)>, request: PageRequest) -> Self {
        let has_more = rows.len() > request.limit as usize;
        rows.truncate(request.limit as usize);
        let next = if has_more {
            rows.last().map(|(position, _)| position.to_string())
        } else {
            None
        };
        Self {
            items: rows.into_iter().map(|(_, item)| item).collect(),
            next,
        }
    }

    /// Builds a page from a complete list.
    pub fn slice(all: impl IntoIterator<Item = T>, request: PageRequest) -> Self {
        let rest = (1..)
            .zip(all)
            .skip_while(|(position, _)| Some(*position) <= request.cursor);
        Self::from_rows(rest.take(request.limit as usize + 1).collect(), request)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_page_has_no_cursor() {
        let page = |cursor| Page::slice(['a', 'b', 'c', 'd'], PageRequest { limit: 2, cursor });
        assert_eq!(
            page(None),
            Page {
                items: vec!['a', 'b'],
                next: Some("2".into())
            }
        );
        assert_eq!(
            page(Some(2)),
            Page {
                items: vec!['c', 'd'],
                next: None
            }
        );
    }
}
