//! The site's verifier. Each request that it must see gets a thread, so that a slow one holds up nothing else.

use std::sync::Arc;
use std::sync::mpsc::Sender;

use model::api::{Alteration, Caller, Refusal, Request};
use model::config::{Config, GlobalConfig};
use model::job::Job;
use store::{Location, Store};

use crate::event::Event;
use crate::net::route::ClientKey;
use crate::verification::{CheckAlteration, VerifySubmission};

/// How many requests may be with the verifier at once. The sender of one more is told to try again, and does.
const MAX_AT_ONCE: usize = 256;

/// Passes submissions and alterations by the site's JSV before the cluster sees them.
pub struct Verifier {
    pub submission: VerifySubmission,
    pub alteration: CheckAlteration,
    pub store: Location,
    pub events: Sender<Event>,
}

impl Verifier {
    pub fn must_see(config: &Config, request: &Request) -> bool {
        config.global.jsv_url.is_some() && matches!(request, Request::Submit(_) | Request::Alter(_))
    }

    /// The outcome comes back as [`Event::Verified`]. `job` is the one that the request would alter.
    pub fn start(
        self: &Arc<Self>,
        config: Arc<Config>,
        key: ClientKey,
        caller: Arc<Caller>,
        mut request: Request,
        job: Option<Arc<Job>>,
    ) -> Result<(), Refusal> {
        // Each thread holds one reference.
        if Arc::strong_count(self) > MAX_AT_ONCE {
            return Err(Refusal::Unavailable(format!("its JSV is busy with the limit of {MAX_AT_ONCE} jobs")));
        }
        let verifier = self.clone();
        let started = std::thread::Builder::new().name("verifier".into()).spawn(move || {
            let user = &caller.owner.user;
            let verdict = match &mut request {
                Request::Submit(submission) => {
                    let mut log = |message: &str| tracing::info!("JSV, on a job of {user}: {message}");
                    (verifier.submission)(&config.global, &caller.owner, submission, &mut log)
                }
                Request::Alter(alteration) => verifier.check(&config.global, alteration, job.as_deref()),
                _ => Ok(()),
            };
            let _ = verifier.events.send(Event::Verified { key, caller, request: verdict.map(|()| request) });
        });
        match started {
            Ok(_) => Ok(()),
            Err(error) => Err(Refusal::Unavailable(format!("cannot start a thread for its JSV: {error}"))),
        }
    }

    fn check(&self, config: &GlobalConfig, alteration: &Alteration, job: Option<&Job>) -> Result<(), Refusal> {
        let job = job.ok_or(Refusal::NoSuchJob(model::api::JobKey::Id(alteration.job)))?;
        // The cluster takes the alteration only for this revision, so it meets the job that is judged here.
        if job.revision != alteration.revision {
            return Err(Refusal::Conflict);
        }
        let stored = alteration.payload.as_ref().map(|_| Store::open(&self.store)?.payload(job.id)).transpose();
        let stored = stored.map_err(|error| Refusal::Unavailable(error.to_string()))?.flatten().unwrap_or_default();
        (self.alteration)(
            config,
            (&job.spec, &alteration.spec),
            alteration.payload.as_deref().map(|new| (&stored, new)),
        )
    }
}
