//! Torque and Maui as one of Gridmill's dialects.

use std::ffi::OsString;
use std::path::Path;

use cell::Cell;
use frontend::Dialect;
use frontend::accounting::AccountingFormat;
use frontend::command::Command;
use frontend::remarks::FileReport;
use model::api::JobRef;
use model::job::{DialectName, Lifecycle, ResourceSpec};
use shepherd::JobEnvironment;

use crate::Torque;
use crate::ids::{self, Id};

impl Dialect for Torque {
    fn name(&self) -> DialectName {
        const { DialectName::new("Torque") }
    }

    fn keyword(&self) -> &'static str {
        "torque"
    }

    fn title(&self) -> &'static str {
        "Torque or Maui"
    }

    fn manual_page(&self) -> &'static str {
        "torque.md"
    }

    fn commands(&self) -> &'static [Command] {
        crate::COMMANDS
    }

    fn directory(&self) -> &'static str {
        "torque"
    }

    fn variables(&self, cell: &Cell) -> Vec<(&'static str, OsString)> {
        vec![("PBS_HOME", cell.root().into())]
    }

    fn directive_prefix(&self) -> &'static str {
        crate::request::directives::PREFIX
    }

    fn check_file(&self, path: &Path, bytes: &[u8]) -> Option<FileReport> {
        crate::check::file(path, bytes)
    }

    fn is_own_resource(&self, entry: &str) -> bool {
        crate::request::is_resource(entry)
    }

    fn change_resources(&self, request: &mut ResourceSpec, list: &str) -> anyhow::Result<Vec<String>> {
        crate::request::change_resources(request, list)
    }

    fn read_job_id(&self, word: &str, master: &str) -> Option<JobRef> {
        // `7.align` and `7-1` may be names.
        if !word.contains(['.', '@', '[']) || !ids::is_of(word, master) {
            return None;
        }
        Id::parse(word)?.references(None).pop()
    }

    fn job_environment(&self) -> &'static dyn JobEnvironment {
        &crate::job_environment::Environment
    }

    fn accounting(&self) -> AccountingFormat {
        crate::accounting::FORMAT
    }

    fn lifecycle(&self) -> Lifecycle {
        Lifecycle {
            default_queue: true,
            strict_dependencies: true,
            steps_without_pe: true,
            numbered_slots: true,
            per_process_limits: true,
            live_time_limit: true,
            kill_delay: Some(2),
            plain_exit_status: true,
            accounting_events: true,
            listed_after_end: true,
        }
    }
}
