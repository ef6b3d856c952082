//! Decoding a long table on several processors, since that is most of what loading it costs.

use std::collections::VecDeque;
use std::sync::{Arc, mpsc};

use model::{JobId, TaskId};

use crate::connection::Store;
use crate::error::{Error, Result};

/// Beyond this, the one reader cannot keep them busy.
const MOST_THREADS: usize = 4;
const CHUNK_ROWS: usize = 512;
/// Bounds the memory of rows that have been read and not yet taken back.
const MOST_CHUNKS_AHEAD: usize = 16;

/// A row's job and task.
pub(crate) type Key = (JobId, TaskId);

/// Records as they are stored, end to end.
#[derive(Default)]
pub(crate) struct Chunk {
    bytes: Vec<u8>,
    ends: Vec<(Key, usize)>,
}

impl Chunk {
    pub fn rows(&self) -> impl Iterator<Item = (Key, &[u8])> {
        let mut start = 0;
        self.ends.iter().map(move |&(key, end)| (key, &self.bytes[std::mem::replace(&mut start, end)..end]))
    }
}

/// The records of a table in order, and the rows that could not be used, each with the reason.
pub(crate) struct Decoded<T> {
    pub records: Vec<Arc<T>>,
    pub damaged: Vec<(Key, String)>,
}

impl<T> Decoded<T> {
    /// Each record gets its lasting place from this thread's allocator, where later ones can use that place again.
    fn append(&mut self, rows: Vec<(Key, Result<T>)>) {
        for (key, row) in rows {
            match row {
                Ok(record) => self.records.push(Arc::new(record)),
                Err(Error::Damaged(problem)) => self.damaged.push((key, problem)),
                Err(other) => self.damaged.push((key, other.to_string())),
            }
        }
    }
}

impl Store {
    /// The query's columns are a record, a job and a task.
    pub(crate) fn decode_in_parallel<T: Send>(
        &self,
        sql: &str,
        decode: impl Fn(&Chunk) -> Vec<(Key, Result<T>)> + Sync,
    ) -> Result<Decoded<T>> {
        // Not rayon's global pool, whose threads would stay for the life of the master.
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).thread_name(|_| "decode".into()).build();
        let pool = pool.map_err(|error| Error::Thread(std::io::Error::other(error)))?;
        let decode = &decode;
        let mut decoded = Decoded { records: Vec::new(), damaged: Vec::new() };
        let mut pending = VecDeque::new();
        let mut chunk = Chunk::default();
        pool.in_place_scope(|scope| {
            self.database.query(sql, &[], &mut |row| {
                chunk.bytes.extend_from_slice(row.bytes(0).unwrap_or_default());
                chunk.ends.push(((JobId(row.number(1)?), row.number(2)? as TaskId), chunk.bytes.len()));
                if chunk.ends.len() < CHUNK_ROWS {
                    return Ok(());
                }
                let full = std::mem::take(&mut chunk);
                let (sender, receiver) = mpsc::sync_channel(1);
                scope.spawn(move |_| _ = sender.send(decode(&full)));
                pending.push_back(receiver);
                if pending.len() > MOST_CHUNKS_AHEAD
                    && let Some(oldest) = pending.pop_front()
                {
                    // If the decoder has panicked, so does the scope.
                    decoded.append(oldest.recv().unwrap_or_default());
                }
                Ok(())
            })
        })?;
        for receiver in pending {
            decoded.append(receiver.recv().unwrap_or_default());
        }
        decoded.append(decode(&chunk));
        Ok(decoded)
    }
}
