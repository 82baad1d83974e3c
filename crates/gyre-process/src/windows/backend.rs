//! Watching one process tree, on the caller's thread.

use std::{
    ffi::OsString,
    fs::File,
    io::{self, Read},
    os::windows::{
        io::{AsRawHandle, OwnedHandle},
        process::CommandExt,
    },
    path::Path,
    process::{Child, Command, Stdio},
    ptr,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use windows_sys::Win32::{
    Foundation::{
        ERROR_COMMITMENT_LIMIT, ERROR_NO_SYSTEM_RESOURCES, ERROR_NOT_ENOUGH_MEMORY, ERROR_OUTOFMEMORY,
        WAIT_OBJECT_0,
    },
    System::{
        Pipes::{CreatePipe, PeekNamedPipe},
        Threading::{
            CREATE_NO_WINDOW, CREATE_SUSPENDED, CreateEventW, ResetEvent, SetEvent, WaitForMultipleObjects,
            WaitForSingleObject,
        },
    },
};

use super::{check, job::Job, own, table};
use crate::{
    CappedLog, Ending, Exit, Program, Run, User, WardenOptions,
    evidence::Investigator,
    process::Process,
    session::{self, KILL_PATIENCE, LEFTOVER_GRACE, Supervisor},
};

/// An anonymous pipe cannot be waited on, so it is emptied at intervals and made large enough for that.
const PIPE_BYTES: u32 = 4 << 20;
const PAUSE: Duration = Duration::from_millis(10);

#[derive(Debug)]
pub(crate) struct Backend {
    options: Arc<WardenOptions>,
    log: CappedLog,
    cancel_event: Arc<OwnedHandle>,
}

#[derive(Debug)]
pub(crate) struct Interrupter(Arc<OwnedHandle>);

impl Interrupter {
    pub fn interrupt(self) {
        // SAFETY: the handle is open.
        unsafe { SetEvent(self.0.as_raw_handle()) };
    }
}

impl Backend {
    pub fn start(options: &WardenOptions) -> io::Result<Self> {
        if options.user.is_some() {
            return Err(User::unsupported());
        }
        Ok(Self {
            options: Arc::new(options.clone()),
            log: CappedLog::create(&options.log, options.log_cap)?,
            // SAFETY: the handle is new.
            cancel_event: Arc::new(unsafe { own(CreateEventW(ptr::null(), 1, 0, ptr::null())) }?),
        })
    }

    pub fn begin(&mut self, _run: &Run) -> io::Result<Interrupter> {
        // SAFETY: the handle is open.
        check(unsafe { ResetEvent(self.cancel_event.as_raw_handle()) })?;
        Ok(Interrupter(self.cancel_event.clone()))
    }

    pub fn finish(&mut self, run: &Run) -> io::Result<Exit> {
        let options = self.options.clone();
        session::execute(self, run, &options.scratch, None)
    }

    /// Each run has a job of its own, so even a survivor cannot be blamed on the next.
    pub fn is_reusable(&self) -> bool {
        true
    }

    fn spawn(&self, argv: &[OsString], run: &Run, output: File) -> io::Result<Child> {
        let program = Path::new(&argv[0]);
        let is_bare = program.components().count() == 1;
        let mut command = Command::new(if is_bare { program.to_owned() } else { run.cwd.join(program) });
        match (run.program, &argv[1..]) {
            // `std` would leave a path with `&` but no space unquoted.
            (Program::Script(_), [flags @ .., script]) => {
                command.args(flags).raw_arg(format!("\"{}\"", script.display()))
            }
            (_, arguments) => command.args(arguments),
        };
        command.env_clear().envs(self.options.env.iter().cloned()).envs(run.env.iter().copied());
        command.current_dir(run.cwd).stdin(Stdio::null()).stderr(output.try_clone()?).stdout(output);
        // A hidden console of its own keeps Ctrl-C and changes of code page apart from the agent's.
        command.creation_flags(CREATE_SUSPENDED | CREATE_NO_WINDOW).spawn()
    }

    fn wait_for_ending(
        &mut self,
        child: &mut Child,
        output: &File,
        run: &Run,
        started: Instant,
    ) -> io::Result<Ending> {
        let handles = [child.as_raw_handle(), self.cancel_event.as_raw_handle()];
        let mut pause = PAUSE;
        loop {
            let left = run.timeout.saturating_sub(started.elapsed());
            // SAFETY: both handles are open.
            match unsafe {
                WaitForMultipleObjects(2, handles.as_ptr(), 0, left.min(pause).as_millis() as u32)
            } {
                WAIT_OBJECT_0 => return Ok(Ending::Exited(child.wait()?.code().unwrap_or(1))),
                event if event == WAIT_OBJECT_0 + 1 => return Ok(Ending::Cancelled),
                _ if left.is_zero() => return Ok(Ending::TimedOut),
                _ => {}
            }
            self.log.go_live();
            pause = if self.pump(output) { Duration::ZERO } else { PAUSE };
        }
    }

    /// Logs what is in the pipe now, and returns whether there was anything.
    fn pump(&mut self, output: &File) -> bool {
        let mut available = 0;
        // SAFETY: the handle is open, and only the count is asked for. A broken pipe leaves it zero.
        unsafe {
            PeekNamedPipe(
                output.as_raw_handle(),
                ptr::null_mut(),
                0,
                ptr::null_mut(),
                &mut available,
                ptr::null_mut(),
            )
        };
        io::copy(&mut output.take(available.into()), &mut self.log).is_ok_and(|count| count > 0)
    }

    /// Returns whether the run is still wanted.
    fn pause(&mut self, output: &File) -> bool {
        self.pump(output);
        thread::sleep(PAUSE);
        // SAFETY: the handle is open.
        unsafe { WaitForSingleObject(self.cancel_event.as_raw_handle(), 0) != WAIT_OBJECT_0 }
    }

    fn pause_while(&mut self, output: &File, limit: Duration, condition: impl Fn() -> bool) {
        let started = Instant::now();
        while condition() && started.elapsed() < limit {
            self.pause(output);
        }
    }
}

impl Supervisor for Backend {
    fn base_env(&self) -> &[(OsString, OsString)] {
        &self.options.env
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
        let job = Job::new()?;
        let (output, writer) = pipe()?;
        let mut child = match self.spawn(argv, run, writer) {
            Ok(child) => child,
            Err(error) => return failed_start(&error, argv, run),
        };
        job.adopt(&child).inspect_err(|_| drop(child.kill()))?;
        let tree = || table::describe(&job.members());

        let ending = self.wait_for_ending(&mut child, &output, run, started)?;
        let evidence = (ending == Ending::TimedOut).then(|| {
            let options = self.options.clone();
            let investigator =
                Investigator { run, base_env: &options.env, user: None, budget: options.evidence_budget };
            investigator.record(&tree(), || self.pause(&output))
        });
        if let Ending::Exited(_) = ending {
            self.pause_while(&output, LEFTOVER_GRACE, || !tree().is_empty());
        }
        killed.extend(tree());
        job.kill();
        // Until they are gone, they keep their files and folders from being deleted.
        self.pause_while(&output, KILL_PATIENCE, || !job.members().is_empty());

        self.pump(&output);
        if let Some(evidence) = evidence {
            self.log.note(&evidence);
        }
        for survivor in tree() {
            self.log.note(&format!("could not kill process {}", survivor.label()));
        }
        Ok(ending)
    }
}

fn failed_start(error: &io::Error, argv: &[OsString], run: &Run) -> io::Result<Ending> {
    let message = format!("cannot run {} in {}: {error}", argv[0].display(), run.cwd.display());
    match error.raw_os_error().map(i32::cast_unsigned) {
        Some(
            ERROR_NOT_ENOUGH_MEMORY | ERROR_OUTOFMEMORY | ERROR_NO_SYSTEM_RESOURCES | ERROR_COMMITMENT_LIMIT,
        ) => Err(io::Error::other(message)),
        _ => Ok(Ending::NotStarted(message)),
    }
}

fn pipe() -> io::Result<(File, File)> {
    let (mut reader, mut writer) = (ptr::null_mut(), ptr::null_mut());
    // SAFETY: on success, both are new handles.
    unsafe {
        check(CreatePipe(&mut reader, &mut writer, ptr::null(), PIPE_BYTES))?;
        Ok((own(reader)?.into(), own(writer)?.into()))
    }
}
