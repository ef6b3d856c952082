//! Hosts by their names: domains, namesakes, removal, and joining again.

use cluster::Effect;
use gridmill_sim::rig::{Rig, owner};
use model::Timestamp;
use model::api::{Administration, Refusal, Request, Submission};
use model::config::{Edit, Kind, ObjectKey};
use model::credential::{Role, SHARED};

use crate::{connect, edit, host_of, job, rig, submit};

fn administer(rig: &mut Rig, order: Administration) -> Result<(), Refusal> {
    rig.ask("root", Request::Administer(order)).map(drop)
}

fn invite(rig: &mut Rig, host: &str, serial: u64) -> Result<(), Refusal> {
    administer(
        rig,
        Administration::Invite { host: host.into(), serial, role: Role::Execution, until: Timestamp(i64::MAX) },
    )
}

fn name(rig: &mut Rig, host: &str, hostname: &str) -> Result<(), String> {
    rig.cluster.name_host(&host.into(), SHARED, &hostname.into())
}

#[test]
fn a_job_goes_by_the_domain_and_finds_what_hostname_prints() {
    let mut rig = rig(&["bare", "c1", "g1"]);
    name(&mut rig, "c1", "c1.cpu.example.org").unwrap();
    name(&mut rig, "g1", "G1.gpu.example.org").unwrap();
    let mut spec = job();
    spec.resources_mut().request("hostname", "*.gpu.example.org");
    rig.send(owner("alice"), Request::Submit(Box::new(Submission { spec: spec.clone(), ..Submission::default() })));
    let started = |effect: &Effect| matches!(effect, Effect::Start(host, launch) if launch.hostname(host) == "G1.gpu.example.org");
    assert!(rig.run_until_idle().effects.iter().any(started));
    let second = submit(&mut rig, spec);
    assert_eq!(host_of(&rig, second), None);
}

#[test]
fn a_namesake_neither_takes_a_hosts_place_nor_stands_for_it() {
    let mut rig = rig(&["n7"]);
    name(&mut rig, "n7", "n7.a.example.org").unwrap();
    let other = "n7.b.example.org";
    assert!(name(&mut rig, "n7", other).unwrap_err().contains("is not n7.a.example.org"));
    assert!(invite(&mut rig, other, 5).is_err());
    assert!(administer(&mut rig, Administration::Revoke(other.into())).is_err());
    assert!(rig.ask("root", Request::Retire { host: other.into(), force: true }).is_err());
    invite(&mut rig, "n7", 5).unwrap();
    assert!(rig.cluster.join(&"n7".into(), other, 5, 6).is_err());
    assert!(rig.cluster.admits("n7", SHARED).is_ok());

    administer(&mut rig, Administration::Revoke("n7".into())).unwrap();
    invite(&mut rig, other, 7).unwrap();
}

#[test]
fn a_host_that_is_invited_again_keeps_its_certificate_until_it_joins() {
    let mut rig = rig(&[]);
    invite(&mut rig, "n7", 1).unwrap();
    rig.cluster.join(&"n7".into(), "n7", 1, 2).unwrap();
    invite(&mut rig, "n7", 3).unwrap();
    assert!(rig.cluster.admits("n7", 2).is_ok() && rig.cluster.admits("n7", 3).is_err());
    rig.cluster.join(&"n7".into(), "n7", 3, 4).unwrap();
    assert!(rig.cluster.admits("n7", 2).is_err() && rig.cluster.admits("n7", 4).is_ok());
}

#[test]
fn a_removed_host_stays_out_until_it_is_readmitted() {
    let mut rig = rig(&["a"]);
    edit(&mut rig, Kind::HostGroup, "@allhosts", "hostlist", "NONE");
    let edits = vec![Edit::Remove(ObjectKey::new(Kind::ExecHost, "a"))];
    rig.ask("root", Request::ChangeConfig { based_on: None, uids: Vec::new(), edits }).unwrap();
    connect(&mut rig, "a");
    let id = submit(&mut rig, job());
    assert!(!rig.cluster.config().has(Kind::ExecHost, "a"));

    administer(&mut rig, Administration::Readmit("a".into())).unwrap();
    connect(&mut rig, "a");
    rig.run_until_idle();
    assert_eq!(host_of(&rig, id).unwrap(), "a");
}
