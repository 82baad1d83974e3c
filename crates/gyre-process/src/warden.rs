//! The handle through which an agent runs commands and cancels them.

use std::{
    collections::VecDeque,
    ffi::OsString,
    fs, io,
    path::{self, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use crate::{
    Ending, Exit, Run, User, failed_to,
    platform::{Backend, Interrupter},
};

const CANCELLATIONS_REMEMBERED: usize = 256;

#[derive(Clone, Debug)]
pub struct WardenOptions {
    /// The whole base environment of commands. Nothing is inherited.
    pub env: Vec<(OsString, OsString)>,
    /// Run commands as this user, who must be able to reach `scratch`.
    pub user: Option<User>,
    /// A folder for this warden alone, for script and status files. Created if missing.
    pub scratch: PathBuf,
    /// The live log. Each run starts with an empty file of this name; open it anew for each.
    pub log: PathBuf,
    /// Past this size, the log keeps its head and its tail. 64 MiB by default.
    pub log_cap: u64,
    /// The most time that debuggers get after a timeout. 10 seconds by default; zero starts none.
    pub evidence_budget: Duration,
    /// On Unix, a program that calls [`warden_entry`](crate::warden_entry). By default, the current one.
    pub executable: Option<PathBuf>,
}

impl Default for WardenOptions {
    fn default() -> Self {
        Self {
            env: Vec::new(),
            user: None,
            scratch: PathBuf::new(),
            log: PathBuf::new(),
            log_cap: 64 << 20,
            evidence_budget: Duration::from_secs(10),
            executable: None,
        }
    }
}

/// Runs one command at a time, and leaves nothing of it running, even if this process is killed.
#[derive(Debug)]
pub struct Warden {
    options: WardenOptions,
    /// Missing after a failure, until the next run.
    backend: Option<Backend>,
    canceller: Canceller,
}

/// Ends runs of one [`Warden`] from other threads.
#[derive(Clone, Debug, Default)]
pub struct Canceller(Arc<Mutex<Cancellations>>);

#[derive(Debug, Default)]
struct Cancellations {
    running: Option<(u64, Interrupter)>,
    cancelled: VecDeque<u64>,
}

impl Warden {
    pub fn start(mut options: WardenOptions) -> io::Result<Self> {
        for path in [&mut options.scratch, &mut options.log] {
            *path = path::absolute(&path).map_err(failed_to("use the scratch or log path", path))?;
        }
        let backend = Some(start_backend(&options)?);
        Ok(Self { options, backend, canceller: Canceller::default() })
    }

    pub fn canceller(&self) -> Canceller {
        self.canceller.clone()
    }

    /// Runs a command to its end. An error is the machine's fault, and the warden can be used again after it.
    pub fn run(&mut self, run: &Run) -> io::Result<Exit> {
        let mut backend = match self.backend.take() {
            Some(backend) => backend,
            None => start_backend(&self.options)?,
        };
        let mut cancellations = self.canceller.lock();
        if cancellations.cancelled.contains(&run.id) {
            self.backend = Some(backend);
            return Ok(cancelled_before_start());
        }
        cancellations.running = Some((run.id, backend.begin(run)?));
        drop(cancellations);
        let exit = backend.finish(run);
        self.canceller.lock().running = None;
        if exit.is_ok() && backend.is_reusable() {
            self.backend = Some(backend);
        }
        exit
    }
}

impl Canceller {
    /// Ends the run with this id, whether it is under way or yet to begin. Runs with other ids are unaffected.
    /// Returns without waiting for the end.
    pub fn cancel(&self, run_id: u64) {
        let mut state = self.lock();
        if state.cancelled.contains(&run_id) {
            return;
        }
        if state.cancelled.len() == CANCELLATIONS_REMEMBERED {
            state.cancelled.pop_front();
        }
        state.cancelled.push_back(run_id);
        if let Some((_, interrupter)) = state.running.take_if(|(id, _)| *id == run_id) {
            interrupter.interrupt();
        }
    }

    fn lock(&self) -> MutexGuard<'_, Cancellations> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn start_backend(options: &WardenOptions) -> io::Result<Backend> {
    for folder in [Some(options.scratch.as_path()), options.log.parent()].into_iter().flatten() {
        fs::create_dir_all(folder).map_err(failed_to("create", folder))?;
    }
    Backend::start(options)
}

fn cancelled_before_start() -> Exit {
    Exit {
        ending: Ending::Cancelled,
        elapsed: Duration::ZERO,
        leftovers: Vec::new(),
        log_bytes: 0,
        log_cut: 0,
        small_log: Some(Vec::new()),
        log_error: None,
    }
}
