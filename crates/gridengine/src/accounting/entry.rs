//! One line of an accounting file. `qacct` reads the master's records as such lines too, so both print alike.

use std::fmt::{self, Display};
use std::str::FromStr;

use client::json;
use model::accounting::{ExitStatus, Failure, Procedure, Record};
use model::job::Shape;
use model::{Name, Setting, TaskRange, Timestamp};

use crate::report::{joined, notation, shown};
use crate::status::DEFAULT_ACCOUNT;

pub const NONE: &str = "NONE";
pub const GIGABYTE: f64 = (1u64 << 30) as f64;

/// Before advance reservations, a line ended after `maxvmem`.
const FEWEST_FIELDS: usize = 43;
/// No time in seconds reaches this before the year 5000, and every time in milliseconds has since 1973.
const LEAST_MILLISECONDS: i64 = 100_000_000_000;

/// The fields of getrusage(2) after the times, in the file's order.
pub const RUSAGE: [&str; 15] = [
    "ru_maxrss",
    "ru_ixrss",
    "ru_ismrss",
    "ru_idrss",
    "ru_isrss",
    "ru_minflt",
    "ru_majflt",
    "ru_nswap",
    "ru_inblock",
    "ru_oublock",
    "ru_msgsnd",
    "ru_msgrcv",
    "ru_nsignals",
    "ru_nvcsw",
    "ru_nivcsw",
];

/// Times are in seconds since the epoch, and 0 where there is none.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Entry {
    pub queue: Name,
    pub host: Name,
    pub group: Name,
    pub owner: Name,
    pub name: Name,
    pub job: u64,
    pub account: Name,
    pub priority: i32,
    pub submitted: i64,
    pub started: i64,
    pub ended: i64,
    pub failed: u32,
    pub exit_status: i32,
    pub wallclock: f64,
    pub user_time: f64,
    pub system_time: f64,
    /// See [`RUSAGE`]. The first is in KiB.
    pub rusage: [f64; RUSAGE.len()],
    pub project: Name,
    pub department: Name,
    pub pe: Name,
    pub slots: u32,
    /// 0 outside an array.
    pub task: u32,
    pub cpu: f64,
    /// Gigabyte-seconds.
    pub mem: f64,
    /// Gigabytes.
    pub io: f64,
    pub category: String,
    pub io_wait: f64,
    /// [`NONE`] for the job's own script.
    pub step: Name,
    pub max_vmem: f64,
    pub reservation: u64,
    pub reservation_submitted: i64,
}

/// The `failed` code of sge_status(5).
fn failed(record: &Record) -> u32 {
    match &record.failure {
        None if matches!(record.status, Some(ExitStatus::Signal(_))) => 100,
        None => 0,
        Some(Failure::User(_) | Failure::Host(_)) => 1,
        Some(Failure::Procedure { status: ExitStatus::Code(99), .. }) if !record.is_final => 25,
        Some(Failure::Procedure { status: ExitStatus::Code(100), .. }) if !record.is_final => 30,
        Some(Failure::Procedure { which: Procedure::Prolog, .. }) => 8,
        Some(Failure::Procedure { which: Procedure::PeStart, .. }) => 10,
        Some(Failure::Procedure { which: Procedure::PeStop, .. }) => 13,
        Some(Failure::Procedure { which: Procedure::Epilog, .. }) => 15,
        Some(Failure::Lost(_)) => 19,
        Some(Failure::Migrated) => 24,
        Some(Failure::Requeued) => 25,
        Some(Failure::File(_)) => 26,
        Some(Failure::Program(_)) => 27,
        Some(Failure::Directory(_)) => 28,
        Some(Failure::ApplicationError) => 30,
        Some(Failure::Limit(_)) => 37,
        // It caught the signal, and ended on its own terms.
        Some(Failure::Deleted { .. }) if matches!(record.status, Some(ExitStatus::Code(..128))) => 0,
        Some(Failure::Deleted { .. } | Failure::Signalled) => 100,
    }
}

/// Grid Engine's words for a `failed` code, which tools match.
pub fn failure_text(code: u32) -> &'static str {
    match code {
        1 => "assumedly before job",
        3 => "before writing config",
        4 => "before writing PID",
        6 => "setting processor set",
        7 => "before prolog",
        8 => "in prolog",
        9 => "before pestart",
        10 => "in pestart",
        11 => "before job",
        12 => "before pestop",
        13 => "in pestop",
        14 => "before epilog",
        15 => "in epilog",
        16 => "releasing processor set",
        17 => "through signal",
        18 => "shepherd returned error",
        19 => "before writing exit_status",
        20 => "found unexpected error file",
        21 => "in recognizing job",
        24 => "migrating",
        25 => "rescheduling",
        26 => "opening input/output file",
        27 => "searching requested shell",
        28 => "changing into working directory",
        29 => "AFS setup",
        30 => "application error returned",
        36 => "checking configured daemons",
        37 => "qmaster enforced h_rt, h_cpu, or h_vmem limit",
        38 => "adding supplementary group",
        100 => "assumedly after job",
        _ => "invalid execution state",
    }
}

/// The flags that decided where the job could run, with its resources by name.
fn category(record: &Record) -> String {
    let mut requests: Vec<&Setting> = record.requests.iter().collect();
    requests.sort();
    let mut flags = Vec::new();
    if !record.requested_queues.is_empty() {
        flags.push(format!("-q {}", joined(&record.requested_queues, ",")));
    }
    if !requests.is_empty() {
        flags.push(format!("-l {}", joined(&requests, ",")));
    }
    if let Shape::Parallel { pe, slots } = &record.shape {
        flags.push(format!("-pe {pe} {}", notation::slot_ranges(slots)));
    }
    flags.extend(record.reservation.map(|(reservation, _)| format!("-ar {reservation}")));
    if flags.is_empty() { NONE.into() } else { flags.join(" ") }
}

impl From<&Record> for Entry {
    fn from(record: &Record) -> Self {
        let (usage, rusage, attempt) = (&record.usage, &record.rusage, record.step.attempt);
        let seconds = |microseconds: u64| microseconds as f64 / 1e6;
        let or_none = |name: &Option<Name>| name.clone().unwrap_or(Name::new_static(NONE));
        let never_ran = record.status.is_none() && !matches!(record.failure, Some(Failure::Lost(_)));
        let (started, ended) = if never_ran { (0, 0) } else { (record.started.seconds(), record.ended.seconds()) };
        let counts = RUSAGE.map(|field| match field {
            "ru_maxrss" => rusage.max_rss_kib,
            "ru_minflt" => rusage.minor_faults,
            "ru_majflt" => rusage.major_faults,
            "ru_inblock" => rusage.blocks_in,
            "ru_oublock" => rusage.blocks_out,
            "ru_nvcsw" => rusage.voluntary_switches,
            "ru_nivcsw" => rusage.involuntary_switches,
            _ => 0,
        });
        let step = (!record.step.is_main()).then(|| format!("{}.{}", record.step.step, record.instance.host).into());
        Self {
            queue: record.instance.queue.clone(),
            host: record.instance.host.clone(),
            group: record.group.clone(),
            owner: record.user.clone(),
            name: record.name.clone(),
            job: attempt.job.0,
            account: record.account.clone().unwrap_or(Name::new_static(DEFAULT_ACCOUNT)),
            priority: record.priority,
            submitted: record.submitted.seconds(),
            started,
            ended,
            failed: failed(record),
            exit_status: record.status.map_or(0, ExitStatus::shell_code),
            wallclock: (ended - started).max(0) as f64,
            user_time: seconds(rusage.user_us),
            system_time: seconds(rusage.system_us),
            rusage: counts.map(|count| count as f64),
            project: or_none(&record.project),
            department: record.department.clone(),
            pe: or_none(&record.allocation.pe),
            slots: record.allocation.slots(),
            task: if record.is_array { attempt.task } else { 0 },
            cpu: seconds(usage.cpu_us),
            mem: usage.mem_kib_seconds as f64 * 1024.0 / GIGABYTE,
            io: usage.io_bytes as f64 / GIGABYTE,
            category: category(record),
            io_wait: seconds(usage.io_wait_us),
            step: or_none(&step),
            max_vmem: usage.max_vmem_bytes as f64,
            reservation: record.reservation.map_or(0, |(reservation, _)| reservation.0),
            reservation_submitted: record.reservation.map_or(0, |(_, submitted)| submitted.seconds()),
        }
    }
}

/// The format has no escapes, so whatever could end a field or a line becomes `_`.
fn field(text: &str) -> impl Display {
    let breaks = |c: char| c == ':' || c.is_control() || matches!(c, '\u{2028}' | '\u{2029}');
    joined(text.split(breaks), "_")
}

impl Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let real = |number: f64| shown(move |f| write!(f, "{number:.6}"));
        let counts = RUSAGE.iter().zip(self.rusage).map(|(&name, count)| {
            shown(move |f| write!(f, "{count:.*}", if matches!(name, "ru_maxrss" | "ru_inblock") { 6 } else { 0 }))
        });
        let fields: [&dyn Display; 31] = [
            &field(&self.queue),
            &field(&self.host),
            &field(&self.group),
            &field(&self.owner),
            &field(&self.name),
            &self.job,
            &field(&self.account),
            &self.priority,
            &self.submitted,
            &self.started,
            &self.ended,
            &self.failed,
            &self.exit_status,
            &self.wallclock,
            &real(self.user_time),
            &real(self.system_time),
            &joined(counts, ":"),
            &field(&self.project),
            &field(&self.department),
            &field(&self.pe),
            &self.slots,
            &self.task,
            &real(self.cpu),
            &real(self.mem),
            &real(self.io),
            &field(&self.category),
            &real(self.io_wait),
            &field(&self.step),
            &real(self.max_vmem),
            &self.reservation,
            &self.reservation_submitted,
        ];
        joined(fields, ":").fmt(f)
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadLine {
    #[error("it has {0} fields, not at least {FEWEST_FIELDS}")]
    TooShort(usize),
    #[error("field {field} is \"{text}\", not a number")]
    NotANumber { field: usize, text: String },
}

/// A line's fields, counted from 1 as accounting(5) counts them. Those that an old line lacks are 0.
struct Fields<'a>(Vec<&'a str>);

impl Fields<'_> {
    fn text(&self, field: usize) -> Name {
        self.0[field - 1].into()
    }

    fn number<T: FromStr>(&self, field: usize) -> Result<T, BadLine> {
        let text = self.0.get(field - 1).map_or("0", |text| text.trim());
        text.parse().map_err(|_| BadLine::NotANumber { field, text: text.into() })
    }

    fn time(&self, field: usize) -> Result<i64, BadLine> {
        self.number(field).map(|time: i64| if time >= LEAST_MILLISECONDS { time / 1000 } else { time })
    }
}

/// Later Grid Engines add fields at the end, and give times in milliseconds.
impl FromStr for Entry {
    type Err = BadLine;

    fn from_str(line: &str) -> Result<Self, BadLine> {
        let fields = Fields(line.split(':').collect());
        if fields.0.len() < FEWEST_FIELDS {
            return Err(BadLine::TooShort(fields.0.len()));
        }
        let mut rusage = [0.0; RUSAGE.len()];
        for (index, count) in rusage.iter_mut().enumerate() {
            *count = fields.number(17 + index)?;
        }
        Ok(Self {
            queue: fields.text(1),
            host: fields.text(2),
            group: fields.text(3),
            owner: fields.text(4),
            name: fields.text(5),
            job: fields.number(6)?,
            account: fields.text(7),
            priority: fields.number(8)?,
            submitted: fields.time(9)?,
            started: fields.time(10)?,
            ended: fields.time(11)?,
            failed: fields.number(12)?,
            exit_status: fields.number(13)?,
            wallclock: fields.number(14)?,
            user_time: fields.number(15)?,
            system_time: fields.number(16)?,
            rusage,
            project: fields.text(32),
            department: fields.text(33),
            pe: fields.text(34),
            slots: fields.number(35)?,
            task: fields.number(36)?,
            cpu: fields.number(37)?,
            mem: fields.number(38)?,
            io: fields.number(39)?,
            category: fields.0[39].into(),
            io_wait: fields.number(41)?,
            step: fields.text(42),
            max_vmem: fields.number(43)?,
            reservation: fields.number(44)?,
            reservation_submitted: fields.time(45)?,
        })
    }
}

impl Entry {
    /// The operand of a flag in the category.
    fn requested(&self, flag: &str) -> impl Iterator<Item = &str> {
        let mut hard = self.category.split(' ').take_while(|word| *word != "-soft");
        hard.find(|word| *word == flag).and_then(|_| hard.next()).into_iter().flat_map(|list| list.split(','))
    }

    /// What the job asked for, with the slots that it got. Nothing for a step, or for a job that never ran.
    pub fn demand(&self) -> Option<model::job::Demand> {
        use model::job::{Demand, Shape, SlotRange};
        let given = |name: &Name| Some(name.clone()).filter(|name| name != NONE);
        let slots = vec![SlotRange { min: self.slots, max: self.slots }];
        let request = |text: &str| text.split_once('=').map(|(name, value)| model::Setting::new(name, value));
        (self.started > 0 && self.slots > 0 && self.step == NONE).then(|| Demand {
            hard: self.requested("-l").filter_map(request).collect(),
            hard_queues: self.requested("-q").map(Name::from).collect(),
            shape: given(&self.pe).map_or(Shape::Serial, |pe| Shape::Parallel { pe, slots }),
            project: given(&self.project),
            ..Demand::default()
        })
    }

    fn outcome(&self) -> json::Outcome {
        let signal = (self.failed != 0 && self.exit_status > 128).then(|| self.exit_status - 128);
        json::Outcome {
            success: self.failed == 0 && self.exit_status == 0,
            exit_status: (self.started != 0).then_some(self.exit_status),
            signal,
            cause: match self.failed {
                0 => json::Cause::Exit,
                17 | 100 => json::Cause::Signal,
                18..=21 => json::Cause::Lost,
                24 | 25 => json::Cause::Requeued,
                37 => json::Cause::Limit,
                _ => json::Cause::Error,
            },
            message: (self.failed != 0).then(|| failure_text(self.failed).into()),
            deleted_by: None,
            limit: None,
        }
    }
}

/// As much as a line of a file can say.
impl From<&Entry> for json::Job {
    fn from(entry: &Entry) -> Self {
        let unless = |name: &Name, absent: &str| (name != absent).then(|| name.clone());
        let time = |seconds: i64| (seconds != 0).then(|| json::Time(Timestamp::from_seconds(seconds)));
        let resources = entry.requested("-l").filter_map(|request| request.split_once('='));
        Self {
            id: entry.job,
            tasks: (entry.task != 0).then(|| vec![TaskRange::single(entry.task).into()]),
            name: entry.name.clone(),
            owner: entry.owner.clone(),
            group: entry.group.clone(),
            project: unless(&entry.project, NONE),
            account: unless(&entry.account, DEFAULT_ACCOUNT),
            state: json::State::Finished,
            posix_priority: entry.priority,
            submitted: time(entry.submitted),
            started: time(entry.started),
            ended: time(entry.ended),
            requests: json::Requests {
                resources: resources.map(|(name, value)| (name.into(), value.into())).collect(),
                queues: entry.requested("-q").map(Name::from).collect(),
                pe: entry.requested("-pe").next().map(Name::from),
            },
            slots: entry.slots,
            pe: unless(&entry.pe, NONE),
            placement: vec![json::Placement {
                processors: Vec::new(),
                instances: Default::default(),
                queue: entry.queue.clone(),
                host: entry.host.clone(),
                slots: entry.slots,
            }],
            step: unless(&entry.step, NONE),
            usage: Some(json::Usage {
                wallclock_s: entry.wallclock,
                cpu_s: entry.cpu,
                memory_gib_s: entry.mem,
                io_bytes: (entry.io * GIGABYTE) as u64,
                io_wait_s: entry.io_wait,
                max_vmem_bytes: entry.max_vmem as u64,
                max_rss_bytes: (entry.rusage[0] * 1024.0) as u64,
            }),
            outcome: Some(entry.outcome()),
            ..Self::default()
        }
    }
}
