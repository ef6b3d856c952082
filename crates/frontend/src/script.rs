//! A job's script, as people's editors save it.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;
use model::Bytes;
use wire::frame::MAX_REQUEST_BYTES;

use crate::dialect::{self, Dialect};

/// What a script that comes from standard input is called.
pub const STDIN: &str = "STDIN";

/// What the directives of batch systems start with, whether or not this program has a dialect for them.
const KNOWN_PREFIXES: [&str; 3] = ["#PBS", "#SBATCH", "#BSUB"];

/// A job's script. It stays bytes, since a shell reads any.
pub struct Script {
    pub path: PathBuf,
    /// With Unix line ends, and no byte-order mark.
    pub text: Bytes,
    pub warnings: Vec<String>,
}

impl Script {
    /// Reads a file, or standard input.
    pub fn load(reader: &dyn Dialect, path: Option<&Path>) -> Result<Self> {
        let text = match path {
            Some(path) => File::open(path).and_then(read_within_limit),
            None => read_within_limit(std::io::stdin()),
        };
        let path = path.unwrap_or(Path::new(STDIN));
        Self::new(reader, path, text.with_context(|| format!("cannot read the script {}", path.display()))?)
    }

    pub fn new(reader: &dyn Dialect, path: &Path, mut text: Vec<u8>) -> Result<Self> {
        let name = path.display();
        let mut warnings = Vec::new();
        match text[..] {
            [0x7f, b'E', b'L', b'F', ..] => {
                let other_way = reader.program_submission().map(|how| format!(", or give it to {how}"));
                bail!("{name} is a program, not a script; call it from one{}", other_way.unwrap_or_default())
            }
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [b'#', 0, ..] | [0, b'#', ..] => {
                bail!("{name} is saved as UTF-16, which no shell reads; save it as UTF-8")
            }
            [0xef, 0xbb, 0xbf, ..] => {
                text.drain(..3);
                warnings.push(format!("{name} starts with a byte-order mark; the job runs a copy without it"));
            }
            _ => {}
        }
        ensure!(!text.is_empty(), "the script {name} is empty");
        if let Some(line_end) = foreign_line_end(&text) {
            text = text.replace(line_end, "\n");
            let kind = if line_end == "\r" { "CR" } else { "Windows (CRLF)" };
            warnings.push(format!("{name} has {kind} line ends; the job runs a copy with Unix ones"));
        }
        Ok(Self { path: path.into(), text: text.into(), warnings })
    }

    /// A warning for a script that was written for another batch system than that of `reader`.
    pub fn foreign_directives(&self, reader: &dyn Dialect) -> Option<String> {
        let own = reader.directive_prefix();
        let mut foreign: Vec<&str> = dialect::all().iter().map(|dialect| dialect.directive_prefix()).collect();
        foreign.extend(KNOWN_PREFIXES);
        foreign.retain(|prefix| *prefix != own);
        let prefix = self.text.lines().find_map(|line| foreign.iter().find(|prefix| is_directive(line, prefix)))?;
        let hint = match dialect::all().iter().find(|dialect| dialect.directive_prefix() == *prefix) {
            Some(other) => format!("; for the one that does, run: eval \"$({})\"", dialect::env_command(*other)),
            None => String::new(),
        };
        Some(format!(
            "the {prefix} lines of {} are ignored, since this qsub reads {own} lines and not those{hint}",
            self.path.display()
        ))
    }
}

fn is_directive(line: &[u8], prefix: &str) -> bool {
    let rest = line.trim_ascii_start().strip_prefix(prefix.as_bytes());
    rest.is_some_and(|rest| rest.trim_ascii_start().starts_with(b"-"))
}

/// Stops at what could never be sent, so that a data file or an endless stream costs bounded memory.
pub fn read_within_limit(source: impl Read) -> io::Result<Vec<u8>> {
    let mut text = Vec::with_capacity(4096);
    if source.take(MAX_REQUEST_BYTES as u64 + 1).read_to_end(&mut text)? > MAX_REQUEST_BYTES {
        return Err(io::Error::other(format!("it is over the limit of {} MiB", MAX_REQUEST_BYTES >> 20)));
    }
    Ok(text)
}

/// A few carriage returns are the script's own business, and so is an archive that is appended to it.
fn foreign_line_end(text: &[u8]) -> Option<&'static str> {
    if text.contains(&0) {
        return None;
    }
    let first = text.find_byte(b'\r')?;
    let Some(first_line_end) = text.find_byte(b'\n') else { return Some("\r") };
    let mostly = || text.find_iter("\r\n").count() * 2 > text.find_iter("\n").count();
    (first + 1 == first_line_end || mostly()).then_some("\r\n")
}
