//! What the commands of every dialect have in common: how they are run, and how they speak to the user.

use std::ffi::OsString;
use std::fmt::Display;
use std::io::{self, Write};

use crate::flag::Help;
use crate::text::{Printable, one_line};

/// A command takes its arguments and standard output, and returns its exit status.
/// An error is printed on standard error as one line after the command's name, and the status is then 1.
pub type Main = fn(&[OsString], &mut dyn Write) -> anyhow::Result<u8>;

/// One of a dialect's commands.
#[derive(Clone, Copy, Debug)]
pub struct Command {
    /// The name of its link.
    pub name: &'static str,
    pub main: Main,
    pub help: Help,
}

/// Writes one line to standard error, in one piece and with no control code. A closed stream is no reason to fail.
pub fn complain(line: impl Display) {
    let _ = io::stderr().write_all(format!("{}\n", one_line(&line.to_string())).as_bytes());
}

/// As [`complain`], for a message that may have several lines.
///
/// What it quotes of the master's answers or of a file's lines holds no newline. An argument may, and then none of the
/// message's is trusted.
pub fn complain_in_lines(message: impl Display) {
    if std::env::args_os().any(|argument| argument.as_encoded_bytes().contains(&b'\n')) {
        complain(message);
    } else {
        let _ = Printable(io::stderr()).write_all(format!("{message}\n").as_bytes());
    }
}

/// Writes the caller's own data to standard output as it is, after what `out` holds. `out` would spell out its
/// control codes.
pub fn write_untouched(out: &mut dyn Write, data: &[u8]) -> io::Result<()> {
    out.flush()?;
    let mut stdout = io::stdout().lock();
    stdout.write_all(data)?;
    stdout.flush()
}

/// Warnings never go to standard output, which scripts parse.
pub fn warn(warning: impl Display) {
    complain(format_args!("warning: {warning}"));
}
