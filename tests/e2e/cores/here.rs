//! Real jobs on this machine's own cores, however many it has.

use model::api::Refusal;
use model::topology::Processor;

use crate::common::Cluster;

/// Writes its variable and the processors that it may run on to `got.JOB`, and runs until `end.JOB` exists.
const HOLDER: &str = "#!/bin/sh\n#$ -cwd\n\
    echo \"${SGE_BINDING-unset}|$(awk '/^Cpus_allowed_list/ { print $2 }' /proc/self/status)\" >draft.$JOB_ID\n\
    mv draft.$JOB_ID got.$JOB_ID; until test -e end.$JOB_ID; do sleep 0.1; done\n";

/// With the threads of each core.
fn cluster() -> (Cluster, Vec<Vec<Processor>>) {
    let cluster = Cluster::up();
    cluster.write("holder", HOLDER);
    let cores = cluster.facts().topology.cores().map(|core| core.threads.to_vec()).collect();
    (cluster, cores)
}

/// The job's `SGE_BINDING`, and what the kernel lets it use.
#[track_caller]
fn got(cluster: &Cluster, job: u32) -> (Vec<Processor>, Vec<Processor>) {
    cluster.until(&format!("test -e got.{job}"));
    let text = cluster.read(format!("got.{job}"));
    let (told, allowed) = text.split_once('|').unwrap();
    (told.split(' ').filter_map(|word| word.parse().ok()).collect(), members(allowed))
}

fn members(list: &str) -> Vec<Processor> {
    let list = execd::topology::ProcessorList::parse(list).unwrap();
    (0..8192).filter(|&processor| list.contains(processor)).collect()
}

fn all(cores: &[Vec<Processor>]) -> Vec<Processor> {
    let mut all = cores.concat();
    all.sort();
    all
}

#[test]
fn a_core_is_not_shared_even_across_restarts() {
    let (cluster, cores) = cluster();
    let first = (cores[0].clone(), cores[0].clone());
    cluster.ok("qsub -binding linear:1:0,0 holder && qsub -binding explicit:0,0 holder");
    assert_eq!(got(&cluster, 1), first);
    let shown = cluster.ok("qstat -j 1 | grep ^binding | xargs");
    assert!(shown.starts_with("binding: set linear:1:0,0 binding 1: Sc"), "{shown}");
    cluster.assert_says("qstat -j 1 -xml", "<UA_name>binding_inuse!Sc");
    cluster.assert_says("qstat -r", "Binding:          set explicit:0,0");

    cluster.kill("master");
    cluster.kill("execd");
    cluster.ok("gridmill up");
    cluster.assert_says("qhost -F m_topology_inuse", "hl:m_topology_inuse=Sc");
    cluster.assert_says("qstat -j 2", "wants 1 core on one host for its binding");
    let mut client = cluster.client();
    let forced = client.start_task(model::JobId(2), None, Vec::new(), true);
    assert!(matches!(forced, Err(client::Error::Refused(Refusal::NoSuitableQueue(_)))), "{forced:?}");
    cluster.ok("touch end.1");
    assert_eq!(got(&cluster, 2), first);

    cluster.ok("SGE_BINDING=0 qsub -V holder");
    assert_eq!(got(&cluster, 3), (vec![], all(&cores)));
}

#[test]
fn env_and_pe_only_tell_the_job_unless_the_cluster_binds_all() {
    let (cluster, cores) = cluster();
    cluster.ok("touch end.1 end.2 end.3 end.4 && qsub -sync y -binding env linear:1:0,0 holder");
    assert_eq!(got(&cluster, 1), (cores[0].clone(), all(&cores)));
    cluster.write("hosts", "cat $PE_HOSTFILE\n");
    cluster.ok("qsub -sync y -cwd -pe smp 2 -binding pe explicit:0,0 hosts");
    assert_eq!(cluster.read("hosts.o2"), format!("{0} 2 all.q@{0} 0,0\n", cluster.host));

    cluster.ok("qconf -ssconf | sed 's/^params .*/params BIND=core/' >policy && qconf -Msconf policy");
    cluster.ok("qsub -sync y holder && qsub -sync y -binding env linear:1 holder");
    for (told, allowed) in [3, 4].map(|job| got(&cluster, job)) {
        assert!(told == allowed && cores.contains(&told), "{told:?} {allowed:?}");
    }
}

/// Both outcomes are checked: without a cpuset, a job may change its own affinity.
#[test]
fn a_job_cannot_leave_its_cores_where_the_host_has_cpusets() {
    let (cluster, cores) = cluster();
    let every = all(&cores).iter().map(ToString::to_string).collect::<Vec<_>>().join(",");
    cluster.ok(&format!("touch end.1 && qsub -sync y -cwd -binding explicit:0,0 -b y taskset -c {every} ./holder"));
    assert_eq!(got(&cluster, 1).1, if cluster.facts().has_cpusets { cores[0].clone() } else { all(&cores) });
}
