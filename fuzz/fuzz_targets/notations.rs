//! The parsers of one line or one word. A job that reads is also submitted.
#![no_main]

use bstr::ByteSlice;
use gridengine::accounting::Entry;
use gridengine::jsv::{Conversation, Origin};
use gridengine::options::{Attribute, ParsedJob, Tool};
use gridmill_fuzz::*;
use model::ValueType::*;
use model::config::{CalendarEntry, Formula, Typed};
use model::exec::{Load, Report};
use model::pattern::Pattern;
use model::units::Inventory;
use sim::replay::Site;
use wire::identity::Authority;
use wire::join::Invitation;

const SEEDS: [(u8, &str); 21] = [
    (b'n', "node:mem_free:1.5G\nglobal:gpu:2\nnode.x:np_load_avg:0.5\nother:a:b"),
    (b'u', "postgres://ann:hush@db:6000,[::1]/grid?sslmode=verify-full&sslrootcert=/a%20b&connect_timeout=3"),
    (b'u', "sqlite:/a"),
    (b'/', "rchar: 18446744073709551615\nwchar: 0\nVmSize:\t 9 kB"),
    (b'/', "4:cpu,cpuacct:/a/b\n0::/c\n\n31 1 0:2 /a /sys/cpu rw shared:1 - cgroup cgroup rw,cpu,cpuacct"),
    (b'b', PBS_SCRIPTS[0]),
    (b'b', PBS_SCRIPTS[1]),
    (b'b', PBS_SCRIPTS[2]),
    (
        b'l',
        "01/02/2027 03:04:05;E;7[1].s;user=a exec_host=n/0-3,5+m/0 resources_used.walltime=01:00:00 Resource_List.mem=2gb",
    ),
    (b'r', "-a 203001010000 -d 1:0:0 -e 203101010000 -u a,!@b -pe smp 2"),
    (b'v', "1.5G"),
    (b'v', "1:02:03"),
    (b'v', "3(a 0-1)"),
    (b'v', "np_load_avg-$slots*0.1"),
    (b'v', "1.1.2027-2.feb.2027=6-20:30=on"),
    (b'v', "0-3,8,10-11"),
    (b'p', "!(a*|[b-d]?)&c\nabc"),
    (b't', "2030/01/31 12:00:59 +02:00"),
    (b's', "7 100 5 60 4 -1 -1 -1 600 -1 1 3 3 -1 -1 -1 -1 -1"),
    (
        b'a',
        "all.q:n:g:u:job:1:sge:0:10:20:30:0:0:10:1.5:0.5:9:0:0:0:0:1:0:0:0.0:0:0:0:0:1:1:NONE:d:smp:2:0:2.0:0.1:0.1:\
         -l h_rt=60 -q all.q -pe smp 2:0.0:NONE:100.0:0:0",
    ),
    (
        b'j',
        "SEND ENV\nSTARTED\nLOG INFO x\nPARAM pe_max 8\nPARAM t_step 3\nPARAM CMDARGS 1\nPARAM binding_strategy explicit\n\
         PARAM binding_exp_n 1\nPARAM binding_exp_socket0 0\nPARAM binding_exp_core0 1\nENV ADD A b\nRESULT STATE CORRECT",
    ),
];

fn submit(parsed: ParsedJob) {
    for attribute in Attribute::all() {
        attribute.show(&parsed);
    }
    if let Some(item) = submission(parsed) {
        serve(item);
    }
}

fn value(text: &str) {
    for kind in [Int, Double, Time, Memory, Bool, Map, String, Host] {
        let _ = kind.parse(text).map(|value| kind.show(&value));
    }
    let _ = Inventory::parse(text).map(|inventory| inventory.names().take(99).count());
    let _ = Formula::parse(text).map(|formula| formula.evaluate(|_| Some(1.0)));
    let _ = Vec::<CalendarEntry>::parse(text);
    let _ = execd::topology::ProcessorList::parse(text).map(|list| list.contains(1));
}

fn verifier(lines: &[u8]) -> Option<ParsedJob> {
    let mut job = parsed(Tool::Qsub, OPTIONS[0].as_bytes())?;
    let mut unsent = Vec::new();
    let origin = Origin { context: "client", tool: Tool::Qsub, user: "ann", group: "lab" };
    let mut conversation = Conversation::open(&job, &origin, &mut unsent);
    let verdict = lines.lines().find_map(|line| conversation.hear(line, &mut unsent, &mut |_| {}).transpose())?;
    conversation.conclude(verdict.ok()?, &mut job).ok().map(|_| job)
}

fn sensor(lines: &str) {
    let mut load = Load::default();
    for line in lines.lines() {
        let _ = execd::read_sensor_line(line, HOST, &mut load);
    }
    with_cluster(|rig| rig.report(HOST, Report::Load(load)));
}

fn from_proc(text: &str) {
    let _ = (shepherd::processes::field(text, "VmSize:"), shepherd::processes::io_bytes(text));
    let _ =
        text.split_once("\n\n").map(|(cgroups, mounts)| shepherd::hierarchy::v1_spawner_cgroups("", cgroups, mounts));
}

fn token() -> std::io::Result<Vec<u8>> {
    let cell = cell::Cell::at(concat!(env!("CARGO_MANIFEST_DIR"), "/target/inviter"))?;
    std::fs::create_dir_all(cell.private())?;
    Authority::create(&cell)?;
    Ok(Invitation { manifest: manifest(), identity: Authority::load(&cell)?.identity(HOST, 7)? }.token()?.into())
}

fn seeds() -> impl Iterator<Item = (u8, Vec<u8>)> {
    let written = OPTIONS.map(|options| (b'o', options)).into_iter().chain(SEEDS);
    written.map(|(selector, text)| (selector, text.into())).chain([(b'k', token().unwrap())])
}

libfuzzer_sys::fuzz_target!(
    init: sow(seeds()),
    |input: &[u8]| {
        let Some((selector, bytes)) = input.split_first() else { return };
        let text = bytes.to_str_lossy();
        match selector {
            // This is also how DRMAA reads its native specification.
            b'o' if !includes_a_file(bytes) => {
if let Some(item) = parsed(Tool::Qsub, bytes) {
submit(item);
}
},
            b'r' if !includes_a_file(bytes) => drop([Tool::Qrsub, Tool::Qalter, Tool::Qrsh].map(|tool| parsed(tool, bytes))),
            b'b' => {
if let Some(item) = pbs_submission(bytes) {
serve(item);
}
},
            b'l' => drop(torque::accounting::AccountingEntry::parse(&text).map(|line| {
                (line.processors(), line.seconds("resources_used.walltime"), line.bytes("Resource_List.mem"))
            })),
            b'j' => {
if let Some(item) = verifier(bytes) {
submit(item);
}
},
            b'v' => value(&text),
            b'p' => drop(text.split_once('\n').map(|(pattern, name)| Pattern::lenient(pattern).matches_any_case(name))),
            b't' => drop(drmaa::start_time::resolve(bytes.as_bstr(), NOW, &Site::pool(1).zone)),
            b's' => drop((sim::swf::max_procs(&text), sim::swf::job(&text))),
            b'a' => drop(text.parse::<Entry>().map(|it| (it.to_string(), it.resources(), frontend::json::Job::from(&it)))),
            b'n' => sensor(&text),
            b'/' => from_proc(&text),
            b'u' => drop(text.parse::<store::Location>().map(|location| (location.to_string(), location.url()))),
            // All that `gridmill join` does before it connects.
            b'k' => drop(text.parse::<Invitation>().map(|it| (it.identity.tls().is_ok(), it.manifest.endpoints()))),
            _ => {}
        }
    }
);
