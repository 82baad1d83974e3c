//! The agent's end of the conversation with the helper.

use std::{
    io::{self, BufReader, PipeReader, PipeWriter},
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Child, Command},
    sync::Arc,
};

use super::wire::{self, HELPER_FLAG, OwnedRun, Reply, Request, Setup};
use crate::{Exit, Run, WardenOptions, failed_to};

#[derive(Debug)]
pub(crate) struct Backend {
    // Dropped in this order: closing the pipes is what tells the helper to go.
    requests: Arc<PipeWriter>,
    replies: BufReader<PipeReader>,
    _guard: Guard,
    reusable: bool,
}

#[derive(Debug)]
struct Guard(Child);

impl Drop for Guard {
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}

#[derive(Debug)]
pub(crate) struct Interrupter(Arc<PipeWriter>);

impl Interrupter {
    pub fn interrupt(self) {
        // If the helper is dead, the run is over already.
        let _ = wire::send(&*self.0, &Request::Cancel);
    }
}

impl Backend {
    /// Does not wait for the helper, which gets ready while the caller does.
    pub fn start(options: &WardenOptions) -> io::Result<Self> {
        let executable = match &options.executable {
            Some(executable) => executable.clone(),
            // This still works after an upgrade has replaced the file.
            None if cfg!(target_os = "linux") => PathBuf::from("/proc/self/exe"),
            None => std::env::current_exe()?,
        };
        let (helper_input, requests) = io::pipe()?;
        let (replies, helper_output) = io::pipe()?;
        let child = Command::new(&executable)
            .arg0("gyre-warden")
            .arg(HELPER_FLAG)
            .env_clear()
            .stdin(helper_input)
            .stdout(helper_output)
            .spawn()
            .map_err(failed_to("start a warden from", &executable))?;
        let backend = Self {
            requests: Arc::new(requests),
            replies: BufReader::new(replies),
            _guard: Guard(child),
            reusable: true,
        };
        let setup = Setup {
            env: options.env.clone(),
            user: options.user.clone(),
            scratch: options.scratch.clone().into(),
            log: options.log.clone().into(),
            log_cap: options.log_cap,
            evidence_budget: options.evidence_budget,
        };
        wire::send(&*backend.requests, &setup).map_err(lost)?;
        Ok(backend)
    }

    pub fn begin(&mut self, run: &Run) -> io::Result<Interrupter> {
        wire::send(&*self.requests, &Request::Run(OwnedRun::new(run))).map_err(lost)?;
        Ok(Interrupter(self.requests.clone()))
    }

    pub fn finish(&mut self, _run: &Run) -> io::Result<Exit> {
        let reply: Reply = wire::receive(&mut self.replies).map_err(lost)?;
        self.reusable = reply.reusable;
        reply.exit.map_err(io::Error::other)
    }

    pub fn is_reusable(&self) -> bool {
        self.reusable
    }
}

fn lost(error: io::Error) -> io::Error {
    let message =
        format!("the warden process died, perhaps killed by the command or for lack of memory ({error})");
    io::Error::new(io::ErrorKind::BrokenPipe, message)
}
