//! Putting a new job together from request files, its script and the command line, in that order.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use bstr::ByteSlice;
use model::Bytes;
use wire::Cell;

use super::aliases;
use super::script::{DIRECTIVE_PREFIX, STDIN, Script, directives};
use crate::GridEngine;
use crate::options::{CommandLine, Draft, Given, Tool, notation, read_defaults};

/// The variables that a job finds again under `SGE_O_`.
const ORIGIN: [&str; 6] = ["HOME", "LOGNAME", "PATH", "SHELL", "TZ", "MAIL"];

/// The job that a command line asks for. With `-help`, nothing else of it is filled in.
pub fn compose(tool: Tool, cell: &Cell, line: CommandLine) -> Result<Draft> {
    let mut draft = Draft::default();
    draft.apply(&line.options)?;
    if draft.conduct.help {
        return Ok(draft);
    }
    let directory = std::env::current_dir().ok();
    let mut sources = read_defaults(tool, cell, "sge_request", directory.as_deref())?;
    sources.push(line.options);
    if sources.iter().rev().skip(1).any(|defaults| !defaults.is_empty()) {
        draft = layered(&sources)?;
    }

    let mut words = line.operands.into_iter();
    let program = words.next();
    let mut words = words.chain(line.trailing.into_iter().flatten());
    let is_binary = |draft: &Draft| draft.conduct.binary.unwrap_or(tool != Tool::Qsub);
    let program = if is_binary(&draft) { program.or_else(|| words.next()) } else { program.filter(|it| it != "-") };
    let mut text = None;
    if !is_binary(&draft) && (tool == Tool::Qsub || program.is_some()) {
        let mut script = Script::load(&GridEngine, program.as_ref().map(|path| Path::new(OsStr::from_bytes(path))))?;
        let prefix = draft.conduct.directive_prefix.as_ref().map_or(DIRECTIVE_PREFIX.as_bytes(), |prefix| prefix);
        let directives = directives(&mut script, tool, prefix)?;
        if !directives.is_empty() {
            let before = draft.conduct.binary;
            sources.insert(sources.len() - 1, directives);
            draft = layered(&sources)?;
            draft.conduct.binary = draft.conduct.binary.filter(|_| program.is_some()).or(before);
        }
        draft.warnings.append(&mut script.warnings);
        text = Some(script.text).filter(|_| !is_binary(&draft));
    }
    ensure!(tool != Tool::Qsub || text.is_some() || program.is_some(), "-b y needs a command");

    let command = &mut draft.job.payload.command;
    command.program = program.unwrap_or_else(|| if text.is_some() { STDIN.into() } else { Bytes::default() });
    command.arguments = words.collect();
    draft.job.payload.script = text;
    complete(&mut draft, tool, cell, directory)?;
    Ok(draft)
}

fn layered(sources: &[Vec<Given>]) -> Result<Draft> {
    let mut draft = Draft::default();
    sources.iter().try_for_each(|source| draft.apply(source))?;
    Ok(draft)
}

/// Fills in what no option gave. The draft has its command and script; `directory` is where it is submitted from.
pub fn complete(draft: &mut Draft, tool: Tool, cell: &Cell, directory: Option<PathBuf>) -> Result<()> {
    let binary = draft.job.payload.script.is_none();
    let command = &draft.job.payload.command;
    let login = command.program.is_empty();
    let name = match tool {
        Tool::Qlogin => "QLOGIN".into(),
        Tool::Qrsh if login => "QRLOGIN".into(),
        _ => file_name(&command.program, binary),
    };
    draft.job.name_after(&name, notation::is_barred_in_names);
    let command = &mut draft.job.payload.command;
    if let Some(directory) = &mut command.directory {
        aliases::apply(cell, directory, &mut draft.warnings)?;
    }
    ensure!(
        draft.job.spec.checkpoint_when.is_none() || draft.job.spec.resources.checkpoint.is_some(),
        "-c needs a checkpoint environment; name one with -ckpt"
    );
    if command.merge_stderr && !command.stderr.is_empty() && command.stderr != command.stdout {
        draft.warnings.push("-e has no effect beside -j y".into());
    }
    if draft.job.spec.max_running.is_some() && draft.job.spec.array.is_none() {
        draft.warnings.push("-tc has no effect without -t".into());
    }
    command.no_shell &= binary;
    command.terminal = draft.conduct.terminal.unwrap_or(login);
    draft.conduct.binary = Some(binary);
    draft.job.spec.interactive = tool != Tool::Qsub;
    draft.job.spec.resources_mut().immediate = draft.conduct.now.unwrap_or(tool != Tool::Qsub);

    draft.export_environment();
    draft.job.record_origin(&ORIGIN);
    if let Some(directory) = directory {
        draft.job.record_directory(directory);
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
