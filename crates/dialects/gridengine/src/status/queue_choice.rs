//! The options that pick queue instances, which `qstat` and `qselect` share.

use anyhow::Result;
use frontend::flag::Operand::{Required, Rest};
use model::api::{QueueFilter, QueueView};

use super::queues;
use crate::report::arguments::Argument;
use crate::usage::Flag;

pub const BY_RESOURCE: Flag =
    Flag::new("-l", &[Required, Rest], "resource[=value],...", "only queues that could meet these requests");
pub const BY_PE: Flag =
    Flag::new("-pe", &[Required, Rest], "pe,...", "only queues with one of these parallel environments");
pub const BY_NAME: Flag =
    Flag::new("-q", &[Required, Rest], "queue,...", "only these queues: queue, queue@host, queue@@group");
pub const BY_STATE: Flag =
    Flag::new("-qs", &[Required], "{a|c|d|o|s|u|A|C|D|E|S}", "only queues in one of these states");
pub const BY_ACCESS: Flag = Flag::new("-U", &[Required, Rest], "user,...", "only queues that admit all of these users");

/// Which queue instances are meant.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct QueueChoice {
    pub filter: QueueFilter,
    /// Letters of queue states. None means any state.
    pub states: String,
}

impl QueueChoice {
    pub fn take(&mut self, argument: &Argument) -> Result<()> {
        match argument.flag {
            "-l" => self.filter.requests.extend(argument.requests()),
            "-pe" => self.filter.pes.extend(argument.list()),
            "-q" => self.filter.queues.extend(argument.list()),
            "-qs" => self.states += &argument.letters(queues::STATE_LETTERS)?,
            "-U" => self.filter.admitting.extend(argument.users()?),
            _ => {}
        }
        Ok(())
    }

    pub fn admits(&self, queue: &QueueView) -> bool {
        self.states.is_empty() || queue.conditions.iter().any(|state| self.states.contains(queues::letter(state)))
    }
}
