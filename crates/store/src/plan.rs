//! The rows of one commit. Of several changes to one row, only the last is encoded and written.

use serde::Serialize;

use crate::database::{Edit, Value, Verb};
use crate::error::Result;
use crate::schema::Table;

/// The rows that a commit is to write or delete, by table.
#[derive(Default)]
pub(crate) struct Plan<'a>(Vec<(&'static Table, Vec<Row<'a>>)>);

struct Row<'a> {
    verb: Verb,
    /// The key comes first.
    values: Vec<Value>,
    /// For the last column.
    record: Option<&'a dyn Record>,
}

pub(crate) trait Record {
    fn encode_into(&self, buffer: &mut Vec<u8>) -> Result<()>;
}

impl<T: Serialize> Record for T {
    fn encode_into(&self, buffer: &mut Vec<u8>) -> Result<()> {
        crate::record::encode_into(self, buffer)
    }
}

impl<'a> Plan<'a> {
    fn add(&mut self, table: &'static Table, row: Row<'a>) {
        match self.0.iter_mut().find(|(known, _)| std::ptr::eq(*known, table)) {
            Some((_, rows)) => rows.push(row),
            None => self.0.push((table, vec![row])),
        }
    }

    pub fn row<const N: usize>(&mut self, table: &'static Table, verb: Verb, values: [Value; N]) {
        self.add(table, Row { verb, values: values.into(), record: None });
    }

    pub fn put<const N: usize>(&mut self, table: &'static Table, others: [Value; N], record: &'a dyn Record) {
        let mut values = Vec::with_capacity(N + 1);
        values.extend(others);
        self.add(table, Row { verb: Verb::Put, values, record: Some(record) });
    }

    pub fn delete<const N: usize>(&mut self, table: &'static Table, key: [Value; N]) {
        self.row(table, Verb::Delete, key);
    }

    pub fn set<const N: usize>(&mut self, table: &'static Table, key: [Value; N], record: Option<&'a impl Record>) {
        match record {
            Some(record) => self.put(table, key, record),
            None => self.delete(table, key),
        }
    }

    /// Each table's rows come in the order of their keys, which is the order of the database's own pages.
    pub fn into_edits(self) -> Result<Vec<Edit>> {
        let mut edits = Vec::new();
        let mut buffer = Vec::new();
        for (table, mut rows) in self.0 {
            let key = ..table.key.len();
            rows.sort_by(|a, b| a.values[key].cmp(&b.values[key]));
            let mut own =
                [Verb::Delete, Verb::Put, Verb::InsertIfAbsent].map(|verb| Edit { table, verb, rows: Vec::new() });
            let mut rows = rows.into_iter().peekable();
            while let Some(Row { verb, mut values, record }) = rows.next() {
                if rows.peek().is_some_and(|later| later.values[key] == values[key]) {
                    continue;
                }
                if let Some(record) = record {
                    record.encode_into(&mut buffer)?;
                    values.push(Value::Bytes(buffer.clone()));
                }
                own[verb as usize].rows.push(values);
            }
            edits.extend(own.into_iter().filter(|edit| !edit.rows.is_empty()));
        }
        Ok(edits)
    }
}
