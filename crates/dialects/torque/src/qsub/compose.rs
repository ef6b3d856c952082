//! From a script, a command line and the submitter's surroundings to a draft of the job.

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
use crate::request::options::Draft;
use crate::request::paths::is_directory;

/// The variables that a job finds again under `PBS_O_`.
const ORIGIN: [&str; 7] = ["HOME", "LOGNAME", "PATH", "SHELL", "MAIL", "LANG", "TZ"];

/// The job that the directives and, over them, the command line ask for.
pub fn compose(line: &Arguments) -> Result<Draft> {
    let mut draft = Draft::new();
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
        read_directives(&mut draft, script, prefix.as_deref().unwrap_or(directives::PREFIX).as_bytes())?;
    }
    draft.apply_all(&line.options)?;
    ensure!(runs_command || !draft.conduct.operand_is_command, Fault::usage("option -x needs -I beside it"));

    let file = script.as_ref().and_then(|script| script.path.file_name()).map_or(STDIN.into(), OsStr::to_string_lossy);
    draft.job.name_after(&file, |c| c.is_whitespace() || c.is_control());
    let command = &mut draft.job.payload.command;
    command.terminal = draft.job.spec.interactive;
    match script {
        // An interactive job takes only its directives from a script.
        Some(script) if !draft.job.spec.interactive => {
            command.program = script.path.into_os_string().into_vec().into();
            draft.job.payload.script = Some(script.text);
        }
        _ if runs_command => command.program = bstr::join(" ", &line.operands).into(),
        _ => {}
    }
    Ok(draft)
}

fn read_directives(draft: &mut Draft, script: &Script, prefix: &[u8]) -> Result<(), Fault> {
    let head = directives::read(&script.text, prefix);
    draft.warnings.extend(script.warnings.iter().cloned());
    if head.directives.is_empty() {
        draft.warnings.extend(script.foreign_directives(&Torque));
    }
    for directive in head.directives {
        let place = format!("{}:{}", script.path.display(), directive.line);
        let warnings = draft.apply_directive(directive.read).map_err(|fault| fault.after(&place))?;
        draft.warnings.extend(warnings.into_iter().map(|warning| format!("{place}: {warning}")));
    }
    Ok(())
}

/// Fills in what comes from the submitter's surroundings.
pub fn complete(draft: &mut Draft) -> Result<()> {
    draft.keep_files();
    (draft.job.spec.dependencies, draft.job.spec.unnamed_predecessors) =
        (std::mem::take(&mut draft.depend.after).into(), draft.depend.awaited);
    if draft.conduct.export_all {
        draft.job.export_environment();
    }
    if draft.job.payload.environment.origin.is_empty() {
        let directory = std::env::current_dir().context("cannot tell the current directory").map_err(Fault::of)?;
        draft.job.record_directory(directory);
    }
    if let Some(directory) = &draft.job.payload.command.directory {
        ensure!(is_directory(directory), "cannot chdir to '{directory}' (-d): it is no directory");
        draft.job.payload.environment.origin.push(Variable::new("INITDIR", directory.clone()));
    }
    draft.job.record_origin(&ORIGIN);
    let mut directory = Variable::find(&draft.job.payload.environment.origin, "WORKDIR").cloned().unwrap_or_default();
    if !directory.ends_with(b"/") {
        directory.push(b'/');
    }
    if let Some(problem) = draft.undefined_variable() {
        return Err(Fault::usage(problem).into());
    }
    let command = &mut draft.job.payload.command;
    for paths in [&mut command.stdout, &mut command.stderr].into_iter().filter(|paths| paths.is_empty()) {
        paths.push(HostPath { host: None, path: directory.clone() });
    }
    Ok(())
}
