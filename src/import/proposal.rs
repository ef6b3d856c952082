//! The cell as it would be. A copy of the real state machine judges the edits, so it refuses what a master would.

use std::sync::Arc;

use anyhow::bail;
use cluster::{ClientId, Cluster, Effect, Input, Setup};
use frontend::doctor;
use model::Name;
use model::api::{Caller, QueueAction, QueueOutcome, Refusal, Reply, Request, Response, StatusQuery};
use model::change::{Change, Snapshot};
use model::config::Config;
use model::job::Owner;

use super::source::Source;

/// The configuration after the import, with the doctor's findings.
pub struct Proposal {
    pub config: Arc<Config>,
    pub doctor: doctor::Report,
}

impl Proposal {
    pub fn make(snapshot: Snapshot, source: &Source, master: &Name) -> anyhow::Result<Self> {
        let mut copy = OfflineCluster::new(snapshot, master);
        let edit = Request::ChangeConfig { based_on: None, uids: Vec::new(), edits: source.edits.clone() };
        copy.ask(edit).map_err(|refusal| source.explain(refusal))?;
        let disable = Request::ControlQueues { queues: source.disabled.clone(), action: QueueAction::Disable };
        if let Reply::ControlQueues(outcomes) = copy.ask(disable)?
            && let Some(QueueOutcome::Refused(refusal)) =
                outcomes.iter().find(|outcome| matches!(outcome, QueueOutcome::Refused(_)))
        {
            bail!("cannot disable a queue instance: {refusal}");
        }
        let query = StatusQuery { queues: true, hosts: true, ..StatusQuery::default() };
        let Reply::Status(mut status) = copy.ask(Request::Status(Box::new(query)))? else {
            bail!("the proposed cell gave no status");
        };
        // No host is linked to the copy. Those that have enrolled are taken to be up; the others have no execd yet.
        for host in status.hosts.iter_mut() {
            (host.connected, host.last_heard) = (host.facts.is_some(), None);
        }
        let config = copy.cluster.config().clone();
        Ok(Self { doctor: doctor::diagnose(crate::invocation::shell_dialect(), &config, &status, &[]), config })
    }
}

/// A cluster that no host and no store listens to.
pub struct OfflineCluster {
    pub cluster: Cluster,
    root: Arc<Caller>,
    pub changes: Vec<Change>,
}

impl OfflineCluster {
    pub fn new(snapshot: Snapshot, master: &Name) -> Self {
        let setup =
            Setup { master_host: master.clone(), version: wire::VERSION.into(), zone: frontend::clock::zone().clone() };
        let owner = Owner { user: "root".into(), group: "root".into(), ..Owner::default() };
        let root = Arc::new(Caller { owner, host: master.clone() });
        Self { cluster: Cluster::restore(snapshot, setup, wire::now()), root, changes: Vec::new() }
    }

    pub fn ask(&mut self, request: Request) -> Result<Reply, Refusal> {
        self.cluster.handle(Input::Request { client: ClientId(0), caller: self.root.clone(), request });
        let batch = self.cluster.finish_batch();
        // What follows from these for jobs is for the master to decide, once it has loaded them.
        let is_kept = |change: &Change| {
            use Change::*;
            matches!(change, Config(_) | RoleUids(_) | Host(..) | Imported(_) | Sequences(_) | ShareUsage(_))
        };
        self.changes.extend(batch.changes.into_iter().filter(is_kept));
        let answer = batch.effects.into_iter().find_map(|effect| match effect {
            Effect::Respond(_, Response::Reply(reply)) => Some(Ok(*reply)),
            Effect::Respond(_, Response::Refusal(refusal)) => Some(Err(refusal)),
            _ => None,
        });
        answer.unwrap_or_else(|| Err(Refusal::Invalid("the proposed cell gave no answer".into())))
    }
}
