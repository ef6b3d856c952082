//! A standby that is given every commit. It must hold just what the leader held when it ended that batch.

use std::sync::Arc;

use cluster::Standby;
use model::change::Snapshot;

/// Leaves out what a leader knows and does not store: its hosts say that again.
fn stored_part(mut snapshot: Snapshot) -> Snapshot {
    for run in snapshot.runs.iter_mut().map(Arc::make_mut) {
        run.confirmed = false;
        run.usage = None;
        for step in run.steps.values_mut() {
            step.usage = None;
        }
    }
    snapshot
}

pub fn require_equal(leader: Snapshot, standby: &Standby) -> Result<(), String> {
    let leader = stored_part(leader);
    // The share tree's usage is stored only now and then.
    let Snapshot {
        sequences,
        objects,
        role_uids,
        hosts,
        credentials,
        jobs,
        runs,
        reservations,
        share_usage: _,
        submit_records,
        tokens,
    } = stored_part(standby.snapshot());
    let submitted =
        |records: &[model::change::SubmitRecord]| Vec::from_iter(records.iter().map(|it| (it.token, it.job)));
    require_same("the sequences", &leader.sequences, &sequences)?;
    require_same("the configuration", &leader.objects, &objects)?;
    require_same("the role uids", &leader.role_uids, &role_uids)?;
    require_same("the hosts", &leader.hosts, &hosts)?;
    require_same("the credentials", &leader.credentials, &credentials)?;
    require_same("the jobs", &leader.jobs, &jobs)?;
    require_same("the runs", &leader.runs, &runs)?;
    require_same("the reservations", &leader.reservations, &reservations)?;
    require_same("the submit records", &submitted(&leader.submit_records), &submitted(&submit_records))?;
    require_same("the tokens", &leader.tokens, &tokens)
}

fn require_same<T: PartialEq + std::fmt::Debug>(what: &str, leader: &T, standby: &T) -> Result<(), String> {
    if leader == standby {
        return Ok(());
    }
    Err(format!("a standby differs in {what}\nthe leader has {leader:?}\nthe standby has {standby:?}"))
}
