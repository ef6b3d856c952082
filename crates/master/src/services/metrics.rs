//! For one term: the figures that only this process knows.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use model::api::{Reply, Response, Vitals, WebState};
use model::change::Change;
use model::histogram::Histogram;
use tokio::sync::watch;
use tokio::task::JoinSet;
use web::Web;

use super::mail::watch_mailer;
use crate::net::route::Route;
use crate::net::web::WebHandle;
use crate::shared::Master;

/// Times the scheduling passes and the commits, and knows how the store, the web server and the mailer are doing.
#[derive(Default)]
pub struct Metrics {
    web: Arc<Web>,
    passes: Mutex<Histogram>,
    commits: Mutex<Histogram>,
    damage: store::DamageLog,
    mailer_problem: watch::Sender<Option<String>>,
}

fn timed<T>(histogram: &Mutex<Histogram>, work: impl FnOnce() -> T) -> T {
    let began = Instant::now();
    let outcome = work();
    histogram.lock().unwrap_or_else(PoisonError::into_inner).observe(began.elapsed());
    outcome
}

impl Metrics {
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
        timed(&self.commits, commit)?;
        self.web.feed.publish(changes);
        Ok(())
    }

    /// Completes an overview. Any other response stays as it is.
    pub fn add_vitals(&self, route: &Route, mut response: Response) -> Response {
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

    /// Runs the web server and watches the mailer, until the result is dropped. If either fails, the master goes on.
    pub fn start_tasks(&self, master: &Arc<Master>) -> JoinSet<()> {
        let local = &master.local;
        let mut tasks = JoinSet::new();
        let serving = self.web.clone().serve(
            Arc::new(WebHandle(master.clone())),
            local.cell.clone(),
            local.own.host.clone(),
            master.config.subscribe(),
            master.limits.subscribe(),
        );
        tasks.spawn_on(serving, &master.runtime);
        tasks.spawn_on(watch_mailer(master.config.subscribe(), self.mailer_problem.clone()), &master.runtime);
        tasks
    }
}
