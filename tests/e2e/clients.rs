//! Third-party clients of Grid Engine: the command lines that each one sends, and what it reads of the answers.

use std::collections::HashMap;

use crate::common::Cluster;

/// The columns of the rows of a table with two lines of header.
fn rows(table: &str) -> Vec<Vec<&str>> {
    table.lines().skip(2).map(|row| row.split_whitespace().collect()).collect()
}

/// The text of each element that `tag` opens, which may include attributes.
fn texts<'a>(xml: &'a str, tag: &str) -> Vec<&'a str> {
    let after_tag =
        xml.split('<').filter_map(|rest| rest.strip_prefix(tag)).filter(|rest| rest.starts_with(['>', ' ']));
    after_tag.map(|rest| rest.split_once('>').unwrap().1).collect()
}

fn names_an_outage(text: &str) -> bool {
    text.contains("qmaster") || text.contains("gdi request")
}

fn add_project(cluster: &Cluster) {
    cluster.ok("printf 'name lab\\noticket 0\\nfshare 0\\nacl NONE\\nxacl NONE\\n' >project && qconf -Aprj project");
}

#[test]
fn nextflow_submits_polls_and_kills() {
    let cluster = Cluster::up();
    let directives = format!(
        "#$ -N nf-ALIGN_(1)\n#$ -o \"{}/a log\"\n#$ -j y\n#$ -terse\n#$ -notify\n#$ -l slots=2\n#$ -l h_rt=01:00:00\n\
         #$ -l h_rss=100M,mem_free=100M\n",
        cluster.work().display()
    );
    cluster.write(".command.run", format!("#!/bin/sh\n{directives}sleep 300\n"));
    assert_eq!(cluster.ok("qsub -terse .command.run"), "1");
    assert_eq!(cluster.ok("qsub -h -t 1-3 - <.command.run"), "2.1-3:1");
    cluster.until_state(1, "r");
    for poll in ["qstat 2>&1", "qstat -q all.q 2>&1"] {
        let table = cluster.ok(poll);
        assert_eq!(rows(&table).iter().map(|row| (row[0], row[4])).collect::<Vec<_>>(), [("1", "r"), ("2", "hqw")]);
    }
    cluster.ok("qdel 1 2.1 2.2 2.3");
    cluster.until("test -z \"$(qstat 2>&1)\"");
}

#[test]
fn nextflows_crg_executor_reads_its_cores() {
    let cluster = Cluster::up();
    cluster.define_complex("disk disk MEMORY <= YES NO 0 0");
    cluster.offer("disk=1G");
    cluster.define_complex("docker_images images RESTRING == YES NO NONE 0");
    cluster.offer("docker_images=none");
    let directives = format!(
        "#$ -N nf-{}\n#$ -o {}/log\n#$ -j y\n#$ -terse\n#$ -pe smp 2\n#$ -l h_vmem=900M,virtual_free=90M\n#$ -l disk=9M\n\
         #$ -binding env linear:1\n#$ -R y\n#$ -soft -l docker_images=*;ubuntu:24.04;*\n",
        "x".repeat(253),
        cluster.work().display()
    );
    cluster.write(".command.run", format!("#!/bin/sh\n{directives}echo $SGE_BINDING\n"));
    assert_eq!(cluster.ok("qsub -terse .command.run"), "1");
    cluster.drain();
    let log = cluster.read("log");
    assert!(log.trim_end().split(' ').all(|number| number.parse::<u32>().is_ok()), "{log}");
}

#[test]
fn cromwell_knows_a_job_is_alive_by_the_status_of_qstat() {
    let cluster = Cluster::up();
    cluster.write("script", "until test -e go; do sleep 0.05; done; echo 0 >rc\n");
    let options = "-terse -V -b y -N cromwell_1 -wd \"$PWD\" -o out -e err -pe smp 2 -l mem_free=0.1g,m_mem_free=0.1gb";
    assert_eq!(cluster.ok(&format!("qsub {options} /usr/bin/env sh script")), "1");
    assert_eq!(cluster.sh("qstat -j 1").status, 0);
    cluster.write("go", "");
    crate::common::until("qstat no longer knows the job", || cluster.sh("qstat -j 1").status == 1);
    assert_eq!(cluster.read("rc"), "0\n");

    add_project(&cluster);
    assert_eq!(cluster.ok("rm go; qsub -terse -b n -wd \"$PWD\" -o out -e err -q all.q -P lab script"), "2");
    cluster.ok("qdel 2");
    cluster.until("! qstat -j 2");
}

#[test]
fn open_ondemand_reads_xml() {
    let cluster = Cluster::up();
    let submit = "echo 'sleep 300' | qsub -cwd -N 'a<b&c' -o out.log -q all.q -l h_rt=01:00:00";
    assert!(cluster.ok(submit).starts_with("Your job 1 "));
    assert!(cluster.ok(&format!("{submit} -h -t 1-9:2 -pe smp 2-3")).starts_with("Your job-array 2."));
    cluster.until_state(1, "r");

    let list = cluster.ok("qstat -r -xml -u \"$(id -un)\"");
    let expected = [
        ("JB_job_number", vec!["1", "2"]),
        ("JB_name", vec!["a&lt;b&amp;c"; 2]),
        ("state", vec!["r", "hqw"]),
        ("slots", vec!["1", "2"]),
        ("hard_req_queue", vec!["all.q"; 2]),
        ("hard_request name=\"h_rt\"", vec!["3600"; 2]),
        ("tasks", vec!["1-9:2"]),
    ];
    for (tag, values) in expected {
        assert_eq!(texts(&list, tag), values, "{tag}");
    }
    assert_eq!(texts(&list, "JAT_start_time")[0].len(), "2026-03-01T12:00:00".len());

    let (running, waiting) = (cluster.ok("qstat -r -xml -j 1"), cluster.ok("qstat -r -xml -j 2"));
    assert_eq!([&running, &waiting].map(|xml| texts(xml, "JB_ja_tasks").len()), [1, 0]);
    assert_eq!(texts(&running, "JAT_start_time")[0].len(), 10);
    let expected = [("CE_stringval", "3600"), ("QR_name", "all.q"), ("PN_path", "out.log"), ("RN_min", "2")];
    for (tag, value) in expected {
        assert_eq!(texts(&waiting, tag)[0], value, "{tag}");
    }

    let gone = cluster.ok("qstat -r -xml -j 99");
    assert!(gone.contains("unknown_jobs") && !gone.contains("JB_job_number"), "{gone}");
}

#[test]
fn open_ondemand_sets_every_option_and_controls_jobs_with_only_sge_root() {
    let cluster = Cluster::up();
    add_project(&cluster);
    cluster.ok("qrsub -d 2:0:0");
    let ood = |line: &str| cluster.ok(&format!("unset GRIDMILL_ROOT SGE_CELL; echo 'sleep 300' | {line}"));
    let options = "-r yes -v A=1 -v B=2 -V -wd \"$PWD\" -M ann@example.org -m bea -N n -e err -o out -ar 1 -q all.q -p -5 \
        -a 203701020304.05 -l h_rt=01:00:00 -P lab";
    assert!(ood(&format!("qsub -h {options}")).starts_with("Your job 1 "));
    // Its "afterok", whether or not either job is an array.
    assert!(ood("qsub -cwd").starts_with("Your job 2 "));
    assert!(ood("qsub -cwd -hold_jid_ad 1,2").starts_with("Your job 3 "));
    assert!(ood("qsub -cwd -t 1-5:2 -hold_jid_ad 2").starts_with("Your job-array 4."));
    cluster.until_state(2, "r");

    let (list, user) = (ood("qstat -r -xml"), cluster.ok("id -un"));
    assert_eq!((texts(&list, "state"), texts(&list, "JB_owner")), (vec!["r", "hqw", "hqw", "hqw"], vec![&*user; 4]));
    assert_eq!(texts(&list, "JB_submission_time")[0].len(), "2026-03-01T12:00:00".len());
    let (one, array) = (ood("qstat -r -xml -j 1"), ood("qstat -r -xml -j 4"));
    let expected = [("JB_job_name", "n"), ("JB_owner", &user), ("JB_project", "lab"), ("CE_name", "h_rt")];
    for (tag, value) in expected {
        assert_eq!(texts(&one, tag), [value], "{tag}");
    }
    assert_eq!(texts(&one, "JB_submission_time")[0].len(), 10);
    assert_eq!(["RN_min", "RN_max", "RN_step"].map(|tag| texts(&array, tag)), [["1"], ["5"], ["2"]]);

    assert_eq!(["qrls 1", "qhold 1"].map(|line| (ood(line), cluster.state(1)).1), ["qw", "hqw"]);
    ood("qdel 1 && qdel 2");
    cluster.until_state(3, "r");
    let refused = cluster.sh("qhold 99");
    assert!(refused.status != 0 && (refused.out + &refused.err).contains("99"));
}

#[test]
fn kaldi_asks_for_memory_and_gpus_and_waits() {
    let cluster = Cluster::up();
    cluster.define_complex("ram_free ram_free MEMORY <= YES YES 0 0");
    cluster.offer("ram_free=1G,gpu=1");
    cluster.write("task.sh", "echo $SGE_HGR_gpu; exit 1\n");
    let options = "-v PATH -cwd -S /bin/bash -j y -l arch=*64* -o log -l mem_free=50M,ram_free=50M -pe smp 2";
    let ran = cluster.sh(&format!("qsub {options} -l gpu=1 -q '*.q' -sync y task.sh >>log 2>&1"));
    let log = cluster.read("log");
    assert_eq!((ran.status, log.matches("has been submitted").count()), (1, 1), "{log}");
    assert!(log.lines().any(|line| line == "0"), "{log}");
    let refused = cluster.sh("qsub -l nonsense=1 task.sh 2>&1");
    assert!(refused.status != 0 && !names_an_outage(&refused.out), "{refused:?}");
}

#[test]
fn kaldi_tells_a_finished_job_from_an_outage() {
    let cluster = Cluster::up();
    cluster.write("task.sh", "test $SGE_TASK_ID = 1 || exit 100\n");
    let said = cluster.ok("qsub -v PATH -cwd -S /bin/sh -j y -l 'arch=*64*' -o log -tc 2 -t 1:2 task.sh 2>&1");
    assert_eq!(said, "Your job-array 1.1-2:1 (\"task.sh\") has been submitted");
    cluster.until_state(1, "Eqw");
    cluster.ok("qstat -j 1 && qdel 1");
    let gone = cluster.sh("qstat -j 1 2>&1");
    assert!(gone.status == 1 && !names_an_outage(&gone.out), "{gone:?}");
    cluster.kill("master");
    let outage = cluster.sh("qstat -j 1 2>&1");
    assert!(outage.status != 0 && names_an_outage(&outage.out), "{outage:?}");
    let outage = cluster.sh("qsub task.sh 2>&1");
    assert!(outage.status != 0 && names_an_outage(&outage.out), "{outage:?}");
}

#[test]
fn canu_learns_the_cluster_and_finds_its_jobs() {
    let cluster = Cluster::up();
    let one_host =
        "for pe in $(qconf -spl); do qconf -sp $pe | grep -q '^allocation_rule *$pe_slots' && echo $pe; done";
    assert_eq!(cluster.sh(one_host).out, "smp\n");
    assert_eq!(cluster.ok("qconf -sc | awk '$3 == \"MEMORY\" && $6 ~ /YES|JOB/ { print $1 }'"), "m_mem_free");
    cluster.ok("qconf -sconf | grep max_aj_tasks && qconf -sq $(qconf -sql) | grep shell_start_mode");

    cluster.until("qhost | awk 'NR > 2 && $4 != \"-\"' | grep .");
    let table = cluster.ok("qhost");
    let column = |title| table.split_whitespace().position(|word| word == title).unwrap();
    let hosts: Vec<_> = rows(&table).into_iter().filter(|row| row[3] != "-").collect();
    assert!(hosts.len() == 1 && hosts[0][column("NCPU")].parse::<u32>().unwrap() > 0, "{table}");
    assert!(hosts[0][column("MEMTOT")].ends_with(['M', 'G', 'T']), "{table}");

    cluster.write("step.sh", ". $SGE_ROOT/$SGE_CELL/common/settings.sh && qstat -xml\n");
    cluster.ok("qsub -sync y -pe smp 2 -l m_mem_free=64m -cwd -N canu_asm -t 1-1 -j y -o 'out.$TASK_ID' step.sh");
    assert!(cluster.read("out.1").lines().any(|line| line.trim() == "<JB_name>canu_asm</JB_name>"));

    cluster.write("next.sh", "qsub -cwd -N canu_next -j y -o next.out -hold_jid 1,$JOB_ID step.sh\n");
    cluster.ok("qsub -sync y -cwd -j y -o said next.sh");
    assert!(cluster.read("said").starts_with("Your job 3 "));
    cluster.until("grep -q canu_next next.out");
}

#[test]
fn clustermq_cancels_its_workers_by_name() {
    let cluster = Cluster::up();
    let flags = ["-N cmq7042", "-j y", "-o /dev/null", "-cwd", "-V", "-t 1-6", "-pe smp 1", "-l m_mem_free=67108864"];
    cluster.write("template", flags.map(|flag| format!("#$ {flag}\n")).concat() + "sleep 300\n");
    cluster.ok("qsub <template");
    cluster.until_state(1, "qw r");
    cluster.ok("qdel cmq7042");
    cluster.drain();
}

#[test]
fn clustermqs_template_for_open_cluster_scheduler_binds_its_workers() {
    let cluster = Cluster::up();
    let flags = [
        "-terse",
        "-cwd -j y -o log -t 1-2",
        "-bunit C -bamount 1",
        "-bstrategy packed -btype host -binstance set",
        "-ac application=clustermq",
        "-l mem_free=64M,h_rt=3600,q=all.q",
    ];
    cluster.write(
        "template",
        flags.map(|flag| format!("#$ {flag}\n")).concat() + "test $(nproc) = $(echo $SGE_BINDING | wc -w)\n",
    );
    assert_eq!(cluster.ok("qsub <template"), "1.1-2:1");
    cluster.drain();
    assert_eq!(cluster.accounted(1, "exit_status"), "0 0");
}

#[test]
fn galaxy_reads_qacct_in_univas_style() {
    let cluster = Cluster::up();
    cluster.ok("qsub -cwd -b y sleep 300");
    cluster.until_state(1, "r");
    assert_eq!(rows(&cluster.ok("qstat -u '\"*\"'"))[0][0], "1");
    assert_eq!(cluster.sh("qacct -j 1").err, "error: job id 1 not found\n");
    cluster.ok("qdel 1");
    cluster.drain();
    let record = cluster.ok("GRIDMILL_QACCT_STYLE=univa qacct -j 1");
    let fields: HashMap<_, _> =
        record.lines().filter_map(|line| line.split_once(' ')).map(|(key, value)| (key, value.trim())).collect();
    assert_eq!([fields["exit_status"], fields["slots"], &fields["failed"][..3]], ["137", "1", "100"]);
    assert_eq!(fields["deleted_by"], format!("{}@{}", cluster.ok("id -un"), cluster.host));
    assert!(fields["maxvmem"].starts_with(|c: char| c.is_ascii_digit()), "{record}");
    assert!(fields["wallclock"].parse::<f64>().unwrap() > 0.0);
}

#[test]
fn xdmod_splits_the_accounting_file_at_every_colon() {
    let cluster = Cluster::up();
    cluster.ok("qsub -cwd -N counted -pe smp 2 -l 'h_rt=1:0:0,arch=*|a:b' -b y false");
    cluster.until("grep -q :counted: \"$SGE_ROOT/$SGE_CELL/common/accounting\"");
    let file = cluster.read(cluster.cell.common("accounting"));
    let records: Vec<Vec<&str>> =
        file.lines().filter(|line| !line.starts_with('#')).map(|line| line.split(':').collect()).collect();
    let [fields] = &records[..] else { panic!("{file}") };
    assert_eq!(fields.len(), 45);
    assert_eq!([fields[0], fields[1], fields[5], fields[12], fields[34]], ["all.q", &cluster.host, "1", "1", "2"]);
    assert_eq!(fields[39], "-l arch=*|a_b,h_rt=3600 -pe smp 2");
    assert!(fields[8..11].iter().all(|time| time.len() == 10), "{file}");
}
