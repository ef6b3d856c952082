//! Torque's conventions for a running job: its variables, its node files, the names of its output, and its shell.

use std::path::PathBuf;
use std::sync::OnceLock;

use bstr::ByteSlice;
use cell::{Cell, Manifest};
use frontend::Dialect;
use model::accounting::LimitExceeded;
use model::exec::LimitKind;
use model::job::{HostPath, Restart};
use model::units::GPU;
use model::{Bytes, Name};
use shepherd::text::{Variables, bytes, path, substitute};
use shepherd::{CommandLine, Context, HostFile, JobEnvironment, NULL, Output, Streams, StreamsOf, interpreter};

/// What `pbsdsh` sets for each of its copies. The script is the first task, on the first processor.
const SCRIPT_POSITION: [(&str, &str); 3] = [("PBS_NODENUM", "0"), ("PBS_VNODENUM", "0"), ("PBS_TASKNUM", "1")];

/// What Torque's jobs find on their hosts.
pub struct Environment;

impl JobEnvironment for Environment {
    fn commands(&self, cell: &Cell) -> PathBuf {
        crate::Torque.links(cell)
    }

    fn add_variables(&self, step: &Context, variables: &mut Variables) {
        let launch = step.launch;
        let allocation = &launch.allocation;
        // What `-V` carries out of another job is that job's.
        for name in ["PBS_ARRAYID", "PBS_WALLTIME", "PBS_O_INITDIR"] {
            variables.remove(name.as_bytes());
        }
        let is_interactive = step.payload.command.rendezvous.is_some() && launch.step.is_main();
        let mut texts = vec![
            ("PBS_JOBID", job_id(step)),
            ("PBS_JOBNAME", format!("{}{}", launch.name, member_suffix(step))),
            ("PBS_QUEUE", launch.queue.to_string()),
            ("PBS_O_QUEUE", launch.queue.to_string()),
            ("PBS_O_HOST", launch.hostname(&launch.submit_host).into()),
            ("PBS_O_SERVER", server(step).to_string()),
            ("PBS_SERVER", server(step).to_string()),
            ("PBS_ENVIRONMENT", if is_interactive { "PBS_INTERACTIVE" } else { "PBS_BATCH" }.into()),
            ("PBS_NP", allocation.slots().to_string()),
            ("PBS_NUM_NODES", allocation.hosts().len().to_string()),
            ("PBS_NUM_PPN", allocation.slots_on(&allocation.master().host).to_string()),
            ("PBS_VERSION", format!("Gridmill-{}", wire::VERSION)),
        ];
        if let Some(limit) = launch.limits.iter().find(|limit| limit.on == LimitKind::RunTime && limit.hard) {
            texts.push(("PBS_WALLTIME", limit.value.to_string()));
        }
        if launch.array.is_some() {
            texts.push(("PBS_ARRAYID", launch.step.attempt.task.to_string()));
        }
        if launch.step.is_main() {
            texts.extend(SCRIPT_POSITION.map(|(name, value)| (name, value.into())));
        }
        for (name, text) in texts {
            variables.insert(name.into(), text.into());
        }
        variables.insert("PBS_NODEFILE".into(), bytes(&node_file(step)));
        variables.insert("PBS_GPUFILE".into(), bytes(&gpu_file(step)));
        step.add_origin("PBS_O_", variables);
    }

    fn stream_variables(&self) -> Option<[&'static str; 3]> {
        None
    }

    /// A line for each processor, and one for each GPU.
    fn host_files(&self, step: &Context) -> Vec<HostFile> {
        let launch = step.launch;
        let mut nodes = String::new();
        for part in &launch.allocation.parts {
            nodes += &format!("{}\n", launch.hostname(&part.instance.host)).repeat(part.slots as usize);
        }
        let mut gpus = String::new();
        for grant in launch.allocation.grants.iter().filter(|grant| grant.complex == GPU) {
            for name in &grant.units {
                gpus += &format!("{}-gpu{}\n", launch.hostname(&grant.place), name.trim_start_matches("gpu"));
            }
        }
        vec![HostFile { path: node_file(step), text: nodes }, HostFile { path: gpu_file(step), text: gpus }]
    }

    /// A path that ends in a slash is a directory, which gets the default name.
    fn streams(&self, step: &Context, _: StreamsOf) -> Streams {
        let command = &step.payload.command;
        let suffix = member_suffix(step);
        let output = |paths, letter| {
            let default_name = format!("{}.{letter}{}{suffix}", step.launch.name, step.launch.step.attempt.job);
            let path = match HostPath::for_host(paths, step.host).map(|text| with_variables(step, text)) {
                _ if command.rendezvous.is_some() => NULL.into(),
                None => default_name.as_str().into(),
                Some(text) if text.ends_with(b"/") => path(&text).join(&default_name),
                Some(text) if HostPath::is_device(&text) => path(&text).into(),
                Some(text) => path(&[&text, suffix.as_bytes()].concat()).into(),
            };
            Output { path: step.account.home.join(path), default_name, replace: false }
        };
        let stdin = NULL.into();
        if command.merge_stdout {
            Streams { stdin, stdout: output(&command.stderr, 'e'), stderr: None }
        } else if command.merge_stderr || command.terminal {
            Streams { stdin, stdout: output(&command.stdout, 'o'), stderr: None }
        } else {
            Streams { stdin, stdout: output(&command.stdout, 'o'), stderr: Some(output(&command.stderr, 'e')) }
        }
    }

    /// A job that runs again appends.
    fn replaces_output(&self, step: &Context) -> bool {
        step.launch.step.is_main() && step.launch.restart == Restart::No
    }

    fn default_shell(&self, _: &Context) -> Option<Bytes> {
        None
    }

    fn script_command(&self, step: &Context, script: &[u8]) -> CommandLine {
        let shell = step.shell();
        let mut words = interpreter(script).unwrap_or_else(|| vec![shell.clone()]);
        words.extend(step.job_words());
        if !step.is_login_shell(&shell) {
            return CommandLine::new(words);
        }
        // The login shell only reads the profile, so `#!` holds either way.
        let exec = if shell.ends_with(b"csh") { &["-c", "exec $argv:q"][..] } else { &["-c", "exec \"$@\"", "sh"] };
        CommandLine::of_shell(shell, true, exec.iter().map(|&word| word.into()).chain(words).collect())
    }

    fn reads_script_from_stdin(&self, _: &Context) -> bool {
        false
    }

    /// Tools look for this line.
    fn kill_notice(&self, exceeded: &LimitExceeded) -> Option<String> {
        let resource = match exceeded.limit.as_str() {
            "h_rt" | "s_rt" => "walltime",
            "h_cpu" | "s_cpu" => "cput",
            "h_vmem" | "s_vmem" => "vmem",
            "h_fsize" | "s_fsize" => "file",
            _ => "mem",
        };
        if exceeded.too_small {
            return Some(format!("=>> PBS: job killed: {resource}: {exceeded}\n"));
        }
        let reached = exceeded.reached.to_u64();
        Some(format!("=>> PBS: job killed: {resource} {reached} exceeded limit {}\n", exceeded.allowed.to_u64()))
    }
}

fn server(step: &Context) -> &'static Name {
    static SERVER: OnceLock<Name> = OnceLock::new();
    SERVER.get_or_init(|| Manifest::read(step.cell).map_or(step.host.into(), |manifest| manifest.master))
}

/// What a member of an array has after its name and the paths of its output.
fn member_suffix(step: &Context) -> String {
    if step.launch.array.is_some() { format!("-{}", step.launch.step.attempt.task) } else { String::new() }
}

fn job_id(step: &Context) -> String {
    let attempt = step.launch.step.attempt;
    let index = if step.launch.array.is_some() { format!("[{}]", attempt.task) } else { String::new() };
    format!("{}{index}.{}", attempt.job, server(step))
}

fn node_file(step: &Context) -> PathBuf {
    step.spool.join(job_id(step))
}

fn gpu_file(step: &Context) -> PathBuf {
    step.spool.join(job_id(step) + "gpu")
}

/// Fills in `$NAME` and `${NAME}` from the job's environment.
fn with_variables(step: &Context, text: &[u8]) -> Bytes {
    if !text.contains(&b'$') {
        return text.into();
    }
    let mut forms = Vec::new();
    for (name, value) in step.variables(true) {
        if let Ok(name) = name.to_str() {
            forms.push((name.to_owned(), value.clone()));
            forms.push((format!("{{{name}}}"), value));
        }
    }
    let values: Vec<_> = forms.iter().map(|(form, value)| (form.as_str(), value.clone())).collect();
    substitute(text, &values)
}
