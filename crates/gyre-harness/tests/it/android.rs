//! The real adb and a real APK, with a scripted device.

use std::fs;
use std::sync::Arc;

use crate::adb_device;
use crate::rig::{FAILED, PASSED, Rig, isolated};

const TEST: &str = "android test -a app.apk -p net.app -o out";
const RESULTS: &str = "INSTRUMENTATION_RESULT: test-results-path=/data/app/testResults.xml";
const RETURNED: &str = "INSTRUMENTATION_RESULT: return-code=0";

fn with_device(test: impl FnOnce(&Rig)) {
    isolated(|rig| {
        rig.write("AndroidManifest.xml", r#"<manifest package="net.app"><application/></manifest>"#);
        rig.write("raw/lib/x86_64/libtiny.so", "code");
        let framework = "/usr/share/android-framework-res/framework-res.apk";
        rig.tool(&format!("aapt package -f -M AndroidManifest.xml -I {framework} -F app.apk raw"));
        rig.script("systemctl", "exit 1");
        rig.script(
            "getprop",
            "case $1 in *sdk) echo 33;; *abilist) echo x86_64,x86;; *model) echo Pixel;;
             *boot*) if [ -e booting ]; then rm booting; else echo 1; fi;; *) echo;; esac",
        );
        rig.script(
            "cmd",
            r#"case $2 in uninstall) rm -f installed.apk; echo Success; exit;; esac
            while [ "$1" != -S ]; do shift; done; head -c $2 >installed.apk
            if [ -s refusals ]; then head -1 refusals; sed -i 1d refusals; else echo Success; fi"#,
        );
        rig.script("pm", "echo package:net.app.other; [ ! -e installed.apk ] || echo package:net.app");
        rig.script("am", r#"[ $1 = instrument ] || exit 0; printf '<%s>' "$@" >arguments; . ./instrument"#);
        rig.script(
            "logcat",
            r#"[ ! -e lost ] || exit 1; echo 'I DOTNET  : from the app'; echo 'I other: x'"#,
        );
        rig.script(
            "bugreportz",
            "case $1 in -v) echo 1.1 >&2;; *) echo zip >data/b.zip; echo OK:/data/b.zip;; esac",
        );
        rig.script("run-as", r#"shift; "$@""#);
        rig.write("data/local/tmp/.keep", "");
        rig.write("data/app/testResults.xml", PASSED);
        reports(&rig, &[RESULTS, RETURNED]);
        let rig = Arc::new(rig);
        adb_device::listen(rig.clone(), 5555);
        test(&rig);
    });
}

fn reports(rig: &Rig, lines: &[&str]) {
    rig.write("instrument", format!("cat <<END\n{}\nINSTRUMENTATION_CODE: -1\nEND", lines.join("\n")));
}

#[test]
#[ignore = "needs root, adb and aapt"]
fn a_test_installs_runs_collects_and_uninstalls() {
    with_device(|rig| {
        rig.write("booting", "");
        rig.write("data/extra/deep/note.txt", "note");
        let options = r#"-i net.app.Runner --arg "k=a b;'c'" --dev-out /data/extra --diagnostics d.json"#;
        rig.xharness(&format!("{TEST} {options}"))
            .exits(0)
            .says("from the app")
            .says("<<XHARNESS_RESULT_END>>");
        assert_eq!(rig.read("arguments"), "<instrument><-e><k><a b;'c'><-w><net.app/net.app.Runner>");
        assert_eq!(rig.read("out/testResults.xml"), PASSED);
        assert_eq!(rig.read("out/extra/deep/note.txt"), "note");
        assert!(rig.read("out/adb-logcat-net.app-net.app.Runner.log").contains("other"));
        assert!(!rig.path("installed.apk").exists());
        assert_eq!(rig.json("out/xharness-result.json")["environment"]["target"]["model"], "Pixel");
        let entry = &rig.json("d.json")[0];
        assert_eq!((&entry["targetOS"], &entry["isDevice"]), (&"API 33".into(), &false.into()));
    });
}

#[test]
#[ignore = "needs root, adb and aapt"]
fn each_way_to_fail_has_its_code() {
    with_device(|rig| {
        let run = "android run -p net.app -o out";
        rig.xharness(run).exits(81).says("No device has net.app");
        rig.xharness("android install -a app.apk -p net.app -o out").exits(0);
        assert_eq!(fs::read(rig.path("installed.apk")).unwrap(), fs::read(rig.path("app.apk")).unwrap());
        rig.xharness(run).exits(0);
        rig.write("data/app/testResults.xml", FAILED);
        rig.xharness(run).exits(1).says("A.Breaks");
        fs::remove_file(rig.path("data/app/testResults.xml")).unwrap();
        rig.xharness(run).exits(84);
        rig.write("data/private/r.xml", PASSED);
        reports(rig, &["INSTRUMENTATION_RESULT: test-results-path=/data/private/r.xml", RETURNED]);
        rig.xharness(run).exits(0);
        rig.script("run-as", "exit 1");
        rig.xharness(run).exits(84).says("Permission denied");
        reports(rig, &["INSTRUMENTATION_RESULT: return-code=42"]);
        rig.xharness(run).exits(1);
        rig.xharness(&format!("{run} --expected-exit-code 42")).exits(0);
        reports(rig, &[]);
        rig.xharness(run).exits(82);
        reports(rig, &["INSTRUMENTATION_RESULT: shortMsg=Process crashed."]);
        rig.xharness(run).exits(80);
        assert_eq!(rig.read("out/adb-bugreport-net.app.zip"), "zip\n");
        rig.write("instrument", "sleep 60");
        rig.xharness(&format!("{run} --timeout 1")).exits(70);
        reports(rig, &[RETURNED]);
        rig.write("lost", "");
        rig.xharness(run).exits(88);
        rig.xharness("android uninstall -p net.app").exits(0);
        assert!(!rig.path("installed.apk").exists());
    });
}

#[test]
#[ignore = "needs root, adb and aapt"]
fn failed_installs_are_cured_once_each() {
    with_device(|rig| {
        let full = "Failure [INSTALL_FAILED_INSUFFICIENT_STORAGE]\n";
        rig.write("refusals", format!("cmd: Failure calling service package: Broken pipe (32)\n{full}"));
        rig.xharness(TEST).exits(0).says("Restarting the adb server").says("Rebooting");
        assert_eq!(rig.read("calls").matches("reboot\n").count(), 1);
        rig.write("refusals", "Failure [INSTALL_PARSE_FAILED_NO_CERTIFICATES]\n");
        rig.xharness(TEST).exits(78).says("NO_CERTIFICATES");
    });
}

#[test]
#[ignore = "needs root, adb and aapt"]
fn devices_are_chosen_by_abi_and_api() {
    with_device(|rig| {
        assert_eq!(rig.xharness("android device -a app.apk --api 33").exits(0).text, "emulator-5554\n");
        rig.xharness("android device --api 30").exits(81).says("API 33");
        rig.xharness("android device --device-arch arm64-v8a").exits(81);
        rig.xharness("android device --device-arch arm64-v8a -a app.apk").exits(3);
        rig.xharness("android device -a none.apk").exits(4);
        rig.write("state.json", rig.xharness("android state --json").exits(0).text);
        assert_eq!(rig.json("state.json")["Emulators"][0]["SupportedArchitectures"][1], "x86");
        rig.xharness("android adb -- shell 'echo hi; exit 9'").exits(9).says("hi");
    });
}

#[test]
#[ignore = "needs root, adb and aapt"]
fn headless_tests_are_pushed_run_and_removed() {
    with_device(|rig| {
        rig.write("rt/dotnet", "");
        rig.write("suite/run.sh", "#!/bin/sh\ncd ${0%/*}; test -x $2 && cp given.xml testResults.xml\n");
        let line = "android-headless test -p suite -r rt -a a.dll --ts run.sh -o out";
        for (results, code) in [(PASSED, 0), (FAILED, 1)] {
            rig.write("suite/given.xml", results);
            rig.xharness(line).exits(code);
            assert_eq!(rig.read("out/testResults.xml"), results);
        }
        rig.write("suite/run.sh", "#!/bin/sh\nexit 9");
        rig.xharness(line).exits(9);
        assert!(
            rig.path("out/adb-bugreport-a.dll.zip").exists() && !rig.path("data/local/tmp/suite").exists()
        );
    });
}

/// An adb that is a script, for states that the scripted device cannot be in.
pub fn script_adb(rig: &Rig, devices: &str) {
    rig.script("systemctl", "exit 1");
    let answers =
        "*sdk) echo 33;; *abilist) echo x86;; *boot_completed) echo 1;; *'emu restart') touch cured;;";
    let list = format!("devices*) echo List of devices attached; {devices};;");
    rig.script("adb", &format!(r#"echo "$*" >>calls; case "$*" in {list} {answers} esac"#));
}

#[test]
fn an_offline_emulator_gets_ever_stronger_cures() {
    let rig = Rig::new();
    script_adb(&rig, "[ -e cured ] && echo emulator-5554 device || echo emulator-5554 offline");
    rig.xharness("android device --lt 6").exits(0);
    let calls = rig.read("calls");
    assert!(
        ["reconnect offline", "kill-server", "emu restart"].map(|cure| calls.find(cure).unwrap()).is_sorted()
    );
    script_adb(&rig, "echo phone unauthorized");
    rig.xharness("android device --lt 0").exits(81).says("phone: unauthorized");
}
