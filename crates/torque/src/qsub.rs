//! `qsub`

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;
use client::command::{Interrupt, SIGNAL_LATENCY, complain, warn};
use client::script::{STDIN, Script};
use client::{Client, Watcher, reasons};
use model::accounting::Failure;
use model::api::{JobAction, Notice, Refusal, Selection, Submission, Submitted};
use model::job::{Dialect, HostPath, Variable};
use model::reason::{Fit, Shortfall};
use model::{Bytes, Setting};
use stream::Attendance;

use crate::arguments::Arguments;
use crate::fault::{Code, Fault};
use crate::ids::Id;
use crate::jobs::exit_status;
use crate::request::directives;
use crate::request::options::{Draft, SYNTAX, is_directory};
use crate::server::Server;

/// The variables that a job finds again under `PBS_O_`.
const ORIGIN: [&str; 7] = ["HOME", "LOGNAME", "PATH", "SHELL", "MAIL", "LANG", "TZ"];
/// What `-W block=true` exits with for a job that did not end by itself.
const CUT_SHORT: u8 = 3;

pub fn main(arguments: &[OsString], out: &mut dyn Write) -> Result<u8> {
    let mut draft = compose(&SYNTAX.read(arguments)?)?;
    let submit_args = bstr::join(" ", crate::arguments::words(arguments));
    // A value of -v may be a secret, and anyone may read this.
    if !arguments.is_empty() && draft.payload.environment.variables.is_empty() {
        draft.payload.command.written.push(Setting::new("submit_args", submit_args.to_str_lossy()));
    }
    let only_tasks = draft.take_array()?;
    let mut server = connect(Duration::from_secs(draft.conduct.connect_seconds))?;
    address(&mut draft, &mut server)?;
    complete(&mut draft)?;
    draft.warnings.drain(..).for_each(warn);

    let (is_array, conduct) = (draft.spec.array.is_some(), draft.conduct);
    let attendance =
        draft.spec.interactive.then(|| Attendance::prepare(&mut draft.payload, server.client.cell(), true));
    let attendance = attendance.transpose()?;
    let interrupt = (conduct.block && attendance.is_none()).then(Interrupt::catch).transpose()?;
    let (spec, payload, holds, successors) = (draft.spec, draft.payload.into(), draft.holds, draft.depend.before);
    let submission = Submission { spec, payload, holds, only_tasks, successors, ..Submission::default() };
    let mut watcher = Watcher::new(server.client);
    let submitted = submit(&mut watcher, submission, attendance.is_some() || conduct.block)
        .map_err(|fault| Fault::new(fault.status, format_args!("submit error ({fault})")))?;
    let id = Id::new(submitted.job, is_array, None);
    submitted.warnings.iter().for_each(warn);
    if let Some(fit) = &submitted.never_runs {
        warn(format_args!("no queue can run job {id}; it waits until that changes: {}", reasons::deciding(fit)));
    }
    if let Some(attendance) = attendance {
        return attend(attendance, watcher, id, &server.name, out);
    } else if !conduct.silent {
        writeln!(out, "{}", id.at(&server.name))?;
    }
    interrupt.map_or(Ok(0), |interrupt| out.flush().map_err(Into::into).and_then(|()| block(watcher, id, &interrupt)))
}

/// The job that the directives and, over them, the command line ask for.
fn compose(line: &Arguments) -> Result<Draft> {
    let mut draft = Draft::new();
    let runs_command = line.has('I') && line.has('x');
    let script = match &line.operands[..] {
        _ if runs_command => None,
        [] if line.has('I') => None,
        [] => Some(Script::load(None)?),
        [path] => Some(
            Script::load((path != "-").then(|| Path::new(OsStr::from_bytes(path))))
                .map_err(|error| Fault::new(1, format_args!("{error:#}")))?,
        ),
        [_, extra, ..] => {
            return Err(SYNTAX.mistake(format_args!("\"{extra}\" follows the script; its arguments go in -F")).into());
        }
    };
    if let Some(script) = &script {
        let prefix = line.value('C').or_else(|| std::env::var("PBS_DPREFIX").ok());
        read_directives(&mut draft, script, prefix.as_ref().map_or(directives::PREFIX, String::as_bytes))?;
    }
    line.options.iter().try_for_each(|(flag, value)| draft.apply(*flag, value))?;
    ensure!(runs_command || !draft.conduct.operand_is_command, Fault::usage("option -x needs -I beside it"));

    if draft.spec.name.is_empty() {
        let file =
            script.as_ref().and_then(|script| script.path.file_name()).map_or(STDIN.into(), OsStr::to_string_lossy);
        draft.spec.name = file.chars().map(|c| if c.is_whitespace() || c.is_control() { '_' } else { c }).collect();
    }
    let command = &mut draft.payload.command;
    command.terminal = draft.spec.interactive;
    match script {
        // An interactive job takes only its directives from a script.
        Some(script) if !draft.spec.interactive => {
            command.program = script.path.into_os_string().into_vec().into();
            draft.payload.script = Some(script.text);
        }
        _ if runs_command => command.program = bstr::join(" ", &line.operands).into(),
        _ => {}
    }
    Ok(draft)
}

fn read_directives(draft: &mut Draft, script: &Script, prefix: &[u8]) -> Result<(), Fault> {
    let head = directives::read(&script.text, prefix);
    draft.warnings.extend(script.warnings.iter().cloned());
    if head.directives.is_empty() {
        draft.warnings.extend(script.foreign_directives(Dialect::Torque));
    }
    for directive in head.directives {
        let place = format!("{}:{}", script.path.display(), directive.line);
        let warnings = crate::check::apply(draft, directive.read).map_err(|fault| fault.after(&place))?;
        draft.warnings.extend(warnings.into_iter().map(|warning| format!("{place}: {warning}")));
    }
    Ok(())
}

fn connect(patience: Duration) -> Result<Server> {
    let started = Instant::now();
    loop {
        match Server::connect() {
            Err(_) if started.elapsed() < patience => std::thread::sleep(Duration::from_millis(250)),
            result => return result,
        }
    }
}

/// Settles what needs the server: the queue, the owner and the reservation.
pub fn address(draft: &mut Draft, server: &mut Server) -> Result<(), Fault> {
    if let Some(destination) = &draft.destination {
        draft.spec.demand_mut().hard_queues = Vec::from_iter(server.queue_of(destination)?.map(Into::into));
    }
    if !draft.users.is_empty() {
        let caller = server.client.ping()?.caller.owner.user;
        if let Some(other) = draft.users.iter().find(|user| **user != caller) {
            return Err(
                Code::BAD_USER.because(format_args!("-u and -P name a user, and {caller} cannot run a job as {other}"))
            );
        }
    }
    if let Some(name) = Setting::find(&draft.spec.demand.written, "advres") {
        let named = crate::maui::reservation_named(&mut server.client, name)?;
        let id = named.ok_or_else(|| Code::BAD_VALUE.about(format_args!("advres: there is no reservation {name}")))?;
        draft.spec.demand_mut().reservation = Some(id.id);
    }
    Ok(())
}

/// Fills in what comes from the submitter's surroundings.
fn complete(draft: &mut Draft) -> Result<()> {
    draft.keep_files();
    (draft.spec.dependencies, draft.spec.unnamed_predecessors) =
        (std::mem::take(&mut draft.depend.after), draft.depend.awaited);
    let (command, environment) = (&draft.payload.command, &mut draft.payload.environment);
    if draft.conduct.export_all {
        let inherited = std::env::vars_os().map(|(name, value)| Variable::new(name.into_vec(), value.into_vec()));
        environment.variables.splice(..0, inherited);
    }
    if environment.origin.is_empty() {
        let directory = std::env::current_dir().context("cannot tell the current directory").map_err(Fault::of)?;
        environment.origin.push(Variable::new("WORKDIR", directory.into_os_string().into_vec()));
    }
    if let Some(directory) = &command.directory {
        ensure!(is_directory(directory), "cannot chdir to '{directory}' (-d): it is no directory");
        environment.origin.push(Variable::new("INITDIR", directory.clone()));
    }
    let inherited = ORIGIN.iter().filter_map(|&name| Some(Variable::new(name, std::env::var_os(name)?.into_vec())));
    let queue = draft.spec.demand.hard_queues.first().map(|queue| Variable::new("QUEUE", Bytes::from(queue.as_str())));
    environment.origin.extend(inherited.chain(queue));
    let mut directory = Variable::find(&environment.origin, "WORKDIR").cloned().unwrap_or_default();
    if !directory.ends_with(b"/") {
        directory.push(b'/');
    }
    draft.undefined_variable().map_or(Ok(()), |problem| Err(Fault::usage(problem)))?;
    let command = &mut draft.payload.command;
    for paths in [&mut command.stdout, &mut command.stderr].into_iter().filter(|paths| paths.is_empty()) {
        paths.push(HostPath { host: None, path: directory.clone() });
    }
    Ok(())
}

/// Torque refuses nodes that it does not have, and leaves other wants to the scheduler.
fn is_for_the_server_to_refuse(fit: &Fit, submission: &Submission) -> bool {
    let names_nodes = Setting::find(&submission.spec.demand.written, "nodes").is_some();
    match fit.funnel.last().map(|stage| &stage.shortfall) {
        Some(Shortfall::Intake(_) | Shortfall::UserBarred { .. }) => true,
        Some(Shortfall::Mismatch { complex, .. }) => complex == "h_rt",
        Some(Shortfall::Consumable { complex, .. } | Shortfall::NotOffered { complex, .. }) => {
            names_nodes && ["slots", model::instances::GPU].contains(&complex.as_str())
        }
        _ => names_nodes && fit.considered > 0,
    }
}

fn submit(watcher: &mut Watcher, submission: Submission, watch: bool) -> Result<Submitted, Fault> {
    let mut send = |must_fit| {
        let submission = Submission { must_fit, ..submission.clone() };
        if watch { watcher.submit(submission) } else { watcher.client().submit(submission) }
    };
    let refusal = match send(true) {
        Err(client::Error::Refused(refusal)) => refusal,
        other => return Ok(other?),
    };
    match &refusal {
        Refusal::NoSuitableQueue(fit) if !is_for_the_server_to_refuse(fit, &submission) => Ok(send(false)?),
        Refusal::NoSuitableQueue(fit) => match fit.funnel.last().map(|stage| &stage.shortfall) {
            Some(Shortfall::Intake(barrier)) => {
                let intake = fit.funnel.iter().rev().flat_map(|stage| &stage.closest).map(|it| it.queue.clone()).next();
                Err(Refusal::Intake { intake: intake.unwrap_or_default(), barrier: barrier.clone() }.into())
            }
            Some(Shortfall::UserBarred { .. }) => Err(Code::UNAUTHORIZED.because(reasons::deciding(fit))),
            _ => Err(refusal.into()),
        },
        Refusal::NoSuchJob(_) | Refusal::NoSuchTasks { .. } => Err(Code::BAD_DEPENDENCY.because(refusal)),
        _ => Err(refusal.into()),
    }
}

fn attend(attendance: Attendance, mut watcher: Watcher, id: Id, server: &str, out: &mut dyn Write) -> Result<u8> {
    let (name, cell) = (id.at(server), watcher.client().cell().clone());
    let mut say = |text: String| out.write_all(text.as_bytes()).and_then(|()| out.flush());
    say(format!("qsub: waiting for job {name} to start\n"))?;
    let ending = attendance.attend(|| say(format!("qsub: job {name} ready\n\n")), move || watcher.first_ending());
    if ending.is_err() {
        // Nobody would be there when it started.
        let _ = Client::connect_to(cell)?.control_jobs(Selection::job(id.job), JobAction::Delete { force: false });
    }
    let (status, failure) = ending?;
    if let Some(why) = failure.filter(|why| *why != Failure::Signalled) {
        complain(format_args!("qsub: job {name}: {why}"));
    }
    say(format!("\nqsub: job {name} completed\n"))?;
    Ok(status.map_or(1, |status| status.shell_code() as u8))
}

/// Exits as the job did, or as the first member that failed.
fn block(mut watcher: Watcher, id: Id, interrupt: &Interrupt) -> Result<u8> {
    let mut first_failure = None;
    while !watcher.is_idle() {
        ensure!(!interrupt.deletes(id.job, watcher.client())?, "interrupted; job {id} has been deleted");
        if let Some(Notice::Ended { status, failure, .. }) = watcher.next(Some(SIGNAL_LATENCY))? {
            let code = exit_status(status, failure.as_ref()).try_into().ok().filter(|_| failure.is_none());
            if code.is_none() {
                complain(format_args!("qsub: job {id}: {}", reasons::ending(status, failure.as_ref())));
            }
            first_failure = first_failure.or(Some(code.unwrap_or(CUT_SHORT)).filter(|&code| code != 0));
        }
    }
    Ok(first_failure.unwrap_or(0))
}
