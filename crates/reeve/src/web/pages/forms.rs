//! Forms, which the script sends to their `action` as JSON.
//!
//! | On a field | Means |
//! |---|---|
//! | A dotted name | It is part of a nested object |
//! | `data-null` | Blank is sent as null. Otherwise a blank field is left out |
//! | `data-changed` | It is sent only if the person has changed it |
//! | `data-json` | Its value is JSON to merge into the body |
//! | `data-list` | It is split at commas |
//! | `data-many` | The values of the checked boxes with this name make a list |
//!
//! | On a form or a button | Means |
//! |---|---|
//! | `data-then` | The page to open afterwards, with `{id}` replaced by the id in the response |
//! | `data-with` | JSON to merge into the body |
//! | `data-only` | The one field to send |
//! | `data-needs` | The field that must not be blank |

use maud::{Markup, html};
use reeve_core::provider::Provider;
use reeve_core::task::Priority;
use reeve_engine::Catalog;
use serde_json::json;

use super::parts::spaced;
use crate::present::labels;
use crate::web::request::RequestContext;

/// `done` is the message to show on success. A viewer is shown no form.
pub fn form(
    request: &RequestContext,
    route: &str,
    done: &str,
    then: Option<&str>,
    fields: Markup,
) -> Markup {
    html! {
        @if request.may_write() {
            // Outside a dialog the browser does not submit a `method="dialog"` form, so a click
            // before the script has loaded does nothing.
            form method="dialog" action=(request.api(route)) data-done=(done)
                data-then=[then.map(|page| request.link(page))]
            {
                (fields)
                p.refusal role="alert" data-keep {}
            }
        }
    }
}

pub fn field(label: &str, control: Markup) -> Markup {
    html! { label.field { span { (label) } (control) } }
}

/// The least that a field for a cap takes.
pub const LEAST_CAP: &str = "0.01";

/// A field for a cap.
pub fn dollars(name: &str, placeholder: &str, is_required: bool) -> Markup {
    html! {
        input name=(name) type="number" min=(LEAST_CAP) step="any" inputmode="decimal"
            placeholder=(placeholder) required[is_required];
    }
}

pub fn checkbox(name: &str, label: &str, is_checked: bool) -> Markup {
    html! { label.check { input type="checkbox" name=(name) checked[is_checked]; (label) } }
}

/// A `<select>` of `names`. Its first option, labelled `unset`, leaves the field blank.
pub fn choice<T: ToString>(name: &str, unset: &str, names: &[T]) -> Markup {
    html! {
        select name=(name) {
            option value="" { (unset) }
            @for name in names.iter().map(T::to_string) { option value=(name) { (spaced(&name)) } }
        }
    }
}

/// A `<select>` of the agents and their capabilities. Each option's value is the JSON to merge into
/// the request body.
pub fn whom(catalog: &Catalog, unset: &str, any: &str) -> Markup {
    html! {
        select name="whom" data-json {
            option value="" { (unset) }
            @for agent in catalog.agents.iter() {
                optgroup label=(agent.name) {
                    option value=(json!({ "agent": agent.name })) { (agent.name) ": " (any) }
                    @for one in &agent.spec.capabilities {
                        @let body = json!({ "agent": agent.name, "capability": one.name });
                        option value=(body) { (labels::capability(&one.name)) " (" (one.name) ")" }
                    }
                }
            }
        }
    }
}

/// The fields for a new task's agent, priority and cap.
pub fn assignment(catalog: &Catalog) -> Markup {
    html! {
        .fields {
            (field("Who does it", whom(catalog, "Let reeve choose", "its best fit")))
            (field("Priority", choice("priority", "The usual", Priority::ALL)))
            (field(
                "Cap, in dollars",
                dollars("options.max_cost_usd", "The usual", false),
            ))
        }
    }
}

/// The provider and model fields. `prefix` is their path in the request body, such as `options.`.
pub fn runner(prefix: &str) -> Markup {
    html! {
        (field("Provider", choice(&format!("{prefix}provider"), "The usual", Provider::ALL)))
        (field("Model", html! { input name={ (prefix) "model" } placeholder="The usual"; }))
    }
}
