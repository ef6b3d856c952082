//! Where the life of a job differs between Grid Engine and Torque.

use serde::{Deserialize, Serialize};

/// Whose conventions a job follows: its variables, its output names and the commands on its `PATH`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Dialect {
    #[default]
    GridEngine,
    Torque,
}

/// Where the life of a job differs between dialects.
#[derive(Clone, Copy, Debug)]
pub struct Customs {
    /// A job that names no queue goes to the default one.
    pub default_queue: bool,
    /// The exit statuses 99 and 100 send a job back to the queue.
    pub special_statuses: bool,
    /// A name can stand for the job, so it is neither a number nor a pattern.
    pub names_select: bool,
    /// To ask for more priority than one may have is an error. Otherwise the job gets what it may.
    pub refuses_priority: bool,
    /// A dependency on a job that never existed is met.
    pub forgives_unknown_predecessors: bool,
    /// A job may start processes on its hosts with no parallel environment. They are accounted as part of it.
    pub free_steps: bool,
    /// The usual seconds between SIGTERM and SIGKILL. With none, a job is killed at once.
    pub kill_delay: Option<u32>,
    /// A new limit on its run time also holds for the tasks that run.
    pub run_time_follows: bool,
    /// The CPU time and the address space that it asks for each slot bound each process, and not their sum.
    pub limits_processes: bool,
    /// Its milestones are logged, and it stays listed for a time after its end.
    pub chronicled: bool,
}

impl Dialect {
    pub const fn customs(self) -> Customs {
        match self {
            Self::GridEngine => Customs {
                default_queue: false,
                special_statuses: true,
                names_select: true,
                refuses_priority: true,
                forgives_unknown_predecessors: true,
                free_steps: false,
                kill_delay: None,
                run_time_follows: false,
                limits_processes: false,
                chronicled: false,
            },
            Self::Torque => Customs {
                default_queue: true,
                special_statuses: false,
                names_select: false,
                refuses_priority: false,
                forgives_unknown_predecessors: false,
                free_steps: true,
                kill_delay: Some(2),
                run_time_follows: true,
                limits_processes: true,
                chronicled: true,
            },
        }
    }
}
