//! The hosts that a job names before its paths, as in `-o node1:/scratch/out`.

use std::sync::Arc;

use super::{Config, short_host_name};
use crate::job::{HostPath, Payload};

impl Config {
    /// Gives each host the name by which it looks for its own path. Returns a warning for each that is no host here.
    pub fn resolve_host_paths(&self, payload: &mut Arc<Payload>) -> Vec<String> {
        let command = &payload.command;
        let mut paths = command.stdin.iter().chain(&command.stdout).chain(&command.stderr).chain(&command.shell);
        if paths.all(|entry| entry.host.is_none()) {
            return Vec::new();
        }
        let command = &mut Arc::make_mut(payload).command;
        let mut warnings = Vec::new();
        for entry in command.stdin.iter_mut().chain(&mut command.stdout).chain(&mut command.stderr) {
            if let Err(warning) = self.resolve_host_path(entry) {
                warnings.push(format!("{warning}; a path with a colon in it needs one before it"));
            }
        }
        for entry in &mut command.shell {
            if let Err(warning) = self.resolve_host_path(entry) {
                warnings.push(warning);
            }
        }
        warnings
    }

    /// A namesake in another domain keeps its domain, so that no host takes the path for its own.
    fn resolve_host_path(&self, HostPath { host, path }: &mut HostPath) -> Result<(), String> {
        let Some(typed) = host else { return Ok(()) };
        if self.full_names.check(typed).is_ok() {
            *typed = short_host_name(typed);
        }
        if !self.exec_hosts.contains_key(typed) {
            return Err(format!("{typed}:{path} has no effect, since {typed} is no execution host"));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{FullNames, Kind, Object};
    use crate::job::Command;

    #[test]
    fn a_namesake_in_another_domain_does_not_get_the_path() {
        let mut config = Config { full_names: FullNames::of("n1.a.example.org"), ..Config::default() };
        config.put(Object::template(Kind::ExecHost, "n1"));
        let on = |host: &str| vec![HostPath { host: Some(host.into()), path: "/x".into() }];
        let command = Command {
            stdout: on("N1.a.example.org"),
            stderr: on("n1.b.example.org"),
            shell: on("nosuch"),
            ..Command::default()
        };
        let mut payload = Arc::new(Payload { command, ..Payload::default() });
        let warnings = config.resolve_host_paths(&mut payload);
        assert!(HostPath::for_host(&payload.command.stdout, "n1").is_some());
        assert!(HostPath::for_host(&payload.command.stderr, "n1").is_none());
        assert!(warnings[0].starts_with("n1.b.example.org:/x has no effect"));
        assert_eq!(warnings[1..], ["nosuch:/x has no effect, since nosuch is no execution host"]);
    }
}
