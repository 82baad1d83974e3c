//! Android devices and emulators, through adb.

mod adb;
mod device;
mod headless;
mod install;
mod instrument;

use std::path::Path;

use gyre_process::Ending;
use serde_json::{Value, json};

use crate::command::{Command, Strays};
use crate::exit::{Code, Result, bail};
use crate::options::{
    Args, COVERAGE, EXPECTED_CODE, JSON, Kind, LAUNCH_TIMEOUT, OUTPUT, Opt, TIMEOUT, minutes, opt,
};
use crate::record::Record;
use crate::{log, process, sharing};
use adb::Adb;
use device::{API, ARCH, Device, SERIAL, Wanted};
use instrument::Instrumentation;

const APP: Opt = opt("app|a", Kind::Path, "The APK");
const PACKAGE: Opt = opt("package-name|p", Kind::Text, "The app's package name");
const CHOICE: &[Opt] = &[SERIAL, ARCH, API, LAUNCH_TIMEOUT];
const RUN: &[Opt] = &[TIMEOUT, EXPECTED_CODE, device::WIFI];

pub const COMMANDS: &[Command] = &[
    Command::new("android test", "Install an APK, run it, collect its results and uninstall it", test)
        .takes(&[APP, PACKAGE, OUTPUT], &[CHOICE, RUN, instrument::OPTIONS, &[COVERAGE]]),
    Command::new("android install", "Install an APK", install)
        .takes(&[APP, PACKAGE, OUTPUT], &[CHOICE, &[TIMEOUT]]),
    Command::new("android run", "Run an installed app and collect its results", run)
        .takes(&[PACKAGE, OUTPUT], &[&[SERIAL, API, LAUNCH_TIMEOUT], RUN, instrument::OPTIONS, &[COVERAGE]]),
    Command::new("android uninstall", "Uninstall an app", uninstall).takes(&[PACKAGE], &[&[SERIAL]]),
    Command::new("android device", "Print the serial of a device that fits", print_device)
        .takes(&[], &[&[APP], CHOICE])
        .query(|_| true),
    Command::new("android state", "List the devices", state)
        .takes(&[], &[&[JSON]])
        .query(|args| args.has(JSON)),
    Command::new("android adb", "Run adb with the words after --", pass_through)
        .takes(&[], &[&[TIMEOUT]])
        .query(|_| true),
    Command::new("android with-device", "Run the command after -- with one device to itself", with_device)
        .takes(&[], &[&[APP], CHOICE, sharing::OPTIONS])
        // So that it can be given the same options as the `android test` that it runs.
        .strays(Strays::Kept),
    Command::new(
        "android-headless test",
        "Copy tests and a runtime, run them and remove them",
        headless::test,
    )
    .takes(headless::REQUIRED, &[CHOICE, RUN]),
    Command::new("android-headless install", "Copy tests and a runtime", headless::install)
        .takes(headless::REQUIRED, &[CHOICE, &[TIMEOUT]]),
    Command::new("android-headless run", "Run copied tests", headless::run)
        .takes(headless::REQUIRED, &[&[SERIAL, API, LAUNCH_TIMEOUT, instrument::DEVICE_FOLDER], RUN]),
    Command::new("android-headless uninstall", "Remove copied tests and their runtime", headless::uninstall)
        .takes(&[headless::TESTS, headless::RUNTIME], &[&[SERIAL]]),
];

/// What `--app` and the options ask of a device. A missing APK fails with the code `missing`.
fn wanted(args: &Args, missing: Code) -> Result<Wanted> {
    let mut wanted = Wanted::from(args);
    let Some(apk) = args.path(APP) else { return Ok(wanted) };
    if !apk.is_file() {
        return Err(missing.because(format!("The APK {} does not exist", apk.display())));
    }
    let built_for = install::abis(&apk)?;
    if wanted.abis.is_empty() {
        wanted.abis = built_for;
    } else if !built_for.is_empty() {
        wanted.abis.retain(|abi| built_for.contains(abi));
        if wanted.abis.is_empty() {
            bail!(
                INVALID_ARGUMENTS,
                "The APK is for {}, which --device-arch leaves out",
                built_for.join(", ")
            );
        }
    }
    Ok(wanted)
}

fn installed(args: &Args, record: &mut Record) -> Result<Device> {
    let device = wanted(args, Code::INVALID_ARGUMENTS)?.first(record)?;
    install::apk(&device, Path::new(args.required(APP)), args.required(PACKAGE))
        .inspect_err(|failure| record.blames_app = install::is_refusal_of_apk(&failure.message))?;
    Ok(device)
}

fn install(args: &Args, record: &mut Record) -> Result {
    installed(args, record).map(drop)
}

fn test(args: &Args, record: &mut Record) -> Result {
    let instrumentation = Instrumentation::new(args, args.required(PACKAGE))?;
    let device = installed(args, record)?;
    let verdict = instrumentation.run(&device, record);
    install::remove(&device, args.required(PACKAGE))
        .unwrap_or_else(|failure| warning!("{}", failure.message));
    verdict
}

fn holder(args: &Args, record: &mut Record) -> Result<Device> {
    let package = args.required(PACKAGE);
    Wanted::from(args).only(record, package, |device| {
        let listed = device.shell(["pm", "list", "packages", "-3"]).output()?.text;
        Ok(listed.lines().any(|line| line.trim().strip_prefix("package:") == Some(package)))
    })
}

fn run(args: &Args, record: &mut Record) -> Result {
    let instrumentation = Instrumentation::new(args, args.required(PACKAGE))?;
    let device = if args.has(SERIAL) { Wanted::from(args).first(record)? } else { holder(args, record)? };
    instrumentation.run(&device, record)
}

fn uninstall(args: &Args, record: &mut Record) -> Result {
    install::remove(&holder(args, record)?, args.required(PACKAGE))
}

fn print_device(args: &Args, record: &mut Record) -> Result {
    log::print(&wanted(args, Code::PACKAGE_NOT_FOUND)?.first(record)?.serial);
    Ok(())
}

fn with_device(args: &Args, record: &mut Record) -> Result {
    sharing::with_device(args, record, ("android", "ANDROID_SERIAL"), |_| {
        let found = wanted(args, Code::INVALID_ARGUMENTS)?.all()?;
        Ok(found.into_iter().map(|device| device.serial).collect())
    })
}

fn state(args: &Args, _: &mut Record) -> Result {
    let adb = Adb::start()?;
    let version = adb.call(["version"]).succeed(Code::ADB_FAILURE)?;
    let (mut emulators, mut devices, mut lines) = (Vec::new(), Vec::new(), String::new());
    let listed = adb.devices()?;
    for (serial, state) in &listed {
        let device = Device::describe(&adb, serial, minutes(0)).ok().filter(|_| state == "device");
        let details =
            device.as_ref().map(|device| format!(", API {}, {}", device.api, device.abis.join(" ")));
        lines += &format!("\n{serial}: {state}{}", details.unwrap_or_default());
        let is_emulator = device::is_emulator(serial);
        (if is_emulator { &mut emulators } else { &mut devices }).push(json!({
            "DeviceSerial": serial,
            "ApiVersion": device.as_ref().map(|device| device.api),
            "Architecture": device.as_ref().map(|device| &device.abis[0]),
            "SupportedArchitectures": device.as_ref().map(|device| &device.abis),
            "IsEmulator": is_emulator,
        }));
    }
    if args.has(JSON) {
        let state: Value = json!({
            "DeviceState": listed.first().map_or("", |(_, state)| state),
            "AdbVersion": version.lines().collect::<Vec<_>>(),
            "Emulators": emulators,
            "Devices": devices,
        });
        log::print(&format!("{state:#}"));
    } else {
        log::print(&format!("{}\n\nDevices and emulators: {}{lines}", version.trim(), listed.len()));
    }
    Ok(())
}

fn pass_through(args: &Args, _: &mut Record) -> Result {
    let adb = match args.rest.first().map(String::as_str) {
        None => bail!(INVALID_ARGUMENTS, "Put adb's arguments after --"),
        Some("version" | "help" | "kill-server") => Adb::find()?,
        Some(_) => Adb::start()?,
    };
    let call = adb.call(&args.rest).timeout(args.duration(TIMEOUT, minutes(1)));
    match call.spawn()?.finish(&mut log::print)? {
        Ending::TimedOut => Err(Code(-2).because("adb timed out")),
        ending => process::pass_on(&ending),
    }
}
