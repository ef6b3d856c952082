//! `qacct`'s sums, in total or for each combination of the chosen columns.

use std::collections::BTreeMap;
use std::io::{self, Write};

use frontend::json;
use model::Name;

use super::Entry;
use crate::report::GIGABYTE;

/// What records can be picked and summed by, in the order of the table's columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Column {
    Host,
    Queue,
    Group,
    Owner,
    Project,
    Department,
    Pe,
    Slots,
    Reservation,
    Account,
}

/// A row's value in one of the chosen columns.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    Text(Name),
    Number(u64),
}

/// Each column that is shown, and the one value that it is narrowed to, if it is.
pub type Columns = BTreeMap<Column, Option<Key>>;

impl Column {
    /// In the table, and in JSON.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Host => ("HOST", "host"),
            Self::Queue => ("CLUSTER QUEUE", "queue"),
            Self::Group => ("GROUP", "group"),
            Self::Owner => ("OWNER", "owner"),
            Self::Account => ("ACCOUNT", "account"),
            Self::Project => ("PROJECT", "project"),
            Self::Department => ("DEPARTMENT", "department"),
            Self::Pe => ("PE", "pe"),
            Self::Slots => ("SLOTS", "slots"),
            Self::Reservation => ("AR", "reservation"),
        }
    }

    pub fn of(self, entry: &Entry) -> Key {
        Key::Text(Name::clone(match self {
            Self::Host => &entry.host,
            Self::Queue => &entry.queue,
            Self::Group => &entry.group,
            Self::Owner => &entry.owner,
            Self::Account => &entry.account,
            Self::Project => &entry.project,
            Self::Department => &entry.department,
            Self::Pe => &entry.pe,
            Self::Slots => return Key::Number(entry.slots.into()),
            Self::Reservation => return Key::Number(entry.reservation),
        }))
    }

    fn is_numeric(self) -> bool {
        matches!(self, Self::Slots | Self::Reservation)
    }
}

impl Key {
    fn width(&self) -> usize {
        match self {
            Self::Text(text) => text.chars().count(),
            Self::Number(number) => number.to_string().len(),
        }
    }
}

/// The title, width and decimals of each sum.
const FIGURES: [(&str, usize, usize); 7] = [
    ("WALLCLOCK", 13, 0),
    ("UTIME", 13, 3),
    ("STIME", 13, 3),
    ("CPU", 13, 3),
    ("MEMORY", 18, 3),
    ("IO", 18, 3),
    ("IOW", 18, 3),
];

#[derive(Default)]
struct Sums {
    records: u64,
    figures: [f64; FIGURES.len()],
}

/// The sums so far, a row for each combination of keys.
pub struct Summary<'a> {
    columns: &'a Columns,
    rows: BTreeMap<Vec<Key>, Sums>,
}

impl<'a> Summary<'a> {
    pub fn new(columns: &'a Columns) -> Self {
        Self { columns, rows: BTreeMap::new() }
    }

    pub fn add(&mut self, entry: &Entry) {
        let sums = self.rows.entry(self.columns.keys().map(|column| column.of(entry)).collect()).or_default();
        let Entry { wallclock, user_time, system_time, cpu, mem, io, io_wait, .. } = *entry;
        let figures = [wallclock.trunc(), user_time, system_time, cpu, mem, io, io_wait];
        for (sum, figure) in sums.figures.iter_mut().zip(figures) {
            *sum += figure;
        }
        sums.records += 1;
    }

    pub fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.columns.is_empty() {
            writeln!(out, "Total System Usage")?;
        }
        let widths = self.columns.iter().enumerate().map(|(index, (column, narrowed))| {
            let least = if column.is_numeric() { 5 } else { column.names().0.len() };
            self.rows.keys().map(|keys| &keys[index]).chain(narrowed).map(Key::width).fold(least, usize::max)
        });
        let widths: Vec<usize> = widths.collect();
        // Grid Engine leaves no gap after a number that was asked for.
        let tight = self.columns.last_key_value().is_some_and(|(last, only)| last.is_numeric() && only.is_some());
        let join = |keys: Vec<String>, figures: [String; FIGURES.len()]| {
            keys.join(" ") + if keys.is_empty() || tight { "" } else { " " } + &figures.join(" ")
        };
        let titles = self.columns.keys().zip(&widths).map(|(column, &width)| format!("{:width$}", column.names().0));
        let titles = join(titles.collect(), FIGURES.map(|(title, width, _)| format!("{title:>width$}")));
        writeln!(out, "{titles}\n{}", "=".repeat(titles.len()))?;
        for (keys, sums) in &self.rows {
            let keys = keys.iter().zip(&widths).map(|(key, &width)| match key {
                Key::Text(text) => format!("{text:width$}"),
                Key::Number(number) => format!("{number:width$}"),
            });
            let figures = std::array::from_fn(|index| {
                let (_, width, decimals) = FIGURES[index];
                format!("{:width$.decimals$}", sums.figures[index])
            });
            writeln!(out, "{}", join(keys.collect(), figures))?;
        }
        Ok(())
    }

    pub fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut list = json::List::open(out, "totals")?;
        for (keys, &Sums { records, figures }) in &self.rows {
            let by = self.columns.keys().zip(keys).map(|(column, key)| match key {
                Key::Text(text) => (column.names().1, text.as_str().into()),
                Key::Number(number) => (column.names().1, (*number).into()),
            });
            let [wallclock_s, user_s, system_s, cpu_s, memory_gib_s, io, io_wait_s] = figures;
            let by = by.collect();
            let io_bytes = (io * GIGABYTE) as u64;
            list.push(&json::Total {
                by,
                records,
                wallclock_s,
                user_s,
                system_s,
                cpu_s,
                memory_gib_s,
                io_bytes,
                io_wait_s,
            })?;
        }
        list.close()
    }
}
