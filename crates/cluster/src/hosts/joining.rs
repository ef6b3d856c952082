//! Inviting, admitting and revoking hosts.

use model::api::{Caller, Refusal};
use model::change::HostNames;
use model::config::{Edit, GLOBAL_HOST, Object, full_host_name, short_host_name};
use model::credential::{Credential, Role};
use model::{Name, Timestamp};

use crate::admission::checks::invalid;
use crate::boundary::Effect;
use crate::cluster::Cluster;

impl Cluster {
    /// Whether a host's certificate with this serial still counts, or why not.
    pub fn admits(&self, host: &str, serial: u64) -> Result<(), String> {
        self.credentials.check(host, serial)
    }

    /// Whether this invitation is a standby's, and has not been spent.
    pub fn awaits_standby(&self, host: &str, invitation: u64) -> bool {
        let credential = self.credentials.get(host);
        matches!(credential, Some(Credential::Invited { serial, role: Role::Standby, .. }) if serial == invitation)
    }

    /// Spends an invitation, in return for a certificate with the serial `new`.
    pub fn join(&mut self, host: &Name, hostname: &str, invitation: u64, new: u64) -> Result<(), String> {
        self.refuse_namesake(hostname)?;
        if let Some(joined) = self.credentials.redeem(host, invitation, new, self.now)? {
            if self.awaits_standby(host, invitation) {
                let edits = vec![Edit::Put(Object::AdminHost(host.clone()))];
                self.edit_config(edits, format!("the joining of {host}").into()).map_err(|why| why.to_string())?;
            }
            self.replace_credential(host, Some(joined));
            self.undo_removal(host);
        }
        Ok(())
    }

    pub(crate) fn invite(
        &mut self,
        caller: &Caller,
        typed: &str,
        serial: u64,
        role: Role,
        until: Timestamp,
    ) -> Result<(), Refusal> {
        let host = &short_host_name(typed);
        self.require_replaceable(host)?;
        if let Err(why) = self.refuse_namesake(typed) {
            return invalid(format!("{why}; to replace that one, revoke or retire it first"));
        }
        if role == Role::Login {
            self.edit_config(vec![Edit::Put(Object::SubmitHost(host.clone()))], caller.signature())?;
        }
        self.credentials.invite(host, serial, role, until, &mut self.batch);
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
        let credential = self.credentials.get(host);
        if let Some(Credential::Joined { serial, role, unconfirmed: true }) = credential {
            self.credentials.set(host, Some(Credential::Joined { serial, role, unconfirmed: false }), &mut self.batch);
            return Ok(());
        }
        let was_removed = self.undo_removal(host);
        if was_removed && matches!(credential, Some(Credential::Joined { .. })) {
            return Ok(());
        }
        let had_names = !self.is_connected(host) && self.edit_names(host, |names| *names = HostNames::default());
        if credential.is_some() {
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
            configured.chain(self.credentials.hosts()).map(Name::as_str)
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

    /// The host's links end, since they may have been made with the old one.
    pub(crate) fn replace_credential(&mut self, host: &Name, credential: Option<Credential>) {
        if matches!(credential, Some(Credential::Revoked)) {
            self.tokens.revoke_where(&mut self.batch, |token| token.caller.host == *host);
            // Its short name is free for another host.
            self.edit_names(host, |names| *names = HostNames::default());
        }
        self.credentials.set(host, credential, &mut self.batch);
        self.host_lost(host);
        self.batch.effect(Effect::Disconnect(host.clone()));
    }
}
