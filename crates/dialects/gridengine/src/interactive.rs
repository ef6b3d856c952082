//! `qrsh` and `qlogin`: jobs whose streams are the user's own.

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::ffi::OsStringExt;

use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;
use client::{Client, Steps, Watcher};
use frontend::flag::Help;
use model::JobId;
use model::accounting::{Ending, Failure};
use model::job::{Command, Payload, Variable};
use stream::InteractiveSession;
use wire::Cell;

use crate::options::{CommandLine, Draft, Tool, notation};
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
    let mut asked = Draft::default();
    asked.apply(&line.options)?;
    if asked.conduct.help {
        return usage::help(out, help);
    }
    if asked.conduct.inherit {
        return inherit(asked, line, cell);
    }
    let mut draft = submit::compose(tool, &cell, line)?;
    let program = &draft.job.payload.command.program;
    ensure!(tool == Tool::Qrsh || program.is_empty(), "qlogin takes no command; use qrsh to run \"{program}\"");
    if let Some(status) = submit::rehearse(&mut draft, tool, &cell, out)? {
        return Ok(status);
    }
    let attendance = prepare(&mut draft, &cell)?;
    let (spec, validation) = (draft.job.spec.clone(), draft.conduct.validation);
    let talks = draft.conduct.verbose || tool == Tool::Qlogin;
    let mut watcher = Watcher::new(Client::connect_to(cell)?);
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
    frontend::follow::attach(attendance, watcher, job, on_call).map(exit_status)
}

/// `qrsh -inherit host command`: a further process of the parallel job that this one is part of.
fn inherit(mut draft: Draft, line: CommandLine, cell: Cell) -> Result<u8> {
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
    draft.export_environment();
    let Payload { command, environment, .. } = &mut draft.job.payload;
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

    let attendance = prepare(&mut draft, &cell)?;
    let step = steps.start(host.clone(), draft.job.payload);
    let step = step.with_context(|| format!("cannot start a task of job {job} on {host}"))?;
    let on_call = || draft.conduct.verbose.then(|| usage::complain(format_args!("Task {step} has started on {host}.")));
    attendance.run(on_call, move || Ok(steps.ending_of(step)?)).map(exit_status)
}

/// Gets ready for the host's call. A command runs under `$QRSH_WRAPPER`, if there is one.
fn prepare(draft: &mut Draft, cell: &Cell) -> Result<InteractiveSession> {
    let Payload { command, script, environment } = &mut draft.job.payload;
    // A task's variables are mostly its job's, whose wrapper is not its own.
    let passed = Variable::find(&environment.variables, "QRSH_WRAPPER").filter(|_| !draft.conduct.inherit).cloned();
    let wrapper = passed.or_else(|| Some(std::env::var_os("QRSH_WRAPPER")?.into_vec().into()));
    if let Some(wrapper) = wrapper.filter(|it| !it.is_empty() && !command.program.is_empty() && script.is_none()) {
        command.arguments.insert(0, std::mem::replace(&mut command.program, wrapper));
        command.no_shell = true;
    }
    InteractiveSession::prepare(&mut draft.job.payload, cell, !draft.conduct.no_stdin)
}

fn exit_status((status, failure): Ending) -> u8 {
    if let Some(why) =
        failure.filter(|why| !matches!(why, Failure::Signalled | Failure::Requeued | Failure::ApplicationError))
    {
        usage::complain(format_args!("qrsh: {why}"));
    }
    status.map_or(1, |status| status.shell_code() as u8)
}
