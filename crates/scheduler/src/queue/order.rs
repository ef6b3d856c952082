//! Going through the waiting jobs in the order of their ranks, with one place held in each group.

use std::collections::BinaryHeap;

use model::JobId;

use super::group::Class;
use super::groups::Groups;
use super::job_tree::Entry;
use super::ranking::{Normalisation, Rank, Ranker};
use crate::ids::GroupId;

/// A job whose turn has come.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Turn {
    pub rank: Rank,
    pub group: GroupId,
    pub entry: Entry,
}

impl Turn {
    pub fn class(&self) -> Class {
        Class { group: self.group, sizes: self.entry.sizes }
    }

    /// Where its group goes on once it has been passed over.
    pub fn next_job(&self) -> JobId {
        JobId(self.entry.job.0 + 1)
    }
}

/// What ranks are worked out from.
#[derive(Clone, Copy)]
pub(crate) struct Ranks<'a> {
    pub ranker: Ranker<'a>,
    pub scale: &'a Normalisation,
    pub groups: &'a Groups,
}

impl Ranks<'_> {
    fn first_from(&self, id: GroupId, from: JobId) -> Option<Turn> {
        let group = &self.groups[id];
        let entry = group.waiting.first_from(from)?;
        Some(Turn { rank: self.ranker.rank(self.scale, group, entry.job, entry.submitted, 0), group: id, entry })
    }
}

/// Each group's next job, under the rank that it last had.
#[derive(Default)]
pub(crate) struct RankOrder(BinaryHeap<(Rank, GroupId, JobId)>);

impl RankOrder {
    /// Begins with the first job of every group.
    pub fn of_all(ranks: Ranks) -> Self {
        let firsts = ranks.groups.with_jobs().filter_map(|(id, _)| ranks.first_from(id, JobId(0)));
        Self(firsts.map(|turn| (turn.rank, turn.group, turn.entry.job)).collect())
    }

    pub fn push(&mut self, turn: Turn) {
        self.0.push((turn.rank, turn.group, turn.entry.job));
    }

    /// Lets a group go on with its first job from `from` on.
    pub fn resume(&mut self, ranks: Ranks, group: GroupId, from: JobId) {
        if let Some(turn) = ranks.first_from(group, from) {
            self.push(turn);
        }
    }

    /// The job of the highest rank, if that is `above` a given one. Its group has no further turn until it is resumed.
    pub fn pop(&mut self, ranks: Ranks, above: Option<Rank>) -> Option<Turn> {
        while self.0.peek().is_some_and(|&(rank, ..)| Some(rank) > above) {
            let (rank, group, job) = self.0.pop()?;
            let Some(turn) = ranks.first_from(group, job) else { continue };
            // A placement lowers the rank of all its owner's groups. They are ranked again when their turn comes.
            let next = self.0.peek().map(|&(next, ..)| next);
            if turn.rank >= rank || Some(turn.rank) > next.max(above) {
                return Some(turn);
            }
            self.push(turn);
        }
        None
    }
}
