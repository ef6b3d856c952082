//! `gridmill why`, `--json`, and the reports that need a live cluster.

use crate::common::Cluster;
use serde_json::json;

#[test]
fn a_finished_job_is_told_what_ended_each_task() {
    let cluster = Cluster::up();
    cluster.write("tasks.sh", "case $SGE_TASK_ID in 3) exit 7;; 4) kill -TERM $$;; esac\n");
    cluster.ok("qsub -cwd -t 1-4 tasks.sh && qsub -cwd -l h_rt=1 -b y sleep 300 && qsub -h -b y true && qdel 3");
    cluster.drain();
    for line in ["tasks 1-2: succeeded", "task 3: exited with status 7", "task 4: ended by SIGTERM"] {
        cluster.assert_says("gridmill why 1", line);
    }
    assert!(!cluster.ok("gridmill why 1.3").contains("succeeded"));
    cluster.assert_says("gridmill why 2", "against its limit h_rt=00:00:01");
    cluster.assert_says("gridmill why 3", &format!("by {}@{}", cluster.ok("id -un"), cluster.host));
    let limit = &cluster.json("gridmill why 2 --json")["endings"][0]["outcome"]["limit"];
    assert_eq!([&limit["resource"], &limit["allowed"]], [&json!("h_rt"), &json!(1)]);
    assert_eq!(cluster.sh("gridmill why 9").err, "gridmill: job \"9\" does not exist\n");
}

#[test]
fn a_users_path_cannot_drive_the_terminal_of_whoever_asks() {
    let cluster = Cluster::up();
    cluster.ok("qsub -wd \"$(printf '/no/\\033[2J')\" -b y true");
    cluster.until_state(1, "Eqw");
    for command in ["gridmill why 1", "gridmill log 1", "gridmill wait --timeout 0 1"] {
        let said = cluster.sh(&format!("{command} 2>&1")).out;
        assert!(said.contains("/no/\\u001b[2J") && !said.contains('\x1b'), "{command}: {said:?}");
    }
}

#[test]
fn a_job_keeps_its_json_fields_from_waiting_to_finished() {
    let cluster = Cluster::up();
    cluster.write("job.sh", "until test -e go; do sleep 0.05; done\n");
    let job = |command| cluster.json(command)["jobs"][0].take();
    cluster.ok("qsub -cwd -h job.sh");
    let held = job("qstat --json");
    cluster.ok("qrls 1");
    cluster.until_state(1, "r");
    let running = job("qhost -j --json");
    cluster.write("go", "");
    cluster.drain();
    let stages = [held, running, job("qacct -j 1 --json")];
    assert_eq!(stages.each_ref().map(|job| job["state"].as_str().unwrap()), ["held", "running", "finished"]);
    let fields = stages.each_ref().map(|job| job.as_object().unwrap().keys().collect::<Vec<_>>());
    assert!(fields[0] == fields[1] && fields[1] == fields[2], "{fields:?}");
    assert_eq!(stages[2]["outcome"]["success"], true);
}

#[test]
fn qacct_answers_from_the_file_and_qping_fails_while_the_master_is_down() {
    let cluster = Cluster::up();
    cluster.ok("qsub -cwd -sync y -N kept -b y true");
    cluster.until("grep -q :kept: \"$SGE_ROOT/$SGE_CELL/common/accounting\"");
    let ping = |daemon| cluster.sh(&format!("qping -info {} 6444 {daemon} 1", cluster.host)).status;
    assert_eq!([ping("qmaster"), ping("execd")], [0, 0]);
    let report = "qacct -j kept | grep -v '^mem\\|^io'; qacct -o";
    let from_the_index = cluster.ok(report);
    cluster.kill("master");
    assert_eq!(cluster.ok(report), from_the_index);
    assert_eq!(ping("qmaster"), 1);
}

/// Every kind of control code, and a line that would pass for the command's own.
const HOSTILE: &[u8] = b"\x1b[2J\x07\x7f\xc2\x9b\x9b\xe2\x80\xae\t\r\nforged";

#[track_caller]
fn assert_harmless(what: &str, bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let is_layout = |c| matches!(c, '\n' | '\t');
    assert!(!text.chars().any(|c| model::text::is_unprintable(c) && !is_layout(c)), "{what}: {text:?}");
    assert!(!bytes.contains(&0x9b) && !text.contains("\nforged"), "{what}: {text:?}");
}

#[test]
fn no_listing_passes_on_a_users_control_codes_or_newlines() {
    let cluster = Cluster::up();
    cluster.write("odd", HOSTILE);
    cluster.write("job", crate::common::WAITS);
    cluster.write("mailer", format!("#!/bin/sh\n{{ echo \"$2\"; cat; }} >>{}/mailed\n", cluster.work().display()));
    cluster.set_global("mailer", "$PWD/mailer");
    let words = "odd=$(cat odd); text=$(tr -d '\\233\\302' <odd); name=$(printf 'a\\342\\200\\256b')";
    let torque = "eval \"$(gridmill env --torque)\"";
    cluster.ok(&format!(
        "{words}; qsub -cwd -N $name -A $name -ac \"key=$text\" -v \"V=$odd\" job \"$odd\"
        qsub -m a -N $name -wd \"/no/$odd\" -o \"$odd\" -b y \"$odd\"
        qrsub -N $name -A \"$text\" -a 209001011200 -d 60
        {torque}; qsub -h -N $name -o \"$odd\" -v \"V=$odd\" -l \"other=$text\" -W \"x=$text\" job
        qsub -N $name -d . -o \"/no/$odd\" job"
    ));
    cluster.until("test -s pid.1 -a -s mailed && qacct -j 4");
    cluster.until_state(2, "Eqw");

    let grid_engine = [
        "qstat -f -r -ext -explain E",
        "qstat -j 1,2,3",
        "qstat -xml -j 1,2,3",
        "qstat --json -j 1,2,3",
        "qstat -r -xml",
        "qhost -j -F",
        "qhost -j -xml",
        "qacct -j",
        "qacct -A",
        "qacct -j --json",
        "qrstat",
        "qrstat -ar 1",
        "qrstat -xml -ar 1",
        "qalter -w v 2",
        "qalter -verify 2",
        "gridmill why 2",
        "gridmill why 4",
        "gridmill log 2",
        "gridmill doctor",
        "gridmill why \"--$text\"",
        "gridmill usage 1",
        "gridmill wait --timeout 0 2 4",
        "qsub \"$odd\"",
        "qsub -verify -b y \"$odd\"",
        "qstat -q \"$text\"",
        "qconf -sq \"$text\"",
    ];
    let torque_commands = [
        "qstat",
        "qstat -a -n -s",
        "qstat -f",
        "qstat -f -1",
        "qstat -x",
        "tracejob 1 2 3 4",
        "tracejob -w 40 4",
        "pbsnodes",
        "showq",
        "showres",
        "checkjob -v 2",
        "checkjob -v 3",
        "diagnose -j",
        "qdel \"$odd\"",
        "qsub -l \"$odd\" job",
    ];
    let torque_commands = torque_commands.map(|command| format!("{torque}; {command}"));
    let files = "cd $GRIDMILL_ROOT; cat $HOME/mailed default/common/accounting server_priv/accounting/* hosts/*/*.log";
    for command in grid_engine.into_iter().chain(torque_commands.iter().map(String::as_str)).chain([files]) {
        let output = cluster.command(&format!("{words}; {command}")).output().unwrap();
        let said = [output.stdout, output.stderr].concat();
        assert!(!said.is_empty(), "{command}");
        assert_harmless(command, &said);
    }
    assert_harmless("REST", cluster.api().get("jobs/2").text.as_bytes());

    // What has escapes of its own is still faithful, and so is what is read to be sent back.
    assert_eq!(cluster.json("qstat --json")["jobs"][0]["name"], "a\u{202e}b");
    assert!(cluster.json("gridmill why 2 --json").to_string().contains(r"\r\nforged"));
    cluster.assert_says("qstat -xml -j 1", "&#8238;&#9;&#13;&#10;forged");
    cluster.write("copy", "printf %s \"$1\" >copied # \x1b[2J\n");
    cluster
        .ok(&format!("{words}; qsub -h -cwd copy \"$odd\"; qalter -v A=1 5; qrls 5; gridmill wait 5; cmp odd copied"));
    cluster.assert_says("qsub -verify copy", "# \x1b[2J\n");
}
