//! A job's script, as people's editors save it.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;
use model::Bytes;

use crate::options::{Given, Tool, read_lines, read_within_limit};

pub const DIRECTIVE_PREFIX: &[u8] = b"#$";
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
            [0x7f, b'E', b'L', b'F', ..] => bail!("{name} is a program, not a script; submit it with -b y"),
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

    pub fn directives(&mut self, tool: Tool, prefix: &[u8]) -> Result<Vec<Given>> {
        let mut directives = Vec::new();
        if prefix.is_empty() {
            return Ok(directives);
        }
        for (_, found) in read_lines(tool, tool != Tool::Qsub, &self.path, &self.text, prefix) {
            directives.extend(found?);
        }
        if directives.is_empty() {
            self.warnings.extend(self.foreign_directives());
        }
        Ok(directives)
    }

    /// A warning for a script that was written for another scheduler.
    pub fn foreign_directives(&self) -> Option<String> {
        let prefix = self.text.lines().find_map(|line| {
            ["#PBS", "#SBATCH", "#BSUB"].into_iter().find(|prefix| line.trim_ascii_start().starts_with_str(prefix))
        })?;
        Some(format!("the {prefix} lines of {} are ignored; this qsub reads #$ lines", self.path.display()))
    }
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
    fn a_pbs_script_gets_a_warning() {
        let mut script = Script::new(Path::new("job.sh"), b"#PBS -l nodes=1\ntrue\n".to_vec()).unwrap();
        assert!(script.directives(Tool::Qsub, DIRECTIVE_PREFIX).unwrap().is_empty());
        assert!(script.warnings[0].contains("#PBS"));
    }
}
