//! Torque's words in reasons and advice.

use std::collections::BTreeSet;

use frontend::json::Advice;
use frontend::wording::{Action, MemoryNeed, Wording};
use itertools::join;
use model::api;
use model::job::Shape;
use model::units::GPU;

/// The dialect of `gridmill env --torque`. `dialect.rs` has the rest of what it supplies.
pub struct Torque;

impl Wording for Torque {
    fn term<'a>(&self, native: &'a str) -> &'a str {
        match native {
            "h_rt" | "s_rt" => "walltime",
            "h_cpu" | "s_cpu" => "cput",
            "m_mem_free" | "h_rss" | "s_rss" | "mem_free" => "mem",
            "h_vmem" | "s_vmem" | "virtual_free" => "vmem",
            "h_data" => "pmem",
            "h_fsize" => "file",
            "hostname" => "hostlist",
            "-tc" => "its slot limit (-t %)",
            GPU => "gpus",
            other => other,
        }
    }

    fn capacity_attribute(&self, resource: &str) -> &'static str {
        match resource {
            "slots" => "np",
            GPU => "gpus",
            _ => "complex_values",
        }
    }

    fn project_option(&self) -> Option<&'static str> {
        None
    }

    fn request(&self, resource: &str, value: &str) -> String {
        match self.term(resource) {
            // The job may have asked for the total or for each processor, and the one does not replace the other.
            name @ ("mem" | "vmem" | "cput") => format!("{value} of {name} for each processor"),
            name @ ("walltime" | "file" | "gpus" | "hostlist" | "arch") => format!("-l {name}={value}"),
            "slots" => format!("-l nodes=1:ppn={value}"),
            name if value.parse::<u32>().is_ok() => format!("-l gres={name}:{value}"),
            name => format!("{name}={value}"),
        }
    }

    fn command(&self, action: Action<'_>) -> String {
        match action {
            Action::ReleaseHolds(letters) => format!("qrls -h {letters}"),
            Action::ReleaseJob(job) => format!("qrls {job}"),
            Action::AlterJob => "qalter".into(),
            Action::DeleteJob => "qdel".into(),
            Action::EnableQueue | Action::BringHostOnline => "pbsnodes -c".into(),
            Action::ClearQueueErrors(queues) => {
                let hosts: BTreeSet<_> = queues.iter().map(|queue| &queue.host).collect();
                format!("pbsnodes -c {}", join(&hosts, " "))
            }
            Action::StartQueue => "qmgr".into(),
            Action::StartScheduling => "qmgr -c 'set server scheduling = True'".into(),
            Action::SetHostSlots { slots, hosts } => format!("qmgr -c 'set node {} np = {slots}'", join(hosts, ",")),
            // Torque has no command for these. Through `gridmill`, the default dialect's run in any shell.
            Action::ClearJobErrors(_)
            | Action::ResumeQueue
            | Action::Set(_)
            | Action::AddTo(_)
            | Action::RemoveFrom(_)
            | Action::Edit(_) => format!("gridmill {}", frontend::dialect::first().command(action)),
        }
    }

    fn after_refusal(&self, advice: &api::Advice) -> String {
        match advice {
            api::Advice::AddAdminHost(host) => format!(" (gridmill qconf -ah {host})"),
            api::Advice::AddSubmitHost(host) => format!(" (qmgr -c 'set server submit_hosts += {host}')"),
            api::Advice::AddUser(_) => " with gridmill qconf -auser".into(),
            api::Advice::NameProject => "; a manager can give you a default_project".into(),
            api::Advice::MakeParallel => "; only gridmill qsub -pe makes one".into(),
            api::Advice::MakeRerunnable => "; submit it with -r y, or have a manager use qrerun -f".into(),
        }
    }

    fn slots_option(&self, _: &Shape, slots: u32) -> String {
        format!("-l nodes=1:ppn={slots}")
    }

    /// Torque's requests are for all of a job's hosts together.
    fn memory_advice(&self, MemoryNeed { resource, total, reason, .. }: MemoryNeed) -> Advice {
        let show = |bytes: u64| format!("{}mb", bytes >> 20);
        Advice::of_request(self.term(resource), total.asked.map(show), show(total.suggested), reason)
    }

    fn program_submission(&self) -> Option<&'static str> {
        None
    }
}
