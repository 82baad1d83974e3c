use crate::rig::{Rig, run};

#[test]
fn help_and_unknown_commands_have_their_codes() {
    let rig = Rig::new();
    rig.xharness("").exits(1).says("xharness help");
    rig.xharness("dance").exits(1).says("Unknown command: dance");
    rig.xharness("help").exits(2).says("wasi test");
    rig.xharness("help wasm").exits(2).says("wasm webserver");
    rig.xharness("help wasm test").exits(2).says("--engine, -e=V8|");
    rig.xharness("wasm test -h").exits(2).says("XHarness exit code: 2 (HELP_SHOWN)");
    assert_eq!(rig.xharness("version").exits(0).text.trim(), env!("CARGO_PKG_VERSION"));
}

#[test]
fn bad_arguments_are_named_and_leave_no_diagnostics() {
    let rig = Rig::new();
    for (line, cause) in [
        ("-o out", "--engine is required"),
        ("-o out -e 1", "--engine takes one of V8"),
        ("-o out -e v8 --timeout 5m", "--timeout takes seconds"),
        ("-e v8 -o", "--output-directory needs a value"),
        ("-o out -e v8 -p none.txt", "none.txt"),
    ] {
        rig.xharness(&format!("wasm test --diagnostics d.json {line}")).exits(3).says(cause);
    }
    assert!(!rig.path("d.json").exists());
}

#[test]
fn each_command_adds_to_the_diagnostics_file() {
    let rig = Rig::new();
    rig.script("node", r#"[ "$1" = --version ] && echo v1.2 && exit; echo hello; exit $2"#);
    rig.xharness("wasm test /e:nodejs -oout --diagnostics=d.json -- 0").exits(0);
    let mut second = rig.command("xharness wasm test -e NodeJS -o out -- 5");
    second.env("XHARNESS_DIAGNOSTICS_PATH", "d.json").env("XHARNESS_LOG_WITH_TIMESTAMPS", "True");
    run(&mut second).exits(71).says("] info: hello").says("XHarness exit code: 71 (GENERAL_FAILURE)");
    let entries = rig.json("d.json");
    assert_eq!((&entries[0]["exitCode"], &entries[1]["exitCode"]), (&0.into(), &71.into()));
    assert_eq!((&entries[1]["platform"], &entries[1]["targetOS"]), (&"wasm".into(), &"v1.2".into()));
    assert!(entries[0].get("device").is_none());
}
