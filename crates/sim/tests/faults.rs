//! No job is lost, doubled or stuck. `SEEDS=20000 cargo test --release -p gridmill-sim --test faults` tries more.

use gridmill_sim::faults::{Sabotage, run};

/// An execd was killed while a step that its hello had listed still waited for a shepherd.
const ONCE_FAILED: [u64; 1] = [1412];

#[test]
fn every_acknowledged_job_ends_exactly_once() {
    let seeds = std::env::var("SEEDS").map_or(200, |count| count.parse().unwrap());
    let mut totals = [0; 4];
    for seed in (0..seeds).chain(ONCE_FAILED.into_iter().filter(|&seed| seed >= seeds)) {
        let summary = run(seed, None).unwrap_or_else(|problem| panic!("seed {seed}: {problem}"));
        let counts = [summary.jobs, summary.attempts, summary.faults, summary.failovers];
        totals.iter_mut().zip(counts).for_each(|(total, count)| *total += count);
    }
    println!("{seeds} seeds: {totals:?} jobs, attempts, faults and failovers");
    assert!(totals.iter().all(|&total| total as u64 > 2 * seeds));
}

#[test]
fn the_checkers_notice_a_broken_rule() {
    for sabotage in
        [Sabotage::ActBeforeCommit, Sabotage::ForgetShepherds, Sabotage::ReportExitsOnce, Sabotage::IgnoreEpoch]
    {
        let found = (0..50).find_map(|seed| run(seed, Some(sabotage)).err());
        println!("{sabotage:?}: {}", found.expect("no checker noticed"));
    }
}
