//! What all of `qconf`'s options work with: the connection, the output, and atomic changes.

use std::io::Write;
use std::sync::Arc;

use anyhow::anyhow;
use client::Client;
use model::Name;
use model::api::Refusal;
use model::config::{Config, Edit, Kind, Object, ObjectKey};

use super::confirmation;
use crate::conf::files::{Locations, fold};
use crate::usage;

/// One run of `qconf`.
pub(super) struct Qconf<'a> {
    pub(super) client: Client,
    pub(super) out: &'a mut dyn Write,
    /// Something was wrong, but the rest could go on.
    pub(super) failed: bool,
}

/// What one option wants changed. It is made anew if the configuration changes meanwhile.
#[derive(Default)]
pub(super) struct Plan {
    pub(super) edits: Vec<Edit>,
    pub(super) locations: Locations,
    pub(super) warnings: Vec<String>,
    /// Parts of the request that cannot be met. The rest is carried out, and the status is 1.
    pub(super) failures: Vec<String>,
}

impl Qconf<'_> {
    pub(super) fn caller(&mut self) -> anyhow::Result<Name> {
        Ok(self.client.ping()?.caller.signature())
    }

    pub(super) fn config(&mut self) -> anyhow::Result<Arc<Config>> {
        Ok(self.client.config()?)
    }

    pub(super) fn fail(&mut self, problem: impl std::fmt::Display) {
        frontend::command::complain_in_lines(format_args!("qconf: {problem}"));
        self.failed = true;
    }

    pub(super) fn print(&mut self, text: &str) -> anyhow::Result<()> {
        Ok(self.out.write_all(folded(text).as_bytes())?)
    }

    pub(super) fn apply(&mut self, plan: impl FnMut(&Config) -> anyhow::Result<Plan>) -> anyhow::Result<()> {
        self.apply_about(None, plan)
    }

    /// If some hosts and host groups are `named`, `plan` must read no others.
    pub(super) fn apply_about(
        &mut self,
        named: Option<&[Name]>,
        plan: impl FnMut(&Config) -> anyhow::Result<Plan>,
    ) -> anyhow::Result<()> {
        for line in self.commit(named, plan)? {
            usage::complain(line);
        }
        Ok(())
    }

    /// Makes one atomic change, and returns a line for each object that it touched.
    pub(super) fn commit(
        &mut self,
        named: Option<&[Name]>,
        mut plan: impl FnMut(&Config) -> anyhow::Result<Plan>,
    ) -> anyhow::Result<Vec<String>> {
        let caller = self.caller()?;
        let mut last = Plan::default();
        let mut done = Vec::new();
        let result = self.client.update_config_about(named, |config| {
            last = plan(config)?;
            let lines = last.edits.iter().flat_map(|edit| confirmation::lines(edit, config));
            done = lines.map(|line| format!("{caller} {line}")).collect();
            anyhow::Ok(std::mem::take(&mut last.edits))
        });
        let warnings = result.map_err(|error| match error.downcast_ref() {
            Some(client::Error::Refused(Refusal::Config(error))) => anyhow!(last.locations.locate(error)),
            _ => error,
        })?;
        for warning in last.warnings.iter().chain(&warnings) {
            usage::warn(warning);
        }
        for failure in &last.failures {
            self.fail(failure);
        }
        Ok(done)
    }
}

pub(super) fn folded(text: &str) -> String {
    if std::env::var_os("SGE_SINGLE_LINE").is_some() { text.into() } else { fold(text) }
}

/// The object, or an error that names the nearest.
pub(super) fn find(config: &Config, kind: Kind, name: &str) -> anyhow::Result<Object> {
    let key = ObjectKey::typed(kind, name);
    config.get(&key).ok_or_else(|| anyhow!(config.lacks(key.kind, &key.name)))
}
