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
use crate::request::options::Draft;
use crate::request::paths::is_directory;
use crate::request::{directives, inherited_variables};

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

    if draft.spec.name.is_empty() {
        let file =
            script.as_ref().and_then(|script| script.path.file_name()).map_or(STDIN.into(), OsStr::to_string_lossy);
        draft.spec.name = file.chars().map(|c| if c.is_whitespace() || c.is_control() { '_' } else { c }).collect();
    }
    let command = &mut draft.payload.command;
    command.terminal = draft.spec.interactive;
    match script {
        // An interactive job takes only its directives from a script.
        Some(script) if !draft.spec.interactive => {
            command.program = script.path.into_os_string().into_vec().into();
            draft.payload.script = Some(script.text);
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
    (draft.spec.dependencies, draft.spec.unnamed_predecessors) =
        (std::mem::take(&mut draft.depend.after).into(), draft.depend.awaited);
    let (command, environment) = (&draft.payload.command, &mut draft.payload.environment);
    if draft.conduct.export_all {
        environment.variables.splice(..0, inherited_variables());
    }
    if environment.origin.is_empty() {
        let directory = std::env::current_dir().context("cannot tell the current directory").map_err(Fault::of)?;
        environment.origin.push(Variable::new("WORKDIR", directory.into_os_string().into_vec()));
    }
    if let Some(directory) = &command.directory {
        ensure!(is_directory(directory), "cannot chdir to '{directory}' (-d): it is no directory");
        environment.origin.push(Variable::new("INITDIR", directory.clone()));
    }
    let inherited = ORIGIN.iter().filter_map(|&name| Some(Variable::new(name, std::env::var_os(name)?.into_vec())));
    environment.origin.extend(inherited);
    let mut directory = Variable::find(&environment.origin, "WORKDIR").cloned().unwrap_or_default();
    if !directory.ends_with(b"/") {
        directory.push(b'/');
    }
    if let Some(problem) = draft.undefined_variable() {
        return Err(Fault::usage(problem).into());
    }
    let command = &mut draft.payload.command;
    for paths in [&mut command.stdout, &mut command.stderr].into_iter().filter(|paths| paths.is_empty()) {
        paths.push(HostPath { host: None, path: directory.clone() });
    }
    Ok(())
}
