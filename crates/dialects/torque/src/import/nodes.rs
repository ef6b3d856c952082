//! `server_priv/nodes`: a node on each line, with `np=N`, `gpus=N` and its properties.

use std::collections::BTreeMap;

use frontend::remarks::{Disposition, FieldReading, ImportedSetting};

use super::file::{File, Reading};
use super::importer::{Importer, inert};
use crate::fault::Fault;
use crate::ids::digits;
use crate::qmgr::{Object, Operator};

const MAX_RANGE: u32 = 100_000;

pub fn read(file: &File, importer: &mut Importer) -> Vec<Reading> {
    let mut readings = Vec::new();
    let mut lines_of_nodes = BTreeMap::new();
    for (line, text) in (1..).zip(file.text.lines()) {
        let words: Vec<&str> = text.split('#').next().unwrap_or_default().split_whitespace().collect();
        let (Some((first, rest)), earlier) = (words.split_first(), importer.settings.len()) else { continue };
        let mut take = |name: &String| match lines_of_nodes.insert(name.to_ascii_lowercase(), line) {
            Some(earlier) => Err(Fault::usage(format_args!("{name} is already on line {earlier}; keep one"))),
            None => node(name, rest, importer),
        };
        let taken = names(first).and_then(|names| names.iter().try_for_each(&mut take));
        taken.unwrap_or_else(|problem| importer.fail(file, line, problem));
        readings.extend(importer.settings[earlier..].iter().map(
            |ImportedSetting { object, name, value, disposition }| {
                let lack = if let Disposition::WithoutEffect(why) = disposition { Some(why.clone()) } else { None };
                (FieldReading { line, name: format!("{object} {name}").into(), value: value.clone() }, lack)
            },
        ));
    }
    readings
}

/// `n[08-10].example.org` stands for three.
fn names(word: &str) -> Result<Vec<String>, Fault> {
    let Some((start, rest)) = word.split_once('[') else { return Ok(vec![word.into()]) };
    let expand = || {
        let (range, end) = rest.split_once(']')?;
        let (first, last) = range.split_once('-')?;
        let width = first.len().min(9);
        let first = digits::<u32>(first)?;
        let last = digits::<u32>(last)?;
        (last.checked_sub(first)? < MAX_RANGE)
            .then(|| (first..=last).map(|at| format!("{start}{at:0width$}{end}")).collect())
    };
    expand().ok_or_else(|| {
        Fault::usage(format_args!("\"{word}\" is not a rising range of at most {MAX_RANGE} nodes, such as n[01-20]"))
    })
}

fn node(name: &str, words: &[&str], importer: &mut Importer) -> Result<(), Fault> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    if !name.chars().all(is_plain) || name.starts_with('.') {
        return Err(Fault::usage(format_args!("\"{name}\" is not the name of a node")));
    }
    importer.create(Object::Node, name)?;
    let properties = words.iter().copied().filter(|word| !word.contains('=')).collect::<Vec<_>>().join(",");
    let mut attributes: Vec<(&str, &str)> = words.iter().filter_map(|word| word.split_once('=')).collect();
    for (at, (attribute, value)) in attributes.iter().enumerate() {
        if attributes[..at].iter().any(|(other, other_value)| other == attribute && other_value != value) {
            return Err(Fault::usage(format_args!("{attribute} is given two values; keep one")));
        }
    }
    if attributes.iter().all(|(attribute, _)| *attribute != "np") {
        attributes.insert(0, ("np", "1"));
    }
    if !properties.is_empty() {
        attributes.push(("properties", properties.as_str()));
    }
    for (attribute, value) in attributes {
        let disposition = match attribute {
            "np" | "gpus" | "properties" => {
                importer.set((Object::Node, name), attribute, Operator::Assign, value)?;
                Disposition::CarriedOver
            }
            _ if attribute.starts_with("num") => inert("each host is one node, and reports its own sockets and cores"),
            _ => inert("a node has only np, gpus and properties"),
        };
        importer.settings.push(ImportedSetting::new(format_args!("node \"{name}\""), attribute, value, disposition));
    }
    Ok(())
}
