//! Reading never fails: it gives every complete record, and says what was wrong with the rest.

mod junit;
mod nunit;
mod seconds;
mod trx;
mod xunit;

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use crate::xml::{RawText, Step, Xml};
use crate::{Defect, DefectKind, Detail, Format, Outcome, Report, Summary, TestCase};

const MAX_ERRORS: usize = 100;

pub fn read_file(path: &Path) -> Report {
    File::open(path)
        .map_or_else(|cause| Report { defect: Some(Defect::unreadable(&cause)), ..Report::default() }, read)
}

pub fn read(input: impl Read) -> Report {
    let mut cases = Vec::new();
    let Summary { format, errors, defect, .. } = stream(input, |case| cases.push(case));
    Report { format, cases, errors, defect }
}

/// Hands over each case in the file's order. `input` needs no buffer.
///
/// Memory is constant, except that TRX names a test's class after all results, which have to wait for it.
pub fn stream(input: impl Read, mut each: impl FnMut(TestCase)) -> Summary {
    let mut xml = Xml::new(input);
    let mut sink = Sink { each: &mut each, summary: Summary::default(), failures: 0 };
    let defect = documents(&mut xml, &mut sink).err().map(|defect| *defect);
    Summary { defect: xml.input_failure().map(Defect::unreadable).or(defect), ..sink.summary }
}

/// Runners that append to their file leave several documents in it, and all of them count.
fn documents(xml: &mut Xml, sink: &mut Sink) -> Step {
    let mut foreign_root = None;
    while xml.child()? {
        let root = xml.name().escape_ascii().to_string();
        let format = format_of(xml);
        if format != Some(Format::Trx) {
            sink.summary.format = sink.summary.format.or(format);
        }
        let is_results = match format {
            Some(Format::Junit) => junit::read(xml, sink).map(|()| true),
            Some(Format::Xunit) => xunit::read(xml, sink).map(|()| true),
            Some(Format::Nunit2 | Format::Nunit3) => nunit::read(xml, sink).map(|()| true),
            Some(Format::Trx) => trx::read(xml, sink),
            None => xml.skip().map(|()| false),
        }?;
        foreign_root = foreign_root.or((!is_results).then_some(root));
    }
    let (kind, cause) = match (sink.summary.format, foreign_root) {
        (Some(_), None) => return Ok(()),
        (Some(_), Some(root)) => (DefectKind::Malformed, format!("<{root}> stands outside the results")),
        (None, Some(root)) => {
            (DefectKind::NotResults, format!("not JUnit, xUnit, NUnit or TRX results: the root is <{root}>"))
        }
        (None, None) if xml.saw_stray_text => (DefectKind::Malformed, "not XML".to_owned()),
        (None, None) => (DefectKind::Empty, "empty".to_owned()),
    };
    Err(Defect::new(kind, cause).into())
}

fn format_of(root: &Xml) -> Option<Format> {
    match root.name() {
        b"testsuites" | b"testsuite" => Some(Format::Junit),
        b"assemblies" => Some(Format::Xunit),
        // Windows manifests and Maven descriptors have this root too, but in a namespace.
        b"assembly" if root.raw_attribute("xmlns").is_none() => Some(Format::Xunit),
        b"test-results" => Some(Format::Nunit2),
        b"test-run" | b"test-suite" => Some(Format::Nunit3),
        b"TestRun" => Some(Format::Trx),
        _ => None,
    }
}

struct Sink<'a> {
    each: &'a mut dyn FnMut(TestCase),
    summary: Summary,
    /// Failed cases and errors so far. If it grew within a suite, the suite's own failure is explained.
    failures: u64,
}

impl Sink<'_> {
    fn case(&mut self, case: TestCase) {
        self.summary.counts.add(case.outcome);
        self.failures += u64::from(case.outcome == Outcome::Failed);
        (self.each)(case);
    }

    fn error(&mut self, place: &str, detail: &Detail) {
        self.failures += 1;
        if self.summary.errors.len() < MAX_ERRORS {
            let message = [&detail.message, &detail.exception_type].into_iter().find(|text| !text.is_empty());
            let message = message.map_or("failed outside any test", String::as_str);
            let colon = if place.is_empty() { "" } else { ": " };
            self.summary
                .errors
                .push(format!("{place}{colon}{message}\n{}", detail.stack).trim_end().to_owned());
        }
    }

    /// Reads a suite with `body`. Its counts are often wrong, and are believed only if it holds nothing else.
    fn suite(&mut self, xml: &mut Xml, name: &str, body: impl FnOnce(&mut Xml, &mut Self) -> Step) -> Step {
        let claims_failure = claims_failure(xml);
        let before = (self.summary.counts, self.failures);
        body(xml, self)?;
        if claims_failure && before == (self.summary.counts, self.failures) {
            self.error(name, &saying("the suite counts a failure, but lists no test"));
        }
        Ok(())
    }
}

fn claims_failure(suite: &Xml) -> bool {
    let counted = |key| suite.attribute(key).trim().parse::<u64>().is_ok_and(|count| count > 0);
    ["errors", "failures", "failed"].into_iter().any(counted)
}

fn saying(message: impl Into<String>) -> Detail {
    Detail { message: message.into(), ..Detail::default() }
}

/// The result of a word that no format defines. It is never a pass.
fn unknown_outcome(word: &str) -> (Outcome, Detail) {
    let message = if word.is_empty() {
        "the file gives no outcome".to_owned()
    } else {
        format!("the outcome is `{word}`")
    };
    (Outcome::Failed, saying(message))
}

fn is_any(word: &str, known: &[&str]) -> bool {
    known.iter().any(|known| known.eq_ignore_ascii_case(word))
}

/// Completes a case's detail. A test that simply passed has none, and its output is never decoded.
fn finish_detail(outcome: Outcome, mut detail: Detail, output: &RawText) -> Option<Box<Detail>> {
    if outcome != Outcome::Passed {
        detail.output = output.decode();
    } else if detail.runner_retries == 0 {
        return None;
    }
    detail.message.drain(..detail.message.len() - detail.message.trim_start().len());
    (detail != Detail::default()).then(|| Box::new(detail))
}

/// Reads a `failure` or `reason` of xUnit or NUnit, or an `ErrorInfo` of TRX.
fn message_and_stack(xml: &mut Xml, detail: &mut Detail) -> Step {
    if let Some(exception_type) = xml.optional("exception-type") {
        detail.exception_type = exception_type.into();
    }
    let mut own_text = RawText::default();
    while xml.child_after(&mut own_text)? {
        match xml.name() {
            b"message" | b"Message" => replace_unless_empty(&mut detail.message, xml.text()?),
            b"stack-trace" | b"StackTrace" => detail.stack = xml.text()?,
            b"failure" => message_and_stack(xml, detail)?,
            _ => xml.skip()?,
        }
    }
    replace_unless_empty(&mut detail.message, own_text.decode());
    Ok(())
}

fn replace_unless_empty(field: &mut String, text: String) {
    if !text.is_empty() {
        *field = text;
    }
}

/// Lets neighbouring cases share one copy of their class or assembly.
#[derive(Default)]
struct Shared(Option<Arc<str>>);

impl Shared {
    fn get(&mut self, text: &str) -> Option<Arc<str>> {
        if self.0.as_deref() != Some(text) {
            self.0 = (!text.is_empty()).then(|| text.into());
        }
        self.0.clone()
    }

    /// The class, if it does begin the name.
    fn class_of(&mut self, name: &str, class: &str) -> Option<Arc<str>> {
        crate::names::after_class(name, class).and_then(|_| self.get(class))
    }
}
