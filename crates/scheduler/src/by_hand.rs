//! Starting a task because an operator says so.

use model::Name;
use model::api::QueueCondition;
use model::reason::Fit;

use crate::counter::merged;
use crate::matching::Outlook;
use crate::place::Search;
use crate::site::InstanceId;
use crate::{Claim, Placement, Scheduler, TaskKey};

impl Scheduler {
    /// Places a task ahead of all that waits, on some of `hosts` if there are any. With `force`, it needs only to fit
    /// those hosts if they were idle; bound cores and named instances, such as GPUs, are still never shared.
    pub fn place_by_hand(
        &mut self,
        key: TaskKey,
        claim: &Claim,
        hosts: &[Name],
        force: bool,
    ) -> Result<Placement, Box<Fit>> {
        let class = self.class(claim);
        self.new_promises();
        self.unsettled = true;
        let mut wish = self.classes[class].wish.clone();
        if force {
            wish = wish.without_quotas();
        }
        let mut reach = wish.reach(&self.site);
        for id in self.site.instance_ids() {
            let is_named = hosts.iter().any(|host| self.site.host_matches(host, self.site.instances[id].host));
            let is_shut = |condition: &QueueCondition| match condition {
                QueueCondition::Unknown => true,
                QueueCondition::Offline | QueueCondition::Disabled | QueueCondition::Error(_) => !is_named,
                _ => false,
            };
            if !is_named && !hosts.is_empty() || self.availability.instances[id].conditions.iter().any(is_shut) {
                [&mut reach.slots, &mut reach.master, &mut reach.either].into_iter().for_each(|set| set.remove(id.0));
            }
        }
        let mut find = |outlook| {
            let mut matcher = self.matcher(outlook);
            let order = matcher.by_preference(&wish, reach.either.ones().map(InstanceId));
            Search::new(&wish, &reach, order.iter().copied()).run(&mut matcher)
        };
        let draft = find(Outlook::Now).or_else(|| force.then(|| find(Outlook::Idle))?);
        let granted = draft.and_then(|draft| {
            let draft = self.matcher(Outlook::Now).bind(&wish, draft)?;
            let mut allocation = self.site.allocation(&draft);
            allocation.grants = self.grants(&wish, &allocation)?;
            Some((allocation, draft.length))
        });
        let Some((allocation, expected)) = granted else { return Err(Box::new(self.fit_of(&wish, Outlook::Now))) };
        // Its quotas are debited, even where they did not stop it.
        let (mut matcher, classes) = self.split(Outlook::Now);
        let debits = merged(matcher.debits(&classes[class].wish, &allocation));
        self.hold(key, class, allocation.clone(), debits, self.now, expected);
        Ok(Placement { job: key.0, task: key.1, allocation, expected })
    }
}
