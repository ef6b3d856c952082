//! The configuration as the files read so far leave it, and what has been found in them.

use std::collections::BTreeMap;
use std::fmt::Display;

use frontend::remarks::{Disposition, ImportedSetting, Remark};
use model::config::{ALL_HOSTS, Admission, Config, Edit, Queue, short_host_name};
use model::{JobId, Name};

use super::file::File;
use crate::fault::Fault;
use crate::qmgr::{self, Change, Command, Object, Operator, Verb};

/// Builds a configuration from a site's files.
pub struct Importer {
    pub config: Config,
    pub settings: Vec<ImportedSetting>,
    pub errors: Vec<Remark>,
    pub last_job: JobId,
    /// Nodes as the files spell them, which is what Maui's expressions were matched against.
    pub full_names: BTreeMap<Name, String>,
}

pub fn translated(into: impl Display) -> Disposition {
    Disposition::Translated(into.to_string())
}

pub fn inert(why: impl Display) -> Disposition {
    Disposition::WithoutEffect(why.to_string())
}

impl Importer {
    pub fn new(config: &Config) -> Self {
        let (settings, errors, last_job, full_names) = Default::default();
        Self { config: config.clone(), settings, errors, last_job, full_names }
    }

    pub fn fail(&mut self, file: &File, line: usize, problem: impl Display) {
        self.errors.push(Remark {
            file: file.path.clone(),
            line: Some(line),
            field: None,
            message: problem.to_string(),
        });
    }

    /// Does what `qmgr` would. Returns its warnings.
    pub fn run(&mut self, command: &Command) -> Result<Vec<String>, Fault> {
        // There may be thousands of nodes, so the configuration is neither copied nor checked for each.
        if let (Object::Node, [name], Verb::Create | Verb::Set) = (command.object, &command.names[..], command.verb) {
            let short = short_host_name(name);
            self.config.full_names.add(name).map_err(Fault::usage)?;
            for edit in qmgr::node_edits(command, &short, &self.config)? {
                if let Edit::Put(object) = edit {
                    self.config.put(object);
                }
            }
            self.full_names.entry(short).or_insert_with(|| name.clone());
            return Ok(Vec::new());
        }
        let plan = qmgr::plan(command, &self.config, "root")?;
        self.config = self.config.edited(plan.edits).map_err(Fault::usage)?.config;
        self.last_job = plan.next_job.map_or(self.last_job, |next| JobId(next.0.saturating_sub(1)));
        Ok(plan.warnings)
    }

    /// Makes a queue or a node, or takes over the one that is there. A queue then starts with no attributes and spans
    /// all nodes. A node starts with no GPUs or properties, and keeps its state and note.
    pub fn create(&mut self, object: Object, name: &str) -> Result<(), Fault> {
        let exists = match object {
            Object::Node => self.config.exec_hosts.contains_key(&short_host_name(name)),
            _ => self.config.queues.contains_key(name) || self.config.routing_queues.contains_key(name),
        };
        let verb = if exists { Verb::Set } else { Verb::Create };
        if exists && object == Object::Queue {
            let blank = Admission { open: false, started: false, ..Admission::default() };
            if let Some(routing) = self.config.routing_queues.get_mut(name) {
                routing.destinations.clear();
                routing.admission = blank;
            } else if let Some(queue) = self.config.queues.get_mut(name) {
                queue.admission = Some(blank.into());
                (queue.h_rt, queue.hostlist) = (Queue::default().h_rt, vec![ALL_HOSTS.into()]);
            }
        }
        let unset = |name: &str| Change { attribute: name.into(), operator: Operator::None, value: String::new() };
        let changes = if object == Object::Node { ["gpus", "properties"].map(unset).into() } else { Vec::new() };
        self.run(&Command { verb, object, names: vec![name.into()], changes })?;
        Ok(())
    }

    pub fn set(
        &mut self,
        (object, name): (Object, &str),
        attribute: &str,
        operator: Operator,
        value: &str,
    ) -> Result<(), Fault> {
        let changes = vec![Change { attribute: attribute.into(), operator, value: value.into() }];
        self.run(&Command { verb: Verb::Set, object, names: vec![name.into()], changes })?;
        Ok(())
    }
}
