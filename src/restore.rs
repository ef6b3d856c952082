//! `gridmill restore`.
//!
//! A store that still exists knows what has happened since the backup, so only its configuration is put back. One that
//! is lost is rebuilt, with the precautions of [`cluster::recovery`].

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use cell::{Cell, Manifest};
use client::Client;
use cluster::recovery::{Survivals, hold_jobs, precautions};
use frontend::command::warn;
use frontend::text::count;
use model::api::{Administration, JobAction, JobKey, JobOutcome, JobRef, PageQuery, RecordQuery, Request, Selection};
use model::change::{Change, Snapshot};
use model::config::{Config, Edit, Kind, ObjectKey};
use model::credential::Credential;
use model::job::{HoldKinds, Job};
use model::{AttemptId, JobId, Name, TaskId};
use store::{CellFile, Location, Store, StoreAge, Takeover};

use crate::backup::Backup;
use crate::import::proposal::OfflineCluster;
use crate::store::{await_leader, is_led};

const RELEASES_PER_REQUEST: usize = 1024;
/// How far a host's clock may be behind the master's.
const CLOCK_SKEW_S: i64 = 300;

#[derive(clap::Args)]
pub struct Arguments {
    /// What "gridmill backup" wrote
    #[arg(required_unless_present = "release")]
    file: Option<PathBuf>,
    /// Where the store is to be, for a cell that has been lost
    #[arg(long, value_name = "URL")]
    store: Option<String>,
    /// After a lost store has been rebuilt: release the jobs that this held, and readmit the hosts that it kept out
    #[arg(long, conflicts_with_all = ["file", "store"])]
    release: bool,
}

pub fn run(cell: &Cell, arguments: &Arguments, out: &mut dyn Write) -> anyhow::Result<()> {
    match &arguments.file {
        Some(file) => restore(cell, file, arguments.store.as_deref().map(str::parse).transpose()?, out),
        None => release(cell, out),
    }
}

fn restore(cell: &Cell, file: &Path, given: Option<Location>, out: &mut dyn Write) -> anyhow::Result<()> {
    let backup = Backup::open(file)?;
    let manifest = manifest_for(cell, &backup, file)?;
    let usual = master::store_location(cell)?;
    let target = given.as_ref().unwrap_or(&usual);
    if *target != usual {
        Store::refuse_backup(target).with_context(|| format!("cannot restore to {target}"))?;
    }
    let was_led = is_led(cell);
    if was_led && *target != usual {
        bail!("a master leads on {usual}; stop it, or restore there and then use \"gridmill store move\"");
    }
    let existed = cell.exists();
    cell::files::make_directory(cell.root(), 0o755)?;
    let report = match find_living_store(&backup.store, &usual, target)? {
        Some((living, age)) => {
            if age == StoreAge::Diverged {
                warn(format_args!(
                    "{living} was rebuilt from an earlier backup and has taken jobs since, so the jobs and history \
                     that only {} has are not brought back; to have those instead, stop the master, set the store \
                     aside, and restore again",
                    file.display()
                ));
            }
            if !was_led {
                Store::reopen(living)?;
            }
            let report = restore_configuration(&backup.store, living, &manifest.master)?;
            if living != target {
                Store::relocate(living, target, || Ok(())).with_context(|| format!("cannot move to {target}"))?;
            }
            report
        }
        None => {
            // Before the restore opens its store, since the two may be one under different names.
            let is_closed = existed && *target != usual && close(&usual, &manifest.id);
            let rebuilt = rebuild(cell, &backup.store, target);
            if is_closed && rebuilt.is_err() {
                let _ = Store::set_closed(&usual, &manifest.id, false);
            }
            rebuilt.with_context(|| format!("cannot restore to {target}"))?
        }
    };
    cell::files::make_directory(&cell.private(), 0o700)?;
    if given.is_some() {
        master::set_store_location(cell, target)?;
    }
    if !existed {
        crate::cell::init::install(cell)?;
    }
    for CellFile { path, mode, contents } in &backup.files {
        if !cell.root().join(path).exists() {
            cell::files::replace(&cell.root().join(path), contents, *mode)?;
        }
    }
    write!(out, "Restored to {target}. {report}")?;
    await_leader(cell, target, was_led)
}

/// The cell's own, or the backup's if the cell is lost.
fn manifest_for(cell: &Cell, backup: &Backup, file: &Path) -> anyhow::Result<Manifest> {
    let file = file.display();
    if !cell.exists() {
        let saved = backup.files.iter().find(|saved| cell.root().join(&saved.path) == cell.manifest());
        let saved = saved.with_context(|| format!("{file} is a store, not a backup: it lacks the cell's keys"))?;
        return Ok(serde_json::from_slice(&saved.contents)?);
    }
    let manifest = Manifest::read(cell)?;
    ensure!(
        manifest.id == backup.store.leader_record()?.cell,
        "{file} is a backup of another cell than {}",
        cell.root().display()
    );
    Ok(manifest)
}

/// The store that the cell has been using, unless it is lost or is older than the backup.
fn find_living_store<'a>(
    backup: &Store,
    usual: &'a Location,
    target: &'a Location,
) -> anyhow::Result<Option<(&'a Location, StoreAge)>> {
    let unusable = || format!("cannot use {target}");
    match (backup.compare_with(usual), usual) {
        (Ok(StoreAge::Lost), _) => {}
        (Ok(age), _) => return Ok(Some((usual, age))),
        (Err(error), _) if usual != target => warn(format_args!("{usual} is taken for lost: {error}")),
        (Err(store::Error::Corrupt(problem)), Location::Sqlite(path)) => set_aside(path, &problem)?,
        (Err(error), _) => return Err(error).with_context(unusable),
    }
    if usual == target {
        return Ok(None);
    }
    let age = backup.compare_with(target).with_context(unusable)?;
    // One that is closed is what a move has left behind, and has missed all that came after.
    if age == StoreAge::Lost || Store::open(target)?.leader_record()?.is_closed() {
        return Ok(None);
    }
    Ok(Some((target, age)))
}

/// Keeps a corrupt SQLite store and its log under another name, for whoever wants to salvage from them.
fn set_aside(path: &Path, problem: &str) -> anyhow::Result<()> {
    let path = path.display();
    let aside = format!("{path}.damaged-{}", wire::now().seconds());
    std::fs::rename(path.to_string(), &aside).with_context(|| format!("cannot rename {path}"))?;
    let _ = std::fs::rename(format!("{path}-wal"), format!("{aside}-wal"));
    warn(format_args!("{path} is taken for lost, and is kept as {aside}: {problem}"));
    Ok(())
}

fn close(location: &Location, cell: &str) -> bool {
    let closed = Store::set_closed(location, cell, true);
    if let Err(error) = &closed {
        warn(format_args!("stop any master that still runs on {location}; it cannot be closed: {error}"));
    }
    closed.is_ok()
}

/// In one transaction. A copy of the cluster judges the change, and refuses what `qconf` would.
fn restore_configuration(backup: &Store, location: &Location, master: &Name) -> anyhow::Result<String> {
    let saved = backup.load()?;
    let wanted = Config::from_iter(saved.objects);
    let mut transaction = Takeover::begin(location).with_context(|| format!("cannot restore to {location}"))?;
    let snapshot = transaction.store().load()?;
    let mut sequences = snapshot.sequences;
    let (replaced, mentions) = replace_damaged_jobs(&snapshot, saved.jobs);
    let revoked = snapshot.credentials.iter().filter(|(_, credential)| **credential == Credential::Revoked);
    let revoked: Vec<Name> = revoked.map(|(host, _)| host.clone()).collect();
    let jobs = snapshot.jobs.clone();
    let mut copy = OfflineCluster::new(snapshot, master);
    let present = copy.cluster.config().clone();

    let mut edits = Vec::new();
    for object in wanted.objects() {
        if present.get(&object.key()).as_ref() != Some(&object) {
            edits.push(Edit::Put(object));
        }
    }
    for key in present.objects().map(|object| object.key()) {
        if !wanted.has(key.kind, &key.name) && key != ObjectKey::new(Kind::AdminHost, master.clone()) {
            edits.push(Edit::Remove(key));
        }
    }
    let changed = count(edits.len() as u64, "object");
    let refused = "nothing was changed, since the backup's configuration does not suit the jobs that there are now";
    copy.ask(Request::ChangeConfig { based_on: None, uids: Vec::new(), edits }).context(refused)?;
    for host in revoked {
        if wanted.exec_hosts.contains_key(&host) && !present.exec_hosts.contains_key(&host) {
            copy.ask(Request::Retire { host, force: false })
                .context("cannot leave out a host that has been retired")?;
        }
    }
    for change in &mut copy.changes {
        if let Change::Config(change) = change {
            Arc::make_mut(change).by = "gridmill restore".into();
            sequences.config_version = change.version;
        }
    }
    copy.changes.push(Change::Sequences(sequences));
    copy.changes.extend(replaced);
    transaction.write(&copy.changes)?;
    transaction.commit()?;
    for queue in present.queues.keys().filter(|queue| !wanted.queues.contains_key(*queue)) {
        warn_of_removed_queue(queue, &jobs);
    }
    Ok(format!(
        "The next job is {}.\nThe configuration is the backup's again, with {changed} changed.\n\
         The store was not lost, so jobs, history, tokens and hosts' certificates stay as they are.\n{mentions}",
        sequences.last_job.0 + 1
    ))
}

/// A queue may be deleted while jobs wait for it, as with `qconf -dq`.
fn warn_of_removed_queue(queue: &str, jobs: &[Arc<Job>]) {
    const IDS_SHOWN: usize = 20;
    let mut ids = Vec::new();
    for job in jobs {
        let is_named = job.spec.resources.hard_queues.iter().any(|entry| entry.split('@').next() == Some(queue));
        if is_named && !job.waiting.is_empty() {
            ids.push(job.id.to_string());
        }
    }
    if ids.is_empty() {
        return;
    }
    let jobs = count(ids.len() as u64, "waiting job");
    ids.truncate(IDS_SHOWN);
    warn(format_args!(
        "the queue {queue} is not in the backup and is gone, but is asked for by {jobs} ({}); \
         add it again, or give them another with \"qalter -q\"",
        ids.join(", ")
    ));
}

/// Puts the backup's jobs in the place of those whose records are damaged. Also returns a line on each.
fn replace_damaged_jobs(present: &Snapshot, mut saved: Vec<Arc<Job>>) -> (Vec<Change>, String) {
    let damaged: BTreeSet<JobId> = present.jobs.iter().filter(|job| job.is_stand_in()).map(|job| job.id).collect();
    saved.retain(|job| damaged.contains(&job.id) && !job.is_stand_in());
    let mut changes: Vec<Change> = saved.iter().cloned().map(Change::Job).collect();
    changes.extend(hold_jobs(&saved, &present.runs, &damaged, wire::now()));
    let mention = |job: &Arc<Job>| format!("Job {} was damaged. It is as in the backup now, and held.\n", job.id);
    (changes, saved.iter().map(mention).collect())
}

fn rebuild(cell: &Cell, backup: &Store, location: &Location) -> anyhow::Result<String> {
    let snapshot = backup.load()?;
    for damage in backup.damage().all() {
        warn(damage);
    }
    let lines = accounting_lines(cell, &snapshot);
    let mut credentials = master::copied_credentials(cell);
    // A master with another directory may have revoked hosts while none ran in this one.
    let may_be_behind = credentials.iter().chain([&snapshot.credentials]).flatten().any(|(_, it)| it.is_of_standby());
    if may_be_behind && let Some(credentials) = &mut credentials {
        doubt(credentials);
    }
    let survivals = Survivals { credentials, have_run: have_run(backup, &lines)? };
    let changes = precautions(&snapshot, &survivals, wire::now());
    let already_accounted = already_accounted(backup, &snapshot, &lines)?;
    let restored = Store::restore(backup, location, &changes, &already_accounted, wire::now())?;

    let mut held = 0u64;
    let mut have_run = Vec::new();
    let mut kept_out = Vec::new();
    for change in &changes {
        match change {
            Change::Job(job) if survivals.have_run.contains(&job.id) => have_run.push(job.id.to_string()),
            Change::Job(_) => held += 1,
            Change::Credential(host, Some(Credential::Joined { unconfirmed: true, .. })) => {
                kept_out.push(host.as_str())
            }
            _ => {}
        }
    }
    let mut lines = vec![
        format!("The next job is {}.", restored.next_job),
        format!("Held, as they may have run or been deleted since the backup: {}.", count(held, "waiting job")),
    ];
    if !have_run.is_empty() {
        lines.push(format!(
            "Held until \"qrls\", as the accounting file shows that they have run: {}.",
            have_run.join(", ")
        ));
    }
    if !snapshot.tokens.is_empty() {
        lines.push("All tokens and sessions have ended, as some may have been revoked.".into());
    }
    if !kept_out.is_empty() {
        lines.push(format!("Kept out, as they may have been revoked: {}.", kept_out.join(", ")));
    }
    if survivals.credentials.is_none() || may_be_behind {
        lines.push("Revoke again any host that was revoked or retired since the backup.".into());
    }
    lines.push(
        "Once a master runs, delete what is not to run. Then release the rest with: gridmill restore --release\n"
            .into(),
    );
    Ok(lines.join("\n"))
}

/// Treats them as those of a backup are treated: none lets a host in until a manager says so.
fn doubt(credentials: &mut BTreeMap<Name, Credential>) {
    for credential in credentials.values_mut() {
        match credential {
            Credential::Joined { unconfirmed, .. } => *unconfirmed = true,
            _ => *credential = Credential::Revoked,
        }
    }
}

/// What a restore needs of one line of the accounting file.
struct AccountingLine {
    job: JobId,
    /// 0 for a job that is no array.
    task: TaskId,
    is_main_step: bool,
    ended_s: i64,
}

impl AccountingLine {
    /// The fields are those of accounting(5).
    fn parse(line: &str) -> Option<Self> {
        let fields: Vec<&str> = line.split(':').collect();
        Some(Self {
            job: JobId(fields.get(5)?.parse().ok()?),
            ended_s: fields.get(10)?.parse().ok()?,
            task: fields.get(35)?.parse().ok()?,
            is_main_step: *fields.get(41)? == "NONE",
        })
    }
}

type LinesByJob = BTreeMap<JobId, Vec<AccountingLine>>;

/// What the cell's accounting file, if that is still there, has of the jobs in the backup's queue.
fn accounting_lines(cell: &Cell, snapshot: &Snapshot) -> LinesByJob {
    let mut lines = LinesByJob::new();
    let Ok(file) = File::open(cell.common("accounting")) else { return lines };
    let queued: BTreeSet<JobId> = snapshot.jobs.iter().map(|job| job.id).collect();
    for text in BufReader::new(file).split(b'\n').map_while(Result::ok) {
        if let Some(line) = AccountingLine::parse(&String::from_utf8_lossy(&text))
            && queued.contains(&line.job)
        {
            lines.entry(line.job).or_default().push(line);
        }
    }
    lines
}

/// The queued jobs of which the accounting file has more records than the backup.
fn have_run(backup: &Store, lines: &LinesByJob) -> anyhow::Result<BTreeSet<JobId>> {
    let mut jobs = BTreeSet::new();
    for (&job, lines) in lines {
        if lines.len() as u64 > backup.count_records(job)? {
            jobs.insert(job);
        }
    }
    Ok(jobs)
}

/// The attempts that ran at the backup, and whose end the accounting file has.
fn already_accounted(backup: &Store, snapshot: &Snapshot, lines: &LinesByJob) -> anyhow::Result<BTreeSet<AttemptId>> {
    let is_array: BTreeMap<JobId, bool> = snapshot.jobs.iter().map(|job| (job.id, job.spec.array.is_some())).collect();
    let mut attempts = BTreeSet::new();
    for runs in snapshot.runs.chunk_by(|a, b| a.attempt.job == b.attempt.job) {
        let job = runs[0].attempt.job;
        let Some(lines) = lines.get(&job) else { continue };
        let task_in_file = |task| if is_array[&job] { task } else { 0 };
        let mut ends = BTreeMap::<TaskId, Vec<i64>>::new();
        for line in lines.iter().filter(|line| line.is_main_step) {
            ends.entry(line.task).or_default().push(line.ended_s);
        }
        // The lines that the backup has too are of earlier attempts.
        let mut next_page = Some(0);
        while let Some(after) = next_page {
            let page = backup.records(&RecordQuery { job: Some(job), after, ..RecordQuery::default() })?;
            for (_, record) in page.records.iter().filter(|(_, record)| record.step.is_main()) {
                if let Some(times) = ends.get_mut(&task_in_file(record.step.attempt.task))
                    && let Some(at) = times.iter().position(|&time| time == record.ended.seconds())
                {
                    times.swap_remove(at);
                }
            }
            next_page = page.next;
        }
        for run in runs {
            let mut times = ends.get(&task_in_file(run.attempt.task)).into_iter().flatten();
            if times.any(|&time| time >= run.started.seconds() - CLOCK_SKEW_S) {
                attempts.insert(run.attempt);
            }
        }
    }
    Ok(attempts)
}

fn release(cell: &Cell, out: &mut dyn Write) -> anyhow::Result<()> {
    let mut client = Client::connect_to(cell.clone())?;
    ensure!(client.ping()?.is_manager, "only a manager may release everyone's jobs; \"qrls\" releases your own");
    let mut has_readmitted = false;
    for (host, credential) in client.credentials()? {
        if let Credential::Joined { unconfirmed: true, .. } = credential {
            client.administer(Administration::Readmit(host.clone()))?;
            writeln!(out, "Readmitted {host}.")?;
            has_readmitted = true;
        }
    }
    if has_readmitted {
        // They may be running the very tasks that are held.
        let advice = "No job was released yet. Run this again once \"qhost\" shows that these hosts are back.";
        return Ok(writeln!(out, "{advice}")?);
    }
    let mut held = Vec::new();
    let mut jobs = 0;
    for job in client.search(PageQuery::default(), false, usize::MAX, Duration::ZERO)? {
        jobs += u64::from(!job.holds.restore.is_empty());
        for range in job.holds.restore.ranges() {
            held.push(JobRef { key: JobKey::Id(job.id), tasks: job.spec.array.map(|_| range) });
        }
    }
    // The oldest first, as they would have started.
    held.reverse();
    for jobs in held.chunks(RELEASES_PER_REQUEST) {
        let selection = Selection { jobs: jobs.to_vec(), users: Vec::new() };
        for outcome in client.control_jobs(selection, JobAction::Release(HoldKinds::USER))? {
            if let JobOutcome::Refused(refusal) = outcome {
                warn(refusal);
            }
        }
    }
    Ok(writeln!(out, "Released {}.", count(jobs, "job"))?)
}
