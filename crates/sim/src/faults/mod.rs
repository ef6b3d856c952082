//! The real cluster and the real execd logic under seeded faults: crashes on either side, failed commits, restarts of
//! hosts, and links that delay, repeat and lose messages. A seed replays any run.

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
use model::job::{Demand, JobSpec};
use model::{JobId, Span, TaskRange, Timestamp};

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
}

#[derive(Debug, Default)]
pub struct Summary {
    pub jobs: usize,
    pub attempts: usize,
    pub faults: usize,
}

/// Both directions of one connection. It keeps order, and loses all that it holds when it is cut.
#[derive(Default)]
struct Link {
    id: usize,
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
    disk: Disk,
    master: Option<Master>,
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
    let mut world = World {
        random: Rng::with_seed(seed),
        sabotage,
        now: Timestamp(0),
        disk: Disk::new(&config),
        master: None,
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
    Ok(Summary { jobs: world.submissions.len(), attempts, faults: world.faults })
}

impl World {
    fn fault(&mut self) {
        let at = self.random.usize(..HOSTS);
        self.faults += 1;
        match self.random.u8(..8) {
            // A commit that fails ends the same way. It may have reached the disk all the same.
            0..2 => {
                if let Some((batch, _)) = self
                    .master
                    .take()
                    .and_then(|mut master| master.uncommitted.pop_front())
                    .filter(|_| self.random.bool())
                {
                    self.disk.commit(batch.changes);
                }
                self.links.fill_with(|| None);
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

    /// The master does not always notice before the host calls again.
    fn cut(&mut self, at: usize) {
        if self.links[at].take().is_some() && self.random.bool() {
            self.input(Input::HostLost(self.hosts[at].name.clone()));
        }
    }

    fn new_submission(&mut self) {
        let spec = JobSpec {
            name: format!("job-{}", self.submissions.len()).into(),
            demand: Arc::new(Demand { shape: parallel("mpi", self.random.u32(1..5)), ..Demand::default() }),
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
        self.input(Input::Request { client: ClientId(client as u64), caller: rig::caller(rig::owner("ann")), request });
    }

    fn input(&mut self, input: Input) {
        if let Some(master) = &mut self.master {
            master.cluster.set_time(self.now);
            master.cluster.handle(input);
        }
    }

    /// One thing that would happen anyway, in no particular order.
    fn step(&mut self) {
        self.now = self.now + Span(1);
        let at = self.random.usize(..HOSTS);
        match self.random.u8(..12) {
            0 if self.master.is_none() => {
                let cluster = Cluster::restore(self.disk.snapshot(), rig::setup(), self.now);
                self.master = Some(Master { cluster, links: BTreeMap::new(), uncommitted: VecDeque::new() });
            }
            0 => {
                let unanswered = self.submissions.iter().enumerate().filter(|(_, (_, job))| job.is_none());
                if let Some((client, (submission, _))) = self.random.choice(unanswered.collect::<Vec<_>>()) {
                    self.request(client, Request::Submit(Box::new(submission.clone())));
                }
            }
            1 if self.links[at].is_none() && self.master.is_some() => {
                self.links[at] = Some(Link { id: self.now.0 as usize, ..Link::default() });
                self.hosts[at].connect(self.sabotage);
            }
            1..3 => self.hosts[at].work(&mut self.random, self.now),
            3..5 => self.end_batch(),
            5..7 => self.commit(),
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
        let Some((link, report)) = self.links[at].as_mut().and_then(|link| Some((link.id, link.up.pop_front()?)))
        else {
            return;
        };
        if matches!(report, Report::Hello(_)) {
            // Like the shell, which addresses a batch's orders when the batch ends.
            self.end_batch();
            self.master.iter_mut().for_each(|master| _ = master.links.insert(at, link));
        }
        for _ in 0..1 + self.random.u8(..10) / 9 {
            self.input(Input::Report { host: self.hosts[at].name.clone(), report: report.clone() });
        }
    }

    fn end_batch(&mut self) {
        let Some(master) = &mut self.master else { return };
        master.cluster.set_time(self.now);
        let (mut batch, links) = (master.cluster.settle(), master.links.clone());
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

    fn commit(&mut self) {
        if let Some((batch, links)) = self.master.as_mut().and_then(|master| master.uncommitted.pop_front()) {
            self.disk.commit(batch.changes);
            self.deliver(batch.effects, &links);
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
