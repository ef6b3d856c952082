//! `gridmill master`, `execd` and `agent`. They stay in the foreground and log to standard error.

use wire::Cell;

fn start_logging() {
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).log_internal_errors(false).init();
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
