//! Reads a transcript, carries out its commands and directives, and writes the transcript of what has happened.

mod shell;
mod simulation;

use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::{Context, bail, ensure};
use model::Span;
use model::accounting::{ExitStatus, Failure};

use shell::Shell;
use simulation::Simulation;

/// What stands before each line of standard output, and of a file's text.
const INDENT: &str = "  ";
const ERROR_MARK: &str = "! ";
const STATUS_MARK: &str = "[exit ";

pub fn run(transcript: &str) -> anyhow::Result<String> {
    let mut scenario = Scenario::new()?;
    let lines: Vec<&str> = transcript.lines().collect();
    let mut happened = String::new();
    let mut at = 0;
    while let Some(line) = lines.get(at) {
        happened += &format!("{line}\n");
        at += 1;
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let body = body_of(&lines[at..]);
        happened += &scenario.step(line, body).with_context(|| format!("line {at}"))?;
        at += body.len();
    }
    Ok(happened)
}

/// The lines that belong to the command or directive above them. Empty lines at their end do not.
fn body_of<'a>(following: &'a [&'a str]) -> &'a [&'a str] {
    let mut length = 0;
    for (index, line) in following.iter().enumerate() {
        if [INDENT, ERROR_MARK, STATUS_MARK].iter().any(|mark| line.starts_with(mark)) {
            length = index + 1;
        } else if !line.is_empty() {
            break;
        }
    }
    &following[..length]
}

/// Editors drop the spaces that end a line, so a transcript has none.
fn marked(mark: &str, text: &str) -> String {
    let mut lines = String::new();
    for line in text.trim_end().lines() {
        if !line.trim_end().is_empty() {
            lines += mark;
            lines += line.trim_end();
        }
        lines.push('\n');
    }
    lines
}

fn split(line: &str) -> anyhow::Result<Vec<String>> {
    shlex::split(line).context("a quote is not closed")
}

/// Compares two files, or two directories with all that is in them.
fn require_same(one: &Path, other: &Path) -> anyhow::Result<()> {
    if !one.is_dir() {
        ensure!(fs::read(one)? == fs::read(other)?, "{} and {} differ", one.display(), other.display());
        return Ok(());
    }
    let counts = [fs::read_dir(one)?.count(), fs::read_dir(other)?.count()];
    ensure!(counts[0] == counts[1], "{} and {} hold different files", one.display(), other.display());
    for entry in fs::read_dir(one)? {
        let name = entry?.file_name();
        require_same(&one.join(&name), &other.join(&name))?;
    }
    Ok(())
}

/// A new cell, and a shell whose commands reach it.
struct Scenario {
    simulation: Arc<Mutex<Simulation>>,
    shell: Shell,
}

impl Scenario {
    fn new() -> anyhow::Result<Self> {
        let shell = Shell::in_new_cell()?;
        let simulation = Arc::new(Mutex::new(Simulation::of(&shell.cell)?));
        let host = cell::host_name()?;
        fs::create_dir_all(shell.cell.host(&host))?;
        // The socket's thread outlives the scenario, and must not keep its store open.
        let served = Arc::downgrade(&simulation);
        sim::agent::serve(&shell.cell.master_socket(&host), move |request| {
            served.upgrade().unwrap().lock().unwrap().answer(request).unwrap()
        })?;
        Ok(Self { simulation, shell })
    }

    fn simulation(&self) -> MutexGuard<'_, Simulation> {
        self.simulation.lock().unwrap()
    }

    /// Returns the lines that stand below this one.
    fn step(&mut self, line: &str, body: &[&str]) -> anyhow::Result<String> {
        if let Some(directive) = line.strip_prefix('@') {
            let mut text = String::new();
            for line in body {
                text += line.strip_prefix(INDENT).unwrap_or(line);
                text.push('\n');
            }
            self.directive(directive, &text)?;
            return Ok(marked(INDENT, &text));
        }
        match line.split_once("$ ") {
            Some(("", command)) => self.command("root", command),
            Some((user, command)) => self.command(user, command),
            None => bail!("this is no comment, command or directive"),
        }
    }

    fn command(&self, user: &str, line: &str) -> anyhow::Result<String> {
        self.simulation().user = user.into();
        let ran = self.shell.run(user, &split(line)?)?;
        let mut shown = marked(INDENT, &ran.out) + &marked(ERROR_MARK, &ran.err);
        if ran.status != 0 {
            shown += &format!("{STATUS_MARK}{}]\n", ran.status);
        }
        Ok(shown)
    }

    fn directive(&mut self, line: &str, text: &str) -> anyhow::Result<()> {
        let words = split(line)?;
        let words: Vec<&str> = words.iter().map(String::as_str).collect();
        match words[..] {
            ["write", file] => fs::write(self.shell.home.join(file), text)?,
            ["append", file] => {
                let path = self.shell.home.join(file);
                fs::write(&path, fs::read_to_string(&path)? + text)?;
            }
            _ if !text.is_empty() => bail!("only @write and @append take text"),
            ["set", file, key, value] => self.set_line(file, key, value)?,
            ["remove", file] => fs::remove_file(self.shell.home.join(file))?,
            ["same", one, other] => require_same(&self.shell.home.join(one), &self.shell.home.join(other))?,
            ["dialect", keyword] => self.shell.switch_dialect(keyword)?,
            ["host", name, processors] => {
                // An execd enrols its host only if that is an administrative one.
                let said = self.command("root", &format!("gridmill qconf -ah {name}"))?;
                ensure!(!said.contains(STATUS_MARK), "{said}");
                self.simulation().connect_host(name, processors.parse()?)?;
            }
            ["wait", seconds] => self.simulation().pass_time(Span::from_seconds(seconds.parse()?))?,
            ["end", task] => self.simulation().end(task, Ok(ExitStatus::Code(0)))?,
            ["end", task, "exit", code] => self.simulation().end(task, Ok(ExitStatus::Code(code.parse()?)))?,
            ["fail", task, why] => self.simulation().end(task, Err(Failure::File(why.into())))?,
            _ => bail!("there is no such directive, or it takes other words"),
        }
        Ok(())
    }

    /// Replaces the line of a file whose first word is `key`.
    fn set_line(&self, file: &str, key: &str, value: &str) -> anyhow::Result<()> {
        let path = self.shell.home.join(file);
        let mut lines: Vec<String> = fs::read_to_string(&path)?.lines().map(String::from).collect();
        let line = lines.iter_mut().find(|line| line.split_whitespace().next() == Some(key));
        *line.with_context(|| format!("{file} has no line for {key}"))? = format!("{key} {value}");
        Ok(fs::write(path, lines.join("\n") + "\n")?)
    }
}
