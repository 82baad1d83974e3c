//! Crash reports. One counts only if it is the app's, and was not there before the launch.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use serde_json::Value;

use super::Job;
use super::app::App;
use super::target::Form;
use super::tools::{devicectl_json, elements, text, written_by};
use crate::exit::{Code, Context, Result};
use crate::files;
use crate::options::minutes;
use crate::process::Call;

const POLL: Duration = Duration::from_millis(250);
const DOMAIN: [&str; 2] = ["--domain-type", "systemCrashLogs"];

/// The reports that have been accounted for.
pub struct Crashes(Option<BTreeSet<String>>);

impl Crashes {
    /// If the old reports cannot be listed, none is ever taken for new.
    pub fn before_launch(job: &Job) -> Self {
        Self(list(job).inspect_err(|failure| warning!("No crash reports: {}", failure.message)).ok())
    }

    /// Saves the app's new reports, waiting up to `patience` for the first. Returns one of them.
    pub fn collect(self, job: &mut Job, app: &App, patience: Duration) -> Option<PathBuf> {
        let (mut known, started) = (self.0?, Instant::now());
        loop {
            let mut found = None;
            for name in list(job).ok()?.into_iter().filter(|name| known.insert(name.clone())) {
                let saved = save(job, app, &name).inspect_err(|failure| warning!("{}", failure.message));
                found = saved.ok().flatten().or(found);
            }
            if found.is_some() || started.elapsed() >= patience {
                return found;
            }
            thread::sleep(POLL);
        }
    }
}

fn list(job: &Job) -> Result<BTreeSet<String>> {
    if job.device.form != Form::Device {
        let folder = env::home_dir().unwrap_or_default().join("Library/Logs/DiagnosticReports");
        let reports = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        // A report is written under a hidden name, and then renamed.
        let reports = reports.filter(|path| path.is_file()).map(|path| path.display().to_string());
        return Ok(reports.filter(|path| !path.contains("DiagnosticReports/.")).collect());
    }
    if let Some(call) = job.tools.mlaunch(["--devname", &job.device.udid]) {
        let names = written_by(|file| call.arg(format!("--list-crash-reports={file}")))?;
        return Ok(names.lines().map(str::to_owned).collect());
    }
    let listed = devicectl_json(job.devicectl("info files").args(DOMAIN))?;
    Ok(elements(&listed["files"]).map(|file| text(&file["name"]).to_owned()).collect())
}

fn save(job: &mut Job, app: &App, name: &str) -> Result<Option<PathBuf>> {
    let scratch = files::scratch()?;
    let mut report = PathBuf::from(name);
    if job.device.form == Form::Device {
        report = scratch.path().join("report");
        let to = report.display();
        let words = [format!("--download-crash-report={name}"), format!("--download-crash-report-to={to}")];
        let call = match job.tools.mlaunch(words) {
            Some(call) => call.args(["--devname", &job.device.udid]),
            None => {
                job.devicectl("copy from").args(DOMAIN).args(["--source", name, "--destination"]).arg(&report)
            }
        };
        call.succeed(Code::DEVICE_FILE_COPY_FAILURE)?;
    }
    let content = files::read_text(&report)?;
    if !is_about(app, &content) || is_from_another_simulator(job, &content) {
        return Ok(None);
    }
    let saved = job.file(name.rsplit('/').next().unwrap_or(name), "crashreport");
    files::write(&saved, content)?;
    symbolicate(job, app, &saved).unwrap_or_else(|failure| warning!("No symbols: {}", failure.message));
    Ok(Some(saved))
}

/// An `.ips` report begins with a line of JSON, and an older one with fields such as `Identifier:`.
fn is_about(app: &App, report: &str) -> bool {
    match serde_json::from_str::<Value>(report.lines().next().unwrap_or_default()) {
        Ok(header) if header["bundleID"].is_string() => header["bundleID"] == *app.id,
        Ok(header) => header["app_name"] == app.process_name(),
        Err(_) => {
            report.lines().filter_map(|line| line.strip_prefix("Identifier:")).any(|id| id.trim() == app.id)
        }
    }
}

/// All simulators report into one folder, and name themselves in the process's coalition.
fn is_from_another_simulator(job: &Job, report: &str) -> bool {
    report.split_once("CoreSimulator.SimDevice.").is_some_and(|(_, rest)| !rest.starts_with(&job.device.udid))
}

/// Xcode's script for JSON reports, or its older one for text.
fn symbolicate(job: &mut Job, app: &App, report: &Path) -> Result {
    let developer = job.tools.developer_folder()?;
    let tool = |framework: &str, name: &str| {
        let path =
            developer.join(format!("../SharedFrameworks/{framework}.framework/Versions/A/Resources/{name}"));
        path.exists().then_some(path)
    };
    let symbols = Some(app.path.with_extension("app.dSYM")).filter(|path| path.is_dir());
    let for_json = tool("CoreSymbolicationDT", "CrashSymbolicator.py")
        .filter(|_| report.extension() == Some("ips".as_ref()));
    let call = match for_json {
        Some(script) => job.tools.xcrun(["python3"]).arg(script),
        None => {
            let script =
                tool("DVTFoundation", "symbolicatecrash").or(tool("DTDeviceKitBase", "symbolicatecrash"));
            Call::new(script.ok_or("Xcode has none").cannot("find symbolicatecrash")?)
        }
    };
    let call = call.args(symbols.iter().flat_map(|path| [Path::new("-d"), path])).arg(report);
    let named = call.env("DEVELOPER_DIR", &developer).timeout(minutes(1)).succeed(Code::GENERAL_FAILURE)?;
    let stem = report.file_stem().unwrap_or_default().display();
    files::write(&job.file(&format!("{stem}.symbolicated.log"), "crashreport"), named)
}
