//! The options of `qsub`, which `qalter` shares. Each is applied to the parsed job, in the order of precedence.

use std::os::unix::ffi::{OsStrExt, OsStringExt};

use bstr::ByteSlice;
use frontend::JobBuilder;
use frontend::clock;
use frontend::flag::{Flag, Operand};
use model::job::{HoldKinds, HostPath, Mail, ResourceSpec, Variable};
use model::{Bytes, Name, TaskRange, TaskSet};

use super::depend::Depend;
use super::paths::{absolute, output};
use super::quoting;
use super::resources::write_down;
use super::{resources, variables};
use crate::Torque;
use crate::arguments::{Arguments, Operands, Syntax};
use crate::fault::{Fault, USAGE_STATUS};
use crate::names::group_of;
use crate::{ids, units};

pub const SYNTAX: Syntax = Syntax {
    usage: "qsub [-a date] [-A account] [-b seconds] [-C prefix] [-d directory] [-e path] [-f] [-F arguments] [-h] [-I [-x]]
       [-j oe|eo|n] [-k o|e|oe|n] [-K seconds] [-l resources] [-m abefnp] [-M addresses] [-n] [-N name] [-o path]
       [-p priority] [-q queue] [-r y|n] [-S shell] [-t indices[%limit]] [-v variables] [-V] [-w directory]
       [-W name=value] [-z] [script]",
    flags: &[
        Flag::value("-a", "date", "start no earlier than [[[[CC]YY]MM]DD]hhmm[.SS]"),
        Flag::value("-A", "account", "label the job with this account"),
        Flag::value("-b", "seconds", "keep trying to reach the server for this long"),
        Flag::value("-c", "none", "take no checkpoints, which is the only choice"),
        Flag::value("-C", "prefix", "what begins a directive, in place of #PBS"),
        Flag::value("-d", "directory", "start in this directory, not at home"),
        Flag::value("-e", "path", "the file or directory for standard error"),
        Flag::switch("-f", "go on if a node other than the first is lost, as every job does"),
        Flag::value("-F", "arguments", "the arguments of the script, in one word"),
        Flag::switch("-h", "submit with a user hold"),
        Flag::switch("-I", "run a shell on this terminal, not a script"),
        Flag::value("-j", "oe|eo|n", "send both streams to the output file, to the error file, or keep them apart"),
        Flag::value("-k", "o|e|oe|n", "write these streams to the home directory"),
        Flag::value("-K", "seconds", "the time between SIGTERM and SIGKILL"),
        Flag::value("-l", "resources", "ask for resources, such as nodes=2:ppn=4,walltime=1:00:00"),
        Flag::value("-m", "abefnp", "send mail on abort, begin, end or failure; n or p for none"),
        Flag::value("-M", "addresses", "send mail to these addresses"),
        Flag::switch("-n", "share no node with another job"),
        Flag::value("-N", "name", "the name of the job"),
        Flag::value("-o", "path", "the file or directory for standard output"),
        Flag::value("-p", "priority", "from -1024 to 1023; above 0 it counts only from an operator"),
        Flag::new("-P", &[Operand::Name], "user", "whom the job is for, which can only be the caller"),
        Flag::value("-q", "queue", "submit to this queue"),
        Flag::value("-r", "y|n", "whether the job may be run again"),
        Flag::value("-S", "shell", "the shell that reads the script"),
        Flag::value("-t", "indices[%limit]", "make an array, such as 0-9,20%3, of which at most limit run at once"),
        Flag::new("-u", &[Operand::Name], "user", "whom the job runs as, which can only be the caller"),
        Flag::value("-v", "variables", "pass NAME[=value],... to the job"),
        Flag::switch("-V", "pass the whole environment to the job"),
        Flag::value("-w", "directory", "the value of PBS_O_WORKDIR"),
        Flag::value("-W", "name=value", "set depend, block, group_list, umask or x"),
        Flag::switch("-x", "with -I, run the operands as a command"),
        Flag::switch("-z", "do not print the id of the job"),
    ],
    refused: "DiLTX",
    operands: Operands::Any,
    status: USAGE_STATUS,
};
const MAX_NAME_CHARS: usize = 256;
/// A job has these from its node, whatever it is passed.
const SET_BY_NODE: [&str; 7] = ["HOME", "HOSTNAME", "LOGNAME", "PWD", "SHELL", "TMPDIR", "USER"];

/// A job with the options so far applied to it.
#[derive(Clone, Debug, Default)]
pub struct ParsedJob {
    pub job: JobBuilder,
    pub members: Option<TaskSet>,
    pub(crate) depend: Depend,
    /// As it was typed, with any server.
    pub(crate) destination: Option<String>,
    /// `-u` and `-P`, which can only name the caller.
    pub(crate) users: Vec<String>,
    pub(crate) client_options: ClientOptions,
    pub warnings: Vec<String>,
}

/// What concerns the command, not the job.
#[derive(Clone, Debug, Default)]
pub(crate) struct ClientOptions {
    pub block: bool,
    pub silent: bool,
    pub export_all: bool,
    pub operand_is_command: bool,
    pub connect_seconds: u64,
}

fn one_of<'a>(text: &'a str, choices: &[&str]) -> Result<&'a str, String> {
    if choices.contains(&text) { Ok(text) } else { Err(format!("it is not one of {}", choices.join(", "))) }
}

fn seconds<T: std::str::FromStr>(text: &str) -> Result<T, String> {
    ids::digits(text).ok_or("it is not a count of seconds".into())
}

fn mail_points(mail: &mut Mail, text: &str) -> Result<(), String> {
    let is_list = !text.is_empty() && text.chars().all(|point| "abef,".contains(point));
    if !is_list && !["n", "p"].contains(&text) {
        return Err("write letters from a, b, e and f, or n alone".into());
    }
    [mail.abort, mail.begin, mail.end, mail.fail] = ['a', 'b', 'e', 'f'].map(|point| text.contains(point));
    Ok(())
}

fn job_name(text: &str) -> Result<Name, String> {
    let is_barred = |c: char| c.is_whitespace() || c.is_control() || c == '/';
    if text.chars().count() > MAX_NAME_CHARS || text.contains(is_barred) {
        return Err(format!("a name has at most {MAX_NAME_CHARS} characters, and no blank or slash"));
    }
    Ok(text.into())
}

fn set_priority(resources: &mut ResourceSpec, text: &str) -> Result<(), String> {
    let priority = text.parse::<i32>().ok().filter(|priority| (-1024..=1023).contains(priority));
    let priority = priority.ok_or("a priority is a number from -1024 to 1023")?;
    resources.priority = priority.max(-1023);
    resources.written.retain(|setting| setting.name != resources::PRIORITY);
    // Only these may count as another.
    if !(-1023..=0).contains(&priority) {
        write_down(&mut resources.written, resources::PRIORITY, &priority.to_string());
    }
    Ok(())
}

/// `path[@host]`
fn shell(text: &str) -> HostPath {
    match text.split_once('@') {
        Some((path, host)) => HostPath { host: Some(host.to_ascii_lowercase().into()), path: path.into() },
        None => HostPath { host: None, path: text.into() },
    }
}

/// `name=value,...`, where a value may itself hold commas.
fn attributes(text: &str) -> Vec<(&str, String)> {
    let mut found: Vec<(&str, String)> = Vec::new();
    for piece in text.split(',') {
        match (piece.split_once('='), found.last_mut()) {
            (Some((name, value)), _) => found.push((name.trim(), value.into())),
            (None, Some((_, value))) => *value += &format!(",{piece}"),
            (None, None) => found.push(("x", piece.into())),
        }
    }
    found
}

/// Warnings of what one line says twice. A later line overrides an earlier one by design: programs that write scripts
/// put their users' directives last, and Nextflow needs `qsub` to print one line.
fn overridden(options: &[(char, Bytes)]) -> Vec<String> {
    let mut latest = std::collections::HashMap::new();
    let mut warnings = Vec::new();
    for (flag, value) in options {
        let text = value.to_str_lossy();
        let entries: Vec<(String, String)> = match flag {
            'l' => resources::replaceable(&text).map(|(name, entry)| (name.into(), entry.into())).collect(),
            'W' => {
                let single = attributes(&text).into_iter().filter(|(name, _)| !matches!(*name, "depend" | "x"));
                single.map(|(name, value)| (name.into(), format!("{name}={value}"))).collect()
            }
            'v' => {
                let variables = variables::read(value).unwrap_or_default().into_iter();
                variables.filter_map(|(name, value)| Some((name.to_string(), format!("{name}={}", value?)))).collect()
            }
            'P' | 'u' => Vec::new(),
            _ => vec![(String::new(), text.to_string())],
        };
        for (name, entry) in entries {
            if let Some(lost) = latest.insert((*flag, name), entry.clone()).filter(|lost| *lost != entry) {
                warnings.push(format!("-{flag} {entry} replaces \"{lost}\", which was given before"));
            }
        }
    }
    warnings
}

impl ParsedJob {
    /// With Torque's defaults.
    pub fn new() -> Self {
        let mut job = JobBuilder::new(&Torque);
        let spec = &mut job.spec;
        spec.rerun = Some(true);
        spec.no_error_state = true;
        spec.mail = Mail { abort: true, ..Mail::default() }.into();
        // Maui reserves room for the first jobs in line, and none has to ask. `max_reservation` says for how many.
        spec.resources_mut().reserve = true;
        Self { job, ..Self::default() }
    }

    pub(crate) fn apply_all(&mut self, options: &[(char, Bytes)]) -> Result<(), Fault> {
        self.warnings.extend(overridden(options));
        for (flag, value) in options.iter() {
            self.apply(*flag, value)?;
        }
        Ok(())
    }

    /// Returns its warnings, so that the caller can give them a place.
    pub(crate) fn apply_directive(&mut self, directive: Result<Arguments, String>) -> Result<Vec<String>, Fault> {
        let directive = directive.map_err(Fault::usage)?;
        let earlier = self.warnings.len();
        self.apply_all(&directive.options)?;
        let stray = |word| format!("\"{word}\" is ignored; a value with a blank in it needs quotes");
        Ok(self.warnings.drain(earlier..).chain(directive.operands.first().map(stray)).collect())
    }

    pub fn apply(&mut self, flag: char, value: &Bytes) -> Result<(), Fault> {
        let text = value.to_str_lossy();
        let illegal = |problem| Fault::usage(format_args!("illegal -{flag} value \"{text}\": {problem}"));
        match flag {
            'A' | 'd' | 'e' | 'M' | 'N' | 'o' | 'q' | 'S' if matches!(value[..], [] | [b'-', _]) => {
                Err(Fault::usage(format_args!("option -{flag} needs a value")))
            }
            'l' => {
                resources::apply(self.job.spec.resources_mut(), &text).map(|warnings| self.warnings.extend(warnings))
            }
            'W' => {
                for (name, value) in attributes(&text) {
                    self.attribute(name, &value).map_err(illegal)?;
                }
                Ok(())
            }
            _ => self.option(flag, value, &text).map_err(illegal),
        }
    }

    fn option(&mut self, flag: char, value: &[u8], text: &str) -> Result<(), String> {
        let spec = &mut self.job.spec;
        let command = &mut self.job.payload.command;
        let mut show_as = |name, text: &str| write_down(&mut command.written, name, text);
        match flag {
            'a' => {
                let date = units::date(text, clock::local(clock::now()))?;
                spec.start_after = Some(units::instant(date).ok_or("it lies beyond the end of the calendar")?);
            }
            'A' => spec.account = Some(text.into()),
            'b' => self.client_options.connect_seconds = seconds(text)?,
            'c' => {
                show_as("Checkpoint", one_of(text, &["none", "n", "u"]).map_err(|_| "checkpoints are not supported")?)
            }
            'd' => command.directory = Some(absolute(value)?),
            'e' => command.stderr = output(value)?,
            // Every job goes on when a node other than its first is lost.
            'f' => show_as("fault_tolerant", "True"),
            'F' => command.arguments = quoting::words(value, None)?,
            'h' => self.job.holds = HoldKinds::USER,
            'I' => spec.interactive = true,
            'j' => {
                one_of(text, &["oe", "eo", "n"])?;
                (command.merge_stderr, command.merge_stdout) = (text == "oe", text == "eo");
            }
            'k' => show_as("Keep_Files", one_of(text, &["o", "e", "oe", "eo", "n"])?),
            'K' => command.kill_delay = Some(seconds(text)?),
            'm' => mail_points(&mut spec.mail, text)?,
            'M' => spec.mail.to = text.split(',').map(|address| address.trim().into()).collect(),
            'n' => spec.resources_mut().whole_hosts = true,
            'N' => spec.name = job_name(text)?,
            'o' => command.stdout = output(value)?,
            'p' => set_priority(spec.resources_mut(), text)?,
            'P' => {
                let (user, group) = text.split_once(':').map_or((text, None), |(user, group)| (user, Some(group)));
                self.users.push(user.into());
                command.group = group.map(Name::from).or(command.group.take());
            }
            'u' => self.users.extend(text.split(',').map(String::from)),
            'q' if text == "@" => return Err("it names neither a queue nor a server".into()),
            'q' => self.destination = Some(text.into()),
            'r' => spec.rerun = Some(one_of(text, &["y", "n"])? == "y"),
            'S' if text.split(',').any(|entry| entry.ends_with('@')) => return Err("a host's name is empty".into()),
            'S' if text.split(',').filter(|entry| !entry.contains('@')).count() > 1 => {
                return Err("only one shell may be without a host".into());
            }
            'S' => command.shell = text.split(',').map(shell).collect(),
            't' => self.array(text)?,
            'v' => self.export(value)?,
            'V' => self.client_options.export_all = true,
            'w' => self.job.payload.environment.origin = vec![Variable::new("WORKDIR", absolute(value)?)],
            'x' => self.client_options.operand_is_command = true,
            'z' => self.client_options.silent = true,
            // -C has been acted on by the time that a directive is read.
            _ => {}
        }
        Ok(())
    }

    /// `NAME[=value],...`
    fn export(&mut self, list: &[u8]) -> Result<(), String> {
        for (name, value) in variables::read(list)? {
            let inherited = || std::env::var_os(std::ffi::OsStr::from_bytes(&name)).map(|it| it.into_vec().into());
            if SET_BY_NODE.iter().any(|known| name == *known) && (value.is_some() || name == "TMPDIR") {
                self.warnings.push(format!("-v {name} has no effect, since the node sets it; export it in the script"));
            }
            match value.or_else(inherited) {
                Some(value) => self.job.payload.environment.variables.push(Variable { name, value }),
                None => self.warnings.push(format!("-v {name} has no effect, since it is not set")),
            }
        }
        Ok(())
    }

    /// `1,10,50-100%5`. For `qalter`, the limit may stand alone.
    fn array(&mut self, text: &str) -> Result<(), String> {
        let (indices, limit) = text.split_once('%').map_or((text, None), |(indices, limit)| (indices, Some(limit)));
        if let Some(limit) = limit {
            self.job.spec.max_running = Some(super::shape::count("the limit", limit)?);
        }
        self.members = (!indices.is_empty() || limit.is_none()).then(|| ids::members(indices)).transpose()?;
        Ok(())
    }

    fn attribute(&mut self, name: &str, value: &str) -> Result<(), String> {
        let command = &mut self.job.payload.command;
        match name {
            "depend" => self.depend.add(value)?,
            "block" => self.client_options.block = one_of(&value.to_ascii_lowercase(), &["true", "false"])? == "true",
            "group_list" => {
                let groups: Vec<&str> = value.split(',').map(group_of).filter(|group| !group.is_empty()).collect();
                command.group = groups.first().copied().map(Name::from);
                if let Some(other) = groups.iter().find(|group| **group != groups[0]) {
                    let first = groups[0];
                    self.warnings.push(format!("-W group_list: {other} has no effect; the job runs in {first}"));
                }
            }
            "umask" => {
                let mask = u32::from_str_radix(value, 8).ok().filter(|&mask| mask <= 0o777);
                command.umask = Some(mask.ok_or("a umask is an octal number such as 0022")?);
            }
            "x" if value.starts_with("depend") => return Err("a dependency is written depend=TYPE:JOB".into()),
            "x" => {
                write_down(&mut command.written, "x", value);
                for extension in value.split(';') {
                    self.extension(extension)?;
                }
            }
            _ => return Err(format!("{name} is not supported; -W takes depend, block, group_list, umask and x")),
        }
        Ok(())
    }

    /// Most of what `-W x=` tells Maui can be written as a resource too.
    fn extension(&mut self, text: &str) -> Result<(), String> {
        let own = text.get(..6).filter(|start| start.eq_ignore_ascii_case("flags:")).map_or(text, |_| &text[6..]);
        match own.split_once([':', '=']).map(|(name, value)| (name.to_ascii_lowercase(), value)) {
            Some((name, value)) if ["advres", "gres", "hostlist", "naccesspolicy"].contains(&&*name) => {
                resources::apply(self.job.spec.resources_mut(), &format!("{name}={}", value.replace(',', "+")))
                    .map_err(|it| it.message)?;
            }
            _ => self.warnings.push(format!("-W x={text} is kept, but has no effect in Gridmill")),
        }
        Ok(())
    }

    /// Makes the job an array, if `-t` asked for one. Returns its members, unless they are a whole range.
    pub fn take_array(&mut self) -> Result<Option<TaskSet>, Fault> {
        let Some(members) = self.members.take() else {
            let stray_limit =
                self.job.spec.max_running.map(|_| Fault::usage("illegal -t value: it has a limit and no indices"));
            return stray_limit.map_or(Ok(None), Err);
        };
        if self.job.spec.interactive {
            return Err(Fault::usage("an interactive job (-I) cannot be an array (-t)"));
        }
        let ends = members.first().zip(members.ranges().last());
        self.job.spec.array = ends.map(|(first, last)| TaskRange { first, last: last.last, step: 1 });
        write_down(&mut self.job.payload.command.written, "job_array_request", &ids::show_members(&members));
        Ok(Some(members).filter(|members| members.ranges().count() > 1))
    }
}
