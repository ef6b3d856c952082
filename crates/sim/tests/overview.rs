//! The overview's counts and reasons, pages of jobs, and tokens, on virtual time.

use cluster::{ClientId, Effect, Input};
use gridmill_sim::replay::{Site, parallel};
use gridmill_sim::rig::{Rig, owner};
use model::api::*;
use model::exec::Order;
use model::job::{Condition, Dependency, HoldKinds, JobSpec, ResourceSpec};
use model::{JobId, NameValue, Span, TaskRange, Timestamp};

fn rig(site: &Site) -> Rig {
    site.rig(Timestamp::default())
}

fn job(resources: ResourceSpec) -> JobSpec {
    JobSpec { name: "work".into(), resources: resources.into(), ..JobSpec::default() }
}

fn overview(rig: &mut Rig) -> Overview {
    let Ok(Reply::Overview(overview)) = rig.ask("root", Request::Overview { trend: true }) else { panic!() };
    *overview
}

fn page(rig: &mut Rig, query: PageQuery) -> JobPage {
    let Ok(Reply::Page(page)) = rig.ask("root", Request::Page(Box::new(query))) else { panic!() };
    page
}

#[test]
fn the_running_tally_always_equals_a_recount() {
    let (mut rig, mut random) = (rig(&Site::pool(6)), fastrand::Rng::with_seed(10));
    let actions = [
        JobAction::Hold(HoldKinds::USER),
        JobAction::Release(HoldKinds::USER),
        JobAction::Delete { force: true },
        JobAction::Requeue { force: true },
        JobAction::Suspend,
    ];
    for newest in 1..=300 {
        let earlier = JobId(random.u64(newest.max(9) - 8..=newest));
        let condition = [Condition::Ended, Condition::Succeeded, Condition::TaskEnded][random.usize(..3)];
        let dependencies =
            Vec::from_iter(random.bool().then(|| Dependency { on: earlier.to_string().into(), condition, task: None }));
        let array = Some(TaskRange { first: 1, last: 4, step: 1 });
        let _ =
            rig.submit("root", JobSpec { array, dependencies: dependencies.into(), ..job(ResourceSpec::default()) });
        let tasks = random.bool().then(|| TaskRange::single(random.u32(1..=4)));
        let selection = Selection { jobs: vec![JobRef { key: JobKey::Id(earlier), tasks }], users: Vec::new() };
        let _ = rig.ask("root", Request::ControlJobs { selection, action: actions[random.usize(..actions.len())] });
        let ending: Vec<_> = rig.runs.keys().copied().take(random.usize(..5)).collect();
        for key in ending {
            rig.finish(key);
        }
        rig.run_until_idle();

        let (mut jobs, mut tasks) = (StateCounts::default(), StateCounts::default());
        for view in page(&mut rig, PageQuery { limit: usize::MAX, ..PageQuery::default() }).jobs {
            let mut own = StateCounts::of_runs(view.runs.iter().map(|run| &**run));
            for (group, state) in view.job.waiting_groups() {
                own[if state.is_held() { TaskState::Held } else { TaskState::Waiting }] += group.len();
            }
            (jobs, tasks) = (jobs.plus(own.at_most_one()), tasks.plus(own));
        }
        let told = overview(&mut rig);
        assert_eq!((told.jobs, told.tasks), (jobs, tasks), "after job {newest}");
    }
}

#[test]
fn every_idle_slot_has_the_reason_of_the_job_that_came_closest() {
    let mut site = Site::pool(8);
    site.config.exec_hosts.get_mut("pool").unwrap().complex_values = vec![NameValue::new("m_mem_free", "4G")];
    let mut rig = rig(&site);
    let mut idle_after = |slots: u32, requests: &[(&str, &str)]| {
        let hard = requests.iter().map(|&(name, value)| NameValue::new(name, value)).collect();
        rig.submit("root", job(ResourceSpec { hard, shape: parallel("smp", slots), ..ResourceSpec::default() }))
            .unwrap();
        let host = overview(&mut rig).hosts.remove(0);
        assert_eq!(host.used + host.idle.values().sum::<u64>(), host.slots);
        Vec::from_iter(host.idle)
    };
    assert_eq!(idle_after(1, &[("m_mem_free", "3G"), ("h_rt", "60")]), [(IdleReason::NoDemand, 7)]);
    assert_eq!(idle_after(1, &[("m_mem_free", "9G")]), [(IdleReason::Unsuited, 7)]);
    assert_eq!(idle_after(8, &[]), [(IdleReason::Gathering, 7)]);
    assert_eq!(idle_after(1, &[("h_rt", "3600")]), [(IdleReason::Reserved, 7)]);
    rig.ask("root", Request::ControlQueues { queues: vec!["*".into()], action: QueueAction::Disable }).unwrap();
    assert_eq!(Vec::from_iter(overview(&mut rig).hosts.remove(0).idle), [(IdleReason::Closed, 7)]);
}

#[test]
fn a_long_queue_is_searched_in_bounded_steps_and_each_job_knows_its_place() {
    let mut rig = rig(&Site::pool(1));
    rig.submit("root", JobSpec { name: "needle".into(), ..job(ResourceSpec::default()) }).unwrap();
    let submission = Submission { spec: job(ResourceSpec::default()), ..Submission::default() };
    for _ in 0..10_000 {
        rig.send(owner("root"), Request::Submit(Box::new(submission.clone())));
    }
    rig.run_until_idle();
    let query = PageQuery { text: Some("EEDL".into()), limit: 50, ..PageQuery::default() };
    let first = page(&mut rig, query.clone());
    assert!(first.jobs.is_empty() && first.next.is_some());
    let second = page(&mut rig, PageQuery { before: first.next, ..query });
    assert_eq!((second.jobs[0].job.id, second.next), (JobId(1), None));

    for job in [2, 258, 259, 5001, 5002, 10_001] {
        let query = DetailQuery { selection: Selection::job(JobId(job)), reasons: true, ..DetailQuery::default() };
        let Ok(Reply::Detail(details)) = rig.ask("root", Request::Detail(query)) else { panic!() };
        assert_eq!(details.jobs[0].waiting.as_ref().unwrap().ahead, job - 2);
    }
}

#[test]
fn a_link_lasts_ten_minutes_and_its_session_twelve_hours() {
    let mut rig = rig(&Site::pool(1));
    let hash = |digit: &str| TokenHash(digit.repeat(TokenHash::DIGITS).into());
    let mut is_granted_at = |seconds: i64, access: Access| {
        rig.set_time(Timestamp::from_seconds(seconds));
        rig.ask("root", Request::Access(access)).is_ok()
    };
    let link = |digit, seconds| Access::Grant {
        hash: hash(digit),
        purpose: Purpose::SignIn,
        label: "".into(),
        life: Span::from_seconds(seconds),
    };
    assert!(is_granted_at(0, link("a", 600)) && is_granted_at(0, link("b", 600)));
    assert!(!is_granted_at(0, link("c", 601)) && !is_granted_at(0, link("a", 600)));
    assert!(is_granted_at(599, Access::Trade { sign_in: hash("a"), session: hash("1") }));
    assert!(!is_granted_at(600, Access::Trade { sign_in: hash("b"), session: hash("2") }));
    assert!(is_granted_at(12 * 3600, Access::Present(hash("1"))));
    assert!(!is_granted_at(13 * 3600, Access::Present(hash("1"))));
}

#[test]
fn a_host_that_is_revoked_takes_its_tokens_with_it() {
    let (mut rig, hash) = (rig(&Site::pool(1)), TokenHash("a".repeat(TokenHash::DIGITS).into()));
    let grant =
        Access::Grant { hash: hash.clone(), purpose: Purpose::Api, label: "".into(), life: Span::from_seconds(60) };
    let caller = Caller { owner: owner("root"), host: "pool".into() }.into();
    rig.cluster.handle(Input::Request { client: ClientId(1), caller, request: Request::Access(grant) });
    rig.run_until_idle();
    assert!(rig.ask("root", Request::Access(Access::Present(hash.clone()))).is_ok());
    rig.ask("root", Request::Administer(Administration::Revoke("pool".into()))).unwrap();
    assert!(rig.ask("root", Request::Access(Access::Present(hash))).is_err());
}

#[test]
fn a_question_that_a_host_leaves_open_is_answered_all_the_same() {
    let mut rig = rig(&Site::pool(1));
    rig.submit("root", job(ResourceSpec::default())).unwrap();
    rig.send(owner("root"), Request::Series(rig.started[0].attempt));
    assert!(matches!(rig.run_until_idle().effects[..], [Effect::Order(_, Order::Ask { .. })]));
    rig.set_time(Timestamp::from_seconds(10));
    let effects = rig.run_until_idle().effects;
    let [Effect::Respond(_, Response::Reply(reply))] = &effects[..] else { panic!("{effects:?}") };
    assert!(matches!(&**reply, Reply::Answer(Answer::Failed(why)) if why == "pool did not answer within 10 s"));
}
