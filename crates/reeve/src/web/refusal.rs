//! Errors over HTTP: JSON for a program, and a page for a person.

use axum::Json;
use axum::http::{Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use reeve_core::problem::{Code, Problem};
use schemars::JsonSchema;
use serde::Serialize;

/// An error response. The guard replaces it with an HTML page if the request was for a page.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[schemars(rename = "Error", description = "Why a request failed.")]
pub struct Refusal {
    pub error: Problem,
    #[serde(skip)]
    pub status: StatusCode,
}

impl From<Problem> for Refusal {
    fn from(error: Problem) -> Self {
        let status = match error.code {
            Code::Usage | Code::InvalidInput | Code::AmbiguousId => StatusCode::BAD_REQUEST,
            Code::Unauthorized => StatusCode::UNAUTHORIZED,
            Code::Forbidden => StatusCode::FORBIDDEN,
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::WrongState
            | Code::AlreadyDecided
            | Code::MergeConflict
            | Code::RepositoryBusy => StatusCode::CONFLICT,
            Code::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Code::ForgeUnavailable => StatusCode::BAD_GATEWAY,
            Code::Store | Code::Io | Code::Git | Code::OriginUnreachable => {
                StatusCode::INTERNAL_SERVER_ERROR
            }
            _ => StatusCode::UNPROCESSABLE_ENTITY,
        };
        Self { error, status }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(&self)).into_response();
        response.extensions_mut().insert(self);
        response
    }
}

pub fn invalid(message: impl ToString) -> Problem {
    Problem::new(Code::InvalidInput, message.to_string())
}

pub async fn no_such_route(uri: Uri) -> Refusal {
    Problem::new(
        Code::NotFound,
        format!("there is nothing at {}", uri.path()),
    )
    .into()
}

pub async fn no_such_method(method: Method, uri: Uri) -> Refusal {
    let error = Problem::new(
        Code::Usage,
        format!("{} does not take {method}", uri.path()),
    );
    Refusal {
        error,
        status: StatusCode::METHOD_NOT_ALLOWED,
    }
}
