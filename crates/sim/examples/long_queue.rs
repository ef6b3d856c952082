//! How long the dashboard's requests hold the cluster's thread, with a million jobs waiting.

use std::time::Instant;

use gridmill_sim::replay::Site;
use gridmill_sim::rig::owner;
use model::api::{DetailQuery, PageQuery, Request, Selection, Submission, TaskState};
use model::job::JobSpec;
use model::{JobId, Timestamp};

const JOBS: u64 = 1_000_000;

fn main() {
    let mut rig = Site::pool(64).rig(Timestamp::default());
    for number in 1..=JOBS {
        let spec = JobSpec { name: format!("sample-{number}").into(), ..JobSpec::default() };
        rig.send(owner("root"), Request::Submit(Box::new(Submission { spec, ..Submission::default() })));
        if number % 1000 == 0 {
            rig.run_until_idle();
        }
    }
    let page = |query| Request::Page(Box::new(PageQuery { limit: 50, ..query }));
    let why = |job| {
        Request::Detail(DetailQuery { selection: Selection::job(JobId(job)), reasons: true, ..DetailQuery::default() })
    };
    let requests = [
        ("the overview", Request::Overview { trend: true }),
        ("the first page", page(PageQuery::default())),
        ("a page in the middle", page(PageQuery { before: Some(JobId(JOBS / 2)), ..PageQuery::default() })),
        ("the running jobs", page(PageQuery { state: Some(TaskState::Starting), ..PageQuery::default() })),
        ("one step of a search", page(PageQuery { text: Some("missing".into()), ..PageQuery::default() })),
        ("a page with priorities", page(PageQuery { priorities: true, ..PageQuery::default() })),
        ("why the last job waits", why(JOBS)),
        ("why the middle one does", why(JOBS / 2)),
    ];
    for (name, request) in requests {
        let time = |_| {
            let began = Instant::now();
            assert!(rig.ask("root", request.clone()).is_ok());
            began.elapsed()
        };
        let mut times: Vec<_> = (0..5).map(time).collect();
        times.sort();
        println!("{name:<24}{:>10.3} ms", times[2].as_secs_f64() * 1e3);
    }
}
