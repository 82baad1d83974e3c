//! What a command says of itself afterwards: the diagnostics file and the run summary.

use std::fs::{self, File};
use std::io::{Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, thread};

use serde_json::{Value, json};

use crate::exit::{Code, Context, Result};
use crate::options::{Args, DIAGNOSTICS, OUTPUT};
use crate::{VERSION, files};

pub const DIAGNOSTICS_VARIABLE: &str = "XHARNESS_DIAGNOSTICS_PATH";

#[derive(Debug, Default)]
pub struct Record {
    pub target: Option<String>,
    pub target_os: Option<String>,
    pub device: Option<String>,
    pub is_device: Option<bool>,
    pub architecture: Option<String>,
    pub app_exit_code: Option<i32>,
    /// The `environment.target` object.
    pub target_details: Value,
    /// Each file with its type.
    pub files: Vec<(PathBuf, &'static str)>,
    /// The failure is known to be the app's doing, and says nothing of the device.
    pub blames_app: bool,
    pub wants_summary: bool,
}

impl Record {
    /// A record that cannot be written is reported, and changes no verdict.
    pub fn publish(&self, command: &str, args: &Args, code: Code, elapsed: Duration) {
        let platform = command.split([' ', '-']).next().unwrap_or_default();
        let summary = args.path(OUTPUT).filter(|_| self.wants_summary).map(|folder| {
            let summary = format!("{:#}", self.summary(platform, code));
            info!("<<XHARNESS_RESULT_START>>\n{summary}\n<<XHARNESS_RESULT_END>>");
            files::write(&folder.join("xharness-result.json"), summary)
        });
        let diagnostics = diagnostics_path(args).map(|path| {
            let entry = json!({
                "platform": platform,
                "command": command.rsplit(' ').next(),
                "exitCode": code.0,
                "duration": elapsed.as_secs(),
                "target": self.target,
                "targetOS": self.target_os,
                "device": self.device,
                "isDevice": self.is_device,
                "blamesApp": self.blames_app.then_some(true),
                "files": self.file_list(true),
                "environment": self.environment(),
            });
            append(&path, without_nulls(entry)).cannot(format_args!("add to {}", path.display()))
        });
        for failure in [summary, diagnostics].into_iter().flatten().filter_map(Result::err) {
            error!("{}", failure.message);
        }
    }

    fn summary(&self, platform: &str, code: Code) -> Value {
        let helix = env::var("HELIX_CORRELATION_ID").ok().zip(env::var("HELIX_WORKITEM_FRIENDLYNAME").ok());
        let (job, item) = helix.unzip();
        without_nulls(json!({
            "version": 1,
            "machineName": machine_name(),
            "exitCode": code.0,
            "exitCodeName": code.name().map_or_else(|| code.0.to_string(), str::to_owned),
            "platform": platform,
            "helixJobId": job,
            "helixWorkItemId": item,
            "instrumentationExitCode": self.app_exit_code,
            "device": self.device,
            "deviceOsVersion": self.target_os,
            "architecture": self.architecture,
            "files": self.file_list(false),
            "environment": self.environment(),
        }))
    }

    fn file_list(&self, with_paths: bool) -> Vec<Value> {
        let kept = self.files.iter().filter(|(path, _)| path.metadata().is_ok_and(|found| found.len() > 0));
        kept.map(|(path, kind)| {
            let name = path.file_name().map(|name| name.to_string_lossy());
            json!({"name": name, "type": kind, "path": with_paths.then(|| path.to_string_lossy())})
        })
        .collect()
    }

    fn environment(&self) -> Value {
        let text =
            ["/proc/cpuinfo", "/proc/meminfo"].map(|path| fs::read_to_string(path).unwrap_or_default());
        let (cpu_model, memory) = cpu_and_memory(&text.concat());
        json!({
            "host": {
                "machineName": machine_name(),
                "operatingSystem": env::consts::OS,
                "operatingSystemArchitecture": env::consts::ARCH,
                "processArchitecture": env::consts::ARCH,
                "frameworkDescription": format!("Gyre {VERSION}"),
                "logicalProcessorCount": thread::available_parallelism().ok(),
                "cpuModel": cpu_model,
                "totalMemoryBytes": memory,
            },
            "target": self.target_details,
        })
    }
}

pub fn diagnostics_path(args: &Args) -> Option<PathBuf> {
    let default = env::var_os(DIAGNOSTICS_VARIABLE).filter(|path| !path.is_empty());
    args.path(DIAGNOSTICS).or(default.map(PathBuf::from))
}

pub fn machine_name() -> String {
    gethostname::gethostname().to_string_lossy().into_owned()
}

/// The processor's model and the bytes of memory, from the text of Linux's `cpuinfo` and `meminfo`.
pub fn cpu_and_memory(text: &str) -> (Option<String>, Option<u64>) {
    let field = |name: &str| {
        let mut fields = text.lines().filter_map(|line| line.split_once(':'));
        fields.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim())
    };
    let kilobytes = field("MemTotal").and_then(|value| value.strip_suffix(" kB")?.parse::<u64>().ok());
    (field("model name").or(field("Hardware")).map(str::to_owned), kilobytes.map(|count| count << 10))
}

fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(fields) => {
            let known = fields.into_iter().filter(|(_, value)| !value.is_null());
            known.map(|(key, value)| (key, without_nulls(value))).collect()
        }
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        other => other,
    }
}

fn append(path: &Path, entry: Value) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut file = File::options().read(true).write(true).create(true).truncate(false).open(path)?;
    file.lock()?;
    let mut old = Vec::new();
    file.read_to_end(&mut old)?;
    let mut entries: Vec<Value> = if old.is_empty() { Vec::new() } else { serde_json::from_slice(&old)? };
    entries.push(entry);
    file.rewind()?;
    file.set_len(0)?;
    file.write_all(&serde_json::to_vec(&entries)?)
}
