//! Members of arrays: what waits for them, and what sets one apart.

use super::Torque;

#[test]
fn a_member_that_was_never_submitted_meets_no_dependency() {
    let pbs = Torque::up();
    pbs.ok("echo true | qsub -h -t 1,10; echo true | qsub -h");
    for member in ["1[5]", "1[11]", "2[1]"] {
        pbs.refuses(&format!("echo true | qsub -W 'depend=afterok:{member}'"), 208, "Invalid Job Dependency");
    }
    pbs.refuses("qdel '1[5]'", 153, "Unknown Job Id");
    pbs.ok("qrls '1[]'");
    pbs.until("1[]", "C");
    pbs.refuses("echo true | qsub -W 'depend=afterany:1[5],block=true'", 3, "there is no task 5 of job 1");
    pbs.ok("echo true | qsub -W 'depend=afterok:1[10],block=true'");
}

#[test]
fn after_a_member_means_that_this_member_has_started() {
    let pbs = Torque::up();
    pbs.ok("echo 'sleep 600' | qsub -h -t 0-2 && qrls '1[0]'");
    pbs.ok("for member in 1 2; do echo true | qsub -W \"depend=after:1[$member]\"; done");
    assert_eq!([pbs.states(""), pbs.attribute("2", "depend")], ["RHH", "after:1[1].head@head"]);
    pbs.ok("qdel '1[1]' && qrls '1[2]'");
    assert_eq!(["2", "3"].map(|job| pbs.exit_status(job)), ["271", "0"]);
    pbs.ok("qdel '1[]'");
    pbs.until("1[]", "C");
    pbs.refuses("echo true | qsub -W 'depend=after:1[1],block=true'", 3, "task 1 of job 1 never started");
    pbs.ok("echo true | qsub -W 'depend=after:1[2],block=true'");
}

#[test]
fn members_share_a_device_but_no_file_under_dev() {
    let (pbs, directory) = (Torque::up(), tempfile::tempdir_in("/dev/shm").unwrap());
    let out = directory.path().join("out").display().to_string();
    pbs.ok(&format!("echo 'echo $PBS_ARRAYID' | qsub -t 1-2 -o {out} -e /dev/null -W block=true"));
    assert_eq!(pbs.words(&format!("cat {out}-1 {out}-2")), "1 2");
    assert_eq!(pbs.attribute("1[2]", "Output_Path"), format!("head:{out}-2"));
    assert_eq!(pbs.attribute("1[2]", "Error_Path"), "head:/dev/null");
}
