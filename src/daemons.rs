//! `gridmill master` and `gridmill execd`. They stay in the foreground and log to standard error.

use wire::Cell;

fn start_logging() {
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).log_internal_errors(false).init();
}

pub fn master(cell: &Cell) -> anyhow::Result<()> {
    start_logging();
    wire::manifest::Manifest::read(cell)?;
    crate::cell::init::install(cell)?;
    let dialects = master::Dialects {
        accounting_header: gridengine::accounting::HEADER,
        accounting_line: gridengine::accounting::line,
    };
    master::run(cell, dialects)
}

pub fn execd(cell: &Cell) -> anyhow::Result<()> {
    start_logging();
    execd::run(cell)
}
