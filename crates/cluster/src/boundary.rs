//! What goes into a cluster, and what comes out of it.

use std::sync::Arc;

use model::accounting::Record;
use model::api::{Caller, DetailQuery, Details, HistoryQuery, Request, Response};
use model::change::Change;
use model::exec::{Launch, Order, Report};
use model::job::{Job, Owner, Run};
use model::{JobId, Name, QueueInstance};

/// One connection of a client.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClientId(pub u64);

#[derive(Debug)]
pub enum Input {
    Request {
        client: ClientId,
        caller: Arc<Caller>,
        request: Request,
    },
    ClientGone(ClientId),
    /// The host is the one that its certificate names.
    Report {
        host: Name,
        report: Report,
    },
    HostLost(Name),
    /// An [`Effect::Start`] was not sent, since the job's payload is damaged.
    CannotLaunch(model::AttemptId, String),
    /// The answer to [`Effect::Recall`].
    Recalled(JobId, Option<Arc<Job>>),
}

#[derive(Debug)]
pub enum Effect {
    Respond(ClientId, Response),
    Order(Name, Order),
    /// An [`Order::Start`] whose payload is in the store.
    Start(Name, Box<Launch>),
    /// Details that are still to get their payloads, and their finished jobs, from the store.
    Complete {
        client: ClientId,
        details: Details,
        query: DetailQuery,
        reader: Reader,
    },
    History(ClientId, HistoryQuery),
    /// Asks for a job that is no longer in the queue.
    Recall(JobId),
    Mail(Mail),
    /// Ends the host's links, since its certificate may count no longer.
    Disconnect(Name),
    StopMaster,
}

/// Whose payloads a client may see whole.
#[derive(Clone, Debug)]
pub enum Reader {
    Manager,
    User(Owner),
    /// On a host that only runs jobs, whose root could claim to be anybody.
    Stranger,
}

impl Reader {
    pub fn may_read(&self, job: &Job) -> bool {
        match self {
            Self::Manager => true,
            Self::User(user) => job.owner.is_same_account(user),
            Self::Stranger => false,
        }
    }
}

#[derive(Debug)]
pub struct Mail {
    pub mailer: Name,
    pub job: Arc<Job>,
    pub mail_event: MailEvent,
    /// If there are any, it goes to them and not to the job's recipients.
    pub administrators: Vec<Name>,
}

#[derive(Debug)]
pub enum MailEvent {
    Started(Arc<Run>),
    Suspended(Arc<Run>),
    /// The task is over, or in error.
    Ended(Arc<Record>),
    Requeued(Arc<Record>),
    /// The job has put a queue instance into error.
    QueueError {
        instance: QueueInstance,
        error: String,
    },
    /// It was deleted or cancelled before it ran.
    Dropped(Name),
}

#[derive(Debug, Default)]
pub struct Batch {
    pub changes: Vec<Change>,
    pub effects: Vec<Effect>,
}
