//! The command line that runs a job: which shell or interpreter, and with which words.

use bstr::ByteSlice;
use model::Bytes;
use model::config::ShellStartMode;
use model::job::{DialectName, HostPath};

use crate::environment::{Context, bytes};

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
}

/// The interpreter of a `#!` line, and its one argument. It is read here since the spool may be mounted `noexec`.
fn interpreter(script: &[u8]) -> Option<Vec<Bytes>> {
    let line = script.strip_prefix(b"#!")?.lines().next()?.trim_ascii();
    let (program, argument) = line.split_at(line.find_byteset(b" \t").unwrap_or(line.len()));
    (!program.is_empty()).then(|| {
        [program, argument.trim_ascii()].into_iter().filter(|word| !word.is_empty()).map(Bytes::from).collect()
    })
}

/// The `argv[0]` that tells a shell to be a login shell.
fn login_name(shell: &[u8]) -> Bytes {
    [b"-", shell.rsplit_str("/").next().unwrap_or_default()].concat().into()
}

impl Context<'_> {
    /// An attended job has its owner's shell, as it would under ssh. So has any job of Torque's.
    pub fn shell(&self) -> Bytes {
        let command = &self.payload.command;
        match HostPath::for_host(&command.shell, self.host).filter(|_| !self.is_login()) {
            Some(chosen) => chosen.clone(),
            None if command.rendezvous.is_none() && self.launch.dialect == DialectName::FIRST => {
                self.launch.shell.as_str().into()
            }
            None if self.account.shell.as_os_str().is_empty() => "/bin/sh".into(),
            None => bytes(&self.account.shell),
        }
    }

    fn is_login(&self) -> bool {
        self.payload.script.is_none() && self.payload.command.program.is_empty()
    }

    pub fn is_login_shell(&self, shell: &[u8]) -> bool {
        self.launch.login_shells.iter().any(|name| shell.rsplit_str("/").next() == Some(name.as_bytes()))
    }

    pub fn reads_script_from_stdin(&self) -> bool {
        self.launch.shell_start_mode == ShellStartMode::ScriptFromStdin
            && self.launch.dialect == DialectName::FIRST
            && self.payload.script.is_some()
            && !self.payload.command.is_attached()
    }

    /// The script or program, and its arguments.
    pub fn job_words(&self) -> Vec<Bytes> {
        if self.is_login() {
            return vec![self.shell()];
        }
        let command = &self.payload.command;
        let first = self.payload.script.as_ref().map_or_else(|| command.program.clone(), |_| bytes(&self.script()));
        std::iter::once(first).chain(command.arguments.iter().cloned()).collect()
    }

    pub fn command_line(&self) -> CommandLine {
        let (shell, mut words) = (self.shell(), self.job_words());
        if self.is_login() {
            return CommandLine { words: vec![login_name(&shell)], program: shell, may_be_local: false };
        }
        let Some(script) = &self.payload.script else {
            return if self.payload.command.no_shell {
                CommandLine { may_be_local: true, ..CommandLine::new(words) }
            } else {
                let is_login = self.launch.shell_start_mode != ShellStartMode::UnixBehavior
                    && self.payload.command.rendezvous.is_none()
                    && self.is_login_shell(&shell);
                let name = if is_login { login_name(&shell) } else { shell.clone() };
                let words = vec![name, "-c".into(), bstr::join(" ", words).into()];
                CommandLine { program: shell, words, may_be_local: false }
            };
        };
        if self.launch.dialect == DialectName::TORQUE {
            words.splice(..0, interpreter(script).unwrap_or_else(|| vec![shell.clone()]));
            // The login shell only reads the profile, so `#!` holds either way.
            let hand_over =
                if shell.ends_with(b"csh") { &["-c", "exec $argv:q"][..] } else { &["-c", "exec \"$@\"", "sh"] };
            let login = [login_name(&shell)].into_iter().chain(hand_over.iter().map(|&word| word.into()));
            return match self.is_login_shell(&shell) {
                true => CommandLine { words: login.chain(words).collect(), program: shell, may_be_local: false },
                false => CommandLine::new(words),
            };
        }
        if let Some(interpreter) =
            interpreter(script).filter(|_| self.launch.shell_start_mode == ShellStartMode::UnixBehavior)
        {
            return CommandLine::new([interpreter, words].concat());
        }
        if self.reads_script_from_stdin() {
            words[0] = "-s".into();
        }
        let name = if self.is_login_shell(&shell) { login_name(&shell) } else { shell.clone() };
        CommandLine { program: shell, words: [vec![name], words].concat(), may_be_local: false }
    }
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
