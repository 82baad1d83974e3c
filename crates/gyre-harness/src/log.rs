//! Log lines on stdout, in XHarness's shape.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Stdout, Write};
use std::sync::LazyLock;

use parking_lot::Mutex;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Trace,
    Debug,
    Information,
    Warning,
    Error,
    Critical,
    None,
}

impl Level {
    pub const NAMES: &[&str] = &["Trace", "Debug", "Information", "Warning", "Error", "Critical", "None"];
    pub const ALL: [Self; 7] =
        [Self::Trace, Self::Debug, Self::Information, Self::Warning, Self::Error, Self::Critical, Self::None];

    fn label_and_colour(self) -> (&'static str, u8) {
        match self {
            Self::Trace => ("trce", 90),
            Self::Debug => ("dbug", 90),
            Self::Information => ("info", 32),
            Self::Warning => ("warn", 33),
            Self::Error => ("fail", 31),
            Self::Critical | Self::None => ("crit", 31),
        }
    }
}

struct Logger {
    out: BufWriter<Stdout>,
    copy: Option<BufWriter<File>>,
    least: Level,
    has_colour: bool,
    has_timestamps: bool,
}

static LOGGER: LazyLock<Mutex<Logger>> = LazyLock::new(|| {
    Mutex::new(Logger {
        out: BufWriter::with_capacity(64 << 10, io::stdout()),
        copy: None,
        least: Level::Information,
        has_colour: io::stdout().is_terminal() && !is_true("XHARNESS_DISABLE_COLORED_OUTPUT"),
        has_timestamps: is_true("XHARNESS_LOG_WITH_TIMESTAMPS"),
    })
});

/// Whether an environment variable says `true`.
pub fn is_true(variable: &str) -> bool {
    std::env::var(variable).is_ok_and(|value| value.eq_ignore_ascii_case("true"))
}

pub fn set_level(level: Level) {
    LOGGER.lock().least = level;
}

/// From now on, lines of every level also go to `file`.
pub fn copy_to(file: File) {
    LOGGER.lock().copy = Some(BufWriter::new(file));
}

pub fn level() -> Level {
    LOGGER.lock().least
}

/// Logs without flushing, for an app's output. A closed stdout must not change a verdict, so errors are dropped.
pub fn buffered(level: Level, text: &str) {
    let logger = &mut *LOGGER.lock();
    if let Some(copy) = &mut logger.copy {
        let _ = writeln!(copy, "[{}] {text}", jiff::ZonedDateTime::now().strftime("%H:%M:%S%.7f"));
    }
    if level >= logger.least {
        let _ = logger.write(level, text);
    }
}

pub fn flush() {
    let logger = &mut *LOGGER.lock();
    let _ = (logger.out.flush(), logger.copy.as_mut().map(Write::flush));
}

pub fn line(level: Level, text: &str) {
    buffered(level, text);
    flush();
}

/// Prints a command's answer, whatever the level.
pub fn print(text: &str) {
    let _ = writeln!(LOGGER.lock().out, "{text}");
    flush();
}

impl Logger {
    fn write(&mut self, level: Level, text: &str) -> io::Result<()> {
        let mut indent = "info: ".len();
        if self.has_timestamps {
            write!(self.out, "[{}] ", jiff::ZonedDateTime::now().strftime("%H:%M:%S"))?;
            indent += "[00:00:00] ".len();
        }
        match level.label_and_colour() {
            (label, colour) if self.has_colour => write!(self.out, "\x1b[{colour}m{label}\x1b[0m: ")?,
            (label, _) => write!(self.out, "{label}: ")?,
        }
        for (number, line) in text.split('\n').enumerate() {
            writeln!(self.out, "{:1$}{line}", "", if number == 0 { 0 } else { indent })?;
        }
        Ok(())
    }
}

macro_rules! debug {
    ($($text:tt)*) => { $crate::log::line($crate::log::Level::Debug, &format!($($text)*)) };
}
macro_rules! info {
    ($($text:tt)*) => { $crate::log::line($crate::log::Level::Information, &format!($($text)*)) };
}
macro_rules! warning {
    ($($text:tt)*) => { $crate::log::line($crate::log::Level::Warning, &format!($($text)*)) };
}
macro_rules! error {
    ($($text:tt)*) => { $crate::log::line($crate::log::Level::Error, &format!($($text)*)) };
}
