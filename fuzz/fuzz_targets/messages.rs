//! The wire decoders. A request or a report that decodes is also served.
#![no_main]

use gridengine::options::Tool;
use gridmill_fuzz::*;
use model::api::*;
use model::config::{Config, Edit};
use model::exec::{Exit, Hello, Order, Report};
use model::job::HoldKinds;
use model::reservation::ReservationSpec;
use model::{JobId, Span};
use wire::decoders;
use wire::link::{Downstream, Upstream};

fn seeds() -> Vec<(u8, Vec<u8>)> {
    let mut rig = cluster();
    let run = rig.started[0].clone();
    let step = run.attempt.main_step();
    let selection = Selection::job(JobId(1));
    let reservation = ReservationSpec {
        resources: run.resources.clone(),
        start: NOW,
        end: NOW + Span(9_000_000),
        ..Default::default()
    };
    let tasks = JobRef { key: JobKey::Id(JobId(1)), tasks: Some(model::TaskRange { first: 1, last: 7, step: 3 }) };
    let some_tasks = Selection { jobs: vec![tasks], users: Vec::new() };
    let mut requests = vec![
        Request::Config,
        Request::Status(
            StatusQuery { users: vec!["*".into()], queues: true, hosts: true, ..Default::default() }.into(),
        ),
        Request::Detail(DetailQuery { selection, reasons: true, ..DetailQuery::default() }),
        Request::ControlJobs { selection: some_tasks.clone(), action: JobAction::Delete { force: false } },
        Request::ControlJobs { selection: some_tasks, action: JobAction::Hold(HoldKinds::USER) },
        Request::StartStep(StepOrder {
            job: JobId(1),
            task: Some(1),
            host: HOST.into(),
            payload: Default::default(),
            token: Some(1),
            repeated_since: Some(0),
        }),
        Request::Reserve { spec: reservation.into(), verify_only: false },
        Request::IdleSlots { host: HOST.into() },
        Request::Watch(vec![JobId(1)]),
    ];
    requests.extend(OPTIONS.iter().filter_map(|options| submission(parsed(Tool::Qsub, options.as_bytes())?)));
    requests.extend(PBS_SCRIPTS.iter().filter_map(|script| pbs_submission(script.as_bytes())));
    let config = Config::new_cell(HOST, "root");
    let edits = config
        .objects()
        .enumerate()
        .filter(|(at, it)| at % 16 == 0 || !matches!(it, model::config::Object::Complex(_)));
    requests.extend(edits.map(|(_, object)| Request::ChangeConfig {
        based_on: None,
        uids: Vec::new(),
        edits: vec![Edit::Put(object)],
    }));
    let replies: Vec<_> = requests.iter().filter_map(|request| rig.ask("root", request.clone()).ok()).collect();

    let (facts, load) = host();
    let exit = Exit::failed(step, NOW, NOW, model::accounting::Failure::Lost("gone".into()));
    let reports = [
        Report::Hello(Hello { facts, load: load.clone(), steps: vec![step], fresh: true }.into()),
        Report::Load(load),
        Report::Usage(vec![(step, model::accounting::Usage { cpu_us: 1 << 40, ..Default::default() })]),
        Report::Exited(exit.into()),
    ];
    let mut seeds = vec![(b'd', codec::encode(&Downstream::Order(Order::Forget(step))))];
    seeds.extend(requests.iter().map(|request| (b'q', codec::encode(request))));
    seeds.extend(replies.into_iter().map(|reply| (b'r', codec::encode(&Response::Reply(reply.into())))));
    seeds.extend(reports.map(|report| (b'u', codec::encode(&Upstream::Report(report)))));
    seeds.into_iter().map(|(selector, bytes)| (selector, bytes.unwrap())).collect()
}

libfuzzer_sys::fuzz_target!(init: sow(seeds()), |input: &[u8]| match input {
    [b'q', body @ ..] => {
if let Ok(item) = decoders::request(body) {
serve(item);
}
},
    [b'r', body @ ..] => drop(decoders::response(body)),
    [b'd', body @ ..] => drop(decoders::downstream(body)),
    [b'u', body @ ..] => {
        if let Ok(Upstream::Report(report)) = decoders::upstream(body) {
            with_cluster(|rig| rig.report(HOST, report));
        }
    }
    frame => drop(wire::frame::read_with(&mut &*frame, wire::frame::MAX_REQUEST_BYTES, decoders::request)),
});
