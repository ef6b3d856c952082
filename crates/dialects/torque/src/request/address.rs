//! The parts of a request that only the server, or the user database, can settle.

use model::NameValue;
use wire::accounts;

use super::options::ParsedJob;
use crate::fault::{Code, Fault};
use crate::names::without_host;
use crate::server::Server;

impl ParsedJob {
    /// Settles the queue, the ids, the owner and the reservation.
    pub(crate) fn address(&mut self, server: &mut Server) -> Result<(), Fault> {
        if let Some(destination) = &self.destination {
            self.job.spec.resources_mut().hard_queues = Vec::from_iter(server.queue_of(destination)?.map(Into::into));
        }
        for id in &self.depend.typed {
            server.read_id(id).map_err(|fault| Code::BAD_DEPENDENCY.because(fault))?;
        }
        if !self.users.is_empty() {
            let caller = server.client.ping()?.caller.owner.user;
            if let Some(other) = self.users.iter().find(|user| **user != caller && without_host(user) != caller) {
                return Err(Code::BAD_USER
                    .because(format_args!("-u and -P name a user, and {caller} cannot run a job as {other}")));
            }
        }
        if let Some(name) = NameValue::find(&self.job.spec.resources.written, "advres") {
            let named = crate::maui::reservation_named(&mut server.client, name)?;
            let id =
                named.ok_or_else(|| Code::BAD_VALUE.about(format_args!("advres: there is no reservation {name}")))?;
            self.job.spec.resources_mut().reservation = Some(id.id);
        }
        Ok(())
    }

    /// This spares the job its wait. The node checks again, and only its word reaches the accounting.
    pub(crate) fn check_group(&self, uid: u32) -> Result<(), Fault> {
        let Some(name) = &self.job.payload.command.group else { return Ok(()) };
        let is_member = || accounts::is_member(&accounts::user(uid).ok()?, accounts::group_id(name).ok()??).ok();
        if is_member() == Some(true) {
            return Ok(());
        }
        Err(Code::BAD_VALUE.about(format_args!("group_list: the job's owner is not in the group {name}")))
    }
}
