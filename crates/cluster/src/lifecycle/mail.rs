//! Which mail is sent, and to whom. The master words and delivers it.

use model::accounting::Record;
use model::{JobId, Name};

use crate::boundary::{Effect, Mail, MailEvent};
use crate::cluster::Cluster;

/// Whether a job's owner has asked to hear of this end of an attempt.
pub fn is_wanted(wanted: &model::job::Mail, record: &Record) -> bool {
    let wants_end = wanted.end || (wanted.fail && !record.succeeded());
    match record.failure {
        None => wants_end,
        // An attempt that will be run again is not the job's end. Only "abort" reports it.
        Some(_) => wanted.abort || (wants_end && record.is_final),
    }
}

impl Cluster {
    /// To the job's own recipients.
    pub(crate) fn mail(&mut self, job: JobId, mail_event: MailEvent) {
        self.send_mail(job, mail_event, Vec::new());
    }

    /// To `administrator_mail`, if that is set.
    pub(crate) fn mail_administrators(&mut self, job: JobId, mail_event: MailEvent) {
        let administrators = self.config.global.administrator_mail.clone();
        if !administrators.is_empty() {
            self.send_mail(job, mail_event, administrators);
        }
    }

    fn send_mail(&mut self, job: JobId, mail_event: MailEvent, administrators: Vec<Name>) {
        let Some(job) = self.jobs.get(job).cloned() else { return };
        let host = match &mail_event {
            MailEvent::Started(run) | MailEvent::Suspended(run) => &run.allocation.master().host,
            MailEvent::Ended(record) | MailEvent::Requeued(record) => &record.instance.host,
            MailEvent::QueueError { instance, .. } => &instance.host,
            MailEvent::Dropped(_) => &self.setup.master_host,
        };
        let mailer = self.config.for_host(host).mailer.clone();
        self.batch.effect(Effect::Mail(Mail { mailer, job, mail_event, administrators }));
    }
}
