//! Shapes that lie over several hosts of one queue and need no parallel environment.

use std::sync::Arc;

use model::job::{HostPart, ResourceSpec, Shape};

use crate::Claim;
use crate::matching::{Draft, Matcher};
use crate::place::Search;
use crate::site::{InstanceId, Site};
use crate::wish::Wish;

impl Wish {
    pub(crate) fn parts(claim: &Claim, site: &Site) -> Vec<Self> {
        let Shape::Hosts(parts) = &claim.resources.shape else { return Vec::new() };
        let (hard, shape, totals) = (claim.resources.requests().into_owned(), Shape::Serial, Vec::new());
        let common = ResourceSpec { hard, shape, totals, ..ResourceSpec::clone(&claim.resources) };
        let one_host = |part: &HostPart| {
            let mut resources = common.clone();
            part.requests.iter().for_each(|request| resources.request(&request.name, &request.value));
            resources.request("slots", part.slots);
            resources.properties.extend(part.properties.iter().cloned());
            Self { is_part: true, ..Self::compile(&Claim { resources: Arc::new(resources), ..claim.clone() }, site) }
        };
        parts.iter().map(one_host).collect()
    }

    pub(crate) fn spreads(&self) -> bool {
        matches!(self.claim.resources.shape, Shape::Hosts(_) | Shape::Chunks { .. })
    }

    fn host_parts(&self) -> &[HostPart] {
        if let Shape::Hosts(parts) = &self.claim.resources.shape { parts } else { &[] }
    }

    /// What is wished of the host at this place in an allocation.
    pub(crate) fn on_host(&self, mut place: usize) -> &Self {
        for (part, wish) in self.host_parts().iter().zip(&self.parts) {
            let Some(further) = place.checked_sub(part.hosts as usize) else { return wish };
            place = further;
        }
        self
    }

    /// For a wish that spreads.
    pub(crate) fn least_on_a_host(&self) -> u32 {
        match self.claim.resources.shape {
            Shape::Chunks { slots, .. } => slots,
            _ => self.host_parts().iter().map(|part| part.slots).min().unwrap_or(1),
        }
    }

    pub(crate) fn without_quotas(self) -> Self {
        Self { quota_rules: Vec::new(), parts: self.parts.into_iter().map(Self::without_quotas).collect(), ..self }
    }
}

/// The part that came up short, and how many of its hosts or chunks had room.
type Short = (usize, u32);

impl<I: Iterator<Item = InstanceId> + Clone> Search<'_, I> {
    /// Tries the queues in the order of their best instances.
    pub(crate) fn spread(&mut self, matcher: &mut Matcher) -> Option<Draft> {
        let (site, mut queues) = (matcher.site, Vec::<Vec<InstanceId>>::new());
        let queue_of = |id: InstanceId| &site.instances[id].name.queue;
        for id in self.order.clone() {
            match queues.iter_mut().find(|places| queue_of(places[0]) == queue_of(id)) {
                Some(places) => places.push(id),
                None => queues.push(vec![id]),
            }
        }
        self.short = Some((0, 0));
        for places in queues {
            let tried = match self.wish.claim.resources.shape {
                Shape::Chunks { count, slots } => self.chunks(matcher, &places, count, slots),
                _ => self.hosts(matcher, &places),
            };
            match tried {
                Ok(draft) => return Some(draft),
                Err(short) => self.short = self.short.max(Some(short)),
            }
        }
        None
    }

    /// Adds whole chunks of `unit` slots to the draft, up to `most` of them. Returns how many.
    fn take_chunks(
        &mut self,
        matcher: &mut Matcher,
        wish: &Wish,
        draft: &mut Draft,
        id: InstanceId,
        (most, unit): (u32, u32),
    ) -> u32 {
        if wish.is_part && wish.exclusion(matcher.site, id).is_err() {
            return 0;
        }
        if draft.takes.is_empty() {
            *draft = matcher.draft(wish, None, id);
        }
        let mark = (draft.takes.len(), draft.debits.len());
        let (slots, miss) = matcher.take(wish, draft, id, most * unit);
        self.note(miss);
        if slots % unit > 0 {
            matcher.roll_back(draft, mark);
            if slots > unit {
                matcher.take(wish, draft, id, slots / unit * unit);
            }
        }
        slots / unit
    }

    fn chunks(&mut self, matcher: &mut Matcher, places: &[InstanceId], count: u32, unit: u32) -> Result<Draft, Short> {
        let (mut draft, mut found) = (Draft::default(), 0);
        for &id in places {
            if found < count {
                found += self.take_chunks(matcher, self.wish, &mut draft, id, (count - found, unit));
            }
        }
        matcher.lift(&draft);
        if found == count { Ok(draft) } else { Err((0, found)) }
    }

    fn hosts(&mut self, matcher: &mut Matcher, places: &[InstanceId]) -> Result<Draft, Short> {
        let wish = self.wish;
        let first_come = self.fill_parts(matcher, places, |_, _| true);
        if first_come.is_ok() || wish.parts.len() == 1 {
            return first_come;
        }
        // An earlier part may have taken the only hosts that suit a later one.
        let mut suitable = vec![Vec::new(); wish.parts.len()];
        for (part, suitable) in wish.parts.iter().zip(&mut suitable) {
            for (at, &id) in places.iter().enumerate() {
                let mut draft = Draft::default();
                let fits = self.take_chunks(matcher, part, &mut draft, id, (1, part.fewest_slots())) == 1;
                matcher.lift(&draft);
                suitable.extend(fits.then_some(at));
            }
        }
        let mut holders = vec![None; places.len()];
        for (part, wanted) in wish.host_parts().iter().enumerate() {
            if let Some(found) =
                (0..wanted.hosts).find(|_| !seat(part, &suitable, &mut holders, &mut vec![false; suitable.len()]))
            {
                return Err((part, found));
            }
        }
        self.fill_parts(matcher, places, |part, at| holders[at] == Some(part))
    }

    /// Gives each part in turn the first unused places that have room and that it `may_have`.
    fn fill_parts(
        &mut self,
        matcher: &mut Matcher,
        places: &[InstanceId],
        may_have: impl Fn(usize, usize) -> bool,
    ) -> Result<Draft, Short> {
        let (whole, mut draft, mut used) = (self.wish, Draft::default(), vec![false; places.len()]);
        let filled = whole.host_parts().iter().zip(&whole.parts).enumerate().try_for_each(|(part, (wanted, wish))| {
            let mut found = 0;
            for (at, &id) in places.iter().enumerate() {
                if found < wanted.hosts && !used[at] && may_have(part, at) {
                    used[at] = self.take_chunks(matcher, wish, &mut draft, id, (1, wanted.slots)) == 1;
                    found += u32::from(used[at]);
                }
            }
            if found == wanted.hosts { Ok(()) } else { Err((part, found)) }
        });
        matcher.lift(&draft);
        filled.map(|()| draft)
    }
}

/// Finds one more place for a part, moving other parts aside if they can go elsewhere: an augmenting path.
fn seat(part: usize, suitable: &[Vec<usize>], holders: &mut [Option<usize>], visited: &mut [bool]) -> bool {
    visited[part] = true;
    let free = suitable[part].iter().copied().find(|&at| holders[at].is_none());
    let place = free.or_else(|| {
        let can_be_freed =
            |&at: &usize| holders[at].is_some_and(|other| !visited[other] && seat(other, suitable, holders, visited));
        suitable[part].iter().copied().find(can_be_freed)
    });
    place.map(|at| holders[at] = Some(part)).is_some()
}
