//! `with-device`: sharing a machine's devices between runs, benching bad ones, and advising on retries.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, thread};

use serde::Deserialize;

use crate::exit::{Code, Context, Result, bail};
use crate::options::{Args, Kind, Opt, TIMEOUT, minutes, opt};
use crate::process::{self, Call};
use crate::record::{self, DIAGNOSTICS_VARIABLE};
use crate::{files, log};

const RETRY_FILE: Opt = opt("retry-file", Kind::Path, "Write the reason here if the run should be retried");
const REBOOT_FILE: Opt = opt("reboot-file", Kind::Path, "Write the reason here if the machine should reboot");
pub const OPTIONS: &[Opt] = &[RETRY_FILE, REBOOT_FILE, TIMEOUT];

const HELD_VARIABLE: &str = "XHARNESS_DEVICE";
const FAULTS_TO_BENCH: u64 = 3;
const BENCH_TIME: Duration = minutes(15);
/// One process cannot sleep on several locks at once.
const POLL: Duration = Duration::from_millis(100);

/// The device that an outer `with-device` holds for this process.
pub fn held_device() -> Option<String> {
    env::var(HELD_VARIABLE).ok().filter(|id| !id.is_empty())
}

/// A locked file, whose length is the number of the device's faults in a row.
struct Lease {
    id: String,
    file: File,
}

impl Lease {
    fn take(ids: &[String]) -> Result<Self> {
        let home = || Some(env::home_dir()?.join(".xharness"));
        let Some(folder) = env::var_os("XHARNESS_STATE_DIR").map(PathBuf::from).or_else(home) else {
            bail!(GENERAL_FAILURE, "There is no home folder for the devices' locks: set XHARNESS_STATE_DIR");
        };
        files::create_folder(&folder)?;
        for round in 0.. {
            let mut is_any_busy = false;
            for id in ids {
                let path = folder.join(files::safe_name(&format!("{id}.faults")));
                let opened = File::options().create(true).truncate(false).write(true).open(&path);
                let lease =
                    Self { id: id.clone(), file: opened.cannot(format_args!("open {}", path.display()))? };
                match lease.file.try_lock() {
                    Ok(()) if lease.is_benched() => {}
                    Ok(()) => return Ok(lease),
                    Err(fs::TryLockError::WouldBlock) => is_any_busy = true,
                    Err(cause) => return Err(cause).cannot(format_args!("lock {}", path.display())),
                }
            }
            if !is_any_busy {
                break;
            }
            if round == 0 {
                info!("Waiting for a device that other runs are using");
            }
            thread::sleep(POLL);
        }
        bail!(
            DEVICE_FAILURE,
            "Benched after {FAULTS_TO_BENCH} faults in a row: {}. Wait {} minutes, or delete the files in {}",
            ids.join(", "),
            BENCH_TIME.as_secs() / 60,
            folder.display()
        )
    }

    fn is_benched(&self) -> bool {
        self.file.metadata().is_ok_and(|file| {
            let age = file.modified().ok().and_then(|time| time.elapsed().ok());
            file.len() >= FAULTS_TO_BENCH && age.is_some_and(|age| age < BENCH_TIME)
        })
    }

    fn count(&self, is_fault: bool) -> Result {
        let faults = self.file.metadata().map(|file| if is_fault { file.len() + 1 } else { 0 });
        faults.and_then(|faults| self.file.set_len(faults)).cannot("record the device's health")
    }
}

/// One entry of a diagnostics file.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Operation {
    platform: String,
    exit_code: i32,
    #[serde(default)]
    is_device: bool,
    #[serde(default)]
    blames_app: bool,
    #[serde(default)]
    target: String,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Remedy {
    None,
    Retry,
    RetryAndReboot,
}

impl Operation {
    fn remedy(&self) -> Remedy {
        let (is_apple, is_hardware) = (self.platform == "apple", self.is_device);
        let reboot_if = |is_wanted| if is_wanted { Remedy::RetryAndReboot } else { Remedy::Retry };
        match Code(self.exit_code) {
            _ if !is_apple && self.platform != "android" => Remedy::None,
            Code::PACKAGE_INSTALLATION_FAILURE => reboot_if(is_apple),
            Code::APP_CRASH if !(is_apple && is_hardware) => Remedy::RetryAndReboot,
            // A simulator of a version that is not installed will be missing next time too.
            Code::DEVICE_NOT_FOUND if is_apple && !is_hardware && self.target.contains('_') => Remedy::None,
            Code::DEVICE_NOT_FOUND => reboot_if(is_apple || !is_hardware),
            Code::RETURN_CODE_NOT_SET if is_apple || !is_hardware => reboot_if(!is_apple),
            Code::APP_LAUNCH_FAILURE if is_apple => reboot_if(!is_hardware),
            Code::PACKAGE_INSTALLATION_TIMEOUT | Code::SIMULATOR_FAILURE | Code::TCP_CONNECTION_FAILED => {
                Remedy::RetryAndReboot
            }
            Code::DEVICE_FAILURE => Remedy::Retry,
            Code::APP_LAUNCH_TIMEOUT => reboot_if(!is_hardware),
            Code::ADB_FAILURE if !is_apple => Remedy::RetryAndReboot,
            _ => Remedy::None,
        }
    }

    /// Other codes are as likely the app's doing, and one bad app must not bench a device.
    fn blames_device(&self) -> bool {
        let faults = [
            Code::PACKAGE_INSTALLATION_FAILURE,
            Code::PACKAGE_INSTALLATION_TIMEOUT,
            Code::SIMULATOR_FAILURE,
            Code::DEVICE_FAILURE,
            Code::ADB_FAILURE,
            Code::TCP_CONNECTION_FAILED,
        ];
        !self.blames_app && faults.contains(&Code(self.exit_code))
    }

    fn advise(&self, args: &Args) -> Result {
        let reason = format!("xharness {} exited with {}", self.platform, Code(self.exit_code));
        for (option, least) in [(RETRY_FILE, Remedy::Retry), (REBOOT_FILE, Remedy::RetryAndReboot)] {
            if let Some(path) = args.path(option).filter(|_| self.remedy() >= least) {
                files::write(&path, &reason)?;
            }
        }
        Ok(())
    }
}

fn operations(diagnostics: &Path) -> Vec<Operation> {
    fs::read(diagnostics).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
}

/// Runs the words after `--` while holding one of the devices that `find` gives. `variable` also gets its id.
pub fn with_device(
    args: &Args,
    record: &mut record::Record,
    (platform, variable): (&str, &str),
    find: impl FnOnce(&mut record::Record) -> Result<Vec<String>>,
) -> Result {
    let Some((program, words)) = args.rest.split_first() else {
        bail!(INVALID_ARGUMENTS, "Put the command to run after --");
    };
    let lease = match find(record).and_then(|ids| Lease::take(&ids)) {
        Ok(lease) => lease,
        Err(failure) => {
            let (is_device, target) =
                (record.is_device.unwrap_or(false), record.target.clone().unwrap_or_default());
            Operation {
                platform: platform.into(),
                exit_code: failure.code.0,
                is_device,
                target,
                blames_app: false,
            }
            .advise(args)?;
            return Err(failure);
        }
    };
    info!("Holding {}", lease.id);
    let scratch = files::scratch()?;
    let diagnostics =
        record::diagnostics_path(args).unwrap_or_else(|| scratch.path().join("diagnostics.json"));
    let diagnostics = std::path::absolute(diagnostics).cannot("find the diagnostics file")?;
    let earlier = operations(&diagnostics).len();
    let call = Call::new(program).args(words).env(HELD_VARIABLE, &lease.id).env(variable, &lease.id);
    let call =
        call.env(DIAGNOSTICS_VARIABLE, &diagnostics).timeout(args.duration(TIMEOUT, process::NO_LIMIT));
    let ending = call.spawn()?.finish(&mut log::print)?;
    let outcome = process::pass_on(&ending);
    // A script that got over a failure and passed needs no remedy.
    let done: Vec<_> =
        operations(&diagnostics).into_iter().skip(earlier).filter(|_| outcome.is_err()).collect();
    done.iter().try_for_each(|operation| operation.advise(args))?;
    lease.count(done.iter().any(Operation::blames_device))?;
    outcome
}
