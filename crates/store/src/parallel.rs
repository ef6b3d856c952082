//! Decoding a long table on several processors, since that is most of what loading it costs.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

use model::{JobId, TaskId};
use serde::de::DeserializeOwned;

use crate::connection::Store;
use crate::error::{Error, Result};

/// Beyond this, the one reader cannot keep them busy.
const MOST_DECODERS: usize = 4;
const CHUNK_ROWS: usize = 512;
/// How many chunks each decoder may have on hand.
const CHUNKS_AHEAD: usize = 4;

/// A row's job and task.
pub(crate) type Key = (JobId, TaskId);

/// Records as they are stored, end to end.
#[derive(Default)]
struct Chunk {
    bytes: Vec<u8>,
    rows: Vec<(Key, usize)>,
}

impl Chunk {
    fn decode<T: DeserializeOwned>(&self, mut finish: impl FnMut(Key, Result<T>) -> Option<T>) -> Vec<T> {
        let (mut rest, mut records) = (&self.bytes[..], Vec::with_capacity(self.rows.len()));
        for &(key, length) in &self.rows {
            let record;
            (record, rest) = rest.split_at(length);
            records.extend(finish(key, crate::record::decode(record)));
        }
        records
    }
}

/// Chunks go to the decoders in turn, and are taken back in the same turns.
struct Decoders<T> {
    lines: Vec<Line<T>>,
    sent: usize,
    taken: usize,
    records: Vec<Arc<T>>,
}

struct Line<T> {
    chunks: Sender<Chunk>,
    decoded: Receiver<Vec<T>>,
}

impl<T> Decoders<T> {
    fn send(&mut self, chunk: Chunk) {
        let _ = self.lines[self.sent % self.lines.len()].chunks.send(chunk);
        self.sent += 1;
        self.take_all_but(CHUNKS_AHEAD * self.lines.len())
    }

    /// Each record gets its lasting place from this thread's allocator, where later ones can use that place again.
    fn take_all_but(&mut self, ahead: usize) {
        while self.taken + ahead < self.sent {
            let decoded = self.lines[self.taken % self.lines.len()].decoded.recv();
            let decoded = decoded.expect("a decoder answers for each chunk");
            self.records.extend(decoded.into_iter().map(Arc::new));
            self.taken += 1;
        }
    }
}

impl Store {
    /// The rows are a record, a job and a task. Each thread passes its records through a function that `finisher` makes for it.
    pub(crate) fn decode_in_parallel<T: DeserializeOwned + Send, F: FnMut(Key, Result<T>) -> Option<T> + Send>(
        &self,
        sql: &str,
        finisher: impl Fn() -> F,
    ) -> Result<Vec<Arc<T>>> {
        let count = thread::available_parallelism().map_or(1, usize::from).min(MOST_DECODERS);
        thread::scope(|scope| {
            let start_decoder = || {
                let ((chunks, inbox), (answers, decoded), mut finish) = (channel::<Chunk>(), channel(), finisher());
                let work = move || inbox.iter().try_for_each(|chunk| answers.send(chunk.decode(&mut finish)).ok());
                let started = thread::Builder::new().name("decode".into()).spawn_scoped(scope, work);
                started.map(|_| Line { chunks, decoded }).map_err(Error::Thread)
            };
            let (mut decoders, mut chunk) =
                (Decoders { lines: Vec::new(), sent: 0, taken: 0, records: Vec::new() }, Chunk::default());
            self.database.query(sql, &[], &mut |row| {
                let record = row.bytes(0).unwrap_or_default();
                chunk.bytes.extend_from_slice(record);
                chunk.rows.push(((JobId(row.number(1)?), row.number(2)? as TaskId), record.len()));
                if chunk.rows.len() < CHUNK_ROWS {
                    return Ok(());
                }
                // So a short table starts no thread.
                while decoders.lines.len() < count {
                    decoders.lines.push(start_decoder()?);
                }
                decoders.send(std::mem::take(&mut chunk));
                Ok(())
            })?;
            decoders.take_all_but(0);
            decoders.records.extend(chunk.decode(finisher()).into_iter().map(Arc::new));
            Ok(decoders.records)
        })
    }
}
