//! Text files as people save them: with a byte-order mark or none, and with the line ends of Unix, Windows or old Macs.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufRead, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use bstr::ByteSlice;

use crate::remarks::Remark;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// A device or a file of data that was named by mistake must not be held whole.
const MAX_FILE_BYTES: u64 = 256 << 20;
const MAX_LINE_BYTES: usize = 16 << 20;

/// A file of settings or options, with no byte-order mark, and with `\n` after each line.
#[derive(Clone, Debug)]
pub struct TextFile {
    path: PathBuf,
    bytes: Vec<u8>,
}

impl TextFile {
    /// `path` is only for messages.
    pub fn new(path: impl Into<PathBuf>, bytes: &[u8]) -> Self {
        let bytes = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes);
        Self { path: path.into(), bytes: bytes.replace("\r\n", "\n").replace("\r", "\n") }
    }

    pub fn open(path: &Path) -> anyhow::Result<Self> {
        Self::read(path, File::open(path).with_context(|| format!("cannot read {}", path.display()))?)
    }

    pub fn read(path: &Path, source: impl Read) -> anyhow::Result<Self> {
        let name = path.display();
        let mut bytes = Vec::new();
        source.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).with_context(|| format!("cannot read {name}"))?;
        ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "{name} is over the limit of {} MiB", MAX_FILE_BYTES >> 20);
        Ok(Self::new(path, &bytes))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Its lines, unchecked. They serve to tell what kind of file it is.
    pub fn raw_lines(&self) -> impl Iterator<Item = &[u8]> {
        ByteSlice::lines(&self.bytes[..])
    }

    /// For a file of paths and arguments, which are bytes in any encoding. UTF-16 is told by its zero bytes.
    pub fn bytes(&self) -> Result<&[u8], Remark> {
        match self.raw_lines().position(|line| line.contains(&0)) {
            Some(index) => Err(self.not_utf8(index)),
            None => Ok(&self.bytes),
        }
    }

    /// Fails at the first line that is not UTF-8. A comment may be in any encoding, since nothing reads it.
    pub fn text(&self) -> Result<Cow<'_, str>, Remark> {
        let text = String::from_utf8_lossy(self.bytes()?);
        for (index, line) in self.raw_lines().enumerate() {
            if let Some(start) = line.utf8_chunks().next()
                && !start.invalid().is_empty()
                && without_comment(start.valid()) == start.valid()
            {
                return Err(self.not_utf8(index));
            }
        }
        Ok(text)
    }

    fn not_utf8(&self, index: usize) -> Remark {
        let message = "it is not UTF-8 text; save the file as UTF-8".into();
        Remark { file: self.path.display().to_string(), line: Some(index + 1), field: None, message }
    }
}

/// A line up to the `#` that starts a word outside double quotes.
pub fn without_comment(line: &str) -> &str {
    let mut quoted = false;
    let mut word_starts = true;
    for (at, c) in line.char_indices() {
        if c == '#' && word_starts && !quoted {
            return &line[..at];
        }
        quoted ^= c == '"';
        word_starts = c.is_whitespace();
    }
    line
}

/// Reads a file that may be larger than memory, such as a log of jobs, a line at a time.
pub struct LogReader<R> {
    source: R,
    /// The first line decides, so that a carriage return within a job's name cannot pass for the end of a record.
    line_end: Option<u8>,
    number: u64,
    buffer: Vec<u8>,
}

/// One line of a log.
pub struct LogLine<'a> {
    /// From 1.
    pub number: u64,
    /// Without its end. Users name their jobs in any encoding, so what is not UTF-8 is replaced, and the record kept.
    pub text: Cow<'a, str>,
    /// The last line lacks its end while it is being written.
    pub is_complete: bool,
}

impl<R: BufRead> LogReader<R> {
    pub fn new(source: R) -> Self {
        Self { source, line_end: None, number: 0, buffer: Vec::new() }
    }

    pub fn next_line(&mut self) -> io::Result<Option<LogLine<'_>>> {
        self.buffer.clear();
        self.number += 1;
        let is_complete = self.fill_buffer()?;
        if !is_complete && self.buffer.is_empty() {
            return Ok(None);
        }
        // Files that were joined have a mark each.
        let line = self.buffer.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&self.buffer).trim_end_with(|c| c == '\r');
        Ok(Some(LogLine { number: self.number, text: String::from_utf8_lossy(line), is_complete }))
    }

    /// Returns whether the line has an end.
    fn fill_buffer(&mut self) -> io::Result<bool> {
        loop {
            let available = self.source.fill_buf()?;
            if available.is_empty() {
                return Ok(false);
            }
            let end = match self.line_end {
                Some(byte) => available.find_byte(byte),
                None => available.find_byteset(b"\r\n"),
            };
            let length = end.unwrap_or(available.len());
            let found = available.get(length).copied();
            self.buffer.extend(&available[..length]);
            self.source.consume(length + usize::from(end.is_some()));
            if self.buffer.len() >= MAX_LINE_BYTES {
                return Err(io::Error::other(format!("line {} has no end", self.number)));
            }
            let Some(mut byte) = found else { continue };
            if self.line_end.is_none() && byte == b'\r' && self.source.fill_buf()?.starts_with(b"\n") {
                self.source.consume(1);
                byte = b'\n';
            }
            self.line_end = Some(byte);
            return Ok(true);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAVED: [&str; 4] = ["a é\n\nb\n", "\u{feff}a é\r\n\r\nb\r\n", "a é\r\rb\r", "a é\n\r\nb\r\n"];

    fn text(bytes: &[u8]) -> Result<String, String> {
        TextFile::new("file", bytes).text().map(String::from).map_err(|problem| problem.to_string())
    }

    fn log(bytes: &[u8]) -> Vec<(String, bool)> {
        // The smallest buffer splits every line end.
        let mut reader = LogReader::new(io::BufReader::with_capacity(1, bytes));
        let mut lines = Vec::new();
        while let Some(line) = reader.next_line().unwrap() {
            lines.push((line.text.into(), line.is_complete));
        }
        lines
    }

    #[test]
    fn every_way_of_saving_gives_the_same_text() {
        for saved in SAVED {
            assert_eq!(text(saved.as_bytes()).unwrap(), SAVED[0], "{saved:?}");
            assert_eq!(log(saved.as_bytes()), ["a é", "", "b"].map(|line| (line.into(), true)), "{saved:?}");
        }
    }

    #[test]
    fn another_encoding_is_refused_with_its_line_except_in_a_comment() {
        assert!(text(b"# caf\xe9\nslots 4 # caf\xe9\n").is_ok());
        for bytes in [&b"a\nnote caf\xe9\n"[..], b"a\nnote \"rack #3, caf\xe9\"\n", b"a\nb\0"] {
            assert_eq!(text(bytes).unwrap_err(), "file:2: it is not UTF-8 text; save the file as UTF-8");
        }
        assert_eq!(TextFile::new("file", b"-wd /caf\xe9\r\n").bytes().unwrap(), b"-wd /caf\xe9\n");
        assert_eq!(TextFile::new("file", b"\xff\xfe-\0V\0").bytes().unwrap_err().line, Some(1));
    }

    #[test]
    fn a_log_keeps_odd_records_and_tells_an_unfinished_one() {
        let expected = [("a", true), ("b\rc\u{fffd}", true), ("d", false)].map(|(text, whole)| (text.into(), whole));
        assert_eq!(log(b"a\nb\rc\xe9\nd"), expected);
    }
}
