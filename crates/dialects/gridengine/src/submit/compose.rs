//! Putting a new job together from request files, its script and the command line, in that order.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use bstr::ByteSlice;
use cell::Cell;
use model::Bytes;

use super::aliases;
use super::script::{DIRECTIVE_PREFIX, STDIN, Script, directives};
use crate::GridEngine;
use crate::options::{CommandLine, Given, ParsedJob, Tool, notation, read_defaults};

/// The variables that a job finds again under `SGE_O_`.
const ORIGIN: [&str; 6] = ["HOME", "LOGNAME", "PATH", "SHELL", "TZ", "MAIL"];

/// The job that a command line asks for. With `-help`, nothing else of it is filled in.
pub fn compose(tool: Tool, cell: &Cell, line: CommandLine) -> Result<ParsedJob> {
    let mut parsed = ParsedJob::default();
    parsed.apply(&line.options)?;
    if parsed.client_options.help {
        return Ok(parsed);
    }
    let directory = std::env::current_dir().ok();
    let mut sources = read_defaults(tool, cell, "sge_request", directory.as_deref())?;
    sources.push(line.options);
    if sources.iter().rev().skip(1).any(|defaults| !defaults.is_empty()) {
        parsed = layered(&sources)?;
    }

    let mut words = line.operands.into_iter();
    let program = words.next();
    let mut words = words.chain(line.trailing.into_iter().flatten());
    let is_binary = |parsed: &ParsedJob| parsed.client_options.binary.unwrap_or(tool != Tool::Qsub);
    let program = if is_binary(&parsed) { program.or_else(|| words.next()) } else { program.filter(|it| it != "-") };
    let mut text = None;
    if !is_binary(&parsed) && (tool == Tool::Qsub || program.is_some()) {
        let mut script = Script::load(&GridEngine, program.as_ref().map(|path| Path::new(OsStr::from_bytes(path))))?;
        let prefix =
            parsed.client_options.directive_prefix.as_ref().map_or(DIRECTIVE_PREFIX.as_bytes(), |prefix| prefix);
        let directives = directives(&mut script, tool, prefix)?;
        if !directives.is_empty() {
            let before = parsed.client_options.binary;
            sources.insert(sources.len() - 1, directives);
            parsed = layered(&sources)?;
            if program.is_none() || parsed.client_options.binary.is_none() {
                parsed.client_options.binary = before;
            }
        }
        parsed.warnings.append(&mut script.warnings);
        if !is_binary(&parsed) {
            text = Some(script.text);
        }
    }
    ensure!(tool != Tool::Qsub || text.is_some() || program.is_some(), "-b y needs a command");

    let command = &mut parsed.job.payload.command;
    command.program = program.unwrap_or_else(|| if text.is_some() { STDIN.into() } else { Bytes::default() });
    command.arguments = words.collect();
    parsed.job.payload.script = text;
    complete(&mut parsed, tool, cell, directory)?;
    Ok(parsed)
}

fn layered(sources: &[Vec<Given>]) -> Result<ParsedJob> {
    let mut parsed = ParsedJob::default();
    for source in sources.iter() {
        parsed.apply(source)?;
    }
    Ok(parsed)
}

/// Fills in what no option gave. It has its command and script; `directory` is where it is submitted from.
pub fn complete(parsed: &mut ParsedJob, tool: Tool, cell: &Cell, directory: Option<PathBuf>) -> Result<()> {
    let binary = parsed.job.payload.script.is_none();
    let command = &parsed.job.payload.command;
    let login = command.program.is_empty();
    let name = match tool {
        Tool::Qlogin => "QLOGIN".into(),
        Tool::Qrsh if login => "QRLOGIN".into(),
        _ => file_name(&command.program, binary),
    };
    parsed.job.name_after(&name, notation::is_barred_in_names);
    let command = &mut parsed.job.payload.command;
    if let Some(directory) = &mut command.directory {
        aliases::apply(cell, directory, &mut parsed.warnings)?;
    }
    ensure!(
        parsed.job.spec.checkpoint_when.is_none() || parsed.job.spec.resources.checkpoint.is_some(),
        "-c needs a checkpoint environment; name one with -ckpt"
    );
    if command.merge_stderr && !command.stderr.is_empty() && command.stderr != command.stdout {
        parsed.warnings.push("-e has no effect beside -j y".into());
    }
    if parsed.job.spec.max_running.is_some() && parsed.job.spec.array.is_none() {
        parsed.warnings.push("-tc has no effect without -t".into());
    }
    command.no_shell &= binary;
    command.terminal = parsed.client_options.terminal.unwrap_or(login);
    parsed.client_options.binary = Some(binary);
    parsed.job.spec.interactive = tool != Tool::Qsub;
    parsed.job.spec.resources_mut().immediate = parsed.client_options.now.unwrap_or(tool != Tool::Qsub);

    parsed.export_environment();
    parsed.job.record_origin(&ORIGIN);
    if let Some(directory) = directory {
        parsed.job.record_directory(directory);
    }
    Ok(())
}

/// The file name of the script, or of the first word of a command.
fn file_name(program: &[u8], binary: bool) -> String {
    let text = program.to_str_lossy();
    let mut words = text.split(|c: char| binary && (c.is_whitespace() || ";|&<>()\"'".contains(c)));
    words.find_map(|word| word.rsplit('/').find(|part| !part.is_empty())).unwrap_or("job").into()
}

#[cfg(test)]
mod tests {
    #[test]
    fn any_command_gives_a_valid_name() {
        let cases = [
            ("tools/step-1.sh", false, "step-1.sh"),
            ("my job@2.sh", false, "my_job_2.sh"),
            ("/bin/date; ls /tmp", true, "date"),
            (" (cd x && make)", true, "cd"),
            (";", true, "job"),
        ];
        for (program, binary, name) in cases {
            let mut job = frontend::JobBuilder::default();
            job.name_after(&super::file_name(program.as_bytes(), binary), super::notation::is_barred_in_names);
            assert_eq!(job.spec.name, name);
        }
    }
}
