//! NUnit's XML, versions 2 and 3. An error outside any test becomes a failed suite with no cases.

use std::io::{self, Write};

use super::markup::Attributes;
use super::{Markup, Seconds, by_assembly, class_and_rest, counts, detail, file_of, total_seconds};
use crate::{Outcome, TestCase, names};

pub(super) fn write_2(out: &mut Markup<impl Write>, cases: &[TestCase], errors: &[String]) -> io::Result<()> {
    let all = counts(cases);
    out.open(
        "test-results",
        &[
            ("name", &""),
            ("total", &(all.passed + all.failed)),
            ("errors", &errors.len()),
            ("failures", &all.failed),
            ("not-run", &all.skipped),
            ("inconclusive", &0),
            ("ignored", &all.skipped),
            ("skipped", &0),
            ("invalid", &0),
        ],
    )?;
    // The format allows one suite at the top.
    open_2(
        out,
        "test-suite",
        &[("type", &"Project"), ("name", &"")],
        overall(cases, errors),
        total_seconds(cases),
    )?;
    out.open("results", &[])?;
    for (assembly, cases) in by_assembly(cases) {
        let names: Attributes = &[("type", &"Assembly"), ("name", &file_of(assembly))];
        open_2(out, "test-suite", names, overall(cases, &[]), total_seconds(cases))?;
        out.open("results", &[])?;
        for case in cases {
            open_2(out, "test-case", &[("name", &case.name)], case.outcome, Seconds(case.seconds))?;
            explanation(out, case)?;
            out.close()?;
        }
        out.close()?;
        out.close()?;
    }
    for error in errors {
        open_2(out, "test-suite", &[("type", &"Assembly"), ("name", &"")], Outcome::Failed, Seconds(0.0))?;
        out.failure(&[], error, "")?;
        out.close()?;
    }
    Ok(())
}

fn open_2(
    out: &mut Markup<impl Write>,
    element: &'static str,
    names: Attributes,
    outcome: Outcome,
    time: Seconds,
) -> io::Result<()> {
    let (executed, result, success) = match outcome {
        Outcome::Passed => ("True", "Success", "True"),
        Outcome::Failed => ("True", "Failure", "False"),
        Outcome::Skipped => ("False", "Ignored", "False"),
    };
    out.open(
        element,
        &[names, &[("executed", &executed), ("result", &result), ("success", &success), ("time", &time)]]
            .concat(),
    )
}

pub(super) fn write_3(out: &mut Markup<impl Write>, cases: &[TestCase], errors: &[String]) -> io::Result<()> {
    open_3(out, "test-run", &[], cases, errors)?;
    let mut ids = 1_u64..;
    let mut id = || ids.next().unwrap_or_default();
    for (assembly, cases) in by_assembly(cases) {
        let file = file_of(assembly);
        open_3(
            out,
            "test-suite",
            &[("type", &"Assembly"), ("id", &id()), ("name", &file), ("fullname", &file)],
            cases,
            &[],
        )?;
        for case in cases {
            let (class, rest) = class_and_rest(case);
            out.open(
                "test-case",
                &[
                    ("id", &id()),
                    ("name", &rest),
                    ("fullname", &case.name),
                    ("methodname", &names::split_arguments(rest).0),
                    ("classname", &class),
                    ("result", &result_3(case.outcome)),
                    ("duration", &Seconds(case.seconds)),
                ],
            )?;
            explanation(out, case)?;
            out.text("output", &detail(case).output)?;
            out.close()?;
        }
        out.close()?;
    }
    for error in errors {
        open_3(out, "test-suite", &[("type", &"Assembly"), ("id", &id()), ("name", &"")], &[], errors)?;
        out.failure(&[], error, "")?;
        out.close()?;
    }
    Ok(())
}

fn open_3(
    out: &mut Markup<impl Write>,
    element: &'static str,
    names: Attributes,
    cases: &[TestCase],
    errors: &[String],
) -> io::Result<()> {
    let counts = counts(cases);
    let totals: Attributes = &[
        ("testcasecount", &counts.total()),
        ("result", &result_3(overall(cases, errors))),
        ("total", &counts.total()),
        ("passed", &counts.passed),
        ("failed", &counts.failed),
        ("inconclusive", &0),
        ("skipped", &counts.skipped),
        ("duration", &total_seconds(cases)),
    ];
    out.open(element, &[names, totals].concat())
}

fn result_3(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Passed => "Passed",
        Outcome::Failed => "Failed",
        Outcome::Skipped => "Skipped",
    }
}

fn overall(cases: &[TestCase], errors: &[String]) -> Outcome {
    if errors.is_empty() && counts(cases).failed == 0 { Outcome::Passed } else { Outcome::Failed }
}

fn explanation(out: &mut Markup<impl Write>, case: &TestCase) -> io::Result<()> {
    let detail = detail(case);
    match case.outcome {
        Outcome::Passed => Ok(()),
        Outcome::Failed => out.failure(&[], &detail.message, &detail.stack),
        Outcome::Skipped => {
            out.open("reason", &[])?;
            out.leaf("message", &[], &detail.message)?;
            out.close()
        }
    }
}
