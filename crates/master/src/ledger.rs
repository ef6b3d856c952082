//! The classic accounting file: a copy of the store's records, each exactly once, for tools that read it.
//!
//! It is written by a thread of its own, since it may lie on a file system that hangs.

use std::fs::{File, Permissions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::sync::Arc;
use std::sync::mpsc::{self, SyncSender};
use std::time::Duration;

use model::api::RecordQuery;
use model::config::Config;
use store::Store;
use tokio::sync::watch;
use wire::Cell;

use crate::Dialects;

/// Records that end within this time of each other are written together.
const GATHERING: Duration = Duration::from_millis(100);

pub struct Ledger(SyncSender<()>);

impl Ledger {
    /// Says that the store has new records.
    pub fn nudge(&self) {
        let _ = self.0.try_send(());
    }
}

pub fn start(
    cell: &Cell,
    store: Store,
    dialects: Dialects,
    config: watch::Receiver<Arc<Config>>,
) -> anyhow::Result<Ledger> {
    let cell = cell.clone();
    let (nudges, nudged) = mpsc::sync_channel(1);
    let ledger = Ledger(nudges);
    ledger.nudge();
    std::thread::Builder::new().name("ledger".into()).spawn(move || {
        let mut failing = false;
        let is_over = || nudged.try_recv() == Err(mpsc::TryRecvError::Disconnected);
        while if failing { !is_over() } else { nudged.recv().is_ok() } {
            std::thread::sleep(if failing { GATHERING * 50 } else { GATHERING });
            let is_off =
                |param: &model::Setting| param.name == "accounting" && param.value.eq_ignore_ascii_case("false");
            let wanted = !config.borrow().global.reporting_params.iter().any(is_off);
            let result = catch_up(&cell, &store, dialects, wanted);
            failing =
                result.inspect_err(|error| tracing::warn!("cannot write the accounting file: {error:#}")).is_err();
        }
    })?;
    Ok(ledger)
}

fn catch_up(cell: &Cell, store: &Store, dialects: Dialects, wanted: bool) -> anyhow::Result<()> {
    // The number of the last record that was written and, while more are being written, the file's length before them.
    let mark =
        File::options().read(true).write(true).create(true).truncate(false).open(cell.private().join("ledger"))?;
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
        let page = store.records(&RecordQuery { after: last, ..RecordQuery::default() })?;
        let Some(&(newest, _)) = page.records.last() else { return Ok(()) };
        if wanted {
            let mut file = open(cell, dialects)?;
            let text: String = page
                .records
                .iter()
                .map(|(_, record)| (dialects.accounting_line)(record).trim_end().to_owned() + "\n")
                .collect();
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
fn open(cell: &Cell, dialects: Dialects) -> io::Result<File> {
    let mut file = File::options().read(true).append(true).create(true).open(cell.common("accounting"))?;
    if file.metadata()?.len() == 0 {
        file.set_permissions(Permissions::from_mode(0o644))?;
        file.write_all(dialects.accounting_header.as_bytes())?;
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
