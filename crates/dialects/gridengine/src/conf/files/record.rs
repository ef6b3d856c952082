//! Files with an attribute on each line.

use std::collections::BTreeMap;

use model::config::{Config, GlobalConfig, Kind, Object, ObjectKey, Record, list_words, short_host_name};

use super::{Reading, Source};

/// Attributes that other Grid Engines have and Gridmill lacks.
fn foreign(kind: Kind) -> &'static str {
    match kind {
        Kind::Queue => "d_rt jc_list rerun_limit rerun_limit_action notify_susp",
        Kind::Pe => "daemon_forks_slaves master_forks_slaves per_pe_task_prolog per_pe_task_epilog ign_sreq_on_mhost",
        Kind::ExecHost => "license_constraints license_oversubscription",
        Kind::Complex => "aapre affinity do_report is_static",
        Kind::Scheduler => {
            "fair_urgency_list max_pending_tasks_per_job_class backfilling prioritize_preemptees preemptees_keep_resources \
             max_preemptees preemption_distance preemption_priority_adjustments weight_host_affinity weight_host_sort \
             weight_queue_affinity weight_queue_host_sort weight_queue_seqno host_sort_formula"
        }
        _ => "",
    }
}

pub fn read(kind: Kind, source: &Source, current: &Config, reading: &mut Reading) {
    let mut object = Object::template(kind, "");
    let name = match (kind, object.record().and_then(|record| record.attributes().first())) {
        (Kind::HostConfig, _) => short_host_name(&source.file_name()),
        (Kind::Global | Kind::Scheduler, _) | (_, None) => "".into(),
        (_, Some(naming)) => {
            match source.lines().iter().map(|line| line.key_and_value()).find(|(key, _)| *key == naming.name) {
                Some((_, name)) if kind == Kind::ExecHost => short_host_name(name),
                Some((_, name)) => name.into(),
                None => {
                    let problem = format!("there is no such line, so this does not describe a {}", kind.noun());
                    return reading.fail(None, Some(naming.name), problem);
                }
            }
        }
    };
    if kind == Kind::HostConfig {
        reading.name_host(None, &source.file_name(), current);
    }
    let key = ObjectKey::new(kind, name);
    let existing = if kind != Kind::HostConfig { current.get(&key) } else { None };
    object = existing.unwrap_or_else(|| Object::template(kind, &key.name));
    if let Some(record) = object.record_mut() {
        fill(record, &key, source, current, reading);
    }
    reading.place(key, None, source.lines().first().map_or(1, |line| line.number));
    reading.objects.push(object);
}

fn fill(record: &mut dyn Record, object: &ObjectKey, source: &Source, current: &Config, reading: &mut Reading) {
    let mut seen = BTreeMap::new();
    for line in source.lines() {
        let ((key, value), at) = (line.key_and_value(), Some(line.number));
        if let Some(first) = seen.insert(key, line.number) {
            reading.fail(at, Some(key), format!("it is already set on line {first}; keep one"));
            continue;
        }
        match record.attribute(key) {
            Ok(_) if value.is_empty() => reading.fail(at, Some(key), "it has no value; write one, or NONE"),
            Ok(attribute) => match record.set(attribute, value) {
                Ok(()) => {
                    for host in attribute.hosts_in(value) {
                        reading.name_host(at, host, current);
                    }
                    reading.place(object.clone(), Some(key), line.number);
                    reading.understood(line.number, key, record.standard(attribute).unwrap_or_default());
                }
                Err(problem) => reading.fail(at, Some(key), problem),
            },
            // `qconf -se` prints what the host reports among what is configured.
            Err(_) if object.kind == Kind::ExecHost && matches!(key, "load_values" | "processors") => {}
            Err(problem) => match left_out(record, object.kind, key) {
                Some(why) => reading.warn(at, Some(key), format!("{why}, so the line is left out")),
                None => reading.fail(at, None, problem),
            },
        }
    }
    let missing: Vec<_> =
        record.attributes().iter().map(|attribute| attribute.name).filter(|name| !seen.contains_key(name)).collect();
    if !record.is_partial() && !missing.is_empty() {
        reading.warn(
            None,
            None,
            format!("not in the file, and so unchanged or at the default: {}", missing.join(", ")),
        );
    }
}

/// Why an unknown key is no error. Every Grid Engine adds to the global configuration, so there only a likely slip is.
fn left_out(record: &dyn Record, kind: Kind, key: &str) -> Option<&'static str> {
    let names = || record.attributes().iter().map(|attribute| attribute.name);
    let is_word = key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if kind == Kind::HostConfig && GlobalConfig::ATTRIBUTES.iter().any(|global| global.name == key) {
        return Some("only the global configuration sets it");
    }
    let is_open = matches!(kind, Kind::Global | Kind::HostConfig) && is_word && model::nearest(key, names()).is_none();
    (is_open || list_words(foreign(kind)).any(|known| known == key)).then_some("Gridmill has no such attribute")
}

/// A list of hosts or users.
pub fn read_names(kind: Kind, source: &Source, current: &Config, reading: &mut Reading) {
    for line in source.lines() {
        if matches!(kind, Kind::AdminHost | Kind::SubmitHost) {
            reading.name_host(Some(line.number), &line.text, current);
        }
        let object = Object::template(kind, &ObjectKey::typed(kind, &line.text).name);
        reading.place(object.key(), None, line.number);
        reading.objects.push(object);
    }
}
