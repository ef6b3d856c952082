//! The event stream. It tells only what `qstat -u '*'` and `qacct` tell everyone, and only once it is durable.

use std::convert::Infallible;

use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use client::json::{Job, Summary};
use client::{clock, timeline};
use futures_util::{StreamExt, stream};
use model::api::JobView;
use model::change::Change;
use serde_json::json;
use tokio::sync::broadcast::error::RecvError;

use crate::site::User;

/// Follow what happens, as server-sent events
///
/// `job` is a job's summary without its running tasks, whenever what waits of it changes, and when it is over. `run` is
/// a running task that has started or changed. `ended` is an attempt as `qacct --json` gives it. `log` is a line of
/// `gridmill log --json`. `config`, `host` and `reservation` name what has changed. `sync` comes first, and again
/// wherever events have been left out: read the state anew. The stream ends with its token.
#[utoipa::path(get, path = "/events", responses((status = 200, description = "It does not end by itself", content_type = "text/event-stream", body = String)))]
pub async fn stream(user: User) -> impl IntoResponse {
    let commits = stream::unfold((user.site.web.feed.follow(), user), async |(mut feed, user)| {
        let life = (user.token.expires - clock::now()).duration();
        let commit = match tokio::time::timeout(life, feed.recv()).await.ok().filter(|_| !life.is_zero())? {
            Ok(commit) => commit,
            Err(RecvError::Lagged(_)) => None,
            Err(RecvError::Closed) => return None,
        };
        let revokes = |change: &Change| matches!(change, Change::Token(hash, None) if *hash == user.token.hash);
        let events = match commit {
            Some(changes) if changes.iter().any(revokes) => return None,
            Some(changes) => changes.iter().filter_map(event).collect(),
            // The token's end may be among what was left out.
            None => user
                .site
                .admit(model::api::Access::Present(user.token.hash.clone()))
                .await
                .ok()
                .map(|_| vec![sync()])?,
        };
        Some((stream::iter(events), (feed, user)))
    });
    Sse::new(stream::iter([sync()]).chain(commits.flatten()).map(Ok::<_, Infallible>)).keep_alive(KeepAlive::default())
}

fn sync() -> Event {
    Event::default().event("sync").data("{}")
}

fn event(change: &Change) -> Option<Event> {
    let named = |name| Event::default().event(name);
    let event = match change {
        Change::Job(job) => {
            let view = JobView { job: job.clone(), runs: Vec::new(), priority: 0.0, ranking: None };
            named("job").json_data(Summary::from(&view))
        }
        Change::Run(run) => named("run").json_data(timeline::start(run).json(run.attempt.job)),
        Change::Account(record) => named("ended").json_data(Job::from(&**record)),
        Change::Event(event) => named("log").json_data(timeline::logged(event.clone()).json(event.job)),
        Change::Config(change) => named("config").json_data(json!({ "version": change.version, "by": change.by })),
        Change::Host(name, _) => named("host").json_data(json!({ "name": name })),
        Change::Reservation(id, _) => named("reservation").json_data(json!({ "id": id })),
        _ => return None,
    };
    event.ok()
}
