//! A leader's lease.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

/// The time until which no standby can have taken over.
#[derive(Clone)]
pub struct Lease(Arc<Mutex<Term>>);

enum Term {
    /// SQLite has no standbys.
    Open,
    Until(Instant),
    Over,
}

impl Lease {
    pub const LENGTH: Duration = Duration::from_secs(3);

    pub(crate) fn begin(has_standbys: bool) -> Self {
        let term = if has_standbys { Term::Until(Instant::now() + Self::LENGTH) } else { Term::Open };
        Self(Arc::new(Mutex::new(term)))
    }

    pub fn holds(&self) -> bool {
        self.extend(None)
    }

    pub fn end(&self) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Term::Over;
    }

    /// A lease that has once run out stays so, since what was dropped meanwhile cannot be made up for.
    pub(crate) fn extend(&self, from: Option<Instant>) -> bool {
        let mut term = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match (&*term, from) {
            (Term::Until(end), _) if *end <= Instant::now() => *term = Term::Over,
            (Term::Until(_), Some(from)) => *term = Term::Until(from + Self::LENGTH),
            _ => {}
        }
        !matches!(*term, Term::Over)
    }
}
