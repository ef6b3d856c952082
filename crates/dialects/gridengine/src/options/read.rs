//! Finding options in words, lines and files. What their operands mean is left to the parsed job.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bstr::{BStr, ByteSlice};
use frontend::flag::Operand;
use frontend::script::read_within_limit;
use frontend::text_file::TextFile;
use model::Bytes;
use model::text::{self, Quoting, Words};

use super::notation;
use super::option::{Effect, Opt, Tool};
use super::option::{Given, Location};
use super::table::OPTIONS;
use crate::scanner::{Scanner, is_flag, is_spelled};
use crate::{defaults, usage};

/// How deep `-@` may nest.
const MAX_INCLUDE_DEPTH: usize = 8;

/// A command line, split into options and operands.
#[derive(Default)]
pub struct CommandLine {
    pub options: Vec<Given>,
    /// The command and its arguments; for `qalter`, the jobs.
    pub operands: Vec<Bytes>,
    /// What follows `--`.
    pub trailing: Option<Vec<Bytes>>,
}

impl CommandLine {
    /// Options end at the first other word, except for `qalter`, where they may follow the jobs.
    pub fn read(tool: Tool, arguments: &[OsString]) -> Result<Self> {
        let mut scanner = Scanner::new(arguments);
        let mut reader = Reader::new(tool, false);
        let mut line = Self::default();
        while let Some(word) = scanner.next_word() {
            if word == "--" {
                line.trailing = Some(as_bytes(scanner.take_rest()));
            } else if is_flag(word) {
                reader.option(word, &mut scanner, &Location::CommandLine)?;
            } else {
                line.operands.push(word.as_bytes().into());
                if tool != Tool::Qalter {
                    line.operands.extend(as_bytes(scanner.take_rest()));
                }
            }
        }
        Ok(Self { options: reader.found, ..line })
    }
}

fn as_bytes(words: &[OsString]) -> Vec<Bytes> {
    words.iter().map(|word| word.as_bytes().into()).collect()
}

struct Reader {
    tool: Tool,
    /// The text serves several commands, so another's options are passed over.
    shared: bool,
    depth: usize,
    found: Vec<Given>,
}

impl Reader {
    fn new(tool: Tool, shared: bool) -> Self {
        Self { tool, shared, depth: 0, found: Vec::new() }
    }

    /// The option of that name: this command's own if it has one.
    fn find(&self, word: &OsStr) -> Option<&'static Opt> {
        let named = || OPTIONS.iter().filter(|option| is_spelled(&option.flag, word));
        named().find(|option| option.tools.contains(&self.tool)).or_else(|| named().next())
    }

    /// `-jy` for `-j y`.
    fn find_glued<'a>(&self, word: &'a OsStr) -> Option<(&'static Opt, &'a [u8])> {
        let (name, choice) = word.as_bytes().split_at_checked(2)?;
        let option = self.find(OsStr::from_bytes(name)).filter(|option| option.flag.takes == [Operand::YesOrNo])?;
        notation::yes_or_no(choice.as_bstr()).ok()?;
        Some((option, choice))
    }

    fn option(&mut self, word: &OsStr, scanner: &mut Scanner, location: &Location) -> Result<()> {
        let (option, glued) = if let Some(option) = self.find(word) {
            (option, None)
        } else if let Some((option, choice)) = self.find_glued(word) {
            (option, Some(choice))
        } else {
            return Err(usage::unknown_flag(&word.to_string_lossy(), &self.tool.flags()));
        };
        let name = option.flag.name;
        if let Effect::Absent(instead) = option.effect {
            bail!("option {name} is not supported: {instead}");
        }
        let own = option.tools.contains(&self.tool);
        ensure!(own || self.shared, "option {name} is for {}, not {}", option.tools[0].name(), self.tool.name());
        let operand: Bytes = match glued {
            Some(choice) => choice.into(),
            None => scanner.operands(&option.flag)?.join(OsStr::new(" ")).into_vec().into(),
        };
        if let Effect::Include = option.effect {
            return self.include(Path::new(OsStr::from_bytes(&operand)));
        }
        if own {
            self.found.push(Given { option, operand, location: location.clone() });
        }
        Ok(())
    }

    fn include(&mut self, path: &Path) -> Result<()> {
        ensure!(self.depth < MAX_INCLUDE_DEPTH, "-@ nests deeper than the limit of {MAX_INCLUDE_DEPTH}");
        let text = File::open(path).and_then(read_within_limit);
        let text = text.with_context(|| format!("cannot read the option file {}", path.display()))?;
        self.depth += 1;
        self.lines(path, TextFile::new(path, &text).bytes()?)?;
        self.depth -= 1;
        Ok(())
    }

    fn lines(&mut self, file: &Path, text: &[u8]) -> Result<()> {
        for (location, line) in marked_lines(file, text, b"") {
            self.line(line, &location)?;
        }
        Ok(())
    }

    fn line(&mut self, line: &[u8], location: &Location) -> Result<()> {
        let mut read = || {
            let words: Vec<_> = split_words(line)?.into_iter().map(|word| OsString::from_vec(word.into())).collect();
            let mut scanner = Scanner::new(&words);
            while let Some(word) = scanner.next_word() {
                if !is_flag(word) {
                    let previous = self.found.last().filter(|given| given.location == *location);
                    return Err(stray(word.as_bytes().as_bstr(), previous));
                }
                self.option(word, &mut scanner, location)?;
            }
            Ok(())
        };
        read().with_context(|| location.to_string())
    }
}

fn stray(word: &BStr, previous: Option<&Given>) -> anyhow::Error {
    match previous {
        _ if word.chars().next().is_some_and(|c| ('\u{2010}'..='\u{2015}').contains(&c) || c == '\u{2212}') => {
            anyhow!("\"{word}\" starts with a typographic dash; type \"-\"")
        }
        Some(Given { option, operand, .. }) if !operand.is_empty() => {
            anyhow!("\"{word}\" is left over after {} {operand}; a value with blanks needs quotes", option.flag.name)
        }
        _ => anyhow!("\"{word}\" is not an option; a comment needs a \"#\" before it"),
    }
}

/// Splits a line at blanks. Quotes group, and a `#` outside them starts a comment. Nothing is expanded.
pub fn split_words(line: &[u8]) -> Result<Vec<Bytes>> {
    let Words { words, unclosed_quote } = text::split_words(line, Quoting::Plain, Some('#'));
    if let Some(quote) = unclosed_quote {
        bail!("the quote {quote} is not closed");
    }
    Ok(words)
}

/// The lines that start with `prefix`, without it.
fn marked_lines<'a>(
    file: &Path,
    text: &'a [u8],
    prefix: &'a [u8],
) -> impl Iterator<Item = (Location, &'a [u8])> + use<'a> {
    let file = Arc::<Path>::from(file);
    let lines = text.lines().zip(1..);
    lines.filter_map(move |(line, number)| {
        let rest = line.strip_prefix(prefix)?;
        Some((Location::Line { file: file.clone(), number }, rest))
    })
}

/// The options of one string, such as DRMAA's native specification.
pub fn read_line(tool: Tool, line: &[u8]) -> Result<Vec<Given>> {
    let mut reader = Reader::new(tool, false);
    reader.line(line, &Location::CommandLine)?;
    Ok(reader.found)
}

/// The options of each line that starts with `prefix`. One bad line does not hide the others.
/// With `shared`, options that belong to another command are passed over.
pub fn read_lines<'a>(
    tool: Tool,
    shared: bool,
    file: &Path,
    text: &'a [u8],
    prefix: &'a [u8],
) -> impl Iterator<Item = (Location, Result<Vec<Given>>)> + use<'a> {
    marked_lines(file, text, prefix).map(move |(location, line)| {
        let mut reader = Reader::new(tool, shared);
        let found = reader.line(line, &location).map(|()| reader.found);
        (location, found)
    })
}

pub(super) fn read_request_file(tool: Tool, path: &Path) -> Result<Vec<Given>> {
    let mut reader = Reader::new(tool, true);
    reader.lines(path, &defaults::read(path)?)?;
    Ok(reader.found)
}

/// The request files called `name`: the cluster's, the user's and that of `directory`, weakest first.
pub fn read_defaults(tool: Tool, cell: &cell::Cell, name: &str, directory: Option<&Path>) -> Result<Vec<Vec<Given>>> {
    defaults::paths(cell, name, directory).iter().map(|path| read_request_file(tool, path)).collect()
}
