//! A job's script, as people's editors save it.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;
use model::Bytes;
use model::job::DialectName;
use wire::frame::MAX_REQUEST_BYTES;

/// What a script that comes from standard input is called.
pub const STDIN: &str = "STDIN";

pub struct Script {
    pub path: PathBuf,
    /// With Unix line ends, and no byte-order mark.
    pub text: Bytes,
    pub warnings: Vec<String>,
}

impl Script {
    /// Reads a file, or standard input.
    pub fn load(path: Option<&Path>) -> Result<Self> {
        let text = match path {
            Some(path) => File::open(path).and_then(read_within_limit),
            None => read_within_limit(std::io::stdin()),
        };
        let path = path.unwrap_or(Path::new(STDIN));
        Self::new(path, text.with_context(|| format!("cannot read the script {}", path.display()))?)
    }

    pub fn new(path: &Path, mut text: Vec<u8>) -> Result<Self> {
        let name = path.display();
        let mut warnings = Vec::new();
        match text[..] {
            [0x7f, b'E', b'L', b'F', ..] => {
                bail!("{name} is a program, not a script; call it from one, or give it to Grid Engine's qsub -b y")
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

    /// A warning for a script that was written for another `qsub` than that of `reader`.
    pub fn foreign_directives(&self, reader: DialectName) -> Option<String> {
        let (own, other, switch) = match reader {
            DialectName::FIRST => ("#$", "#PBS", "gridmill env --torque"),
            _ => ("#PBS", "#$", "gridmill env"),
        };
        let is_directive = |line: &[u8], prefix: &str| {
            line.trim_ascii_start()
                .strip_prefix(prefix.as_bytes())
                .is_some_and(|rest| rest.trim_ascii_start().starts_with(b"-"))
        };
        let prefix = self
            .text
            .lines()
            .find_map(|line| [other, "#SBATCH", "#BSUB"].into_iter().find(|it| is_directive(line, it)))?;
        let hint =
            if prefix == other { format!("; for the one that does, run: eval \"$({switch})\"") } else { String::new() };
        Some(format!(
            "the {prefix} lines of {} are ignored, since this qsub reads {own} lines and not those{hint}",
            self.path.display()
        ))
    }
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
    let first = text.find_byte(b'\r').filter(|_| !text.contains(&0))?;
    let Some(first_line_end) = text.find_byte(b'\n') else { return Some("\r") };
    let mostly = || text.find_iter("\r\n").count() * 2 > text.find_iter("\n").count();
    (first + 1 == first_line_end || mostly()).then_some("\r\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cleaned(text: &[u8]) -> (Bytes, usize) {
        let script = Script::new(Path::new("job.sh"), text.to_vec()).unwrap();
        (script.text, script.warnings.len())
    }

    #[test]
    fn foreign_line_ends_and_marks_are_mended_with_a_warning() {
        for text in ["a\r\nb\r\n", "a\r\nb\n", "a\rb\r", "\u{feff}a\nb\n"] {
            assert_eq!(cleaned(text.as_bytes()), ("a\nb\n".into(), 1), "{text:?}");
        }
    }

    #[test]
    fn carriage_returns_that_are_data_stay() {
        for text in [&b"a\nb\nprintf 'x\r\n'\n"[..], b"tail\nexit\n\0\r\n\r\n\r\n\r\n"] {
            assert_eq!(cleaned(text), (text.into(), 0));
        }
    }

    #[test]
    fn what_is_no_script_is_refused_with_the_cause() {
        for (text, cause) in [(&b"\x7fELF\x02"[..], "-b y"), (b"\xff\xfe#\0", "UTF-16"), (b"", "empty")] {
            let error = Script::new(Path::new("job.sh"), text.to_vec()).err().unwrap().to_string();
            assert!(error.contains(cause) && error.contains("job.sh"), "{error}");
        }
    }

    #[test]
    fn a_script_of_the_other_dialect_is_told_how_to_switch() {
        let warning =
            |text: &str, reader| Script::new(Path::new("job.sh"), text.into()).unwrap().foreign_directives(reader);
        assert!(warning("#PBS -l nodes=1\n", DialectName::FIRST).unwrap().contains("gridmill env --torque)"));
        assert!(warning("#$ -cwd\n", DialectName::TORQUE).unwrap().contains("gridmill env)"));
        assert_eq!(warning("#$Id: notes\n#PBS -V\n", DialectName::TORQUE), None);
    }
}
