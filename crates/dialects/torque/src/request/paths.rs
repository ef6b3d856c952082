//! The paths in a request: a job's directory, and where its output goes.

use std::ffi::OsStr;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use bstr::ByteSlice;
use cell::{Cell, Manifest, host_name};
use model::config::short_host_name;
use model::job::{HostPath, Payload, Variable};
use model::{Bytes, NameValue};

use super::options::ParsedJob;

/// From the current directory, or from the home directory after `~` or `$HOME`.
pub fn absolute(path: &[u8]) -> Result<Bytes, String> {
    let home = std::env::var_os("HOME").unwrap_or_default();
    let in_home = ["$HOME", "${HOME}", "~"].into_iter().find_map(|start| path.strip_prefix(start.as_bytes()));
    let path = match in_home {
        Some(rest @ ([] | [b'/', ..])) if !home.is_empty() => [home.as_bytes(), rest].concat(),
        _ => path.to_vec(),
    };
    let made = std::path::absolute(OsStr::from_bytes(&path));
    made.map(|path| path.into_os_string().into_vec().into()).map_err(|error| error.to_string())
}

pub fn is_directory(path: &[u8]) -> bool {
    Path::new(OsStr::from_bytes(path)).is_dir()
}

/// Whether it names this host or the server.
fn is_known_host(name: &[u8]) -> bool {
    let server = || Some(Manifest::read(&Cell::locate().ok()?).ok()?.master);
    let mut known =
        ["localhost".into()].into_iter().chain(host_name().ok()).chain(std::iter::once_with(server).flatten());
    name.to_str().is_ok_and(|name| known.any(|host| host == short_host_name(name)))
}

/// `[host:]path`. Output is written in place, so the host says nothing. Before a relative path, a word that is not
/// known for a host is part of the file's name. A directory is given a final slash.
pub fn output(text: &[u8]) -> Result<Vec<HostPath>, String> {
    let on_host = text
        .split_once_str(":")
        .filter(|(host, path)| !host.contains(&b'/') && (path.find_byteset(b"/$~") == Some(0) || is_known_host(host)));
    let text = on_host.map_or(text, |(_, path)| if path.is_empty() { b"./" } else { path });
    let starts_absolute = variables_in(text).next().is_some_and(|name| {
        text.starts_with(b"$")
            && (["PBS_O_WORKDIR", "PBS_O_HOME", "TMPDIR"].contains(&&*name)
                || name != "HOME" && std::env::var_os(&name).is_some_and(|value| value.as_bytes().starts_with(b"/")))
    });
    let mut path = if starts_absolute { text.into() } else { absolute(text)? };
    if !path.ends_with(b"/") && is_directory(&path) {
        path.push(b'/');
    }
    Ok(vec![HostPath { host: None, path }])
}

/// The names after each `$` or `${`.
pub fn variables_in(path: &[u8]) -> impl Iterator<Item = String> {
    let name = |rest: &[u8]| -> String {
        let letters = rest.strip_prefix(b"{").unwrap_or(rest).iter().map(|&byte| char::from(byte));
        letters.take_while(|&c| c.is_ascii_alphanumeric() || c == '_').collect()
    };
    path.split_str("$").skip(1).map(name).filter(|name| !name.is_empty())
}

impl ParsedJob {
    /// `-k` sends a stream to the owner's home, whatever `-o` and `-e` say.
    pub(crate) fn keep_files(&mut self) {
        let command = &mut self.job.payload.command;
        let kept = NameValue::find(&command.written, "Keep_Files").cloned().unwrap_or_default();
        for (letter, paths) in [('o', &mut command.stdout), ('e', &mut command.stderr)] {
            if kept.contains(letter) {
                *paths = vec![HostPath { host: None, path: "$HOME/".into() }];
            }
        }
    }

    /// A variable in `-o` or `-e` that the job will not have.
    pub(crate) fn undefined_variable(&self) -> Option<String> {
        const ALWAYS: &str = "HOME HOSTNAME LOGNAME TMPDIR USER PBS_JOBID PBS_JOBNAME PBS_QUEUE PBS_NP PBS_NUM_NODES \
            PBS_NUM_PPN PBS_O_HOME PBS_O_HOST PBS_O_LOGNAME PBS_O_QUEUE PBS_O_SERVER PBS_O_WORKDIR PBS_ARRAYID";
        let Payload { command, environment, .. } = &self.job.payload;
        let is_defined = |name: &String| match name.as_str() {
            "PBS_ARRAYID" => self.job.spec.array.is_some(),
            _ => ALWAYS.split(' ').any(|known| known == name) || Variable::find(&environment.variables, name).is_some(),
        };
        let paths = command.stdout.iter().chain(&command.stderr);
        let name = paths.flat_map(|entry| variables_in(&entry.path)).find(|name| !is_defined(name))?;
        Some(format!(
            "the job has no variable {name} to put in the path of its output; mark the end of a name as in ${{PBS_JOBID}}"
        ))
    }
}
