//! A fault is blamed on what caused it.

use cluster::{Batch, Effect, Input};
use gridmill_sim::rig::Rig;
use model::TaskRange;
use model::accounting::{ExitStatus, Failure, HookKind};
use model::change::Change;
use model::job::JobSpec;

use crate::{host_of, hosts_in_error, is_in_error, job, rig, set_global, submit, wait};

fn procedure(which: HookKind, code: i32) -> Failure {
    Failure::Hook { which, status: ExitStatus::Code(code) }
}

fn mails_to_administrators(batch: &Batch) -> usize {
    let is_one =
        |effect: &&Effect| matches!(effect, Effect::Mail(mail) if mail.administrators == ["admin@example.org"]);
    batch.effects.iter().filter(is_one).count()
}

/// Ends each task that starts in the next 30 s. Returns how many failed.
fn run_while_bad_host_lacks_user(rig: &mut Rig) -> u32 {
    let mut failures = 0;
    for _ in 0..30 {
        for (key, run) in rig.runs.clone() {
            if run.allocation.master().host == "bad" {
                failures += 1;
                rig.fail(key, Failure::User("alice is unknown".into()));
            } else {
                rig.finish(key);
            }
        }
        wait(rig, 1);
    }
    failures
}

#[test]
fn a_host_that_does_not_know_a_user_costs_an_array_one_attempt() {
    let mut rig = rig(&["bad", "good"]);
    let id = submit(&mut rig, JobSpec { array: Some(TaskRange { first: 1, last: 20, step: 1 }), ..job() });
    assert_eq!(run_while_bad_host_lacks_user(&mut rig), 1);
    assert!(rig.cluster.job(id).is_none());
}

#[test]
fn a_job_that_fails_alike_on_two_hosts_goes_into_error_and_closes_neither() {
    for failure in [Failure::Directory("no such directory".into()), procedure(HookKind::PeStart, 127)] {
        let mut rig = rig(&["a", "b", "c"]);
        set_global(&mut rig, "administrator_mail", "admin@example.org");
        let id = submit(&mut rig, job());
        let first = host_of(&rig, id);
        rig.fail((id, 1), failure.clone());
        assert_eq!(mails_to_administrators(&rig.run_until_idle()), 0);
        assert!(host_of(&rig, id).is_some() && host_of(&rig, id) != first);
        rig.fail((id, 1), failure);
        assert_eq!(mails_to_administrators(&rig.run_until_idle()), 1);
        assert!(is_in_error(&rig, id));
        assert!(hosts_in_error(&mut rig).is_empty());
    }
}

#[test]
fn a_job_with_nowhere_else_to_go_or_with_status_100_goes_into_error_at_once() {
    let mut rig = rig(&["a", "b"]);
    let mut pinned = job();
    pinned.resources_mut().request("hostname", "a");
    let pinned = submit(&mut rig, pinned);
    let free = submit(&mut rig, job());
    rig.fail((pinned, 1), Failure::File("no such file".into()));
    rig.fail((free, 1), procedure(HookKind::Prolog, 100));
    rig.run_until_idle();
    assert!(is_in_error(&rig, pinned) && is_in_error(&rig, free));
}

#[test]
fn an_avoided_host_is_tried_again_after_five_minutes() {
    let mut rig = rig(&["a", "b"]);
    submit(&mut rig, job());
    let id = submit(&mut rig, job());
    let bad = host_of(&rig, id);
    rig.fail((id, 1), Failure::User("alice is unknown".into()));
    wait(&mut rig, 299);
    assert_eq!(host_of(&rig, id), None);
    wait(&mut rig, 1);
    assert_eq!(host_of(&rig, id), bad);
}

#[test]
fn a_queue_in_error_is_tried_again_after_10_to_60_seconds_and_is_reported_once() {
    let mut rig = rig(&["a"]);
    set_global(&mut rig, "administrator_mail", "admin@example.org");
    let id = submit(&mut rig, job());
    let mut mails = 0;
    for pause in [10, 20, 40, 60, 60] {
        rig.fail((id, 1), procedure(HookKind::Prolog, 1));
        mails += mails_to_administrators(&wait(&mut rig, pause - 1));
        assert_eq!(hosts_in_error(&mut rig), ["a"]);
        wait(&mut rig, 2);
        assert!(host_of(&rig, id).is_some(), "after {pause} s");
    }
    assert_eq!(mails, 1);
    rig.finish((id, 1));
    assert!(hosts_in_error(&mut rig).is_empty());
}

#[test]
fn a_prolog_that_fails_for_one_job_alone_does_not_keep_the_queue_closed() {
    let mut rig = rig(&["a"]);
    let bad = submit(&mut rig, job());
    let good = submit(&mut rig, job());
    rig.fail((bad, 1), procedure(HookKind::Prolog, 1));
    wait(&mut rig, 12);
    assert!(host_of(&rig, good).is_some());
    rig.finish((good, 1));
    rig.run_until_idle();
    rig.fail((bad, 1), procedure(HookKind::Prolog, 1));
    assert!(hosts_in_error(&mut rig).is_empty());
    assert!(is_in_error(&rig, bad));
}

#[test]
fn a_failed_clean_up_keeps_the_result_unless_it_asks_otherwise() {
    // The failure, whether the job is over, and whether the queue is in error.
    for (failure, is_over, blames_queue) in [
        (procedure(HookKind::Epilog, 1), true, true),
        (Failure::HookError { which: HookKind::Epilog, why: "timed out".into() }, true, true),
        (procedure(HookKind::PeStop, 1), true, false),
        (procedure(HookKind::Epilog, 99), false, false),
        (procedure(HookKind::Epilog, 100), false, false),
    ] {
        let mut rig = rig(&["a"]);
        let id = submit(&mut rig, JobSpec { rerun: Some(true), ..job() });
        rig.finish_with((id, 1), |exit| exit.cleanup_failure = Some(failure.clone()));
        let succeeded = |change: &Change| matches!(change, Change::Account(record) if record.succeeded());
        assert_eq!(rig.run_until_idle().changes.iter().any(succeeded), is_over, "{failure}");
        assert_eq!(rig.cluster.job(id).is_none(), is_over, "{failure}");
        assert_eq!(hosts_in_error(&mut rig).len(), usize::from(blames_queue), "{failure}");
    }
}

#[test]
fn a_task_that_keeps_being_lost_goes_into_error() {
    let mut rig = rig(&["a"]);
    let id = submit(&mut rig, JobSpec { rerun: Some(true), ..job() });
    for _ in 0..5 {
        assert!(!is_in_error(&rig, id));
        rig.fail((id, 1), Failure::Lost("its shepherd died".into()));
        wait(&mut rig, 1);
    }
    assert!(rig.cluster.job(id).unwrap().errors[&1].starts_with("5 of its attempts have been lost"));
}

#[test]
fn a_host_that_does_not_know_a_user_costs_all_their_jobs_one_attempt() {
    let mut rig = rig(&["bad", "good"]);
    let jobs: Vec<_> = (0..20).map(|_| submit(&mut rig, job())).collect();
    assert_eq!(run_while_bad_host_lacks_user(&mut rig), 1);
    assert!(jobs.iter().all(|&id| rig.cluster.job(id).is_none()));

    // A job that can run nowhere else still goes there, and is told where it is unknown.
    let mut pinned = job();
    pinned.resources_mut().request("hostname", "bad");
    let pinned = submit(&mut rig, pinned);
    rig.fail((pinned, 1), Failure::User("alice is unknown".into()));
    rig.run_until_idle();
    assert!(rig.cluster.job(pinned).unwrap().errors[&1].ends_with("(on bad)"));
}

#[test]
fn a_job_waits_once_for_another_host_that_has_only_just_gone() {
    for (silent_for, waits) in [(1, true), (301, false)] {
        let mut rig = rig(&["a", "b"]);
        rig.cluster.handle(Input::HostLost("b".into()));
        wait(&mut rig, silent_for);
        let id = submit(&mut rig, job());
        rig.fail((id, 1), Failure::Directory("no such directory".into()));
        rig.run_until_idle();
        assert_eq!(is_in_error(&rig, id), !waits);
        if waits {
            wait(&mut rig, 300);
            rig.fail((id, 1), Failure::Directory("no such directory".into()));
            rig.run_until_idle();
            assert!(is_in_error(&rig, id));
        }
    }
}

#[test]
fn an_epilog_that_fails_for_one_array_alone_closes_the_queue_once() {
    let mut rig = rig(&["a"]);
    let bad = submit(&mut rig, JobSpec { array: Some(TaskRange { first: 1, last: 5, step: 1 }), ..job() });
    let good = submit(&mut rig, job());
    let mut closures = 0;
    while let Some(&key) = rig.runs.keys().next() {
        let cleanup_failure = (key.0 != good).then(|| procedure(HookKind::Epilog, 1));
        rig.finish_with(key, |exit| exit.cleanup_failure = cleanup_failure);
        closures += hosts_in_error(&mut rig).len();
        wait(&mut rig, 12);
    }
    assert_eq!(closures, 1);
    assert!(rig.cluster.job(bad).is_none());
}
