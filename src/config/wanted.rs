//! The configuration that some files describe, and the edits that lead to it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{anyhow, bail};
use gridengine::conf::{Places, Reading, Remark, Source, read};
use model::config::{Config, Edit, Edited, Kind, Object, ObjectKey};

use super::directory::{Layout, is_passing};

#[derive(Default)]
pub struct Wanted {
    objects: BTreeMap<ObjectKey, (PathBuf, Object)>,
    pub places: Places,
    pub warnings: Vec<Remark>,
}

impl Wanted {
    pub fn read(directory: &Path) -> anyhow::Result<Self> {
        let mut wanted = Self::default();
        Layout::EXPORT.open(directory)?.iter().try_for_each(|(kind, source)| wanted.add(*kind, source).map(drop))?;
        Ok(wanted)
    }

    /// Quota sets may be spread over several files.
    pub fn add(&mut self, kind: Kind, source: &Source) -> anyhow::Result<Reading> {
        if kind == Kind::ShareTree && source.is_empty() {
            return Ok(Reading::default());
        }
        let (reading, path) = (read(kind, source, &Config::default()).checked()?, source.path());
        self.places.extend(reading.places.clone());
        self.warnings.extend(reading.warnings.clone());
        for object in &reading.objects {
            match (self.objects.get_mut(&object.key()), object) {
                (Some((_, Object::QuotaSets(all))), Object::QuotaSets(sets)) => all.extend(sets.clone()),
                (Some((other, _)), _) if other != path => {
                    bail!("{} and {} both describe {}; keep one", other.display(), path.display(), object.key());
                }
                _ => drop(self.objects.insert(object.key(), (path.into(), object.clone()))),
            }
        }
        Ok(reading)
    }

    /// Unchecked.
    pub fn config(&self) -> Config {
        self.objects.values().map(|(_, object)| object.clone()).collect()
    }

    /// Adds an object that no file describes, or overrules the one that does.
    pub fn put(&mut self, object: Object) {
        self.objects.insert(object.key(), (PathBuf::new(), object));
    }

    pub fn edits(&self, config: &Config) -> Vec<Edit> {
        let gone =
            config.objects().filter(|object| !self.objects.contains_key(&object.key()) && !is_passing(object, config));
        let changed = self.objects.iter().filter(|(key, (_, object))| config.get(key).as_ref() != Some(object));
        gone.map(|object| Edit::Remove(object.key()))
            .chain(changed.map(|(_, (_, object))| Edit::Put(object.clone())))
            .collect()
    }

    /// What the edits make of `config`. An error names its file and line.
    pub fn applied_to(&self, config: &Config) -> anyhow::Result<Edited> {
        config.edited(self.edits(config)).map_err(|error| anyhow!(self.places.locate(&error)))
    }
}
