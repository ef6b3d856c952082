//! `gridmill doctor`: finds traps in a live cluster.

use std::io::Write;

use frontend::doctor::{self, Finding, Report, Severity};
use frontend::text::{one_line, some_of};

/// The command line of `gridmill doctor`.
#[derive(clap::Args)]
pub struct Arguments {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// The status is 1 if a finding is serious.
pub fn run(arguments: &Arguments, out: &mut dyn Write) -> anyhow::Result<u8> {
    let mut client = client::Client::connect()?.with_exact_text(arguments.json);
    let report = doctor::examine(&mut client, crate::invocation::shell_dialect())?;
    if arguments.json {
        frontend::json::write(out, &report)?;
    } else {
        write_report(&report, out)?;
    }
    Ok(report.findings.iter().any(|finding| finding.severity == Severity::Serious).into())
}

pub fn write_report(report: &Report, out: &mut dyn Write) -> std::io::Result<()> {
    for group in &report.containment {
        writeln!(out, "Containment on {}: {}", some_of(&group.hosts), group.description)?;
    }
    for Finding { severity, subject, evidence, fix, .. } in &report.findings {
        let severity = if *severity == Severity::Serious { "SERIOUS" } else { "warning" };
        let [subject, evidence, fix] = [subject, evidence, fix].map(|text| one_line(text));
        writeln!(out, "\n{severity}: {subject}\n    {evidence}\n    mend: {fix}")?;
    }
    if report.findings.is_empty() { writeln!(out, "No findings.") } else { Ok(()) }
}
