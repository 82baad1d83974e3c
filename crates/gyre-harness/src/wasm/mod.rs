//! WebAssembly apps, in JavaScript engines, browsers and WASI runtimes.

mod browser;
mod console;
mod engine;
mod page;
mod patterns;
mod proxy;
mod safari;
mod server;

use std::path::Path;

use crate::command::{Command, Strays};
use crate::exit::Result;
use crate::options::{Args, COVERAGE, EXPECTED_CODE, Kind, OUTPUT, Opt, TIMEOUT, opt};
use crate::record::Record;
use server::Server;

const APP: Opt = opt("app|a", Kind::Path, "The folder to serve");
const LOCALE: Opt = opt("locale", Kind::Text, "The app's locale (en-US)");
const RUN: &[Opt] = &[TIMEOUT, EXPECTED_CODE, COVERAGE];

pub const COMMANDS: &[Command] = &[
    Command::new("wasm test", "Run an app in a JavaScript engine", engine::javascript)
        .takes(
            &[OUTPUT, engine::JS_ENGINE],
            &[engine::JS, RUN, &[APP, LOCALE], patterns::OPTIONS, server::OPTIONS],
        )
        .strays(Strays::Ignored),
    Command::new("wasm test-browser", "Run an app in a browser", page::test)
        .takes(&[APP, OUTPUT], &[browser::OPTIONS, RUN, &[LOCALE], patterns::OPTIONS, server::OPTIONS])
        .strays(Strays::Ignored),
    Command::new("wasm webserver", "Serve a folder until the time limit", serve)
        .takes(&[APP], &[&[TIMEOUT, OUTPUT], server::OPTIONS])
        .strays(Strays::Ignored),
    Command::new("wasi test", "Run a module in a WASI runtime", engine::wasi)
        .takes(&[OUTPUT], &[engine::WASI, RUN, &[APP], patterns::OPTIONS, server::OPTIONS])
        .strays(Strays::Ignored),
];

fn serve(args: &Args, _: &mut Record) -> Result {
    let server = Server::start(args, Path::new(args.required(APP)), None)?;
    info!("Now listening on: http://{}", server.http);
    if let Some(address) = server.https {
        info!("Now listening on: https://{address}");
    }
    std::thread::sleep(args.timeout());
    Ok(())
}

fn locale(args: &Args) -> &str {
    args.text(LOCALE).unwrap_or("en-US")
}
