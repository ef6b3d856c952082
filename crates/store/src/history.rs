//! What is looked up while the cluster runs: payloads, finished jobs, accounting, and the logs.

use std::sync::Arc;

use model::JobId;
use model::accounting::Record;
use model::api::{History, HistoryQuery, JobPage, JobView, PageQuery, RecordQuery};
use model::job::{Job, JobEvent, Payload};
use model::pattern::{Pattern, is_literal};

use crate::{Result, Store};

/// A page of records ends after this many rows have been looked at, so that no query holds the store for long.
const PAGE_ROWS: usize = 4096;

impl Store {
    pub const PAYLOADS_AT_ONCE: usize = 64;

    pub fn payload(&self, job: JobId) -> Result<Option<Payload>> {
        Ok(self.payloads(&[job])?.pop().map(|(_, payload)| payload))
    }

    /// In one query, of the first [`Self::PAYLOADS_AT_ONCE`] jobs. Those that have none are left out.
    pub fn payloads(&self, jobs: &[JobId]) -> Result<Vec<(JobId, Payload)>> {
        // Filled up to a power of two, so that few statements need preparing.
        let count = jobs.len().min(Self::PAYLOADS_AT_ONCE).next_power_of_two();
        let parameters: Vec<_> = (0..count).map(|at| jobs.get(at).copied().unwrap_or_default().into()).collect();
        let sql = format!(
            "SELECT job, command, e.record, s.record FROM payloads, blobs e, blobs s \
             WHERE job IN ({}) AND e.hash = environment AND s.hash = script",
            crate::database::blanks(count)
        );
        self.rows(&sql, &parameters, |row| {
            let payload = Payload { command: row.record(1)?, environment: row.record(2)?, script: row.record(3)? };
            Ok((JobId(row.number(0)?), payload))
        })
    }

    pub fn ended_job(&self, job: JobId) -> Result<Option<Job>> {
        self.one("SELECT record FROM ended_jobs WHERE job = $1", &[job.into()])
    }

    pub fn history(&self, query: &HistoryQuery) -> Result<History> {
        Ok(match query {
            HistoryQuery::Records(query) => {
                let Page { records, next } = self.records(query)?;
                History::Records { records: records.into_iter().map(|(_, record)| Arc::new(record)).collect(), next }
            }
            HistoryQuery::Series(of) => {
                let sql = "SELECT record FROM series WHERE job = $1 AND task = $2 AND attempt = $3";
                History::Series(self.one(sql, &[of.job.into(), of.task.into(), of.number.into()])?.unwrap_or_default())
            }
            HistoryQuery::EndedJobs(query) => History::EndedJobs(self.ended_jobs(query)?),
            HistoryQuery::Events(job) => {
                History::Events(self.all("SELECT record FROM events WHERE job = $1 ORDER BY seq", &[(*job).into()])?)
            }
            HistoryQuery::ConfigChanges { last } => {
                let sql = "SELECT record FROM config_log WHERE version > 0 ORDER BY version DESC LIMIT $1";
                let mut changes = self.all(sql, &[(*last).into()])?;
                changes.reverse();
                History::ConfigChanges(changes)
            }
        })
    }

    fn ended_jobs(&self, query: &PageQuery) -> Result<JobPage> {
        let is_search = query.user.is_some() || query.text.is_some();
        let most = if is_search { PAGE_ROWS } else { query.limit.saturating_add(1).min(PAGE_ROWS) };
        let sql = "SELECT record FROM ended_jobs WHERE job < $1 ORDER BY job DESC LIMIT $2";
        let rows: Vec<Job> = self.all(sql, &[query.before.unwrap_or(JobId(u64::MAX)).into(), (most as u64).into()])?;
        let (may_go_on, mut rows, mut page) = (rows.len() == most, rows.into_iter(), JobPage::default());
        while let Some(job) = (page.jobs.len() < query.limit).then(|| rows.next()).flatten() {
            page.next = Some(job.id);
            let view = |job| JobView { job: Arc::new(job), runs: Vec::new(), priority: 0.0, ranking: None };
            page.jobs.extend(query.admits(&job).then(|| view(job)));
        }
        page.next = page.next.filter(|_| may_go_on || rows.len() > 0);
        Ok(page)
    }

    /// A page of those after a number, each with its own.
    pub fn milestones(&self, after: u64) -> Result<Vec<(u64, JobEvent)>> {
        let sql = format!("SELECT seq, record FROM milestones WHERE seq > $1 ORDER BY seq LIMIT {PAGE_ROWS}");
        self.rows(&sql, &[after.into()], |row| Ok((row.number(0)?, row.record(1)?)))
    }

    pub fn records(&self, query: &RecordQuery) -> Result<Page> {
        let (index, wanted) = match (query.job, query.name.as_ref().filter(|name| is_literal(name))) {
            (Some(job), _) => ("AND job = $2", Some(job.into())),
            (None, Some(name)) => ("AND name = $2", Some(name.as_str().into())),
            (None, None) => ("", None),
        };
        let sql = format!(
            "SELECT seq, name, owner, started, record FROM records WHERE seq > $1 {index} ORDER BY seq LIMIT {PAGE_ROWS}"
        );
        let pattern = query.name.as_ref().map(|name| (name, Pattern::lenient(name)));
        let (mut records, mut seen, mut last) = (Vec::new(), 0, query.after);
        self.database.query(&sql, &Vec::from_iter([query.after.into()].into_iter().chain(wanted)), &mut |row| {
            let (name, user, started) = (row.text(1)?, row.text(2)?, row.integer(3)?);
            (seen, last) = (seen + 1, row.number(0)?);
            let matches = pattern.as_ref().is_none_or(|(text, pattern)| **text == *name || pattern.matches(&name))
                && query.user.as_ref().is_none_or(|wanted| *wanted == *user)
                && query.started_from.is_none_or(|from| from.0 <= started)
                && query.started_until.is_none_or(|until| started <= until.0);
            if matches {
                records.push((last, row.record(4)?));
            }
            Ok(())
        })?;
        Ok(Page { records, next: (seen == PAGE_ROWS).then_some(last) })
    }
}

pub struct Page {
    /// Each with its number in the order of all records.
    pub records: Vec<(u64, Record)>,
    pub next: Option<u64>,
}
