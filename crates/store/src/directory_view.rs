//! What a cell's directory has copies of, for a master that keeps them up to date while another leads.

use std::collections::BTreeMap;

use model::Name;
use model::api::MasterAddress;
use model::config::{Config, Kind, Object};
use model::credential::Credential;

use crate::connection::Store;
use crate::error::Result;

impl Store {
    pub fn masters(&self) -> Result<Vec<MasterAddress>> {
        self.all_intact("master", "SELECT record, host FROM masters ORDER BY host, slot", &[])
    }

    pub fn has_credential(&self, host: &str) -> Result<bool> {
        Ok(!self.rows("SELECT 1 FROM credentials WHERE name = $1", &[host.into()], |_| Ok(()))?.is_empty())
    }

    /// One that is damaged counts as revoked.
    pub fn credentials(&self) -> Result<BTreeMap<Name, Credential>> {
        self.by_name("the certificate of", "SELECT name, record FROM credentials", Credential::Revoked)
    }

    /// A configuration with the global object alone.
    pub fn global_config(&self) -> Result<Config> {
        let objects =
            self.all::<Object>("SELECT record FROM config WHERE kind = $1", &[Kind::Global.stored_name().into()])?;
        Ok(Config::from_iter(objects))
    }
}
