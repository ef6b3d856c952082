//! Torque's conventions for a job: its variables, its node files, and the names of its output.

use std::path::PathBuf;
use std::sync::OnceLock;

use bstr::ByteSlice;
use model::accounting::LimitExceeded;
use model::exec::LimitKind;
use model::instances::GPU;
use model::job::HostPath;
use model::{Bytes, Name};
use wire::manifest::Manifest;

use crate::environment::{Context, NULL, Output, Streams, Variables, bytes, path, substitute};

/// What `pbsdsh` sets for each of its copies. The script is the first task, on the first processor.
const PLACE: [(&str, &str); 3] = [("PBS_NODENUM", "0"), ("PBS_VNODENUM", "0"), ("PBS_TASKNUM", "1")];

/// The line that tools look for in the error output of a job that passed a limit.
pub fn kill_notice(exceeded: &LimitExceeded) -> String {
    let resource = match exceeded.limit.as_str() {
        "h_rt" | "s_rt" => "walltime",
        "h_cpu" | "s_cpu" => "cput",
        "h_vmem" | "s_vmem" => "vmem",
        "h_fsize" | "s_fsize" => "file",
        _ => "mem",
    };
    if exceeded.too_small {
        return format!("=>> PBS: job killed: {resource}: {exceeded}\n");
    }
    format!(
        "=>> PBS: job killed: {resource} {} exceeded limit {}\n",
        exceeded.reached.to_u64(),
        exceeded.allowed.to_u64()
    )
}

impl Context<'_> {
    fn server(&self) -> &'static Name {
        static SERVER: OnceLock<Name> = OnceLock::new();
        SERVER.get_or_init(|| Manifest::read(self.cell).map_or(self.host.into(), |manifest| manifest.master))
    }

    /// What a member of an array has after its name and the paths of its output.
    fn member_suffix(&self) -> String {
        self.launch.array.map_or(String::new(), |_| format!("-{}", self.launch.step.attempt.task))
    }

    fn job_id(&self) -> String {
        let attempt = self.launch.step.attempt;
        let index = self.launch.array.map_or(String::new(), |_| format!("[{}]", attempt.task));
        format!("{}{index}.{}", attempt.job, self.server())
    }

    fn node_file(&self) -> PathBuf {
        self.spool.join(self.job_id())
    }

    fn gpu_file(&self) -> PathBuf {
        self.spool.join(self.job_id() + "gpu")
    }

    /// A line for each processor, and one for each GPU.
    pub fn pbs_files(&self) -> [(PathBuf, Vec<u8>); 2] {
        let allocation = &self.launch.allocation;
        let nodes = allocation
            .parts
            .iter()
            .map(|part| format!("{}\n", self.launch.hostname(&part.instance.host)).repeat(part.slots as usize));
        let gpus = allocation.grants.iter().filter(|grant| grant.complex == GPU).flat_map(|grant| {
            grant
                .instances
                .iter()
                .map(|name| format!("{}-gpu{}\n", self.launch.hostname(&grant.place), name.trim_start_matches("gpu")))
        });
        [(self.node_file(), nodes.collect::<String>().into()), (self.gpu_file(), gpus.collect::<String>().into())]
    }

    pub fn pbs_variables(&self, mut variables: Variables) -> Variables {
        let (launch, allocation, attempt) = (self.launch, &self.launch.allocation, self.launch.step.attempt);
        // What `-V` carries out of another job is that job's.
        for name in ["PBS_ARRAYID", "PBS_WALLTIME", "PBS_O_INITDIR"] {
            variables.remove(name.as_bytes());
        }
        let is_attended = self.payload.command.rendezvous.is_some() && launch.step.is_main();
        let texts = [
            ("PBS_JOBID", self.job_id()),
            ("PBS_JOBNAME", format!("{}{}", launch.name, self.member_suffix())),
            ("PBS_QUEUE", launch.queue.to_string()),
            ("PBS_O_QUEUE", launch.queue.to_string()),
            ("PBS_O_HOST", launch.hostname(&launch.submit_host).into()),
            ("PBS_O_SERVER", self.server().to_string()),
            ("PBS_SERVER", self.server().to_string()),
            ("PBS_ENVIRONMENT", if is_attended { "PBS_INTERACTIVE" } else { "PBS_BATCH" }.into()),
            ("PBS_NP", allocation.slots().to_string()),
            ("PBS_NUM_NODES", allocation.hosts().len().to_string()),
            ("PBS_NUM_PPN", allocation.slots_on(&allocation.master().host).to_string()),
            ("PBS_VERSION", format!("Gridmill-{}", wire::VERSION)),
        ];
        let run_time = launch.limits.iter().find(|limit| limit.on == LimitKind::RunTime && limit.hard);
        let sometimes = [
            run_time.map(|limit| ("PBS_WALLTIME", limit.value.to_string())),
            launch.array.map(|_| ("PBS_ARRAYID", attempt.task.to_string())),
        ];
        let place = PLACE.map(|(name, value)| launch.step.is_main().then(|| (name, value.into())));
        let texts = texts.into_iter().chain(sometimes.into_iter().chain(place).flatten());
        variables.extend(texts.map(|(name, value)| (name.into(), value.into())));
        let files = [("PBS_NODEFILE", self.node_file()), ("PBS_GPUFILE", self.gpu_file())];
        variables.extend(files.map(|(name, file)| (name.into(), bytes(&file))));
        variables.extend(self.origin("PBS_O_"));
        variables
    }

    /// A path that ends in a slash is a directory, which gets the default name.
    pub fn pbs_streams(&self) -> Streams {
        let (command, launch) = (&self.payload.command, self.launch);
        let output = |paths, letter| {
            let default_name = format!("{}.{letter}{}{}", launch.name, launch.step.attempt.job, self.member_suffix());
            let path = match HostPath::for_host(paths, self.host).map(|text| self.with_variables(text)) {
                _ if command.rendezvous.is_some() => NULL.into(),
                None => default_name.as_str().into(),
                Some(text) if text.ends_with(b"/") => path(&text).join(&default_name),
                Some(text) if HostPath::is_device(&text) => path(&text).into(),
                Some(text) => path(&[&text, self.member_suffix().as_bytes()].concat()).into(),
            };
            Output { path: self.account.home.join(path), default_name, replace: false }
        };
        let (stdout, stderr) = match (output(&command.stdout, 'o'), output(&command.stderr, 'e')) {
            (_, errors) if command.merge_stdout => (errors, None),
            (output, errors) => (output, (!command.merge_stderr && !command.terminal).then_some(errors)),
        };
        Streams { stdin: NULL.into(), stdout, stderr }
    }

    /// Fills in `$NAME` and `${NAME}` from the job's environment.
    fn with_variables(&self, text: &[u8]) -> Bytes {
        if !text.contains(&b'$') {
            return text.into();
        }
        let variables = self.variables(true);
        let names = variables.iter().filter_map(|(name, value)| Some((name.to_str().ok()?, value)));
        let forms: Vec<_> =
            names.flat_map(|(name, value)| [(name.to_owned(), value), (format!("{{{name}}}"), value)]).collect();
        substitute(text, &forms.iter().map(|(form, value)| (form.as_str(), (*value).clone())).collect::<Vec<_>>())
    }
}
