//! What makes a job acceptable, whether it is submitted, altered or only verified.

use model::api::{Caller, Refusal};
use model::config::projects_admit;
use model::job::{JobSpec, Owner, Payload, ResourceSpec, Shape};
use model::{Name, TaskRange, TaskSet};

use crate::{Cluster, invalid};

/// The most entries in one list of a job: requests, queues, dependencies, context.
pub(crate) const MAX_LIST: usize = 100_000;
const MAX_RECIPIENTS: usize = 100;
/// What Linux lets `execve` pass: in one argument or variable with its NUL, and in all of them.
const MAX_STRING_BYTES: usize = 128 << 10;
const MAX_STRINGS_BYTES: usize = 6 << 20;

/// The mailer has the master's rights, and `mail` takes some recipients for options, files, folders or commands.
fn check_recipients(addresses: &[Name]) -> Result<(), Refusal> {
    let is_odd = |c: char| c.is_whitespace() || c.is_control() || "/|,".contains(c);
    match addresses.iter().find(|to| to.is_empty() || to.starts_with(['-', '.', '+', '~']) || to.contains(is_odd)) {
        Some(address) => invalid(format!("{address:?} is no mail address")),
        None if addresses.len() > MAX_RECIPIENTS => {
            invalid(format!("{} recipients of mail are over the limit of {MAX_RECIPIENTS}", addresses.len()))
        }
        None => Ok(()),
    }
}

/// The tasks that lie in `range`. A step that is not the array's own makes a list of them, which may not be too long.
pub(crate) fn pick_tasks(tasks: &TaskSet, range: TaskRange) -> Result<TaskSet, Refusal> {
    let span = tasks.within(TaskRange { step: 1, ..range });
    if span.ranges().all(|run| range.contains(run.first) && run.step.is_multiple_of(range.step.max(1))) {
        Ok(span)
    } else if span.len().min(range.count()) > MAX_LIST as u64 {
        invalid(format!("{range} has a step that is not the array's, so it may pick at most {MAX_LIST} tasks"))
    } else if range.count() < span.len() {
        let mut picked = TaskSet::default();
        let step = span.ranges().next().map_or(1, |run| run.step);
        range.iter().filter(|&task| span.contains(task)).for_each(|task| picked.insert(task, step));
        Ok(picked)
    } else {
        Ok(span.within(range))
    }
}

/// The kernel ends a string at a NUL, so one would silently cut a path, an argument or a variable.
pub(crate) fn check_payload(payload: &Payload) -> Result<(), Refusal> {
    let (command, environment) = (&payload.command, &payload.environment);
    let lengths = environment.variables.iter().map(|it| it.name.len() + "=".len() + it.value.len());
    let mut lengths = lengths.chain(command.arguments.iter().map(|argument| argument.len())).map(|length| length + 1);
    if lengths.clone().sum::<usize>() > MAX_STRINGS_BYTES {
        return invalid(format!("the variables and arguments are over the limit of {} MiB", MAX_STRINGS_BYTES >> 20));
    } else if lengths.any(|length| length > MAX_STRING_BYTES) {
        return invalid(format!("a variable or an argument is over the limit of {} KiB", MAX_STRING_BYTES >> 10));
    }
    let paths = [&command.shell, &command.stdin, &command.stdout, &command.stderr]
        .into_iter()
        .flatten()
        .map(|entry| &entry.path);
    let variables =
        environment.variables.iter().chain(&environment.origin).flat_map(|variable| [&variable.name, &variable.value]);
    let mut texts =
        paths.chain(variables).chain(&command.arguments).chain(&command.directory).chain([&command.program]);
    if texts.any(|text| text.contains(&0)) {
        invalid("a path, an argument or a variable holds a NUL byte")
    } else {
        Ok(())
    }
}

impl Cluster {
    /// Checks a specification and brings it into its normal form. `before` is what an alteration starts from.
    pub(crate) fn admit(
        &mut self,
        caller: &Caller,
        owner: &Owner,
        spec: &mut JobSpec,
        before: Option<&JobSpec>,
    ) -> Result<(), Refusal> {
        model::job::check_name(&spec.name).map_err(Refusal::Invalid)?;
        if let Some(account) =
            spec.account.as_ref().filter(|account| account.chars().any(|c| c.is_control() || c == ':'))
        {
            return invalid(format!("the account {account:?} may not contain a colon or a control character"));
        }
        check_recipients(&spec.mail.to)?;
        if spec.dependencies.len().max(spec.context.len()) > MAX_LIST {
            return invalid(format!("a job's lists may have at most {MAX_LIST} entries each"));
        }
        if let Some(array) = spec.array.filter(|_| before.is_none()) {
            let limit = self.config.global.max_aj_tasks;
            if array.step == 0 || array.count() == 0 {
                return invalid(format!("the task range {array} is empty"));
            } else if limit > 0 && array.count() > limit.into() {
                return invalid(format!(
                    "job rejected: the array has {} tasks, and max_aj_tasks allows {limit}",
                    array.count()
                ));
            }
        }
        self.limit_array(spec)?;
        if before.is_some_and(|before| before.resources == spec.resources) {
            return Ok(());
        }
        self.take_in(caller, owner, spec, before)?;
        let resources = spec.resources_mut();
        if resources.shape == Shape::Serial && !resources.master_queues.is_empty() {
            return invalid("job rejected: a master queue (-masterq) is only for a parallel job (-pe)");
        }
        if resources.project.is_none() {
            resources.project = self.config.users.get(&owner.user).and_then(|user| user.default_project.clone());
        }
        self.admit_demand(resources)?;
        self.check_privileges(caller, owner, resources, before.map(|before| &*before.resources))?;
        self.check_project(owner, resources.project.as_ref())?;
        resources.reservation.map_or(Ok(()), |id| {
            self.check_reservation_access(owner, id)?;
            self.check_reservation_length(resources, id)
        })
    }

    fn check_privileges(
        &self,
        caller: &Caller,
        owner: &Owner,
        resources: &ResourceSpec,
        before: Option<&ResourceSpec>,
    ) -> Result<(), Refusal> {
        if !(-1023..=1024).contains(&resources.priority) {
            return invalid(format!("priority {} is not between -1023 and 1024", resources.priority));
        }
        if resources.priority > before.map_or(0, |before| before.priority) {
            self.require_operator(caller, "raise a job's priority")?;
        }
        if resources.override_tickets != before.map_or(0, |before| before.override_tickets) {
            self.require_operator(caller, "give override tickets")?;
        }
        let sets_deadline =
            resources.deadline.is_some() && resources.deadline != before.and_then(|before| before.deadline);
        if sets_deadline
            && !self.config.userset_has("deadlineusers", &owner.user, &owner.group)
            && !self.is_manager(caller)
        {
            return Err(Refusal::Denied(format!(
                "denied: \"{}\" must be in the userset deadlineusers to set a deadline",
                owner.user
            )));
        }
        Ok(())
    }

    fn check_project(&self, owner: &Owner, name: Option<&Name>) -> Result<(), Refusal> {
        let (config, user) = (&self.config, &owner.user);
        if let Some(name) = name {
            let project = config
                .projects
                .get(name)
                .ok_or_else(|| Refusal::unknown("project", name, config.projects.keys().map(Name::as_str)))?;
            if !config.lists_admit(&project.acl, &project.xacl, user, &owner.group) {
                return Err(Refusal::Denied(format!(
                    "job rejected: the access lists of project \"{name}\" do not admit {user}"
                )));
            }
        } else if config.global.enforce_project {
            return invalid("job rejected: this cluster requires a project (enforce_project); name one with -P");
        }
        if !projects_admit(&config.global.projects, &config.global.xprojects, name) {
            let what = name.map_or("a job with no project".into(), |name| format!("project \"{name}\""));
            return Err(Refusal::Denied(format!("job rejected: the global configuration does not admit {what}")));
        }
        Ok(())
    }
}
