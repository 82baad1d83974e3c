//! How a command ends: its exit code and, if it could not do its work, the message.

use std::io;

use console::style;
use gyre_api::ErrorKind;
use gyre_core::verdict::Verdict;
use gyre_plan::{Location, PlanError};

use crate::output::{self, text};

pub const EXIT_CODES: &str =
    "Exit codes: 0 passed, 1 failed, 2 bad input or usage, 3 no verdict, 130 interrupted.";
/// The widest part of a source line that an error shows.
const SNIPPET_COLUMNS: usize = 160;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Passed = 0,
    Failed = 1,
    BadInput = 2,
    NoVerdict = 3,
    Interrupted = 130,
}

impl Exit {
    pub fn of(verdict: Option<Verdict>) -> Self {
        match verdict {
            Some(Verdict::Passed) => Self::Passed,
            Some(Verdict::Failed | Verdict::TimedOut) => Self::Failed,
            Some(Verdict::Error | Verdict::Cancelled) | None => Self::NoVerdict,
        }
    }
}

pub type Result<T = Exit> = std::result::Result<T, Failure>;

#[derive(Debug)]
pub struct Failure {
    exit: Exit,
    message: String,
    help: Option<String>,
    location: Option<Location>,
}

impl Failure {
    pub fn bad_input(message: impl Into<String>) -> Self {
        Self { exit: Exit::BadInput, message: message.into(), help: None, location: None }
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    pub fn is_bad_input(&self) -> bool {
        self.exit == Exit::BadInput
    }

    pub fn cannot_write(path: &std::path::Path) -> impl Fn(io::Error) -> Self {
        move |error| Self::bad_input(format!("cannot write {}: {error}", path.display()))
    }

    /// One line in the form that MSBuild and the tools around it read.
    pub fn in_msbuild_format(&self) -> String {
        let origin =
            self.location.as_ref().map(|at| format!("{}({},{})", at.file.display(), at.line, at.column));
        let text =
            [Some(&self.message), self.help.as_ref()].into_iter().flatten().flat_map(|text| text.lines());
        format!(
            "{}: error GYRE2: {}",
            origin.unwrap_or("gyre ".into()),
            text.map(str::trim).collect::<Vec<_>>().join("; ")
        )
    }

    /// Whoever was reading has seen enough, which changes no verdict.
    pub fn is_closed_pipe(&self) -> bool {
        self.message.is_empty()
    }

    pub fn report(self, json: bool) -> Exit {
        if self.is_closed_pipe() {
            return self.exit;
        }
        let place = self.location.as_ref().map(|location| format!("{location}: ")).unwrap_or_default();
        let mut lines = vec![format!(
            "{} {}",
            style("error:").red().bold().for_stderr(),
            text::block(&(place + &self.message))
        )];
        lines.extend(self.location.as_ref().and_then(snippet));
        lines.extend(
            self.help
                .as_ref()
                .map(|help| format!("{} {}", style("help:").cyan().for_stderr(), text::block(help))),
        );
        output::say(&lines.join("\n"));
        if json {
            let (file, line) = self.location.map(|at| (at.file.display().to_string(), at.line)).unzip();
            let error =
                serde_json::json!({"message": self.message, "help": self.help, "file": file, "line": line});
            let _ = output::print_json(&serde_json::json!({ "error": error }));
        }
        self.exit
    }
}

fn snippet(location: &Location) -> Option<String> {
    let source = gyre_plan::read_text(&location.file).ok()?;
    let line = source.lines().nth(location.line.checked_sub(1)? as usize)?;
    let column = location.column.saturating_sub(1) as usize;
    let skipped = column.saturating_sub(SNIPPET_COLUMNS / 2);
    let part =
        |length| text::line(&line.chars().skip(skipped).take(length).collect::<String>().replace('\t', " "));
    let (number, indent) = (location.line.to_string(), console::measure_text_width(&part(column - skipped)));
    let caret = style("^").red().bold().for_stderr();
    Some(format!(
        "  {number} | {}\n  {} | {}{caret}",
        part(SNIPPET_COLUMNS),
        " ".repeat(number.len()),
        " ".repeat(indent)
    ))
}

impl From<gyre_api::Error> for Failure {
    fn from(error: gyre_api::Error) -> Self {
        let exit = if error.kind == ErrorKind::Unavailable { Exit::NoVerdict } else { Exit::BadInput };
        Self { exit, ..Self::bad_input(error.message) }
    }
}

impl From<gyre_blobs::Error> for Failure {
    fn from(error: gyre_blobs::Error) -> Self {
        gyre_api::Error::from(error).into()
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        // A reader that has seen enough, such as `head`, needs no message.
        let message =
            if error.kind() == io::ErrorKind::BrokenPipe { String::new() } else { error.to_string() };
        Self { exit: Exit::NoVerdict, ..Self::bad_input(message) }
    }
}

impl From<PlanError> for Failure {
    fn from(PlanError { message, help, location }: PlanError) -> Self {
        Self { exit: Exit::BadInput, message, help, location }
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}
