//! gyre-runner's example suite, built for real and run through `xharness`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::rig::{Rig, isolated, run};
use crate::{apple, browsers};

const SOUND: &str = "-c suite.sound";

/// The folder `GYRE_WASM_RUST` holds a Rust that has the standard library for WebAssembly.
fn build(for_wasm: bool) -> PathBuf {
    let target =
        Path::new(env!("CARGO_TARGET_TMPDIR")).join(if for_wasm { "wasm-suite" } else { "native-suite" });
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .args(["build", "--offline", "-p", "gyre-runner", "--example", "suite", "--target-dir"])
        .arg(&target);
    if for_wasm {
        let rustc =
            env::var_os("GYRE_WASM_RUST").map(|folder| ("RUSTC", Path::new(&folder).join("bin/rustc")));
        cargo.args(["--target", "wasm32-unknown-unknown"]).envs(rustc);
    }
    run(cargo.env_remove("RUSTC_WRAPPER")).exits(0);
    target.join(if for_wasm {
        "wasm32-unknown-unknown/debug/examples/suite.wasm"
    } else {
        "debug/examples/suite"
    })
}

fn lay_out(rig: &Rig) {
    rig.write("app/tests.wasm", fs::read(build(true)).unwrap());
    rig.write("app/host.js", include_str!("../../../gyre-runner/src/host.js"));
    rig.write("app/index.html", "<!DOCTYPE html><script src=host.js></script>");
}

#[test]
#[ignore = "needs node and Rust for WebAssembly"]
fn the_suite_runs_in_node() {
    let rig = Rig::new();
    lay_out(&rig);
    let line = "wasm test -e NodeJS --js-file app/host.js -o out -- app/tests.wasm";
    rig.xharness(line)
        .exits(71)
        .says("Tests run: 4 Passed: 1 Inconclusive: 0 Failed: 2")
        .says("a tag's length");
    assert!(rig.read("out/testResults.xml").contains("ParseIntError"));
    rig.xharness(&format!("{line} {SOUND}")).exits(0);
}

#[test]
#[ignore = "needs root, Chromium and Rust for WebAssembly"]
fn the_suite_runs_in_chromium() {
    isolated(|rig| {
        lay_out(&rig);
        rig.xharness(&format!(
            "wasm test-browser -a app -o out {} --expected-exit-code 1",
            browsers::AS_ROOT
        ))
        .exits(0)
        .says("Tests run: 4 Passed: 1 Inconclusive: 0 Failed: 2 Ignored: 1");
    });
}

#[test]
#[ignore = "needs to run cargo"]
fn the_suite_reports_by_each_apple_channel() {
    let (rig, app) = (apple::mac(), format!("exec '{}'", build(false).display()));
    rig.script("iproxy", "exec sleep 600");
    for target in
        ["ios-simulator-64", "ios-simulator-64_17.2 --xj NUnitV3", "ios-device --device P17 --xj NUnitV2"]
    {
        apple::launch(&rig, "test", target, &app).exits(1).says("Failed: suite.broken.panics");
        apple::launch(&rig, "test", &format!("{target} {SOUND} --signal-app-end"), &app).exits(0);
    }
}
