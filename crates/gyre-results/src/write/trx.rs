//! Visual Studio's TRX.

use std::fmt;
use std::io::{self, Write};

use super::{Markup, counts, detail, dotnet_names, file_of};
use crate::{Outcome, TestCase};

const NAMESPACE: &str = "http://microsoft.com/schemas/VisualStudio/TeamTest/2010";
/// The ids that Visual Studio fixes for unit tests and for results in no list.
const UNIT_TEST_TYPE: &str = "13cdc9d9-ddb5-4fa4-a97d-d965ccfc6d4b";
const DEFAULT_LIST: &str = "8c84fa94-04c1-424b-9868-57a2d4851a1d";

/// Ids need only differ within the file, and counting them makes a conversion repeatable.
enum Id {
    Run,
    Test(usize),
    Execution(usize),
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, index) = match self {
            Self::Run => (1, &0),
            Self::Test(index) => (2, index),
            Self::Execution(index) => (3, index),
        };
        write!(f, "{kind:08}-0000-4000-8000-{index:012x}")
    }
}

pub(super) fn write(out: &mut Markup<impl Write>, cases: &[TestCase], errors: &[String]) -> io::Result<()> {
    out.open("TestRun", &[("id", &Id::Run), ("name", &"Gyre"), ("xmlns", &NAMESPACE)])?;
    out.open("Results", &[])?;
    cases.iter().enumerate().try_for_each(|(index, case)| result(out, index, case))?;
    out.close()?;
    out.open("TestDefinitions", &[])?;
    cases.iter().enumerate().try_for_each(|(index, case)| definition(out, index, case))?;
    out.close()?;
    out.open("TestEntries", &[])?;
    for index in 0..cases.len() {
        let (test, execution) = (Id::Test(index), Id::Execution(index));
        out.leaf(
            "TestEntry",
            &[("testId", &test), ("executionId", &execution), ("testListId", &DEFAULT_LIST)],
            "",
        )?;
    }
    out.close()?;
    out.open("TestLists", &[])?;
    out.leaf("TestList", &[("name", &"Results Not in a List"), ("id", &DEFAULT_LIST)], "")?;
    out.close()?;
    summary(out, cases, errors)
}

fn result(out: &mut Markup<impl Write>, index: usize, case: &TestCase) -> io::Result<()> {
    let outcome = match case.outcome {
        Outcome::Passed => "Passed",
        Outcome::Failed => "Failed",
        Outcome::Skipped => "NotExecuted",
    };
    out.open(
        "UnitTestResult",
        &[
            ("executionId", &Id::Execution(index)),
            ("testId", &Id::Test(index)),
            ("testName", &dotnet_names(case).2),
            ("computerName", &""),
            ("duration", &time_span(case.seconds)),
            ("testType", &UNIT_TEST_TYPE),
            ("outcome", &outcome),
            ("testListId", &DEFAULT_LIST),
        ],
    )?;
    if case.outcome != Outcome::Passed {
        let detail = detail(case);
        out.open("Output", &[])?;
        out.text("StdOut", &detail.output)?;
        out.open("ErrorInfo", &[])?;
        out.text("Message", &detail.message)?;
        out.text("StackTrace", &detail.stack)?;
        out.close()?;
        out.close()?;
    }
    out.close()
}

fn time_span(seconds: f64) -> String {
    const TICKS_PER_SECOND: u64 = 10_000_000;
    let ticks = (seconds * TICKS_PER_SECOND as f64).round() as u64;
    let (whole, fraction) = (ticks / TICKS_PER_SECOND, ticks % TICKS_PER_SECOND);
    let days = if whole < 86_400 { String::new() } else { format!("{}.", whole / 86_400) };
    format!("{days}{:02}:{:02}:{:02}.{fraction:07}", whole / 3600 % 24, whole / 60 % 60, whole % 60)
}

fn definition(out: &mut Markup<impl Write>, index: usize, case: &TestCase) -> io::Result<()> {
    let (class, method, title) = dotnet_names(case);
    let file = file_of(case.assembly.as_deref().unwrap_or_default());
    out.open("UnitTest", &[("name", &title), ("storage", &file), ("id", &Id::Test(index))])?;
    out.leaf("Execution", &[("id", &Id::Execution(index))], "")?;
    out.leaf(
        "TestMethod",
        &[
            ("codeBase", &file),
            ("adapterTypeName", &"executor://gyre"),
            ("className", &class),
            ("name", &method),
        ],
        "",
    )?;
    out.close()
}

fn summary(out: &mut Markup<impl Write>, cases: &[TestCase], errors: &[String]) -> io::Result<()> {
    let counts = counts(cases);
    let outcome = if counts.failed == 0 && errors.is_empty() { "Completed" } else { "Failed" };
    out.open("ResultSummary", &[("outcome", &outcome)])?;
    out.leaf(
        "Counters",
        &[
            ("total", &counts.total()),
            ("executed", &(counts.passed + counts.failed)),
            ("passed", &counts.passed),
            ("failed", &counts.failed),
            ("notExecuted", &counts.skipped),
        ],
        "",
    )?;
    if !errors.is_empty() {
        out.open("RunInfos", &[])?;
    }
    for error in errors {
        out.open("RunInfo", &[("computerName", &""), ("outcome", &"Error")])?;
        out.leaf("Text", &[], error)?;
        out.close()?;
    }
    Ok(())
}
