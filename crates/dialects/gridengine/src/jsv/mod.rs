//! Job submission verifiers: a site's or a user's scripts, which accept, correct or reject each job.
//!
//! A verifier is a process that talks in lines on its standard streams. `-jsv` runs one beside the submitting
//! command, and `jsv_url` beside the master.

mod binding;
mod conversation;
mod parameters;
mod process;
mod server;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use cell::Cell;

pub use conversation::{Conversation, Verdict};
pub use parameters::Origin;
pub use server::{ServerVerifier, check_alteration};

use crate::options::{ParsedJob, Tool};
use crate::usage;
use process::Verifier;

/// The functions of jsv_script_interface(3) for shell scripts, and where in a cell those scripts look for them.
pub const SHELL_LIBRARY: (&str, &str) = ("util/resources/jsv/jsv_include.sh", include_str!("jsv_include.sh"));

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

fn timeout(seconds: Option<&str>) -> Result<Duration> {
    let Some(seconds) = seconds else { return Ok(DEFAULT_TIMEOUT) };
    let parsed = seconds.parse::<u32>().ok().filter(|&seconds| seconds > 0);
    let parsed = parsed.with_context(|| format!("the JSV timeout \"{seconds}\" is no number of seconds"))?;
    Ok(Duration::from_secs(parsed.into()))
}

/// Runs the verifiers that `-jsv` named. A rejection is an error.
pub fn verify_on_client(parsed: &mut ParsedJob, tool: Tool, cell: &Cell) -> Result<()> {
    for url in std::mem::take(&mut parsed.client_options.verifiers) {
        let timeout = timeout(std::env::var("SGE_JSV_TIMEOUT").ok().as_deref())?;
        let owner = crate::users::caller();
        let origin = Origin { context: "client", tool, user: &owner.user, group: &owner.group };
        let path = std::path::absolute(OsStr::from_bytes(url.strip_prefix(b"script:").unwrap_or(&url)))?;
        let mut command = Command::new(path);
        command.env("SGE_ROOT", cell.root());
        let verdict = Verifier::start(command).and_then(|mut verifier| {
            verifier.verify(parsed, &origin, timeout, &mut |message| usage::complain(message))
        });
        if let Verdict::Rejected(why) = verdict.with_context(|| format!("JSV {url}"))? {
            bail!("Unable to run job: {why}");
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests;
