//! The forms that directives take in sites' own scripts, through `qsub` and `gridmill check`.

use super::Torque;

#[test]
fn each_form_gives_the_job_that_it_means() {
    let pbs = Torque::up();
    pbs.ok("qmgr -c \"set node $NODE gpus=1,properties=ib\"; mkdir logs");
    let (here, group) = (pbs.ok("pwd"), pbs.ok("id -gn"));
    let forms = [
        ("#PBS -lnodes=1", "Resource_List.nodes", "1"),
        ("#PBS -l \"nodes=1:ppn=2\"", "Resource_List.nodes", "1:ppn=2"),
        (" \t#PBS -l nodes=1:ppn=2:ib", "Resource_List.nodes", "1:ppn=2:ib"),
        ("#PBS -l nodes=1:ppn=2:gpus=1 # -h it's one", "Resource_List.nodes", "1:ppn=2:gpus=1"),
        ("#PBS -l procs=3", "Resource_List.procs", "3"),
        ("#PBS -l feature=ib", "Resource_List.feature", "ib"),
        ("#PBS -l mem=1GB", "Resource_List.mem", "1gb"),
        ("#PBS -l pmem=100mb", "Resource_List.pmem", "100mb"),
        ("#PBS -l walltime=45:00", "Resource_List.walltime", "00:45:00"),
        ("#PBS -l walltime=1:0:0", "Resource_List.walltime", "01:00:00"),
        ("#PBS -l walltime=720:00:00", "Resource_List.walltime", "720:00:00"),
        ("#PBS -l walltime=00:10:00:00", "Resource_List.walltime", "10:00:00"),
        ("#PBS -l select=2:ncpus=2:mem=40mb", "Resource_List.mem", "80mb"),
        ("#PBS -t 0-1024%20", "job_array_request", "0-1024%20"),
        ("#PBS -d .", "init_work_dir", "HERE"),
        ("#PBS -n -N whole", "Job_Name", "whole"),
        ("#PBS -N named\r", "Job_Name", "named"),
        ("#PBS -W umask=0002", "umask", "2"),
        ("#PBS -W group_list=GROUP", "group_list", "GROUP"),
        ("#PBS -W x=NACCESSPOLICY:SINGLEJOB", "Resource_List.naccesspolicy", "SINGLEJOB"),
        ("#PBS -o logs", "Output_Path", "head:HERE/logs/job.oNUMBER"),
        ("#PBS -e logs/", "Error_Path", "head:HERE/logs/job.eNUMBER"),
        ("#PBS -o $PBS_JOBID.out", "Output_Path", "head:HERE/$PBS_JOBID.out"),
        ("#PBS -j oe", "Join_Path", "oe"),
        ("#PBS -m bea", "Mail_Points", "abe"),
        ("#PBS -M a@example.org,b@example.org", "Mail_Users", "a@example.org,b@example.org"),
        ("#PBS -q all.q", "queue", "all.q"),
        ("#PBS -A chem-01", "Account_Name", "chem-01"),
    ];
    for (number, (line, attribute, value)) in (1..).zip(forms) {
        let filled =
            |text: &str| text.replace("HERE", &here).replace("GROUP", &group).replace("NUMBER", &format!("{number}"));
        pbs.0.write("job", format!("#!/bin/sh\n\n{}\ntrue", filled(line)));
        assert!(pbs.ok("gridmill check job && qsub -h job").starts_with("job: PBS script, 0 errors"), "{line}");
        assert_eq!(pbs.attribute(&number.to_string(), attribute), filled(value), "{line}");
    }
}

#[test]
fn each_mistake_is_refused_with_its_line_and_cause() {
    let pbs = Torque::up();
    let mistakes = [
        ("-o", 2, "option -o needs a value"),
        ("-M", 2, "option -M needs a value"),
        ("-N", 2, "option -N needs a value"),
        ("-W depend:afterok:name", 2, "depend=TYPE:JOB"),
        ("-l mem=1.5gb", 168, "not a size"),
    ];
    for (directive, status, cause) in mistakes {
        pbs.0.write("job", format!("#!/bin/sh\n#PBS -V\n#PBS {directive}\ntrue\n"));
        let (submitted, checked) = (pbs.sh("qsub job"), pbs.sh("gridmill check job"));
        assert_eq!((submitted.status, checked.status), (status, 1), "{directive}");
        assert!(
            [submitted.err, checked.out].iter().all(|said| said.contains("job:3") && said.contains(cause)),
            "{directive}"
        );
    }
    assert_eq!(pbs.ok("qstat"), "");
}
