//! The commands that act on jobs and queues that exist.
//!
//! As in Grid Engine, what became of each job goes to standard output, a refusal included, and the others are still
//! acted on.

mod qalter;
mod qdel;
mod qhold;
mod qmod;
mod qresub;

use std::ffi::OsString;
use std::io::{self, Write};

use anyhow::{Context, Result};
use bstr::BStr;
use client::Client;
use model::api::{JobKey, JobRef, Refusal, Selection};
use model::job::Owner;
use model::{JobId, Name, TaskSet};
use nix::unistd::{Group, getegid, geteuid};

pub use qalter::{Changes, qalter};
pub use qdel::qdel;
pub use qhold::{qhold, qrls};
pub use qmod::qmod;
pub use qresub::{original, qresub};

use crate::options::notation;
use crate::report::arguments::{HELP, own_name};
use crate::usage::{self, Flag};

const TASKS: Flag = Flag::new("-t", "n[-m[:s]]", "only these tasks of the job before it");
const USERS: Flag = Flag::new("-u", "user,...", "act on these users' jobs");

/// A word of a command line whose flags take at most one operand.
pub(crate) enum Word<'a> {
    /// A flag's name, and its operand or nothing.
    Flag(&'static str, &'a str),
    Operand(&'a str),
}

pub(crate) fn words<'a>(arguments: &'a [OsString], flags: &[Flag]) -> Result<Vec<Word<'a>>> {
    let mut rest = arguments.iter().map(|word| notation::text(BStr::new(word.as_encoded_bytes())));
    let mut words = Vec::new();
    while let Some(word) = rest.next().transpose()? {
        let word = if word == "--help" { HELP.name } else { word };
        words.push(match flags.iter().find(|flag| flag.name == word) {
            Some(flag) if flag.operand.is_empty() => Word::Flag(flag.name, ""),
            Some(flag) => Word::Flag(flag.name, rest.next().ok_or_else(|| usage::missing_operand(flag))??),
            None if word.starts_with('-') => return Err(usage::unknown_flag(word, flags)),
            None => Word::Operand(word),
        });
    }
    Ok(words)
}

/// The jobs of a list such as `7,8.2-4,align*`. Only an id can have tasks after a dot, since names hold dots too.
pub fn job_refs(list: &str) -> Result<Vec<JobRef>> {
    let job_ref = |word: &str| {
        let is_range = |text: &str| !text.is_empty() && text.bytes().all(|byte| b"0123456789-:".contains(&byte));
        Ok(match word.split_once('.').map(|(job, tasks)| (JobKey::parse(job), tasks)) {
            Some((key @ JobKey::Id(_), tasks)) if is_range(tasks) => {
                JobRef { key, tasks: Some(notation::task_range(tasks)?) }
            }
            _ => JobRef { key: JobKey::parse(word), tasks: None },
        })
    };
    notation::items(BStr::new(list))?.map(job_ref).collect()
}

/// Takes in jobs, `-t` and `-u`.
fn select(selection: &mut Selection, word: &Word) -> Result<()> {
    match *word {
        Word::Operand(jobs) => selection.jobs.extend(job_refs(jobs)?),
        Word::Flag("-t", tasks) => {
            let job = selection.jobs.last_mut().context("-t must follow the job whose tasks it names")?;
            job.tasks = Some(notation::task_range(tasks)?);
        }
        Word::Flag("-u", users) => (notation::NAMES.read)(&mut selection.users, BStr::new(users))?,
        Word::Flag(..) => {}
    }
    Ok(())
}

/// Whose jobs a name means where `-u` does not say.
#[derive(Clone, Copy, PartialEq)]
enum NamesMean {
    /// For what cannot be undone. The master takes a name in an order this way unless it is told otherwise.
    Own,
    /// As in Grid Engine, everyone's for an operator or a manager.
    AllThatTheCallerControls,
}

/// Spells out the users among whose jobs the selection's names are looked for.
fn scoped(client: &mut Client, mut selection: Selection, meaning: NamesMean) -> Result<Selection> {
    if selection.users.is_empty() && selection.jobs.iter().any(|job| matches!(job.key, JobKey::Name(_))) {
        let me = client.ping()?;
        let everyone = meaning == NamesMean::AllThatTheCallerControls && (me.is_manager || me.is_operator);
        selection.users.push(if everyone { "*".into() } else { me.caller.owner.user.clone() });
    }
    Ok(selection)
}

fn require_jobs(selection: &Selection) -> Result<()> {
    anyhow::ensure!(!model::is_default(selection), "no job is named; -help shows how to name them");
    Ok(())
}

/// The caller, as messages name them.
pub(crate) fn user_name() -> Name {
    own_name().unwrap_or_else(|_| geteuid().to_string().into())
}

/// The caller, as the master would see them.
pub(crate) fn caller() -> Owner {
    let (uid, gid) = (geteuid(), getegid());
    let group = Group::from_gid(gid).ok().flatten().map_or_else(|| gid.to_string(), |group| group.name);
    Owner { user: user_name(), uid: uid.as_raw(), group: group.into(), gid: gid.as_raw() }
}

/// `job 7`, or `job-array task 7.2` for each task.
fn subjects(job: JobId, tasks: &Option<TaskSet>) -> impl Iterator<Item = String> {
    let each = tasks.iter().flat_map(TaskSet::iter).map(move |task| format!("job-array task {job}.{task}"));
    tasks.is_none().then(|| format!("job {job}")).into_iter().chain(each)
}

fn write_refusal(out: &mut dyn Write, refusal: &Refusal) -> io::Result<()> {
    match refusal {
        Refusal::NoSuchJob(_) => writeln!(out, "denied: {refusal}"),
        Refusal::NoSuchTasks { job, tasks } if tasks.count() == 1 => {
            writeln!(out, "job \"{job}\" task \"{}\" does not exist", tasks.first)
        }
        Refusal::NoJobsOf(users) => writeln!(out, "There is no job registered for the following users: {users}"),
        _ => writeln!(out, "{refusal}"),
    }
}

#[cfg(test)]
mod tests {
    use model::TaskRange;

    use super::*;

    #[test]
    fn only_an_id_has_tasks_after_a_dot() {
        let refs = job_refs("7,8.2-6:2 01_trim.sh,3.sh,run.2").unwrap();
        let keys: Vec<_> = refs.iter().map(|job| job.key.to_string()).collect();
        assert_eq!(keys, ["7", "8", "01_trim.sh", "3.sh", "run.2"]);
        assert_eq!(refs[1].tasks, Some(TaskRange { first: 2, last: 6, step: 2 }));
        assert!(job_refs("7.0").is_err());
    }
}
