//! A slot is never idle beside a job that could use it, unless Gridmill can say why.
//!
//! Random clusters and workloads run through the real cluster, and a naive checker judges every step.

mod ask;
mod checker;
mod plan;

use std::collections::{BTreeMap, BTreeSet};

use gridmill_sim::rig::Rig;
use model::api::{DetailQuery, QueueAction, Reply, Request, Selection};
use model::reason::{Holder, HostReason, Waiting};
use model::resource::Scope;
use model::{JobId, Span, Timestamp};

use ask::{Ask, SCOPES};
use checker::{Checker, Held};
use plan::Plan;

struct Trial {
    random: fastrand::Rng,
    plan: Plan,
    rig: Rig,
    asks: BTreeMap<JobId, Ask>,
    waiting: BTreeMap<JobId, u32>,
    /// The jobs that would fit an idle cluster.
    possible: BTreeSet<JobId>,
    /// The scopes of memory with which tasks have started on several hosts, or with several slots to a rank.
    scopes_seen: BTreeSet<Scope>,
}

impl Trial {
    fn new(seed: u64, adjust: impl FnOnce(&mut Plan)) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut plan = Plan::random(&mut random);
        adjust(&mut plan);
        let rig = plan.site().rig(Timestamp(0));
        Self {
            random,
            plan,
            rig,
            asks: BTreeMap::new(),
            waiting: BTreeMap::new(),
            possible: BTreeSet::new(),
            scopes_seen: BTreeSet::new(),
        }
    }

    fn submit(&mut self, ask: Ask, tasks: u32) {
        let job = self.rig.submit(ask.user, ask.spec(tasks)).unwrap();
        let is_possible = Checker::idle(&self.plan).fits(&ask);
        assert_eq!(job.never_runs.is_none(), is_possible, "{ask:?} {:?} {:?}", job.never_runs, self.plan);
        if is_possible {
            self.possible.insert(job.job);
        }
        self.asks.insert(job.job, ask);
        self.waiting.insert(job.job, tasks);
    }

    /// Tasks end at their limit at the latest.
    fn pass_time(&mut self) {
        let next_end = self.rig.runs.values().map(|run| run.started + run.expected).min();
        let now = self.rig.now + Span::from_seconds(self.random.i64(1..400));
        self.rig.set_time(next_end.map_or(now, |end| end.min(now)));
        for (key, run) in self.rig.runs.clone() {
            if run.started + run.expected <= self.rig.now || self.random.u8(..5) == 0 {
                self.rig.finish(key);
            }
        }
        self.rig.run_until_idle();
    }

    fn switch_a_queue(&mut self) {
        let place = self.random.usize(..self.plan.places.len());
        let place = &mut self.plan.places[place];
        place.disabled = !place.disabled;
        let action = if place.disabled { QueueAction::Disable } else { QueueAction::Enable };
        self.rig.ask("root", Request::ControlQueues { queues: vec![place.name().to_string().into()], action }).unwrap();
    }

    /// Forces the scheduler to compile its site, and to debit all that runs, again.
    fn add_a_licence(&mut self) {
        self.plan.licences += 1;
        let idle = Checker::idle(&self.plan);
        self.possible.extend(self.waiting.keys().filter(|job| idle.fits(&self.asks[job])));
        let edits = vec![model::config::Edit::Put(self.plan.global_host())];
        self.rig.ask("root", Request::ChangeConfig { based_on: None, uids: Vec::new(), edits }).unwrap();
    }

    /// Jobs of one user that differ only in amounts and run time. The scheduler skips some of those without a search.
    fn submit_similar_jobs(&mut self) {
        let mut ask = Ask::random(&mut self.random, &self.plan);
        // Jobs that can never run would exercise nothing.
        while !Checker::idle(&self.plan).fits(&ask) {
            ask = Ask::random(&mut self.random, &self.plan);
        }
        for _ in 0..self.random.u32(4..9) {
            let resized = ask.resized(&mut self.random);
            self.submit(resized, 1);
        }
    }

    fn step(&mut self, with_changes: bool) {
        match self.random.u8(..12) {
            0 if with_changes => self.switch_a_queue(),
            1 if with_changes => self.add_a_licence(),
            0..7 => self.pass_time(),
            7 => self.submit_similar_jobs(),
            _ => {
                let ask = Ask::random(&mut self.random, &self.plan);
                let tasks = self.random.u32(1..4);
                self.submit(ask, tasks);
            }
        }
    }

    fn held(&self) -> Vec<Held> {
        self.rig.runs.values().map(|run| Held::of(&self.plan, &self.asks[&run.attempt.job], &run.allocation)).collect()
    }

    /// Checks each task that has just started, and returns their jobs.
    fn check_starts(&mut self) -> Vec<JobId> {
        let started = std::mem::take(&mut self.rig.started);
        for run in &started {
            let held = Held::of(&self.plan, &self.asks[&run.attempt.job], &run.allocation);
            assert!(Checker::now(&self.plan, &[]).allows(&held), "misplaced: {held:?} in {:?}", self.plan);
            let shows_scope = match held.ask.memory_scope {
                Scope::Rank => held.ask.chunk > Some(1),
                _ => held.order.len() > 1,
            };
            if held.ask.memory > 0 && shows_scope {
                self.scopes_seen.insert(held.ask.memory_scope);
            }
            *self.waiting.get_mut(&run.attempt.job).unwrap() -= 1;
        }
        self.waiting.retain(|_, tasks| *tasks > 0);
        Checker::now(&self.plan, &self.held()).assert_not_overbooked();
        started.iter().map(|run| run.attempt.job).collect()
    }

    fn why(&mut self, job: JobId) -> Waiting {
        let query = DetailQuery { selection: Selection::job(job), reasons: true, ..DetailQuery::default() };
        let Ok(Reply::Detail(mut details)) = self.rig.ask("root", Request::Detail(query)) else { panic!("no details") };
        *details.jobs.remove(0).waiting.unwrap()
    }

    /// Returns how many jobs fit and are held back for a reservation.
    fn check_waiting(&mut self) -> usize {
        let mut held_back = 0;
        let now = Checker::now(&self.plan, &self.held());
        let idle = Checker::idle(&self.plan);
        for job in self.waiting.keys().copied().collect::<Vec<_>>() {
            let why = self.why(job).fit;
            let ask = &self.asks[&job];
            let context = || format!("job {job}: {ask:?}\n{why:?}\n{:?}\n{:?}", self.plan, self.held());
            assert_eq!(why.possible, self.possible.contains(&job), "{}", context());
            assert!(why.allocation.is_none(), "it says itself that it fits: {}", context());
            assert!(why.job_reason.is_some() || !why.funnel.is_empty(), "no reason: {}", context());
            let mut is_reserved = false;
            for stage in &why.funnel {
                if let HostReason::Reserved { holder: Holder::Job(holder), .. } = stage.host_reason {
                    assert!(self.waiting.contains_key(&holder) && holder != job, "{}", context());
                    is_reserved = true;
                } else {
                    assert!(
                        now.confirms(ask, stage) || idle.confirms(ask, stage),
                        "untrue: {stage:?} of {}",
                        context()
                    );
                }
            }
            if why.possible && now.fits(ask) {
                assert!(is_reserved, "it fits, and no policy holds it back: {}", context());
                held_back += 1;
            }
            assert!(
                why.remedy.as_ref().is_none_or(|remedy| now.fits(&ask.with_remedy(remedy))),
                "no remedy: {}",
                context()
            );
        }
        held_back
    }
}

fn check_every_step(seeds: std::ops::Range<u64>, adjust: impl Fn(&mut Plan)) -> usize {
    let mut held_back = 0;
    let mut scopes_seen = BTreeSet::new();
    for seed in seeds {
        println!("seed {seed}");
        let mut trial = Trial::new(seed, &adjust);
        for _ in 0..25 {
            trial.step(true);
            trial.check_starts();
            held_back += trial.check_waiting();
        }
        scopes_seen.extend(trial.scopes_seen);
    }
    assert_eq!(scopes_seen, BTreeSet::from(SCOPES));
    held_back
}

#[test]
fn without_reservations_whatever_fits_runs() {
    assert_eq!(check_every_step(0..40, |_| {}), 0);
}

#[test]
fn with_reservations_whatever_fits_runs_or_names_who_has_the_room() {
    assert!(check_every_step(120..160, |plan| (plan.easy, plan.max_reservation, plan.fair) = (true, 2, true)) > 0);
}

#[test]
fn backfill_never_delays_a_reservation() {
    let mut overtaken = 0;
    for seed in 200..260 {
        let mut trial = Trial::new(seed, |plan| plan.easy = true);
        let mut due: BTreeMap<JobId, Timestamp> = BTreeMap::new();
        for _ in 0..60 {
            trial.step(false);
            for job in trial.check_starts() {
                due.remove(&job);
                overtaken += due.keys().filter(|&&reserved| reserved < job).count();
            }
            assert!(due.values().all(|&time| trial.rig.now < time), "seed {seed}: {due:?} at {:?}", trial.rig.now);
            let first = trial.waiting.keys().copied().find(|job| trial.possible.contains(job));
            if let Some(job) = first {
                let why = trial.why(job);
                let forecast = why.forecast.filter(|_| why.reserved).expect("the first job has a reservation");
                assert!(
                    due.insert(job, forecast).is_none_or(|before| forecast <= before),
                    "seed {seed}: job {job} was put off"
                );
            }
        }
    }
    assert!(overtaken > 100, "only {overtaken} jobs were backfilled");
}

#[test]
fn a_naive_scheduler_reaches_the_same_decisions() {
    for seed in 300..360 {
        let mut trial = Trial::new(seed, |plan| plan.serial_only = true);
        for _ in 0..40 {
            trial.step(true);
            let started = trial.rig.started.clone();
            let is_old = |run: &&std::sync::Arc<model::job::Run>| !started.contains(run);
            let mut held: Vec<Held> = trial
                .rig
                .runs
                .values()
                .filter(is_old)
                .map(|run| Held::of(&trial.plan, &trial.asks[&run.attempt.job], &run.allocation))
                .collect();
            let mut expected = Vec::new();
            for (job, &tasks) in &trial.waiting {
                for _ in 0..tasks {
                    let Some(first) = Checker::now(&trial.plan, &held).first_fit(&trial.asks[job]) else { break };
                    expected.push((*job, trial.plan.places[first.master].name()));
                    held.push(first);
                }
            }
            let decided: Vec<_> =
                started.iter().map(|run| (run.attempt.job, run.allocation.master().clone())).collect();
            assert_eq!(decided, expected, "seed {seed}");
            trial.check_starts();
        }
    }
}

#[test]
fn splitting_tasks_over_more_arrays_never_lowers_the_slots_in_use() {
    for seed in 400..500 {
        let in_use = |arrays: u32| {
            let mut trial = Trial::new(seed, |plan| (plan.easy, plan.fair) = (seed % 2 == 0, true));
            let ask = Ask::random(&mut trial.random, &trial.plan);
            for _ in 0..arrays {
                trial.submit(ask.clone(), 24 / arrays);
            }
            trial.rig.runs.values().map(|run| run.allocation.slots()).sum::<u32>()
        };
        assert!([1, 2, 6, 24].map(in_use).is_sorted(), "seed {seed}");
    }
}

#[test]
fn a_job_in_chunks_is_told_of_a_reservation_that_leaves_room_for_only_some() {
    let mut trial = Trial::new(0, |plan| {
        for place in &mut plan.places {
            place.slots = if place.host == 0 { 4 } else { 0 };
        }
        plan.hosts[0].slots = 4;
        plan.slots_per_user = None;
        plan.slots_per_host = None;
        plan.easy = true;
    });
    // The first runs. The second has three of the four slots reserved, from the first one's end on.
    for (slots, seconds) in [(2, 100), (3, 100), (2, 900)] {
        trial.submit(Ask::chunks_of_one(slots, seconds), 1);
    }
    assert_eq!(trial.check_starts(), [JobId(1)]);
    assert_eq!(trial.check_waiting(), 1);
}
