//! A scratch folder in which `xharness` runs, and a way to cut a test off from the network.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs, thread};

use serde_json::Value;

pub const PASSED: &str = r#"<assemblies><assembly name="a.dll" total="1" passed="1" failed="0"><collection><test name="A.Adds" type="A" method="Adds" result="Pass"/></collection></assembly></assemblies>"#;
pub const FAILED: &str = r#"<assemblies><assembly name="a.dll" total="1" passed="0" failed="1"><collection><test name="A.Breaks" type="A" method="Breaks" result="Fail"/></collection></assembly></assemblies>"#;

pub struct Rig(tempfile::TempDir);

pub struct Ran {
    pub code: i32,
    pub text: String,
}

impl Rig {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|cause| panic!("{name}: {cause}"))
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    /// Puts a program first on `PATH`. Another process writes it, or a sibling test's fork could keep it busy.
    pub fn program(&self, name: &str, text: &str) {
        self.write("bin/.source", text);
        self.tool(&format!("cp bin/.source bin/{name}"));
        fs::set_permissions(self.path("bin").join(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    pub fn script(&self, name: &str, body: &str) {
        self.program(name, &format!("#!/bin/sh\n{body}\n"));
    }

    /// A shell-like line, with this folder as its working folder and its home.
    pub fn command(&self, line: &str) -> Command {
        let words = shlex::split(line).unwrap();
        let program = if words[0] == "xharness" { env!("CARGO_BIN_EXE_gyre-harness") } else { &words[0] };
        let mut command = Command::new(program);
        let path = format!("{}:{}", self.path("bin").display(), env::var("PATH").unwrap());
        command.args(&words[1..]).current_dir(self.0.path()).env("HOME", self.0.path()).env("PATH", path);
        command.env("ADB_MDNS", "0").env_remove("ADB_EXE_PATH");
        command
    }

    pub fn tool(&self, line: &str) {
        run(&mut self.command(line)).exits(0);
    }

    pub fn xharness(&self, line: &str) -> Ran {
        run(&mut self.command(&format!("xharness {line}")))
    }
}

pub fn run(command: &mut Command) -> Ran {
    let output = command.output().unwrap_or_else(|cause| panic!("{command:?}: {cause}"));
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    Ran { code: output.status.code().unwrap_or(-1), text }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}", self.text);
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.text.contains(words), "no {words:?} in:\n{}", self.text);
        self
    }
}

/// Runs the calling test again in namespaces of its own, where there is only loopback and no process outlives it.
pub fn isolated(test: impl FnOnce(Rig)) {
    const INSIDE: &str = "GYRE_TEST_ISOLATED";
    if env::var_os(INSIDE).is_some() {
        run(Command::new("ip").args(["link", "set", "lo", "up"])).exits(0);
        return test(Rig::new());
    }
    let mut again = Command::new("unshare");
    again.args(["--net", "--pid", "--fork", "--kill-child", "--mount-proc"]).arg(env::current_exe().unwrap());
    again.args(["--exact", "--ignored", thread::current().name().unwrap()]).env(INSIDE, "1");
    run(&mut again).exits(0).says("1 passed");
}
