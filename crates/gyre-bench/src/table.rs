//! Rows of measurements, their goals, and the Markdown table.

use std::fmt;
use std::time::Duration;

pub const MIB: f64 = 1024.0 * 1024.0;

#[derive(Clone, Copy)]
pub enum Amount {
    Seconds(f64),
    Bytes(f64),
    Count(f64),
}

impl Amount {
    fn value(self) -> f64 {
        let (Self::Seconds(value) | Self::Bytes(value) | Self::Count(value)) = self;
        value
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (value, unit) = match *self {
            Self::Seconds(seconds) if seconds > 0.0 && seconds < 1e-3 => (seconds * 1e6, "µs"),
            Self::Seconds(seconds) if seconds < 1.0 => (seconds * 1e3, "ms"),
            Self::Seconds(seconds) => (seconds, "s"),
            Self::Bytes(bytes) => (bytes / MIB, "MiB"),
            Self::Count(count) => return f.write_str(&thousands(count as usize)),
        };
        write!(f, "{} {unit}", three_digits(value))
    }
}

fn three_digits(value: f64) -> String {
    format!("{value:.*}", (2.0 - value.log10().floor()).clamp(0.0, 4.0) as usize)
}

pub fn thousands(count: usize) -> String {
    match count {
        ..1000 => count.to_string(),
        _ => format!("{},{:03}", thousands(count / 1000), count % 1000),
    }
}

/// The most that Gyre may take, as a multiple of the baseline.
#[derive(Clone, Copy)]
pub enum Goal {
    Times(f64),
    OneIn(u32),
    /// The row only informs.
    None,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Outcome {
    Met,
    Missed,
    NoGoal,
    NotRun,
    /// Gyre's answer was wrong, or the measurement broke off.
    Broken,
}

pub struct Row {
    work: String,
    /// Gyre, baseline, ratio and goal.
    cells: [String; 4],
    outcome: Outcome,
}

impl Row {
    pub fn against(work: impl Into<String>, gyre: Amount, name: &str, baseline: Amount, goal: Goal) -> Self {
        let ratio = gyre.value() / baseline.value();
        let (most, wording) = match goal {
            Goal::Times(times) => (times, format!("≤ {times}")),
            Goal::OneIn(parts) => (1.0 / f64::from(parts), format!("≤ 1/{parts}")),
            Goal::None => (f64::INFINITY, String::new()),
        };
        let cells = [gyre.to_string(), format!("{baseline}: {name}"), three_digits(ratio), wording];
        let row = Self::judged(work, cells, ratio <= most);
        if matches!(goal, Goal::None) { Self { outcome: Outcome::NoGoal, ..row } } else { row }
    }

    pub fn timed(work: impl Into<String>, gyre: f64, name: &str, baseline: f64, goal: Goal) -> Self {
        Self::against(work, Amount::Seconds(gyre), name, Amount::Seconds(baseline), goal)
    }

    pub fn under(work: impl Into<String>, gyre: Amount, limit: Amount) -> Self {
        let cells = [gyre.to_string(), String::new(), String::new(), format!("< {limit}")];
        Self::judged(work, cells, gyre.value() < limit.value())
    }

    pub fn not_run(work: impl Into<String>, tool: &str) -> Self {
        let cells = [String::new(), format!("needs {tool}"), String::new(), String::new()];
        Self { work: work.into(), cells, outcome: Outcome::NotRun }
    }

    pub fn broken(topic: &str) -> Self {
        Self { work: format!("The topic `{topic}`"), cells: Default::default(), outcome: Outcome::Broken }
    }

    fn judged(work: impl Into<String>, cells: [String; 4], met: bool) -> Self {
        Self { work: work.into(), cells, outcome: if met { Outcome::Met } else { Outcome::Missed } }
    }
}

/// Prints rows as they come.
pub struct Table {
    all_met: bool,
    times: Vec<String>,
}

impl Table {
    pub fn start(scale: f64) -> Self {
        if scale < 1.0 {
            println!("At {scale} of full size. The goals are meant for full size.\n");
        }
        println!("| Work | Gyre | Baseline | Ratio | Goal | Result |\n|---|--:|---|--:|---|---|");
        Self { all_met: true, times: Vec::new() }
    }

    pub fn print(&mut self, row: &Row, suffix: &str) {
        let outcome = match row.outcome {
            Outcome::Met => "met",
            Outcome::Missed => "**missed**",
            Outcome::NoGoal => "",
            Outcome::NotRun => "not run",
            Outcome::Broken => "**failed**",
        };
        self.all_met &= !matches!(row.outcome, Outcome::Missed | Outcome::Broken);
        println!("| {}{suffix} | {} | {outcome} |", row.work, row.cells.join(" | "));
    }

    pub fn note_time(&mut self, topic: String, took: Duration) {
        self.times.push(format!("{topic}: {took:.0?}"));
    }

    /// Returns whether every row that ran met its goal.
    pub fn finish(self) -> bool {
        eprintln!("\nTime taken: {}", self.times.join("; "));
        self.all_met
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn goals_are_judged_on_the_ratio() {
        let outcome = |gyre, goal| Row::timed("", gyre, "", 10.0, goal).outcome;
        assert_eq!(outcome(13.0, Goal::Times(1.3)), Outcome::Met);
        assert_eq!(outcome(13.1, Goal::Times(1.3)), Outcome::Missed);
        assert_eq!(outcome(2.0, Goal::OneIn(5)), Outcome::Met);
        assert_eq!(outcome(2.1, Goal::OneIn(5)), Outcome::Missed);
        assert_eq!(outcome(f64::NAN, Goal::OneIn(5)), Outcome::Missed);
        assert_eq!(Row::under("", Amount::Bytes(MIB), Amount::Bytes(MIB)).outcome, Outcome::Missed);
    }

    #[test]
    fn only_a_miss_or_a_failure_fails_the_run() {
        let passes = |row| {
            let mut table = Table::start(1.0);
            table.print(&row, "");
            table.finish()
        };
        assert!(passes(Row::not_run("", "zip")));
        assert!(!passes(Row::broken("")));
        assert!(!passes(Row::timed("", 2.0, "", 1.0, Goal::Times(1.0))));
    }

    #[test]
    fn figures_are_readable() {
        let shown = [0.000_512_3, 0.0362, 31.64].map(|seconds| Amount::Seconds(seconds).to_string());
        assert_eq!(shown, ["512 µs", "36.2 ms", "31.6 s"]);
        assert_eq!(thousands(10_000_050), "10,000,050");
    }
}
