//! Kinds of queue instance. Those of one kind admit the same jobs, unless a job names a host.

use std::collections::BTreeSet;

use foldhash::HashMap;
use model::{Name, Value};

use super::profile::ProfileKey;
use crate::ids::{ComplexId, InstanceId, KindId};

/// All that `place::eligibility` reads of an instance, other than its host's name.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Traits {
    pub queue: Name,
    pub profile: ProfileKey,
    pub access_lists: Option<[Vec<Name>; 4]>,
    pub fixed_values: Vec<(ComplexId, Value)>,
    pub consumables: Vec<ComplexId>,
    pub has_queue_properties: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Kinds {
    /// Only looked up, so its order decides nothing.
    ids: HashMap<Traits, KindId>,
    members: Vec<BTreeSet<InstanceId>>,
    of_instance: Vec<Option<KindId>>,
    /// Those that have got their first member, or lost their last.
    changed: BTreeSet<KindId>,
}

impl Kinds {
    pub fn ids(&self) -> impl Iterator<Item = KindId> + use<> {
        (0..self.members.len()).map(KindId)
    }

    /// Nothing for an instance that has been removed.
    pub fn of(&self, instance: InstanceId) -> Option<KindId> {
        self.of_instance[instance]
    }

    /// An instance that speaks for the kind, if it has any.
    pub fn example(&self, kind: KindId) -> Option<InstanceId> {
        self.members[kind].first().copied()
    }

    pub fn take_changed(&mut self) -> BTreeSet<KindId> {
        std::mem::take(&mut self.changed)
    }

    /// `traits` is nothing for an instance that is removed.
    pub(super) fn assign(&mut self, instance: InstanceId, traits: Option<Traits>) {
        let new = traits.map(|traits| self.id(traits));
        if instance.0 >= self.of_instance.len() {
            self.of_instance.resize(instance.0 + 1, None);
        }
        let old = std::mem::replace(&mut self.of_instance[instance], new);
        if old == new {
            return;
        }
        if let Some(old) = old {
            self.members[old].remove(&instance);
            if self.members[old].is_empty() {
                self.changed.insert(old);
            }
        }
        if let Some(new) = new {
            if self.members[new].is_empty() {
                self.changed.insert(new);
            }
            self.members[new].insert(instance);
        }
    }

    fn id(&mut self, traits: Traits) -> KindId {
        *self.ids.entry(traits).or_insert_with(|| {
            self.members.push(BTreeSet::new());
            KindId(self.members.len() - 1)
        })
    }
}
