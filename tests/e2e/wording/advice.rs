//! What `gridmill usage` advises.

use frontend::Wording;
use frontend::json::{TaskUsage, Usage};
use frontend::usage::{Advisor, Needs};
use gridengine::GridEngine;
use model::NameValue;
use model::config::Config;
use model::job::{ResourceSpec, Shape, SlotRange};
use torque::Torque;

fn task(slots: u32, cores: f64, gib: f64) -> TaskUsage {
    let bytes = (gib * f64::from(1 << 30)) as u64;
    TaskUsage {
        task: 1,
        attempt: 0,
        running: false,
        host: "node1".into(),
        slots,
        spans_hosts: false,
        all_slots: slots,
        needs: Needs { rss_bytes: bytes, vmem_bytes: bytes * 2, address_space_bytes: 0 },
        usage: Usage {
            wallclock_s: 3000.0,
            cpu_s: 3000.0 * cores,
            max_rss_bytes: bytes,
            max_vmem_bytes: bytes * 2,
            ..Usage::default()
        },
        completed: true,
        killed_for: None,
    }
}

fn options(requests: &[(&str, &str)], tasks: &[TaskUsage]) -> String {
    options_in(&GridEngine, requests, tasks)
}

fn options_in(words: &dyn Wording, requests: &[(&str, &str)], tasks: &[TaskUsage]) -> String {
    let hard = requests.iter().map(|&(name, value)| NameValue::new(name, value)).collect();
    let shape = Shape::Parallel { pe: "smp".into(), slots: vec![SlotRange { min: 1, max: 8 }] };
    let advisor = Advisor {
        words,
        config: &Config::new_cell("head", "root"),
        resources: &ResourceSpec { hard, shape, ..ResourceSpec::default() },
    };
    advisor.advice(tasks).into_iter().map(|advice| advice.option).collect::<Vec<_>>().join(" ")
}

#[test]
fn the_hungriest_task_decides() {
    assert_eq!(options(&[], &[task(1, 1.0, 1.0), task(1, 0.2, 3.0)]), "-l m_mem_free=4G -l h_rt=01:15:00");
    assert_eq!(options(&[], &[]), "");
}

#[test]
fn memory_is_shared_among_the_slots_that_are_advised() {
    let advice = options(&[("virtual_free", "8G")], &[task(8, 1.9, 4.0)]);
    assert_eq!(advice, "-pe smp 2 -l virtual_free=5G -l h_rt=01:15:00");
    assert_eq!(options(&[], &[task(1, 4.0, 3.2)]), "-pe smp 4 -l m_mem_free=1G -l h_rt=01:15:00");
}

#[test]
fn no_less_is_advised_than_may_have_been_needed() {
    let mut reader = task(1, 1.0, 1.0);
    reader.needs.rss_bytes = 8 << 30;
    let tasks = [reader];
    assert_eq!(options(&[], &tasks), "-l m_mem_free=10G -l h_rt=01:15:00");
    assert_eq!(options(&[("m_mem_free", "8G")], &tasks), "-l m_mem_free=8G -l h_rt=01:15:00");
    assert_eq!(options(&[("h_vmem", "8G")], &[task(1, 1.0, 1.0)]), "-l h_vmem=8G -l h_rt=01:15:00");
    assert_eq!(options(&[("h_vmem", "2G")], &[task(1, 1.0, 1.0)]), "-l h_vmem=2.5G -l h_rt=01:15:00");
}

#[test]
fn torque_is_advised_in_its_own_words_and_for_the_whole_job() {
    let advice = options_in(&Torque, &[], &[task(8, 1.9, 4.0)]);
    assert_eq!(advice, "-l nodes=1:ppn=2 -l mem=5120mb -l walltime=01:15:00");
}

#[test]
fn a_job_across_hosts_is_advised_for_each_slot_or_for_all_of_them() {
    let tasks = [TaskUsage { spans_hosts: true, all_slots: 8, ..task(2, 8.0, 1.6) }];
    assert_eq!(options(&[], &tasks), "-l m_mem_free=1G -l h_rt=01:15:00");
    assert_eq!(options_in(&Torque, &[], &tasks), "-l mem=8192mb -l walltime=01:15:00");
}

#[test]
fn a_kill_doubles_the_limit_and_tells_nothing_of_the_run_time() {
    let killed = TaskUsage { completed: false, killed_for: Some("m_mem_free".into()), ..task(1, 1.0, 1.9) };
    assert_eq!(options(&[("m_mem_free", "2G")], &[killed]), "-l m_mem_free=4G");
}
