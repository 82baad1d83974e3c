//! The adb program and its server.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::exit::{Code, Context, Result, bail};
use crate::options::minutes;
use crate::process::{self, Call};

const START_ATTEMPTS: u32 = 3;
pub const QUERY_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Adb(PathBuf);

impl Adb {
    pub fn find() -> Result<Self> {
        if let Some(given) = env::var("ADB_EXE_PATH").ok().filter(|path| !path.is_empty()) {
            let missing = || Code::ADB_FAILURE.because(format!("ADB_EXE_PATH names no program: {given}"));
            return process::locate(&[&given]).map(Self).ok_or_else(missing);
        }
        let in_sdk = Path::new(&env::var_os("ANDROID_HOME").unwrap_or_default()).join("platform-tools/adb");
        let missing = || Code::ADB_FAILURE.because("Cannot find adb: put it on PATH or set ADB_EXE_PATH");
        process::locate(&["adb", &in_sdk.to_string_lossy()]).map(Self).ok_or_else(missing)
    }

    pub fn start() -> Result<Self> {
        let adb = Self::find()?;
        adb.start_server()?;
        Ok(adb)
    }

    pub fn call(&self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Call {
        Call::new(&self.0).args(words)
    }

    pub fn restart_server(&self) -> Result {
        warning!("Restarting the adb server");
        self.kill_server()?;
        self.start_server()
    }

    fn kill_server(&self) -> Result {
        self.call(["kill-server"]).timeout(QUERY_TIMEOUT).output().map(drop)
    }

    fn start_server(&self) -> Result {
        for _ in 0..START_ATTEMPTS {
            if self.try_start_server()? {
                return Ok(());
            }
            self.kill_server()?;
        }
        bail!(
            ADB_FAILURE,
            "The adb server does not start: run `{} start-server` to see why",
            self.0.display()
        )
    }

    /// The one call without a warden: the server belongs to the machine, and must outlive this process.
    fn try_start_server(&self) -> Result<bool> {
        let mut command = Command::new(&self.0);
        command.arg("start-server").stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        let (mut child, started) = (command.spawn().cannot("run adb")?, Instant::now());
        loop {
            if let Some(status) = child.try_wait().cannot("wait for adb")? {
                return Ok(status.success());
            }
            if started.elapsed() > minutes(1) {
                child.kill().cannot("end adb")?;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// Each serial with its state, such as `device`, `offline` or `unauthorized`.
    pub fn devices(&self) -> Result<Vec<(String, String)>> {
        let list = || self.call(["devices", "-l"]).timeout(QUERY_TIMEOUT).succeed(Code::ADB_FAILURE);
        let text = list().or_else(|_| self.restart_server().and_then(|()| list()))?;
        let rows = text.lines().skip_while(|line| !line.starts_with("List of devices")).skip(1);
        let rows = rows.filter(|line| !line.starts_with('*')).map(str::split_whitespace);
        Ok(rows.filter_map(|mut words| Some((words.next()?.to_owned(), words.next()?.to_owned()))).collect())
    }
}
