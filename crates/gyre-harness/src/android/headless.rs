//! `android-headless`: tests that a script runs in the device's shell, with no app around them.

use std::path::Path;

use gyre_process::Ending;

use super::device::{Device, Wanted};
use super::install::with_recovery;
use crate::exit::{Code, Result, bail};
use crate::options::{Args, Kind, OUTPUT, Opt, opt};
use crate::record::Record;
use crate::{files, process, results};

pub const TESTS: Opt = opt("test-path|p", Kind::Path, "The folder of tests");
pub const RUNTIME: Opt = opt("runtime-folder|r", Kind::Path, "The folder of the runtime");
const ASSEMBLY: Opt = opt("test-assembly|a", Kind::Text, "The name for the logs");
const SCRIPT: Opt = opt("test-script|ts", Kind::Text, "The script to run, within the folder of tests");
pub const REQUIRED: &[Opt] = &[TESTS, RUNTIME, ASSEMBLY, SCRIPT, OUTPUT];

const DEVICE_RUNTIME: &str = "/data/local/tmp/runtime";

fn device_folder(args: &Args) -> Result<String> {
    match Path::new(args.required(TESTS)).file_name() {
        Some(name) if name != "runtime" => Ok(format!("/data/local/tmp/{}", name.display())),
        _ => bail!(INVALID_ARGUMENTS, "--test-path must end in a folder's name, other than `runtime`"),
    }
}

fn installed(args: &Args, record: &mut Record) -> Result<Device> {
    let copies =
        [(args.required(TESTS), device_folder(args)?), (args.required(RUNTIME), DEVICE_RUNTIME.into())];
    if let Some((missing, _)) = copies.iter().find(|(local, _)| !Path::new(local).is_dir()) {
        bail!(PACKAGE_NOT_FOUND, "The folder {missing} does not exist");
    }
    let device = Wanted::from(args).first(record)?;
    remove(args, &device)?;
    copies
        .iter()
        .try_for_each(|(local, remote)| with_recovery(&device, device.call(["push", local, remote])))?;
    Ok(device)
}

fn holder(args: &Args, record: &mut Record) -> Result<Device> {
    let folder = device_folder(args)?;
    Wanted::from(args)
        .only(record, &folder, |device| Ok(device.shell(["stat", &folder]).output()?.is_success()))
}

fn remove(args: &Args, device: &Device) -> Result {
    for folder in [&device_folder(args)?, DEVICE_RUNTIME] {
        device.shell(["rm", "-fr", folder]).succeed(Code::ADB_FAILURE)?;
    }
    Ok(())
}

pub fn install(args: &Args, record: &mut Record) -> Result {
    installed(args, record).map(drop)
}

pub fn uninstall(args: &Args, record: &mut Record) -> Result {
    remove(args, &holder(args, record)?)
}

pub fn run(args: &Args, record: &mut Record) -> Result {
    execute(args, &holder(args, record)?, record)
}

pub fn test(args: &Args, record: &mut Record) -> Result {
    let device = installed(args, record)?;
    let verdict = execute(args, &device, record);
    remove(args, &device).unwrap_or_else(|failure| warning!("{}", failure.message));
    verdict
}

fn execute(args: &Args, device: &Device, record: &mut Record) -> Result {
    let (folder, name) = (device_folder(args)?, args.required(ASSEMBLY));
    let (script, dotnet) =
        (format!("{folder}/{}", args.required(SCRIPT)), format!("{DEVICE_RUNTIME}/dotnet"));
    let (remote, local) =
        (format!("{folder}/{}", results::FILE_NAME), args.output().join(results::FILE_NAME));
    files::remove_stale(&local)?;
    device.prepare_run(args)?;
    device.shell(["rm", "-f", &remote]).output()?;
    device.shell(["chmod", "a+x", &script, &dotnet]).output()?;
    let mut child = device.shell([&script, "-r", &dotnet]).timeout(args.timeout()).spawn()?;
    let ending = child.finish(&mut |line| info!("{line}"))?;
    let tests = match device.pull(&remote, &args.output()) {
        Ok(_) => results::check_file(&local, Code::DEVICE_FILE_COPY_FAILURE),
        Err(failure) if device.shell(["stat", &remote]).output()?.is_success() => Err(failure),
        Err(_) => {
            warning!("The script wrote no {remote}");
            Ok(())
        }
    };
    record.files.push((local, "test-results"));
    device.save_logcat(args, &format!("{name}-default"), record)?;
    if ending == Ending::TimedOut {
        bail!(TIMED_OUT, "The script did not end within {:?}", args.timeout());
    }
    let (code, expected) = (process::exit_code(&ending), args.expected_code());
    if code == Some(expected) {
        return results::excuse(tests, expected);
    }
    if code != Some(1) {
        device.save_bug_report(args, name, record);
    }
    let own = code.filter(|code| *code != 0).map_or(Code::GENERAL_FAILURE, Code);
    Err(own.because(format!("The script {}, but {expected} was expected", process::describe(&ending))))
}
