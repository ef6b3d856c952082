//! `qconf`: reads its options, then carries them out in order.

mod attributes;
mod change;
mod confirmation;
mod editor;
mod options;
mod show;
mod tree_nodes;

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use anyhow::{anyhow, bail};
use client::Client;
use frontend::reasons;
use model::Name;
use model::api::{Administration, QueueAction, QueueOutcome, Refusal};
use model::config::{Config, Edit, Kind, Object, ObjectKey, list_words};

pub use self::options::USAGE;
use self::options::{Action, Call};
use super::files::{Locations, fold};
use crate::GridEngine;
use crate::usage;

pub fn qconf(arguments: &[OsString], out: &mut dyn Write) -> anyhow::Result<u8> {
    let calls = options::parse(arguments)?;
    if calls.is_empty() || calls.iter().any(|call| matches!(call.action, Action::Help)) {
        usage::help(out, &USAGE)?;
        return Ok(calls.is_empty().into());
    }
    let mut qconf = Qconf { client: Client::connect()?, out, failed: false };
    for call in calls.iter() {
        qconf.run(call)?;
    }
    Ok(qconf.failed.into())
}

struct Qconf<'a> {
    client: Client,
    out: &'a mut dyn Write,
    /// Something was wrong, but the rest could go on.
    failed: bool,
}

/// What one option wants changed. It is made anew if the configuration changes meanwhile.
#[derive(Default)]
struct Plan {
    edits: Vec<Edit>,
    locations: Locations,
    warnings: Vec<String>,
    /// Parts of the request that cannot be met. The rest is carried out, and the status is 1.
    failures: Vec<String>,
}

impl Qconf<'_> {
    fn run(&mut self, call: &Call) -> anyhow::Result<()> {
        let operands: Vec<String> = call.operands.iter().map(|operand| operand.to_string_lossy().into()).collect();
        let operand = |at: usize| operands.get(at).map_or("", String::as_str);
        let names = |at| list_words(operand(at)).collect::<Vec<_>>();
        let path = |at: usize| Path::new(&call.operands[at]);
        if let Action::Show(kind) | Action::Edit(kind, _) | Action::Enlist(kind) | Action::Delete(kind) = call.action {
            self.refuse_namesakes(kind, &names(0))?;
        }
        match call.action {
            Action::Help => Ok(()),
            Action::Absent(why) => bail!("option {} is not supported: {why}", call.flag.name),
            Action::List(kind) => self.list(kind),
            Action::Show(kind) => self.show(kind, &names(0)),
            Action::ShowComplexes => self.show_complexes(),
            Action::ShowGroupTree => self.show_group_tree(operand(0)),
            Action::ShowGroupHosts => self.show_group_hosts(operand(0)),
            Action::ShowDetached => self.show_detached(),
            Action::ShowMatching => self.show_matching(operand(0), operand(1), operand(2)),
            Action::ShowScheduler => self.show_scheduler(),
            Action::ShowEventClients => self.show_event_clients(),
            Action::ShowTree => self.show_tree(),
            Action::ShowNodes => self.show_nodes(&names(0)),
            Action::Load(Kind::HostConfig, mode) => {
                for file in operand(0).split(',') {
                    self.load(Kind::HostConfig, mode, Path::new(file), &[])?;
                }
                Ok(())
            }
            Action::Load(kind, mode) => self.load(kind, mode, path(0), &names(1)),
            Action::Edit(kind, mode) => self.edit(kind, mode, &names(0)),
            Action::Enlist(kind) => self.apply(|config| Ok(change::enlist(config, kind, &names(0)))),
            Action::Delete(kind) => self.apply(|config| Ok(change::delete(config, kind, &names(0)))),
            Action::Members(how) => self.apply(|config| Ok(change::members(config, how, &names(0), &names(1)))),
            Action::Nodes(how) => self.apply(|config| tree_nodes::change(config, how, &names(0))),
            Action::Amend(how) => self.amend(how, operand(0), operand(1), operand(2), &operands[3..]),
            Action::AmendFromFile(how) => self.amend_from_file(how, operand(0), path(1), &operands[2..]),
            Action::Purge => self.purge(operand(0), &names(1), &operands[2..]),
            Action::CleanQueues => self.clean(&names(0)),
            Action::ClearUsage => {
                self.administer(Administration::ClearUsage(names(0).into_iter().map(Name::from).collect()))
            }
            Action::StopMaster => self.administer(Administration::StopMaster),
            Action::StopExecds { kill_jobs } => {
                let hosts = match &names(0)[..] {
                    [] => return Err(usage::missing_operand(&call.flag)),
                    ["all"] => Vec::new(),
                    hosts => hosts.iter().map(Name::new).collect(),
                };
                self.administer(Administration::StopExecds { hosts, kill_jobs })
            }
        }
    }

    fn refuse_namesakes(&mut self, kind: Kind, names: &[&str]) -> anyhow::Result<()> {
        let hosts: Vec<&str> = names.iter().filter_map(|name| attributes::host_in(kind, name)).collect();
        if hosts.iter().any(|host| host.contains('.')) {
            let mut known = self.config()?.full_names.clone();
            for host in hosts {
                known.add(host).map_err(|problem| anyhow!(problem))?;
            }
        }
        Ok(())
    }

    fn administer(&mut self, order: Administration) -> anyhow::Result<()> {
        Ok(self.client.administer(order)?)
    }

    fn clean(&mut self, queues: &[&str]) -> anyhow::Result<()> {
        let caller = self.caller()?;
        let queues = queues.iter().map(|&queue| queue.into()).collect();
        for outcome in self.client.control_queues(queues, QueueAction::Clean)? {
            match outcome {
                QueueOutcome::Done(queue) | QueueOutcome::Unchanged(queue) => {
                    usage::complain(format_args!("{caller} purged queue \"{queue}\""));
                }
                QueueOutcome::Refused(refusal) => self.fail(reasons::refusal(&GridEngine, &refusal)),
            }
        }
        Ok(())
    }

    fn caller(&mut self) -> anyhow::Result<Name> {
        Ok(self.client.ping()?.caller.signature())
    }

    fn config(&mut self) -> anyhow::Result<Arc<Config>> {
        Ok(self.client.config()?)
    }

    fn fail(&mut self, problem: impl std::fmt::Display) {
        frontend::command::complain_in_lines(format_args!("qconf: {problem}"));
        self.failed = true;
    }

    fn print(&mut self, text: &str) -> anyhow::Result<()> {
        Ok(self.out.write_all(folded(text).as_bytes())?)
    }

    fn apply(&mut self, plan: impl FnMut(&Config) -> anyhow::Result<Plan>) -> anyhow::Result<()> {
        for line in self.commit(plan)? {
            usage::complain(line);
        }
        Ok(())
    }

    /// Makes one atomic change, and returns a line for each object that it touched.
    fn commit(&mut self, mut plan: impl FnMut(&Config) -> anyhow::Result<Plan>) -> anyhow::Result<Vec<String>> {
        let caller = self.caller()?;
        let mut last = Plan::default();
        let mut done = Vec::new();
        let result = self.client.update_config(|config| {
            last = plan(config)?;
            let lines = last.edits.iter().flat_map(|edit| confirmation::lines(edit, config));
            done = lines.map(|line| format!("{caller} {line}")).collect();
            anyhow::Ok(std::mem::take(&mut last.edits))
        });
        let warnings = result.map_err(|error| match error.downcast_ref() {
            Some(client::Error::Refused(Refusal::Config(error))) => anyhow!(last.locations.locate(error)),
            _ => error,
        })?;
        for warning in last.warnings.iter().chain(&warnings) {
            usage::warn(warning);
        }
        for failure in &last.failures {
            self.fail(failure);
        }
        Ok(done)
    }
}

fn folded(text: &str) -> String {
    if std::env::var_os("SGE_SINGLE_LINE").is_some() { text.into() } else { fold(text) }
}

/// The object, or an error that names the nearest.
fn find(config: &Config, kind: Kind, name: &str) -> anyhow::Result<Object> {
    let key = ObjectKey::typed(kind, name);
    config.get(&key).ok_or_else(|| anyhow!(config.lacks(key.kind, &key.name)))
}
