//! The attributes of queues and of the server: which there are, how each is written, and where they are kept.

use model::config::{Config, Intake, WHOLE_CLUSTER};
use model::{Name, Setting, Span};

use super::{Change, Operator};
use crate::attributes::boolean;
use crate::fault::{Code, Fault};
use crate::ids::digits;
use crate::request::{resources, shape};
use crate::units;

#[derive(Clone, Copy, PartialEq)]
enum Type {
    Switch,
    Count,
    List,
    Text,
    Role,
    /// It stands before a dot and the name of a resource.
    Resources,
}

/// Those that take effect, in the order in which they are printed.
const OF_QUEUE: [(&str, Type); 20] = [
    ("queue_type", Type::Role),
    ("max_queuable", Type::Count),
    ("max_user_queuable", Type::Count),
    ("max_running", Type::Count),
    ("acl_host_enable", Type::Switch),
    ("acl_hosts", Type::List),
    ("acl_user_enable", Type::Switch),
    ("acl_users", Type::List),
    ("from_route_only", Type::Switch),
    ("resources_max", Type::Resources),
    ("resources_min", Type::Resources),
    ("resources_default", Type::Resources),
    ("acl_group_enable", Type::Switch),
    ("acl_groups", Type::List),
    ("kill_delay", Type::Count),
    ("max_user_run", Type::Count),
    ("keep_completed", Type::Count),
    ("route_destinations", Type::List),
    ("enabled", Type::Switch),
    ("started", Type::Switch),
];
const OF_SERVER: [(&str, Type); 19] = [
    ("scheduling", Type::Switch),
    ("max_running", Type::Count),
    ("max_user_run", Type::Count),
    ("max_user_queuable", Type::Count),
    ("acl_user_enable", Type::Switch),
    ("acl_users", Type::List),
    ("managers", Type::List),
    ("operators", Type::List),
    ("default_queue", Type::Text),
    ("resources_default", Type::Resources),
    ("resources_max", Type::Resources),
    ("comment", Type::Text),
    ("kill_delay", Type::Count),
    ("keep_completed", Type::Count),
    ("submit_hosts", Type::List),
    ("allow_node_submit", Type::Switch),
    ("max_slot_limit", Type::Count),
    ("max_job_array_size", Type::Count),
    ("next_job_number", Type::Count),
];

/// Those that are only kept, each after the attribute that it is printed after.
const KEPT_OF_QUEUE: [(&str, Type, &str); 5] = [
    ("queue_type", Type::Text, "Priority"),
    ("acl_groups", Type::Resources, "resources_available"),
    ("acl_groups", Type::Switch, "acl_logic_or acl_group_sloppy is_transit ghost_queue"),
    (
        "kill_delay",
        Type::Text,
        "max_group_run checkpoint_dir checkpoint_min checkpoint_defaults features_required \
        required_login_property disallowed_types max_report rendezvous_retry restartable hostlist",
    ),
    ("route_destinations", Type::Text, "route_held_jobs route_waiting_jobs route_retry_time route_lifetime alt_router"),
];
const KEPT_OF_SERVER: [(&str, Type, &str); 7] = [
    ("max_user_queuable", Type::Switch, "acl_host_enable"),
    ("max_user_queuable", Type::List, "acl_hosts acl_roots authorized_users"),
    ("default_queue", Type::Text, "log_events mail_from"),
    ("default_queue", Type::Switch, "query_other_jobs"),
    ("resources_max", Type::Resources, "resources_available resources_cost"),
    (
        "resources_max",
        Type::Text,
        "scheduler_iteration node_check_rate node_ping_rate tcp_timeout tcp_incoming_timeout \
        default_node node_pack job_stat_rate poll_jobs down_on_error job_nanny owner_purge mom_job_sync log_level \
        mail_domain mail_uid mail_subject_fmt mail_body_fmt max_group_run acl_logic_or acl_group_sloppy sched_version \
        server_name node_suffix",
    ),
    (
        "next_job_number",
        Type::Text,
        "accounting_keep_days allow_proxy_user auto_node_np auto_node_gpu automatic_requeue_exit_code \
        cgroup_per_task checkpoint_defaults checkpoint_dir clone_batch_delay clone_batch_size copy_on_rerun cray_enabled \
        default_gpu_mode disable_automatic_requeue disable_server_id_check display_job_server_suffix dont_write_nodes_file \
        email_batch_seconds exit_code_canceled_job extra_resc ghost_array_recovery idle_slot_limit interactive_jobs_can_roam \
        job_exclusive_on_use job_force_cancel_time job_full_report_time job_log_file_max_size job_log_file_roll_depth \
        job_log_keep_days job_must_report job_start_timeout job_suffix_alias job_sync_timeout legacy_vmem lock_file \
        lock_file_check_time lock_file_update_time log_file_max_size log_file_roll_depth log_keep_days max_threads \
        min_threads moab_array_compatible no_mail_force node_submit_exceptions note_append_on_error np_default nppcu \
        pass_cpuclock record_job_info record_job_script sendmail_path thread_idle_seconds timeout_for_job_delete \
        timeout_for_job_requeue use_jobs_subdirs",
    ),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Holder {
    Server,
    Queue,
}

impl Holder {
    /// Each attribute in the order of printing, and whether it takes effect.
    fn attributes(self) -> impl Iterator<Item = (&'static str, Type, bool)> {
        let (effective, kept): (&[_], &[_]) =
            if self == Self::Server { (&OF_SERVER, &KEPT_OF_SERVER) } else { (&OF_QUEUE, &KEPT_OF_QUEUE) };
        effective.iter().flat_map(move |&(name, kind)| {
            let following = kept.iter().filter(move |(after, ..)| *after == name);
            let following =
                following.flat_map(|&(_, kind, names)| names.split_whitespace().map(move |name| (name, kind, false)));
            [(name, kind, true)].into_iter().chain(following)
        })
    }

    fn find(self, name: &str) -> Option<(usize, (&'static str, Type, bool))> {
        let group = name.split('.').next()?;
        self.attributes().enumerate().find(|(_, (known, ..))| known.eq_ignore_ascii_case(group))
    }

    pub fn is_list(self, name: &str) -> bool {
        self.find(name).is_some_and(|(_, (_, kind, _))| kind == Type::List)
    }
}

pub fn is_attribute(word: &str) -> bool {
    Holder::Server.find(word).is_some()
}

/// In the order of printing, each as Torque prints it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Values(Vec<(String, String)>);

impl Values {
    pub fn iter(&self) -> impl Iterator<Item = &(String, String)> {
        self.0.iter()
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    pub fn is(&self, name: &str) -> bool {
        self.get(name) == Some(boolean(true))
    }

    pub fn count(&self, name: &str) -> Option<u32> {
        self.get(name)?.parse().ok()
    }

    pub fn list(&self, name: &str) -> impl Iterator<Item = &str> {
        self.get(name).into_iter().flat_map(|list| list.split(','))
    }

    /// An empty value unsets it.
    pub fn put(&mut self, holder: Holder, name: &str, value: impl ToString) {
        self.0.retain(|(known, _)| known != name);
        self.0.extend(Some((name.into(), value.to_string())).filter(|(_, value): &(_, String)| !value.is_empty()));
        self.0.sort_by_cached_key(|(name, _)| (holder.find(name).map(|(place, _)| place), name.clone()));
    }

    /// Returns a warning if it has no effect.
    pub fn change(&mut self, holder: Holder, change: &Change) -> Result<Option<String>, Fault> {
        let Change { attribute, operator, value } = change;
        let Some((_, (group, kind, mut takes_effect))) = holder.find(attribute) else {
            let hint = model::nearest(attribute, holder.attributes().map(|(name, ..)| name))
                .map(|it| format!("; did you mean {it}?"));
            return Err(Code::UNKNOWN_ATTRIBUTE.about(format_args!("{attribute}{}", hint.unwrap_or_default())));
        };
        let resource = attribute.split_once('.').map(|(_, resource)| resource);
        let name = resource.map_or(group.into(), |resource| format!("{group}.{resource}"));
        if *operator == Operator::None {
            self.0.retain(|(known, _)| *known != name && known.split('.').next() != Some(&name));
            return Ok(None);
        }
        let bad = |problem: String| Code::BAD_VALUE.about(format_args!("{name}: {problem}"));
        let new = match (kind, resource, operator) {
            (Type::List, None, _) => edited_list(self.list(&name), *operator, value).join(","),
            (Type::Count, None, _) => {
                let given = digits::<u32>(value).ok_or_else(|| bad(format!("\"{value}\" is not a count")))?;
                edited_count(self.count(&name).unwrap_or(0), *operator, given).to_string()
            }
            (_, _, Operator::Add | Operator::Remove) => {
                return Err(bad("only a list or a count takes += and -=".into()));
            }
            (Type::Resources, Some(resource), _) => {
                takes_effect &= super::effect::is_heeded(group, resource);
                resource_value(resource, value)?.map_err(bad)?
            }
            (Type::Resources, None, _) => return Err(bad(format!("name a resource, as in {name}.walltime"))),
            (_, Some(_), _) => return Err(Code::UNKNOWN_ATTRIBUTE.about(attribute)),
            (Type::Switch, ..) => boolean(switch(value).map_err(bad)?).into(),
            (Type::Role, ..) => {
                let is_meant =
                    |kind: &&str| !value.is_empty() && kind.to_lowercase().starts_with(&value.to_lowercase());
                ["Execution", "Route"]
                    .into_iter()
                    .find(is_meant)
                    .ok_or_else(|| bad("write Execution or Route".into()))?
                    .into()
            }
            (Type::Text, ..) => value.clone(),
        };
        // Everyone sees all jobs, so this one is true as it stands.
        takes_effect |= name == "query_other_jobs" && new == boolean(true);
        self.put(holder, &name, new);
        Ok((!takes_effect).then(|| format!("{name} is kept, but has no effect in Gridmill")))
    }

    pub fn written(&self) -> Vec<Setting> {
        self.0.iter().map(|(name, value)| Setting::new(name, escaped(value, " ,="))).collect()
    }

    fn of(intake: Option<&Intake>) -> Self {
        let written = intake.into_iter().flat_map(|intake| &intake.written);
        Self(written.map(|setting| (setting.name.to_string(), unescaped(&setting.value))).collect())
    }
}

pub fn edited_list<'a>(old: impl Iterator<Item = &'a str>, operator: Operator, given: &'a str) -> Vec<&'a str> {
    let given = given.split(',').map(str::trim).filter(|entry| !entry.is_empty());
    let mut list: Vec<&str> = old.filter(|_| matches!(operator, Operator::Add | Operator::Remove)).collect();
    for entry in given {
        match operator {
            Operator::Remove => list.retain(|known| *known != entry),
            _ => list.extend((!list.contains(&entry)).then_some(entry)),
        }
    }
    list
}

pub fn edited_count(old: u32, operator: Operator, given: u32) -> u32 {
    match operator {
        Operator::Add => old.saturating_add(given),
        Operator::Remove => old.saturating_sub(given),
        Operator::Assign | Operator::None => given,
    }
}

fn switch(text: &str) -> Result<bool, String> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "t" | "yes" | "y" | "1" => Ok(true),
        "false" | "f" | "no" | "n" | "0" => Ok(false),
        _ => Err(format!("\"{text}\" is neither True nor False")),
    }
}

/// The outer error is for a resource that does not exist.
fn resource_value(resource: &str, text: &str) -> Result<Result<String, String>, Fault> {
    Ok(match (resource, resources::amount_named(resource)) {
        (_, Some(measure)) => resources::read_amount(measure, text).map(|(_, text)| text),
        ("nodes" | "neednodes", _) => shape::nodes(text).map(|_| text.into()),
        ("nodect" | "ncpus" | "procs" | "procct", _) => {
            digits::<u32>(text).map(|_| text.into()).ok_or(format!("\"{text}\" is not a count"))
        }
        _ if resources::is_known(resource) => Ok(text.into()),
        _ => return Err(Code::UNKNOWN_RESOURCE.about(resource)),
    })
}

/// Any text as a value that a file of the configuration can hold.
pub fn escaped(text: &str, also: &str) -> Name {
    let needs_escape =
        |c: char| "%#\\()".contains(c) || c.is_control() || c.is_whitespace() && c != ' ' || also.contains(c);
    let escape = |c: char| {
        if needs_escape(c) { c.to_string().bytes().map(|byte| format!("%{byte:02X}")).collect() } else { c.to_string() }
    };
    text.chars().map(escape).collect::<String>().into()
}

pub fn unescaped(text: &str) -> String {
    let mut parts = text.split('%');
    let mut bytes = Vec::from(parts.next().unwrap_or_default());
    for part in parts {
        match part.get(..2).and_then(|hex| u8::from_str_radix(hex, 16).ok()) {
            Some(byte) => bytes.extend([byte].into_iter().chain(part[2..].bytes())),
            None => bytes.extend(format!("%{part}").bytes()),
        }
    }
    String::from_utf8_lossy(&bytes).into()
}

/// A queue that was made by `qconf` has those that say the same of it.
pub fn queue_values(config: &Config, name: &str) -> Values {
    let (intake, queue) = (config.intakes.get(name), config.queues.get(name));
    let mut values = Values::of(intake);
    let routes = intake.is_some_and(|intake| intake.routes);
    values.put(Holder::Queue, "queue_type", if routes { "Route" } else { "Execution" });
    values.put(Holder::Queue, "enabled", boolean(intake.is_none_or(|intake| intake.open)));
    values.put(Holder::Queue, "started", boolean(intake.is_none_or(|intake| intake.started)));
    if let Some(limit) = queue.map(|queue| queue.h_rt.default.value) {
        let text = (limit != Span::FOREVER).then(|| units::show_time(limit.seconds().unsigned_abs()));
        values.put(Holder::Queue, "resources_max.walltime", text.unwrap_or_default());
    }
    values
}

/// Managers and operators are the cluster's own, however they were made.
pub fn server_values(config: &Config, server: &str) -> Values {
    let intake = config.intakes.get(WHOLE_CLUSTER);
    let mut values = Values::of(intake);
    values.put(Holder::Server, "scheduling", boolean(intake.is_none_or(|intake| intake.started)));
    for (name, users) in [("managers", &config.managers), ("operators", &config.operators)] {
        let mut entries: Vec<String> =
            values.list(name).filter(|entry| users.contains(user_of(entry))).map(String::from).collect();
        let is_unlisted = |user: &&Name| !user.starts_with('@') && entries.iter().all(|entry| user_of(entry) != **user);
        let others: Vec<_> =
            users.iter().filter(is_unlisted).filter(|user| *user != "root" || entries.is_empty()).collect();
        entries.extend(others.into_iter().map(|user| format!("{user}@{server}")));
        values.put(Holder::Server, name, entries.join(","));
    }
    values
}

pub fn server_attribute(config: &Config, name: &str) -> Option<String> {
    Values::of(config.intakes.get(WHOLE_CLUSTER)).get(name).map(String::from)
}

/// Of `user@host`.
pub fn user_of(entry: &str) -> &str {
    entry.split('@').next().unwrap_or(entry)
}
