//! A job's row in `qstat` and `qhost -j`.

use std::fmt::{self, Display, Write as _};
use std::io::{self, Write};

use itertools::join;
use model::job::Shape;
use model::{Name, Timestamp};

use super::facts::{Consumed, Waits};
use super::options::{Columns, QueueWidth};
use super::rows::{Row, Slot};
use crate::report::show;
use crate::text::chosen;

/// Writes rows of jobs in the chosen columns.
pub struct Table {
    columns: Columns,
    /// Nothing under a line that names the queue.
    queue_width: Option<usize>,
    line: String,
    /// Neighbouring rows mostly share their second, and their priority.
    time: (i64, String),
    priority: (u64, String),
}

impl Table {
    pub fn new(columns: Columns, queue_width: Option<usize>) -> Self {
        let time = (i64::MIN, String::new());
        let priority = (u64::MAX, String::new());
        Self { columns, queue_width, line: String::new(), time, priority }
    }

    pub fn titles(&self) -> String {
        let Columns { tickets, urgency, priority, roles, steps } = self.columns;
        let queue = format!("{:1$} ", "queue", self.queue_width.unwrap_or_default());
        let titles = [
            (true, "job-ID  prior   "),
            (urgency || priority, "nurg    "),
            (priority, "npprior "),
            (tickets || priority, "ntckts  "),
            (urgency, "urg      rrcontr  wtcontr  dlcontr  "),
            (priority, " ppri "),
            (true, "name       user         "),
            (tickets, "project          department "),
            (true, "state "),
            (self.columns.time(), "submit/start at     "),
            (urgency, " deadline           "),
            (tickets, "cpu        mem     io      tckts ovrts otckt ftckt stckt share "),
            (true, &queue),
            (true, if roles { "master ja-task-ID " } else { "slots ja-task-ID " }),
            (steps, "task-ID state cpu        mem     io      stat failed "),
        ];
        chosen(titles)
    }

    /// The dashes under the titles, which are not always as long as those.
    pub fn rule(&self) -> String {
        let Columns { tickets, urgency, priority, roles, steps } = self.columns;
        let extras = [(tickets, 79), (urgency, 64), (priority, 35), (roles, 1), (steps, 53)];
        let extra: usize = extras.into_iter().filter_map(|(shown, width)| shown.then_some(width)).sum();
        "-".repeat(113 + extra + self.queue_width.unwrap_or_default() - QueueWidth::USUAL)
    }

    pub fn write(&mut self, out: &mut dyn Write, row: &Row) -> io::Result<()> {
        self.line.clear();
        self.fill(row).map_err(io::Error::other)?;
        self.line.push('\n');
        out.write_all(self.line.as_bytes())
    }

    fn fill(&mut self, row: &Row) -> fmt::Result {
        let slot = row.slot();
        self.identity(row)?;
        if slot.is_some_and(|slot| slot.continues) {
            self.line = " ".repeat(self.line.chars().count());
        }
        if self.columns.tickets {
            self.tickets(row)?;
        }
        if let Some(width) = self.queue_width {
            let names = slot.map_or(["", "", ""], |slot| [&slot.instance.queue, "@", &slot.instance.host]);
            self.cell(&names, width);
        }
        if self.columns.roles {
            self.cell(&[slot.map_or("", Slot::role)], 6);
        } else {
            write!(self.line, "{:5} ", row.slots)?;
        }
        match row.tasks() {
            Some(tasks) => write!(self.line, "{tasks}")?,
            None => self.line.push_str("       "),
        }
        if !self.columns.steps {
            return Ok(());
        }
        match slot {
            Some(Slot { step: Some((number, step)), .. }) => {
                self.step(row, &format!("{number}.{}", step.instance.host))
            }
            Some(Slot { is_master: true, run, .. }) if !run.steps.is_empty() => self.step(row, ""),
            _ => Ok(()),
        }
    }

    fn identity(&mut self, row: &Row) -> fmt::Result {
        let job = &row.view.job;
        let ranking = row.ranking();
        let resources = &row.view.job.spec.resources;
        let Columns { tickets, urgency, priority, .. } = self.columns;
        if self.priority.0 != row.view.priority.to_bits() {
            self.priority = (row.view.priority.to_bits(), format!("{:7.5}", row.view.priority));
        }
        write!(self.line, "{:7} {} ", job.id, self.priority.1)?;
        let normalised = [
            (urgency || priority, ranking.normalised_urgency),
            (priority, ranking.normalised_priority),
            (tickets || priority, ranking.normalised_tickets),
        ];
        for (_, value) in normalised.into_iter().filter(|&(shown, _)| shown) {
            write!(self.line, "{value:7.5} ")?;
        }
        if urgency {
            let terms = [ranking.resource_urgency, ranking.waiting_urgency, ranking.deadline_urgency];
            for value in [terms.iter().sum()].into_iter().chain(terms) {
                write!(self.line, "{value:8.0} ")?;
            }
        }
        if priority {
            write!(self.line, "{:5} ", resources.priority)?;
        }
        self.cell(&[&job.spec.name], 10);
        self.cell(&[&job.owner.user], 12);
        if tickets {
            self.cell(&[resources.project.as_deref().unwrap_or("NA")], 16);
            self.cell(&[&ranking.department], 10);
        }
        self.cell(&[&row.state()], 5);
        if self.columns.time() {
            self.time(row.time());
        }
        if urgency {
            match resources.deadline {
                Some(deadline) => self.time(deadline),
                None => self.cell(&[], 19),
            }
        }
        Ok(())
    }

    fn tickets(&mut self, row: &Row) -> fmt::Result {
        self.usage(row, true)?;
        let ranking = row.ranking();
        let own = row.view.job.spec.resources.override_tickets.into();
        let counts =
            [row.total_tickets(), own, ranking.override_tickets, ranking.functional_tickets, ranking.share_tickets];
        for count in counts {
            write!(self.line, "{:5} ", count as u64)?;
        }
        write!(self.line, "{:<5.2} ", ranking.share)
    }

    fn step(&mut self, row: &Row, name: &str) -> fmt::Result {
        write!(self.line, "   {name:<12} {:<5} ", row.state())?;
        self.usage(row, false)
    }

    fn usage(&mut self, row: &Row, always_days: bool) -> fmt::Result {
        match row.usage(self.columns.steps) {
            Some(Consumed { cpu, mem, io }) => {
                write!(self.line, "{} {mem:.5} {io:.5} ", show::duration(cpu, always_days))
            }
            None => write!(self.line, "{0:10} {0:7} {0:7} ", if row.slot().is_some() { "NA" } else { "" }),
        }
    }

    fn time(&mut self, time: Timestamp) {
        if self.time.0 != time.seconds() {
            self.time = (time.seconds(), format!("{} ", show::table_time(time)));
        }
        self.line.push_str(&self.time.1);
    }

    /// Cuts or pads the pieces of a text to `width`, and adds the gap.
    fn cell(&mut self, pieces: &[&str], width: usize) {
        let mut left = width + 1;
        for letter in pieces.iter().flat_map(|piece| piece.chars()).take(width) {
            self.line.push(letter);
            left -= 1;
        }
        self.line.extend(std::iter::repeat_n(' ', left));
    }
}

/// The lines that `-r` adds under a row.
pub fn write_requests(out: &mut dyn Write, row: &Row, binding: bool) -> io::Result<()> {
    const NEXT_LINE: &str = "\n                         ";
    let job = &row.view.job;
    let resources = row.resources();
    let mut line = |label: &str, text: &dyn Display| writeln!(out, "       {label:<17} {text}");
    line("Full jobname:", &job.spec.name)?;
    let allocation = row.slot().map(|slot| &slot.run.allocation);
    if let Some(allocation) = allocation {
        line("Master Queue:", allocation.master())?;
    }
    if let Shape::Parallel { pe, slots } = &resources.shape {
        line("Requested PE:", &format_args!("{pe} {}", show::slot_ranges(slots)))?;
    }
    if let Some((pe, slots)) = allocation.and_then(|granted| Some((granted.pe.as_ref()?, granted.slots()))) {
        line("Granted PE:", &format_args!("{pe} {slots}"))?;
    }
    if let Some(checkpoint) = &resources.checkpoint {
        line("Checkpoint Env.:", checkpoint)?;
    }
    let hard =
        resources.hard.iter().enumerate().map(|(index, asked)| format!("{asked} ({:.6})", row.contribution(index)));
    line("Hard Resources:", &join(hard, NEXT_LINE))?;
    line("Soft Resources:", &join(&resources.soft, NEXT_LINE))?;
    let ids = |waits: Waits| waits.remaining(job).map(|job| job.to_string().into()).collect();
    let lists: [(&str, Vec<Name>); 7] = [
        ("Hard requested queues:", resources.hard_queues.clone()),
        ("Soft requested queues:", resources.soft_queues.clone()),
        ("Master task hard requested queues:", resources.master_queues.clone()),
        ("Predecessor Jobs (request):", Waits::ForJobs.requested(job).cloned().collect()),
        ("Predecessor Jobs:", ids(Waits::ForJobs)),
        ("Predecessor Array Jobs (request):", Waits::TaskByTask.requested(job).cloned().collect()),
        ("Predecessor Array Jobs:", ids(Waits::TaskByTask)),
    ];
    for (label, names) in lists.iter().filter(|(_, names)| !names.is_empty()) {
        line(label, &join(names, ", "))?;
    }
    if binding { line("Binding:", &crate::options::binding::requested(resources)) } else { Ok(()) }
}
