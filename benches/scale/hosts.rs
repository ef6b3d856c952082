//! Execds that run nothing, each on a link of its own.

use std::collections::BTreeSet;
use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use cell::{Cell, Manifest};
use model::accounting::{ExitStatus, Failure, Usage};
use model::exec::{Exit, Hello, HostFacts, Load, Order, Report};
use model::{Name, NameValue, StepId};
use tokio::sync::Notify;
use tokio::time::sleep;
use wire::identity::{Authority, HostIdentity};
use wire::link::{self, Downstream, HostStream, Outbox, Upstream};
use wire::{decoders, frame};

pub const PROCESSORS: u32 = 72;
/// So many ends at most wait to be made durable.
const WINDOW: usize = 2048;

pub fn name(host: usize) -> Name {
    format!("node{host:05}").into()
}

#[derive(Default)]
pub struct State {
    /// How often a host has been taken on.
    pub configured: usize,
    launched: usize,
    last_launch: Option<Instant>,
    unconfirmed: usize,
    running: Vec<(usize, StepId)>,
    hosts: Vec<(Option<Outbox<Upstream>>, BTreeSet<StepId>)>,
}

#[derive(Default)]
pub struct Farm {
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Clone, Copy)]
pub enum Master {
    First,
    Standby,
}

/// Returns once the master has said that it leads.
pub async fn call(cell: &Cell, identity: &HostIdentity, master: Master) -> io::Result<HostStream> {
    let manifest = Manifest::read(cell)?;
    let endpoint = match (master, manifest.standbys.first()) {
        (Master::Standby, Some(standby)) => (standby.address.clone(), standby.port),
        _ => (manifest.address, manifest.port),
    };
    let tls = identity.tls()?;
    // As an execd does, so that a master which is gone is not called all the time.
    let mut pause = Duration::from_millis(20);
    loop {
        if let Ok(mut stream) = link::connect(&endpoint, &tls, &identity.greeting()).await {
            while let Ok(message) = frame::receive(&mut stream, frame::MAX_FRAME_BYTES, decoders::downstream).await {
                if matches!(message, Downstream::Welcome(_)) {
                    return Ok(stream);
                }
            }
        }
        sleep(pause).await;
        pause = (pause * 2).min(Duration::from_millis(500));
    }
}

fn load() -> Load {
    let (average, free) = (fastrand::f64().to_string(), format!("{}M", fastrand::u32(100_000..250_000)));
    let values =
        [("arch", cell::ARCH), ("num_proc", "72"), ("mem_total", "288G"), ("swap_total", "0"), ("swap_free", "0")];
    let measured = ["load_avg", "load_short", "load_medium", "load_long", "np_load_avg"].map(|name| (name, &*average));
    let all = values.into_iter().chain(measured).chain([("mem_free", &*free), ("virtual_free", &free)]);
    Load { host: all.map(|(name, value)| NameValue::new(name, value)).collect(), time: wire::now(), ..Load::default() }
}

/// Of a task that has been busy since the hour began.
fn usage() -> Usage {
    let seconds = wire::now().seconds().unsigned_abs() % 3600;
    let bytes = fastrand::u64(1 << 28..1 << 29);
    Usage {
        cpu_us: seconds * 1_000_000,
        mem_kib_seconds: seconds * (bytes >> 10),
        io_bytes: seconds << 16,
        vmem_bytes: bytes,
        max_vmem_bytes: 1 << 29,
        rss_bytes: bytes,
        max_rss_bytes: 1 << 29,
        ..Usage::default()
    }
}

impl Farm {
    pub fn new(hosts: usize) -> Arc<Self> {
        let farm = Arc::new(Self::default());
        farm.state().hosts.resize_with(hosts, Default::default);
        farm
    }

    /// Each of these hosts keeps a link to this master from now on.
    pub fn connect(self: &Arc<Self>, cell: &Cell, master: Master, hosts: Range<usize>) -> io::Result<()> {
        let authority = Authority::load(cell)?;
        for host in hosts {
            let (farm, cell, identity) = (self.clone(), cell.clone(), authority.identity(&name(host), 0)?);
            tokio::spawn(async move {
                while let Ok(stream) = call(&cell, &identity, master).await {
                    let _ = farm.serve(host, stream).await;
                }
            });
        }
        Ok(())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    async fn serve(&self, host: usize, stream: HostStream) -> io::Result<()> {
        let ((mut reader, mut writer), (outbox, outgoing)) = (tokio::io::split(stream), link::outbox());
        let capacities = vec![NameValue::new("m_mem_free", "288G")];
        let facts = HostFacts { processors: PROCESSORS, capacities, ..HostFacts::default() };
        let steps = self.state().hosts[host].1.iter().copied().collect();
        outbox.send(Upstream::Report(Report::Hello(Box::new(Hello { facts, load: load(), steps, fresh: false }))));
        self.state().hosts[host].0 = Some(outbox.clone());
        let obeying = async {
            loop {
                if let Downstream::Order(order) = frame::receive(&mut reader, usize::MAX, decoders::downstream).await? {
                    self.obey(host, order);
                }
            }
        };
        let reporting = async {
            sleep(Duration::from_millis(fastrand::u64(..10_000))).await;
            loop {
                outbox.send(Upstream::Report(Report::Load(load())));
                let samples: Vec<_> = self.state().hosts[host].1.iter().map(|&step| (step, usage())).collect();
                if !samples.is_empty() {
                    outbox.send(Upstream::Report(Report::Usage(samples)));
                }
                sleep(Duration::from_secs(10)).await;
            }
        };
        tokio::select! {
            ended = obeying => ended,
            ended = reporting => ended,
            ended = outgoing.write_to(&mut writer, |_| {}) => ended,
        }
    }

    fn obey(&self, host: usize, order: Order) {
        let mut state = self.state();
        match order {
            Order::Configure(_) => state.configured += 1,
            Order::Start { launch, .. } if state.hosts[host].1.insert(launch.step) => {
                state.running.push((host, launch.step));
                (state.launched, state.last_launch) = (state.launched + 1, Some(Instant::now()));
            }
            Order::Forget(step) if state.hosts[host].1.remove(&step) => state.unconfirmed -= 1,
            _ => {}
        }
        self.changed.notify_one();
    }

    pub fn configured(&self) -> usize {
        self.state().configured
    }

    pub fn launched(&self) -> usize {
        self.state().launched
    }

    pub fn running(&self) -> usize {
        self.state().running.len()
    }

    pub async fn until(&self, holds: impl Fn(&State) -> bool) {
        while !holds(&self.state()) {
            self.changed.notified().await;
        }
    }

    /// Waits until nothing more is launched. Returns how many tasks run, and when the last one was launched.
    pub async fn settled(&self) -> (usize, Instant) {
        loop {
            sleep(Duration::from_millis(100)).await;
            let state = self.state();
            if let Some(last) = state.last_launch.filter(|last| last.elapsed() > Duration::from_secs(3)) {
                break (state.running.len(), last);
            }
        }
    }

    /// Ends this many tasks, picked at random. Returns how many were launched by the time that the ends were durable.
    pub async fn turn_over(&self, tasks: usize) -> usize {
        let (before, window) = (self.launched(), WINDOW.min(self.running() / 4));
        for _ in 0..tasks {
            self.until(|state| state.unconfirmed < window).await;
            let mut state = self.state();
            let at = fastrand::usize(..state.running.len());
            let ((host, step), now) = (state.running.swap_remove(at), wire::now());
            let usage = Usage { cpu_us: 1_000_000, ..Usage::default() };
            let status = Some(ExitStatus::Code(0));
            let exit = Exit { status, failure: None, usage, ..Exit::failed(step, now, now, Failure::Signalled) };
            state.unconfirmed += 1;
            if let Some(link) = &state.hosts[host].0 {
                link.send(Upstream::Report(Report::Exited(exit.into())));
            }
        }
        self.until(|state| state.unconfirmed == 0).await;
        self.launched() - before
    }
}
