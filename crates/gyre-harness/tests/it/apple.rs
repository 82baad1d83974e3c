//! Stand-ins for Xcode's programs, with listings in the shape of public recordings, and real sockets.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;
use std::{fs, thread};

use serde_json::{Value, json};

use crate::rig::{FAILED, PASSED, Ran, Rig};

const SUMMARY: &str = "echo Tests run: 1 Passed: 1 Inconclusive: 0 Failed: 0 Ignored: 0";
const REPORTS: &str = "Library/Logs/DiagnosticReports";
const CRASH: &str = r#"{"app_name":"Tests","bug_type":"309","bundleID":"net.tests"}"#;

fn listing(versions: &[&str], with_devices: bool) -> String {
    let id = |version: &str| format!("com.apple.CoreSimulator.SimRuntime.iOS-{}", version.replace('.', "-"));
    let runtime =
        |v: &&str| json!({"identifier": id(v), "name": format!("iOS {v}"), "version": v, "buildversion": v});
    let devices = versions.iter().filter(|_| with_devices).map(|version| {
        let udid = if versions.len() == 1 { "NEW".into() } else { format!("SIM-{version}") };
        let kind = "com.apple.CoreSimulator.SimDeviceType.iPhone-11-Pro";
        (id(version), json!([{"udid": udid, "name": "iPhone 11 Pro", "state": "Shutdown", "deviceTypeIdentifier": kind}]))
    });
    json!({"runtimes": versions.iter().map(runtime).collect::<Value>(), "devices": devices.collect::<Value>()}).to_string()
}

pub fn mac() -> Rig {
    let rig = Rig::new();
    rig.program("xcrun", include_str!("xcrun.sh"));
    rig.script("xcode-select", "echo $PWD/Xcode.app/Contents/Developer");
    rig.script("sudo", "exit 1");
    rig.script("log", "exec sleep 600");
    rig.write("simulators.json", listing(&["9.3", "17.2", "18.1"], true));
    let phone = |udid, version, transport| {
        json!({
            "connectionProperties": {"pairingState": "paired", "transportType": transport, "tunnelState": "disconnected"},
            "deviceProperties": {"name": format!("Phone {version}"), "osVersionNumber": version},
            "hardwareProperties": {"platform": "iOS", "udid": udid},
        })
    };
    let phones =
        [phone("FAR", "18.0", "localNetwork"), phone("P18", "18.2", "wired"), phone("P17", "17.3", "wired")];
    rig.write("devices.json", json!({"result": {"devices": phones}}).to_string());
    let keys = [("Identifier", "net.tests"), ("Name", "Tests"), ("Executable", "Tests")];
    let keys = keys.map(|(key, value)| format!("<key>CFBundle{key}</key><string>{value}</string>")).concat();
    for path in ["Tests.app/Info.plist", "Tests.app/Contents/Info.plist"] {
        rig.write(path, format!(r#"<?xml version="1.0"?><plist version="1.0"><dict>{keys}</dict></plist>"#));
    }
    for (name, content) in
        [("passed", PASSED), ("failed", FAILED), ("crash", CRASH), ("data/Documents/.keep", "")]
    {
        rig.write(name, content);
    }
    rig.write(&format!("{REPORTS}/Tests-old.ips"), CRASH);
    rig
}

pub fn launch(rig: &Rig, command: &str, target: &str, app: &str) -> Ran {
    rig.script("app", app);
    let bundle = if command.starts_with("just") { "net.tests" } else { "Tests.app" };
    rig.xharness(&format!("apple {command} -a {bundle} -o out -t {target}"))
}

fn outputs(rig: &Rig, prefix: &str) -> Vec<String> {
    let names =
        fs::read_dir(rig.path("out")).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name.starts_with(prefix)).collect()
}

/// Runs `apple test` with this process as the app's network side. The app goes on once `talk` has ended.
fn over_socket(rig: &Rig, target: &str, talk: impl FnOnce(u16) + Send, then: &str) -> Ran {
    thread::scope(|scope| {
        scope.spawn(|| {
            let told = (0..6000).find_map(|_| {
                thread::sleep(Duration::from_millis(10));
                fs::read_to_string(rig.path("port")).ok()?.trim().parse().ok()
            });
            talk(told.expect("the app was launched"));
            rig.write("talked", "");
        });
        let wait = "echo $NUNIT_HOSTPORT >port; until [ -e talked ]; do sleep 0.05; done";
        launch(rig, "test", &format!("{target} --timeout 90"), &format!("{wait}; {then}"))
    })
}

fn send(port: u16, text: &str) {
    TcpStream::connect(("127.0.0.1", port)).unwrap().write_all(text.as_bytes()).unwrap();
}

#[test]
fn results_come_by_file_and_an_old_file_counts_for_nothing() {
    let rig = mac();
    let app = "cp $WHICH data/Documents/test-results.xml; echo $NUNIT_RUN_ALL $NUNIT_SKIPPED_CLASSES";
    launch(&rig, "test", "ios-simulator-64 --set-env WHICH=failed -c A -c B --reset-simulator", app).exits(1);
    assert_eq!(rig.read("out/net.tests.log"), "false A,B\n");
    let calls = rig.read("calls");
    let steps = ["erase SIM-18.1", "bootstatus", "simctl install", "simctl launch"];
    assert!(
        steps.map(|step| calls.find(step).unwrap()).is_sorted()
            && calls.ends_with("uninstall SIM-18.1 net.tests\n")
    );
    assert_eq!(rig.read(&format!("out/{}", outputs(&rig, "xunit-test-ios-simulator-64-")[0])), FAILED);
    launch(&rig, "just-test", "ios-simulator-64 --set-env WHICH=passed", app).exits(0);
    launch(&rig, "just-test", "ios-simulator-64", "true").exits(80).says("exited early");
}

#[test]
fn results_come_over_the_network_after_a_probe() {
    let talk = |port| {
        ["ping\n", &format!("<TouchUnitTestRun><NUnitOutput>{PASSED}</NUnitOutput>")]
            .map(|text| send(port, text))
    };
    over_socket(&mac(), "ios-simulator-64_17.2", |port| _ = talk(port), "true").exits(0).says("Passed: 1");
}

#[test]
#[ignore = "needs root"]
fn hardware_on_the_network_is_told_the_macs_addresses() {
    crate::rig::isolated(|_| {
        let rig = mac();
        rig.script("ifconfig", "printf '\\tinet %s netmask 0xff000000\\n' 127.0.0.1 192.0.2.1 192.0.2.2");
        let target = "ios-device --device P17 --communication-channel Network";
        over_socket(&rig, target, |port| send(port, FAILED), "echo $NUNIT_HOSTNAME").exits(1);
        assert_eq!(rig.read("out/net.tests.log"), "192.0.2.1,192.0.2.2\n");
    });
}

#[test]
fn a_dropped_connection_is_no_crash() {
    over_socket(&mac(), "ios-simulator-64_17.2", |port| send(port, &PASSED[..90]), SUMMARY)
        .exits(92)
        .says("dropped");
}

#[test]
fn an_app_that_never_connects_is_no_crash() {
    let rig = mac();
    launch(&rig, "test", "ios-simulator-64_17.2", SUMMARY).exits(92).says("never connected");
    assert_eq!(outputs(&rig, "vsts-nunit-tcp-connection").len(), 1);
}

#[test]
fn time_limits_tell_a_launch_from_a_run() {
    launch(&mac(), "test", "ios-simulator-64_17.2 --lt 2", "sleep 600").exits(90);
    let rig = mac();
    launch(&rig, "just-test", "ios-simulator-64 --timeout 4", "sleep 600").exits(70);
    assert!(rig.read("calls").contains("terminate SIM-18.1 net.tests"));
}

#[test]
fn only_the_apps_new_crash_reports_are_kept() {
    let rig = mac();
    let other = format!(r#"echo '{{"bundleID":"net.other"}}' >{REPORTS}/Other.ips"#);
    let app = format!("{other}; cp crash {REPORTS}/.new; mv {REPORTS}/.new {REPORTS}/Tests-new.ips");
    launch(&rig, "test", "ios-simulator-64", &app).exits(80).says("The app crashed");
    assert_eq!((outputs(&rig, "Tests-"), outputs(&rig, "Other")), (vec!["Tests-new.ips".into()], vec![]));
}

#[test]
fn a_crash_on_hardware_is_fetched_and_symbolicated() {
    let rig = mac();
    rig.script("symbolicatecrash", "echo main.c:7");
    let resources = "Xcode.app/Contents/SharedFrameworks/DVTFoundation.framework/Versions/A/Resources";
    rig.tool(&format!("mkdir -p {resources} Xcode.app/Contents/Developer reports"));
    rig.tool(&format!("cp bin/symbolicatecrash {resources}"));
    launch(&rig, "test", "ios-device", "cp crash reports/Tests-1.ips; exit 1").exits(80).says("P18");
    assert_eq!(rig.read("out/Tests-1.symbolicated.log"), "main.c:7\n");
}

#[test]
fn results_come_through_a_tunnel_and_the_tag_ends_the_run() {
    let rig = mac();
    rig.script("iproxy", "exec sleep 600");
    let talk = |port| {
        let tunnel = TcpListener::bind(("127.0.0.1", port)).unwrap();
        drop(tunnel.accept().unwrap());
        let (mut stream, mut greeting) = (tunnel.accept().unwrap().0, [0; 4]);
        stream.read_exact(&mut greeting).unwrap();
        assert_eq!(&greeting, b"ping");
        stream.write_all(PASSED.as_bytes()).unwrap();
    };
    let then = "[ $APP_END_TAG = $RUN_END_TAG ] && echo $RUN_END_TAG; sleep 600";
    over_socket(&rig, "ios-device --device 'phone 17.3' --signal-app-end", talk, then).exits(0);
    launch(&rig, "run", "ios-device --signal-app-end --timeout 60", then).exits(0);
}

#[test]
fn run_finds_the_exit_code() {
    let rig = mac();
    launch(&rig, "run", "ios-simulator-64 --expected-exit-code 42", "echo DOTNET.APP_EXIT_CODE: 42").exits(0);
    launch(&rig, "run", "ios-simulator-64", "echo DOTNET.APP_EXIT_CODE: -1").exits(71);
    launch(&rig, "just-run", "ios-device", "echo The app terminated with the exit code 3.; exit 3").exits(71);
    launch(&rig, "just-run", "ios-device --expected-exit-code 42", "true").exits(82);
    launch(&rig, "just-run", "ios-device", "echo ERROR: The application failed to launch.; exit 1").exits(83);
    rig.tool("mkdir Tests.app/Contents/MacOS");
    rig.tool("ln -s ../../../bin/app Tests.app/Contents/MacOS/Tests");
    launch(&rig, "run", "maccatalyst --expected-exit-code 7 -- 7", "exit $1").exits(0);
    launch(&rig, "just-run", "maccatalyst", "true").exits(3);
}

#[test]
fn install_failures_are_refined() {
    let rig = mac();
    for (refusal, code) in [("No code signature found", 87), ("The device is locked", 89), ("no room", 78)] {
        rig.write("refusal", refusal);
        launch(&rig, "install", "ios-device", "true").exits(code).says(refusal);
    }
    rig.xharness("apple install -a None.app -o out -t ios-device").exits(4);
    rig.xharness("apple install -a Tests.app -o out -t ios").exits(3).says("no target");
}

#[test]
fn devices_are_found_or_made() {
    let rig = mac();
    let device = |words: &str| rig.xharness(&format!("apple device {words}"));
    assert_eq!(device("ios-simulator-64").exits(0).text, "SIM-18.1\n");
    assert_eq!(device("ios-device --wireless").exits(0).text, "FAR\n");
    device("ios-simulator-64_16.0").exits(81).says("iOS 17.2");
    device("tvos-device").exits(81);
    rig.write("state.json", rig.xharness("apple state --json").exits(0).text);
    assert_eq!(rig.json("state.json")["Devices"][1]["UDID"], "P17");
    rig.write("simulators.json", listing(&["17.2"], false));
    rig.write("created.json", listing(&["17.2"], true));
    assert_eq!(device("ios-simulator-64").exits(0).text, "NEW\n");
    assert!(rig.read("calls").contains("(iOS 17.2) - created by XHarness"));
}

#[test]
fn mlaunch_is_used_where_it_is_given() {
    let rig = mac();
    let fields = "<DeviceClass>iPhone</DeviceClass><DeviceIdentifier>M1</DeviceIdentifier><Name>Old</Name>";
    let xml = format!(
        "\u{feff}<MTouch><Device>{fields}<ProductVersion>13.3</ProductVersion><IsPaired>True</IsPaired></Device></MTouch>"
    );
    rig.write("devices.xml", xml);
    let lists = "--listdev=*) cp devices.xml ${word#*=};; --list-crash-reports=*) touch ${word#*=};;";
    rig.script("mlaunch", &format!(r#"echo "$*" >>launched; for word; do case $word in {lists} esac; done"#));
    launch(&rig, "run", "ios-device --mlaunch bin/mlaunch --set-env A=1 -- go", "exit 9").exits(0);
    let expected =
        "-setenv=A=1 -argument=go --disable-memory-limits --devname M1 --launchdevbundleid net.tests";
    assert!(rig.read("launched").contains(expected) && !rig.path("calls").exists());
}

#[test]
fn runtimes_are_listed_found_and_installed() {
    let rig = mac();
    let entry = |version: &str| {
        let id = format!("com.apple.dmg.iPhoneSimulatorSDK{}", version.replace('.', "_"));
        format!(
            "<dict><key>name</key><string>iOS {version} Simulator</string><key>identifier</key><string>{id}</string>\
             <key>simulatorVersion</key><dict><key>buildUpdate</key><string>{version}</string></dict></dict>"
        )
    };
    let entries = entry("17.2") + &entry("17.5");
    rig.write(
        "index",
        format!("<plist><dict><key>downloadables</key><array>{entries}</array></dict></plist>"),
    );
    rig.script("curl", "cat index");
    rig.xharness("apple simulators list").exits(0).says("iOS 17.5 Simulator (not installed)");
    rig.xharness("apple simulators find ios-simulator_17.2").exits(0);
    rig.xharness("apple simulators find ios-simulator_17.5")
        .exits(81)
        .says("com.apple.dmg.iPhoneSimulatorSDK17_5");
    rig.xharness("apple simulators install ios-simulator_17.2 ios-simulator_17.5").exits(0);
    assert_eq!(rig.read("calls").matches("-downloadPlatform iOS -buildVersion 17.").count(), 1);
    rig.xharness("apple simulators install ios-simulator_99.0").exits(81);
    rig.xharness("apple simulators install").exits(3);
}
