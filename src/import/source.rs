//! What is read from another scheduler.

use std::path::PathBuf;

use frontend::remarks::ImportedSetting;
use model::accounting::Record;
use model::api::Refusal;
use model::config::Edit;
use model::{JobId, Name};

/// Reads one line of an accounting file, without its newline. A line may be sound and no record, as a comment is.
/// The error completes "FILE:LINE: ".
pub type ReadLine = fn(&str) -> Result<Option<Record>, String>;

/// What another scheduler's site comes to in Gridmill's terms.
pub struct Source {
    /// To the configuration that the source was shown.
    pub edits: Vec<Edit>,
    /// The files and lines that the edits came from, for errors. It may be empty.
    pub locations: ::gridengine::conf::Locations,
    /// Queue instances to disable, in the patterns of `qmod -d`.
    pub disabled: Vec<Name>,
    /// For the cell's `common` directory, by name.
    pub files: Vec<(&'static str, Vec<u8>)>,
    /// Every setting of the source, and what became of it.
    pub settings: Vec<ImportedSetting>,
    /// The oldest first.
    pub accounting: Vec<PathBuf>,
    pub read_line: ReadLine,
    /// The last number that the scheduler says it gave. Numbering goes on above this and above every record.
    pub last_job: JobId,
}

impl Source {
    /// One with nothing but history.
    pub fn of_accounting(accounting: Vec<PathBuf>, read_line: ReadLine) -> Self {
        let (edits, locations, disabled, files, settings, last_job) = Default::default();
        Self { edits, locations, disabled, files, settings, accounting, read_line, last_job }
    }

    /// With the file and the line of the edit that was refused.
    pub fn explain(&self, refusal: Refusal) -> anyhow::Error {
        match &refusal {
            Refusal::Config(error) => anyhow::anyhow!(self.locations.locate(error)),
            _ => refusal.into(),
        }
    }
}
