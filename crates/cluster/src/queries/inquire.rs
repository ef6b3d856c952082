//! Passing a client's question to a host, and the answer back. Every question is answered, if only by a timer.

use model::api::{Answer, Caller, OutputQuery, Question, Refusal, Reply};
use model::exec::Order;
use model::{AttemptId, Name, Span};

use crate::boundary::ClientId;
use crate::cluster::Cluster;
use crate::state::timers::Timer;

/// Longer than a host gives its own file system.
const ANSWER_TIMEOUT: Span = Span::from_seconds(10);

impl Cluster {
    pub(crate) fn ask_for_series(&mut self, client: ClientId, attempt: AttemptId) {
        match self.runs.get((attempt.job, attempt.task)).filter(|run| run.attempt == attempt) {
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
        let launch = &query.launch;
        if launch.owner.is_same_account(&caller.owner) {
            self.rights(caller).require_trusted_host()?;
        } else {
            let job = launch.step.attempt.job;
            let owner = launch.owner.name_for(&caller.owner);
            self.rights(caller).require_manager(&format!("read the output of job {job}, which belongs to {owner}"))?;
        }
        self.ask(client, launch.allocation.master().host.clone(), Question::Output(query));
        Ok(())
    }

    fn ask(&mut self, client: ClientId, host: Name, question: Question) {
        if !self.is_connected(&host) {
            return self.answer(client, Answer::Failed(format!("the execd on {host} is not connected")));
        }
        let ticket = self.inquiries.open(client, host.clone(), self.now);
        self.order(&host, Order::Ask { ticket, question });
        self.timers.set(Timer::Inquiry(ticket), self.now + ANSWER_TIMEOUT);
    }

    pub(crate) fn answered(&mut self, host: &Name, ticket: u64, answer: Answer) {
        if self.inquiries.was_put_to(ticket, host)
            && let Some((client, _)) = self.inquiries.close(ticket)
        {
            self.timers.cancel(&Timer::Inquiry(ticket));
            self.answer(client, answer);
        }
    }

    pub(crate) fn give_up_inquiry(&mut self, ticket: u64) {
        if let Some((client, host)) = self.inquiries.close(ticket) {
            self.answer(client, Answer::Failed(format!("{host} did not answer within {} s", ANSWER_TIMEOUT.seconds())));
        }
    }

    fn answer(&mut self, client: ClientId, answer: Answer) {
        self.batch.respond(client, Ok(Reply::Answer(answer)));
    }
}
