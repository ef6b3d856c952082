//! What stands before every handler: other sites are turned away, and the browser is told to trust nothing else.
//!
//! There are no cookies. A browser would send one to every port of a host, and so to any user's server on it. A token
//! travels only in a header that the page itself sets, which leaves a forged request with nobody's rights.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use crate::problem::Problem;
use crate::settings::Settings;
use crate::site::Site;

/// From the headers of a request to those of its answer.
const TIMEOUT: Duration = Duration::from_secs(60);

const HEADERS: [(HeaderName, &str); 5] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; \
         trusted-types 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
];

pub async fn guard(State(site): State<Arc<Site>>, request: Request, next: Next) -> Response {
    let mut response = match check(&site.settings, request.headers()) {
        Ok(()) => tokio::time::timeout(TIMEOUT, next.run(request)).await.unwrap_or_else(|_| {
            Problem::unavailable(format!("there was no answer within {} s", TIMEOUT.as_secs())).into_response()
        }),
        Err(problem) => problem.into_response(),
    };
    response.headers_mut().extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

fn check(settings: &Settings, headers: &HeaderMap) -> Result<(), Problem> {
    let text = |name| headers.get(name).map(|value: &HeaderValue| value.to_str().unwrap_or_default());
    let host = text(header::HOST).unwrap_or_default();
    if !settings.is_called(host) {
        let why = format!("this server is not called {host:?}; WEB_NAME in qmaster_params gives it a name");
        return Err(Problem::new(StatusCode::MISDIRECTED_REQUEST, why));
    }
    let is_own = |origin: &str| origin.split_once("://").is_some_and(|(_, origin)| origin.eq_ignore_ascii_case(host));
    match text(header::ORIGIN).filter(|origin| !is_own(origin)) {
        Some(origin) => {
            Err(Problem::new(StatusCode::FORBIDDEN, format!("pages of {origin:?} may not call this server")))
        }
        None => Ok(()),
    }
}
