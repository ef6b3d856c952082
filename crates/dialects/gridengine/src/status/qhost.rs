//! `qhost`: each host, with its resources, queues and jobs if they are asked for.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fmt::Display;
use std::io::{self, Write};

use anyhow::Result;
use client::Client;
use frontend::flag::Help;
use frontend::flag::Operand::{Optional, Required, Rest};
use frontend::json;
use model::api::{HostView, QueueFilter, QueueView, StatusQuery};
use model::{Name, Value, ValueType};

use super::options::{Columns, Options};
use super::rows::{self, Row, Rows};
use super::table::Table;
use super::{listing, queues};
use crate::report::arguments::{self, Argument, Format, JSON, XML};
use crate::report::show::{self, Integers};
use crate::report::xml::{DECLARATION, SCHEMAS, escaped};
use crate::usage::{self, Flag, HELP};

pub(super) const FLAGS: &[Flag] = &[
    Flag::new("-F", &[Optional, Rest], "[resource,...]", "add what is left of each resource"),
    Flag::new("-h", &[Required, Rest], "host,...", "only these hosts, patterns or @groups"),
    HELP,
    Flag::switch("-j", "add each host's jobs"),
    Flag::new("-l", &[Required, Rest], "resource[=value],...", "only hosts that could meet these requests"),
    Flag::switch("-ncb", "leave out sockets, cores and threads"),
    Flag::switch("-q", "add each host's queues"),
    Flag::new("-u", &[Required, Rest], "user,...", "like -j, for these users' jobs"),
    XML,
    JSON,
];

#[derive(Clone, Copy)]
struct Column {
    title: &'static str,
    /// The load value that it shows.
    name: &'static str,
    width: usize,
}

impl Column {
    const fn new(title: &'static str, name: &'static str, width: usize) -> Self {
        Self { title, name, width }
    }
}

/// Those after the host's name.
const COLUMNS: [Column; 10] = [
    Column::new("ARCH", "arch", 12),
    Column::new("NCPU", "num_proc", 5),
    Column::new("NSOC", "m_socket", 5),
    Column::new("NCOR", "m_core", 5),
    Column::new("NTHR", "m_thread", 5),
    Column::new("LOAD", "load_avg", 6),
    Column::new("MEMTOT", "mem_total", 8),
    Column::new("MEMUSE", "mem_used", 8),
    Column::new("SWAPTO", "swap_total", 8),
    Column::new("SWAPUS", "swap_used", 8),
];

/// How much of its queue's name a job's row has room for.
const JOB_QUEUE_WIDTH: usize = 10;

/// What a command line of `qhost` asks for.
#[derive(Default)]
pub(super) struct Request {
    format: Format,
    filter: QueueFilter,
    resources: Option<Vec<Name>>,
    /// Whose jobs are shown.
    users: Vec<Name>,
    queues: bool,
    hide_topology: bool,
}

pub const USAGE: Help = Help { synopsis: "qhost [options]", flags: || FLAGS.to_vec() };

pub fn main(words: &[OsString], out: &mut dyn Write) -> Result<u8> {
    let arguments = arguments::parse(words, FLAGS)?;
    if arguments::wants_help(&arguments) {
        return usage::help(out, &USAGE);
    }
    let request = Request::new(&arguments)?;
    let options = row_options();
    let mut client = Client::connect()?.with_exact_text(request.format != Format::Text);
    let query = StatusQuery { hosts: true, resources: request.resources.clone(), ..StatusQuery::default() };
    let mut status = client.status(StatusQuery { filter: request.filter.clone(), ..query })?;
    if request.queues || !request.users.is_empty() {
        // Asked apart, since `-l` picks hosts here and must not narrow their queues too.
        let filter = QueueFilter { hosts: request.filter.hosts.clone(), ..QueueFilter::default() };
        let inside =
            client.status(StatusQuery { users: request.users.clone(), queues: true, filter, ..Default::default() })?;
        (status.jobs, status.queues) = (inside.jobs, inside.queues);
    }
    let config = rows::needs_config(&status, &options).then(|| client.config_excerpt(&[])).transpose()?;
    request.write(out, &Rows { status: &status, options: &options, config: config.as_deref() })?;
    Ok(0)
}

/// Jobs are listed as by `qstat -f -g t`.
pub(super) fn row_options() -> Options {
    Options { full: true, columns: Columns { roles: true, ..Columns::default() }, ..Options::default() }
}

/// A host's queues, each with its jobs.
type Contents<'a> = Vec<(&'a QueueView, Vec<Row<'a>>)>;

impl Request {
    pub(super) fn new(arguments: &[Argument]) -> Result<Self> {
        let mut request = Self::default();
        for argument in arguments {
            match argument.flag {
                "-F" => request.resources.get_or_insert_default().extend(argument.list()),
                "-h" => request.filter.hosts.extend(argument.list()),
                "-l" => request.filter.requests.extend(argument.requests()),
                "-ncb" => request.hide_topology = true,
                "-q" => request.queues = true,
                "-u" => request.users.extend(argument.users()?),
                "-xml" => request.format = Format::Xml,
                "--json" => request.format = Format::Json,
                _ => {}
            }
        }
        if request.users.is_empty() && arguments.iter().any(|argument| argument.flag == "-j") {
            request.users.push("*".into());
        }
        Ok(request)
    }

    pub(super) fn write(&self, out: &mut dyn Write, rows: &Rows) -> io::Result<()> {
        let mut running = rows.running_by_instance();
        let mut by_host: HashMap<&Name, Contents> = HashMap::new();
        for queue in &rows.status.queues {
            let jobs = running.remove(&queue.instance).unwrap_or_default();
            by_host.entry(&queue.instance.host).or_default().push((queue, jobs));
        }
        let hosts = rows.status.hosts.iter().map(|host| (host, by_host.remove(&host.name).unwrap_or_default()));
        let hosts: Vec<_> = hosts.collect();
        match self.format {
            Format::Text => self.write_text(out, &hosts),
            Format::Xml => self.write_xml(out, &hosts),
            Format::Json => {
                let contents = || hosts.iter().flat_map(|(_, contents)| contents);
                let listing = json::Listing {
                    hosts: rows.status.hosts.iter().map(Into::into).collect(),
                    queues: if self.queues { contents().map(|&(queue, _)| queue.into()).collect() } else { Vec::new() },
                    jobs: listing::json_jobs(rows, contents().flat_map(|(_, jobs)| jobs).cloned()),
                };
                json::write(out, listing)
            }
        }
    }

    fn columns(&self) -> impl Iterator<Item = Column> {
        COLUMNS.into_iter().filter(|column| !(self.hide_topology && column.name.starts_with("m_")))
    }

    fn line(&self, host: &str, cell: impl Fn(Column) -> String) -> String {
        let cells = self.columns().map(|column @ Column { name, width, .. }| match cell(column) {
            text if name == "arch" => format!("{text:width$.width$}"),
            // A figure that is too wide still keeps its distance from the one before.
            text => format!(" {text:>0$}", width - 1),
        });
        format!("{host:23} {}", cells.collect::<String>())
    }

    fn write_text(&self, out: &mut dyn Write, hosts: &[(&HostView, Contents)]) -> io::Result<()> {
        if !hosts.is_empty() {
            let titles = self.line("HOSTNAME", |column| column.title.into());
            writeln!(out, "{titles}\n{}", "-".repeat(titles.len()))?;
        }
        let mut table = Table::new(row_options().columns, (!self.queues).then_some(JOB_QUEUE_WIDTH));
        let mut header = (!self.queues).then(|| format!("   {}\n   {}", table.titles(), table.rule()));
        for (host, contents) in hosts {
            writeln!(out, "{}", self.line(&host.name, |column| load_value(host, column.name)))?;
            for (index, resource) in host.resources.iter().enumerate() {
                let named = self.resources.as_ref().is_some_and(|names| !names.is_empty());
                let label = if named && index == 0 { "    Host Resource(s):   " } else { "" };
                writeln!(out, "{label}   {}", show::resource(resource, Integers::WithDecimals))?;
            }
            for (queue, jobs) in contents {
                if self.queues {
                    let name = &queue.instance.queue;
                    let kind = queues::kind(queue);
                    let slots = queues::slots(queue);
                    writeln!(out, "   {name:20} {kind:5} {slots:13} {}", queues::state(queue))?;
                }
                for row in jobs {
                    header.take().map_or(Ok(()), |header| writeln!(out, "{header}"))?;
                    out.write_all(b"   ")?;
                    table.write(out, row)?;
                }
            }
        }
        Ok(())
    }

    fn write_xml(&self, out: &mut dyn Write, hosts: &[(&HostView, Contents)]) -> io::Result<()> {
        writeln!(out, "{DECLARATION}\n<qhost xmlns:xsd=\"{SCHEMAS}/qhost/qhost.xsd\">")?;
        for (host, contents) in hosts {
            writeln!(out, " <host name='{}'>", escaped(&host.name))?;
            for Column { name, .. } in self.columns() {
                let shown = if name == "arch" { "arch_string" } else { name };
                writeln!(out, "   <hostvalue name='{shown}'>{}</hostvalue>", escaped(load_value(host, name)))?;
            }
            for resource in &host.resources {
                let name = escaped(&resource.name);
                let dominance = show::dominance(resource);
                let value = escaped(show::value(resource.kind, &resource.value, Integers::WithDecimals));
                writeln!(out, "   <resourcevalue name='{name}' dominance='{dominance}'>{value}</resourcevalue>")?;
            }
            for (queue, jobs) in contents {
                if self.queues {
                    queue_xml(out, queue)?;
                }
                for row in jobs.iter() {
                    self.job_xml(out, row)?;
                }
            }
            writeln!(out, " </host>")?;
        }
        writeln!(out, "</qhost>")
    }

    fn job_xml(&self, out: &mut dyn Write, row: &Row) -> io::Result<()> {
        let (job, Some(slot)) = (&row.view.job, row.slot()) else { return Ok(()) };
        let id = job.id;
        let tasks = row.tasks().map(|tasks| tasks.to_string());
        let state = row.state();
        let started = row.time().seconds();
        writeln!(out, " <job name='{id}'>")?;
        writeln!(out, "   <jobvalue jobid='{id}' name='priority'>'{:.6}'</jobvalue>", row.view.priority)?;
        let values: [(&str, Option<&dyn Display>); 8] = [
            ("qinstance_name", Some(slot.instance)),
            ("job_name", Some(&job.spec.name)),
            ("job_owner", Some(&job.owner.user)),
            ("job_state", Some(&state)),
            ("start_time", Some(&started)),
            ("queue_name", (!self.queues).then_some(slot.instance as _)),
            ("pe_master", Some(&slot.role())),
            ("taskid", tasks.as_ref().map(|tasks| tasks as _)),
        ];
        for (name, value) in values.into_iter().filter_map(|(name, value)| Some((name, value?))) {
            writeln!(out, "   <jobvalue jobid='{id}' name='{name}'>{}</jobvalue>", escaped(value))?;
        }
        writeln!(out, " </job>")
    }
}

fn queue_xml(out: &mut dyn Write, queue: &QueueView) -> io::Result<()> {
    let name = escaped(&queue.instance.queue);
    let values: [(&str, &dyn Display); 5] = [
        ("qtype_string", &queues::kind(queue)),
        ("slots_used", &queue.used),
        ("slots", &queue.slots),
        ("slots_resv", &queue.reserved),
        ("state_string", &queues::state(queue)),
    ];
    writeln!(out, " <queue name='{name}'>")?;
    for (key, value) in values {
        writeln!(out, "   <queuevalue qname='{name}' name='{key}'>{value}</queuevalue>")?;
    }
    writeln!(out, " </queue>")
}

fn load_value(host: &HostView, name: &str) -> String {
    match host.load.iter().find(|load| load.name == name).map(|load| (load.kind, &load.value)) {
        Some((ValueType::Memory, Value::Number(bytes))) => show::size(bytes.to_f64(), 1),
        Some((ValueType::Double, Value::Number(load))) => format!("{:.2}", load.to_f64()),
        Some((kind, value)) => kind.show(value),
        None => match &host.facts {
            Some(facts) if name == "num_proc" => facts.processors.to_string(),
            _ => "-".into(),
        },
    }
}
