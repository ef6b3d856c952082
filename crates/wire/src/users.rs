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

const LOOK_UP_TIMEOUT: Duration = Duration::from_secs(10);
/// How many requests of one user are under way at once. A large one counts once for each [`BYTES_PER_PERMIT`].
const CONCURRENT_REQUESTS: u32 = 64;
const BYTES_PER_PERMIT: usize = 1 << 20;

/// The users of one way in, each held to the cluster's limits.
pub struct Users {
    known: HashMap<u32, Arc<User>>,
    limits: watch::Receiver<UserLimits>,
    /// The descriptors that one user may take, and those words for it.
    share: (u64, &'static str),
    name_service: NameService,
}

/// Where names come from.
#[derive(Clone, Copy)]
struct NameService {
    /// From a uid and a gid.
    look_up: fn(u32, u32) -> io::Result<Owner>,
    /// How long an answer is remembered.
    lifetime: Duration,
}

struct User {
    uid: u32,
    permits: Arc<Semaphore>,
    /// When the requests so far would have been made, had they come at the permitted rate.
    next_due: Mutex<Instant>,
    /// By gid. It is locked during a look-up, so that one that hangs takes a single thread.
    names: Arc<tokio::sync::Mutex<Names>>,
    limits: watch::Receiver<UserLimits>,
}

type Names = HashMap<u32, (Instant, Arc<Owner>)>;

/// One connection. It counts against its user's limit for as long as it exists.
pub struct UserConnection(Arc<User>, NameService);

/// Held while a request is under way.
pub type RequestPermit = OwnedSemaphorePermit;

impl Users {
    /// For callers whose ids the kernel gives.
    pub fn of_socket(limits: watch::Receiver<UserLimits>) -> Self {
        let share = (descriptor_limit() / 4 * 3, "three quarters of the daemon's limit on open files");
        let name_service = NameService { look_up: accounts::look_up, lifetime: Duration::from_secs(60) };
        Self { known: HashMap::new(), limits, share, name_service }
    }

    /// For callers whose ids a token gives. Their account may have gone since, which must soon be noticed.
    pub fn of_tokens(limits: watch::Receiver<UserLimits>) -> Self {
        let share = (descriptor_limit() / 16, "a sixteenth of the daemon's limit on open files");
        let name_service = NameService { look_up: accounts::look_up_again, lifetime: Duration::from_secs(1) };
        Self { known: HashMap::new(), limits, share, name_service }
    }

    pub fn enter(&mut self, uid: u32) -> Result<UserConnection, Refusal> {
        let user = self.known.entry(uid).or_insert_with(|| {
            let permits = Arc::new(Semaphore::new(CONCURRENT_REQUESTS as usize));
            let next_due = Instant::now().into();
            Arc::new(User { uid, permits, next_due, names: Arc::default(), limits: self.limits.clone() })
        });
        let open = Arc::strong_count(user) as u64 - 1;
        let limit = u64::from(self.limits.borrow().connections);
        let (limit, source) = match self.share {
            (share, source) if share < limit => (share, source),
            _ => (limit, "MAX_USER_CONNECTIONS in qmaster_params"),
        };
        if open >= limit {
            return Err(Refusal::Denied(format!(
                "denied: uid {uid} has reached the limit of {limit} connections to qmaster from this host ({source})"
            )));
        }
        Ok(UserConnection(user.clone(), self.name_service))
    }
}

impl UserConnection {
    pub fn uid(&self) -> u32 {
        self.0.uid
    }

    /// While the name service fails, the last answer stands. When it says that an id has no name, that is refused.
    pub async fn owner(&self, gid: u32) -> Result<Arc<Owner>, Refusal> {
        let uid = self.0.uid;
        let names = self.0.names.clone();
        let name_service = self.1;
        let look_up = async {
            let mut names = names.lock_owned().await;
            if let Some((_, owner)) = names.get(&gid).filter(|(since, _)| since.elapsed() < name_service.lifetime) {
                return Ok(owner.clone());
            }
            let refresh = move || {
                let owner = match (name_service.look_up)(uid, gid) {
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
        let owner = tokio::time::timeout(LOOK_UP_TIMEOUT, look_up).await.unwrap_or_else(|late| Err(late.into()));
        owner.map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => Refusal::Denied(format!("denied: {error}")),
            _ => Refusal::Unavailable(format!("its agent cannot look up uid {uid}: {error}")),
        })
    }

    /// Waits until the user may have one more request of this many bytes under way.
    pub async fn permit(&self, bytes: usize) -> Result<RequestPermit, Refusal> {
        self.check_rate()?;
        let permit = self.0.permits.clone().acquire_many_owned(1 + (bytes / BYTES_PER_PERMIT) as u32).await;
        permit.map_err(|closed| Refusal::Unavailable(closed.to_string()))
    }

    /// A second's worth of requests may come at once.
    fn check_rate(&self) -> Result<(), Refusal> {
        let now = Instant::now();
        let rate = self.0.limits.borrow().requests_per_second.max(1);
        let mut next_due = self.0.next_due.lock().unwrap_or_else(PoisonError::into_inner);
        if *next_due > now + Duration::from_secs(1) {
            return Err(Refusal::Unavailable(format!(
                "uid {} is over the limit of {rate} requests a second (MAX_USER_REQUEST_RATE in qmaster_params)",
                self.0.uid
            )));
        }
        *next_due = now.max(*next_due) + Duration::from_secs(1) / rate;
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
        users.name_service.look_up = look_up;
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
