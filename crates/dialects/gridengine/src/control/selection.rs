//! Which jobs a command line names.

use anyhow::{Context, Result, ensure};
use bstr::BStr;
use client::Client;
use model::api::{JobKey, JobRef, Selection};

use crate::options::notation;
use crate::usage::Flag;
use crate::words::Word;

pub const TASKS: Flag = Flag::value("-t", "n[-m[:s]]", "only these tasks of the job before it");
pub const USERS: Flag = Flag::value("-u", "user,...", "act on these users' jobs");

/// With `-u`, an empty list would otherwise mean all of those users' jobs.
pub const EMPTY_LIST: &str = "the list of jobs is empty";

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

/// The jobs that operands, `-t` and `-u` name. Other flags are the caller's business.
pub fn select(words: &[Word]) -> Result<Selection> {
    let mut selection = Selection::default();
    for &word in words {
        match word {
            Word::Operand(jobs) => selection.jobs.extend(job_refs(jobs)?),
            Word::Flag("-t", tasks) => {
                let job = selection.jobs.last_mut().context("-t must follow the job whose tasks it names")?;
                job.tasks = Some(notation::task_range(tasks)?);
            }
            Word::Flag("-u", users) => (notation::NAMES.read)(&mut selection.users, BStr::new(users)).context("-u")?,
            Word::Flag(..) => {}
        }
    }
    let has_list = words.iter().any(|word| matches!(word, Word::Operand(_)));
    ensure!(!has_list || !selection.jobs.is_empty(), EMPTY_LIST);
    Ok(selection)
}

/// Whose jobs a name means where `-u` does not say.
#[derive(Clone, Copy, PartialEq)]
pub enum NamesMean {
    /// For what cannot be undone. The master takes a name in an order this way unless it is told otherwise.
    Own,
    /// As in Grid Engine, everyone's for an operator or a manager.
    AllThatTheCallerControls,
}

/// Spells out the users among whose jobs the selection's names are looked for.
pub fn scoped(client: &mut Client, mut selection: Selection, meaning: NamesMean) -> Result<Selection> {
    if selection.users.is_empty() && selection.jobs.iter().any(|job| matches!(job.key, JobKey::Name(_))) {
        let me = client.ping()?;
        let everyone = meaning == NamesMean::AllThatTheCallerControls && (me.is_manager || me.is_operator);
        selection.users.push(if everyone { "*".into() } else { me.caller.owner.user.clone() });
    }
    Ok(selection)
}

pub fn require_jobs(selection: &Selection) -> Result<()> {
    ensure!(!model::is_default(selection), "no job is named; -help shows how to name them");
    Ok(())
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

    #[test]
    fn an_empty_list_is_not_all_of_a_users_jobs() {
        let user = Word::Flag("-u", "ann");
        let empty = Word::Operand("");
        assert_eq!(select(&[user, empty]).unwrap_err().to_string(), EMPTY_LIST);
        assert_eq!(select(&[user]).unwrap().users, ["ann"]);
        assert_eq!(select(&[Word::Operand("7"), empty]).unwrap().jobs.len(), 1);
    }
}
