//! Queues, the server and nodes.

use crate::Torque;

const DUMP: &str = "#
# Create queues and set their attributes.
#
#
# Create and define queue all-in
#
create queue all-in
set queue all-in queue_type = Route
set queue all-in route_destinations = short
set queue all-in route_destinations += long
set queue all-in enabled = True
set queue all-in started = True
#
# Create and define queue long
#
create queue long
set queue long queue_type = Execution
set queue long Priority = 10
set queue long max_user_queuable = 3
set queue long from_route_only = True
set queue long resources_max.mem = 2048mb
set queue long resources_max.walltime = 72:00:00
set queue long resources_default.nodes = 1:ppn=2
set queue long max_user_run = 1
set queue long enabled = True
set queue long started = True
#
# Create and define queue short
#
create queue short
set queue short queue_type = Execution
set queue short resources_max.walltime = 01:00:00
set queue short resources_default.walltime = 00:10:00
set queue short enabled = True
set queue short started = True
#
# Set server attributes.
#
set server scheduling = True
set server acl_hosts = old.example.org
set server operators = ops@old.example.org
set server operators += night@old.example.org
set server default_queue = all-in
set server log_events = 511
set server query_other_jobs = True
set server scheduler_iteration = 600
set server keep_completed = 600
set server next_job_number = 900
set server moab_array_compatible = True";

fn loaded() -> Torque {
    let pbs = Torque::up();
    pbs.0.write("dump", DUMP);
    pbs.ok("gridmill check dump && qmgr <dump");
    pbs
}

#[test]
fn a_dump_prints_back_and_outlives_an_export() {
    let pbs = loaded();
    pbs.ok("qmgr -c 'delete queue all.q' && gridmill config export kept && gridmill config apply kept");
    assert_eq!(pbs.ok("qmgr -c 'p s' | grep -v 'server managers'"), DUMP);
    assert!(
        pbs.ok("qmgr -c 'list queue short'").starts_with("Queue short\n\tqueue_type = Execution\n\ttotal_jobs = 0\n")
    );
    pbs.refuses("qmgr -c 'list queue nosuch'", 172, "qmgr obj=nosuch svr=default: Unknown queue");
    pbs.refuses("printf 'frob\\ncreate queue x\\n' | qmgr -a", 1, "(line 1)");
    pbs.refuses("qstat -Q x", 172, "Unknown queue");
}

#[test]
fn jobs_are_routed_given_defaults_and_held_to_limits() {
    let pbs = loaded();
    let submit = |options: &str| format!("echo 'sleep 600' | qsub {options}");
    assert_eq!(pbs.ok(&submit("")), "900.head");
    (0..3).for_each(|_| drop(pbs.ok(&submit("-l walltime=2:0:0"))));
    assert_eq!(["queue", "Resource_List.walltime"].map(|name| pbs.attribute("900", name)), ["short", "00:10:00"]);
    assert_eq!(["queue", "Resource_List.nodes"].map(|name| pbs.attribute("901", name)), ["long", "1:ppn=2"]);
    assert_eq!(pbs.states(""), "RRQQ");
    assert!(
        pbs.ok("showq").ends_with("Idle Jobs: 0   Blocked Jobs: 2") && pbs.ok("diagnose -q").contains("max_user_run")
    );
    pbs.refuses(&submit("-l walltime=2:0:0"), 200, "at most 3 jobs of one user");
    pbs.refuses(&submit("-l walltime=80:0:0"), 190, "at most walltime=72:00:00");
    pbs.refuses(&submit("-q long"), 159, "only from a routing queue");
    pbs.refuses("qalter -l mem=3gb 903", 190, "at most mem=2");
    pbs.refuses("qmove short 903", 190, "queue short");

    pbs.ok("qalter -l walltime=10 903 && qmove short 903");
    assert_eq!(pbs.states(""), "RRQQ", "the queues share the node's four processors");
    pbs.ok("qmgr -c 'set queue short started = false, enabled = false' && qdel 900");
    pbs.until("900", "C");
    pbs.refuses(&submit("-q short"), 175, "Queue is not enabled");
    assert_eq!(pbs.states("short"), "CQ");
    pbs.ok("qmgr -c 'set queue short started = true'");
    pbs.until("903", "R");
}

#[test]
fn with_no_default_queue_a_job_runs_in_any_that_admits_it() {
    let pbs = Torque::up();
    pbs.ok(
        "qmgr -c 's q all.q acl_users=nobody,acl_user_enable=true; c q any enabled=t,started=t,resources_max.nodect=1'",
    );
    pbs.ok("echo true | qsub -W block=true");
    assert_eq!(pbs.attribute("1", "queue"), "any");
    pbs.refuses("echo true | qsub -q all.q", 159, "does not admit the user");
    assert!(pbs.0.sh("qsub -q all.q -b y true").err.contains("does not admit the user"));
}

#[test]
fn nodes_have_properties_gpus_notes_and_states() {
    let pbs = Torque::up();
    pbs.refuses("echo true | qsub -l nodes=1:ib", 190, "property \"ib\"");
    pbs.ok("qmgr -c \"set node $NODE np=6,gpus=2,properties=ib,fast\" && pbsnodes -o -N 'ticket #12' $NODE && pbsnodes -A fan $NODE");
    assert_eq!(pbs.words("pbsnodes -l -n"), "head offline ticket #12 fan");
    pbs.ok("echo 'cat $PBS_GPUFILE; sleep 600' | qsub -l nodes=1:ppn=6:gpus=2:ib");
    assert!(pbs.attribute("1", "comment").contains("offline"));
    pbs.ok("pbsnodes -c -N '' $NODE");
    pbs.0.until("test -s STDIN.o1");
    assert_eq!(pbs.words("cat STDIN.o1; pbsnodes -l"), "head-gpu0 head-gpu1");
    let expected = "head\n     state = job-exclusive\n     power_state = Running\n     np = 6\n     properties = ib,fast\n     \
        ntype = cluster\n     jobs = 0-5/1.head\n     status = opsys=linux,";
    assert!(
        pbs.ok("pbsnodes :fast").starts_with(expected)
            && pbs.ok("pbsnodes -x").starts_with("<Data><Node><name>head</name>")
    );
    pbs.refuses("pbsnodes nosuch", 216, "Unknown node");
    pbs.refuses("pbsnodes -n", 1, "-l");
}
