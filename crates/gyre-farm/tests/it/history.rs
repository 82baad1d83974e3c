use gyre_api::attached::{Attached, encode_ledger};
use gyre_api::history::HistoryFilter;
use gyre_api::job::Retention;
use gyre_api::{FarmApi, attempt::AttemptRecord};
use gyre_core::execution::{Ending, Execution};
use gyre_core::job::ItemOptions;
use gyre_core::ledger::{Ledger, Status};
use gyre_core::rules::{Decision, Fate};
use gyre_core::verdict::Verdict;
use gyre_results::{Outcome, TestCase};
use uuid::Uuid;

use crate::support::{Rig, job, record};

/// Runs a job of one item, with 300 tests that pass and `subject`, which has these outcomes.
fn run(rig: &Rig, item_name: &str, subject: &str, outcomes: &[Outcome]) -> Uuid {
    let options = ItemOptions { suite: Some("suite".into()), ..ItemOptions::default() };
    let case = |name, outcome| TestCase {
        name,
        display_name: None,
        class: None,
        assembly: None,
        outcome,
        seconds: 0.5,
        detail: None,
    };
    let mut ledger = Ledger::default();
    for &outcome in outcomes {
        let cases = (0..300)
            .map(|number| case(format!("other {number}"), Outcome::Passed))
            .chain([case(subject.into(), outcome)]);
        let execution =
            Execution { ending: Ending::Exited(0), files: 1, cases: cases.collect(), problems: Vec::new() };
        ledger.record(execution, &options, &|_| Decision { fate: Fate::Rerun, rule: String::new() });
    }
    let mut job = job(1);
    job.items[0].name = item_name.into();
    job.items[0].set_options(options);
    let id = rig.send(job);
    let tests = Some(Attached::store(encode_ledger(&ledger).unwrap(), rig.farm.store()).unwrap());
    let mut agent = rig.agent("machine");
    agent.claim(1);
    agent.finish_with(AttemptRecord { tests, ..record(Verdict::Passed) });
    id
}

fn named(name: &str) -> HistoryFilter {
    HistoryFilter { name: Some(name.into()), ..HistoryFilter::default() }
}

#[test]
fn history_follows_a_test_from_item_to_item_and_finds_its_first_failure() {
    use Outcome::{Failed, Passed};
    let rig = Rig::new();
    let runs: [&[Outcome]; 5] = [&[Failed], &[Failed, Passed], &[Passed], &[Failed], &[Failed]];
    let jobs: Vec<_> = (0..)
        .zip(runs)
        .map(|(part, outcomes)| run(&rig, &format!("part {part}"), "N.Subject_1", outcomes))
        .collect();

    let [history] = &rig.farm.history(&named("N.Subject_1")).unwrap().tests[..] else {
        panic!("one history")
    };
    let statuses: Vec<_> = history.runs.iter().map(|run| run.status).collect();
    assert_eq!(statuses, [Status::Failed, Status::Failed, Status::Passed, Status::Flaky, Status::Failed]);
    let first = &history.failing_since.as_ref().unwrap().occasion;
    assert_eq!((first.job, first.agent.as_deref()), (jobs[3], Some("machine")));

    let matches = |name| rig.farm.history(&named(name)).unwrap().tests.len();
    assert_eq!((matches("Subject_"), matches("Subject__"), matches("%")), (1, 0, 0));
    assert_eq!(rig.farm.history(&named("part 2")).unwrap().items[0].occasion.job, jobs[2]);
}

#[test]
fn flaky_tests_are_ranked_and_old_jobs_are_forgotten() {
    let rig = Rig::new();
    let long_name = "x".repeat(5000);
    for name in ["once", "twice", "twice", &long_name] {
        run(&rig, "item", name, &[Outcome::Failed, Outcome::Passed]);
    }
    run(&rig, "item", "twice", &[Outcome::Passed]);
    let flaky = rig.farm.flaky(&HistoryFilter::default()).unwrap();
    assert_eq!((flaky.len(), &*flaky[0].test.name, flaky[0].flaky, flaky[0].runs), (3, "twice", 2, 3));
    assert_eq!(rig.farm.history(&named(&long_name)).unwrap().tests.len(), 1);

    let unfinished = rig.send(job(1));
    assert_eq!(rig.farm.collect_garbage(None).unwrap().jobs, 0);
    assert_eq!(rig.farm.collect_garbage(Some(Retention { keep_days: 0.0 })).unwrap().jobs, 5);
    assert_eq!(rig.farm.flaky(&HistoryFilter::default()).unwrap(), []);
    assert_eq!(rig.status(unfinished).counts.waiting, 1);
}
