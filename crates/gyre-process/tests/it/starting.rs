//! What a command gets, and what becomes of its output.

use std::{ffi::OsStr, fs, os::unix::fs::PermissionsExt, process::Command, thread};

use gyre_process::{Ending::Exited, Program, Run, User};

use crate::rig::{PATIENCE, Rig, SUPERVISE, assert_not_started, eventually, plain};

#[test]
fn output_is_merged_in_order_and_input_is_empty() {
    let mut rig = Rig::new();
    let exit = rig.run("echo a; echo b >&2; cat; echo c >/dev/stdout; exit 3");
    assert_eq!((&exit.ending, rig.log(&exit).as_str()), (&Exited(3), "a\nb\nc\n"));
    assert!(exit.leftovers.is_empty() && exit.log_error.is_none());
}

#[test]
fn the_environment_is_the_base_and_the_run_and_nothing_else() {
    let mut rig = Rig::with(|options| options.env = vec![("A".into(), "1".into()), ("B".into(), "2".into())]);
    let env = Program::Argv(&[OsStr::new("env")]);
    let exit = rig.try_run(env, &[("B", "3"), ("C", "4"), ("C", "$5 é")]).unwrap();
    assert_eq!(rig.log(&exit), "A=1\nB=3\nC=$5 é\n");
    let exit = rig.try_run(env, &[]).unwrap();
    assert_eq!(rig.log(&exit), "A=1\nB=2\n");
}

#[test]
fn a_failed_start_says_why() {
    let mut rig = Rig::new();
    let huge = "x".repeat(8 << 20);
    let mut ending = |argv: &[&str], env: &[(&str, &str)]| {
        let argv: Vec<_> = argv.iter().map(OsStr::new).collect();
        rig.try_run(Program::Argv(&argv), env).unwrap().ending
    };
    assert_not_started(&ending(&["true"], &[("TESTS", &huge)]), "the largest variable is TESTS");
    assert_not_started(&ending(&["true"], &[("A=B", "")]), "name of an environment variable");
    assert_not_started(&ending(&["true"], &[("A", "\0")]), "NUL");
    assert_not_started(&ending(&["true"], &[("PATH", "/nowhere")]), "cannot run true");
    assert_not_started(&ending(&["./live.log"], &[]), "Permission denied");
    assert_not_started(&ending(&[], &[]), "no program");
    assert_eq!(ending(&["true"], &[]), Exited(0));

    let (script, cwd) = (plain("true"), rig.path("gone"));
    let run = Run {
        id: 0,
        program: Program::Script(&script),
        cwd: &cwd,
        env: &[],
        timeout: PATIENCE,
        evidence_dir: None,
    };
    assert_not_started(&rig.warden.run(&run).unwrap().ending, "cannot enter the folder");
}

#[test]
#[cfg(target_os = "linux")]
fn signals_and_descriptors_of_the_agent_do_not_reach_commands() {
    let folder = tempfile::tempdir().unwrap();
    let agent = r#"trap '' INT HUP; exec "$0" "$1" 'ls /proc/$$/fd; exec grep -E "^Sig(Blk|Ign)" /proc/self/status' 7</dev/null"#;
    assert!(
        Command::new("sh")
            .args(["-c", agent, SUPERVISE])
            .arg(folder.path())
            .output()
            .unwrap()
            .status
            .success()
    );
    let log = fs::read_to_string(folder.path().join("console.log")).unwrap();
    // The shell keeps its script open under a high number.
    let lines: Vec<_> = log.lines().filter(|line| !["10", "255"].contains(line)).collect();
    assert_eq!(lines, ["0", "1", "2", "SigBlk:\t0000000000000000", "SigIgn:\t0000000000000000"]);
}

#[test]
fn the_log_is_live_and_starts_empty_each_time() {
    let mut rig = Rig::new();
    assert_eq!(rig.run("head -c 100000 /dev/zero").log_bytes, 100_000);
    let (log, seen) = (rig.path("live.log"), rig.path("seen"));
    let watcher = thread::spawn(move || {
        eventually(|| fs::read(&log).is_ok_and(|bytes| bytes == b"first\n"));
        fs::write(seen, "").unwrap();
    });
    let exit = rig.run("echo first; until test -f seen; do sleep 0.01; done; echo second");
    watcher.join().unwrap();
    assert_eq!(rig.log(&exit), "first\nsecond\n");
}

#[test]
fn a_long_log_keeps_head_and_tail() {
    let mut rig = Rig::with(|options| options.log_cap = 100_000);
    let exit = rig.run("echo head; head -c 50000000 /dev/zero; echo tail");
    let log = rig.log(&exit);
    assert!(log.starts_with("head\n") && log.ends_with("tail\n") && log.len() < 100_100);
    assert!(log.contains("49900010 bytes were cut") && exit.log_cut == 49_900_010);
}

#[test]
fn a_log_that_cannot_be_written_is_reported_and_does_not_stop_the_command() {
    let wrapper = tempfile::tempdir().unwrap();
    let limited = wrapper.path().join("limited");
    // Written by another process, so that no child of a parallel test has it open when it is executed.
    let write = r#"printf '#!/bin/sh\nulimit -f 8\nexec "%s" "$@"\n' "$0" >"$1"; chmod +x "$1""#;
    assert!(Command::new("sh").args(["-c", write, SUPERVISE]).arg(&limited).status().unwrap().success());
    let mut rig = Rig::with(|options| options.executable = Some(limited));
    let exit = rig.run("head -c 1000000 /dev/zero");
    assert_eq!(exit.ending, Exited(0));
    assert!(exit.log_error.unwrap().contains("live.log"));
    assert_eq!(rig.run("echo fits").log_error, None);
}

#[test]
fn users_are_looked_up() {
    assert_eq!(User::named("root").unwrap().uid, 0);
    assert!(User::named("-no such user").unwrap_err().to_string().contains("no user"));
}

#[test]
#[ignore = "needs root"]
fn commands_run_as_another_user() {
    let user = User { uid: 54321, gid: 54322, groups: vec![54323] };
    let mut rig = Rig::with(|options| options.user = Some(user));
    fs::set_permissions(rig.folder.path(), fs::Permissions::from_mode(0o755)).unwrap();
    let command = "id -G >/dev/stdout; kill -9 $PPID 2>/dev/null || exit 4";
    let result = rig.script(&["id -u"], command, &["echo $_commandExitCode"]);
    assert_eq!(result, (Exited(4), "54321\n54322 54323\n4\n".to_owned()));
}
