//! Running an app's instrumentation, and judging what it reports.

use std::collections::HashMap;
use std::path::PathBuf;

use gyre_process::Ending;

use super::device::Device;
use crate::exit::{Code, Result, bail};
use crate::options::{Args, COVERAGE, Kind, Opt, opt};
use crate::record::Record;
use crate::results;

const CLASS: Opt =
    opt("instrumentation|i", Kind::Text, "The instrumentation class, if not the APK's default");
const ARG: Opt = opt("arg", Kind::Pair, "An argument for the instrumentation; may be repeated");
pub const DEVICE_FOLDER: Opt =
    opt("device-out-folder|dev-out", Kind::Text, "A folder to copy from the device");
pub const OPTIONS: &[Opt] = &[CLASS, ARG, DEVICE_FOLDER];

pub struct Instrumentation<'a> {
    args: &'a Args,
    package: &'a str,
    extras: Vec<(&'a str, &'a str)>,
}

impl<'a> Instrumentation<'a> {
    pub fn new(args: &'a Args, package: &'a str) -> Result<Self> {
        let mut extras = args.pairs(ARG)?;
        extras.extend(args.has(COVERAGE).then_some(("enable-coverage", "true")));
        Ok(Self { args, package, extras })
    }

    pub fn run(&self, device: &Device, record: &mut Record) -> Result {
        let (args, package) = (self.args, self.package);
        record.wants_summary = true;
        device.prepare_run(args)?;
        let class = args.text(CLASS).filter(|class| !class.is_empty());
        let component = class.map_or(package.to_owned(), |class| format!("{package}/{class}"));
        let extras = self.extras.iter().flat_map(|(key, value)| ["-e", key, value]);
        info!("Running {component}");
        let words = ["am", "instrument"].into_iter().chain(extras).chain(["-w", &component]);
        let output = device.shell(words).timeout(args.timeout()).output()?;
        debug!("The instrumentation {output}");
        let report = if output.is_success() { parse(&output.text) } else { HashMap::new() };
        record.app_exit_code = report.get("return-code").and_then(|code| code.trim().parse().ok());
        let summary = report.get("test-execution-summary").inspect(|summary| info!("{summary}"));
        let collected = self.collect(device, &report, record);
        device.save_logcat(args, &format!("{package}-{}", class.unwrap_or("default")), record)?;

        if output.ending == Ending::TimedOut {
            device.shell(["am", "force-stop", package]).output()?;
            bail!(TIMED_OUT, "The instrumentation did not end within {:?}", args.timeout());
        }
        if report.get("shortMsg").is_some_and(|message| message.contains("Process crashed")) {
            device.save_bug_report(args, package, record);
            bail!(APP_CRASH, "The app crashed: see its logcat and bug report");
        }
        let checks: Vec<Result> =
            collected?.iter().map(|file| results::check_file(file, Code::DEVICE_FILE_COPY_FAILURE)).collect();
        let expected = args.expected_code();
        match record.app_exit_code {
            None => bail!(RETURN_CODE_NOT_SET, "The instrumentation reported no return-code. It {output}"),
            Some(code) if code != expected => bail!(TESTS_FAILED, "The app returned {code}, not {expected}"),
            Some(_) => {}
        }
        let in_summary = summary.and_then(|summary| results::failures_in_summary(summary)).unwrap_or(0);
        let mut checks = checks.into_iter().chain([results::check_count(in_summary)]);
        checks.try_for_each(|check| results::excuse(check, expected))
    }

    /// Pulls all that can be pulled. Returns the result files, or the first failure that matters.
    fn collect(
        &self,
        device: &Device,
        report: &HashMap<&str, String>,
        record: &mut Record,
    ) -> Result<Vec<PathBuf>> {
        let reported = |key| report.get(key).map(|path| path.trim());
        let wanted = [
            (self.args.text(DEVICE_FOLDER), "device-output"),
            (reported("coverage-results-path"), "coverage"),
            (reported("nunit2-results-path"), "test-results"),
            (reported("test-results-path"), "test-results"),
        ];
        let (mut result_files, mut failures) = (Vec::new(), Vec::new());
        for (remote, kind) in wanted {
            let Some(remote) = remote.filter(|remote| !remote.is_empty()) else { continue };
            match self.pull(device, remote) {
                Err(failure) if kind == "coverage" => warning!("No coverage: {}", failure.message),
                Err(failure) => failures.push(failure),
                Ok(pulled) => {
                    record.files.extend(pulled.iter().map(|file| (file.clone(), kind)));
                    if kind == "test-results" {
                        match results::among(pulled) {
                            found if found.is_empty() => failures.push(
                                Code::DEVICE_FILE_COPY_FAILURE.because(format!("{remote} holds no results")),
                            ),
                            found => result_files.extend(found),
                        }
                    }
                }
            }
        }
        failures.pop().map_or(Ok(result_files), Err)
    }

    /// From API 30, adb may not read an app's folders, but the app's user can copy a file out of them.
    fn pull(&self, device: &Device, remote: &str) -> Result<Vec<PathBuf>> {
        let output = self.args.output();
        device.pull(remote, &output).or_else(|denied| {
            let copy = format!("/data/local/tmp/{}", remote.rsplit('/').next().unwrap_or_default());
            if device.api < 30 || copy.ends_with(['/', '.']) || copy == remote {
                return Err(denied);
            }
            device.shell(["rm", "-f", &copy]).output()?;
            device.shell(["touch", &copy]).output()?;
            let copied = device.shell(["run-as", self.package, "cp", remote, &copy]).output()?;
            let pulled = if copied.is_success() { device.pull(&copy, &output) } else { Err(denied) };
            device.shell(["rm", "-f", &copy]).output()?;
            pulled
        })
    }
}

/// The `INSTRUMENTATION_RESULT` values. Only the summary is prose that may run on over several lines.
fn parse(text: &str) -> HashMap<&str, String> {
    let (mut report, mut open) = (HashMap::new(), None);
    for line in text.lines() {
        let entry = line.strip_prefix("INSTRUMENTATION_RESULT:").and_then(|entry| entry.split_once('='));
        if let Some((key, value)) = entry {
            report.insert(key.trim(), value.to_owned());
            open = Some(key.trim()).filter(|key| *key == "test-execution-summary");
        } else if line.starts_with("INSTRUMENTATION_") {
            open = None;
        } else if let Some(value) = open.and_then(|key| report.get_mut(key)) {
            value.extend(["\n", line]);
        }
    }
    report
}
