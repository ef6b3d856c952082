//! Passing a client's question to a host, and the answer back. Every question is answered, if only by a timer.

use std::collections::{BTreeMap, BTreeSet};

use model::api::{Answer, Caller, OutputQuery, Question, Refusal, Reply};
use model::exec::{Delay, Order};
use model::{AttemptId, JobId, Name, Span};

use crate::{ClientId, Cluster, Timer};

/// Longer than a host gives its own file system.
const PATIENCE: Span = Span::from_seconds(10);

#[derive(Default)]
pub(crate) struct Inquiries {
    open: BTreeMap<u64, (ClientId, Name)>,
    last_ticket: u64,
}

impl Cluster {
    /// The hooks that hold up a job's running tasks, as their hosts last reported.
    pub(crate) fn delays_of(&self, job: JobId) -> Vec<Delay> {
        let hosts: BTreeSet<&Name> = self.runs_of(job).map(|run| &run.allocation.master().host).collect();
        let mut delays = Vec::new();
        for host in hosts {
            let Some(input) = self.scheduler.host(host) else { continue };
            for delay in &input.load.delays {
                if delay.step.attempt.job == job && self.run_awaiting(host, delay.step).is_some() {
                    delays.push(delay.clone());
                }
            }
        }
        delays
    }

    pub(crate) fn ask_for_series(&mut self, client: ClientId, attempt: AttemptId) {
        match self.runs.get(&(attempt.job, attempt.task)).filter(|run| run.attempt == attempt) {
            Some(run) => self.ask(client, run.allocation.master().host.clone(), Question::Series(attempt)),
            None => self.answer(client, Answer::Failed("it is not running".into())),
        }
    }

    pub(crate) fn ask_for_output(
        &mut self,
        client: ClientId,
        caller: &Caller,
        query: Box<OutputQuery>,
    ) -> Result<(), Refusal> {
        let (job, owner) = (query.launch.step.attempt.job, &query.launch.owner);
        if !owner.is_same_account(&caller.owner) {
            let owner = owner.name_for(&caller.owner);
            self.require_manager(caller, &format!("read the output of job {job}, which belongs to {owner}"))?;
        } else if self.require_admin_host(caller).is_err() {
            self.require_submit_host(caller)?;
        }
        self.ask(client, query.launch.allocation.master().host.clone(), Question::Output(query));
        Ok(())
    }

    fn ask(&mut self, client: ClientId, host: Name, question: Question) {
        if !self.is_connected(&host) {
            return self.answer(client, Answer::Failed(format!("the execd on {host} is not connected")));
        }
        // Tickets follow the clock, so that an answer to an earlier master's question matches none of this one's.
        let ticket = (self.inquiries.last_ticket + 1).max(self.now.0.unsigned_abs().saturating_mul(1000));
        self.inquiries.last_ticket = ticket;
        self.order(&host, Order::Ask { ticket, question });
        self.inquiries.open.insert(ticket, (client, host));
        self.timers.set(Timer::Inquiry(ticket), self.now + PATIENCE);
    }

    pub(crate) fn answered(&mut self, host: &Name, ticket: u64, answer: Answer) {
        if let Some(&(client, _)) = self.inquiries.open.get(&ticket).filter(|(_, asked)| asked == host) {
            self.inquiries.open.remove(&ticket);
            self.timers.cancel(&Timer::Inquiry(ticket));
            self.answer(client, answer);
        }
    }

    pub(crate) fn give_up_inquiry(&mut self, ticket: u64) {
        if let Some((client, host)) = self.inquiries.open.remove(&ticket) {
            self.answer(client, Answer::Failed(format!("{host} did not answer within {} s", PATIENCE.seconds())));
        }
    }

    fn answer(&mut self, client: ClientId, answer: Answer) {
        self.respond(client, Ok(Reply::Answer(answer)));
    }
}
