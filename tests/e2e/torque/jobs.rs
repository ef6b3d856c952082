//! Submitting, running, listing and controlling jobs.

use super::Torque;
use crate::common::run;

#[test]
fn the_link_that_is_run_picks_the_dialect_whatever_the_environment() {
    let pbs = Torque::up();
    pbs.ok("mkdir bin; ln -s \"$(command -v qstat)\" bin/qstat; ln -s \"$(dirname \"$(command -v qstat)\")\" linked");
    assert_eq!(pbs.ok("echo true | env -i \"$(command -v qsub)\" -h; env | grep -c ^SGE_ || true"), "1.head\n0");
    for qstat in ["qstat", "bin/qstat", "linked/qstat", "cd linked; ./qstat"] {
        assert!(pbs.ok(qstat).starts_with("Job ID "), "{qstat}");
    }
    assert!(pbs.0.ok("qstat").starts_with("job-ID "));
    assert!(
        run(&mut pbs.0.command("pbsnodes --version")).status != 0
            && pbs.ok("pbsnodes --version").starts_with("Version: ")
    );
}

#[test]
fn a_script_of_the_other_dialect_is_told_how_to_switch() {
    let pbs = Torque::up();
    pbs.0.write("pbs.sh", "#PBS -N named\r\necho $PBS_JOBNAME\r\n");
    pbs.0.write("sge.sh", "#$ -N named\ntrue\n");
    assert!(pbs.sh("qsub -h sge.sh").err.contains("gridmill env)"));
    assert!(pbs.0.sh("qsub -h pbs.sh").err.contains("gridmill env --torque)"));
    assert!(pbs.sh("qsub -W block=true pbs.sh").err.contains("CRLF"));
    assert_eq!(pbs.0.read("named.o3"), "named\n");
    assert!(pbs.ok("gridmill check pbs.sh").starts_with("pbs.sh: PBS script, 0 errors, 1 warning"));
}

#[test]
fn a_job_has_its_variables_arguments_and_files() {
    let pbs = Torque::up();
    let script = "#!/bin/sh\n#PBS -l nodes=1:ppn=2,walltime=1:00 -N weak -W umask=027 -d .\n\
        printf '%s|' \"$@\" \"$A\" \"$B\" $PBS_JOBNAME $PBS_NP $PBS_NUM_PPN $PBS_WALLTIME $PBS_QUEUE $PBS_ENVIRONMENT\n\
        echo $(umask) $(wc -l <$PBS_NODEFILE) $(qstat -f $PBS_JOBID | grep -c 'job_state = R') $SGE_ROOT\n\
        test $PWD = $PBS_O_WORKDIR && echo errors >&2; exit 99\n";
    pbs.0.write("job.pbs", script);
    pbs.0.write("out.1", "from an earlier job\n");
    let ran = pbs.sh("B='x,\ny\\' qsub job.pbs -N 7 -V -v 'A=a=\"b\" c' -F 'one \"t w o\"' -o out.1 -e '${PBS_JOBNAME}.err' -Wblock=true");
    assert_eq!((ran.status, &*ran.out), (99, "1.head\n"), "{ran:?}");
    assert_eq!(pbs.0.read("out.1"), "one|t w o|a=\"b\" c|x,\ny\\|7|2|2|60|all.q|PBS_BATCH|0027 2 1\n");
    assert_eq!((&*pbs.0.read("7.err"), &*pbs.exit_status("1")), ("errors\n", "99"));

    pbs.ok("mkdir logs; echo 'echo a; echo b >&2' >two; qsub -j eo -e logs -t 0,5 -W block=true two; qsub -j oe -o all -t 3 -W block=true two");
    assert_eq!(pbs.words("ls logs; cat logs/two.e2-5 all-3"), "two.e2-0 two.e2-5 a b a b");
    pbs.refuses("qsub -o '$NOPE.log' two", 2, "NOPE");
    pbs.refuses("qsub two three", 2, "-F");
    pbs.refuses("qsub nosuch", 1, "nosuch");
    pbs.refuses("qsub -P project two", 177, "Bad UID");
    pbs.refuses("qsub -q nosuch two", 172, "submit error (Unknown queue");
    pbs.refuses("qsub -l nodes=2 two", 190, "needs 2 hosts");
}

#[test]
fn each_kind_of_end_has_its_exit_status() {
    let pbs = Torque::up();
    pbs.ok("echo 'sleep 600' | qsub; echo 'trap \"\" TERM; echo >$PBS_O_WORKDIR/up; sleep 600' | qsub -K 0");
    pbs.ok("echo 'sleep 600' | qsub -l walltime=1; echo true | qsub -o nosuch/out; echo '#!/no/such' | qsub; echo true | qsub -h");
    pbs.0.until("test -e up");
    pbs.ok("qdel 1 2.$NODE 6");
    assert_eq!(
        ["1", "2", "3", "4", "5", "6"].map(|job| pbs.exit_status(job)),
        ["271", "265", "-11", "-9", "-8", "271"]
    );
    assert_eq!(pbs.0.read("STDIN.e3").split(" exceeded ").last(), Some("limit 1\n"));
    pbs.refuses("qdel 1", 170, "Request invalid for state of job");
    pbs.refuses("qdel 99", 153, "qdel: Unknown Job Id Error 99.head");
    let partly = pbs.sh("qstat 99 1");
    assert!(partly.status == 153 && partly.out.contains("1.head"), "{partly:?}");
    assert_eq!((&*pbs.states(""), &*pbs.states("-c")), ("CCCCCC", ""));
    pbs.ok("qmgr -c 'set server keep_completed = 0'");
    assert_eq!(
        (&*pbs.ok("qstat; qstat -x"), pbs.sh("qstat 1").status),
        ("<?xml version=\"1.0\"?>\n<Data></Data>", 153)
    );
}

#[test]
fn dependencies_are_decided_from_results_and_in_both_directions() {
    let pbs = Torque::up();
    let submit = |options: &str| pbs.ok(&format!("echo true | qsub {options}"));
    pbs.sh("echo 'exit 3' | qsub -W block=true");
    pbs.ok("echo 'until [ $PBS_ARRAYID = 0 -o -e $PBS_O_WORKDIR/go ]; do sleep 0.1; done' | qsub -t 0-1 -h");
    for depend in [
        "afternotok:1",
        "afterok:1",
        "afterok:2[0]",
        "afterstartarray:2[]",
        "afterany:1 -W depend=afterokarray:2[]",
        "on:1",
    ] {
        submit(&format!("-W depend={depend}"));
    }
    assert_eq!(["3", "4"].map(|job| pbs.exit_status(job)), ["0", "271"]);
    assert!(pbs.attribute("4", "comment").contains("job 1 did not succeed"));
    assert_eq!(pbs.states(""), "CHCCHHHH");
    pbs.ok("qrls 2[]");
    assert_eq!(["5", "6"].map(|job| pbs.exit_status(job)), ["0", "0"]);
    assert_eq!([pbs.attribute("7", "Hold_Types"), pbs.attribute("8", "depend")], ["s", "on:1"]);
    submit("-h -W depend=beforeok:8");
    assert_eq!(pbs.attribute("8", "depend"), "afterok:9.head@head");
    pbs.ok("touch go; qrls 9");
    assert_eq!(["7", "8"].map(|job| pbs.exit_status(job)), ["0", "0"]);
    pbs.refuses("echo true | qsub -W depend=afterok:1,block=true", 3, "job 1 did not succeed");
    pbs.refuses("echo true | qsub -W depend=afterany:77", 208, "77");
}

#[test]
fn what_is_done_to_one_member_touches_only_that_member() {
    let pbs = Torque::up();
    pbs.ok("echo 'echo $PBS_WALLTIME' | qsub -N a -h -t 0-3%2 -l walltime=100");
    pbs.ok("qalter -l walltime=200 '1[1]' && qdel '1[2]' && qalter -l mem=100mb '1[]' && qalter -t %1 '1[]'");
    assert_eq!(pbs.states("-t"), "HHCH");
    let asked = |member| ["walltime", "mem"].map(|name| pbs.attribute(member, &format!("Resource_List.{name}")));
    assert_eq!([asked("1[0]"), asked("1[1]")], [["00:01:40", "100mb"], ["00:03:20", "100mb"]]);
    assert_eq!(pbs.attribute("1[]", "job_array_request"), "0-3%1");
    pbs.refuses("qalter -N b '1[1]'", 156, "single tasks");
    pbs.ok("qrls -t 0-1 '1[]'");
    pbs.until("1[1]", "C");
    assert_eq!((&*pbs.words("cat a.o1-*"), &*pbs.states("-t")), ("100 200", "CCCH"));
}

#[test]
fn jobs_are_signalled_rerun_forced_and_traced() {
    let pbs = Torque::up();
    pbs.ok("echo 'cd $PBS_O_WORKDIR; trap \"echo >got\" USR1; echo >>starts; while :; do sleep 0.1; done' | qsub -n");
    pbs.0.until("test -e starts");
    pbs.ok("qsig -s USR1 1");
    pbs.0.until("test -e got");
    assert_eq!(pbs.ok("qsig -s suspend 1; qstat | awk 'NR == 3 { print $5 }'; qsig -s resume 1; qrerun 1"), "S");
    pbs.0.until("test $(wc -l <starts) = 2");
    pbs.ok("echo 'sleep 600' | qsub -r n -l nodes=1:ppn=2");
    assert_eq!(pbs.states(""), "RQ", "a job with the node to itself shares it with no other");
    pbs.refuses("qsig -s NOPE 1", 167, "signal name");
    pbs.refuses("qsig 2", 170, "state of job");
    pbs.ok("qrun -H $NODE 2");
    assert_eq!((&*pbs.states(""), &*pbs.attribute("2", "exec_host")), ("RR", "head/1-2"));
    pbs.refuses("qrerun 2", 192, "not rerunnable");
    assert!(pbs.ok("tracejob 2").contains("S    Job forced to start on head at request of"));
    pbs.ok("qdel -t 3 all 2>&1 | grep -q 'needs the id of an array'");
    pbs.ok("qdel all");
    pbs.until("2", "C");

    let accounting = || pbs.ok("cat $PBS_HOME/server_priv/accounting/* | grep ';2\\.' || true");
    super::until("the end is accounted", || accounting().contains(";E;"));
    let text = accounting();
    let lines: Vec<_> = text.lines().map(|line| torque::accounting::AccountingEntry::parse(line).unwrap()).collect();
    assert_eq!(lines.iter().map(|line| line.kind).collect::<String>(), "QSDE");
    assert_eq!(["Exit_status", "Resource_List.nodes"].map(|key| lines[3].field(key)), [Some("271"), Some("1:ppn=2")]);
    assert_eq!(lines[3].processors().unwrap(), [("head", 2)]);
}

#[test]
fn listings_have_torques_columns() {
    let pbs = Torque::up();
    pbs.ok("echo 'sleep 600' | qsub -N parameter_sweep_v2 -l nodes=1:ppn=2,mem=64MB,walltime=2:0:0; echo true | qsub -a 203501010000 -N 'a<b'");
    let (id, user) = (format!("1.{}", pbs.0.host), pbs.ok("id -un"));
    let raw = |options: &str| pbs.0.ok(&format!("eval \"$(gridmill env --torque)\"; qstat {options}"));
    let plain = raw("");
    assert_eq!(
        plain.lines().nth(2).unwrap(),
        format!("{id:<26.29} ...eter_sweep_v2 {user:<15.15} 00:00:00 R all.q          ")
    );
    let (wide, row) = (
        raw("-n"),
        format!("{id:<23.22} {user:<11.11} all.q    parameter_sweep_    --      1      2      64mb  02:00:00 R  00:0"),
    );
    assert!(wide.lines().nth(5).unwrap().starts_with(&row), "{wide}");
    assert!(pbs.ok("qstat -n -1 -r").ends_with("   head/0-1") && wide.ends_with("W       -- \n    --"), "{wide}");
    assert!(
        pbs.ok("qstat -x").lines().nth(1).unwrap().contains("<Job><Job_Id>2.head</Job_Id><Job_Name>a&lt;b</Job_Name>")
    );
    assert_eq!(raw("-q").lines().nth(5).unwrap(), "all.q              --      --       --      --    1   1 --   E R");
    assert_eq!(
        raw("-Q").lines().nth(2).unwrap(),
        "all.q                0      2   yes   yes     0     1     0     1     0     0 E     0"
    );
    assert!(pbs.words("qstat -B").ends_with(" 0 2 0 1 0 1 0 0 0 Active") && pbs.ok("qstat -u nobody").is_empty());
    pbs.refuses("qstat -a -f", 2, "conflicting");
}

#[test]
fn an_interactive_job_runs_a_shell_or_a_command() {
    let pbs = Torque::up();
    let shell = pbs.sh("echo 'echo $PBS_ENVIRONMENT-$PBS_NP; exit 5' | qsub -I -l nodes=1:ppn=2");
    assert!(shell.status == 5 && shell.out.contains("PBS_INTERACTIVE-2"), "{shell:?}");
    let command = pbs.ok("qsub -I -x 'echo ran as $PBS_JOBID'");
    assert!(
        command.starts_with("qsub: waiting for job 2.head to start") && command.contains("ran as 2.head"),
        "{command}"
    );
}

#[test]
fn pbsdsh_runs_a_copy_on_each_processor() {
    let pbs = Torque::up();
    let script = "pbsdsh -s printenv PBS_VNODENUM; pbsdsh -o -c 2 -e A=x printenv A | wc -l; pbsdsh -u echo once; pbsdsh -n 1 false";
    assert_eq!(pbs.sh(&format!("echo '{script}' | qsub -l procs=3 -W block=true")).status, 1);
    assert_eq!(pbs.words("cat STDIN.o1 STDIN.e1"), "0 1 2 2 once pbsdsh: task 1 exit status 1");
    pbs.refuses("pbsdsh true", 1, "not executing under PBS");
}

#[test]
fn a_failed_start_does_not_punish_the_job() {
    let pbs = Torque::up();
    pbs.0.ok("qconf -mattr queue prolog /bin/false all.q");
    pbs.ok("echo true | qsub");
    super::until("the node is out of service", || pbs.words("pbsnodes -l") == "head down");
    assert_eq!((&*pbs.states(""), &*pbs.ok("pbsnodes | grep -c 'jobs = ' || true")), ("Q", "0"));
    pbs.0.ok("qconf -mattr queue prolog NONE all.q");
    pbs.ok("pbsnodes -c $NODE");
    assert_eq!(pbs.exit_status("1"), "0");
}

#[test]
fn a_job_is_explained_in_its_own_dialect_whichever_shell_asks() {
    let pbs = Torque::up();
    pbs.0.ok("qmod -d '*'");
    pbs.ok("echo true | qsub");
    pbs.0.ok("echo true | qsub");
    for said in [pbs.ok("gridmill why 1"), pbs.ok("checkjob 1"), pbs.0.ok("gridmill why 1"), pbs.0.ok("qstat -j 1")] {
        assert!(said.contains("disabled until \"pbsnodes -c\"") && !said.contains("qmod"), "{said}");
    }
    assert!(pbs.ok("gridmill why 2").contains("disabled until \"qmod -e\""));
    // A host has no dialect, so the shell decides.
    assert!(pbs.ok("gridmill why --host $NODE").contains("\"pbsnodes -c\""));
    assert!(pbs.0.ok("gridmill why --host $(hostname)").contains("\"qmod -e\""));
}

#[test]
fn a_burst_of_submits_makes_a_job_each() {
    let pbs = Torque::up();
    let ran = pbs.sh("for _ in $(seq 60); do echo true | qsub -h & done | sort -u | wc -l");
    assert_eq!((ran.out.trim(), &*ran.err), ("60", ""));
}

#[test]
fn another_servers_id_is_not_the_job_of_that_number() {
    let pbs = Torque::up();
    pbs.ok("echo true | qsub -h && qstat 1.$NODE.example.org 1.$NODE@$NODE:15001");
    for command in ["qdel", "qrls", "qstat", "qalter -N x", "qrun", "tracejob"] {
        pbs.refuses(&format!("{command} 1.other.example.org"), 153, "Unknown Job Id Error 1.other");
    }
    pbs.refuses("qdel 1.$NODE@other", 153, "Unknown Job Id Error");
    pbs.refuses("canceljob 1.other", 1, "cannot locate job");
    pbs.refuses("diagnose -j 1.other", 1, "cannot locate job");
    pbs.refuses("echo true | qsub -W depend=afterok:1.other", 208, "1.other");
    assert_eq!(pbs.states(""), "H");
}

#[test]
fn arguments_may_hold_a_hash() {
    let pbs = Torque::up();
    pbs.ok("echo 'printf \"%s|\" \"$@\"' | qsub -F 'a #1 b' -W block=true");
    assert_eq!(pbs.0.read("STDIN.o1"), "a|#1|b|");
}

#[test]
fn each_kind_of_hold_is_released_apart() {
    let pbs = Torque::up();
    pbs.ok("echo true | qsub -a 203501010000 -t 0-1 && qhold -t 1 '1[]'");
    assert_eq!(pbs.states("-t"), "WH");
    pbs.ok("qhold -h os '1[1]' && qalter -a 200001010000 '1[]'");
    assert_eq!([pbs.exit_status("1[0]"), pbs.attribute("1[1]", "Hold_Types")], ["0", "uos"]);
    pbs.ok("qrls '1[1]' && qrls -h s '1[1]'");
    assert_eq!(pbs.attribute("1[1]", "Hold_Types"), "o");
    pbs.ok("qrls -h o '1[1]'");
    assert_eq!(pbs.exit_status("1[1]"), "0");
    pbs.refuses("qhold '1[1]'", 170, "it is complete");
    pbs.refuses("qhold -h x 1", 2, "illegal -h value");
}

#[test]
fn mail_on_failure_comes_only_for_a_status_other_than_0() {
    let pbs = Torque::up();
    pbs.0.write("mailer", format!("#!/bin/sh\ncat >/dev/null; echo \"$2\" >>{}/calls\n", pbs.0.work().display()));
    pbs.0.ok("qconf -sconf | sed \"s|^mailer.*|mailer $PWD/mailer|\" >global; qconf -Mconf global");
    pbs.sh("echo true | qsub -m f -W block=true; echo false | qsub -m a -W block=true; echo false | qsub -m f");
    pbs.0.until("test -s calls");
    assert_eq!([pbs.0.read("calls"), pbs.attribute("3", "Mail_Points")], ["Job 3 (STDIN) Complete\n", "f"]);
}

#[test]
fn each_before_dependency_is_decided_by_how_the_earlier_job_ends() {
    let pbs = Torque::up();
    let cases = [
        ("before", "false", "", "0"),
        ("beforeok", "true", "", "0"),
        ("beforeok", "false", "", "271"),
        ("beforenotok", "false", "", "0"),
        ("beforenotok", "true", "", "271"),
        ("beforeany", "false", "", "0"),
        ("beforestartarray", "false", "-t 0-1", "0"),
        ("beforeokarray", "exit $PBS_ARRAYID", "-t 0-1", "271"),
        ("beforenotokarray", "exit $PBS_ARRAYID", "-t 0-1", "0"),
        ("beforeanyarray", "exit $PBS_ARRAYID", "-t 0-1", "0"),
    ];
    for (kind, script, array, status) in cases {
        let later = pbs.ok("echo true | qsub -W depend=on:1 | cut -d. -f1");
        let earlier = pbs.ok(&format!("echo '{script}' | qsub -h {array} -W depend={kind}:{later} | cut -d. -f1"));
        assert_eq!(pbs.attribute(&later, "job_state"), "H", "{kind}");
        pbs.ok(&format!("qrls '{earlier}'"));
        assert_eq!(pbs.exit_status(&later), status, "{kind} {script}");
    }
}

#[test]
fn after_waits_for_the_start_alone() {
    let pbs = Torque::up();
    pbs.ok("echo 'sleep 600' | qsub -h; echo true | qsub -h; for job in 1 2; do echo true | qsub -W depend=after:$job; done");
    assert_eq!(pbs.states(""), "HHHH");
    pbs.ok("qrls 1; qdel 2");
    assert_eq!([pbs.exit_status("3"), pbs.exit_status("4"), pbs.states("")], ["0", "271", "RCCC"]);
}

#[test]
fn a_start_time_beyond_the_calendar_does_not_start_the_job_now() {
    Torque::up().refuses("echo true | TZ=UTC qsub -a 999912312359", 2, "beyond the end of the calendar");
}

#[test]
fn a_trace_goes_on_past_a_bad_id_and_keeps_each_event_on_its_line() {
    let pbs = Torque::up();
    pbs.ok("echo true | qsub -o 'no\nsuch/out'");
    pbs.until("1", "C");
    let traced = pbs.sh("tracejob x 1");
    assert!(traced.status == 1 && traced.out.contains("Job: 1.head"), "{traced:?}");
    for text in [traced.out, pbs.ok("qstat -s -n 1")] {
        assert!(text.contains("no\\nsuch"), "{text}");
    }
}

#[test]
fn releasing_the_system_hold_drops_dependencies() {
    let pbs = Torque::up();
    pbs.ok("echo true | qsub -h; for more in '' '-t 0-1' '-W depend=on:1'; do echo true | qsub -W depend=afterok:1 $more; done");
    assert!(pbs.sh("qhold -h s 2 && qrls -h s 2").err.contains("still waits for its dependencies"));
    pbs.refuses("qrls -h s '3[0]'", 170, "the whole array");
    assert_eq!(pbs.states(""), "HHHH");
    pbs.ok("qrls -h s 2 '3[]' 4");
    assert_eq!(["2", "3[1]", "4"].map(|job| pbs.exit_status(job)), ["0"; 3]);
}

#[test]
fn the_delay_before_sigkill_is_the_queues_or_that_of_qdel() {
    let pbs = Torque::up();
    // It needs longer to end than the usual delay gives it.
    pbs.0.write("job", "trap 'sleep 3; exit 7' TERM; echo >up$PBS_ARRAYID; while :; do sleep 0.1; done\n");
    pbs.ok("qmgr -c 'set queue all.q kill_delay = 600'; qsub -d . -t 0-3 job");
    pbs.0.until("test -e up0 -a -e up1 -a -e up2 -a -e up3");
    pbs.ok("qdel -t 0-1 '1[]' && qdel -W 0 '1[2]'");
    assert_eq!(["1[0]", "1[1]", "1[2]"].map(|member| pbs.exit_status(member)), ["7", "7", "265"]);
    pbs.0.kill("execd");
    assert_eq!([pbs.states("-t"), pbs.ok("qdel -p '1[3]'"), pbs.states("")], ["CCCR", "", "C"]);
    pbs.ok("gridmill up");
}

#[test]
fn a_forced_rerun_is_accounted() {
    let pbs = Torque::up();
    pbs.ok("echo 'echo >>starts; sleep 600' | qsub -d . -r n");
    pbs.0.until("test -e starts");
    pbs.ok("qrerun -f 1");
    let kinds = || pbs.words("cut -d';' -f2 $PBS_HOME/server_priv/accounting/* || true");
    super::until("the second start is accounted", || kinds() == "Q S R S");
}

#[test]
fn streams_are_kept_at_home_and_directives_have_another_prefix() {
    let pbs = Torque::up();
    pbs.ok("printf '#X -N other\\n#PBS -A unread\\ntrue\\n' | qsub -h -C '#X' -k o -o elsewhere");
    let shown = ["Job_Name", "Account_Name", "Keep_Files", "Output_Path"].map(|name| pbs.attribute("1", name));
    assert_eq!(shown, ["other", "", "o", "head:$HOME/other.o1"]);
    pbs.refuses("echo true | qsub -W group_list=no-such-group", 168, "not in the group no-such-group");
    pbs.refuses("qalter -W group_list=no-such-group 1", 168, "not in the group no-such-group");
}
