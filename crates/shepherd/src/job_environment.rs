//! What a shepherd asks of a dialect. The program's `main` supplies the implementations, as [`Environments`].

use std::path::PathBuf;

use cell::Cell;
use model::Bytes;
use model::accounting::{ExitStatus, LimitExceeded};
use model::job::DialectName;

use crate::command::CommandLine;
use crate::context::Context;
use crate::streams::{Streams, StreamsOf};
use crate::text::Variables;

/// A file that is in the shepherd's directory while a step runs, for anyone to read.
pub struct HostFile {
    pub path: PathBuf,
    pub text: String,
}

/// All that differs between dialects in how a job is run.
///
/// Its methods are called in the shepherd, as root, so they must not touch a path that the job's owner chose.
pub trait JobEnvironment: Sync {
    /// The directory of the dialect's commands, which comes first on the job's `PATH`.
    fn commands(&self, cell: &Cell) -> PathBuf;

    /// Adds the dialect's own variables to those that every job has, and removes any that came from another job.
    fn add_variables(&self, step: &Context, variables: &mut Variables);

    /// The variables that are to name the files of standard input, output and error, once those are open.
    fn stream_variables(&self) -> Option<[&'static str; 3]>;

    /// The files that list the job's hosts.
    fn host_files(&self, step: &Context) -> Vec<HostFile>;

    /// The files that the job chose, or else the default ones.
    fn streams(&self, step: &Context, of: StreamsOf) -> Streams;

    /// Whether output files are emptied first. Otherwise they are appended to.
    fn replaces_output(&self, step: &Context) -> bool;

    /// For a batch job that chose no shell. Nothing means its owner's.
    fn default_shell(&self, step: &Context) -> Option<Bytes>;

    /// What runs the job's script, which has this text.
    fn script_command(&self, step: &Context, script: &[u8]) -> CommandLine;

    /// Whether the script is the job's standard input.
    fn reads_script_from_stdin(&self, step: &Context) -> bool;

    /// The line for the error output of a job that was killed at a limit. Nothing means Gridmill's own.
    fn kill_notice(&self, exceeded: &LimitExceeded) -> Option<String>;
}

/// What the site's hooks are told. They are part of its configuration, so this is the same for jobs of every dialect.
pub trait HookEnvironment: Sync {
    /// The value of each `$name` in a hook's command line. `job_pid` is known while the job runs.
    fn placeholders(&self, step: &Context, job_pid: Option<i32>) -> Vec<(&'static str, Bytes)>;

    /// The files that those name.
    fn host_files(&self, step: &Context) -> Vec<HostFile>;

    /// Tells a queue's `starter_method` how the job would have been started without it.
    fn add_starter_variables(&self, step: &Context, variables: &mut Variables);

    /// Tells a hook after the job how that ended.
    fn add_exit_variables(&self, status: ExitStatus, variables: &mut Variables);
}

/// The environments that a program has.
#[derive(Clone, Copy)]
pub struct Environments {
    /// Gives nothing for a dialect that the program lacks.
    pub for_dialect: fn(DialectName) -> Option<&'static dyn JobEnvironment>,
    pub hooks: &'static dyn HookEnvironment,
}

impl Environments {
    pub(crate) fn find(&self, dialect: DialectName) -> Result<&'static dyn JobEnvironment, String> {
        (self.for_dialect)(dialect).ok_or_else(|| format!("this host's Gridmill lacks the dialect {dialect:?}"))
    }
}
