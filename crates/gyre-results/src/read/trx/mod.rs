//! Visual Studio's TRX. Results and their definitions are listed apart, and joined by id at the end.

mod definitions;

use super::{Sink, finish_detail, is_any, message_and_stack, saying, seconds, unknown_outcome};
use crate::xml::{RawText, Step, Xml};
use crate::{Detail, Format, Outcome, TestCase, names};
use definitions::{Definitions, Owner, TestId};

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
    /// The titles of `results`, end to end.
    titles: String,
    definitions: Definitions,
    outcome: String,
    /// Errors that the run logged, other than its echoes of failed tests.
    logged_errors: Vec<String>,
    output: RawText,
}

struct TestResult {
    id: TestId,
    title_length: u32,
    outcome: Outcome,
    not_runnable: bool,
    seconds: f64,
    detail: Option<Box<Detail>>,
}

impl Run {
    fn sections(&mut self, xml: &mut Xml, sink: &mut Sink) -> Step {
        while xml.child()? {
            self.is_trx |= matches!(xml.name(), b"Results" | b"TestDefinitions" | b"ResultSummary");
            match xml.name() {
                b"Results" => self.results(xml, sink)?,
                b"TestDefinitions" => self.definitions.read(xml)?,
                b"ResultSummary" => {
                    self.outcome = xml.attribute("outcome").into_owned();
                    self.run_infos(xml)?;
                }
                _ => xml.skip()?,
            }
        }
        Ok(())
    }

    /// Unit, web, ordered and generic tests each have their own element, so any child is a result.
    fn results(&mut self, xml: &mut Xml, sink: &mut Sink) -> Step {
        while xml.child()? {
            self.result(xml, sink)?;
        }
        Ok(())
    }

    fn result(&mut self, xml: &mut Xml, sink: &mut Sink) -> Step {
        let id = TestId::of(xml, "testId");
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
            // xUnit's adapter leaves the reason for a skip in the output.
            if outcome == Outcome::Skipped && detail.message.is_empty() {
                detail.message = self.output.decode();
                self.output.clear();
            }
            let detail = finish_detail(outcome, detail, &self.output);
            self.titles.push_str(&title);
            let title_length = title.len() as u32;
            self.results.push(TestResult { id, title_length, outcome, not_runnable, seconds, detail });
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

    fn finish(mut self, sink: &mut Sink, complete: bool) {
        let before = sink.failures;
        let (definition_of, mut titles) = (self.definitions.lookup(), self.titles.as_str());
        for TestResult { id, title_length, mut outcome, not_runnable, seconds, detail } in self.results {
            let title;
            (title, titles) = titles.split_at(title_length as usize);
            let (Owner { class, assembly, is_xunit }, method) = definition_of(id);
            let (name, display_name) =
                names::dotnet(class.as_deref().unwrap_or_default(), method, title.to_owned());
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
