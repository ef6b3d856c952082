//! Answers that need the store. They are read on connections of their own, so that none of them delays a commit.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use cluster::Reader;
use model::api::{DetailQuery, Details, HistoryQuery, JobDetail, JobKey, JobView, Refusal, Reply, Response};
use store::Store;
use tokio::runtime::Handle;

use crate::commit::store_refusal;
use crate::route::Route;

const IDLE_CONNECTIONS: usize = 2;

pub struct Lookups {
    runtime: Handle,
    pool: Arc<(PathBuf, Mutex<Vec<Store>>)>,
}

impl Lookups {
    pub fn new(path: PathBuf) -> Self {
        Self { runtime: Handle::current(), pool: Arc::new((path, Mutex::default())) }
    }

    pub fn history(&self, route: Route, query: HistoryQuery) {
        self.answer(route, move |store| store.history(&query).map(Reply::History));
    }

    pub fn complete(&self, route: Route, mut details: Details, query: DetailQuery, reader: Reader) {
        self.answer(route, move |store| {
            for refusal in std::mem::take(&mut details.missing) {
                let ended = match refusal {
                    Refusal::NoSuchJob(JobKey::Id(id)) if query.finished => store.ended_job(id)?,
                    _ => None,
                };
                match ended {
                    Some(job) => details.jobs.push(JobDetail {
                        private: reader.may_read(&job),
                        view: JobView { job: Arc::new(job), runs: Vec::new(), priority: 0.0, ranking: None },
                        successors: Vec::new(),
                        task_successors: Vec::new(),
                        payload: None,
                        waiting: None,
                    }),
                    None => details.missing.push(refusal),
                }
            }
            for detail in details.jobs.iter_mut().filter(|_| query.payload) {
                detail.payload = store.payload(detail.view.job.id)?.map(|mut payload| {
                    if !detail.private {
                        payload.conceal();
                    }
                    payload.script.take_if(|_| !query.script);
                    Arc::new(payload)
                });
            }
            Ok(Reply::Detail(details))
        });
    }

    fn answer(&self, route: Route, work: impl FnOnce(&Store) -> store::Result<Reply> + Send + 'static) {
        let pool = self.pool.clone();
        self.runtime.spawn_blocking(move || {
            let idle = || pool.1.lock().unwrap_or_else(PoisonError::into_inner);
            let store = idle().pop();
            let reply = store.map_or_else(|| Store::open(&pool.0), Ok).and_then(|store| {
                let reply = work(&store);
                let mut idle = idle();
                if idle.len() < IDLE_CONNECTIONS {
                    idle.push(store);
                }
                reply
            });
            route.respond(reply.map_or_else(|error| store_refusal(&error), |reply| Response::Reply(Box::new(reply))));
        });
    }
}
