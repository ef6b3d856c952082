//! No name that one process sends to another is renamed or dropped unnoticed, since two releases run side by side.
//!
//! `crates/wire/src/last_release.txt` has the names of the last release, and `new_names.txt` those that have come since.
//! At a release, the second moves into the first.

use std::collections::{BTreeMap, BTreeSet};

use crate::common::sample::Sampler;

/// Each name, after the field or variant that it is within.
type Names = BTreeSet<(&'static str, &'static str)>;

/// The enum of dialects has become text. `wire::last_release` knows that.
const NOW_TEXT: &str = "dialect";

fn todays_names() -> Names {
    let mut sampler = Sampler::new();
    sampler.values_within::<wire::link::Greeting>("Greeting");
    sampler.values_within::<wire::link::Upstream>("Upstream");
    sampler.values_within::<wire::link::Downstream>("Downstream");
    sampler.values_within::<wire::join::Invitation>("Invitation");
    sampler.values_within::<shepherd::protocol::Setup>("Setup");
    sampler.values_within::<shepherd::protocol::Instruction>("Instruction");
    sampler.values_within::<shepherd::protocol::ShepherdReport>("ShepherdReport");
    sampler.values_within::<shepherd::spool::StepRecord>("Spool");
    sampler.values_within::<stream::Message>("Stream");
    sampler.names
}

fn read(text: &'static str) -> Names {
    let mut names = Names::new();
    for line in text.lines().filter(|line| !line.starts_with('#')) {
        let (parent, within) = line.split_once(": ").unwrap();
        names.extend(within.split(' ').map(|name| (parent, name)));
    }
    names
}

fn write(names: &Names) -> String {
    let mut lines = BTreeMap::<_, String>::new();
    for (parent, name) in names {
        *lines.entry(parent).or_default() += &format!(" {name}");
    }
    lines.iter().map(|(parent, within)| format!("{parent}:{within}\n")).collect()
}

#[test]
fn every_name_of_the_last_release_is_still_sent() {
    let mut missing = &read(wire::last_release::NAMES) - &todays_names();
    missing.retain(|(parent, _)| *parent != NOW_TEXT);
    assert!(missing.is_empty(), "keep these with #[serde(rename)]:\n{}", write(&missing));
}

#[test]
fn every_new_name_is_listed() {
    let new = &todays_names() - &read(wire::last_release::NAMES);
    let listed = read(include_str!("new_names.txt"));
    let file = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("new_names.txt");
    std::fs::write(&file, write(&new)).unwrap();
    assert!(
        new == listed,
        "no longer sent:\n{}\nnot listed:\n{}\nSee what crates/wire/src/last_release.rs does with them. Then copy {} to \
         tests/e2e/upgrade/.",
        write(&(&listed - &new)),
        write(&(&new - &listed)),
        file.display()
    );
}

#[test]
fn the_deepest_variants_are_found() {
    let names = todays_names();
    for name in [("failure", "OutOfMemory"), ("Milestone", "Cancelled"), ("manifest", "standbys"), ("demand", "hard")] {
        assert!(names.contains(&name), "{name:?}");
    }
}
