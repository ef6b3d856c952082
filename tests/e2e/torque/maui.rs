//! Maui's commands.

use super::Torque;

/// Three of four processors run for two hours, the next job wants all four, and one more is held.
fn busy() -> Torque {
    let pbs = Torque::up();
    for options in ["-l nodes=1:ppn=3,walltime=2:0:0", "-l nodes=1:ppn=4,walltime=1:0:0:0", "-h -l walltime=10:00"] {
        pbs.ok(&format!("echo 'sleep 600' | qsub {options}"));
    }
    pbs
}

#[track_caller]
fn shows(pbs: &Torque, command: &str, parts: &[&str]) {
    // The clock runs while the test does, so less than two hours may be left.
    let text = pbs.ok(command).replace("2:00:00 ", "1:5").replace("2:00:00\n", "1:5");
    for part in parts {
        assert!(text.contains(part), "{command} lacks {part:?}:\n{text}");
    }
}

#[test]
fn the_reports_agree_with_the_scheduler() {
    let pbs = busy();
    let counts = "     1 Active Job        3 of    4 Processors Active (75.00%)\n";
    shows(
        &pbs,
        "showq",
        &[counts, "Running     3     1:5", "Idle     4  1:00:00:00", "Hold     1    00:10:00", "\n1 Idle Job \n"],
    );
    shows(&pbs, "showq -r", &["                 1  R DEF ", "  1 Jobs       3 of     4 Processors"]);
    shows(&pbs, "showq -i", &["                 2*", "Jobs: 1  Total Backlog:  96.00 ProcHours  (24.00 Hours)"]);
    shows(&pbs, "showq -b", &["user hold"]);
    shows(&pbs, "checkjob 1", &["State: Running", "Allocated Nodes:\n[head:3]"]);
    shows(
        &pbs,
        "checkjob -v 2",
        &["Reservation '2' (1:5", "(insufficient idle procs available: 1 < 4)", "rejected : CPU"],
    );
    shows(&pbs, "checknode $NODE", &["State:   Running", "Classes:    [all.q 1:4]", "Job '1'(x3)", "JobList:  1"]);
    shows(&pbs, "showstart 2", &["job 2 requires 4 procs for 1:00:00:00\nEarliest start in          1:5"]);
    shows(&pbs, "showbf", &["  1 proc available for       1:5"]);
    shows(&pbs, "showbf -d 3:00:00", &["no procs available"]);
    let listed = |filter| pbs.ok(&format!("showbf -S {filter}")).contains("head     1");
    assert_eq!(
        ["", "-d 1:00:00", "-d 3:00:00", "-r 2", "-n 2", "-f ib"].map(listed),
        [true, true, false, false, false, false]
    );
    shows(
        &pbs,
        "showres",
        &["1                    Job R ", "2                    Job I     1:5", "2 reservations located"],
    );
    shows(
        &pbs,
        "diagnose -t",
        &["DEFAULT               4          4 100.00%          3  75.00%          3  75.00%", "[all.q 1:4]"],
    );
    shows(&pbs, "diagnose -p", &["Job                    PRIORITY*   Cred( User)", "\n2   "]);
    shows(&pbs, "diagnose -f user", &["FS Policy: DEDICATEDPS", "\nUSER\n", " 100.00 -------  100.00"]);
    shows(&pbs, "diagnose -n", &["Running   1:4 ", "Total Nodes: 1  (Active: 1  Idle: 0  Down: 0)"]);
    shows(
        &pbs,
        "diagnose -j",
        &["2                      Idle ALL    4 DEF  1:00:00:00 1    4", "Total Jobs: 3  Active Jobs: 1"],
    );
    shows(&pbs, "diagnose -r", &["Active Reserved Processors: 3"]);
    pbs.refuses("checkjob 999", 1, "ERROR:  cannot locate job '999'");
    pbs.refuses("checknode x", 1, "ERROR:  cannot locate node 'x'");
}

#[test]
fn a_reservation_keeps_out_all_but_those_that_it_names() {
    let pbs = Torque::up();
    let submit = |options: &str| pbs.ok(&format!("echo 'sleep 600' | qsub {options}"));
    submit("");
    assert!(
        pbs.ok("setres -n maint -s +1:00:00 -d 4:00:00 ALL")
            .ends_with("reservation 'maint.0' created on 1 node (1 task)\nhead:1")
    );
    submit("-l walltime=2:0:0");
    submit("-l walltime=10:00");
    assert_eq!(pbs.states(""), "RQR");
    shows(&pbs, "showstart 2 | tr 5 4", &["Earliest start in          4:"]);
    shows(&pbs, "showres maint", &["maint.0             User - ", "4:00:00    1/4 ", "1 reservation located"]);
    shows(&pbs, "diagnose -r maint", &["\nmaint.0 ", "    Active PH: 0.00/0.00 (0.00%)\n"]);
    shows(&pbs, "showres -n", &["head        Job  ", " 1    Running    1 ", "maint.0        N/A    4 "]);
    shows(&pbs, "checkjob -v 2", &["rejected : ReserveTime"]);
    assert_eq!(pbs.ok("releaseres maint.0").trim(), "released User reservation 'maint.0'");
    pbs.until("2", "R");

    pbs.ok("qmgr -c 'create queue debug enabled=t,started=t' && setres -c debug -d 1:00:00 '^.'");
    submit("-q all.q -l walltime=10");
    submit("-q debug -l walltime=10:00 -W x=FLAGS:ADVRES:debug.0");
    assert_eq!(pbs.states(""), "RRRQR");
    super::until("the use is counted", || !pbs.ok("diagnose -r debug | grep 'Active PH'").contains("(0.00%)"));
    pbs.refuses("releaseres x", 1, "ERROR:    cannot locate reservation 'x'");
}

#[test]
fn a_job_with_no_walltime_has_its_queues_and_nodes_are_picked_by_count_or_name() {
    let pbs = Torque::up();
    pbs.ok("qmgr -c 'set queue all.q resources_max.walltime=3:00:00'; echo 'sleep 600' | qsub -a 203501010000");
    shows(&pbs, "showq", &["Idle     1     3:00:00"]);
    shows(&pbs, "showstart 1", &["requires 1 proc for 3:00:00"]);

    pbs.refuses("setres TASKS==2", 1, "only 1 of 2 nodes are free");
    shows(&pbs, "setres -n one TASKS==1 && releaseres one.0", &["created on 1 node"]);
    pbs.refuses("runjob -f -n nosuch 1", 1, "nosuch");
    shows(&pbs, "runjob -f -n \"^$NODE$\" 1", &["job '1' started on 1 proc"]);
}
