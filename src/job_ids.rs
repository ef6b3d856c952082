//! How Gridmill's own commands read the jobs that they are given: by name, or by the id that any dialect prints.

use anyhow::{Result, bail};
use cell::{Cell, Manifest};
use model::api::{JobKey, JobRef};

/// The jobs of a list that commas or blanks part.
pub fn list(cell: &Cell, typed: &str) -> Result<Vec<JobRef>> {
    let mut jobs = gridengine::control::job_refs(typed)?;
    if jobs.iter().all(|job| matches!(job.key, JobKey::Id(_))) {
        return Ok(jobs);
    }
    let master = Manifest::read(cell)?.master;
    for job in &mut jobs {
        if let JobKey::Name(word) = &job.key
            && let Some(by_id) = frontend::dialect::all().iter().find_map(|dialect| dialect.read_job_id(word, &master))
        {
            *job = by_id;
        }
    }
    Ok(jobs)
}

pub fn one(cell: &Cell, typed: &str) -> Result<JobRef> {
    let [job] = &list(cell, typed)?[..] else { bail!("name one job") };
    Ok(job.clone())
}
