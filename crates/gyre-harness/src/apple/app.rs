//! An app bundle: reading, installing and uninstalling it, and fetching files from its data container.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use gyre_process::Ending;

use super::target::{Form, WATCHOS};
use super::tools::known_fault;
use super::{Job, RESET, simulators};
use crate::exit::{Code, Context, Result, bail};
use crate::files;
use crate::options::minutes;
use crate::process::Call;

/// What `simctl` exits with when the simulator is in no state to do anything.
const BAD_STATE: Ending = Ending::Exited(165);

pub struct App {
    pub id: String,
    pub name: String,
    /// Unknown for an app that is already on hardware.
    pub executable: Option<String>,
    pub path: PathBuf,
}

impl App {
    pub fn read(path: &Path, form: Form) -> Result<Self> {
        let file = path.join(if form == Form::Catalyst { "Contents/Info.plist" } else { "Info.plist" });
        let refuse =
            |cause: &str| Code::PACKAGE_NOT_FOUND.because(format!("Cannot read {}: {cause}", file.display()));
        let list = plist::Value::from_file(&file).map_err(|cause| refuse(&cause.to_string()))?;
        let field = |key| Some(list.as_dictionary()?.get(key)?.as_string()?.to_owned());
        let id = field("CFBundleIdentifier").ok_or_else(|| refuse("it has no CFBundleIdentifier"))?;
        let name = field("CFBundleName").unwrap_or_else(|| id.clone());
        Ok(Self { id, name, executable: field("CFBundleExecutable"), path: path.into() })
    }

    pub fn installed(job: &Job, id: &str) -> Result<Self> {
        if job.device.form == Form::Device {
            return Ok(Self { id: id.into(), name: id.into(), executable: None, path: PathBuf::new() });
        }
        Self::read(&container(job, id, "app")?, Form::Simulator)
    }

    /// The name that the system's logs know it by.
    pub fn process_name(&self) -> &str {
        self.executable.as_deref().unwrap_or(&self.id)
    }
}

fn container(job: &Job, id: &str, kind: &str) -> Result<PathBuf> {
    let printed = job.simctl("get_app_container").args([id, kind]).succeed(Code::PACKAGE_NOT_FOUND)?;
    Ok(printed.lines().last().unwrap_or_default().into())
}

/// `limit` counts from the start of the command.
pub fn install(job: &Job, app: &App, limit: Duration, when_late: Code) -> Result {
    let (device, left) = (&job.device, || limit.saturating_sub(job.started.elapsed()));
    let call = match device.form {
        Form::Catalyst => return Ok(()),
        Form::Simulator => {
            (job.tools.mlaunch([&format!("--device=:v2:udid={}", device.udid), "--installsim"]))
                .unwrap_or_else(|| job.simctl("install"))
        }
        Form::Device => {
            let watch = (device.os == WATCHOS).then_some("--device=ios,watchos");
            (job.tools.mlaunch(watch.into_iter().chain(["--devname", &device.udid, "--installdev"])))
                .unwrap_or_else(|| job.devicectl("install app"))
        }
    };
    let is_reset = device.form == Form::Simulator && job.args.has(RESET);
    if is_reset {
        simulators::erase(job)?;
    }
    simulators::boot(job, left(), when_late)?;
    match uninstall(job, &app.id) {
        Err(failure) if failure.code == Code::SIMULATOR_FAILURE => return Err(failure),
        _ => info!("Installing {}", app.path.display()),
    }
    let output = call.arg(&app.path).timeout(left()).output()?;
    if !output.is_success() {
        let known = known_fault(&output.text).filter(|code| *code != Code::APP_LAUNCH_FAILURE);
        let late = (output.ending == Ending::TimedOut).then_some(when_late);
        let code = late.or(known).unwrap_or(Code::PACKAGE_INSTALLATION_FAILURE);
        return Err(code.because(format!("Installing {} {output}", app.name)));
    }
    if is_reset {
        // Nobody is there to answer a prompt.
        job.simctl("privacy").args(["grant", "all", &app.id]).output()?;
    }
    Ok(())
}

pub fn uninstall(job: &Job, id: &str) -> Result {
    let call = match job.device.form {
        Form::Catalyst => return Ok(()),
        Form::Simulator => job.simctl("uninstall"),
        Form::Device => (job.tools.mlaunch(["--devname", &job.device.udid, "--uninstalldevbundleid"]))
            .unwrap_or_else(|| job.devicectl("uninstall app")),
    };
    match call.arg(id).timeout(minutes(3)).output()? {
        output if output.is_success() => Ok(()),
        output if output.ending == BAD_STATE => {
            bail!(SIMULATOR_FAILURE, "The simulator is in a bad state: it {output}")
        }
        output => bail!(GENERAL_FAILURE, "Uninstalling {id} {output}"),
    }
}

/// Where the TestRunner keeps a file within the app's data container.
fn document(job: &Job, name: &str) -> String {
    format!("{}Documents/{name}", if job.device.os == super::target::IOS { "" } else { "Library/Caches/" })
}

fn copy(job: &Job, app: &App, direction: &str) -> Call {
    let domain = ["--user", "mobile", "--domain-type", "appDataContainer", "--domain-identifier", &app.id];
    job.devicectl(&format!("copy {direction}")).args(domain)
}

pub fn fetch_document(job: &Job, app: &App, name: &str, to: &Path) -> Result {
    let from = document(job, name);
    if job.device.form == Form::Device {
        let call = copy(job, app, "from").args(["--source", &from, "--destination"]).arg(to);
        return call.succeed(Code::DEVICE_FILE_COPY_FAILURE).map(drop);
    }
    let from = container(job, &app.id, "data")?.join(from);
    fs::copy(&from, to).map(drop).cannot(format_args!("copy {}", from.display()))
}

/// Makes sure that an earlier run's file cannot pass for this one's. devicectl cannot delete, so it empties.
pub fn clear_document(job: &Job, app: &App, name: &str) -> Result {
    if job.device.form != Form::Device {
        return files::remove_stale(&container(job, &app.id, "data")?.join(document(job, name)));
    }
    let scratch = files::scratch()?;
    let empty = scratch.path().join(name);
    files::write(&empty, "")?;
    let call = copy(job, app, "to").arg("--source").arg(empty).args(["--destination", &document(job, name)]);
    call.succeed(Code::DEVICE_FAILURE).map(drop)
}
