//! Chooses between a task's own model and the fallbacks that the operator has listed.

use jiff::Timestamp;
use reeve_core::provider::{Backend, Provider};
use reeve_core::task::{RunOptions, Takeover, Task};

use crate::context::access::Access;
use crate::{Context, Result};

/// The listed models after the one that a run uses, as far as this machine can use them.
#[derive(Debug, Clone, Default)]
pub(crate) struct Successors {
    /// The position of the first other model.
    other_model: Option<usize>,
    /// The position of the first model of another provider.
    other_provider: Option<usize>,
}

impl Successors {
    pub fn after_failure(&self, reason: String) -> Option<Takeover> {
        self.other_model
            .map(|position| Takeover { position, reason })
    }

    pub fn after_outage(&self, reason: String) -> Option<Takeover> {
        self.other_provider
            .map(|position| Takeover { position, reason })
    }

    pub fn has_other_provider(&self) -> bool {
        self.other_provider.is_some()
    }
}

pub(super) struct Choice {
    pub backend: Backend,
    pub access: Access,
    /// Set if the model is a fallback.
    pub takeover: Option<Takeover>,
    pub successors: Successors,
    pub warnings: Vec<String>,
}

/// The model for the task's next run: the one that has the work, unless its provider is paused and
/// a later one's is not.
pub(super) async fn choose(
    cx: &Context,
    task: &Task,
    options: &RunOptions,
    access_for: impl Fn(&RunOptions) -> Result<(Backend, Access)>,
) -> Result<Choice> {
    let listed = options
        .fallback
        .as_ref()
        .or(cx.config.runtime.fallback.as_ref());
    let listed = listed
        .filter(|_| !task.next.is_query())
        .map_or(&[][..], Vec::as_slice);
    let access_at = |position: usize| match position.checked_sub(1) {
        None => access_for(options),
        Some(index) => access_for(&RunOptions {
            provider: Some(listed[index].provider),
            model: listed[index].model.clone(),
            executor: None,
            ..options.clone()
        }),
    };
    let mut takeover = task
        .takeover
        .clone()
        .filter(|one| one.position <= listed.len());
    let current = takeover.as_ref().map_or(0, |one| one.position);
    let (mut backend, mut access) = access_at(current)?;

    let mut warnings = Vec::new();
    let mut later = Vec::new();
    // Those before the current one are looked at too, so that the last run says what was passed over.
    for position in (1..=listed.len()).filter(|position| *position != current) {
        match access_at(position).and_then(with_price) {
            Ok(_) if position < current => {}
            Ok((backend, access)) => later.push((position, backend, access)),
            Err(problem) => {
                let name = String::from(listed[position - 1].clone());
                warnings.push(format!("the fallback {name} cannot be used: {problem}"));
            }
        }
    }
    if !later.is_empty() {
        let mut pauses = cx.read().await?.pauses().await?;
        pauses.retain(|pause| !pause.is_due(Timestamp::now()));
        let is_paused = |provider: Provider| pauses.iter().any(|pause| pause.provider == provider);
        if is_paused(access.provider())
            && let Some(index) = later
                .iter()
                .position(|(.., other)| !is_paused(other.provider()))
        {
            let reason = format!("{} is paused", access.provider());
            let position;
            (position, backend, access) = later.remove(index);
            later.drain(..index);
            takeover = Some(Takeover { position, reason });
        }
    }
    if let Some(Takeover { reason, .. }) = &takeover {
        warnings.push(format!(
            "the fallback {}:{} has taken over, since {reason}",
            access.provider(),
            access.model
        ));
    }

    let first = |differs: &dyn Fn(&Access) -> bool| {
        let found = later.iter().find(|(.., other)| differs(other));
        found.map(|(position, ..)| *position)
    };
    let successors = Successors {
        other_model: first(&|other| {
            (other.provider(), &other.model) != (access.provider(), &access.model)
        }),
        other_provider: first(&|other| other.provider() != access.provider()),
    };
    Ok(Choice {
        backend,
        access,
        takeover,
        successors,
        warnings,
    })
}

/// Fails for a model whose run would be refused for want of a price.
fn with_price((backend, access): (Backend, Access)) -> Result<(Backend, Access)> {
    if access.login.is_none() && !access.model.is_empty() {
        access.prices.plain_rates(&access.model)?;
    }
    Ok((backend, access))
}
