//! The `E` lines of the daily accounting files, as records.

use frontend::Dialect;
use model::accounting::{Ending, ExitStatus, Failure, LimitExceeded, Record, Rusage, Usage};
use model::config::{DEFAULT_DEPARTMENT, short_host_name};
use model::job::{Allocation, Part, ResourceSpec, StandardResource};
use model::{Amount, AttemptId, JobId, Name, QueueInstance, Timestamp};

use crate::Torque;
use crate::accounting::AccountingEntry;
use crate::ids::digits;
use crate::request::resources;

/// The end of the year 9999.
const LAST_SECOND: i64 = 253_402_207_200;

/// Of any line, so that a job which had not ended counts too.
pub fn highest_job(text: &str) -> JobId {
    text.lines().filter_map(|line| Some(AccountingEntry::parse(line).ok()?.job)).max().unwrap_or_default()
}

/// Nothing for a line that is not the end of a job that ran.
pub fn read_line(text: &str) -> Result<Option<Record>, String> {
    // Not every other type is about a job.
    if text.trim().is_empty() || text.split(';').nth(1).is_some_and(|kind| kind.len() == 1 && kind != "E") {
        return Ok(None);
    }
    let line = AccountingEntry::parse(text)?;
    let required = |key: &str| line.field(key).ok_or_else(|| format!("it has no {key}"));
    let time = |key: &str| {
        let text = required(key)?;
        let seconds = digits(text).filter(|&seconds| seconds <= LAST_SECOND);
        seconds.map(Timestamp::from_seconds).ok_or_else(|| format!("{key}={text} is not a time in seconds"))
    };
    let queue = Name::from(required("queue")?);
    let ended = time("end")?;
    let part = |(host, slots): (&str, u64)| Part {
        instance: QueueInstance { queue: queue.clone(), host: short_host_name(host) },
        slots: slots.min(u16::MAX.into()) as u32,
    };
    let allocation = Allocation { parts: line.processors()?.into_iter().map(part).collect(), ..Allocation::default() };
    if allocation.parts.is_empty() || line.field("start").is_none_or(|start| start == "0") {
        return Ok(None);
    }
    let usage = Usage {
        cpu_us: line.seconds("resources_used.cput")?.unwrap_or(0).saturating_mul(1_000_000),
        max_rss_bytes: line.bytes("resources_used.mem")?.unwrap_or(0),
        max_vmem_bytes: line.bytes("resources_used.vmem")?.unwrap_or(0),
        ..Usage::default()
    };
    let started = time("start")?.min(ended);
    let resources = resources(&line);
    let code = required("Exit_status")?;
    let code = code.parse().map_err(|_| format!("Exit_status={code} is not a number"))?;
    let (status, failure) = ending(code, &resources, &usage, (ended - started).seconds().unsigned_abs());
    let name = line.field("jobname").unwrap_or("STDIN");
    let name = line.member.and_then(|task| name.strip_suffix(&format!("-{task}"))).unwrap_or(name);
    let submit_host = line.field("owner").and_then(|owner| owner.rsplit_once('@')).map_or("", |(_, host)| host);
    Ok(Some(Record {
        step: AttemptId { job: line.job, task: line.member.unwrap_or(1), number: 0 }.main_step(),
        is_array: line.member.is_some(),
        is_final: true,
        name: name.into(),
        dialect: Torque.name(),
        user: required("user")?.into(),
        group: required("group")?.into(),
        account: line.field("account").map(Name::from),
        department: DEFAULT_DEPARTMENT.into(),
        requests: resources.requests().into_owned(),
        requested_queues: vec![queue.clone()],
        shape: resources.shape.clone(),
        submission: Some((short_host_name(submit_host), resources.into())),
        instance: allocation.master().clone(),
        allocation,
        submitted: time("ctime").or_else(|_| time("qtime"))?,
        started,
        ended,
        status,
        failure,
        usage,
        rusage: Rusage { max_rss_kib: usage.max_rss_bytes >> 10, ..Rusage::default() },
        ..Record::default()
    }))
}

/// A request that `qsub` would refuse today is left out. The job ran all the same.
fn resources(line: &AccountingEntry) -> ResourceSpec {
    let listed = line.fields.iter().filter_map(|(key, value)| Some((key.strip_prefix("Resource_List.")?, value)));
    let has_nodes = line.field("Resource_List.nodes").is_some();
    // A server's default of ncpus or procs stands beside the nodes that the job asked for.
    let asked =
        listed.filter(|(name, _)| resources::is_known(name) && !(has_nodes && ["ncpus", "procs"].contains(name)));
    asked.fold(ResourceSpec::default(), |resources, (name, value)| {
        let mut with_it = resources.clone();
        resources::apply(&mut with_it, &format!("{name}={value}")).map_or(resources, |_| with_it)
    })
}

/// The reverse of [`crate::jobs::exit_status`].
fn ending(code: i32, resources: &ResourceSpec, usage: &Usage, seconds: u64) -> Ending {
    let over = |limit: &str, standard: StandardResource, reached: u64| {
        let allowed = Amount::whole(resources.amount(standard).unwrap_or(reached));
        let limit = limit.into();
        let kind = standard.kind();
        let reached = Amount::whole(reached);
        let exceeded = LimitExceeded { limit, kind, allowed, reached, source: "Torque".into(), too_small: false };
        (Some(ExitStatus::Signal(9)), Some(Failure::Limit(exceeded.into())))
    };
    let why = format!("Torque gave it the exit status {code}");
    match code {
        256.. => (Some(ExitStatus::Signal(code - 256)), Some(Failure::Signalled)),
        0.. => (Some(ExitStatus::Code(code)), None),
        -10 => over("m_mem_free", StandardResource::Memory, usage.max_rss_bytes),
        -11 => over("h_rt", StandardResource::RunTime, seconds),
        -12 => over("h_cpu", StandardResource::Cpu, usage.cpu_us / 1_000_000),
        -9 => (None, Some(Failure::File(why))),
        -8 => (None, Some(Failure::Program(why))),
        -6..=-4 => (None, Some(Failure::Lost(why))),
        -3 | -13 => (None, Some(Failure::Host(why))),
        -2 => (None, Some(Failure::Directory(why))),
        _ => (None, Some(Failure::User(why))),
    }
}
