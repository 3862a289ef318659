//! The lists of tasks and plans, and the forms that make them.

use maud::{Markup, html};
use reeve_core::autonomy::Autonomy;
use reeve_core::provider::Effort;
use reeve_core::task::{Kind, Task, TaskStatus};
use reeve_engine::plan::patterns;
use reeve_engine::report::{stalled, totals};
use reeve_engine::work::lookup;
use reeve_ops::Operation;
use reeve_ops::tasks::ListTasks;
use serde::Deserialize;

use super::View;
use super::forms::{assignment, checkbox, choice, dollars, field, form, runner};
use super::parts::{
    ago, badge, bar, capability, check_failed, cost, empty, held_back, masthead, older, status_of,
    table, task_link,
};
use crate::Result;
use crate::present::links;
use crate::web::request::RequestContext;

pub fn top(request: &RequestContext, current: &str) -> Markup {
    let new = html! {
        a.button href=(request.link("new-plan")) { "New plan" }
        a.button.primary href=(request.link("new-task")) { "New task" }
    };
    masthead(
        request,
        "Work",
        &[
            ("tasks", "Tasks"),
            ("plans", "Plans"),
            ("schedules", "Schedules"),
            ("workers", "Workers"),
        ],
        current,
        new,
    )
}

pub async fn tasks(request: RequestContext) -> Result<View> {
    let list: ListTasks = request.query()?;
    let (status, words) = (list.status, list.q.clone());
    let page = list.run(&request.call()).await?;
    let tasks: Vec<Task> = page.items.iter().map(|task| task.item.clone()).collect();
    let costs = lookup::costs(&request.cx, &tasks).await?;
    let states = stalled::plan_states(&request.cx, tasks.iter()).await?;
    let rows = html! {
        @for task in &page.items {
            tr data-key=(task.id) {
                td.lead {
                    (task_link(&request, &task.id, &task.title)) (held_back(&task.held_back))
                    (super::forge::line(&links::of(task)))
                }
                td { (badge(status_of(task, states.get(&task.id)))) " " (check_failed(task.check_passed)) }
                td {
                    @if task.kind == Kind::Task { (capability(&task.capability)) } @else { (task.kind) }
                }
                td.figure { (cost(costs.get(&task.id).copied().unwrap_or_default())) }
                td { (ago(task.created_at)) }
            }
        }
    };
    let body = html! {
        (top(&request, "tasks"))
        @if status.is_some() || words.is_some() || !page.items.is_empty() {
            form.inline method="get" role="search" aria-label="These tasks" {
                (field("Search", html! { input type="search" name="q" value=[&words] placeholder="Words of a request or a result, or an id"; }))
                @if let Some(status) = status { input type="hidden" name="status" value=(status); }
                button { "Search" }
            }
            nav.chips aria-label="Status" {
                a href=(request.with("status", "")) aria-current=[status.is_none().then_some("true")] {
                    "all"
                }
                @for one in TaskStatus::ALL {
                    a href=(request.with("status", one.as_str()))
                        aria-current=[(status == Some(*one)).then_some("true")]
                    {
                        (one)
                    }
                }
            }
        }
        @match (page.items.is_empty(), status) {
            (false, _) => {
                (table(&["Task", "Status", "Capability", "Cost", "Added"], rows))
                (older(&request, &page))
            }
            (true, _) if words.is_some() => (empty("No task matches", html! { "Try fewer words, or another status." })),
            (true, Some(status)) => (empty(&format!("No task has the status {status}"), html! {
                "Choose another above."
            })),
            (true, None) => (empty("No tasks yet", html! {
                a href=(request.link("new-task")) { "Say what you want done" }
                ", and reeve picks the specialist."
            })),
        }
    };
    Ok(View::new("Tasks", body))
}

pub async fn plans(request: RequestContext) -> Result<View> {
    let page = lookup::plans(&request.cx, request.page).await?;
    let states = stalled::plan_states(&request.cx, page.items.iter()).await?;
    let mut rows = Vec::new();
    for plan in &page.items {
        let (done, tasks, spent) = totals::progress(&request.cx, plan).await?;
        rows.push(html! {
            tr data-key=(plan.id) {
                td.lead { (task_link(&request, &plan.id, &plan.title)) }
                td { (badge(status_of(plan, states.get(&plan.id)))) }
                td { @if tasks > 0 { (bar("Done", done, tasks)) " " (done) " of " (tasks) } }
                td.figure { (cost(spent)) }
                td { (ago(plan.created_at)) }
            }
        });
    }
    let body = html! {
        (top(&request, "plans"))
        @if rows.is_empty() {
            (empty("No plans yet", html! {
                a href=(request.link("new-plan")) { "Name a goal" }
                ". The orchestrator splits it into tasks and prices them, "
                "and none runs until you approve."
            }))
        } @else {
            (table(&["Plan", "Status", "Done", "Cost", "Added"], html! {
                @for row in rows { (row) }
            }))
            (older(&request, &page))
        }
    };
    Ok(View::new("Plans", body))
}

#[derive(Deserialize)]
struct PlaceQuery {
    parent: Option<String>,
    after: Option<String>,
}

fn form_page(request: &RequestContext, title: &str, form: Markup) -> View {
    let refusal = empty(
        "Your token can only look",
        html! { "Ask for an operator's token to add work." },
    );
    let body = html! {
        .masthead { h1 { (title) } }
        @if request.may_write() { .panel.narrow { (form) } } @else { (refusal) }
    };
    View::new(title, body)
}

pub async fn new_task(request: RequestContext) -> Result<View> {
    let PlaceQuery { parent, after } = request.query()?;
    let catalog = request.cx.catalog().await?;
    let parent = match parent {
        Some(parent) => Some(lookup::task(&request.cx, &parent).await?),
        None => None,
    };
    let uses_forge = request.cx.has_forge().await;
    let after = match after {
        Some(after) => Some(lookup::task(&request.cx, &after).await?),
        None => None,
    };
    let fields = html! {
        @if let Some(after) = after {
            input type="hidden" name="after" value=(after.id) data-list;
            p.aside { "It will wait until " (task_link(&request, &after.id, &after.title)) " is done." }
        }
        @if let Some(parent) = parent {
            input type="hidden" name="parent" value=(parent.id);
            p.aside { "It will be part of " (task_link(&request, &parent.id, &parent.title)) "." }
        }
        (field("What do you want done?", html! {
            textarea name="text" rows="6" required[!uses_forge] autofocus
                placeholder="Fix the failing date test, and say what caused it." {}
        }))
        (field("Attachments: choose, paste or drop images, PDFs and text", html! {
            input type="file" name="attachments" multiple;
        }))
        .actions.attached data-keep {}
        @if uses_forge {
            (field("Or take it from an issue", html! { input name="issue" placeholder="Its number or URL"; }))
        }
        (assignment(&catalog))
        details {
            summary { "More options" }
            .fields {
                (runner("options."))
                (field(
                    "Autonomy",
                    choice("options.autonomy", "As set for the capability", Autonomy::ALL),
                ))
                (field("Check to run on a diff", html! {
                    input name="options.check" placeholder="The workspace's";
                }))
                (field("Repairs after a failed check", html! {
                    input name="options.repairs" type="number" min="0" placeholder="The usual";
                }))
                (field("Effort", choice("options.effort", "The usual", Effort::ALL)))
                (field("Fallbacks", html! {
                    input name="options.fallback" data-list placeholder="PROVIDER:MODEL, …";
                }))
                (field("Save a document as", html! { input name="options.save" placeholder="docs/prd.md, or a folder/"; }))
                (field("Harness", html! { input name="options.executor" placeholder="The provider's own"; }))
                (field("Branch", html! { input name="base" placeholder="The one that is checked out"; }))
            }
        }
        .actions { button.primary { "Add the task" } (checkbox("start", "Start it at once", true)) }
    };
    Ok(form_page(
        &request,
        "New task",
        form(&request, "tasks", "Added", Some("tasks/{id}"), fields),
    ))
}

pub async fn new_plan(request: RequestContext) -> Result<View> {
    let patterns = patterns::names(&request.cx).await?;
    let fields = html! {
        (field("What is the goal?", html! {
            textarea name="goal" rows="4" required autofocus
                placeholder="Launch usage-based pricing" {}
        }))
        .fields {
            (field("Pattern", choice("pattern", "None: the orchestrator plans it", &patterns)))
            (field(
                "Cap for each run, in dollars",
                dollars("options.task_cap_usd", "The usual", false),
            ))
        }
        details { summary { "More options" } .fields { (runner("options.")) } }
        .actions {
            button.primary { "Make a plan" }
            span.aside { "None of its tasks runs until you approve it." }
        }
    };
    Ok(form_page(
        &request,
        "New plan",
        form(
            &request,
            "plans",
            "Asked for a plan",
            Some("tasks/{id}"),
            fields,
        ),
    ))
}
