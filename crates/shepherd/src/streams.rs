//! Where the standard streams of a process lead.

use std::path::PathBuf;

/// The file that discards what is written to it.
pub const NULL: &str = "/dev/null";

/// A file that the job's owner opens. If `path` is a directory, it is `default_name` in there.
#[derive(Clone, Debug, PartialEq)]
pub struct Output {
    pub path: PathBuf,
    pub default_name: String,
    /// What it holds is dropped first.
    pub replace: bool,
}

/// The files of one process.
#[derive(Clone, Debug)]
pub struct Streams {
    pub stdin: PathBuf,
    pub stdout: Output,
    /// Nothing where it is merged into standard output.
    pub stderr: Option<Output>,
}

impl Streams {
    pub fn replacing(mut self, replace: bool) -> Self {
        self.stdout.replace = replace;
        if let Some(stderr) = &mut self.stderr {
            stderr.replace = replace;
        }
        self
    }

    pub fn null() -> Self {
        Self {
            stdin: NULL.into(),
            stdout: Output { path: NULL.into(), default_name: String::new(), replace: false },
            stderr: None,
        }
    }
}

/// Whose output is meant.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StreamsOf {
    /// The job's, which its prolog and epilog share.
    Job,
    /// That of `start_proc_args` and `stop_proc_args`.
    PeProcedure,
}
