//! `gridmill doctor`: finds traps in a live cluster.

use std::io::Write;

use client::doctor::{self, Finding, Report, Severity};

#[derive(clap::Args)]
pub struct Options {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// The status is 1 if a finding is serious.
pub fn run(options: Options, out: &mut dyn Write) -> anyhow::Result<u8> {
    let report = doctor::examine(&mut client::Client::connect()?)?;
    if options.json {
        client::json::write(out, &report)?;
    } else {
        write_report(&report, out)?;
    }
    Ok(report.findings.iter().any(|finding| finding.severity == Severity::Serious).into())
}

fn write_report(report: &Report, out: &mut dyn Write) -> std::io::Result<()> {
    for group in &report.containment {
        writeln!(out, "Containment on {}: {}", doctor::some_of(&group.hosts), group.description)?;
    }
    for Finding { severity, subject, evidence, mend, .. } in &report.findings {
        let severity = if *severity == Severity::Serious { "SERIOUS" } else { "warning" };
        let [subject, evidence, mend] = [subject, evidence, mend].map(|text| one_line(text));
        writeln!(out, "\n{severity}: {subject}\n    {evidence}\n    mend: {mend}")?;
    }
    if report.findings.is_empty() { writeln!(out, "No findings.") } else { Ok(()) }
}

/// Evidence quotes users' paths, which must not be able to forge a line of advice or to drive the terminal.
fn one_line(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.into() }).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_users_text_stays_on_its_line() {
        assert_eq!(super::one_line("né\n    mend: \x1b[2J"), "né\\n    mend: \\u{1b}[2J");
    }
}
