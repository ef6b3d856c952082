//! The Standard Workload Format of the Parallel Workloads Archive.

use model::job::ResourceSpec;
use model::{NameValue, Span, Timestamp};

use crate::replay::{TracedJob, parallel};

/// The machine's size, if this line of the header gives it.
pub fn max_procs(line: &str) -> Option<u32> {
    line.trim_start().strip_prefix(';')?.trim_start().strip_prefix("MaxProcs:")?.trim().parse().ok()
}

/// Nothing for a job that has no run time, no time limit or no size.
pub fn job(line: &str) -> Result<Option<TracedJob>, String> {
    let fields: Vec<&str> = line.split_whitespace().collect();
    let field = |number: usize| {
        let text = fields.get(number - 1).ok_or_else(|| format!("it has {} fields, and a job has 18", fields.len()))?;
        let value = text.parse::<f64>().ok().filter(|value| value.abs() < 1e11);
        value
            .map(|value| value as i64)
            .ok_or_else(|| format!("field {number}, \"{text}\", is not a number of a likely size"))
    };
    let (user, submitted, run, given, asked, limit) =
        (field(12)?, field(2)?, field(4)?, field(5)?, field(8)?, field(9)?);
    let slots = u32::try_from(if asked > 0 { asked } else { given }).unwrap_or(0);
    Ok((run > 0 && limit > 0 && slots > 0).then(|| TracedJob {
        owner: crate::rig::owner(&format!("user{user}")),
        submitted: Timestamp::from_seconds(submitted),
        run: Span::from_seconds(run),
        resources: ResourceSpec {
            hard: vec![NameValue::new("h_rt", limit.to_string())],
            shape: parallel("*", slots),
            ..ResourceSpec::default()
        },
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_a_job_a_gap_or_a_problem() {
        let read = job("7 100 5 60 4 -1 -1 -1 600 -1 1 3 3 -1 -1 -1 -1 -1").unwrap().unwrap();
        assert_eq!((read.owner.user.as_str(), read.run.seconds(), read.resources.slot_bounds().min), ("user3", 60, 4));
        assert!(job("7 100 5 -1 4 -1 -1 4 600 -1 1 3").unwrap().is_none());
        assert_eq!(job("7 100 5").err().unwrap(), "it has 3 fields, and a job has 18");
        assert_eq!(max_procs(";  MaxProcs: 128"), Some(128));
    }
}
