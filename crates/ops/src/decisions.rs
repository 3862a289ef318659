//! Read cards, and decide them.

use reeve_core::artifact::Artifact;
use reeve_core::comments::{Comment, with_comments};
use reeve_core::decision::{Decision, DecisionStatus};
use reeve_core::money::Usd;
use reeve_core::page::{Listed, Page};
use reeve_core::receipt::Receipt;
use reeve_core::task::{Action, TaskStatus};
use reeve_engine::control::{self, Control};
use reeve_engine::forge::comments;
use reeve_engine::report::listed;
use reeve_engine::report::review::{self, Review};
use reeve_engine::report::stalled::{self, StalledWork};
use reeve_engine::report::thread::Remark;
use reeve_engine::review::decide::{self, Approval, Decided};
use reeve_engine::work::lookup;
use reeve_engine::work::verdict::Verdict;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Call, Operation, Result};

#[derive(Deserialize, JsonSchema)]
pub struct ListDecisions {
    /// Include those that are decided.
    #[serde(default)]
    pub all: bool,
}

/// What waits for a person.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "InboxList")]
pub struct Inbox {
    #[serde(flatten)]
    pub cards: Page<Listed<Decision>>,
    #[serde(flatten)]
    pub stalled: StalledWork,
}

impl Operation for ListDecisions {
    type Response = Inbox;

    async fn run(self, call: &Call) -> Result<Self::Response> {
        let status = if self.all {
            None
        } else {
            Some(DecisionStatus::Pending)
        };
        let page = lookup::decisions(&call.cx, status, call.page).await?;
        Ok(Inbox {
            cards: listed::page(&call.cx, page).await?,
            stalled: stalled::list(&call.cx, stalled::MAX_LISTED).await?,
        })
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct ShowDecision {
    /// The decision's id, or that of the task which waits for it.
    pub id: String,
}

/// A decision, with the run and the result that it is about.
#[derive(Debug, Serialize, JsonSchema)]
pub struct DecisionDetails {
    #[serde(flatten)]
    decision: Decision,
    receipt: Option<Receipt>,
    artifact: Option<Artifact>,
    /// What all the runs of its task have cost.
    task_cost_usd: Usd,
    /// The patch or the document.
    content: String,
    /// Its task's whole request.
    request: String,
    /// The notes, questions and answers so far, oldest first.
    thread: Vec<Remark>,
    /// What calls for care, beyond the check and the proof.
    risks: Vec<String>,
    /// For a revised result: a patch from the version that a person last judged.
    since_last_seen: Option<String>,
    #[serde(skip)]
    pub review: Review,
}

impl Operation for ShowDecision {
    type Response = DecisionDetails;

    async fn run(self, call: &Call) -> Result<DecisionDetails> {
        let review = review::of(&call.cx, &self.id).await?;
        let card = &review.card;
        Ok(DecisionDetails {
            decision: card.decision.clone(),
            receipt: card.receipt.clone(),
            artifact: card.artifact.clone(),
            task_cost_usd: card.task.cost_usd,
            content: String::from_utf8_lossy(&card.content).into_owned(),
            request: card.task.description.clone(),
            thread: review.thread.clone(),
            risks: review.risks.clone(),
            since_last_seen: review
                .revision
                .as_ref()
                .and_then(|revision| revision.patch.clone()),
            review,
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum VerdictKind {
    Approve,
    Revise,
    Reject,
}

impl VerdictKind {
    /// The last word of its command and of its route.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Approve => "approve",
            Self::Revise => "revise",
            Self::Reject => "reject",
        }
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Decide {
    /// The decision's id, or that of the task which waits for it.
    pub id: String,
    pub verdict: VerdictKind,
    /// A remark for the record. A revision needs one: what should change, or the answer.
    #[serde(alias = "reason")]
    pub note: Option<String>,
    /// Comments on lines or passages. They are added to the note.
    #[serde(default)]
    pub comments: Vec<Comment>,
    /// For the approval of a diff: its commit message. One line replaces only the subject.
    pub message: Option<String>,
    /// For an approval: do not run the check again, even if the branch has moved.
    #[serde(default)]
    pub skip_check: bool,
    /// Run whatever the verdict queues.
    #[serde(default)]
    pub start: bool,
}

impl Decide {
    pub fn new(id: String, verdict: VerdictKind, note: Option<String>) -> Self {
        Self {
            id,
            verdict,
            note,
            comments: Vec::new(),
            message: None,
            skip_check: false,
            start: false,
        }
    }
}

impl Operation for Decide {
    type Response = Decided;

    async fn run(self, call: &Call) -> Result<Decided> {
        let Self {
            id,
            note,
            comments,
            message,
            skip_check,
            ..
        } = self;
        let note = with_comments(note, &comments);
        let Call { cx, watcher, .. } = call;
        let mut decided = match self.verdict {
            VerdictKind::Approve => {
                decide::approve(
                    cx,
                    &id,
                    Approval {
                        note,
                        message,
                        skip_check,
                    },
                    watcher,
                )
                .await?
            }
            VerdictKind::Revise => decide::decide(cx, &id, Verdict::Revise, note, watcher).await?,
            VerdictKind::Reject => decide::decide(cx, &id, Verdict::Reject, note, watcher).await?,
        };
        let Decided { decision, task, .. } = &decided;
        let has_queued =
            decision.subject.moves_task() && task.status == TaskStatus::Queued && !task.started;
        if self.start && has_queued {
            let start = Control {
                starts: true,
                ..Action::Start.into()
            };
            decided.task = control::act(&call.cx, &task.id, &start).await?.task;
        }
        comments::post_or_warn(cx, &decided.task, watcher).await;
        Ok(decided)
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct ApproveAll {
    /// The ids of decisions, or of the tasks that wait for them, in the order in which to approve them.
    pub ids: Vec<String>,
    /// A remark for the record of each.
    pub note: Option<String>,
    /// Do not run a check again, even if the branch has moved.
    #[serde(default)]
    pub skip_check: bool,
}

impl Operation for ApproveAll {
    type Response = Page<Decided>;

    async fn run(self, call: &Call) -> Result<Page<Decided>> {
        let items = decide::approve_all(
            &call.cx,
            &self.ids,
            self.note,
            self.skip_check,
            &call.watcher,
        )
        .await?;
        for Decided { task, .. } in &items {
            comments::post_or_warn(&call.cx, task, &call.watcher).await;
        }
        Ok(Page { items, next: None })
    }
}
