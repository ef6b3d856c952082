//! Runs the command lines of a transcript.
//!
//! Each command is a process of the real program, since it reads its environment and directory and writes to standard
//! error. What differs from one machine to the next is taken out of its output.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use cell::Cell;
use frontend::Dialect;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, geteuid};
use sim::rig::HEAD;
use tempfile::TempDir;

use crate::dialects;

/// This only keeps a broken scenario from hanging.
const TIME_LIMIT: Duration = Duration::from_secs(120);

/// What a command has printed, and its exit status.
pub struct Ran {
    pub out: String,
    pub err: String,
    pub status: i32,
}

/// A cell without daemons, and a directory in which commands run. A transcript calls them `/cell` and `/home`.
pub struct Shell {
    pub cell: Cell,
    pub home: PathBuf,
    dialect: &'static dyn Dialect,
    root: PathBuf,
    _directory: TempDir,
}

impl Shell {
    pub fn in_new_cell() -> anyhow::Result<Self> {
        let directory = tempfile::Builder::new().prefix("gridmill-test.").tempdir()?;
        let root = directory.path().canonicalize()?;
        let cell = Cell::at(root.join("cell"))?;
        let shell = Self { cell, home: root.join("home"), dialect: dialects::ALL[0], root, _directory: directory };
        fs::create_dir(&shell.home)?;
        let made = shell.execute(Command::new(env!("CARGO_BIN_EXE_gridmill")).args(["init", "--master", HEAD]))?;
        ensure!(made.status.success(), "gridmill init: {made:?}");
        // Otherwise `qstat` would list the jobs of whoever runs the tests, who is none of a transcript's users.
        fs::write(shell.cell.common("sge_qstat"), "-u *\n")?;
        Ok(shell)
    }

    pub fn switch_dialect(&mut self, keyword: &str) -> anyhow::Result<()> {
        let dialect = dialects::ALL.iter().find(|dialect| dialect.keyword() == keyword);
        self.dialect = *dialect.with_context(|| format!("there is no dialect {keyword}"))?;
        Ok(())
    }

    /// The words may end with `> FILE`, or with `| grep TEXT`, which keeps the lines that contain that text.
    pub fn run(&self, user: &str, words: &[String]) -> anyhow::Result<Ran> {
        match words {
            [command @ .., arrow, file] if arrow == ">" => {
                let mut ran = self.run(user, command)?;
                fs::write(self.home.join(file), std::mem::take(&mut ran.out))?;
                Ok(ran)
            }
            [command @ .., pipe, grep, text] if pipe == "|" && grep == "grep" => {
                let mut ran = self.run(user, command)?;
                ran.out = ran.out.split_inclusive('\n').filter(|line| line.contains(text.as_str())).collect();
                Ok(ran)
            }
            [program, arguments @ ..] => {
                let mut command = Command::new(self.dialect.links(&self.cell).join(program));
                let output = self.execute(command.args(arguments)).with_context(|| program.clone())?;
                Ok(Ran {
                    out: self.portable(user, output.stdout)?,
                    err: self.portable(user, output.stderr)?,
                    status: output.status.code().context("a signal ended the command")?,
                })
            }
            [] => bail!("the command is missing"),
        }
    }

    fn execute(&self, command: &mut Command) -> anyhow::Result<Output> {
        command.current_dir(&self.home).env_clear().env("HOME", &self.home).env("TZ", "UTC");
        command.env(cell::ROOT_VARIABLE, self.cell.root()).envs(self.dialect.variables(&self.cell));
        let child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let pid = Pid::from_raw(child.id().try_into()?);
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || sender.send(child.wait_with_output()));
        let Ok(output) = receiver.recv_timeout(TIME_LIMIT) else {
            kill(pid, Signal::SIGKILL)?;
            bail!("the command does not end; nothing happens in a scenario while one waits");
        };
        Ok(output?)
    }

    fn portable(&self, user: &str, printed: Vec<u8>) -> anyhow::Result<String> {
        let real_user = wire::accounts::user(geteuid().as_raw())?.name;
        let real_caller = format!("{real_user}@{} ", cell::host_name()?);
        let text = String::from_utf8(printed)?.replace(&*self.root.to_string_lossy(), "");
        Ok(text.replace(&real_caller, &format!("{user}@{HEAD} ")))
    }
}
