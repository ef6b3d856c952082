//! The REST API, tokens and metrics of a real cluster. `.ci/web` has the pages and TLS.

use std::io::BufRead;

use crate::common::http::{Answer, Api};
use crate::common::{Cluster, until};
use serde_json::{Value, json};

#[track_caller]
fn assert_refused(answer: Answer, status: u16, words: &str) {
    assert!(answer.status == status && answer.json()["error"].as_str().unwrap().contains(words), "{answer:#?}");
}

#[test]
fn a_job_is_submitted_controlled_and_described_as_by_the_commands() {
    let cluster = Cluster::up();
    let api = cluster.api();
    let script = "echo \"$GREETING $1 $SGE_TASK_ID\"; echo oops >&2";
    let job = json!({
        "name": "<b>&'\"", "script": script, "arguments": ["a b"], "directory": cluster.work(), "hold": true,
        "environment": { "GREETING": "hello" }, "resources": { "h_rt": "0:1:0" }, "array": { "first": 1, "last": 3 },
        "idempotency_key": 7,
    });
    for _ in 0..2 {
        let answer = api.post("jobs", job.clone());
        assert_eq!((answer.status, answer.json()), (201, json!({ "schema": 1, "id": 1, "warnings": [] })));
    }
    assert_eq!(api.get("jobs").json()["jobs"], cluster.json("qstat --json")["jobs"]);
    assert_eq!(api.get("jobs/1").json(), cluster.json("gridmill why 1 --json"));
    assert_eq!(api.get("doctor").json(), cluster.json("gridmill doctor --json"));
    let host = &cluster.host;
    assert_eq!(api.get(&format!("hosts/{host}")).json(), cluster.json(&format!("gridmill why --json --host {host}")));
    assert_eq!(api.get("jobs/1/output").json()["problem"], "it has not run");

    assert_eq!(api.send("DELETE /api/v1/jobs/1?task=3", "", "").json()["changed"], true);
    assert_eq!(api.post("jobs/1/actions", json!({ "action": "hold" })).json()["changed"], false);
    assert_eq!(api.post("jobs/1/actions", json!({ "action": "release" })).json()["changed"], true);
    cluster.drain();
    assert_eq!(api.get("jobs/1/output?task=2").json()["text"], "hello a b 2\n");
    assert_eq!(api.get("jobs/1/output?task=1&stream=stderr").json()["text"], "oops\n");
    assert_eq!(api.get("jobs/1/log").json()["events"], cluster.json("gridmill log 1 --json")["events"]);
    assert_eq!(api.get("jobs/1/usage").json(), cluster.json("gridmill usage 1 --json"));
    assert_eq!(api.get("jobs/1/summary").json()["failed_tasks"], 1);
}

#[test]
fn a_script_from_windows_runs_with_a_warning() {
    let cluster = Cluster::up();
    let job = json!({ "script": "\u{feff}#!/bin/sh\r\necho ran >said\r\n", "directory": cluster.work() });
    let warnings = cluster.api().post("jobs", job).json()["warnings"].to_string();
    assert!(warnings.contains("byte-order mark") && warnings.contains("CRLF"), "{warnings}");
    cluster.drain();
    assert_eq!(cluster.ok("cat said"), "ran");
}

#[test]
fn bad_requests_are_refused_by_name_and_make_no_job() {
    let cluster = Cluster::up();
    let api = cluster.api();
    for (job, words) in [
        (json!({ "command": ["true"], "colour": "red" }), "colour"),
        (json!({ "command": ["true"], "resources": { "hvmem": "1G" } }), "did you mean \"h_vmem\""),
        (json!({ "script": "#!/bin/sh\n#$ -l h_rt=1\n" }), "line 2"),
        (json!({ "command": ["tr\0ue"] }), "NUL"),
        (json!({ "command": [] }), "either a script"),
        (json!({ "command": ["true"], "queues": [""] }), "queue's name is empty"),
        (json!({ "command": ["true"], "resources": { "h": "a\nb" } }), "control character"),
    ] {
        assert_refused(api.post("jobs", job), 422, words);
    }
    assert_refused(api.send("POST /api/v1/jobs", "", "{"), 400, "JSON");
    for twice in [
        r#""hold": true, "hold": false"#,
        r#""resources": {"h_rt": "1", "h_rt": "2"}"#,
        r#""environment": {"A": "1", "A": "2"}"#,
    ] {
        assert_refused(
            api.send("POST /api/v1/jobs", "", &format!(r#"{{"command": ["true"], {twice}}}"#)),
            422,
            "duplicate",
        );
    }
    assert_refused(api.get("jobs?user=a&user=b"), 400, "duplicate");
    assert_refused(api.get("jobs?host="), 422, "host is empty");
    assert_refused(api.get("jobs?owner=x"), 400, "owner");
    assert_refused(api.get("jobs/7"), 404, "does not exist");
    assert_refused(api.send("PUT /api/v1/jobs", "", ""), 405, "another method");
    assert_refused(api.get("hosts/elsewhere"), 404, "unknown execution host");
    assert_eq!(cluster.ok("qsub -terse -h -b y true"), "1");
    for part in ["", "/log", "/usage", "/output"] {
        assert_refused(api.get(&format!("jobs/1{part}?task=2")), 404, "has no tasks 2");
    }
}

#[test]
fn a_key_that_is_used_again_for_another_job_makes_that_job() {
    let cluster = Cluster::up();
    let api = cluster.api();
    let submit = |name| {
        let job = json!({ "name": name, "command": ["true"], "hold": true, "idempotency_key": 7 });
        api.post("jobs", job).json()["id"].take()
    };
    assert_eq!(["one", "other", "one", "other"].map(submit), [1, 2, 1, 2]);
}

#[test]
fn a_job_is_cleared_suspended_resumed_requeued_and_deleted() {
    let cluster = Cluster::up();
    let api = cluster.api();
    cluster.ok("qsub -cwd -r y -o logs/out -b y sleep 600");
    cluster.until_state(1, "Eqw");
    cluster.ok("mkdir logs");
    let act = |action| api.post("jobs/1/actions", json!({ "action": action })).json();
    for (action, state) in [("clear_error", "r"), ("suspend", "s"), ("resume", "r"), ("requeue", "Rr")] {
        assert_eq!(act(action)["changed"], true, "{action}");
        cluster.until_state(1, state);
    }
    assert_eq!(act("resume")["changed"], false);
    assert_eq!(act("delete"), json!({ "schema": 1, "changed": true, "stopping": true }));
    cluster.drain();
}

#[test]
fn pages_of_jobs_follow_one_another_and_filters_narrow_them() {
    let cluster = Cluster::up();
    cluster.ok("for n in 1 2 3; do qsub -cwd -sync y -N done$n -b y true; done; qsub -cwd -N Sleeper -b y sleep 600");
    cluster.ok("for n in 5 6 7; do qsub -h -N held$n -b y true; done");
    cluster.until_state(4, "r");
    let api = cluster.api();
    let pages = |filter: &str| {
        let (mut pages, mut from) = (Vec::new(), String::new());
        loop {
            let page = api.get(&format!("summaries?limit=2&{filter}{from}")).json();
            pages.push(
                page["summaries"].as_array().unwrap().iter().map(|job| job["id"].to_string()).collect::<String>(),
            );
            let Some(next) = page["next"].as_u64() else { return pages.join(" ") };
            from = format!("&before={next}");
        }
    };
    assert_eq!(pages(""), "76 54");
    assert_eq!(pages("state=finished"), "32 1");
    assert_eq!(pages("state=finished&text=DONE2"), "2");
    assert_eq!(pages("state=held"), "76 5");
    for filter in ["state=running", "text=sleep", "text=4", &format!("host={}.example.org", cluster.host)] {
        assert_eq!(pages(filter), "4", "{filter}");
    }
    assert_eq!(pages("user=someone-else"), "");
}

#[test]
fn tokens_outlive_the_master_as_hashes_until_they_expire_or_are_revoked() {
    let cluster = Cluster::up();
    let api = cluster.api();
    let brief = api.with_token(&cluster.ok("gridmill token new --expires-in 1s"));
    assert_refused(api.with_token("gridmill_guess").get("jobs"), 401, "unknown");
    assert_eq!(cluster.sh(&format!("grep -rqa {} \"$GRIDMILL_ROOT\"", api.token)).status, 1);
    cluster.assert_refused("gridmill token new --expires-in 400d", "366 days");

    cluster.kill("master");
    cluster.ok("gridmill up");
    let api = cluster.api().with_token(&api.token);
    let brief = api.with_token(&brief.token);
    assert_eq!(api.get("session").json()["is_manager"], true);
    until("the brief token has expired", || brief.get("jobs").status == 401);
    let id = cluster.json("gridmill token list --json")["tokens"][0]["id"].as_str().unwrap().to_owned();
    cluster.ok(&format!("gridmill token revoke {id}"));
    assert_refused(api.get("jobs"), 401, "revoked");
}

#[test]
fn a_link_signs_in_once_and_is_no_token_itself() {
    let cluster = Cluster::up();
    let api = cluster.api();
    let link = cluster.ok("gridmill web");
    let code = link.strip_prefix(&format!("http://{}/#/sign-in/", api.address)).unwrap();
    assert_eq!(api.with_token(code).get("jobs").status, 401);
    assert_eq!(api.post("session", json!({ "code": api.token })).status, 401);
    let session = api.with_token(api.post("session", json!({ "code": code })).json()["token"].as_str().unwrap());
    assert_refused(api.post("session", json!({ "code": code })), 401, "has been used");
    assert_eq!(session.send("DELETE /api/v1/session", "", "").status, 200);
    assert_eq!(session.get("jobs").status, 401);
}

#[test]
fn other_sites_are_turned_away_even_with_a_token() {
    let cluster = Cluster::up();
    let (api, job) = (cluster.api(), r#"{"command": ["true"], "hold": true}"#);
    assert_refused(api.send("POST /api/v1/jobs", "Host: rebound.example\r\n", job), 421, "WEB_NAME");
    assert_refused(api.send("GET /metrics", "Host: rebound.example\r\n", ""), 421, "WEB_NAME");
    for origin in ["http://other.example", "http://127.0.0.1:1", "null"] {
        assert_refused(api.send("POST /api/v1/jobs", &format!("Origin: {origin}\r\n"), job), 403, "may not call");
    }
    let own = api.send("POST /api/v1/jobs", &format!("Origin: http://{}\r\n", api.address), job);
    assert_eq!(own.json()["id"], 1);
    assert!(own.head.contains("default-src 'none'") && !own.head.contains("access-control"), "{}", own.head);
}

#[test]
fn the_stream_tells_a_jobs_life_and_ends_with_its_token() {
    let cluster = Cluster::up();
    let api = cluster.api();
    let mut lines = api.open("GET /api/v1/events", "", "").lines().map(Result::unwrap);
    let mut next = |name: &str| -> Value {
        lines.find(|line| *line == format!("event: {name}")).unwrap();
        serde_json::from_str(lines.next().unwrap().strip_prefix("data: ").unwrap()).unwrap()
    };
    next("sync");
    cluster.ok("qsub -cwd -h -N story -b y false && qrls 1");
    assert_eq!(next("job")["tasks"]["held"], 1);
    assert_eq!(next("log")["event"], "released");
    assert_eq!(next("run")["job"], 1);
    assert_eq!(next("ended"), cluster.json("qacct -j 1 --json")["jobs"][0]);
    api.send("DELETE /api/v1/session", "", "");
    assert!(lines.all(|line| line != "event: sync"));
}

#[test]
fn only_the_end_of_a_regular_file_is_read() {
    let cluster = Cluster::up();
    cluster.ok("qsub -cwd -sync y -o out -b y seq 100000");
    let api = cluster.api();
    let output = api.get("jobs/1/output").json();
    let text = output["text"].as_str().unwrap();
    assert!(text.len() <= 32 << 10 && text.ends_with("\n100000\n") && text.lines().all(|line| line.len() >= 5));
    assert_eq!(output["file_bytes"], cluster.read("out").len());
    cluster.ok("rm out; mkfifo out");
    assert!(api.get("jobs/1/output").json()["problem"].as_str().unwrap().contains("not a regular file"));
    cluster.kill("execd");
    until("the host is missed", || api.get("jobs/1/output").text.contains("is not connected"));
}

fn metric(api: &Api, name: &str) -> f64 {
    let text = api.with_token("").send("GET /metrics", "", "").text;
    let value = text.lines().find_map(|line| line.strip_prefix("gridmill_")?.strip_prefix(name)?.strip_prefix(' '));
    value.unwrap_or_else(|| panic!("no {name} in {text}")).parse().unwrap()
}

#[test]
fn metrics_and_status_count_tasks_and_say_why_slots_are_idle() {
    let cluster = Cluster::up();
    cluster.ok("qsub -cwd -b y sleep 600; qsub -cwd -pe smp 4 -t 1-5 -b y true; qsub -h -N secret -b y true");
    cluster.until_state(1, "r");
    let api = cluster.api();
    for (name, value) in [
        ("jobs{state=\"waiting\"}", 1.0),
        ("tasks{state=\"waiting\"}", 5.0),
        ("tasks{state=\"held\"}", 1.0),
        ("slots_used", 1.0),
        ("slots_idle{reason=\"gathering\"}", 3.0),
        ("wait_seconds_count", 1.0),
    ] {
        assert_eq!(metric(&api, name), value, "{name}");
    }
    assert!(metric(&api, "commit_seconds_count") >= 3.0 && metric(&api, "pass_seconds_sum") > 0.0);
    let screen = cluster.ok("gridmill status");
    assert!(screen.contains("1 of 4 in use") && screen.contains("3 slots: the ready jobs need more"), "{screen}");
    assert!(screen.lines().count() <= 24 && screen.lines().all(|line| line.chars().count() <= 80), "{screen}");

    cluster.kill("execd");
    until("the metrics miss the host", || metric(&api, "slots_idle{reason=\"host_down\"}") == 3.0);
    let health = |kind| api.with_token("").send(&format!("GET /health/{kind}"), "", "").text;
    assert_eq!(["live", "ready"].map(health), ["live\n", "ready\n"]);
}

#[test]
fn a_server_that_cannot_start_stops_nothing_else_and_the_doctor_says_why() {
    let cluster = Cluster::up();
    assert!(cluster.set_master_params("WEB_ADDRESS=somewhere").err.contains("address with a port"));
    for (parameters, words) in [("WEB_ADDRESS=0.0.0.0:0", "not on loopback"), ("WEB_KEY=/key", "only of use together")]
    {
        let ran = cluster.set_master_params(parameters);
        assert!(ran.status != 0 && ran.err.contains(words), "{ran:?}");
    }
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    for (parameters, words) in [
        ("WEB_CERTIFICATE=/no/Such.pem,WEB_KEY=/no/key", "/no/Such.pem"),
        (&format!("WEB_ADDRESS={}", taken.local_addr().unwrap()), "cannot listen"),
    ] {
        assert_eq!(cluster.set_master_params(parameters).status, 0);
        cluster.until(&format!("gridmill doctor | grep -q '{words}'"));
        cluster.assert_refused("gridmill web", words);
    }
    cluster.ok("qsub -cwd -sync y -b y true");
    cluster.set_master_params("NONE");
    assert_eq!(cluster.api().get("jobs/1").status, 200);
}

#[test]
fn a_port_that_any_user_could_take_over_is_warned_of() {
    const WARNING: &str = "any user of its host can listen";
    let cluster = Cluster::up();
    let free = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let ran = cluster.set_master_params(&format!("WEB_ADDRESS={free}"));
    assert!(ran.status == 0 && ran.err.contains(WARNING), "{ran:?}");
    cluster.until("gridmill doctor --json | grep -q web-port-exposed");
    cluster.until(&format!("gridmill web 2>&1 | grep -q '{WARNING}'"));
    cluster.set_master_params("NONE");
    cluster.until("! gridmill doctor --json | grep -q web-port-exposed");
}

#[test]
fn a_torque_job_has_its_output_found_and_its_request_shown() {
    let cluster = Cluster::up();
    cluster.write("job", "echo hello\n");
    cluster.ok("eval \"$(gridmill env --torque)\"; qsub -v PART=seven -o \"$PWD\"'/$PART.log' -e /dev/null -l nodes=1:ppn=2,mem=64mb job");
    cluster.until("qacct -j 1");
    let api = cluster.api();
    let output = api.get("jobs/1/output").json();
    assert_eq!([&output["path"], &output["text"]], [&json!(cluster.work().join("seven.log")), &json!("hello\n")]);
    assert_eq!(api.get("jobs/1/usage").json()["asked"]["rss_bytes"], 64 << 20);
}

#[test]
fn rest_has_the_limits_of_the_socket() {
    let cluster = Cluster::up();
    let api = cluster.api();
    cluster.set_master_params("MAX_USER_CONNECTIONS=10");
    let follow = |_| {
        let mut stream = None;
        until("the stream is open", || {
            let mut lines = api.open("GET /api/v1/events", "", "").lines();
            stream = lines.any(|line| line.unwrap() == "event: sync").then_some(lines);
            stream.is_some()
        });
        stream
    };
    let streams: Vec<_> = (0..10).map(follow).collect();
    assert_refused(api.get("jobs"), 429, "limit of 10 connections");
    drop(streams);
    until("the connections are free", || api.get("jobs").status == 200);

    cluster.set_master_params("MAX_USER_REQUEST_RATE=10");
    let refused = std::iter::repeat_with(|| api.get("jobs")).take(1000).find(|answer| answer.status != 200);
    assert_refused(refused.unwrap(), 429, "MAX_USER_REQUEST_RATE");
}
