//! Command lines, and the conventions of shells and interpreters.

use bstr::ByteSlice;
use model::Bytes;

/// A program and its words, as exec takes them.
#[derive(Debug, PartialEq)]
pub struct CommandLine {
    /// Looked for on the job's `PATH` if it has no slash.
    pub program: Bytes,
    /// From `argv[0]` on.
    pub words: Vec<Bytes>,
    /// Failing that, the program is looked for in the working directory.
    pub may_be_local: bool,
}

impl CommandLine {
    pub fn new(words: Vec<Bytes>) -> Self {
        Self { program: words.first().cloned().unwrap_or_default(), words, may_be_local: false }
    }

    /// A shell with these arguments. A login shell knows that it is one by a dash before its name.
    pub fn of_shell(shell: Bytes, is_login: bool, arguments: Vec<Bytes>) -> Self {
        let name = if is_login {
            [b"-", shell.rsplit_str("/").next().unwrap_or_default()].concat().into()
        } else {
            shell.clone()
        };
        Self { program: shell, words: [vec![name], arguments].concat(), may_be_local: false }
    }
}

/// The interpreter of a `#!` line, and its one argument. It is read here since the spool may be mounted `noexec`.
pub fn interpreter(script: &[u8]) -> Option<Vec<Bytes>> {
    let line = script.strip_prefix(b"#!")?.lines().next()?.trim_ascii();
    let (program, argument) = line.split_at(line.find_byteset(b" \t").unwrap_or(line.len()));
    if program.is_empty() {
        return None;
    }
    Some([program, argument.trim_ascii()].into_iter().filter(|word| !word.is_empty()).map(Bytes::from).collect())
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_first_line_is_read_as_the_kernel_reads_it() {
        let read = |script: &str| super::interpreter(script.as_bytes()).map(|words| bstr::join("|", words));
        assert_eq!(read("#! /bin/bash  -e -u \necho").unwrap(), b"/bin/bash|-e -u");
        assert_eq!(read("#!/bin/sh").unwrap(), b"/bin/sh");
        assert_eq!(read("\n#!/bin/sh"), None);
        assert_eq!(read("#!\necho"), None);
    }
}
