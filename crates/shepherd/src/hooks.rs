//! A site's commands around a job. No shell is involved, so a job's name is one argument, whatever it holds.

use model::Bytes;
use model::config::Hook;
use nix::sys::signal::Signal;
use nix::unistd::Pid;

use crate::command::CommandLine;
use crate::environment::{Context, bytes, substitute};

/// Splits at white space, except within quotes.
fn words(text: &str) -> Vec<String> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    for c in text.chars() {
        match (quote, c) {
            (None, '"' | '\'') => (quote, word) = (Some(c), Some(word.unwrap_or_default())),
            (Some(open), _) if open == c => quote = None,
            (None, _) if c.is_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(c),
        }
    }
    words.extend(word);
    words
}

/// `SIGTERM`, `TERM` or `15`.
pub fn signal_named(text: &str) -> Option<Signal> {
    let name = text.trim().to_ascii_uppercase();
    name.parse::<i32>()
        .map_or_else(|_| format!("SIG{}", name.trim_start_matches("SIG")).parse().ok(), |number| number.try_into().ok())
}

impl Context<'_> {
    pub fn hook_line(&self, hook: &Hook, job_pid: Option<Pid>) -> CommandLine {
        let (launch, streams) = (self.launch, self.streams(""));
        let text = |value: &dyn ToString| Bytes::from(value.to_string());
        let checkpoint = launch.checkpoint.as_ref().map(|checkpoint| &checkpoint.0);
        let values = [
            ("host", text(&self.launch.hostname(self.host))),
            ("job_owner", text(&self.account.name)),
            ("job_id", text(&launch.step.attempt.job)),
            ("job_name", text(&launch.name)),
            ("ja_task_id", text(&self.task_number())),
            ("job_pid", job_pid.map_or("0".into(), |pid| text(&pid))),
            ("queue", text(&launch.queue)),
            ("processors", "UNDEFINED".into()),
            ("sge_root", bytes(self.cell.root())),
            ("sge_cell", wire::cell::SGE_CELL.into()),
            ("stdin_path", bytes(&streams.stdin)),
            ("stdout_path", bytes(&streams.stdout.path)),
            ("stderr_path", bytes(&streams.stderr.as_ref().unwrap_or(&streams.stdout).path)),
            ("merge_stderr", text(&u8::from(streams.stderr.is_none()))),
            ("pe", launch.allocation.pe.as_deref().unwrap_or("none").into()),
            ("pe_hostfile", bytes(&self.host_file())),
            ("pe_slots", text(&launch.allocation.slots())),
            ("ckpt_dir", checkpoint.map_or("none", |checkpoint| &checkpoint.ckpt_dir).into()),
            ("ckpt_signal", checkpoint.and_then(|checkpoint| checkpoint.signal.as_deref()).unwrap_or("none").into()),
        ];
        CommandLine::new(words(&hook.command).iter().map(|word| substitute(word.as_bytes(), &values)).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_keep_words_together() {
        assert_eq!(words(r#"/bin/sh  -c 'echo "a  b"' """#), ["/bin/sh", "-c", "echo \"a  b\"", ""]);
    }

    #[test]
    fn what_is_filled_in_is_not_read_again() {
        let values = [("pe", "$job".into()), ("pe_slots", "4".into()), ("job", "x".into())];
        assert_eq!(substitute(b"$pe_slots/$pe_$other$", &values), "4/$job_$other$");
    }
}
