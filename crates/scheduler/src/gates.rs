//! The checks of a queue instance that do not depend on the number of slots: its state, its calendar and its load.

use model::api::QueueCondition;
use model::config::{CalendarState, Consumable, GLOBAL_HOST, Policy, Relation};
use model::reason::{HostReason, Origin};

use crate::matching::{Draft, Matcher, Miss, Outlook};
use crate::site::{HostId, InstanceId, value_of};
use crate::wish::Wish;
use crate::{UNBOUNDED, calendar};

/// Load values that describe the machine, not its load, and so hold on an idle cluster too.
const CONSTANT_LOAD: [&str; 9] =
    ["arch", "num_proc", "mem_total", "swap_total", "virtual_total", "m_core", "m_socket", "m_thread", "m_topology"];

const TOTALS: [(&str, &str); 3] =
    [("mem_free", "mem_total"), ("swap_free", "swap_total"), ("virtual_free", "virtual_total")];

/// Whether it keeps a queue closed until someone acts, so that no plan may count on its end.
pub(crate) fn lasts(condition: &QueueCondition) -> bool {
    use QueueCondition::*;
    matches!(condition, Unknown | Disabled | Offline | Stopped | Suspended | Error(_) | Ambiguous(_) | Orphaned)
}

impl Matcher<'_> {
    pub(crate) fn check_open(&self, wish: &Wish, draft: &Draft, id: InstanceId) -> Result<(), Miss> {
        let (site, instance) = (self.site, &self.site.instances[id]);
        if let Some((pe, _)) = draft.pe.map(|pe| &site.pes[pe]) {
            if !instance.profile.settings.pe_list.contains(&pe.pe_name) {
                return Err(Miss::local(HostReason::LacksPe { pe: pe.pe_name.clone() }));
            }
            wish.check_users(site, &pe.user_lists, &pe.xuser_lists, &|| Origin::Pe(pe.pe_name.clone()))
                .map_err(Miss::local)?;
        }
        if let Some(reservation) = wish.claim.resources.reservation
            && !self.advance.get(&reservation).is_some_and(|advance| advance.covers(instance))
        {
            return Err(Miss::local(HostReason::OutsideReservation { reservation }));
        }
        self.check_fixed_quotas(wish, draft.pe, id).map_err(Miss::local)?;
        self.check_state(draft, id)?;
        if let Some(host_reason) = self.fence_in_the_way(wish, instance, self.start(), draft.length) {
            return Err(Miss { host_reason, local: false });
        }
        self.check_load(wish, id)
    }

    fn check_state(&self, draft: &Draft, id: InstanceId) -> Result<(), Miss> {
        use QueueCondition::*;
        let state = &self.availability.instances[id];
        let counts = |condition: &&QueueCondition| match self.outlook {
            Outlook::Now => true,
            Outlook::At(_) => lasts(condition),
            Outlook::Idle => matches!(condition, Orphaned),
        };
        match state.conditions.iter().chain(&state.crowded).find(counts) {
            Some(LoadAlarm(alarm)) => return Err(Miss::local(HostReason::LoadAlarm(alarm.clone()))),
            Some(condition) => return Err(Miss::local(HostReason::Unavailable(condition.clone()))),
            None => {}
        }

        let config = &self.site.config;
        let name = self.site.instances[id].profile.settings.calendar.as_ref().filter(|_| self.outlook != Outlook::Idle);
        let Some(calendar) = name.and_then(|name| config.calendars.get(name)) else { return Ok(()) };
        let (state, until) = match self.availability.calendars.get(&calendar.calendar_name) {
            Some(&(state, until)) if until.is_none_or(|until| self.start() < until) => (state, until),
            _ => calendar::period(calendar, self.zone, self.start()),
        };
        let plans_ahead = config.scheduler.max_reservation > 0 || config.scheduler.policy() != Policy::Priority;
        let closes = until.filter(|&at| plans_ahead && draft.length < UNBOUNDED && at < self.start() + draft.length);
        match (state, closes) {
            (CalendarState::On, None) => Ok(()),
            (CalendarState::On, Some(at)) => {
                Err(Miss::local(HostReason::CalendarCloses { calendar: calendar.calendar_name.clone(), at }))
            }
            _ => Err(Miss::local(HostReason::Unavailable(CalendarDisabled(calendar.calendar_name.clone())))),
        }
    }

    /// Whether what a host measures now says anything about the outlook.
    pub(crate) fn load_counts(&self, host: HostId) -> bool {
        match self.outlook {
            Outlook::Now => true,
            Outlook::At(_) => self.availability.hosts[host].tasks.is_empty(),
            Outlook::Idle => false,
        }
    }

    /// Each request must be offered somewhere, and be met by the load values that there are for it.
    fn check_load(&self, wish: &Wish, id: InstanceId) -> Result<(), Miss> {
        let (site, instance) = (self.site, &self.site.instances[id]);
        let (host, state) = (&site.hosts[instance.host], &self.availability.hosts[instance.host]);
        for request in &wish.hard {
            let complex = &site.complexes[request.complex];
            let layers = [&site.global, &host.layer, &instance.layer];
            let is_fixed = layers.iter().any(|layer| layer.fixed(request.complex).is_some());
            let (own, global) =
                (state.load(request.complex), value_of(&self.availability.global_load, request.complex));
            let is_configured = is_fixed || layers.iter().any(|layer| layer.counter(request.complex).is_some());
            if !is_configured && own.or(global).is_none() {
                if self.outlook == Outlook::Idle && !state.has_reported() {
                    continue;
                }
                let wanted = request.value.clone();
                return Err(Miss::local(HostReason::NotOffered {
                    complex: complex.name.clone(),
                    kind: complex.kind,
                    wanted,
                }));
            }
            // A fixed value overrides a measured one, unless they can be compared and the stricter holds.
            let overridden = is_fixed && matches!(complex.relation, Relation::Equal | Relation::NotEqual);
            let counts = self.load_counts(instance.host) || CONSTANT_LOAD.contains(&complex.name.as_str());
            // However idle a host is, it has no more free than it has in all.
            let total = TOTALS.iter().find(|(free, _)| !counts && complex.name == *free);
            if let Some(total) =
                total.and_then(|(_, total)| state.load(site.complex_id(total)?)).filter(|_| !is_configured)
            {
                request.check(site, total, || Origin::Detected(host.name.clone())).map_err(Miss::local)?;
            }
            if overridden || !counts || complex.consumable != Consumable::No {
                continue;
            }
            if let Some(value) = own {
                let value = self.availability.adjusted(site, instance.host, request.complex, value, self.now);
                let adjusted = value_of(&site.adjustments, request.complex).is_some();
                let checked = request.check(site, &value, || Origin::Load(host.name.clone()));
                checked.map_err(|host_reason| Miss { host_reason, local: !adjusted })?;
            }
            if let Some(value) = global {
                let checked = request.check(site, value, || Origin::Load(GLOBAL_HOST.into()));
                checked.map_err(|host_reason| Miss { host_reason, local: false })?;
            }
        }
        Ok(())
    }
}
