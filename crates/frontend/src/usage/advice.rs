//! What to ask for next time: the most that any task needed, with some room, as a figure that a person would type.

use model::config::{Config, Consumable};
use model::job::{DialectName, ResourceSpec, Shape};
use model::{NameValue, Span, ValueType};

use crate::json::{Advice, Asked, TaskUsage};
use crate::text::{count, size};

/// One of the two things that are called memory.
struct Memory {
    noun: &'static str,
    /// The requests that speak of it. The first is advised to a job that has none.
    requests: &'static [&'static str],
    torque_request: &'static str,
    peak: fn(&TaskUsage) -> u64,
    /// No less is advised for a host.
    least: u64,
}

const RESIDENT: Memory = Memory {
    noun: "memory",
    requests: &["m_mem_free", "h_rss", "s_rss", "mem_free"],
    torque_request: "mem",
    peak: |task| task.needs.rss_bytes,
    least: LEAST_MEMORY,
};
const VIRTUAL: Memory = Memory {
    noun: "memory or address space",
    requests: &["h_vmem", "s_vmem", "virtual_free"],
    torque_request: "vmem",
    peak: |task| task.needs.vmem_bytes,
    // What an interpreter maps, for a job that was over before a sample saw it.
    least: 64 << 20,
};
const RUN_TIME: [&str; 2] = ["h_rt", "s_rt"];

const HEADROOM: f64 = 1.25;
/// A task that was killed at a limit has not shown how much it needs.
const AFTER_A_KILL: f64 = 2.0;
/// Less time than this says little of how many cores a task can keep busy.
const TELLING_S: f64 = 10.0;
const LEAST_MEMORY: u64 = 16 << 20;

/// What a job asked for.
pub struct Wishes<'a> {
    pub config: &'a Config,
    pub resources: &'a ResourceSpec,
    pub dialect: DialectName,
}

impl Wishes<'_> {
    /// The first of these that the job asks for or gets by default, and how much of it.
    fn request(&self, names: &[&'static str], kind: ValueType) -> Option<(&'static str, u64)> {
        names.iter().find_map(|&name| {
            let amount = match NameValue::find(&self.resources.requests(), name) {
                Some(text) => kind.parse_amount(text).ok()?,
                None => self.config.complex(name).filter(|it| it.is_consumable())?.default_request()?,
            };
            (!amount.is_infinite()).then(|| (name, amount.to_u64()))
        })
    }

    /// How many times a task with these slots gets a request.
    fn times(&self, name: &str, slots: u32) -> u64 {
        if self.is_per_slot(name) { slots.max(1).into() } else { 1 }
    }

    fn is_per_slot(&self, name: &str) -> bool {
        let per = self.config.complex(name).map_or(Consumable::No, |complex| complex.consumable);
        matches!(per, Consumable::No | Consumable::PerSlot)
    }

    pub fn asked(&self, slots: u32) -> Asked {
        let memory = |names| {
            self.request(names, ValueType::Memory).map(|(name, each)| each.saturating_mul(self.times(name, slots)))
        };
        let wallclock_s = self.request(&RUN_TIME, ValueType::Time).map(|(_, seconds)| seconds);
        Asked { rss_bytes: memory(RESIDENT.requests), vmem_bytes: memory(VIRTUAL.requests), wallclock_s }
    }

    pub fn advice(&self, tasks: &[TaskUsage]) -> Vec<Advice> {
        let Some(had) = tasks.iter().map(|task| task.slots).max() else { return Vec::new() };
        // How slots should be spread over hosts cannot be told from the figures.
        let spans_hosts = tasks.iter().any(|task| task.spans_hosts);
        let (slots, about_slots) = if spans_hosts { None } else { self.slots(tasks, had) }.unzip();
        let slots = slots.unwrap_or(had);
        let asks_for = |memory: &Memory| self.request(memory.requests, ValueType::Memory).is_some();
        let kinds: &[Memory] = match (asks_for(&RESIDENT), asks_for(&VIRTUAL)) {
            (true, true) => &[RESIDENT, VIRTUAL],
            (false, true) => &[VIRTUAL],
            (_, false) => &[RESIDENT],
        };
        let about_memory = kinds.iter().filter_map(|memory| self.memory(tasks, memory, slots));
        about_slots.into_iter().chain(about_memory).chain(self.run_time(tasks)).collect()
    }

    /// Only where the slots are far from the cores that were kept busy.
    fn slots(&self, tasks: &[TaskUsage], had: u32) -> Option<(u32, Advice)> {
        let telling = tasks.iter().map(|task| &task.usage).filter(|usage| usage.wallclock_s >= TELLING_S);
        let cores = telling.map(|usage| usage.cpu_s / usage.wallclock_s).max_by(f64::total_cmp)?;
        let slots = ((cores - 0.1).ceil() as u32).max(1);
        let option = match &self.resources.shape {
            _ if self.dialect == DialectName::TORQUE => format!("-l nodes=1:ppn={slots}"),
            Shape::Parallel { pe, .. } => format!("-pe {pe} {slots}"),
            Shape::Serial | Shape::Hosts(_) | Shape::Chunks { .. } => format!("-l slots={slots}"),
        };
        let reason = format!("it kept {cores:.2} cores busy on average, and had {}", count(had, "slot"));
        let advice = Advice {
            resource: "slots".into(),
            asked: Some(had.to_string()),
            suggested: slots.to_string(),
            option,
            reason,
        };
        (slots <= had / 2 || cores >= f64::from(had) * 1.5).then_some((slots, advice))
    }

    fn memory(&self, tasks: &[TaskUsage], memory: &Memory, slots: u32) -> Option<Advice> {
        let &Memory { noun, requests: names, .. } = memory;
        let request = self.request(names, ValueType::Memory);
        let name = request.map_or(names[0], |(name, _)| name);
        let spans_hosts = tasks.iter().any(|task| task.spans_hosts);
        if spans_hosts && !self.is_per_slot(name) {
            return None;
        }
        // Tasks that span hosts may each have another number of slots beside their script.
        let scaled = |task: &TaskUsage, bytes: u64| {
            if spans_hosts { bytes.saturating_mul(slots.into()) / u64::from(task.slots.max(1)) } else { bytes }
        };
        let peak = tasks.iter().map(|task| scaled(task, (memory.peak)(task))).max().filter(|&peak| peak > 0)?;
        let limit = |task: &TaskUsage| request.map_or(0, |(_, each)| each.saturating_mul(self.times(name, task.slots)));
        let (need, reason) = match tasks.iter().find(|task| was_killed_for(task, names)) {
            Some(task) => (
                peak.max(limit(task)) as f64 * AFTER_A_KILL,
                format!("it was killed at {} of {noun}", size(peak as f64)),
            ),
            None => {
                let had = tasks.iter().map(limit).max().filter(|&had| had > 0);
                let had = had.map_or(String::new(), |had| format!(", and had {}", size(had as f64)));
                (peak as f64 * HEADROOM, format!("it used at most {} of {noun}{had}", size(peak as f64)))
            }
        };
        let need = need.max(memory.least as f64);
        let reason = match tasks.iter().any(|task| was_killed_for(task, names)) {
            _ if !spans_hosts => reason,
            true => "it was killed at this limit on one of its hosts".into(),
            false => {
                format!("its hungriest host used {} of {noun} a slot", size(peak as f64 / f64::from(slots.max(1))))
            }
        };
        if self.dialect == DialectName::TORQUE {
            // Torque's requests are for all of a job's hosts together.
            let all_slots = tasks.iter().map(|task| task.all_slots).max().filter(|_| spans_hosts).unwrap_or(slots);
            let need = need * f64::from(all_slots) / f64::from(slots.max(1));
            let show = |bytes: u64| format!("{}mb", bytes >> 20);
            let asked = request.and_then(|(_, each)| {
                tasks.iter().map(|task| each.saturating_mul(self.times(name, task.all_slots))).max()
            });
            return Some(request_advice(memory.torque_request, asked.map(show), show(round_size(need as u64)), reason));
        }
        let times = self.times(name, slots);
        let reason = if times > 1 && !spans_hosts {
            format!("{reason}; the request counts for each of {times} slots")
        } else {
            reason
        };
        let show = |bytes: u64| ValueType::Memory.show_amount(model::Amount::whole(bytes));
        Some(request_advice(name, request.map(|(_, each)| show(each)), show(round_size(need as u64 / times)), reason))
    }

    fn run_time(&self, tasks: &[TaskUsage]) -> Option<Advice> {
        let request = self.request(&RUN_TIME, ValueType::Time);
        let was_killed = tasks.iter().any(|task| was_killed_for(task, &RUN_TIME));
        tasks.iter().find(|task| task.completed || was_killed)?;
        let longest = tasks.iter().map(|task| task.usage.wallclock_s).max_by(f64::total_cmp)?;
        let show = |seconds: u64| Span::from_seconds(seconds.try_into().unwrap_or(i64::MAX)).to_string();
        let (factor, how) = if was_killed { (AFTER_A_KILL, "was killed after") } else { (HEADROOM, "ran for at most") };
        Some(request_advice(
            if self.dialect == DialectName::TORQUE {
                "walltime"
            } else {
                request.map_or(RUN_TIME[0], |(name, _)| name)
            },
            request.map(|(_, seconds)| show(seconds)),
            show(round_time((longest * factor) as u64)),
            format!("it {how} {}", show(longest.ceil() as u64)),
        ))
    }
}

fn was_killed_for(task: &TaskUsage, names: &[&str]) -> bool {
    task.killed_for.as_deref().is_some_and(|limit| names.contains(&limit))
}

fn request_advice(name: &str, asked: Option<String>, suggested: String, reason: String) -> Advice {
    Advice { resource: name.into(), asked, option: format!("-l {name}={suggested}"), suggested, reason }
}

/// Up to the next quarter of a power of two.
fn round_size(bytes: u64) -> u64 {
    let bytes = bytes.clamp(LEAST_MEMORY, 1 << 60);
    bytes.next_multiple_of(1 << (bytes.ilog2() - 2))
}

fn round_time(seconds: u64) -> u64 {
    let grain = match seconds {
        ..600 => 60,
        600..3600 => 300,
        3600..14_400 => 900,
        _ => 3600,
    };
    seconds.clamp(1, 1 << 40).next_multiple_of(grain)
}

#[cfg(test)]
mod tests {
    use model::job::SlotRange;

    use super::*;
    use crate::json::Usage;

    fn task(slots: u32, cores: f64, gib: f64) -> TaskUsage {
        let bytes = (gib * f64::from(1 << 30)) as u64;
        TaskUsage {
            task: 1,
            attempt: 0,
            running: false,
            host: "node1".into(),
            slots,
            spans_hosts: false,
            all_slots: slots,
            needs: crate::usage::Needs { rss_bytes: bytes, vmem_bytes: bytes * 2 },
            usage: Usage {
                wallclock_s: 3000.0,
                cpu_s: 3000.0 * cores,
                max_rss_bytes: bytes,
                max_vmem_bytes: bytes * 2,
                ..Usage::default()
            },
            completed: true,
            killed_for: None,
        }
    }

    fn options(requests: &[(&str, &str)], tasks: &[TaskUsage]) -> String {
        options_in(DialectName::FIRST, requests, tasks)
    }

    fn options_in(dialect: DialectName, requests: &[(&str, &str)], tasks: &[TaskUsage]) -> String {
        let hard = requests.iter().map(|&(name, value)| NameValue::new(name, value)).collect();
        let shape = Shape::Parallel { pe: "smp".into(), slots: vec![SlotRange { min: 1, max: 8 }] };
        let wishes = Wishes {
            dialect,
            config: &Config::new_cell("head", "root"),
            resources: &ResourceSpec { hard, shape, ..ResourceSpec::default() },
        };
        wishes.advice(tasks).into_iter().map(|advice| advice.option).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn the_hungriest_task_decides() {
        assert_eq!(options(&[], &[task(1, 1.0, 1.0), task(1, 0.2, 3.0)]), "-l m_mem_free=4G -l h_rt=01:15:00");
        assert_eq!(options(&[], &[]), "");
    }

    #[test]
    fn memory_is_shared_among_the_slots_that_are_advised() {
        assert_eq!(options(&[("h_vmem", "8G")], &[task(8, 1.9, 4.0)]), "-pe smp 2 -l h_vmem=5G -l h_rt=01:15:00");
        assert_eq!(options(&[], &[task(1, 4.0, 3.2)]), "-pe smp 4 -l m_mem_free=1G -l h_rt=01:15:00");
    }

    #[test]
    fn torque_is_advised_in_its_own_words_and_for_the_whole_job() {
        let advice = options_in(DialectName::TORQUE, &[], &[task(8, 1.9, 4.0)]);
        assert_eq!(advice, "-l nodes=1:ppn=2 -l mem=5120mb -l walltime=01:15:00");
    }

    #[test]
    fn a_job_across_hosts_is_advised_for_each_slot_or_for_all_of_them() {
        let tasks = [TaskUsage { spans_hosts: true, all_slots: 8, ..task(2, 8.0, 1.6) }];
        assert_eq!(options(&[], &tasks), "-l m_mem_free=1G -l h_rt=01:15:00");
        assert_eq!(options_in(DialectName::TORQUE, &[], &tasks), "-l mem=8192mb -l walltime=01:15:00");
    }

    #[test]
    fn a_kill_doubles_the_limit_and_tells_nothing_of_the_run_time() {
        let killed = TaskUsage { completed: false, killed_for: Some("m_mem_free".into()), ..task(1, 1.0, 1.9) };
        assert_eq!(options(&[("m_mem_free", "2G")], &[killed]), "-l m_mem_free=4G");
    }
}
