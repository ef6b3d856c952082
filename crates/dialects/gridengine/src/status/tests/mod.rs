//! Each report, printed from a sample cluster.

mod sample;

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::ffi::OsStringExt;
use std::sync::Arc;

use model::api::{JobDetail, QuotaScope, QuotaUse, Source, Status};
use model::config::{Config, QuotaFilter, QuotaRule, QuotaSet};
use model::job::{HostPath, Payload, Variable};
use model::{Amount, NameValue, Value, ValueType};
use proptest::prelude::*;
use quick_xml::events::Event;

use super::describe::describe_job;
use super::options::{self, Options};
use super::rows::Rows;
use super::{describe_xml, qhost, qquota, qstat};
use crate::report::arguments::{self, Argument};
use crate::testing::{printed, seeded, words};

fn qstat_of(status: &Status, line: &str) -> String {
    let options = Options::new(&arguments::parse(&words(line), options::FLAGS).unwrap()).unwrap();
    printed(|out| qstat::write_listing(out, &Rows { status, options: &options, config: None }))
}

fn qhost_of(status: &Status, line: &str) -> String {
    let request = qhost::Request::new(&arguments::parse(&words(line), qhost::FLAGS).unwrap()).unwrap();
    printed(|out| request.write(out, &Rows { status, options: &qhost::row_options(), config: None }))
}

fn transcript(command: &str, lines: &[&str], run: impl Fn(&str) -> String) -> String {
    lines.iter().map(|line| format!("$ {command} {line}\n{}", run(line))).collect()
}

fn detail(view: model::api::JobView, payload: Payload) -> JobDetail {
    let payload = Some(Arc::new(payload));
    JobDetail {
        view,
        successors: Vec::new(),
        task_successors: Vec::new(),
        private: true,
        payload,
        waiting: None,
        delays: Vec::new(),
        silent_hosts: Vec::new(),
    }
}

#[test]
fn qstat_tables() {
    let lines = [
        "-s a",
        "-g d -s p",
        "-g t -s r",
        "-t -s r",
        "-r -s rhj",
        "-ext -s r",
        "-urg -pri -s z",
        "-explain a",
        "-g c -ext",
    ];
    insta::assert_snapshot!(transcript("qstat", &lines, |line| qstat_of(&sample::status(), line)));
}

#[test]
fn qstat_xml() {
    let lines = ["-xml -r -s rhj", "-xml -explain a -s hu"];
    insta::assert_snapshot!(transcript("qstat", &lines, |line| qstat_of(&sample::status(), line)));
}

#[test]
fn an_empty_listing_has_no_header() {
    assert_eq!(qstat_of(&Status::default(), ""), "");
}

#[test]
fn jobs_have_the_same_json_fields_in_every_state() {
    let listing: serde_json::Value = serde_json::from_str(&qstat_of(&sample::status(), "--json -s az -g t")).unwrap();
    let jobs = listing["jobs"].as_array().unwrap();
    let states: Vec<_> = jobs.iter().map(|job| format!("{} {}", job["id"], job["state"].as_str().unwrap())).collect();
    let expected = "1 running, 2 suspended, 2 starting, 4 waiting, 2 error, 2 waiting, 2 held, 3 held, 5 finished";
    assert_eq!(states.join(", "), expected);
    let fields = |job: &serde_json::Value| job.as_object().unwrap().keys().cloned().collect::<Vec<_>>();
    assert!(jobs.iter().all(|job| fields(job) == fields(&jobs[0])));
    assert_eq!((&listing["schema"], &jobs[0]["usage"]["wallclock_s"]), (&1.into(), &60.0.into()));
}

#[test]
fn qhost_tables() {
    let mut status = sample::status();
    status.hosts[1].resources.push(sample::resource("gpu", ValueType::Int, "2", Source::Consumable));
    insta::assert_snapshot!(transcript("qhost", &["-j -F gpu", "-q -j -ncb -F"], |line| qhost_of(&status, line)));
}

#[test]
fn a_job_in_full() {
    let mut payload = Payload { script: Some("true\n".into()), ..Payload::default() };
    payload.command.program = "job.sh".into();
    payload.command.stdout.push(HostPath { host: None, path: "out.log".into() });
    payload.environment.variables.push(Variable::new("SAMPLE", "s1"));
    let detail = detail(sample::status().jobs.remove(1), payload);
    insta::assert_snapshot!(printed(|out| describe_job(out, &detail, true)));
}

#[test]
fn qquota_shows_the_shares_that_apply() {
    let filter = |each, name: &str| Some(QuotaFilter { each, include: vec![name.into()], exclude: Vec::new() });
    let rule = QuotaRule { users: filter(true, "*"), hosts: filter(false, "node*"), ..QuotaRule::default() };
    let set = QuotaSet { name: "fair".into(), enabled: true, rules: vec![rule], ..QuotaSet::default() };
    let config = Config { quota_sets: vec![set], ..Config::new_cell("head", "root") };
    let share = |user: &str, used: u32| QuotaUse {
        set: "fair".into(),
        rule: 0,
        scope: QuotaScope { user: Some(user.into()), ..QuotaScope::default() },
        complex: "slots".into(),
        kind: ValueType::Int,
        limit: Value::Number(Amount::whole(4)),
        used: Some(Amount::whole(used)),
    };
    let uses = [share("ann", 3), share("ben", 1), share("cy", 0)];
    let run = |line: &str| {
        printed(|out| qquota::write(out, &arguments::parse(&words(line), qquota::FLAGS).unwrap(), &config, &uses))
    };
    insta::assert_snapshot!(transcript("qquota", &["-u *", "-u ann -l s -h node1 -xml", "-u ann -h head"], run));
}

#[test]
fn the_command_line_overrides_default_files() {
    let defaults = options::parse_defaults(b"# mine\r\n-u \"*\" -s rs  # everyone's\r\n\n-ext").unwrap();
    let typed = arguments::parse(&words("-u bob carol"), options::FLAGS).unwrap();
    let all = options::overlaid(defaults, typed);
    let shown: Vec<_> = all.iter().map(|argument| format!("{} {}", argument.flag, argument.text())).collect();
    assert_eq!(shown, ["-s rs", "-ext ", "-u bob,carol"]);
    let error = options::parse_defaults(b"-f\n-s rx").unwrap_err();
    assert!(format!("{error:#}").starts_with("line 2: -s: \"x\" is none of"), "{error:#}");
}

#[test]
fn mistakes_are_named() {
    let said = |line| {
        let arguments = arguments::parse(&words(line), options::FLAGS);
        arguments.and_then(|arguments: Vec<Argument>| Options::new(&arguments)).unwrap_err().to_string()
    };
    assert_eq!(said("-xlm"), "unknown option \"-xlm\"; did you mean \"-xml\"?");
    assert_eq!(said("-u -f"), "option -u must be followed by user,...");
    assert_eq!(said("-g x"), "-g: \"x\" is none of the letters cdt");
    assert_eq!(said("17"), "\"17\" belongs to no option; -help lists the options");
}

/// The names of a document's elements. It must be well formed, and hold only characters that XML allows.
fn elements(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Vec<Vec<u8>> {
    let document = printed(write);
    assert!(
        !document
            .contains(|c| matches!(c, '\0'..='\x08' | '\x0b' | '\x0c' | '\x0e'..='\x1f' | '\u{fffe}' | '\u{ffff}'))
    );
    let mut reader = quick_xml::Reader::from_str(&document);
    let mut names = Vec::new();
    loop {
        match reader.read_event().unwrap() {
            Event::Start(start) => {
                for attribute in start.attributes() {
                    attribute.unwrap().unescape_value().unwrap();
                }
                names.push(start.name().0.to_vec());
            }
            Event::GeneralRef(entity) => {
                let is_character = entity.resolve_char_ref().unwrap().is_some();
                assert!(is_character || ["lt", "gt", "amp", "apos", "quot"].contains(&&*entity.decode().unwrap()))
            }
            Event::Eof => return names,
            _ => {}
        }
    }
}

/// Every XML report on a job that has `bytes` wherever a user can put text.
fn structures(bytes: &[u8]) -> [Vec<Vec<u8>>; 3] {
    let text = String::from_utf8_lossy(bytes);
    let mut status = sample::status();
    for view in &mut status.jobs {
        let spec = &mut Arc::make_mut(&mut view.job).spec;
        (spec.name, spec.account) = (text.as_ref().into(), Some(text.as_ref().into()));
        spec.resources_mut().soft = vec![NameValue::new(text.as_ref(), text.as_ref())];
    }
    let mut payload = Payload::default();
    (payload.command.program, payload.command.arguments) = (bytes.into(), vec![bytes.into()]);
    payload.environment.variables.push(Variable::new(bytes, bytes));
    let details = [detail(status.jobs[0].clone(), payload)];
    [
        elements(|out| out.write_all(qstat_of(&status, "-xml -r -f").as_bytes())),
        elements(|out| out.write_all(qhost_of(&status, "-xml -j -q").as_bytes())),
        elements(|out| describe_xml::write_jobs(out, &details, &Config::default(), true)),
    ]
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn no_text_changes_the_structure_of_xml(markup in "[<>&'\"/a\\]\\x00\\n\u{ffff}]{0,12}", bytes: Vec<u8>) {
        prop_assert_eq!(structures(&[markup.as_bytes(), &bytes].concat()), structures(b"plain"));
    }

    #[test]
    fn any_words_get_a_listing_or_an_error(
        typed in prop::collection::vec(prop_oneof![
            4 => prop::sample::select(options::FLAGS).prop_map(|flag| OsString::from(flag.name)),
            2 => "[acdhprstzA,*=]{0,3}".prop_map(OsString::from),
            1 => any::<Vec<u8>>().prop_map(OsString::from_vec),
        ], 0..5),
    ) {
        match arguments::parse(&typed, options::FLAGS).and_then(|arguments| Options::new(&arguments)) {
            Ok(options) => {
                let rows = Rows { status: &sample::status(), options: &options, config: None };
                prop_assert!(qstat::write_listing(&mut io::sink(), &rows).is_ok());
            }
            Err(error) => prop_assert!(!error.to_string().is_empty()),
        }
    }

    #[test]
    fn folded_tasks_are_the_same_tasks(members in prop::collection::btree_set(1..40u32, 1..20)) {
        let folded = crate::report::show::tasks(&members.iter().copied().collect()).to_string();
        let ranges = folded.split(',').map(|range| crate::options::notation::task_range(range).unwrap());
        prop_assert!(ranges.flat_map(|range| range.iter()).eq(members));
    }
}
