//! Resources: `-l` read into a demand, and a demand shown as `Resource_List`.

use std::collections::BTreeSet;

use model::instances::GPU;
use model::job::{Demand, HostPart, Measure, Shape};
use model::{Name, Setting, ValueType};

use super::{shape, write_down};
use crate::fault::{Code, Fault};
use crate::units;

/// The exit status for resources that exclude each other.
const CONFLICT: u8 = 4;

const AMOUNTS: [(&str, Measure); 8] = [
    ("cput", Measure::Cpu),
    ("file", Measure::FileSize),
    ("mem", Measure::Memory),
    ("pcput", Measure::SlotCpu),
    ("pmem", Measure::SlotMemory),
    ("pvmem", Measure::SlotVmem),
    ("vmem", Measure::Vmem),
    ("walltime", Measure::RunTime),
];
/// Written down beside the resources, since members of an array may differ in it.
pub const PRIORITY: &str = "Priority";
/// Each says how many processors a job has, so a job has one of them.
const SHAPES: [&str; 4] = ["nodes", "procs", "ncpus", "select"];
/// With [`SHAPES`], all that decides on the nodes.
const PLACING: [&str; 4] = ["gpus", "feature", "host", "place"];
const OTHERS: [&str; 7] = ["advres", "arch", "gres", "hostlist", "naccesspolicy", "opsys", "software"];
/// These choose among policies of Maui's that Gridmill does not have.
const KEPT_ONLY: [&str; 5] = ["flags", "nodeset", "other", "partition", "qos"];
const UNSUPPORTED: [&str; 5] = ["epilogue", "nice", "prologue", "signal", "size"];

pub fn amount_named(name: &str) -> Option<Measure> {
    AMOUNTS.iter().find(|(known, _)| *known == name).map(|(_, measure)| *measure)
}

pub fn name_of(measure: Measure) -> &'static str {
    let count = match measure {
        Measure::Hosts => "nodect",
        Measure::HostSlots => "ppn",
        _ => "procct",
    };
    AMOUNTS.iter().find(|(_, known)| *known == measure).map_or(count, |(name, _)| name)
}

pub fn is_known(name: &str) -> bool {
    known_names().any(|known| known == name)
}

fn known_names() -> impl Iterator<Item = &'static str> {
    let amounts = AMOUNTS.iter().map(|(name, _)| *name);
    amounts.chain(SHAPES).chain(PLACING).chain(OTHERS).chain(KEPT_ONLY).chain(UNSUPPORTED)
}

/// The value, and its text as Torque shows it back.
pub fn read_amount(measure: Measure, text: &str) -> Result<(u64, String), String> {
    match measure.kind() {
        ValueType::Time => units::time(text).map(|seconds| (seconds, units::show_time(seconds))),
        _ => units::size(text).map(|bytes| (bytes, units::normal_size(text))),
    }
}

pub fn show_amount(measure: Measure, value: u64) -> String {
    match measure.kind() {
        ValueType::Time => units::show_time(value),
        ValueType::Memory => units::show_size(value),
        _ => value.to_string(),
    }
}

/// Each entry of one `-l`, after the name by which a later one replaces it.
pub fn replaceable(list: &str) -> impl Iterator<Item = (&str, &str)> {
    list.split(',').map(str::trim).filter_map(|entry| match entry.split_once('=')?.0 {
        "gres" | "software" => None,
        name if SHAPES.contains(&name) => Some((SHAPES[0], entry)),
        name => Some((name, entry)),
    })
}

/// Takes in one `-l`. Returns warnings.
pub fn apply(demand: &mut Demand, list: &str) -> Result<Vec<String>, Fault> {
    let entries = list.split(',').map(str::trim).filter(|entry| !entry.is_empty());
    let entries: Vec<_> = entries.map(|entry| entry.split_once('=').unwrap_or((entry, ""))).collect();
    let is_given = |name| entries.iter().any(|(given, _)| *given == name);
    let has = |name| is_given(name) || Setting::find(&demand.written, name).is_some();
    let clashes = [("procs", is_given("nodes") && is_given("procs")), ("ncpus", has("nodes") && has("ncpus"))];
    if let Some((other, _)) = clashes.into_iter().find(|(_, clashes)| *clashes) {
        return Err(Fault::new(CONFLICT, format_args!("nodes and {other} cannot be requested together; keep one")));
    }
    let mut warnings = Vec::new();
    for (name, value) in entries.iter().map(|(name, value)| (name.trim(), value.trim())) {
        if !is_known(name) {
            let hint = model::nearest(name, known_names()).map(|meant| format!("; did you mean {meant}?"));
            return Err(
                Code::UNKNOWN_RESOURCE.because(format_args!("\"{name}\" is no resource{}", hint.unwrap_or_default()))
            );
        }
        let bad = |problem| Code::BAD_VALUE.about(format_args!("Resource_List.{name}: {problem}"));
        apply_one(demand, name, value).map_err(bad)?;
        warnings.extend(KEPT_ONLY.contains(&name).then(|| format!("-l {name} is kept, but has no effect in Gridmill")));
        if name == "nodes"
            && let Some(mode) = shape::gpu_mode(value)
        {
            warnings.push(format!(
                "the GPU mode {mode} has no effect: the job has its GPUs to itself, in the mode that they are in"
            ));
        }
    }
    warnings.extend(said_in_two_ways(demand, is_given));
    Ok(warnings)
}

/// A resource that stands both by itself and within the shape, if this `-l` gave either.
fn said_in_two_ways(demand: &Demand, is_given: impl Fn(&'static str) -> bool) -> Vec<String> {
    let mut warnings = Vec::new();
    for (name, shape, key) in [("gpus", "nodes", "gpus="), ("gpus", "select", "ngpus="), ("mem", "select", "mem=")] {
        let is_in_shape = Setting::find(&demand.written, shape).is_some_and(|text| text.contains(key));
        if is_in_shape && Setting::find(&demand.written, name).is_some() && (is_given(name) || is_given(shape)) {
            warnings.push(format!("{name} is given both by itself and within {shape}; keep one"));
        }
    }
    warnings
}

fn apply_one(demand: &mut Demand, name: &str, value: &str) -> Result<(), String> {
    if value.is_empty() {
        return Err(format!("it has no value; write {name}=VALUE"));
    } else if let Some(measure) = amount_named(name) {
        let (amount, text) = read_amount(measure, value)?;
        // To Torque, a limit of 0 is none.
        if amount > 0 {
            demand.set_measure(measure, amount);
        } else {
            demand.clear_measure(measure);
        }
        // Only a size has more than one spelling. To keep no other lets equal requests be one class.
        if measure.kind() == ValueType::Memory {
            write_down(&mut demand.written, name, &text);
        }
        return Ok(());
    }
    if SHAPES.contains(&name) {
        demand.written.retain(|setting| !SHAPES.contains(&setting.name.as_str()));
    }
    // These add up, and `place` reads them again.
    let earlier = Setting::find(&demand.written, name).filter(|_| matches!(name, "gres" | "software")).cloned();
    let is_kept = |entry: &&str| generic(entry).all(|(old, _)| generic(value).all(|(new, _)| new != old));
    let entries: Vec<&str> = earlier.iter().flat_map(|list| list.split('%')).filter(is_kept).chain([value]).collect();
    write_down(&mut demand.written, name, &entries.join("%"));
    match (name, value.to_ascii_lowercase().as_str()) {
        _ if SHAPES.contains(&name) || PLACING.contains(&name) => place(demand)?,
        _ if UNSUPPORTED.contains(&name) => return Err("it is not supported".into()),
        ("arch", "x86_64") => demand.request("arch", "lx-amd64"),
        ("arch", "aarch64") => demand.request("arch", "lx-arm64"),
        ("arch", _) => demand.request("arch", value),
        ("opsys", other) if other != "linux" => return Err("every node runs linux".into()),
        ("hostlist", _) => demand.request("hostname", value.replace(['+', ':'], "|")),
        ("naccesspolicy", "shared") => demand.whole_hosts = false,
        ("naccesspolicy", "singlejob") => demand.whole_hosts = true,
        ("naccesspolicy", _) => return Err(format!("\"{value}\" is not supported; write shared or singlejob")),
        ("gres" | "software", _) => {
            for (resource, count) in generic(value) {
                demand.request(resource, shape::count(resource, count)?);
            }
        }
        _ => {}
    }
    Ok(())
}

/// `name[:count][%...]`
fn generic(list: &str) -> impl Iterator<Item = (&str, &str)> {
    list.split('%').map(|entry| entry.split_once([':', '+']).unwrap_or((entry, "1")))
}

/// Works out the shape, the properties and the GPUs anew, from all that has been written of them.
fn place(demand: &mut Demand) -> Result<(), String> {
    let written = demand.written.clone();
    let given = |name| Setting::find(&written, name).map(Name::as_str);
    let plain = |hosts, slots| vec![HostPart { hosts, slots, ..HostPart::default() }];
    let arrangement: Vec<&str> = given("place").into_iter().flat_map(|text| text.split(':')).collect();
    if let Some(word) = arrangement.iter().find(|word| !["free", "scatter", "excl", "shared"].contains(word)) {
        return Err(format!("\"{word}\" is not supported; write free, scatter, excl or shared"));
    }
    demand.whole_hosts |= arrangement.contains(&"excl");
    let (parts, may_share) = match SHAPES.into_iter().find_map(|name| Some((name, given(name)?))) {
        Some(("nodes", text)) => (shape::nodes(text)?, false),
        Some(("procs", text)) => (plain(shape::count("procs", text)?, 1), true),
        Some(("ncpus", text)) => (plain(1, shape::count("ncpus", text)?), false),
        Some((_, text)) => {
            let (parts, memory) = shape::select(text)?;
            if memory > 0 {
                demand.set_measure(Measure::Memory, memory);
            }
            (parts, !arrangement.contains(&"scatter"))
        }
        None => (Vec::new(), false),
    };
    let features = ["feature", "host"].into_iter().filter_map(given).flat_map(|list| list.split([':', '&']));
    demand.properties = features.map(shape::property).collect::<Result<_, _>>()?;
    demand.hard.retain(|request| request.name != "slots" && request.name != GPU);
    let as_generic =
        ["gres", "software"].into_iter().filter_map(given).flat_map(generic).find(|(name, _)| *name == GPU);
    if let Some(gpus) = given("gpus").filter(|&gpus| gpus != "0").or(as_generic.map(|(_, count)| count)) {
        demand.request(GPU, shape::count("gpus", gpus)?);
    }
    match &parts[..] {
        [] => demand.shape = Shape::Serial,
        [only] if may_share && only.hosts > 1 && parts == plain(only.hosts, only.slots) => {
            demand.shape = Shape::Chunks { count: only.hosts, slots: only.slots }
        }
        _ => demand.lay_out(parts),
    }
    Ok(())
}

/// A limit that the first has and the second lacks.
pub fn dropped(old: &Demand, new: &Demand) -> Option<&'static str> {
    AMOUNTS.iter().find(|(_, it)| old.measure(*it).is_some() && new.measure(*it).is_none()).map(|(name, _)| *name)
}

/// The names of the resources in which two demands differ.
pub fn changed(old: &Demand, new: &Demand) -> BTreeSet<String> {
    let [old, new] = [old, new].map(|demand| BTreeSet::from_iter(list(demand)));
    old.symmetric_difference(&new).map(|(name, _)| name.clone()).filter(|name| name != "nodect").collect()
}

/// `Resource_List`, by name. It is also made for a job that was given its sizes by a queue, or by Grid Engine.
pub fn list(demand: &Demand) -> Vec<(String, String)> {
    let written = |name: &str| Setting::find(&demand.written, name);
    let amounts = AMOUNTS.iter().filter_map(|&(name, measure)| {
        let value = demand.measure(measure)?;
        let typed = written(name).filter(|text| units::size(text) == Ok(value));
        Some((name.into(), typed.map_or_else(|| show_amount(measure, value), Name::to_string)))
    });
    let others =
        demand.written.iter().filter(|setting| amount_named(&setting.name).is_none() && setting.name != PRIORITY);
    let mut list: Vec<(String, String)> =
        amounts.chain(others.map(|it| (it.name.to_string(), it.value.to_string()))).collect();
    let slots = demand.slot_bounds().min;
    let derived = match &demand.shape {
        _ if SHAPES.into_iter().any(|name| written(name).is_some()) => None,
        Shape::Serial if Setting::find(&demand.hard, "slots").is_none() => None,
        Shape::Serial => {
            let requests = demand.hard.iter().filter(|_| written("gpus").is_none()).cloned().collect();
            let is_listed = written("feature").or(written("host")).is_some();
            let properties = if is_listed { Vec::new() } else { demand.properties.clone() };
            Some(("nodes", shape::show(&[HostPart { hosts: 1, slots, properties, requests }])))
        }
        Shape::Hosts(parts) => Some(("nodes", shape::show(parts))),
        Shape::Parallel { .. } | Shape::Chunks { .. } => Some(("procs", slots.to_string())),
    };
    list.extend(derived.map(|(name, value)| (name.into(), value)));
    let hosts = demand.measure(Measure::Hosts).filter(|_| list.iter().any(|(name, _)| name == "nodes"));
    list.extend(hosts.map(|hosts| ("nodect".into(), hosts.to_string())));
    list.sort();
    list
}
