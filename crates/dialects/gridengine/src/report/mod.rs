//! What the reporting commands share: their way with arguments, and how they show values.

pub mod arguments;
pub mod show;
pub mod xml;

/// The line above each job of `qstat -j` and `qacct -j`.
pub const JOB_RULE: &str = "==============================================================";
/// What a job's account is called when it has none.
pub const DEFAULT_ACCOUNT: &str = "sge";
pub const GIGABYTE: f64 = (1u64 << 30) as f64;
