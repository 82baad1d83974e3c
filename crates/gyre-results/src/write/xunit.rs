//! xUnit.net's XML, version 2, without its backslash escapes.

use std::io::{self, Write};

use super::markup::Attributes;
use super::{Markup, Seconds, by_assembly, counts, detail, dotnet_names, file_of, total_seconds};
use crate::{Outcome, TestCase};

pub(super) fn write(out: &mut Markup<impl Write>, cases: &[TestCase], errors: &[String]) -> io::Result<()> {
    out.open("assemblies", &[])?;
    for (name, cases) in by_assembly(cases) {
        assembly(out, name, cases, &[])?;
    }
    if !errors.is_empty() {
        assembly(out, "", &[], errors)?;
    }
    out.close()
}

fn assembly(
    out: &mut Markup<impl Write>,
    name: &str,
    cases: &[TestCase],
    errors: &[String],
) -> io::Result<()> {
    let counts = counts(cases);
    let totals: Attributes = &[
        ("name", &file_of(name)),
        ("total", &counts.total()),
        ("passed", &counts.passed),
        ("failed", &counts.failed),
        ("skipped", &counts.skipped),
        ("time", &total_seconds(cases)),
    ];
    out.open("assembly", &[totals, &[("errors", &errors.len()), ("test-framework", &"Gyre")]].concat())?;
    out.open("errors", &[])?;
    for error in errors {
        out.open("error", &[("type", &"fatal")])?;
        out.failure(&[], error, "")?;
        out.close()?;
    }
    out.close()?;
    out.open("collection", totals)?;
    cases.iter().try_for_each(|case| test(out, case))?;
    out.close()?;
    out.close()
}

fn test(out: &mut Markup<impl Write>, case: &TestCase) -> io::Result<()> {
    let (class, method, title) = dotnet_names(case);
    let result = match case.outcome {
        Outcome::Passed => "Pass",
        Outcome::Failed => "Fail",
        Outcome::Skipped => "Skip",
    };
    let time = Seconds(case.seconds);
    out.open(
        "test",
        &[("name", &title), ("type", &class), ("method", &method), ("time", &time), ("result", &result)],
    )?;
    let detail = detail(case);
    match case.outcome {
        Outcome::Passed => {}
        Outcome::Failed => {
            out.failure(&[("exception-type", &detail.exception_type)], &detail.message, &detail.stack)?
        }
        Outcome::Skipped => out.text("reason", &detail.message)?,
    }
    out.text("output", &detail.output)?;
    out.close()
}
