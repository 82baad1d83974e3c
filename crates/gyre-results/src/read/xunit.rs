//! xUnit.net's XML, versions 1 to 3.

use std::sync::Arc;

use super::{Shared, Sink, finish_detail, is_any, message_and_stack, seconds, unknown_outcome};
use crate::xml::{RawText, Step, Xml};
use crate::{Detail, Outcome, TestCase, names};

pub(super) fn read(xml: &mut Xml, sink: &mut Sink) -> Step {
    Reader::default().container(xml, sink)
}

#[derive(Default)]
struct Reader {
    assembly: Option<Arc<str>>,
    /// Version 2 writes backslash escapes. Other writers of this format leave paths such as `a\b` as they are.
    escaped_names: bool,
    escaped_messages: bool,
    class: Shared,
    output: RawText,
}

impl Reader {
    fn container(&mut self, xml: &mut Xml, sink: &mut Sink) -> Step {
        let mut name = xml.attribute("name").into_owned();
        if xml.name() == b"assembly" {
            name = names::assembly(&name).to_owned();
            self.assembly = Shared::default().get(&name);
            let framework = xml.attribute("test-framework");
            self.escaped_names = framework.starts_with("xUnit.net 2");
            self.escaped_messages = self.escaped_names || framework.is_empty();
        }
        sink.suite(xml, &name, |xml, sink| {
            while xml.child()? {
                match xml.name() {
                    b"test" => self.case(xml, sink)?,
                    b"error" | b"failure" => self.error(xml, sink, &name)?,
                    _ => self.container(xml, sink)?,
                }
            }
            Ok(())
        })
    }

    fn error(&self, xml: &mut Xml, sink: &mut Sink, container: &str) -> Step {
        let place = [&xml.attribute("type"), &xml.attribute("name"), container].join(" ");
        let mut detail = Detail::default();
        message_and_stack(xml, &mut detail)?;
        if self.escaped_messages {
            unescape(&mut detail.message);
        }
        sink.error(place.trim(), &detail);
        Ok(())
    }

    fn case(&mut self, xml: &mut Xml, sink: &mut Sink) -> Step {
        let mut title = xml.attribute("name").into_owned();
        if self.escaped_names {
            unescape(&mut title);
        }
        let class = xml.attribute("type");
        let (name, display_name) = names::dotnet(&class, &xml.attribute("method"), title);
        let class = self.class.class_of(&name, &class);
        let seconds = seconds::parse(&xml.attribute("time"));
        let (mut outcome, mut detail) = match &*xml.attribute("result") {
            word if is_any(word, &["pass", "passed"]) => (Outcome::Passed, Detail::default()),
            word if is_any(word, &["fail", "failed"]) => (Outcome::Failed, Detail::default()),
            word if is_any(word, &["skip", "skipped", "notrun"]) => (Outcome::Skipped, Detail::default()),
            word => unknown_outcome(word),
        };
        self.output.clear();
        while xml.child()? {
            match xml.name() {
                b"failure" => {
                    message_and_stack(xml, &mut detail)?;
                    if outcome == Outcome::Passed && detail != Detail::default() {
                        outcome = Outcome::Failed;
                    }
                }
                b"reason" => message_and_stack(xml, &mut detail)?,
                b"output" if outcome != Outcome::Passed => xml.raw_text(&mut self.output)?,
                _ => xml.skip()?,
            }
        }
        if self.escaped_messages {
            unescape(&mut detail.message);
        }
        let detail = finish_detail(outcome, detail, &self.output);
        sink.case(TestCase {
            name,
            display_name,
            class,
            assembly: self.assembly.clone(),
            outcome,
            seconds,
            detail,
        });
        Ok(())
    }
}

/// Leaves alone a text that cannot have been escaped. Escapes of other control characters stay as they are typed.
fn unescape(text: &mut String) {
    if !text.contains('\\') || text.contains('\n') {
        return;
    }
    let mut plain = String::with_capacity(text.len());
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        if c != '\\' {
            plain.push(c);
            continue;
        }
        match chars.next() {
            Some('n') => plain.push('\n'),
            Some('t') => plain.push('\t'),
            Some('r') if chars.as_str().starts_with("\\n") => {}
            Some(c @ ('\\' | '"')) => plain.push(c),
            Some(c @ ('r' | '0' | 'a' | 'b' | 'f' | 'v' | 'x')) => plain.extend(['\\', c]),
            _ => return,
        }
    }
    *text = plain;
}
