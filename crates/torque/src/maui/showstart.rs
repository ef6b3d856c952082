//! `showstart`

use std::ffi::OsString;
use std::io::Write;

use anyhow::Result;
use client::reasons::{self, count};
use model::TaskRange;
use model::reason::Blocker;

use super::notation::{date, duration};
use super::{error, locate};
use crate::arguments::Syntax;
use crate::server::Server;

const SYNTAX: Syntax = Syntax::plain("", "showstart job");

pub fn main(arguments: &[OsString], out: &mut dyn Write) -> Result<u8> {
    let name = SYNTAX.read_with_operands(arguments)?.names().remove(0);
    let mut server = Server::connect()?;
    let Some((id, detail)) = locate(&mut server, &name)? else { return Ok(1) };
    let site = server.site()?;
    let member = id.member().and_then(|task| site.members(&detail.view, &[], Some(TaskRange::single(task))).pop());
    let (entry, now) = (member.unwrap_or_else(|| site.entry(&detail.view, &[])), site.now);
    writeln!(out, "job {id} requires {} for {}", count(entry.slots(), "proc"), duration(entry.limit()))?;
    let why = detail.waiting.as_deref();
    let foreseen = why.and_then(|why| match why.blockers[..] {
        [] => why.forecast.or(why.fit.allocation.as_ref().map(|_| now)),
        [Blocker::StartTime(time)] => Some(time),
        _ => None,
    });
    let Some(start) = entry.started().or(foreseen) else {
        let reason = why.and_then(|why| reasons::waiting(why).into_iter().next()).unwrap_or("it runs in part".into());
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
