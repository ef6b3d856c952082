//! Admission rules apart from the queue that owns them.
//!
//! A queue's file has no lines for them, so an export gives them files of their own. The last release also reads them
//! in this form. A configuration that is in use holds none.

use super::{Admission, AdmissionFile, ClusterAdmission, Config, Kind, Object, ObjectKey, RoutingQueue, WHOLE_CLUSTER};
use crate::Name;
use crate::change::ObjectChange;

impl Object {
    /// The admission rules that this object holds.
    pub fn admission_file(&self) -> Option<AdmissionFile> {
        match self {
            Self::Queue(queue) => Some(AdmissionFile::new(&queue.qname, queue.admission.as_ref()?)),
            Self::RoutingQueue(queue) => Some(AdmissionFile {
                routes: true,
                destinations: queue.destinations.clone(),
                ..AdmissionFile::new(&queue.name, &queue.admission)
            }),
            Self::Global(global) => {
                let cluster = global.admission.as_ref()?;
                let destinations = Vec::from_iter(cluster.default_queue.clone());
                Some(AdmissionFile { destinations, ..AdmissionFile::new(WHOLE_CLUSTER, &cluster.rules) })
            }
            _ => None,
        }
    }

    pub(super) fn admission_mut(&mut self) -> Option<&mut Admission> {
        match self {
            Self::Queue(queue) => queue.admission.as_deref_mut(),
            Self::RoutingQueue(queue) => Some(&mut queue.admission),
            Self::Global(global) => Some(&mut global.admission.as_mut()?.rules),
            _ => None,
        }
    }

    /// Nothing for a routing queue, whose one file is that of its rules.
    fn without_admission(mut self) -> Option<Self> {
        match &mut self {
            Self::Queue(queue) => queue.admission = None,
            Self::Global(global) => global.admission = None,
            Self::RoutingQueue(_) => return None,
            _ => {}
        }
        Some(self)
    }
}

impl Config {
    /// The same configuration with all admission rules in `admission_files`, and none in their owners.
    pub fn with_admission_files(&self) -> Self {
        let mut config = self.clone();
        let mut owners = Vec::new();
        for queue in config.queues.values_mut() {
            if queue.admission.is_some() {
                owners.push(Object::Queue(queue.clone().into()));
                queue.admission = None;
            }
        }
        for queue in std::mem::take(&mut config.routing_queues).into_values() {
            owners.push(Object::RoutingQueue(queue.into()));
        }
        owners.push(Object::Global(config.global.clone().into()));
        config.global.admission = None;
        for file in owners.iter().filter_map(Object::admission_file) {
            config.put(Object::AdmissionFile(file.into()));
        }
        config
    }

    /// Gives each of `admission_files` to its owner. Returns the names of those that have none, and are dropped.
    pub fn absorb_admission_files(&mut self) -> Vec<Name> {
        let mut ownerless = Vec::new();
        for (name, file) in std::mem::take(&mut self.admission_files) {
            let rules = file.rules();
            if name == WHOLE_CLUSTER {
                let default_queue = file.destinations.first().cloned();
                self.global.admission = Some(Box::new(ClusterAdmission { default_queue, rules }));
            } else if file.routes {
                let queue = RoutingQueue { name: name.clone(), destinations: file.destinations, admission: rules };
                self.routing_queues.insert(name, queue);
            } else if let Some(queue) = self.queues.get_mut(&name) {
                queue.admission = Some(Box::new(rules));
            } else {
                ownerless.push(name);
            }
        }
        ownerless
    }
}

impl ObjectChange {
    /// The same change, as one for each exported file that it touches.
    pub fn by_file(&self) -> Vec<Self> {
        let own = |object: &Option<Object>| object.clone()?.without_admission();
        let rules = |object: &Option<Object>| Some(Object::AdmissionFile(object.as_ref()?.admission_file()?.into()));
        let name = if self.key.kind == Kind::Global { WHOLE_CLUSTER } else { self.key.name.as_str() };
        let mut changes = vec![
            Self { key: self.key.clone(), before: own(&self.before), after: own(&self.after) },
            Self {
                key: ObjectKey::new(Kind::AdmissionFile, name),
                before: rules(&self.before),
                after: rules(&self.after),
            },
        ];
        changes.retain(|change| change.before != change.after);
        changes
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::NameValue;
    use crate::config::{Edit, Queue};

    fn limited(tasks: u32) -> Admission {
        Admission { max_tasks: Some(tasks), ..Admission::default() }
    }

    fn cell() -> Config {
        let mut config = Config::new_cell("head", "root");
        config.queues.get_mut("all.q").unwrap().admission = Some(limited(1).into());
        let inbox = RoutingQueue { name: "inbox".into(), destinations: vec!["all.q".into()], admission: limited(2) };
        config.put(Object::RoutingQueue(inbox.into()));
        config.global.admission =
            Some(ClusterAdmission { default_queue: Some("inbox".into()), rules: limited(3) }.into());
        config
    }

    #[test]
    fn rules_of_each_sort_come_back_from_their_files_and_those_of_no_queue_are_named() {
        let mut apart = cell().with_admission_files();
        assert!(!apart.has_admission_rules());
        assert_eq!(apart.names(Kind::AdmissionFile), ["all.q", "global", "inbox"]);
        apart.put(Object::template(Kind::AdmissionFile, "gone"));
        assert_eq!(apart.absorb_admission_files(), ["gone"]);
        assert_eq!(apart, cell());
        assert_eq!(["all.q", "inbox", "global"].map(|name| apart.admission(name)?.max_tasks), [1, 2, 3].map(Some));
    }

    #[test]
    fn a_queue_takes_its_rules_with_it_and_they_cannot_stand_alone() {
        let edited = cell().edited(vec![Edit::Remove(ObjectKey::new(Kind::Queue, "all.q"))]).unwrap();
        assert_eq!(edited.config.admission("all.q"), None);
        let files: Vec<_> = edited.changes[0].by_file().into_iter().map(|change| change.key.kind).collect();
        assert_eq!(files, [Kind::Queue, Kind::AdmissionFile]);

        for (object, cause) in [
            (Object::template(Kind::AdmissionFile, "all.q"), "change that"),
            (Object::template(Kind::Queue, "inbox"), "a routing queue has that name"),
            (Object::template(Kind::RoutingQueue, "all.q"), "a queue has that name"),
            (Object::template(Kind::RoutingQueue, "global"), "whole cluster"),
        ] {
            let error = cell().edited(vec![Edit::Put(object)]).unwrap_err();
            assert!(error.problem.contains(cause), "{error}");
        }
    }

    #[test]
    fn a_queues_rules_are_checked_with_it() {
        let put = |rules: Admission| {
            let queue = Queue { admission: Some(rules.into()), ..Queue::named("q") };
            cell().edited(vec![Edit::Put(Object::Queue(queue.into()))])
        };
        let entry = |name| vec![NameValue::new(name, "1")];
        let error = put(Admission { most: entry("colour"), ..Admission::default() }).unwrap_err();
        assert_eq!((error.object, error.field), (ObjectKey::new(Kind::AdmissionFile, "q"), Some("most".into())));
        let error = put(Admission { requests: entry("colour"), ..Admission::default() }).unwrap_err();
        assert!(error.problem.contains("does not exist"), "{error}");
        let edited = put(Admission { requests: entry("mf"), ..Admission::default() }).unwrap();
        assert_eq!(edited.config.admission("q").unwrap().requests, entry("mem_free"));
    }
}
