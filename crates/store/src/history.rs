//! What is looked up while the cluster runs: payloads, finished jobs, accounting, and the logs.

use std::sync::Arc;

use model::JobId;
use model::accounting::Record;
use model::api::{History, HistoryQuery, RecordQuery};
use model::job::{Job, Payload};
use model::pattern::{Pattern, is_literal};

use crate::{Result, Store, decode, key};

/// A page of records ends after this many rows have been looked at, so that no query holds the store for long.
const PAGE_ROWS: usize = 4096;

impl Store {
    pub fn payload(&self, job: JobId) -> Result<Option<Payload>> {
        let mut statement = self.connection.prepare_cached(
            "SELECT command, e.record, s.record FROM payloads, blobs e, blobs s WHERE job = ? AND e.hash = environment AND s.hash = script",
        )?;
        let read = |row: &rusqlite::Row| {
            Ok(Payload { command: decode(row, 0)?, environment: decode(row, 1)?, script: decode(row, 2)? })
        };
        statement.query_and_then([key(job.0)], read)?.next().transpose()
    }

    pub fn ended_job(&self, job: JobId) -> Result<Option<Job>> {
        self.one("SELECT record FROM ended_jobs WHERE id = ?", [key(job.0)])
    }

    pub fn history(&self, query: &HistoryQuery) -> Result<History> {
        Ok(match query {
            HistoryQuery::Records(query) => {
                let Page { records, next } = self.records(query)?;
                History::Records { records: records.into_iter().map(|(_, record)| Arc::new(record)).collect(), next }
            }
            HistoryQuery::Events(job) => {
                History::Events(self.all("SELECT record FROM events WHERE job = ? ORDER BY seq", [key(job.0)])?)
            }
            HistoryQuery::ConfigChanges { last } => {
                let mut changes =
                    self.all("SELECT record FROM config_log WHERE version > 0 ORDER BY version DESC LIMIT ?", [last])?;
                changes.reverse();
                History::ConfigChanges(changes)
            }
        })
    }

    pub fn records(&self, query: &RecordQuery) -> Result<Page> {
        use rusqlite::types::Value;
        let (index, wanted) = match (query.job, query.name.as_ref().filter(|name| is_literal(name))) {
            (Some(job), _) => ("job = ?2", Value::Integer(key(job.0))),
            (None, Some(name)) => ("name = ?2", Value::Text(name.to_string())),
            (None, None) => ("?2 IS NULL", Value::Null),
        };
        let sql = format!(
            "SELECT seq, name, user, started, record FROM records WHERE seq > ?1 AND {index} ORDER BY seq LIMIT {PAGE_ROWS}"
        );
        let mut statement = self.connection.prepare_cached(&sql)?;
        let mut rows = statement.query((key(query.after), wanted))?;
        let pattern = query.name.as_ref().map(|name| (name, Pattern::lenient(name)));
        let (mut records, mut seen, mut last) = (Vec::new(), 0, query.after);
        while let Some(row) = rows.next()? {
            let (seq, name, user, started): (i64, String, String, i64) =
                (row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?);
            (seen, last) = (seen + 1, seq.unsigned_abs());
            let matches = pattern.as_ref().is_none_or(|(text, pattern)| **text == name || pattern.matches(&name))
                && query.user.as_ref().is_none_or(|wanted| *wanted == user)
                && query.started_from.is_none_or(|from| from.0 <= started)
                && query.started_until.is_none_or(|until| started <= until.0);
            if matches {
                records.push((last, decode(row, 4)?));
            }
        }
        Ok(Page { records, next: (seen == PAGE_ROWS).then_some(last) })
    }
}

pub struct Page {
    /// Each with its number in the order of all records.
    pub records: Vec<(u64, Record)>,
    pub next: Option<u64>,
}
