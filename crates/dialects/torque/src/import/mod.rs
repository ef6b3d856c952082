//! A Torque and Maui site's files in Gridmill's terms, with what became of every setting. Nothing here does I/O.

mod dump;
pub(crate) mod file;
mod importer;
pub(crate) mod maui;
pub(crate) mod nodes;
mod queue_nodes;
mod records;
#[cfg(test)]
mod tests;

pub use self::file::File;

use frontend::remarks::{ImportedSetting, Remark};
use model::JobId;
use model::config::{Config, Edit};

pub(crate) use importer::Importer;
pub use records::{highest_job, read_line};

/// The files that describe a site.
#[derive(Debug, Default)]
pub struct Files {
    /// Of `qmgr -c 'print server'`, and of `print node @default` after it.
    pub dump: Option<File>,
    pub nodes: Option<File>,
    pub maui: Option<File>,
}

/// The edits that bring a site's settings over, and what became of each setting.
#[derive(Debug)]
pub struct Translation {
    pub edits: Vec<Edit>,
    pub settings: Vec<ImportedSetting>,
    /// The last number that the server says it gave.
    pub last_job: JobId,
}

/// Fails with every line that cannot be read. A setting that is sound and has no counterpart is no error.
pub fn translate(files: &Files, config: &Config) -> Result<Translation, Vec<Remark>> {
    let mut importer = Importer::new(config);
    // Maui's settings name the queues and nodes of the other two.
    if let Some(file) = &files.dump {
        dump::translate(file, &mut importer);
    }
    if (files.dump.is_some() || files.nodes.is_some()) && importer.settings.iter().all(|it| it.name != "state") {
        let why = "none was read, so nodes that are offline in Torque take jobs; append the output of qmgr -c \
            'print node @default' to the dump, or use pbsnodes -o";
        importer.settings.push(ImportedSetting::new("nodes", "states", "", importer::inert(why)));
    }
    if let Some(file) = &files.nodes {
        nodes::read(file, &mut importer);
    }
    queue_nodes::translate(&mut importer);
    if let Some(file) = &files.maui {
        maui::translate(file, &mut importer);
    }
    if !importer.errors.is_empty() {
        return Err(importer.errors);
    }
    importer.config.managers.extend(config.managers.iter().cloned());
    let gone = config.objects().map(|object| object.key()).filter(|key| !importer.config.has(key.kind, &key.name));
    let changed = importer.config.objects().filter(|object| config.get(&object.key()).as_ref() != Some(object));
    let edits = gone.map(Edit::Remove).chain(changed.map(Edit::Put)).collect();
    Ok(Translation { edits, settings: importer.settings, last_job: importer.last_job })
}
