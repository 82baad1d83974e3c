//! iOS, tvOS, watchOS, visionOS and Mac Catalyst, through `simctl`, `devicectl` and mlaunch.

mod app;
mod channel;
mod crashes;
mod hardware;
mod launch;
mod runtimes;
mod simulators;
mod target;
mod tools;
mod verdict;

use std::path::Path;
use std::time::Instant;

use serde_json::json;

use crate::command::{Command, Strays};
use crate::exit::{Code, Result, bail};
use crate::options::{
    Args, COVERAGE, EXPECTED_CODE, JSON, Kind, LAUNCH_TIMEOUT, OUTPUT, Opt, TIMEOUT, minutes, opt,
};
use crate::process::{self, Call};
use crate::record::{self, Record};
use crate::{files, log, sharing};
use app::App;
use target::{Device, Form, Target};
use tools::Tools;

const BUNDLE: Opt = opt("app|a", Kind::Path, "The .app folder");
const BUNDLE_ID: Opt = opt("app|a", Kind::Text, "The installed app's bundle identifier");
const TARGET: Opt =
    opt("target|targets|t", Kind::Text, "Such as ios-simulator-64_17.2, ios-device or maccatalyst");
const RESET: Opt = opt("reset-simulator", Kind::Switch, "Erase the simulator first");
const SIMULATOR_IDS: Opt = opt("include-simulator-uuid", Kind::Switch, "Show the simulators' UDIDs");
const DEVICE_IDS: Opt =
    opt("include-devices-uuid", Kind::Switch, "Show the devices' UDIDs, which is the default");
const CHOICE: &[Opt] = &[target::DEVICE, hardware::WIRELESS, tools::XCODE, tools::MLAUNCH];
const BY_PATH: &[Opt] = &[BUNDLE, TARGET, OUTPUT];
const BY_ID: &[Opt] = &[BUNDLE_ID, TARGET, OUTPUT];
const TEST: &[Opt] = &[channel::CHANNEL, channel::JARGON, channel::METHOD, channel::CLASS, COVERAGE];
const RUN: &[Opt] = &[EXPECTED_CODE, launch::NO_WAIT];

pub const COMMANDS: &[Command] = &[
    Command::new(
        "apple test",
        "Install an app that has a TestRunner, run it and uninstall it",
        |args, record| whole(&mut Job::open("test", args, record)?, verdict::test),
    )
    .takes(BY_PATH, &[CHOICE, launch::OPTIONS, TEST, &[TIMEOUT, LAUNCH_TIMEOUT, RESET]]),
    Command::new("apple just-test", "Run an installed app that has a TestRunner", |args, record| {
        just(&mut Job::open("just-test", args, record)?, verdict::test)
    })
    .takes(BY_ID, &[CHOICE, launch::OPTIONS, TEST, &[TIMEOUT, LAUNCH_TIMEOUT]]),
    Command::new(
        "apple run",
        "Install an app, run it, find its exit code and uninstall it",
        |args, record| whole(&mut Job::open("run", args, record)?, verdict::run),
    )
    .takes(BY_PATH, &[CHOICE, launch::OPTIONS, RUN, &[TIMEOUT, LAUNCH_TIMEOUT, RESET]]),
    Command::new("apple just-run", "Run an installed app and find its exit code", |args, record| {
        just(&mut Job::open("just-run", args, record)?, verdict::run)
    })
    .takes(BY_ID, &[CHOICE, launch::OPTIONS, RUN, &[TIMEOUT]]),
    Command::new("apple install", "Install an app", install).takes(BY_PATH, &[CHOICE, &[TIMEOUT, RESET]]),
    Command::new("apple uninstall", "Uninstall an app", uninstall).takes(BY_ID, &[CHOICE, &[TIMEOUT]]),
    Command::new("apple device", "Print the UDID of a device for the target that follows", print_device)
        .takes(&[], &[CHOICE])
        .strays(Strays::Kept)
        .query(|_| true),
    Command::new("apple state", "List the simulators and devices", state)
        .takes(&[], &[&[JSON, SIMULATOR_IDS, DEVICE_IDS, hardware::WIRELESS, tools::XCODE, tools::MLAUNCH]])
        .query(|args| args.has(JSON)),
    Command::new("apple mlaunch", "Run mlaunch with the words after --", pass_through)
        .takes(&[], &[&[TIMEOUT, launch::VARIABLE, tools::XCODE, tools::MLAUNCH]])
        .query(|_| true),
    Command::new("apple with-device", "Run the command after -- with one device to itself", with_device)
        .takes(&[TARGET], &[CHOICE, sharing::OPTIONS]),
    Command::new("apple simulators list", "List the simulator runtimes that Apple offers", runtimes::list)
        .takes(&[], &[&[runtimes::INSTALLED, tools::XCODE]]),
    Command::new(
        "apple simulators find",
        "Print which of the runtimes that follow are missing",
        runtimes::find,
    )
    .takes(&[], &[&[tools::XCODE]])
    .strays(Strays::Kept),
    Command::new("apple simulators install", "Install the runtimes that follow", runtimes::install)
        .takes(&[], &[&[runtimes::FORCE, runtimes::HIDE_PROGRESS, tools::XCODE]])
        .strays(Strays::Kept),
    Command::new("apple simulators reset-simulator", "Erase a simulator", reset)
        .takes(&[TARGET, OUTPUT], &[CHOICE, &[TIMEOUT]]),
];

/// One command's work on one device.
struct Job<'a> {
    args: &'a Args,
    record: &'a mut Record,
    tools: Tools,
    device: Device,
    started: Instant,
}

impl<'a> Job<'a> {
    fn open(command: &str, args: &'a Args, record: &'a mut Record) -> Result<Self> {
        let (started, name) = (Instant::now(), args.required(TARGET));
        let target = Target::parse(name)?;
        if target.form == Form::Catalyst && command != "test" && command != "run" {
            bail!(INVALID_ARGUMENTS, "Nothing is installed for maccatalyst: use `apple test` or `apple run`");
        }
        launch::check(args)?;
        let tools = Tools::find(args)?;
        let chosen = args.text(target::DEVICE).map(|device| format!("-{device}")).unwrap_or_default();
        let main_log = args.output().join(files::safe_name(&format!("{command}-{name}{chosen}.log")));
        log::copy_to(files::create(&main_log)?);
        record.files.push((main_log, "executionlog"));
        record.wants_summary = true;
        let device = target.devices(&tools, args, record)?.swap_remove(0);
        info!("Using {} ({} {}, {})", device.name, device.os.name, device.version, device.udid);
        (record.device, record.target_os) = (Some(device.name.clone()), Some(device.version.clone()));
        record.target_details = json!({
            "kind": format!("{:?}", device.form).to_lowercase(),
            "name": device.name,
            "identifier": device.udid,
            "operatingSystem": device.os.name,
            "operatingSystemVersion": device.version,
        });
        Ok(Self { args, record, tools, device, started })
    }

    fn time_left(&self) -> std::time::Duration {
        self.args.timeout().saturating_sub(self.started.elapsed())
    }

    /// A path in the output folder, for a file that the run summary is to list.
    fn file(&mut self, name: &str, kind: &'static str) -> std::path::PathBuf {
        let path = self.args.output().join(files::safe_name(name));
        self.record.files.push((path.clone(), kind));
        path
    }

    fn simctl(&self, verb: &str) -> Call {
        self.tools.xcrun(["simctl", verb, &self.device.udid])
    }

    fn devicectl(&self, verb: &str) -> Call {
        self.tools.xcrun(["devicectl", "device"]).args(verb.split(' ')).args(["--device", &self.device.udid])
    }
}

fn timestamp() -> String {
    jiff::ZonedDateTime::now().strftime("%Y%m%d_%H%M%S").to_string()
}

fn whole(job: &mut Job, perform: fn(&mut Job, &App) -> Result) -> Result {
    let app = App::read(Path::new(job.args.required(BUNDLE)), job.device.form)?;
    let limit = job.args.duration(LAUNCH_TIMEOUT, minutes(5)).min(job.args.timeout());
    app::install(job, &app, limit, Code::APP_LAUNCH_TIMEOUT)?;
    let verdict = perform(job, &app);
    if job.args.has(launch::NO_WAIT) {
        return verdict;
    }
    match (verdict, app::uninstall(job, &app.id)) {
        (Err(failure), Err(later))
            if failure.code != Code::TESTS_FAILED && later.code == Code::SIMULATOR_FAILURE =>
        {
            Err(later.code.because(format!("{}\n{}", failure.message, later.message)))
        }
        (verdict, removed) => {
            removed.unwrap_or_else(|failure| warning!("{}", failure.message));
            verdict
        }
    }
}

fn just(job: &mut Job, perform: fn(&mut Job, &App) -> Result) -> Result {
    simulators::boot(job, job.time_left(), Code::APP_LAUNCH_TIMEOUT)?;
    let app = App::installed(job, job.args.required(BUNDLE_ID))?;
    perform(job, &app)
}

fn install(args: &Args, record: &mut Record) -> Result {
    let job = Job::open("install", args, record)?;
    let app = App::read(Path::new(args.required(BUNDLE)), job.device.form)?;
    app::install(&job, &app, args.timeout(), Code::PACKAGE_INSTALLATION_TIMEOUT)
}

fn uninstall(args: &Args, record: &mut Record) -> Result {
    let job = Job::open("uninstall", args, record)?;
    simulators::boot(&job, job.time_left(), Code::TIMED_OUT)?;
    app::uninstall(&job, args.required(BUNDLE_ID))
}

fn reset(args: &Args, record: &mut Record) -> Result {
    if Target::parse(args.required(TARGET))?.form != Form::Simulator {
        bail!(INVALID_ARGUMENTS, "Only a simulator can be reset");
    }
    simulators::erase(&Job::open("reset-simulator", args, record)?)
}

fn print_device(args: &Args, record: &mut Record) -> Result {
    let [target] = &args.strays[..] else {
        bail!(INVALID_ARGUMENTS, "Name one target, such as ios-simulator-64")
    };
    log::print(&Target::parse(target)?.devices(&Tools::find(args)?, args, record)?[0].udid);
    Ok(())
}

fn with_device(args: &Args, record: &mut Record) -> Result {
    sharing::with_device(args, record, ("apple", "XHARNESS_UDID"), |record| {
        let devices = Target::parse(args.required(TARGET))?.devices(&Tools::find(args)?, args, record)?;
        Ok(devices.into_iter().map(|device| device.udid).collect())
    })
}

fn state(args: &Args, _: &mut Record) -> Result {
    let tools = Tools::find(args)?;
    let (simulators, devices) = (simulators::list(&tools)?, hardware::list(&tools, args)?);
    let answer = |call: Call| call.succeed(Code::GENERAL_FAILURE).ok().map(|text| text.trim().to_owned());
    let rows = |devices: &[Device]| -> Vec<_> {
        let row = |d: &Device| json!({"Name": d.name, "UDID": d.udid, "Type": d.os.name, "OSVersion": d.version, "IsPaired": d.is_paired});
        devices.iter().map(row).collect()
    };
    let state = json!({
        "MachineName": record::machine_name(),
        "OSName": answer(Call::new("sw_vers").arg("-productName")),
        "OSVersion": answer(Call::new("sw_vers").arg("-productVersion")),
        "OSPlatform": answer(Call::new("uname").arg("-s")),
        "XcodePath": tools.developer_folder().ok(),
        "XcodeVersion": tools.xcode_version().ok(),
        "MlaunchPath": tools.mlaunch,
        "MlaunchVersion": tools.mlaunch(["--version"]).and_then(answer),
        "Simulators": rows(&simulators),
        "Devices": rows(&devices),
    });
    if args.has(JSON) {
        log::print(&format!("{state:#}"));
        return Ok(());
    }
    for (key, value) in state.as_object().into_iter().flatten() {
        value.as_str().inspect(|value| log::print(&format!("{key}: {value}")));
    }
    for (title, list, has_ids) in
        [("Simulators", simulators, args.has(SIMULATOR_IDS)), ("Devices", devices, true)]
    {
        log::print(&format!("\n{title}: {}", list.len()));
        for Device { name, os, version, udid, .. } in list {
            log::print(
                format!("  {name} ({} {version}) {}", os.name, if has_ids { &udid } else { "" }).trim_end(),
            );
        }
    }
    Ok(())
}

fn pass_through(args: &Args, _: &mut Record) -> Result {
    let Some(mut call) = Tools::find(args)?.mlaunch(&args.rest) else {
        bail!(INVALID_ARGUMENTS, "mlaunch is not bundled: set --mlaunch or XHARNESS_MLAUNCH_PATH");
    };
    for (name, value) in args.pairs(launch::VARIABLE)? {
        call = call.env(name, value);
    }
    process::pass_on(&call.timeout(args.duration(TIMEOUT, minutes(2))).spawn()?.finish(&mut log::print)?)
}
