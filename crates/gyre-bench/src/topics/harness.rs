//! What `xharness` adds to an engine, a browser and adb.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use anyhow::{Result, ensure};

use crate::rig::Rig;
use crate::stopwatch::medians;
use crate::table::{Amount, Goal, MIB, Row, thousands};

const LINES: usize = 1_000_000;
/// A device that answers at once, so that only the harness is left to measure. It notes each call.
const ADB: &str = r#"#!/bin/sh
echo "$*" >>calls
case "$*" in
devices*) printf 'List of devices attached\nphone device\n';;
*sdk) echo 33;; *abilist) echo x86;; *boot_completed) echo 1;;
*instrument*) echo INSTRUMENTATION_RESULT: return-code=0;;
esac
"#;
/// Both sides of the browser's row run where there is only loopback.
const OFFLINE: &str = r#"exec unshare --map-root-user --net --pid --fork --kill-child --mount-proc \
    sh -c 'ip link set lo up && exec "$@"' sh "$@""#;

pub fn run(rig: &Rig) -> Result<Vec<Row>> {
    Ok([engine(rig)?, vec![browser(rig)?, android(rig)?]].into_iter().flatten().collect())
}

fn harness(rig: &Rig, line: &str) -> std::process::Command {
    let mut command = rig.gyre(&["harness"]);
    command.args(line.split(' '));
    command
}

fn added(work: &str, seconds: f64, limit: f64) -> Row {
    Row::under(work, Amount::Seconds(seconds.max(0.0)), Amount::Seconds(limit))
}

fn engine(rig: &Rig) -> Result<Vec<Row>> {
    const WORK: &str = "What `xharness wasm test` adds to Node";
    if rig.find("node").is_none() {
        return Ok(vec![Row::not_run(WORK, "node")]);
    }
    let test = harness(rig, "wasm test -e NodeJS -o out");
    fs::write(rig.path("runtime.js"), "console.log('WASM EXIT 0')")?;
    let [difference] = medians(rig.bench.many_rounds(), || {
        Ok([rig.seconds(&test)? - rig.seconds(rig.command("node").arg("runtime.js"))?])
    })?;
    // Node's own memory would hide the harness's, so the engine here is `seq`.
    let peak = |lines: usize| -> Result<f64> {
        let line = format!("wasm test -e SpiderMonkey --js-engine-path seq --js-file {lines} -o out");
        let bytes = rig.measure(0, &harness(rig, &line))?.usage.bytes;
        let kept = fs::read_to_string(rig.path("out/wasm-console.log"))?.lines().count();
        ensure!(kept == lines, "{kept} of {lines} console lines were kept");
        Ok(bytes)
    };
    let lines = rig.bench.scaled(LINES);
    let growth = Amount::Bytes((peak(lines)? - peak(1)?).max(0.0));
    let work = format!("Memory that {} console lines add", thousands(lines));
    Ok(vec![added(WORK, difference, 0.02), Row::under(work, growth, Amount::Bytes(2.0 * MIB))])
}

fn browser(rig: &Rig) -> Result<Row> {
    const WORK: &str = "`xharness wasm test-browser`";
    if rig.find("chromium").is_none() {
        return Ok(Row::not_run(WORK, "chromium"));
    }
    fs::create_dir(rig.path("app"))?;
    fs::write(
        rig.path("app/index.html"),
        "<p id=tests_done>0</p><script>console.log('WASM EXIT 0')</script>",
    )?;
    let test =
        harness(rig, "wasm test-browser -a app -o out --browser-path chromium --browser-arg=--no-sandbox");
    let bare = "chromium --headless --no-sandbox --user-data-dir=profile --dump-dom app/index.html";
    let [gyre, bare] = medians(rig.bench.rounds, || {
        rig.remove(&["profile"])?;
        let gyre = rig.seconds(rig.shell(OFFLINE).arg(test.get_program()).args(test.get_args()))?;
        Ok([gyre, rig.seconds(rig.shell(OFFLINE).args(bare.split(' ')))?])
    })?;
    Ok(Row::timed(WORK, gyre, "`chromium --dump-dom`", bare, Goal::Times(1.2)))
}

fn android(rig: &Rig) -> Result<Row> {
    let adb = rig.path("adb");
    fs::write(&adb, ADB)?;
    fs::set_permissions(&adb, fs::Permissions::from_mode(0o755))?;
    // A zip with nothing in it.
    fs::write(rig.path("app.apk"), [&b"PK\x05\x06"[..], &[0; 18]].concat())?;
    let mut test = harness(rig, "android test -a app.apk -p net.app -o out");
    test.env("ADB_EXE_PATH", &adb);
    let replay = rig.shell(r#"while read -r call; do ./adb "$call"; done <made"#);
    let [difference] = medians(rig.bench.many_rounds(), || {
        rig.remove(&["calls"])?;
        let gyre = rig.seconds(&test)?;
        fs::rename(rig.path("calls"), rig.path("made"))?;
        Ok([gyre - rig.seconds(&replay)?])
    })?;
    Ok(added("What `xharness android test` adds to its calls of a scripted adb", difference, 0.1))
}
