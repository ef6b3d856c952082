//! A command line of `qalter` or `qresub`: which jobs it means, and what is to be different about them.

use std::collections::HashSet;
use std::ffi::OsString;
use std::io::Write;
use std::os::unix::ffi::OsStringExt;
use std::sync::Arc;

use anyhow::{Result, ensure};
use bstr::ByteSlice;
use client::Client;
use model::Bytes;
use model::api::{DetailQuery, Details, Selection};
use model::job::{JobSpec, Payload, StandardResource};

use super::selection::{EMPTY_LIST, NamesMean, job_refs, scoped};
use super::write_refusal;
use crate::options::{CommandLine, Given, ParsedJob, Tool, notation};
use crate::usage;

/// The jobs that a command line selects, and the options to apply to each.
pub struct Changes {
    pub selection: Selection,
    /// The options, applied to no job: it tells what they ask for.
    pub(super) asked: ParsedJob,
    options: Vec<Given>,
    arguments: Option<Vec<Bytes>>,
}

impl Changes {
    pub fn read(arguments: &[OsString]) -> Result<Self> {
        let line = CommandLine::read(Tool::Qalter, arguments)?;
        // Here -t picks tasks, and changes nothing.
        let (tasks, options): (Vec<_>, Vec<_>) = line.options.into_iter().partition(|it| it.option.flag.name == "-t");
        let mut asked = ParsedJob::default();
        asked.apply(&tasks)?;
        asked.apply(&options)?;
        for warning in asked.warnings.drain(..) {
            usage::warn(warning);
        }
        let mut selection = Selection { jobs: Vec::new(), users: asked.client_options.users.clone() };
        for list in &line.operands {
            selection.jobs.extend(job_refs(notation::text(list.as_bstr())?)?);
        }
        if selection.jobs.is_empty() {
            ensure!(line.operands.is_empty(), EMPTY_LIST);
            ensure!(tasks.is_empty(), "-t needs the job whose tasks it names");
        }
        for job in selection.jobs.iter_mut() {
            job.tasks = job.tasks.or(asked.job.spec.array);
        }
        Ok(Self { selection, asked, options, arguments: line.trailing })
    }

    pub fn applied_to(&self, spec: &JobSpec, payload: &Payload) -> Result<ParsedJob> {
        self.apply(ParsedJob::of(spec.clone(), payload.clone()))
    }

    /// Like [`Self::applied_to`], but `-l`, `-v` and their like keep the entries that they do not name.
    pub fn added_to(&self, spec: &JobSpec, payload: &Payload) -> Result<ParsedJob> {
        let mut parsed = ParsedJob::of(spec.clone(), payload.clone());
        parsed.keep_lists();
        if self.asked.client_options.export_all {
            let exported: HashSet<_> = std::env::vars_os().map(|(name, _)| name.into_vec()).collect();
            parsed.job.payload.environment.variables.retain(|variable| !exported.contains(&**variable.name));
        }
        self.apply(parsed)
    }

    pub fn mentions_variables(&self) -> bool {
        self.asked.mentioned().iter().any(|attribute| attribute.name == "v")
    }

    fn apply(&self, mut parsed: ParsedJob) -> Result<ParsedJob> {
        let before = parsed.job.spec.resources.clone();
        parsed.apply(&self.options)?;
        // A total for the whole job, which another dialect may have given, would outrank the new amount for each slot.
        for (total, each) in
            StandardResource::MEMORIES.into_iter().chain([(StandardResource::Cpu, StandardResource::SlotCpu)])
        {
            let amount = parsed.job.spec.resources.amount(each);
            if amount.is_some() && amount != before.amount(each) && before.amount(total).is_some() {
                Arc::make_mut(&mut parsed.job.spec.resources).clear_amount(total);
            }
        }
        parsed.export_environment();
        if let Some(arguments) = &self.arguments {
            parsed.job.payload.command.arguments = arguments.clone();
        }
        Ok(parsed)
    }

    /// What changes in the job itself, as opposed to its holds.
    pub(super) fn labels(&self) -> Vec<&'static str> {
        let attributes = self.asked.mentioned().iter().filter(|attribute| attribute.name != "w");
        attributes.map(|attribute| attribute.label).chain(self.arguments.as_ref().map(|_| "script arguments")).collect()
    }

    pub(super) fn names_tasks(&self) -> bool {
        self.selection.jobs.iter().any(|job| job.tasks.is_some())
    }

    /// Asks for the jobs that are meant, and reports each part of the selection that names none.
    pub(super) fn look_up(
        &self,
        client: &mut Client,
        meaning: NamesMean,
        query: DetailQuery,
        out: &mut dyn Write,
    ) -> Result<Details> {
        let selection = scoped(client, self.selection.clone(), meaning)?;
        let details = client.details(DetailQuery { selection, ..query })?;
        for refusal in &details.missing {
            write_refusal(out, refusal)?;
        }
        Ok(details)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_choice_of_jobs_or_tasks_never_widens_to_all_of_a_users() {
        let read = |words: &[&str]| Changes::read(&words.iter().map(OsString::from).collect::<Vec<_>>());
        let said = |words: &[&str]| read(words).err().expect("it was accepted").to_string();
        assert_eq!(said(&["-u", "ann", "-h", "u", ""]), EMPTY_LIST);
        assert_eq!(said(&["-u", "ann", "-h", "u", "-t", "1-2"]), "-t needs the job whose tasks it names");
        assert!(read(&["-h", "u", "-t", "1-2", "7"]).unwrap().names_tasks());
    }
}
