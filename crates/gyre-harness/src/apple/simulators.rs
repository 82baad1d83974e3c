//! Finding, making, booting and erasing simulators.

use std::path::Path;
use std::time::Duration;

use gyre_process::Ending;
use serde_json::Value;

use super::Job;
use super::target::{Device, Form, Os, Target, numbers};
use super::tools::{Tools, elements, text};
use crate::exit::{Code, Result, bail};

pub const RUNTIME_PREFIX: &str = "com.apple.CoreSimulator.SimRuntime.";
const TYPE_PREFIX: &str = "com.apple.CoreSimulator.SimDeviceType.";

fn os_and_version(runtime: &str) -> Option<(&'static Os, String)> {
    let (os, version) = runtime.strip_prefix(RUNTIME_PREFIX)?.split_once('-')?;
    Some((Os::named(os)?, version.replace('-', ".")))
}

pub fn list(tools: &Tools) -> Result<Vec<Device>> {
    Ok(devices_in(&tools.simctl_json(&["list", "--json"])?))
}

fn devices_in(listing: &Value) -> Vec<Device> {
    let mut devices = Vec::new();
    for (runtime, entries) in listing["devices"].as_object().into_iter().flatten() {
        let Some((os, version)) = os_and_version(runtime) else { continue };
        devices.extend(elements(entries).filter(|entry| entry["isAvailable"] != false).map(|entry| Device {
            is_ready: text(&entry["state"]).starts_with("Boot"),
            model: text(&entry["deviceTypeIdentifier"]).into(),
            system_log: entry["logPath"].as_str().map(|folder| Path::new(folder).join("system.log")),
            ..Device::new(Form::Simulator, os, text(&entry["udid"]), text(&entry["name"]), &version)
        }));
    }
    devices
}

pub fn find_or_create(tools: &Tools, target: &Target) -> Result<Vec<Device>> {
    let listing = tools.simctl_json(&["list", "--json"])?;
    let available = || elements(&listing["runtimes"]).filter(|runtime| runtime["isAvailable"] != false);
    let fitting = available().filter_map(|runtime| {
        let (os, version) = os_and_version(text(&runtime["identifier"]))?;
        let fits =
            |wanted: &str| numbers(&version).starts_with(&numbers(wanted)) || runtime["version"] == wanted;
        (os == target.os && target.version.is_none_or(fits)).then_some((runtime, version))
    });
    let Some((runtime, version)) = fitting.max_by_key(|(_, version)| numbers(version)) else {
        bail!(
            DEVICE_NOT_FOUND,
            "No simulator runtime is {} {}: see `xharness apple simulators install`. Installed: {}",
            target.os.name,
            target.version.unwrap_or("of any version"),
            available().map(|runtime| text(&runtime["name"])).collect::<Vec<_>>().join(", ")
        );
    };
    // New runtimes drop old models, so the usual one gives way to the first that the runtime supports.
    let usual = format!("{TYPE_PREFIX}{}", target.os.simulator_type);
    let supported: Vec<&str> =
        elements(&runtime["supportedDeviceTypes"]).map(|kind| text(&kind["identifier"])).collect();
    let model = supported.first().copied().filter(|_| !supported.contains(&&*usual)).unwrap_or(&usual);
    let mut devices = devices_in(&listing);
    devices.retain(|device| device.os == target.os && device.version == version && device.model == model);
    devices.sort_by_key(|device| !device.is_ready);
    if devices.is_empty() {
        let kind = elements(&listing["devicetypes"]).find(|kind| kind["identifier"] == model);
        let kind = kind.map_or(model, |kind| text(&kind["name"]));
        let name = format!("{kind} ({}) - created by XHarness", text(&runtime["name"]));
        let create = tools.xcrun(["simctl", "create", &name, model, text(&runtime["identifier"])]);
        let printed = create.succeed(Code::DEVICE_NOT_FOUND)?;
        devices = list(tools)?;
        devices.retain(|device| printed.lines().any(|line| line.trim() == device.udid));
        if devices.is_empty() {
            bail!(DEVICE_NOT_FOUND, "The simulator {name} was made, but simctl does not list it");
        }
    }
    Ok(devices)
}

/// Boots a simulator if need be, and returns as soon as it is up. Hardware is left alone.
pub fn boot(job: &Job, limit: Duration, when_late: Code) -> Result {
    if job.device.form != Form::Simulator {
        return Ok(());
    }
    let output = job.simctl("bootstatus").arg("-b").timeout(limit).output()?;
    let code = if output.ending == Ending::TimedOut { when_late } else { Code::SIMULATOR_FAILURE };
    if output.is_success() { Ok(()) } else { Err(code.because(format!("Booting the simulator {output}"))) }
}

pub fn erase(job: &Job) -> Result {
    info!("Erasing {}", job.device.name);
    // This fails if the simulator is not running.
    job.simctl("shutdown").output()?;
    job.simctl("erase").timeout(job.time_left()).succeed(Code::SIMULATOR_FAILURE).map(drop)
}
