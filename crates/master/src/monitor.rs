//! For one term: the web server's way in, and the figures that only this process knows.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use model::api::{Caller, Refusal, Reply, Request, Response, Vitals, WebState};
use model::change::Change;
use model::histogram::Histogram;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use web::Web;

use crate::Master;
use crate::owner::Event;
use crate::route::{ClientKey, Route};

/// Stands where a host's link would in a client's key. No link's id gets this far.
const WEB_LINK: u64 = u64::MAX;
/// Across terms, so that a client of one is never taken for a client of the next.
static CLIENTS: AtomicU64 = AtomicU64::new(0);

/// Each request of the web server's is a client of its own.
pub enum Visit {
    Request { key: ClientKey, route: Route, caller: Caller, request: Box<Request> },
    Gone(ClientKey),
}

#[derive(Default)]
pub struct Monitor {
    web: Arc<Web>,
    passes: Mutex<Histogram>,
    commits: Mutex<Histogram>,
    damage: store::DamageLog,
    mailer_problem: watch::Sender<Option<String>>,
}

fn timed<T>(histogram: &Mutex<Histogram>, work: impl FnOnce() -> T) -> T {
    let (began, outcome) = (Instant::now(), work());
    histogram.lock().unwrap_or_else(PoisonError::into_inner).observe(began.elapsed());
    outcome
}

impl Monitor {
    pub fn new(damage: store::DamageLog) -> Self {
        Self { damage, ..Self::default() }
    }

    pub fn pass<T>(&self, pass: impl FnOnce() -> T) -> T {
        timed(&self.passes, pass)
    }

    pub fn commit<'a>(
        &self,
        changes: impl IntoIterator<Item = &'a Change>,
        commit: impl FnOnce() -> store::Result<()>,
    ) -> store::Result<()> {
        timed(&self.commits, commit).inspect(|()| self.web.feed.publish(changes))
    }

    pub fn complete(&self, route: &Route, mut response: Response) -> Response {
        if let Response::Reply(reply) = &mut response
            && let Reply::Overview(overview) = &mut **reply
        {
            let [passes, commits] =
                [&self.passes, &self.commits].map(|it| it.lock().unwrap_or_else(PoisonError::into_inner).clone());
            let web = self.web.state();
            // On another host, a loopback address is that host's own, and anyone there may listen on it.
            let web_is_out_of_reach = matches!(route, Route::Remote { .. }) && web.is_on_loopback();
            let web = if web_is_out_of_reach { WebState::Off } else { web };
            overview.vitals = Vitals {
                passes,
                commits,
                damage: self.damage.all(),
                web,
                web_is_out_of_reach,
                web_warning: self.web.warning(),
                mailer_problem: self.mailer_problem.borrow().clone(),
            };
        }
        response
    }

    /// Serves until the result is dropped. Whatever becomes of that task, the master goes on.
    pub fn serve(&self, master: &Arc<Master>) -> JoinSet<()> {
        let (place, door, mut task) = (&master.place, Arc::new(Door(master.clone())), JoinSet::new());
        let serving = self.web.clone().serve(
            door,
            place.cell.clone(),
            place.own.host.clone(),
            master.config.subscribe(),
            master.limits.subscribe(),
        );
        task.spawn_on(serving, &master.runtime);
        task.spawn_on(
            crate::mail::watch_mailer(master.config.subscribe(), self.mailer_problem.clone()),
            &master.runtime,
        );
        task
    }
}

struct Door(Arc<Master>);

/// Says that the client has gone, also when whoever asked has given up.
struct Visitor(ClientKey, Sender<Event>);

impl Drop for Visitor {
    fn drop(&mut self) {
        let _ = self.1.send(Event::Web(Visit::Gone(self.0)));
    }
}

impl web::Master for Door {
    fn ask(&self, caller: Option<Caller>, request: Request) -> web::Pending {
        let Master { config, events, .. } = &*self.0;
        // The master asks for itself as a user with no name, and so no rights, on a host that may ask at all.
        let caller = caller.unwrap_or_else(|| Caller {
            owner: Default::default(),
            host: config.borrow().admin_hosts.first().cloned().unwrap_or_default(),
        });
        let visitor = Visitor((WEB_LINK, CLIENTS.fetch_add(1, Ordering::Relaxed)), events.clone());
        let (sender, mut responses) = mpsc::unbounded_channel();
        let _ = events.send(Event::Web(Visit::Request {
            key: visitor.0,
            route: Route::Web(sender),
            caller,
            request: request.into(),
        }));
        Box::pin(async move {
            let _visitor = visitor;
            responses
                .recv()
                .await
                .unwrap_or_else(|| Response::Refusal(Refusal::Unavailable("it no longer leads".into())))
        })
    }
}
