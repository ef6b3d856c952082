//! A private PostgreSQL server, for one test.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use nix::unistd::geteuid;
use tempfile::TempDir;

const NOBODY: u32 = 65534;

pub struct Postgres {
    directory: TempDir,
    port: u16,
}

impl Postgres {
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    /// `files` go into its data directory, after what is there.
    pub fn start_with(files: &[(&str, &str)]) -> Self {
        let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let server = Self { directory: tempfile::Builder::new().prefix("gridmill-pg.").tempdir().unwrap(), port };
        // It refuses to run as root.
        if geteuid().is_root() {
            std::os::unix::fs::chown(server.directory.path(), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        server.run("initdb", &["--no-sync", "--auth=trust", "--username=grid", "--locale=C", "data"]);
        let settings = format!("port = {port}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''\n");
        for (name, text) in [("postgresql.conf", &*settings)].iter().chain(files) {
            server.run("/bin/sh", &["-c", "umask 77; printf %s \"$1\" >>\"data/$0\"", name, text]);
        }
        server.control("start");
        server
    }

    pub fn url(&self) -> String {
        format!("postgres://grid@127.0.0.1:{}/postgres", self.port)
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.directory.path().join("data").join(name)
    }

    /// `stop` is as sudden as a crash.
    pub fn control(&self, verb: &str) {
        self.run("pg_ctl", &[verb, "--pgdata=data", "--log=log", "--mode=immediate", "--wait", "--silent"]);
    }

    pub fn sql(&self, sql: &str) -> String {
        self.run("psql", &["--no-psqlrc", "--tuples-only", "--no-align", &self.url(), "--command", sql])
    }

    /// One of PostgreSQL's programs, as the server's user.
    pub fn command(&self, program: &str) -> Command {
        let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
        let debian = versions.map(|version| version.path().join("bin").join(program)).filter(|path| path.exists());
        let mut command = Command::new(debian.max().unwrap_or(program.into()));
        command.current_dir(self.directory.path()).env("HOME", self.directory.path());
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    #[track_caller]
    fn run(&self, program: &str, arguments: &[&str]) -> String {
        let ran = super::run(self.command(program).args(arguments));
        let log = || std::fs::read_to_string(self.directory.path().join("log"));
        assert_eq!(ran.status, 0, "{program}: {ran:#?} {:?}", log());
        ran.out.trim().into()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let _ = self.command("pg_ctl").args(["stop", "--pgdata=data", "--mode=immediate"]).output();
    }
}
