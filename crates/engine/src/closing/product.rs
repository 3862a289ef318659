//! What a run has made, and the artifact that it becomes.

use jiff::Timestamp;
use reeve_core::artifact::{Artifact, ArtifactKind};
use reeve_core::audit::sha256;
use reeve_core::commit_message::reworded;
use reeve_core::conflict::files_with_markers;
use reeve_core::id::RunId;
use reeve_core::plan::Proposal;
use reeve_core::proof::Proof;
use reeve_core::receipt::{ADDS_MARKERS, HOLDS_SECRET, Receipt};
use reeve_core::secrets::Secrets;
use reeve_core::text::some_of;
use reeve_repo::Collected;

use crate::context::new_id;
use crate::work::lookup;
use crate::{Context, Result};

/// How many of an artifact's concerns its card shows.
const LISTED_CONCERNS: usize = 20;

/// What a run made.
#[derive(Debug, Clone)]
pub(crate) enum Product {
    Document(String),
    Diff {
        collected: Box<Collected>,
        reason: String,
        /// `None` if the agent has given no answer to make one from.
        message: Option<String>,
    },
    /// A planning run's document, and the tasks that it proposes.
    Plan {
        text: String,
        proposal: Proposal,
    },
}

impl Product {
    /// The commit of a diff.
    pub fn commit(&self) -> Option<&String> {
        match self {
            Self::Diff { collected, .. } => Some(&collected.commits.result),
            Self::Document(_) | Self::Plan { .. } => None,
        }
    }
}

/// Why a person must see a diff before it lands, at every level of autonomy.
pub(super) async fn concerns_about(
    cx: &Context,
    artifact: &Artifact,
    patch: &[u8],
    secrets: &Secrets,
) -> Result<Vec<String>> {
    let Some(commits) = &artifact.commits else {
        return Ok(Vec::new());
    };
    let messages = artifact
        .concerns
        .iter()
        .map(|concern| concern.message.clone());
    let mut concerns: Vec<String> = messages.take(LISTED_CONCERNS).collect();
    if artifact.concerns.len() > LISTED_CONCERNS {
        concerns.push(format!(
            "the artifact lists {} more concerns",
            artifact.concerns.len() - LISTED_CONCERNS
        ));
    }
    // A patch encodes the files that git treats as binary, and git attributes can mark any file as
    // binary. The checks below need the raw text.
    let mut text = String::from_utf8_lossy(patch);
    if text.contains("\nGIT binary patch\n") {
        text = String::from_utf8_lossy(&cx.repository()?.raw_text(commits).await?)
            .into_owned()
            .into();
    }
    let with_markers = files_with_markers(text.as_bytes());
    if !with_markers.is_empty() {
        concerns.push(format!("{ADDS_MARKERS} {}", some_of(&with_markers)));
    }
    if secrets.are_in(&text) {
        concerns.push(HOLDS_SECRET.to_owned());
    }
    Ok(concerns)
}

/// What a reviewer should know of a change, beyond its patch.
fn warnings_about(cx: &Context, collected: &Collected, run: &RunId) -> Vec<String> {
    let Collected {
        run_unasked,
        in_submodules,
        left_out,
        ..
    } = collected;
    let mut warnings = Vec::new();
    if !in_submodules.is_empty() {
        warnings.push(format!(
            "the agent's edits in submodules are in {}",
            cx.submodule_edits(run).display()
        ));
    }
    if !run_unasked.is_empty() {
        warnings.push(format!(
            "once landed, git, CI, an editor or an agent may act on {}",
            some_of(run_unasked)
        ));
    }
    if !left_out.build_output.is_empty() {
        warnings.push(format!(
            "build output is left out of the change: {}",
            some_of(&left_out.build_output)
        ));
    }
    if !left_out.ignored_code.is_empty() {
        warnings.push(format!(
            "ignored code is left out, as build output: {}",
            some_of(&left_out.ignored_code)
        ));
    }
    if !left_out.copied.is_empty() {
        warnings.push(format!(
            "what `copy` brought is left out of the change: {}",
            some_of(&left_out.copied)
        ));
    }
    if !left_out.too_large.is_empty() {
        warnings.push(format!(
            "the files that were too large are in {}",
            cx.left_out_files(run).display()
        ));
    }
    warnings
}

pub(super) async fn artifact_of(
    cx: &Context,
    receipt: &mut Receipt,
    product: Product,
) -> Result<(Artifact, Vec<u8>)> {
    let mut commit_message = None;
    let (kind, content, reason, commits, concerns) = match product {
        Product::Document(text) | Product::Plan { text, .. } => (
            ArtifactKind::Document,
            format!("{}\n", text.trim_end()).into_bytes(),
            None,
            None,
            Vec::new(),
        ),
        Product::Diff {
            collected,
            reason,
            message,
        } => {
            commit_message = message.map(|message| cx.secrets().redacted(&message));
            receipt
                .warnings
                .extend(warnings_about(cx, &collected, &receipt.run_id));
            receipt.changed_files = collected.paths;
            (
                ArtifactKind::Diff,
                collected.patch,
                Some(reason),
                Some(collected.commits),
                collected.concerns,
            )
        }
    };
    let mut artifact = Artifact {
        id: new_id()?,
        kind,
        task_id: receipt.task_id.clone(),
        run_id: receipt.run_id.clone(),
        title: String::new(),
        bytes: content.len() as u64,
        sha256: sha256(&content),
        reason,
        commit_message,

        commits,
        created_at: Timestamp::now(),
        concerns,
        pruned: false,
    };
    if receipt.proof != Proof::default() {
        receipt.proof.patch_sha256 = Some(artifact.sha256.clone());
    }
    // A person's own commit message outlasts the conflict that kept their approval from landing.
    let task = lookup::task(cx, artifact.task_id.as_str()).await?;
    if let (Some(message), Some(words)) = (&mut artifact.commit_message, &task.approved_message) {
        *message = reworded(message, words);
    }
    Ok((artifact, content))
}
