//! Tells what kind of configuration a file holds, and checks it with no cluster.

use std::path::Path;

use frontend::text_file::TextFile;
use model::config::{Config, GLOBAL_HOST, Kind, Object};

use super::{FileReport, Source, complexes, read};

/// Nothing if this is not a configuration file. Whether the names in it exist, only a cluster can say.
pub fn check_file(path: &Path, bytes: &[u8]) -> Option<FileReport> {
    let file = TextFile::new(path, bytes);
    if file.raw_lines().any(|line| line.starts_with(b"#!") || line.starts_with(b"#$")) {
        return None;
    }
    let source = Source::of(&file);
    let kind = recognise(&source)?;
    let mut reading = read(kind, &source, &Config::default());
    let is_whole = reading.errors.is_empty();
    for object in std::mem::take(&mut reading.objects) {
        let key = object.key();
        for inert in object.inert(None) {
            reading.warn(reading.locations.line(&key, Some(inert.attribute)), None, inert.to_string());
        }
        // A host's configuration is named by its file, which may be a copy.
        if is_whole
            && kind != Kind::HostConfig
            && let Some(error) = object.check().err()
        {
            let field = error.field.as_deref();
            reading.fail(reading.locations.line(&key, field), field, error.problem);
        }
    }
    Some(FileReport { kind: kind.noun(), fields: reading.fields, warnings: reading.warnings, errors: reading.errors })
}

fn recognise(source: &Source) -> Option<Kind> {
    use Kind::*;
    let keys: Vec<_> = source.lines().iter().map(|line| line.key_and_value()).collect();
    let has = |wanted: &str| keys.iter().any(|(key, _)| key.starts_with(wanted));
    match source.lines().first()?.text.as_str() {
        "{" if has("limit") => return Some(QuotaSets),
        first if first.starts_with("id=") && has("childnodes=") => return Some(ShareTree),
        first if complexes::is_row(first) => return Some(Complex),
        _ => {}
    }
    let known = |kind| {
        let object = Object::template(kind, "");
        let is_known = |key| object.record().is_some_and(|record| record.attribute(key).is_ok());
        keys.iter().filter(|(key, value)| !value.is_empty() && is_known(key)).count()
    };
    let is_named = |&kind: &Kind| match Object::template(kind, "").record().map(|record| record.attributes()[0].name) {
        _ if kind == HostConfig => source.file_name() != GLOBAL_HOST,
        Some(naming) if !matches!(kind, Global | Scheduler) => keys.iter().any(|(key, _)| *key == naming),
        _ => true,
    };
    // The last of equals wins.
    let kinds = [
        Global, HostConfig, Scheduler, Complex, Userset, User, Project, Calendar, Checkpoint, HostGroup, ExecHost, Pe,
        Queue,
    ];
    kinds.into_iter().filter(is_named).max_by_key(|&kind| known(kind)).filter(|&kind| known(kind) * 2 > keys.len())
}
