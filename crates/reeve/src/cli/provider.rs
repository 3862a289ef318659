use reeve_core::provider::Provider;
use reeve_engine::spend::providers::{ProviderStatus, Readiness};
use reeve_ops::Operation;
use reeve_ops::spend::{ListProviders, ResumeProvider};

use super::args::OneOf;
use super::open_call;
use super::view::{self, clean};
use super::{Exit, Result, Ui};
use crate::present::words::in_local_time;

/// See which providers are ready or paused, and end a pause
#[derive(Debug, clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// List the providers, with what each lacks or why it is paused
    List,
    /// End a provider's pause now. If it still fails, it is paused again
    Resume {
        #[arg(value_parser = OneOf(Provider::ALL, Provider::as_str))]
        provider: Provider,
    },
}

pub async fn execute(command: Command, ui: Ui) -> Result<Exit> {
    let call = open_call().await?;
    match command {
        Command::List => ui.show(&ListProviders {}.run(&call).await?, |page| {
            list(&page.items)
        }),
        Command::Resume { provider } => {
            let resumed = ResumeProvider {
                id: provider.to_string(),
            }
            .run(&call)
            .await?;
            ui.show(&resumed, |_| format!("{provider} is not paused now."))
        }
    }
}

fn list(providers: &[ProviderStatus]) -> String {
    let row = |one: &ProviderStatus| {
        [
            one.provider.to_string(),
            one.status.as_str().to_owned(),
            one.backend.to_string(),
            clean(one.model.as_deref().unwrap_or("-")),
            one.auth.map_or("-", |auth| auth.as_str()).to_owned(),
            one.origin.clone().unwrap_or_else(|| "-".to_owned()),
        ]
    };
    let mut text = view::table(
        ["PROVIDER", "STATUS", "BACKEND", "MODEL", "AUTH", "ADDRESS"],
        providers.iter().map(row),
    );
    let details: String = providers
        .iter()
        .filter_map(|one| Some(format!("{}\n", clean(&in_local_time(one.detail.as_ref()?)))))
        .collect();
    if !details.is_empty() {
        text += &format!("\n{details}");
    }
    let paused = providers
        .iter()
        .filter(|one| one.status == Readiness::Paused);
    let commands: Vec<_> = paused
        .map(|one| {
            (
                format!("provider resume {}", one.provider),
                "try it again now",
            )
        })
        .collect();
    text + &view::next(&commands)
}
