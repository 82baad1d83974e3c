//! JUnit XML in Surefire's dialect, which CI systems know best.

use std::io::{self, Write};

use super::{Markup, Seconds, by_assembly, class_and_rest, detail};
use crate::{Counts, Outcome, TestCase, names};

const MAX_RETRIES_WRITTEN: u32 = 100;

/// What reruns and rules made of a case.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mark {
    #[default]
    None,
    /// Passed on rerun. Written as a pass with a `flakyFailure`, which holds the case's detail.
    Flaky,
    /// Failed, but fails nothing. Written as skipped, with the failure as the reason.
    Quarantined,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Suite<'a> {
    pub name: &'a str,
    pub properties: &'a [(&'a str, &'a str)],
    /// Failures outside any test. Many viewers show only cases, so a failure that must be seen should be one.
    pub errors: &'a [String],
}

/// Writes one suite at a time, and holds none. `out` needs no buffer.
pub struct JunitWriter<W: Write>(Markup<W>);

impl<W: Write> JunitWriter<W> {
    pub fn new(out: W) -> io::Result<Self> {
        Self::within(Markup::new(out)?)
    }

    fn within(mut markup: Markup<W>) -> io::Result<Self> {
        markup.open("testsuites", &[])?;
        Ok(Self(markup))
    }

    /// `cases` is gone through more than once, since the counts come first.
    pub fn suite<'c>(
        &mut self,
        suite: Suite,
        cases: impl Iterator<Item = (&'c TestCase, Mark)> + Clone,
    ) -> io::Result<()> {
        let counts = Counts::of(cases.clone().map(|(case, mark)| shown_outcome(case, mark)));
        let seconds = Seconds(cases.clone().map(|(case, _)| case.seconds).sum());
        self.0.open(
            "testsuite",
            &[
                ("name", &suite.name),
                ("tests", &counts.total()),
                ("failures", &counts.failed),
                ("errors", &suite.errors.len()),
                ("skipped", &counts.skipped),
                ("time", &seconds),
            ],
        )?;
        self.properties(suite.properties)?;
        for (case, mark) in cases {
            self.case(case, mark)?;
        }
        for error in suite.errors {
            let (message, rest) = error.split_once('\n').unwrap_or((error, ""));
            self.0.leaf("error", &[("message", &message)], rest)?;
        }
        self.0.close()
    }

    /// Without this call, the file is cut short.
    pub fn finish(self) -> io::Result<W> {
        self.0.finish()
    }

    fn properties(&mut self, properties: &[(&str, &str)]) -> io::Result<()> {
        if properties.is_empty() {
            return Ok(());
        }
        self.0.open("properties", &[])?;
        for (name, value) in properties {
            self.0.leaf("property", &[("name", name), ("value", value)], "")?;
        }
        self.0.close()
    }

    fn case(&mut self, case: &TestCase, mark: Mark) -> io::Result<()> {
        let (class, rest) = class_and_rest(case);
        // Where a reader would not put the class back in front, the name goes whole.
        let name = if class == "test" || rest.is_empty() || names::includes_class(rest, class) {
            &case.name
        } else {
            rest
        };
        self.0
            .open("testcase", &[("classname", &class), ("name", &name), ("time", &Seconds(case.seconds))])?;
        let detail = detail(case);
        let (message, kind) = (&detail.message, &detail.exception_type);
        let (mut retries, mut retry_element) =
            (detail.runner_retries.min(MAX_RETRIES_WRITTEN), "flakyFailure");
        match (mark, case.outcome) {
            (Mark::Flaky, _) => {
                self.properties(&[("flaky", "true")])?;
                retries = retries.max(1);
            }
            (Mark::Quarantined, Outcome::Failed) => {
                self.properties(&[("quarantined", "true")])?;
                self.0.leaf(
                    "skipped",
                    &[("message", &format_args!("Quarantined: {message}"))],
                    &detail.stack,
                )?;
                retries = 0;
            }
            (_, Outcome::Failed) => {
                self.0.leaf("failure", &[("message", message), ("type", kind)], &detail.stack)?;
                retry_element = "rerunFailure";
            }
            (_, Outcome::Skipped) => self.0.leaf("skipped", &[("message", message)], "")?,
            (_, Outcome::Passed) => {}
        }
        for _ in 0..retries {
            self.0.open(retry_element, &[("message", message), ("type", kind)])?;
            self.0.text("stackTrace", &detail.stack)?;
            self.0.close()?;
        }
        self.0.text("system-out", &detail.output)?;
        self.0.close()
    }
}

fn shown_outcome(case: &TestCase, mark: Mark) -> Outcome {
    match (mark, case.outcome) {
        (Mark::Flaky, _) => Outcome::Passed,
        (Mark::Quarantined, Outcome::Failed) => Outcome::Skipped,
        (_, outcome) => outcome,
    }
}

pub(super) fn write(markup: Markup<impl Write>, cases: &[TestCase], errors: &[String]) -> io::Result<()> {
    let mut writer = JunitWriter::within(markup)?;
    for (assembly, cases) in by_assembly(cases) {
        let name = if assembly.is_empty() { "tests" } else { assembly };
        writer.suite(Suite { name, ..Suite::default() }, cases.iter().map(|case| (case, Mark::None)))?;
    }
    if !errors.is_empty() {
        writer.suite(Suite { errors, ..Suite::default() }, std::iter::empty())?;
    }
    writer.finish().map(drop)
}
