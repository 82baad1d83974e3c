//! Watching one process tree from inside the helper.

use std::{
    ffi::OsString,
    fs::File,
    io::{self, BufReader, PipeReader, Read},
    os::fd::{AsRawFd, OwnedFd},
    time::{Duration, Instant},
};

use super::{check, signals, spawn::Spawner, tree, wire::Setup};
use crate::{
    CappedLog, Ending, Run,
    evidence::Investigator,
    process::Process,
    session::{LEFTOVER_GRACE, Supervisor},
};

/// For this long, output waits in the pipe, so that a quick command wakes the helper only once.
const QUIET_START: Duration = Duration::from_millis(10);
/// How long processes get to end after they are asked to.
const TIMEOUT_GRACE: Duration = Duration::from_millis(1500);
const CANCEL_GRACE: Duration = Duration::from_millis(250);
const BUFFER_BYTES: usize = 256 << 10;
/// Enough reads to empty any pipe, but an end to them if something outside the tree keeps writing.
const MAX_FINAL_READS: usize = 64;
const PAUSE: Duration = Duration::from_millis(10);

pub(super) struct UnixSupervisor<'a> {
    pub requests: BufReader<File>,
    pub has_survivors: bool,
    setup: &'a Setup,
    spawner: Spawner<'a>,
    log: CappedLog,
    buffer: Vec<u8>,
}

/// A command that has been started.
struct Watched {
    pid: libc::pid_t,
    output: PipeReader,
    is_widened: bool,
    ending: Option<Ending>,
    is_tree_gone: bool,
}

impl Watched {
    fn reap(&mut self) {
        let has_children = tree::reap(|pid, ending| {
            if pid == self.pid && self.ending.is_none() {
                self.ending = Some(ending);
            }
        });
        self.is_tree_gone = !has_children && !tree::has_strays(self.pid);
    }

    /// A larger pipe means fewer switches between a talkative command and the helper.
    fn widen_pipe(&mut self) {
        if !std::mem::replace(&mut self.is_widened, true) {
            #[cfg(target_os = "linux")]
            // SAFETY: the descriptor is open. If the system refuses, the pipe stays as it is.
            unsafe {
                libc::fcntl(self.output.as_raw_fd(), libc::F_SETPIPE_SZ, BUFFER_BYTES as libc::c_int);
            }
        }
    }
}

impl<'a> UnixSupervisor<'a> {
    pub fn new(setup: &'a Setup, requests: BufReader<File>) -> io::Result<Self> {
        Ok(Self {
            requests,
            has_survivors: false,
            setup,
            spawner: Spawner::new(setup)?,
            log: CappedLog::create(setup.log.as_ref(), setup.log_cap)?,
            buffer: vec![0; BUFFER_BYTES],
        })
    }

    fn wait_for_ending(&mut self, watched: &mut Watched, run: &Run, started: Instant) -> Ending {
        loop {
            let elapsed = started.elapsed();
            let left = run.timeout.saturating_sub(elapsed);
            let is_cancelled = match QUIET_START.checked_sub(elapsed) {
                Some(quiet) => self.wait(None, true, left.min(quiet)),
                None => self.wait(Some(watched), true, left),
            };
            watched.reap();
            match watched.ending.clone() {
                Some(ending) => return ending,
                None if is_cancelled => return Ending::Cancelled,
                None if left.is_zero() => return Ending::TimedOut,
                None => {}
            }
        }
    }

    /// Waits for something to happen, and logs any output of `watched`. Returns whether the agent wants the
    /// run ended: during a run, all it ever does to the request pipe is to cancel, or to close it by dying.
    fn wait(&mut self, watched: Option<&mut Watched>, heed_agent: bool, limit: Duration) -> bool {
        if heed_agent && !self.requests.buffer().is_empty() {
            return true;
        }
        if watched.is_some() {
            self.log.go_live();
        }
        let output = watched.as_ref().map(|watched| watched.output.as_raw_fd());
        let requests = heed_agent.then(|| self.requests.get_ref().as_raw_fd());
        let [has_output, has_request] = signals::wait([output, requests], limit);
        if let Some(watched) = watched.filter(|_| has_output)
            && self.pump(watched) >= 32 << 10
        {
            watched.widen_pipe();
        }
        has_request
    }

    fn pump(&mut self, watched: &mut Watched) -> usize {
        let count = watched.output.read(&mut self.buffer).unwrap_or(0);
        self.log.append(&self.buffer[..count]);
        count
    }

    fn let_end(&mut self, watched: &mut Watched, grace: Duration) {
        let started = Instant::now();
        while !watched.is_tree_gone && started.elapsed() < grace {
            self.wait(Some(watched), false, PAUSE);
            watched.reap();
        }
    }

    fn investigate(&mut self, watched: &mut Watched, run: &Run) -> String {
        let Setup { env, user, evidence_budget, .. } = self.setup;
        let investigator = Investigator { run, base_env: env, user: user.as_ref(), budget: *evidence_budget };
        investigator.record(&tree::describe(), || !self.wait(Some(watched), true, PAUSE))
    }
}

impl Supervisor for UnixSupervisor<'_> {
    fn base_env(&self) -> &[(OsString, OsString)] {
        &self.setup.env
    }

    fn log(&mut self) -> &mut CappedLog {
        &mut self.log
    }

    fn supervise(
        &mut self,
        argv: &[OsString],
        run: &Run,
        started: Instant,
        killed: &mut Vec<Process>,
    ) -> io::Result<Ending> {
        // The helper keeps the writing end open too: the end of output is no event, only the end of a process is.
        let (output, writer) = io::pipe()?;
        let writer = File::from(OwnedFd::from(writer));
        // SAFETY: the descriptor is open.
        check(unsafe { libc::fcntl(output.as_raw_fd(), libc::F_SETFL, libc::O_NONBLOCK) })?;
        if let Some(user) = self.setup.user.as_ref().filter(|_| cfg!(target_os = "linux")) {
            // Opening /dev/stdout takes permission on the pipe.
            user.give(&writer)?;
        }
        let pid = self.spawner.spawn(argv, run, writer.as_raw_fd())?;
        let mut watched = Watched { pid, output, is_widened: false, ending: None, is_tree_gone: false };

        let ending = self.wait_for_ending(&mut watched, run, started);
        let evidence = (ending == Ending::TimedOut).then(|| self.investigate(&mut watched, run));
        if watched.ending.is_none() {
            tree::ask_to_end();
        }
        let grace = match ending {
            Ending::TimedOut => TIMEOUT_GRACE,
            Ending::Cancelled => CANCEL_GRACE,
            _ => LEFTOVER_GRACE,
        };
        self.let_end(&mut watched, grace);
        let mut survivors = Vec::new();
        if !watched.is_tree_gone {
            killed.extend(tree::describe());
            survivors = tree::kill_all();
        }

        for _ in 0..MAX_FINAL_READS {
            if self.pump(&mut watched) < BUFFER_BYTES {
                break;
            }
        }
        if let Some(evidence) = evidence {
            self.log.note(&evidence);
        }
        for survivor in survivors {
            self.has_survivors = true;
            self.log.note(&format!("could not kill process {}", survivor.label()));
        }
        self.spawner.failure(argv, run).unwrap_or(Ok(ending))
    }
}
