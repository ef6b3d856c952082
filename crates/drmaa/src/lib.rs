//! The DRMAA 1.0 C interface, with Grid Engine's ABI. `include/drmaa.h` declares it.
//!
//! The library starts no thread and installs no signal handler. Only `ffi` touches a C pointer.

mod category;
mod compose;
mod error;
mod ffi;
mod handle;
mod listener;
mod outcome;
mod pool;
mod session;
mod session_jobs;
pub mod start_time;
mod state;
mod template;
mod waiting;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic is reported to the one caller who met it, and does not lock the others out.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
