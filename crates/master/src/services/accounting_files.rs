//! Every dialect's accounting files: copies of what the store has, each line exactly once, for tools that read them.
//!
//! They are written by a thread of their own, since they may be on a file system that hangs.

use std::collections::BTreeSet;
use std::fs::{File, Permissions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender, TryRecvError};
use std::time::Duration;

use anyhow::Context;
use cell::Cell;
use cell::files::make_directory;
use frontend::accounting::{AccountingFormat, AccountingSource};
use model::AttemptId;
use model::api::RecordQuery;
use model::config::Config;
use model::config::parameters::ACCOUNTING;
use model::job::{AccountingEvent, EventKind};
use store::Store;

use crate::shared::Master;

const RETRY_DELAY: Duration = Duration::from_secs(5);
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

pub fn start(master: Arc<Master>, store: Store) -> anyhow::Result<AccountingFiles> {
    let written = store.already_accounted()?;
    let (notifications, notified) = mpsc::sync_channel(1);
    let files = AccountingFiles(notifications);
    files.notify();
    std::thread::Builder::new().name("accounting".into()).spawn(move || {
        let local = &master.local;
        let copier = Copier { cell: &local.cell, server: &local.manifest.master, store: &store, written: &written };
        copier.run(&master, &notified);
    })?;
    Ok(files)
}

/// Adds to one directory's files what they lack. How far they have got is kept in that directory.
pub struct Copier<'a> {
    pub cell: &'a Cell,
    /// The cell's first master.
    pub server: &'a str,
    pub store: &'a Store,
    /// The attempts that the files have from before the store was rebuilt.
    pub written: &'a BTreeSet<AttemptId>,
}

/// The next lines for one file.
struct Entries {
    /// The store's number of the last of them.
    newest: u64,
    path: PathBuf,
    text: String,
}

impl Copier<'_> {
    fn run(&self, master: &Master, notified: &Receiver<()>) {
        let config = || master.config.borrow().clone();
        while notified.recv().is_ok() {
            std::thread::sleep(BATCHING_DELAY);
            while let Err(error) = self.catch_up_with_all(&config()) {
                tracing::warn!("{error:#}");
                if notified.try_recv() == Err(TryRecvError::Disconnected) {
                    return;
                }
                std::thread::sleep(RETRY_DELAY);
            }
        }
    }

    /// One dialect's failure does not hold up the others.
    pub fn catch_up_with_all(&self, config: &Config) -> anyhow::Result<()> {
        let is_wanted = ACCOUNTING.get(&config.global.reporting_params).unwrap_or(true);
        let mut result = Ok(());
        for dialect in frontend::dialect::all() {
            let caught_up = self.catch_up(&dialect.accounting(), is_wanted);
            result = result.and(caught_up);
        }
        result.context("cannot write the accounting file")
    }

    fn catch_up(&self, format: &AccountingFormat, is_wanted: bool) -> anyhow::Result<()> {
        // The number of the last record that was written and, while more are being written, the file's length before.
        let path = self.cell.private().join(format.position_file);
        let position = File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        // A master that no longer leads may still be at it.
        position.lock()?;
        let set_position = |last: u64, length: Option<u64>| {
            let length = length.map_or(String::new(), |length| length.to_string());
            position.write_all_at(format!("{last:20} {length:20}\n").as_bytes(), 0)
        };
        let text = io::read_to_string(&position)?;
        let mut numbers = text.split_whitespace().filter_map(|word| word.parse::<u64>().ok());
        let mut last = numbers.next().unwrap_or(0);
        let mut interrupted_at = numbers.next();
        while let Some(Entries { newest, path, text }) = self.next_entries(&format.source, last)? {
            if is_wanted {
                let mut file = open(&path, format.header)?;
                let mut written = 0;
                match interrupted_at.take() {
                    Some(length) => written = already_written(&mut file, length, text.as_bytes())?,
                    None => set_position(last, Some(file.metadata()?.len()))?,
                }
                file.write_all(&text.as_bytes()[written..])?;
            }
            last = newest;
            set_position(last, None)?;
        }
        Ok(())
    }

    /// As many of the lines after the store's number `after` as go into one file.
    fn next_entries(&self, source: &AccountingSource, after: u64) -> anyhow::Result<Option<Entries>> {
        let Self { cell, server, .. } = *self;
        let mut lines = Vec::new();
        match source {
            AccountingSource::Records(line_of) => {
                for (number, record) in self.store.records(&RecordQuery { after, ..RecordQuery::default() })?.records {
                    lines.push((number, line_of(&record, cell, server), Some(record.step.attempt)));
                }
            }
            AccountingSource::Events(line_of) => {
                for (number, event) in self.store.accounting_events(after)? {
                    let Some(line) = line_of(&event, cell, server) else { continue };
                    let ended = match &event.kind {
                        EventKind::AccountingEvent(AccountingEvent::Ended(record)) => Some(record.step.attempt),
                        _ => None,
                    };
                    lines.push((number, line, ended));
                }
            }
        }
        let Some((_, first, _)) = lines.first() else { return Ok(None) };
        let mut entries = Entries { newest: after, path: first.file.clone(), text: String::new() };
        for (number, line, ended) in lines {
            if line.file != entries.path {
                break;
            }
            entries.newest = number;
            if ended.is_none_or(|attempt| !self.written.contains(&attempt)) {
                entries.text += &line.text;
            }
        }
        Ok(Some(entries))
    }
}

/// Opened anew each time, so that it can be rotated.
fn open(path: &Path, header: &str) -> io::Result<File> {
    if let Some(directory) = path.parent() {
        make_directory(directory, 0o755)?;
    }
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
