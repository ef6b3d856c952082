//! `qdel`

use std::ffi::OsString;
use std::io::Write;

use anyhow::Result;
use client::Client;
use model::Name;
use model::api::{JobAction, JobKey, JobOutcome, JobRef, Refusal, Selection};

use super::{HELP, TASKS, USERS, Word, require_jobs, select, subjects, user_name, words, write_refusal};
use crate::report::notation;
use crate::usage::{self, Flag};

const FLAGS: &[Flag] = &[Flag::new("-f", "", "do not wait for a host that is out of reach"), HELP, TASKS, USERS];

pub fn qdel(arguments: &[OsString], out: &mut dyn Write) -> Result<u8> {
    let (mut selection, mut force) = (Selection::default(), false);
    for word in words(arguments, FLAGS)? {
        match word {
            Word::Flag("-help", _) => return Ok(usage::help(out, "qdel [options] job[.tasks],...", FLAGS).map(|()| 0)?),
            Word::Flag("-f", _) => force = true,
            word => select(&mut selection, &word)?,
        }
    }
    require_jobs(&selection)?;
    let (user, mut status) = (user_name(), 0);
    let mut client = Client::connect()?;
    for part in own_by_default(selection, &user) {
        let users = part.users.join(",");
        for outcome in client.control_jobs(part, JobAction::Delete { force })? {
            match outcome {
                JobOutcome::Done { job, tasks: None } => writeln!(out, "{user} has deleted job {job}")?,
                JobOutcome::Done { job, tasks: Some(tasks) } if tasks.len() == 1 => {
                    writeln!(out, "{user} has deleted job-array task {job}.{tasks}")?
                }
                JobOutcome::Done { job, tasks: Some(tasks) } => {
                    writeln!(out, "{user} has deleted job-array tasks {} of job {job}", notation::tasks(&tasks))?
                }
                JobOutcome::Stopping { job, tasks } => subjects(job, &tasks)
                    .try_for_each(|subject| writeln!(out, "{user} has registered the {subject} for deletion"))?,
                JobOutcome::Unchanged { job, tasks } => {
                    subjects(job, &tasks).try_for_each(|subject| writeln!(out, "{subject} is already in deletion"))?
                }
                JobOutcome::Refused(refusal) => {
                    match refusal {
                        Refusal::NoSuchJob(JobKey::Name(name)) => {
                            writeln!(out, "The job {name} of user(s) {users} does not exist")?
                        }
                        refusal => write_refusal(out, &refusal)?,
                    }
                    status = 1;
                }
            }
        }
    }
    Ok(status)
}

/// Without `-u`, a name means only the caller's own jobs, even for a manager. The order is kept.
fn own_by_default(selection: Selection, user: &Name) -> Vec<Selection> {
    if !selection.users.is_empty() {
        return vec![selection];
    }
    let is_name = |job: &JobRef| matches!(job.key, JobKey::Name(_));
    let part = |jobs: &[JobRef]| Selection {
        jobs: jobs.to_vec(),
        users: Vec::from_iter(is_name(&jobs[0]).then(|| user.clone())),
    };
    selection.jobs.chunk_by(|a, b| is_name(a) == is_name(b)).map(part).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_never_reaches_other_users_jobs_unless_they_are_named() {
        let parts = |users: &[&str]| {
            let selection = Selection {
                jobs: crate::control::job_refs("1,2,*,3").unwrap(),
                users: users.iter().map(Name::new).collect(),
            };
            own_by_default(selection, &"root".into())
                .iter()
                .map(|part| format!("{} of {}", part.jobs.len(), part.users.concat()))
                .collect::<Vec<_>>()
        };
        assert_eq!(parts(&[]), ["2 of ", "1 of root", "1 of "]);
        assert_eq!(parts(&["ann"]), ["4 of ann"]);
    }
}
