//! A claim, compiled against the site: typed requests, and what each slot uses up.

use model::binding::Binding;
use model::config::{Consumable, FullNames, Relation, short_host_name};
use model::job::{Shape, SlotRange};
use model::pattern::Pattern;
use model::reason::{HostReason, Origin};
use model::{Amount, Name, Span, Value, ValueType};

use crate::site::{ComplexId, PeId, Site, whole_place};
use crate::{Claim, QueuePattern, UNBOUNDED};

#[derive(Clone, Debug)]
pub(crate) struct Wish {
    pub claim: Claim,
    pub hard: Vec<Request>,
    pub soft: Vec<Request>,
    /// Slots come last, so that a scarcer resource is the one that a reason names.
    pub needs: Vec<Need>,
    pub queues: Vec<QueuePattern>,
    pub soft_queues: Vec<QueuePattern>,
    pub master_queues: Vec<QueuePattern>,
    /// The parallel environments that match, by name.
    pub pes: Vec<PeId>,
    pub slots: Vec<SlotRange>,
    /// For [`Shape::Hosts`], the wish for one host of each part.
    pub parts: Vec<Wish>,
    /// It is one of those. The intake of a queue judges only the whole.
    pub is_part: bool,
    pub run_time: Span,
    /// It needs all of `run_time`, which a queue's time limit does not shorten.
    pub must_last: bool,
    /// For each quota set, the rules that cover this user and project.
    pub quota_rules: Vec<Vec<usize>>,
    pub binding: Option<Box<Binding>>,
}

#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub complex: ComplexId,
    pub value: Value,
    pattern: Option<Pattern>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Need {
    pub complex: ComplexId,
    pub each: Amount,
    pub per: Consumable,
}

impl Request {
    pub fn new(site: &Site, complex: ComplexId, value: Value) -> Self {
        let pattern = match &value {
            Value::Text(text) if site.complexes[complex].kind.is_text() => Some(Pattern::lenient(text)),
            _ => None,
        };
        Self { complex, value, pattern }
    }

    pub fn is_met_by(&self, site: &Site, offered: &Value) -> bool {
        let complex = &site.complexes[self.complex];
        match (&self.value, &self.pattern, offered) {
            (Value::Number(wanted), _, Value::Number(offered)) => complex.relation.holds(*wanted, *offered),
            (Value::Text(wanted), Some(pattern), Value::Text(offered)) => {
                let equal = || match complex.kind {
                    ValueType::Host => pattern.holds(&|entry| match site.host_id(offered) {
                        Some(host) => site.host_matches(entry, host),
                        // Some other host, which a site's own resource names.
                        None => FullNames::of(offered).matches(entry, &short_host_name(offered)),
                    }),
                    ValueType::CString => pattern.matches_any_case(offered),
                    _ => pattern.matches(offered),
                };
                match complex.relation {
                    Relation::Equal | Relation::Exclusive => equal(),
                    Relation::NotEqual => !equal(),
                    order => order.holds(Amount::whole(wanted.cmp(offered) as i8), Amount::ZERO),
                }
            }
            _ => false,
        }
    }

    pub fn check(&self, site: &Site, offered: &Value, set_by: impl FnOnce() -> Origin) -> Result<(), HostReason> {
        if self.is_met_by(site, offered) {
            return Ok(());
        }
        let complex = &site.complexes[self.complex];
        Err(HostReason::Mismatch {
            complex: complex.name.clone(),
            kind: complex.kind,
            relation: complex.relation,
            wanted: self.value.clone(),
            offered: offered.clone(),
            set_by: set_by(),
        })
    }
}

impl Wish {
    pub fn compile(claim: &Claim, site: &Site) -> Self {
        let resources = &claim.resources;
        let requests = |settings: &[model::NameValue]| -> Vec<Request> {
            let typed = site.typed(settings).into_iter().filter(|(id, _)| *id != site.slots);
            typed.map(|(id, value)| Request::new(site, id, value)).collect()
        };
        let patterns = |texts: &[Name]| texts.iter().map(|text| QueuePattern::new(text)).collect();
        let mut hard = requests(&resources.requests());
        let needs = needs(site, &hard);
        // Asking not to be exclusive is asking for nothing.
        hard.retain(|request| {
            site.complexes[request.complex].relation != Relation::Exclusive
                || request.value != Value::Number(Amount::ZERO)
        });

        let asked = |name| hard.iter().find(|request| Some(request.complex) == site.complex_id(name))?.value.number();
        let limit = asked("h_rt").or(asked("s_rt")).map(Amount::to_span);
        let (pes, slots) = match &resources.shape {
            Shape::Serial | Shape::Hosts(_) | Shape::Chunks { .. } => (Vec::new(), vec![resources.slot_bounds()]),
            Shape::Parallel { pe, slots } => {
                let pattern = Pattern::lenient(pe);
                (
                    (0..site.pes.len()).map(PeId).filter(|&id| pattern.matches(&site.pes[id].0.pe_name)).collect(),
                    slots.clone(),
                )
            }
        };
        Self {
            claim: claim.clone(),
            soft: requests(&resources.soft),
            needs,
            queues: patterns(&resources.hard_queues),
            soft_queues: patterns(&resources.soft_queues),
            master_queues: patterns(&resources.master_queues),
            pes,
            slots,
            parts: Self::parts(claim, site),
            is_part: false,
            run_time: limit.unwrap_or(site.config.scheduler.default_duration.value).min(UNBOUNDED),
            must_last: false,
            quota_rules: site.quota_sets.iter().map(|set| set.rules_covering(claim, &site.config)).collect(),
            binding: site.binding_of(resources),
            hard,
        }
    }

    pub fn is_parallel(&self) -> bool {
        matches!(self.claim.resources.shape, Shape::Parallel { .. })
    }

    pub fn fewest_slots(&self) -> u32 {
        self.slots.iter().map(|range| range.min).min().unwrap_or(1).max(1)
    }

    /// The largest count that was asked for, is a multiple of `unit`, and is at most `available`.
    pub fn most_slots_within(&self, available: u32, unit: u32) -> Option<u32> {
        let best =
            |range: &SlotRange| Some(range.max.min(available) / unit * unit).filter(|&count| count >= range.min.max(1));
        self.slots.iter().filter_map(best).max()
    }

    pub fn asks_for(&self, complex: ComplexId) -> bool {
        self.hard.iter().any(|request| request.complex == complex)
    }

    pub fn has_time_limit(&self, site: &Site) -> bool {
        ["h_rt", "s_rt"].iter().filter_map(|name| site.complex_id(name)).any(|id| self.asks_for(id))
    }
}

fn needs(site: &Site, requests: &[Request]) -> Vec<Need> {
    let mut needs = Vec::new();
    for (id, complex) in site.complexes.iter().enumerate().map(|(id, complex)| (ComplexId(id), complex)) {
        if id == site.slots || (complex.consumable == Consumable::No && complex.relation != Relation::Exclusive) {
            continue;
        }
        let asked = requests.iter().find(|request| request.complex == id).and_then(|request| request.value.number());
        let amount = asked.or_else(|| complex.default_request()).filter(|&amount| amount > Amount::ZERO);
        needs.extend(match (complex.relation, amount) {
            (Relation::Exclusive, Some(_)) => Some(Need { complex: id, each: whole_place(), per: Consumable::PerHost }),
            (Relation::Exclusive, None) => Some(Need { complex: id, each: Amount::ONE, per: Consumable::PerSlot }),
            (_, amount) => amount.map(|each| Need { complex: id, each, per: complex.consumable }),
        });
    }
    needs.push(Need { complex: site.slots, each: Amount::ONE, per: Consumable::PerSlot });
    needs
}
