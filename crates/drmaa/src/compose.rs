//! From a template to a submission. Weakest first, the sources are DRMAA's defaults, the request files, the script's
//! directives, the job category, the native specification and the other attributes.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::Context;
use bstr::{BStr, ByteSlice};
use cell::Cell;
use frontend::clock;
use gridengine::GridEngine;
use gridengine::options::{Attribute, Given, ParsedJob, Tool, read_defaults, read_line};
use gridengine::submit::complete;
use gridengine::submit::script::{DIRECTIVE_PREFIX, Script};
use gridengine::{jsv, usage};
use model::api::Submission;
use model::job::{HostPath, Variable};
use model::{Bytes, NameValue, TaskRange};

use crate::error::{Code, Result};
use crate::template::{HOLD, Scalar, Template, Vector, time_limit};
use crate::{category, start_time};

const DEFAULTS: &[u8] = b"-b y -shell n -w e";
const INDEX: &str = "$drmaa_incr_ph$";
const HOME: &str = "$drmaa_hd_ph$";
const WORKING_DIRECTORY: &str = "$drmaa_wd_ph$";

pub fn submission(cell: &Cell, template: &Template, tasks: Option<TaskRange>) -> Result<Submission> {
    frontend::dialect::register(&[&GridEngine]);
    let program = template.given(Scalar::Command).context("the template has no drmaa_remote_command")?;
    let here = std::env::current_dir().ok();
    let mut sources = vec![read_line(Tool::Qsub, DEFAULTS)?];
    sources.extend(read_defaults(Tool::Qsub, cell, "sge_request", here.as_deref())?);
    let place_of_directives = sources.len();
    sources.extend(template.given(Scalar::Category).map(|name| category::options(cell, name)).transpose()?);
    let native = template.get(Scalar::Native).unwrap_or_default();
    let native = read_line(Tool::Qsub, native).context(Scalar::Native.name())?;
    if native.iter().any(|given| given.option.flag.name == "-t") {
        usage::warn(format_args!("-t has no effect in {}; run bulk jobs", Scalar::Native.name()));
    }
    sources.push(native);

    let mut parsed = layered(&sources, template, tasks)?;
    if parsed.client_options.binary == Some(false) {
        let mut script = Script::load(&GridEngine, Some(&script_path(&parsed, program)))?;
        let prefix =
            parsed.client_options.directive_prefix.as_ref().map_or(DIRECTIVE_PREFIX.as_bytes(), |prefix| prefix);
        sources.insert(place_of_directives, gridengine::submit::script::directives(&mut script, Tool::Qsub, prefix)?);
        parsed = layered(&sources, template, tasks)?;
        parsed.warnings.append(&mut script.warnings);
        parsed.job.payload.script = Some(script.text);
    }
    parsed.job.payload.command.program = program.into();
    parsed.job.payload.command.arguments = template.get_vector(Vector::Arguments).unwrap_or_default().into();
    complete(&mut parsed, Tool::Qsub, cell, here)?;
    jsv::verify_on_client(&mut parsed, Tool::Qsub, cell)?;
    for warning in parsed.warnings.drain(..) {
        usage::warn(warning);
    }
    parsed.job.spec.no_error_state = std::env::var_os("SGE_DRMAA_ALLOW_JOB_ERROR_STATE").is_none();
    Ok(parsed.into_submission()?)
}

/// drmaa_attributes(3) has these passed over, so that a request file or a script can also serve `qsub`.
/// `-help`, `-sync` and `-verify` are about a command, and nothing here reads them.
fn is_passed_over(given: &Given) -> bool {
    match given.option.flag.name {
        "-cwd" => std::env::var_os("SGE_DRMAA_ALLOW_CWD").is_none(),
        "-w" => given.operand == "v" || given.operand == "p",
        name => name == "-t",
    }
}

fn layered(sources: &[Vec<Given>], template: &Template, tasks: Option<TaskRange>) -> Result<ParsedJob> {
    let mut parsed = ParsedJob::default();
    for source in sources {
        parsed.apply(&source.iter().filter(|given| !is_passed_over(given)).cloned().collect::<Vec<_>>())?;
    }
    parsed.job.spec.array = tasks;
    apply_paths(&mut parsed, template)?;
    apply_times(&mut parsed, template)?;
    apply_words(&mut parsed, template)?;
    Ok(parsed)
}

/// A script is read on this host, from where the job would find it on its own.
fn script_path(parsed: &ParsedJob, program: &BStr) -> PathBuf {
    let home = PathBuf::from(std::env::var_os("HOME").unwrap_or_default());
    let directory = parsed.job.payload.command.directory.as_ref().map_or(&b""[..], |directory| directory);
    let directory = directory.strip_prefix(b"$HOME/").or(directory.strip_prefix(b"~/")).unwrap_or(directory);
    home.join(OsStr::from_bytes(directory)).join(OsStr::from_bytes(program))
}

/// Turns placeholders into the variables that the job's host expands.
fn expanded(attribute: Scalar, path: &[u8], is_bulk: bool) -> Result<Bytes> {
    let refuse = |why: &str| Err(Code::Denied.because(format_args!("{}: {why}", attribute.name())));
    let below = |placeholder: &str| Some(path.strip_prefix(placeholder.as_bytes())?.trim_start_with(|c| c == '/'));
    let is_directory = attribute == Scalar::Directory;
    let (start, rest) = match (below(HOME), below(WORKING_DIRECTORY)) {
        (Some(rest), _) => ("$HOME/", rest),
        (_, Some(_)) if is_directory => return refuse("the working directory cannot be given in terms of itself"),
        (_, Some(rest)) => ("./", rest),
        _ if is_directory && !matches!(path.first(), Some(b'/' | b'~' | b'$')) => ("$HOME/", path),
        _ => ("", path),
    };
    if rest.contains_str(HOME) || rest.contains_str(WORKING_DIRECTORY) {
        return refuse("a placeholder for a directory may only start a path");
    } else if rest.contains_str(INDEX) && !is_bulk {
        return refuse("only a bulk job may use $drmaa_incr_ph$");
    }
    Ok([start.as_bytes(), &rest.replace(INDEX, "$TASK_ID")].concat().into())
}

fn apply_paths(parsed: &mut ParsedJob, template: &Template) -> Result<()> {
    let command = &mut parsed.job.payload.command;
    let is_bulk = parsed.job.spec.array.is_some();
    if let Some(directory) = template.given(Scalar::Directory) {
        command.directory = Some(expanded(Scalar::Directory, directory, is_bulk)?);
    }
    let streams = [
        (Scalar::Input, &mut command.stdin),
        (Scalar::Output, &mut command.stdout),
        (Scalar::Error, &mut command.stderr),
    ];
    for (attribute, paths) in streams {
        let Some(value) = template.given(attribute) else { continue };
        // The host says where a file would be transferred to. It does not choose among execution hosts.
        let Some((_, path)) = value.split_once_str(":").filter(|(host, _)| !host.contains(&b'/')) else {
            let name = attribute.name();
            return Err(Code::InvalidArgument.because(format_args!("{name} is [host]:path, so write \":{value}\"")));
        };
        *paths = vec![HostPath { host: None, path: expanded(attribute, path, is_bulk)? }];
    }
    if let Some(join) = template.get(Scalar::JoinFiles) {
        command.merge_stderr = join == "y";
    }
    Ok(())
}

fn apply_times(parsed: &mut ParsedJob, template: &Template) -> Result<()> {
    if let Some(time) = template.get(Scalar::StartTime) {
        parsed.job.spec.start_after = Some(start_time::resolve(time, clock::now(), clock::zone())?);
    }
    let limits = [
        ("h_rt", [Scalar::HardWallclock, Scalar::HardDuration]),
        ("s_rt", [Scalar::SoftWallclock, Scalar::SoftDuration]),
    ];
    for (resource, attributes) in limits {
        let given = attributes.into_iter().filter_map(|attribute| template.get(attribute));
        if let Some(limit) = given.map(time_limit).collect::<Result<Vec<_>>>()?.into_iter().min() {
            let requests = &mut parsed.job.spec.resources_mut().hard;
            requests.retain(|request| request.name != resource);
            requests.push(NameValue::new(resource, limit.seconds().to_string()));
        }
    }
    Ok(())
}

fn apply_words(parsed: &mut ParsedJob, template: &Template) -> Result<()> {
    let mut replace = |parameter, attribute: &'static str, text: &[u8]| {
        Attribute::named(parameter)?.replace(parsed, text.as_bstr()).context(attribute)
    };
    if let Some(name) = template.given(Scalar::Name) {
        replace("N", Scalar::Name.name(), name)?;
    }
    if let Some(addresses) = template.get_vector(Vector::Email).filter(|addresses| !addresses.is_empty()) {
        replace("M", Vector::Email.name(), &bstr::join(",", addresses))?;
    }
    if template.get(Scalar::BlockEmail).is_some_and(|block| block == "1") {
        replace("m", Scalar::BlockEmail.name(), b"n")?;
    }
    if let Some(state) = template.get(Scalar::SubmissionState) {
        parsed.job.holds.user = state == HOLD;
    }
    let variables = &mut parsed.job.payload.environment.variables;
    for entry in template.get_vector(Vector::Environment).unwrap_or_default() {
        let (name, value) = entry.split_once_str("=").unwrap_or((entry, b""));
        if name.is_empty() {
            return Err(Code::Denied.because(format_args!("drmaa_v_env: {entry:?} is not of the form name=value")));
        }
        variables.retain(|variable| variable.name != name);
        variables.push(Variable::new(name, value));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn placeholders_become_what_the_host_expands() {
        let cases = [
            (Scalar::Directory, "runs/$drmaa_incr_ph$", Some("$HOME/runs/$TASK_ID")),
            (Scalar::Directory, "$drmaa_hd_ph$", Some("$HOME/")),
            (Scalar::Directory, "$drmaa_wd_ph$/x", None),
            (Scalar::Output, "$drmaa_wd_ph$/a,b:c", Some("./a,b:c")),
            (Scalar::Output, "$drmaa_hd_ph$log", Some("$HOME/log")),
            (Scalar::Output, "log.$drmaa_incr_ph$.$drmaa_incr_ph$", Some("log.$TASK_ID.$TASK_ID")),
            (Scalar::Output, "/x/$drmaa_hd_ph$", None),
        ];
        for (attribute, path, result) in cases {
            assert_eq!(expanded(attribute, path.as_bytes(), true).ok(), result.map(Bytes::from), "{path}");
        }
        assert_eq!(expanded(Scalar::Output, INDEX.as_bytes(), false).unwrap_err().code, Code::Denied);
    }
}
