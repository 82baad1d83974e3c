//! What the monitor waits for, resubmits and cancels, and how it ends.

use gyre_standins::azure::Azure;
use gyre_standins::{Fault, Request};
use serde_json::json;

use super::{HELD, Pipeline, failing, passing};
use crate::support::{assert_contains, eventually};

#[test]
fn it_publishes_jobs_as_they_finish_and_outlasts_the_pipeline() {
    let ci = Pipeline::<Azure>::new();
    ci.service.state().set_build_job("inProgress", None);
    let mut monitor = ci.start_monitor(&["--organization", "acme", "--repository", "app", "--verbose"]);
    eventually("the first poll", || !ci.service.calls().is_empty());

    let first = ci.send(&[("unit", &ci.reporting("a.xml", &passing("A")))], &[]);
    eventually("its run", || ci.service.state().runs.iter().any(|run| !run.tags.is_empty()));
    assert_eq!(ci.run_of(&first).results[0].test_case_title, "N.T.A");
    assert!(monitor.child().try_wait().unwrap().is_none());

    for foreign in [("SYSTEM_STAGENAME", "Other"), ("BUILD_BUILDID", "43"), ("BUILD_REPOSITORY_NAME", "x/y")]
    {
        ci.send(&[("foreign", "false")], &[foreign]);
    }
    let last = ci.send(&[("late", "true")], &[]);
    ci.service.state().set_build_job("completed", Some("succeeded"));
    monitor.finish().expect(0);
    assert!(ci.run_of(&last).results.is_empty());
    assert_eq!(ci.service.state().runs.len(), 2);
}

#[test]
fn reruns_repeat_only_what_failed_and_converge() {
    let mut ci = Pipeline::<Azure>::new();
    let passes_on = |name: &str, run: u32| {
        format!(r#"echo >> "$SANDBOX/{name}"; test $(wc -l < "$SANDBOX/{name}") -ge {run}"#)
    };
    let commands = [passes_on("a", 1), passes_on("b", 2), passes_on("c", 3)];
    ci.finish(&[("a", &commands[0]), ("b", &commands[1]), ("c", &commands[2])], &[]);

    let red = ci.monitor(&["--json"]).expect(1);
    assert_eq!(red.json()["failures"].as_array().unwrap().len(), 1);
    assert_contains(&red.stderr, "##vso[task.logissue type=error]c on farm");
    ci.sandbox.set("SYSTEM_STAGEATTEMPT", "2");
    ci.monitor(&[]).expect(0);
    ci.monitor(&[]).expect(0);

    assert_eq!(["a", "b", "c"].map(|name| ci.sandbox.read(name).len()), [1, 2, 3]);
    let jobs = ci.jobs();
    assert_eq!((jobs.len(), ci.service.state().runs.len()), (3, 3));
    jobs.iter().for_each(|job| drop(ci.run_of(job["id"].as_str().unwrap())));
}

#[test]
fn a_sender_that_runs_again_replaces_only_its_own_jobs() {
    let mut ci = Pipeline::<Azure>::new();
    let build = ("SYSTEM_JOBDISPLAYNAME", "Build");
    ci.sandbox.set("SYSTEM_JOBNAME", "__default");
    let old = ci.finish(&[("unit", "false")], &[build, ("SYSTEM_PHASENAME", "Build")]);
    let stranded = ci.send(&[("slow", HELD)], &[build, ("SYSTEM_PHASENAME", "Build")]);

    ci.sandbox.set("SYSTEM_STAGEATTEMPT", "2");
    ci.service.state().set_build_job("inProgress", None);
    let monitor = ci.start_monitor(&[]);
    eventually("the old job's run", || !ci.service.state().runs.is_empty());
    ci.send(&[("unit", "true")], &[build, ("SYSTEM_PHASENAME", "Build")]);
    ci.service.state().set_build_job("completed", Some("succeeded"));
    monitor.finish().expect(0);
    assert_eq!(ci.jobs().len(), 3, "nothing is resubmitted");
    assert_eq!(ci.jobs()[1]["verdict"], "cancelled");
    [old, stranded].iter().for_each(|job| drop(ci.run_of(job)));

    ci.finish(&[("unit", "false")], &[("SYSTEM_PHASENAME", "Other"), ("SYSTEM_STAGEATTEMPT", "1")]);
    ci.monitor(&[]).expect(1);
}

#[test]
fn it_is_red_without_jobs_or_with_a_failed_pipeline_job() {
    let ci = Pipeline::<Azure>::new();
    assert_contains(&ci.monitor(&["--allow-no-helix-jobs", "False"]).expect(1).stdout, "sent no jobs");
    ci.monitor(&["--allow-no-helix-jobs"]).expect(0);
    let allowed = |more: &[&str]| ci.monitor(&[&["--allow-no-helix-jobs", "True"], more].concat());
    assert_contains(&allowed(&["--stage-name", "Tset"]).expect(1).stderr, "no stage named `Tset`");
    allowed(&["--no-such-flag"]).expect(2);
    assert_contains(&allowed(&["--collection-uri", " "]).expect(1).stderr, "COLLECTIONURI is not set");

    let waiting =
        json!({"id": "later", "parentId": "test", "type": "Phase", "name": "Later", "state": "pending"});
    ci.service.state().records.push(waiting);
    assert_contains(&allowed(&["--max-wait-minutes", "0.03"]).expect(1).stdout, "timed out");
    allowed(&["--ignore-job", "later"]).expect(0);
    ci.service.state().set_build_job("completed", Some("failed"));
    assert_contains(&allowed(&["--ignore-job", "later"]).expect(1).stdout, "`Build` did not succeed");
}

#[test]
fn the_verdict_does_not_depend_on_an_upload() {
    let ci = Pipeline::<Azure>::new();
    ci.service.inject(|request: &Request| (request.method == "POST").then_some(Fault::Status(400)));
    ci.finish(&[("good", &ci.reporting("a.xml", &passing("A")))], &[]);
    assert_contains(&ci.monitor(&[]).expect(0).stdout, "type=error]The results of job");

    ci.finish(&[("exits 0", &ci.reporting("b.xml", &failing("B", "no")))], &[]);
    ci.monitor(&["--fail-on-failed-tests", "false"]).expect(0);
    assert_eq!(ci.jobs().len(), 2);
    ci.monitor(&[]).expect(1);
    assert_eq!(ci.jobs().len(), 3, "the failure is resubmitted although it was never published");

    ci.finish(&[("cut short", "echo '<testsuite><testca' > junit-results.xml")], &[]);
    ci.monitor(&["--fail-on-failed-tests", "false"]).expect(1);
}

#[test]
fn a_signal_or_a_timeout_cancels_the_farms_work_and_a_rerun_does_the_rest() {
    let mut ci = Pipeline::<Azure>::new();
    let published = ci.finish(&[("unit", &ci.reporting("a.xml", &passing("A")))], &[]);
    let job = ci.send(&[("quick", "true"), ("slow", HELD)], &[]);
    eventually("the quick item", || ci.jobs()[0]["counts"]["passed"] == 1);
    ci.service.inject(|request: &Request| request.path.ends_with("/results").then_some(Fault::Hang));
    let mut monitor = ci.start_monitor(&[]);
    eventually("an upload that hangs", || ci.service.calls().iter().any(|call| call.fault.is_some()));
    monitor.signal("TERM");
    monitor.finish().expect(1);
    assert_eq!(ci.sandbox.gyre(&["wait", &job, "--json"]).json()["verdict"], "cancelled");

    ci.service.inject(|_| None);
    assert_contains(&ci.monitor(&["--max-wait-minutes", "0.05"]).expect(1).stdout, "timed out");
    eventually("the resubmission to be cancelled", || ci.jobs()[0]["verdict"] == "cancelled");

    ci.sandbox.write("go", "now");
    ci.sandbox.set("SYSTEM_STAGEATTEMPT", "2");
    ci.monitor(&[]).expect(0);
    assert_eq!(ci.jobs()[0]["counts"]["total"], 1);
    assert_eq!(ci.run_of(&published).results.len(), 1);
}
