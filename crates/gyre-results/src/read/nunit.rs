//! NUnit's XML. Versions 2 and 3 nest alike, and differ in their attributes.

use std::sync::Arc;

use super::{Shared, Sink, finish_detail, is_any, message_and_stack, seconds, unknown_outcome};
use crate::xml::{RawText, Step, Xml};
use crate::{Detail, Outcome, TestCase, names};

const PASSED: &[&str] = &["passed", "success", "warning"];
const SKIPPED: &[&str] = &["skipped", "ignored", "inconclusive"];
const FAILED: &[&str] = &["failed", "failure", "error", "notrunnable", "cancelled"];

pub(super) fn read(xml: &mut Xml, sink: &mut Sink) -> Step {
    Reader::default().suite(xml, sink, None)
}

#[derive(Default)]
struct Reader {
    class: Shared,
    output: RawText,
}

impl Reader {
    fn suite(&mut self, xml: &mut Xml, sink: &mut Sink, mut assembly: Option<Arc<str>>) -> Step {
        let name = full_name(xml);
        let stem = names::assembly(&name);
        if xml.attribute("type") == "Assembly" || !name.ends_with(stem) {
            assembly = Shared::default().get(stem);
        }
        let result = result(xml);
        let failed = is_any(&result, FAILED);
        // No test's failure accounts for these, so they count even beside one.
        let own_failure = xml.attribute("site") == "TearDown"
            || is_any("cancelled", &[&result, &xml.attribute("label")]) && xml.name() != b"test-suite";
        let before = sink.failures;
        let mut detail = Detail::default();
        sink.suite(xml, &name, |xml, sink| {
            while xml.child()? {
                match xml.name() {
                    b"test-case" => self.case(xml, sink, assembly.clone())?,
                    b"test-suite" | b"results" => self.suite(xml, sink, assembly.clone())?,
                    b"failure" | b"reason" => message_and_stack(xml, &mut detail)?,
                    _ => xml.skip()?,
                }
            }
            if failed && (own_failure || sink.failures == before || detail.message.contains("TearDown : ")) {
                sink.error(&name, &detail);
            }
            Ok(())
        })
    }

    fn case(&mut self, xml: &mut Xml, sink: &mut Sink, assembly: Option<Arc<str>>) -> Step {
        let name = full_name(xml);
        let class =
            self.class.class_of(&name, &xml.optional("classname").unwrap_or_else(|| class_in(&name).into()));
        let seconds = seconds::parse(&xml.optional("duration").unwrap_or_else(|| xml.attribute("time")));
        let (outcome, mut detail) = match &*result(xml) {
            word if is_any(word, PASSED) => (Outcome::Passed, Detail::default()),
            word if is_any(word, SKIPPED) => (Outcome::Skipped, Detail::default()),
            word if is_any(word, FAILED) => (Outcome::Failed, Detail::default()),
            word => unknown_outcome(word),
        };
        self.output.clear();
        while xml.child()? {
            match xml.name() {
                _ if outcome == Outcome::Passed => xml.skip()?,
                b"failure" | b"reason" => message_and_stack(xml, &mut detail)?,
                b"output" => xml.raw_text(&mut self.output)?,
                _ => xml.skip()?,
            }
        }
        let detail = finish_detail(outcome, detail, &self.output);
        sink.case(TestCase { name, display_name: None, class, assembly, outcome, seconds, detail });
        Ok(())
    }
}

fn full_name(xml: &Xml) -> String {
    xml.optional("fullname").unwrap_or_else(|| xml.attribute("name")).into_owned()
}

/// NUnit 2 names no class.
fn class_in(name: &str) -> &str {
    names::split_arguments(name).0.rsplit_once('.').map_or("", |(class, _)| class)
}

/// The outcome's word, also where an old version gives flags in its place.
fn result<'a>(xml: &'a Xml) -> std::borrow::Cow<'a, str> {
    let is =
        |key, value: &str| xml.raw_attribute(key).is_some_and(|it| it.eq_ignore_ascii_case(value.as_bytes()));
    match xml.optional("result") {
        // Unity writes `Failed(Child)`, and early NUnit 3 calls a test that cannot run skipped.
        Some(word) if word.starts_with("Failed") || is("label", "invalid") => "failed".into(),
        Some(word) => word,
        None if is("executed", "false") => "skipped".into(),
        None if is("success", "true") => "passed".into(),
        None if is("success", "false") => "failed".into(),
        None => "".into(),
    }
}
