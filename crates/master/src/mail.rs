//! Mail about jobs. The mailer gets `-s SUBJECT ADDRESS` and the text on its standard input, with no shell between.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use cluster::{Mail, Occasion};
use model::accounting::Record;
use model::job::Run;
use model::{Amount, Name, Span, ValueType};
use tokio::io::AsyncWriteExt;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

const AT_ONCE: usize = 4;
/// Beyond this many waiting for a slow mailer, mail is dropped and the log says so.
const BACKLOG: usize = 10_000;
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Mailer {
    runtime: Handle,
    running: Arc<Semaphore>,
    waiting: Arc<Semaphore>,
}

impl Mailer {
    pub fn new(runtime: Handle) -> Self {
        Self { runtime, running: Arc::new(Semaphore::new(AT_ONCE)), waiting: Arc::new(Semaphore::new(BACKLOG)) }
    }

    pub fn send(&self, mail: &Mail) {
        let (job, (subject, body)) = (&mail.job, compose(mail));
        let owner: Name = format!("{}@{}", job.owner.user, job.submit_host).into();
        for address in if job.spec.mail.to.is_empty() { std::slice::from_ref(&owner) } else { &job.spec.mail.to } {
            let Ok(place) = self.waiting.clone().try_acquire_owned() else {
                return tracing::warn!("dropped the mail \"{subject}\": {BACKLOG} are already waiting for the mailer");
            };
            let (running, mailer, address, subject, body) =
                (self.running.clone(), mail.mailer.clone(), address.clone(), subject.clone(), body.clone());
            self.runtime.spawn(async move {
                let _permits = (place, running.acquire().await);
                if let Err(error) = tokio::time::timeout(PATIENCE, deliver(&mailer, &subject, &address, &body))
                    .await
                    .unwrap_or_else(|late| Err(late.into()))
                {
                    tracing::warn!("{mailer} could not send \"{subject}\" to {address}: {error}");
                }
            });
        }
    }
}

async fn deliver(mailer: &str, subject: &str, address: &str, body: &str) -> std::io::Result<()> {
    let mut command = tokio::process::Command::new(mailer);
    let mut child = command
        .args(["-s", subject, address])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .kill_on_drop(true)
        .spawn()?;
    if let Some(mut input) = child.stdin.take() {
        // A mailer that does not read the text has still done what it was written to do.
        let _ = input.write_all(body.as_bytes()).await;
    }
    let status = child.wait().await?;
    if status.success() { Ok(()) } else { Err(std::io::Error::other(status.to_string())) }
}

fn compose(mail: &Mail) -> (String, String) {
    let place = |run: &Run| {
        vec![("Queue", run.allocation.master().queue.to_string()), ("Host", run.allocation.master().host.to_string())]
    };
    let (task, verb, details) = match &mail.occasion {
        Occasion::Started(run) => (Some(run.attempt.task), "Started", place(run)),
        Occasion::Suspended(run) => (Some(run.attempt.task), "Suspended", place(run)),
        Occasion::Dropped(by) => (None, "Killed", vec![("Deleted by", by.to_string())]),
        Occasion::Ended(record) => {
            use model::accounting::Failure::{Migrated, Requeued};
            let verb = match &record.failure {
                None => "Complete",
                Some(Requeued | Migrated) => "Rescheduled",
                Some(_) if record.is_final => "Aborted",
                Some(_) => "Set in error state",
            };
            (Some(record.step.attempt.task), verb, ending(record))
        }
    };
    let job = &mail.job;
    let subject = match task.filter(|_| job.spec.array.is_some()) {
        Some(task) => format!("Job-array task {}.{task} ({}) {verb}", job.id, job.spec.name),
        None => format!("Job {} ({}) {verb}", job.id, job.spec.name),
    };
    // No text of a user's may begin a line, where it could be a header or one of mailx's escapes.
    let one_line = |text: &str| text.replace(char::is_control, " ");
    let lines = [("User", job.owner.user.to_string())]
        .into_iter()
        .chain(details)
        .map(|(label, value)| format!(" {label:<16} = {}\n", one_line(&value)));
    (one_line(&subject), format!("{}\n{}", one_line(&subject), lines.collect::<String>()))
}

fn ending(record: &Record) -> Vec<(&'static str, String)> {
    let bytes = |count: u64| ValueType::Memory.show_amount(Amount::whole(count));
    let mut lines = vec![
        ("Queue", record.instance.to_string()),
        ("Host", record.instance.host.to_string()),
        ("Wallclock Time", (record.ended - record.started).to_string()),
        ("CPU", Span((record.usage.cpu_us / 1000) as i64).to_string()),
        ("Max vmem", bytes(record.usage.max_vmem_bytes)),
        ("Max rss", bytes(record.usage.max_rss_bytes)),
    ];
    lines.extend(record.status.map(|status| ("Exit Status", status.shell_code().to_string())));
    lines.extend(record.failure.as_ref().map(|failure| ("Reason", failure.to_string())));
    lines
}
