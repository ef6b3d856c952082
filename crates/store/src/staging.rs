//! The new lines of an import, between reading them all and sending the first.
//!
//! They are in a temporary SQLite database, so memory does not grow with the history, and a pipe is read only once.

use model::JobId;
use model::accounting::Record;
use rusqlite::{Connection, OptionalExtension, params};

use crate::connection::Store;
use crate::error::{Error, Result};
use crate::import::ImportedLine;

/// A batch is one short commit of the master's.
const BATCH_LINES: usize = 256;
const BATCH_BYTES: usize = 1 << 20;

const TABLES: &str = "PRAGMA journal_mode = OFF;
    CREATE TABLE texts (key BLOB PRIMARY KEY, file INTEGER, copies INTEGER) WITHOUT ROWID;
    CREATE TABLE lines (number INTEGER PRIMARY KEY, key BLOB, copy INTEGER, job INTEGER, text TEXT);";
/// Yields nothing for a text that an earlier file had.
const COUNT_COPY: &str = "INSERT INTO texts VALUES (?1, ?2, 1) \
    ON CONFLICT (key) DO UPDATE SET copies = copies + 1 WHERE file = ?2 RETURNING copies";
const LINES_AFTER: &str = "SELECT number, key, copy, copies, job, text FROM lines CROSS JOIN texts USING (key) \
    WHERE number > ?1 ORDER BY number";

/// First [`add`](Self::add) all lines, and then take each [`next_batch`](Self::next_batch).
pub struct Staging {
    connection: Connection,
    file: i64,
    last_taken: i64,
}

fn unusable(error: rusqlite::Error) -> Error {
    Error::Location(format!("cannot keep the new lines in a temporary file in $TMPDIR, or else /var/tmp: {error}"))
}

impl Staging {
    pub fn new() -> Result<Self> {
        // Without a name, SQLite makes a private file, and unlinks it at once.
        let connection = Connection::open("").map_err(unusable)?;
        connection.execute_batch(TABLES).map_err(unusable)?;
        Ok(Self { connection, file: 0, last_taken: 0 })
    }

    /// Equal lines in one file are as many records. A line that another file has brought is that same record.
    pub fn next_file(&mut self) {
        self.file += 1;
    }

    /// Keeps the lines that neither the store nor an earlier file has, and returns their records.
    pub fn add(&mut self, store: &Store, lines: Vec<(String, Record)>) -> Result<Vec<Record>> {
        let mut counted = self.count_copies(lines).map_err(unusable)?;
        store.retain_new(&mut counted, |(line, _)| line)?;
        let (lines, records): (Vec<_>, Vec<_>) = counted.into_iter().unzip();
        self.keep(&lines).map_err(unusable)?;
        Ok(records)
    }

    fn count_copies(&self, lines: Vec<(String, Record)>) -> rusqlite::Result<Vec<(ImportedLine, Record)>> {
        let transaction = self.connection.unchecked_transaction()?;
        let mut count = self.connection.prepare_cached(COUNT_COPY)?;
        let mut counted = Vec::new();
        for (text, record) in lines {
            let line = ImportedLine::new(text, record.step.attempt.job);
            if let Some(copy) = count.query_row(params![line.text_key, self.file], |row| row.get(0)).optional()? {
                counted.push((ImportedLine { copy, ..line }, record));
            }
        }
        transaction.commit()?;
        Ok(counted)
    }

    fn keep(&self, lines: &[ImportedLine]) -> rusqlite::Result<()> {
        let transaction = self.connection.unchecked_transaction()?;
        let mut insert = self.connection.prepare_cached("INSERT INTO lines VALUES (NULL, ?1, ?2, ?3, ?4)")?;
        for line in lines {
            insert.execute(params![line.text_key, line.copy, line.job.0.cast_signed(), line.text])?;
        }
        transaction.commit()
    }

    /// In the order of the files. It is empty once all have been taken.
    pub fn next_batch(&mut self) -> Result<Vec<ImportedLine>> {
        self.take_lines().map_err(unusable)
    }

    fn take_lines(&mut self) -> rusqlite::Result<Vec<ImportedLine>> {
        let mut select = self.connection.prepare_cached(LINES_AFTER)?;
        let mut rows = select.query([self.last_taken])?;
        let mut lines = Vec::new();
        let mut bytes = 0;
        while lines.len() < BATCH_LINES
            && bytes < BATCH_BYTES
            && let Some(row) = rows.next()?
        {
            self.last_taken = row.get(0)?;
            let copy = row.get(2)?;
            let is_last_copy = copy == row.get::<_, u32>(3)?;
            let job = JobId(row.get::<_, i64>(4)?.cast_unsigned());
            let text: String = row.get(5)?;
            bytes += text.len();
            lines.push(ImportedLine { text, job, text_key: row.get(1)?, copy, is_last_copy });
        }
        Ok(lines)
    }
}

#[cfg(test)]
mod tests {
    use model::change::{Change, ImportedRecord};

    use super::*;
    use crate::location::Location;
    use crate::takeover::Takeover;

    /// Each letter is a line. Returns those that it has stored, which are at most so many.
    fn import(takeover: &mut Takeover, files: &[&str], most: usize) -> String {
        let mut staging = Staging::new().unwrap();
        for file in files {
            staging.next_file();
            let lines = file.chars().map(|letter| (letter.into(), Record::default())).collect();
            staging.add(takeover.store(), lines).unwrap();
        }
        let mut stored = String::new();
        for line in staging.next_batch().unwrap().into_iter().take(most) {
            let imported = ImportedRecord { key: line.key(), record: Default::default() };
            takeover.write(&[Change::Imported([imported].into())]).unwrap();
            stored += &line.text;
        }
        stored
    }

    #[test]
    fn wherever_an_import_is_interrupted_the_next_brings_exactly_the_rest() {
        let directory = tempfile::tempdir().unwrap();
        let location = Location::Sqlite(directory.path().join("store"));
        Store::create(&location, "cell", &Default::default(), Default::default()).unwrap();
        let files = ["abaca", "aadbd"];
        for interrupted_after in 0..=7 {
            let mut takeover = Takeover::begin(&location).unwrap();
            let first = import(&mut takeover, &files, interrupted_after);
            assert_eq!(first + &import(&mut takeover, &files, usize::MAX), "abacadd");
            assert_eq!(import(&mut takeover, &["aaaadddcb"], usize::MAX), "");
        }
    }
}
