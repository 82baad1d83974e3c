//! Scratch folders, and running programs in them under equal conditions.

use std::cell::OnceCell;
use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, ensure};
use gyre_api::job::JobStatus;
use gyre_core::verdict::Verdict;
use serde::de::DeserializeOwned;
use tempfile::TempDir;

use crate::big_payload::BigPayload;
use crate::stopwatch::{self, Usage};

/// The goals are stated for two cores.
pub const SLOTS: usize = 2;
const NOBODY: u32 = 65534;
const INHERITED: [&str; 3] = ["PATH", "DOTNET_ROOT", "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT"];

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// An interrupt becomes an error, so that everything is cleaned up on the way out.
pub fn check_interrupt() -> Result<()> {
    ensure!(!INTERRUPTED.load(Ordering::Relaxed), "interrupted");
    Ok(())
}

/// What all topics share.
pub struct Bench {
    pub dir: TempDir,
    pub rounds: usize,
    pub scale: f64,
    pub big_payload: OnceCell<BigPayload>,
}

impl Bench {
    pub fn new(gyre: &Path, parent: &Path, rounds: usize, scale: f64) -> Result<Self> {
        ctrlc::set_handler(|| INTERRUPTED.store(true, Ordering::Relaxed))?;
        rustix::process::umask(0o022.into());
        let dir = open_folder(parent)?;
        // `nobody` may not be able to reach the originals.
        for (program, name) in [(gyre, "gyre"), (&std::env::current_exe()?, "stopwatch")] {
            let copy = dir.path().join(name);
            fs::copy(program, &copy).with_context(|| format!("cannot copy {}", program.display()))?;
            fs::set_permissions(copy, Permissions::from_mode(0o755))?;
        }
        Ok(Self { dir, rounds, scale, big_payload: OnceCell::new() })
    }

    pub fn scaled(&self, count: usize) -> usize {
        ((count as f64 * self.scale).round() as usize).max(1)
    }

    /// For work of tens of seconds, which evens out its own noise.
    pub fn few_rounds(&self) -> usize {
        self.rounds.div_ceil(3)
    }

    /// For work of milliseconds.
    pub fn many_rounds(&self) -> usize {
        self.rounds * 5
    }
}

fn open_folder(parent: &Path) -> Result<TempDir> {
    let folder = tempfile::Builder::new()
        .prefix("gyre-bench-")
        .permissions(Permissions::from_mode(0o755))
        .tempdir_in(parent);
    folder.with_context(|| format!("cannot make a folder in {}; choose another with --dir", parent.display()))
}

#[derive(Clone, Copy, PartialEq)]
pub enum User {
    Own,
    Nobody,
}

/// One topic's folder, in which its programs run as one user.
pub struct Rig<'a> {
    pub bench: &'a Bench,
    pub user: User,
    dir: TempDir,
}

pub struct Ran {
    pub usage: Usage,
    pub stdout: String,
}

impl<'a> Rig<'a> {
    pub fn new(bench: &'a Bench, user: User) -> Result<Self> {
        let dir = open_folder(bench.dir.path())?;
        if user == User::Nobody {
            std::os::unix::fs::chown(&dir, Some(NOBODY), Some(NOBODY))?;
        }
        Ok(Self { bench, user, dir })
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Removes these files and folders, where they exist.
    pub fn remove(&self, names: &[&str]) -> Result<()> {
        self.run(self.command("rm").arg("-rf").args(names)).map(drop)
    }

    /// Leaves the next measurement no earlier writes to pay for.
    pub fn sync(&self) -> Result<()> {
        Ok(rustix::fs::syncfs(File::open(&self.dir)?)?)
    }

    /// Where the user finds `tool`.
    pub fn find(&self, tool: &str) -> Option<PathBuf> {
        let found = self.run(self.shell(r#"command -v "$1""#).arg(tool)).ok()?;
        Some(found.trim_end().into())
    }

    /// A command with none of the caller's settings, so that Gyre has its defaults and names no server.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.dir).stdin(Stdio::null()).env_clear();
        command.envs(std::env::vars_os().filter(|(name, _)| INHERITED.iter().any(|kept| name == kept)));
        command
            .env("HOME", self.dir.path())
            .env("TMPDIR", self.dir.path())
            .env("GYRE_HOME", self.path("home"));
        command.env("DOTNET_CLI_TELEMETRY_OPTOUT", "1").env("DOTNET_NOLOGO", "1");
        command.env("DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE", "1");
        if self.user == User::Nobody {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    /// Arguments added to the command become `$1` and so on.
    pub fn shell(&self, script: &str) -> Command {
        let mut command = self.command("/bin/sh");
        command.args(["-ec", script, "sh"]);
        command
    }

    pub fn gyre(&self, args: &[&str]) -> Command {
        let mut command = self.command(self.bench.dir.path().join("gyre"));
        command.args(args);
        command
    }

    /// Runs a command that must succeed, and returns what it printed.
    pub fn run(&self, command: &mut Command) -> Result<String> {
        self.run_expecting(0, command)
    }

    pub fn json<T: DeserializeOwned>(&self, command: &mut Command) -> Result<T> {
        let printed = self.run(command.arg("--json"))?;
        serde_json::from_str(&printed).with_context(|| format!("cannot read the answer `{printed:.200}`"))
    }

    /// The seconds that `work` takes in this process.
    pub fn time(&self, work: impl FnOnce() -> Result<()>) -> Result<f64> {
        self.sync()?;
        stopwatch::time(work)
    }

    pub fn seconds(&self, command: &Command) -> Result<f64> {
        Ok(self.measure(0, command)?.usage.seconds)
    }

    /// Measures the whole process of a command that must exit with `code`.
    pub fn measure(&self, code: i32, command: &Command) -> Result<Ran> {
        let mut watched = self.command(self.bench.dir.path().join("stopwatch"));
        watched.args([stopwatch::FLAG, "usage"]).arg(command.get_program()).args(command.get_args());
        watched.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        self.sync()?;
        let stdout = self.run_expecting(code, &mut watched)?;
        Ok(Ran { usage: serde_json::from_slice(&fs::read(self.path("usage"))?)?, stdout })
    }

    /// Output goes to files, since draining a pipe would take a core from the command.
    fn run_expecting(&self, code: i32, command: &mut Command) -> Result<String> {
        check_interrupt()?;
        let (stdout, stderr) = (self.path("stdout"), self.path("stderr"));
        let status = command.stdout(File::create(&stdout)?).stderr(File::create(&stderr)?).status();
        let line = std::iter::once(command.get_program()).chain(command.get_args()).collect::<Vec<_>>();
        let line = line.join(OsStr::new(" "));
        let status = status.with_context(|| format!("cannot start `{}`", line.display()))?;
        ensure!(
            status.code() == Some(code),
            "`{}` ended with {status}, not {code}\n{}\n{}",
            line.display(),
            tail(&stderr),
            tail(&stdout)
        );
        Ok(fs::read_to_string(stdout)?)
    }
}

/// The last lines of a program's output, for an error message.
pub fn tail(path: &Path) -> String {
    let bytes = fs::read(path).unwrap_or_default();
    String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(2000)..]).into_owned()
}

pub fn check_passed(job: &JobStatus, items: usize) -> Result<()> {
    ensure!(
        job.verdict == Some(Verdict::Passed) && job.counts.passed == items as u64,
        "expected {items} items to pass, but the job is {:?} with {:?}",
        job.verdict,
        job.counts
    );
    Ok(())
}
