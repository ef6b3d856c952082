//! What an agent or the web server keeps of each user: their name, and how much of it they take. One user's flood waits for itself.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use model::api::Refusal;
use model::config::UserLimits;
use model::job::Owner;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

use crate::accounts;
use crate::agent::descriptor_limit;

const LOOK_UP_TIME: Duration = Duration::from_secs(10);
/// How many requests of one user are under way at once. A large one counts once for each [`TURN_BYTES`].
const TURNS: u32 = 64;
const TURN_BYTES: usize = 1 << 20;

/// The users of one way in, each held to the cluster's limits.
pub struct Users {
    known: HashMap<u32, Arc<User>>,
    limits: watch::Receiver<UserLimits>,
    /// The descriptors that one user may take, and those words for it.
    share: (u64, &'static str),
    directory: Directory,
}

/// Where names come from.
#[derive(Clone, Copy)]
struct Directory {
    /// From a uid and a gid.
    look_up: fn(u32, u32) -> io::Result<Owner>,
    /// How long an answer is remembered.
    lifetime: Duration,
}

struct User {
    uid: u32,
    turns: Arc<Semaphore>,
    /// When the requests so far would have been made, had they come at the permitted rate.
    paid_until: Mutex<Instant>,
    /// By gid. It is locked during a look-up, so that one that hangs takes a single thread.
    names: Arc<tokio::sync::Mutex<Names>>,
    limits: watch::Receiver<UserLimits>,
}

type Names = HashMap<u32, (Instant, Arc<Owner>)>;

/// One connection.
pub struct Visit(Arc<User>, Directory);

pub type Turn = OwnedSemaphorePermit;

impl Users {
    /// For callers whose ids the kernel gives.
    pub fn of_socket(limits: watch::Receiver<UserLimits>) -> Self {
        let share = (descriptor_limit() / 4 * 3, "three quarters of the daemon's limit on open files");
        let directory = Directory { look_up: accounts::look_up, lifetime: Duration::from_secs(60) };
        Self { known: HashMap::new(), limits, share, directory }
    }

    /// For callers whose ids a token gives. Their account may have gone since, which must soon be noticed.
    pub fn of_tokens(limits: watch::Receiver<UserLimits>) -> Self {
        let share = (descriptor_limit() / 16, "a sixteenth of the daemon's limit on open files");
        let directory = Directory { look_up: accounts::look_up_again, lifetime: Duration::from_secs(1) };
        Self { known: HashMap::new(), limits, share, directory }
    }

    pub fn enter(&mut self, uid: u32) -> Result<Visit, Refusal> {
        let user = self.known.entry(uid).or_insert_with(|| {
            let (turns, paid_until) = (Arc::new(Semaphore::new(TURNS as usize)), Instant::now().into());
            Arc::new(User { uid, turns, paid_until, names: Arc::default(), limits: self.limits.clone() })
        });
        let (open, limit) = (Arc::strong_count(user) as u64 - 1, u64::from(self.limits.borrow().connections));
        let (limit, source) = match self.share {
            (share, source) if share < limit => (share, source),
            _ => (limit, "MAX_USER_CONNECTIONS in qmaster_params"),
        };
        if open >= limit {
            return Err(Refusal::Denied(format!(
                "denied: uid {uid} has reached the limit of {limit} connections to qmaster from this host ({source})"
            )));
        }
        Ok(Visit(user.clone(), self.directory))
    }
}

impl Visit {
    pub fn uid(&self) -> u32 {
        self.0.uid
    }

    /// While the name service fails, the last answer stands. When it says that an id has no name, that is refused.
    pub async fn owner(&self, gid: u32) -> Result<Arc<Owner>, Refusal> {
        let (uid, names, directory) = (self.0.uid, self.0.names.clone(), self.1);
        let look_up = async {
            let mut names = names.lock_owned().await;
            if let Some((_, owner)) = names.get(&gid).filter(|(since, _)| since.elapsed() < directory.lifetime) {
                return Ok(owner.clone());
            }
            let refresh = move || {
                let owner = match (directory.look_up)(uid, gid) {
                    Ok(owner) => Arc::new(owner),
                    Err(error) if error.kind() == io::ErrorKind::NotFound => {
                        names.remove(&gid);
                        return Err(error);
                    }
                    Err(error) => names.get(&gid).ok_or(error)?.1.clone(),
                };
                names.insert(gid, (Instant::now(), owner.clone()));
                Ok(owner)
            };
            tokio::task::spawn_blocking(refresh).await?
        };
        let owner = tokio::time::timeout(LOOK_UP_TIME, look_up).await.unwrap_or_else(|late| Err(late.into()));
        owner.map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => Refusal::Denied(format!("denied: {error}")),
            _ => Refusal::Unavailable(format!("its agent cannot look up uid {uid}: {error}")),
        })
    }

    /// Waits until the user may have one more request of this many bytes under way.
    pub async fn turn(&self, bytes: usize) -> Result<Turn, Refusal> {
        self.pay()?;
        let turn = self.0.turns.clone().acquire_many_owned(1 + (bytes / TURN_BYTES) as u32).await;
        turn.map_err(|closed| Refusal::Unavailable(closed.to_string()))
    }

    /// A second's worth of requests may come at once.
    fn pay(&self) -> Result<(), Refusal> {
        let (now, rate) = (Instant::now(), self.0.limits.borrow().requests_per_second.max(1));
        let mut paid_until = self.0.paid_until.lock().unwrap_or_else(PoisonError::into_inner);
        if *paid_until > now + Duration::from_secs(1) {
            return Err(Refusal::Unavailable(format!(
                "uid {} is over the limit of {rate} requests a second (MAX_USER_REQUEST_RATE in qmaster_params)",
                self.0.uid
            )));
        }
        *paid_until = now.max(*paid_until) + Duration::from_secs(1) / rate;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn a_look_up_that_hangs_takes_one_thread_and_stalls_only_its_user() {
        static DIRECTORY_IS_BACK: Barrier = Barrier::new(2);
        let look_up = |uid, gid| {
            if uid == 1 {
                DIRECTORY_IS_BACK.wait();
            }
            Ok(Owner { user: format!("user{uid}").into(), uid, group: "users".into(), gid })
        };
        let mut users = Users::of_socket(watch::Sender::default().subscribe());
        users.directory.look_up = look_up;
        let [first, second, other] = [1, 1, 2].map(|uid| users.enter(uid).unwrap());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(2).build();
        runtime.unwrap().block_on(async {
            let (one, two, served) = tokio::join!(first.owner(1), second.owner(1), other.owner(1));
            assert!([one, two].iter().all(|it| it.as_ref().unwrap_err().to_string().contains("look up uid 1")));
            assert_eq!(served.unwrap().user, "user2");
            DIRECTORY_IS_BACK.wait();
            assert_eq!(first.owner(1).await.unwrap().user, "user1");
        });
    }
}
