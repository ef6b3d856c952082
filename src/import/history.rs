//! Reading all the accounting files, and setting their new lines aside. Nothing in the cell changes.

use anyhow::{Context, bail, ensure};
use frontend::text::one_line;
use frontend::text_file::LogLine;
use model::accounting::Record;
use model::config::Config;
use model::{JobId, Timestamp};
use serde::Serialize;
use store::{OwnJob, Staging, Store};

use super::files::Files;
use super::source::ReadLine;

const LINES_AT_ONCE: usize = 4096;
const BAD_LINES_NAMED: usize = 20;
/// As far as a manager can move the numbers.
pub const HIGHEST_JOB: JobId = JobId(1 << 48);

/// How many records were imported, and which lines were not.
#[derive(Debug, Default, Serialize)]
pub struct Summary {
    pub new_records: u64,
    /// An earlier import, or an earlier file, has brought them.
    pub known_records: u64,
    /// Among the new ones, those that `KEEP_HISTORY_DAYS` lets go.
    pub expired_records: u64,
    /// Among the new ones, those with the number of a job that has ended in this cell.
    pub clashing_records: u64,
    pub first_clash: Option<JobId>,
    pub highest_job: JobId,
    pub bad_line_count: u64,
    /// The first few, each as `FILE:LINE: cause`.
    pub bad_lines: Vec<String>,
}

/// Finds the new records, and counts them.
pub struct History<'a> {
    store: &'a Store,
    staging: Staging,
    summary: Summary,
    /// The last number that the cell had given when the import began.
    last_own_job: JobId,
    kept_from: Option<Timestamp>,
}

impl<'a> History<'a> {
    pub fn new(store: &'a Store, config: &Config, last_own_job: JobId) -> anyhow::Result<Self> {
        let kept_from = config.settings().keep_history_days.map(|kept| wire::now() - kept);
        Ok(Self { store, staging: Staging::new()?, summary: Summary::default(), last_own_job, kept_from })
    }

    pub fn read(&mut self, files: &Files, read_line: ReadLine) -> anyhow::Result<()> {
        let mut lines = Vec::new();
        files.each_line("accounting", |path, line| {
            let number = line.number;
            if number == 1 || lines.len() == LINES_AT_ONCE {
                self.add(std::mem::take(&mut lines))?;
            }
            if number == 1 {
                self.staging.next_file();
            }
            match parse(&line, read_line) {
                Ok(Some(record)) => lines.push((line.text.into_owned(), record)),
                Ok(None) => {}
                Err(cause) => self.summary.bad_line(|| format!("{}:{number}: {cause}", path.display())),
            }
            Ok(())
        })?;
        self.add(lines)
    }

    fn add(&mut self, lines: Vec<(String, Record)>) -> anyhow::Result<()> {
        let summary = &mut self.summary;
        let count = lines.len();
        let records = self.staging.add(self.store, lines).context("nothing was imported")?;
        summary.new_records += records.len() as u64;
        summary.known_records += (count - records.len()) as u64;
        let jobs = records.iter().map(|record| record.step.attempt.job);
        let own = self.store.own_jobs(jobs.filter(|&job| job <= self.last_own_job))?;
        for record in records {
            let job = record.step.attempt.job;
            match own.get(&job) {
                // Whoever waits for the job would take the record for its end.
                Some(OwnJob::Queued) => {
                    bail!("the accounting has a job {job}, and so has this cell's queue; let it end, or delete it")
                }
                Some(OwnJob::Ended) => {
                    summary.clashing_records += 1;
                    summary.first_clash.get_or_insert(job);
                }
                None => {}
            }
            summary.highest_job = summary.highest_job.max(job);
            summary.expired_records += u64::from(self.kept_from.is_some_and(|from| record.ended < from));
        }
        Ok(())
    }

    pub fn finish(self, skip_bad_lines: bool) -> anyhow::Result<(Summary, Staging)> {
        let Summary { bad_line_count, bad_lines, .. } = &self.summary;
        ensure!(
            skip_bad_lines || bad_lines.is_empty(),
            "nothing was imported, since {bad_line_count} of the accounting's lines cannot be read; mend them, or add \
             --skip-bad-lines\n{}",
            bad_lines.join("\n")
        );
        Ok((self.summary, self.staging))
    }
}

impl Summary {
    fn bad_line(&mut self, describe: impl FnOnce() -> String) {
        self.bad_line_count += 1;
        if self.bad_lines.len() < BAD_LINES_NAMED {
            self.bad_lines.push(one_line(&describe()).into());
        }
    }
}

fn parse(LogLine { text, is_complete, .. }: &LogLine, read_line: ReadLine) -> Result<Option<Record>, String> {
    let Some(record) = read_line(text)? else {
        // Or a comment would hide the records after it.
        if text.contains('\r') {
            return Err("its lines end in CR alone, unlike the file's first; convert them to LF".into());
        }
        return Ok(None);
    };
    if record.step.attempt.job >= HIGHEST_JOB {
        return Err(format!("its job number {} is too high to go on from", record.step.attempt.job));
    }
    // Once it is whole it would be another line, and so a second record.
    if !is_complete {
        return Err("it has no newline, so it may still be being written".into());
    }
    Ok(Some(record))
}
