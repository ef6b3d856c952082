//! Finding options in words, lines and files. What their operands mean is left to the draft.

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bstr::ByteSlice;
use frontend::script::read_within_limit;
use model::Bytes;

use super::{Effect, OPTIONS, Opt, Tool, notation};
use crate::{defaults, usage};

/// How deep `-@` may nest.
const MAX_INCLUDE_DEPTH: usize = 8;

/// An option as someone gave it.
#[derive(Clone)]
pub struct Given {
    pub option: &'static Opt,
    /// Its words, joined by spaces.
    pub operand: Bytes,
    pub place: Place,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    CommandLine,
    Line { file: Arc<Path>, number: usize },
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CommandLine => f.write_str("the command line"),
            Self::Line { file, number } => write!(f, "{}, line {number}", file.display()),
        }
    }
}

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
        let mut words: VecDeque<Bytes> = arguments.iter().map(|word| word.as_bytes().into()).collect();
        let mut reader = Reader::new(tool, false);
        let mut line = Self::default();
        while let Some(word) = words.pop_front() {
            if word == "--" {
                line.trailing = Some(words.drain(..).collect());
            } else if is_flag(&word) {
                reader.option(&word, &mut words, &Place::CommandLine)?;
            } else {
                line.operands.push(word);
                if tool != Tool::Qalter {
                    line.operands.extend(words.drain(..));
                }
            }
        }
        Ok(Self { options: reader.found, ..line })
    }
}

fn is_flag(word: &[u8]) -> bool {
    word.len() > 1 && word[0] == b'-'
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
    fn find(&self, name: &[u8]) -> Option<&'static Opt> {
        let named = || OPTIONS.iter().filter(|option| option.flag.name.as_bytes() == name);
        named().find(|option| option.tools.contains(&self.tool)).or_else(|| named().next())
    }

    /// `-jy` for `-j y`.
    fn find_glued(&self, word: &[u8], rest: &mut VecDeque<Bytes>) -> Option<&'static Opt> {
        let (name, choice) = word.split_at_checked(2)?;
        let option = self.find(name).filter(|option| option.flag.operand == "y|n")?;
        notation::yes_or_no(choice.as_bstr()).ok()?;
        rest.push_front(choice.into());
        Some(option)
    }

    fn option(&mut self, word: &[u8], rest: &mut VecDeque<Bytes>, place: &Place) -> Result<()> {
        let word = if word == b"--help" { &word[1..] } else { word };
        let option = self.find(word).or_else(|| self.find_glued(word, rest));
        let option = option.ok_or_else(|| usage::unknown_flag(&word.to_str_lossy(), self.tool.flags()))?;
        let name = option.flag.name;
        if let Effect::Absent(instead) = option.effect {
            bail!("option {name} is not supported: {instead}");
        }
        let own = option.tools.contains(&self.tool);
        ensure!(own || self.shared, "option {name} is for {}, not {}", option.tools[0].name(), self.tool.name());
        let operand = operand(option, rest).ok_or_else(|| usage::missing_operand(&option.flag))?;
        if let Effect::Include = option.effect {
            return self.include(Path::new(OsStr::from_bytes(&operand)));
        }
        if own {
            self.found.push(Given { option, operand, place: place.clone() });
        }
        Ok(())
    }

    fn include(&mut self, path: &Path) -> Result<()> {
        ensure!(self.depth < MAX_INCLUDE_DEPTH, "-@ nests deeper than the limit of {MAX_INCLUDE_DEPTH}");
        let text = File::open(path).and_then(read_within_limit);
        let text = text.with_context(|| format!("cannot read the option file {}", path.display()))?;
        self.depth += 1;
        self.lines(path, &text)?;
        self.depth -= 1;
        Ok(())
    }

    fn lines(&mut self, file: &Path, text: &[u8]) -> Result<()> {
        marked_lines(file, text, b"").try_for_each(|(place, line)| self.line(line, &place))
    }

    fn line(&mut self, line: &[u8], place: &Place) -> Result<()> {
        let mut read = || {
            let mut words = VecDeque::from(split_words(line)?);
            while let Some(word) = words.pop_front() {
                if !is_flag(&word) {
                    return Err(stray(&word, self.found.last().filter(|given| given.place == *place)));
                }
                self.option(&word, &mut words, place)?;
            }
            Ok(())
        };
        read().with_context(|| place.to_string())
    }
}

/// Takes as many words as the option's help shows. A first word such as `[set|env|pe]` may be left out.
fn operand(option: &Opt, rest: &mut VecDeque<Bytes>) -> Option<Bytes> {
    let choices = option.flag.operand.strip_prefix('[').and_then(|operand| operand.split_once("] "));
    let is_left_out =
        choices.is_some_and(|(choices, _)| choices.split('|').all(|it| rest.front().is_none_or(|next| next != it)));
    let expected = option.flag.operand.split_whitespace().skip(is_left_out.into());
    let words: Vec<_> = expected.map(|_| rest.pop_front()).collect::<Option<_>>()?;
    Some(bstr::join(" ", words).into())
}

fn stray(word: &Bytes, previous: Option<&Given>) -> anyhow::Error {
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
    let (mut words, mut word, mut quote) = (Vec::new(), None::<Bytes>, None);
    for (start, end, c) in line.char_indices() {
        match (quote, c) {
            (None, '#') => break,
            (None, '"' | '\'') => {
                quote = Some(c);
                word.get_or_insert_default();
            }
            (None, _) if c.is_whitespace() => words.extend(word.take()),
            (Some(open), _) if c == open => quote = None,
            _ => word.get_or_insert_default().extend_from_slice(&line[start..end]),
        }
    }
    if let Some(quote) = quote {
        bail!("the quote {quote} is not closed");
    }
    words.extend(word);
    Ok(words)
}

/// The lines that start with `prefix`, without it.
fn marked_lines<'a>(
    file: &Path,
    text: &'a [u8],
    prefix: &'a [u8],
) -> impl Iterator<Item = (Place, &'a [u8])> + use<'a> {
    let file = Arc::<Path>::from(file);
    let line_end = if text.contains(&b'\n') { "\n" } else { "\r" };
    let lines = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).split_str(line_end).zip(1..);
    lines.filter_map(move |(line, number)| {
        let rest = line.strip_prefix(prefix)?;
        Some((Place::Line { file: file.clone(), number }, rest))
    })
}

/// The options of one string, such as DRMAA's native specification.
pub fn read_line(tool: Tool, line: &[u8]) -> Result<Vec<Given>> {
    let mut reader = Reader::new(tool, false);
    reader.line(line, &Place::CommandLine)?;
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
) -> impl Iterator<Item = (Place, Result<Vec<Given>>)> + use<'a> {
    marked_lines(file, text, prefix).map(move |(place, line)| {
        let mut reader = Reader::new(tool, shared);
        let found = reader.line(line, &place).map(|()| reader.found);
        (place, found)
    })
}

pub(super) fn read_request_file(tool: Tool, path: &Path) -> Result<Vec<Given>> {
    let mut reader = Reader::new(tool, true);
    reader.lines(path, &defaults::read(path)?)?;
    Ok(reader.found)
}

/// The request files called `name`: the cluster's, the user's and that of `directory`, weakest first.
pub fn read_defaults(tool: Tool, cell: &wire::Cell, name: &str, directory: Option<&Path>) -> Result<Vec<Vec<Given>>> {
    defaults::paths(cell, name, directory).iter().map(|path| read_request_file(tool, path)).collect()
}
