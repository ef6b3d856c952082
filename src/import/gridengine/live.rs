//! A Grid Engine that is running, asked through its own commands. None of them changes anything.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, bail, ensure};
use frontend::remarks::{Disposition, ImportedSetting};
use gridengine::conf;
use model::JobId;
use model::config::{GLOBAL_HOST, Kind};

use super::site::{Site, read_if_there, sequence_number};
use crate::progress;

/// The options of `qconf` that show all of a kind.
const WHOLE: &[(Kind, &str)] = &[
    (Kind::Global, "-sconf"),
    (Kind::Scheduler, "-ssconf"),
    (Kind::Complex, "-sc"),
    (Kind::QuotaSets, "-srqs"),
    (Kind::ShareTree, "-sstree"),
    (Kind::AdminHost, "-sh"),
    (Kind::SubmitHost, "-ss"),
    (Kind::Manager, "-sm"),
    (Kind::Operator, "-so"),
];

/// The options that list a kind, and that show one of it.
const LISTED: &[(Kind, &str, &str)] = &[
    (Kind::Queue, "-sql", "-sq"),
    (Kind::ExecHost, "-sel", "-se"),
    (Kind::HostGroup, "-shgrpl", "-shgrp"),
    (Kind::HostConfig, "-sconfl", "-sconf"),
    (Kind::Pe, "-spl", "-sp"),
    (Kind::Checkpoint, "-sckptl", "-sckpt"),
    (Kind::Calendar, "-scall", "-scal"),
    (Kind::Userset, "-sul", "-su"),
    (Kind::Project, "-sprjl", "-sprj"),
    (Kind::User, "-suserl", "-suser"),
];

const PORT: &str = "SGE_QMASTER_PORT";

/// Where a running Grid Engine is.
pub struct Live {
    root: PathBuf,
    cell: String,
    commands: PathBuf,
    /// From its `settings.sh`. Without one, the environment or `/etc/services` has it.
    port: Option<String>,
}

impl Live {
    pub fn find(root: &Path, cell: &str) -> anyhow::Result<Self> {
        let root = std::path::absolute(root)?;
        ensure!(
            !cell::Cell::at(&root)?.exists(),
            "{} is a cell of Gridmill's; name Grid Engine's SGE_ROOT",
            root.display()
        );
        let common = root.join(cell).join("common");
        ensure!(
            common.join("act_qmaster").exists(),
            "{} has no act_qmaster; check --root and --cell",
            common.display()
        );
        // Sun's releases name the kernel's version too.
        let names = ["lx-", "lx26-", "lx24-"].map(|system| cell::ARCH.replacen("lx-", system, 1));
        let mut locations =
            names.iter().map(String::as_str).chain(["linux-x64"]).map(|arch| root.join("bin").join(arch));
        let Some(commands) = locations.find(|place| place.join("qconf").exists()) else {
            bail!(
                "there is no {}/bin/{}/qconf; save the cell with save_sge_config.sh, and use --saved",
                root.display(),
                cell::ARCH
            );
        };
        let program = commands.join("qconf").canonicalize()?;
        let is_own = program.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"gridmill"));
        ensure!(!is_own, "{}/qconf is Gridmill's own, and would not show Grid Engine", commands.display());
        let settings = read_if_there(&common.join("settings.sh"))?.unwrap_or_default();
        let port = String::from_utf8_lossy(&settings).lines().find_map(|line| {
            let value = line.trim().trim_start_matches("export ").strip_prefix(PORT)?.strip_prefix('=')?;
            Some(value.split(';').next()?.trim().trim_matches(['"', '\'']).parse::<u16>().ok()?.to_string())
        });
        Ok(Self { root, cell: cell.into(), commands, port })
    }

    /// Grid Engine's commands fail when they have nothing to show, with no word or with one such as "no calendar defined".
    fn ask(&self, program: &str, arguments: &[&str]) -> anyhow::Result<Vec<u8>> {
        let path = self.commands.join(program);
        let mut command = Command::new(&path);
        command.args(arguments).stdin(Stdio::null()).envs(self.port.iter().map(|port| (PORT, port)));
        command.env("SGE_ROOT", &self.root).env("SGE_CELL", &self.cell).env("SGE_SINGLE_LINE", "1").env("LC_ALL", "C");
        let output = command.output().with_context(|| format!("cannot run {}", path.display()))?;
        let said = String::from_utf8_lossy(&output.stderr);
        let has_none = said.to_lowercase().starts_with("no ") || (program == "qselect" && said.is_empty());
        match output.status.code() {
            Some(0) => Ok(output.stdout),
            Some(1) if has_none => Ok(Vec::new()),
            _ => bail!("Grid Engine's {program} {} failed ({}): {}", arguments.join(" "), output.status, said.trim()),
        }
    }

    fn lines(&self, program: &str, arguments: &[&str]) -> anyhow::Result<Vec<String>> {
        let output = self.ask(program, arguments)?;
        Ok(String::from_utf8_lossy(&output)
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty())
            .map(String::from)
            .collect())
    }

    /// The distinct numbers in the first column of everyone's table.
    fn numbers(&self, program: &str, more: &[&str]) -> anyhow::Result<BTreeSet<u64>> {
        let rows = self.lines(program, &[&["-u", "*"], more].concat())?;
        Ok(rows.iter().filter_map(|row| row.split_whitespace().next()?.parse().ok()).collect())
    }
}

impl Site for Live {
    fn common(&self) -> PathBuf {
        self.root.join(&self.cell).join("common")
    }

    fn numbering(&self) -> anyhow::Result<(JobId, Vec<ImportedSetting>)> {
        let bootstrap = conf::Source::open(&self.common().join("bootstrap"))?;
        let spool =
            bootstrap.lines().iter().map(|line| line.key_and_value()).find(|(key, _)| *key == "qmaster_spool_dir");
        let spool = spool.with_context(|| format!("{} has no qmaster_spool_dir", bootstrap.path().display()))?.1;
        let (noted, setting) = sequence_number(Path::new(spool))?;
        // The qmaster writes that file only now and then. A default in sge_qstat must hide no job.
        let jobs = self.numbers("qstat", &["-s", "prs"])?;
        let reservations = self.numbers("qrstat", &[])?;
        let left = [
            ("waiting or running", jobs.len(), "they stay in Grid Engine; when they have ended, use --accounting-only"),
            ("advance reservations", reservations.len(), "they stay in Grid Engine; make them again with qrsub"),
        ];
        let left = left.into_iter().filter(|(_, count, _)| *count > 0);
        let left = left.map(|(name, count, why)| {
            ImportedSetting::new("jobs", name, count, Disposition::WithoutEffect(why.into()))
        });
        Ok((noted.max(JobId(jobs.last().copied().unwrap_or(0))), [setting].into_iter().chain(left).collect()))
    }

    fn objects(&self) -> anyhow::Result<Vec<(Kind, conf::Source)>> {
        let mut questions: Vec<_> = WHOLE.iter().map(|&(kind, show)| (kind, show, None)).collect();
        for &(kind, list, show) in LISTED {
            let mut names = self.lines("qconf", &[list])?;
            if kind == Kind::ExecHost {
                names.push(GLOBAL_HOST.into());
            }
            questions.extend(names.into_iter().map(|name| (kind, show, Some(name))));
        }
        let bar = progress::bar(questions.len() as u64, "qconf {wide_bar} {pos} of {len}, {eta} left");
        let answer = |(kind, show, name): (Kind, &str, Option<String>)| {
            let arguments: Vec<_> = [show].into_iter().chain(name.as_deref()).collect();
            // A host's configuration has no line that names it, and is named after its file.
            let origin = format!("qconf {}", arguments.join(if kind == Kind::HostConfig { "/" } else { " " }));
            Ok((kind, conf::Source::new(Path::new(&origin), &self.ask("qconf", &arguments)?)))
        };
        bar.wrap_iter(questions.into_iter()).map(answer).collect()
    }

    fn instances(&self, state: &str) -> anyhow::Result<Option<Vec<String>>> {
        self.lines("qselect", &["-qs", state]).map(Some)
    }
}
