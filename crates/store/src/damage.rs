//! Records that cannot be read. Each costs only what it was about, and is named.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::de::DeserializeOwned;

use crate::connection::Store;
use crate::database::Value;
use crate::error::{Error, Result};

/// Enough for any id, and for telling tokens apart.
const KEY_LETTERS: usize = 20;

/// Beyond this, damage is no longer logged or listed.
const MOST_NAMED: usize = 1000;

/// The damaged records that some connections have met. Each is logged once.
#[derive(Clone, Default)]
pub struct DamageLog(Arc<Mutex<BTreeSet<String>>>);

impl DamageLog {
    fn entries(&self) -> MutexGuard<'_, BTreeSet<String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn all(&self) -> Vec<String> {
        self.entries().iter().cloned().collect()
    }

    /// Returns the error that names the record. `subject` is such as "job 7".
    pub(crate) fn note(&self, subject: impl Display, problem: impl Display) -> Error {
        let error = Error::Damaged(format!("that of {subject} ({problem})"));
        let mut entries = self.entries();
        if entries.len() < MOST_NAMED && entries.insert(error.to_string()) {
            tracing::error!("{error}");
        }
        error
    }
}

impl Store {
    pub fn damage(&self) -> &DamageLog {
        &self.damage
    }

    /// Makes this connection note damage where another does.
    pub fn sharing(self, damage: &DamageLog) -> Self {
        Self { damage: damage.clone(), ..self }
    }

    /// Notes a record that could not be read, and puts its subject into the error.
    pub(crate) fn named<T>(&self, subject: impl Display, read: Result<T>) -> Result<T> {
        read.map_err(|error| match error {
            Error::Damaged(problem) => self.damage.note(subject, problem),
            other => other,
        })
    }

    /// The records in the first column that can be read. The second has the number or the name of each.
    pub(crate) fn all_intact<T: DeserializeOwned>(
        &self,
        noun: &str,
        sql: &str,
        parameters: &[Value],
    ) -> Result<Vec<T>> {
        let records = self.rows(sql, parameters, |row| match row.record(0) {
            Ok(record) => Ok(Some(record)),
            failed => {
                let key = row.number(1).map(|number| number.to_string()).or_else(|_| row.text(1).map(Into::into))?;
                self.intact(format_args!("{noun} {key:.KEY_LETTERS$}"), failed)
            }
        })?;
        Ok(records.into_iter().flatten().collect())
    }

    /// Nothing for a record that could not be read.
    pub(crate) fn intact<T>(&self, subject: impl Display, read: Result<T>) -> Result<Option<T>> {
        match self.named(subject, read) {
            Err(Error::Damaged(_)) => Ok(None),
            other => other.map(Some),
        }
    }
}
