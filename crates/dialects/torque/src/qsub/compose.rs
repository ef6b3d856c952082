//! From a script, a command line and the submitter's surroundings to the parsed job.

use std::ffi::OsStr;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use frontend::script::{STDIN, Script};
use model::job::{HostPath, Variable};

use crate::Torque;
use crate::arguments::Arguments;
use crate::fault::Fault;
use crate::request::directives;
use crate::request::options::ParsedJob;
use crate::request::paths::is_directory;

/// The variables that a job finds again under `PBS_O_`.
const ORIGIN: [&str; 7] = ["HOME", "LOGNAME", "PATH", "SHELL", "MAIL", "LANG", "TZ"];

/// The job that the directives and, over them, the command line ask for.
pub fn compose(line: &Arguments) -> Result<ParsedJob> {
    let mut parsed = ParsedJob::new();
    let runs_command = line.has('I') && line.has('x');
    let script = match &line.operands[..] {
        _ if runs_command => None,
        [] if line.has('I') => None,
        [] => Some(Script::load(&Torque, None)?),
        [path] => Some(
            Script::load(&Torque, (path != "-").then(|| Path::new(OsStr::from_bytes(path))))
                .map_err(|error| Fault::plain(format_args!("{error:#}")))?,
        ),
        [_, extra, ..] => {
            return Err(line.mistake(format_args!("\"{extra}\" follows the script; its arguments go in -F")).into());
        }
    };
    if let Some(script) = &script {
        let prefix = line.value('C').or_else(|| std::env::var("PBS_DPREFIX").ok());
        read_directives(&mut parsed, script, prefix.as_deref().unwrap_or(directives::PREFIX).as_bytes())?;
    }
    parsed.apply_all(&line.options)?;
    ensure!(runs_command || !parsed.client_options.operand_is_command, Fault::usage("option -x needs -I beside it"));

    let file = script.as_ref().and_then(|script| script.path.file_name()).map_or(STDIN.into(), OsStr::to_string_lossy);
    parsed.job.name_after(&file, |c| c.is_whitespace() || c.is_control());
    let command = &mut parsed.job.payload.command;
    command.terminal = parsed.job.spec.interactive;
    match script {
        // An interactive job takes only its directives from a script.
        Some(script) if !parsed.job.spec.interactive => {
            command.program = script.path.into_os_string().into_vec().into();
            parsed.job.payload.script = Some(script.text);
        }
        _ if runs_command => command.program = bstr::join(" ", &line.operands).into(),
        _ => {}
    }
    Ok(parsed)
}

fn read_directives(parsed: &mut ParsedJob, script: &Script, prefix: &[u8]) -> Result<(), Fault> {
    let head = directives::read(&script.text, prefix);
    parsed.warnings.extend(script.warnings.iter().cloned());
    if head.directives.is_empty() {
        parsed.warnings.extend(script.foreign_directives(&Torque));
    }
    for directive in head.directives {
        let place = format!("{}:{}", script.path.display(), directive.line);
        let warnings = parsed.apply_directive(directive.read).map_err(|fault| fault.after(&place))?;
        parsed.warnings.extend(warnings.into_iter().map(|warning| format!("{place}: {warning}")));
    }
    Ok(())
}

/// Fills in what comes from the submitter's surroundings.
pub fn complete(parsed: &mut ParsedJob) -> Result<()> {
    parsed.keep_files();
    (parsed.job.spec.dependencies, parsed.job.spec.unnamed_predecessors) =
        (std::mem::take(&mut parsed.depend.after).into(), parsed.depend.awaited);
    if parsed.client_options.export_all {
        parsed.job.export_environment();
    }
    if parsed.job.payload.environment.origin.is_empty() {
        let directory = std::env::current_dir().context("cannot tell the current directory").map_err(Fault::of)?;
        parsed.job.record_directory(directory);
    }
    if let Some(directory) = &parsed.job.payload.command.directory {
        ensure!(is_directory(directory), "cannot chdir to '{directory}' (-d): it is no directory");
        parsed.job.payload.environment.origin.push(Variable::new("INITDIR", directory.clone()));
    }
    parsed.job.record_origin(&ORIGIN);
    let mut directory = Variable::find(&parsed.job.payload.environment.origin, "WORKDIR").cloned().unwrap_or_default();
    if !directory.ends_with(b"/") {
        directory.push(b'/');
    }
    if let Some(problem) = parsed.undefined_variable() {
        return Err(Fault::usage(problem).into());
    }
    let command = &mut parsed.job.payload.command;
    for paths in [&mut command.stdout, &mut command.stderr].into_iter().filter(|paths| paths.is_empty()) {
        paths.push(HostPath { host: None, path: directory.clone() });
    }
    Ok(())
}
