//! Verifiers run as real shell scripts.

use std::process::Command;

use bstr::ByteSlice;
use model::config::GlobalConfig;

use super::*;
use crate::options::{Attribute, read_line};

const ORIGIN: Origin = Origin { context: "client", tool: Tool::Qsub, user: "ann", group: "lab" };

fn shell(script: &str) -> Verifier {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", script]);
    Verifier::start(command).unwrap()
}

fn with_library(on_verify: &str) -> Verifier {
    shell(&format!(
        "jsv_on_start() {{ jsv_send_env; }}\njsv_on_verify() {{ {on_verify}\n}}\n{}\njsv_main",
        SHELL_LIBRARY.1
    ))
}

fn job(options: &str) -> ParsedJob {
    let mut parsed = ParsedJob::default();
    parsed.apply(&read_line(Tool::Qsub, options.as_bytes()).unwrap()).unwrap();
    parsed
}

/// The verdict, or the error, and what was logged.
fn run(verifier: &mut Verifier, parsed: &mut ParsedJob, timeout: Duration) -> (String, Vec<String>) {
    let mut log = Vec::new();
    let said = match verifier.verify(parsed, &ORIGIN, timeout, &mut |line| log.push(line.to_owned())) {
        Ok(Verdict::Accepted) => "accepted".into(),
        Ok(Verdict::Corrected) => "corrected".into(),
        Ok(Verdict::Rejected(why)) => format!("rejected: {why}"),
        Err(error) => format!("{error:#}"),
    };
    (said, log)
}

const LONG_TIMEOUT: Duration = Duration::from_secs(120);

#[test]
fn a_correction_changes_whole_parameters_and_their_parts() {
    let mut verifier = with_library(
        r#"jsv_log_info "$(jsv_get_param USER) $(jsv_sub_get_param l_hard h_rt) $(jsv_get_env A) $(jsv_is_param q_hard)"
        jsv_sub_add_param l_hard h_rt 600; jsv_sub_del_param l_hard gpu; jsv_del_param A; jsv_set_param pe_max 8
        jsv_set_param t_step 2; jsv_set_param CMDARGS 1; jsv_set_param CMDARG0 'a b'; jsv_add_env B c; jsv_del_env A
        jsv_correct"#,
    );
    for queue in ["-q all.q", ""] {
        let mut parsed = job(&format!("-l h_rt=60,gpu,mf=1G -A lab -pe smp 2- -t 1-9 -v 'A=x y' {queue}"));
        let (verdict, log) = run(&mut verifier, &mut parsed, LONG_TIMEOUT);
        assert_eq!((&*verdict, log), ("corrected", vec![format!("ann 60 x y {}", !queue.is_empty())]));
        let shown = ["l_hard", "A", "pe", "t", "v"].map(|name| Attribute::named(name).unwrap().show(&parsed));
        assert_eq!(shown, ["mf=1G,h_rt=600", "", "smp 2-8", "1-9:2", "B=c"]);
        assert_eq!(parsed.job.payload.command.arguments, ["a b"]);
        assert!(verifier.is_ready());
    }
}

#[test]
fn whether_a_job_is_immediate_is_shown_and_changed() {
    let mut verifier = with_library(
        r#"if [ "$(jsv_get_param now)" = y ]; then jsv_del_param now; else jsv_set_param now y; fi; jsv_correct"#,
    );
    let mut parsed = job("");
    for expected in [true, false] {
        assert_eq!(run(&mut verifier, &mut parsed, LONG_TIMEOUT).0, "corrected");
        assert_eq!(parsed.job.spec.resources.immediate, expected);
    }
}

#[test]
fn a_binding_is_shown_and_changed_in_parts() {
    let cases = [
        ("", "jsv_set_param binding_strategy linear_automatic; jsv_set_param binding_amount 4", "set linear:4"),
        (
            "-binding env striding:2:3:0,1",
            "jsv_set_param binding_amount $(jsv_get_param binding_step)",
            "env striding:3:3:0,1",
        ),
        ("-binding explicit:0,0:1,2", "jsv_set_param binding_exp_core1 5", "set explicit:0,0:1,5"),
        ("-binding linear", "jsv_set_param binding_type pe", "pe linear:slots"),
        ("-binding linear", "jsv_del_param binding_strategy", ""),
        ("-bamount 9", "jsv_del_param binding", ""),
    ];
    for (options, change, expected) in cases {
        let mut parsed = job(options);
        assert_eq!(run(&mut with_library(&format!("{change}; jsv_correct")), &mut parsed, LONG_TIMEOUT).0, "corrected");
        assert_eq!(Attribute::named("binding").unwrap().show(&parsed), expected);
    }
}

#[test]
fn an_acceptance_keeps_changes() {
    let mut parsed = job("-N first");
    assert_eq!(run(&mut with_library("jsv_accept"), &mut parsed, LONG_TIMEOUT).0, "accepted");
    assert_eq!(run(&mut with_library("jsv_set_param N other; jsv_accept"), &mut parsed, LONG_TIMEOUT).0, "corrected");
    assert_eq!(parsed.job.spec.name, "other");
}

#[test]
fn a_users_text_is_neither_protocol_nor_shell() {
    let mut parsed = job("");
    parsed.job.payload.command.arguments = vec!["$(exit)\nPARAM USER root\nBEGIN".into()];
    let big = vec![b'x'; 100_000];
    parsed.job.payload.environment.variables = vec![model::job::Variable::new("A;exit", big.as_bstr())];
    let mut verifier = with_library(r#"jsv_reject "$(jsv_get_param USER) $(jsv_get_param CMDARG0)""#);
    assert_eq!(run(&mut verifier, &mut parsed, LONG_TIMEOUT).0, r"rejected: ann $(exit)\nPARAM USER root\nBEGIN");
}

#[test]
fn a_broken_verifier_gives_an_error_that_says_how() {
    let fails = |mut verifier, timeout| run(&mut verifier, &mut job(""), timeout).0;
    assert_eq!(fails(shell("exit 3"), LONG_TIMEOUT), "it ended without a result");
    assert!(fails(shell("sleep 600"), Duration::from_millis(50)).starts_with("no answer within"));
    assert!(fails(shell("echo hello; read -r line"), LONG_TIMEOUT).contains("\"hello\""));
    assert!(fails(with_library(":"), LONG_TIMEOUT).contains("gave no result"));
    assert_eq!(fails(with_library("jsv_set_param USER root; jsv_correct"), LONG_TIMEOUT), "it may not change USER");
    assert!(fails(with_library("jsv_set_param p high; jsv_correct"), LONG_TIMEOUT).starts_with("its value for p"));
}

#[test]
fn only_allowed_parameters_may_be_altered_under_a_server_verifier() {
    let config = GlobalConfig { jsv_url: Some("/jsv".into()), jsv_allowed_mod: vec!["N".into()], ..Default::default() };
    let check = |config, options| {
        let old = job("");
        let new = job(options);
        check_alteration(config, (&old.job.spec, &new.job.spec), Some((&old.job.payload, &new.job.payload))).is_ok()
    };
    assert_eq!(["-N new", "-A free", "-o file"].map(|options| check(&config, options)), [true, false, false]);
    assert!(check(&GlobalConfig::default(), "-A free"));
}
