//! What running tasks hold: debiting it, giving it back, and debiting it again after the configuration changes.

use model::job::{Allocation, Run};
use model::{Span, Timestamp};

use crate::class::ClassId;
use crate::counter::{Debit, merged};
use crate::matching::{Draft, Matcher, Outlook};
use crate::site::HostId;
use crate::wish::Wish;
use crate::{Claim, Scheduler, TaskKey};

#[derive(Debug)]
pub(crate) struct Holding {
    pub class: ClassId,
    pub allocation: Allocation,
    pub started: Timestamp,
    pub until: Timestamp,
    debits: Vec<Debit>,
}

impl Matcher<'_> {
    /// What an allocation takes from the counters as they are configured now, whether or not they have it.
    pub fn debits(&mut self, wish: &Wish, allocation: &Allocation) -> Vec<Debit> {
        let mut draft = Draft { pe: allocation.pe.as_ref().and_then(|pe| self.site.pe_id(pe)), ..Draft::default() };
        for (at, part) in allocation.parts.iter().enumerate() {
            if let Some(id) = self.site.instance_id(&part.instance) {
                self.force(wish.on_host(at), &mut draft, id, part.slots);
            }
        }
        self.lift(&draft);
        allocation.bound.iter().for_each(|bound| self.debit_processors(bound, &mut draft.debits));
        let mut debits = merged(draft.debits);
        // A task in an advance reservation draws on what that has already taken.
        if wish.claim.resources.reservation.is_none() {
            self.site.debit_grants(&allocation.grants, &mut debits);
        }
        debits
    }
}

impl Scheduler {
    /// Takes note of a task that is placed already.
    pub fn restore(&mut self, claim: &Claim, run: &Run) {
        let (class, allocation) = (self.class(claim), run.allocation.clone());
        let is_orphaned = allocation.parts.iter().any(|part| self.site.instance_id(&part.instance).is_none());
        let (mut matcher, classes) = self.split(Outlook::Now);
        let debits = matcher.debits(&classes[class].wish, &allocation);
        self.hold((run.attempt.job, run.attempt.task), class, allocation, debits, run.started, run.expected);
        self.stale |= is_orphaned;
    }

    /// Like [`Self::restore`] for all that ran before this scheduler was made. They are debited together, later.
    pub fn restore_all<'a>(&mut self, runs: impl Iterator<Item = (Claim, &'a Run)>) {
        let holding = |(claim, run): (Claim, &Run)| {
            let (class, allocation) = (self.class(&claim), run.allocation.clone());
            self.classes[class].running += 1;
            self.taken.count(&allocation.grants, true);
            let (started, until) = (run.started, run.started + run.expected);
            ((run.attempt.job, run.attempt.task), Holding { class, allocation, started, until, debits: Vec::new() })
        };
        self.holdings = runs.map(holding).collect();
        self.ends = self.holdings.iter().map(|(&key, holding)| (holding.until, key)).collect();
        self.stale = true;
    }

    pub(crate) fn hold(
        &mut self,
        key: TaskKey,
        class: ClassId,
        allocation: Allocation,
        debits: Vec<Debit>,
        started: Timestamp,
        expected: Span,
    ) {
        let holding = Holding { class, allocation, started, until: started + expected, debits };
        self.classes[class].running += 1;
        self.taken.count(&holding.allocation.grants, true);
        self.ends.insert((holding.until, key));
        for host in self.count(key, &holding, true) {
            self.refresh(host, false);
        }
        self.follow_global_thresholds(&holding);
        self.holdings.insert(key, holding);
    }

    /// Gives back what a task held. `ran_for` is what its owner's future run times are guessed from.
    pub fn release(&mut self, key: TaskKey, ran_for: Option<Span>) {
        self.compile();
        let Some(holding) = self.holdings.remove(&key) else { return };
        let class = &mut self.classes[holding.class];
        class.running -= 1;
        if let Some(ran_for) = ran_for {
            self.run_times.learn(class, ran_for);
        }
        self.ends.remove(&(holding.until, key));
        self.taken.count(&holding.allocation.grants, false);
        for host in self.count(key, &holding, false) {
            self.refresh(host, true);
        }
        self.follow_global_thresholds(&holding);
        self.unsettled = true;
    }

    /// A threshold on a consumable of the whole cluster opens and closes queues on every host.
    fn follow_global_thresholds(&mut self, holding: &Holding) {
        if holding.debits.iter().any(|(counter, _)| self.site.watched_globals.contains(counter)) {
            (0..self.site.hosts.len()).for_each(|host| self.refresh(HostId(host), false));
        }
    }

    /// The tasks that hold slots on a host, oldest first.
    pub fn tasks_on(&mut self, host: &str) -> Vec<TaskKey> {
        self.compile();
        self.site
            .host_id(host)
            .into_iter()
            .flat_map(|host| self.availability.hosts[host].tasks.iter())
            .map(|&((_, key), _)| key)
            .collect()
    }

    pub(crate) fn debit_holdings_again(&mut self) {
        self.parties.forget_running();
        self.availability.requested.extend(self.classes.all_wishes().flat_map(Wish::requested));
        let mut holdings = std::mem::take(&mut self.holdings);
        // Host by host, which keeps each one's counters in the processor's cache.
        let mut by_host = Vec::from_iter(&mut holdings);
        by_host.sort_by_cached_key(|(_, holding)| self.site.host_id(&holding.allocation.master().host));
        for (&key, holding) in by_host {
            let (mut matcher, classes) = self.split(Outlook::Now);
            holding.debits = matcher.debits(&classes[holding.class].wish, &holding.allocation);
            self.count(key, holding, true);
        }
        self.holdings = holdings;
    }

    /// Enters a holding in every tally, or takes it out. Returns its hosts.
    fn count(&mut self, key: TaskKey, holding: &Holding, add: bool) -> smallvec::SmallVec<[HostId; 1]> {
        for &(counter, amount) in &holding.debits {
            self.counters.all[counter].debit(if add { amount } else { -amount }, holding.until);
        }
        self.parties.count(&self.classes[holding.class].standing, holding.allocation.slots(), add);
        let mut hosts = smallvec::SmallVec::new();
        for part in &holding.allocation.parts {
            let Some(id) = self.site.instance_id(&part.instance) else { continue };
            let host = self.site.instances[id].host;
            let (used, tasks) = (&mut self.availability.instances[id].used, &mut self.availability.hosts[host].tasks);
            *used = if add { *used + part.slots } else { *used - part.slots };
            match (tasks.binary_search_by_key(&(holding.started, key), |task| task.0), add) {
                (Ok(at), true) => tasks[at].1 += part.slots,
                (Err(at), true) => tasks.insert(at, ((holding.started, key), part.slots)),
                (Ok(at), false) => drop(tasks.remove(at)),
                (Err(_), false) => {}
            }
            hosts.push(host);
        }
        hosts.dedup();
        if holding.allocation.bound.is_some() {
            hosts.iter().for_each(|&host| self.show_bound_processors(host));
        }
        hosts
    }
}
