//! Tells the operator's webhook of new decisions, breaches and the ends of sessions.
//!
//! The audit log is the outbox: a message exists once its event has committed, and a stored
//! position says how far delivery has got. Messages go in order, at least once, signed as Standard
//! Webhooks says.

use std::time::Duration;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use reeve_core::actor::Actor;
use reeve_core::audit::event::{EventKind, WebhookDropped};
use reeve_core::decision::{Decision, DecisionKind, DecisionStatus};
use reeve_core::moment::is_in_the_future;
use reeve_core::problem::{Code, Problem};
use reeve_core::text::headline;
use reeve_gateway::post_json;
use reeve_store::Outbox;
use serde_json::json;
use sha2::Sha256;
use url::Url;

use crate::context::config::variable;
use crate::report::chronicle::{self, ChronicleEntry};
use crate::site::lock;
use crate::{Context, Result};

const SENT_EVENTS: &[EventKind] = &[EventKind::DecisionRaised, EventKind::SessionFinished];

/// The wait between attempts doubles from a second up to an hour, so these take about a day.
const ATTEMPTS: u32 = 36;
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

/// HTTP statuses that mean the receiver will never accept this message, but may accept the next.
const PERMANENT_REFUSALS: &[u16] = &[400, 413, 422];

struct WebhookClient {
    url: Url,
    signer: Hmac<Sha256>,
}

fn client(cx: &Context) -> Result<Option<WebhookClient>> {
    let Some(webhook) = &cx.config.webhook else {
        return Ok(None);
    };
    let invalid = |why: String| {
        Problem::new(
            Code::InvalidInput,
            format!("the webhook is not sent: {why}"),
        )
    };
    let url = Url::parse(&webhook.url)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| invalid("its `url` is no http or https address".to_owned()))?;
    let name = cx.webhook_secret_name();
    let secret = variable(name)
        .ok_or_else(|| invalid(format!("{name} must hold a secret to sign it with")))?;
    let key = match secret.strip_prefix("whsec_") {
        Some(encoded) => BASE64
            .decode(encoded)
            .map_err(|_| invalid(format!("{name} has no base64 after `whsec_`")))?,
        None => secret.into_bytes(),
    };
    Ok(Some(WebhookClient {
        url,
        signer: Hmac::new_from_slice(&key).map_err(|error| invalid(error.to_string()))?,
    }))
}

/// What keeps the webhook's messages from arriving, if anything does.
pub async fn trouble(cx: &Context) -> Result<Option<String>> {
    Ok(match client(cx) {
        Err(problem) => Some(problem.message),
        Ok(None) => None,
        Ok(Some(_)) => cx
            .read()
            .await?
            .outbox()
            .await?
            .and_then(|outbox| outbox.error)
            .map(|error| format!("the webhook fails, and will be tried again: {error}")),
    })
}

/// Sends all that is due. Returns how long until the next attempt, if a message is left.
pub async fn deliver(cx: &Context) -> Result<Option<Duration>> {
    let Ok(Some(client)) = self::client(cx) else {
        return Ok(None);
    };
    loop {
        let mut tx = cx.read().await?;
        let Some(outbox) = tx.outbox().await? else {
            return Ok(None);
        };
        let Some(stored) = tx.next_event(SENT_EVENTS, outbox.seq).await? else {
            return Ok(None);
        };
        if let Some(wait) = time_to_retry(&outbox, Timestamp::now()) {
            return Ok(Some(wait));
        }
        let entry = chronicle::entry_for(&mut tx, &stored).await?;
        let is_stale = match entry.event.raised_decision() {
            // A breach is sent even if someone has acknowledged it since.
            Some(asked) if asked.kind != DecisionKind::BudgetBreach => {
                tx.get::<Decision>(asked.decision_id.as_str()).await?.status
                    != DecisionStatus::Pending
            }
            _ => false,
        };
        drop(tx);
        let Some(_lock) = lock::try_take(cx, "webhook").await? else {
            return Ok(Some(Duration::from_secs(1)));
        };
        if cx.read().await?.outbox().await?.as_ref() == Some(&outbox) {
            let sent = if is_stale {
                Ok(200)
            } else {
                client.send(&entry, &cx.workspace.root).await
            };
            note_delivery(cx, outbox, stored.seq, sent).await?;
        }
    }
}

async fn note_delivery(
    cx: &Context,
    outbox: Outbox,
    seq: i64,
    sent: std::result::Result<u16, String>,
) -> Result<()> {
    let is_last = outbox.attempts + 1 >= ATTEMPTS
        || sent
            .as_ref()
            .is_ok_and(|status| PERMANENT_REFUSALS.contains(status));
    let error = match sent {
        Ok(200..=299) => None,
        Ok(status) => Some(format!("it answered with status {status}")),
        Err(error) => Some(error),
    };
    let mut tx = cx.write().await?;
    let outbox = if error.is_some() && !is_last {
        let wait = wait_after(outbox.attempts + 1);
        Outbox {
            attempts: outbox.attempts + 1,
            retry_at: Timestamp::now().checked_add(wait).ok(),
            error,
            ..outbox
        }
    } else {
        if let Some(error) = error {
            tx.record(&Actor::Reeve, None, WebhookDropped { event: seq, error })
                .await?;
        }
        Outbox {
            seq,
            ..Outbox::default()
        }
    };
    tx.save_outbox(&outbox).await?;
    Ok(tx.commit().await?)
}

/// How long to wait after `attempts` failed attempts.
fn wait_after(attempts: u32) -> Duration {
    Duration::from_secs(1 << attempts.saturating_sub(1).min(12)).min(LONGEST_WAIT)
}

/// How long until the next attempt, or `None` if it is due. It is due at once if its time was set
/// by a clock that was ahead.
fn time_to_retry(outbox: &Outbox, now: Timestamp) -> Option<Duration> {
    let retry_at = outbox.retry_at.filter(|retry_at| *retry_at > now)?;
    let failed_at = retry_at.checked_sub(wait_after(outbox.attempts)).ok()?;
    (!is_in_the_future(failed_at, now)).then(|| retry_at.duration_since(now).unsigned_abs())
}

impl WebhookClient {
    async fn send(&self, entry: &ChronicleEntry, root: &str) -> std::result::Result<u16, String> {
        let event = &entry.event;
        let folder = root.rsplit('/').next().unwrap_or(root);
        // Escape the three characters that Slack reads as markup, as in `<!channel>`.
        let text = headline(&format!("{folder}: {}", entry.summary), 1000)
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;");
        let kind = if event.is_budget_breach() {
            "budget.breached"
        } else {
            &event.kind
        };
        let body = json!({
            "text": text, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false,
            "type": kind, "timestamp": event.at, "workspace_id": event.workspace_id, "data": event.data,
        })
        .to_string();
        let id = format!("{}_{}", event.workspace_id, event.seq);
        let now = Timestamp::now().as_second().to_string();
        let signature = BASE64.encode(
            self.signer
                .clone()
                .chain_update(format!("{id}.{now}.{body}"))
                .finalize()
                .into_bytes(),
        );
        let headers = [
            ("webhook-id", id),
            ("webhook-timestamp", now),
            ("webhook-signature", format!("v1,{signature}")),
        ];
        post_json(&self.url, headers, body).await
    }
}
