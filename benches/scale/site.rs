//! The cell, its configuration and its master.

use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use cell::Cell;
use model::config::{Edit, Object, ShareNode};
use nix::time::{ClockId, clock_gettime};

use crate::{Size, hosts, users};

const BINARY: &str = env!("CARGO_BIN_EXE_gridmill");
pub const LOGIN: &str = "login";

pub struct Site {
    pub cell: Cell,
    master: Option<Child>,
    directory: tempfile::TempDir,
}

/// Three queues on every host, of which one takes only short jobs. A licence, a share tree with weight,
/// and quotas for each user, for each host and for the licence.
fn configuration(size: Size) -> String {
    let (slots, licences) = (size.hosts * hosts::PROCESSORS as usize, size.running / 8);
    let quota = |name: &str, rule: String| format!("{{\n name {name}\n enabled TRUE\n limit {rule}\n}}\n");
    let quotas = [
        quota("users", format!("users {{*}} to slots={}", 5 * slots / 4 / size.users)),
        quota("hosts", "hosts {*} to slots=$num_proc".into()),
        quota("licences", format!("users {{*}} to licence={}", 8 * licences / size.users)),
    ];
    format!(
        "set -e; (qconf -sc; echo 'licence lic INT <= YES JOB 0 0') >complexes; qconf -Mc complexes
        qconf -mattr exechost complex_values licence={licences} global
        qconf -ssconf | sed 's/^weight_tickets_share.*/weight_tickets_share 100000/' >scheduler; qconf -Msconf scheduler
        printf %s '{}' >quotas; qconf -Arqs quotas
        qconf -mattr queue initial_state disabled all.q; qconf -as {LOGIN},$(qconf -sh)
        for name in short.q long.q; do qconf -sq all.q | sed \"s/^qname.*/qname $name/\" >queue; qconf -Aq queue; done
        qconf -mattr queue h_rt 4:00:00 short.q",
        quotas.concat()
    )
}

impl Site {
    pub fn start(size: Size, store: Option<String>) -> Result<Self> {
        let directory = tempfile::Builder::new().prefix("gridmill-scale.").tempdir()?;
        let mut site = Self { cell: Cell::at(directory.path().join("cell"))?, master: None, directory };
        let mut init = Command::new(BINARY);
        init.args(["init", "--listen", "127.0.0.1", "--master", &cell::host_name()?]);
        init.args(store.iter().flat_map(|url| ["--store", url])).env(cell::ROOT_VARIABLE, site.cell.root());
        ensure!(init.status()?.success(), "gridmill init has failed");
        site.restart()?;
        site.sh("for _ in $(seq 100); do qconf -sh 2>/dev/null && exit; sleep 0.1; done; cat master.log >&2; exit 1")?;
        site.sh(&configuration(size))?;

        let leaf = |user| ShareNode { name: users::name(user), shares: 1 + user as u32 % 3, ..ShareNode::root() };
        let group = |group| {
            let children = (group..size.users).step_by(10).map(leaf).collect();
            ShareNode { name: format!("group{group}").into(), shares: 10, children, label: 0 }
        };
        let tree = ShareNode { children: (0..size.users.min(10)).map(group).collect(), ..ShareNode::root() };
        let people = (0..size.users).map(|user| Object::template(model::config::Kind::User, &users::name(user)));
        let objects = (0..size.hosts).map(|host| Object::AdminHost(hosts::name(host))).chain(people);
        let edits = objects.chain([Object::ShareTree(tree)]).map(Edit::Put).collect();
        client::Client::connect_to(site.cell.clone())?.call(&model::api::Request::ChangeConfig {
            based_on: None,
            uids: Vec::new(),
            edits,
        })?;
        Ok(site)
    }

    pub fn restart(&mut self) -> Result<()> {
        self.stop()?;
        self.master = Some(self.command("exec gridmill master 2>>master.log").spawn()?);
        Ok(())
    }

    pub fn start_standby(&self) -> Result<Child> {
        Ok(self.command("exec gridmill master 2>>standby.log").spawn()?)
    }

    pub fn stop(&mut self) -> Result<()> {
        if let Some(mut master) = self.master.take() {
            master.kill()?;
            master.wait()?;
        }
        Ok(())
    }

    pub fn read(&self, file: &str) -> Result<Vec<u8>> {
        Ok(std::fs::read(self.directory.path().join(file))?)
    }

    pub fn command(&self, script: &str) -> Command {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", script]).current_dir(self.directory.path()).stdout(Stdio::null());
        command.env(cell::ROOT_VARIABLE, self.cell.root());
        command.env("PATH", format!("{}:/usr/bin:/bin", self.cell.commands().display()));
        command
    }

    fn sh(&self, script: &str) -> Result<()> {
        let output = self.command(script).output()?;
        ensure!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    }

    fn pid(&self) -> Result<i32> {
        Ok(self.master.as_ref().context("no master runs")?.id() as i32)
    }

    /// Resident bytes.
    pub fn memory(&self) -> Result<usize> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid()?))?;
        let kib = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next());
        Ok(kib.context("the master has ended")?.parse::<usize>()? << 10)
    }

    /// Of all its threads, in the kernel too.
    pub fn cpu(&self) -> Result<Duration> {
        Ok(clock_gettime(ClockId::pid_cpu_clock_id(nix::unistd::Pid::from_raw(self.pid()?))?)?.into())
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        let _ = self.stop();
    }
}
