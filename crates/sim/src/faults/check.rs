//! The checkers. They look only at the disk, at what hosts really ran, and at what users were told.

use std::collections::BTreeSet;

use model::accounting::Failure;

use super::{SLOTS, World};

fn require(holds: bool, problem: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(problem()) }
}

pub fn at_all_times(world: &World) -> Result<(), String> {
    world.hosts.iter().try_for_each(|host| {
        let booked: u32 = world.disk.runs.values().map(|run| run.allocation.slots_on(&host.name)).sum();
        require(booked.max(host.slots_in_use()) <= SLOTS, || format!("{} is overbooked", host.name))
    })
}

pub fn is_drained(world: &World) -> bool {
    world.disk.jobs.is_empty() && world.submissions.iter().all(|(_, job)| job.is_some())
}

pub fn at_the_end(world: &World) -> Result<(), String> {
    let disk = &world.disk;
    require(is_drained(world), || format!("jobs {:?} are stuck although the faults have stopped", disk.jobs.keys()))?;
    let executed: Vec<_> = world.hosts.iter().flat_map(|host| &host.executed).collect();
    require(BTreeSet::from_iter(&executed).len() == executed.len(), || "an attempt ran twice".into())?;
    for step in &executed {
        let records = disk.records.iter().filter(|record| record.step == **step).count();
        require(records == 1, || format!("{step} ran, and has {records} records"))?;
    }
    for (submission, acknowledged) in &world.submissions {
        let spec = &submission.spec;
        let ended: Vec<_> = disk.ended.iter().filter(|job| job.spec.name == spec.name).map(|job| job.id).collect();
        require(ended == Vec::from_iter(*acknowledged), || {
            format!("{} was acknowledged as {acknowledged:?}, and ended as {ended:?}", spec.name)
        })?;
        for (job, task) in ended.into_iter().flat_map(|job| spec.tasks().iter().map(move |task| (job, task))) {
            let is_it = |step: &model::StepId| (step.attempt.job, step.attempt.task) == (job, task);
            let runs = executed.iter().filter(|step| is_it(step)).count();
            require(runs <= 1 || spec.rerun == Some(true), || {
                format!("{job}.{task} is not rerunnable, and ran {runs} times")
            })?;
            let last: Vec<_> = disk.records.iter().filter(|record| record.is_final && is_it(&record.step)).collect();
            let is_accounted = match last[..] {
                [] => world.deleted.contains(&job),
                [record] if record.succeeded() => executed.contains(&&record.step),
                [record] if matches!(record.failure, Some(Failure::Lost(_))) => {
                    world.hosts.iter().any(|host| host.name == record.instance.host && host.has_rebooted())
                }
                [_] => world.deleted.contains(&job),
                _ => false,
            };
            require(is_accounted, || {
                format!("{job}.{task} ended as {:?}", last.iter().map(|record| &record.failure).collect::<Vec<_>>())
            })?;
        }
    }
    Ok(())
}
