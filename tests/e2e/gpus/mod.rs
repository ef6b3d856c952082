//! Resources with named instances, from discovery to accounting. No test needs a GPU.

use crate::common::Cluster;

/// Writes what it was given to `got.JOB`, and runs until `end.JOB` exists.
const HOLDER: &str = "#!/bin/sh\n#$ -cwd\n\
    echo \"${SGE_HGR_gpu-none}|${CUDA_VISIBLE_DEVICES-unset}|${SGE_HGR_seat-none}\" >draft.$JOB_ID\n\
    mv draft.$JOB_ID got.$JOB_ID; until test -e end.$JOB_ID; do sleep 0.05; done\n";

fn cluster_with(values: &str) -> Cluster {
    let cluster = Cluster::up();
    cluster.write("holder", HOLDER);
    cluster.define_complex("seat seat RSMAP <= YES YES 0 0");
    cluster.offer(values);
    cluster
}

#[track_caller]
fn got(cluster: &Cluster, job: u32) -> String {
    cluster.until(&format!("test -e got.{job}"));
    cluster.ok(&format!("cat got.{job}"))
}

#[test]
fn no_instance_is_shared_even_across_restarts() {
    let cluster = cluster_with("gpu=3(gpu4 5-6)");
    let host = &cluster.host;
    cluster.ok("qsub -l gpu holder && qsub -pe smp 2 -l gpu=2 holder && qsub -l gpu=2 holder");
    assert_eq!([1, 2].map(|job| got(&cluster, job)), ["gpu4|4|none", "5 6|5,6|none"]);
    assert!(cluster.ok("qstat -j 2 | grep '^resource map  *1:'").ends_with(&format!("gpu={host}=(5 6)")));
    cluster.assert_says("qstat -j 3", "wants gpu=2");
    cluster.assert_says("qhost -F gpu", "hc:gpu=0");

    cluster.kill("master");
    cluster.kill("execd");
    cluster.ok("gridmill up && touch end.2");
    assert_eq!(got(&cluster, 3), "5 6|5,6|none");
    assert_eq!(cluster.ok("qacct -j 2 | grep resource_map"), format!("resource_map gpu={host}=(5 6)"));

    // A job that asks for none sees none, whatever its submitter had.
    cluster.ok("SGE_HGR_gpu=5 CUDA_VISIBLE_DEVICES=5 qsub -V holder");
    assert_eq!(got(&cluster, 4), "none||none");
}

#[test]
fn holders_keep_their_instances_when_the_configuration_changes() {
    let cluster = cluster_with("gpu=0");
    cluster.ok("qconf -mattr exechost complex_values 'seat=2(a b)' global && qsub -pe smp 2 -l seat=1 holder");
    assert_eq!(got(&cluster, 1), "none|unset|a b");
    cluster.ok("qconf -mattr complex consumable JOB seat && qsub -l seat=1 holder");
    cluster.assert_says("qstat -j 2", "0 of 2 is free");
    cluster.ok("qconf -mattr exechost complex_values 'seat=3(b a c)' global");
    assert_eq!(got(&cluster, 2), "none|unset|c");
}

#[test]
fn lists_of_instances_are_checked_and_read_back() {
    let names: Vec<_> = (0..40).map(|number| format!("s{number}")).collect();
    let values = format!("seat=40({}),gpu=1", names.join(" "));
    let cluster = cluster_with(&values);
    let host = &cluster.host;
    cluster.ok(&format!("qconf -se {host} >host && qconf -Me host"));
    assert!(cluster.ok(&format!("SGE_SINGLE_LINE=1 qconf -se {host}")).contains(&values));
    let refusals = [
        (format!("qconf -mattr exechost complex_values 'gpu=3(0 1)' {host}"), "as many names"),
        ("qconf -mattr queue complex_values 'gpu=2(0 1)' all.q".into(), "only a host's"),
        ("qconf -mattr complex consumable NO seat".into(), "handed out"),
        ("qsub -l 'gpu=1(0)' holder".into(), "cannot be chosen"),
        ("qsub -l gpu=0.5 holder".into(), "a count"),
    ];
    for (command, cause) in refusals {
        cluster.assert_refused(&command, cause);
    }
}

#[test]
fn gpus_are_found_with_no_configuration() {
    let cluster = Cluster::unstarted();
    cluster.write("nvml.c", include_str!("nvml.c"));
    cluster.write("holder", HOLDER);
    cluster.ok("cc -shared -fPIC -o libnvidia-ml.so.1 nvml.c");
    cluster.ok(&format!("LD_LIBRARY_PATH=$PWD '{}' up && qconf -mattr queue slots 4 all.q", crate::common::BINARY));
    let devices: Vec<_> = cluster.facts().gpus.into_iter().map(|gpu| gpu.device).collect();
    assert_eq!(devices, ["/dev/nvidia77", "/dev/nvidia75"]);
    cluster.ok("for job in 1 2 3; do qsub -l gpu=1 holder; done");
    assert_eq!([1, 2].map(|job| got(&cluster, job)), ["0|GPU-77|none", "2|GPU-75|none"]);
    assert_eq!(cluster.state(3), "qw");
}

/// Both outcomes are checked: an ordinary user's execd has no cgroups, and must say so.
#[test]
fn a_job_opens_only_its_own_devices_where_the_host_says_so() {
    let cluster = cluster_with("seat=2(/dev/zero /dev/full)");
    cluster
        .write("try", "#!/bin/sh\nfor it in zero full null; do head -c1 /dev/$it >/dev/null && echo $it; done; true\n");
    let opened = |request: &str| {
        cluster.ok(&format!("rm -f out; qsub -cwd -sync y -o out {request} try >/dev/null && xargs <out"))
    };
    let expected = match cluster.facts().isolates_devices {
        true => ["null", "zero null", "zero full null"],
        false => ["zero full null"; 3],
    };
    assert_eq!(["", "-l seat=1", "-l seat=2"].map(opened), expected);
}

/// Starts a cell whose library fails or hangs while there is a file `trouble`. `wrapper` runs `gridmill up`.
fn cluster_in_trouble(variable: &str, wrapper: &str) -> Cluster {
    let cluster = Cluster::unstarted();
    cluster.write("nvml.c", include_str!("nvml.c"));
    cluster.write("holder", HOLDER);
    cluster.write("wrapper", format!("{wrapper}\nexec '{}' up\n", crate::common::BINARY));
    cluster.ok("cc -shared -fPIC -o libnvidia-ml.so.1 nvml.c; touch trouble");
    let unshare = if wrapper.is_empty() { "" } else { "unshare --mount" };
    cluster.ok(&format!("LD_LIBRARY_PATH=$PWD {variable}=$PWD/trouble {unshare} sh wrapper"));
    cluster.ok("qconf -mattr queue slots 4 all.q");
    cluster
}

#[test]
fn no_gpu_is_handed_out_until_the_library_answers() {
    for (variable, cause) in [("NVML_FAILS", "NVML error 18"), ("NVML_HANGS", "NVML has not answered")] {
        let cluster = cluster_in_trouble(variable, "");
        assert!(cluster.sh("gridmill doctor").out.contains(cause), "{variable}");
        cluster.offer("gpu=2(0 2)");
        cluster.ok("qsub -l gpu=1 holder; CUDA_VISIBLE_DEVICES=0 qsub -V holder");
        assert_eq!((got(&cluster, 2), cluster.state(1)), ("none||none".into(), "qw".into()));
        cluster.ok("rm trouble");
        assert_eq!(got(&cluster, 1), "0|GPU-77|none");
    }
}

#[test]
#[ignore = "needs root"]
fn a_gpu_that_is_not_listed_is_closed_to_jobs() {
    // In a /dev of the cell's own, "zero" and "full" stand for two GPUs.
    let devices = "mount -t tmpfs none /dev; cd /dev; mknod -m 666 null c 1 3; mknod -m 666 urandom c 1 9\n\
                   mknod -m 666 nvidia77 c 1 5; mknod -m 666 nvidia78 c 1 7";
    let cluster = cluster_in_trouble("NVML_FAILS", devices);
    cluster.write("try", "for it in 77 78; do head -c1 /dev/nvidia$it >/dev/null && echo $it; done; true\n");
    let opened = |request: &str| {
        cluster.ok(&format!("rm -f out; qsub -cwd -sync y -o out {request} try >/dev/null && xargs <out"))
    };
    assert_eq!(opened(""), "");
    cluster.ok("rm trouble");
    crate::common::until("it has tried again", || !cluster.facts().gpus.is_empty());
    assert_eq!([opened(""), opened("-l gpu=2")], ["", "77"]);
}

#[test]
#[ignore = "needs root"]
fn gpus_that_appear_after_the_execd_are_closed_at_once_and_then_listed() {
    let devices = "mount -t tmpfs none /dev; cd /dev; mknod -m 666 null c 1 3; mknod -m 666 urandom c 1 9";
    let cluster = cluster_in_trouble("NVML_NO_DRIVER", devices);
    cluster.offer("gpu=1");
    let execd = cell::lock_holder(&execd::lock_path(&cluster.cell, &cluster.host)).unwrap();
    cluster
        .write("early", "touch started; until test -e /dev/nvidia77 && ! head -c1 /dev/nvidia77; do sleep 0.1; done");
    cluster.write("try", "head -c1 /dev/nvidia77 >/dev/null");
    cluster.ok("qsub -cwd early");
    cluster.until("test -e started");
    cluster.ok(&format!("rm trouble; mknod -m 666 /proc/{execd}/root/dev/nvidia77 c 1 5"));
    cluster.ok("! qsub -cwd -sync y try && gridmill wait --timeout 100 1");
    crate::common::until("it has tried again", || !cluster.facts().gpus.is_empty());
    cluster.ok("qsub -cwd -sync y -l gpu=1 try && ! qsub -cwd -sync y try");
}
