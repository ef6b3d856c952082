//! The accounting files of both dialects: copies of what the store has, each line exactly once, for tools that read them.
//!
//! They are written by a thread of their own, since they may be on a file system that hangs.

use std::collections::BTreeSet;
use std::fs::{File, Permissions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, SyncSender};
use std::time::Duration;

use model::AttemptId;
use model::api::RecordQuery;
use model::config::Config;
use model::config::parameters::ACCOUNTING;
use model::job::{AccountingEvent, EventKind};
use store::Store;
use tokio::sync::watch;
use wire::Cell;
use wire::manifest::{Manifest, make_directory};

use crate::dialects::Dialects;

/// Records that end within this time of each other are written together.
const BATCHING_DELAY: Duration = Duration::from_millis(100);

/// The handle of the thread. Dropping it ends the thread.
pub struct AccountingFiles(SyncSender<()>);

impl AccountingFiles {
    /// Says that the store has new records.
    pub fn notify(&self) {
        let _ = self.0.try_send(());
    }
}

pub fn start(
    cell: &Cell,
    store: Store,
    dialects: Dialects,
    config: watch::Receiver<Arc<Config>>,
) -> anyhow::Result<AccountingFiles> {
    let cell = cell.clone();
    let written = store.already_accounted()?;
    let (notifications, notified) = mpsc::sync_channel(1);
    let accounting_files = AccountingFiles(notifications);
    accounting_files.notify();
    std::thread::Builder::new().name("accounting".into()).spawn(move || {
        let mut failing = false;
        let is_over = || notified.try_recv() == Err(mpsc::TryRecvError::Disconnected);
        while if failing { !is_over() } else { notified.recv().is_ok() } {
            std::thread::sleep(if failing { BATCHING_DELAY * 50 } else { BATCHING_DELAY });
            let wanted = ACCOUNTING.get(&config.borrow().global.reporting_params).unwrap_or(true);
            let result = catch_up(&cell, "ledger", wanted, |after| classic(&cell, &store, dialects, &written, after))
                .and(catch_up(&cell, "daily-ledger", wanted, |after| daily(&cell, &store, dialects, &written, after)));
            failing =
                result.inspect_err(|error| tracing::warn!("cannot write the accounting file: {error:#}")).is_err();
        }
    })?;
    Ok(accounting_files)
}

/// The next lines for one file.
struct Entries {
    /// The store's number of the last of them.
    newest: u64,
    path: PathBuf,
    /// What a new file begins with.
    header: &'static str,
    text: String,
}

/// `written` are the attempts that the files have from before the store was rebuilt.
fn classic(
    cell: &Cell,
    store: &Store,
    dialects: Dialects,
    written: &BTreeSet<AttemptId>,
    after: u64,
) -> anyhow::Result<Option<Entries>> {
    let records = store.records(&RecordQuery { after, ..RecordQuery::default() })?.records;
    let mut text = String::new();
    for (_, record) in &records {
        if !written.contains(&record.step.attempt) {
            text += (dialects.accounting_line)(record).trim_end();
            text.push('\n');
        }
    }
    Ok(records.last().map(|&(newest, _)| Entries {
        newest,
        path: cell.common("accounting"),
        header: dialects.accounting_header,
        text,
    }))
}

fn daily(
    cell: &Cell,
    store: &Store,
    dialects: Dialects,
    written: &BTreeSet<AttemptId>,
    after: u64,
) -> anyhow::Result<Option<Entries>> {
    let accounting_events = store.accounting_events(after)?;
    if accounting_events.is_empty() {
        return Ok(None);
    }
    let server = Manifest::read(cell)?.master;
    let mut lines = Vec::new();
    for (number, event) in &accounting_events {
        let Some((day, mut line)) = (dialects.daily_line)(event, &server) else { continue };
        if let EventKind::AccountingEvent(AccountingEvent::Ended(record)) = &event.kind
            && written.contains(&record.step.attempt)
        {
            line.clear();
        }
        lines.push((*number, (day, line)));
    }
    let Some(day @ [.., (newest, (name, _))]) = lines.chunk_by(|(_, (a, _)), (_, (b, _))| a == b).next() else {
        return Ok(None);
    };
    let directory = cell.daily_accounting();
    [directory.parent().unwrap_or(&directory), &directory]
        .into_iter()
        .try_for_each(|path| make_directory(path, 0o755))?;
    let text = day.iter().map(|(_, (_, line))| line.as_str()).collect();
    Ok(Some(Entries { newest: *newest, path: directory.join(name), header: "", text }))
}

fn catch_up(
    cell: &Cell,
    mark: &str,
    wanted: bool,
    next: impl Fn(u64) -> anyhow::Result<Option<Entries>>,
) -> anyhow::Result<()> {
    // The number of the last record that was written and, while more are being written, the file's length before them.
    let mark = File::options().read(true).write(true).create(true).truncate(false).open(cell.private().join(mark))?;
    // A master that no longer leads may still be at it.
    mark.lock()?;
    let set_mark = |last: u64, length: Option<u64>| {
        mark.write_all_at(
            format!("{last:20} {:20}\n", length.map_or(String::new(), |length| length.to_string())).as_bytes(),
            0,
        )
    };
    let text = io::read_to_string(&mark)?;
    let mut numbers = text.split_whitespace().filter_map(|word| word.parse::<u64>().ok());
    let (mut last, mut interrupted_at) = (numbers.next().unwrap_or(0), numbers.next());
    loop {
        let Some(Entries { newest, path, header, text }) = next(last)? else { return Ok(()) };
        if wanted {
            let mut file = open(&path, header)?;
            let written = match interrupted_at.take() {
                Some(length) => already_written(&mut file, length, text.as_bytes())?,
                None => set_mark(last, Some(file.metadata()?.len())).map(|()| 0)?,
            };
            file.write_all(&text.as_bytes()[written..])?;
        }
        last = newest;
        set_mark(last, None)?;
    }
}

/// Opened anew each time, so that it can be rotated.
fn open(path: &Path, header: &str) -> io::Result<File> {
    let mut file = File::options().read(true).append(true).create(true).open(path)?;
    if file.metadata()?.len() == 0 {
        file.set_permissions(Permissions::from_mode(0o644))?;
        file.write_all(header.as_bytes())?;
    }
    Ok(file)
}

/// How much of `text` an interrupted write, which began at `length`, got into the file.
fn already_written(file: &mut File, length: u64, text: &[u8]) -> io::Result<usize> {
    let mut tail = Vec::new();
    file.seek(SeekFrom::Start(length))?;
    file.take(text.len() as u64).read_to_end(&mut tail)?;
    Ok(if text.starts_with(&tail) { tail.len() } else { 0 })
}
