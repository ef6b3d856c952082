//! `qrdel`: cancelling reservations.

use std::ffi::OsString;
use std::io::Write;

use anyhow::{Context, Result, ensure};
use bstr::BStr;
use client::Client;
use frontend::flag::Help;
use model::api::JobKey;
use model::pattern::Pattern;
use model::reservation::Reservation;

use super::is_owned_by;
use crate::options::notation;
use crate::usage::{self, Flag, HELP};
use crate::users::user_name;
use crate::words::{self, Word};

const FLAGS: &[Flag] = &[
    Flag::switch("-f", "the same as without: a reservation never waits for a host"),
    HELP,
    Flag::value("-u", "user,...", "act on these users' reservations"),
];

pub const USAGE: Help = Help { synopsis: "qrdel [options] reservation,...", flags: || FLAGS.to_vec() };

pub fn qrdel(arguments: &[OsString], out: &mut dyn Write) -> Result<u8> {
    let words = words::split(arguments, FLAGS)?;
    if words::wants_help(&words) {
        return usage::help(out, &USAGE);
    }
    let mut keys = Vec::new();
    let mut users = Vec::new();
    for &word in &words {
        match word {
            Word::Flag("-u", names) => (notation::NAMES.read)(&mut users, BStr::new(names)).context("-u")?,
            Word::Flag(..) => {}
            Word::Operand(list) => keys.extend(notation::items(BStr::new(list))?.map(JobKey::parse)),
        }
    }
    if keys.is_empty() {
        ensure!(words.iter().all(|word| matches!(word, Word::Flag(..))), "the list of reservations is empty");
        ensure!(!users.is_empty(), "no reservation is named; -help shows how to name them");
        keys.push(JobKey::Name("*".into()));
    }
    let me = user_name();
    let mut client = Client::connect()?;
    let mut status = 0;
    let mut reservations = client.reservations()?;
    for key in keys {
        // Without -u, an id is anyone's and a name is the caller's.
        let is_in_scope = |it: &Reservation| match (&users[..], &key) {
            ([], JobKey::Id(_)) => true,
            ([], JobKey::Name(_)) => it.owner.user == me,
            (users, _) => is_owned_by(it, users),
        };
        let meant: Vec<_> = reservations.extract_if(.., |it| is_in_scope(it) && is_named(it, &key)).collect();
        if meant.is_empty() {
            writeln!(out, "denied: advance_reservation \"{key}\" does not exist")?;
            status = 1;
        }
        for id in meant.iter().map(|it| it.id) {
            match client.delete_reservation(id) {
                Ok(()) => writeln!(out, "{me} has deleted advance_reservation {id}")?,
                Err(error) if error.is_outage() => return Err(error.into()),
                Err(refusal) => {
                    writeln!(out, "{}", crate::submit::worded(&refusal))?;
                    status = 1;
                }
            }
        }
    }
    Ok(status)
}

fn is_named(reservation: &Reservation, key: &JobKey) -> bool {
    match key {
        JobKey::Id(id) => reservation.id.0 == id.0,
        JobKey::Name(name) => Pattern::lenient(name).matches(reservation.spec.name.as_deref().unwrap_or_default()),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_empty_list_is_not_all_of_a_users_reservations() {
        let refused = super::qrdel(&["-u", "ann", ""].map(Into::into), &mut Vec::new()).unwrap_err();
        assert_eq!(refused.to_string(), "the list of reservations is empty");
    }
}
