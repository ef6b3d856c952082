//! Operands that are lists: names, resources, variables and paths. Reading one adds to what is there.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use anyhow::{Result, ensure};
use bstr::{BStr, ByteSlice};
use itertools::join;
use model::job::{HostPath, Variable};
use model::{Name, NameValue};

use super::{Notation, items, names, text};

fn add_new<'a>(known: &mut Vec<Name>, names: impl Iterator<Item = &'a str>) {
    for name in names.filter(|&name| name != "NONE") {
        if !known.iter().any(|known| known == name) {
            known.push(name.into());
        }
    }
}

pub const NAMES: Notation<Vec<Name>> = Notation {
    read: |known, bytes| names(bytes).map(|names| add_new(known, names)),
    show: |names| join(names, ",").into(),
};

/// None at all means the job's owner.
pub const ADDRESSES: Notation<Vec<Name>> =
    Notation { read: |known, bytes| items(bytes).map(|names| add_new(known, names)), ..NAMES };

fn merge(settings: &mut Vec<NameValue>, name: &str, value: &str) {
    settings.retain(|setting| setting.name != name);
    settings.push(NameValue::new(name, value));
}

pub const RESOURCES: Notation<Vec<NameValue>> = Notation {
    read: |requests, bytes| {
        for item in items(bytes)?.filter(|&item| item != "NONE") {
            let (name, value) = item.split_once('=').unwrap_or((item, "TRUE"));
            let value = value.trim_matches(['"', '\'']);
            ensure!(!name.is_empty() && !value.is_empty(), "\"{item}\" is not of the form resource=value");
            merge(requests, name, value);
        }
        Ok(())
    },
    show: |requests| join(requests, ",").into(),
};

pub const CONTEXT: Notation<Vec<NameValue>> = Notation {
    read: |context, bytes| {
        for item in text(bytes)?.split(',').filter(|item| !item.is_empty()) {
            let (name, value) = item.split_once('=').unwrap_or((item, ""));
            ensure!(!name.is_empty(), "\"{item}\" has no name");
            merge(context, name, value);
        }
        Ok(())
    },
    show: |context| {
        let item = |item: &NameValue| if item.value.is_empty() { item.name.to_string() } else { item.to_string() };
        join(context.iter().map(item), ",").into()
    },
};

pub fn set_variable(variables: &mut Vec<Variable>, name: &[u8], value: &[u8]) {
    variables.retain(|variable| variable.name != name);
    variables.push(Variable::new(name, value));
}

/// Splits off a value that ends at a comma. Quotes protect its commas and, as in Grid Engine, stay in it.
fn variable_value(bytes: &[u8]) -> (&[u8], &[u8]) {
    if let [quote @ (b'"' | b'\''), inner @ ..] = bytes
        && let Some((value, rest @ ([] | [b',', ..]))) = inner.split_once_str(&[*quote])
    {
        return (&bytes[..value.len() + 2], rest);
    }
    bytes.split_once_str(",").unwrap_or((bytes, b""))
}

/// `name[=value],...`, in the order given. A name alone has the value that it has here.
pub fn variable_list(bytes: &BStr) -> Result<Vec<Variable>> {
    let mut variables = Vec::new();
    let mut rest = bytes.as_bytes();
    while !rest.is_empty() {
        let (name, after) = rest.split_at(rest.find_byteset("=,").unwrap_or(rest.len()));
        let name = name.trim_ascii();
        if let Some(after) = after.strip_prefix(b"=") {
            ensure!(!name.is_empty(), "a variable in {bytes:?} has no name");
            let value;
            (value, rest) = variable_value(after);
            variables.push(Variable::new(name, value));
        } else {
            rest = after.get(1..).unwrap_or_default();
            if !name.is_empty() {
                let value = std::env::var_os(OsStr::from_bytes(name)).unwrap_or_default();
                variables.push(Variable::new(name, value.as_bytes()));
            }
        }
    }
    Ok(variables)
}

pub const VARIABLES: Notation<Vec<Variable>> = Notation {
    read: |variables, bytes| {
        for Variable { name, value } in variable_list(bytes)? {
            set_variable(variables, &name, &value);
        }
        Ok(())
    },
    show: |variables| {
        let item = |Variable { name, value }: &Variable| [name, &b"="[..], value].concat();
        bstr::join(",", variables.iter().map(item)).into()
    },
};

pub const PATHS: Notation<Vec<HostPath>> = Notation {
    read: |paths, bytes| {
        let entry = |item: &[u8]| {
            let (host, path) =
                item.split_once_str(":").filter(|(host, _)| !host.contains(&b'/')).unwrap_or((b"", item));
            ensure!(!path.is_empty(), "{bytes:?} lacks a path");
            let host = text(host.as_bstr())?;
            Ok(HostPath { host: (!host.is_empty()).then(|| host.to_ascii_lowercase().into()), path: path.into() })
        };
        let entries: Vec<_> = bytes.split_str(",").map(entry).collect::<Result<_>>()?;
        let mut hosts = std::collections::HashSet::new();
        let host_of = |entry: &HostPath| entry.host.as_deref().map(model::config::short_host_name);
        let is_one_each = entries.iter().all(|entry| hosts.insert(host_of(entry)));
        ensure!(is_one_each, "{bytes:?} gives two paths for the same host; a comma separates paths");
        paths.retain(|known| !hosts.contains(&host_of(known)));
        paths.extend(entries);
        Ok(())
    },
    show: |paths| {
        let item = |HostPath { host, path }: &HostPath| {
            let colon = if host.is_some() || path.contains(&b':') { ":" } else { "" };
            [host.as_deref().unwrap_or_default().as_bytes(), colon.as_bytes(), path].concat()
        };
        bstr::join(",", paths.iter().map(item)).into()
    },
};
