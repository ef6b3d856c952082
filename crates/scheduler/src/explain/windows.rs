//! The gaps that backfill could use: which slots are free now, and until when.

use model::reason::{BackfillWindow, HostReason};
use model::{Span, Timestamp};

use super::rank::progress;
use crate::ids::InstanceId;
use crate::place::matcher::{Matcher, Room, Scenario};
use crate::place::tentative::TentativePlacement;
use crate::request::CompiledRequest;
use crate::scheduler::Scheduler;
use crate::task::{ClassKey, UNBOUNDED};

impl Scheduler {
    /// For each host, the most that one of its queues offers to such a job, behind all that waits.
    pub fn backfill_windows(&mut self, key: &ClassKey) -> Vec<BackfillWindow> {
        let scale = self.normalisation();
        let mut blocked = self.block_all(&scale);
        self.reserve_for_blocked(&mut blocked, None, None);

        let request = CompiledRequest::new(key, &self.site);
        let mut matcher = self.matcher(Scenario::Now);
        let mut windows = Vec::new();
        let site = matcher.site;
        for host in site.host_ids().map(|id| &site.hosts[id]) {
            let all = host.instances.iter().map(|&id| matcher.window(&request, id));
            windows.extend(all.max_by_key(|it| (it.slots, it.lasting, it.host_reason.as_ref().map(progress))));
        }
        self.clear_reservations();
        windows
    }
}

impl Matcher<'_> {
    fn window(&mut self, request: &CompiledRequest, id: InstanceId) -> BackfillWindow {
        let host = self.site.instances[id].name.host.clone();
        if let Err(reason) = request.check_eligible(self.site, id) {
            return BackfillWindow { host, slots: 0, until: None, lasting: 0, host_reason: Some(reason) };
        }
        let Room { slots, rejection } = self.room_for(request, id, Span(1), u32::MAX);
        let lasting = self.room_for(request, id, UNBOUNDED, slots);
        let mut until = booked_from(&lasting);
        // What is named is the tightest booking, which need not be the first.
        while let Some(end) = until
            && let Some(earlier) = booked_from(&self.room_for(request, id, end - self.now, slots))
            && earlier < end
        {
            until = Some(earlier);
        }
        BackfillWindow { host, slots, until, lasting: lasting.slots, host_reason: rejection.map(|it| it.reason) }
    }

    fn room_for(&mut self, request: &CompiledRequest, id: InstanceId, length: Span, wanted: u32) -> Room {
        let mut placement = TentativePlacement { length, ..TentativePlacement::default() };
        let room = self.take(request, &mut placement, id, wanted);
        self.undo(&placement);
        room
    }
}

fn booked_from(room: &Room) -> Option<Timestamp> {
    match room.rejection.as_ref()?.reason {
        HostReason::Reserved { from, .. } => Some(from),
        _ => None,
    }
}
