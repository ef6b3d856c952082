//! `nodes=` and PBS Pro's `select=`.

use model::NameValue;
use model::job::HostPart;
use model::units::GPU;

use crate::ids::digits;
use crate::units;

/// A job's GPUs are its own, and their compute mode is left as it is, whichever of these it names.
const GPU_MODES: [&str; 5] = ["shared", "default", "exclusive_process", "exclusive_thread", "exclusive"];

pub fn count(name: &str, text: &str) -> Result<u32, String> {
    digits(text).filter(|&count| count > 0).ok_or_else(|| format!("{name}={text} is not a count of 1 or more"))
}

fn want_gpus(part: &mut HostPart, text: &str) -> Result<(), String> {
    if text != "0" {
        part.requests = vec![NameValue::new(GPU, count("gpus", text)?.to_string())];
    }
    Ok(())
}

/// A mode in the value of `nodes` that asks for more than Gridmill does.
pub fn gpu_mode(text: &str) -> Option<&str> {
    let mut words = text.split('+').filter(|part| part.contains("gpus=")).flat_map(|part| part.split(':'));
    words.find(|&word| word != "default" && GPU_MODES.contains(&word))
}

/// Of two different values for one key in a part, neither is more likely meant.
fn refuse_contradiction(part: &str) -> Result<(), String> {
    let mut seen = std::collections::HashMap::new();
    for (key, value) in part.split(':').filter_map(|word| word.split_once('=')) {
        if let Some(other) = seen.insert(key, value).filter(|&other| other != value) {
            return Err(format!("{key}={value} contradicts {key}={other}; keep one"));
        }
    }
    Ok(())
}

/// `2:ppn=8:gpus=1:ib+n01`
pub fn nodes(text: &str) -> Result<Vec<HostPart>, String> {
    let read_part = |text: &str| {
        refuse_contradiction(text)?;
        let mut part = HostPart { hosts: 1, slots: 1, ..HostPart::default() };
        for (at, word) in text.split(':').enumerate() {
            match word.split_once('=') {
                Some(("ppn", value)) => part.slots = count("ppn", value)?,
                Some(("gpus", value)) => want_gpus(&mut part, value)?,
                Some((name, _)) => {
                    return Err(format!("\"{name}\" is not ppn or gpus; a comma goes before another resource"));
                }
                None if at == 0 && digits::<u128>(word).is_some() => part.hosts = count("nodes", word)?,
                None if GPU_MODES.contains(&word) && !part.requests.is_empty() => {}
                None => part.properties.push(property(word)?),
            }
        }
        Ok(part)
    };
    text.split('+').map(read_part).collect()
}

pub fn property(word: &str) -> Result<model::Name, String> {
    let is_plain = word.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
    if is_plain && word.starts_with(char::is_alphanumeric) {
        Ok(word.into())
    } else {
        Err(format!("\"{word}\" is not a count, a node or a property"))
    }
}

/// `2:ncpus=8:mem=4gb`. Also gives the memory of all the chunks together.
pub fn select(text: &str) -> Result<(Vec<HostPart>, u64), String> {
    let mut parts = Vec::new();
    let mut memory = 0u64;
    for chunk in text.split('+') {
        refuse_contradiction(chunk)?;
        let mut part = HostPart { hosts: 1, ..HostPart::default() };
        let mut processes = None;
        for (at, word) in chunk.split(':').enumerate() {
            match word.split_once('=') {
                None if at == 0 => part.hosts = count("select", word)?,
                Some(("ncpus", value)) => part.slots = count("ncpus", value)?,
                Some(("mpiprocs", value)) => processes = Some(count("mpiprocs", value)?),
                Some(("ngpus", value)) => want_gpus(&mut part, value)?,
                Some(("mem", value)) => {
                    memory = memory.saturating_add(units::size(value)?.saturating_mul(part.hosts.into()))
                }
                Some(("host" | "vnode", name)) => part.properties.push(property(name)?),
                _ => {
                    return Err(format!(
                        "\"{word}\" is not supported; a chunk has ncpus, mpiprocs, mem, ngpus and host"
                    ));
                }
            }
        }
        part.slots = if part.slots == 0 { processes.unwrap_or(1) } else { part.slots };
        if processes.is_some_and(|processes| processes != part.slots) {
            return Err("mpiprocs other than ncpus is not supported: $PBS_NODEFILE has a line for each processor, \
                so give mpirun the count of processes"
                .into());
        }
        parts.push(part);
    }
    Ok((parts, memory))
}

pub fn show(parts: &[HostPart]) -> String {
    let show_part = |part: &HostPart| {
        let slots = (part.slots > 1).then(|| format!(":ppn={}", part.slots));
        let gpus = NameValue::find(&part.requests, GPU).map(|count| format!(":gpus={count}"));
        let properties = part.properties.iter().map(|property| format!(":{property}"));
        [part.hosts.to_string()].into_iter().chain(slots).chain(gpus).chain(properties).collect::<String>()
    };
    parts.iter().map(show_part).collect::<Vec<_>>().join("+")
}
