//! Outside programs, each under a warden, so that nothing they start outlives them or this process.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;
use std::{env, fmt, thread};

use gyre_process::{Canceller, Ending, Exit, Program, Run, Warden, WardenOptions};
use parking_lot::Mutex;
use tempfile::TempDir;

use crate::exit::{Code, Context, Result, bail};
use crate::options::minutes;
use crate::{files, log};

/// How often a running program's log is looked at. Its end is noticed at once.
pub const TICK: Duration = Duration::from_millis(10);
/// A whole result file may come as one line. A longer line is split.
pub const MAX_LINE_BYTES: usize = 512 << 20;
pub const NO_LIMIT: Duration = minutes(1 << 20);
const READ_BYTES: u64 = 256 << 10;
const LOG_NAME: &str = "output";

/// One warden serves all the calls that are waited for.
static SHARED: Mutex<Option<(Warden, TempDir)>> = Mutex::new(None);

pub fn release() {
    SHARED.lock().take();
}

fn start_warden() -> Result<(Warden, TempDir)> {
    let folder = files::scratch()?;
    let warden = Warden::start(WardenOptions {
        env: env::vars_os().collect(),
        scratch: folder.path().into(),
        log: folder.path().join(LOG_NAME),
        log_cap: u64::MAX,
        evidence_budget: Duration::ZERO,
        ..WardenOptions::default()
    });
    Ok((warden.cannot("start a warden")?, folder))
}

/// The first of `names` that is on `PATH`, or is a path to a program.
pub fn locate(names: &[&str]) -> Option<PathBuf> {
    names.iter().find_map(|name| which::which(name).ok())
}

#[derive(Clone, Debug)]
pub struct Call {
    argv: Vec<OsString>,
    env: Vec<(String, OsString)>,
    timeout: Duration,
}

/// How a program ended, with its stdout and stderr in one.
#[derive(Debug)]
pub struct Output {
    pub ending: Ending,
    pub text: String,
}

impl Call {
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self { argv: vec![program.as_ref().into()], env: Vec::new(), timeout: minutes(5) }
    }

    pub fn arg(self, word: impl AsRef<OsStr>) -> Self {
        self.args([word])
    }

    pub fn args(mut self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.argv.extend(words.into_iter().map(|word| word.as_ref().into()));
        self
    }

    pub fn env(mut self, name: impl Into<String>, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.into(), value.as_ref().into()));
        self
    }

    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    fn run_under(&self, warden: &mut Warden) -> Result<Exit> {
        debug!("Running {self}");
        let argv: Vec<&OsStr> = self.argv.iter().map(OsString::as_os_str).collect();
        let env: Vec<_> = self.env.iter().map(|(name, value)| (name.as_str(), value.as_os_str())).collect();
        let run = Run {
            id: 0,
            program: Program::Argv(&argv),
            cwd: &env::current_dir().cannot("find the current folder")?,
            env: &env,
            timeout: self.timeout,
            evidence_dir: None,
        };
        let exit = warden.run(&run).cannot(format_args!("run {self}"))?;
        if let Some(cause) = &exit.log_error {
            bail!(GENERAL_FAILURE, "Output of {self} was lost: {cause}");
        }
        Ok(exit)
    }

    /// Runs the program, and hands over its output if that is small, and the file that holds it if not.
    fn wait<T>(
        &self,
        take: impl FnOnce(Option<Vec<u8>>, &Path) -> std::io::Result<T>,
    ) -> Result<(Ending, T)> {
        let mut shared = SHARED.lock();
        let (warden, folder) = match &mut *shared {
            Some(started) => started,
            empty => empty.insert(start_warden()?),
        };
        let exit = self.run_under(warden)?;
        let taken = take(exit.small_log, &folder.path().join(LOG_NAME));
        Ok((exit.ending, taken.cannot(format_args!("keep the output of {self}"))?))
    }

    pub fn output(&self) -> Result<Output> {
        let (ending, bytes) = self.wait(|small, file| small.map_or_else(|| fs::read(file), Ok))?;
        Ok(Output { ending, text: String::from_utf8_lossy(&bytes).into_owned() })
    }

    /// The output of a program that has to succeed. If it does not, the failure has the given code.
    pub fn succeed(&self, otherwise: Code) -> Result<String> {
        match self.output()? {
            output if output.is_success() => Ok(output.text),
            output => Err(otherwise.because(format!("{self} {output}"))),
        }
    }

    pub fn spawn(self) -> Result<Child> {
        let (mut warden, folder) = start_warden()?;
        let (canceller, (sender, exits)) = (warden.canceller(), mpsc::channel());
        let thread = Some(thread::spawn(move || drop(sender.send(self.run_under(&mut warden)))));
        Ok(Child { canceller, exits, thread, log: None, read: 0, partial: Vec::new(), ending: None, folder })
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", self.argv.join(OsStr::new(" ")).display())
    }
}

impl Output {
    pub fn is_success(&self) -> bool {
        self.ending == Ending::Exited(0)
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", format!("{}\n{}", describe(&self.ending), self.text).trim_end())
    }
}

/// Reads well after a program's name.
pub fn describe(ending: &Ending) -> String {
    match ending {
        Ending::Exited(code) => format!("exited with {code}"),
        Ending::Signalled(signal) => format!("was ended by signal {signal}"),
        Ending::TimedOut => "timed out".into(),
        Ending::Cancelled => "was stopped".into(),
        Ending::NotStarted(cause) => format!("did not start: {cause}"),
    }
}

/// The code that a shell would report.
pub fn exit_code(ending: &Ending) -> Option<i32> {
    match ending {
        Ending::Exited(code) => Some(*code),
        Ending::Signalled(signal) => Some(128 + signal),
        _ => None,
    }
}

/// Makes a program's exit code this one's.
pub fn pass_on(ending: &Ending) -> Result {
    match (exit_code(ending), ending) {
        (Some(0), _) => Ok(()),
        (Some(code), _) => Err(Code(code).because("")),
        (None, Ending::TimedOut) => bail!(TIMED_OUT, "The program timed out"),
        (None, _) => bail!(GENERAL_FAILURE, "The program {}", describe(ending)),
    }
}

/// A running program whose output is read line by line. Dropping it ends its whole process tree.
pub struct Child {
    canceller: Canceller,
    exits: Receiver<Result<Exit>>,
    thread: Option<thread::JoinHandle<()>>,
    log: Option<File>,
    read: usize,
    /// A line whose end has yet to come.
    partial: Vec<u8>,
    ending: Option<Ending>,
    folder: TempDir,
}

impl Child {
    /// Hands over new lines, or waits up to `patience` if there are none. An ending comes after the last line.
    pub fn poll(&mut self, patience: Duration, each: &mut dyn FnMut(&str)) -> Result<Option<Ending>> {
        if self.ending.is_some() {
            return Ok(self.ending.clone());
        }
        let patience = if self.read_lines(each)? { Duration::ZERO } else { patience };
        log::flush();
        let exit = match self.exits.recv_timeout(patience) {
            Err(RecvTimeoutError::Timeout) => return Ok(None),
            received => received.cannot("follow a process")??,
        };
        match exit.small_log {
            Some(whole) => self.split(whole.get(self.read..).unwrap_or_default(), each),
            None => while self.read_lines(each)? {},
        }
        if !self.partial.is_empty() {
            self.split(b"\n", each);
        }
        self.ending = Some(exit.ending);
        Ok(self.ending.clone())
    }

    pub fn finish(&mut self, each: &mut dyn FnMut(&str)) -> Result<Ending> {
        loop {
            if let Some(ending) = self.poll(TICK, each)? {
                return Ok(ending);
            }
        }
    }

    pub fn stop(&mut self, each: &mut dyn FnMut(&str)) -> Result<Ending> {
        self.canceller.cancel(0);
        self.finish(each)
    }

    fn read_lines(&mut self, each: &mut dyn FnMut(&str)) -> Result<bool> {
        if self.log.is_none() {
            self.log = File::open(self.folder.path().join(LOG_NAME)).ok();
        }
        let mut bytes = Vec::new();
        if let Some(log) = &self.log {
            log.take(READ_BYTES).read_to_end(&mut bytes).cannot("read a process's output")?;
        }
        self.read += bytes.len();
        self.split(&bytes, each);
        Ok(!bytes.is_empty())
    }

    fn split(&mut self, bytes: &[u8], each: &mut dyn FnMut(&str)) {
        let mut start = 0;
        let overflow = (self.partial.len() > MAX_LINE_BYTES && !bytes.is_empty()).then_some(0);
        for end in overflow.into_iter().chain(memchr::memchr_iter(b'\n', bytes).map(|at| at + 1)) {
            self.partial.extend_from_slice(&bytes[start..end]);
            each(String::from_utf8_lossy(&self.partial).trim_end());
            self.partial.clear();
            start = end;
        }
        self.partial.extend_from_slice(&bytes[start..]);
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.canceller.cancel(0);
        self.thread.take().map(thread::JoinHandle::join);
    }
}

/// A loopback port that was free a moment ago, for a program that has to be told one.
pub fn free_port() -> Result<u16> {
    let address = std::net::TcpListener::bind("127.0.0.1:0").and_then(|listener| listener.local_addr());
    Ok(address.cannot("find a free port")?.port())
}

/// Starts a server, and waits until it takes connections on `port`.
pub fn start_server(call: Call, port: u16) -> Result<Child> {
    let (name, started) = (call.to_string(), std::time::Instant::now());
    let (mut child, mut said) = (call.timeout(NO_LIMIT).spawn()?, String::new());
    while std::net::TcpStream::connect(("127.0.0.1", port)).is_err() {
        if let Some(ending) = child.poll(TICK, &mut |line| said += &format!("\n{line}"))? {
            bail!(APP_LAUNCH_FAILURE, "{name} {} before it listened on port {port}{said}", describe(&ending));
        }
        if started.elapsed() > minutes(1) {
            bail!(APP_LAUNCH_FAILURE, "{name} did not listen on port {port} within a minute{said}");
        }
    }
    Ok(child)
}
