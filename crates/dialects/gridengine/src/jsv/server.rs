//! The verifier of `jsv_url`, which sees every job, and the rule that keeps `qalter` from undoing its work.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use anyhow::{Context, Result};
use cell::Cell;
use model::api::{Refusal, Submission};
use model::config::GlobalConfig;
use model::config::parameters::JSV_TIMEOUT;
use model::job::{JobSpec, Owner, Payload};
use model::{Name, Span};
use nix::unistd::User;

use super::conversation::Verdict;
use super::parameters::Origin;
use super::process::Verifier;
use crate::options::{Attribute, ParsedJob, Tool, Validation};

/// How many verifiers are kept for later jobs. More are started whenever all are busy.
const KEPT_VERIFIERS: usize = 4;

/// A verifier is used again only while its URL and its file stay the same.
type VerifierVersion = (Name, SystemTime);

/// Each submission has a process to itself while it is verified, so a slow or crashing one harms no other.
pub struct ServerVerifier {
    cell: Cell,
    idle: Mutex<Vec<(VerifierVersion, Verifier)>>,
}

impl ServerVerifier {
    pub fn new(cell: Cell) -> Self {
        Self { cell, idle: Mutex::default() }
    }

    /// Blocks for up to `jsv_timeout`. `log` gets what the verifier logs.
    pub fn verify(
        &self,
        config: &GlobalConfig,
        owner: &Owner,
        submission: &mut Submission,
        log: &mut dyn FnMut(&str),
    ) -> Result<(), Refusal> {
        let Some(url) = &config.jsv_url else { return Ok(()) };
        let mut parsed = ParsedJob::of(submission.spec.clone(), Payload::clone(&submission.payload));
        parsed.job.holds = submission.holds;
        parsed.client_options.validation = submission.must_fit.then_some(Validation::Error);
        match self.consult(url, config, owner, &mut parsed, log) {
            Err(error) => return Err(Refusal::Invalid(format!("the cluster's JSV {url} failed: {error:#}"))),
            Ok(Verdict::Rejected(why)) => return Err(Refusal::Denied(why)),
            Ok(Verdict::Accepted) => {}
            Ok(Verdict::Corrected) => {
                parsed.check_name().map_err(Refusal::Invalid)?;
                for warning in &parsed.warnings {
                    log(warning);
                }
                submission.must_fit = parsed.client_options.validation == Some(Validation::Error);
                (submission.spec, submission.holds) = (parsed.job.spec, parsed.job.holds);
                submission.payload = Arc::new(parsed.job.payload);
            }
        }
        Ok(())
    }

    fn consult(
        &self,
        url: &Name,
        config: &GlobalConfig,
        owner: &Owner,
        parsed: &mut ParsedJob,
        log: &mut dyn FnMut(&str),
    ) -> Result<Verdict> {
        let timeout = JSV_TIMEOUT.get(&config.qmaster_params).map_or(super::DEFAULT_TIMEOUT, Span::duration);
        let target = url.strip_prefix("script:").unwrap_or(url);
        let as_user = model::config::Hook::split_user(target);
        let path = as_user.map_or(target, |(_, path)| path);
        let edition = (url.clone(), std::fs::metadata(path)?.modified()?);

        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let mut kept = std::iter::from_fn(|| idle().pop());
        let kept = kept.find_map(|(its, mut verifier)| (its == edition && verifier.is_ready()).then_some(verifier));
        let mut verifier = kept.map_or_else(|| self.start(path, as_user.map(|(user, _)| user)), Ok)?;

        let tool = match (parsed.job.spec.interactive, parsed.job.spec.name.as_str()) {
            (false, _) => Tool::Qsub,
            (true, "QLOGIN") => Tool::Qlogin,
            (true, _) => Tool::Qrsh,
        };
        let origin = Origin { context: "master", tool, user: &owner.user, group: &owner.group };
        let verdict = verifier.verify(parsed, &origin, timeout, log)?;
        if idle().len() < KEPT_VERIFIERS {
            idle().push((edition, verifier));
        }
        Ok(verdict)
    }

    fn start(&self, path: &str, user: Option<&str>) -> Result<Verifier> {
        let root = self.cell.root();
        let mut command = Command::new(path);
        command.env_clear().current_dir("/");
        command.env("PATH", format!("{}:/usr/local/bin:/usr/bin:/bin", self.cell.commands().display()));
        command.env("SGE_ROOT", root).env(cell::ROOT_VARIABLE, root).env("SGE_CELL", cell::SGE_CELL);
        if let Some(name) = user {
            let user = User::from_name(name)?.with_context(|| format!("there is no user {name}"))?;
            command.uid(user.uid.as_raw()).gid(user.gid.as_raw()).env("HOME", user.dir).env("USER", name);
        }
        Verifier::start(command)
    }
}

/// With a server verifier, only the parameters in `jsv_allowed_mod` may be altered.
/// `payloads` are the old and the new, if the alteration has one.
pub fn check_alteration(
    config: &GlobalConfig,
    (old, new): (&JobSpec, &JobSpec),
    payloads: Option<(&Payload, &Payload)>,
) -> Result<(), Refusal> {
    if config.jsv_url.is_none() {
        return Ok(());
    }
    let (old_payload, new_payload) = payloads.map(|(old, new)| (old.clone(), new.clone())).unwrap_or_default();
    let old = ParsedJob::of(old.clone(), old_payload);
    let new = ParsedJob::of(new.clone(), new_payload);
    let before = &old.job.payload;
    let after = &new.job.payload;
    let beside_options = [
        ("CMDNAME", before.script != after.script || before.command.program != after.command.program),
        ("CMDARGS", before.command.arguments != after.command.arguments),
        ("now", old.job.spec.resources.immediate != new.job.spec.resources.immediate),
    ];
    let attributes = Attribute::all().map(|attribute| (attribute.name, attribute.show(&old) != attribute.show(&new)));
    let allowed = |name: &str| {
        let is_part = |entry: &Name| matches!(name, "pe" | "c") && entry.split('_').next() == Some(name);
        config.jsv_allowed_mod.iter().any(|entry| entry == name || is_part(entry))
    };
    match attributes.chain(beside_options).find(|&(name, changed)| changed && !allowed(name)) {
        Some((name, _)) => {
            Err(Refusal::Denied(format!("the cluster has a JSV, and jsv_allowed_mod does not let \"{name}\" change")))
        }
        None => Ok(()),
    }
}
