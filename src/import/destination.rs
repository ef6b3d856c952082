//! Where an import's requests go: to the master that leads, or to a stand-in if no master runs.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail, ensure};
use cell::{Cell, Manifest};
use client::Client;
use model::JobId;
use model::api::{Administration, ImportedSettings, Refusal, Reply, Request};
use model::change::ImportedRecord;
use model::config::Config;
use store::{ImportedLine, Location, Store, Takeover};

use super::proposal::OfflineCluster;
use super::source::{ReadLine, Source};

/// How long a restart or a failover of the master is waited for.
const OUTAGE_TIMEOUT: Duration = Duration::from_secs(60);
/// How often the settings are offered while others change the configuration.
const CONFLICT_RETRIES: usize = 100;

pub enum Destination {
    /// It commits each request beside its other work. The store is only read.
    Master { client: Client, store: Store },
    /// A cluster in this process answers, and all that it changes is one transaction.
    StandIn { copy: Box<OfflineCluster>, takeover: Takeover },
}

/// Nothing if no master runs. One that runs and cannot be asked is an error, since a stand-in would depose it.
pub fn find_master(cell: &Cell, location: &Location) -> anyhow::Result<Option<Client>> {
    let answered = Client::connect_to(cell.clone()).and_then(|mut client| Ok((client.ping()?, client)));
    match answered {
        Ok((info, client)) => {
            let caller = info.caller.signature();
            ensure!(info.is_manager, "only a manager on an admin host may import, and {caller} is none");
            Ok(Some(client))
        }
        Err(error) if error.is_outage() && !master_runs(cell, location)? => Ok(None),
        Err(error) => Err(error).context("a master runs, and the import must go through it"),
    }
}

fn master_runs(cell: &Cell, location: &Location) -> anyhow::Result<bool> {
    if cell::lock_holder(&master::lock_path(cell, &cell::host_name()?)).is_some() {
        return Ok(true);
    }
    if !location.is_shared() {
        return Ok(false);
    }
    // One on another host shows by its heartbeat.
    let store = Store::open(location)?;
    let before = store.leader_record()?;
    let since = Instant::now();
    while !before.holder.is_empty() && since.elapsed() < store::Lease::LENGTH {
        std::thread::sleep(Duration::from_millis(100));
        if store.leader_record()? != before {
            return Ok(true);
        }
    }
    Ok(false)
}

impl Destination {
    pub fn open(cell: &Cell, location: &Location) -> anyhow::Result<Self> {
        if let Some(client) = find_master(cell, location)? {
            return Ok(Self::Master { client, store: Store::open(location)? });
        }
        let takeover = Takeover::begin(location)?;
        let copy = OfflineCluster::new(takeover.store().load()?, &Manifest::read(cell)?.master);
        Ok(Self::StandIn { copy: Box::new(copy), takeover })
    }

    /// It shows all that has been answered.
    pub fn store(&self) -> &Store {
        match self {
            Self::Master { store, .. } => store,
            Self::StandIn { takeover, .. } => takeover.store(),
        }
    }

    /// The inner result is the cluster's answer. Each request of an import says what it is based on, so one that is
    /// sent again after an outage cannot take effect twice.
    fn ask(&mut self, request: Request) -> anyhow::Result<Result<Reply, Refusal>> {
        match self {
            Self::Master { client, .. } => match client.call_retrying(&request, OUTAGE_TIMEOUT) {
                Ok(reply) => Ok(Ok(reply)),
                Err(client::Error::Refused(refusal)) => Ok(Err(refusal)),
                Err(error) => Err(error.into()),
            },
            Self::StandIn { copy, takeover } => {
                let answer = copy.ask(request);
                takeover.write(&std::mem::take(&mut copy.changes))?;
                Ok(answer)
            }
        }
    }

    /// `shown` is the configuration that the source's edits were made for.
    pub fn send_settings(&mut self, source: &Source, shown: &Config, last_job: JobId) -> anyhow::Result<()> {
        for _ in 0..CONFLICT_RETRIES {
            let Reply::Config { version, config } = self.ask(Request::Config)?? else {
                bail!("the master gave no configuration");
            };
            for key in source.edits.iter().map(|edit| edit.key()) {
                ensure!(
                    config.get(&key) == shown.get(&key),
                    "this cell's {key} changed while the source was read; run the import again"
                );
            }
            let (edits, disabled) = (source.edits.clone(), source.disabled.clone());
            let settings = ImportedSettings { based_on: version, edits, disabled, last_job };
            match self.ask(Request::Administer(Administration::ImportSettings(settings)))? {
                Ok(_) => return Ok(()),
                Err(Refusal::Conflict) => {}
                Err(refusal) => return Err(source.explain(refusal)),
            }
        }
        Err(Refusal::Conflict.into())
    }

    /// Leaves out the lines that another import has brought meanwhile, or this one before an outage.
    pub fn send_lines(&mut self, mut lines: Vec<ImportedLine>, read_line: ReadLine) -> anyhow::Result<()> {
        let mut refused_at = None;
        loop {
            // Read before the lines are looked up, so that a batch in between is a conflict.
            let based_on = self.store().sequences_for_import()?.imported_batches;
            ensure!(refused_at != Some(based_on), "the master no longer uses this store");
            self.store().retain_new(&mut lines, |line| line)?;
            if lines.is_empty() {
                return Ok(());
            }
            let mut records = Vec::new();
            for line in &lines {
                let record = read_line(&line.text).map_err(|cause| anyhow!(cause))?.context("a line has no record")?;
                records.push(ImportedRecord { key: line.key(), record: Arc::new(record) });
            }
            match self.ask(Request::Administer(Administration::ImportRecords { based_on, lines: records }))? {
                Ok(_) => return Ok(()),
                Err(Refusal::Conflict) => refused_at = Some(based_on),
                Err(refusal) => return Err(refusal.into()),
            }
        }
    }

    pub fn finish(self) -> store::Result<()> {
        match self {
            Self::Master { .. } => Ok(()),
            Self::StandIn { takeover, .. } => takeover.commit(),
        }
    }
}
