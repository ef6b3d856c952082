//! `gridmill master`, `execd` and `agent`. They stay in the foreground and log to standard error.

use cell::Cell;

pub fn master(cell: &Cell, address: Option<String>) -> anyhow::Result<()> {
    logging::start()?;
    cell::Manifest::read(cell)?;
    crate::cell::init::install(cell)?;
    let verification = master::Verification {
        verifier: |cell| {
            let verifier = gridengine::jsv::ServerVerifier::new(cell.clone());
            Box::new(move |config, owner, submission, log| verifier.verify(config, owner, submission, log))
        },
        check_alteration: gridengine::jsv::check_alteration,
    };
    master::run(cell, address, verification)
}

pub fn execd(cell: &Cell) -> anyhow::Result<()> {
    logging::start()?;
    execd::run(cell)
}

pub fn agent(cell: &Cell) -> anyhow::Result<()> {
    logging::start()?;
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
