//! Visual Studio's TRX. Results and their definitions are listed apart, and joined by id at the end.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Shared, Sink, finish_detail, is_any, message_and_stack, saying, seconds, unknown_outcome};
use crate::xml::{RawText, Step, Xml};
use crate::{Detail, Format, Outcome, TestCase, names};

const PASSED: &[&str] = &["passed", "warning", "passedbutrunaborted"];
const SKIPPED: &[&str] = &["notexecuted", "inconclusive"];
/// Outcomes of a run that ended before all its tests did.
const STOPPED: &[&str] = &["aborted", "timeout", "disconnected", "inprogress", "passedbutrunaborted"];

/// False for another format with the same root, such as CppUnit's.
pub(super) fn read(xml: &mut Xml, sink: &mut Sink) -> Step<bool> {
    let mut run = Run { is_trx: xml.attribute("xmlns").contains("TeamTest"), ..Run::default() };
    let read = run.sections(xml, sink);
    let is_trx = run.is_trx;
    if is_trx {
        sink.summary.format.get_or_insert(Format::Trx);
    }
    run.finish(sink, read.is_ok());
    read.map(|()| is_trx)
}

#[derive(Default)]
struct Run {
    is_trx: bool,
    results: Vec<TestResult>,
    /// Each test id, and its place in `definitions`.
    ids: HashMap<Box<[u8]>, usize>,
    definitions: Vec<Definition>,
    outcome: String,
    /// Errors that the run logged, other than its echoes of failed tests.
    logged_errors: Vec<String>,
    class: Shared,
    assembly: Shared,
    output: RawText,
}

struct TestResult {
    definition: usize,
    title: String,
    outcome: Outcome,
    not_runnable: bool,
    seconds: f64,
    detail: Option<Box<Detail>>,
}

#[derive(Default)]
struct Definition {
    class: Option<Arc<str>>,
    assembly: Option<Arc<str>>,
    method: Box<str>,
    is_xunit: bool,
}

impl Run {
    fn sections(&mut self, xml: &mut Xml, sink: &mut Sink) -> Step {
        while xml.child()? {
            self.is_trx |= matches!(xml.name(), b"Results" | b"TestDefinitions" | b"ResultSummary");
            match xml.name() {
                b"Results" => self.results(xml, sink)?,
                b"TestDefinitions" => {
                    while xml.child()? {
                        self.definition(xml)?;
                    }
                }
                b"ResultSummary" => {
                    self.outcome = xml.attribute("outcome").into_owned();
                    self.run_infos(xml)?;
                }
                _ => xml.skip()?,
            }
        }
        Ok(())
    }

    fn place_of(&mut self, id: Option<&[u8]>) -> usize {
        let next = self.definitions.len();
        let place = *self.ids.entry(id.unwrap_or_default().to_ascii_lowercase().into()).or_insert(next);
        if place == next {
            self.definitions.push(Definition::default());
        }
        place
    }

    /// Unit, web, ordered and generic tests each have their own element, so any child is a result.
    fn results(&mut self, xml: &mut Xml, sink: &mut Sink) -> Step {
        while xml.child()? {
            self.result(xml, sink)?;
        }
        Ok(())
    }

    fn result(&mut self, xml: &mut Xml, sink: &mut Sink) -> Step {
        let definition = self.place_of(xml.raw_attribute("testId"));
        let title = xml.attribute("testName").into_owned();
        let seconds = seconds::parse(&xml.attribute("duration"));
        let word = xml.attribute("outcome");
        let not_runnable = word == "NotRunnable";
        let (outcome, mut detail) = match &*word {
            word if is_any(word, PASSED) => (Outcome::Passed, Detail::default()),
            word if is_any(word, SKIPPED) => (Outcome::Skipped, Detail::default()),
            "Failed" => (Outcome::Failed, Detail::default()),
            word => unknown_outcome(word),
        };
        let first_row = self.results.len();
        self.output.clear();
        while xml.child()? {
            match xml.name() {
                b"InnerResults" => self.results(xml, sink)?,
                b"Output" if outcome != Outcome::Passed => self.result_output(xml, &mut detail)?,
                _ => xml.skip()?,
            }
        }
        let rows = &self.results[first_row..];
        if rows.is_empty() {
            let detail = finish_detail(outcome, detail, &self.output);
            self.results.push(TestResult { definition, title, outcome, not_runnable, seconds, detail });
        } else if outcome == Outcome::Failed && rows.iter().all(|row| row.outcome != Outcome::Failed) {
            sink.error(&title, &detail);
        }
        Ok(())
    }

    fn result_output(&mut self, xml: &mut Xml, detail: &mut Detail) -> Step {
        while xml.child()? {
            match xml.name() {
                b"ErrorInfo" => message_and_stack(xml, detail)?,
                b"StdOut" | b"StdErr" | b"DebugTrace" => xml.raw_text(&mut self.output)?,
                _ => xml.skip()?,
            }
        }
        Ok(())
    }

    fn definition(&mut self, xml: &mut Xml) -> Step {
        let place = self.place_of(xml.raw_attribute("id"));
        // `storage` is in lower case, so `codeBase` is better where there is one.
        let storage = xml.attribute("storage");
        let lower_case = names::assembly(&storage);
        let mut assembly = match &self.assembly.0 {
            Some(last) if last.eq_ignore_ascii_case(lower_case) => Some(last.clone()),
            _ => self.assembly.get(lower_case),
        };
        let definition = &mut self.definitions[place];
        while xml.child()? {
            if xml.name() == b"TestMethod" {
                assembly = self.assembly.get(names::assembly(&xml.attribute("codeBase"))).or(assembly);
                definition.class = self.class.get(without_assembly(&xml.attribute("className")));
                definition.method = xml.attribute("name").into();
                definition.is_xunit = xml.attribute("adapterTypeName").contains("xunit");
            }
            xml.skip()?;
        }
        definition.assembly = assembly;
        Ok(())
    }

    fn run_infos(&mut self, xml: &mut Xml) -> Step {
        while xml.child()? {
            match xml.name() {
                b"RunInfos" => self.run_infos(xml)?,
                b"RunInfo"
                    if is_any(&xml.attribute("outcome"), &["error", "failed", "aborted", "timeout"]) =>
                {
                    let text = xml.text()?;
                    let is_echo =
                        text.ends_with("[FAIL]") || text.contains("Exit code indicates failure: '2'");
                    if !is_echo && self.logged_errors.len() < super::MAX_ERRORS {
                        self.logged_errors.push(text.trim_start().to_owned());
                    }
                }
                _ => xml.skip()?,
            }
        }
        Ok(())
    }

    fn finish(self, sink: &mut Sink, complete: bool) {
        let before = sink.failures;
        for TestResult { definition, title, mut outcome, not_runnable, seconds, detail } in self.results {
            let Definition { class, assembly, method, is_xunit } = &self.definitions[definition];
            let (name, display_name) = names::dotnet(class.as_deref().unwrap_or_default(), method, title);
            // xUnit's word for an explicit test that nobody asked for; to MSTest it is a broken test.
            if not_runnable && *is_xunit {
                outcome = Outcome::Skipped;
            }
            let (class, assembly) = (class.clone(), assembly.clone());
            sink.case(TestCase { name, display_name, class, assembly, outcome, seconds, detail });
        }
        if !complete {
            return;
        }
        // A crashed test host leaves only passed tests, and the crash in the log.
        let succeeded = is_any(&self.outcome, &["completed", "passed", "warning"]);
        let errors = self.logged_errors.iter().filter(|text| !succeeded || text.contains("run was aborted"));
        let logged = errors.map(|text| sink.error("", &saying(text))).count();
        let unexplained = is_any(&self.outcome, &["failed", "error"]) && sink.failures == before;
        if unexplained || (logged == 0 && is_any(&self.outcome, STOPPED)) {
            sink.error("", &saying(format!("the run's outcome is `{}`", self.outcome)));
        }
    }
}

/// Old files write `Type, Assembly, Version=…`. A comma among a fixture's arguments is part of the type.
fn without_assembly(class: &str) -> &str {
    let after_arguments = class.rfind([')', ']', '>']).unwrap_or(0);
    class[after_arguments..].find(',').map_or(class, |comma| &class[..after_arguments + comma])
}
