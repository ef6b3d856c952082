//! The thread that keeps a standby's cluster up to date from the store's journal, so that taking over loads nothing.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use cluster::Standby;
use store::{JournalPosition, JournalRead, Store};

use crate::local::store_location;
use crate::shared::Master;

const POLL_INTERVAL: Duration = Duration::from_millis(50);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// A new leader waits this long for the thread, which may still be loading, or hang. It then loads the store itself.
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(20);

/// The handle of the thread. Dropping it ends the thread.
pub struct Follower {
    wanted: Sender<JournalPosition>,
    caught_up: Receiver<Standby>,
}

impl Follower {
    pub fn start(master: Arc<Master>) -> std::io::Result<Self> {
        let (wanted, asked) = mpsc::channel();
        let (hand_over, caught_up) = mpsc::channel();
        std::thread::Builder::new().name("follower".into()).spawn(move || {
            let mut last_failure = String::new();
            loop {
                match follow(&master, &asked) {
                    Ok(Following::CaughtUp(standby)) => return drop(hand_over.send(*standby)),
                    Ok(Following::NotNeeded) => return,
                    Ok(Following::Interrupted) => {}
                    Err(error) => {
                        let failure = format!("{error:#}");
                        if std::mem::replace(&mut last_failure, failure) != last_failure {
                            tracing::warn!("cannot follow the leader: {last_failure}");
                        }
                    }
                }
                if asked.recv_timeout(RETRY_INTERVAL) != Err(RecvTimeoutError::Timeout) {
                    return;
                }
            }
        })?;
        Ok(Self { wanted, caught_up })
    }

    /// The cluster as the store holds it at this position. Nothing if it has not been able to follow.
    pub fn finish(self, position: JournalPosition) -> Option<Standby> {
        self.wanted.send(position).ok()?;
        self.caught_up.recv_timeout(HANDOVER_TIMEOUT).ok()
    }
}

enum Following {
    CaughtUp(Box<Standby>),
    NotNeeded,
    /// It may begin again.
    Interrupted,
}

fn follow(master: &Master, asked: &Receiver<JournalPosition>) -> anyhow::Result<Following> {
    let location = store_location(&master.local.cell)?;
    if !location.is_shared() {
        return Ok(Following::Interrupted);
    }
    let store = Store::open(&location)?;
    let Some((snapshot, mut position)) = store.load_to_follow()? else { return Ok(Following::Interrupted) };
    if !store.damage().all().is_empty() {
        tracing::warn!("the store has damaged records, so it will be loaded only when this master leads");
        return Ok(Following::NotNeeded);
    }
    let jobs = snapshot.jobs.len();
    let mut standby = Standby::new(snapshot, master.cluster_setup(), wire::now());
    tracing::info!("following the leader, from {jobs} jobs");
    let mut wanted = None;
    loop {
        let JournalRead::Commits(commits, next) = store.read_journal(position)? else {
            tracing::info!("the journal cannot be followed further, so the store is loaded again");
            return Ok(if wanted.is_some() { Following::NotNeeded } else { Following::Interrupted });
        };
        position = next;
        let is_at_end = commits.is_empty();
        for changes in commits {
            standby.apply(changes, wire::now());
        }
        match wanted {
            Some(wanted) if wanted == position => return Ok(Following::CaughtUp(Box::new(standby))),
            Some(_) if is_at_end => return Ok(Following::NotNeeded),
            Some(_) => {}
            None => match asked.recv_timeout(if is_at_end { POLL_INTERVAL } else { Duration::ZERO }) {
                Ok(position) => wanted = Some(position),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Ok(Following::NotNeeded),
            },
        }
    }
}
