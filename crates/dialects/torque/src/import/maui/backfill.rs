//! Which waiting jobs get a reservation.

use frontend::remarks::Disposition;
use model::config::{Config, Policy, QueueSort};

use super::syntax::MauiConfig;
use crate::import::importer::{inert, translated};

pub fn translate(maui_config: &MauiConfig, config: &mut Config) {
    let had_reservations = config.settings().policy != Policy::Priority;
    let scheduler = &mut config.scheduler;
    let policy = maui_config.value("RESERVATIONPOLICY");
    let is_never = policy.is_some_and(|entry| entry.is("NEVER"));
    let depth = if is_never { 0 } else { maui_config.number("RESERVATIONDEPTH", 1.0) as u32 };
    // Every job of Torque's asks for a reservation, so `max_reservation` is the depth.
    scheduler.max_reservation = depth;
    if (depth > 0) != had_reservations {
        scheduler.set_policy(if depth > 0 { Some("easy") } else { None });
    }
    maui_config
        .value("RESERVATIONDEPTH")
        .inspect(|entry| entry.judge(Ok(translated(format_args!("max_reservation {depth}")))));
    policy.inspect(|entry| {
        entry.judge(match &*entry.value.to_ascii_uppercase() {
            "NEVER" => Ok(translated("no POLICY in params, and max_reservation 0")),
            "CURRENTHIGHEST" => Ok(translated("params POLICY=easy")),
            "HIGHEST" => Ok(translated("params POLICY=easy, where a job loses its promise to one that overtakes it")),
            other => Err(format!("\"{other}\" is not CURRENTHIGHEST, HIGHEST or NEVER")),
        })
    });
    maui_config.value("BACKFILLPOLICY").inspect(|entry| {
        entry.judge(Ok(match &*entry.value.to_ascii_uppercase() {
            "FIRSTFIT" | "ON" => Disposition::CarriedOver,
            "NONE" | "OFF" => inert("a job may always go first if it delays none that is promised room"),
            _ => translated("backfill in the order of priority, as with FIRSTFIT"),
        }))
    });
    if let Some(entry) = maui_config.value("NODEALLOCATIONPOLICY").filter(|entry| entry.is("CPULOAD")) {
        scheduler.queue_sort_method = QueueSort::Load;
        entry.judge(Ok(translated("queue_sort_method load")));
    }
}
