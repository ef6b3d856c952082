//! An execution host: the execd's real decisions, over shepherds that only pretend to run something.

use std::collections::BTreeMap;

use execd::pool::{Action, ShepherdPool};
use fastrand::Rng;
use model::accounting::{ExitStatus, Failure};
use model::exec::{Exit, Hello, HostFacts, Load, Order, Report, StepCommand};
use model::{Name, StepId, Timestamp};
use shepherd::protocol::Instruction;
use wire::uplink::LatestEpoch;

use super::Sabotage;

/// A shepherd's spool, which outlives the execd.
enum Spool {
    Empty,
    Running { step: StepId, slots: u32, killed: bool },
    Exited(Box<Exit>),
}

pub struct Host {
    pub name: Name,
    boots: u32,
    execd: Option<ShepherdPool>,
    latest_epoch: LatestEpoch,
    shepherds: BTreeMap<u32, Spool>,
    forking: Vec<u32>,
    reports: Vec<Report>,
    /// Every step that was ever started here.
    pub executed: Vec<StepId>,
}

impl Host {
    pub fn new(index: usize) -> Self {
        let name = format!("node{index}").into();
        Self {
            name,
            boots: 0,
            execd: None,
            latest_epoch: LatestEpoch::default(),
            shepherds: BTreeMap::new(),
            forking: Vec::new(),
            reports: Vec::new(),
            executed: Vec::new(),
        }
    }

    /// What has been killed is as good as gone.
    pub fn slots_in_use(&self) -> u32 {
        let slots = |spool: &Spool| if let Spool::Running { slots, killed: false, .. } = spool { *slots } else { 0 };
        self.shepherds.values().map(slots).sum()
    }

    /// Whether it turns to a master that welcomes it.
    pub fn follows(&mut self, epoch: u64, is_linked: bool) -> bool {
        self.latest_epoch.follows(epoch, is_linked)
    }

    pub fn has_rebooted(&self) -> bool {
        self.boots > 0
    }

    pub fn kill_execd(&mut self) {
        (self.execd, self.forking, self.reports) = (None, Vec::new(), Vec::new());
        self.latest_epoch = LatestEpoch::default();
    }

    /// The spool is not synced, so none of it need be left.
    pub fn reboot(&mut self) {
        self.kill_execd();
        self.shepherds.clear();
        self.boots += 1;
    }

    /// Starts the execd if it is down, and greets the master.
    pub fn connect(&mut self, sabotage: Option<Sabotage>) {
        let fresh = self.execd.is_none();
        let pool = self.execd.get_or_insert_default();
        for (&number, spool) in self.shepherds.iter().filter(|_| fresh) {
            pool.reserve_number(number);
            match spool {
                _ if sabotage == Some(Sabotage::ForgetShepherds) => {}
                Spool::Running { step, .. } => pool.arrived(number, Some(*step)),
                Spool::Exited(exit) => pool.exited(number, exit.clone()),
                Spool::Empty => {}
            }
        }
        let facts = HostFacts { incarnation: self.boots.to_string().into(), ..HostFacts::default() };
        self.reports =
            vec![Report::Hello(Box::new(Hello { facts, load: Load::default(), steps: pool.known_steps(), fresh }))];
        if sabotage != Some(Sabotage::ReportExitsOnce) {
            pool.report_exits();
        }
    }

    pub fn obey(&mut self, order: Order) {
        let Some(pool) = &mut self.execd else { return };
        match order {
            Order::Start { launch, payload } => pool.start(launch.step, Instruction::Start { launch, payload }),
            Order::Signal { step, signal } => pool.signal(step, signal),
            Order::Forget(step) => pool.forget(step),
            Order::Configure(_) | Order::NotEnrolled(_) | Order::Ask { .. } | Order::Shutdown => {}
        }
    }

    /// A shepherd arrives, starts are announced, or a job ends.
    pub fn work(&mut self, random: &mut Rng, now: Timestamp) {
        if let (Some(pool), Some(number)) = (&mut self.execd, self.forking.pop()) {
            self.shepherds.insert(number, Spool::Empty);
            return pool.arrived(number, None);
        }
        if random.u8(..3) == 0 {
            return self.execd.iter_mut().for_each(ShepherdPool::announce);
        }
        let running = self.shepherds.iter().filter_map(|(&number, spool)| match *spool {
            Spool::Running { step, killed, .. } => Some((number, step, killed)),
            _ => None,
        });
        let Some((number, step, killed)) = random.choice(running.collect::<Vec<_>>()) else { return };
        let status = if killed { ExitStatus::Signal(9) } else { ExitStatus::Code(0) };
        let exit =
            Box::new(Exit { status: Some(status), failure: None, ..Exit::failed(step, now, now, Failure::Signalled) });
        self.shepherds.insert(number, Spool::Exited(exit.clone()));
        if let Some(pool) = self.execd.as_mut().filter(|pool| pool.is_connected(number)) {
            pool.exited(number, exit);
        }
    }

    /// Carries out the execd's actions.
    pub fn take_reports(&mut self) -> Vec<Report> {
        for action in self.execd.as_mut().map(ShepherdPool::take_actions).unwrap_or_default() {
            match action {
                Action::Spawn(number) => self.forking.push(number),
                Action::Retire(number) => drop(self.shepherds.remove(&number)),
                Action::Report(report) => self.reports.push(report),
                Action::Instruct(number, Instruction::Start { launch, .. }) => {
                    self.executed.push(launch.step);
                    self.shepherds.insert(
                        number,
                        Spool::Running {
                            step: launch.step,
                            slots: launch.allocation.slots_on(&self.name),
                            killed: false,
                        },
                    );
                }
                Action::Instruct(_, Instruction::GetUsage { .. }) => {}
                Action::Instruct(number, Instruction::Signal { signal, .. }) => {
                    if let Some(Spool::Running { killed, .. }) = self.shepherds.get_mut(&number) {
                        *killed |= signal == StepCommand::Kill;
                    }
                }
            }
        }
        std::mem::take(&mut self.reports)
    }
}
