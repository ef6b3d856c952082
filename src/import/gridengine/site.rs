//! What a live Grid Engine and a saved one have in common.

use std::path::{Path, PathBuf};

use anyhow::Context;
use frontend::remarks::{Disposition, ImportedSetting};
use gridengine::conf;
use model::JobId;
use model::config::Kind;

/// A Grid Engine cell, live or saved.
pub(super) trait Site {
    /// Its `common` directory, or the copy of that.
    fn common(&self) -> PathBuf;
    /// The last number that it gave, and what there is to say about jobs that have not ended.
    fn numbering(&self) -> anyhow::Result<(JobId, Vec<ImportedSetting>)>;
    fn objects(&self) -> anyhow::Result<Vec<(Kind, conf::Source)>>;
    /// The queue instances in one of the states of `qstat -qs`. Nothing if it cannot tell.
    fn instances(&self, state: &str) -> anyhow::Result<Option<Vec<String>>>;
}

/// Nothing if there is no such file.
pub(super) fn read_if_there(path: &Path) -> anyhow::Result<Option<Vec<u8>>> {
    match std::fs::read(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
        read => read.map(Some).with_context(|| format!("cannot read {}", path.display())),
    }
}

/// The qmaster's note of the last job number, in a directory that may be on its host alone.
pub(super) fn sequence_number(directory: &Path) -> anyhow::Result<(JobId, ImportedSetting)> {
    let path = directory.join("jobseqnum");
    let Some(bytes) = read_if_there(&path)? else {
        let why = format!("there is no {}, so numbering goes on from the highest job that is known", path.display());
        return Ok((JobId(0), ImportedSetting::new("jobs", "jobseqnum", "", Disposition::WithoutEffect(why))));
    };
    let number = String::from_utf8_lossy(&bytes).trim().parse();
    let last = JobId(number.with_context(|| format!("{} holds no job number", path.display()))?);
    Ok((last, ImportedSetting::new("jobs", "jobseqnum", last, Disposition::CarriedOver)))
}
