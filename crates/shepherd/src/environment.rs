//! A job's variables and the names of its files: what all dialects share, and Grid Engine's conventions.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::{ByteSlice, ByteVec};
use model::Bytes;
use model::exec::Launch;
use model::job::{DialectName, HostPath, Part, Payload, Restart, Variable};
use wire::Cell;

use crate::binding;
use crate::user::Account;

pub const NULL: &str = "/dev/null";
const GRANT_PREFIX: &str = "SGE_HGR_";
const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
/// What a job gets of the execd's own environment.
const INHERITED: [&str; 2] = ["LANG", "TZ"];
/// Set only for some of Grid Engine's jobs, so a job that was submitted from another must not keep that one's.
const NOT_PASSED_ON: [&str; 7] = [
    binding::VARIABLE,
    "PE",
    "PE_HOSTFILE",
    "SGE_CKPT_ENV",
    "SGE_CKPT_DIR",
    "SGE_STARTER_SHELL_PATH",
    "SGE_STARTER_SHELL_START_MODE",
];

pub type Variables = BTreeMap<Bytes, Bytes>;

/// One step on this host.
pub struct Context<'a> {
    pub launch: &'a Launch,
    pub payload: &'a Payload,
    pub account: &'a Account,
    pub cell: &'a Cell,
    pub host: &'a str,
    pub spool: &'a Path,
    pub tmpdir: &'a Path,
}

/// A file that the job's owner opens. If `path` is a directory, it is `default_name` in there.
#[derive(Clone, Debug, PartialEq)]
pub struct Output {
    pub path: PathBuf,
    pub default_name: String,
    /// What it holds is dropped first.
    pub replace: bool,
}

#[derive(Clone, Debug)]
pub struct Streams {
    pub stdin: PathBuf,
    pub stdout: Output,
    /// Nothing where it is merged into standard output.
    pub stderr: Option<Output>,
}

impl Streams {
    pub fn replacing(mut self, replace: bool) -> Self {
        self.stderr.iter_mut().chain([&mut self.stdout]).for_each(|output| output.replace = replace);
        self
    }

    pub fn null() -> Self {
        Self {
            stdin: NULL.into(),
            stdout: Output { path: NULL.into(), default_name: String::new(), replace: false },
            stderr: None,
        }
    }
}

pub fn bytes(path: &Path) -> Bytes {
    path.as_os_str().as_bytes().into()
}

pub fn path(bytes: &[u8]) -> &Path {
    Path::new(std::ffi::OsStr::from_bytes(bytes))
}

/// Replaces each `$NAME` that `value` knows. Nothing that is put in is looked at again.
pub fn substitute(text: &[u8], values: &[(&str, Bytes)]) -> Bytes {
    let mut parts = text.split_str("$");
    let mut result = Bytes::from(parts.next().unwrap_or_default());
    for part in parts {
        match values.iter().filter(|(name, _)| part.starts_with(name.as_bytes())).max_by_key(|(name, _)| name.len()) {
            Some((name, value)) => result.extend([value, &part[name.len()..]].concat()),
            None => result.extend([b"$", part].concat()),
        }
    }
    result
}

impl Context<'_> {
    pub fn script(&self) -> PathBuf {
        self.spool.join(self.launch.step.attempt.job.to_string())
    }

    pub fn host_file(&self) -> PathBuf {
        self.spool.join("pe_hostfile")
    }

    pub fn host_file_text(&self) -> String {
        let allocation = &self.launch.allocation;
        let line = |Part { instance, slots }: &Part| {
            let host = self.launch.hostname(&instance.host);
            format!(
                "{host} {slots} {}@{host} {}\n",
                instance.queue,
                binding::host_file_column(allocation, &instance.host)
            )
        };
        allocation.parts.iter().map(line).collect()
    }

    pub fn directory(&self) -> PathBuf {
        self.account.home.join(
            self.payload
                .command
                .directory
                .as_ref()
                .map_or(self.account.home.clone(), |directory| self.expand(directory)),
        )
    }

    /// 0 outside an array.
    pub fn task_number(&self) -> u32 {
        self.launch.array.map_or(0, |_| self.launch.step.attempt.task)
    }

    fn expand(&self, text: &[u8]) -> PathBuf {
        let values = [
            ("HOME", bytes(&self.account.home)),
            ("USER", self.account.name.as_str().into()),
            ("JOB_ID", self.launch.step.attempt.job.to_string().into()),
            ("JOB_NAME", self.launch.name.as_str().into()),
            ("HOSTNAME", self.launch.hostname(self.host).into()),
            ("TASK_ID", self.task_number().to_string().into()),
        ];
        let text = substitute(text, &values);
        let Some(tilde) = text.strip_prefix(b"~") else { return path(&text).into() };
        let (user, rest) = tilde.split_once_str("/").unwrap_or((tilde, b""));
        let home = match user.to_str() {
            Ok("") => Some(self.account.home.clone()),
            name => name.ok().and_then(|name| nix::unistd::User::from_name(name).ok()?).map(|user| user.dir),
        };
        home.map_or_else(|| path(&text).into(), |home| if rest.is_empty() { home } else { home.join(path(rest)) })
    }

    /// `prefix` is `p` for the output of a parallel environment's procedures.
    pub fn streams(&self, prefix: &str) -> Streams {
        if self.launch.dialect == DialectName::TORQUE {
            return self.pbs_streams();
        }
        let (command, launch, directory) = (&self.payload.command, self.launch, self.directory());
        let chosen = |paths| HostPath::for_host(paths, self.host).map(|text| directory.join(self.expand(text)));
        let task = launch.array.map_or(String::new(), |_| format!(".{}", launch.step.attempt.task));
        let output = |paths, letter| {
            let default_name = format!("{}.{prefix}{letter}{}{task}", launch.name, launch.step.attempt.job);
            // Only the hooks of an attended job write to files, and only if they are named.
            let default = if command.rendezvous.is_some() { NULL.into() } else { directory.join(&default_name) };
            Output { path: chosen(paths).unwrap_or(default), default_name, replace: false }
        };
        Streams {
            stdin: chosen(&command.stdin).unwrap_or_else(|| NULL.into()),
            stdout: output(&command.stdout, 'o'),
            stderr: (!command.merge_stderr && !command.terminal).then(|| output(&command.stderr, 'e')),
        }
    }

    /// Without `submitted`, nothing that the submitter chose can act on the program: it is for another user's.
    /// The paths of the streams are added by the process that opens them.
    pub fn variables(&self, submitted: bool) -> Variables {
        let (launch, environment, account) = (self.launch, &self.payload.environment, self.account);
        let mut variables: Variables = INHERITED
            .iter()
            .filter_map(|&name| Some((name.into(), std::env::var_os(name)?.as_bytes().into())))
            .collect();
        let passed = environment.variables.iter().filter(|_| submitted);
        variables.extend(passed.map(|variable| (variable.name.clone(), variable.value.clone())));
        // The cell's commands come first. TMPDIR is for the wrappers that a parallel environment's procedure puts there.
        let mut search = bytes(&self.cell.commands_of(launch.dialect));
        if submitted {
            search.push_str([b":", &bytes(self.tmpdir)[..]].concat());
        }
        search.push(b':');
        search.push_str(variables.get(b"PATH".as_bstr()).map_or(DEFAULT_PATH.as_bytes(), |given| given));
        let login = [
            ("PATH", search),
            ("USER", account.name.as_str().into()),
            ("LOGNAME", account.name.as_str().into()),
            ("HOSTNAME", self.launch.hostname(self.host).into()),
            ("HOME", bytes(&account.home)),
            ("SHELL", bytes(&account.shell)),
            ("TMPDIR", bytes(self.tmpdir)),
            ("PWD", bytes(&self.directory())),
            (wire::cell::ROOT_VARIABLE, bytes(self.cell.root())),
        ];
        let gpus = launch.devices.visible_gpus.as_ref().map(|gpus| ("CUDA_VISIBLE_DEVICES", gpus.join(",").into()));
        variables.extend(login.into_iter().chain(gpus).map(|(name, value)| (name.into(), value)));
        match launch.dialect {
            DialectName::FIRST => self.sge_variables(variables),
            _ => self.pbs_variables(variables),
        }
    }

    /// Where the job came from, each name after a prefix.
    pub fn origin(&self, prefix: &str) -> impl Iterator<Item = (Bytes, Bytes)> {
        let origin = self.payload.environment.origin.iter().filter(|variable| !variable.name.contains(&b'='));
        origin.map(move |Variable { name, value }| ([prefix.as_bytes(), name].concat().into(), value.clone()))
    }

    fn sge_variables(&self, mut variables: Variables) -> Variables {
        let launch = self.launch;
        // What `-V` carries out of another job is that job's.
        variables.retain(|name, _| {
            !name.starts_with(GRANT_PREFIX.as_bytes()) && !NOT_PASSED_ON.iter().any(|known| name == known)
        });
        variables.extend(self.origin("SGE_O_"));
        let range = |pick: fn(model::TaskRange) -> u32| {
            launch.array.map_or("undefined".into(), |array| pick(array).to_string())
        };
        let texts = [
            ("ENVIRONMENT", "BATCH".into()),
            ("QUEUE", launch.queue.to_string()),
            ("JOB_ID", launch.step.attempt.job.to_string()),
            ("JOB_NAME", launch.name.to_string()),
            ("REQUEST", launch.name.to_string()),
            ("REQNAME", launch.name.to_string()),
            (
                "RESTARTED",
                match launch.restart {
                    Restart::No => "0",
                    Restart::Rerun => "1",
                    Restart::FromCheckpoint => "2",
                }
                .into(),
            ),
            ("NSLOTS", launch.allocation.slots().to_string()),
            ("NHOSTS", launch.allocation.hosts().len().to_string()),
            ("NQUEUES", launch.allocation.parts.len().to_string()),
            ("ARC", wire::ARCH.into()),
            ("SGE_ARCH", wire::ARCH.into()),
            ("SGE_CELL", wire::cell::SGE_CELL.into()),
            ("SGE_ACCOUNT", launch.account.as_deref().unwrap_or("sge").into()),
            ("SGE_O_HOST", launch.hostname(&launch.submit_host).into()),
            ("SGE_TASK_ID", launch.array.map_or("undefined".into(), |_| launch.step.attempt.task.to_string())),
            ("SGE_TASK_FIRST", range(|array| array.first)),
            ("SGE_TASK_LAST", range(|array| array.last)),
            ("SGE_TASK_STEPSIZE", range(|array| array.step)),
        ];
        let script = self
            .payload
            .script
            .as_ref()
            .map_or_else(|| self.payload.command.program.clone(), |_| bytes(&self.script()));
        let paths = [
            ("TMP", bytes(self.tmpdir)),
            ("JOB_SCRIPT", script),
            ("SGE_CWD_PATH", bytes(&self.directory())),
            ("SGE_JOB_SPOOL_DIR", bytes(self.spool)),
            ("SGE_BINARY_PATH", bytes(&self.cell.commands())),
            ("SGE_ROOT", bytes(self.cell.root())),
        ];
        let mut set = |name: &str, value: Bytes| drop(variables.insert(name.into(), value));
        texts
            .into_iter()
            .map(|(name, text): (_, String)| (name, text.into()))
            .chain(paths)
            .for_each(|(name, value)| set(name, value));
        if let Some(pe) = &launch.allocation.pe {
            set("PE", pe.as_str().into());
            set("PE_HOSTFILE", bytes(&self.host_file()));
        }
        for grant in launch.allocation.grants.iter().filter(|grant| grant.is_seen_on(self.host)) {
            set(&format!("{GRANT_PREFIX}{}", grant.complex), grant.instances.join(" ").into());
        }
        if let Some(processors) = binding::variable(launch, self.host) {
            set(binding::VARIABLE, processors.into());
        }
        if let Some((checkpoint, _)) = launch.checkpoint.as_deref() {
            set("SGE_CKPT_ENV", checkpoint.ckpt_name.as_str().into());
            set("SGE_CKPT_DIR", checkpoint.ckpt_dir.as_str().into());
        }
        variables
    }
}
