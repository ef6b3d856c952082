//! Queues, the server and nodes.

use super::Torque;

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
    for _ in 0..3 {
        pbs.ok(&submit("-l walltime=2:0:0"));
    }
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

/// With `all.q` gone, and queues `a` and `b` in its place.
fn two_queues(settings: &str) -> Torque {
    let pbs = Torque::up();
    pbs.ok(&format!("qmgr -c \"s n $NODE np=4; d q all.q; c q a,b enabled=t,started=t; {settings}\""));
    pbs
}

#[test]
fn nodes_as_a_default_or_a_bound_count_in_full() {
    let pbs = two_queues("s q a resources_default.nodes=1:ppn=2:gpus=1:ib; s q b resources_max.nodes=2:ppn=2");
    pbs.ok("gridmill config export kept && gridmill config apply kept; echo 'cat $PBS_GPUFILE' | qsub -q a");
    assert_eq!([pbs.attribute("1", "Resource_List.nodes"), pbs.states("")], ["1:ppn=2:gpus=1:ib", "Q"]);
    pbs.ok("qmgr -c \"s n $NODE gpus=1,properties=ib\"");
    assert_eq!([pbs.exit_status("1"), pbs.0.read("STDIN.o1").replace(&pbs.0.host, "")], ["0", "-gpu0\n"]);
    pbs.ok("echo true | qsub -q b -l nodes=1:ppn=2");
    pbs.refuses("echo true | qsub -q b -l nodes=1:ppn=3", 190, "at most ppn=2");
    pbs.refuses("echo true | qsub -q b -l procs=5", 190, "at most procct=4");
    pbs.refuses("echo true | qsub -q b -l nodes=3", 190, "at most nodect=2");
}

#[test]
fn a_note_stays_one_value_in_listings_and_dumps() {
    let pbs = Torque::up();
    for note in ["fan\ncreate queue stray #", "\"a\"'; create queue stray; '", "ends-with\\"] {
        pbs.0.write("note", note);
        assert_eq!(pbs.ok("pbsnodes -o -N \"$(cat note)\" $NODE && pbsnodes -l -n | wc -l"), "1", "{note}");
        pbs.ok("{ qmgr -c 'print node' | grep -v '^create node'; echo 'list server'; } >dump");
        assert!(pbs.ok("qmgr <dump").starts_with("Server head"), "{note}");
        pbs.refuses("qstat -Q stray", 172, "Unknown queue");
    }
}

#[test]
fn a_job_knows_where_it_came_from() {
    let pbs = loaded();
    pbs.0.write("job", "echo $PBS_O_QUEUE $PBS_QUEUE $PBS_O_HOST $PE ${PBS_NODEFILE##*/} ${PBS_GPUFILE##*/}\n");
    let routed = pbs.sh("qsub -W block=true -v PE=x,TMPDIR=/scratch -o $NODE:routed job");
    assert!(routed.status == 0 && routed.err.contains("-v TMPDIR has no effect"), "{routed:?}");
    pbs.ok("qsub -W block=true -q short -t 3 -o localhost:named -e a:b job");
    assert_eq!(pbs.ok("cat routed"), "all-in short head x 900.head 900.headgpu");
    assert_eq!(pbs.ok("cat named-3 a:b-3"), "short short head 901[3].head 901[3].headgpu");
    pbs.ok("qmgr -c 'unset server default_queue'; qsub -h job");
    for (job, queue) in [("900", "all-in"), ("901[]", "short"), ("902", "all.q")] {
        assert!(pbs.attribute(job, "Variable_List").starts_with(&format!("PBS_O_QUEUE={queue},")), "{job}");
    }
}

#[test]
fn counts_are_added_to_those_that_a_node_shows() {
    let pbs = Torque::up();
    let counts = || pbs.words("pbsnodes | grep -E '^ +(np|gpus) = '");
    pbs.0.offer("gpu=2(a b)");
    pbs.ok("qmgr -c \"set node $NODE np += 2, gpus += 1\"");
    assert_eq!(counts(), "np = 6 gpus = 3");
    pbs.ok("qmgr -c \"set node $NODE np -= 1\"");
    assert_eq!(counts(), "np = 5 gpus = 3");
    pbs.ok("echo 'wc -l <$PBS_GPUFILE' | qsub -W block=true -l gres=gpu:2 -l nodes=1:ppn=2");
    assert_eq!(pbs.words("cat STDIN.o1"), "2");
}

#[test]
fn queues_and_the_server_are_listed_in_full_and_commands_checked_or_echoed() {
    let pbs = Torque::up();
    assert_eq!(pbs.ok("qmgr -n -e -c 'create queue x'"), "create queue x");
    pbs.refuses("qstat -Q x", 172, "Unknown queue");
    pbs.refuses("qmgr -n -c frob", 1, "Syntax error");
    pbs.ok("echo 'sleep 600' | qsub; echo true | qsub -h");
    for (options, title) in [("-Q -f -1", "Queue: all.q\n"), ("-B -f -1", "Server: head\n")] {
        let text = pbs.ok(&format!("qstat {options}"));
        assert!(text.starts_with(title) && text.contains("Queued:0 Held:1 Waiting:0 Running:1 "), "{text}");
    }
    assert_eq!(pbs.ok("qstat -i | grep -o '^[0-9]*\\.'"), "2.");
}
