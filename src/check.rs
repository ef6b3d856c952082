//! `gridmill check`: how job scripts, request files and configuration files are read, with no cluster.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use frontend::remarks::{FileReport, Remark};
use frontend::text::count;
use frontend::{dialect, json};
use serde::Serialize;

/// The command line of `gridmill check`.
#[derive(clap::Args)]
pub struct Arguments {
    /// Job scripts, request files, files for qconf or qmgr, Torque's nodes file or maui.cfg
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Checked {
    file: String,
    #[serde(flatten)]
    report: FileReport,
}

/// The status is 1 if any file has an error. Warnings alone leave it 0.
pub fn run(arguments: &Arguments, out: &mut dyn Write) -> Result<u8> {
    let check = |path: &PathBuf| {
        let file = path.display().to_string();
        // The default dialect takes any file, so it is asked last.
        let read = |bytes: Vec<u8>| dialect::all().iter().rev().find_map(|dialect| dialect.check_file(path, &bytes));
        let report =
            std::fs::read(path).and_then(|bytes| read(bytes).ok_or_else(|| io::Error::other("no dialect reads it")));
        let report = report.unwrap_or_else(|error| {
            let error = Remark { file: file.clone(), line: None, field: None, message: error.to_string() };
            FileReport { kind: "unreadable", fields: Vec::new(), warnings: Vec::new(), errors: vec![error] }
        });
        Checked { file, report }
    };
    let files: Vec<Checked> = arguments.files.iter().map(check).collect();
    if arguments.json {
        let mut list = json::List::open(out, "files")?;
        for file in files.iter() {
            list.push(file)?;
        }
        list.close()?;
    } else {
        for file in files.iter() {
            write_text(out, file)?;
        }
    }
    Ok(files.iter().any(|file| !file.report.errors.is_empty()).into())
}

fn write_text(out: &mut dyn Write, Checked { file, report }: &Checked) -> io::Result<()> {
    let counted = |remarks: &[Remark], noun| count(remarks.len() as u64, noun);
    let errors = counted(&report.errors, "error");
    let warnings = counted(&report.warnings, "warning");
    writeln!(out, "{file}: {}, {errors}, {warnings}", report.kind)?;
    let width = report.fields.iter().map(|field| field.name.len()).max().unwrap_or(0);
    for field in &report.fields {
        writeln!(out, "  line {:<4} {:width$}  {}", field.line, field.name, field.value)?;
    }
    for warning in &report.warnings {
        writeln!(out, "warning: {warning}")?;
    }
    for error in &report.errors {
        writeln!(out, "error: {error}")?;
    }
    Ok(())
}
