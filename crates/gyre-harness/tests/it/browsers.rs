use crate::engines::build_module;
use crate::rig::{FAILED, PASSED, Rig, isolated};

/// Chromium refuses its sandbox to root.
pub const AS_ROOT: &str = "--browser-arg=--no-sandbox --browser-arg=--disable-gpu --timeout 240";

/// Behaves as .NET's JavaScript host does.
fn write_app(rig: &Rig, results: &str, ending: &str) {
    let page = r#"<!DOCTYPE html><html><body><script type="module">
        const socket = new WebSocket(`ws://${location.host}/console`);
        await new Promise((resolve) => (socket.onopen = resolve));
        const { instance } = await WebAssembly.instantiateStreaming(fetch("m.wasm"));
        console.log(document.compatMode, new URLSearchParams(location.search).getAll("arg"));
        for (let i = 0; i < 5000; i++) socket.send(JSON.stringify({ method: "console.log", payload: `line ${i}` }));
        await fetch("/test-results", { method: "POST", body: RESULTS });
        ENDING
        </script>"#;
    rig.write("app/index.html", page.replace("RESULTS", &format!("{results:?}")).replace("ENDING", ending));
    build_module(rig, "app/m.wasm");
}

fn passes_in(rig: &Rig, options: &str) {
    let ending = r#"socket.send("WASM EXIT");
        document.body.innerHTML = `<label id="tests_done">${instance.exports.answer()}</label>`;"#;
    write_app(rig, PASSED, ending);
    rig.xharness(&format!("wasm test-browser -a app -o out --expected-exit-code 42 {options} -- 'a&b c'"))
        .exits(0)
        .says(r#"CSS1Compat ["a&b c","-verbosity","Info"]"#);
    assert_eq!(rig.read("out/testResults.xml"), PASSED);
    assert_eq!(rig.read("out/wasm-console.log").matches("line ").count(), 5000);
}

#[test]
#[ignore = "needs root, Chromium and wat2wasm"]
fn chromium_runs_a_page_and_its_results_count() {
    isolated(|rig| {
        passes_in(&rig, AS_ROOT);
        write_app(&rig, FAILED, "console.log('WASM EXIT 0')");
        rig.xharness(&format!("wasm test-browser -a app -o out {AS_ROOT}")).exits(1).says("A.Breaks");
    });
}

#[test]
#[ignore = "needs root, Firefox and wat2wasm"]
fn firefox_runs_a_page() {
    isolated(|rig| passes_in(&rig, "-b firefox --timeout 400"));
}

#[test]
fn a_browser_that_fails_or_hangs_is_told_apart() {
    let rig = Rig::new();
    rig.xharness("wasm test-browser -a app -o out").exits(3).says("index.html does not exist");
    rig.write("app/index.html", "");
    rig.script("microsoft-edge", "echo try >>tries; echo no display; exit 1");
    rig.xharness("wasm test-browser -a app -o out -b edge").exits(83).says("no display");
    assert_eq!(rig.read("tries").lines().count(), 3);
    rig.script("chrome", "sleep 600");
    rig.xharness("wasm test-browser -a app -o out --timeout 1").exits(70).says("never opened");
}

#[test]
#[ignore = "needs node"]
fn safari_is_driven_by_webdriver() {
    let rig = Rig::new();
    rig.write("app/index.html", "");
    let stand_in = r#"#!/usr/bin/env node
        const http = require("http"), fs = require("fs");
        http.createServer(async (request, response) => {
          let body = "";
          for await (const chunk of request) body += chunk;
          fs.appendFileSync("calls", `${request.method} ${request.url}\n`);
          response.end(JSON.stringify({ value: { sessionId: "s" } }));
          if (!request.url.endsWith("/url")) return;
          const headers = { Connection: "Upgrade", Upgrade: "websocket", "Sec-WebSocket-Version": 13,
                            "Sec-WebSocket-Key": Buffer.alloc(16).toString("base64") };
          http.get(new URL("/console", JSON.parse(body).url), { headers }).on("upgrade", (_, socket) =>
            socket.write(Buffer.from("\x81\x8b\0\0\0\0WASM EXIT 0", "latin1")));
        }).listen(process.argv[3], "127.0.0.1");"#;
    rig.program("safaridriver", stand_in);
    rig.xharness("wasm test-browser -a app -o out -b Safari --timeout 60").exits(0);
    assert_eq!(rig.read("calls"), "POST /session\nPOST /session/s/url\nDELETE /session/s\n");
}
