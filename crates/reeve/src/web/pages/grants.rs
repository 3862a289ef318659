//! What an agent or a capability is granted, with the forms that change it.

use maud::{Markup, html};
use reeve_core::budget::Scope;
use reeve_engine::context::config::Agents;
use reeve_engine::context::grants;
use serde_json::json;

use super::forms::{field, form};
use crate::Result;
use crate::web::request::RequestContext;

pub struct Grants {
    pub agents: Agents,
    /// What can be granted as a whole.
    on_offer: Vec<String>,
}

impl Grants {
    pub fn load(request: &RequestContext) -> Result<Self> {
        let servers = grants::servers(&request.cx)?
            .into_iter()
            .map(|name| format!("{name}.*"));
        Ok(Self {
            agents: grants::current(&request.cx)?,
            on_offer: servers.chain(["web.fetch".to_owned()]).collect(),
        })
    }

    /// The suggestions for each form's field. A page has them once.
    pub fn suggestions(&self) -> Markup {
        html! { datalist #grantable { @for tool in &self.on_offer { option value=(tool) {} } } }
    }

    pub fn render(&self, request: &RequestContext, scope: &Scope) -> Markup {
        let granted = self.agents.granted(
            scope.agent.as_deref().unwrap_or_default(),
            scope.capability.as_deref(),
        );
        let whom = html! {
            input type="hidden" name="agent" value=[&scope.agent];
            input type="hidden" name="capability" value=[&scope.capability];
        };
        let revoking = html! {
            (whom)
            .actions {
                @for tool in granted.entries() { button data-with=(json!({ "tools": [tool] })) { "Revoke " (tool) } }
            }
        };
        let granting = html! {
            (whom)
            .inline {
                (field(if scope.capability.is_some() { "Grant tools for this alone" } else { "Grant tools for all its work" }, html! {
                    input name="tools" list="grantable" data-list required placeholder=(self.on_offer.join(", "));
                }))
                button { "Grant" }
            }
        };
        html! {
            @if !granted.is_empty() { p { "Granted: " code { (granted.entries().join(", ")) } } }
            // A grant holds in every workspace.
            @if request.caller.opens_all() {
                @if !granted.is_empty() { (form(request, "grants/revoke", "Revoked", None, revoking)) }
                (form(request, "grants", "Granted", None, granting))
            }
        }
    }
}
