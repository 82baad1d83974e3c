//! What reaches Azure DevOps.

use std::collections::HashMap;
use std::time::Duration;

use gyre_standins::azure::{Attachment, Azure, Run, TestResult};
use gyre_standins::{Fault, Request};
use serde_json::json;

use super::{FARM_TOKEN, Pipeline, failing, passing};
use crate::support::{assert_contains, eventually};

/// So that a job with failed tests is not resubmitted.
const LENIENT: [&str; 2] = ["--fail-on-failed-tests", "false"];

fn titled<'a>(run: &'a Run, title: &str) -> &'a TestResult {
    let found = run.results.iter().find(|result| result.test_case_title == title);
    found.unwrap_or_else(|| panic!("no {title} in {run:#?}"))
}

fn attached<'a>(attachments: &'a [Attachment], name: &str) -> &'a str {
    let found = attachments.iter().find(|attachment| attachment.name.ends_with(name));
    &found.unwrap_or_else(|| panic!("no {name} in {attachments:?}")).text
}

/// A job in which `Flaky` passes on its second execution, and `Broken` never does.
fn flaky_job(ci: &Pipeline<Azure>, more: &str) -> String {
    ci.sandbox.write("eng/test-configuration.json", r#"{"version": 1, "defaultOnFailure": "rerun"}"#);
    let broken = failing("Broken", &"long ".repeat(1000));
    ci.reporting("1.xml", &[&failing("Flaky", "first"), &broken, more].concat());
    ci.reporting("2.xml", &[&passing("Flaky"), &broken, more].concat());
    let command = r#"echo "execution $GYRE_EXECUTION"; cp "$SANDBOX/$GYRE_EXECUTION.xml" junit-results.xml"#;
    ci.finish(&[("unit", command)], &[])
}

#[test]
fn reruns_and_rows_are_sub_results_with_their_logs() {
    let mut ci = Pipeline::<Azure>::new();
    ci.sandbox.set("HELIX_USE_FULLY_QUALIFIED_TEST_NAME", "Yes");
    let skipped = r#"<testcase classname="N.T" name="Later"><skipped message="not yet"/></testcase>"#;
    let job = flaky_job(&ci, &[&passing("Row(1)"), &failing("Row(2)", "two"), skipped].concat());
    ci.monitor(&LENIENT).expect(0);
    let run = ci.run_of(&job);

    let flaky = titled(&run, "N.T.Flaky");
    assert_eq!([&flaky.outcome, &flaky.result_group_type], ["Passed", "rerun"]);
    assert!(flaky.custom_fields.contains(&json!({"fieldName": "IsTestResultFlaky", "value": true})));
    assert_eq!(flaky.comment, json!({"HelixJobId": job, "HelixWorkItemName": "unit"}).to_string());
    let [first, second] = &flaky.sub_results[..] else { panic!("{flaky:?}") };
    assert_eq!(
        [&first.display_name, &first.outcome, &second.outcome],
        ["Attempt #1 - N.T.Flaky", "Failed", "Passed"]
    );
    assert_eq!(attached(&first.attachments, "output.txt").trim(), "said Flaky");
    assert_eq!(
        [first, second].map(|it| attached(&it.attachments, ".log")),
        ["execution 1\n", "execution 2\n"]
    );

    let link = first.error_message.split_once("Log: ").unwrap().1;
    let log = ureq::get(link).header("authorization", format!("Bearer {FARM_TOKEN}")).call();
    assert_eq!(log.unwrap().body_mut().read_to_string().unwrap(), "execution 1\n");

    let broken = titled(&run, "N.T.Broken");
    assert_eq!(broken.outcome, "Failed");
    assert_contains(attached(&broken.sub_results[1].attachments, "failure.txt"), "long ".repeat(1000).trim());
    let rows = titled(&run, "N.T.Row");
    assert_eq!([&rows.outcome, &rows.result_group_type], ["Failed", "dataDriven"]);
    assert_eq!(
        Vec::from_iter(rows.sub_results.iter().map(|row| &row.display_name)),
        ["N.T.Row (1)", "N.T.Row (2)"]
    );
    assert_eq!(titled(&run, "N.T.Later").outcome, "NotExecuted");
}

#[test]
fn a_test_in_two_files_is_no_rerun_and_a_crash_shows() {
    let ci = Pipeline::<Azure>::new();
    let (good, bad) = (ci.reporting("a.xml", &passing("A")), ci.reporting("b.xml", &failing("A", "no")));
    let twice = format!("{bad}; mkdir other; cd other; {good}");
    let crashes = format!("{}; echo boom; exit 3", ci.reporting("c.xml", &passing("C")));
    let job = ci.finish(&[("twice", &twice), ("crashes", &crashes), ("a/b: bare", "echo bare; false")], &[]);
    ci.monitor(&[]).expect(1);

    let run = ci.run_of(&job);
    assert_eq!(
        [&titled(&run, "N.T.A").outcome, &titled(&run, "N.T.A").result_group_type],
        ["Failed", "dataDriven"]
    );
    assert_eq!(attached(&titled(&run, "crashes.WorkItemExecution").attachments, ".log"), "boom\n");
    assert_eq!(run.results.len(), 3, "an item with no result file gets no result");
    assert_eq!(attached(&run.attachments, "bare.console.00010001.log"), "bare\n");
}

/// More results than a batch holds, and a test with more rows than a result does.
fn big_job(ci: &Pipeline<Azure>) -> String {
    let many =
        (0..1200).flat_map(|number| [passing(&format!("P{number}")), passing(&format!("Row({number})"))]);
    flaky_job(ci, &many.collect::<String>())
}

#[track_caller]
fn assert_whole_and_single(ci: &Pipeline<Azure>, job: &str) {
    fn count(result: &TestResult, of: fn(&TestResult) -> usize) -> usize {
        of(result) + result.sub_results.iter().map(|sub| count(sub, of)).sum::<usize>()
    }
    let run = ci.run_of(job);
    let total = |of| run.results.iter().map(|result| count(result, of)).sum::<usize>();
    assert_eq!(ci.service.state().runs.len(), 1);
    assert_eq!((run.results.len(), total(|it| it.sub_results.len())), (1204, 1204));
    // Four logs, three outputs and two long messages.
    assert_eq!(total(|it| it.attachments.len()), 9);
}

#[test]
fn faults_and_lost_replies_lose_and_double_nothing() {
    let ci = Pipeline::<Azure>::new();
    let job = big_job(&ci);
    for (round, fault) in [Fault::DropReply, Fault::FailAfter, Fault::Status(503)].into_iter().enumerate() {
        ci.service.state().runs.clear();
        let mut seen = HashMap::new();
        ci.service.inject(move |request| {
            let times = seen.entry((request.method.clone(), request.path.clone())).or_insert(round % 2);
            *times += 1;
            (*times % 2 == 1 && *times < 6).then_some(fault)
        });
        assert!(!ci.monitor(&LENIENT).expect(0).stdout.contains("type=error"));
        assert_whole_and_single(&ci, &job);
    }
}

#[test]
fn killed_after_any_write_it_loses_and_doubles_nothing() {
    let ci = Pipeline::<Azure>::new();
    let job = big_job(&ci);
    let hung = || ci.service.calls().iter().filter(|call| call.fault.is_some()).count();
    ci.service.inject(|request: &Request| (request.method != "GET").then_some(Fault::Hang));
    let mut kills = 0;
    while ci.service.state().runs.iter().all(|run| run.tags.is_empty()) {
        let (before, _monitor) = (hung(), ci.start_monitor(&LENIENT));
        eventually("the next write", || hung() > before);
        kills += 1;
        assert!(kills < 30, "it makes no progress");
    }
    assert!(kills > 6);
    ci.monitor(&LENIENT).expect(0);
    assert_whole_and_single(&ci, &job);
}

#[test]
fn it_waits_as_long_as_it_is_told_and_pages_through_runs() {
    let ci = Pipeline::<Azure>::new();
    let job = ci.finish(&[("unit", &ci.reporting("a.xml", &passing("A")))], &[]);
    let run = |comment: String| {
        serde_json::from_value(
            json!({"name": "n", "automated": true, "build": {}, "state": "InProgress", "comment": comment}),
        )
    };
    let comments = (0..1000).map(|number| number.to_string()).chain([format!("Gyre job {job}")]);
    ci.service.state().runs.extend(comments.map(|comment| run(comment).unwrap()));
    let mut throttle = Some(Fault::Throttle(2));
    ci.service.inject(move |request| throttle.take_if(|_| request.method == "POST"));
    ci.monitor(&["--test-result-attachment-mode", "none"]).expect(0);

    let posts: Vec<_> = ci.service.calls().into_iter().filter(|call| call.method == "POST").collect();
    assert!(posts.len() == 2 && posts[1].at - posts[0].at >= Duration::from_secs(2), "{posts:?}");
    assert_eq!((ci.run_of(&job).results.len(), ci.service.state().runs.len()), (1, 1001));
}
