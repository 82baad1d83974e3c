//! A limited number of sessions, opened when first needed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use gyre_api::{ErrorKind, Result};
use parking_lot::{Condvar, Mutex};

use super::session::Session;
use super::wire::Connector;

const PATIENCE: Duration = Duration::from_secs(30);

pub(super) struct Pool {
    connector: Arc<Connector>,
    state: Mutex<State>,
    vacated: Condvar,
}

#[derive(Default)]
struct State {
    idle: Vec<Session>,
    taken: usize,
}

/// The right to hold one session.
struct Seat<'a>(&'a Pool);

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        self.0.state.lock().taken -= 1;
        self.0.vacated.notify_one();
    }
}

impl Pool {
    pub fn new(connector: Arc<Connector>) -> Self {
        Self { connector, state: Mutex::default(), vacated: Condvar::new() }
    }

    /// The session is closed if `work` panics or leaves it with a fault.
    pub fn with<T>(&self, work: impl FnOnce(&mut Session) -> T) -> Result<T> {
        let (_seat, idle) = self.take()?;
        let mut session = idle.map_or_else(|| Session::open(&self.connector), Ok)?;
        let value = work(&mut session);
        if session.fault.is_none() {
            self.state.lock().idle.push(session);
        }
        Ok(value)
    }

    pub fn close_idle(&self) {
        self.state.lock().idle.clear();
    }

    fn take(&self) -> Result<(Seat<'_>, Option<Session>)> {
        let (size, deadline) = (self.connector.address.pool_size, Instant::now() + PATIENCE);
        let mut state = self.state.lock();
        if self.vacated.wait_while_until(&mut state, |state| state.taken >= size, deadline).timed_out() {
            let message = format!("all {size} connections to the database are busy");
            return Err(ErrorKind::Unavailable.because(message));
        }
        state.taken += 1;
        Ok((Seat(self), state.idle.pop()))
    }
}
