//! An execution is written as its ending and its tests: `1 r- p+` exited with 1, failed `r` and passed `p`.
//! `~` is a skip and `CUT` a cut result file. Rules rerun the names that begin with `r` and quarantine `q`.

use gyre_core::execution::{Ending, Execution};
use gyre_core::job::{ItemOptions, Policy};
use gyre_core::ledger::{Ledger, Status};
use gyre_core::rules::{Decision, Fate};
use gyre_core::verdict::{ItemCounts, Judgement, Verdict, judge};
use gyre_results::{Outcome, TestCase};
use proptest::prelude::*;

fn execution(text: &str) -> Execution {
    let mut words = text.split_whitespace();
    let ending = match words.next().unwrap() {
        "crash" => Ending::Crashed { code: 139, cause: "SIGSEGV".into() },
        "timeout" => Ending::TimedOut,
        code => Ending::Exited(code.parse().unwrap()),
    };
    let (problems, tests): (Vec<_>, Vec<_>) = words.partition(|&word| word == "CUT");
    let case = |word: &str| {
        let (name, sign) = word.split_at(word.len() - 1);
        let outcome = [Outcome::Passed, Outcome::Failed, Outcome::Skipped]["+-~".find(sign).unwrap()];
        TestCase {
            name: name.into(),
            display_name: None,
            class: None,
            assembly: None,
            outcome,
            seconds: 0.0,
            detail: None,
        }
    };
    Execution {
        ending,
        files: 1,
        cases: tests.into_iter().map(case).collect(),
        problems: problems.into_iter().map(Into::into).collect(),
    }
}

fn decide(case: &TestCase) -> Decision {
    let fate = match case.name.as_bytes()[0] {
        b'r' => Fate::Rerun,
        b'q' => Fate::Quarantine,
        _ => Fate::Fail,
    };
    Decision { fate, rule: String::new() }
}

fn run_with(executions: &[impl AsRef<str>], options: &ItemOptions, policy: &Policy) -> (Judgement, Ledger) {
    let mut ledger = Ledger::default();
    executions.iter().for_each(|text| ledger.record(execution(text.as_ref()), options, &decide));
    let last = execution(executions.last().unwrap().as_ref());
    (judge(&last.ending, &last.problems, &ledger, options, policy), ledger)
}

fn run(executions: &[impl AsRef<str>]) -> (Judgement, Ledger) {
    run_with(executions, &ItemOptions::default(), &Policy::default())
}

#[test]
fn verdicts_follow_the_contract() {
    use Verdict::{Failed, Passed, TimedOut};
    let table: &[(&[&str], Verdict)] = &[
        (&["0"], Passed),
        (&["1"], Failed),
        (&["0 p+ s~"], Passed),
        (&["0 p+ f-"], Failed),
        (&["1 p+"], Failed),
        (&["0 p+ CUT"], Failed),
        (&["timeout p+"], TimedOut),
        (&["0 f- f+"], Failed),
        (&["0 q- p+"], Passed),
        (&["1 q- p+"], Failed),
        (&["1 r- p+", "0 r+ p+"], Passed),
        (&["1 r- p+", "0 r+"], Passed),
        (&["0 r- p+", "0 p+"], Failed),
        (&["0 r-", "0 r~"], Failed),
        (&["0 r-", "1 r+"], Failed),
        (&["0 r- f-", "0 r+ f+"], Failed),
        (&["0 r- f+", "0 r+ f-"], Failed),
        (&["0 r1- r2+", "0 r1+ r2-"], Failed),
        (&["0 r1- r2+", "0 r1+ r2-", "0 r2+"], Passed),
        (&["0 r- r+", "0 r+ r-"], Failed),
        (&["0 r- r+", "0 r+"], Failed),
        (&["127 p+ r-", "0 r+"], Failed),
        (&["127 p+ r-", "0 p+ r+"], Passed),
        (&["2 p+ r1- r2-", "0 r1+ r2+"], Passed),
        (&["0 r- r+", "0 r+ r+"], Passed),
        (&["crash p+ r-", "0 r+"], Failed),
        (&["timeout p+ r-", "0 p~ r+"], Failed),
        (&["0 p+ r- CUT", "0 r+"], Failed),
        (&["crash p+ r-", "0 p+ r+ new+"], Passed),
    ];
    for (executions, verdict) in table {
        assert_eq!(run(executions).0.verdict, *verdict, "{executions:?}");
    }
}

#[test]
fn only_a_known_exit_code_is_excused() {
    let options = ItemOptions { test_failure_exit_codes: vec![1], ..ItemOptions::default() };
    let verdict = |text| run_with(&[text], &options, &Policy::default()).0.verdict;
    assert_eq!(verdict("1 q- p+"), Verdict::Passed);
    for text in ["2 q-", "1 p+", "1", "crash q-", "1 q- CUT", "1 q- f-"] {
        assert_eq!(verdict(text), Verdict::Failed, "{text}");
    }
    assert_eq!(run_with(&["2 r-"], &options, &Policy::default()).1.narrowed_rerun(), None);
}

#[test]
fn a_framework_must_leave_results() {
    let options = ItemOptions { expects_results: true, expected_exit_code: 100, ..ItemOptions::default() };
    let judged = |text| run_with(&[text], &options, &Policy::default()).0;
    assert_eq!(judged("100 p+").verdict, Verdict::Passed);
    assert_eq!(judged("100").reason, "it left no test results");
    assert_eq!(judged("0 p+").reason, "the command exited with code 0, not 100");
}

#[test]
fn each_switch_forgives_only_its_own_kind_of_failure() {
    let judged = |text, fail_on_test_failure, fail_on_item_failure| {
        let policy = Policy { fail_on_test_failure, fail_on_item_failure, ..Policy::default() };
        let Judgement { verdict, tolerated, .. } = run_with(&[text], &ItemOptions::default(), &policy).0;
        (verdict, tolerated)
    };
    assert_eq!(judged("0 f-", false, true), (Verdict::Passed, false));
    assert_eq!(judged("1 f-", false, true), (Verdict::Failed, false));
    assert_eq!(judged("0 CUT", false, true), (Verdict::Failed, false));
    assert_eq!(judged("1", true, false), (Verdict::Failed, true));
    assert_eq!(judged("1 f-", true, false), (Verdict::Failed, false));
    assert_eq!(judged("0 CUT", true, false), (Verdict::Failed, false));
}

#[test]
fn a_failure_is_counted_once_and_reruns_add_no_tests() {
    let (judgement, ledger) = run(&["1 r- f- q- p+ s~", "1 r+ f- q- p+ s~"]);
    assert_eq!(judgement.reason, "1 of 5 tests failed");
    let statuses: Vec<_> = ledger.tests().iter().map(|test| test.status).collect();
    assert_eq!(
        statuses,
        [Status::Flaky, Status::Failed, Status::Quarantined, Status::Passed, Status::Skipped]
    );
}

#[test]
fn a_job_with_a_machine_fault_is_never_green() {
    let counts = ItemCounts { total: 3, passed: 1, failed: 1, tolerated: 1, ..ItemCounts::default() };
    assert_eq!(counts.verdict(), None);
    assert_eq!(ItemCounts { passed: 2, ..counts }.verdict(), Some(Verdict::Passed));
    assert_eq!(ItemCounts { error: 1, ..counts }.verdict(), Some(Verdict::Error));
    assert_eq!(ItemCounts { timed_out: 1, ..counts }.verdict(), Some(Verdict::Failed));
    assert_eq!(Verdict::of_all([Some(Verdict::Failed), None]), None);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn green_needs_a_clean_end_and_a_pass_after_every_failure(
        executions in prop::collection::vec("(0|0|0|1|crash|timeout)( (r|r|r2|f|q)[-++~]){0,4}( CUT){0,1}", 1..4),
    ) {
        let (judgement, ledger) = run(&executions);
        let counts = judgement.tests;
        prop_assert_eq!(counts.passed + counts.failed + counts.skipped + counts.quarantined, counts.total);
        prop_assert!(counts.flaky <= counts.passed);
        let runs: usize = ledger.tests().iter().map(|test| 1 + test.reruns.len()).sum();
        prop_assert_eq!(runs, executions.iter().map(|text| execution(text).cases.len()).sum::<usize>());
        if judgement.verdict == Verdict::Passed {
            let last = executions.last().unwrap();
            prop_assert!(last.starts_with('0') && !last.contains("CUT"));
            prop_assert!(executions.iter().all(|text| !text.contains(" f-")));
            for (failed, passed) in [(" r-", " r+"), (" r2-", " r2+")] {
                if let Some(at) = executions.iter().rposition(|text| text.contains(failed)) {
                    prop_assert!(executions[at + 1..].iter().any(|text| text.contains(passed)));
                }
            }
        }
    }
}
