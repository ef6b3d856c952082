//! `qrsub`: booking a reservation.

use std::ffi::OsString;
use std::io::Write;

use anyhow::{Result, bail, ensure};
use cell::Cell;
use client::Client;
use frontend::flag::Help;
use model::Timestamp;
use model::api::Refusal;
use model::reservation::ReservationSpec;

use crate::GridEngine;
use crate::options::{CommandLine, ParsedJob, Tool, Validation, read_defaults};
use crate::submit;
use crate::usage;

pub const USAGE: Help = Help { synopsis: "qrsub [options]", flags: || Tool::Qrsub.flags() };

pub fn qrsub(arguments: &[OsString], out: &mut dyn Write) -> Result<u8> {
    let cell = Cell::locate()?;
    let line = CommandLine::read(Tool::Qrsub, arguments)?;
    if let Some(word) = line.operands.iter().chain(line.trailing.iter().flatten()).next() {
        bail!("\"{word}\" is not an option, and qrsub takes nothing else");
    }
    let mut parsed = ParsedJob::default();
    for source in read_defaults(Tool::Qrsub, &cell, "sge_ar_request", None)?.iter().chain([&line.options]) {
        parsed.apply(source)?;
    }
    if parsed.client_options.help {
        return usage::help(out, &USAGE);
    }
    for warning in parsed.warnings.drain(..) {
        crate::usage::warn(warning);
    }
    let verify_only = match parsed.client_options.validation {
        None | Some(Validation::Error) => false,
        Some(Validation::Verify) => true,
        Some(_) => bail!("-w takes only e or v here"),
    };
    let spec = reservation_options(parsed, frontend::clock::now())?;
    let mut client = Client::connect_to(cell)?;
    let config = client.config_excerpt(&[])?;
    for complex in spec.resources.hard.iter().filter_map(|request| config.complex(&request.name)) {
        // Only the whole configuration says whether some host counts it.
        if config.is_uncounted_free_memory(complex) && client.config()?.is_uncounted_free_memory(complex) {
            crate::usage::warn(format_args!("{} reserves nothing; m_mem_free reserves memory", complex.name));
        }
    }
    match client.reserve(spec, verify_only) {
        Ok(_) if verify_only => writeln!(out, "verification: found suitable queue(s)")?,
        Ok(granted) => writeln!(out, "Your advance reservation {} has been granted", granted.id)?,
        Err(client::Error::Refused(Refusal::NoSuitableQueue(fit))) if verify_only => {
            writeln!(out, "{}\nverification: no suitable queues", frontend::reasons::deciding(&GridEngine, &fit))?;
            return Ok(1);
        }
        Err(error) => bail!(submit::worded(&error)),
    }
    Ok(0)
}

fn reservation_options(mut parsed: ParsedJob, now: Timestamp) -> Result<ReservationSpec> {
    let now = Timestamp::from_seconds(now.seconds());
    let (start, end) =
        match (parsed.job.spec.start_after, parsed.reservation_options.end, parsed.reservation_options.duration) {
            (_, None, None) => bail!("a reservation needs a duration (-d) or an end (-e)"),
            (start, None, Some(duration)) => (start.unwrap_or(now), start.unwrap_or(now) + duration),
            (start, Some(end), None) => (start.unwrap_or(now), end),
            (start, Some(end), Some(duration)) => {
                ensure!(start.is_none_or(|start| start + duration == end), "-d is not the time from -a to -e");
                (end - duration, end)
            }
        };
    ensure!(start < end, "the reservation would end before it starts");
    ensure!(start >= now, "the reservation would start in the past");
    parsed.job.spec.resources_mut().immediate = parsed.client_options.now.unwrap_or(false);
    let (barred, users): (Vec<_>, _) = parsed.client_options.users.into_iter().partition(|user| user.starts_with('!'));
    Ok(ReservationSpec {
        fence: None,
        name: Some(parsed.job.spec.name).filter(|name| !name.is_empty()),
        account: parsed.job.spec.account,
        resources: parsed.job.spec.resources,
        start,
        end,
        users,
        barred_users: barred.iter().map(|user| user[1..].into()).collect(),
        mail: parsed.job.spec.mail.cloned(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn booked(options: &str) -> Result<ReservationSpec> {
        let mut parsed = ParsedJob::default();
        parsed.apply(&crate::options::read_line(Tool::Qrsub, options.as_bytes())?)?;
        reservation_options(parsed, Timestamp::from_seconds(1_800_000_000))
    }

    #[test]
    fn any_two_of_start_end_and_duration_give_the_third() {
        let whole = booked("-a 203501011200 -e 203501011400 -d 2:0:0").unwrap();
        for options in ["-a 203501011200 -d 7200", "-e 203501011400 -d 2::", "-a 203501011200 -e 203501011400"] {
            assert_eq!(booked(options).unwrap(), whole);
        }
        for options in ["", "-a 203501011200 -e 203501011400 -d 1", "-d 0", "-a 200001011200 -d 1", "-d 1 -he y"] {
            assert!(booked(options).is_err(), "{options}");
        }
    }

    #[test]
    fn a_user_after_an_exclamation_mark_is_barred() {
        let spec = booked("-d 60 -u ann,!bob,@staff").unwrap();
        assert_eq!((spec.users, spec.barred_users), (vec!["ann".into(), "@staff".into()], vec!["bob".into()]));
    }
}
