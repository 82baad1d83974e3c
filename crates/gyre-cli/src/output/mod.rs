//! What commands print. Reports go to stdout; progress and messages go to stderr.

pub mod json;
pub mod progress;
pub mod report;

use std::io::{self, BufWriter, Write};

pub use gyre_report::text;
use serde::Serialize;

pub fn stdout() -> impl Write {
    BufWriter::with_capacity(64 << 10, io::stdout().lock())
}

pub fn print(text: &str) -> io::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(text.as_bytes())?;
    out.flush()
}

pub fn print_json(value: &impl Serialize) -> io::Result<()> {
    let mut out = stdout();
    serde_json::to_writer(&mut out, value)?;
    writeln!(out)?;
    out.flush()
}

/// Prints rows in columns, under a header. `if_empty` goes to stderr if there are none.
pub fn print_table<const N: usize>(
    header: [&str; N],
    rows: Vec<[String; N]>,
    if_empty: &str,
) -> io::Result<()> {
    if rows.is_empty() {
        say(if_empty);
        return Ok(());
    }
    print(&text::table(header, rows))
}

/// A line on stderr. A closed stderr must not change a verdict.
pub fn say(message: &str) {
    let _ = io::stderr().write_all(format!("{message}\n").as_bytes());
}

pub fn warn(message: &str) {
    say(&format!("{} {}", console::style("warning:").yellow().bold().for_stderr(), text::block(message)));
}
