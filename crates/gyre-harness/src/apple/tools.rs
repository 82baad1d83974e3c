//! Xcode's programs and mlaunch, and what their messages mean.

use std::env;
use std::ffi::OsStr;
use std::path::PathBuf;

use serde_json::Value;

use crate::exit::{Code, Context, Result, bail};
use crate::files;
use crate::options::{Args, Kind, Opt, minutes, opt};
use crate::process::{self, Call};

pub const XCODE: Opt = opt("xcode", Kind::Path, "Xcode.app, if not the one that xcode-select names");
pub const MLAUNCH: Opt = opt("mlaunch", Kind::Path, "An mlaunch to install and launch with");

const KNOWN_FAULTS: &[(Code, &[&str])] = &[
    (
        Code::APP_NOT_SIGNED,
        &["0xe8008015", "0xe800801c", "no code signature found", "valid provisioning profile"],
    ),
    (
        Code::DEVICE_FAILURE,
        &[
            "failed to communicate with the device",
            "mt1031",
            "the device is locked",
            "while setup assistant is running",
        ],
    ),
    (Code::SIMULATOR_FAILURE, &["error he0018"]),
    (
        Code::APP_LAUNCH_FAILURE,
        &[
            "error he0042",
            "error mt1007",
            "error mt1008",
            "failed to start launchd_sim",
            "an error was encountered processing the command",
            "the application failed to launch",
        ],
    ),
    (Code::TCP_CONNECTION_FAILED, &["xamarin.hosting: failed to connect to port"]),
];

/// The code for a failure that a tool's message explains.
pub fn known_fault(text: &str) -> Option<Code> {
    let text = text.to_lowercase();
    KNOWN_FAULTS.iter().find(|(_, signs)| signs.iter().any(|sign| text.contains(sign))).map(|(code, _)| *code)
}

pub struct Tools {
    xcode: Option<PathBuf>,
    pub mlaunch: Option<PathBuf>,
}

impl Tools {
    pub fn find(args: &Args) -> Result<Self> {
        if process::locate(&["xcrun"]).is_none() {
            bail!(INVALID_ARGUMENTS, "The apple commands need macOS with Xcode, and `xcrun` is not on PATH");
        }
        let default = env::var_os("XHARNESS_MLAUNCH_PATH").filter(|path| !path.is_empty()).map(PathBuf::from);
        let tools = Self { xcode: args.path(XCODE), mlaunch: args.path(MLAUNCH).or(default) };
        if let Some(missing) = tools.xcode.iter().chain(&tools.mlaunch).find(|path| !path.exists()) {
            bail!(INVALID_ARGUMENTS, "{} does not exist", missing.display());
        }
        Ok(tools)
    }

    pub fn xcrun(&self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Call {
        self.xcode.iter().fold(Call::new("xcrun").args(words), |call, xcode| call.env("DEVELOPER_DIR", xcode))
    }

    /// `None` unless the user has named an mlaunch.
    pub fn mlaunch(&self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Option<Call> {
        let root = self.xcode.iter().flat_map(|xcode| [OsStr::new("--sdkroot"), xcode.as_os_str()]);
        Some(Call::new(self.mlaunch.as_ref()?).args(root).args(words))
    }

    pub fn developer_folder(&self) -> Result<PathBuf> {
        match &self.xcode {
            Some(xcode) if xcode.ends_with("Developer") => Ok(xcode.clone()),
            Some(xcode) => Ok(xcode.join("Contents/Developer")),
            None => Ok(Call::new("xcode-select").arg("-p").succeed(Code::GENERAL_FAILURE)?.trim().into()),
        }
    }

    pub fn xcode_version(&self) -> Result<String> {
        let text = self.xcrun(["xcodebuild", "-version"]).succeed(Code::GENERAL_FAILURE)?;
        let version = text.lines().find_map(|line| line.strip_prefix("Xcode "));
        version.map(str::to_owned).ok_or(&text).cannot("read Xcode's version")
    }

    /// The JSON that `simctl` prints, after any warnings.
    pub fn simctl_json(&self, words: &[&str]) -> Result<Value> {
        let text = self.xcrun(["simctl"]).args(words).timeout(minutes(6)).succeed(Code::SIMULATOR_FAILURE)?;
        let start = if text.starts_with('{') { 0 } else { text.find("\n{").unwrap_or(0) };
        let first = serde_json::Deserializer::from_str(&text[start..]).into_iter().next();
        first.ok_or("it is empty").cannot("read simctl's answer")?.cannot("read simctl's answer")
    }
}

/// What a program writes to a file whose path `call` is given.
pub fn written_by(call: impl FnOnce(&str) -> Call) -> Result<String> {
    let scratch = files::scratch()?;
    let file = scratch.path().join("answer");
    call(&file.to_string_lossy()).timeout(minutes(2)).succeed(Code::DEVICE_FAILURE)?;
    files::read_text(&file)
}

/// The `result` of a `devicectl` call.
pub fn devicectl_json(call: Call) -> Result<Value> {
    let text = written_by(|file| call.args(["--json-output", file]))?;
    Ok(serde_json::from_str::<Value>(&text).cannot("read devicectl's answer")?["result"].take())
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn elements(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
