//! `qmove`: moves waiting jobs to another queue.

use std::ffi::OsString;
use std::io::Write;

use anyhow::Result;
use model::api::DetailQuery;

use super::each_job;
use crate::arguments::{Operands, Syntax};
use crate::fault::USAGE_STATUS;

pub const SYNTAX: Syntax =
    Syntax { usage: "qmove queue job...", flags: &[], refused: "", operands: Operands::Any, status: USAGE_STATUS };

pub fn main(arguments: &[OsString], _: &mut dyn Write) -> Result<u8> {
    let names = SYNTAX.read(arguments)?.names();
    let Some((destination, jobs @ [_, ..])) = names.split_first() else {
        return Err(SYNTAX.mistake("name a queue and a job").into());
    };
    each_job("qmove", jobs, |server, id| {
        if server.job(id, DetailQuery::default())?.view.job.waiting.is_empty() {
            return Err(server.bad_state(id, "only a job that waits can be moved"));
        }
        server.alter(id, &[('q', destination.as_str().into())])
    })
}
