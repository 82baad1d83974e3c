//! The one place that says whether an item, a job or a run is green.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::execution::Ending;
use crate::job::{ItemOptions, Policy};
use crate::ledger::{Ledger, TestCounts};

/// Ordered so that the verdict of a whole is the greatest of its parts'.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Passed,
    /// The farm could not get a result: a machine's fault, not the test's.
    Error,
    TimedOut,
    Failed,
    Cancelled,
}

impl Verdict {
    pub const ALL: [Self; 5] = [Self::Passed, Self::Error, Self::TimedOut, Self::Failed, Self::Cancelled];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Error => "error",
            Self::TimedOut => "timed_out",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|verdict| verdict.as_str() == name)
    }

    /// The verdict of several jobs: none until each has its own.
    pub fn of_all(verdicts: impl IntoIterator<Item = Option<Self>>) -> Option<Self> {
        verdicts.into_iter().try_fold(Self::Passed, |worst, verdict| Some(worst.max(verdict?)))
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Judgement {
    pub verdict: Verdict,
    /// The item failed, but the job's policy says that this does not fail the job.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub tolerated: bool,
    /// Why it is not a pass.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    pub exit_code: Option<i32>,
    #[serde(default, skip_serializing_if = "has_no_tests")]
    pub tests: TestCounts,
}

fn has_no_tests(counts: &TestCounts) -> bool {
    counts.total == 0
}

impl Judgement {
    /// For an item whose command never gave a result.
    pub fn without_result(verdict: Verdict, reason: impl Into<String>) -> Self {
        Self {
            verdict,
            tolerated: false,
            reason: reason.into(),
            exit_code: None,
            tests: TestCounts::default(),
        }
    }

    /// Whether the item ran and went wrong.
    pub fn is_failure(&self) -> bool {
        matches!(self.verdict, Verdict::Failed | Verdict::TimedOut)
    }
}

/// Judges an item by its last execution and by what all its executions showed of its tests.
pub fn judge(
    ending: &Ending,
    problems: &[String],
    ledger: &Ledger,
    options: &ItemOptions,
    policy: &Policy,
) -> Judgement {
    let tests = ledger.counts();
    let tests_fail = policy.fail_on_test_failure && tests.failed > 0;
    let exit_is_fine = match *ending {
        Ending::Exited(code) => {
            code == options.expected_exit_code
                || (options.test_failure_exit_codes.contains(&code) && ledger.last_had_failures())
        }
        _ => false,
    };
    let results_missing = options.expects_results && tests.total == 0;

    let mut reasons = Vec::new();
    if tests_fail {
        reasons.push(failed_tests_reason(&tests));
    }
    // Failed tests already explain an ordinary exit code, and a failure is counted once.
    if !(exit_is_fine || (tests_fail && matches!(ending, Ending::Exited(_)))) {
        reasons.push(match (ending, options.expected_exit_code) {
            (Ending::Exited(_), expected) if expected != 0 => format!("the command {ending}, not {expected}"),
            _ => format!("the command {ending}"),
        });
    }
    reasons.extend_from_slice(problems);
    if results_missing {
        reasons.push("it left no test results".to_owned());
    }
    if reasons.is_empty() && ledger.is_incomplete() {
        reasons.push("an earlier execution broke off, and the rerun did not run every test".to_owned());
    }

    let verdict = match ending {
        Ending::Cancelled => Verdict::Cancelled,
        Ending::TimedOut => Verdict::TimedOut,
        _ if reasons.is_empty() => Verdict::Passed,
        _ => Verdict::Failed,
    };
    let may_hide_failed_tests = policy.fail_on_test_failure && (!problems.is_empty() || results_missing);
    let tolerated = matches!(verdict, Verdict::Failed | Verdict::TimedOut)
        && !(policy.fail_on_item_failure || tests_fail || may_hide_failed_tests);
    Judgement { verdict, tolerated, reason: reasons.join("; "), exit_code: ending.exit_code(), tests }
}

/// The whole reason of an item that has nothing wrong with it but failed tests, and perhaps its exit code.
pub fn failed_tests_reason(tests: &TestCounts) -> String {
    format!("{} of {} tests failed", tests.failed, tests.total)
}

/// The verdict of result files alone, with no command to judge.
pub fn of_results(failed_tests: u64, problems: &[String]) -> Verdict {
    if failed_tests == 0 && problems.is_empty() { Verdict::Passed } else { Verdict::Failed }
}

/// A job's items by state. `waiting`, `running` and the five verdicts add up to `total`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ItemCounts {
    pub total: u64,
    pub waiting: u64,
    pub running: u64,
    pub passed: u64,
    pub failed: u64,
    pub timed_out: u64,
    pub error: u64,
    pub cancelled: u64,
    /// Those among `failed` and `timed_out` that do not fail the job.
    pub tolerated: u64,
}

impl ItemCounts {
    pub fn finished(&self) -> u64 {
        self.passed + self.failed + self.timed_out + self.error + self.cancelled
    }

    pub fn of(&mut self, verdict: Verdict) -> &mut u64 {
        match verdict {
            Verdict::Passed => &mut self.passed,
            Verdict::Failed => &mut self.failed,
            Verdict::TimedOut => &mut self.timed_out,
            Verdict::Error => &mut self.error,
            Verdict::Cancelled => &mut self.cancelled,
        }
    }

    /// The job's verdict, once every item has one.
    pub fn verdict(&self) -> Option<Verdict> {
        (self.finished() == self.total).then_some(if self.cancelled > 0 {
            Verdict::Cancelled
        } else if self.failed + self.timed_out > self.tolerated {
            Verdict::Failed
        } else if self.error > 0 {
            Verdict::Error
        } else {
            Verdict::Passed
        })
    }
}
