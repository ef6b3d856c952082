//! `pbsdsh`: copies of a program on a job's processors, inside the job and accounted to it.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::fd::AsFd;

use anyhow::{Context, Result, ensure};
use client::Steps;
use frontend::command::complain;
use frontend::flag::{Flag, Operand};
use frontend::reasons;
use model::Name;
use model::accounting::{Ending, ExitStatus};
use model::job::{Command, Payload, Variable};
use stream::{Listener, UserSide};

use crate::Torque;
use crate::arguments::{Arguments, Operands, Syntax};
use crate::fault::FAILURE_STATUS;
use crate::ids::Id;
use crate::request::options::ParsedJob;

pub const SYNTAX: Syntax = Syntax {
    usage: "pbsdsh [-c copies | -n index | -h node] [-u] [-s] [-o] [-v] [-e variables] [-E] program [arguments]",
    flags: &[
        Flag::value("-c", "copies", "run on the first so many processors"),
        Flag::value("-e", "variables", "pass NAME[=value],... to each copy"),
        Flag::switch("-E", "pass the whole environment to each copy"),
        Flag::new("-h", &[Operand::Name], "node", "run one copy, on this node"),
        Flag::value("-n", "index", "run one copy, on this processor, counted from 0"),
        Flag::switch("-o", "bring the output here, not to the files of the job"),
        Flag::switch("-s", "run the copies one after another"),
        Flag::switch("-u", "run one copy on each node"),
        Flag::switch("-v", "report an exit status of 0 too"),
    ],
    refused: "",
    operands: Operands::Command,
    status: FAILURE_STATUS,
};

/// One of a job's processors.
struct Processor {
    host: Name,
    node: usize,
    number: usize,
}

pub fn main(arguments: &[OsString], _: &mut dyn Write) -> Result<u8> {
    let line = SYNTAX.read(arguments)?;
    line.choice("cnh")?;
    let id = std::env::var("PBS_JOBID").ok().and_then(|text| Id::parse(&text)).context("not executing under PBS")?;
    let (mut steps, detail) = Steps::of(&cell::Cell::locate()?, id.job, id.member())?;
    let run = detail.view.runs.iter().find(|run| id.member().is_none_or(|task| task == run.attempt.task));
    let parts = run.with_context(|| format!("job {id} is not running"))?.allocation.parts.iter().enumerate();
    let all = parts.flat_map(|(node, part)| (0..part.slots).map(move |_| (node, part.instance.host.clone())));
    let all = all.enumerate().map(|(number, (node, host))| Processor { host, node, number }).collect();
    let host = line.value('h').map(|host| steps.host_named(&host)).transpose()?;
    let places = chosen(all, host, &line)?;

    let parent = detail.payload.unwrap_or_default();
    let command = Command {
        program: line.operands[0].clone(),
        arguments: line.operands[1..].into(),
        no_shell: true,
        terminal: false,
        rendezvous: None,
        ..parent.command.clone()
    };
    let mut parsed = ParsedJob::default();
    parsed.job.payload = Payload { command, environment: parent.environment.clone(), script: None };
    if line.has('E') {
        parsed.job.payload.environment.variables.extend(frontend::builder::inherited_variables());
    }
    for (_, list) in line.options.iter().filter(|(flag, _)| *flag == 'e') {
        parsed.apply('v', list)?;
    }

    // An interactive job has no files for the output to go to.
    let carries_output = line.has('o') || detail.view.job.spec.interactive;
    let mut status = 0;
    for batch in places.chunks(if line.has('s') { 1 } else { places.len() }) {
        for (place, (exit, failure)) in
            batch.iter().zip(run_copies(&mut steps, &parsed.job.payload, batch, carries_output)?)
        {
            let code = exit.map_or(1, |exit| exit.shell_code() as u8);
            match (exit, &failure) {
                (Some(ExitStatus::Code(0)), None) if !line.has('v') => {}
                (Some(_), None) => complain(format_args!("pbsdsh: task {} exit status {code}", place.number)),
                _ => complain(format_args!(
                    "pbsdsh: task {} on {}: {}",
                    place.number,
                    place.host,
                    reasons::ending(&Torque, exit, failure.as_ref())
                )),
            }
            status = if status == 0 { code } else { status };
        }
    }
    Ok(status)
}

fn chosen(mut places: Vec<Processor>, host: Option<Name>, line: &Arguments) -> Result<Vec<Processor>> {
    if line.has_any("uh") {
        places.dedup_by(|next, kept| next.host == kept.host);
    }
    let total = places.len();
    if let Some(host) = host {
        places.retain(|place| place.host == host);
        ensure!(!places.is_empty(), "the job has no processor on {host}");
    } else if let Some(index) = line.number::<usize>('n')? {
        ensure!(index < total, "-n {index} is beyond the job's {total} processors");
        places = vec![places.swap_remove(index)];
    } else if let Some(copies) = line.number('c')? {
        ensure!((1..=total).contains(&copies), "-c {copies} is not from 1 to the job's {total} processors");
        places.truncate(copies);
    }
    Ok(places)
}

/// Starts them all, and returns how each ended.
fn run_copies(steps: &mut Steps, common: &Payload, places: &[Processor], carries_output: bool) -> Result<Vec<Ending>> {
    let (all_ended, bell) = io::pipe()?;
    std::thread::scope(|scope| {
        let _rung_on_return = bell;
        let mut started = Vec::new();
        for place in places {
            let mut payload = common.clone();
            let numbers =
                [("PBS_NODENUM", place.node), ("PBS_VNODENUM", place.number), ("PBS_TASKNUM", place.number + 2)];
            payload.environment.variables.extend(numbers.map(|(name, number)| Variable::new(name, number.to_string())));
            if carries_output {
                let listener = Listener::for_cell(steps.cell()).context("cannot listen for a node's output")?;
                let all_ended = all_ended.as_fd();
                payload.command.rendezvous = Some(Box::new(listener.rendezvous().clone()));
                scope.spawn(move || carry(listener, all_ended));
            }
            started.push(steps.start(place.host.clone(), payload)?);
        }
        started.into_iter().map(|step| Ok(steps.ending_of(step)?)).collect()
    })
}

fn carry(mut listener: Listener, all_ended: std::os::fd::BorrowedFd) -> io::Result<()> {
    let output = io::stdout();
    let errors = io::stderr();
    let user = UserSide { input: None, output: output.as_fd(), errors: errors.as_fd(), terminal: false, signals: None };
    if let Some(session) = listener.accept(&[all_ended])? {
        session.run(user)?;
    }
    Ok(())
}
