//! `XHarnessApkToTest` and `XHarnessAppBundleToTest`. The SDK's targets turn the project forms into these.

use gyre_core::job::{Shell, Source, WorkItem};
use gyre_msbuild::{Project, full_path};

use super::read::{Metadata, Read, items};
use super::work_item::work_item;
use crate::PlanError;
use crate::builder::JobBuilder;
use crate::device_test::{DEFAULT_TEST_SECONDS, DeviceTest, Platform, SET_UP_SECONDS};

/// Helix gives an item this long beyond `WorkItemTimeout`, to report.
const REPORT_SECONDS: f64 = 120.0;

pub(super) fn add_to(
    job: &mut JobBuilder,
    build: &Project,
    warnings: &mut Vec<String>,
) -> Result<(), PlanError> {
    for (item_type, is_android) in [("XHarnessApkToTest", true), ("XHarnessAppBundleToTest", false)] {
        for app in items(build, item_type) {
            let added = device_item(build, &app, is_android, warnings).and_then(|item| job.add_item(item));
            added.map_err(|error| error.at(app.place()))?;
        }
    }
    Ok(())
}

fn device_item(
    build: &Project,
    app: &Metadata,
    is_android: bool,
    warnings: &mut Vec<String>,
) -> Result<WorkItem<Source>, PlanError> {
    let identity = app.item.identity();
    let (path, name) = match app.full_path(if is_android { "ApkPath" } else { "AppBundlePath" }) {
        Some(path) => (path, identity.to_string()),
        None => {
            let path = full_path(app.base, identity.trim_end_matches(['/', '\\']));
            let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            (path, name)
        }
    };
    let text = |name| app.text(name).unwrap_or_default();
    let platform = if is_android {
        Platform::Android {
            package: text("AndroidPackageName"),
            instrumentation: text("AndroidInstrumentationName"),
            device_output: text("DeviceOutputPath"),
        }
    } else {
        let untargeted =
            || PlanError::new(format!("`{name}` has no TestTarget")).help("set one such as ios-simulator-64");
        let xcode =
            build.text("XHarnessXcodeVersion").map(|version| format!("/Applications/Xcode_{version}.app"));
        Platform::Apple {
            target: app.text("TestTarget").ok_or_else(untargeted)?,
            has_runner: app.flag("IncludesTestRunner", true)?,
            resets: app.flag("ResetSimulator", false)?,
            launch_seconds: app.timeout("LaunchTimeout", warnings)?,
            xcode: xcode.unwrap_or_default(),
        }
    };
    let test_seconds = app.timeout("TestTimeout", warnings)?.unwrap_or(DEFAULT_TEST_SECONDS);
    let plain = app.item.named(&name).with("Command", "xharness");
    let mut item = work_item(&Metadata { item: &plain, base: app.base }, warnings)?;
    item.command = text("CustomCommands").replace("\r\n", "\n");
    item.timeout_seconds =
        app.timeout("WorkItemTimeout", warnings)?.unwrap_or(test_seconds + SET_UP_SECONDS) + REPORT_SECONDS;
    let shell = if build.flag("IsPosixShell", true)? { Shell::Posix } else { Shell::Cmd };
    DeviceTest { app: path, platform, test_seconds, arguments: text("Arguments") }.apply(&mut item, shell)?;
    Ok(item)
}
