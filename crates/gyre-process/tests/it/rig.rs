use std::{
    fs, io,
    path::PathBuf,
    thread,
    time::{Duration, Instant},
};

use gyre_process::{Ending, Exit, Program, Run, Script, Shell, Warden, WardenOptions};
use tempfile::TempDir;

pub const SUPERVISE: &str = env!("CARGO_BIN_EXE_gyre-supervise");
pub const PATIENCE: Duration = Duration::from_secs(60);

/// A warden with a folder of its own, whose name needs quoting.
pub struct Rig {
    pub warden: Warden,
    pub folder: TempDir,
    pub timeout: Duration,
    /// The id of the next run.
    pub id: u64,
}

impl Rig {
    pub fn new() -> Self {
        Self::with(|_| {})
    }

    pub fn with(adjust: impl FnOnce(&mut WardenOptions)) -> Self {
        let folder = tempfile::Builder::new().prefix("it's é ").tempdir().unwrap();
        let mut options = WardenOptions {
            env: std::env::vars_os().collect(),
            scratch: folder.path().join("scratch"),
            log: folder.path().join("live.log"),
            executable: Some(SUPERVISE.into()),
            ..WardenOptions::default()
        };
        adjust(&mut options);
        Self { warden: Warden::start(options).unwrap(), folder, timeout: PATIENCE, id: 1 }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn try_run(&mut self, program: Program, env: &[(&str, &str)]) -> io::Result<Exit> {
        let env: Vec<_> = env.iter().map(|&(name, value)| (name, value.as_ref())).collect();
        self.id += 1;
        self.warden.run(&Run {
            id: self.id - 1,
            program,
            cwd: self.folder.path(),
            env: &env,
            timeout: self.timeout,
            evidence_dir: Some(&self.folder.path().join("evidence")),
        })
    }

    pub fn run(&mut self, command: &str) -> Exit {
        self.try_run(Program::Script(&plain(command)), &[]).unwrap()
    }

    pub fn script(&mut self, pre: &[&str], command: &str, post: &[&str]) -> (Ending, String) {
        let script = Script { shell: Shell::NATIVE, pre, command, post };
        let exit = self.try_run(Program::Script(&script), &[]).unwrap();
        let log = self.log(&exit);
        (exit.ending, log)
    }

    pub fn log(&self, exit: &Exit) -> String {
        let bytes = exit.small_log.clone().unwrap_or_else(|| fs::read(self.path("live.log")).unwrap());
        assert_eq!(bytes.len() as u64, exit.log_bytes);
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

pub fn plain(command: &str) -> Script<'_> {
    Script { shell: Shell::NATIVE, pre: &[], command, post: &[] }
}

#[track_caller]
pub fn eventually(mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < PATIENCE, "waited in vain");
        thread::sleep(Duration::from_millis(5));
    }
}

#[track_caller]
pub fn assert_not_started(ending: &Ending, reason: &str) {
    assert!(matches!(ending, Ending::NotStarted(text) if text.contains(reason)), "{ending:?}");
}
