//! What a run amounts to: for `test` its results, for `run` its exit code, and otherwise why there are none.

use std::path::{Path, PathBuf};
use std::time::Duration;

use gyre_process::Ending;
use gyre_results::{Format, Report};

use super::app::{self, App};
use super::channel::{Channel, JARGON};
use super::crashes::Crashes;
use super::launch::{self, NO_WAIT, Seen};
use super::target::Form;
use super::{Job, TARGET, timestamp};
use crate::exit::{Code, Context, Failure, Result, bail};
use crate::options::COVERAGE;
use crate::{files, process, results};

const RESULT_DOCUMENT: &str = "test-results.xml";
/// The system writes a report some time after the crash.
const REPORT_PATIENCE: Duration = Duration::from_secs(5);

pub fn test(job: &mut Job, app: &App) -> Result {
    let stem = format!("test-{}-{}", job.args.required(TARGET), timestamp());
    let raw = job.file(&format!("{stem}.log"), "testlog");
    let mut channel = Channel::open(job, &raw)?;
    if channel.is_file() && (job.device.form == Form::Simulator || app.executable.is_none()) {
        app::clear_document(job, app, RESULT_DOCUMENT)?;
    }
    let crashes = Crashes::before_launch(job);
    let mut seen = launch::watch(job, app, Some(&mut channel))?;
    let fetched =
        if channel.is_file() { app::fetch_document(job, app, RESULT_DOCUMENT, &raw) } else { Ok(()) };
    if job.args.has(COVERAGE) {
        let to = job.file(results::COVERAGE_FILE_NAME, "coverage");
        app::fetch_document(job, app, results::COVERAGE_FILE_NAME, &to)
            .unwrap_or_else(|failure| warning!("No coverage: {}", failure.message));
    }
    let cleaned = clean(job, &raw, &stem)?;
    let checked = fetched.and_then(|()| results::check_file(&cleaned, Code::APP_CRASH));
    let failure = match (seen.timeout.take(), checked) {
        (None, Err(missing)) if missing.code != Code::TESTS_FAILED => {
            let report = crashes.collect(
                job,
                app,
                if seen.fault.is_some() { Duration::ZERO } else { REPORT_PATIENCE },
            );
            let failure = explain(seen, &channel, report);
            failure.code.because(format!("{}\n{}", failure.message, missing.message))
        }
        (timeout, checked) => {
            crashes.collect(job, app, Duration::ZERO);
            match timeout {
                Some(timeout) => timeout,
                None => return checked.and(results::check_count(seen.summary.unwrap_or(0))),
            }
        }
    };
    write_failure(job, &failure)?;
    Err(failure)
}

/// Why a run that ended in time has no whole results.
fn explain(seen: Seen, channel: &Channel, report: Option<PathBuf>) -> Failure {
    let ending = seen.ending.as_ref().map_or("was stopped".into(), process::describe);
    let has_finished = seen.summary.is_some() || seen.has_signalled_end;
    match (report, seen.fault) {
        (Some(report), _) => Code::APP_CRASH.because(format!("The app crashed: see {}", report.display())),
        (_, Some(fault)) => fault,
        _ if matches!(seen.ending, Some(Ending::NotStarted(_))) => {
            Code::APP_LAUNCH_FAILURE.because(format!("The app {ending}"))
        }
        _ if channel.is_file() && has_finished => Code::DEVICE_FILE_COPY_FAILURE
            .because("The app finished its tests, but its result file could not be had"),
        _ if !channel.has_connected && has_finished => {
            Code::TCP_CONNECTION_FAILED.because("The app finished its tests, but never connected")
        }
        _ if channel.has_connected && (has_finished || seen.ending.is_none()) => {
            Code::TCP_CONNECTION_FAILED.because("The connection dropped while the app was running")
        }
        _ => Code::APP_CRASH
            .because(format!("The app exited early, with no crash report: its launcher {ending}")),
    }
}

/// Copies the XML out of what the app sent, under the name for its format. Text stays where it is.
fn clean(job: &mut Job, raw: &Path, stem: &str) -> Result<PathBuf> {
    let bytes = std::fs::read(raw).cannot(format_args!("read {}", raw.display()))?;
    let text = String::from_utf8_lossy(&bytes);
    let roots = [
        ("<assemblies", "xunit"),
        ("<test-run", "vsts-nunit"),
        ("<test-results", "nunit"),
        ("<TestRun", "trx"),
        ("<testsuite", "junit"),
    ];
    let first = roots.into_iter().filter_map(|(root, prefix)| Some((text.find(root)?, root, prefix))).min();
    let Some((start, root, prefix)) = first else { return Ok(raw.into()) };
    let xml = &text[start..];
    let end = xml.rfind(&root.replace('<', "</")).and_then(|at| Some(at + xml[at..].find('>')? + 1));
    let xml = &xml[..end.unwrap_or(xml.len())];
    let path = job.file(&format!("{prefix}-{stem}.xml"), "xmllog");
    files::write(&path, xml).map(|()| path)
}

/// A result file that holds the failure, for systems that look at nothing else.
fn write_failure(job: &mut Job, failure: &Failure) -> Result {
    let kind = match failure.code {
        Code::TIMED_OUT => "timeout",
        Code::TCP_CONNECTION_FAILED => "tcp-connection",
        Code::APP_CRASH => "crash",
        _ => "launch",
    };
    let format = match job.args.text(JARGON) {
        None | Some("xUnit") => Format::Xunit,
        Some("Trx") => Format::Trx,
        Some(jargon) if jargon.ends_with('3') => Format::Nunit3,
        Some(_) => Format::Nunit2,
    };
    let report = Report { errors: vec![failure.message.clone()], ..Report::default() };
    let file = files::create(&job.file(&format!("vsts-nunit-{kind}-{}.xml", timestamp()), "xmllog"))?;
    gyre_results::write(format, &report, file).cannot("write the failure as a result")
}

pub fn run(job: &mut Job, app: &App) -> Result {
    let (crashes, expected) = (Crashes::before_launch(job), job.args.expected_code());
    let mut seen = launch::watch(job, app, None)?;
    let launcher_code = seen.ending.as_ref().map_or(Some(0), process::exit_code);
    // If the launcher is content, the words were the app's own.
    seen.fault.take_if(|_| launcher_code == Some(0));
    let is_own_code = job.device.form == Form::Catalyst || launcher_code == Some(expected);
    let code = seen.exit_code.or(launcher_code.filter(|_| is_own_code));
    job.record.app_exit_code = code;
    // A simulator's launcher exits with 0 after a crash, so only a code from the app itself rules one out.
    let is_settled =
        seen.exit_code.is_some() || seen.timeout.is_some() || seen.fault.is_some() || job.args.has(NO_WAIT);
    let is_clean_exit = job.device.form != Form::Simulator && launcher_code == Some(0);
    let report =
        crashes.collect(job, app, if is_settled || is_clean_exit { Duration::ZERO } else { REPORT_PATIENCE });
    seen.timeout.map_or(Ok(()), Err)?;
    if let Some(report) = report.filter(|_| seen.exit_code != Some(expected)) {
        bail!(APP_CRASH, "The app crashed: see {}", report.display());
    }
    if let Some(fault) = seen.fault.filter(|_| seen.exit_code.is_none()) {
        return Err(fault);
    }
    match (code, seen.ending) {
        (None, Some(ending)) if launcher_code != Some(0) => {
            bail!(APP_LAUNCH_FAILURE, "The launcher {}", process::describe(&ending))
        }
        _ if job.args.has(NO_WAIT) => Ok(()),
        (None, _) => {
            bail!(RETURN_CODE_NOT_SET, "The app's exit code was not found, and {expected} was expected")
        }
        (Some(code), _) if code != expected => {
            bail!(
                GENERAL_FAILURE,
                "Application has finished with exit code {code} but {expected} was expected"
            )
        }
        _ => results::excuse(results::check_count(seen.summary.unwrap_or(0)), expected),
    }
}
