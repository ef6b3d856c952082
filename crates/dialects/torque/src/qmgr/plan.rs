//! What one command changes in the configuration.

use std::collections::BTreeSet;

use model::config::{self, Config, Edit, GLOBAL_HOST, Kind, ObjectKey, WHOLE_CLUSTER, short_host_name};
use model::{JobId, Name};

use super::catalogue::Holder;
use super::current::{is_queue, queue_values, server_values};
use super::values::Values;
use super::{Command, Object, Operator, Verb, effect, node};
use crate::fault::{Code, Fault};
use crate::names::user_of;

const MAX_QUEUE_NAME: usize = 15;
/// The host in the entries that stand for managers and operators made by `qconf`.
const ANY_HOST: &str = "*";

/// A list of the server's whose entries are objects of the configuration too.
struct ObjectList {
    attribute: &'static str,
    kind: Kind,
    name_of: fn(&str) -> Name,
}

const OBJECT_LISTS: [ObjectList; 3] = [
    ObjectList { attribute: "managers", kind: Kind::Manager, name_of: |entry| user_of(entry).into() },
    ObjectList { attribute: "operators", kind: Kind::Operator, name_of: |entry| user_of(entry).into() },
    ObjectList { attribute: "submit_hosts", kind: Kind::SubmitHost, name_of: short_host_name },
];

/// The edits of one command, with its warnings.
#[derive(Debug, Default)]
pub struct Plan {
    pub edits: Vec<Edit>,
    pub warnings: Vec<String>,
    /// `next_job_number`, which is no part of the configuration.
    pub next_job: Option<JobId>,
}

/// Empty for a command that changes nothing. `caller` stays a manager unless `-=` names them.
pub fn plan(command: &Command, config: &Config, caller: &str) -> Result<Plan, Fault> {
    let mut plan = Plan::default();
    match (command.verb, command.object) {
        (Verb::Active | Verb::List | Verb::Print | Verb::Quit, _) => {}
        (Verb::Create | Verb::Delete, Object::Server) => return Err(Code::INVALID.because("there is one server")),
        (_, Object::Server) => plan.server(command, config, caller)?,
        _ if command.names.is_empty() => return Err(Code::INVALID.because("no queue or node is named")),
        (_, object) => {
            // Each name is planned on top of those before it, since they share the quota sets and the host groups.
            let mut config = config.clone();
            for name in &command.names {
                let earlier = plan.edits.len();
                match object {
                    Object::Queue => plan.queue(command, name, &config)?,
                    _ => {
                        config.full_names.add(name).map_err(Fault::usage)?;
                        plan.edits.extend(node::edits(command, &short_host_name(name), &config)?)
                    }
                }
                for edit in &plan.edits[earlier..] {
                    if let Edit::Put(object) = edit {
                        config.put(object.clone());
                    }
                }
            }
        }
    }
    Ok(plan)
}

impl Plan {
    fn change(&mut self, holder: Holder, values: &mut Values, command: &Command) -> Result<(), Fault> {
        for change in command.changes.iter() {
            values.change(holder, change).map(|warning| self.warnings.extend(warning))?;
        }
        let lists = ["acl_users", "acl_groups", "acl_hosts"]
            .into_iter()
            .filter(|list| holder == Holder::Queue || *list != "acl_hosts");
        match lists.flat_map(|list| values.list(list)).find(|entry| entry.starts_with('-')) {
            Some(entry) => Err(Code::BAD_VALUE.about(format_args!("\"{entry}\": an access list can only admit"))),
            None => Ok(()),
        }
    }

    fn remove(&mut self, config: &Config, kind: Kind, name: &str) {
        if config.has(kind, name) {
            self.edits.push(Edit::Remove(ObjectKey::new(kind, name)));
        }
    }

    fn queue(&mut self, command: &Command, name: &str, config: &Config) -> Result<(), Fault> {
        let mut values = match (command.verb, is_queue(config, name)) {
            (Verb::Create, true) => return Err(Fault::plain("Queue already exists")),
            (Verb::Create, _) if name.len() > MAX_QUEUE_NAME || name == WHOLE_CLUSTER => {
                return Err(Code::INVALID.because(format_args!(
                    "a queue's name has at most {MAX_QUEUE_NAME} characters, and is not {WHOLE_CLUSTER}"
                )));
            }
            (Verb::Create, _) => Values::default(),
            (_, false) => return Err(Fault::from(Code::UNKNOWN_QUEUE)),
            (Verb::Delete, _) => {
                self.edits.extend(effect::running_limits(config, name, &Values::default()));
                for kind in [Kind::Queue, Kind::RoutingQueue] {
                    self.remove(config, kind, name);
                }
                return Ok(());
            }
            _ => queue_values(config, name),
        };
        self.change(Holder::Queue, &mut values, command)?;
        let admission = effect::admission(Holder::Queue, &values, config.admission(name));
        if values.get("queue_type") == Some("Route") {
            self.remove(config, Kind::Queue, name);
            let destinations = effect::destinations(&values, "route_destinations");
            let queue = config::RoutingQueue { name: name.into(), destinations, admission };
            self.edits.push(Edit::Put(config::Object::RoutingQueue(queue.into())));
        } else {
            self.remove(config, Kind::RoutingQueue, name);
            let mut queue = effect::queue(config, name, &values);
            queue.admission = Some(admission.into());
            self.edits.push(Edit::Put(config::Object::Queue(queue.into())));
        }
        self.edits.extend(effect::running_limits(config, name, &values));
        Ok(())
    }

    fn server(&mut self, command: &Command, config: &Config, caller: &str) -> Result<(), Fault> {
        let mut values = server_values(config, ANY_HOST);
        self.change(Holder::Server, &mut values, command)?;
        let is_named = |name: &str| command.changes.iter().any(|change| change.attribute.eq_ignore_ascii_case(name));
        self.next_job = values.count("next_job_number").map(|number| JobId(number.into()));
        values.put(Holder::Server, "next_job_number", "");
        let is_unknown = |queue: &&str| is_named("default_queue") && !is_queue(config, queue);
        if let Some(queue) = values.get("default_queue").filter(is_unknown) {
            return Err(Code::UNKNOWN_QUEUE.about(queue));
        }

        for object_list in OBJECT_LISTS {
            self.enrol(&object_list, command, config, &mut values, caller);
        }
        if is_named("allow_node_submit") && values.is("allow_node_submit") {
            let nodes = config.exec_hosts.keys().filter(|host| *host != GLOBAL_HOST);
            self.edits.extend(nodes.map(|host| Edit::Put(config::Object::SubmitHost(host.clone()))));
        }
        let mut global = config.global.clone();
        if is_named("max_job_array_size") {
            global.max_aj_tasks =
                values.count("max_job_array_size").unwrap_or(config::GlobalConfig::default().max_aj_tasks);
        }
        let default_queue = effect::destinations(&values, "default_queue").into_iter().next();
        let rules = effect::admission(Holder::Server, &values, config.admission(WHOLE_CLUSTER));
        global.admission = Some(config::ClusterAdmission { default_queue, rules }.into());
        self.edits.extend(effect::running_limits(config, WHOLE_CLUSTER, &values));
        self.edits.push(Edit::Put(config::Object::Global(global.into())));
        Ok(())
    }

    /// Makes and removes objects until they match the list in `values`.
    fn enrol(
        &mut self,
        object_list: &ObjectList,
        command: &Command,
        config: &Config,
        values: &mut Values,
        caller: &str,
    ) {
        let &ObjectList { attribute, kind, name_of } = object_list;
        let old = server_values(config, ANY_HOST);
        let is_on_any_host = |entry: &str| entry.rsplit_once('@').is_some_and(|(_, host)| host == ANY_HOST);
        // Those that qconf made are not written down here, so `-=` finds them by name.
        let removals = command
            .changes
            .iter()
            .filter(|change| change.attribute.eq_ignore_ascii_case(attribute) && change.operator == Operator::Remove);
        let removed: BTreeSet<Name> = removals.flat_map(|change| change.value.split(',')).map(name_of).collect();
        let kept = values.list(attribute).filter(|entry| !is_on_any_host(entry) || !removed.contains(&name_of(entry)));
        let before: BTreeSet<Name> = old.list(attribute).map(name_of).collect();
        let after: BTreeSet<Name> = kept.map(name_of).collect();
        for name in before.union(&removed).filter(|name| !after.contains(*name)) {
            match kind {
                Kind::Manager if name == "root" => {}
                // A dump's list would otherwise take the rights that its next line needs.
                Kind::Manager if name == caller && !removed.contains(name) => {
                    self.warnings.push(format!("{name} stays a manager; \"set server managers -= {name}\" ends that"))
                }
                _ => self.remove(config, kind, name),
            }
        }
        self.edits.extend(after.difference(&before).map(|name| Edit::Put(config::Object::template(kind, name))));
        let is_implied = |entry: &str| is_on_any_host(entry) && old.list(attribute).any(|known| known == entry);
        let written: Vec<_> = values.list(attribute).filter(|entry| !is_implied(entry)).collect();
        values.put(Holder::Server, attribute, written.join(","));
    }
}
