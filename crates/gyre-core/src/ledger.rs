//! What is known of each of an item's tests after any number of executions.

use std::collections::HashMap;
use std::ops::{AddAssign, SubAssign};

use gyre_results::{Detail, Outcome, TestCase};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::execution::{Ending, Execution};
use crate::job::ItemOptions;
use crate::rules::{Decision, Fate};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Passed,
    /// Passed on rerun.
    Flaky,
    Failed,
    Skipped,
    Quarantined,
}

/// `flaky` is part of `passed`; the other four add up to `total`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct TestCounts {
    pub total: u64,
    pub passed: u64,
    pub failed: u64,
    pub skipped: u64,
    pub quarantined: u64,
    pub flaky: u64,
}

impl TestCounts {
    pub fn count(&mut self, status: Status) {
        self.total += 1;
        self.flaky += u64::from(status == Status::Flaky);
        match status {
            Status::Passed | Status::Flaky => self.passed += 1,
            Status::Failed => self.failed += 1,
            Status::Skipped => self.skipped += 1,
            Status::Quarantined => self.quarantined += 1,
        }
    }

    fn combine(&mut self, other: Self, operation: fn(u64, u64) -> u64) {
        self.total = operation(self.total, other.total);
        self.passed = operation(self.passed, other.passed);
        self.failed = operation(self.failed, other.failed);
        self.skipped = operation(self.skipped, other.skipped);
        self.quarantined = operation(self.quarantined, other.quarantined);
        self.flaky = operation(self.flaky, other.flaky);
    }
}

impl AddAssign for TestCounts {
    fn add_assign(&mut self, other: Self) {
        self.combine(other, u64::saturating_add);
    }
}

impl SubAssign for TestCounts {
    fn sub_assign(&mut self, other: Self) {
        self.combine(other, u64::saturating_sub);
    }
}

/// One test across all executions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Test {
    /// The first time that it ran.
    pub case: TestCase,
    /// The execution, from 1, in which it first ran.
    pub execution: u32,
    pub status: Status,
    pub reruns: Vec<Rerun>,
    /// The rule that decided on its latest failure.
    pub rule: Option<String>,
    /// While it is failed: whether a later pass would count.
    pub may_rerun: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Rerun {
    pub execution: u32,
    pub outcome: Outcome,
    pub seconds: f64,
    pub detail: Option<Box<Detail>>,
}

impl Test {
    fn new(case: TestCase, execution: u32) -> Self {
        let retried = case.detail.as_ref().is_some_and(|detail| detail.runner_retries > 0);
        let status = match case.outcome {
            Outcome::Passed if retried => Status::Flaky,
            Outcome::Passed => Status::Passed,
            Outcome::Failed => Status::Failed,
            Outcome::Skipped => Status::Skipped,
        };
        Self { case, execution, status, reruns: Vec::new(), rule: None, may_rerun: true }
    }

    /// What its first failure said.
    pub fn failure(&self) -> Option<&Detail> {
        let reruns = self.reruns.iter().map(|rerun| (rerun.outcome, &rerun.detail));
        let mut runs = [(self.case.outcome, &self.case.detail)].into_iter().chain(reruns);
        runs.find(|(outcome, _)| *outcome == Outcome::Failed)?.1.as_deref()
    }

    fn is_beyond_rerun(&self) -> bool {
        self.status == Status::Failed && !self.may_rerun
    }

    fn apply(&mut self, decision: Decision) {
        self.status = if decision.fate == Fate::Quarantine { Status::Quarantined } else { Status::Failed };
        self.may_rerun = decision.fate == Fate::Rerun;
        self.rule = Some(decision.rule);
    }

    fn ran_again(&mut self, case: TestCase, execution: u32, group: Group, decide: &Decide<'_>) {
        match (case.outcome, self.status) {
            _ if self.is_beyond_rerun() => {}
            (Outcome::Failed, Status::Failed) if !group.all_ran => {}
            (Outcome::Failed, _) => self.apply(decide(&case)),
            (Outcome::Passed, Status::Failed) if group.all_ran && !group.any_failed => {
                self.status = Status::Flaky
            }
            (Outcome::Passed, Status::Skipped) => self.status = Status::Passed,
            _ => {}
        }
        self.reruns.push(Rerun {
            execution,
            outcome: case.outcome,
            seconds: case.seconds,
            detail: case.detail,
        });
    }
}

/// How the tests of one name fared in a rerun. An outcome may belong to any of them.
#[derive(Clone, Copy)]
struct Group {
    all_ran: bool,
    any_failed: bool,
}

/// Gives a failed test its fate.
pub type Decide<'a> = dyn Fn(&TestCase) -> Decision + 'a;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    tests: Vec<Test>,
    executions: u32,
    /// Some execution broke off, so there may be tests that nobody has seen, and no complete one has followed.
    incomplete: bool,
    /// The most result files that such an execution wrote. Their names may differ from run to run.
    files_owed: usize,
}

impl Ledger {
    pub fn tests(&self) -> &[Test] {
        &self.tests
    }

    pub fn into_tests(self) -> Vec<Test> {
        self.tests
    }

    pub fn is_incomplete(&self) -> bool {
        self.incomplete
    }

    pub fn counts(&self) -> TestCounts {
        let mut counts = TestCounts::default();
        self.tests.iter().for_each(|test| counts.count(test.status));
        counts
    }

    /// Whether a test failed in the latest execution.
    pub fn last_had_failures(&self) -> bool {
        self.tests.iter().any(|test| match test.reruns.last() {
            Some(rerun) => rerun.execution == self.executions && rerun.outcome == Outcome::Failed,
            None => test.execution == self.executions && test.case.outcome == Outcome::Failed,
        })
    }

    /// The failed tests that a rerun could still pass.
    pub fn to_rerun(&self) -> impl Iterator<Item = &Test> {
        self.tests.iter().filter(|test| test.status == Status::Failed && test.may_rerun)
    }

    /// The names that a rerun may limit itself to, or `None` if it must run everything.
    pub fn narrowed_rerun(&self) -> Option<Vec<&str>> {
        let mut names: Vec<&str> = self.to_rerun().map(|test| test.case.name.as_str()).collect();
        names.sort_unstable();
        names.dedup();
        (!self.incomplete && !names.is_empty()).then_some(names)
    }

    /// Prepares for a retry of the whole item, which may pass any test but must run them all.
    pub fn reopen(&mut self) {
        self.incomplete = true;
        self.tests.iter_mut().for_each(|test| test.may_rerun = true);
    }

    pub fn record(&mut self, execution: Execution, options: &ItemOptions, decide: &Decide<'_>) {
        self.executions += 1;
        let ran_to_its_end = execution.problems.is_empty() && ran_to_its_end(&execution, options);
        let (fresh, covered_all) = self.match_reruns(execution.cases, decide);
        self.tests.reserve(fresh.len());
        for case in fresh {
            let mut test = Test::new(case, self.executions);
            if test.status == Status::Failed {
                test.apply(decide(&test.case));
            }
            self.tests.push(test);
        }
        self.incomplete =
            !ran_to_its_end || (self.incomplete && !(covered_all && execution.files >= self.files_owed));
        self.files_owed = if self.incomplete { self.files_owed.max(execution.files) } else { 0 };
    }

    /// Gives each known test its new outcome. Returns the cases that are new, and whether every test that
    /// had run before ran again.
    fn match_reruns(&mut self, cases: Vec<TestCase>, decide: &Decide<'_>) -> (Vec<TestCase>, bool) {
        if self.tests.is_empty() {
            return (cases, true);
        }
        // Nothing tells tests of one name apart, so they are matched as a group.
        let mut groups: Vec<(Vec<usize>, Vec<TestCase>)> = Vec::new();
        let mut group_of = HashMap::new();
        for (index, test) in self.tests.iter().enumerate() {
            let group = *group_of
                .entry((test.case.name.as_str(), test.case.assembly.as_deref()))
                .or_insert_with(|| {
                    groups.push(Default::default());
                    groups.len() - 1
                });
            groups[group].0.push(index);
        }
        let mut fresh = Vec::new();
        for case in cases {
            match group_of.get(&(case.name.as_str(), case.assembly.as_deref())).copied() {
                Some(group) => groups[group].1.push(case),
                None => fresh.push(case),
            }
        }

        let mut covered_all = true;
        for (mut known, mut cases) in groups {
            let had_run = known.iter().filter(|&&index| self.tests[index].status != Status::Skipped).count();
            let count = |outcome| cases.iter().filter(|case| case.outcome == outcome).count();
            let group = Group {
                all_ran: cases.len() - count(Outcome::Skipped) >= had_run,
                any_failed: count(Outcome::Failed) > 0,
            };
            covered_all &= group.all_ran;
            // Pair failures with failures and skips with skips.
            known.sort_by_key(|&index| match self.tests[index].status {
                Status::Failed | Status::Quarantined => 0,
                Status::Passed | Status::Flaky => 1,
                Status::Skipped => 2,
            });
            cases.sort_by_key(|case| match case.outcome {
                Outcome::Failed => 0,
                Outcome::Passed => 1,
                Outcome::Skipped => 2,
            });
            let mut cases = cases.into_iter();
            for (index, case) in known.into_iter().zip(&mut cases) {
                self.tests[index].ran_again(case, self.executions, group, decide);
            }
            fresh.extend(cases);
        }
        (fresh, covered_all)
    }
}

/// An unexpected exit code is an orderly end only if it means "tests failed". Unless the item says which codes do,
/// those are 1 and the number of failures, as for nearly all runners.
fn ran_to_its_end(execution: &Execution, options: &ItemOptions) -> bool {
    let Ending::Exited(code) = execution.ending else { return false };
    let failures = || execution.cases.iter().filter(|case| case.outcome == Outcome::Failed).count();
    code == options.expected_exit_code
        || match &options.test_failure_exit_codes[..] {
            _ if failures() == 0 => false,
            [] => code == 1 || usize::try_from(code) == Ok(failures()),
            known => known.contains(&code),
        }
}
