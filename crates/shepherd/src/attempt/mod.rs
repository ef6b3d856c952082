//! One step from start to end: prolog, parallel environment, the job, and the same back again.

mod control;
mod supervise;

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, fchown};
use std::path::Path;

use model::Timestamp;
use model::accounting::{ExitStatus, Failure, Procedure};
use model::config::{CheckpointInterface, Hook, Notation, Style};
use model::exec::{Exit, Hooks, Launch};
use model::job::{Payload, Restart};
use nix::unistd::Pid;

use crate::cgroup::Cgroup;
use crate::command::CommandLine;
use crate::environment::{Context, Streams};
use crate::limits::Limits;
use crate::meter::{IoCounter, Meter};
use crate::serve::{Line, Shepherd};
use crate::session::{Attachment, Session};
use crate::spawn::{NOT_STARTED, Process, Spawner, Work};
use crate::spool::Record;
use crate::tmpdir::Tmpdir;
use crate::user::Account;

pub struct Attempt<'a> {
    context: Context<'a>,
    hooks: &'a Hooks,
    limits: Limits<'a>,
    cgroup: &'a Cgroup,
    line: &'a mut Line,
    spawner: &'a Spawner,
    io: &'a mut IoCounter,
    meter: Meter,
    control: control::Control,
    /// The first thing that went wrong.
    failure: Option<Failure>,
}

impl Attempt<'_> {
    pub fn run(shepherd: &mut Shepherd, launch: &Launch, payload: &Payload) -> Exit {
        let (step, started) = (launch.step, wire::now());
        let failed = |failure| Exit::failed(step, started, wire::now(), failure);
        let account = match shepherd.users.account(&launch.owner) {
            Ok(account) => account,
            Err(why) => return failed(Failure::User(why)),
        };
        let name = format!("{}.{}.{}", step.attempt.job, step.attempt.task, launch.queue);
        let tmpdir = match Tmpdir::create(Path::new(launch.tmpdir.as_str()), &name, &account) {
            Ok(tmpdir) => tmpdir,
            Err(error) => return failed(Failure::Host(format!("cannot make the job's TMPDIR: {error}"))),
        };
        let Shepherd { setup, cell, slot, line, spawner, io, .. } = shepherd;
        let (cgroup, no_hooks) = (setup.hierarchy.name(step), Hooks::default());
        let mut attempt = Attempt {
            context: Context {
                launch,
                payload,
                account: &account,
                cell,
                host: &setup.host,
                spool: &slot.directory,
                tmpdir: &tmpdir.path,
            },
            hooks: launch.hooks.as_deref().unwrap_or(&no_hooks),
            limits: Limits(&launch.limits),
            cgroup: &cgroup,
            line,
            spawner,
            io,
            meter: Meter::default(),
            control: control::Control::default(),
            failure: None,
        };
        let claimed =
            slot.write(&Record::Running { step, started, cgroup: cgroup.clone(), tmpdir: Some(tmpdir.clone()) });
        let exit = match claimed.and_then(|()| attempt.spool_files()) {
            Ok(()) => attempt.run_all(started),
            Err(error) => failed(Failure::Host(format!("cannot spool the job: {error}"))),
        };
        attempt.spooled().for_each(|(path, _)| drop(fs::remove_file(path)));
        tmpdir.remove();
        exit
    }

    fn spooled(&self) -> impl Iterator<Item = (std::path::PathBuf, Vec<u8>)> {
        let context = &self.context;
        let script = context.payload.script.as_ref().map(|script| (context.script(), script.to_vec()));
        script.into_iter().chain(
            context.launch.allocation.pe.as_ref().map(|_| (context.host_file(), context.host_file_text().into_bytes())),
        )
    }

    /// The script is for its owner's eyes only.
    fn spool_files(&self) -> io::Result<()> {
        for (path, contents) in self.spooled() {
            let is_script = path == self.context.script();
            let create =
                || File::options().write(true).create_new(true).mode(if is_script { 0o500 } else { 0o644 }).open(&path);
            let mut file = create()
                .or_else(|_| fs::remove_file(&path).and_then(|()| create()))
                .map_err(|error| wire::manifest::at(&path, error))?;
            file.write_all(&contents)?;
            if is_script {
                fchown(&file, Some(self.context.account.uid.as_raw()), None)?;
            }
        }
        Ok(())
    }

    fn run_all(&mut self, begun: Timestamp) -> Exit {
        let (hooks, mut status, mut times) = (self.hooks, None, None);
        if self.procedure(Procedure::Prolog, &hooks.prolog) {
            if self.procedure(Procedure::PeStart, &hooks.pe_start) {
                let started = wire::now();
                status = self.job();
                times = Some((started, wire::now()));
                self.procedure(Procedure::PeStop, &hooks.pe_stop);
            }
            self.procedure(Procedure::Epilog, &hooks.epilog);
        }
        self.clear_out();
        let (started, ended) = times.unwrap_or((begun, wire::now()));
        let Meter { usage, rusage, .. } = self.meter;
        Exit {
            step: self.context.launch.step,
            started,
            ended: ended.max(started),
            status,
            failure: self.failure.take(),
            usage,
            rusage,
        }
    }

    /// Returns whether it succeeded. It runs outside the job's cgroup, so the job is not charged for it.
    fn procedure(&mut self, which: Procedure, hook: &Option<Hook>) -> bool {
        let Some(hook) = hook else { return true };
        let is_parallel = matches!(which, Procedure::PeStart | Procedure::PeStop);
        let is_before_job = matches!(which, Procedure::Prolog | Procedure::PeStart);
        let ended = self.start_hook(hook, if is_parallel { "p" } else { "" }).and_then(|pid| {
            let status = self.wait_for_hook(pid, is_before_job);
            self.excuse(pid, status).map_or(Ok(status), Err)
        });
        let failure = match ended {
            Ok(ExitStatus::Code(0)) => return true,
            Ok(_) if is_before_job && self.control.is_ending() => return false,
            Ok(status) => Failure::Procedure { which, status },
            Err(Failure::Program(why) | Failure::User(why)) if is_before_job => {
                Failure::Host(format!("{}: {why}", which.name()))
            }
            Err(Failure::File(_) | Failure::Directory(_)) if !is_before_job => return false,
            Err(_) if !is_before_job => Failure::Procedure { which, status: ExitStatus::Code(NOT_STARTED) },
            Err(failure) => failure,
        };
        self.failure.get_or_insert(failure);
        false
    }

    fn excuse(&self, pid: Pid, status: ExitStatus) -> Option<Failure> {
        (status == ExitStatus::Code(NOT_STARTED)).then(|| self.spawner.excuse_of(pid))?
    }

    fn start_hook(&mut self, hook: &Hook, output_prefix: &str) -> Result<Pid, Failure> {
        let context = &self.context;
        let runner = hook
            .user
            .as_ref()
            .filter(|user| **user != context.account.name)
            .map(|user| Account::named(user))
            .transpose()
            .map_err(Failure::User)?;
        let mut variables = context.variables(runner.is_none());
        // The owner's home holds start-up files that they wrote.
        variables.extend(runner.iter().map(|runner| ("HOME".into(), crate::environment::bytes(&runner.home))));
        let work = Work::Run(context.hook_line(hook, self.control.leader), variables);
        self.start(Process {
            runner,
            ..self.process(work, Streams { stdin: "/dev/null".into(), ..context.streams(output_prefix) })
        })
    }

    fn process(&self, work: Work, streams: Streams) -> Process<'_> {
        Process {
            work,
            owner: self.context.account,
            runner: None,
            directory: self.context.directory(),
            streams,
            attachment: None,
            cgroup: None,
            rlimits: Vec::new(),
            nice: 0,
        }
    }

    fn start(&self, process: Process) -> Result<Pid, Failure> {
        self.spawner.spawn(process).map_err(|error| Failure::Host(format!("cannot start a process: {error}")))
    }

    /// Nothing if the job never ran.
    fn job(&mut self) -> Option<ExitStatus> {
        if self.control.is_ending() {
            return None;
        }
        if self.context.launch.hooks.is_some() {
            self.io.reset();
        }
        let opened = Session::open(&self.context).map_err(|failure| self.failure = Some(failure));
        let (session, attachment) = opened.ok()?.unzip();
        let created = self.cgroup.create(self.limits.memory().map(|limit| limit.value));
        let started = created
            .map_err(|error| Failure::Host(format!("cannot make the job's cgroup: {error}")))
            .and_then(|()| self.start_job(attachment));
        let ended = started.and_then(|pid| {
            session.iter().for_each(|session| session.started(pid));
            let status = self.supervise(pid);
            self.excuse(pid, status).map_or(Ok(status), Err)
        });
        session.into_iter().for_each(|session| session.ended(ended.as_ref().ok().copied()));
        if !self.cgroup.remove() {
            self.cgroup.destroy();
        }
        if let Some(Failure::Limit(breach)) = &self.failure {
            let text = format!("gridmill: job {} was killed: {breach}\n", self.context.launch.step.attempt.job);
            if let Ok(pid) = self.start(self.process(Work::Tell(text), self.context.streams(""))) {
                self.wait_briefly(pid);
            }
        }
        let checkpoint = self.context.launch.checkpoint.as_ref().filter(|_| !self.control.is_migrating());
        if let Some(pid) =
            checkpoint.and_then(|checkpoint| self.start_hook(checkpoint.0.clean_command.as_ref()?, "").ok())
        {
            self.wait_for_hook(pid, false);
        }
        ended.map_err(|failure| self.failure = Some(failure)).ok()
    }

    fn start_job(&self, attachment: Option<Attachment>) -> Result<Pid, Failure> {
        let (context, launch) = (&self.context, self.context.launch);
        let (mut variables, mut streams) = (context.variables(true), context.streams(""));
        let checkpoint = launch
            .checkpoint
            .as_ref()
            .map(|checkpoint| &checkpoint.0)
            .filter(|_| launch.restart == Restart::FromCheckpoint);
        let by_kernel = checkpoint.filter(|checkpoint| {
            matches!(checkpoint.interface, CheckpointInterface::Hibernator | CheckpointInterface::Cpr)
        });
        let line = match (by_kernel.and_then(|checkpoint| checkpoint.restart_command.as_ref()), &self.hooks.starter) {
            (Some(restart), _) => context.hook_line(restart, None),
            (None, None) => context.command_line(),
            (None, Some(starter)) => {
                let shell = context.shell();
                variables
                    .insert("SGE_STARTER_SHELL_START_MODE".into(), launch.shell_start_mode.write(Style::PLAIN).into());
                variables.extend(
                    context.is_login_shell(&shell).then(|| ("SGE_STARTER_USE_LOGIN_SHELL".into(), "true".into())),
                );
                variables.insert("SGE_STARTER_SHELL_PATH".into(), shell);
                CommandLine::new([context.hook_line(starter, None).words, context.job_words()].concat())
            }
        };
        if context.payload.command.rendezvous.is_some() {
            streams = Streams::null();
        } else if context.reads_script_from_stdin() {
            streams.stdin = context.script();
        }
        let process = self.process(Work::Run(line, variables), streams);
        self.start(Process {
            attachment,
            cgroup: Some(self.cgroup),
            rlimits: self.limits.rlimits(),
            nice: launch.nice,
            ..process
        })
    }
}
