//! The layout of configuration files. What a value means, and how it is written, is the model's business.

mod complexes;
mod layout;
mod quotas;
mod recognise;
mod record;
mod share_tree;
mod source;
#[cfg(test)]
mod tests;

use model::config::{Config, Kind, Object};

pub use complexes::print_complexes;
pub use frontend::remarks::{FieldReading, FileReport, Remark};
pub use layout::{columns, fold};
pub use quotas::set_attribute as set_quota_attribute;
pub use recognise::check_file;
pub use source::{Locations, Reading, Source};

/// An object's file, with no line folded.
pub fn print(object: &Object) -> String {
    match (object, object.record()) {
        (_, Some(record)) => columns(object.key().kind, record.lines()),
        (Object::QuotaSets(sets), _) => sets.iter().map(quotas::print).collect(),
        (Object::ShareTree(root), _) => share_tree::print(root),
        _ => format!("{}\n", object.key().name),
    }
}

/// Reads a file of one kind. An attribute that the file lacks is as in `current`, or else has its default.
pub fn read(kind: Kind, source: &Source, current: &Config) -> Reading {
    let mut reading = Reading::of(source);
    match kind {
        Kind::Complex if complexes::is_table(source) => complexes::read(source, &mut reading),
        Kind::QuotaSets => quotas::read(source, &mut reading),
        Kind::ShareTree => share_tree::read(source, &mut reading),
        Kind::AdminHost | Kind::SubmitHost | Kind::Manager | Kind::Operator => {
            record::read_names(kind, source, current, &mut reading)
        }
        _ => record::read(kind, source, current, &mut reading),
    }
    reading
}
