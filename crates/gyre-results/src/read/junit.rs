//! JUnit XML, which has no owner and so many dialects.

use std::borrow::Cow;

use super::{Shared, Sink, claims_failure, finish_detail, is_any, seconds, unknown_outcome};
use crate::xml::{RawText, Step, Xml};
use crate::{Detail, Outcome, TestCase, names};

const PASSED: &[&str] =
    &["", "run", "completed", "passed", "pass", "success", "successful", "ok", "executed", "flaky"];
const SKIPPED: &[&str] =
    &["notrun", "not run", "skipped", "skip", "disabled", "ignored", "suppressed", "pending", "untested"];

pub(super) fn read(xml: &mut Xml, sink: &mut Sink) -> Step {
    Reader::default().suite(xml, sink)
}

#[derive(Default)]
struct Reader {
    /// The names of the enclosing `testsuite` elements, outermost first.
    suites: Vec<String>,
    suite_claims_failure: bool,
    class: Shared,
    output: RawText,
}

/// What a case's children say.
#[derive(Default)]
struct Children {
    failure: Option<Detail>,
    skip: Option<Detail>,
    /// The skip marks a failure as expected.
    may_fail: bool,
    first_retry: Option<Detail>,
    retries: u32,
    never_passed: bool,
}

impl Reader {
    fn suite(&mut self, xml: &mut Xml, sink: &mut Sink) -> Step {
        let name = xml.attribute("name").into_owned();
        let depth = self.suites.len();
        self.suite_claims_failure = claims_failure(xml);
        if xml.name() == b"testsuite" && !name.is_empty() {
            self.suites.push(name.clone());
        }
        sink.suite(xml, &name, |xml, sink| {
            while xml.child()? {
                match xml.name() {
                    b"testcase" => self.case(xml, sink)?,
                    b"error" | b"failure" => sink.error(&name, &problem(xml)?),
                    b"properties" | b"system-out" | b"system-err" => xml.skip()?,
                    _ => self.suite(xml, sink)?,
                }
            }
            Ok(())
        })?;
        self.suites.truncate(depth);
        Ok(())
    }

    fn case(&mut self, xml: &mut Xml, sink: &mut Sink) -> Step {
        // What pytest writes for the test that was running when it was interrupted.
        if self.suites.last().is_some_and(|suite| suite == "pytest") && xml.optional("name").is_none() {
            let message = "the run was interrupted, so some tests have no result".to_owned();
            sink.error("pytest", &Detail { message, ..Detail::default() });
            return xml.skip();
        }
        let mut case = self.named(xml);
        let stated = stated_outcome(xml);
        let children = self.children(xml, sink)?;
        let (outcome, mut detail) = match children {
            Children { skip: Some(skip), may_fail: true, .. } => (Outcome::Skipped, skip),
            Children { failure: Some(failure), .. }
            | Children { first_retry: Some(failure), never_passed: true, .. } => (Outcome::Failed, failure),
            Children { skip: Some(skip), .. } => (Outcome::Skipped, skip),
            Children { first_retry, .. } => (stated.0, first_retry.unwrap_or(stated.1)),
        };
        detail.runner_retries = children.retries;
        (case.outcome, case.detail) = (outcome, finish_detail(outcome, detail, &self.output));
        sink.case(case);
        Ok(())
    }

    fn named(&mut self, xml: &Xml) -> TestCase {
        let own = xml.attribute("name");
        let class = match xml.optional("classname").or_else(|| xml.optional("class")) {
            // Node's runner gives every case this class, and its suites tell the cases apart.
            Some(class) if class == "test" && !self.suites.is_empty() && !own.starts_with("test.") => {
                Cow::Owned(self.suites.join("."))
            }
            Some(class) => class,
            None => Cow::Borrowed(self.suites.last().map_or("", String::as_str)),
        };
        let name = if class.is_empty() || names::includes_class(&own, &class) {
            own.into_owned()
        } else if own.is_empty() {
            class.to_string()
        } else {
            [&class, ".", &own].concat()
        };
        TestCase {
            class: self.class.class_of(&name, &class),
            name,
            display_name: None,
            assembly: None,
            outcome: Outcome::Passed,
            seconds: seconds::parse(&xml.attribute("time")),
            detail: None,
        }
    }

    fn children(&mut self, xml: &mut Xml, sink: &mut Sink) -> Step<Children> {
        let mut found = Children::default();
        self.output.clear();
        while xml.child()? {
            match xml.name() {
                b"failure" | b"error" => match (problem(xml)?, &mut found.failure) {
                    (next, Some(first)) => append(first, &next),
                    (first, none) => *none = Some(first),
                },
                b"skipped" => {
                    let skip = problem(xml)?;
                    // Node's `todo` and Catch2's `[!mayfail]` record a failure that fails no run. Catch2 also
                    // writes its mark beside real failures, which only the suite's count tells apart.
                    found.may_fail |= skip.exception_type == "todo"
                        || skip.message.contains("!mayfail") && !self.suite_claims_failure;
                    found.skip = Some(skip);
                }
                name @ (b"flakyFailure" | b"flakyError" | b"rerunFailure" | b"rerunError") => {
                    found.never_passed |= name.starts_with(b"rerun");
                    found.retries = found.retries.saturating_add(1);
                    found.first_retry.get_or_insert(problem(xml)?);
                }
                b"system-out" | b"system-err" => xml.raw_text(&mut self.output)?,
                b"testcase" => Self::default().case(xml, sink)?,
                b"testsuite" => read(xml, sink)?,
                _ => xml.skip()?,
            }
        }
        Ok(found)
    }
}

/// GoogleTest, CTest and others give the outcome in attributes, some with no child to repeat it.
fn stated_outcome(xml: &Xml) -> (Outcome, Detail) {
    let mut outcome = Outcome::Passed;
    for word in ["status", "result"].into_iter().filter_map(|key| xml.optional(key)) {
        if is_any(&word, SKIPPED) {
            outcome = Outcome::Skipped;
        } else if !is_any(&word, PASSED) {
            return unknown_outcome(&word);
        }
    }
    (outcome, Detail::default())
}

/// Reads a `failure` or one of its kin.
fn problem(xml: &mut Xml) -> Step<Detail> {
    let message = xml.attribute("message").trim().to_owned();
    let exception_type = xml.attribute("type").into_owned();
    let mut text = RawText::default();
    while xml.child_after(&mut text)? {
        match xml.name() {
            b"system-out" | b"system-err" => xml.skip()?,
            _ => xml.raw_text(&mut text)?,
        }
    }
    let text = text.decode();
    let (message, stack) = if message.is_empty() { split_at_first_frame(text) } else { (message, text) };
    Ok(Detail { message, stack, exception_type, ..Detail::default() })
}

fn split_at_first_frame(mut text: String) -> (String, String) {
    let is_frame = |line: &str| line.starts_with([' ', '\t']) && line.trim_start().starts_with("at ");
    let length = text.split_inclusive('\n').take_while(|line| !is_frame(line)).map(str::len).sum();
    let stack = text.split_off(length);
    text.truncate(text.trim_end().len());
    (text, stack)
}

/// A case may record several failed assertions.
fn append(first: &mut Detail, next: &Detail) {
    for (field, more) in [(&mut first.message, &next.message), (&mut first.stack, &next.stack)] {
        if !more.is_empty() && field.len() + more.len() < crate::MAX_TEXT_BYTES {
            field.extend([if field.is_empty() { "" } else { "\n" }, more]);
        }
    }
}
