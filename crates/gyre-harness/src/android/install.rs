//! Putting an app on a device, with the known cures for a failure, and taking it off.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;

use gyre_process::Ending;

use super::device::Device;
use crate::exit::{Code, Result, bail};
use crate::options::minutes;
use crate::process::{Call, Output};

/// What adb exits with when the package manager's pipe breaks.
const BROKEN_PIPE: Ending = Ending::Exited(224);

/// The ABIs that an APK has native code for.
pub fn abis(apk: &Path) -> Result<Vec<String>> {
    let archive = File::open(apk).map_err(Into::into).and_then(zip::ZipArchive::new);
    let archive = archive.map_err(|cause| {
        Code::INVALID_ARGUMENTS.because(format!("{} is not an APK: {cause}", apk.display()))
    })?;
    let abi = |name: &str| Some(name.strip_prefix("lib/")?.split_once('/')?.0.to_owned());
    let abis: BTreeSet<String> = archive.file_names().flatten().filter_map(|name| abi(&name)).collect();
    Ok(abis.into_iter().collect())
}

pub fn apk(device: &Device, apk: &Path, package: &str) -> Result {
    // The package manager refuses a different signature, and would keep an earlier run's files.
    device.call(["uninstall", package]).output()?;
    info!("Installing {}", apk.display());
    if let Err(failure) = with_recovery(device, device.call(["install"]).arg(apk)) {
        device.call(["uninstall", package]).output()?;
        return Err(failure);
    }
    device.shell(["am", "kill", "--user", "all", package]).output().map(drop)
}

/// Whether the package manager would say the same on a healthy device.
pub fn is_refusal_of_apk(message: &str) -> bool {
    let causes = ["PARSE_FAILED", "INVALID_APK", "NO_MATCHING_ABIS", "_SDK", "TEST_ONLY", "FAILED_MISSING_"];
    message
        .split_once("Failure [INSTALL")
        .is_some_and(|(_, rest)| causes.iter().any(|cause| rest.contains(cause)))
}

/// Runs `adb install` or `adb push`. Each cure is tried at most once.
pub fn with_recovery(device: &Device, call: Call) -> Result {
    let mut output = call.output()?;
    if output.ending == BROKEN_PIPE || output.text.contains("Failure calling service package: Broken pipe") {
        device.restart_server()?;
        output = call.output()?;
    }
    if output.text.contains("INSTALL_FAILED_INSUFFICIENT_STORAGE") {
        device.reboot()?;
        output = call.output()?;
    }
    if output.ending == Ending::TimedOut
        || output.text.contains("Exception occurred while executing 'install'")
    {
        device.restart_server()?;
        device.reboot()?;
        output = call.clone().timeout(minutes(10)).output()?;
    }
    if has_failed(&output) {
        bail!(PACKAGE_INSTALLATION_FAILURE, "{call} {output}");
    }
    Ok(())
}

/// Devices before API 24 cannot pass on an exit code.
fn has_failed(output: &Output) -> bool {
    !output.is_success() || output.text.contains("Failure [")
}

pub fn remove(device: &Device, package: &str) -> Result {
    let call = device.call(["uninstall", package]);
    let mut output = call.output()?;
    if output.ending == BROKEN_PIPE {
        device.restart_server()?;
        output = call.output()?;
    }
    if has_failed(&output) {
        warning!("{call} {output}");
    }
    Ok(())
}
