//! The schedules, and the form that adds one.

use jiff::Timestamp;
use maud::html;
use reeve_engine::schedule::cron;

use super::forms::{assignment, field, form};
use super::parts::{badge, capability, clock, empty, table, task_link};
use super::{View, work};
use crate::Result;
use crate::web::request::RequestContext;

pub async fn show(request: RequestContext) -> Result<View> {
    let schedules = cron::list(&request.cx).await?;
    let statuses = cron::last_statuses(&request.cx, &schedules).await?;
    // A browser drops a name of only dots from an address, unless something follows it.
    let route = |name: &str| {
        format!(
            "schedules/{name}{}",
            if name.ends_with('.') { "%20" } else { "" }
        )
    };
    let rows = html! {
        @for one in &schedules {
            tr data-key=(one.name) {
                td.lead {
                    strong { (one.name) }
                    small { (one.template.title) " · " (capability(&one.template.capability)) }
                }
                td { code { (one.cron) } " " (one.time_zone) }
                td { @if one.next_at < Timestamp::now() { "Due since " } (clock(one.next_at)) }
                td {
                    @if let Some((last, status)) = one.last_task_id.as_ref().and_then(|id| statuses.get_key_value(id)) {
                        (badge(status.as_str())) " " (task_link(&request, last, "Its last task"))
                    }
                }
                td {
                    (form(&request, &route(&one.name), "Removed", None, html! {
                        button.danger data-method="DELETE"
                            data-confirm={ "Remove " (one.name) "?" }
                        {
                            "Remove"
                        }
                    }))
                }
            }
        }
    };
    let fields = html! {
        .fields {
            (field("Name", html! { input name="name" required placeholder="weekly-report"; }))
            (field("When, as cron", html! {
                input name="cron" required placeholder="0 9 * * mon";
            }))
            (field("Time zone", html! { input name="time_zone" placeholder="The budget's"; }))
        }
        (field("The task to make", html! {
            textarea name="text" rows="2" required placeholder="Write the weekly status report" {}
        }))
        (assignment(&request.cx.catalog().await?))
        .actions { button.primary { "Add the schedule" } }
    };
    let body = html! {
        (work::top(&request, "schedules"))
        @if schedules.is_empty() {
            (empty("No schedules yet", html! {
                "A schedule makes and runs a task by the calendar, "
                "under the same caps as any other."
            }))
        } @else {
            (table(&["Schedule", "When", "Next", "Last", "Action"], rows))
        }
        @if request.may_write() {
            section data-key="new" {
                h2 { "New schedule" }
                .panel { (form(&request, "schedules", "Scheduled", None, fields)) }
            }
        }
    };
    Ok(View::new("Schedules", body))
}
