//! An app's console: its lines, the results and exit code that they carry, and the verdict.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::Value;

use super::patterns::{ErrorPatterns, Symbols};
use crate::exit::{Code, Context, Failure, Result, bail};
use crate::log::{self, Level};
use crate::options::{Args, COVERAGE};
use crate::{files, results};

pub struct Console {
    log: BufWriter<File>,
    results: PathBuf,
    coverage: Option<PathBuf>,
    errors: ErrorPatterns,
    symbols: Symbols,
    expected_code: i32,
    error_line: Option<String>,
    failures_in_text: u64,
    /// The first reason why results or output were lost.
    loss: Option<Failure>,
    pub has_announced_results: bool,
    pub has_exited: bool,
    /// The code after `WASM EXIT`.
    pub forwarded_code: Option<i32>,
}

/// A call of `console.log` or its like, as .NET's JavaScript host forwards it.
#[derive(Deserialize)]
struct Message {
    method: String,
    payload: Option<String>,
    arguments: Option<Vec<Value>>,
}

impl Console {
    pub fn open(args: &Args, log_name: &str) -> Result<Self> {
        let (errors, symbols) = (ErrorPatterns::load(args)?, Symbols::load(args)?);
        let results = args.output().join(results::FILE_NAME);
        let coverage = args.has(COVERAGE).then(|| args.output().join(results::COVERAGE_FILE_NAME));
        coverage.iter().chain([&results]).try_for_each(|path| files::remove_stale(path))?;
        Ok(Self {
            log: BufWriter::with_capacity(64 << 10, files::create(&args.output().join(log_name))?),
            results,
            coverage,
            errors,
            symbols,
            expected_code: args.expected_code(),
            error_line: None,
            failures_in_text: 0,
            loss: None,
            // A test that calls `exit(0)` would otherwise pass the whole suite.
            has_announced_results: args.rest.iter().any(|word| word.ends_with("WasmTestRunner.dll")),
            has_exited: false,
            forwarded_code: None,
        })
    }

    pub fn line(&mut self, line: &str) {
        let message = line.starts_with('{').then(|| serde_json::from_str::<Message>(line).ok()).flatten();
        let Some(message) =
            message.filter(|message| message.payload.is_some() || message.arguments.is_some())
        else {
            return self.text(Level::Information, line.trim_end());
        };
        let level = match message.method.as_str() {
            "console.trace" => Level::Trace,
            "console.debug" => Level::Debug,
            "console.warn" => Level::Warning,
            "console.error" => Level::Error,
            _ => Level::Information,
        };
        let text = message.payload.unwrap_or_else(|| {
            let word = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            message.arguments.iter().flatten().map(word).collect::<Vec<_>>().join(" ")
        });
        self.text(level, text.trim_end());
    }

    fn text(&mut self, level: Level, text: &str) {
        // Anywhere in the line, since output with no line end may have come just before.
        if let Some((_, encoded)) = text.split_once("STARTRESULTXML ") {
            self.has_announced_results = true;
            let saved = save(encoded, "ENDRESULTXML", &self.results);
            return self.note(saved);
        }
        if let Some(encoded) = text.strip_prefix("STARTCOVERAGEXML ") {
            if let Some(Err(failure)) = self.coverage.as_ref().map(|to| save(encoded, "ENDCOVERAGEXML", to)) {
                warning!("{}", failure.message);
            }
            return;
        }
        if let Some(code) = text.strip_prefix("WASM EXIT") {
            self.has_exited = true;
            self.forwarded_code = prefer_failure(self.forwarded_code, code.trim().parse().ok());
        }
        if self.error_line.is_none() && self.errors.match_line(text) {
            self.error_line = Some(text.to_owned());
        }
        self.failures_in_text = self.failures_in_text.max(results::failures_in_summary(text).unwrap_or(0));
        let named = self.symbols.name_frames(text);
        let text = named.as_deref().unwrap_or(text);
        log::buffered(level, text);
        let written = writeln!(self.log, "{text}").cannot("write the console log");
        self.note(written);
    }

    pub fn flush(&mut self) {
        log::flush();
        let flushed = self.log.flush().cannot("write the console log");
        self.note(flushed);
    }

    fn note(&mut self, outcome: Result) {
        self.loss = self.loss.take().or(outcome.err());
    }

    pub fn verdict(mut self, code: i32) -> Result {
        self.flush();
        let expected = self.expected_code;
        let has_results = self.has_announced_results || self.results.exists();
        let tests =
            if has_results { results::check_file(&self.results, Code::GENERAL_FAILURE) } else { Ok(()) };
        if code != expected {
            bail!(
                GENERAL_FAILURE,
                "Application has finished with exit code {code} but {expected} was expected"
            );
        }
        if let Some(line) = self.error_line {
            bail!(
                APP_CRASH,
                "Application exited with the expected code, but a line matched an error pattern: {line}"
            );
        }
        self.loss.map_or(Ok(()), Err)?;
        results::excuse(tests.and(results::check_count(self.failures_in_text)), expected)?;
        info!("Application has finished with exit code: {code}");
        Ok(())
    }
}

/// Of two accounts of an exit code, the first, unless it is missing or 0 and the second is known.
pub fn prefer_failure(first: Option<i32>, second: Option<i32>) -> Option<i32> {
    first.filter(|code| *code != 0).or(second).or(first)
}

/// Decodes `LENGTH BASE64 END` into a file.
fn save(encoded: &str, end: &str, path: &Path) -> Result {
    let name = path.display();
    let mut words = encoded.split(' ');
    let (Some(length), Some(base64), true) = (words.next(), words.next(), words.next() == Some(end)) else {
        bail!(GENERAL_FAILURE, "The line that holds {name} is cut short: it does not end with {end}");
    };
    let bytes = BASE64_STANDARD.decode(base64).cannot(format_args!("decode the line that holds {name}"))?;
    if length.parse() != Ok(bytes.len()) {
        warning!("The app announced {length} bytes for {name} and sent {}", bytes.len());
    }
    info!("Writing {} bytes to {name}", bytes.len());
    files::write(path, bytes)
}
