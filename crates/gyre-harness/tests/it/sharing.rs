use std::thread;

use crate::android::script_adb;
use crate::rig::Rig;

const HOLD: &str = "android with-device --retry-file retry --reboot-file reboot -- job";

/// A job that fails as an `xharness` command would.
fn fails_with(rig: &Rig, code: i32, is_device: bool) {
    let entry = format!(r#"[{{"platform":"android","exitCode":{code},"isDevice":{is_device}}}]"#);
    rig.script(
        "job",
        &format!("rm -f retry reboot; echo '{entry}' >$XHARNESS_DIAGNOSTICS_PATH; exit {code}"),
    );
}

#[test]
fn no_two_runs_hold_one_device() {
    let rig = Rig::new();
    script_adb(&rig, "echo a device; echo b device");
    rig.script("job", "mkdir held-$ANDROID_SERIAL && sleep 0.3 && rmdir held-$XHARNESS_DEVICE");
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| rig.xharness(HOLD).exits(0));
        }
    });
}

#[test]
fn infrastructure_codes_ask_for_a_retry_or_a_reboot() {
    for (code, is_device, asked) in [
        (1, false, [false, false]),
        (78, false, [true, false]),
        (81, false, [true, true]),
        (81, true, [true, false]),
        (82, true, [false, false]),
        (91, true, [true, true]),
    ] {
        let rig = Rig::new();
        script_adb(&rig, "echo a device");
        fails_with(&rig, code, is_device);
        rig.xharness(HOLD).exits(code);
        assert_eq!(["retry", "reboot"].map(|name| rig.path(name).exists()), asked, "{code} {is_device}");
    }
}

#[test]
fn a_device_that_keeps_failing_is_benched() {
    let rig = Rig::new();
    script_adb(&rig, "echo a device; echo b device");
    fails_with(&rig, 91, true);
    for device in ["a", "a", "a", "b", "b", "b"] {
        rig.xharness(HOLD).exits(91).says(&format!("Holding {device}"));
    }
    rig.xharness(HOLD).exits(89).says("Benched");
    assert!(rig.read("retry").contains("89"));
}

#[test]
fn a_bad_apk_benches_no_device() {
    let rig = Rig::new();
    script_adb(&rig, "echo a device;; *' install '*) echo 'Failure [INSTALL_PARSE_FAILED_NO_CERTIFICATES]'");
    rig.write("a.apk", [&b"PK\x05\x06"[..], &[0; 18]].concat());
    let xharness = env!("CARGO_BIN_EXE_gyre-harness");
    rig.script("job", &format!("'{xharness}' android install -a a.apk -p a -o out"));
    for _ in 0..4 {
        rig.xharness(HOLD).exits(78);
    }
}
