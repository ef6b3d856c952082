//! `showstart`: when the scheduler expects a job to start and end.

use std::ffi::OsString;
use std::io::Write;

use anyhow::Result;
use frontend::reasons::{self, count};
use model::reason::HoldReason;

use super::notation::{date, duration};
use super::{entry_of, error, locate, no_such};
use crate::arguments::{Operands, Syntax};
use crate::fault::FAILURE_STATUS;
use crate::server::Server;

pub const SYNTAX: Syntax =
    Syntax { usage: "showstart job", flags: &[], refused: "", operands: Operands::One, status: FAILURE_STATUS };

pub fn main(arguments: &[OsString], out: &mut dyn Write) -> Result<u8> {
    let name = SYNTAX.read(arguments)?.name();
    let mut server = Server::connect()?;
    let Some((id, detail)) = locate(&mut server, &name)? else { return Ok(1) };
    let site = server.site()?;
    let Some(entry) = entry_of(&site, id, &detail) else { return Ok(no_such("job", &name)) };
    let now = site.now;
    writeln!(out, "job {id} requires {} for {}", count(entry.slots(), "proc"), duration(entry.limit()))?;
    let why = detail.waiting.as_deref();
    let foreseen = why.and_then(|why| match why.hold_reasons[..] {
        [] => why.forecast.or(why.fit.allocation.as_ref().map(|_| now)),
        [HoldReason::StartTime(time) | HoldReason::RetryPause(time)] => Some(time),
        _ => None,
    });
    let Some(start) = entry.started().or(foreseen) else {
        let reason = why
            .and_then(|why| reasons::waiting(entry.words(), why).into_iter().next())
            .unwrap_or("it runs in part".into());
        out.flush()?;
        return Ok(error(format_args!("cannot determine start time for job {id} ({reason})")));
    };
    let end = entry.limit().map(|limit| start + limit);
    writeln!(out, "Earliest start in      {:>11} on {}", duration(start - now), date(start))?;
    let end_date = end.map(|end| format!(" on {}", date(end))).unwrap_or_default();
    writeln!(
        out,
        "Earliest completion in {:>11}{end_date}\nBest Partition: DEFAULT\n",
        duration(end.map(|end| end - now))
    )?;
    Ok(0)
}
