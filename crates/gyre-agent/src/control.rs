//! How other threads stop a running attempt and read its live log.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use gyre_api::agent::{LeaseId, LiveLog};
use gyre_api::attached::Bytes;
use parking_lot::Mutex;

use crate::fault::Fault;

/// The most that one look at a live log takes. A log that grows faster is sent with gaps.
const LIVE_BYTES: u64 = 1 << 20;
const STOP_CHECK: Duration = Duration::from_millis(50);

pub(crate) struct Control {
    lease: LeaseId,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    stopped: bool,
    interrupt: Option<Box<dyn FnOnce() + Send>>,
    /// The execution that is running, and its log.
    live: Option<(u32, PathBuf)>,
    followed: bool,
    sent_bytes: u64,
    unsent: Vec<LiveLog>,
}

impl Control {
    pub fn new(lease: LeaseId) -> Self {
        Self { lease, state: Mutex::default() }
    }

    pub fn stop(&self) {
        let mut state = self.state.lock();
        state.stopped = true;
        if let Some(interrupt) = state.interrupt.take() {
            interrupt();
        }
    }

    pub fn is_stopped(&self) -> bool {
        self.state.lock().stopped
    }

    /// Sets what stopping means from now on. If the attempt is already stopped, it happens at once.
    pub fn on_stop(&self, interrupt: impl FnOnce() + Send + 'static) {
        let mut state = self.state.lock();
        if state.stopped { interrupt() } else { state.interrupt = Some(Box::new(interrupt)) }
    }

    /// Runs `work`, which cannot be interrupted, and stops waiting for it if the attempt is stopped or late.
    pub fn within<T: Send + 'static>(
        &self,
        deadline: Instant,
        what: &str,
        work: impl FnOnce() -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Fault> {
        let (sender, receiver) = mpsc::channel();
        std::thread::Builder::new().spawn(move || sender.send(work()).is_ok())?;
        loop {
            match receiver.recv_timeout(STOP_CHECK) {
                Ok(result) => return result,
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(Fault::Machine(format!("the agent failed while {what}")));
                }
                Err(RecvTimeoutError::Timeout) if self.is_stopped() => return Err(Fault::Stopped),
                Err(RecvTimeoutError::Timeout) if Instant::now() > deadline => {
                    return Err(Fault::Machine(format!("set-up ran out of time while {what}")));
                }
                Err(RecvTimeoutError::Timeout) => {}
            }
        }
    }

    pub fn begin_execution(&self, execution: u32, log: &Path) {
        let mut state = self.state.lock();
        (state.live, state.sent_bytes) = (Some((execution, log.to_owned())), 0);
    }

    /// Must come before the log's file is reused. `small_log` is the whole log, which the file may lack.
    pub fn end_execution(&self, small_log: Option<&[u8]>) {
        let mut state = self.state.lock();
        match (small_log, &state.live) {
            _ if !state.followed => {}
            (Some(log), &Some((execution, _))) => {
                let (offset, rest) =
                    (state.sent_bytes, log.get(state.sent_bytes as usize..).unwrap_or_default());
                state.unsent.push(LiveLog {
                    lease: self.lease,
                    execution,
                    offset,
                    bytes: Bytes(rest.to_vec()),
                });
            }
            _ => self.look(&mut state),
        }
        state.live = None;
    }

    pub fn set_followed(&self, followed: bool) {
        self.state.lock().followed = followed;
    }

    /// What the attempt has printed since the last call.
    pub fn take_output(&self) -> Vec<LiveLog> {
        let mut state = self.state.lock();
        self.look(&mut state);
        state.unsent.drain(..).filter(|log| !log.bytes.0.is_empty()).collect()
    }

    fn look(&self, state: &mut State) {
        let Some((execution, path)) = &state.live else { return };
        let read = File::open(path).and_then(|mut log| {
            let offset = state.sent_bytes.max(log.metadata()?.len().saturating_sub(LIVE_BYTES));
            let mut bytes = Vec::new();
            log.seek(SeekFrom::Start(offset))?;
            log.take(LIVE_BYTES).read_to_end(&mut bytes)?;
            Ok(LiveLog { lease: self.lease, execution: *execution, offset, bytes: Bytes(bytes) })
        });
        // The log may not be there yet, and the stored one will be complete anyway.
        if let Ok(log) = read {
            state.sent_bytes = log.offset + log.bytes.0.len() as u64;
            state.unsent.push(log);
        }
    }
}
