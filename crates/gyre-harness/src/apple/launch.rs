//! Launching an app and watching it: its output, the system's log and its result channel.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, BufWriter, Seek, SeekFrom, Write};
use std::time::{Duration, Instant, SystemTime};

use gyre_process::Ending;

use super::app::App;
use super::channel::Channel;
use super::target::{Form, WATCHOS};
use super::tools::known_fault;
use super::{Job, timestamp};
use crate::exit::{Code, Context, Failure, Result, bail};
use crate::log::{self, Level};
use crate::options::{Args, Kind, LAUNCH_TIMEOUT, Opt, minutes, opt};
use crate::process::{self, Call, Child, TICK};
use crate::{files, results};

pub const VARIABLE: Opt = opt("set-env", Kind::Pair, "A variable for the app; may be repeated");
const SIGNAL_END: Opt = opt("signal-app-end", Kind::Switch, "End the run when the app prints $RUN_END_TAG");
const DEBUGGER: Opt = opt("enable-lldb", Kind::Switch, "Have the app wait for a debugger");
pub const NO_WAIT: Opt = opt("no-wait|nowait", Kind::Switch, "Start the app and leave it running");
pub const OPTIONS: &[Opt] = &[VARIABLE, SIGNAL_END, DEBUGGER];

/// How long an app may run on after its connection has closed, or its results after it has ended.
const END_GRACE: Duration = Duration::from_secs(3);
/// How late the system's log may be with an exit code.
const LOG_GRACE: Duration = Duration::from_secs(1);

pub fn check(args: &Args) -> Result {
    if args.has(NO_WAIT) && args.has(SIGNAL_END) {
        bail!(INVALID_ARGUMENTS, "--no-wait and --signal-app-end cannot be used together");
    }
    args.pairs(VARIABLE).map(drop)
}

fn command(job: &Job, app: &App, variables: &[(String, String)]) -> Call {
    let (args, udid, waits) = (job.args, &job.device.udid, !job.args.has(NO_WAIT));
    let with_variables = |call, prefix: &str| {
        variables.iter().fold(call, |call: Call, (name, value)| call.env(format!("{prefix}{name}"), value))
    };
    let settings = variables.iter().map(|(name, value)| format!("-setenv={name}={value}"));
    let mlaunch = job.tools.mlaunch(settings.chain(args.rest.iter().map(|word| format!("-argument={word}"))));
    // mlaunch can only be told of a debugger by a file in the home folder, which all runs share.
    match (job.device.form, mlaunch.filter(|_| !args.has(DEBUGGER))) {
        (Form::Catalyst, _) if waits => {
            let program = app.path.join("Contents/MacOS").join(app.process_name());
            with_variables(Call::new(program), "").args(&args.rest)
        }
        (Form::Catalyst, _) => {
            with_variables(Call::new("open").arg("-n").arg(&app.path).arg("--args"), "").args(&args.rest)
        }
        (Form::Simulator, Some(call)) if waits => {
            call.args([format!("--device=:v2:udid={udid}"), format!("--launchsimbundleid={}", app.id)])
        }
        (Form::Simulator, _) => {
            let call = job.tools.xcrun(["simctl", "launch", "--terminate-running-process"]);
            let call = call
                .args(waits.then_some("--console"))
                .args(args.has(DEBUGGER).then_some("--wait-for-debugger"));
            with_variables(call, "SIMCTL_CHILD_").args([udid, &app.id]).args(&args.rest)
        }
        (Form::Device, Some(call)) => {
            let wait = if job.device.os == WATCHOS { "--attach-native-debugger" } else { "--wait-for-exit" };
            call.args(["--disable-memory-limits", "--devname", udid, "--launchdevbundleid", &app.id])
                .args(waits.then_some(wait))
        }
        (Form::Device, None) => {
            let call = job.devicectl("process launch").arg("--terminate-existing");
            let call =
                call.args(waits.then_some("--console")).args(args.has(DEBUGGER).then_some("--start-stopped"));
            with_variables(call, "DEVICECTL_CHILD_").args(["--", &app.id]).args(&args.rest)
        }
    }
}

/// What was seen of a run.
#[derive(Default)]
pub struct Seen {
    /// How the launcher ended, unless it was stopped or ran out of time.
    pub ending: Option<Ending>,
    /// The time limit that ran out.
    pub timeout: Option<Failure>,
    pub fault: Option<Failure>,
    pub exit_code: Option<i32>,
    pub has_signalled_end: bool,
    /// The number of failures in the TestRunner's closing line.
    pub summary: Option<u64>,
}

impl Seen {
    fn read_exit_code(&mut self, app: &App, line: &str, is_own_output: bool) {
        let after = |sign: &str| {
            let rest = line.split_once(sign)?.1.trim_start_matches([' ', ':', '\'']);
            rest.split(|c: char| c != '-' && !c.is_ascii_digit()).next()?.parse::<i32>().ok()
        };
        let is_about_app =
            is_own_output || [app.process_name(), &app.id].iter().any(|name| line.contains(name));
        let system_signs = [
            "Service exited with abnormal code",
            "terminated (with exit code",
            "terminated with the exit code",
        ];
        if is_about_app {
            let from_system = || system_signs.into_iter().find_map(after);
            self.exit_code = after("DOTNET.APP_EXIT_CODE").or(self.exit_code).or_else(from_system);
        }
    }
}

struct Log {
    file: BufWriter<File>,
    written: std::io::Result<()>,
}

impl Log {
    fn create(job: &mut Job, name: &str, kind: &'static str) -> Result<Self> {
        Ok(Self { file: BufWriter::new(files::create(&job.file(name, kind))?), written: Ok(()) })
    }

    fn add(&mut self, line: &str) {
        if self.written.is_ok() {
            self.written = writeln!(self.file, "{line}");
        }
    }

    fn close(mut self) -> Result {
        self.written.and_then(|()| self.file.flush()).cannot("write a log")
    }
}

fn stream_system_log(job: &Job, app: &App) -> Result<Option<Child>> {
    let log = match job.device.form {
        Form::Device => return Ok(None),
        Form::Simulator => job.simctl("spawn").arg("log"),
        Form::Catalyst => Call::new("log"),
    };
    let predicate = format!("senderImagePath contains {:?}", app.process_name());
    let words = ["stream", "--level=debug", "--color=none", "--style=compact", "--predicate", &predicate];
    log.args(words).timeout(process::NO_LIMIT).spawn().map(Some)
}

/// Runs the app to its end. With a channel, it is a TestRunner.
pub fn watch(job: &mut Job, app: &App, mut channel: Option<&mut Channel>) -> Result<Seen> {
    let (args, launched) = (job.args, SystemTime::now());
    let mut variables: Vec<_> =
        args.pairs(VARIABLE)?.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    let tag = args.has(SIGNAL_END).then(|| uuid::Uuid::new_v4().to_string());
    variables.extend(
        tag.iter().flat_map(|tag| ["RUN_END_TAG", "APP_END_TAG"].map(|name| (name.into(), tag.clone()))),
    );
    variables.extend(channel.iter().flat_map(|channel| channel.variables.clone()));
    let mut app_log = Log::create(job, &format!("{}.log", app.id), "applicationlog")?;
    let mut system_log = Log::create(job, &format!("{}.system.log", app.process_name()), "systemlog")?;
    let old_length =
        job.device.system_log.as_ref().and_then(|path| fs::metadata(path).ok()).map_or(0, |old| old.len());
    let mut stream = stream_system_log(job, app)?;

    info!("Launching {}", app.name);
    let mut launcher = command(job, app, &variables).timeout(process::NO_LIMIT).spawn()?;
    let (mut seen, mut ended) = (Seen::default(), None);
    let mut read = |seen: &mut Seen, line: &str, is_own: bool| {
        if is_own {
            app_log.add(line);
            log::buffered(Level::Debug, line);
            seen.fault = seen.fault.take().or_else(|| Some(known_fault(line)?.because(line)));
        } else {
            system_log.add(line);
        }
        // mlaunch repeats its own arguments.
        seen.has_signalled_end |=
            tag.as_ref().is_some_and(|tag| line.contains(tag) && !line.contains("END_TAG"));
        seen.summary = seen.summary.max(results::failures_in_summary(line));
        seen.read_exit_code(app, line, is_own);
    };
    let launch_limit = args.duration(LAUNCH_TIMEOUT, minutes(5));
    loop {
        match ended {
            Some(_) => std::thread::sleep(TICK),
            None => seen.ending = launcher.poll(TICK, &mut |line| read(&mut seen, line, true))?,
        }
        if let Some(stream) = &mut stream {
            stream.poll(Duration::ZERO, &mut |line| read(&mut seen, line, false))?;
        }
        channel.as_mut().map_or(Ok(()), |channel| channel.pump())?;
        ended = ended.or((seen.ending.is_some() || seen.has_signalled_end).then(Instant::now));
        let socket = channel.as_deref().filter(|channel| !channel.is_file());
        let is_unheard = socket.is_some_and(|socket| !socket.has_connected);
        if let Some(since) = ended.map(|at| at.elapsed()) {
            let awaits_results =
                socket.is_some_and(|socket| socket.is_receiving() || socket.closed.is_none());
            let awaits_code =
                channel.is_none() && seen.exit_code.is_none() && job.device.form == Form::Simulator;
            let grace = if socket.is_some_and(Channel::is_receiving) { END_GRACE } else { LOG_GRACE };
            if !(awaits_results || awaits_code) || since > grace {
                break;
            }
        } else if socket.and_then(|socket| socket.closed).is_some_and(|at| at.elapsed() > END_GRACE) {
            break;
        } else if is_unheard && job.started.elapsed() > launch_limit.min(args.timeout()) {
            seen.timeout =
                Some(Code::APP_LAUNCH_TIMEOUT.because("The app never connected within the time limit"));
            break;
        } else if job.time_left().is_zero() {
            seen.timeout =
                Some(Code::TIMED_OUT.because(format!("The app did not end within {:?}", args.timeout())));
            break;
        }
    }
    launcher.stop(&mut |line| read(&mut seen, line, true))?;
    if let Some(stream) = &mut stream {
        stream.stop(&mut |line| read(&mut seen, line, false))?;
    }
    if job.device.form == Form::Simulator && seen.ending.is_none() {
        job.simctl("terminate").arg(&app.id).output()?;
    }
    if let Some(mut file) = job.device.system_log.as_ref().and_then(|path| File::open(path).ok()) {
        file.seek(SeekFrom::Start(old_length)).cannot("read the simulator's log")?;
        for line in BufReader::new(file).split(b'\n').map_while(|line| line.ok()) {
            read(&mut seen, &String::from_utf8_lossy(&line), false);
        }
    }
    if job.device.form == Form::Device && !args.has(NO_WAIT) {
        collect_device_log(job, launched, &mut |line| read(&mut seen, line, false))
            .unwrap_or_else(|failure| debug!("No log from the device: {}", failure.message));
    }
    app_log.close().and(system_log.close()).map(|()| seen)
}

/// Only root may fetch a device's log.
fn collect_device_log(job: &Job, since: SystemTime, each: &mut dyn FnMut(&str)) -> Result {
    let start = jiff::ZonedDateTime::try_from(since).cannot("tell the time")?.strftime("%F %T").to_string();
    let scratch = files::scratch()?;
    let archive = scratch.path().join(format!("{}.logarchive", timestamp()));
    let words = ["-n", "log", "collect", "--device-udid", &job.device.udid, "--start", &start, "--output"];
    Call::new("sudo").args(words).arg(&archive).timeout(minutes(2)).succeed(Code::DEVICE_FAILURE)?;
    Call::new("log").arg("show").arg(archive).timeout(minutes(2)).spawn()?.finish(each).map(drop)
}
