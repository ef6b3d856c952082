//! Records written as lines, read back, and reported by `qacct`.

use model::accounting::{ExitStatus, Failure, LimitExceeded, Record, Rusage, Usage};
use model::job::{Allocation, Part, Shape, SlotRange};
use model::{Amount, AttemptId, JobId, NameValue, QueueInstance, Timestamp, ValueType};
use proptest::prelude::*;

use super::detail::{self, Style};
use super::line::BadLine;
use super::{Entry, line, qacct};
use crate::testing::{printed, seeded, words};

fn record(job: u64, user: &str, host: &str) -> Record {
    let instance = QueueInstance { queue: "all.q".into(), host: host.into() };
    let started = Timestamp::from_seconds(1_700_000_000 + job as i64 * 10 * 86_400);
    Record {
        step: AttemptId { job: JobId(job), task: 7, number: 0 }.main_step(),
        is_array: true,
        is_final: true,
        name: "sweep".into(),
        dialect: Default::default(),
        user: user.into(),
        group: "lab".into(),
        account: None,
        project: None,
        department: "defaultdepartment".into(),
        priority: -5,
        requests: vec![NameValue::new("h_vmem", "1G"), NameValue::new("h_rt", "600")],
        requested_queues: Vec::new(),
        submission: None,
        shape: Shape::Parallel { pe: "smp".into(), slots: vec![SlotRange { min: 2, max: 2 }] },
        reservation: None,
        allocation: Allocation {
            pe: Some("smp".into()),
            parts: vec![Part { instance: instance.clone(), slots: 2 }],
            ..Allocation::default()
        },
        instance,
        submitted: Timestamp::from_seconds(1_700_000_000),
        started,
        ended: Timestamp(started.0 + 90_500),
        status: Some(ExitStatus::Code(3)),
        failure: None,
        usage: Usage { cpu_us: 82_000_000, mem_kib_seconds: 5 << 19, io_bytes: 1 << 27, ..Usage::default() },
        rusage: Rusage { user_us: 80_500_000, system_us: 1_500_000, max_rss_kib: 2048, ..Rusage::default() },
        ..Record::default()
    }
}

fn killed() -> Record {
    let allowed = Amount::whole(600);
    let reached = Amount::whole(601);
    let exceeded = LimitExceeded {
        limit: "h_rt".into(),
        kind: ValueType::Time,
        allowed,
        reached,
        source: "the clock".into(),
        too_small: false,
    };
    let failure = Some(Failure::Limit(Box::new(exceeded)));
    Record { status: Some(ExitStatus::Signal(9)), failure, ..record(1, "alice", "node1") }
}

fn qacct(history: &str, options: &str) -> (u8, String) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, history).unwrap();
    let arguments = [vec!["-f".into(), file.path().into()], words(options)].concat();
    let mut status = 0;
    let text = printed(|out| qacct::main(&arguments, out).map(|code| status = code).map_err(std::io::Error::other));
    (status, text)
}

fn history() -> String {
    let records = [record(1, "alice", "node1"), record(2, "bartholomew", "node2"), record(3, "alice", "node2")];
    super::HEADER.to_owned() + &records.iter().map(line).collect::<String>()
}

#[test]
fn a_line_has_the_fields_of_accounting_5() {
    assert_eq!(
        line(&killed()),
        "all.q:node1:lab:alice:sweep:1:sge:-5:1700000000:1700864000:1700864090:37:137:90:80.500000:1.500000:\
         2048.000000:0:0:0:0:0:0:0:0.000000:0:0:0:0:0:0:NONE:defaultdepartment:smp:2:7:82.000000:2.500000:0.125000:\
         -l h_rt=600,h_vmem=1G -pe smp 2:0.000000:NONE:0.000000:0:0\n"
    );
}

#[test]
fn a_record_in_full() {
    let shown = |record: &Record, style| {
        let text = printed(|out| detail::write(out, &record.into(), Some(record), style));
        let wanted = ["failed", "exit_status", "ru_maxrss", "wallclock", "deleted_by", "mem"];
        text.lines().filter(|line| wanted.iter().any(|label| line.starts_with(label))).collect::<Vec<_>>().join("\n")
    };
    insta::assert_snapshot!(shown(&killed(), Style::Classic), @r"
    failed       37  : qmaster enforced h_rt, h_cpu, or h_vmem limit
    exit_status  137                  (Killed)
    ru_maxrss    2.000MB
    mem          2.500GBs
    ");
    let deleted = Record { failure: Some(Failure::Deleted { by: "bob@head".into() }), ..killed() };
    insta::assert_snapshot!(shown(&deleted, Style::Univa), @r"
    failed       100 : assumedly after job
    deleted_by   bob@head
    exit_status  137
    ru_maxrss    2.000MB
    wallclock    90.500
    mem          2.500GBs
    ");
}

#[test]
fn sums() {
    let each = ["", "-o", "-h NODE2.example.org -slots", "-q all.q@*2", "-P none", "--json -o alice"];
    insta::assert_snapshot!(
        each.map(|options| format!("$ qacct {options}\n{}", qacct(&history(), options).1)).concat()
    );
}

#[test]
fn options_pick_records() {
    let picked = |options: &str| {
        let (status, text) = qacct(&history(), options);
        (status, text.lines().filter_map(|line| line.strip_prefix("jobnumber    ")).collect::<Vec<_>>().join(" "))
    };
    assert_eq!(picked("-j -b 202312010000"), (0, "2 3".into()));
    assert_eq!(picked("-j -e 202312100000 -d 10"), (0, "2".into()));
    assert_eq!(picked("-j sw* -o alice"), (0, "1 3".into()));
    assert_eq!(picked("-j 2 -t 1-9:2"), (0, "2".into()));
    assert_eq!(picked("-j 2 -t 2-8:2"), (1, String::new()));
}

#[test]
fn a_bad_line_costs_only_itself() {
    assert_eq!(qacct(&format!("no record\n{}", history()), "-o"), qacct(&history(), "-o"));
}

#[test]
fn longer_lines_with_milliseconds_read_like_classic_ones() {
    let classic = line(&killed());
    for length in [52, 74] {
        let mut fields: Vec<String> = classic.trim_end().split(':').map(Into::into).collect();
        for time in fields[8..11].iter_mut() {
            *time += "250";
        }
        fields.resize(length, "NONE".into());
        assert_eq!(fields.join(":").parse(), Ok(Entry::from(&killed())));
    }
    assert_eq!("a:b".parse::<Entry>(), Err(BadLine::TooShort(2)));
}

/// The schema is fixed: this may gain fields, and nothing else.
#[test]
fn json_of_a_finished_attempt() {
    insta::assert_snapshot!(serde_json::to_string_pretty(&frontend::json::Job::from(&killed())).unwrap());
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn a_line_round_trips_whatever_its_text(text in "[:\n\r\u{85} a#]{0,6}\\PC{0,6}", job: u32, cpu_us in 0..1u64 << 50) {
        let mut record = record(job.into(), &text, "node1");
        (record.name, record.account) = (text.as_str().into(), Some(text.as_str().into()));
        record.requests.push(NameValue::new("tag", text.as_str()));
        (record.usage.cpu_us, record.started, record.ended) = (cpu_us, record.submitted, record.submitted);
        let written = line(&record);
        prop_assert_eq!((written.split(':').count(), written.matches(char::is_control).count()), (45, 1));
        let read: Entry = written.trim_end().parse().unwrap();
        prop_assert_eq!((read.job, read.cpu), (job.into(), cpu_us as f64 / 1e6));
        prop_assert_eq!(format!("{read}\n"), written);
    }

    #[test]
    fn a_damaged_line_is_printed_or_its_field_is_named(
        field in 1..=45usize,
        text in prop_oneof!["-?[0-9]{1,20}", "nan|inf|-inf|1e308", "[^:\n]{0,8}"],
    ) {
        let good = line(&killed());
        let mut fields: Vec<&str> = good.trim_end().split(':').collect();
        fields[field - 1] = &text;
        match fields.join(":").parse::<Entry>() {
            Ok(entry) => {
                prop_assert_eq!(printed(|out| detail::write(out, &entry, None, Style::Classic)).lines().count(), 45);
                prop_assert!(serde_json::to_string(&frontend::json::Job::from(&entry)).is_ok());
            }
            Err(error) => prop_assert_eq!(error, BadLine::NotANumber { field, text: text.trim().into() }),
        }
    }
}
