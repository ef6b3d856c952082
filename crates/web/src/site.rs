//! What handlers work with: the master, and the user whom a token stands for.

use std::sync::{Arc, Mutex};

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response as HttpResponse};
use cell::Cell;
use client::{Client, Inside};
use frontend::secret;
use frontend::text::Printable;
use model::api::{Access, Caller, Refusal, Reply, Request, Response, Token};
use model::config::UserLimits;
use serde::Serialize;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, watch};
use wire::users::{RequestPermit, UserConnection, Users};

use crate::connection::Connection;
use crate::metrics::LastScrape;
use crate::problem::Problem;
use crate::settings::Settings;
use crate::{Master, Web};

/// Handlers that work at once. They share the master's pool of threads with its look-ups, which they wait for.
const WORKERS: usize = 16;

/// What a handler returns.
pub type Answered = Result<HttpResponse, Problem>;

/// What all handlers share.
pub struct Site {
    pub web: Arc<Web>,
    pub settings: Settings,
    pub last_scrape: LastScrape,
    master: Arc<dyn Master>,
    cell: Cell,
    workers: Arc<Semaphore>,
    users: Mutex<Users>,
}

impl Site {
    pub fn new(
        web: Arc<Web>,
        master: Arc<dyn Master>,
        cell: Cell,
        settings: Settings,
        limits: watch::Receiver<UserLimits>,
    ) -> Arc<Self> {
        let users = Mutex::new(Users::of_tokens(limits));
        let workers = Arc::new(Semaphore::new(WORKERS));
        Arc::new(Self { web, settings, last_scrape: LastScrape::default(), master, cell, workers, users })
    }

    pub async fn ask(&self, caller: Option<Caller>, request: Request) -> Result<Reply, Problem> {
        match self.master.ask(caller, request).await {
            Response::Reply(reply) => Ok(*reply),
            Response::Refusal(refusal) => Err(refusal.into()),
            Response::Notice(_) => Err(Problem::mismatch()),
        }
    }

    /// The token that a secret is good for.
    pub async fn admit(&self, access: Access) -> Result<Token, Problem> {
        match self.ask(None, Request::Access(access)).await {
            Ok(Reply::Access(mut tokens)) => tokens.pop().ok_or_else(Problem::mismatch),
            Ok(_) => Err(Problem::mismatch()),
            Err(problem) => Err(problem.recast(StatusCode::FORBIDDEN, StatusCode::UNAUTHORIZED)),
        }
    }
}

/// A handler that takes one runs only for a request with a valid token.
pub struct User {
    pub site: Arc<Site>,
    /// With the group that its user is in now.
    pub token: Token,
    user_connection: Arc<UserConnection>,
    /// Among the user's requests that are under way.
    permit: Option<RequestPermit>,
}

impl FromRequestParts<Arc<Site>> for User {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, site: &Arc<Site>) -> Result<Self, Problem> {
        let credentials = parts.headers.get(header::AUTHORIZATION).and_then(|it| it.to_str().ok()?.split_once(' '));
        let Some((_, secret)) = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) else {
            let why = "send \"Authorization: Bearer TOKEN\"; \"gridmill token new\" makes a token";
            return Err(Problem::new(StatusCode::UNAUTHORIZED, why));
        };
        let connection = parts.extensions.get::<Arc<Connection>>().cloned();
        let connection = connection.ok_or_else(|| Problem::internal("the request came over no connection"))?;
        let token = site.admit(Access::Present(secret::hash(secret.trim()))).await?;
        let mut user = Self::of(token, &connection, site).await?;
        let permit = user.user_connection.permit(body_bytes(parts)).await;
        user.permit = Some(permit.map_err(Problem::over_limit)?);
        Ok(user)
    }
}

/// Whether the name service says so. One that fails says nothing.
async fn has_no_name(uid: u32) -> bool {
    let found = tokio::task::spawn_blocking(move || wire::accounts::user(uid)).await;
    matches!(found, Ok(Err(error)) if error.kind() == std::io::ErrorKind::NotFound)
}

/// The most that a request's body can have.
fn body_bytes(parts: &Parts) -> usize {
    if parts.headers.contains_key(header::TRANSFER_ENCODING) {
        return BODY_BYTES;
    }
    let declared = parts.headers.get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
    declared.unwrap_or(0).min(BODY_BYTES)
}

impl User {
    /// Whom a token stands for, if it may be used over this connection.
    pub async fn of(token: Token, connection: &Connection, site: &Arc<Site>) -> Result<Self, Problem> {
        let uid = token.caller.owner.uid;
        connection.require_process_of(uid).await?;
        let user_connection = connection.assign_to(uid, &site.users)?;
        let mut user = Self { site: site.clone(), token, user_connection, permit: None };
        user.check_account().await?;
        Ok(user)
    }

    /// A token ends with its account, and follows it into another group.
    pub async fn check_account(&mut self) -> Result<(), Problem> {
        let granted = &self.token.caller.owner;
        let (why, has_ended) = match self.user_connection.owner(granted.gid).await {
            Ok(present) if present.is_same_account(granted) => {
                self.token.caller.owner = Arc::unwrap_or_clone(present);
                return Ok(());
            }
            Ok(other) => (format!("uid {} is now {}", other.uid, other.user), true),
            // It may be only the group that has no name.
            Err(Refusal::Denied(why)) => (why, has_no_name(granted.uid).await),
            Err(refusal) => return Err(refusal.into()),
        };
        if has_ended {
            self.site.ask(None, Request::Access(Access::EndAccount(granted.clone()))).await?;
        }
        let why = format!("the master's host does not know {}, whose token this is: {why}", granted.user);
        Err(Problem::new(StatusCode::UNAUTHORIZED, why))
    }

    /// For an answer that does not end. It still counts as one of the user's connections.
    pub fn release_permit(&mut self) {
        self.permit = None;
    }

    pub async fn ask(&self, request: Request) -> Result<Reply, Problem> {
        self.site.ask(Some(self.token.caller.clone()), request).await
    }

    /// Runs the code that the commands run, on a thread of its own, so that no link or submission waits for it.
    pub async fn work<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Client<Inside>) -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        let place = self.site.workers.clone().acquire_owned().await.map_err(Problem::internal)?;
        let site = self.site.clone();
        let caller = self.token.caller.clone();
        let runtime = Handle::current();
        let worker = tokio::task::spawn_blocking(move || {
            let cell = site.cell.clone();
            let _place = place;
            work(&mut Client::inside(cell, move |request| {
                runtime.block_on(site.master.ask(Some(caller.clone()), request))
            }))
        });
        worker.await.map_err(Problem::internal)?
    }

    /// The same, with the result as a document.
    pub async fn answer<T: Serialize>(
        &self,
        work: impl FnOnce(&mut Client<Inside>) -> Result<T, Problem> + Send + 'static,
    ) -> Answered {
        self.work(|client| document(work(client)?)).await
    }
}

/// As `--json` prints it.
pub fn document(body: impl Serialize) -> Answered {
    let mut bytes = Vec::new();
    frontend::json::write(&mut Printable(&mut bytes), body).map_err(Problem::internal)?;
    Ok(([(header::CONTENT_TYPE, "application/json")], bytes).into_response())
}

pub const BODY_BYTES: usize = 4 << 20;
