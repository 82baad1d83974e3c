//! `wasm test-browser`: following a page from its first request to its exit code.

use std::io::Write;
use std::path::Path;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use super::browser::{self, Browser};
use super::console::{Console, prefer_failure};
use super::server::{Event, Server};
use crate::exit::{Code, Result, bail};
use crate::options::Args;
use crate::process::{self, TICK};
use crate::record::Record;
use crate::{files, log};

const START_ATTEMPTS: u32 = 3;
/// How long a page may take to show a missing exit code, to end an upload, or to come back after it has gone.
const PATIENCE: Duration = Duration::from_secs(30);
/// How long `#tests_done` is waited for when `WASM EXIT` has already given the code.
const ELEMENT_GRACE: Duration = Duration::from_millis(200);

pub fn test(args: &Args, record: &mut Record) -> Result {
    let (root, file) =
        (Path::new(args.required(super::APP)), args.text(browser::PAGE).unwrap_or("index.html"));
    if Path::new(file).has_root() {
        bail!(INVALID_ARGUMENTS, "--html-file must be relative to the app's folder, not {file}");
    }
    if !root.join(file).exists() && !super::server::is_wanted(args) {
        bail!(
            INVALID_ARGUMENTS,
            "The page {} does not exist: check --app and --html-file",
            root.join(file).display()
        );
    }
    record.target = Some(browser::name(args).into());
    let program = browser::find(args)?;
    let console = Console::open(args, "wasm-console.log")?;
    let (sender, events) = mpsc::sync_channel(1024);
    let server = Server::start(args, root, Some(sender))?;
    let url = page_url(args, &server, file);
    // After the server, so that it is dropped first: a server that waits to be heard cannot stop.
    let mut page = Page::new(console, events, args.timeout());
    let log_path = args.output().join("browser.log");
    let mut browser_log = files::create(&log_path)?;
    let mut last_words = String::new();
    let mut keep = |line: &str| {
        let _ = writeln!(browser_log, "{line}");
        line.clone_into(&mut last_words);
    };
    info!("Opening {url} in {}", program.display());
    for attempt in 1.. {
        let mut browser = browser::open(args, &program, &url)?;
        let followed = page.follow(&mut browser, &mut keep);
        page.console.flush();
        match followed {
            Err(failure) if failure.code == Code::APP_LAUNCH_FAILURE && attempt < START_ATTEMPTS => {
                warning!("{}. Trying again", failure.message);
            }
            Err(failure) if failure.code == Code::APP_LAUNCH_FAILURE => {
                bail!(APP_LAUNCH_FAILURE, "{}: {last_words}\nSee {}", failure.message, log_path.display());
            }
            followed => {
                if args.has(browser::NO_QUIT) {
                    info!("The run is over. Close the browser to end");
                    while browser.process.poll(Duration::ZERO, &mut keep)?.is_none() {
                        page.take_events();
                    }
                }
                followed?;
                break;
            }
        }
    }
    match prefer_failure(page.shown_code, page.console.forwarded_code) {
        Some(code) => page.console.verdict(code),
        None => bail!(RETURN_CODE_NOT_SET, "The page gave no exit code, after WASM EXIT or in #tests_done"),
    }
}

fn page_url(args: &Args, server: &Server, file: &str) -> String {
    let verbosity =
        ["Verbose", "Debug", "Info", "Warning", "Error", "Critical", "Critical"][log::level() as usize];
    let words = (args.has(browser::DEBUGGER).then(|| "--debug".to_owned()).into_iter())
        .chain(
            server.variables(args).iter().map(|variable| format!("--setenv={variable}")).collect::<Vec<_>>(),
        )
        .chain(args.rest.iter().cloned())
        .chain(["-verbosity".to_owned(), verbosity.to_owned()]);
    let query = form_urlencoded::Serializer::new(String::new())
        .extend_pairs(words.map(|word| ("arg", word)))
        .finish();
    format!("http://{}/{file}?{query}", server.http)
}

struct Page {
    console: Console,
    events: Receiver<Event>,
    started: Instant,
    timeout: Duration,
    was_requested: bool,
    watchers: u32,
    unwatched_since: Option<Instant>,
    uploads: u32,
    shown_code: Option<i32>,
    exited_at: Option<Instant>,
}

impl Page {
    fn new(console: Console, events: Receiver<Event>, timeout: Duration) -> Self {
        Self {
            console,
            events,
            started: Instant::now(),
            timeout,
            was_requested: false,
            watchers: 0,
            unwatched_since: None,
            uploads: 0,
            shown_code: None,
            exited_at: None,
        }
    }

    fn follow(&mut self, browser: &mut Browser, keep: &mut dyn FnMut(&str)) -> Result {
        loop {
            let ending = browser.process.poll(Duration::ZERO, keep)?;
            let is_quiet = !self.take_events();
            if let Some(waited) = self.exited_at.map(|at| at.elapsed()) {
                let has_code = self.shown_code.is_some()
                    || (self.console.forwarded_code.is_some() && waited > ELEMENT_GRACE);
                let is_over = (has_code && self.uploads == 0) || ending.is_some();
                if (is_quiet && is_over) || waited > PATIENCE {
                    return Ok(());
                }
            } else if let Some(ending) = ending.filter(|_| is_quiet) {
                let ending = process::describe(&ending);
                if self.was_requested {
                    bail!(APP_CRASH, "The browser {ending} before the page printed WASM EXIT");
                }
                bail!(APP_LAUNCH_FAILURE, "The browser {ending} before it asked for the page");
            } else if self.started.elapsed() > self.timeout {
                let stage = if self.was_requested {
                    "the page printed no WASM EXIT"
                } else {
                    "the page was never opened"
                };
                bail!(TIMED_OUT, "Tests timed out after {:?}: {stage}", self.timeout);
            } else if is_quiet && self.unwatched_since.is_some_and(|since| since.elapsed() > PATIENCE) {
                bail!(APP_CRASH, "The page crashed or was closed before it printed WASM EXIT");
            }
        }
    }

    /// Handles a batch of events, and returns whether there were any.
    fn take_events(&mut self) -> bool {
        let Ok(first) = self.events.recv_timeout(2 * TICK) else { return false };
        for event in [first].into_iter().chain(self.events.try_iter().take(4096)) {
            match event {
                Event::Requested => self.was_requested = true,
                Event::Line(line) => self.console.line(&line),
                Event::Done(code) => self.shown_code = Some(code),
                Event::WatcherOpened => (self.watchers, self.unwatched_since) = (self.watchers + 1, None),
                Event::WatcherClosed => {
                    self.watchers -= 1;
                    self.unwatched_since = (self.watchers == 0).then(Instant::now);
                }
                Event::UploadBegan => {
                    (self.uploads, self.console.has_announced_results) = (self.uploads + 1, true)
                }
                Event::UploadEnded(saved) => {
                    self.uploads -= 1;
                    // The app may yet print its results instead. If it does not, they are missed.
                    saved.unwrap_or_else(|failure| warning!("{}", failure.message));
                }
            }
        }
        self.exited_at = self.exited_at.or(self.console.has_exited.then(Instant::now));
        self.console.flush();
        true
    }
}
