//! `diagnose -j` and `-q`: the table of jobs, and why those that are blocked are.

use std::io::{self, Write};

use frontend::reasons;

use crate::ids::{self, Id, Index};
use crate::maui::no_such;
use crate::maui::notation::{NONE, duration};
use crate::maui::snapshot::Snapshot;

pub fn table(out: &mut dyn Write, snapshot: &Snapshot, only: Option<&str>) -> io::Result<u8> {
    let jobs = snapshot.jobs();
    let is_meant = |own: Id| {
        only.is_none_or(|name| {
            ids::is_of(name, &snapshot.site.server)
                && Id::parse(name)
                    .is_some_and(|id| id == own || id.job == own.job && !matches!(id.index, Index::Member(_)))
        })
    };
    let mut entries: Vec<_> =
        jobs.active.iter().chain(&jobs.idle).chain(&jobs.blocked).filter(|entry| is_meant(entry.id)).collect();
    entries.sort_by_key(|entry| (entry.id.job, entry.id.member()));
    match only {
        Some(name) if entries.is_empty() => return Ok(no_such("job", name)),
        Some(_) => {}
        None => writeln!(out, "Diagnosing Jobs")?,
    }
    write!(out, "Name                  State Par Proc QOS     WCLimit R  Min     User    Group  Account  QueuedTime ")?;
    writeln!(out, " Network  Opsys   Arch    Mem   Disk  Procs       Class Features\n")?;
    for entry in &entries {
        let job = entry.job();
        let slots = entry.slots();
        let partition = if entry.run.is_some() { "DEF" } else { "ALL" };
        let is_reserved = u8::from(entry.run.is_some() || snapshot.reserved_from(entry).is_some());
        let state = entry.maui_state(snapshot.why(entry));
        let limit = duration(entry.limit());
        write!(out, "{:<18} {state:>8.8} {partition} {slots:>4} DEF {limit:>11} {is_reserved} {slots:>4} ", entry.id)?;
        let account = job.spec.account.as_deref().unwrap_or("-");
        let queued = duration(entry.queued_for(snapshot.site.now));
        write!(out, "{:>8.8} {:>8.8} {account:>8.8} {queued:>11} ", &*job.owner.user, &*job.owner.group)?;
        writeln!(
            out,
            "{NONE:>8} {NONE} {NONE}    >=0    >=0    NC0 {:>11} {}",
            format!("[{}:1]", entry.queue),
            entry.features()
        )?;
    }
    if only.is_none() {
        writeln!(out, "\nTotal Jobs: {}  Active Jobs: {}", entries.len(), jobs.active.len())?;
    }
    Ok(0)
}

pub fn blocked(out: &mut dyn Write, snapshot: &Snapshot) -> io::Result<()> {
    writeln!(out, "Diagnosing blocked jobs (policylevel SOFT  partition ALL)\n")?;
    for entry in snapshot.jobs().blocked {
        let Some(why) = snapshot.why(&entry) else { continue };
        let own = why.hold_reasons.iter().map(|reason| reasons::hold_reason(entry.words(), reason));
        for reason in own.chain(why.hold_reasons.is_empty().then(|| reasons::deciding(entry.words(), &why.fit))) {
            writeln!(out, "job {:<20} {reason}", entry.id)?;
        }
    }
    Ok(())
}
