//! Priority weights. Maui adds up points. Here waiting, size and class become urgency, and users, groups and fair share
//! become tickets, point for point. Each of the two is then normalised, so their balance is only near Maui's.

use frontend::remarks::Disposition;
use model::config::{Config, DEFAULT_DEPARTMENT, Kind, User, Userset};

use super::fair_share;
use super::objects::group_set;
use super::syntax::{DEFAULT, Entry, MauiConfig};
use crate::import::importer::{inert, translated};

/// The wait at which urgency is weighed against tickets.
const TYPICAL_WAIT_S: f64 = 86_400.0;
/// What the two have together. `qalter -p` has 1, and so can still put a job first.
const WHOLE_WEIGHT: f64 = 0.1;
/// Each subcomponent of `RESWEIGHT` with its complex, and that complex's units in one of Maui's.
const RESOURCES: [(&str, &str, f64); 3] =
    [("PROCWEIGHT", "slots", 1.0), ("MEMWEIGHT", "m_mem_free", 1_048_576.0), ("PSWEIGHT", "h_rt", 1.0)];

/// A subcomponent's weight times its component's.
pub fn weight(maui_config: &MauiConfig, component: &str, key: &str) -> f64 {
    maui_config.number(component, 1.0) * maui_config.number(key, if key == "QUEUETIMEWEIGHT" { 1.0 } else { 0.0 })
}

pub fn user<'a>(config: &'a mut Config, name: &str) -> &'a mut User {
    let oticket = config.global.auto_user_oticket;
    let fshare = config.global.auto_user_fshare;
    let user =
        config.users.entry(name.into()).or_insert(User { name: name.into(), oticket, fshare, ..User::default() });
    user.delete_time = 0;
    user
}

/// `DEFAULT` is the one of all who are in no other.
pub fn department<'a>(config: &'a mut Config, group: &str) -> &'a mut Userset {
    let set = match group {
        DEFAULT => {
            let new = Userset { name: DEFAULT_DEPARTMENT.into(), ..Userset::default() };
            config.usersets.entry(DEFAULT_DEPARTMENT.into()).or_insert(new)
        }
        _ => group_set(config, group),
    };
    set.kind.department = true;
    set
}

/// `class_points` is the urgency that a class can give a job over another. Returns the disposition of the whole.
pub fn translate(maui_config: &MauiConfig, config: &mut Config, class_points: f64) -> Disposition {
    let per_second = weight(maui_config, "SERVICEWEIGHT", "QUEUETIMEWEIGHT") / 60.0;
    config.scheduler.weight_waiting_time = per_second;
    let mut urgency = per_second.abs() * TYPICAL_WAIT_S + class_points;
    for (key, complex, unit) in RESOURCES {
        let each = weight(maui_config, "RESWEIGHT", key) / unit;
        if let Some(complex) = config.complexes.get_mut(complex) {
            complex.urgency = each;
        }
        maui_config
            .value(key)
            .inspect(|entry| entry.judge(Ok(translated(format_args!("the urgency {each} of {complex}")))));
        urgency += (each * unit).abs();
    }
    // Fair share comes first, since it may make departments.
    let tickets = fair_share::translate(maui_config, config) + users(maui_config, config) + groups(maui_config, config);
    let part = |points: f64| (1e6 * WHOLE_WEIGHT * points / (urgency + tickets).max(f64::MIN_POSITIVE)).round() / 1e6;
    let scheduler = &mut config.scheduler;
    (scheduler.weight_urgency, scheduler.weight_ticket) = (part(urgency), part(tickets));
    scheduler.share_override_tickets = false;

    let waiting = format!("weight_waiting_time {per_second:.6}");
    maui_config.value("QUEUETIMEWEIGHT").inspect(|entry| entry.judge(Ok(translated(waiting))));
    let tickets = "override tickets";
    for (key, of) in [("USERWEIGHT", tickets), ("GROUPWEIGHT", tickets), ("CLASSWEIGHT", "urgency")] {
        maui_config.value(key).inspect(|entry| entry.judge(Ok(translated(format_args!("a factor of {of}")))));
    }
    fair_share::judge_weights(maui_config);
    for entry in ["SERVICEWEIGHT", "RESWEIGHT", "CREDWEIGHT"].into_iter().filter_map(|key| maui_config.value(key)) {
        entry.judge(Ok(translated("a factor of the weights under it")));
    }
    translated(format_args!(
        "weight_urgency {} and weight_ticket {}, in place of this cell's; that is Maui's balance only while the longest \
        wait is about a day",
        scheduler.weight_urgency, scheduler.weight_ticket
    ))
}

/// The priorities of one kind of credential, as tickets.
struct Tickets<'a> {
    named: Vec<(&'a Entry, u32)>,
    others: u32,
}

impl<'a> Tickets<'a> {
    /// Nothing if they have no weight. Tickets cannot be negative, so all are counted from the lowest.
    fn read(maui_config: &'a MauiConfig, key: &'a str, weight_key: &str) -> Option<Self> {
        let weight = weight(maui_config, "CREDWEIGHT", weight_key);
        let entries = maui_config.all(key).filter(|entry| entry.attribute == "PRIORITY");
        let given: Vec<_> = entries.filter_map(|entry| Some((entry, weight * entry.number()?))).collect();
        if weight == 0.0 || given.is_empty() {
            let why = format!("it has none in Maui either, since {weight_key} or CREDWEIGHT is 0");
            for (entry, _) in given.iter() {
                entry.judge(Ok(inert(&why)));
            }
            return None;
        }
        let others = given.iter().find(|(entry, _)| entry.index == DEFAULT).map_or(0.0, |(_, points)| *points);
        let lowest = given.iter().map(|(_, points)| *points).fold(others, f64::min);
        // Maui takes a priority of 0 for none.
        let tickets = |points: f64| (if points == 0.0 { others } else { points } - lowest) as u32;
        let named = given.into_iter().map(|(entry, points)| (entry, tickets(points))).collect();
        Some(Self { named, others: tickets(others) })
    }

    /// Returns the most that anyone has.
    fn judge(&self, holder: &str) -> f64 {
        for (entry, tickets) in &self.named {
            let into =
                format!("oticket {tickets} of the {holder}, counted from the lowest; others have {}", self.others);
            entry.judge(Ok(translated(into)));
        }
        self.named.iter().map(|(_, tickets)| *tickets).fold(self.others, u32::max).into()
    }
}

fn users(maui_config: &MauiConfig, config: &mut Config) -> f64 {
    let Some(tickets) = Tickets::read(maui_config, "USERCFG", "USERWEIGHT") else { return 0.0 };
    config.global.auto_user_oticket = tickets.others;
    for name in config.names(Kind::User) {
        user(config, &name).oticket = tickets.others;
    }
    let named = tickets.named.iter().filter(|(entry, _)| entry.index != DEFAULT);
    for (entry, own) in named {
        user(config, &entry.index).oticket = *own;
    }
    tickets.judge("user")
}

fn groups(maui_config: &MauiConfig, config: &mut Config) -> f64 {
    let Some(tickets) = Tickets::read(maui_config, "GROUPCFG", "GROUPWEIGHT") else { return 0.0 };
    for set in config.usersets.values_mut().filter(|set| set.kind.department) {
        set.oticket = tickets.others;
    }
    let shares_of_others = department(config, DEFAULT).fshare;
    for (entry, own) in &tickets.named {
        let set = department(config, &entry.index);
        (set.oticket, set.fshare) = (*own, if set.fshare == 0 { shares_of_others } else { set.fshare });
    }
    tickets.judge("group's department")
}
