//! `qalter`: applies options of `qsub` to a job that is already in the queue, or to some of its members.

use std::ffi::OsString;
use std::io::Write;

use anyhow::Result;
use frontend::JobBuilder;
use frontend::command::warn;
use frontend::flag::{Flag, Operand};
use model::api::{Alteration, DetailQuery, JobAction, Reply, Request};
use model::job::{HoldKinds, Job, JobSpec, Payload, StandardResource};
use model::{Bytes, TaskRange, TaskSet};

use super::{each_job, qhold};
use crate::arguments::{Operands, Syntax};
use crate::fault::{Code, Fault, USAGE_STATUS};
use crate::ids::Id;
use crate::request::options::ParsedJob;
use crate::request::resources;
use crate::server::Server;

pub const SYNTAX: Syntax = Syntax {
    usage: "qalter [-a date] [-A account] [-e path] [-h uos|n] [-j oe|eo|n] [-k o|e|oe|n] [-l resources] [-m abefnp]
       [-M addresses] [-n] [-N name] [-o path] [-p priority] [-r y|n] [-S shell] [-t [indices][%limit]] [-v variables]
       [-W name=value] job...",
    flags: &[
        Flag::value("-a", "date", "start no earlier than [[[[CC]YY]MM]DD]hhmm[.SS]"),
        Flag::value("-A", "account", "label the job with this account"),
        Flag::value("-c", "none", "take no checkpoints, which is the only choice"),
        Flag::value("-e", "path", "the file or directory for standard error"),
        Flag::value("-h", "uos|n", "add user, operator or system holds; n releases the user hold"),
        Flag::value("-j", "oe|eo|n", "send both streams to the output file, to the error file, or keep them apart"),
        Flag::value("-k", "o|e|oe|n", "write these streams to the home directory"),
        Flag::value("-l", "resources", "change these resources; of a running job, only walltime"),
        Flag::value("-m", "abefnp", "send mail on abort, begin, end or failure; n or p for none"),
        Flag::value("-M", "addresses", "send mail to these addresses"),
        Flag::switch("-n", "share no node with another job"),
        Flag::value("-N", "name", "rename the job"),
        Flag::value("-o", "path", "the file or directory for standard output"),
        Flag::value("-p", "priority", "from -1024 to 1023; above 0 it counts only from an operator"),
        Flag::value("-q", "queue", "move the job to this queue"),
        Flag::value("-r", "y|n", "whether the job may be run again"),
        Flag::value("-S", "shell", "the shell that reads the script"),
        Flag::value("-t", "[indices][%limit]", "change only these members of an array, or how many run at once"),
        Flag::new("-u", &[Operand::Name], "user", "whom the job runs as, which can only be the caller"),
        Flag::value("-v", "variables", "pass NAME[=value],... to the job"),
        Flag::value("-W", "name=value", "set depend, group_list, umask or x"),
    ],
    refused: "",
    operands: Operands::OneOrMore,
    status: USAGE_STATUS,
};

type Options<'a> = &'a [(char, Bytes)];

pub fn main(arguments: &[OsString], _: &mut dyn Write) -> Result<u8> {
    let line = SYNTAX.read(arguments)?;
    let holds = line.value('h').map(|letters| qhold::kinds(&letters)).transpose()?;
    let options: Vec<_> = line.options.iter().filter(|(flag, _)| *flag != 'h').cloned().collect();
    let mut asked = ParsedJob::default();
    asked.apply_all(&options)?;
    if !asked.depend.before.is_empty() {
        return Err(SYNTAX.mistake("only qsub takes a before dependency; give the other job an after one").into());
    }
    if asked.client_options.block {
        return Err(SYNTAX.mistake("only qsub takes -W block").into());
    }
    for warning in &asked.warnings {
        warn(warning);
    }
    each_job("qalter", &line.names(), |server, id| {
        if !options.is_empty() {
            server.alter(id, &options)?;
        }
        let action =
            |kinds: HoldKinds| if kinds.any() { JobAction::Hold(kinds) } else { JobAction::Release(HoldKinds::USER) };
        if let Some(kinds) = holds {
            server.act(id, asked.members.as_ref(), action(kinds))?;
        }
        Ok(())
    })
}

impl Server {
    pub(super) fn alter(&mut self, id: Id, options: Options) -> Result<(), Fault> {
        let detail = self.job(id, DetailQuery { payload: true, script: true, ..DetailQuery::default() })?;
        let job = detail.view.job;
        let old_payload = detail.payload.unwrap_or_default();
        if job.ended.is_some() {
            return Err(self.bad_state(id, "it is complete"));
        }
        let whole = self.with_options(job.spec.clone(), &old_payload, options)?;
        // With a limit, -t sets that of the whole array.
        let picked = if whole.job.spec.max_running == job.spec.max_running { whole.members.clone() } else { None };
        let picked = id.member().map(|task| TaskSet::from(TaskRange::single(task))).or(picked);
        if job.waiting.is_empty()
            && let Some(name) = fixed_at_start(&job, &whole.job.spec)
        {
            return Err(self.bad_state(id, &format!("it is running, so its {name} cannot be changed")));
        } else if whole.job.payload.command.group != old_payload.command.group {
            whole.check_group(job.owner.uid)?;
        }
        let mut revision = job.revision;
        let mut send = |server: &mut Self, spec, payload: Payload, tasks| {
            let payload = (payload != *old_payload).then(|| payload.into());
            let alteration = Alteration { job: id.job, revision, spec, payload, tasks, namesakes: Vec::new() };
            revision += 1;
            match server.client.call(&Request::Alter(Box::new(alteration))) {
                Ok(Reply::Done { warnings }) => {
                    for warning in warnings.iter() {
                        warn(warning);
                    }
                }
                Err(client::Error::Refused(refusal)) => return Err(server.refused(id, refusal)),
                other => drop(other?),
            }
            Ok(())
        };
        let groups = groups(&job, picked.as_ref());
        match picked {
            None => send(self, whole.job.spec.clone(), whole.job.payload.clone(), None)?,
            Some(_) if groups.is_empty() => return Err(self.bad_state(id, "only members that wait can be changed")),
            Some(_) => {}
        }
        for (tasks, spec) in groups {
            let own = self.with_options(spec, &old_payload, options)?;
            match picked {
                Some(_) => send(self, own.job.spec, own.job.payload, Some(tasks))?,
                None => send(
                    self,
                    JobSpec { resources: own.job.spec.resources, ..whole.job.spec.clone() },
                    Payload::clone(&old_payload),
                    Some(tasks),
                )?,
            }
        }
        Ok(())
    }

    /// A job with the options applied. New dependencies replace the old.
    fn with_options(&mut self, spec: JobSpec, payload: &Payload, options: Options) -> Result<ParsedJob, Fault> {
        let before = spec.resources.clone();
        let mut parsed = ParsedJob { job: JobBuilder::of(spec, payload.clone()), ..ParsedJob::default() };
        parsed.apply_all(options)?;
        // It may be a queue's default, which the job must not slip out of.
        if let Some(name) = resources::dropped(&before, &parsed.job.spec.resources) {
            return Err(
                Code::BAD_VALUE.about(format_args!("Resource_List.{name}: a limit can be changed, but not to 0"))
            );
        }
        let is_new = |standard| parsed.job.spec.resources.amount(standard) != before.amount(standard);
        if is_new(StandardResource::SlotMemory)
            && !is_new(StandardResource::Memory)
            && before.amount(StandardResource::Memory).is_some()
        {
            frontend::command::warn("mem still bounds the whole job; change it beside pmem");
        }
        parsed.keep_files();
        if parsed.depend != Default::default() {
            (parsed.job.spec.dependencies, parsed.job.spec.unnamed_predecessors) =
                (parsed.depend.after.clone().into(), parsed.depend.awaited);
        }
        parsed.address(self)?;
        self.limit_priority(&mut parsed.job.spec, before.priority)?;
        Ok(parsed)
    }
}

/// What `new` changes that a task keeps from its start.
fn fixed_at_start(job: &Job, new: &JobSpec) -> Option<String> {
    let was = &job.spec.resources;
    let is = &new.resources;
    let follows = |name: &str| name == "walltime" && job.spec.lifecycle.live_time_limit;
    let resource = resources::changed(was, is).into_iter().find(|name| !follows(name));
    let others =
        [("queue", was.hard_queues != is.hard_queues), ("use of whole nodes (-n)", was.whole_hosts != is.whole_hosts)];
    resource.or(others.into_iter().find_map(|(name, differs)| differs.then(|| name.into())))
}

/// The waiting members to be changed apart from their array, grouped by what they ask for now: those that are
/// picked, or else those that were changed apart before.
fn groups(job: &Job, picked: Option<&TaskSet>) -> Vec<(TaskSet, JobSpec)> {
    let plain = job.variants.iter().fold(job.waiting.clone(), |rest, variant| rest.without(&variant.tasks));
    let variants = job.variants.iter().map(|variant| (variant.tasks.intersection(&job.waiting), &variant.resources));
    let all = picked.map(|_| (plain, &job.spec.resources)).into_iter().chain(variants);
    all.map(|(tasks, resources)| (picked.map_or(tasks.clone(), |picked| tasks.intersection(picked)), resources))
        .filter(|(tasks, _)| !tasks.is_empty())
        .map(|(tasks, resources)| (tasks, JobSpec { resources: resources.clone(), ..job.spec.clone() }))
        .collect()
}
