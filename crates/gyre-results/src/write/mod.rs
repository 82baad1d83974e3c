//! Writes result files, as well-formed UTF-8 whatever the tests' text holds.

mod junit;
mod markup;
mod nunit;
mod trx;
mod xunit;

use std::io::{self, Write};

use crate::{Counts, Detail, Format, Report, TestCase, names};
pub use junit::{JunitWriter, Mark, Suite};
use markup::Markup;

/// The name of the suite or assembly of tests that have none.
const UNNAMED: &str = "";

/// Converts a report. Its defect is written as an error, so that a red file stays red. `out` needs no buffer.
pub fn write(format: Format, report: &Report, out: impl Write) -> io::Result<()> {
    let defect = report.defect.iter().map(|defect| format!("the original result file: {defect}"));
    let errors: Vec<String> = report.errors.iter().cloned().chain(defect).collect();
    let mut markup = Markup::new(out)?;
    match format {
        Format::Junit => return junit::write(markup, &report.cases, &errors),
        Format::Xunit => xunit::write(&mut markup, &report.cases, &errors),
        Format::Nunit2 => nunit::write_2(&mut markup, &report.cases, &errors),
        Format::Nunit3 => nunit::write_3(&mut markup, &report.cases, &errors),
        Format::Trx => trx::write(&mut markup, &report.cases, &errors),
    }?;
    markup.finish().map(drop)
}

/// Runs of neighbouring cases with one assembly.
fn by_assembly(cases: &[TestCase]) -> impl Iterator<Item = (&str, &[TestCase])> {
    cases
        .chunk_by(|a, b| a.assembly == b.assembly)
        .map(|run| (run[0].assembly.as_deref().unwrap_or(UNNAMED), run))
}

fn file_of(assembly: &str) -> String {
    if assembly == UNNAMED { String::new() } else { format!("{assembly}.dll") }
}

fn counts(cases: &[TestCase]) -> Counts {
    Counts::of(cases.iter().map(|case| case.outcome))
}

fn total_seconds(cases: &[TestCase]) -> Seconds {
    Seconds(cases.iter().map(|case| case.seconds).sum())
}

struct Seconds(f64);

impl std::fmt::Display for Seconds {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:.6}", self.0.abs())
    }
}

fn detail(case: &TestCase) -> &Detail {
    static NONE: Detail = Detail {
        message: String::new(),
        stack: String::new(),
        exception_type: String::new(),
        output: String::new(),
        runner_retries: 0,
    };
    case.detail.as_deref().unwrap_or(&NONE)
}

/// The class, and the rest of the name.
fn class_and_rest(case: &TestCase) -> (&str, &str) {
    let split = case.class.as_deref().and_then(|class| Some((class, names::after_class(&case.name, class)?)));
    split.unwrap_or(("", &case.name))
}

/// The class, method and title from which [`names::dotnet`] gives the case's names again.
fn dotnet_names(case: &TestCase) -> (&str, &str, &str) {
    let (class, rest) = class_and_rest(case);
    let title = case.display_name.as_deref().filter(|_| !class.is_empty()).unwrap_or(&case.name);
    let (method, arguments) = names::split_arguments(rest);
    (class, if title.ends_with(arguments) { method } else { rest }, title)
}
