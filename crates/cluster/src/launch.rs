//! From ready tasks to launch orders.

use std::sync::Arc;

use model::api::Notice;
use model::change::Change;
use model::config::parameters;
use model::exec::{Hooks, Launch, LimitKind};
use model::job::{CheckpointWhen, Job, Run};
use model::{AttemptId, QueueInstance, StepId};
use scheduler::{Offer, Placement, TaskKey};

use crate::jobs::claim;
use crate::limits::Share;
use crate::{Cluster, Effect, MailEvent, Timer};

impl Cluster {
    pub(crate) fn schedule(&mut self, budget: usize) {
        self.offer_changed_jobs();
        for placement in self.scheduler.pass(budget) {
            self.start(placement);
        }
    }

    pub(crate) fn offer_changed_jobs(&mut self) {
        for id in self.jobs.take_unoffered() {
            let Some(job) = self.jobs.get(id) else { continue };
            if let Some(time) = job.start_failures.next_expiry() {
                self.timers.set(Timer::AvoidedHost(id), time);
            }
            if let Some(time) = job.spec.start_after.filter(|&time| time > self.now) {
                self.timers.set(Timer::StartTime(id), time);
                self.scheduler.withdraw(id);
                continue;
            }
            let mut tasks = if job.variants.is_empty() { job.ready() } else { job.next_up().0 };
            self.cooling(job).for_each(|(task, _)| _ = tasks.remove(task));
            let allowance =
                self.task_limit(job).map_or(u32::MAX, |(_, limit)| limit.saturating_sub(self.jobs.running(id)));
            self.scheduler.offer(id, &claim(job), Offer { submitted: job.submitted, tasks, allowance });
        }
    }

    /// The tasks that pause before they are tried again, and until when.
    pub(crate) fn cooling(&self, job: &Job) -> impl Iterator<Item = (model::TaskId, model::Timestamp)> {
        let timers = self.timers.due.range(Timer::Cooled((job.id, 0))..=Timer::Cooled((job.id, u32::MAX)));
        timers.filter_map(
            |(timer, &until)| if let Timer::Cooled((_, task)) = timer { Some((*task, until)) } else { None },
        )
    }

    /// The most tasks of an array that may run at once, and the setting that says so.
    pub(crate) fn task_limit(&self, job: &Job) -> Option<(&'static str, u32)> {
        let limits =
            [("-tc", job.spec.max_running.unwrap_or(0)), ("max_aj_instances", self.config.global.max_aj_instances)];
        limits.into_iter().filter(|&(_, limit)| limit > 0 && job.spec.array.is_some()).min_by_key(|&(_, limit)| limit)
    }

    pub(crate) fn start(&mut self, Placement { job: id, task, mut allocation, expected }: Placement) {
        self.number_slots(id, &mut allocation);
        let limits = self.limits_to_show((id, task), &allocation);
        let Some(job) = self.jobs.start_task(id, task) else { return };
        let (retry, wants_mail) = (job.retries.get(&task).copied().unwrap_or_default(), job.spec.mail.begin);
        if retry.attempt == 0 {
            self.figures.waits.observe((self.now - job.submitted).duration());
        }
        let attempt = AttemptId { job: id, task, number: retry.attempt };
        let run = Run::new(attempt, allocation, job.resources_of(task).clone(), self.now, expected);
        let run = Arc::new(Run { restart: retry.restart, limits: limits.into(), ..run });
        if !job.variants.is_empty() {
            self.jobs.reoffer(id);
        }
        self.runs.insert((id, task), run.clone());
        self.change(Change::Run(run.clone()));
        self.order_start(&run);
        self.chronicle_start(&run);
        self.review_successors(id);
        self.notify(id, || Notice::Started { job: id, task, instance: run.allocation.master().clone() });
        if wants_mail {
            self.mail(id, MailEvent::Started(run));
        }
    }

    pub(crate) fn order_start(&mut self, run: &Run) {
        let instance = run.allocation.master();
        if let Some(launch) = self.launch(run, run.attempt.main_step(), instance) {
            self.effect(Effect::Start(instance.host.clone(), launch));
        }
    }

    /// Changes a run, and stores it.
    pub(crate) fn edit_run<T>(&mut self, key: TaskKey, change: impl FnOnce(&mut Run) -> T) -> Option<T> {
        let run = self.runs.get_mut(&key)?;
        let result = change(Arc::make_mut(run));
        self.batch.changes.push(Change::Run(run.clone()));
        Some(result)
    }

    pub(crate) fn checkpoint_when(&self, run: &Run) -> Option<CheckpointWhen> {
        let environment = self.config.checkpoints.get(run.resources.checkpoint.as_ref()?)?;
        Some(self.jobs.get(run.attempt.job)?.spec.checkpoint_when.unwrap_or(environment.when))
    }

    pub(crate) fn launch(&mut self, run: &Run, step: StepId, instance: &QueueInstance) -> Option<Box<Launch>> {
        let when = self.checkpoint_when(run).filter(|_| step.is_main());
        let (config, job) = (&self.config, self.jobs.get(run.attempt.job)?);
        let facts = self.scheduler.host(&instance.host).and_then(|input| input.record.facts.as_ref());
        let devices = crate::devices::access(config, &instance.host, facts, &run.allocation);
        let hosts = run.allocation.parts.iter().map(|part| &part.instance.host).chain([&job.submit_host]);
        let hostnames = hosts.filter_map(|host| Some((host.clone(), self.printed_name(host)?))).collect();
        let queue = self.scheduler.queue_settings(instance)?;
        let (host, global) = (config.host_configs.get(&instance.host), &config.global);
        let pe = run.allocation.pe.as_ref().and_then(|pe| config.pes.get(pe));
        let mut hooks = Hooks {
            starter: queue.starter_method.clone(),
            suspend: queue.suspend_method.clone(),
            resume: queue.resume_method.clone(),
            terminate: queue.terminate_method.clone(),
            ..Hooks::default()
        };
        if step.is_main() {
            hooks.prolog = queue
                .prolog
                .clone()
                .or_else(|| host.and_then(|host| host.prolog.clone()).unwrap_or_else(|| global.prolog.clone()));
            hooks.epilog = queue
                .epilog
                .clone()
                .or_else(|| host.and_then(|host| host.epilog.clone()).unwrap_or_else(|| global.epilog.clone()));
            hooks.pe_start = pe.and_then(|pe| pe.start_proc_args.clone());
            hooks.pe_stop = pe.and_then(|pe| pe.stop_proc_args.clone());
        }
        let checkpoint = when.and_then(|when| {
            let interval = when.interval.or(when.periodic.then_some(queue.min_cpu_interval.value));
            let environment = config.checkpoints.get(run.resources.checkpoint.as_ref()?)?.clone();
            Some(Box::new((environment, interval.map(|interval| interval.max(queue.min_cpu_interval.value)))))
        });
        let mut limits = Share::on(instance, &run.allocation).limits(config, queue, job, &run.resources);
        // The time of the whole job is kept where its script runs.
        limits.retain(|limit| step.is_main() || limit.on != LimitKind::RunTime);
        let execd_params = host.and_then(|host| host.execd_params.as_ref()).unwrap_or(&global.execd_params);
        Some(Box::new(Launch {
            step,
            owner: job.owner.clone(),
            name: job.spec.name.clone(),
            dialect: job.spec.dialect,
            submit_host: job.submit_host.clone(),
            account: job.spec.account.clone(),
            array: job.spec.array,
            restart: run.restart,
            allocation: run.allocation.clone(),
            hostnames,
            queue: instance.queue.clone(),
            tmpdir: queue.tmpdir.clone(),
            shell: queue.shell.clone(),
            shell_start_mode: queue.shell_start_mode,
            login_shells: global.login_shells.clone(),
            nice: queue.priority,
            limits,
            host_parameters: parameters::for_execd(execd_params),
            devices,
            notice: queue.notify.value,
            notify: job.spec.notify,
            kill_delay: job.spec.lifecycle.kill_delay.map(|usual| {
                config.intake_setting(&instance.queue, |intake| intake.kill_delay).unwrap_or(usual.into())
            }),
            hooks: (hooks != Hooks::default()).then(|| Box::new(hooks)),
            checkpoint,
        }))
    }
}
