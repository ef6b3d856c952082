//! A reason gives the real obstacle, and a forecast the first time at which there is room.

use cluster::Input;
use gridmill_sim::rig::Rig;
use model::api::{DetailQuery, JobDetail, Reply, Request, Selection};
use model::config::{Kind, Object, Requestable};
use model::job::JobSpec;
use model::reason::HostReason;
use model::{JobId, Span, Timestamp};

use crate::{edit, job, put, rig, submit};

fn detail(rig: &mut Rig, id: JobId) -> JobDetail {
    let query = DetailQuery { selection: Selection::job(id), reasons: true, ..DetailQuery::default() };
    let Ok(Reply::Detail(mut details)) = rig.ask("alice", Request::Detail(query)) else { panic!("no details") };
    details.jobs.remove(0)
}

fn lasting(seconds: u32) -> JobSpec {
    let mut spec = job();
    spec.resources_mut().request("h_rt", seconds);
    spec
}

#[test]
fn an_unknown_host_is_not_explained_by_a_forced_resource() {
    let mut rig = rig(&["a"]);
    let mut complex = rig.cluster.config().complexes["gpu"].clone();
    complex.requestable = Requestable::Forced;
    put(&mut rig, Object::Complex(complex));
    edit(&mut rig, Kind::ExecHost, "a", "complex_values", "gpu=1");
    let mut spec = job();
    spec.resources_mut().request("hostname", "nowhere");
    let id = submit(&mut rig, spec);
    let funnel = detail(&mut rig, id).waiting.unwrap().fit.funnel;
    assert!(
        matches!(&funnel[..], [only] if matches!(&only.host_reason, HostReason::Mismatch { complex, .. } if complex == "hostname"))
    );
}

#[test]
fn a_job_that_would_run_into_a_closed_period_is_forecast_for_its_end() {
    let mut rig = rig(&["busy", "idle"]);
    let mut long = lasting(7 * 86_400);
    long.resources_mut().request("hostname", "busy");
    submit(&mut rig, long);
    edit(&mut rig, Kind::Calendar, "pause", "year", "1.1.1970=0:30-0:40=off");
    edit(&mut rig, Kind::Queue, "all.q", "calendar", "NONE,[idle=pause]");
    let id = submit(&mut rig, lasting(3600));
    assert_eq!(detail(&mut rig, id).waiting.unwrap().forecast, Some(Timestamp(0) + Span::from_seconds(40 * 60)));
}

#[test]
fn a_running_job_names_its_host_once_that_is_silent() {
    let mut rig = rig(&["a"]);
    let id = submit(&mut rig, job());
    assert!(detail(&mut rig, id).silent_hosts.is_empty());
    rig.cluster.handle(Input::HostLost("a".into()));
    assert_eq!(detail(&mut rig, id).silent_hosts, [("a".into(), Some(Timestamp(0)))]);
}
