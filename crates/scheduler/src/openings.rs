//! The gaps that backfill could use: which slots are free now, and until when.

use model::reason::{BackfillWindow, HostReason};
use model::{Span, Timestamp};

use crate::matching::{Draft, Matcher, Outlook};
use crate::progress::progress;
use crate::site::InstanceId;
use crate::wish::Wish;
use crate::{Claim, Scheduler, UNBOUNDED};

impl Scheduler {
    /// For each host, the most that one of its queues offers to such a claim, behind all that waits.
    pub fn openings(&mut self, claim: &Claim) -> Vec<BackfillWindow> {
        self.compile();
        let (scale, mut promises) = (self.scale(), self.new_promises());
        self.line(&scale).into_sorted_vec().into_iter().rev().for_each(|(_, class)| promises.passed_over(class));
        self.keep_promises(&mut promises, None);

        let wish = Wish::compile(claim, &self.site);
        let mut matcher = self.matcher(Outlook::Now);
        let site = matcher.site;
        let best_of = |host: &crate::site::Host| {
            let all = host.instances.iter().map(|&id| matcher.opening(&wish, id));
            all.max_by_key(|opening| (opening.slots, opening.lasting, opening.host_reason.as_ref().map(progress)))
        };
        let openings = site.hosts.iter().filter_map(best_of).collect();
        self.new_promises();
        openings
    }
}

impl Matcher<'_> {
    fn opening(&mut self, wish: &Wish, id: InstanceId) -> BackfillWindow {
        let now = self.now;
        let host = self.site.instances[id].name.host.clone();
        if let Err(host_reason) = wish.exclusion(self.site, id) {
            return BackfillWindow { host, slots: 0, until: None, lasting: 0, host_reason: Some(host_reason) };
        }
        let mut host_reason = None;
        let mut room = |length: Span, wanted: u32| -> (u32, Option<Timestamp>) {
            let mut draft = Draft { length, ..Draft::default() };
            let (slots, miss) = self.take(wish, &mut draft, id, wanted);
            self.lift(&draft);
            host_reason.get_or_insert_with(|| miss.as_ref().map(|miss| miss.host_reason.clone()));
            match miss.map(|miss| miss.host_reason) {
                Some(HostReason::Reserved { from, .. }) => (slots, Some(from)),
                _ => (slots, None),
            }
        };
        let (slots, _) = room(Span(1), u32::MAX);
        let (lasting, mut until) = room(UNBOUNDED, slots);
        // What is named is the tightest booking, which need not be the first.
        while let Some(earlier) = until.and_then(|until| room(until - now, slots).1.filter(|&from| from < until)) {
            until = Some(earlier);
        }
        BackfillWindow { host, slots, until, lasting, host_reason: host_reason.flatten() }
    }
}
