//! When the condition of a dependency is met, and which tasks of two arrays wait for each other.

use model::job::{Condition, Job, Predecessor};
use model::{TaskRange, TaskSet};

/// Whether it can be met, or ruled out, before the predecessor's last task has ended.
pub fn may_be_decided_early(wait: &Predecessor) -> bool {
    wait.task.is_some() || wait.condition == Condition::Started
}

/// Whether it matters how the predecessor ends.
pub fn needs_result(condition: Condition) -> bool {
    !matches!(condition, Condition::Ended | Condition::TaskEnded)
}

/// Why a condition can never be met, now that the tasks that it is about have got as far as it asks.
pub fn why_unmet(wait: &Predecessor, other: &Job, has_run: bool) -> Option<String> {
    let id = other.id;
    let (subject, has_failed, has_run) = match wait.task {
        Some(task) if !other.has_task(task) => return Some(format!("there is no task {task} of job {id}")),
        Some(task) => (format!("task {task} of job {id}"), other.failed.contains(task), !other.has_skipped(task)),
        None => (format!("job {id}"), !other.failed.is_empty(), has_run),
    };
    match wait.condition {
        Condition::Succeeded if has_failed && wait.task.is_none() && other.spec.array.is_some() => {
            Some(format!("tasks {} of job {id} did not succeed", other.failed))
        }
        Condition::Succeeded if has_failed => Some(format!("{subject} did not succeed")),
        Condition::Failed if !has_failed => Some(format!("{subject} did not fail")),
        Condition::Started if !has_run => Some(format!("{subject} never started")),
        _ => None,
    }
}

/// Whether two arrays cover the same numbers. A task stands for those from its own up to the next task's.
pub fn cover_the_same(a: TaskRange, b: TaskRange) -> bool {
    let last = |range: TaskRange| u64::from(range.first) + (range.count() - 1) * u64::from(range.step);
    let ends_within = |a: TaskRange, b: TaskRange| (last(b)..last(b) + u64::from(b.step)).contains(&last(a));
    a.first == b.first && (a.last == b.last || ends_within(a, b) || ends_within(b, a))
}

/// Where the tasks of an array with `step` lie that share a number with `tasks`.
pub fn overlap_range(tasks: TaskRange, step: u32) -> TaskRange {
    TaskRange { first: tasks.first.saturating_sub(step - 1), last: tasks.last.saturating_add(tasks.step - 1), step: 1 }
}

/// The waiting tasks of a job that share a number with `tasks`.
pub fn overlapping(job: &Job, tasks: TaskRange) -> TaskSet {
    job.waiting.within(overlap_range(tasks, job.spec.tasks().step))
}

/// It joins neighbours, round by round. Adding each to one growing set would take quadratic time.
pub fn union_of(mut sets: Vec<TaskSet>) -> TaskSet {
    while sets.len() > 1 {
        sets = sets.chunks(2).map(|pair| pair[0].union(&pair[pair.len() - 1])).collect();
    }
    sets.pop().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arrays_with_different_steps_wait_for_the_tasks_that_cover_their_numbers() {
        let range = |first, last, step| TaskRange { first, last, step };
        assert!(cover_the_same(range(1, 6, 1), range(1, 5, 2)));
        assert!(!cover_the_same(range(1, 7, 1), range(1, 5, 2)));

        let mut job = Job { waiting: range(1, 5, 2).into(), ..Job::default() };
        job.spec.array = Some(range(1, 5, 2));
        assert_eq!(Vec::from_iter(overlapping(&job, range(4, 4, 1)).iter()), [3]);
        assert_eq!(Vec::from_iter(overlapping(&job, range(1, 1, 3)).iter()), [1, 3]);
    }
}
