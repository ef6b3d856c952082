//! Job categories: lines of qtask(5), each a name and options.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use bstr::{BStr, ByteSlice};
use cell::Cell;
use frontend::text_file::TextFile;
use gridengine::options::{Given, Tool, read_line};

/// The user's definition wins, unless the cluster's starts with `!`.
pub fn options(cell: &Cell, name: &BStr) -> Result<Vec<Given>> {
    let cluster = cell.common("qtask");
    let own = std::env::var_os("HOME").map(|home| PathBuf::from(home).join(".qtask"));
    let binding = [b"!", name.as_bytes()].concat();
    let places = [(Some(&cluster), &binding[..]), (own.as_ref(), name), (Some(&cluster), name)];
    for (path, word) in places.into_iter().filter_map(|(path, word)| Some((path?, word))) {
        if let Some(line) = definition(path, word)? {
            return read_line(Tool::Qsub, &line).with_context(|| format!("category {name} in {}", path.display()));
        }
    }
    bail!("unknown job category {name:?}: neither {} nor ~/.qtask defines it", cluster.display())
}

fn definition(path: &Path, word: &[u8]) -> Result<Option<Vec<u8>>> {
    let text = match std::fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        text => text.with_context(|| format!("cannot read {}", path.display()))?,
    };
    let file = TextFile::new(path, &text);
    let mut rests = file.bytes()?.lines().filter_map(|line| line.trim_ascii_start().strip_prefix(word));
    Ok(rests.find(|rest| rest.first().is_none_or(u8::is_ascii_whitespace)).map(Vec::from))
}
