//! Hosts that are out of reach, and a master that stands still.

use cluster::Input;
use model::Span;
use model::exec::Report;
use model::job::JobSpec;

use crate::{host_of, job, rig, set_global, submit, wait};

#[test]
fn only_a_rerunnable_job_that_was_never_taken_leaves_a_hung_host() {
    for (rerun, is_taken, moves) in [(true, false, true), (true, true, false), (false, false, false)] {
        let mut rig = rig(&["a", "b"]);
        let id = submit(&mut rig, JobSpec { rerun: Some(rerun), ..job() });
        let host = host_of(&rig, id).unwrap();
        if is_taken {
            rig.report(&host, Report::Started(rig.runs[&(id, 1)].attempt.main_step()));
        }
        rig.cluster.handle(Input::HostLost(host.clone()));
        wait(&mut rig, 299);
        assert_eq!(host_of(&rig, id).unwrap(), host);
        wait(&mut rig, 1);
        assert_eq!(host_of(&rig, id).unwrap() != host, moves);
    }
}

#[test]
fn the_masters_own_absence_is_not_its_hosts_silence() {
    let mut rig = rig(&["a"]);
    set_global(&mut rig, "reschedule_unknown", "100");
    let id = submit(&mut rig, JobSpec { rerun: Some(true), ..job() });
    rig.report("a", Report::Started(rig.runs[&(id, 1)].attempt.main_step()));
    rig.cluster.handle(Input::HostLost("a".into()));
    let pause = Span::from_seconds(3600);
    rig.cluster.was_absent(pause);
    rig.set_time(rig.now + pause);
    wait(&mut rig, 399);
    assert!(host_of(&rig, id).is_some());
    wait(&mut rig, 1);
    assert!(host_of(&rig, id).is_none());
}
