//! Waiting: for the job while holding it to its limits, for hooks, and for the last process to be gone.

use std::time::{Duration, Instant};

use model::Span;
use model::accounting::{Breach, ExitStatus, Failure};
use model::config::parameters::SCRIPT_TIMEOUT;
use model::exec::{Limited, Signal as Order};
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;

use super::Attempt;
use super::control::after;
use crate::limits::{breach, cpu_breach};
use crate::processes::descendants;
use crate::run_time::{Due, RunTime};
use crate::sys::{self, Reaped};

/// Samples begin this soon and this close, and grow apart to the next two.
const FIRST_SAMPLE: Duration = Duration::from_millis(100);
const WATCHFUL_INTERVAL: Duration = Duration::from_millis(500);
const IDLE_INTERVALS: (Duration, Duration) = (Duration::from_secs(2), Duration::from_secs(10));
/// How long what has been killed is waited for. A process that is stuck in the kernel must not keep its slot for ever.
const DYING_TIME: Duration = Duration::from_secs(60);
/// On a busy host the kernel has ended a process for a limit of 1 s when its cgroup had counted 0.75 s.
const TICK_ERROR_US: u64 = 500_000;

impl Attempt<'_> {
    fn wait(&mut self, deadline: Option<Instant>) -> Option<Order> {
        self.line.wait(self.context.launch.step, &self.meter.series, deadline)
    }

    /// Reaps all that has ended. Returns the status of `awaited` if it has, and whether any child is left.
    fn reap(&mut self, awaited: Option<Pid>, is_jobs: bool) -> (Option<ExitStatus>, bool) {
        let mut found = None;
        loop {
            match sys::reap() {
                Reaped::Child(pid, status, rusage) => {
                    if is_jobs && !self.control.helpers.contains(&pid) {
                        self.meter.reaped(&rusage);
                    }
                    self.control.helpers.retain(|&helper| helper != pid);
                    found = found.or((Some(pid) == awaited).then_some(status));
                }
                Reaped::NoneYet => return (found, true),
                Reaped::NoChildren => return (found, false),
            }
        }
    }

    /// A hook that comes before the job is cut short when the job is deleted.
    /// One that runs out of time is killed, and gives the time that it was allowed.
    pub(super) fn wait_for_hook(&mut self, pid: Pid, is_before_job: bool) -> Result<ExitStatus, Span> {
        let allowed = SCRIPT_TIMEOUT.get(&self.context.launch.host_parameters).filter(|&span| span > Span::ZERO);
        let deadline = allowed.map(|span| after(span.duration()));
        let end_it = || _ = (killpg(pid, Signal::SIGKILL), kill(pid, Signal::SIGKILL));
        loop {
            if let (Some(status), _) = self.reap(Some(pid), false) {
                return Ok(status);
            }
            if let Some(allowed) = allowed.filter(|_| deadline <= Some(Instant::now())) {
                end_it();
                self.wait_briefly(pid);
                return Err(allowed);
            }
            self.wait(deadline).into_iter().for_each(|order| self.control.note(order));
            if is_before_job && self.control.is_ending() {
                end_it();
            }
        }
    }

    pub(super) fn wait_briefly(&mut self, pid: Pid) {
        let deadline = after(Duration::from_secs(5));
        while self.reap(Some(pid), false).0.is_none() && Instant::now() < deadline {
            self.wait(Some(deadline));
        }
    }

    pub(super) fn supervise(&mut self, leader: Pid) -> ExitStatus {
        let (launch, started) = (self.context.launch, Instant::now());
        self.control.leader = Some(leader);
        if std::mem::take(&mut self.control.suspended) {
            self.obey(Order::Suspend);
        }
        let mut run_time = RunTime::new(self.limits, launch.notice.duration());
        let period = launch
            .checkpoint
            .as_ref()
            .and_then(|checkpoint| checkpoint.1)
            .map(|period| period.duration().max(Duration::from_secs(1)));
        let (mut checkpoint_at, mut sample_at, mut warned) = (period.map(after), after(FIRST_SAMPLE), false);

        let (status, has_children) = loop {
            let times = [
                run_time.next().and_then(|age| started.checked_add(age)),
                self.control.pending.map(|at| at.0),
                checkpoint_at,
                Some(sample_at),
            ];
            let order = self.wait(times.into_iter().flatten().min());
            if let (Some(status), has_children) = self.reap(Some(leader), true) {
                break (status, has_children);
            }
            order.into_iter().for_each(|order| self.obey(order));
            let now = Instant::now();
            if let Some((_, action)) = self.control.pending.take_if(|(at, _)| *at <= now) {
                self.act(action);
            }
            self.control.run_time.take().into_iter().for_each(|seconds| run_time.end_after(seconds));
            match run_time.due(now - started) {
                Some(Due::Warning) => self.warn(Signal::SIGUSR1),
                Some(Due::End(limit)) => {
                    let breach = breach(limit, Span::from(now - started).into(), "the clock");
                    self.failure.get_or_insert(Failure::Limit(Box::new(breach)));
                    if limit.hard { self.obey(Order::Kill) } else { self.terminate() }
                }
                None => {}
            }
            if checkpoint_at.is_some_and(|at| at <= now) {
                checkpoint_at = period.map(after);
                if !self.control.suspended && !self.control.is_ending() {
                    self.checkpoint();
                }
            }
            if sample_at <= now {
                // A job that has used no CPU since the last sample has not grown either.
                let is_asleep =
                    self.meter.usage.vmem_bytes > 0 && self.cgroup.cpu_us() == Some(self.meter.usage.cpu_us);
                if !is_asleep {
                    self.sample(&mut warned);
                }
                self.line.report_usage(self.meter.usage);
                let age = now - started;
                self.meter.series.record(age.into(), &self.meter.usage);
                let longest = if self.limits.need_watching() {
                    WATCHFUL_INTERVAL
                } else {
                    (age / 10).clamp(IDLE_INTERVALS.0, IDLE_INTERVALS.1)
                };
                sample_at = after((age * 3).min(longest));
            }
        };
        self.control.leader = None;
        let last = self.meter.usage;
        self.end_job(status, has_children);
        self.meter.close_series(started.elapsed(), &last);
        status
    }

    fn sample(&mut self, warned: &mut bool) {
        let live = self.job_processes();
        self.meter.sample(self.cgroup, self.io, &live);
        let usage = self.meter.usage;
        if let Some(breach) = self.limits.breach(&usage, self.cgroup) {
            return self.kill_for(breach);
        }
        // The kernel itself warns a process that passes the limit alone.
        let is_over = |us: u64| self.limits.get(Limited::Cpu, false).is_some_and(|limit| us / 1_000_000 >= limit.value);
        let over_cpu = is_over(usage.cpu_us) && !is_over(self.meter.busiest_cpu_us + 100_000);
        let over_vmem = self.limits.get(Limited::Vmem, false).is_some_and(|limit| usage.vmem_bytes > limit.value);
        if (over_cpu || over_vmem) && !std::mem::replace(warned, true) {
            self.warn(Signal::SIGXCPU);
        }
    }

    fn kill_for(&mut self, breach: Breach) {
        self.failure.get_or_insert(Failure::Limit(Box::new(breach)));
        self.kill_job();
    }

    /// Nothing of the job outlives its script. Then the last figures are read.
    fn end_job(&mut self, status: ExitStatus, mut has_children: bool) {
        let deadline = after(DYING_TIME);
        while has_children
            && (!self.job_processes().is_empty() || !self.control.helpers.is_empty())
            && Instant::now() < deadline
        {
            self.kill_job();
            self.wait(Some(after(Duration::from_millis(20)))).into_iter().for_each(|order| self.control.note(order));
            has_children = self.reap(None, true).1;
        }
        self.meter.finish(self.cgroup, self.io);

        // The kernel may have been first: it counts CPU time in ticks, and so can be a little ahead of the cgroup.
        let usage = self.meter.usage;
        let was_killed = status.shell_code() == 128 + Signal::SIGKILL as i32 && !self.control.is_ending();
        let is_near = |limit_us: u64| usage.cpu_us.saturating_add(TICK_ERROR_US.max(limit_us / 10)) >= limit_us;
        let cpu = self.limits.of_process(Limited::Cpu, true);
        let cpu = cpu.filter(|limit| was_killed && is_near(limit.value.saturating_mul(1_000_000)));
        let memory = || self.limits.breach(&model::accounting::Usage::default(), self.cgroup);
        if let Some(breach) = cpu.map(|limit| cpu_breach(limit, &usage, self.cgroup)).or_else(memory) {
            self.failure.get_or_insert(Failure::Limit(Box::new(breach)));
        }
        if let Some(Failure::Limit(breach)) = self.failure.as_ref().filter(|_| self.limits.memory().is_some())
            && breach.kind == model::ValueType::Memory
            && breach.limit != "h_vmem"
        {
            self.meter.usage.max_rss_bytes = usage.max_rss_bytes.max(breach.reached.to_u64());
        }
    }

    /// Ends what hooks have left running.
    pub(super) fn clear_out(&mut self) {
        let launch = self.context.launch;
        if launch.hooks.is_none() && launch.checkpoint.is_none() && self.failure.is_none() {
            return;
        }
        let deadline = after(DYING_TIME);
        while self.reap(None, false).1 && Instant::now() < deadline {
            descendants().into_iter().for_each(|pid| _ = kill(pid, Signal::SIGKILL));
            self.wait(Some(after(Duration::from_millis(20))));
        }
        self.io.reset();
    }
}
