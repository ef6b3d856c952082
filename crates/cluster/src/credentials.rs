//! Inviting, admitting and revoking hosts. TLS has shown whose certificate a link has; here is whether it still counts.

use model::api::{Caller, Refusal};
use model::change::{Change, HostNames};
use model::config::{Edit, GLOBAL_HOST, Object, full_host_name, short_host_name};
use model::credential::{Credential, Role, SHARED};
use model::{Name, Timestamp};

use crate::{Cluster, Effect, invalid};

impl Cluster {
    pub fn admits(&self, host: &str, serial: u64) -> Result<(), String> {
        match self.credentials.get(host) {
            None if serial == SHARED => Ok(()),
            Some(Credential::Joined { unconfirmed: true, .. }) => {
                Err(format!("{host} is known only from a backup; \"gridmill host readmit {host}\" lets it in again"))
            }
            Some(&Credential::Joined { serial: current, .. }) if serial == current => Ok(()),
            Some(&Credential::Invited { previous, .. }) if previous == Some(serial) => Ok(()),
            Some(Credential::Revoked) => Err(format!("{host} has been revoked")),
            _ => Err(format!("{host} has a certificate that is no longer its current one; it must join again")),
        }
    }

    /// Spends an invitation. A host that did not hear the answer may ask again, for the same new serial.
    pub fn join(&mut self, host: &Name, hostname: &str, invitation: u64, new: u64) -> Result<(), String> {
        self.refuse_namesake(hostname)?;
        match self.credentials.get(host) {
            Some(&Credential::Invited { serial, until, .. }) if serial == invitation && until < self.now => {
                Err(format!("the invitation of {host} has expired"))
            }
            Some(&Credential::Invited { serial, role, .. }) if serial == invitation && new != SHARED => {
                self.replace_credential(host, Some(Credential::Joined { serial: new, role, unconfirmed: false }));
                self.undo_removal(host);
                Ok(())
            }
            Some(&Credential::Joined { serial, .. }) if serial == new => Ok(()),
            _ => Err(format!("the invitation of {host} has been used or withdrawn")),
        }
    }

    pub(crate) fn may_enrol(&self, host: &str) -> bool {
        self.config.admin_hosts.contains(host)
            || matches!(self.credentials.get(host), Some(Credential::Joined { role: Role::Execution, .. }))
    }

    /// A host that is invited again goes on with the certificate that it has, until the invitation is used.
    pub(crate) fn invite(
        &mut self,
        caller: &Caller,
        typed: &str,
        (serial, role, until): (u64, Role, Timestamp),
    ) -> Result<(), Refusal> {
        let host = &short_host_name(typed);
        self.require_replaceable(host)?;
        if let Err(why) = self.refuse_namesake(typed) {
            return invalid(format!("{why}; to replace that one, revoke or retire it first"));
        }
        if role == Role::Login {
            self.edit_config(vec![Edit::Put(Object::SubmitHost(host.clone()))], caller.signature())?;
        }
        let previous = match self.credentials.get(host) {
            None => Some(SHARED),
            Some(&Credential::Joined { serial, .. }) => Some(serial),
            Some(&Credential::Invited { previous, .. }) => previous,
            Some(Credential::Revoked) => None,
        };
        self.store_credential(host, Some(Credential::Invited { serial, role, until, previous }));
        if let Some(full) = full_host_name(typed) {
            self.edit_names(host, |names| names.invited = Some(full));
        }
        Ok(())
    }

    pub(crate) fn revoke(&mut self, host: &Name) -> Result<(), Refusal> {
        self.require_known_host(host)?;
        self.require_replaceable(host)?;
        self.replace_credential(host, Some(Credential::Revoked));
        Ok(())
    }

    /// Lets in again a host that was revoked, removed or renamed. Unless it has joined, that is by the shared directory.
    pub(crate) fn readmit(&mut self, host: &Name) -> Result<(), Refusal> {
        if let Some(&Credential::Joined { serial, role, unconfirmed: true }) = self.credentials.get(host) {
            self.store_credential(host, Some(Credential::Joined { serial, role, unconfirmed: false }));
            return Ok(());
        }
        let has_joined = matches!(self.credentials.get(host), Some(Credential::Joined { .. }));
        let was_removed = self.undo_removal(host);
        if was_removed && has_joined {
            return Ok(());
        }
        let had_names = !self.is_connected(host) && self.edit_names(host, |names| *names = HostNames::default());
        if self.credentials.contains_key(host) {
            self.replace_credential(host, None);
        } else if !was_removed && !had_names {
            return invalid(format!("{host} is neither revoked, removed nor invited, so it is admitted already"));
        }
        Ok(())
    }

    pub(crate) fn require_known_host(&self, host: &str) -> Result<(), Refusal> {
        let config = &self.config;
        let known = || {
            let configured = config.exec_hosts.keys().chain(&config.admin_hosts).chain(&config.submit_hosts);
            configured.chain(self.credentials.keys()).map(Name::as_str)
        };
        if known().any(|name| name == host) { Ok(()) } else { Err(Refusal::unknown("host", host, known())) }
    }

    pub(crate) fn require_replaceable(&self, host: &str) -> Result<(), Refusal> {
        if host == self.setup.master_host {
            invalid(format!("{host} is the master's own host"))
        } else if host == GLOBAL_HOST || host.is_empty() || short_host_name(host) != host {
            invalid(format!("\"{host}\" is no host's name"))
        } else {
            Ok(())
        }
    }

    pub(crate) fn replace_credential(&mut self, host: &Name, credential: Option<Credential>) {
        if matches!(credential, Some(Credential::Revoked)) {
            self.drop_tokens(|token| token.caller.host == *host);
            // Its short name is free for another host.
            self.edit_names(host, |names| *names = HostNames::default());
        }
        self.store_credential(host, credential);
        self.host_lost(host);
        self.effect(Effect::Disconnect(host.clone()));
    }

    fn store_credential(&mut self, host: &Name, credential: Option<Credential>) {
        self.credentials.remove(host);
        self.credentials.extend(credential.map(|credential| (host.clone(), credential)));
        self.change(Change::Credential(host.clone(), credential));
    }
}
