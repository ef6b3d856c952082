//! Standing reservations, of whole nodes.
//!
//! One that is always in force becomes a quota that gives all others no slots there. One that comes and goes becomes
//! a calendar on the queues that it does not admit, and so can tell jobs apart only by their class.

use std::collections::{BTreeMap, BTreeSet};

use frontend::remarks::Disposition;
use model::config::{Calendar, Config, HostGroup, Notation, QuotaFilter, QuotaLimit, QuotaRule, QuotaSet, Userset};
use model::{Name, Spelled};

use super::hosts::matching;
use super::objects::PREFIX;
use super::syntax::{Entry, MauiConfig};
use super::week::Week;
use crate::import::importer::{Importer, inert, translated};
use crate::request::shape;
use crate::units;

const PLACE: [&str; 4] = ["HOSTLIST", "NODEFEATURES", "TASKCOUNT", "RESOURCES"];
const TIME: [&str; 6] = ["PERIOD", "DAYS", "STARTTIME", "ENDTIME", "WSTARTTIME", "WENDTIME"];
const ACCESS: [&str; 5] = ["USERLIST", "GROUPLIST", "CLASSLIST", "MAXTIME", "TIMELIMIT"];
const OTHER_ACCESS: [&str; 6] = ["ACCOUNTLIST", "QOSLIST", "JOBATTRLIST", "PROCLIMIT", "TASKLIMIT", "TIMELIMIT"];

struct StandingReservation<'a> {
    name: Name,
    hosts: Vec<Name>,
    week: Week,
    /// As a userset lists them.
    people: Vec<Name>,
    classes: Vec<Name>,
    /// Any job that is no longer than this may enter.
    longest: Option<u64>,
    entries: &'a [&'a Entry],
}

/// The time, if the entry admits every job that is no longer than that.
fn time_limit(entry: &Entry) -> Option<&str> {
    let time = entry.value.trim_start_matches("<=").trim_end_matches(['+', '-', '=', '*']);
    (["MAXTIME", "TIMELIMIT"].contains(&&*entry.attribute) && !time.starts_with(['<', '>'])).then_some(time)
}

/// It admits jobs by something that neither a quota nor a calendar can tell.
fn is_other_access(entry: &Entry) -> bool {
    OTHER_ACCESS.contains(&&*entry.attribute) && time_limit(entry).is_none() && !entry.value.is_empty()
}

/// The error is why it has no effect. It is empty where an entry cannot be read, and has said so itself.
fn read<'a>(
    index: &str,
    entries: &'a [&'a Entry],
    importer: &Importer,
    taken: &BTreeSet<Name>,
) -> Result<StandingReservation<'a>, &'static str> {
    let all = |attribute: &'static str| entries.iter().filter(move |entry| entry.attribute == attribute);
    // A sign after a name says only which nodes its jobs prefer.
    let list = |attribute| all(attribute).flat_map(|entry| entry.list()).map(|it| it.trim_end_matches(['+', '-', '=']));
    let week = Week::read(entries).ok_or("")?;
    let mut longest = None;
    for (entry, time) in entries.iter().filter_map(|entry| Some((entry, time_limit(entry)?))) {
        longest = longest.max(Some(entry.read(|_| units::time(time)).ok_or("")?));
    }
    let count =
        all("TASKCOUNT").next().map(|it| it.read(|text| shape::count("TASKCOUNT", text)).ok_or("")).transpose()?;
    let mut hosts = BTreeSet::new();
    for entry in all("HOSTLIST") {
        hosts.extend(entry.read(|text| matching(text, importer)).ok_or("")?);
    }
    if all("HOSTLIST").next().is_none() && count.is_some() {
        hosts.extend(matching("ALL", importer).into_iter().flatten());
    }
    hosts.retain(|host| list("NODEFEATURES").all(|feature| importer.config.has_property(host, &feature.into())));
    let mut hosts = Vec::from_iter(hosts);
    if let Some(count) = count {
        hosts.sort_by_key(|host| taken.contains(host));
        hosts.truncate(count as usize);
    }
    let people = list("USERLIST").map(Name::from).chain(list("GROUPLIST").map(|group| format!("@{group}").into()));
    let name = format!("{PREFIX}sr_{index}").into();
    let classes = list("CLASSLIST").map(Name::from).collect();
    let standing = StandingReservation { name, hosts, week, people: people.collect(), classes, longest, entries };

    let is_partial =
        |entry: &&Entry| !["PROCS:-1", "PROCS=-1", "PROCS:ALL", "PROCS=ALL"].iter().any(|all| entry.is(all));
    let is_conditional =
        |entry: &&&Entry| ACCESS.contains(&&*entry.attribute) && entry.value.contains(['!', '~', '*', '&']);
    let admits_people = !standing.people.is_empty() || standing.longest.is_some();
    let is_daily = all("PERIOD").all(|entry| entry.is("DAY") || entry.is("DAILY"));
    if all("RESOURCES").any(is_partial) {
        Err("only whole nodes can be set aside, and RESOURCES asks for a part")
    } else if entries.iter().any(|entry| is_conditional(&entry)) || all("TIMELOGIC").any(|entry| entry.is("AND")) {
        Err("its access lists bar or require, and only lists of which any one admits can be translated")
    } else if !admits_people && standing.classes.is_empty() && entries.iter().any(|entry| is_other_access(entry)) {
        Err("it admits only by account, QOS, job attribute or size, so no job could use its nodes")
    } else if is_daily && all("WSTARTTIME").chain(all("WENDTIME")).next().is_some() {
        Err("WSTARTTIME and WENDTIME are translated only with PERIOD=WEEK")
    } else if admits_people && !standing.week.is_always() {
        Err("at set times jobs can be told apart only by class; give these jobs a queue, or use setres")
    } else if standing.hosts.is_empty() {
        Err("it covers no node")
    } else {
        Ok(standing)
    }
}

pub fn translate(maui_config: &MauiConfig, importer: &mut Importer) {
    let mut by_index: BTreeMap<&str, Vec<&Entry>> = BTreeMap::new();
    for entry in maui_config.all("SRCFG") {
        by_index.entry(&entry.index).or_default().push(entry);
    }
    let mut all = Vec::from_iter(&by_index);
    let mut timed = Vec::new();
    let mut taken = BTreeSet::new();
    // Those that may choose their nodes keep clear of the others.
    all.sort_by_key(|(_, entries)| entries.iter().any(|entry| entry.attribute == "TASKCOUNT"));
    for (index, entries) in all {
        match read(index, entries, importer, &taken).inspect(|standing| taken.extend(standing.hosts.iter().cloned())) {
            Ok(standing) if standing.week.is_always() => {
                standing.fence_off(&mut importer.config);
                standing.judge("the quota set");
            }
            Ok(standing) => {
                standing.judge("the calendar");
                timed.push(standing);
            }
            Err(why) => {
                for entry in entries.iter() {
                    entry.judge(Ok(inert(why)));
                }
            }
        }
    }
    close_queues(&timed, &mut importer.config);
}

impl StandingReservation<'_> {
    fn fence_off(&self, config: &mut Config) {
        let name = self.name.clone();
        let group = Name::from(format!("@{}", self.name));
        config.host_groups.insert(group.clone(), HostGroup { group_name: group.clone(), hostlist: self.hosts.clone() });
        let all_but =
            |exclude: Vec<Name>| (!exclude.is_empty()).then_some(QuotaFilter { exclude, ..QuotaFilter::default() });
        if !self.people.is_empty() {
            config.usersets.insert(
                name.clone(),
                Userset { name: name.clone(), entries: self.people.clone(), ..Userset::default() },
            );
        }
        let (complex, value) = self.longest.map_or(("slots", 0), |seconds| ("h_rt", seconds));
        let rule = QuotaRule {
            users: all_but(self.people.iter().take(1).map(|_| group.clone()).collect()),
            queues: all_but(self.classes.clone()),
            hosts: Some(QuotaFilter { include: vec![group], ..QuotaFilter::default() }),
            limits: vec![QuotaLimit { complex: complex.into(), value: value.to_string().into(), formula: None }],
            ..QuotaRule::default()
        };
        config.quota_sets.push(QuotaSet { name, description: None, enabled: true, rules: vec![rule] });
    }

    fn judge(&self, made: &str) {
        let into = format!("{made} {}", self.name);
        let hosts = frontend::reasons::count(self.hosts.len() as u64, "node");
        for entry in self.entries {
            let disposition: Disposition = match &*entry.attribute {
                _ if is_other_access(entry) => inert("jobs that only this admits are kept out"),
                "MAXTIME" | "TIMELIMIT" => {
                    translated(format_args!("{into}, which also lets in a job that has no walltime"))
                }
                "CLASSLIST" if !self.week.is_always() => translated(format_args!(
                    "each other queue there is now has {into} on those nodes, in place of its own"
                )),
                name if PLACE.contains(&name) => {
                    translated(format_args!("{into}, on {hosts}, chosen once (the first is {})", self.hosts[0]))
                }
                name if TIME.contains(&name) || ACCESS.contains(&name) => translated(&into),
                _ => continue,
            };
            entry.judge(Ok(disposition));
        }
    }
}

/// A queue has one calendar on a host, so reservations that meet there share one.
fn close_queues(timed: &[StandingReservation], config: &mut Config) {
    let hosts: BTreeSet<&Name> = timed.iter().flat_map(|standing| &standing.hosts).collect();
    for queue in config.queues.values_mut() {
        let overrides = &mut queue.calendar.overrides;
        overrides.retain(|(_, calendar)| calendar.as_ref().is_none_or(|name| !name.starts_with(PREFIX)));
        for &host in &hosts {
            let bars = |standing: &&StandingReservation| {
                standing.hosts.contains(host) && !standing.classes.contains(&queue.qname)
            };
            let name = Name::from(timed.iter().filter(bars).map(|it| it.name.as_str()).collect::<Vec<_>>().join("+"));
            let text = timed.iter().filter(bars).map(|it| it.week.closed()).collect::<Vec<_>>().join(" ");
            if name.is_empty() {
                continue;
            }
            let Ok(week) = Spelled::read(&text) else { continue };
            config
                .calendars
                .insert(name.clone(), Calendar { calendar_name: name.clone(), week, ..Calendar::default() });
            overrides.retain(|(on, _)| on != host);
            overrides.push((host.clone(), Some(name)));
        }
    }
}
