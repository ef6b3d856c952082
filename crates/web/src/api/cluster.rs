//! The cluster as a whole.

use axum::http::StatusCode;
use frontend::doctor::{Report, examine};
use frontend::json::{HostExplanation, Listing, Overview, Placement, Time};
use model::api::StatusQuery;
use serde::Serialize;
use utoipa::ToSchema;

use super::extractors::Path;
use crate::problem::Problem;
use crate::site::{Answered, User};

#[derive(Serialize, ToSchema)]
struct Shares {
    /// The leaves of the share tree. Empty if there is none.
    shares: Vec<Share>,
}

#[derive(Serialize, ToSchema)]
struct Share {
    path: String,
    /// Of the whole cluster, from 0 to 1.
    target: f64,
    actual: f64,
    /// Weighted and decayed as the scheduler configuration says.
    usage: f64,
}

#[derive(Serialize, ToSchema)]
struct Reservations {
    now: Time,
    reservations: Vec<Reservation>,
}

#[derive(Serialize, ToSchema)]
struct Reservation {
    id: u64,
    name: Option<String>,
    owner: String,
    start: Time,
    end: Time,
    slots: u32,
    placement: Vec<Placement>,
}

/// Give the cluster in figures, as `gridmill status --json` does
#[utoipa::path(get, path = "/overview", responses((status = 200, description = "The figures", body = Overview)))]
pub async fn overview(user: User) -> Answered {
    user.answer(|client| Ok(Overview::from(&client.overview(true)?))).await
}

/// List hosts and their queues, as `qhost -q --json` does
#[utoipa::path(get, path = "/hosts", responses((status = 200, description = "Hosts and queues", body = Listing)))]
pub async fn hosts(user: User) -> Answered {
    user.answer(|client| {
        let status = client.status(StatusQuery { hosts: true, queues: true, ..StatusQuery::default() })?;
        let hosts = status.hosts.iter().map(Into::into);
        let queues = status.queues.iter().map(Into::into);
        Ok(Listing { hosts: hosts.collect(), queues: queues.collect(), jobs: Vec::new() })
    })
    .await
}

/// Say why a host has room, as `gridmill why --host --json` does
#[utoipa::path(
    get, path = "/hosts/{name}",
    params(("name" = String, Path, description = "The host's name.")),
    responses((status = 200, description = "Its queues", body = HostExplanation))
)]
pub async fn host(user: User, name: Path<String>) -> Answered {
    user.answer(|client| {
        let explanation = frontend::idle::explain_host(client, frontend::dialect::first(), &name?);
        explanation
            .map_err(|error| Problem::from(error).recast(StatusCode::UNPROCESSABLE_ENTITY, StatusCode::NOT_FOUND))
    })
    .await
}

/// Give each share's use beside its target
#[utoipa::path(get, path = "/shares", responses((status = 200, description = "The shares", body = Shares)))]
pub async fn shares(user: User) -> Answered {
    user.answer(|client| {
        let leaves = client.shares()?.into_iter();
        let shares =
            leaves.map(|it| Share { path: it.path.into(), target: it.target, actual: it.actual, usage: it.usage });
        Ok(Shares { shares: shares.collect() })
    })
    .await
}

/// List the advance reservations
#[utoipa::path(
    get, path = "/reservations",
    responses((status = 200, description = "The reservations", body = Reservations))
)]
pub async fn reservations(user: User) -> Answered {
    user.answer(|client| {
        let listed = client.reservations()?.into_iter().map(|reservation| Reservation {
            id: reservation.id.0,
            name: reservation.spec.name.as_deref().map(Into::into),
            owner: reservation.owner.user.to_string(),
            start: Time(reservation.spec.start),
            end: Time(reservation.spec.end),
            slots: reservation.allocation.slots(),
            placement: Placement::all(&reservation.allocation),
        });
        Ok(Reservations { now: Time(frontend::clock::now()), reservations: listed.collect() })
    })
    .await
}

/// Find traps, as `gridmill doctor --json` does
#[utoipa::path(get, path = "/doctor", responses((status = 200, description = "The findings", body = Report)))]
pub async fn doctor(user: User) -> Answered {
    user.answer(|client| Ok(examine(client, frontend::dialect::first())?)).await
}
