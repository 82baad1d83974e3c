//! Small pieces of text. All that users, tests or agents wrote passes through [`line`] or [`block`].

use std::borrow::Cow;

use console::{Style, measure_text_width};
use gyre_api::job::Waiting;
use gyre_core::ledger::{Status, TestCounts};
use gyre_core::verdict::{ItemCounts, Verdict};

/// `text` on one line, unable to steer a terminal or to give a CI system a command.
pub fn line(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in console::strip_ansi_codes(text).chars() {
        match character {
            '\t' => safe.push(' '),
            control if control.is_control() => safe.extend(control.escape_debug()),
            // Azure Pipelines, GitHub and TeamCity find `##word[` anywhere in a line.
            '[' if safe.trim_end_matches(|c: char| c.is_ascii_alphabetic()).ends_with("##") => {
                safe.push_str("\\[")
            }
            // GitHub finds `::` at the start of one.
            ':' if safe.ends_with(':') && safe.trim_start() == ":" => safe.push_str("\\:"),
            plain => safe.push(plain),
        }
    }
    safe
}

pub fn block(text: &str) -> String {
    text.lines().map(line).collect::<Vec<_>>().join("\n")
}

/// `text` in at most `most` UTF-16 units, which is how .NET and JavaScript count.
pub fn clip(text: &str, most: usize) -> Cow<'_, str> {
    let end_within = |room: usize| {
        let mut units = 0;
        text.find(|character: char| {
            units += character.len_utf16();
            units > room
        })
    };
    match end_within(most).and_then(|_| end_within(most.saturating_sub(1))) {
        Some(end) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}

/// The first `most` lines of `text`, each after `prefix` and of bounded width.
pub fn quoted(text: &str, prefix: &str, most: usize) -> String {
    const WIDTH: usize = 400;
    // What a progress bar wrote before its last carriage return was never meant to stay.
    let shown = |raw: &str| line(raw.trim_end().rsplit('\r').next().unwrap_or_default());
    let mut lines = text.trim_matches(['\r', '\n']).lines();
    let mut quoted: String = lines
        .by_ref()
        .take(most)
        .map(|raw| format!("{prefix}{}\n", console::truncate_str(&shown(raw), WIDTH, "…")))
        .collect();
    if let more @ 1.. = lines.count() {
        quoted += &format!("{prefix}… {} more\n", count(more as u64, "line"));
    }
    quoted
}

/// `text` as one word of a command that the user can paste.
pub fn argument(text: &str) -> String {
    if line(text) != text {
        // Pasted, the escaped text would name something else. Bash and zsh read this form.
        let escape = |byte: u8| match byte {
            b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' | b' ' => char::from(byte).to_string(),
            _ => format!("\\x{byte:02x}"),
        };
        return format!("$'{}'", text.bytes().map(escape).collect::<String>());
    }
    shlex::try_quote(text).unwrap_or_default().into_owned()
}

/// The name of a plain enum's variant, as JSON has it.
pub fn variant(value: &impl serde::Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or_default().to_owned()
}

pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn duration(seconds: f64) -> String {
    let whole = seconds as u64;
    match whole {
        0 => format!("{:.0} ms", seconds * 1000.0),
        1..60 => format!("{seconds:.1} s"),
        60..3600 => format!("{} min {} s", whole / 60, whole % 60),
        _ => format!("{} h {} min", whole / 3600, whole % 3600 / 60),
    }
}

pub fn time(at: i64) -> String {
    let local = jiff::Timestamp::from_millisecond(at)
        .unwrap_or_default()
        .to_zoned_datetime(jiff::tz::TimeZone::system());
    local.strftime("%F %T").to_string()
}

/// Enough of a job's id to tell it from the others.
pub fn short(job: uuid::Uuid) -> String {
    job.to_string()[..8].to_owned()
}

pub fn verdict(verdict: Option<Verdict>) -> console::StyledObject<&'static str> {
    let (label, style) = match verdict {
        Some(Verdict::Passed) => ("PASSED", Style::new().green()),
        Some(Verdict::Failed) => ("FAILED", Style::new().red()),
        Some(Verdict::TimedOut) => ("TIMED OUT", Style::new().red()),
        Some(Verdict::Error) => ("ERROR", Style::new().magenta()),
        Some(Verdict::Cancelled) => ("CANCELLED", Style::new().yellow()),
        None => ("UNFINISHED", Style::new().cyan()),
    };
    style.bold().apply_to(label)
}

pub fn status(status: Status) -> console::StyledObject<&'static str> {
    match status {
        Status::Passed => console::style("passed").green(),
        Status::Flaky => console::style("passed on rerun").yellow(),
        Status::Failed => console::style("failed").red(),
        Status::Skipped => console::style("skipped").dim(),
        Status::Quarantined => console::style("quarantined").yellow(),
    }
}

fn breakdown(total: u64, noun: &str, parts: &[(u64, &str)]) -> String {
    let parts: Vec<_> = parts
        .iter()
        .filter(|(number, _)| *number > 0)
        .map(|(number, what)| format!("{number} {what}"))
        .collect();
    if parts.is_empty() {
        format!("no {noun}s")
    } else {
        format!("{}: {}", count(total, noun), parts.join(", "))
    }
}

pub fn tests(counts: &TestCounts) -> String {
    let TestCounts { total, passed, failed, skipped, quarantined, flaky } = *counts;
    let on_rerun = if flaky > 0 { format!("passed ({flaky} on rerun)") } else { "passed".to_owned() };
    breakdown(
        total,
        "test",
        &[(passed, &on_rerun), (failed, "failed"), (skipped, "skipped"), (quarantined, "quarantined")],
    )
}

pub fn items(counts: &ItemCounts) -> String {
    let ItemCounts { total, waiting, running, passed, failed, timed_out, error, cancelled, .. } = *counts;
    let parts = [
        (passed, "passed"),
        (failed, "failed"),
        (timed_out, "timed out"),
        (error, "in error"),
        (cancelled, "cancelled"),
        (running, "running"),
        (waiting, "waiting"),
    ];
    breakdown(total, "item", &parts)
}

pub fn waiting(waiting: &Waiting) -> String {
    match (waiting.next_seconds, waiting.last_seconds) {
        (Some(next), Some(last)) => {
            format!(
                "{}; the next item starts in about {}, the last in about {}",
                line(&waiting.reason),
                duration(next),
                duration(last)
            )
        }
        _ => line(&waiting.reason),
    }
}

/// The cells must already be safe.
pub fn table<const N: usize>(header: [&str; N], rows: Vec<[String; N]>) -> String {
    let header = header.map(|title| console::style(title).bold().to_string());
    let all = || std::iter::once(&header).chain(&rows);
    let widths: [usize; N] =
        std::array::from_fn(|column| all().map(|row| measure_text_width(&row[column])).max().unwrap_or(0));
    let padded = |(cell, width): (&String, usize)| {
        console::pad_str(cell, width.min(60), console::Alignment::Left, None).into_owned()
    };
    all()
        .map(|row| {
            row.iter().zip(widths).map(padded).collect::<Vec<_>>().join("  ").trim_end().to_owned() + "\n"
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_gives_no_commands() {
        assert_eq!(line("a ##vso[task.complete] ##[error]"), "a ##vso\\[task.complete] ##\\[error]");
        assert_eq!(block("x\n  ::error::y"), "x\n  :\\:error::y");
        assert_eq!(line("\x1b[31mred\x1b[0m\x07\nmod::test[1]"), "red\\u{7}\\nmod::test[1]");
    }

    #[test]
    fn clipping_counts_utf16() {
        assert_eq!([clip("abc", 3), clip("abcd", 3), clip("a😀b", 3)], ["abc", "ab…", "a…"]);
    }

    #[test]
    fn arguments_can_be_pasted() {
        assert_eq!(argument("unit"), "unit");
        assert_eq!(shlex::split(&argument("it's $a b")), Some(vec!["it's $a b".to_owned()]));
        assert_eq!(argument("a\nb"), "$'a\\x0ab'");
    }
}
