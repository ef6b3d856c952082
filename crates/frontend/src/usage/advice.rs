//! What to ask for next time: the most that any task needed, with some room, as a figure that a person would type.

use model::config::{Config, Consumable};
use model::job::ResourceSpec;
use model::{NameValue, Span, ValueType};

use crate::Wording;
use crate::json::{Advice, Asked, TaskUsage};
use crate::text::{count, size};
use crate::wording::{MemoryNeed, Sizes};

/// One of the two things that are called memory.
struct Memory {
    noun: &'static str,
    /// The requests that speak of it. The first is advised to a job that has none.
    requests: &'static [&'static str],
    /// The most that a task may have needed, and the most that it is known to have.
    peak: fn(&TaskUsage) -> u64,
    seen: fn(&TaskUsage) -> u64,
    /// No less is advised for a host.
    least: u64,
}

const RESIDENT: Memory = Memory {
    noun: "memory",
    requests: &["m_mem_free", "h_rss", "s_rss", "mem_free"],
    peak: |task| task.needs.rss_bytes,
    seen: |task| task.usage.max_rss_bytes.min(task.needs.rss_bytes),
    least: LEAST_MEMORY,
};
const VIRTUAL: Memory = Memory {
    noun: "memory or address space",
    requests: &["h_vmem", "s_vmem", "virtual_free"],
    peak: |task| task.needs.vmem_bytes,
    seen: |task| task.needs.address_space_bytes.max(task.usage.max_vmem_bytes).min(task.needs.vmem_bytes),
    // What an interpreter maps, for a job that was over before a sample saw it.
    least: 64 << 20,
};
/// A job that was not killed under one of these has shown that it is enough.
const ENFORCED: [&str; 3] = ["m_mem_free", "h_rss", "h_vmem"];
/// The kernel keeps no peak of the address space of a process that has ended, so these are never lowered.
const BOUND_ADDRESS_SPACE: [&str; 2] = ["h_vmem", "s_vmem"];
const RUN_TIME: [&str; 2] = ["h_rt", "s_rt"];

const HEADROOM: f64 = 1.25;
/// A task that was killed at a limit has not shown how much it needs.
const AFTER_A_KILL: f64 = 2.0;
/// Less time than this says little of how many cores a task can keep busy.
const TELLING_S: f64 = 10.0;
const LEAST_MEMORY: u64 = 16 << 20;

/// Compares what a job asked for with what its tasks used.
pub struct Advisor<'a> {
    pub config: &'a Config,
    pub resources: &'a ResourceSpec,
    pub words: &'a dyn Wording,
}

impl Advisor<'_> {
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
        let option = self.words.slots_option(&self.resources.shape, slots);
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
        let had = tasks.iter().map(|task| scaled(task, limit(task))).max().filter(|&had| had > 0);
        let was_killed = tasks.iter().any(|task| was_killed_for(task, names));
        let mut need = peak as f64 * HEADROOM;
        let mut reason = format!("it used at most {} of {noun}", size(peak as f64));
        if was_killed {
            need = peak.max(had.unwrap_or(0)) as f64 * AFTER_A_KILL;
            reason = format!("it was killed at {} of {noun}", size(peak as f64));
        } else {
            // No more than this is known to have been in use. The rest may have been cache, which gives way at a limit.
            let seen = tasks.iter().map(|task| scaled(task, (memory.seen)(task))).max().unwrap_or(0) as f64;
            if peak as f64 > seen * HEADROOM {
                if !BOUND_ADDRESS_SPACE.contains(&name) {
                    reason += ", counting cached files";
                }
                if let Some(had) = had
                    && ENFORCED.contains(&name)
                {
                    need = need.min(had as f64).max(seen * HEADROOM);
                }
            }
            if let Some(had) = had {
                reason += &format!(", and had {}", size(had as f64));
                if BOUND_ADDRESS_SPACE.contains(&name) && need < had as f64 {
                    need = had as f64;
                    reason += "; samples miss what is mapped briefly, so less may not do";
                }
            }
        }
        let need = need.max(memory.least as f64);
        if spans_hosts && was_killed {
            reason = "it was killed at this limit on one of its hosts".into();
        } else if spans_hosts {
            reason =
                format!("its hungriest host used {} of {noun} a slot", size(peak as f64 / f64::from(slots.max(1))));
        }
        let times = self.times(name, slots);
        let all_slots = if spans_hosts { tasks.iter().map(|task| task.all_slots).max()? } else { slots };
        let asked = request.map(|(_, each)| each);
        let most_times = tasks.iter().map(|task| self.times(name, task.all_slots)).max()?;
        Some(self.words.memory_advice(MemoryNeed {
            resource: name,
            per_slot: Sizes { asked, suggested: round_size(need as u64 / times) },
            total: Sizes {
                asked: asked.map(|each| each.saturating_mul(most_times)),
                suggested: round_size((need * f64::from(all_slots) / f64::from(slots.max(1))) as u64),
            },
            counted_for: if spans_hosts { 1 } else { times },
            reason,
        }))
    }

    fn run_time(&self, tasks: &[TaskUsage]) -> Option<Advice> {
        let request = self.request(&RUN_TIME, ValueType::Time);
        let was_killed = tasks.iter().any(|task| was_killed_for(task, &RUN_TIME));
        tasks.iter().find(|task| task.completed || was_killed)?;
        let longest = tasks.iter().map(|task| task.usage.wallclock_s).max_by(f64::total_cmp)?;
        let show = |seconds: u64| Span::from_seconds(seconds.try_into().unwrap_or(i64::MAX)).to_string();
        let (factor, how) = if was_killed { (AFTER_A_KILL, "was killed after") } else { (HEADROOM, "ran for at most") };
        Some(Advice::of_request(
            self.words.term(request.map_or(RUN_TIME[0], |(name, _)| name)),
            request.map(|(_, seconds)| show(seconds)),
            show(round_time((longest * factor) as u64)),
            format!("it {how} {}", show(longest.ceil() as u64)),
        ))
    }
}

fn was_killed_for(task: &TaskUsage, names: &[&str]) -> bool {
    task.killed_for.as_deref().is_some_and(|limit| names.contains(&limit))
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
