//! Connections for requests, one for each thread that is asking.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use cell::Cell;
use client::Client;
use nix::unistd::{Gid, Pid, Uid};

use crate::lock;

/// A restart of the master takes less than this, so callers do not notice one.
const TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_PAUSE: Duration = Duration::from_millis(100);
const IDLE_CONNECTIONS: usize = 8;

/// The kernel names a connection's user when it is opened, and a forked child must not read its parent's replies.
#[derive(PartialEq)]
struct ConnectionOwner(Pid, Uid, Gid);

/// The connections that no thread is using.
pub struct Pool {
    pub cell: Cell,
    idle: Mutex<Vec<(ConnectionOwner, Client)>>,
}

impl Pool {
    pub fn new(cell: Cell) -> Self {
        Self { cell, idle: Mutex::default() }
    }

    /// For a request that is safe to repeat: it is tried again while the master is briefly away.
    pub fn ask<T>(&self, mut request: impl FnMut(&mut Client) -> client::Result<T>) -> client::Result<T> {
        let deadline = Instant::now() + TIMEOUT;
        loop {
            match self.ask_once(&mut request) {
                Err(error) if error.is_outage() && Instant::now() < deadline => std::thread::sleep(RETRY_PAUSE),
                result => return result,
            }
        }
    }

    pub fn ask_once<T>(&self, request: impl FnOnce(&mut Client) -> client::Result<T>) -> client::Result<T> {
        let opener = ConnectionOwner(Pid::this(), Uid::effective(), Gid::effective());
        let idle = lock(&self.idle).pop().filter(|(earlier, _)| *earlier == opener);
        let mut client = idle.map_or_else(|| Client::connect_to(self.cell.clone()), |(_, client)| Ok(client))?;
        let result = request(&mut client);
        let mut idle = lock(&self.idle);
        match &result {
            Err(error) if error.is_outage() || matches!(error, client::Error::Protocol(_)) => idle.clear(),
            _ if idle.len() < IDLE_CONNECTIONS => idle.push((opener, client)),
            _ => {}
        }
        result
    }
}
