//! Device tests as work items. adb, xcrun and the engine are scripts here: gyre-harness tests the real ones.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::{Sandbox, assert_contains, item};

const RESULTS: &str = r#"<assemblies><assembly name="a"><collection><test name="A.B" result="Pass"/></collection></assembly></assemblies>"#;
/// A zip with nothing in it, and so an APK for any ABI.
const EMPTY_APK: &[u8] = b"PK\x05\x06\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0";
/// One device, whose first install fails, and which notices two apps at once.
const ADB: &str = r#"cd "$SANDBOX"; for last; do :; done
case "$*" in
devices*) echo List of devices attached; echo phone device;;
*sdk) echo 33;; *abilist) echo x86;; *boot_completed) echo 1;;
*" install "*) if mkdir refused 2>/dev/null; then exit 1; fi;;
*instrument*) mkdir busy && sleep 0.2 && rmdir busy || touch overlapped
    echo INSTRUMENTATION_RESULT: return-code=0; echo INSTRUMENTATION_RESULT: test-results-path=/r;;
*" pull "*) cp results.xml "$last/testResults.xml";;
esac"#;

fn with_tool(spec: &str, name: &str, script: &str) -> Sandbox {
    let mut sandbox = Sandbox::with_spec(spec);
    sandbox.write("results.xml", RESULTS);
    sandbox.write(&format!("bin/{name}"), format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(sandbox.path("bin").join(name), fs::Permissions::from_mode(0o755)).unwrap();
    sandbox.set("PATH", &format!("{}:/usr/bin:/bin", sandbox.path("bin").display()));
    sandbox.set("HOME", &sandbox.path("user").display().to_string());
    sandbox
}

#[test]
fn both_programs_take_the_harness_command_line() {
    assert_contains(&Sandbox::new().gyre(&["harness", "help"]).expect(2).stdout, "android test");
    let output = std::process::Command::new(env!("CARGO_BIN_EXE_xharness")).arg("version").output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout).trim(), env!("CARGO_PKG_VERSION"));
}

#[test]
fn android_items_take_turns_and_a_failed_install_is_retried() {
    let spec = r#"[[item]]
        name = "apk"
        matrix = { n = [1, 2] }
        android = { app = "my app.apk", package = "net.app", arguments = ["--arg", "k=a b"] }"#;
    let sandbox = with_tool(spec, "adb", ADB);
    sandbox.write("my app.apk", EMPTY_APK);
    let job = sandbox.run(0);
    let items = ["apk (n=1)", "apk (n=2)"].map(|name| item(&job, name));
    assert_eq!(items.iter().map(|item| item["attempts"].as_u64().unwrap()).sum::<u64>(), 3);
    assert!(items.iter().all(|item| item["tests"]["passed"] == 1) && !sandbox.path("overlapped").exists());
}

#[test]
fn a_bundle_arrives_under_its_name() {
    let xcrun = r#"cd "$SANDBOX"; for last; do :; done
        case $2 in
        list) echo '{"runtimes":[{"identifier":"com.apple.CoreSimulator.SimRuntime.iOS-18-0"}],
            "devices":{"com.apple.CoreSimulator.SimRuntime.iOS-18-0":[{"udid":"U",
            "deviceTypeIdentifier":"com.apple.CoreSimulator.SimDeviceType.iPhone-11-Pro"}]}}';;
        install) basename "$last" >installed;;
        get_app_container) pwd;;
        launch) mkdir Documents; cp results.xml Documents/test-results.xml;;
        esac"#;
    let spec = "[[item]]\nname = 'ios'\napple = { app = 'My Tests.app', target = 'ios-simulator-64' }";
    let sandbox = with_tool(spec, "xcrun", xcrun);
    let list = "<plist><dict><key>CFBundleIdentifier</key><string>net.app</string></dict></plist>";
    sandbox.write("My Tests.app/Info.plist", list);
    assert_eq!(item(&sandbox.run(0), "ios")["tests"]["total"], 1);
    assert_eq!(sandbox.read("installed"), "My Tests.app\n");
}

#[test]
fn a_wasm_item_expects_the_apps_exit_code() {
    let spec = "[[item]]\nname = 'js'\nexpected_exit_code = 42\nwasm = { app = 'site', engine = 'V8', file = 'a.js' }";
    let sandbox = with_tool(spec, "v8", r#"sh "$1""#);
    for (script, code) in [("exit 42", 0), ("exit 0", 1)] {
        sandbox.write("site/a.js", script);
        sandbox.run(code);
    }
}
