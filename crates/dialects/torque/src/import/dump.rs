//! The output of `qmgr -c 'print server'`, with that of `print node` if it is appended.

use frontend::remarks::{Disposition, ImportedSetting};
use model::config::{Config, Queue};

use super::file::File;
use super::importer::{Importer, inert, translated};
use crate::fault::{Code, Fault};
use crate::qmgr::{self, Change, Command, Object, Operator, Verb};

const FIRST_QUEUE: &str = "all.q";

/// Torque prints every value as a list, with `+=` in place of each comma, even these.
const PROSE: [&str; 4] = ["note", "comment", "mail_subject_fmt", "mail_body_fmt"];

/// By the start of an attribute's name.
const WITHOUT_EFFECT: [(&str, &str); 11] = [
    ("Priority", "it counts only under a CLASSWEIGHT in maui.cfg, where the class has no PRIORITY of its own"),
    ("acl_host authorized_users acl_roots", "hosts are admitted by enrolment, and as submit or admin hosts"),
    ("acl_logic_or acl_group_sloppy", "a job must pass every list, and its group is its owner's primary one"),
    (
        "log_ job_log_ record_job_ accounting_keep_days",
        "the daemons log to standard error, and the store has the history",
    ),
    ("mail_ sendmail_path no_mail_force email_", "mail goes through the mailer of qconf -sconf"),
    (
        "scheduler_iteration job_stat_rate poll_jobs node_check_rate node_ping_rate",
        "Gridmill acts on events and polls nothing",
    ),
    (
        "tcp_ max_threads min_threads thread_ lock_file clone_batch_ timeout_for_ mom_job_sync",
        "it tunes pbs_server itself",
    ),
    ("route_ alt_router", "a job is routed once, when it is submitted"),
    ("query_other_jobs", "everyone can list all jobs, though not their scripts or variables"),
    ("resources_available", "what is available is what the nodes have; a quota set can keep a queue below that"),
    ("resources_", "a queue bounds and fills in only times, sizes, nodes, processors and features"),
];

pub fn translate(file: &File, importer: &mut Importer) {
    let commands = qmgr::parse(&file.text);
    let created = commands.iter().filter_map(|(_, command)| command.as_ref().ok());
    let created = created.filter(|command| (command.verb, command.object) == (Verb::Create, Object::Queue));
    let created: Vec<&String> = created.flat_map(|command| &command.names).collect();
    let is_replaced = !created.is_empty() && created.iter().all(|name| *name != FIRST_QUEUE);
    let removed = if is_replaced { give_up_first_queue(importer) } else { None };
    for (line, command) in commands {
        if let Err(problem) = command.map_err(Fault::usage).and_then(|command| take(command, importer)) {
            importer.fail(file, line, problem);
        }
    }
    // Grid Engine's parallel jobs would otherwise have nowhere to run.
    for queue in importer.config.queues.values_mut().filter(|queue| queue.pe_list.default.is_empty()) {
        for first in removed.iter() {
            queue.pe_list = first.pe_list.clone();
        }
    }
}

/// It would be a way round the old server's limits. One that someone has worked on is theirs to remove.
fn give_up_first_queue(importer: &mut Importer) -> Option<Queue> {
    let queue = importer.config.queues.get(FIRST_QUEUE)?;
    let is_untouched = Config::new_cell("", "root").queues.get(FIRST_QUEUE) == Some(queue)
        && importer.config.admission(FIRST_QUEUE).is_none();
    let disposition = if is_untouched {
        "removed, since the dump's queues take its place and its parallel environments"
    } else {
        "kept beside the dump's queues, since it has been changed; jobs can still run in it"
    };
    importer.settings.push(ImportedSetting::new("this cell", "queue", FIRST_QUEUE, translated(disposition)));
    is_untouched.then(|| importer.config.queues.remove(FIRST_QUEUE))?
}

fn take(command: Command, importer: &mut Importer) -> Result<(), Fault> {
    if !matches!(command.verb, Verb::Create | Verb::Set) {
        return Err(Fault::usage("a dump only creates and sets; give other commands to qmgr"));
    }
    let noun = match command.object {
        Object::Server => {
            for change in &command.changes {
                set(Object::Server, &[], "server", change, importer)?;
            }
            return Ok(());
        }
        _ if command.names.is_empty() => return Err(Fault::usage("no queue or node is named")),
        Object::Queue => "queue",
        Object::Node => "node",
    };
    for name in &command.names {
        if command.verb == Verb::Create {
            importer.create(command.object, name)?;
        }
        let title = format!("{noun} \"{name}\"");
        let names = std::slice::from_ref(name);
        for change in &command.changes {
            set(command.object, names, &title, change, importer)?;
        }
    }
    Ok(())
}

fn set(object: Object, names: &[String], title: &str, change: &Change, importer: &mut Importer) -> Result<(), Fault> {
    let change = &rejoined(title, change, importer);
    let Change { attribute, operator, value } = change;
    // A node's status is some twenty lines of measurements. The first stands for all in the report.
    if (object, attribute.as_str(), *operator) == (Object::Node, "status", Operator::Add) {
        return Ok(());
    }
    let is_reported = attribute == "status" || attribute == "state" && !value.contains("offline");
    let kept = if attribute == "state" { Change { value: "offline".into(), ..change.clone() } } else { change.clone() };
    let command = Command { verb: Verb::Set, object, names: names.into(), changes: vec![kept] };
    let is_unknown = |fault: &Fault| fault.is(Code::UNKNOWN_ATTRIBUTE) || fault.is(Code::UNKNOWN_RESOURCE);
    let disposition = match (object == Object::Node && is_reported, attribute.as_str()) {
        (true, _) => inert("each node reports its own state"),
        (false, name) => match importer.run(&command) {
            Ok(warnings) => {
                warnings.first().map_or_else(|| effect(object, change, &importer.config), |warning| lack(name, warning))
            }
            Err(fault) if is_unknown(&fault) => inert(format_args!("Gridmill does not have it ({fault})")),
            Err(fault) => return Err(fault),
        },
    };
    let sign = if *operator == Operator::Add { "+= " } else { "" };
    importer.settings.push(ImportedSetting::new(title, attribute, format_args!("{sign}{value}"), disposition));
    Ok(())
}

/// The whole of a text that this change goes on with. Its beginning leaves the report.
fn rejoined(title: &str, change: &Change, importer: &mut Importer) -> Change {
    let goes_on = change.operator == Operator::Add && PROSE.contains(&&*change.attribute);
    match importer.settings.pop_if(|last| goes_on && last.object == title && last.name == change.attribute) {
        Some(begun) => {
            Change { operator: Operator::Assign, value: format!("{}, {}", begun.value, change.value), ..change.clone() }
        }
        None => change.clone(),
    }
}

fn effect(object: Object, Change { attribute, value, .. }: &Change, config: &Config) -> Disposition {
    match attribute.as_str() {
        "scheduling" if !qmgr::server_values(config, "").is(attribute) => {
            translated("no job starts, in any queue, until it is set to True")
        }
        "route_destinations" | "default_queue" if value.contains('@') => {
            translated("this cell's queue of that name; the server is dropped, since no job is sent to another")
        }
        "max_running" | "max_user_run" => {
            let prefix = if object == Object::Server { "server_" } else { "" };
            translated(format_args!("a rule of the quota set {prefix}{attribute}"))
        }
        "managers" | "operators" => {
            translated(format_args!("one of the {attribute}, on every admin host and no other"))
        }
        "acl_hosts" => translated("with acl_host_enable, a host that may submit to it"),
        "acl_users" => translated("that user, from any host"),
        "acl_groups" => translated("those who have it as their primary group"),
        "allow_node_submit" => translated("if it is True, each node is a submit host"),
        "max_job_array_size" => translated("max_aj_tasks"),
        _ => Disposition::CarriedOver,
    }
}

fn lack(attribute: &str, warning: &str) -> Disposition {
    if ["resources_max.nodes", "resources_min.nodes"].contains(&attribute) {
        return translated(warning);
    }
    let known = WITHOUT_EFFECT.iter().find(|(starts, _)| starts.split(' ').any(|start| attribute.starts_with(start)));
    inert(known.map_or("Gridmill has no such behaviour to switch; qmgr keeps the value", |(_, why)| why))
}
