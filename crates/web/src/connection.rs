//! Whose a connection is. It is a stranger's until a token comes over it, and then counts against that user's limit.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};

use axum::http::StatusCode;
use tokio::sync::OnceCell;
use wire::unauthenticated::UnauthenticatedSlot;
use wire::users::{UserConnection, Users};

use crate::peer;
use crate::problem::Problem;

/// One TCP connection. Each request on it carries this.
pub struct Connection {
    holder: Mutex<Holder>,
    /// The client's and the server's address, where a token counts only from its own user's processes.
    guarded_ends: Option<(SocketAddr, SocketAddr)>,
    client_uid: OnceCell<Option<u32>>,
}

enum Holder {
    Stranger { _place: UnauthenticatedSlot },
    User(Arc<UserConnection>),
}

impl Connection {
    pub fn new(place: UnauthenticatedSlot, guarded_ends: Option<(SocketAddr, SocketAddr)>) -> Self {
        Self { holder: Mutex::new(Holder::Stranger { _place: place }), guarded_ends, client_uid: OnceCell::new() }
    }

    /// Makes a token worthless to another user who has caught it, on a port that they could hold for a while.
    pub async fn require_process_of(&self, uid: u32) -> Result<(), Problem> {
        let Some((client, server)) = self.guarded_ends else { return Ok(()) };
        let find = async || tokio::task::spawn_blocking(move || peer::uid(client, server)).await.ok().flatten();
        match *self.client_uid.get_or_init(find).await {
            Some(found) if found == uid || found == 0 => Ok(()),
            _ => Err(Problem::new(
                StatusCode::UNAUTHORIZED,
                "on a port that any user could have held, a token counts only from its own user's processes; \
                 WEB_ADDRESS in qmaster_params gives the server another",
            )),
        }
    }

    /// A proxy sends the requests of several users over one connection. It is then the latest one's.
    pub fn assign_to(&self, uid: u32, users: &Mutex<Users>) -> Result<Arc<UserConnection>, Problem> {
        let mut holder = self.holder.lock().unwrap_or_else(PoisonError::into_inner);
        if let Holder::User(user_connection) = &*holder
            && user_connection.uid() == uid
        {
            return Ok(user_connection.clone());
        }
        let entered = users.lock().unwrap_or_else(PoisonError::into_inner).enter(uid);
        let user_connection = Arc::new(entered.map_err(Problem::over_limit)?);
        *holder = Holder::User(user_connection.clone());
        Ok(user_connection)
    }
}
