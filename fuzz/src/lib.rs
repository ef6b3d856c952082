//! What the targets share. Whatever a parser accepts goes on into a real cluster, which must not panic either.

use cell::Manifest;
use gridengine::options::{ParsedJob, Tool, read_line};
use model::api::{DetailQuery, Reply, Request, Selection, StatusQuery, Submission};
use model::config::Config;
use model::exec::{HostFacts, Load};
use model::topology::{Domain, Topology};
use model::{NameValue, Span, Timestamp};
use sim::replay::Site;
use sim::rig::{HEAD, Rig};
use torque::request::{directives, options};

#[path = "../../src/dialects.rs"]
mod dialects;

pub const NOW: Timestamp = Timestamp::from_seconds(1_800_000_000);
pub const HOST: &str = "node";

pub const OPTIONS: [&str; 6] = [
    "-N a -pe smp 2-3,1 -l h_rt=1:0:0,m_mem_free=1.5G,gpu=1 -q all.q@@allhosts -t 1-9:2 -tc 2 -R y",
    "-N b -pe mpi 9- -masterq * -soft -l arch=!(a|b*)&[a-z]? -hard -hold_jid 1,a -js 2 -p -1 -dl 203101010000",
    "-N c -binding env striding:2:1:0,0 -a 202701021530.45 -m be -M me@x -o n:out -v A='x,y' -ac a=1 -c 1:0",
    "-N d -bunit T -bamount 2 -btype host -l slots=2 -hold_jid_ad 1 -t 1-9:2 -w e -r y -now y",
    "-N e -binding explicit:0,1:0,0 -adds l_hard h_rt 60 -clears l_hard mf -clearp q_hard -hold_ok 2",
    "-N f -l h_rt=100",
];

pub const PBS_SCRIPTS: [&str; 3] = [
    "#PBS -N a -l nodes=1:ppn=2:gpus=1+node:fast,walltime=1:02:03,mem=2gb -t 0-9,12%3 -j oe -o h:/$PBS_JOBID -m abe\n",
    "#PBS -N b -lselect=2:ncpus=2:mem=1gb,pmem=1mw -W depend=afterok:1[].s:2,afteranyarray:1[][2] -a 202701021530.45\n",
    "#PBS -N c -l procs=3,cput=9 -v A='x,y',B -q all.q@s -W x=advres:1 -F \"a b\" \\\n -p -5 -h -r n\n",
];

/// The job of a script's `#PBS` lines.
pub fn pbs_submission(script: &[u8]) -> Option<Request> {
    let mut parsed = options::ParsedJob::new();
    for directive in directives::read(script, directives::PREFIX.as_bytes()).directives {
        for (flag, value) in &directive.read.ok()?.options {
            parsed.apply(*flag, value).ok()?;
        }
    }
    let only_tasks = parsed.take_array().ok()?;
    let spec = parsed.job.spec;
    let payload = parsed.job.payload.into();
    let holds = parsed.job.holds;
    Some(Request::Submit(Box::new(Submission { spec, payload, holds, only_tasks, ..Submission::default() })))
}

/// Writes first inputs to the directory that `SEEDS` names. Made here, they follow the formats as those change.
pub fn sow(seeds: impl IntoIterator<Item = (u8, Vec<u8>)>) {
    // Every target calls this before its first input.
    frontend::dialect::register(dialects::ALL);
    let Some(directory) = std::env::var_os("SEEDS").map(std::path::PathBuf::from) else { return };
    for (number, (selector, seed)) in seeds.into_iter().enumerate() {
        std::fs::write(directory.join(format!("seed-{number}")), [&[selector], &seed[..]].concat()).unwrap();
    }
}

/// `-@` would have the parser open whatever path the fuzzer thinks of.
pub fn includes_a_file(text: &[u8]) -> bool {
    let unquoted: Vec<u8> = text.iter().copied().filter(|byte| !b"'\"".contains(byte)).collect();
    unquoted.windows(2).any(|pair| pair == b"-@")
}

pub fn parsed(tool: Tool, options: &[u8]) -> Option<ParsedJob> {
    let mut parsed = ParsedJob::default();
    parsed.apply(&read_line(tool, options).ok()?).ok()?;
    Some(parsed)
}

pub fn submission(parsed: ParsedJob) -> Option<Request> {
    Some(Request::Submit(Box::new(parsed.into_submission().ok()?)))
}

pub fn manifest() -> Manifest {
    Manifest {
        id: "cell".into(),
        master: HEAD.into(),
        address: HEAD.into(),
        listen: std::net::Ipv4Addr::LOCALHOST.into(),
        port: 1,
        failover: false,
        standbys: Vec::new(),
    }
}

pub fn host() -> (HostFacts, Load) {
    let cores = vec![vec![0, 2].into(), vec![1, 3].into()];
    let topology = Topology { domains: vec![Domain { socket: 0, node: 0, cores }] };
    let values = [("np_load_avg", "0.1"), ("num_proc", "4"), ("mem_free", "4G"), ("arch", "lx")];
    let host = values.map(|(name, value)| NameValue::new(name, value)).into();
    let capacities = vec![NameValue::new("m_mem_free", "8G"), NameValue::new("gpu", "2")];
    let facts = HostFacts { processors: 4, capacities, topology: topology.into(), ..HostFacts::default() };
    (facts, Load { host, ..Load::default() })
}

/// One host, on which job 1 has one task running and others waiting.
pub fn cluster() -> Rig {
    let (mut config, (facts, load)) = (Config::new_cell(HEAD, "root"), host());
    config.admin_hosts.insert(HOST.into());
    let mut rig = Site { config, hosts: vec![(HOST.into(), facts, load)], ..Site::pool(1) }.rig(NOW);
    rig.ask("root", parsed(Tool::Qsub, OPTIONS[0].as_bytes()).and_then(submission).unwrap()).unwrap();
    rig
}

/// Asks for every reason and listing, lets time pass, and ends what runs.
pub fn exercise(rig: &mut Rig) {
    let users = vec!["*".into()];
    let selection = Selection { jobs: Vec::new(), users: users.clone() };
    let details = Request::Detail(DetailQuery { selection, reasons: true, ..DetailQuery::default() });
    if let Ok(Reply::Detail(details)) = rig.ask("root", details) {
        for detail in &details.jobs {
            frontend::reasons::of_job(detail);
        }
    }
    let status = StatusQuery { users, ranking: true, queues: true, hosts: true, ..StatusQuery::default() };
    for request in [Request::Status(status.into()), Request::Quotas, Request::Shares] {
        let _ = rig.ask("root", request);
    }
    rig.set_time(rig.now + Span::from_seconds(86_400));
    for task in rig.runs.keys().copied().collect::<Vec<_>>() {
        rig.finish(task);
    }
    rig.run_until_idle();
}

/// A cluster costs far more than a parser, so `PARSE_ONLY` leaves it out.
pub fn with_cluster(act: impl FnOnce(&mut Rig)) {
    if std::env::var_os("PARSE_ONLY").is_none() {
        let mut rig = cluster();
        act(&mut rig);
        exercise(&mut rig);
    }
}

pub fn serve(request: Request) {
    with_cluster(|rig| drop(rig.ask("root", request)));
}
