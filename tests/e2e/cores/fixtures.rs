//! From a generated sysfs, through the real scheduler, to the processors that each job is given.

use std::collections::BTreeSet;
use std::path::Path;

use execd::topology::{self, ProcessorList};
use gridengine::options::{ParsedJob, Tool, read_line};
use model::api::{DetailQuery, Reply, Request, Selection, StatusQuery};
use model::config::{AllocationRule, Config};
use model::exec::{HostFacts, Load};
use model::job::JobSpec;
use model::reservation::ReservationSpec;
use model::topology::Topology;
use model::{JobId, NameValue, Span, Timestamp, Value};
use sim::rig::{HEAD, Rig};

#[derive(Clone, Copy)]
struct Machine {
    sockets: u32,
    nodes_per_socket: u32,
    cores_per_node: u32,
    threads: u32,
}

const TWO_SOCKETS: Machine = Machine { sockets: 2, nodes_per_socket: 1, cores_per_node: 4, threads: 1 };
const SMT: Machine = Machine { sockets: 2, nodes_per_socket: 1, cores_per_node: 2, threads: 2 };
const FOUR_NODES: Machine = Machine { sockets: 2, nodes_per_socket: 2, cores_per_node: 3, threads: 1 };

fn put(root: &Path, path: String, text: impl ToString) {
    std::fs::create_dir_all(root.join(&path).parent().unwrap()).unwrap();
    std::fs::write(root.join(path), text.to_string() + "\n").unwrap();
}

impl Machine {
    /// As x86 numbers them: the first thread of every core, then the second. The ids of packages have holes.
    fn sysfs(self) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        let nodes = self.sockets * self.nodes_per_socket;
        let cores = nodes * self.cores_per_node;
        let threads_of = |first: u32, count: u32| {
            let range = |from| if count == 1 { format!("{from}") } else { format!("{from}-{}", from + count - 1) };
            (0..self.threads).map(|thread| range(first + thread * cores)).collect::<Vec<_>>().join(",")
        };
        put(root.path(), "cpu/online".into(), format!("0-{}", cores * self.threads - 1));
        for node in 0..nodes {
            let list = threads_of(node * self.cores_per_node, self.cores_per_node);
            put(root.path(), format!("node/node{node}/cpulist"), list);
        }
        for processor in 0..cores * self.threads {
            let (core, directory) = (processor % cores, format!("cpu/cpu{processor}/topology"));
            put(root.path(), format!("{directory}/physical_package_id"), core / (cores / self.sockets) * 3);
            put(root.path(), format!("{directory}/thread_siblings_list"), threads_of(core, 1));
        }
        root
    }

    fn topology(self) -> Topology {
        read(self.sysfs().path(), "0-4095")
    }
}

fn read(root: &Path, allowed: &str) -> Topology {
    topology::read(root, &ProcessorList::parse(allowed).unwrap())
}

fn spec(options: &str) -> JobSpec {
    let mut parsed = ParsedJob::default();
    parsed.apply(&read_line(Tool::Qsub, format!("-N job {options}").as_bytes()).unwrap()).unwrap();
    parsed.job.spec
}

struct Farm(Rig);

impl Farm {
    /// Hosts `n0`, `n1` and so on, each with more slots than it has processors.
    fn of(machines: &[Machine], bind: &str) -> Self {
        let mut config = Config::new_cell(HEAD, "root");
        config.scheduler.params.push(NameValue::new("BIND", bind));
        config.pes.get_mut("mpi").unwrap().allocation_rule = AllocationRule::RoundRobin;
        config.admin_hosts.extend((0..machines.len()).map(|index| format!("n{index}")));
        let mut rig = Rig::new(&config, jiff::tz::TimeZone::UTC, Timestamp::from_seconds(0));
        for (index, topology) in machines.iter().map(|machine| machine.topology()).enumerate() {
            let load = Load { host: topology::load_values(&topology), ..Load::default() };
            let facts = HostFacts { processors: 32, topology: topology.into(), ..HostFacts::default() };
            rig.connect(&format!("n{index}"), facts, load);
        }
        Self(rig)
    }

    /// What the job is given at once.
    fn submit(&mut self, options: &str) -> String {
        let job = self.0.submit("root", spec(options)).unwrap().job;
        self.given(job.0)
    }

    fn given(&self, job: u64) -> String {
        let Some(run) = self.0.runs.get(&(JobId(job), 1)) else { return "waits".into() };
        let hosts = run.allocation.bound.iter().flat_map(|bound| &bound.hosts);
        hosts.map(|on| format!("{} {:?}", on.picture, on.processors)).collect::<Vec<_>>().join(" + ")
    }

    fn finish(&mut self, job: u64) {
        self.0.finish((JobId(job), 1));
        self.0.run_until_idle();
    }

    #[track_caller]
    fn assert_reason(&mut self, job: u64, expected: &str) {
        let query = DetailQuery { selection: Selection::job(JobId(job)), reasons: true, ..DetailQuery::default() };
        let Ok(Reply::Detail(details)) = self.0.ask("root", Request::Detail(query)) else { panic!("no details") };
        let reason =
            frontend::reasons::waiting(&gridengine::GridEngine, details.jobs[0].waiting.as_ref().unwrap()).join("\n");
        assert!(reason.contains(expected), "{reason}");
    }

    fn in_use(&mut self) -> Value {
        let query = StatusQuery { hosts: true, ..StatusQuery::default() };
        let Ok(Reply::Status(status)) = self.0.ask("root", Request::Status(query.into())) else { panic!("no status") };
        let mut values = status.hosts.into_iter().flat_map(|host| host.load);
        values.find(|value| value.name == "m_topology_inuse").unwrap().value
    }
}

#[test]
fn sysfs_gives_sockets_nodes_cores_and_threads() {
    let values = |topology: Topology| {
        topology::load_values(&topology).iter().skip(1).map(ToString::to_string).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(values(TWO_SOCKETS.topology()), "m_topology_inuse=SCCCCSCCCC m_socket=2 m_core=8 m_thread=8");
    assert_eq!(values(SMT.topology()), "m_topology_inuse=SCTTCTTSCTTCTT m_socket=2 m_core=4 m_thread=8");
    let nodes: Vec<_> = FOUR_NODES.topology().domains.iter().map(|domain| (domain.socket, domain.node)).collect();
    assert_eq!(nodes, [(0, 0), (0, 1), (1, 2), (1, 3)]);
}

#[test]
fn processors_that_are_offline_or_not_the_execds_are_left_out() {
    let sysfs = SMT.sysfs();
    assert_eq!(read(sysfs.path(), "2-3,6").picture(|_| false), "SCTTC");
    put(sysfs.path(), "cpu/online".into(), "0-3,5");
    assert_eq!(read(sysfs.path(), "0-7").picture(|_| false), "SCCTTSCC");
    for it in 0..8 {
        std::fs::remove_dir_all(sysfs.path().join(format!("cpu/cpu{it}/topology"))).unwrap();
    }
    assert_eq!(read(sysfs.path(), "0-7").picture(|_| false), "SCCCCC");
}

#[test]
fn each_strategy_takes_the_cores_that_the_manual_says() {
    let mut farm = Farm::of(&[TWO_SOCKETS], "none");
    assert_eq!(farm.submit("-binding linear:1"), "ScCCCSCCCC [0]");
    assert_eq!(farm.submit("-pe smp 2 -binding linear"), "SCCCCSccCC [4, 5]");
    assert_eq!(farm.submit("-binding striding:2:4"), "SCCcCSCCcC [2, 6]");
    assert_eq!(farm.submit("-binding explicit:1,3:0,1"), "SCcCCSCCCc [1, 7]");
    assert_eq!(farm.in_use(), Value::Text("ScccCScccc".into()));
    assert_eq!(farm.submit("-binding linear:2:0,3"), "waits");
    assert_eq!([farm.submit(""), farm.submit("-bamount 0 -bunit C")], ["", ""]);
    farm.finish(2);
    assert_eq!(farm.given(5), "SCCCcScCCC [3, 4]");
}

#[test]
fn a_core_comes_with_all_its_threads_and_is_not_given_while_one_is_taken() {
    let mut farm = Farm::of(&[SMT], "none");
    assert_eq!(farm.submit("-binding linear:1"), "ScttCTTSCTTCTT [0, 4]");
    assert_eq!(farm.submit("-bunit T -bamount 1"), "SCTTCtTSCTTCTT [1]");
    assert_eq!(farm.submit("-bunit S -bamount 1"), "SCTTCTTScttctt [2, 3, 6, 7]");
    assert_eq!(farm.submit("-bunit C -bamount 1"), "waits");
    farm.assert_reason(4, "wants 1 core on one host for its binding; the most any host has unbound is 0 of 4");
}

#[test]
fn one_setting_binds_every_job_within_a_node_where_it_fits() {
    let mut farm = Farm::of(&[FOUR_NODES], "core");
    assert_eq!(farm.submit("-pe smp 2"), "SccCCCCSCCCCCC [0, 1]");
    assert_eq!(farm.submit("-pe smp 2"), "SCCCccCSCCCCCC [3, 4]");
    assert_eq!(farm.submit(""), "SCCcCCCSCCCCCC [2]");
    assert_eq!(farm.submit("-pe smp 4"), "SCCCCCCSccccCC [6, 7, 8, 9]");
    assert_eq!(farm.submit("-pe smp 2-"), "SCCCCCcSCCCCcc [5, 10, 11]");
    assert_eq!(farm.submit(""), "waits");
    farm.assert_reason(6, "for the scheduler's params BIND");
}

#[test]
fn a_parallel_job_is_bound_on_each_host_for_its_slots_there() {
    let mut farm = Farm::of(&[SMT, TWO_SOCKETS], "none");
    assert_eq!(
        farm.submit("-pe mpi 6 -bamount 2"),
        "ScttcttScttctt [0, 1, 2, 3, 4, 5, 6, 7] + SccccScccc [0, 1, 2, 3, 4, 5, 6, 7]"
    );
    farm.finish(1);
    assert_eq!(farm.submit("-pe mpi 6 -btype host -bamount 1"), "ScttCTTSCTTCTT [0, 4] + ScCCCSCCCC [0]");
}

#[test]
fn reasons_tell_what_can_never_fit_from_what_is_taken() {
    let mut farm = Farm::of(&[TWO_SOCKETS], "none");
    for options in ["linear:9", "explicit:2,0", "explicit:0,0", "explicit:0,0"] {
        farm.submit(&format!("-binding {options}"));
    }
    farm.assert_reason(1, "wants 9 cores on one host for its binding; the most any host has is 8 (detected on n0)");
    farm.assert_reason(2, "there are no such positions");
    farm.assert_reason(4, "7 of 8 are unbound, but not in the positions it names");
}

#[test]
fn cores_are_kept_for_a_wide_job_and_lent_only_to_those_that_end_in_time() {
    let mut farm = Farm::of(&[TWO_SOCKETS], "none");
    farm.submit("-binding linear:4 -l h_rt=100");
    assert_eq!(farm.submit("-binding linear:8 -l h_rt=100"), "waits");
    assert_eq!(farm.submit("-binding linear:1 -l h_rt=500"), "waits");
    farm.assert_reason(3, "is kept for job 2");
    assert_eq!(farm.submit("-binding linear:1 -l h_rt=50"), "SCCCCScCCC [4]");
    for job in [4, 1] {
        farm.finish(job);
    }
    assert_eq!([farm.given(2), farm.given(3)], ["SccccScccc [0, 1, 2, 3, 4, 5, 6, 7]", "waits"]);
}

#[test]
fn an_advance_reservation_keeps_its_cores_for_its_own_jobs() {
    let mut farm = Farm::of(&[TWO_SOCKETS], "core");
    let (resources, start) = (spec("-pe smp 6").resources, farm.0.now);
    let spec =
        Box::new(ReservationSpec { resources, start, end: start + Span::from_seconds(999), ..Default::default() });
    farm.0.ask("root", Request::Reserve { spec, verify_only: false }).unwrap();
    assert_eq!(farm.submit("-ar 1 -pe smp 2"), "SCCCCSccCC [4, 5]");
    assert_eq!(farm.submit("-ar 1 -binding linear:5"), "waits");
    farm.assert_reason(2, "4 of 6 (set by advance reservation 1)");
    assert_eq!(farm.submit("-pe smp 1-8"), "SCCCCSCCcc [6, 7]");
}

#[test]
fn no_processor_is_given_twice_and_every_job_gets_its_turn() {
    let requests = [
        "",
        "-pe smp 1-5",
        "-pe mpi 7",
        "-pe mpi 3 -bunit T -bamount 3",
        "-bunit N",
        "-bunit S",
        "-binding linear:3",
        "-binding env striding:2:3",
        "-binding explicit:1,0:0,1",
    ];
    let (mut farm, mut random) = (Farm::of(&[SMT, TWO_SOCKETS, FOUR_NODES], "core"), fastrand::Rng::with_seed(8));
    let mut submitted = 0;
    while submitted < 300 || !farm.0.runs.is_empty() {
        farm.0.set_time(farm.0.now + Span::from_seconds(5));
        if submitted < 300 && random.bool() {
            farm.submit(&format!("{} -l h_rt={}", random.choice(requests).unwrap(), random.u32(5..200)));
            submitted += 1;
        } else if let Some(&(job, _)) = random.choice(farm.0.runs.keys()) {
            farm.finish(job.0);
        }
        let mut held = BTreeSet::new();
        for on in farm.0.runs.values().flat_map(|run| &run.allocation.bound.as_ref().unwrap().hosts) {
            assert!(on.processors.iter().all(|processor| held.insert((&on.host, processor))), "{on:?}");
        }
    }
    assert_eq!(farm.0.started.len(), 300);
}
