//! What managers, operators and owners may do. Run with `cargo test --test torque -- --ignored`.

use super::Torque;

/// The command line as `nobody`, through copies of the binary that they can reach.
fn as_nobody(pbs: &Torque, command: &str) -> String {
    pbs.ok("test -e gm || { cp \"$(command -v gridmill)\" gm; \
        for name in qsub qalter qmgr qrls; do ln -sf \"$PWD/gm\" \"$(command -v $name)\"; done; }");
    format!("setpriv --reuid nobody --regid 65534 --clear-groups {command}")
}

#[test]
#[ignore = "needs root"]
fn a_manager_who_is_not_in_a_dump_loads_all_of_it() {
    let pbs = Torque::up();
    pbs.0.ok("qconf -am nobody");
    pbs.0.write("dump", "set server managers = root@old\nset server managers += ann@old\ncreate queue last\n");
    pbs.ok(&as_nobody(&pbs, "qmgr <dump"));
    assert_eq!(pbs.0.ok("qconf -sm | xargs; qconf -sql | xargs"), "ann nobody root\nall.q last");
}

#[test]
#[ignore = "needs root"]
fn an_operator_changes_priority_and_walltime_and_an_owner_only_lowers_them() {
    let pbs = Torque::up();
    pbs.ok("echo 'sleep 600' | qsub -v SECRET=1 -l walltime=10:00");
    pbs.ok(&format!("echo 'sleep 600' | {}", as_nobody(&pbs, "qsub -d . -S /bin/sh -l walltime=10:00")));
    pbs.refuses(&as_nobody(&pbs, "qalter -l walltime=20:00 2"), 159, "to give a running job more time");
    pbs.ok(&as_nobody(&pbs, "qalter -l walltime=9:00 2"));
    pbs.refuses(&as_nobody(&pbs, "qalter -p 5 1"), 159, "must be an operator");

    pbs.ok("qmgr -c 'set server operators += nobody@*'");
    pbs.ok(&as_nobody(&pbs, "qalter -p 5 -m e -l walltime=20:00 1"));
    assert_eq!(["Priority", "Resource_List.walltime"].map(|name| pbs.attribute("1", name)), ["5", "00:20:00"]);
    assert_eq!(pbs.attribute("2", "Resource_List.walltime"), "00:09:00");
}

#[test]
#[ignore = "needs root"]
fn the_accounting_has_a_chosen_group_only_if_the_owner_is_in_it() {
    let pbs = Torque::up();
    pbs.ok("echo true | setpriv --regid 65534 --clear-groups qsub -W group_list=root,block=true");
    pbs.refuses(&format!("echo true | {}", as_nobody(&pbs, "qsub -W group_list=root")), 168, "not in the group root");

    // Another client may claim what qsub refuses.
    pbs.ok(&format!("echo true | {}", as_nobody(&pbs, "qsub -h -d .")));
    let claim = |_: &mut _, payload: &mut model::job::Payload| {
        payload.command.group = Some("root".into());
        Ok::<_, client::Error>(())
    };
    pbs.0.client().alter(model::JobId(2), claim).unwrap();
    pbs.ok("qrls 2");
    let ends = || pbs.ok("grep -h ';E;' $PBS_HOME/server_priv/accounting/* | grep -o ' group=[^ ]*' || true");
    super::until("both ends are accounted", || ends().lines().count() == 2);
    assert_eq!(ends(), format!(" group=root\n group={}", pbs.ok("id -gn nobody")));
}

#[test]
#[ignore = "needs root"]
fn an_owner_cannot_release_dependencies_as_a_system_hold() {
    let pbs = Torque::up();
    pbs.ok(&format!("echo true | {}", as_nobody(&pbs, "qsub -d . -W depend=on:1")));
    pbs.refuses(&as_nobody(&pbs, "qrls -h s 1"), 159, "system hold");
    assert_eq!(pbs.states(""), "H");
}
