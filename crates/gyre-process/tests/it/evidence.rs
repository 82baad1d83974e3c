//! Stacks and dumps of hung programs, with real debuggers.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use gyre_process::Ending::TimedOut;

use crate::rig::Rig;

fn build(rig: &Rig, files: &[(&str, &str)], command: &str) {
    for (name, text) in files {
        fs::write(rig.path(name), text).unwrap();
    }
    let output = Command::new("sh").args(["-c", command]).current_dir(rig.folder.path()).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

/// Returns the log.
fn hang(rig: &mut Rig, command: &str, seconds: u64) -> String {
    rig.timeout = Duration::from_secs(seconds);
    let exit = rig.run(command);
    assert_eq!(exit.ending, TimedOut, "{}", rig.log(&exit));
    rig.log(&exit)
}

fn patient_rig() -> Rig {
    Rig::with(|options| options.evidence_budget = Duration::from_secs(60))
}

fn evidence(rig: &Rig) -> Vec<PathBuf> {
    fs::read_dir(rig.path("evidence")).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn mentions(file: &Path, text: &str) -> bool {
    String::from_utf8_lossy(&fs::read(file).unwrap()).contains(text)
}

const NATIVE: &[(&str, &str)] =
    &[("hang.c", "#include <unistd.h>\nvoid stuck_here(void) { sleep(100); }\nint main() { stuck_here(); }")];

#[test]
#[ignore = "needs gdb or eu-stack, and root"]
fn a_native_program_leaves_its_stack() {
    let mut rig = patient_rig();
    build(&rig, NATIVE, "cc -o hang hang.c");
    let log = hang(&mut rig, "./hang; true", 1);
    assert!(log.contains("finished: see"), "{log}");
    assert!(evidence(&rig).iter().any(|file| mentions(file, "stuck_here")));
}

#[test]
#[ignore = "needs a JDK"]
fn a_java_program_leaves_its_stack() {
    let mut rig = patient_rig();
    let source =
        "class Hang { public static void main(String[] a) throws Exception { Thread.sleep(100000); } }";
    build(&rig, &[("Hang.java", source)], "javac Hang.java");
    let log = hang(&mut rig, "java Hang", 3);
    assert!(log.contains("jstack on process"), "{log}");
    assert!(evidence(&rig).iter().any(|file| mentions(file, "Hang.main")));
}

#[test]
#[ignore = "needs dotnet and root"]
fn a_dotnet_program_leaves_a_dump() {
    let mut rig = patient_rig();
    // An MSBuild node that nobody talks to is a .NET program that waits, with nothing to compile.
    let log = hang(
        &mut rig,
        "DOTNET_CLI_TELEMETRY_OPTOUT=1 dotnet msbuild -nologo -nodemode:1 -nodereuse:false",
        3,
    );
    assert!(log.contains("createdump on process") && log.contains("finished"), "{log}");
    let dump = evidence(&rig).into_iter().find(|file| file.extension().unwrap() == "dmp").unwrap();
    assert!(fs::read(dump).unwrap().starts_with(b"\x7fELF"));
}

#[test]
fn a_debugger_that_hangs_is_killed_when_its_time_is_up() {
    let tools = tempfile::tempdir().unwrap();
    let mut rig = Rig::with(|options| {
        options.evidence_budget = Duration::from_millis(200);
        options.env = vec![("PATH".into(), format!("{}:/usr/bin:/bin", tools.path().display()).into())];
    });
    let stand_in = tools.path().join("eu-stack");
    let stand_in = stand_in.to_str().unwrap();
    build(&rig, &[("tool", "#!/bin/sh\nsleep 100")], &format!("install tool '{stand_in}'"));
    build(&rig, NATIVE, "cc -o hang hang.c");
    let log = hang(&mut rig, "./hang", 1);
    assert!(log.contains("eu-stack on process") && log.contains("ran out of time"), "{log}");
    rig.timeout = Duration::MAX;
    assert!(rig.run("true").leftovers.is_empty());
}
