//! The stated limits: what is just within one is taken, and what is past it is refused by name.

mod common;

use common::Cluster;

#[test]
fn a_script_or_an_option_file_is_read_only_as_far_as_the_limit() {
    let cluster = Cluster::up();
    for endless in ["yes | qsub", "qsub /dev/zero", "qsub -@ /dev/zero -b y true"] {
        cluster.assert_refused(endless, "limit of 32 MiB");
    }
}

#[test]
fn an_environment_is_refused_only_if_no_program_could_be_given_it() {
    let cluster = Cluster::up();
    let submit = |count: usize, bytes: usize| {
        let variable = |number| format!("-v V{number:02}={}\n", "x".repeat(bytes - "V00=\0".len()));
        cluster.write("options", (0..count).map(variable).collect::<String>());
        "qsub -sync y -cwd -@ options -b y true"
    };
    cluster.ok(submit(8, 128 << 10));
    cluster.assert_refused(submit(1, (128 << 10) + 1), "limit of 128 KiB");
    cluster.assert_refused(submit(49, 128 << 10), "limit of 6 MiB");
}

#[test]
fn arrays_expressions_and_host_groups_have_limits() {
    let cluster = Cluster::up();
    cluster.ok("qsub -h -t 1-10000000 -b y true");
    cluster.assert_refused("qsub -h -t 1-2147483647 -b y true", "max_aj_tasks allows 10000000");

    let nested =
        |option: &str, depth| format!("qsub -h {option}'{}*{}' -b y true", "(".repeat(depth), ")".repeat(depth));
    for option in ["-l arch=", "-q ", "-q all.q@"] {
        cluster.ok(&nested(option, 64));
        cluster.assert_refused(&nested(option, 65), "limit of 64");
    }

    let group = |depth: u32| {
        let member = if depth == 1 { "NONE".into() } else { format!("@g{}", depth - 1) };
        format!("printf 'group_name @g{depth}\\nhostlist {member}\\n' >group && qconf -Ahgrp group")
    };
    cluster.ok(&(1..=32).map(group).collect::<Vec<_>>().join(" && "));
    cluster.assert_refused(&group(33), "limit of 32");
}

#[test]
fn recipients_are_few_and_are_neither_files_nor_commands() {
    let cluster = Cluster::up();
    cluster.ok("qsub -h -M '$USER@mail,first.last+tag@example.org' -b y true");
    for odd in ["./../etc/nologin", ".profile", "a/b", "+folder", "|tee"] {
        cluster.assert_refused(&format!("qsub -h -M '{odd}' -b y true"), "is no mail address");
    }
    cluster.assert_refused("qsub -h -M $(seq -s, -f u%g 101) -b y true", "limit of 100");
}

#[test]
fn an_empty_list_of_users_does_not_clear_the_usage_of_all() {
    Cluster::up().assert_refused("qconf -clearusage ''", "-clearusage");
}
