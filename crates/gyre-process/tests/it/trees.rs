//! Nothing outlives a run.

use std::{
    fs,
    path::Path,
    process::Command,
    thread,
    time::{Duration, Instant},
};

use gyre_process::{
    Ending::{Cancelled, Exited, Signalled, TimedOut},
    Program,
};

use crate::rig::{Rig, SUPERVISE, eventually, plain};

/// Leaves a process in another session that ignores SIGTERM and holds the log open.
const DAEMON: &str = "(setsid sh -c 'trap \"\" TERM; touch up; exec sleep 100' &); until test -f up; do sleep 0.01; done; rm up";

/// How many processes work in `folder`.
fn running_in(folder: &Path) -> usize {
    let processes = fs::read_dir("/proc").unwrap().flatten();
    processes.filter(|entry| fs::read_link(entry.path().join("cwd")).is_ok_and(|cwd| cwd == folder)).count()
}

/// Runs `command`, and cancels it once it has made the file `ready`.
fn cancel_when_ready(rig: &mut Rig, command: &str) -> gyre_process::Exit {
    let (canceller, id, ready) = (rig.warden.canceller(), rig.id, rig.path("ready"));
    thread::scope(|scope| {
        scope.spawn(|| {
            eventually(|| ready.exists());
            canceller.cancel(id);
        });
        rig.run(command)
    })
}

#[test]
fn leftovers_are_killed_and_named() {
    let mut rig = Rig::new();
    let exit = rig.run(&format!("sleep 101 & {DAEMON}; sleep 0.2; echo done"));
    assert_eq!((&exit.ending, rig.log(&exit).as_str()), (&Exited(0), "done\n"));
    let mut commands: Vec<_> = exit.leftovers.iter().map(|label| label.split_once(' ').unwrap().1).collect();
    commands.sort();
    assert_eq!(commands, ["sleep 100", "sleep 101"]);
    assert_eq!(running_in(rig.folder.path()), 0);
    assert!(rig.run("true").leftovers.is_empty());
}

#[test]
fn a_leftover_that_floods_the_log_does_not_hold_it_up() {
    let mut rig = Rig::with(|options| options.log_cap = 10_000);
    assert_eq!(rig.run("setsid yes & sleep 0.05").ending, Exited(0));
    assert_eq!(running_in(rig.folder.path()), 0);
}

#[test]
fn orphans_are_reaped_during_the_run() {
    let command = "pid=$(sleep 0.05 >/dev/null & echo $!); while kill -0 $pid; do sleep 0.01; done";
    assert_eq!(Rig::new().run(command).ending, Exited(0));
}

#[test]
fn a_timeout_records_the_tree_then_asks_then_kills() {
    let mut rig = Rig::new();
    rig.timeout = Duration::from_secs(2);
    let stopped = "sh -c 'trap \"echo asked; exit\" TERM; kill -STOP $$' &";
    let exit = rig.run(&format!("{DAEMON}; {stopped} printf partial; sleep 102"));
    assert_eq!(exit.ending, TimedOut);
    let log = rig.log(&exit);
    for expected in ["partial", "asked", "\ngyre: timed out after 2s", "sleep 102 [sleeping", "[stopped"] {
        assert!(log.contains(expected), "no {expected:?} in {log}");
    }
    assert!(fs::read_to_string(rig.path("evidence/processes.txt")).unwrap().contains("sleep 100 [sleeping"));
    assert_eq!(fs::read_dir(rig.path("evidence")).unwrap().count(), 1, "a sleep needs no debugger");
    assert_eq!(exit.leftovers.len(), 1);
    assert_eq!(running_in(rig.folder.path()), 0);
}

#[test]
fn exiting_with_zero_when_asked_is_still_a_timeout() {
    let mut rig = Rig::new();
    rig.timeout = Duration::from_millis(200);
    assert_eq!(rig.run("trap 'exit 0' TERM; sleep 100 & wait").ending, TimedOut);
}

#[test]
fn cancelling_ends_that_run_only() {
    let mut rig = Rig::new();
    let exit = cancel_when_ready(&mut rig, &format!("{DAEMON}; echo so far; touch ready; exec sleep 100"));
    assert_eq!((&exit.ending, rig.log(&exit).as_str()), (&Cancelled, "so far\n"));
    assert_eq!(running_in(rig.folder.path()), 0);

    let canceller = rig.warden.canceller();
    canceller.cancel(rig.id - 1);
    canceller.cancel(rig.id + 1);
    assert_eq!(rig.run("sleep 0.05").ending, Exited(0));
    assert_eq!(rig.run("touch ran").ending, Cancelled);
    assert!(!rig.path("ran").exists());
}

#[test]
fn a_cancel_that_races_with_the_end_never_reaches_the_next_run() {
    let mut rig = Rig::new();
    for round in 0..100 {
        let (canceller, id) = (rig.warden.canceller(), rig.id);
        thread::scope(|scope| {
            scope.spawn(|| {
                thread::sleep(Duration::from_micros(round * 20));
                canceller.cancel(id);
            });
            assert!(matches!(rig.run("true").ending, Exited(0) | Cancelled));
            assert_eq!(rig.run("true").ending, Exited(0));
        });
    }
}

#[test]
fn processes_that_keep_forking_end_too() {
    // Each starts its successor and exits, for a bounded number of generations.
    let hop = "test $1 -gt 0 || { touch outlived; exit; }; $2 sh hop $(($1 - 1)) $2 &";
    let mut rig = Rig::new();
    fs::write(rig.path("hop"), hop).unwrap();
    let started = Instant::now();
    let command = "trap '' TERM; for i in 1 2; do sh hop 20000; sh hop 20000 setsid; done
        for i in $(seq 100); do sleep 100 & done; touch ready; wait";
    let exit = cancel_when_ready(&mut rig, command);
    assert_eq!(exit.ending, Cancelled);
    assert!(
        !rig.log(&exit).contains("could not kill") && !rig.path("outlived").exists(),
        "{:?}",
        started.elapsed()
    );
    assert!(exit.leftovers.last().unwrap().ends_with("more"));
    assert_eq!(running_in(rig.folder.path()), 0);
}

#[test]
fn a_command_may_signal_its_group_or_its_parent() {
    let mut rig = Rig::new();
    assert_eq!(rig.run(&format!("{DAEMON}; kill -9 0")).ending, Signalled(9));
    assert_eq!(rig.run("kill $PPID; kill -INT $PPID; kill -STOP $PPID; exit 3").ending, Exited(3));
    assert_eq!(running_in(rig.folder.path()), 0);
}

#[test]
fn a_killed_warden_is_an_error_leaves_nothing_and_is_replaced() {
    let mut rig = Rig::new();
    let command = format!("{DAEMON}; kill -9 $PPID; sleep 100");
    let error = rig.try_run(Program::Script(&plain(&command)), &[]).unwrap_err();
    assert!(error.to_string().contains("warden process died"), "{error}");
    assert_eq!(running_in(rig.folder.path()), 0);
    assert_eq!(rig.run("exit 3").ending, Exited(3));
}

#[test]
fn a_killed_agent_leaves_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let command = format!("{DAEMON}; touch ready; sleep 100");
    let mut agent = Command::new(SUPERVISE).arg(folder.path()).arg(command).spawn().unwrap();
    eventually(|| folder.path().join("ready").exists());
    assert!(running_in(folder.path()) >= 2);
    agent.kill().unwrap();
    agent.wait().unwrap();
    eventually(|| running_in(folder.path()) == 0);
}

#[test]
fn a_command_does_not_find_itself_in_the_process_list() {
    assert_eq!(Rig::new().run("grep -q some-server /proc/$$/cmdline; exit $?").ending, Exited(1));
}
