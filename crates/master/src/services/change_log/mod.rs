//! Logs what each commit has changed. The log may be on a file system that hangs, so a thread of its own writes it.

mod lines;

use std::io;
use std::sync::mpsc::{SyncSender, sync_channel};

use logging::JOBS;
use model::change::{Change, Snapshot};
use tracing::Level;

use self::lines::{Known, Line, Topic, lines};

/// How many commits' lines may wait to be written. Further ones are dropped, and counted.
const BACKLOG: usize = 4096;

/// The log of one term.
pub struct ChangeLog {
    known: Known,
    writer: SyncSender<Vec<Line>>,
    dropped: usize,
}

impl ChangeLog {
    pub fn start(snapshot: &Snapshot) -> io::Result<Self> {
        let (writer, waiting) = sync_channel::<Vec<Line>>(BACKLOG);
        std::thread::Builder::new().name("log".into()).spawn(move || {
            for line in waiting.into_iter().flatten() {
                write(&line);
            }
        })?;
        Ok(Self { known: Known::of(snapshot), writer, dropped: 0 })
    }

    /// For the changes of each batch that has been committed, in order.
    pub fn record(&mut self, changes: &[Change]) {
        let finest = if tracing::enabled!(target: JOBS, Level::DEBUG) {
            Topic::JobTransition
        } else if tracing::enabled!(target: JOBS, Level::INFO) {
            Topic::JobEnd
        } else {
            Topic::JobFailure
        };
        let mut found = lines(changes, &self.known, finest);
        self.known.follow(changes);
        if found.is_empty() {
            return;
        }
        let dropped = std::mem::take(&mut self.dropped);
        let count = found.len();
        if dropped > 0 {
            let text = format!("{dropped} lines were dropped, since the log could not be written fast enough");
            found.insert(0, Line { topic: Topic::Fault, text });
        }
        if self.writer.try_send(found).is_err() {
            self.dropped = dropped + count;
        }
    }
}

fn write(Line { topic, text }: &Line) {
    match topic {
        Topic::Fault => tracing::warn!("{text}"),
        Topic::Administration => tracing::info!("{text}"),
        Topic::JobFailure => tracing::warn!(target: JOBS, "{text}"),
        Topic::JobEnd => tracing::info!(target: JOBS, "{text}"),
        Topic::JobTransition => tracing::debug!(target: JOBS, "{text}"),
    }
}
