//! The real cluster and the real execd logic under seeded faults: crashes on either side, failed commits, failovers
//! that leave the old leader running, restarts of hosts, partitions, steps of the clock, and links that delay, repeat
//! and lose messages. A seed replays any run.

mod check;
mod disk;
mod host;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use cluster::{Batch, ClientId, Cluster, Effect, Input};
use fastrand::Rng;
use model::api::{JobAction, Reply, Request, Response, Selection, Submission};
use model::config::{Config, Slots};
use model::exec::{Order, Report};
use model::job::{JobSpec, ResourceSpec};
use model::{JobId, Span, Spelled, TaskRange, Timestamp};

use crate::replay::parallel;
use crate::rig::{self, HEAD};
use disk::Disk;
use host::Host;

const HOSTS: usize = 3;
const SLOTS: u32 = 3;
const STORMY_STEPS: usize = 1500;
/// Far more than it takes to run what a storm can leave.
const CALM_STEPS: usize = 200_000;

/// A rule broken on purpose, to show that the checkers notice.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sabotage {
    /// Replies and orders leave before their batch is durable.
    ActBeforeCommit,
    /// A restarted execd does not look for its shepherds.
    ForgetShepherds,
    /// The master is not told again of exits that it may have missed.
    ReportExitsOnce,
    /// A leader that has been succeeded can still commit.
    IgnoreEpoch,
}

#[derive(Debug, Default)]
pub struct Summary {
    pub jobs: usize,
    pub attempts: usize,
    pub faults: usize,
    pub failovers: usize,
}

/// Both directions of one connection. It keeps order, and loses all that it holds when it is cut.
#[derive(Default)]
struct Link {
    id: usize,
    /// That of the master at its other end.
    epoch: u64,
    up: VecDeque<Report>,
    down: VecDeque<Order>,
}

struct Master {
    cluster: Cluster,
    /// The link on which each host last said hello.
    links: BTreeMap<usize, usize>,
    /// Batches that wait for the disk, with the links as they were.
    uncommitted: VecDeque<(Batch, BTreeMap<usize, usize>)>,
}

struct World {
    random: Rng,
    sabotage: Option<Sabotage>,
    now: Timestamp,
    steps: usize,
    disk: Disk,
    /// By epoch. All but one that has the disk's have been succeeded, and do not know it yet.
    masters: BTreeMap<u64, Master>,
    /// For each host, when its partition ends.
    cut_until: [Timestamp; HOSTS],
    failovers: usize,
    hosts: Vec<Host>,
    links: Vec<Option<Link>>,
    /// Each with the job that it was acknowledged as. Until then it is sent again.
    submissions: Vec<(Submission, Option<JobId>)>,
    deleted: Vec<JobId>,
    faults: usize,
}

/// Returns what a checker found, if anything.
pub fn run(seed: u64, sabotage: Option<Sabotage>) -> Result<Summary, String> {
    let hosts: Vec<Host> = (0..HOSTS).map(Host::new).collect();
    let mut config = Config::new_cell(HEAD, "root");
    config.admin_hosts.extend(hosts.iter().map(|host| host.name.clone()));
    config.queues.values_mut().for_each(|queue| queue.slots.default = Slots::Count(SLOTS));
    if seed % 2 == 1 {
        let moment = || Spelled::new(Span::from_seconds(1), "1");
        (config.global.max_unheard, config.global.reschedule_unknown) = (moment(), moment());
    }
    let mut world = World {
        random: Rng::with_seed(seed),
        sabotage,
        now: Timestamp(0),
        steps: 0,
        disk: Disk::new(&config),
        masters: BTreeMap::new(),
        cut_until: [Timestamp(0); HOSTS],
        failovers: 0,
        links: hosts.iter().map(|_| None).collect(),
        hosts,
        submissions: Vec::new(),
        deleted: Vec::new(),
        faults: 0,
    };
    for _ in 0..STORMY_STEPS {
        match world.random.u8(..100) {
            0..2 => world.fault(),
            2..4 => world.new_submission(),
            4 => world.delete(),
            _ => world.step(),
        }
        check::at_all_times(&world)?;
    }
    for _ in 0..CALM_STEPS {
        if check::is_drained(&world) {
            break;
        }
        world.step();
        check::at_all_times(&world)?;
    }
    check::at_the_end(&world)?;
    let attempts = world.hosts.iter().map(|host| host.executed.len()).sum();
    Ok(Summary { jobs: world.submissions.len(), attempts, faults: world.faults, failovers: world.failovers })
}

impl World {
    fn fault(&mut self) {
        let at = self.random.usize(..HOSTS);
        self.faults += 1;
        match self.random.u8(..12) {
            // A commit that fails ends the same way. It may have reached the disk all the same.
            0..2 => {
                let batch = self.end_master(self.disk.epoch).and_then(|mut master| master.uncommitted.pop_front());
                if let Some((batch, _)) = batch.filter(|_| self.random.bool()) {
                    self.disk.commit(batch.changes);
                }
            }
            5..7 => {
                self.failovers += 1;
                self.elect();
            }
            7 => {
                self.cut(at);
                self.cut_until[at] = self.now + Span(3000 + self.random.i64(0..300));
                self.now = self.now + Span(3000);
            }
            8 => {
                let step = Span(self.random.i64(-100_000..100_000));
                self.now = self.now + step;
                self.cut_until = self.cut_until.map(|time| time + step);
                self.masters.values_mut().for_each(|master| master.cluster.clock_stepped(step));
            }
            2..4 => {
                self.hosts[at].kill_execd();
                self.cut(at);
            }
            4 => {
                self.hosts[at].reboot();
                self.cut(at);
            }
            _ => self.cut(at),
        }
    }

    fn elect(&mut self) {
        self.disk.epoch += 1;
        let cluster = Cluster::restore(self.disk.snapshot(), rig::setup(), self.now);
        self.masters.insert(self.disk.epoch, Master { cluster, links: BTreeMap::new(), uncommitted: VecDeque::new() });
    }

    fn end_master(&mut self, epoch: u64) -> Option<Master> {
        self.links.iter_mut().for_each(|link| drop(link.take_if(|link| link.epoch == epoch)));
        self.masters.remove(&epoch)
    }

    /// Mostly the leader: one that has been succeeded is slow, or it would have kept its lease.
    fn any_master(&mut self) -> u64 {
        let any = self.random.choice(self.masters.keys()).copied();
        any.filter(|_| self.random.u8(..4) == 0).unwrap_or(self.disk.epoch)
    }

    /// The master does not always notice before the host calls again.
    fn cut(&mut self, at: usize) {
        if let Some(link) = self.links[at].take().filter(|_| self.random.bool()) {
            self.input(link.epoch, Input::HostLost(self.hosts[at].name.clone()));
        }
    }

    fn new_submission(&mut self) {
        let spec = JobSpec {
            name: format!("job-{}", self.submissions.len()).into(),
            resources: Arc::new(ResourceSpec {
                shape: parallel("mpi", self.random.u32(1..5)),
                ..ResourceSpec::default()
            }),
            array: self.random.bool().then(|| TaskRange { first: 1, last: self.random.u32(1..4), step: 1 }),
            rerun: Some(self.random.bool()),
            ..JobSpec::default()
        };
        self.submissions
            .push((Submission { spec, token: Some(self.submissions.len() as u64), ..Submission::default() }, None));
    }

    fn delete(&mut self) {
        if let Some(&(_, Some(job))) = self.random.choice(&self.submissions) {
            self.deleted.push(job);
            self.request(
                usize::MAX,
                Request::ControlJobs { selection: Selection::job(job), action: JobAction::Delete { force: false } },
            );
        }
    }

    fn request(&mut self, client: usize, request: Request) {
        let (client, caller, epoch) = (ClientId(client as u64), rig::caller(rig::owner("ann")), self.any_master());
        self.input(epoch, Input::Request { client, caller, request });
    }

    fn input(&mut self, epoch: u64, input: Input) {
        if let Some(master) = self.masters.get_mut(&epoch) {
            master.cluster.set_time(self.now);
            master.cluster.handle(input);
        }
    }

    /// One thing that would happen anyway, in no particular order.
    fn step(&mut self) {
        self.now = self.now + Span(1);
        self.steps += 1;
        let (at, epoch) = (self.random.usize(..HOSTS), self.any_master());
        let may_call = self.masters.contains_key(&epoch) && self.cut_until[at] <= self.now;
        match self.random.u8(..12) {
            0 if !self.masters.contains_key(&self.disk.epoch) => self.elect(),
            0 => {
                let unanswered = self.submissions.iter().enumerate().filter(|(_, (_, job))| job.is_none());
                if let Some((client, (submission, _))) = self.random.choice(unanswered.collect::<Vec<_>>()) {
                    self.request(client, Request::Submit(Box::new(submission.clone())));
                }
            }
            1 if may_call && self.hosts[at].follows(epoch, self.links[at].is_some()) => {
                self.links[at] = Some(Link { id: self.steps, epoch, ..Link::default() });
                self.hosts[at].connect(self.sabotage);
            }
            1..3 => self.hosts[at].work(&mut self.random, self.now),
            3..5 => self.end_batch(epoch),
            5..7 => self.commit(epoch),
            7..9 => self.hear(at),
            _ => {
                if let Some(order) = self.links[at].as_mut().and_then(|link| link.down.pop_front()) {
                    (0..1 + self.random.u8(..10) / 9).for_each(|_| self.hosts[at].obey(order.clone()));
                }
            }
        }
        let reports = self.hosts[at].take_reports();
        if let Some(link) = &mut self.links[at] {
            link.up.extend(reports);
        }
    }

    fn hear(&mut self, at: usize) {
        let Some(link) = &mut self.links[at] else { return };
        let (Some(report), id, epoch) = (link.up.pop_front(), link.id, link.epoch) else { return };
        if matches!(report, Report::Hello(_)) {
            // Like the shell, which addresses a batch's orders when the batch ends.
            self.end_batch(epoch);
            self.masters.entry(epoch).and_modify(|master| _ = master.links.insert(at, id));
        }
        for _ in 0..1 + self.random.u8(..10) / 9 {
            self.input(epoch, Input::Report { host: self.hosts[at].name.clone(), report: report.clone() });
        }
    }

    fn end_batch(&mut self, epoch: u64) {
        let Some(master) = self.masters.get_mut(&epoch) else { return };
        master.cluster.set_time(self.now);
        let (mut batch, links) = (master.cluster.finish_batch(), master.links.clone());
        let early = if self.sabotage == Some(Sabotage::ActBeforeCommit) {
            std::mem::take(&mut batch.effects)
        } else {
            Vec::new()
        };
        if !batch.changes.is_empty() || !batch.effects.is_empty() {
            master.uncommitted.push_back((batch, links.clone()));
        }
        self.deliver(early, &links);
    }

    fn commit(&mut self, epoch: u64) {
        let Some((batch, links)) = self.masters.get_mut(&epoch).and_then(|master| master.uncommitted.pop_front())
        else {
            return;
        };
        if epoch == self.disk.epoch || self.sabotage == Some(Sabotage::IgnoreEpoch) {
            self.disk.commit(batch.changes);
            self.deliver(batch.effects, &links);
        } else {
            self.end_master(epoch);
        }
    }

    fn deliver(&mut self, effects: Vec<Effect>, links: &BTreeMap<usize, usize>) {
        for effect in effects {
            let (name, order) = match effect {
                Effect::Order(name, order) => (name, order),
                Effect::Start(name, launch) => (name, Order::Start { launch, payload: Arc::default() }),
                // One reply in four is lost.
                Effect::Respond(ClientId(client), Response::Reply(reply)) if self.random.u8(..4) > 0 => {
                    if let (Reply::Submit(submitted), Some((_, job))) =
                        (*reply, self.submissions.get_mut(client as usize))
                    {
                        job.get_or_insert(submitted.job);
                    }
                    continue;
                }
                _ => continue,
            };
            let Some(at) = self.hosts.iter().position(|host| host.name == name) else { continue };
            if let Some(link) = self.links[at].as_mut().filter(|link| links.get(&at) == Some(&link.id)) {
                link.down.push_back(order);
            }
        }
    }
}
