use std::{ffi::OsStr, fs, process::Command, thread, time::Duration};

use gyre_process::{
    Ending::{Cancelled, Exited, TimedOut},
    Program,
};

use crate::rig::{Rig, SUPERVISE, assert_not_started, eventually};

const POST: &[&str] = &["echo post %_commandExitCode% [%A%]"];
const SPINNER: &str = "@echo off\r\necho x>ready\r\n:again\r\ngoto again\r\n";
const START_SPINNER: &str = "start /b cmd /c spin.cmd\n:wait\nif not exist ready goto wait";

fn rig() -> Rig {
    let rig = Rig::new();
    fs::write(rig.path("five.cmd"), "@exit /b 5\r\n").unwrap();
    fs::write(rig.path("spin.cmd"), SPINNER).unwrap();
    rig
}

/// What this machine's cmd makes of a batch file's code after `call`: Wine 8 turns every failure into 1.
fn after_call(rig: &Rig, code: i32) -> i32 {
    fs::write(rig.path("called.cmd"), format!("@exit /b {code}\r\n")).unwrap();
    fs::write(rig.path("caller.cmd"), "@call called.cmd\r\n@exit %ERRORLEVEL%\r\n").unwrap();
    let status = Command::new("cmd").args(["/c", "caller.cmd"]).current_dir(rig.folder.path()).status();
    let seen = status.unwrap().code().unwrap();
    assert_eq!(seen == 0, code == 0);
    seen
}

/// Windows does not let the working folder of a running process be renamed.
fn is_unused(rig: &Rig) -> bool {
    fs::rename(rig.path("inner"), rig.path("moved")).is_ok()
}

fn rig_with_inner_folder() -> Rig {
    let rig = rig();
    fs::create_dir(rig.path("inner")).unwrap();
    fs::write(rig.path("inner/spin.cmd"), SPINNER).unwrap();
    rig
}

#[test]
fn post_commands_run_however_the_command_ends() {
    let mut rig = rig();
    let cases: &[(&[&str], &str, i32, &str)] = &[
        (&["set A=1"], "echo %A%", 0, "[1]"),
        (&["five.cmd", "set A=1", "cmd /c exit 3"], "echo fine", 0, "[1]"),
        (&["setlocal", "set A=1"], "exit /b 4", 4, "[1]"),
        (&[], "set A=2\nexit /b -1073741819", -1_073_741_819, "[2]"),
        (&["set A=1"], "five.cmd", 5, "[1]"),
        (&["set A=1"], "five.cmd\r\nexit /b 6", 6, "[1]"),
        (&["if 1==1 (", "set A=1", ")"], "cmd /c exit 1\nrem a comment", 1, "[1]"),
        (&["set A=1"], "exit 7", 7, "[]"),
    ];
    for &(pre, command, code, variable) in cases {
        let code = if command == "exit 7" { code } else { after_call(&rig, code) };
        let tail = format!("post {code} {variable}");
        let (ending, log) = rig.script(pre, command, POST);
        assert!(ending == Exited(code) && log.trim_end().ends_with(&tail), "{command}: {ending:?} {log:?}");
        assert_eq!(rig.script(pre, command, &[]).0, Exited(code), "{command}, without post commands");
    }
}

#[test]
fn only_the_command_decides_the_code() {
    let mut rig = rig();
    for post in ["exit 0", "exit /b 0", "set _commandExitCode=0", "five.cmd"] {
        let (ending, log) = rig.script(&[], "exit /b 3", &[post]);
        assert_eq!(ending, Exited(after_call(&rig, 3)), "{post}: {log}");
    }
    for pre in ["exit 0", "exit /b 0", "goto :eof"] {
        assert_not_started(&rig.script(&[pre], "echo command", &[]).0, "a pre command ended the shell");
    }
    assert_eq!(rig.run("exit -1073741819").ending, Exited(-1_073_741_819));
    assert_ne!(rig.run("no-such-program").ending, Exited(0));
}

#[test]
fn text_is_utf8() {
    let mut rig = rig();
    assert_eq!(rig.script(&[], "mkdir żółć", &[]), (Exited(0), String::new()));
    assert!(rig.path("żółć").is_dir());
}

#[test]
fn a_failed_start_says_why() {
    let mut rig = rig();
    assert_not_started(&rig.run(&"x".repeat(9000)).ending, "cmd takes 8191");
    let exit = rig.try_run(Program::Argv(&[OsStr::new("no-such-program")]), &[]).unwrap();
    assert_not_started(&exit.ending, "cannot run no-such-program");
}

#[test]
fn a_long_log_keeps_head_and_tail() {
    let mut rig = Rig::with(|options| options.log_cap = 100_000);
    fs::write(rig.path("big"), "0123456789\r\n".repeat(1_000_000)).unwrap();
    let exit = rig.run("echo head\ntype big\necho tail>&2");
    let log = rig.log(&exit);
    assert!(log.starts_with("head") && log.ends_with("tail\r\n") && exit.log_cut > 11_000_000);
}

#[test]
fn leftovers_are_killed_and_named() {
    let mut rig = rig_with_inner_folder();
    let exit = rig.run(&format!("cd inner\n{START_SPINNER}"));
    assert_eq!(exit.ending, Exited(0));
    assert!(matches!(&exit.leftovers[..], [only] if only.contains("cmd")), "{exit:?}");
    assert!(is_unused(&rig));
    assert!(rig.run("echo alone").leftovers.is_empty());
}

#[test]
fn a_timeout_records_the_tree_and_kills_it() {
    let mut rig = rig_with_inner_folder();
    rig.timeout = Duration::from_secs(3);
    let (ending, log) = rig.script(&["cd inner"], "cmd /c spin.cmd", &["echo post"]);
    assert_eq!(ending, TimedOut);
    assert!(log.starts_with("gyre: timed out") && log.lines().count() == 3, "{log}");
    assert!(rig.path("evidence/processes.txt").exists() && is_unused(&rig));
}

#[test]
fn cancelling_ends_that_run_only() {
    let mut rig = rig();
    let (canceller, id, ready) = (rig.warden.canceller(), rig.id, rig.path("ready"));
    thread::spawn(move || {
        eventually(|| ready.exists());
        canceller.cancel(id);
    });
    assert_eq!(rig.run("spin.cmd").ending, Cancelled);
    assert_eq!(rig.run("exit 3").ending, Exited(3));
}

#[test]
fn a_killed_agent_leaves_nothing() {
    let rig = rig_with_inner_folder();
    let mut agent = Command::new(SUPERVISE).arg(rig.path("inner")).arg("cmd /c spin.cmd").spawn().unwrap();
    eventually(|| rig.path("inner/ready").exists());
    assert!(!is_unused(&rig));
    agent.kill().unwrap();
    agent.wait().unwrap();
    eventually(|| is_unused(&rig));
}
