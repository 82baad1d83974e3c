//! What a warden costs, against the plainest tools that do the same work. Needs a Unix machine.

use std::{
    env,
    path::Path,
    process::{Command, Stdio},
    sync::atomic::{AtomicU64, Ordering},
    thread,
    time::{Duration, Instant},
};

use gyre_process::{Ending, Program, Run, Script, Shell, Warden, WardenOptions};

const ROUNDS: usize = 7;
const ITEMS: u64 = 1000;
const FLOOD: &str = "dd if=/dev/zero bs=65536 count=16384 2>/dev/null";

fn main() {
    gyre_process::warden_entry();
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let echo = Script { shell: Shell::Posix, pre: &[], command: "echo hi", post: &[] };
    let xargs = format!("yes 'echo hi' | head -n {ITEMS} | tr '\\n' '\\0' | xargs -0 -n1 -P2 /bin/sh -c");

    compare("1,000 commands on 2 slots, against xargs", || run_many(folder, &echo), || shell(&xargs));
    let wrapped = Script { pre: &["A=1"], post: &["echo $A"], ..echo };
    compare("The same with pre and post commands", || run_many(folder, &wrapped), || shell(&xargs));
    compare(
        "1 GiB of output, against a pipe to cat",
        || run(&mut start(folder, 0), folder, &Script { command: FLOOD, ..echo }),
        || shell(&format!("{FLOOD} | cat")),
    );
    compare(
        "Start, one command and stop, against sh alone",
        || run(&mut start(folder, 1), folder, &echo),
        || shell(echo.command),
    );
}

/// Prints the medians of alternating rounds.
fn compare(title: &str, ours: impl Fn(), baseline: impl Fn()) {
    let time = |work: &dyn Fn()| {
        let started = Instant::now();
        work();
        started.elapsed()
    };
    let (ours, baseline): (Vec<_>, Vec<_>) = (0..ROUNDS).map(|_| (time(&ours), time(&baseline))).unzip();
    let [ours, baseline] = [ours, baseline].map(|mut times| *times.select_nth_unstable(ROUNDS / 2).1);
    println!("{title}: {ours:.2?} / {baseline:.2?} = {:.2}", ours.div_duration_f64(baseline));
}

fn start(folder: &Path, slot: u32) -> Warden {
    let scratch = folder.join(slot.to_string());
    let log = scratch.join("log");
    Warden::start(WardenOptions { env: env::vars_os().collect(), scratch, log, ..Default::default() })
        .unwrap()
}

fn run(warden: &mut Warden, cwd: &Path, script: &Script) {
    let program = Program::Script(script);
    let run = Run { id: 0, program, cwd, env: &[], timeout: Duration::from_secs(600), evidence_dir: None };
    let exit = warden.run(&run).unwrap();
    assert!(exit.ending == Ending::Exited(0) && exit.log_bytes > 0);
}

fn run_many(folder: &Path, script: &Script) {
    let taken = AtomicU64::new(0);
    let work = |slot| {
        let mut warden = start(folder, slot);
        while taken.fetch_add(1, Ordering::Relaxed) < ITEMS {
            run(&mut warden, folder, script);
        }
    };
    thread::scope(|scope| {
        scope.spawn(|| work(0));
        work(1);
    });
}

fn shell(command: &str) {
    assert!(Command::new("/bin/sh").args(["-c", command]).stdout(Stdio::null()).status().unwrap().success());
}
