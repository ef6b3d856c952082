//! What became of each setting, and of the history.

use std::io::{self, Write};

use frontend::doctor;
use frontend::remarks::{Disposition, ImportedSetting};
use frontend::text::one_line;

use serde::Serialize;

use super::history::Summary;
use crate::doctor::write_report;

/// What an import prints.
#[derive(Serialize)]
pub struct Report {
    pub dry_run: bool,
    pub settings: Vec<ImportedSetting>,
    /// The objects of this cell that go.
    pub removed: Vec<String>,
    pub accounting: Summary,
    pub next_job: u64,
    pub doctor: doctor::Report,
}

impl Report {
    pub fn write(&self, all: bool, out: &mut dyn Write) -> io::Result<()> {
        if !self.settings.is_empty() {
            write_settings(&self.settings, all, out)?;
        }
        if !self.removed.is_empty() {
            writeln!(out, "Removed from this cell: {}.", self.removed.join(", "))?;
        }
        write_history(&self.accounting, out)?;
        writeln!(out, "The next job is {}.\n\nThe doctor's findings:", self.next_job)?;
        write_report(&self.doctor, out)?;
        writeln!(out, "\n{}", if self.dry_run { "Nothing was changed: this is a dry run." } else { "Imported." })
    }
}

/// Unless `all` are wanted, those that are carried over are only counted.
fn write_settings(settings: &[ImportedSetting], all: bool, out: &mut dyn Write) -> io::Result<()> {
    let mut carried = 0;
    let mut translated = 0;
    let mut inert = 0;
    for of_one_object in settings.chunk_by(|one, other| one.object == other.object) {
        let mut heading = Some(&of_one_object[0].object);
        for ImportedSetting { name, value, disposition, .. } in of_one_object {
            let (count, words) = match disposition {
                Disposition::CarriedOver => (&mut carried, "carried over".into()),
                Disposition::Translated(into) => (&mut translated, format!("translated: {into}")),
                Disposition::WithoutEffect(why) => (&mut inert, format!("without effect: {why}")),
            };
            *count += 1;
            if all || *disposition != Disposition::CarriedOver {
                heading.take().map_or(Ok(()), |object| writeln!(out, "{}", one_line(object)))?;
                writeln!(out, "    {}", one_line(&format!("{}: {words}", format!("{name} {value}").trim())))?;
            }
        }
    }
    let hint = if all { "" } else { " (--all lists them)" };
    writeln!(out, "\nSettings: {carried} carried over{hint}, {translated} translated, {inert} without effect.")
}

fn write_history(summary: &Summary, out: &mut dyn Write) -> io::Result<()> {
    let Summary { new_records, known_records, expired_records, clashing_records, bad_line_count, .. } = summary;
    writeln!(out, "Accounting records: {new_records} new, {known_records} imported before.")?;
    if *expired_records > 0 {
        writeln!(
            out,
            "    Older than KEEP_HISTORY_DAYS: {expired_records}. They count for fair share, but the master removes \
             them from the history."
        )?;
    }
    if let Some(job) = summary.first_clash {
        writeln!(
            out,
            "    With the number of a job that ran in this cell, such as {job}: {clashing_records}. Both are kept, and \
             qacct -j shows both."
        )?;
    }
    if *bad_line_count > 0 {
        writeln!(out, "    Lines left out: {bad_line_count}.")?;
    }
    for line in &summary.bad_lines {
        writeln!(out, "    {line}")?;
    }
    Ok(())
}
