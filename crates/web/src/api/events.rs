//! The event stream. It tells only what `qstat -u '*'` and `qacct` tell everyone, and only once it is durable.

use std::convert::Infallible;

use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use frontend::json::{Job, Summary};
use frontend::{clock, timeline};
use futures_util::{StreamExt, stream};
use model::api::{Access, JobView, Request};
use model::change::Change;
use serde::Serialize;
use serde_json::json;
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;

use crate::feed::Commit;
use crate::problem::Problem;
use crate::site::{Answered, User};

/// Follow what happens, as server-sent events
///
/// `job` is a job's summary without its running tasks, whenever what waits of it changes, and when it is over. `run` is
/// a running task that has started or changed. `ended` is an attempt as `qacct --json` gives it. `log` is a line of
/// `gridmill log --json`. `config`, `host` and `reservation` name what has changed. `sync` comes first, and again
/// wherever events have been left out: read the state anew. The stream ends with its token or its user's account, or when the
/// token's host leaves the cluster.
#[utoipa::path(
    get, path = "/events",
    responses((status = 200, description = "It does not end by itself", content_type = "text/event-stream", body = String))
)]
pub async fn stream(mut user: User) -> Answered {
    user.release_permit();
    // Following comes before the check, so that nothing that takes the user's rights away falls between the two.
    let follower = Follower { commits: user.site.web.feed.follow(), user };
    follower.check_rights().await?;
    let later = stream::unfold(follower, async |mut follower| Some((stream::iter(follower.next().await?), follower)));
    let events = stream::iter([sync()]).chain(later.flatten()).map(Ok::<_, Infallible>);
    Ok(Sse::new(events).keep_alive(KeepAlive::default()).into_response())
}

struct Follower {
    user: User,
    commits: Receiver<Commit>,
}

impl Follower {
    /// The feed passes through none of the master's checks, so a request in the user's name stands in for it.
    async fn check_rights(&self) -> Result<(), Problem> {
        self.user.site.admit(Access::Present(self.user.token.hash.clone())).await?;
        self.user.ask(Request::Ping).await?;
        Ok(())
    }

    /// The events of the next commit. Nothing ends the stream.
    async fn next(&mut self) -> Option<Vec<Event>> {
        let life = Some((self.user.token.expires - clock::now()).duration()).filter(|life| !life.is_zero())?;
        let commit = tokio::time::timeout(life, self.commits.recv()).await.ok()?;
        self.user.check_account().await.ok()?;
        let bears_on_rights = |change: &Change| match change {
            Change::Token(hash, None) => *hash == self.user.token.hash,
            other => matches!(other, Change::Config(_)),
        };
        match commit {
            Ok(Commit::Changes(changes)) => {
                if changes.iter().any(bears_on_rights) {
                    self.check_rights().await.ok()?;
                }
                Some(changes.iter().filter_map(event).collect())
            }
            Ok(Commit::TooMuch) | Err(RecvError::Lagged(_)) => self.check_rights().await.ok().map(|()| vec![sync()]),
            Err(RecvError::Closed) => None,
        }
    }
}

fn sync() -> Event {
    Event::default().event("sync").data("{}")
}

fn event(change: &Change) -> Option<Event> {
    match change {
        Change::Job(job) => {
            let view = JobView { job: job.clone(), runs: Vec::new(), priority: 0.0, ranking: None };
            named("job", Summary::from(&view))
        }
        Change::Run(run) => named("run", timeline::start(run).json(run.attempt.job)),
        Change::Account(record) => named("ended", Job::from(&**record)),
        Change::Event(event) => named("log", timeline::logged(event.clone()).json(event.job)),
        Change::Config(change) => named("config", json!({ "version": change.version, "by": change.by })),
        Change::Host(name, _) => named("host", json!({ "name": name })),
        Change::Reservation(id, _) => named("reservation", json!({ "id": id })),
        _ => None,
    }
}

fn named(name: &str, data: impl Serialize) -> Option<Event> {
    let text = serde_json::to_string(&data).ok()?;
    Some(Event::default().event(name).data(model::text::one_line(&text)))
}
