//! A job while a front end puts it together.

use std::collections::HashSet;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::Arc;

use model::api::Submission;
use model::job::{HoldKinds, JobSpec, Payload, Variable};

use crate::Dialect;

/// What a submission is made of. A front end fills in the fields from its options, and then calls the methods for what
/// comes from the submitter's surroundings.
#[derive(Clone, Debug, Default)]
pub struct JobBuilder {
    pub spec: JobSpec,
    pub payload: Payload,
    pub holds: HoldKinds,
}

impl JobBuilder {
    /// A new job, which follows its dialect's conventions.
    pub fn new(dialect: &dyn Dialect) -> Self {
        let spec = JobSpec { dialect: dialect.name(), lifecycle: dialect.lifecycle(), ..JobSpec::default() };
        Self { spec, ..Self::default() }
    }

    /// A job that exists, to be changed.
    pub fn of(spec: JobSpec, payload: Payload) -> Self {
        Self { spec, payload, holds: HoldKinds::default() }
    }

    /// Unless it has a name, names it after a file. Each character that a name may not hold becomes `_`.
    pub fn name_after(&mut self, file: &str, is_barred: impl Fn(char) -> bool) {
        if self.spec.name.is_empty() {
            self.spec.name = file.replace(is_barred, "_").into();
        }
    }

    /// Passes on this process's whole environment. A variable that the job has already keeps its value.
    pub fn export_environment(&mut self) {
        let named = std::mem::take(&mut self.payload.environment.variables);
        let taken: HashSet<_> = named.iter().map(|variable| &variable.name).collect();
        let mut variables: Vec<_> = inherited_variables().filter(|variable| !taken.contains(&variable.name)).collect();
        variables.extend(named);
        self.payload.environment.variables = variables;
    }

    /// Notes these variables of this process, those that are set, as where the job came from.
    pub fn record_origin(&mut self, names: &[&str]) {
        for &name in names {
            if let Some(value) = std::env::var_os(name) {
                self.payload.environment.origin.push(Variable::new(name, value.into_vec()));
            }
        }
    }

    /// Notes the directory that it is submitted from.
    pub fn record_directory(&mut self, directory: PathBuf) {
        self.payload.environment.origin.push(Variable::new("WORKDIR", directory.into_os_string().into_vec()));
    }

    pub fn build(self) -> Submission {
        Submission { spec: self.spec, payload: Arc::new(self.payload), holds: self.holds, ..Submission::default() }
    }
}

/// The whole environment of this process.
pub fn inherited_variables() -> impl Iterator<Item = Variable> {
    std::env::vars_os().map(|(name, value)| Variable::new(name.into_vec(), value.into_vec()))
}
