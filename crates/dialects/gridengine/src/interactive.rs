//! `qrsh` and `qlogin`: jobs whose streams are the user's own.

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::ffi::OsStringExt;

use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;
use cell::Cell;
use client::{Client, Steps, Watcher};
use frontend::flag::Help;
use model::JobId;
use model::accounting::{Ending, Failure};
use model::job::{Command, Payload, Variable};
use stream::InteractiveSession;

use crate::options::{CommandLine, ParsedJob, Tool, notation};
use crate::{submit, usage};

const OPTIONS_OF_A_TASK: [&str; 11] =
    ["-inherit", "-clear", "-cwd", "-wd", "-display", "-noshell", "-nostdin", "-pty", "-v", "-V", "-verbose"];

pub const QRSH_USAGE: Help = Help { synopsis: "qrsh [options] [command [arguments]]", flags: || Tool::Qrsh.flags() };
pub const QLOGIN_USAGE: Help = Help { synopsis: "qlogin [options]", flags: || Tool::Qlogin.flags() };

pub fn qrsh(arguments: &[OsString], out: &mut dyn Write) -> Result<u8> {
    run(Tool::Qrsh, &QRSH_USAGE, arguments, out)
}

pub fn qlogin(arguments: &[OsString], out: &mut dyn Write) -> Result<u8> {
    run(Tool::Qlogin, &QLOGIN_USAGE, arguments, out)
}

fn run(tool: Tool, help: &Help, arguments: &[OsString], out: &mut dyn Write) -> Result<u8> {
    let cell = Cell::locate()?;
    let line = CommandLine::read(tool, arguments)?;
    let mut asked = ParsedJob::default();
    asked.apply(&line.options)?;
    if asked.client_options.help {
        return usage::help(out, help);
    }
    if asked.client_options.inherit {
        return inherit(asked, line, cell);
    }
    let mut parsed = submit::compose(tool, &cell, line)?;
    let program = &parsed.job.payload.command.program;
    ensure!(tool == Tool::Qrsh || program.is_empty(), "qlogin takes no command; use qrsh to run \"{program}\"");
    if let Some(status) = submit::preflight(&mut parsed, tool, &cell, out)? {
        return Ok(status);
    }
    let session = prepare(&mut parsed, &cell)?;
    let spec = parsed.job.spec.clone();
    let validation = parsed.client_options.validation;
    let talks = parsed.client_options.verbose || tool == Tool::Qlogin;
    let mut watcher = Watcher::new(Client::connect_to(cell)?);
    let submitted = match watcher.submit(parsed.into_submission()?) {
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
    frontend::follow::attach(session, watcher, job, on_call).map(exit_status)
}

/// `qrsh -inherit host command`: a further process of the parallel job that this one is part of.
fn inherit(mut parsed: ParsedJob, line: CommandLine, cell: Cell) -> Result<u8> {
    let number = |name| std::env::var(name).ok().and_then(|value| value.parse::<u64>().ok());
    let job = JobId(number("JOB_ID").context("-inherit works only inside a job, and JOB_ID is not set")?);
    let task = number("SGE_TASK_ID").and_then(|task| task.try_into().ok());
    // Grid Engine passes over these in silence, so launchers that work there may well give them.
    for given in line.options.iter().filter(|given| !OPTIONS_OF_A_TASK.contains(&given.option.flag.name)) {
        usage::complain(format_args!("qrsh: {} has no effect with -inherit", given.option.flag.name));
    }
    let mut words = line.operands.into_iter().chain(line.trailing.into_iter().flatten());
    let (host, program) =
        words.next().zip(words.next()).context("-inherit must be followed by a host and a command")?;
    let host = model::Name::from(notation::text(host.as_bstr())?);

    let (mut steps, detail) = Steps::of(&cell, job, task)?;
    let parent = detail.payload.unwrap_or_default();
    parsed.export_environment();
    let Payload { command, environment, .. } = &mut parsed.job.payload;
    let directory = command.directory.take().or_else(|| Variable::find(&environment.variables, "PWD").cloned());
    *command = Command {
        program,
        arguments: words.collect(),
        no_shell: command.no_shell,
        directory: directory.or_else(|| parent.command.directory.clone()),
        terminal: parsed.client_options.terminal.unwrap_or(false),
        ..Command::default()
    };
    let passed = std::mem::replace(environment, parent.environment.clone()).variables;
    for it in passed.iter() {
        notation::set_variable(&mut environment.variables, &it.name, &it.value);
    }

    let session = prepare(&mut parsed, &cell)?;
    let step = steps.start(host.clone(), parsed.job.payload);
    let step = step.with_context(|| format!("cannot start a task of job {job} on {host}"))?;
    let on_call =
        || parsed.client_options.verbose.then(|| usage::complain(format_args!("Task {step} has started on {host}.")));
    session.run(on_call, move || Ok(steps.ending_of(step)?)).map(exit_status)
}

/// Gets ready for the host's call. A command runs under `$QRSH_WRAPPER`, if there is one.
fn prepare(parsed: &mut ParsedJob, cell: &Cell) -> Result<InteractiveSession> {
    let Payload { command, script, environment } = &mut parsed.job.payload;
    // A task's variables are mostly its job's, whose wrapper is not its own.
    let passed = if !parsed.client_options.inherit {
        Variable::find(&environment.variables, "QRSH_WRAPPER").cloned()
    } else {
        None
    };
    let wrapper = passed.or_else(|| Some(std::env::var_os("QRSH_WRAPPER")?.into_vec().into()));
    if let Some(wrapper) = wrapper.filter(|it| !it.is_empty() && !command.program.is_empty() && script.is_none()) {
        command.arguments.insert(0, std::mem::replace(&mut command.program, wrapper));
        command.no_shell = true;
    }
    InteractiveSession::prepare(&mut parsed.job.payload, cell, !parsed.client_options.no_stdin)
}

fn exit_status((status, failure): Ending) -> u8 {
    if let Some(why) =
        failure.filter(|why| !matches!(why, Failure::Signalled | Failure::Requeued | Failure::ApplicationError))
    {
        usage::complain(format_args!("qrsh: {why}"));
    }
    status.map_or(1, |status| status.shell_code() as u8)
}
