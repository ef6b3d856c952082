//! A one-machine cluster of the real binary, for one test. It works for any user.

pub mod http;
pub mod postgres;
pub mod sample;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use client::Client;
use model::api::StatusQuery;
use model::exec::HostFacts;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_gridmill");

/// A job that notes its pid, and exits 5 once there is a file `go.JOB`.
pub const WAITS: &str = "echo $$ >>pid.$JOB_ID; until test -e go.$JOB_ID; do sleep 0.05; done; exit 5\n";

pub struct Cluster {
    directory: TempDir,
    pub cell: cell::Cell,
    pub host: String,
}

#[derive(Debug)]
pub struct Ran {
    pub status: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }
}

/// Waits for a condition. The time limit only keeps a broken test from hanging.
#[track_caller]
pub fn until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub fn run(command: &mut Command) -> Ran {
    let output = command.stdin(Stdio::null()).output().unwrap();
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Ran { status: output.status.code().unwrap_or(-1), out: text(&output.stdout), err: text(&output.stderr) }
}

/// A process that has ended counts as gone, whether or not it has been reaped.
pub fn is_gone(pid: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{}/stat", pid.trim())).map_or(true, |stat| stat.contains(") Z "))
}

/// A shell command that holds this many MiB in one process, until the command `meanwhile` has ended.
pub fn hold_memory(mebibytes: u32, meanwhile: &str) -> String {
    format!("{{ dd if=/dev/zero bs={mebibytes}M count=1 2>/dev/null | {{ head -c 1 >/dev/null; {meanwhile}; }}; }}")
}

/// A command line, without single quotes, on a host of this name. That needs root; no name is this host.
pub fn on(host: Option<&str>, command: &str) -> String {
    host.map_or(command.into(), |host| format!("exec unshare --uts sh -c 'hostname {host}; {command}'"))
}

/// Runs a command as `nobody`, who claims to be root. `./gm` is a copy of the binary that they can reach.
pub fn as_nobody(cluster: &Cluster, command: &str) -> Ran {
    cluster.sh(&format!("test -e gm || cp \"$(command -v gridmill)\" gm; USER=root LOGNAME=root setpriv --reuid nobody --regid 65534 --clear-groups {command}"))
}

impl Cluster {
    /// With `all.q` at four slots, whatever the machine has.
    pub fn up() -> Self {
        let cluster = Self::unstarted();
        cluster.ok(&format!(
            "'{BINARY}' up && qconf -mattr queue slots 4 all.q && qconf -mattr queue tmpdir \"$PWD/../tmp\" all.q"
        ));
        cluster
    }

    pub fn unstarted() -> Self {
        let directory = tempfile::Builder::new().prefix("gridmill-test.").tempdir().unwrap();
        cell::files::make_directory(&directory.path().join("work"), 0o1777).unwrap();
        cell::files::make_directory(&directory.path().join("tmp"), 0o1777).unwrap();
        std::fs::set_permissions(directory.path(), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
        let cell = cell::Cell::at(directory.path().join("cell")).unwrap();
        Self { directory, cell, host: cell::host_name().unwrap().to_string() }
    }

    /// Where commands run. It is also their `HOME`; a job's own is its owner's real one, so submit with `-cwd`.
    pub fn work(&self) -> PathBuf {
        self.directory.path().join("work")
    }

    /// A shell command line, with the cell's commands on its `PATH`.
    pub fn command(&self, script: &str) -> Command {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", script]).current_dir(self.work()).env_clear().env("HOME", self.work());
        command.env("GRIDMILL_ROOT", self.cell.root()).env("SGE_ROOT", self.cell.root()).env("SGE_CELL", "default");
        command.env("PATH", format!("{}:/usr/local/bin:/usr/bin:/bin", self.cell.commands().display()));
        command
    }

    pub fn sh(&self, script: &str) -> Ran {
        run(&mut self.command(script))
    }

    /// The output of a command line that must succeed, without its last newline.
    #[track_caller]
    pub fn ok(&self, script: &str) -> String {
        let ran = self.sh(script);
        assert_eq!(ran.status, 0, "{script}: {ran:#?}");
        ran.out.trim_end().into()
    }

    /// The output of a command line, whatever its status.
    #[track_caller]
    pub fn json(&self, script: &str) -> Value {
        self.sh(script).json()
    }

    /// The command line must succeed, and print these words.
    #[track_caller]
    pub fn assert_says(&self, script: &str, words: &str) {
        let said = self.ok(script);
        assert!(said.contains(words), "{script} does not say {words:?}:\n{said}");
    }

    /// The command line must fail, and name the cause.
    #[track_caller]
    pub fn assert_refused(&self, script: &str, cause: &str) {
        let Ran { status, err, .. } = self.sh(script);
        assert!(status != 0 && err.contains(cause), "{script} exits {status} without {cause:?}:\n{err:.2000}");
    }

    #[track_caller]
    pub fn until(&self, script: &str) {
        until(script, || self.sh(script).status == 0);
    }

    #[track_caller]
    pub fn drain(&self) {
        self.until("rows=$(qstat -u '*') && test -z \"$rows\"");
    }

    /// The distinct states of a job's rows in `qstat`.
    pub fn state(&self, job: u32) -> String {
        self.ok(&format!("qstat -u '*' | awk '$1 == {job} {{ print $5 }}' | sort -u | xargs"))
    }

    #[track_caller]
    pub fn until_state(&self, job: u32, state: &str) {
        until(&format!("job {job} is in state {state}"), || self.state(job) == state);
    }

    /// The first word of a field in each of a job's accounting records.
    pub fn accounted(&self, job: u32, field: &str) -> String {
        self.ok(&format!("qacct -j {job} | awk '$1 == \"{field}\" {{ print $2 }}' | xargs"))
    }

    pub fn client(&self) -> Client {
        Client::connect_to(self.cell.clone()).unwrap()
    }

    /// What the execd has found out about this machine.
    pub fn facts(&self) -> HostFacts {
        let hosts = self.client().status(StatusQuery { hosts: true, ..StatusQuery::default() }).unwrap().hosts;
        hosts.into_iter().find_map(|host| host.facts).unwrap()
    }

    /// One attribute of the global configuration. The shell expands `value`.
    pub fn set_global(&self, attribute: &str, value: &str) -> Ran {
        self.sh(&format!("qconf -sconf | sed \"s|^{attribute} .*|{attribute} {value}|\" >global; qconf -Mconf global"))
    }

    pub fn set_master_params(&self, params: &str) -> Ran {
        self.set_global("qmaster_params", params)
    }

    /// Adds a row to the table of `qconf -sc`, in place of any of that name.
    #[track_caller]
    pub fn define_complex(&self, row: &str) {
        let name = row.split(' ').next().unwrap();
        self.ok(&format!("{{ qconf -sc | grep -v '^{name} '; echo '{row}'; }} >complexes && qconf -Mc complexes"));
    }

    /// The `complex_values` of the one host.
    #[track_caller]
    pub fn offer(&self, values: &str) {
        self.ok(&format!("qconf -mattr exechost complex_values '{values}' {}", self.host));
    }

    /// Writes an executable file in the working directory.
    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) -> PathBuf {
        let path = self.work().join(name);
        std::fs::write(&path, text).unwrap();
        std::fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
        path
    }

    #[track_caller]
    pub fn read(&self, name: impl AsRef<Path>) -> String {
        std::fs::read_to_string(self.work().join(name)).unwrap()
    }

    /// `kill -9` of the `master` or the `execd`. `gridmill up` starts it again.
    pub fn kill(&self, daemon: &str) {
        let lock = if daemon == "master" {
            master::lock_path(&self.cell, &self.host)
        } else {
            execd::lock_path(&self.cell, &self.host)
        };
        kill(Pid::from_raw(cell::lock_holder(&lock).unwrap()), Signal::SIGKILL).unwrap();
        until("the daemon is gone", || cell::lock_holder(&lock).is_none());
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.sh("qstat -f -u '*'; tail -n 20 \"$GRIDMILL_ROOT\"/hosts/*/*.log").out);
        }
        if self.cell.exists() {
            self.sh("gridmill up; qdel -u '*'; for _ in $(seq 200); do test -z \"$(qstat -u '*')\" && break; sleep 0.05; done; gridmill down");
        }
    }
}
