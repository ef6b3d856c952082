//! The leader's latest commits, for standbys to follow. Only PostgreSQL has standbys, so only there is it kept.
//!
//! The entries of one *history* are numbered without gaps, and hold every change to what a cluster is rebuilt from.
//! Each leader begins with an empty entry. One that finds an epoch missing starts a new history, since something else
//! than a leader, such as a restore, has then written to the store.

use std::collections::VecDeque;
use std::time::{Duration, Instant, SystemTime};

use model::change::{Change, Snapshot};

use crate::connection::Store;
use crate::database::{self, Edit, Value, Verb};
use crate::error::Result;
use crate::format::FORMAT;
use crate::schema::JOURNAL;

/// Long enough for a standby to load the largest cluster.
const KEPT: Duration = Duration::from_secs(120);
const ENTRIES_AT_ONCE: usize = 64;

/// An entry of the journal, and so one state of the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JournalPosition {
    history: u64,
    number: u64,
}

/// What has come after a position.
#[derive(Debug)]
pub enum JournalRead {
    /// The changes of some commits, and the position after them. There are none if nothing is new.
    Commits(Vec<Vec<Change>>, JournalPosition),
    /// The entries are gone, or the history is another. The store must be loaded anew.
    Lost,
}

pub(crate) struct JournalWriter {
    epoch: u64,
    pub position: JournalPosition,
    /// The numbers of the entries that are there, oldest first, with when they were written or found.
    entries: VecDeque<(u64, Instant)>,
}

impl JournalWriter {
    pub fn new(store: &Store, epoch: u64) -> Result<Self> {
        let numbers = store.rows("SELECT number FROM journal ORDER BY number", &[], |row| row.number(0))?;
        let position = match store.last_journal_entry()? {
            Some((last, last_epoch)) if last_epoch + 1 == epoch => last,
            // The time only tells it from all earlier histories.
            last => JournalPosition {
                history: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64,
                number: last.map_or(0, |(last, _)| last.number),
            },
        };
        let now = Instant::now();
        Ok(Self { epoch, position, entries: numbers.into_iter().map(|number| (number, now)).collect() })
    }

    /// The edits that add an entry, and remove those that are old.
    pub fn append(&mut self, changes: &[&Change]) -> Result<Vec<Edit>> {
        let mut old = Vec::new();
        while let Some(&(number, written)) = self.entries.front()
            && written.elapsed() > KEPT
        {
            self.entries.pop_front();
            old.push(vec![number.into()]);
        }
        self.position.number += 1;
        let JournalPosition { history, number } = self.position;
        self.entries.push_back((number, Instant::now()));
        let row = vec![number.into(), history.into(), self.epoch.into(), Value::record(&changes)?];
        let mut edits = vec![Edit { table: &JOURNAL, verb: Verb::Put, rows: vec![row] }];
        if !old.is_empty() {
            edits.push(Edit { table: &JOURNAL, verb: Verb::Delete, rows: old });
        }
        Ok(edits)
    }
}

impl Store {
    /// With the epoch of its leader.
    fn last_journal_entry(&self) -> Result<Option<(JournalPosition, u64)>> {
        let sql = "SELECT history, number, epoch FROM journal ORDER BY number DESC LIMIT 1";
        let mut rows = self.rows(sql, &[], |row| {
            Ok((JournalPosition { history: row.number(0)?, number: row.number(1)? }, row.number(2)?))
        })?;
        Ok(rows.pop())
    }

    /// What the store holds at one moment, and that moment's place in the journal. Nothing while no leader of this
    /// release keeps the journal.
    pub fn load_to_follow(&self) -> Result<Option<(Snapshot, JournalPosition)>> {
        database::transaction(&*self.database, self.database.sql().begin_snapshot, || {
            let leader = self.leader_record()?;
            if leader.format != FORMAT {
                return Ok(None);
            }
            match self.last_journal_entry()? {
                Some((position, epoch)) if epoch == leader.epoch => Ok(Some((self.load()?, position))),
                _ => Ok(None),
            }
        })
    }

    /// Gives a few commits at a time.
    pub fn read_journal(&self, mut position: JournalPosition) -> Result<JournalRead> {
        match self.last_journal_entry()? {
            Some((last, _)) if last == position => return Ok(JournalRead::Commits(Vec::new(), position)),
            Some((last, _)) if last.history == position.history && last.number > position.number => {}
            _ => return Ok(JournalRead::Lost),
        }
        let sql =
            format!("SELECT number, record FROM journal WHERE number > $1 ORDER BY number LIMIT {ENTRIES_AT_ONCE}");
        let mut commits = Vec::new();
        for (number, changes) in
            self.rows(&sql, &[position.number.into()], |row| Ok((row.number(0)?, row.record(1)?)))?
        {
            position.number += 1;
            if number != position.number {
                return Ok(JournalRead::Lost);
            }
            commits.push(changes);
        }
        Ok(JournalRead::Commits(commits, position))
    }
}
