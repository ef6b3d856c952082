//! The options of `qsub`, which `qalter` shares. Each is applied to a draft of the job, in the order of precedence.

use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use bstr::ByteSlice;
use client::clock;
use model::job::{Dialect, HoldKinds, HostPath, JobSpec, Mail, Payload, Variable};
use model::{Bytes, Name, Setting, TaskRange, TaskSet};

use super::depend::Depend;
use super::{directives, resources, variables, write_down};
use crate::arguments::Syntax;
use crate::fault::Fault;
use crate::{ids, units};

pub const SYNTAX: Syntax = Syntax::new(
    "a:A:b:c:C:d:D:e:fF:hi:Ij:k:K:l:L:m:M:nN:o:p:P:q:r:S:t:T:u:v:Vw:W:xXz",
    "qsub [-a date] [-A account] [-b seconds] [-C prefix] [-d directory] [-e path] [-f] [-F arguments] [-h] [-I [-x]]
       [-j oe|eo|n] [-k o|e|oe|n] [-K seconds] [-l resources] [-m abefnp] [-M addresses] [-n] [-N name] [-o path]
       [-p priority] [-q queue] [-r y|n] [-S shell] [-t indices[%limit]] [-v variables] [-V] [-w directory]
       [-W name=value] [-z] [script]",
);
const MAX_NAME_CHARS: usize = 256;

#[derive(Clone, Debug, Default)]
pub struct Draft {
    pub spec: JobSpec,
    pub payload: Payload,
    pub holds: HoldKinds,
    pub members: Option<TaskSet>,
    pub depend: Depend,
    /// As it was typed, with any server.
    pub destination: Option<String>,
    /// `-u` and `-P`, which can only name the caller.
    pub users: Vec<String>,
    pub conduct: Conduct,
    pub warnings: Vec<String>,
}

/// What concerns the command, not the job.
#[derive(Clone, Debug, Default)]
pub struct Conduct {
    pub block: bool,
    pub silent: bool,
    pub export_all: bool,
    pub operand_is_command: bool,
    pub connect_seconds: u64,
}

fn absolute(path: &[u8]) -> Result<Bytes, String> {
    let home = std::env::var_os("HOME").unwrap_or_default();
    let in_home = ["$HOME", "${HOME}", "~"].into_iter().find_map(|start| path.strip_prefix(start.as_bytes()));
    let path = match in_home {
        Some(rest @ ([] | [b'/', ..])) if !home.is_empty() => [home.as_bytes(), rest].concat(),
        _ => path.to_vec(),
    };
    let made = std::path::absolute(std::ffi::OsStr::from_bytes(&path));
    made.map(|path| path.into_os_string().into_vec().into()).map_err(|error| error.to_string())
}

pub fn is_directory(path: &[u8]) -> bool {
    Path::new(std::ffi::OsStr::from_bytes(path)).is_dir()
}

/// `[host:]path`. Output is written in place, so the host says nothing. A directory is given a final slash.
fn output(text: &[u8]) -> Result<Vec<HostPath>, String> {
    let on_host =
        text.split_once_str(":").filter(|(host, path)| !host.contains(&b'/') && path.find_byteset(b"/$~") == Some(0));
    let text = on_host.map_or(text, |(_, path)| path);
    let starts_absolute = variables_in(text).next().is_some_and(|name| {
        text.starts_with(b"$")
            && (["PBS_O_WORKDIR", "PBS_O_HOME", "TMPDIR"].contains(&&*name)
                || name != "HOME" && std::env::var_os(&name).is_some_and(|value| value.as_bytes().starts_with(b"/")))
    });
    let mut path = if starts_absolute { text.into() } else { absolute(text)? };
    if !path.ends_with(b"/") && is_directory(&path) {
        path.push(b'/');
    }
    Ok(vec![HostPath { host: None, path }])
}

/// The names after each `$` or `${`.
pub fn variables_in(path: &[u8]) -> impl Iterator<Item = String> {
    let name = |rest: &[u8]| -> String {
        let letters = rest.strip_prefix(b"{").unwrap_or(rest).iter().map(|&byte| char::from(byte));
        letters.take_while(|&c| c.is_ascii_alphanumeric() || c == '_').collect()
    };
    path.split_str("$").skip(1).map(name).filter(|name| !name.is_empty())
}

fn one_of<'a>(text: &'a str, choices: &[&str]) -> Result<&'a str, String> {
    if choices.contains(&text) { Ok(text) } else { Err(format!("it is not one of {}", choices.join(", "))) }
}

fn seconds<T: std::str::FromStr>(text: &str) -> Result<T, String> {
    ids::digits(text).ok_or("it is not a count of seconds".into())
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

impl Draft {
    /// With Torque's defaults.
    pub fn new() -> Self {
        let mail = Mail { abort: true, ..Mail::default() };
        let spec =
            JobSpec { dialect: Dialect::Torque, rerun: Some(true), no_error_state: true, mail, ..JobSpec::default() };
        Self { spec, ..Self::default() }
    }

    pub fn apply(&mut self, flag: char, value: &Bytes) -> Result<(), Fault> {
        let text = value.to_str_lossy();
        let illegal = |problem| Fault::usage(format_args!("illegal -{flag} value \"{text}\": {problem}"));
        match flag {
            'D' | 'i' | 'L' | 'T' | 'X' => Err(Fault::usage(format_args!("option -{flag} is not supported"))),
            'A' | 'd' | 'e' | 'M' | 'N' | 'o' | 'q' | 'S' if matches!(value[..], [] | [b'-', _]) => {
                Err(Fault::usage(format_args!("option -{flag} needs a value")))
            }
            'l' => resources::apply(self.spec.demand_mut(), &text).map(|warnings| self.warnings.extend(warnings)),
            'W' => attributes(&text)
                .into_iter()
                .try_for_each(|(name, value)| self.attribute(name, &value))
                .map_err(illegal),
            _ => self.option(flag, value, &text).map_err(illegal),
        }
    }

    fn option(&mut self, flag: char, value: &[u8], text: &str) -> Result<(), String> {
        let (spec, command) = (&mut self.spec, &mut self.payload.command);
        let mut show_as = |name, text: &str| write_down(&mut command.written, name, text);
        match flag {
            'a' => spec.start_after = units::instant(units::date(text, clock::local(clock::now()))?),
            'A' => spec.account = Some(text.into()),
            'b' => self.conduct.connect_seconds = seconds(text)?,
            'c' => {
                show_as("Checkpoint", one_of(text, &["none", "n", "u"]).map_err(|_| "checkpoints are not supported")?)
            }
            'd' => command.directory = Some(absolute(value)?),
            'e' => command.stderr = output(value)?,
            // Every job goes on when a node other than its first is lost.
            'f' => show_as("fault_tolerant", "True"),
            'F' => command.arguments = directives::words(value)?,
            'h' => self.holds = HoldKinds::USER,
            'I' => spec.interactive = true,
            'j' => {
                one_of(text, &["oe", "eo", "n"])?;
                (command.merge_stderr, command.merge_stdout) = (text == "oe", text == "eo");
            }
            'k' => show_as("Keep_Files", one_of(text, &["o", "e", "oe", "eo", "n"])?),
            'K' => command.kill_delay = Some(seconds(text)?),
            'm' => {
                if !["n", "p"].contains(&text)
                    && (text.is_empty() || !text.chars().all(|point| "abef,".contains(point)))
                {
                    return Err("write letters from a, b, e and f, or n alone".into());
                }
                let mail = &mut spec.mail;
                (mail.begin, mail.end, mail.abort) =
                    (text.contains('b'), text.contains('e'), text.contains(['a', 'f']));
                show_as("Mail_Points", text);
            }
            'M' => spec.mail.to = text.split(',').map(|address| address.trim().into()).collect(),
            'n' => spec.demand_mut().whole_hosts = true,
            'N' => {
                if text.chars().count() > MAX_NAME_CHARS
                    || text.contains(|c: char| c.is_whitespace() || c.is_control() || c == '/')
                {
                    return Err(format!("a name has at most {MAX_NAME_CHARS} characters, and no blank or slash"));
                }
                spec.name = text.into();
            }
            'o' => command.stdout = output(value)?,
            'p' => {
                let priority = text.parse::<i32>().ok().filter(|priority| (-1024..=1023).contains(priority));
                let priority = priority.ok_or("a priority is a number from -1024 to 1023")?;
                spec.demand_mut().priority = priority.max(-1023);
                show_as("Priority", &priority.to_string());
            }
            'P' | 'u' => {
                self.users.extend(text.split(',').filter_map(|it| it.split(['@', ':']).next()).map(String::from))
            }
            'q' => self.destination = Some(text.into()),
            'r' => spec.rerun = Some(one_of(text, &["y", "n"])? == "y"),
            'S' => {
                let entry = |text: &str| {
                    let (path, host) = text.split_once('@').map_or((text, None), |(path, host)| (path, Some(host)));
                    HostPath { host: host.map(wire::cell::short_host_name), path: path.into() }
                };
                command.shell = text.split(',').map(entry).collect();
            }
            't' => self.array(text)?,
            'v' => {
                for (name, value) in variables::read(value)? {
                    let inherited =
                        || std::env::var_os(std::ffi::OsStr::from_bytes(&name)).map(|it| it.into_vec().into());
                    match value.or_else(inherited) {
                        Some(value) => self.payload.environment.variables.push(Variable { name, value }),
                        None => self.warnings.push(format!("-v {name} has no effect, since it is not set")),
                    }
                }
            }
            'V' => self.conduct.export_all = true,
            'w' => self.payload.environment.origin = vec![Variable::new("WORKDIR", absolute(value)?)],
            'x' => self.conduct.operand_is_command = true,
            'z' => self.conduct.silent = true,
            _ => {}
        }
        Ok(())
    }

    /// `1,10,50-100%5`. For `qalter`, the limit may stand alone.
    fn array(&mut self, text: &str) -> Result<(), String> {
        let (indices, limit) = text.split_once('%').map_or((text, None), |(indices, limit)| (indices, Some(limit)));
        if let Some(limit) = limit {
            self.spec.max_running = Some(super::shape::count("the limit", limit)?);
        }
        self.members = (!indices.is_empty() || limit.is_none()).then(|| ids::members(indices)).transpose()?;
        Ok(())
    }

    fn attribute(&mut self, name: &str, value: &str) -> Result<(), String> {
        let command = &mut self.payload.command;
        match name {
            "depend" => self.depend.add(value)?,
            "block" => self.conduct.block = one_of(&value.to_ascii_lowercase(), &["true", "false"])? == "true",
            "group_list" => command.group = value.split([',', '@']).next().filter(|it| !it.is_empty()).map(Name::from),
            "umask" => {
                let mask = u32::from_str_radix(value, 8).ok().filter(|&mask| mask <= 0o777);
                command.umask = Some(mask.ok_or("a umask is an octal number such as 0022")?);
            }
            "x" if value.starts_with("depend") => return Err("a dependency is written depend=TYPE:JOB".into()),
            "x" => {
                write_down(&mut command.written, "x", value);
                value.split(';').try_for_each(|extension| self.extension(extension))?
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
                resources::apply(self.spec.demand_mut(), &format!("{name}={}", value.replace(',', "+")))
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
                self.spec.max_running.map(|_| Fault::usage("illegal -t value: it has a limit and no indices"));
            return stray_limit.map_or(Ok(None), Err);
        };
        if self.spec.interactive {
            return Err(Fault::usage("an interactive job (-I) cannot be an array (-t)"));
        }
        let ends = members.first().zip(members.ranges().last());
        self.spec.array = ends.map(|(first, last)| TaskRange { first, last: last.last, step: 1 });
        write_down(&mut self.payload.command.written, "job_array_request", &ids::show_members(&members));
        Ok(Some(members).filter(|members| members.ranges().count() > 1))
    }

    /// `-k` sends a stream to the owner's home, whatever `-o` and `-e` say.
    pub fn keep_files(&mut self) {
        let command = &mut self.payload.command;
        let kept = Setting::find(&command.written, "Keep_Files").cloned().unwrap_or_default();
        for (letter, paths) in [('o', &mut command.stdout), ('e', &mut command.stderr)] {
            if kept.contains(letter) {
                *paths = vec![HostPath { host: None, path: "$HOME/".into() }];
            }
        }
    }

    /// A variable in `-o` or `-e` that the job will not have.
    pub fn undefined_variable(&self) -> Option<String> {
        const ALWAYS: &str = "HOME HOSTNAME LOGNAME TMPDIR USER PBS_JOBID PBS_JOBNAME PBS_QUEUE PBS_NP PBS_NUM_NODES \
            PBS_NUM_PPN PBS_O_HOME PBS_O_HOST PBS_O_LOGNAME PBS_O_QUEUE PBS_O_SERVER PBS_O_WORKDIR PBS_ARRAYID";
        let Payload { command, environment, .. } = &self.payload;
        let is_defined = |name: &String| match name.as_str() {
            "PBS_ARRAYID" => self.spec.array.is_some(),
            _ => ALWAYS.split(' ').any(|known| known == name) || Variable::find(&environment.variables, name).is_some(),
        };
        let paths = command.stdout.iter().chain(&command.stderr);
        let name = paths.flat_map(|entry| variables_in(&entry.path)).find(|name| !is_defined(name))?;
        Some(format!(
            "the job has no variable {name} to put in the path of its output; mark the end of a name as in ${{PBS_JOBID}}"
        ))
    }
}
