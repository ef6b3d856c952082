//! `qrsh` and `qlogin`: jobs whose streams are the user's own.

use std::ffi::OsString;
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStringExt;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;
use client::{Client, Watcher};
use model::accounting::{ExitStatus, Failure};
use model::api::{DetailQuery, JobAction, Notice, Selection};
use model::job::{Command, Payload, Variable};
use model::{Bytes, JobId, StepId};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use stream::{Listener, UserSide};
use wire::Cell;
use wire::manifest::Manifest;

use crate::options::{CommandLine, Draft, Tool, notation};
use crate::{submit, usage};

/// How long the master is given to confirm an end that the job's host has reported. By then the slot is free again.
const CONFIRMATION_PATIENCE: Duration = Duration::from_secs(10);

pub fn qrsh(arguments: &[OsString], out: &mut dyn Write) -> Result<u8> {
    run(Tool::Qrsh, "qrsh [options] [command [arguments]]", arguments, out)
}

pub fn qlogin(arguments: &[OsString], out: &mut dyn Write) -> Result<u8> {
    run(Tool::Qlogin, "qlogin [options]", arguments, out)
}

fn run(tool: Tool, synopsis: &str, arguments: &[OsString], out: &mut dyn Write) -> Result<u8> {
    let cell = Cell::locate()?;
    let line = CommandLine::read(tool, arguments)?;
    let mut asked = Draft::default();
    asked.apply(&line.options)?;
    if asked.conduct.help {
        return tool.help(out, synopsis);
    }
    if asked.conduct.inherit {
        return inherit(asked, line, cell);
    }
    let mut draft = submit::compose(tool, &cell, line)?;
    let program = &draft.payload.command.program;
    ensure!(tool == Tool::Qrsh || program.is_empty(), "qlogin takes no command; use qrsh to run \"{program}\"");
    if let Some(status) = submit::rehearse(&mut draft, tool, &cell, out)? {
        return Ok(status);
    }
    let attendance = Attendance::prepare(&mut draft, &cell)?;
    let (spec, validation) = (draft.spec.clone(), draft.conduct.validation);
    let talks = draft.conduct.verbose || tool == Tool::Qlogin;
    let mut watcher = Watcher::new(Client::connect_to(cell.clone())?);
    let submitted = match watcher.submit(draft.into_submission()?) {
        Ok(submitted) => submitted,
        Err(error) => return Ok(submit::refused(error)),
    };
    let job = submitted.job;
    submit::pass_on_warnings(&submitted, validation);
    if talks {
        submit::announce(out, &submitted, &spec, false)?;
        out.flush()?;
        usage::complain("waiting for interactive job to be scheduled ...");
    }
    let on_call =
        || talks.then(|| usage::complain(format_args!("Your interactive job {job} has been successfully scheduled.")));
    let result = attendance.attend(on_call, move || end_of_job(watcher));
    if result.is_err() {
        // Nobody would be there when it started.
        let _ = Client::connect_to(cell)?.control_jobs(Selection::job(job), JobAction::Delete { force: false });
    }
    result
}

/// `qrsh -inherit host command`: a further process of the parallel job that this one is part of.
fn inherit(mut draft: Draft, line: CommandLine, cell: Cell) -> Result<u8> {
    let number = |name| std::env::var(name).ok().and_then(|value| value.parse::<u64>().ok());
    let job = JobId(number("JOB_ID").context("-inherit works only inside a job, and JOB_ID is not set")?);
    let task = number("SGE_TASK_ID").and_then(|task| task.try_into().ok());
    let mut words = line.operands.into_iter().chain(line.trailing.into_iter().flatten());
    let (host, program) =
        words.next().zip(words.next()).context("-inherit must be followed by a host and a command")?;
    let host = wire::cell::short_host_name(notation::text(host.as_bstr())?);

    let mut client = Client::connect_to(cell)?;
    let parent = client.job(job, DetailQuery { payload: true, ..DetailQuery::default() })?.payload.unwrap_or_default();
    draft.export_environment();
    let Payload { command, environment, .. } = &mut draft.payload;
    let directory = command.directory.take().or_else(|| Variable::find(&environment.variables, "PWD").cloned());
    *command = Command {
        program,
        arguments: words.collect(),
        no_shell: command.no_shell,
        directory: directory.or_else(|| parent.command.directory.clone()),
        terminal: draft.conduct.terminal.unwrap_or(false),
        ..Command::default()
    };
    let passed = std::mem::replace(environment, parent.environment.clone()).variables;
    passed.iter().for_each(|it| notation::set_variable(&mut environment.variables, &it.name, &it.value));

    let attendance = Attendance::prepare(&mut draft, client.cell())?;
    let step = client.start_step(job, task, host.clone(), draft.payload);
    let step = step.with_context(|| format!("cannot start a task of job {job} on {host}"))?;
    let on_call = || draft.conduct.verbose.then(|| usage::complain(format_args!("Task {step} has started on {host}.")));
    attendance.attend(on_call, move || end_of_step(client, step))
}

/// How a job ended, as the master tells it.
type Ending = (Option<ExitStatus>, Option<Failure>);

fn end_of_job(mut watcher: Watcher) -> Result<Ending> {
    loop {
        match watcher.next(None)? {
            Some(Notice::Ended { status, failure, .. }) => return Ok((status, failure)),
            Some(Notice::Error { message, .. }) => bail!(message),
            _ => {}
        }
    }
}

fn end_of_step(mut client: Client, own: StepId) -> Result<Ending> {
    loop {
        match client.notice(None)? {
            Some(Notice::StepEnded { step, status, failure }) if step == own => return Ok((status, failure)),
            Some(Notice::Gone(job)) => bail!("job {job} has ended"),
            _ => {}
        }
    }
}

/// What must be in place before a job is sent, for its host to call back.
struct Attendance {
    listener: Listener,
    signals: SignalFd,
    mask: SigSet,
    terminal: bool,
    passes_input: bool,
}

impl Attendance {
    fn prepare(draft: &mut Draft, cell: &Cell) -> Result<Self> {
        let variable = |name| std::env::var_os(name).map(|value| Bytes::from(value.into_vec()));
        let Payload { command, environment, script } = &mut draft.payload;
        if let Some(wrapper) = variable("QRSH_WRAPPER").filter(|_| !command.program.is_empty() && script.is_none()) {
            command.arguments.insert(0, std::mem::replace(&mut command.program, wrapper));
            command.no_shell = true;
        }
        if Variable::find(&environment.variables, "TERM").is_none() {
            environment.variables.extend(variable("TERM").map(|kind| Variable::new("TERM", kind)));
        }
        let is_one_machine = Manifest::read(cell).is_ok_and(|manifest| manifest.listen.is_loopback());
        let listener = if is_one_machine { Listener::on_loopback() } else { Listener::open() };
        let listener = listener.context("cannot listen for the job's host")?;
        command.rendezvous = Some(Box::new(listener.rendezvous().clone()));

        use Signal::*;
        let mask = SigSet::from_iter([SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGWINCH]);
        mask.thread_block()?;
        let signals = SignalFd::with_flags(&mask, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
        Ok(Self { listener, signals, mask, terminal: command.terminal, passes_input: !draft.conduct.no_stdin })
    }

    /// Returns the job's exit status. `ending` waits for the master's word, on a thread of its own.
    fn attend<T>(
        mut self,
        on_call: impl FnOnce() -> T,
        ending: impl FnOnce() -> Result<Ending> + Send + 'static,
    ) -> Result<u8> {
        let (sender, word) = mpsc::channel();
        let (word_has_come, bell) = io::pipe()?;
        std::thread::spawn(move || drop((sender.send(ending()), bell)));

        let session = loop {
            if let Some(session) = self.listener.accept(&[self.signals.as_fd(), word_has_come.as_fd()])? {
                break session;
            }
            if let Ok(ending) = word.try_recv() {
                let why = ending?.1.map_or("it ended before its host called".to_owned(), |why| why.to_string());
                bail!("the job did not start: {why}");
            }
            if self.signals.read_signal()?.is_some_and(|signal| signal.ssi_signo != Signal::SIGWINCH as u32) {
                bail!("interrupted before the job started");
            }
        };
        drop(self.listener);
        on_call();
        let (input, output, errors) = (io::stdin(), io::stdout(), io::stderr());
        let carried = session.attend(UserSide {
            input: self.passes_input.then(|| input.as_fd()),
            output: output.as_fd(),
            errors: errors.as_fd(),
            terminal: self.terminal,
            signals: Some(&self.signals),
        });
        self.mask.thread_unblock()?;
        let seen = match carried {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => return Err(error.into()),
            carried => carried.context("the connection to the job was lost")?,
        };

        let (status, failure) = word.recv_timeout(CONFIRMATION_PATIENCE).ok().and_then(Result::ok).unwrap_or_default();
        if let Some(why) =
            failure.filter(|why| !matches!(why, Failure::Signalled | Failure::Requeued | Failure::ApplicationError))
        {
            usage::complain(format_args!("qrsh: {why}"));
        }
        Ok(seen.or(status).map_or(1, |status| status.shell_code() as u8))
    }
}
