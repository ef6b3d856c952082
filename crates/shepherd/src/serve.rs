//! A shepherd's life: steps one after another for as long as its execd is there, and the last one to its end regardless.

use std::fs::File;
use std::io::{self, BufReader, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use model::StepId;
use model::accounting::Usage;
use model::exec::{Delay, Exit};
use model::series::Series;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use wire::{Cell, frame};

use crate::attempt::Attempt;
use crate::binding::confinement;
use crate::keyring;
use crate::meter::IoCounter;
use crate::protocol::{Instruction, Setup, Tidings};
use crate::recovery::{self, Orphan};
use crate::spawn::Spawner;
use crate::spool::{Record, Slot, Spool};
use crate::sys;
use crate::user::Users;

const RECONNECT_PAUSE: Duration = Duration::from_millis(250);
const CLEARING_DELAY_MS: u8 = 20;

/// What lasts from one step to the next.
pub struct Shepherd<'a> {
    pub setup: &'a Setup,
    pub cell: Cell,
    pub slot: Slot,
    pub line: Line,
    pub users: Users,
    pub spawner: Spawner,
    pub io: IoCounter,
    /// No job has had its session keyring yet.
    pub has_fresh_keyring: bool,
    pub removed_tmpdir: Option<File>,
}

pub fn run(setup: &Setup, number: u32) -> io::Result<()> {
    let _ = nix::sys::prctl::set_name(c"shepherd");
    nix::unistd::dup2_stdin(File::open("/dev/null")?)?;
    sys::set_ignored(Signal::SIGCHLD, false);
    // Orphans and daemonised children come back to the shepherd, which so knows when nothing is left.
    nix::sys::prctl::set_child_subreaper(true)?;
    let cell = Cell::at(&setup.cell)?;
    let spool = Spool::of(&cell, &setup.host);
    let slot = spool.claim(number)?;
    let orphan = Orphan::take(&slot.directory).zip(spool.record(number));
    let line = Line::open(spool, number, orphan.as_ref().map(|(orphan, _)| orphan.launch.step))?;
    let mut shepherd = Shepherd {
        setup,
        cell,
        slot,
        line,
        users: Users::default(),
        spawner: Spawner::new()?,
        io: IoCounter::new(),
        has_fresh_keyring: false,
        removed_tmpdir: None,
    };
    if let Some((orphan, record)) = orphan {
        shepherd.clean_up_after(&orphan, record);
    }
    while let Some(instruction) = shepherd.line.receive() {
        if let Instruction::Recount { ticket } = instruction {
            shepherd.line.send(&Tidings::Series { ticket, series: Default::default() });
        } else if let Instruction::Start { launch, payload } = instruction {
            let cgroup = setup.hierarchy.name(launch.step, confinement(&launch, &setup.host).is_some());
            let exit = Attempt::run(&mut shepherd, &launch, &payload, &cgroup);
            shepherd.report_exit(exit);
            // Nobody waits for the rest, so it keeps out of the way of the daemons that pass the exit on.
            shepherd.line.await_instruction(CLEARING_DELAY_MS.into());
            shepherd.removed_tmpdir = None;
            cgroup.clear_away();
            // An idle shepherd must not keep the last job's keys alive.
            shepherd.has_fresh_keyring = keyring::renew().is_ok();
        }
    }
    Ok(())
}

impl Shepherd<'_> {
    fn report_exit(&mut self, exit: Exit) {
        let spooled = self.slot.write(&Record::Exited(exit.clone()));
        // With a full disk, only this process knows how the step ended.
        while spooled.is_err() && self.line.stream.is_none() {
            std::thread::sleep(RECONNECT_PAUSE);
            self.line.connect(Some(exit.step));
        }
        self.line.send(&Tidings::Exited(Box::new(exit)));
    }

    /// Ends the step that the last shepherd in this directory left behind.
    fn clean_up_after(&mut self, orphan: &Orphan, record: Record) {
        let (mut exit, tmpdir) = recovery::end_step(&self.slot.directory, record);
        if let Some(tmpdir) = tmpdir {
            exit.cleanup_failure = Attempt::clean_up_after(self, orphan, &tmpdir.path).unwrap_or_else(|why| {
                crate::log(format_args!("cannot clean up after {}: {why}", exit.step));
                None
            });
            tmpdir.remove();
        }
        self.report_exit(exit);
    }
}

/// The connection to the execd, and the wait for it or for a child.
pub struct Line {
    spool: Spool,
    number: u32,
    stream: Option<BufReader<UnixStream>>,
    child_signals: SignalFd,
    /// What this connection has last been told of the step's usage.
    reported: Option<Usage>,
    delay: Option<Delay>,
}

impl Line {
    fn open(spool: Spool, number: u32, running: Option<StepId>) -> io::Result<Self> {
        let children = SigSet::from(Signal::SIGCHLD);
        children.thread_set_mask()?;
        let child_signals = SignalFd::with_flags(&children, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
        let mut line = Self { spool, number, stream: None, child_signals, reported: None, delay: None };
        line.connect(running);
        Ok(line)
    }

    fn connect(&mut self, running: Option<StepId>) {
        self.stream = wire::local::connect(&self.spool.socket()).ok().map(BufReader::new);
        // A stopped execd must not keep the shepherd from enforcing limits.
        self.stream.iter().for_each(|stream| drop(stream.get_ref().set_write_timeout(Some(Duration::from_secs(1)))));
        self.reported = None;
        self.send(&Tidings::Hello { number: self.number, running });
        if self.delay.is_some() {
            self.send(&Tidings::Delay(self.delay.clone()));
        }
    }

    /// What an execd misses it learns from the next sample, or from the spool.
    pub fn send(&mut self, tidings: &Tidings) {
        self.stream
            .take_if(|stream| frame::to_vec(tidings).and_then(|bytes| stream.get_mut().write_all(&bytes)).is_err());
    }

    pub fn report_usage(&mut self, usage: Usage) {
        if self.reported.replace(usage) != Some(usage) {
            self.send(&Tidings::Usage(usage));
        }
    }

    pub fn report_delay(&mut self, delay: Option<Delay>) {
        if self.delay != delay {
            self.delay = delay.clone();
            self.send(&Tidings::Delay(delay));
        }
    }

    fn await_instruction(&self, patience: PollTimeout) {
        if let Some(stream) = self.stream.as_ref().filter(|stream| stream.buffer().is_empty()) {
            let _ = poll(&mut [PollFd::new(stream.get_ref().as_fd(), PollFlags::POLLIN)], patience);
        }
    }

    fn receive(&mut self) -> Option<Instruction> {
        let instruction = frame::read(self.stream.as_mut()?, frame::MAX_FRAME_BYTES).ok();
        self.stream.take_if(|_| instruction.is_none());
        instruction
    }

    /// Waits until a child has changed, the deadline has come, `alarm` is readable, or the execd sends a signal for this step.
    pub fn wait(
        &mut self,
        step: StepId,
        series: &Series,
        deadline: Option<Instant>,
        alarm: Option<BorrowedFd>,
    ) -> Option<model::exec::StepCommand> {
        if self.stream.is_none() {
            self.connect(Some(step));
        }
        if self.stream.as_ref().is_none_or(|stream| stream.buffer().is_empty()) {
            let retry = self.stream.is_none().then(|| Instant::now() + RECONNECT_PAUSE);
            let left = deadline
                .into_iter()
                .chain(retry)
                .min()
                .map(|time| time.saturating_duration_since(Instant::now()) + Duration::from_millis(1));
            let sources =
                [Some(self.child_signals.as_fd()), self.stream.as_ref().map(|stream| stream.get_ref().as_fd()), alarm];
            let mut sources: Vec<PollFd> =
                sources.into_iter().flatten().map(|source| PollFd::new(source, PollFlags::POLLIN)).collect();
            poll(&mut sources, left.map_or(PollTimeout::NONE, |left| left.try_into().unwrap_or(PollTimeout::MAX)))
                .ok()?;
            let is_ready = |at: usize| sources.get(at).is_some_and(|source| source.any() == Some(true));
            if is_ready(0) {
                let _ = self.child_signals.read_signal();
            }
            if self.stream.is_none() || !is_ready(1) {
                return None;
            }
        }
        match self.receive()? {
            Instruction::Signal { step: meant, signal } if meant == step => Some(signal),
            Instruction::Recount { ticket } => {
                self.send(&Tidings::Series { ticket, series: series.clone() });
                None
            }
            _ => None,
        }
    }
}
