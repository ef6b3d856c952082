//! Grid Engine as one of Gridmill's dialects.

use std::ffi::OsString;
use std::path::Path;

use cell::Cell;
use frontend::Dialect;
use frontend::accounting::AccountingFormat;
use frontend::command::Command;
use frontend::remarks::FileReport;
use model::job::{DialectName, Lifecycle};
use shepherd::JobEnvironment;

use crate::GridEngine;

impl Dialect for GridEngine {
    fn name(&self) -> DialectName {
        DialectName::FIRST
    }

    fn keyword(&self) -> &'static str {
        "gridengine"
    }

    fn title(&self) -> &'static str {
        "Grid Engine"
    }

    fn manual_page(&self) -> &'static str {
        "compatibility.md"
    }

    fn commands(&self) -> &'static [Command] {
        crate::COMMANDS
    }

    fn directory(&self) -> &'static str {
        cell::ARCH
    }

    fn variables(&self, cell: &Cell) -> Vec<(&'static str, OsString)> {
        vec![("SGE_ROOT", cell.root().into()), ("SGE_CELL", cell::SGE_CELL.into())]
    }

    fn variable_prefix(&self) -> Option<&'static str> {
        Some("SGE_")
    }

    fn directive_prefix(&self) -> &'static str {
        crate::submit::script::DIRECTIVE_PREFIX
    }

    /// What no other dialect claims is taken for one of its scripts.
    fn check_file(&self, path: &Path, bytes: &[u8]) -> Option<FileReport> {
        Some(crate::submit::check_file(path, bytes))
    }

    fn job_environment(&self) -> &'static dyn JobEnvironment {
        &crate::job_environment::Environment
    }

    fn accounting(&self) -> AccountingFormat {
        crate::accounting::FORMAT
    }

    fn lifecycle(&self) -> Lifecycle {
        Lifecycle::default()
    }
}
