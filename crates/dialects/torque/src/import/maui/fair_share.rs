//! Fair share. Users' targets become a share tree. Groups have no place in one, so theirs become functional shares.

use model::config::{Config, Factor, ShareNode};

use super::priority::{department, user, weight};
use super::syntax::{DEFAULT, Entry, MauiConfig, number};
use crate::import::importer::{inert, translated};
use crate::units;

const SHARES_PER_PERCENT: f64 = 100.0;
/// Maui's term is the target less the use, in percent.
const SPAN_OF_POINTS: f64 = 100.0;
const MOST_WINDOWS: f64 = 10_000.0;

fn is_on(maui_config: &MauiConfig) -> bool {
    maui_config.value("FSPOLICY").is_some_and(|entry| !["", "NONE", "[NONE]", "OFF"].iter().any(|word| entry.is(word)))
}

/// Returns the points that it can give a job over another.
pub fn translate(maui_config: &MauiConfig, config: &mut Config) -> f64 {
    let (of_users, user_points) = targets(maui_config, "USERCFG", "FSUSERWEIGHT");
    let (of_groups, group_points) = targets(maui_config, "GROUPCFG", "FSGROUPWEIGHT");
    if !of_users.is_empty() {
        plant(&of_users, config);
    }
    if !of_groups.is_empty() {
        department(config, DEFAULT).fshare = shares_of_others(&of_groups);
        for &(entry, shares) in &of_groups {
            let set = department(config, &entry.index);
            set.fshare = shares;
            let into = format!(
                "fshare {shares} of the department {}, which divides the slots in use and has no memory",
                set.name
            );
            entry.judge(Ok(translated(into + bound(entry))));
        }
        let scheduler = &mut config.scheduler;
        (scheduler.weight_user, scheduler.weight_project, scheduler.weight_job) = (0.0, 0.0, 0.0);
        scheduler.weight_department = 1.0;
    }
    // Maui has nothing like a new cell's turns between users, so without groups those are turned off.
    config.scheduler.weight_tickets_functional = group_points as u32;
    config.scheduler.weight_tickets_share = user_points as u32;
    memory(maui_config, config);
    user_points + group_points
}

/// Each target in shares, and the points that they are worth. None, if they do not count.
fn targets<'a>(maui_config: &'a MauiConfig, key: &'a str, weight_key: &str) -> (Vec<(&'a Entry, u32)>, f64) {
    let shares =
        |text: &str| number(text.trim_end_matches(['+', '-', '^', '%'])).map(|it| (it * SHARES_PER_PERCENT) as u32);
    let entries = maui_config.all(key).filter(|entry| entry.attribute == "FSTARGET");
    let mut targets: Vec<_> = entries.filter_map(|entry| Some((entry, entry.read(shares)?))).collect();
    let weight = if is_on(maui_config) { weight(maui_config, "FSWEIGHT", weight_key) } else { 0.0 };
    for (entry, _) in targets.extract_if(.., |(_, shares)| weight <= 0.0 || *shares == 0) {
        entry.judge(Ok(inert(format_args!(
            "it has none in Maui either, unless it, FSPOLICY and {weight_key} are all set"
        ))));
    }
    let points = if targets.is_empty() { 0.0 } else { weight * SPAN_OF_POINTS };
    (targets, points)
}

/// Whoever has no target is neither ahead nor behind in Maui. The mean comes nearest to that.
fn shares_of_others(targets: &[(&Entry, u32)]) -> u32 {
    let mean = || (targets.iter().map(|(_, shares)| u64::from(*shares)).sum::<u64>() / targets.len() as u64) as u32;
    targets.iter().find(|(entry, _)| entry.index == DEFAULT).map_or_else(mean, |(_, shares)| *shares)
}

fn bound(entry: &Entry) -> &'static str {
    if entry.value.ends_with(['+', '-', '^', '%']) {
        "; it is a target both ways, not a floor or a ceiling"
    } else {
        ""
    }
}

fn plant(targets: &[(&Entry, u32)], config: &mut Config) {
    let leaf = |name: &str, shares| ShareNode { name: name.into(), shares, ..ShareNode::default() };
    let others = shares_of_others(targets);
    let mut root = ShareNode { children: vec![leaf("default", others)], ..ShareNode::root() };
    for &(entry, shares) in targets {
        if entry.index != DEFAULT {
            root.children.push(leaf(&user(config, &entry.index).name, shares));
        }
        let into = format!("{shares} shares in the share tree, where any other user has {others}");
        entry.judge(Ok(translated(into + bound(entry))));
    }
    config.share_tree = Some(root);
}

/// Maui forgets in steps, and the share tree smoothly. The half-life gives use the same mean age.
fn memory(maui_config: &MauiConfig, config: &mut Config) {
    let seconds = maui_config.value("FSINTERVAL").and_then(|entry| entry.read(units::time)).unwrap_or(12 * 3600);
    let depth = maui_config.number("FSDEPTH", 8.0).clamp(1.0, MOST_WINDOWS) as i32;
    let decay = maui_config.number("FSDECAY", 1.0);
    // Old files give the decay in percent.
    let decay = if decay > 1.0 { decay / 100.0 } else { decay }.clamp(0.0, 1.0);
    let sum = |of: fn(f64) -> f64| (0..depth).map(|window| of(window.into()) * decay.powi(window)).sum::<f64>();
    let mean_age_h = sum(|window| window + 0.5) / sum(|_| 1.0) * seconds as f64 / 3600.0;
    let is_used = config.scheduler.weight_tickets_share > 0;
    if is_used {
        config.scheduler.halftime = ((mean_age_h * std::f64::consts::LN_2).round() as u32).max(1);
        let weights = [("cpu", 1.0), ("mem", 0.0), ("io", 0.0)];
        config.scheduler.usage_weight_list = weights.map(|(name, value)| Factor { name: name.into(), value }).into();
    }
    for entry in ["FSPOLICY", "FSDEPTH", "FSINTERVAL", "FSDECAY"].into_iter().filter_map(|key| maui_config.value(key)) {
        entry.judge(Ok(match &*entry.key {
            _ if !is_used => inert("past use counts only towards targets of users, and none is in force"),
            "FSPOLICY" => translated("a share tree that counts the CPU time used, not the processors held"),
            _ => translated(format_args!(
                "halftime {} hours, which gives use the same mean age",
                config.scheduler.halftime
            )),
        }));
    }
}

pub fn judge_weights(maui_config: &MauiConfig) {
    let weights = [
        ("FSWEIGHT", "both kinds of tickets"),
        ("FSUSERWEIGHT", "weight_tickets_share"),
        ("FSGROUPWEIGHT", "weight_tickets_functional"),
    ];
    for (entry, of) in weights.into_iter().filter_map(|(key, of)| Some((maui_config.value(key)?, of))) {
        if entry.number().is_some() {
            entry.judge(Ok(if is_on(maui_config) {
                translated(format_args!("a factor of {of}"))
            } else {
                inert("it has none in Maui either, since FSPOLICY is not set")
            }));
        }
    }
}
