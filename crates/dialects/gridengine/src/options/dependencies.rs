//! The operand of `-hold_jid` and its kin.
//!
//! A name that no job has holds nothing, so a mistake that passed for a name would start the job at once.

use anyhow::{Result, bail, ensure};
use bstr::BStr;
use itertools::join;
use model::Bytes;
use model::api::{JobKey, JobRef};
use model::job::{Condition, Dependency};

use super::{ParsedJob, notation};
use crate::control::job_refs;

pub(super) fn read(parsed: &mut ParsedJob, list: &BStr, condition: Condition) -> Result<()> {
    for word in notation::names(list)?.filter(|&word| word != "NONE") {
        if word.contains('$') {
            parsed.warnings.push(format!("\"{word}\" is taken for a job's name, since no shell has expanded it"));
        }
        if word.contains('-') && word.chars().all(|c| c.is_ascii_digit() || c == '-') {
            parsed.warnings.push(format!("\"{word}\" is taken for a job's name; ids are listed with commas"));
        }
        if word.contains('_') && word.chars().all(|c| c.is_ascii_digit() || c == '_') {
            parsed.warnings.push(format!("\"{word}\" is taken for a job's name; a task is written 7.2"));
        }
        parsed.job.spec.dependencies.push(dependency(word.trim_matches(['"', '\'']), condition)?);
    }
    // Scripts build such lists up from nothing, so an empty entry is no mistake in itself.
    if notation::text(list)?.split(',').any(|entry| entry.trim().is_empty()) {
        parsed.warnings.push(format!("the list of jobs {list:?} has an empty entry, which holds nothing"));
    }
    Ok(())
}

pub(super) fn show(parsed: &ParsedJob, condition: Condition) -> Bytes {
    let own = parsed.job.spec.dependencies.iter().filter(|it| it.condition == condition);
    join(own.map(|it| it.task.map_or_else(|| it.on.to_string(), |task| format!("{}.{task}", it.on))), ",").into()
}

fn dependency(word: &str, condition: Condition) -> Result<Dependency> {
    // `$JOB_ID.$SGE_TASK_ID`, in a job that is no array.
    let word = word.strip_suffix(".undefined").filter(|id| matches!(JobKey::parse(id), JobKey::Id(_))).unwrap_or(word);
    let Some(JobRef { key, tasks }) = job_refs(word)?.pop() else { bail!("a job's id or name is empty") };
    if let JobKey::Name(name) = &key {
        ensure!(!name.starts_with('-'), "\"{name}\" looks like an option, so the list of jobs is missing");
        ensure!(
            !is_malformed(name) && !is_wrapped(name),
            "\"{name}\" is no job's id or name; write 7, 7.2, 7.1-9:1 or a name, with commas between"
        );
    }
    // A range is what `qsub -terse` prints for an array, and stands for all of it.
    let task = tasks.filter(|tasks| tasks.count() == 1).map(|tasks| tasks.first);
    if condition == Condition::TaskEnded {
        ensure!(task.is_none() || word.contains('-'), "\"{word}\" is one task; name the whole array");
        return Ok(Dependency { on: key.to_string().into(), condition, task: None });
    }
    Ok(Dependency { on: key.to_string().into(), condition, task })
}

/// What no name holds, an id with something missing after it, ids with the wrong thing between them, or Torque's `7[]`.
fn is_malformed(name: &str) -> bool {
    let after_id = name.trim_start_matches(|c: char| c.is_ascii_digit());
    let has_id = after_id.len() < name.len();
    let is_only_ids = after_id.starts_with(['.', ';', '+', '|', '&'])
        && after_id.chars().all(|c| c.is_ascii_digit() || ".;+|&-".contains(c));
    let index = after_id.strip_prefix('[').and_then(|rest| rest.split_once(']'));
    let has_index = index.is_some_and(|(index, _)| index.chars().all(|c| c.is_ascii_digit()));
    name.contains(|c: char| c.is_control() || "/:@\\".contains(c)) || has_id && (is_only_ids || has_index)
}

/// An id as another program prints it, such as `(7)`, `+7` or Python's `b'7'`; a piece of a printed list, such as
/// `['align'`; or a number that is too large for an id.
fn is_wrapped(name: &str) -> bool {
    const WRAPPERS: &str = "()[]{}<>'\"`\u{2018}\u{2019}\u{201c}\u{201d}+#%";
    let inner = name.strip_prefix("b'").unwrap_or(name).trim_matches(|c| WRAPPERS.contains(c));
    let is_number = inner.chars().all(|c| c.is_ascii_digit());
    let is_wrapped_task = inner != name && inner.chars().all(|c| c.is_ascii_digit() || c == '.');
    let opens_list = name.strip_prefix(['[', '(', '{']).is_some_and(|rest| rest.starts_with(['\'', '"']));
    let closes_list = name.strip_suffix([']', ')', '}']).is_some_and(|rest| rest.ends_with(['\'', '"']));
    is_number || is_wrapped_task || opens_list || closes_list
}
