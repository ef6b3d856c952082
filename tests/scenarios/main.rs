//! Runs the transcripts in this directory: the real commands, against the real cluster on a virtual clock.
//!
//! CONTRIBUTING.md has the format. With `REWRITE=1`, each transcript is replaced by what has happened.

#[path = "../../src/dialects.rs"]
mod dialects;
mod harness;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::bail;
use similar::TextDiff;

/// Cargo runs a test in its package's directory.
const DIRECTORY: &str = "tests/scenarios";

fn transcripts(directory: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in fs::read_dir(directory).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            found.extend(transcripts(&path));
        } else if path.extension().is_some_and(|extension| extension == "txt") {
            found.push(path);
        }
    }
    found.sort();
    found
}

fn check(path: &Path) -> anyhow::Result<()> {
    let expected = fs::read_to_string(path)?;
    let actual = harness::run(&expected)?;
    if actual == expected {
        return Ok(());
    }
    if std::env::var_os("REWRITE").is_some() {
        return Ok(fs::write(path, actual)?);
    }
    let difference = TextDiff::from_lines(&expected, &actual);
    bail!("REWRITE=1 accepts this difference\n{}", difference.unified_diff().header("expected", "actual"))
}

#[test]
fn every_transcript_is_what_happens() {
    let paths = transcripts(Path::new(DIRECTORY));
    assert!(!paths.is_empty());
    let mut failures = Vec::new();
    for path in paths {
        if let Err(error) = check(&path) {
            failures.push(format!("{}: {error:#}", path.display()));
        }
    }
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

#[test]
fn output_errors_and_status_come_from_the_command_and_not_from_the_transcript() {
    let written = "# A note.\n$ qconf -spl | grep smp\n  stale\n\n  stale\n[exit 3]\n\n$ gridmill why 9\n";
    let happened = "# A note.\n$ qconf -spl | grep smp\n  smp\n\n\
        $ gridmill why 9\n! gridmill: job \"9\" does not exist\n[exit 1]\n";
    assert_eq!(harness::run(written).unwrap(), happened);
}

#[test]
fn a_mistake_in_a_transcript_names_its_line() {
    for (transcript, cause) in [("\n@end 1\n", "line 2: no task 1 runs"), ("qstat\n", "line 1: this is no")] {
        let error = format!("{:#}", harness::run(transcript).unwrap_err());
        assert!(error.starts_with(cause), "{error}");
    }
}
