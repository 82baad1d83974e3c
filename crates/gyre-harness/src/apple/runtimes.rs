//! `apple simulators`: the runtimes that Apple offers, and installing them.

use super::simulators::RUNTIME_PREFIX;
use super::target::{Form, Os, Target, WATCHOS, XROS, numbers};
use super::tools::{Tools, elements, text};
use crate::exit::{Code, Context, Result, bail};
use crate::options::{Args, Kind, Opt, minutes, opt};
use crate::process::{self, Call};
use crate::record::Record;
use crate::{files, log};

pub const INSTALLED: Opt = opt("installed", Kind::Switch, "List only what is installed");
pub const FORCE: Opt = opt("force", Kind::Switch, "Install even what is installed");
pub const HIDE_PROGRESS: Opt = opt("hide-progress", Kind::Switch, "Do not show the download's progress");

const INDEX: &str = "https://devimages-cdn.apple.com/downloads/xcode/simulators/index2.dvtdownloadableindex";
const COOKIE_SERVICE: &str = "https://developerservices2.apple.com/services/download?path=";

struct Runtime {
    id: String,
    name: String,
    build: String,
    source: Option<String>,
    is_installed: bool,
}

fn curl() -> Call {
    Call::new("curl").args(["--fail", "--silent", "--show-error", "--location"])
}

fn offered(tools: &Tools) -> Result<Vec<Runtime>> {
    let index = curl().arg(INDEX).succeed(Code::GENERAL_FAILURE)?;
    let index = plist::Value::from_reader_xml(index.as_bytes()).cannot("read Apple's index of runtimes")?;
    let entries = index.as_dictionary().and_then(|index| index.get("downloadables")?.as_array());
    let listing = tools.simctl_json(&["list", "--json"])?;
    let runtimes = entries.into_iter().flatten().filter_map(|entry| {
        let field = |from: &plist::Value, key| Some(from.as_dictionary()?.get(key)?.as_string()?.to_owned());
        let release = entry.as_dictionary()?.get("simulatorVersion")?;
        let (name, build) = (field(entry, "name")?, field(release, "buildUpdate")?);
        let prefix = format!("{RUNTIME_PREFIX}{}-", Os::named(name.split(' ').next()?)?.name);
        let is_installed = elements(&listing["runtimes"]).any(|runtime| {
            text(&runtime["identifier"]).starts_with(&prefix) && runtime["buildversion"] == *build
        });
        Some(Runtime {
            id: field(entry, "identifier")?,
            name,
            build,
            source: field(entry, "source"),
            is_installed,
        })
    });
    Ok(runtimes.collect())
}

/// The identifier of a download, from itself or from a target with a version.
fn identifier(word: &str) -> Result<String> {
    if word.starts_with("com.apple.") {
        return Ok(word.into());
    }
    let target = Target::parse(word)?;
    let (Form::Simulator, &[major, minor, ..]) = (target.form, &numbers(target.version.unwrap_or(""))[..])
    else {
        bail!(INVALID_ARGUMENTS, "'{word}' must be a simulator with a version, as in ios-simulator_17.2");
    };
    let is_image = target.os == XROS || major >= if target.os == WATCHOS { 9 } else { 16 };
    Ok(format!(
        "com.apple.{}.{}SimulatorSDK{major}_{minor}",
        if is_image { "dmg" } else { "pkg" },
        target.os.sdk
    ))
}

fn named(args: &Args, tools: &Tools) -> Result<Vec<Runtime>> {
    let ids = args.strays.iter().map(|word| identifier(word)).collect::<Result<Vec<_>>>()?;
    if ids.is_empty() {
        bail!(INVALID_ARGUMENTS, "Name at least one runtime, such as ios-simulator_17.2");
    }
    let mut runtimes = offered(tools)?;
    if let Some(unknown) = ids.iter().find(|id| runtimes.iter().all(|runtime| runtime.id != **id)) {
        bail!(DEVICE_NOT_FOUND, "Apple offers no {unknown}: see `xharness apple simulators list`");
    }
    runtimes.retain(|runtime| ids.contains(&runtime.id));
    Ok(runtimes)
}

pub fn list(args: &Args, _: &mut Record) -> Result {
    for Runtime { id, name, is_installed, .. } in offered(&Tools::find(args)?)? {
        if is_installed || !args.has(INSTALLED) {
            log::print(&format!("{name} ({}installed): {id}", if is_installed { "" } else { "not " }));
        }
    }
    Ok(())
}

pub fn find(args: &Args, _: &mut Record) -> Result {
    let missing = named(args, &Tools::find(args)?)?.into_iter().filter(|runtime| !runtime.is_installed);
    match missing.inspect(|runtime| log::print(&runtime.id)).count() {
        0 => Ok(()),
        count => bail!(DEVICE_NOT_FOUND, "Runtimes that are not installed: {count}"),
    }
}

pub fn install(args: &Args, _: &mut Record) -> Result {
    let tools = Tools::find(args)?;
    for runtime in named(args, &tools)? {
        if runtime.is_installed && !args.has(FORCE) {
            info!("{} is installed already", runtime.name);
            continue;
        }
        if !runtime.id.starts_with("com.apple.dmg.") {
            bail!(
                GENERAL_FAILURE,
                "{} comes as an installer package, which is not supported: use Xcode",
                runtime.name
            );
        }
        info!("Installing {}", runtime.name);
        let (scratch, can_pick_build) = (files::scratch()?, numbers(&tools.xcode_version()?) >= vec![16, 1]);
        let call = match runtime.source.filter(|_| !can_pick_build) {
            Some(source) => {
                let (jar, image) = (scratch.path().join("cookies"), scratch.path().join("runtime.dmg"));
                let path = source.splitn(4, '/').nth(3).unwrap_or_default();
                curl()
                    .arg("--cookie-jar")
                    .arg(&jar)
                    .arg(format!("{COOKIE_SERVICE}/{path}"))
                    .succeed(Code::GENERAL_FAILURE)?;
                let download =
                    curl().arg("--cookie").arg(&jar).arg("--output").arg(&image).args(["--url", &source]);
                download.timeout(minutes(120)).succeed(Code::GENERAL_FAILURE)?;
                tools.xcrun(["simctl", "runtime", "add"]).arg(image)
            }
            None if can_pick_build => {
                let platform = runtime.name.split(' ').next().unwrap_or_default();
                tools.xcrun(["xcodebuild", "-downloadPlatform", platform, "-buildVersion", &runtime.build])
            }
            None => bail!(GENERAL_FAILURE, "Installing {} takes Xcode 16.1 or later", runtime.name),
        };
        let level = if args.has(HIDE_PROGRESS) { log::Level::Debug } else { log::Level::Information };
        let ending = call.timeout(minutes(120)).spawn()?.finish(&mut |line| log::line(level, line))?;
        if process::exit_code(&ending) != Some(0) {
            bail!(GENERAL_FAILURE, "Installing {} {}", runtime.name, process::describe(&ending));
        }
    }
    Ok(())
}
