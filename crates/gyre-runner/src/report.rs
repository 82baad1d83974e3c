//! Running a suite, and what comes of it.

#[cfg(target_family = "wasm")]
use crate::wasm::seconds;
use crate::{Filter, Format, xml};

/// A source of tests. Implement it to run the tests of another framework.
pub trait Runner {
    fn tests(&self) -> Vec<TestInfo>;
    /// Runs the test at this place in [`tests`](Self::tests).
    fn run(&mut self, index: usize) -> Outcome;
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TestInfo {
    pub class: String,
    pub method: String,
    pub categories: Vec<String>,
}

impl TestInfo {
    pub fn name(&self) -> String {
        format!("{}.{}", self.class, self.method)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Passed,
    Failed(String),
    Skipped(String),
}

#[derive(Clone, Debug)]
pub struct Record {
    pub test: TestInfo,
    pub outcome: Outcome,
    pub seconds: f64,
}

#[derive(Clone, Debug, Default)]
pub struct Report {
    pub records: Vec<Record>,
}

impl Report {
    /// How many passed, failed and were skipped.
    pub fn counts(&self) -> [usize; 3] {
        let count =
            |is: fn(&Outcome) -> bool| self.records.iter().filter(|record| is(&record.outcome)).count();
        [
            count(|outcome| *outcome == Outcome::Passed),
            count(|outcome| matches!(outcome, Outcome::Failed(_))),
            count(|outcome| matches!(outcome, Outcome::Skipped(_))),
        ]
    }

    pub fn has_passed(&self) -> bool {
        self.counts()[1] == 0
    }

    pub fn summary(&self) -> String {
        let ([passed, failed, skipped], total) = (self.counts(), self.records.len());
        format!(
            "Tests run: {total} Passed: {passed} Inconclusive: 0 Failed: {failed} Ignored: 0 Skipped: {skipped}"
        )
    }

    pub fn to_xml(&self, format: Format) -> String {
        xml::write(self, format)
    }

    /// The lines that follow the results.
    pub(crate) fn closing(&self) -> String {
        format!("=== TEST EXECUTION SUMMARY ===\n{}", self.summary())
    }
}

/// Runs the tests that `filter` admits, and tells `print` of each. To run none is a failure.
pub fn run(runner: &mut dyn Runner, filter: &Filter, print: &mut dyn FnMut(&str)) -> Report {
    let announces =
        std::env::var("XHARNESS_LOG_TEST_START").is_ok_and(|value| value.eq_ignore_ascii_case("true"));
    let mut records = Vec::new();
    for (index, test) in runner.tests().into_iter().enumerate().filter(|(_, test)| filter.admits(test)) {
        let (name, started) = (test.name(), seconds());
        if announces {
            print(&format!("[STRT] {name}"));
        }
        let outcome = runner.run(index);
        print(&match &outcome {
            Outcome::Passed => format!("[PASS] {name}"),
            Outcome::Failed(message) => format!("[FAIL] {name}\n{message}"),
            Outcome::Skipped(reason) => format!("[SKIP] {name}: {reason}"),
        });
        records.push(Record { test, outcome, seconds: seconds() - started });
    }
    if records.is_empty() {
        let message = format!("No test was selected, of {} in the app, by {filter:?}", runner.tests().len());
        print(&format!("[FAIL] {message}"));
        let test =
            TestInfo { class: "gyre_runner".into(), method: "selection".into(), categories: Vec::new() };
        records.push(Record { test, outcome: Outcome::Failed(message), seconds: 0.0 });
    }
    Report { records }
}

#[cfg(not(target_family = "wasm"))]
fn seconds() -> f64 {
    static START: std::sync::LazyLock<std::time::Instant> = std::sync::LazyLock::new(std::time::Instant::now);
    START.elapsed().as_secs_f64()
}
