//! Signing in and out.

use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use frontend::json::Time;
use frontend::secret;
use model::api::{Access, Request};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::extractors::Body;
use crate::connection::Connection;
use crate::problem::Problem;
use crate::site::{Answered, Site, User, document};

/// The code of a link that signs a user in.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SignIn {
    /// The last part of a link from `gridmill web`.
    code: String,
}

#[derive(Serialize, ToSchema)]
struct Session {
    token: String,
    expires: Time,
}

#[derive(Serialize, ToSchema)]
struct Identity {
    user: String,
    /// Where the token was made, which decides whether a manager's rights hold.
    host: String,
    is_manager: bool,
    is_operator: bool,
    expires: Time,
}

#[derive(Serialize, ToSchema)]
struct Revoked {
    revoked: String,
}

/// Trade the code of a sign-in link, once, for a token
#[utoipa::path(
    post, path = "/session",
    request_body = SignIn,
    security(()),
    responses((status = 200, description = "Signed in", body = Session))
)]
pub async fn sign_in(
    State(site): State<Arc<Site>>,
    Extension(connection): Extension<Arc<Connection>>,
    body: Body<SignIn>,
) -> Answered {
    let token = secret::generate().map_err(Problem::internal)?;
    let granted =
        site.admit(Access::Trade { sign_in: secret::hash(&body?.code), session: secret::hash(&token) }).await?;
    let user = User::of(granted, &connection, &site).await?;
    document(Session { token, expires: Time(user.token.expires) })
}

/// Say whom this token stands for
#[utoipa::path(get, path = "/session", responses((status = 200, description = "The user", body = Identity)))]
pub async fn who(user: User) -> Answered {
    let expires = Time(user.token.expires);
    user.answer(move |client| {
        let info = client.ping()?;
        let user = info.caller.owner.user.into();
        let host = info.caller.host.into();
        Ok(Identity { user, host, is_manager: info.is_manager, is_operator: info.is_operator, expires })
    })
    .await
}

/// Revoke this token
#[utoipa::path(delete, path = "/session", responses((status = 200, description = "Its id", body = Revoked)))]
pub async fn sign_out(user: User) -> Answered {
    let id = user.token.hash.id();
    user.ask(Request::Access(Access::Revoke { id: id.into() })).await?;
    document(Revoked { revoked: id.into() })
}
