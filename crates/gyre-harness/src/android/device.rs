//! Choosing a device, bringing a lost one back, and what all runs do on one.

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, thread};

use serde_json::json;

use super::adb::{Adb, QUERY_TIMEOUT};
use crate::exit::{Code, Context, Result, bail};
use crate::log::{self, Level};
use crate::options::{Args, Kind, LAUNCH_TIMEOUT, Opt, minutes, opt};
use crate::process::{self, Call};
use crate::record::{self, Record};
use crate::{files, sharing};

pub const SERIAL: Opt = opt("device-id", Kind::Text, "The device's serial");
pub const ARCH: Opt = opt(
    "device-arch",
    Kind::Choice(&["x86", "x86_64", "arm64-v8a", "armeabi-v7a"]),
    "An ABI; may be repeated",
);
pub const API: Opt = opt("api-version|api", Kind::Integer, "The device's API level");
pub const WIFI: Opt = opt("wifi", Kind::Optional(&["enable", "disable"]), "Switch Wi-Fi on or off first");

/// adb has no event for a finished boot.
const POLL: Duration = Duration::from_millis(200);
/// The longest wait when adb lists nothing that could become the device.
const ABSENCE: Duration = Duration::from_secs(90);

pub struct Wanted {
    serial: Option<String>,
    api: Option<i32>,
    pub abis: Vec<String>,
    patience: Duration,
}

impl From<&Args> for Wanted {
    fn from(args: &Args) -> Self {
        Self {
            serial: args.text(SERIAL).map(str::to_owned).or_else(sharing::held_device),
            api: args.integer(API),
            abis: args.all(ARCH).map(str::to_owned).collect(),
            patience: args.duration(LAUNCH_TIMEOUT, minutes(5)),
        }
    }
}

impl Wanted {
    pub fn first(&self, record: &mut Record) -> Result<Device> {
        self.all()?.swap_remove(0).chosen(record)
    }

    /// The one device that holds `what`.
    pub fn only(
        &self,
        record: &mut Record,
        what: &str,
        holds: impl Fn(&Device) -> Result<bool>,
    ) -> Result<Device> {
        let mut holders = Vec::new();
        for device in self.all()? {
            device.wait_for_boot()?;
            if holds(&device)? {
                holders.push(device);
            }
        }
        match holders.len() {
            0 => bail!(DEVICE_NOT_FOUND, "No device has {what}: install it first"),
            1 => holders.swap_remove(0).chosen(record),
            count => bail!(DEVICE_NOT_FOUND, "{count} devices have {what}: choose one with --device-id"),
        }
    }

    /// At least one device. While one that might fit is not ready, ever stronger cures are tried.
    pub fn all(&self) -> Result<Vec<Device>> {
        let (adb, started) = (Adb::start()?, Instant::now());
        let (mut cures, mut patience) = (0, self.patience.min(ABSENCE));
        loop {
            let listed = adb.devices()?;
            let (mut fit, mut seen, mut unready) = (Vec::new(), String::new(), Vec::new());
            for (serial, state) in &listed {
                seen += &format!("\n{serial}: {state}");
                if self.serial.as_ref().is_some_and(|wanted| wanted != serial) {
                    continue;
                }
                match (state == "device").then(|| Device::describe(&adb, serial, self.patience)) {
                    Some(Ok(device)) if self.fits(&device) => fit.push(device),
                    Some(Ok(device)) => seen += &format!(", API {}, {}", device.api, device.abis.join(" ")),
                    _ => unready.push(serial),
                }
            }
            if !fit.is_empty() {
                return Ok(fit);
            }
            if !unready.is_empty() {
                patience = self.patience;
            }
            if (unready.is_empty() && !listed.is_empty()) || (cures > 0 && started.elapsed() > patience) {
                bail!(DEVICE_NOT_FOUND, "No device fits {self}. adb lists {}{seen}", listed.len());
            }
            // The last two cures would disturb runs on other devices, so they wait until none is ready.
            let is_idle = listed.iter().all(|(_, state)| state != "device");
            if cures < 3 && started.elapsed() >= patience.min(minutes(1)) / 4 * cures {
                match cures {
                    0 => drop(adb.call(["reconnect", "offline"]).timeout(QUERY_TIMEOUT).output()?),
                    1 if is_idle => adb.restart_server()?,
                    2 if is_idle && restart_emulator(&adb, &unready)? => patience = self.patience,
                    _ => {}
                }
                cures += 1;
            }
            thread::sleep(POLL);
        }
    }

    fn fits(&self, device: &Device) -> bool {
        self.api.is_none_or(|api| api == device.api)
            && (self.abis.is_empty() || self.abis.iter().any(|abi| device.abis.contains(abi)))
    }
}

impl std::fmt::Display for Wanted {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let api = self.api.map_or("any".into(), |api| api.to_string());
        let abis = if self.abis.is_empty() { "any".into() } else { self.abis.join(" or ") };
        write!(f, "(serial: {}, API: {api}, ABI: {abis})", self.serial.as_deref().unwrap_or("any"))
    }
}

/// Returns whether an emulator was restarted.
fn restart_emulator(adb: &Adb, unready: &[&String]) -> Result<bool> {
    let service = Call::new("systemctl").args(["--no-ask-password", "restart", "android-emulator"]);
    let consoles =
        unready.iter().filter(|serial| is_emulator(serial)).map(|s| adb.call(["-s", s, "emu", "restart"]));
    for call in cfg!(target_os = "linux").then_some(service).into_iter().chain(consoles) {
        if call.timeout(minutes(2)).output()?.is_success() {
            warning!("Restarted the emulator");
            return Ok(true);
        }
    }
    Ok(false)
}

pub fn is_emulator(serial: &str) -> bool {
    serial.starts_with("emulator")
}

pub struct Device {
    pub adb: Adb,
    pub serial: String,
    pub api: i32,
    /// The primary one first.
    pub abis: Vec<String>,
    boot_patience: Duration,
}

impl Device {
    pub fn describe(adb: &Adb, serial: &str, boot_patience: Duration) -> Result<Self> {
        let mut device =
            Self { adb: adb.clone(), serial: serial.into(), api: 0, abis: Vec::new(), boot_patience };
        device.api = device.property("ro.build.version.sdk")?.parse().cannot("read the API level")?;
        let mut abis = device.property("ro.product.cpu.abilist")?;
        if abis.is_empty() {
            abis = device.property("ro.product.cpu.abi")?;
        }
        device.abis = abis.split(',').map(str::to_owned).collect();
        Ok(device)
    }

    pub fn call(&self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Call {
        self.adb.call(["-s", &self.serial]).args(words)
    }

    /// adb joins its arguments for the device's shell, so each is quoted here.
    pub fn shell<'a>(&self, words: impl IntoIterator<Item = &'a str>) -> Call {
        let is_plain =
            |word: &str| word.bytes().all(|b| b.is_ascii_alphanumeric() || b"+,-./:=@_".contains(&b));
        self.call(["shell"]).args(words.into_iter().map(|word| match !word.is_empty() && is_plain(word) {
            true => word.to_owned(),
            false => format!("'{}'", word.replace('\'', r"'\''")),
        }))
    }

    fn property(&self, name: &str) -> Result<String> {
        let text = self.shell(["getprop", name]).timeout(QUERY_TIMEOUT).succeed(Code::ADB_FAILURE)?;
        // Some devices print linker warnings first.
        Ok(text.lines().last().unwrap_or_default().trim().to_owned())
    }

    fn chosen(self, record: &mut Record) -> Result<Self> {
        record.device = Some(self.serial.clone());
        record.is_device = Some(!is_emulator(&self.serial));
        record.target_os = Some(format!("API {}", self.api));
        (record.target, record.architecture) = (Some(self.abis[0].clone()), Some(self.abis[0].clone()));
        self.wait_for_boot()?;
        info!("Using {} (API {}, {})", self.serial, self.api, self.abis[0]);
        record.target_details = self.details()?;
        Ok(self)
    }

    fn details(&self) -> Result<serde_json::Value> {
        let names = "product.manufacturer product.model product.name build.version.release build.fingerprint";
        let script = names.split(' ').map(|name| format!("getprop ro.{name}; ")).collect::<String>();
        let call = self.call(["shell", &(script + "cat /proc/cpuinfo /proc/meminfo")]);
        let text = call.timeout(QUERY_TIMEOUT).succeed(Code::ADB_FAILURE).unwrap_or_default();
        let line = |at| text.lines().nth(at).map(str::trim).filter(|line| !line.is_empty());
        let (cpu_model, memory) = record::cpu_and_memory(&text);
        Ok(json!({
            "kind": if is_emulator(&self.serial) { "emulator" } else { "device" },
            "identifier": self.serial,
            "operatingSystem": "Android",
            "apiLevel": self.api,
            "architecture": self.abis[0],
            "supportedArchitectures": self.abis,
            "manufacturer": line(0),
            "model": line(1),
            "productName": line(2),
            "operatingSystemVersion": line(3),
            "buildFingerprint": line(4),
            "cpuModel": cpu_model,
            "totalMemoryBytes": memory,
        }))
    }

    pub fn wait_for_boot(&self) -> Result {
        let started = Instant::now();
        while !self.property("sys.boot_completed").is_ok_and(|value| value.starts_with('1')) {
            if started.elapsed() > self.boot_patience {
                bail!(DEVICE_NOT_FOUND, "{} did not finish booting in {:?}", self.serial, self.boot_patience);
            }
            thread::sleep(POLL);
        }
        Ok(())
    }

    pub fn restart_server(&self) -> Result {
        self.adb.restart_server()?;
        self.wait_for_boot()
    }

    pub fn reboot(&self) -> Result {
        warning!("Rebooting {}", self.serial);
        self.call(["reboot"]).output()?;
        // Until the device has gone, it still says that it has booted.
        self.call(["wait-for-disconnect"]).timeout(Duration::from_secs(5)).output()?;
        self.wait_for_boot()
    }

    pub fn prepare_run(&self, args: &Args) -> Result {
        self.call(["logcat", "-b", "all", "-c"]).output()?;
        // Without a prune list, the log drops no lines of a talkative app.
        self.call(["logcat", "-P", "\"\""]).output()?;
        if let Some(state) = args.text(WIFI) {
            self.shell(["svc", "wifi", if state.is_empty() { "enable" } else { state }])
                .succeed(Code::ADB_FAILURE)?;
        }
        Ok(())
    }

    /// Copies a file or a folder into `folder`, over anything that an earlier run left. Returns the files.
    pub fn pull(&self, remote: &str, folder: &Path) -> Result<Vec<PathBuf>> {
        let landing = tempfile::tempdir_in(folder).cannot(format_args!("write in {}", folder.display()))?;
        self.call(["pull", remote]).arg(landing.path()).succeed(Code::DEVICE_FILE_COPY_FAILURE)?;
        let arrived =
            walkdir::WalkDir::new(landing.path()).into_iter().collect::<std::result::Result<Vec<_>, _>>();
        let mut pulled = Vec::new();
        for file in
            arrived.cannot("list the pulled files")?.iter().filter(|entry| !entry.file_type().is_dir())
        {
            let path = folder.join(file.path().strip_prefix(landing.path()).cannot("place a pulled file")?);
            files::create_folder(path.parent().unwrap_or(folder))?;
            fs::rename(file.path(), &path).cannot(format_args!("write {}", path.display()))?;
            pulled.push(path);
        }
        Ok(pulled)
    }

    pub fn save_logcat(&self, args: &Args, name: &str, record: &mut Record) -> Result {
        let path = args.output().join(files::safe_name(&format!("adb-logcat-{name}.log")));
        let (mut file, mut written) = (std::io::BufWriter::new(files::create(&path)?), Ok(()));
        let ending = self.call(["logcat", "-d", ""]).timeout(minutes(2)).spawn()?.finish(&mut |line| {
            if written.is_ok() {
                written = writeln!(file, "{line}");
            }
            if line.contains(" DOTNET") || line.contains("/DOTNET") {
                log::buffered(Level::Information, line);
            }
        })?;
        written.and_then(|()| file.flush()).cannot(format_args!("write {}", path.display()))?;
        record.files.push((path, "logcat"));
        if process::exit_code(&ending) != Some(0) {
            bail!(SIMULATOR_FAILURE, "The device is lost: adb logcat {}", process::describe(&ending));
        }
        Ok(())
    }

    /// The run has failed already, so a failure here only warns.
    pub fn save_bug_report(&self, args: &Args, name: &str, record: &mut Record) {
        let ending = if self.api > 23 { "zip" } else { "txt" };
        let path = args.output().join(files::safe_name(&format!("adb-bugreport-{name}.{ending}")));
        let call = self.call(["bugreport"]).args((ending == "zip").then_some(&path));
        let printed = call.succeed(Code::ADB_FAILURE);
        match printed.and_then(|text| if ending == "zip" { Ok(()) } else { files::write(&path, text) }) {
            Ok(()) => record.files.push((path, "bugreport")),
            Err(failure) => warning!("No bug report: {}", failure.message),
        }
    }
}
