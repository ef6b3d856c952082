//! What holds where cgroup v2 has every controller. `.ci/qemu` runs these, as root in the root cgroup of a guest.

use std::path::PathBuf;

use crate::common::{BINARY, Cluster};
use model::exec::Containment;

/// Holds 32 MiB, and more while it builds them.
const HOLD: &str = "awk 'BEGIN { s = \"x\"; for (i = 0; i < 25; i++) s = s s; system(\"touch held; sleep 1000\") }'";

/// A cgroup beneath this process's own, with controllers to hand down, as a service manager would make it.
struct Unit(PathBuf);

impl Unit {
    fn new(name: &str) -> Self {
        assert_eq!(std::fs::read_to_string("/proc/self/cgroup").unwrap(), "0::/\n");
        std::fs::write("/sys/fs/cgroup/cgroup.subtree_control", "+memory +cpuset").unwrap();
        let directory = PathBuf::from(format!("/sys/fs/cgroup/{name}-{}", std::process::id()));
        std::fs::create_dir(&directory).unwrap();
        Self(directory)
    }

    fn enter(&self) -> String {
        format!("echo $$ >{}/cgroup.procs", self.0.display())
    }
}

#[track_caller]
fn assert_killed_for_memory(cluster: &Cluster, source: &str) {
    cluster.write("greedy", format!("for i in 1 2 3 4; do {HOLD} & done; wait\n"));
    let job = cluster.ok("qsub -terse -cwd -j y -o said -l m_mem_free=100M greedy").parse().unwrap();
    cluster.drain();
    assert_eq!([cluster.accounted(job, "failed"), cluster.accounted(job, "exit_status")], ["37", "137"]);
    let said = cluster.read("said");
    assert!(said.contains("m_mem_free=100") && said.contains(source), "{said}");
}

#[test]
#[ignore = "needs .ci/qemu"]
fn the_kernel_measures_and_limits_memory() {
    let cluster = Cluster::up();
    let facts = cluster.facts();
    assert!(facts.containment == Containment::CgroupV2 && facts.has_cpusets && facts.isolates_devices, "{facts:?}");
    cluster.write("job", format!("cat /sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)/memory.max; {HOLD}\n"));
    cluster.ok("qsub -cwd -pe smp 2 -l m_mem_free=100M job");
    let mut client = cluster.client();
    crate::common::until("its memory is reported", || {
        let detail = client.job(model::JobId(1), Default::default()).unwrap();
        detail.view.runs.iter().filter_map(|run| run.total_usage()).any(|usage| usage.rss_bytes >= 32 << 20)
    });
    cluster.ok("qdel 1");
    cluster.drain();
    let peak = client.records_of(model::JobId(1)).unwrap()[0].usage.max_rss_bytes;
    assert!((32 << 20..200 << 20).contains(&peak), "{peak}");
    assert_eq!(cluster.read("job.o1"), format!("{}\n", 200 << 20));
    assert_killed_for_memory(&cluster, "its cgroup");
}

#[test]
#[ignore = "needs .ci/qemu"]
fn an_execd_that_has_a_cgroup_to_itself_moves_to_a_leaf_and_keeps_its_affinity() {
    let (cluster, unit) = (Cluster::up(), Unit::new("alone"));
    cluster.kill("execd");
    let mut execd =
        cluster.command(&format!("{}; exec taskset -c 1 gridmill execd 2>log", unit.enter())).spawn().unwrap();
    crate::common::until("it has reported", || cluster.facts().topology.cores().count() == 1);
    assert_eq!((cluster.facts().containment, cluster.facts().has_cpusets), (Containment::CgroupV2, true));
    cluster.ok("qsub -sync y -cwd -o allowed -b y grep Cpus_allowed_list /proc/self/status");
    assert_eq!(cluster.read("allowed"), "Cpus_allowed_list:\t1\n");
    assert_killed_for_memory(&cluster, "its cgroup");
    cluster.kill("execd");
    execd.wait().unwrap();
}

#[test]
#[ignore = "needs .ci/qemu"]
fn an_execd_that_shares_its_cgroup_samples_memory_and_leaves_nothing_behind() {
    let (cluster, unit) = (Cluster::unstarted(), Unit::new("shared"));
    cluster.ok(&format!("{}; '{BINARY}' up", unit.enter()));
    assert_eq!(cluster.facts().containment, Containment::CgroupWithoutMemory);
    cluster.ok("qsub -sync y -cwd -binding linear:1 -b y true");
    assert_killed_for_memory(&cluster, "the sum over its processes");
    cluster.ok("gridmill down");
    crate::common::until("the cgroup can be removed", || std::fs::remove_dir(&unit.0).is_ok());
}
