//! The console's rules with a shell script as the engine, then real modules in real engines.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::rig::{FAILED, PASSED, Ran, Rig};

/// A module whose `answer` returns 42, and whose function 1, `trap`, traps.
pub fn build_module(rig: &Rig, path: &str) {
    let text =
        r#"(module (func (export "answer") (result i32) i32.const 42) (func (export "trap") unreachable))"#;
    rig.write("m.wat", text);
    rig.tool(&format!("wat2wasm m.wat -o {path}"));
}

fn result_line(xml: &str) -> String {
    format!("STARTRESULTXML {} {} ENDRESULTXML", xml.len(), BASE64_STANDARD.encode(xml))
}

fn engine(rig: &Rig, script: &str, options: &str) -> Ran {
    rig.script("v8", script);
    rig.xharness(&format!("wasm test -e V8 -o out {options}"))
}

#[test]
fn the_engine_gets_its_arguments_in_order() {
    let options = "--engine-arg=--a --js-file=t.js --odd -- 'b c' --help";
    engine(&Rig::new(), r#"printf '<%s>' "$@""#, options).exits(0).says("<--a><t.js><--><b c><--help>");
}

#[test]
fn results_decide_when_the_exit_code_lies() {
    let rig = Rig::new();
    engine(&rig, &format!("echo {}", result_line(FAILED)), "").exits(1).says("A.Breaks");
    assert_eq!(rig.read("out/testResults.xml"), FAILED);
    engine(&rig, "true", "").exits(0);
    assert!(!rig.path("out/testResults.xml").exists());
    engine(&rig, &format!("echo {}", result_line(PASSED)), "").exits(0).says("Tests run: 1 Passed: 1");
    engine(&rig, &format!("printf dots...; echo {}", result_line(FAILED)), "").exits(1);
    engine(&rig, &format!("echo {}", &result_line(PASSED)[..60]), "").exits(71).says("cut short");
    engine(&rig, &format!("echo {}", result_line(&PASSED[..90])), "").exits(71).says("No usable results");
    engine(&rig, "echo Tests run: 2 Passed: 1 Inconclusive: 0 Failed: 1 Ignored: 0", "").exits(1);
    engine(&rig, &format!("echo {}; exit 1", result_line(FAILED)), "--expected-exit-code 1").exits(0);
    engine(&rig, "echo WASM EXIT 0", "-- --run WasmTestRunner.dll").exits(71).says("No usable results");
    engine(&rig, "echo WASM EXIT 3", "").exits(71);
    engine(&rig, "echo WASM EXIT 0; kill -SEGV $$", "").exits(71).says("139");
}

#[test]
fn error_patterns_are_read_as_people_save_them() {
    let rig = Rig::new();
    let text = "\u{feff}@out of (memory\r\n# note\r\n%assert(?!ion passed)\r\n%(\r\n";
    rig.write("p.txt", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    engine(&rig, "echo Assertion passed", "-p p.txt").exits(0).says("p.txt:4");
    engine(&rig, "echo 'OUT OF (MEMORY'", "-p p.txt").exits(80);
    let message = r#"echo '{"method":"console.error","arguments":["assert",1]}'"#;
    engine(&rig, message, "-p p.txt").exits(80).says("fail: assert 1");
}

#[test]
fn symbol_patterns_choose_what_is_named() {
    let rig = Rig::new();
    rig.write("map", "7:parse\n");
    rig.write(
        "patterns",
        "at (?<replaceSection>f(?<funcNum>\\d+))(?=!)\n#(?<funcNum>\\d+)\n\\$(?<funcNum>\\d+)\n",
    );
    engine(&rig, "echo 'at f7!'; echo '$8'", "-s map --symbol-patterns patterns").exits(0);
    assert_eq!(rig.read("out/wasm-console.log"), "at parse (f7)!\nat <unknown> ($8)\n");
}

#[test]
fn a_timeout_ends_the_whole_tree() {
    let rig = Rig::new();
    engine(&rig, "sleep 600 & echo $! >pid; wait", "--timeout 2").exits(70);
    assert_ne!(crate::rig::run(&mut rig.command("sh -c 'kill -0 $(cat pid)'")).code, 0);
}

#[test]
fn a_missing_engine_is_a_launch_failure() {
    Rig::new().xharness("wasm test -e V8 -o out --js-engine-path no-such").exits(83).says("no-such");
}

#[test]
fn no_line_of_a_flood_is_lost() {
    let rig = Rig::new();
    engine(&rig, "seq 100000; printf last", "-v=None").exits(0);
    let expected = (1..=100_000).map(|number| format!("{number}\n")).collect::<String>() + "last\n";
    assert!(rig.read("out/wasm-console.log") == expected);
}

#[test]
#[ignore = "needs node, jsc, js102 and wat2wasm"]
fn a_module_runs_in_each_javascript_engine() {
    let rig = Rig::new();
    build_module(&rig, "m.wasm");
    let script = r#"
        const isNode = typeof process !== "undefined", say = isNode ? console.log : print;
        const bytes = isNode ? require("fs").readFileSync("m.wasm") : read("m.wasm", "binary");
        const { answer, trap } = new WebAssembly.Instance(new WebAssembly.Module(bytes)).exports;
        try { trap() } catch (error) { say(error.stack) }
        say(RESULTS);
        say("WASM EXIT " + answer());
        (isNode ? process.exit : quit)(answer());"#;
    rig.write("runtime.js", script.replace("RESULTS", &format!("{:?}", result_line(PASSED))));
    rig.write("map", "0:answer\n1:my_trap\n");
    for engine in ["NodeJS", "JavaScriptCore", "SpiderMonkey"] {
        let ran =
            rig.xharness(&format!("wasm test -e {engine} -o out -s map --expected-exit-code 42")).exits(0);
        if engine != "JavaScriptCore" {
            ran.says("my_trap (wasm-function[1]");
        }
        assert_eq!(rig.read("out/testResults.xml"), PASSED);
        rig.xharness(&format!("wasm test -e {engine} -o out")).exits(71);
    }
}

#[test]
#[ignore = "needs wasmer and wat2wasm"]
fn a_module_runs_in_a_wasi_runtime() {
    crate::rig::isolated(|rig| {
        let line = result_line(PASSED);
        let module = format!(
            r#"(module
              (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
              (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
              (memory (export "memory") 1)
              (data (i32.const 16) "{line}\n")
              (func (export "_start")
                (i32.store (i32.const 0) (i32.const 16))
                (i32.store (i32.const 4) (i32.const {}))
                (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8)))
                (call $exit (i32.const 7))))"#,
            line.len() + 1
        );
        rig.write("m.wat", module);
        rig.tool("wat2wasm m.wat");
        rig.xharness("wasi test -e wasmer -o out --expected-exit-code=7 -- ./m.wasm").exits(0);
        assert_eq!(rig.read("out/testResults.xml"), PASSED);
        rig.xharness("wasi test -e wasmer -o out -- ./m.wasm").exits(71).says("exit code 7");
    });
}

#[test]
fn wasi_believes_the_forwarded_code_unless_the_runtime_fails() {
    let rig = Rig::new();
    rig.script("wasmtime", "echo WASM EXIT $1; exit $2");
    rig.xharness("wasi test -o out --expected-exit-code 42 -- 42 1").exits(0);
    rig.xharness("wasi test -o out -- 0 134").exits(71);
    assert_eq!(rig.read("out/wasi-console.log"), "WASM EXIT 0\n");
}
