use std::{ffi::OsString, fs, os::unix::process::ExitStatusExt, process::Command, time::Duration};

use gyre_process::{
    Ending::{self, Exited, Signalled},
    Script, Shell, crash_name, signal_name,
};

use crate::rig::{Rig, assert_not_started};

const POST: &[&str] = &["echo \"post $_commandExitCode ${A-none}\""];

/// Pre commands, the command, its ending, and how the log ends after `POST`.
const CASES: &[(&[&str], &str, Ending, &str)] = &[
    (&["A=1"], "echo $A", Exited(0), "1\npost 0 1\n"),
    (&["false"], "A=2; (exit 3)", Exited(3), "post 3 2\n"),
    (&["if true", "then A=1", "fi"], "exit 4", Exited(4), "post 4 1\n"),
    (&["A=1 # note"], "false # note", Exited(1), "post 1 1\n"),
    (&["set -eu", "A=1", "test -f missing && A=2"], "false; echo no", Exited(1), "post 1 1\n"),
    (&[], "A=2; set -e; sh -c 'exit 5'; exit 0", Exited(5), "post 5 2\n"),
    (&["A=1"], "trap 'echo bye' EXIT; exit 6", Exited(6), "bye\npost 6 1\n"),
    (&["A=1"], "trap 'exit 7' EXIT; true", Exited(7), "post 7 1\n"),
    (&["set -e", "A=1", "trap 'echo bye' EXIT"], "false; true", Exited(1), "post 1 1\nbye\n"),
    (&["A=1"], "exec sh -c 'exit 8'", Exited(8), "post 8 1\n"),
    (&["A=1"], "e=exec; $e sh -c 'exit 9'", Exited(9), "post 9 none\n"),
    (&["A=1"], "exec >/dev/null", Exited(0), "post 0 1\n"),
    (&["A=1"], "if then", Exited(2), "post 2 1\n"),
    (&["A=1"], "echo 'open", Exited(2), "post 2 1\n"),
    (&["A=1"], "true &", Exited(0), "post 0 1\n"),
    (&["A=1"], "cat <<E\r\nit's $A\r\nE\r\n", Exited(0), "it's 1\npost 0 1\n"),
    (&["A=1"], "", Exited(0), "post 0 1\n"),
    (&[], "kill -TERM $$", Signalled(15), "post 143 none\n"),
    (&[], "sh -c 'kill -KILL $$'; exit $?", Exited(137), "post 137 none\n"),
];

#[test]
fn post_commands_run_however_the_command_ends() {
    let mut rig = Rig::new();
    for (pre, command, ending, tail) in CASES {
        let (actual, log) = rig.script(pre, command, POST);
        assert!(actual == *ending && log.ends_with(tail), "{command}: {actual:?} {log:?}");
        assert_eq!(log.matches("post ").count(), 1, "{command}: {log:?}");
        assert_eq!(rig.script(pre, command, &[]).0, *ending, "{command}, without post commands");
    }
}

/// As a container runner would use it.
fn check_without_a_warden(shell: &[&str]) {
    let folder = tempfile::tempdir().unwrap();
    for (pre, command, ending, tail) in CASES {
        let mut log = Vec::new();
        let mut run = |argv: &[OsString]| {
            let output = Command::new(shell[0]).args(&shell[1..]).args(&argv[1..]).output().unwrap();
            log.extend(output.stdout);
            output.status.code().map_or_else(|| Signalled(output.status.signal().unwrap()), Exited)
        };
        let script = Script { shell: Shell::Posix, pre, command, post: POST };
        let prepared = script.prepare(folder.path(), folder.path(), None).unwrap();
        let conclusion = prepared.conclude(run(&prepared.argv)).unwrap();
        conclusion.post_argv.as_deref().map(run);
        let log = String::from_utf8(log).unwrap();
        assert!(conclusion.ending == *ending && log.ends_with(tail), "{command}: {conclusion:?} {log:?}");
    }
}

#[test]
#[ignore = "needs bash"]
fn scripts_work_where_sh_is_bash() {
    check_without_a_warden(&["bash", "--posix"]);
}

#[test]
#[ignore = "needs busybox"]
fn scripts_work_where_sh_is_busybox() {
    check_without_a_warden(&["busybox", "sh"]);
}

#[test]
fn post_commands_cannot_change_the_code() {
    let mut rig = Rig::new();
    for post in
        ["exit 0", "exit 9", "_commandExitCode=0", "exec true", "if then", "kill 0", "trap 'exit 0' EXIT"]
    {
        for (command, code) in [("true", 0), ("false", 1), ("exit 3", 3), ("exec false", 1)] {
            let (ending, log) = rig.script(&[], command, &["echo once", post]);
            assert_eq!((ending, log.matches("once").count()), (Exited(code), 1), "{command}, then {post}");
        }
    }
}

#[test]
fn a_pre_command_that_ends_the_shell_is_never_a_pass() {
    let mut rig = Rig::new();
    for pre in ["exit 0", "exit 100", "exec true", "set -e; false", "kill $$"] {
        for post in [POST, &[]] {
            assert_eq!(rig.script(&["true"], "true", post).0, Exited(0));
            let (ending, log) = rig.script(&[pre], "echo command", post);
            assert_not_started(&ending, "a pre command ended the shell");
            assert!(log.starts_with("gyre: a pre command"), "{log}");
        }
    }
}

#[test]
fn the_folder_is_shared() {
    let mut rig = Rig::new();
    fs::create_dir_all(rig.path("a/b")).unwrap();
    rig.script(&["cd a"], "cd b; exit 1", &["touch here"]);
    assert!(rig.path("a/b/here").exists());
}

#[test]
fn post_commands_do_not_run_after_a_timeout_and_share_its_limit() {
    let mut rig = Rig::new();
    rig.timeout = Duration::from_millis(200);
    assert_eq!(rig.script(&[], "sleep 60", &["touch ran"]).0, Ending::TimedOut);
    assert!(!rig.path("ran").exists());
    assert_eq!(rig.script(&[], "true", &["sleep 60"]).0, Ending::TimedOut);
    assert_eq!(rig.script(&[], "kill $$", &["sleep 60"]).0, Ending::TimedOut);
}

#[test]
fn commands_may_be_megabytes_long_or_look_like_options() {
    let mut rig = Rig::new();
    let command = format!("A='{}'; echo ${{#A}}", "x".repeat(3 << 20));
    assert_eq!(rig.script(&[], &command, &[]), (Exited(0), "3145728\n".to_owned()));
    assert_eq!(rig.script(&["true"], &command, &["echo post"]), (Exited(0), "3145728\npost\n".to_owned()));
    assert_eq!(rig.run("-v").ending, Exited(127));
    assert_not_started(&rig.run("echo \0").ending, "NUL");
}

#[test]
fn crashes_have_names() {
    let Signalled(signal) = Rig::new().run("ulimit -c 0; kill -SEGV $$").ending else { panic!() };
    assert_eq!(signal_name(signal), Some("SIGSEGV"));
    assert_eq!(crash_name(Shell::Posix, 134), Some("SIGABRT"));
    assert_eq!(crash_name(Shell::Cmd, -1_073_741_819), Some("STATUS_ACCESS_VIOLATION"));
    for code in [i32::MIN, 0, 1, 11, 128, 255] {
        assert_eq!((crash_name(Shell::Posix, code), crash_name(Shell::Cmd, code)), (None, None));
    }
}
