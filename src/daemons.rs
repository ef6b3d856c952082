//! `gridmill master`, `execd` and `agent`. They stay in the foreground and log to standard error.

use std::io::{self, Write};

use wire::Cell;

/// Standard error, for events that come in one write each. Whatever an event quotes, it stays one line.
struct LogLines;

impl Write for LogLines {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let mut line = model::text::one_line_of_bytes(event.strip_suffix(b"\n").unwrap_or(event)).into_owned();
        line.push(b'\n');
        io::stderr().write_all(&line)?;
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn start_logging() {
    tracing_subscriber::fmt().with_writer(|| LogLines).with_target(false).log_internal_errors(false).init();
}

pub fn master(cell: &Cell, address: Option<String>) -> anyhow::Result<()> {
    start_logging();
    wire::manifest::Manifest::read(cell)?;
    crate::cell::init::install(cell)?;
    let dialects = master::Dialects {
        accounting_header: gridengine::accounting::HEADER,
        accounting_line: gridengine::accounting::line,
        daily_line: torque::accounting::line,
        verifier: |cell| {
            let verifier = gridengine::jsv::ServerVerifier::new(cell.clone());
            Box::new(move |config, owner, submission, log| verifier.verify(config, owner, submission, log))
        },
        check_alteration: gridengine::jsv::check_alteration,
    };
    master::run(cell, address, dialects)
}

pub fn execd(cell: &Cell) -> anyhow::Result<()> {
    start_logging();
    execd::run(cell)
}

pub fn agent(cell: &Cell) -> anyhow::Result<()> {
    start_logging();
    execd::run_agent(cell)
}

/// What the shepherds take from the dialects. The site's hooks are configured in Grid Engine's terms.
pub const ENVIRONMENTS: shepherd::Environments = shepherd::Environments {
    for_dialect: |name| {
        let dialect = frontend::dialect::all().iter().find(|dialect| dialect.name() == name)?;
        Some(dialect.job_environment())
    },
    hooks: &gridengine::job_environment::Environment,
};
