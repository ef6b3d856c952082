//! The usual listing of jobs, made a page at a time. A job's line takes a tenth of the memory that the job does.

use std::io::{self, Write};
use std::ops::Range;

use super::listing::write_section;
use super::options::{Options, QueueWidth};
use super::rows::Rows;
use super::states::States;
use super::table::Table;
use crate::report::arguments::Format;

pub struct PlainListing {
    table: Table,
    running: Vec<u8>,
    waiting: Vec<u8>,
    /// Each waiting row's priority, and its place in `waiting`.
    waiting_rows: Vec<(f64, Range<usize>)>,
}

impl PlainListing {
    /// Whether a row can be written without a look at the other pages.
    pub fn serves(options: &Options) -> bool {
        matches!(options.format, Format::Text)
            && !options.by_queue()
            && !options.states.has(States::FINISHED)
            && !matches!(options.queue_width, QueueWidth::Longest)
    }

    pub fn new(options: &Options) -> Self {
        let table = Table::new(options.columns, Some(options.queue_width.of(std::iter::empty())));
        Self { table, running: Vec::new(), waiting: Vec::new(), waiting_rows: Vec::new() }
    }

    /// Pages must come in the order of their jobs' ids.
    pub fn add_page(&mut self, rows: &Rows) -> io::Result<()> {
        write_section(&mut self.running, rows, &mut self.table, "", rows.running())?;
        for row in rows.waiting() {
            let priority = row.view.priority;
            let start = self.waiting.len();
            write_section(&mut self.waiting, rows, &mut self.table, "", [row])?;
            self.waiting_rows.push((priority, start..self.waiting.len()));
        }
        Ok(())
    }

    pub fn write(mut self, out: &mut dyn Write) -> io::Result<()> {
        if self.running.is_empty() && self.waiting.is_empty() {
            return Ok(());
        }
        writeln!(out, "{}\n{}", self.table.titles(), self.table.rule())?;
        out.write_all(&self.running)?;
        self.waiting_rows.sort_by(|(one, _), (other, _)| other.total_cmp(one));
        for (_, place) in self.waiting_rows {
            out.write_all(&self.waiting[place])?;
        }
        Ok(())
    }
}
