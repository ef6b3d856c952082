//! A site's commands around a job. No shell is involved, so a job's name is one argument, whatever it holds.

use model::Bytes;
use model::config::Hook;
use model::text::{Quoting, split_words};
use nix::sys::signal::Signal;
use nix::unistd::Pid;

use crate::command::CommandLine;
use crate::context::Context;
use crate::text::substitute;

/// Splits at white space, except within quotes.
fn words(text: &str) -> Vec<Bytes> {
    split_words(text.as_bytes(), Quoting::Plain, None).words
}

/// `SIGTERM`, `TERM` or `15`.
pub fn signal_named(text: &str) -> Option<Signal> {
    let name = text.trim().to_ascii_uppercase();
    name.parse::<i32>()
        .map_or_else(|_| format!("SIG{}", name.trim_start_matches("SIG")).parse().ok(), |number| number.try_into().ok())
}

impl Context<'_> {
    pub(crate) fn hook_line(&self, hook: &Hook, job_pid: Option<Pid>) -> CommandLine {
        let values = self.hook_environment.placeholders(self, job_pid.map(Pid::as_raw));
        CommandLine::new(words(&hook.command).iter().map(|word| substitute(word, &values)).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_keep_words_together() {
        assert_eq!(words(r#"/bin/sh  -c 'echo "a  b"' """#), ["/bin/sh", "-c", "echo \"a  b\"", ""]);
    }
}
