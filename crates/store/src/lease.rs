//! A leader's lease.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

/// The time until which no standby can have taken over.
#[derive(Clone)]
pub struct Lease(Arc<Mutex<Expiry>>);

enum Expiry {
    /// SQLite has no standbys.
    Open,
    Until(Instant),
    Over,
}

impl Lease {
    pub const LENGTH: Duration = Duration::from_secs(3);

    pub(crate) fn begin(has_standbys: bool) -> Self {
        let expiry = if has_standbys { Expiry::Until(Instant::now() + Self::LENGTH) } else { Expiry::Open };
        Self(Arc::new(Mutex::new(expiry)))
    }

    pub fn holds(&self) -> bool {
        self.extend(None)
    }

    pub fn end(&self) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Expiry::Over;
    }

    /// A lease that has once run out stays so, since what was dropped meanwhile cannot be made up for.
    pub(crate) fn extend(&self, from: Option<Instant>) -> bool {
        let mut expiry = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match (&*expiry, from) {
            (Expiry::Until(end), _) if *end <= Instant::now() => *expiry = Expiry::Over,
            (Expiry::Until(_), Some(from)) => *expiry = Expiry::Until(from + Self::LENGTH),
            _ => {}
        }
        !matches!(*expiry, Expiry::Over)
    }
}
