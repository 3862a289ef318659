//! Puts a token in the browser's cookie, and takes it out again.

use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Redirect, Response};
use maud::html;
use url::{Url, form_urlencoded};

use super::guard::{Caller, cookie_name, cookie_value};
use super::{Shared, pages};
use crate::Result;

pub const SIGN_OUT: &str = "/sign-out";
const COOKIE_SECONDS: u32 = 30 * 24 * 3600;

/// A sign-in link, `/?token=…`.
pub struct Link {
    secret: String,
    /// Whether the person has agreed to give up the token that their browser has.
    replaces: bool,
}

impl Link {
    pub fn of(uri: &Uri) -> Option<Self> {
        let query = form_urlencoded::parse(uri.query().filter(|_| uri.path() == "/")?.as_bytes());
        let value = |wanted| {
            query
                .into_iter()
                .find(|(name, _)| name == wanted)
                .map(|(_, value)| value)
        };
        Some(Self {
            secret: value("token")?.trim().to_owned(),
            replaces: value("replace").is_some(),
        })
    }

    /// All tabs share the cookie, so a link replaces another valid token only after a question.
    pub async fn follow(self, app: &Shared, site: &Url, headers: &HeaderMap) -> Result<Response> {
        let newcomer = Caller::authenticate(app, &self.secret).await?;
        let held = cookie_value(headers, &cookie_name(site))
            .filter(|held| *held != self.secret && !self.replaces);
        if let Some(held) = held
            && let Ok(holder) = Caller::authenticate(app, held).await
        {
            let query = form_urlencoded::Serializer::new(String::new())
                .extend_pairs([("token", self.secret.as_str()), ("replace", "true")])
                .finish();
            let body = html! {
                section.empty {
                    h1 { "You are signed in as " (holder.actor) }
                    p { "This link signs in as " (newcomer.actor) " (" (newcomer.role) "), in every tab of this browser." }
                    .actions {
                        a.button.primary href="/" { "Stay " (holder.actor) }
                        a.button href={ "/?" (query) } { "Switch to " (newcomer.actor) }
                    }
                }
            };
            return Ok(pages::bare(StatusCode::OK, "Switch?", body));
        }
        Ok((
            [set_cookie(site, &self.secret, COOKIE_SECONDS)],
            Redirect::to("/"),
        )
            .into_response())
    }
}

pub fn sign_out(site: &Url) -> Response {
    let body = html! { section.empty { h1 { "You are signed out" } p { "To sign in again, open your link." } } };
    (
        [set_cookie(site, "", 0)],
        pages::bare(StatusCode::OK, "Signed out", body),
    )
        .into_response()
}

fn set_cookie(site: &Url, secret: &str, seconds: u32) -> (header::HeaderName, String) {
    let secure = if site.scheme() == "https" {
        "; Secure"
    } else {
        ""
    };
    let name = cookie_name(site);
    (
        header::SET_COOKIE,
        format!("{name}={secret}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}"),
    )
}
