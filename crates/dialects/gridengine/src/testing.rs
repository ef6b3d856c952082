//! What the crate's tests share.

use std::ffi::OsString;
use std::io::{self, Write};

use proptest::test_runner::{Config, RngSeed};

pub fn words(line: &str) -> Vec<OsString> {
    line.split_whitespace().map(OsString::from).collect()
}

/// Without the blanks that pad the ends of lines.
pub fn printed(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> String {
    register();
    let mut out = Vec::new();
    write(&mut out).unwrap();
    String::from_utf8(out).unwrap().lines().flat_map(|line| [line.trim_end_matches(' '), "\n"]).collect()
}

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub fn register() {
    frontend::dialect::register(&[&crate::GridEngine]);
}
