//! `qselect`: the names of the queue instances that `qstat`'s options would pick.

use std::ffi::OsString;
use std::io::Write;

use anyhow::Result;
use client::Client;
use frontend::flag::Help;
use model::api::StatusQuery;

use super::queue_choice::{BY_ACCESS, BY_NAME, BY_PE, BY_RESOURCE, BY_STATE, QueueChoice};
use crate::report::arguments;
use crate::usage::{self, Flag, HELP};

const FLAGS: &[Flag] = &[HELP, BY_RESOURCE, BY_PE, BY_NAME, BY_STATE, BY_ACCESS];

pub const USAGE: Help = Help { synopsis: "qselect [options]", flags: || FLAGS.to_vec() };

/// Like grep, it says only by its status that nothing matches.
pub fn main(words: &[OsString], out: &mut dyn Write) -> Result<u8> {
    let arguments = arguments::parse(words, FLAGS)?;
    if arguments::wants_help(&arguments) {
        return usage::help(out, &USAGE);
    }
    let mut choice = QueueChoice::default();
    for argument in arguments.iter() {
        choice.take(argument)?;
    }
    let query = StatusQuery { queues: true, filter: choice.filter.clone(), ..StatusQuery::default() };
    let mut queues = Client::connect()?.status(query)?.queues;
    queues.retain(|queue| choice.admits(queue));
    for queue in queues.iter() {
        writeln!(out, "{}", queue.instance)?;
    }
    Ok(queues.is_empty().into())
}
