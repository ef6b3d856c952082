//! The names that hosts give themselves, and keeping a namesake from taking a host's place.

use std::sync::Arc;

use model::Name;
use model::api::Refusal;
use model::change::HostNames;
use model::config::{refuse_namesake, short_host_name};
use model::credential::SHARED;

use crate::cluster::Cluster;

impl Cluster {
    /// Takes note of what `hostname` prints on a host that has called with a certificate of this serial.
    ///
    /// A joined host's key shows that it is the same host, so it may have been renamed. Any host that shares the cell's
    /// directory can make a certificate for its short name, so there another domain means another host.
    pub fn name_host(&mut self, host: &Name, serial: u64, hostname: &Name) -> Result<(), String> {
        if short_host_name(hostname) != *host {
            return Err(format!("{hostname:?} has called with the certificate of {host}"));
        }
        if serial == SHARED
            && *host != self.setup.master_host
            && let Err(why) = self.refuse_namesake(hostname)
        {
            return Err(format!("{why}; if it has been renamed, run \"gridmill host readmit {host}\""));
        }
        let printed = if hostname == host { None } else { Some(hostname.clone()) };
        self.edit_names(host, |names| names.printed = printed);
        Ok(())
    }

    pub(crate) fn refuse_namesake(&self, typed: &str) -> Result<(), String> {
        let known = self.host_record(&short_host_name(typed)).and_then(|record| record.names.full());
        refuse_namesake(typed, known.as_ref())
    }

    /// The short name of the host that someone has named.
    pub(crate) fn host_named(&self, typed: &str) -> Result<Name, Refusal> {
        self.refuse_namesake(typed).map_err(Refusal::Invalid)?;
        Ok(short_host_name(typed))
    }

    /// `what` is the word for it in the refusal.
    pub(crate) fn unknown_host(&self, what: &str, typed: &str) -> Refusal {
        Refusal::unknown(what, typed, self.config.exec_hosts.keys().map(Name::as_str))
    }

    /// What `hostname` prints on a host, where that is not its short name.
    pub(crate) fn printed_name(&self, host: &str) -> Option<Name> {
        self.host_record(host)?.names.printed.clone()
    }

    /// Returns whether anything changed.
    pub(crate) fn edit_names(&mut self, host: &Name, change: impl FnOnce(&mut HostNames)) -> bool {
        let old = self.host_record(host).map(|record| record.names.clone()).unwrap_or_default();
        let mut new = old.clone();
        change(&mut new);
        if new == old {
            return false;
        }
        self.edit_host_record(host, |record| record.names = new);
        self.publish_full_name(host);
        true
    }

    /// Brings the configuration's copy of a host's full name up to date.
    pub(crate) fn publish_full_name(&mut self, host: &Name) {
        let mut names = self.config.full_names.clone();
        if names.set(host, self.host_record(host).and_then(|record| record.names.full())) {
            Arc::make_mut(&mut self.config).full_names = names;
            self.scheduler.rename_host(self.config.clone(), host);
        }
    }
}
