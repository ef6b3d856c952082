//! How many tasks each queue and the server have in each state, for `qstat` and `qmgr`.

use std::collections::BTreeMap;

use anyhow::Result;
use model::Name;
use model::api::StatusQuery;
use model::config::{Config, WHOLE_CLUSTER};

use crate::attributes::Attributes;
use crate::jobs::State;
use crate::qmgr::Values;
use crate::server::{Server, Site};

/// None is ever in transit, since a job is routed when it is submitted.
#[derive(Clone, Copy, Default)]
pub struct Tasks {
    pub queued: u64,
    pub running: u64,
    pub held: u64,
    pub waiting: u64,
    pub exiting: u64,
    pub complete: u64,
}

impl Tasks {
    fn add(&mut self, state: State, count: u64) {
        *match state {
            State::Queued => &mut self.queued,
            State::Running | State::Suspended => &mut self.running,
            State::Held => &mut self.held,
            State::Waiting => &mut self.waiting,
            State::Exiting => &mut self.exiting,
            State::Complete => &mut self.complete,
        } += count;
    }

    pub fn total(self) -> u64 {
        self.queued + self.running + self.held + self.waiting + self.exiting + self.complete
    }
}

/// For each queue, and for [`WHOLE_CLUSTER`].
pub struct Counts(BTreeMap<Name, Tasks>);

impl Counts {
    pub fn survey(server: &mut Server) -> Result<(Site, Self)> {
        let (site, status) = server.survey(StatusQuery { finished: true, kept: true, ..StatusQuery::default() })?;
        let mut counts: BTreeMap<Name, Tasks> = BTreeMap::new();
        let listed = status.jobs.iter().filter(|view| site.lists(&view.job));
        for (queue, state, count) in listed.flat_map(|view| site.tally(view)) {
            for place in [queue, WHOLE_CLUSTER.into()] {
                counts.entry(place).or_default().add(state, count);
            }
        }
        Ok((site, Self(counts)))
    }

    pub fn of(&self, queue: &str) -> Tasks {
        self.0.get(queue).copied().unwrap_or_default()
    }

    /// The attributes of a queue or of the server, with those that say how it stands.
    pub fn attributes(&self, config: &Config, queue: &str, values: &Values) -> Attributes {
        let tasks @ Tasks { queued, running, held, waiting, exiting, complete } = self.of(queue);
        let (first, rest): (Vec<_>, Vec<_>) =
            values.iter().partition(|(name, _)| ["queue_type", "scheduling"].contains(&name.as_str()));
        let mut all = Attributes::default();
        all.maybe("server_state", (queue == WHOLE_CLUSTER).then(|| server_state(config)));
        for (name, value) in first {
            all.add(name, value);
        }
        all.add("total_jobs", tasks.total());
        let states = format!("Transit:0 Queued:{queued} Held:{held} Waiting:{waiting} Running:{running}");
        all.add("state_count", format_args!("{states} Exiting:{exiting} Complete:{complete}"));
        for (name, value) in rest {
            all.add(name, value);
        }
        all
    }
}

pub fn server_state(config: &Config) -> &'static str {
    if config.is_stopped(WHOLE_CLUSTER) { "Idle" } else { "Active" }
}
