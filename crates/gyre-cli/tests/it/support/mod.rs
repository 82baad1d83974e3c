//! Runs the real `gyre` program in a folder of its own.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

pub struct Sandbox {
    dir: tempfile::TempDir,
    env: Vec<(String, String)>,
}

impl Sandbox {
    pub fn new() -> Self {
        Self { dir: tempfile::Builder::new().prefix("gyre").tempdir().unwrap(), env: Vec::new() }
    }

    /// With `spec` as its `gyre.toml`.
    pub fn with_spec(spec: &str) -> Self {
        let sandbox = Self::new();
        sandbox.write("gyre.toml", spec);
        sandbox
    }

    /// Sets a variable for every later command.
    pub fn set(&mut self, name: &str, value: &str) {
        self.env.push((name.to_owned(), value.to_owned()));
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// Items find the sandbox as `$SANDBOX`.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_gyre"));
        command.args(args).current_dir(self.dir.path()).env_clear().stdin(Stdio::null());
        command.envs(std::env::vars_os().filter(|(name, _)| name == "PATH" || name == "HOME"));
        command
            .env("GYRE_HOME", self.path("home"))
            .env("SANDBOX", self.dir.path())
            .envs(self.env.iter().cloned());
        command
    }

    pub fn gyre(&self, args: &[&str]) -> Ran {
        self.start(args).finish()
    }

    pub fn start(&self, args: &[&str]) -> Running {
        Running::of(&mut self.command(args))
    }

    /// Runs the spec, checks the exit code, and gives the first job of the JSON report.
    #[track_caller]
    pub fn run(&self, exit_code: i32) -> Value {
        self.gyre(&["run", "--json", "--slots", "2"]).expect(exit_code).json()["jobs"][0].take()
    }

    /// The console log of an item of the latest job.
    #[track_caller]
    pub fn log(&self, item: &str) -> String {
        self.gyre(&["logs", "last", item]).expect(0).stdout
    }

    #[track_caller]
    pub fn wait_for_file(&self, name: &str) {
        eventually(name, || self.path(name).metadata().is_ok_and(|file| file.len() > 0));
    }
}

/// A process that is killed if the test ends first.
pub struct Running(Option<Child>);

impl Running {
    pub fn of(command: &mut Command) -> Self {
        Self(Some(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()))
    }

    /// For a process whose output goes elsewhere.
    pub fn adopt(child: Child) -> Self {
        Self(Some(child))
    }

    pub fn child(&mut self) -> &mut Child {
        self.0.as_mut().unwrap()
    }

    /// `name` is as `kill -s` takes it.
    pub fn signal(&mut self, name: &str) {
        let script = format!("kill -s {name} {}", self.child().id());
        assert!(Command::new("sh").args(["-c", &script]).status().unwrap().success());
    }

    pub fn finish(mut self) -> Ran {
        let Output { status, stdout, stderr } = self.0.take().unwrap().wait_with_output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Ran { code: status.code(), stdout: text(&stdout), stderr: text(&stderr) }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(mut child) = self.0.take() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn expect(self, exit_code: i32) -> Self {
        assert_eq!(self.code, Some(exit_code), "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in {self:?}"))
    }
}

/// The item of that name in a job's JSON.
#[track_caller]
pub fn item<'a>(job: &'a Value, name: &str) -> &'a Value {
    job["items"].as_array().unwrap().iter().find(|item| item["name"] == name).unwrap()
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let begun = Instant::now();
    while !holds() {
        assert!(begun.elapsed() < Duration::from_secs(90), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub fn is_alive(pid: &str) -> bool {
    let probe = format!("kill -0 {} 2>/dev/null", pid.trim());
    Command::new("sh").args(["-c", &probe]).status().unwrap().success()
}

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}

/// A script, `report FILE TEST...`, that writes a JUnit file. `a+` passed, `a-` failed and `a~` was skipped.
const REPORT: &str = r#"#!/bin/sh
file=$1; shift; mkdir -p "$(dirname "$file")"
{
  echo '<testsuite>'
  for test; do
    case $test in *-) body='<failure message="it broke">at Line.One</failure>';; *~) body='<skipped/>';; *) body=;; esac
    echo "<testcase classname='C' name='${test%?}'>$body</testcase>"
  done
  echo '</testsuite>'
} >"$file"
"#;

impl Sandbox {
    /// One item, `a`, whose command can call `report`. `more` is added to its table.
    pub fn with_tests(command: &str, more: &str) -> Self {
        let sandbox = Self::with_spec(&format!(
            "pre_commands = 'report() {{ sh \"$SANDBOX/report\" \"$@\"; }}'\n[[item]]\nname = 'a'\ncommand = '''\n{command}\n'''\n{more}"
        ));
        sandbox.write("report", REPORT);
        sandbox
    }

    pub fn with_rules(self, rules: &str) -> Self {
        self.write("eng/test-configuration.json", rules);
        self
    }
}

/// An item's total, passed, failed, skipped, quarantined and flaky tests.
pub fn counts(item: &Value) -> [u64; 6] {
    ["total", "passed", "failed", "skipped", "quarantined", "flaky"]
        .map(|key| item["tests"][key].as_u64().unwrap())
}
