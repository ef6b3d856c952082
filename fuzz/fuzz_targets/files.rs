//! Scripts, request files and configuration files. A configuration that reads is also put in force.
#![no_main]

use std::path::Path;
use std::sync::LazyLock;

use gridengine::conf::{self, Source};
use gridmill_fuzz::*;
use model::api::Request;
use model::config::{Config, Edit, Kind, Kind::*, Object};

const KINDS: [Kind; 16] = [
    Complex, ExecHost, HostGroup, Queue, Pe, Userset, Project, User, Calendar, Checkpoint, HostConfig, Manager,
    QuotaSets, Global, Scheduler, ShareTree,
];

const WRITTEN: [(Kind, &str); 8] = [
    (Complex, "#name shortcut type relop requestable consumable default urgency\nslots s INT <= YES YES 1 1000\n"),
    (ExecHost, "hostname node\nload_scaling np_load_avg=1.5\ncomplex_values gpu=3(0 2-3),slots=2, \\\n h_vmem=1G\n"),
    (Queue, "qname all.q\nslots 4,[@allhosts=2],[node=3]\nsubordinate_list slots=2(all.q:1:sr)\nh_rt 1:0:0\n"),
    (Queue, "qname all.q\ncalendar c\nload_thresholds np_load_avg=1.75\nsuspend_thresholds mem_free=1G\n"),
    (Calendar, "calendar_name c\nyear 1.1.2027,15.jan.2027-1.2.2027=6-20:30=on\nweek mon-fri=20-6=suspended sat=off\n"),
    (QuotaSets, "{\nname q\nenabled true\nlimit name r users {*,!a} hosts {@allhosts} to slots=$num_proc*2,gpu=1\n}\n"),
    (Scheduler, "load_formula np_load_avg-slots*0.5\nparams POLICY=short_first,MAX_WAIT=1:0,BIND=core\nhalftime 1\n"),
    (
        ShareTree,
        "id=0\nname=Root\ntype=0\nshares=1\nchildnodes=1\nid=1\nname=default\ntype=0\nshares=9\nchildnodes=NONE\n",
    ),
];

const QMGR: &str = "create queue q queue_type=Execution\nset queue q resources_max.walltime = 1:00:00\n\
    s q q acl_users += \"a,b\"; set queue q max_running=2\ncreate node n np=2,properties=fast\nset server default_queue = q\n";

static NEW_CELL: LazyLock<Config> = LazyLock::new(|| Config::new_cell(HOST, "root"));

fn seeds() -> Vec<(u8, Vec<u8>)> {
    let selector = |kind| KINDS.iter().position(|&known| known == kind).unwrap() as u8;
    let printed = KINDS.map(|kind| {
        let existing = NEW_CELL.objects().find(|object| object.key().kind == kind);
        (kind, conf::print(&existing.unwrap_or_else(|| Object::template(kind, "x"))))
    });
    let files = printed.into_iter().chain(WRITTEN.map(|(kind, text)| (kind, text.to_owned())));
    let scripts =
        OPTIONS.map(|options| format!("#!/bin/sh\r\n#$ {options} # why\n#PBS -l nodes=1\necho $SGE_TASK_ID\n"));
    let scripts = scripts.into_iter().chain(OPTIONS.map(String::from)).map(|text| (b's', text.into()));
    let scripts = scripts.chain(PBS_SCRIPTS.into_iter().chain([QMGR]).map(|text| (b't', text.into())));
    files.flat_map(|(kind, text)| [(selector(kind), text.clone().into()), (b's', text.into())]).chain(scripts).collect()
}

fn configure(kind: Kind, text: &[u8]) {
    let Ok(reading) = conf::read(kind, &Source::new(Path::new("global"), text), &NEW_CELL).checked() else { return };
    for object in &reading.objects {
        conf::print(object);
    }
    serve(Request::ChangeConfig {
        based_on: None,
        uids: Vec::new(),
        edits: reading.objects.into_iter().map(Edit::Put).collect(),
    });
}

libfuzzer_sys::fuzz_target!(init: sow(seeds()), |input: &[u8]| {
    let Some((&selector, text)) = input.split_first() else { return };
    match KINDS.get(usize::from(selector)) {
        Some(&kind) => configure(kind, text),
        None if selector == b't' => drop(torque::check::file(Path::new("file"), text)),
        None if includes_a_file(text) => {}
        None => drop(gridengine::submit::check_file(Path::new("file"), text)),
    }
});
