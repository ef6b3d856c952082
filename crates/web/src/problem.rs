//! Errors over HTTP: a status, and the same words that a command would print.

use axum::Json;
use axum::extract::rejection::{JsonRejection, PathRejection, QueryRejection};
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use frontend::{dialect, reasons};
use model::api::Refusal;
use serde::Serialize;
use utoipa::ToSchema;

/// An error as a status and a line of text.
#[derive(Debug, Serialize, ToSchema)]
pub struct Problem {
    #[serde(skip)]
    pub status: StatusCode,
    /// For people. Its wording may change.
    error: String,
}

impl Problem {
    pub fn new(status: StatusCode, error: impl ToString) -> Self {
        Self { status, error: frontend::text::one_line(&error.to_string()).into() }
    }

    pub fn not_found(error: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, error)
    }

    pub fn invalid(error: impl ToString) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, error)
    }

    pub fn unavailable(error: impl ToString) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, error)
    }

    pub fn over_limit(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Unavailable(why) => Self::new(StatusCode::TOO_MANY_REQUESTS, why),
            other => Self::new(StatusCode::TOO_MANY_REQUESTS, other),
        }
    }

    pub fn internal(error: impl ToString) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, error)
    }

    /// For a route on which the usual status of a refusal would say the wrong thing.
    pub fn recast(self, usual: StatusCode, meant: StatusCode) -> Self {
        if self.status == usual { Self { status: meant, ..self } } else { self }
    }

    /// For a reply that belongs to another kind of request.
    pub fn mismatch() -> Self {
        Self::internal("the master answered another request")
    }
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        let status = match refusal.cause() {
            Refusal::NoSuchJob(_) | Refusal::NoSuchTasks { .. } | Refusal::NoJobsOf(_) => StatusCode::NOT_FOUND,
            Refusal::NoSuitableQueue(fit) => {
                return Self::invalid(format!("{refusal}: {}", reasons::deciding(dialect::first(), fit)));
            }
            Refusal::Denied(_) => StatusCode::FORBIDDEN,
            Refusal::TooManyJobs { .. } => StatusCode::TOO_MANY_REQUESTS,
            Refusal::Conflict => StatusCode::CONFLICT,
            Refusal::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::UNPROCESSABLE_ENTITY,
        };
        match refusal {
            Refusal::Advised { .. } => Self::new(status, reasons::refusal(dialect::first(), &refusal)),
            _ => Self::new(status, refusal),
        }
    }
}

impl From<client::Error> for Problem {
    fn from(error: client::Error) -> Self {
        match error {
            client::Error::Refused(refusal) => refusal.into(),
            other => Self::internal(other),
        }
    }
}

macro_rules! from_rejections {
    ($($rejection:ty),*) => {$(
        impl From<$rejection> for Problem {
            fn from(rejection: $rejection) -> Self {
                Self::new(rejection.status(), rejection.body_text())
            }
        }
    )*};
}

from_rejections!(JsonRejection, PathRejection, QueryRejection);

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let challenge = (self.status == StatusCode::UNAUTHORIZED)
            .then_some([(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))]);
        (self.status, challenge, Json(self)).into_response()
    }
}
