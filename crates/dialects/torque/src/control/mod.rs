//! The commands that act on jobs. They print nothing on success, and one job's failure does not stop the rest.

pub mod qalter;
pub mod qdel;
pub mod qhold;
pub mod qmove;
pub mod qrerun;
pub mod qrun;
pub mod qsig;

use anyhow::Result;
use model::TaskSet;
use model::api::{DetailQuery, JobAction, JobOutcome, Refusal, Selection};

use crate::fault::{Code, Fault, report};
use crate::ids::{Id, Index};
use crate::server::Server;

/// Returns the status of the last failure.
fn each_job(command: &str, names: &[String], mut act: impl FnMut(&mut Server, Id) -> Result<(), Fault>) -> Result<u8> {
    let mut server = Server::connect()?;
    let failures = names.iter().filter_map(|name| server.read_id(name).and_then(|id| act(&mut server, id)).err());
    Ok(failures.map(|fault| report(command, fault)).last().unwrap_or(0))
}

impl Server {
    /// Returns whether it changed anything.
    pub(crate) fn act(&mut self, id: Id, members: Option<&TaskSet>, action: JobAction) -> Result<bool, Fault> {
        if id.index != Index::None || members.is_some() {
            self.job(Id::new(id.job, true, None), DetailQuery::default())?;
        }
        let outcomes =
            self.client.control_jobs(Selection { jobs: id.references(members), users: Vec::new() }, action)?;
        // Some of the ranges may be over already.
        let is_refused = outcomes.iter().all(|outcome| matches!(outcome, JobOutcome::Refused(_)));
        match outcomes.first() {
            Some(JobOutcome::Refused(refusal)) if is_refused => Err(self.refused(id, refusal.clone())),
            _ => Ok(outcomes
                .iter()
                .any(|outcome| matches!(outcome, JobOutcome::Done { .. } | JobOutcome::Stopping { .. }))),
        }
    }

    /// Tells a job that is complete from one that is unknown.
    fn refused(&mut self, id: Id, refusal: Refusal) -> Fault {
        if !matches!(refusal, Refusal::NoSuchJob(_) | Refusal::NoSuchTasks { .. }) {
            let fault = Fault::from(refusal);
            return Fault::new(fault.status, format_args!("{fault} {}", id.at(&self.name)));
        }
        match self.job(id, DetailQuery::default()) {
            Ok(detail) if id.member().is_none_or(|task| detail.view.job.has_task(task)) => {
                self.bad_state(id, "it is complete")
            }
            _ => self.unknown(id),
        }
    }

    fn bad_state(&self, id: Id, why: &str) -> Fault {
        Code::BAD_STATE.because(format_args!("{why} {}", id.at(&self.name)))
    }
}
