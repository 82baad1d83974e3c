//! `wasm test` and `wasi test`: an engine whose output is the app's console.

use std::path::{Path, PathBuf};
use std::time::Duration;

use gyre_process::Ending;

use super::console::{Console, prefer_failure};
use super::server::{self, Server};
use crate::exit::{Code, Result, bail};
use crate::options::{Args, Kind, Opt, opt};
use crate::process::{self, Call, TICK};
use crate::record::{self, Record};

pub const JS_ENGINE: Opt =
    opt("engine|e", Kind::Choice(&["V8", "JavaScriptCore", "SpiderMonkey", "NodeJS"]), "The engine");
const ENGINE_ARG: Opt = opt("engine-arg", Kind::Text, "An argument for the engine; may be repeated");
const JS_PATH: Opt = opt("js-engine-path", Kind::Text, "The engine's program, if it is not on PATH");
const JS_FILE: Opt = opt("js-file", Kind::Text, "The script to run (runtime.js)");
pub const JS: &[Opt] = &[ENGINE_ARG, JS_PATH, JS_FILE];

const WASI_ENGINE: Opt = opt("engine|e", Kind::Choice(&["WasmTime", "Wasmer"]), "The runtime (WasmTime)");
const WASI_PATH: Opt = opt("wasm-engine-path", Kind::Text, "The runtime's program, if it is not on PATH");
pub const WASI: &[Opt] = &[WASI_ENGINE, ENGINE_ARG, WASI_PATH];

pub fn javascript(args: &Args, record: &mut Record) -> Result {
    let engine = args.required(JS_ENGINE);
    let (names, separator, version): (&[&str], _, &[&str]) = match engine {
        "V8" => (&["v8", "d8"], Some("--"), &["-e", "console.log(this.version())"]),
        "JavaScriptCore" => (&["jsc"], Some("--"), &[]),
        "SpiderMonkey" => (&["sm", "js140", "js128", "js115", "js102"], None, &[]),
        _ => (&["node"], None, &["--version"]),
    };
    let mut console = Console::open(args, "wasm-console.log")?;
    let program = find(args, JS_PATH, names, version, record)?;
    let server = start_server(args)?;
    let variables = server.iter().flat_map(|server| server.variables(args));
    let mut call = Call::new(program)
        .args(args.all(ENGINE_ARG))
        .arg(args.text(JS_FILE).unwrap_or("runtime.js"))
        .args(separator)
        .args(variables.map(|variable| format!("--setenv={variable}")));
    if engine == "NodeJS" {
        call = call.env("LANG", super::locale(args));
    }
    let code = run(call, args, &mut console)?;
    if !console.has_exited {
        debug!("The app printed no WASM EXIT line");
    }
    // JavaScriptCore exits with 0 whatever the app asks for.
    let code = prefer_failure(Some(code), console.forwarded_code).unwrap_or(code);
    console.verdict(code)
}

pub fn wasi(args: &Args, record: &mut Record) -> Result {
    let is_wasmer = args.text(WASI_ENGINE) == Some("Wasmer");
    let mut console = Console::open(args, "wasi-console.log")?;
    let program =
        find(args, WASI_PATH, &[if is_wasmer { "wasmer" } else { "wasmtime" }], &["--version"], record)?;
    let server = start_server(args)?;
    let variables = server.iter().flat_map(|server| server.variables(args));
    let call = Call::new(program)
        .args(is_wasmer.then_some("run"))
        .args(args.all(ENGINE_ARG))
        .args(variables.flat_map(|variable| ["--env".to_owned(), variable]));
    let code = run(call, args, &mut console)?;
    // WASI 0.2 can only exit with 0 or 1, so the app's own account is the finer one.
    let code = prefer_failure(console.forwarded_code, Some(code)).unwrap_or(code);
    console.verdict(code)
}

fn find(args: &Args, path: Opt, names: &[&str], version: &[&str], record: &mut Record) -> Result<PathBuf> {
    let given = args.text(path);
    let Some(program) = given.map_or_else(|| process::locate(names), |given| process::locate(&[given]))
    else {
        let name = given.unwrap_or(names[0]);
        let code =
            if Path::new(name).is_absolute() { Code::GENERAL_FAILURE } else { Code::APP_LAUNCH_FAILURE };
        return Err(
            code.because(format!("Cannot find the engine `{name}`: put it on PATH or set --{}", path.name()))
        );
    };
    record.target = Some(program.display().to_string());
    // Asking costs a second start of the engine, and only the diagnostics file wants the answer.
    if !version.is_empty() && record::diagnostics_path(args).is_some() {
        let answer = Call::new(&program).args(version).timeout(Duration::from_secs(10)).output()?;
        record.target_os = answer.is_success().then(|| answer.text.trim().to_owned());
    }
    Ok(program)
}

fn start_server(args: &Args) -> Result<Option<Server>> {
    server::is_wanted(args).then(|| Server::start(args, Path::new("."), None)).transpose()
}

fn run(call: Call, args: &Args, console: &mut Console) -> Result<i32> {
    let call = call.args(&args.rest).timeout(args.timeout());
    info!("Running {call}");
    let mut child = call.spawn()?;
    loop {
        let ending = child.poll(TICK, &mut |line| console.line(line))?;
        console.flush();
        match ending {
            None => {}
            Some(Ending::TimedOut) => bail!(TIMED_OUT, "Tests timed out after {:?}", args.timeout()),
            Some(ending) => {
                let failure =
                    || Code::APP_LAUNCH_FAILURE.because(format!("The engine {}", process::describe(&ending)));
                return process::exit_code(&ending).ok_or_else(failure);
            }
        }
    }
}
