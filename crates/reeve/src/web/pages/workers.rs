//! The live workers, and what each is running.

use maud::html;
use reeve_engine::report::workers;

use super::parts::{ago, badge, empty, table};
use super::prose::title_of;
use super::{View, work};
use crate::Result;
use crate::present::words;
use crate::web::request::RequestContext;

pub async fn show(request: RequestContext) -> Result<View> {
    let workers = workers::list(&request.cx).await?;
    let rows = html! {
        @for one in &workers {
            @let (load, providers) = words::worker(one);
            tr data-key=(one.id) {
                td.lead {
                    strong { (one.host) }
                    small { (one.id) " · process " (one.pid) " · reeve " (one.version) }
                }
                td { (badge(one.status.as_str())) }
                td { (providers) }
                td {
                    (load)
                    @for task in &one.running { small.text { (title_of(task.as_str())) } }
                }
                td { (ago(one.started_at)) }
            }
        }
    };
    let body = html! {
        (work::top(&request, "workers"))
        @if workers.is_empty() {
            (empty("No workers", html! {
                "This server runs the started tasks. Add to it with " code { "reeve worker" } "."
            }))
        } @else {
            (table(&["Worker", "Status", "Providers", "Running", "Started"], rows))
        }
    };
    Ok(View::new("Workers", body))
}
