//! The monitor in GitHub Actions and GitLab CI.

use gyre_standins::Fault;
use gyre_standins::github::GitHub;
use gyre_standins::gitlab::GitLab;
use serde_json::json;

use super::{Pipeline, failing, passing};
use crate::support::{assert_contains, eventually};

#[test]
fn github_gets_a_check_run_and_a_summary_in_which_text_stays_text() {
    let mut ci = Pipeline::<GitHub>::new();
    let head = "2".repeat(40);
    ci.sandbox.write("event.json", json!({"pull_request": {"head": {"sha": head}}}).to_string());
    let own = [("RUNNER_NAME", "r1"), ("GITHUB_WORKSPACE", "/w"), ("GITHUB_EVENT_PATH", "event.json")];
    own.iter()
        .chain(&[("GITHUB_STEP_SUMMARY", "summary.md")])
        .for_each(|(name, value)| ci.sandbox.set(name, value));
    let done = (0..150).map(
        |number| json!({"name": format!("lint {number}"), "status": "completed", "conclusion": "success"}),
    );
    let running =
        ["r1", "r2"].map(|runner| json!({"name": runner, "status": "in_progress", "runner_name": runner}));
    ci.service.state().jobs = done.chain(running).collect();
    let mut lost = Some(Fault::DropReply);
    ci.service.inject(move |request| lost.take_if(|_| request.method == "POST"));

    let monitor = ci.start_monitor(&[]);
    eventually("a second look", || ci.service.calls().len() > 4);
    let hostile = failing("A", "x&#10;::error::y | &lt;img src=x&gt; `");
    let many: String = (0..20).map(|number| failing(&format!("B{number}"), "no")).collect();
    let command = ci.reporting("a.xml", &(hostile + &many));
    let names = ["::stop-commands::x ##[group]", "b", "c", "d", "e", "f"];
    ci.send(&names.map(|name| (name, &*command)), &[]);
    ci.service.state().jobs[151] = json!({"name": "send", "status": "completed", "conclusion": "success"});
    let log = monitor.finish().expect(1).stdout;

    let is_ours = |line: &str| line.starts_with("::warning::") || line.starts_with("::error::");
    assert!(
        log.lines().all(|line| !line.contains("##[") && (is_ours(line) || !line.trim().starts_with("::"))),
        "{log}"
    );
    ci.assert_nothing_was_rejected();
    let [check] = <[_; 1]>::try_from(ci.service.state().checks.clone()).unwrap();
    assert_eq!([&check["conclusion"], &check["head_sha"]], ["failure", &head]);
    let annotations = check["output"]["annotations"].as_array().unwrap();
    assert_eq!(
        (annotations.len(), &annotations[0]["path"], &annotations[0]["start_line"]),
        (50, &json!("src/T.cs"), &json!(12))
    );
    let summary = ci.sandbox.read("summary.md");
    assert_eq!(check["output"]["summary"], summary);
    assert_contains(&summary, r"| `x\n::error::y ¦ <img src=x> '` | [log](<http://127.0.0.1:");
}

#[test]
fn gitlab_gets_the_latest_results_as_junit() {
    let mut ci = Pipeline::<GitLab>::new();
    let job = |id: u32, name: &str, stage: &str, status: &str| json!({"id": id, "name": name, "stage": stage, "status": status, "allow_failure": name == "optional"});
    ci.service.state().jobs = vec![
        job(1, "send", "build", "failed"),
        job(2, "optional", "build", "failed"),
        job(3, "monitor", "test", "running"),
        job(4, "deploy", "deploy", "created"),
        job(5, "send", "build", "running"),
    ];
    let (good, bad) = (ci.reporting("a.xml", &passing("A")), ci.reporting("b.xml", &failing("A", "no")));
    let flaky = format!(r#"if mkdir "$SANDBOX/once"; then {bad}; else {good}; fi"#);
    ci.finish(&[("steady", &good), ("flaky", &flaky)], &[("CI_JOB_NAME", "send")]);

    ci.sandbox.set("CI_JOB_NAME", "monitor");
    let mut monitor = ci.start_monitor(&[]);
    eventually("a third look", || ci.service.calls().len() > 2);
    assert!(monitor.child().try_wait().unwrap().is_none());
    ci.service.state().jobs[4]["status"] = "success".into();
    monitor.finish().expect(0);
    ci.assert_nothing_was_rejected();
    let results = ci.sandbox.gyre(&["results", "gyre-junit.xml", "--json"]).expect(0).json();
    assert_eq!([&results["total"], &results["passed"]], [2, 2]);

    ci.sandbox.set("GYRE_GITLAB_TOKEN", "");
    assert_contains(&ci.monitor(&[]).expect(1).stderr, "GYRE_GITLAB_TOKEN");
    ci.monitor(&["--after-pipeline"]).expect(0);
}
