//! `gyre run` in a pipeline.

use gyre_standins::azure::Azure;
use gyre_standins::github::GitHub;
use gyre_standins::{Fault, TOKEN};

use super::{HELD, Pipeline, failing, passing};
use crate::support::{Ran, Sandbox, assert_contains, eventually};

fn project(items: &str) -> String {
    format!(
        r#"<Project Sdk="Microsoft.DotNet.Helix.Sdk" DefaultTargets="Test"><ItemGroup>{items}</ItemGroup></Project>"#
    )
}

fn run_project(ci: &Pipeline<Azure>, items: &str, properties: &[&str]) -> Ran {
    ci.sandbox.write("a.proj", project(items));
    let properties = properties.iter().flat_map(|property| ["-p", property]);
    ci.sandbox
        .gyre(&Vec::from_iter(["run", "a.proj", "--queue", "farm", "--json"].into_iter().chain(properties)))
}

fn item(name: &str, command: &str) -> String {
    format!(r#"<HelixWorkItem Include="{name}"><Command>{command}</Command></HelixWorkItem>"#)
}

#[test]
fn the_inline_reporter_publishes_and_keeps_the_token_from_agents() {
    let mut ci = Pipeline::<Azure>::new();
    for name in ["SYSTEM_PHASENAME", "SYSTEM_PHASEATTEMPT", "SYSTEM_JOBNAME", "SYSTEM_JOBATTEMPT"] {
        ci.sandbox.set(name, "1");
    }
    let items =
        item("unit", &ci.reporting("a.xml", &passing("A"))) + &item("leaks", "echo '$(SYSTEM_ACCESSTOKEN)'");
    let ran =
        run_project(&ci, &items, &["WaitForWorkItemCompletion=false", "TestRunNamePrefix=Unit "]).expect(0);
    let run = ci.run_of(ran.json()["jobs"][0]["id"].as_str().unwrap());
    assert_eq!(run.name, "Unit farm");
    assert_eq!(run.pipeline_reference.unwrap()["stageReference"]["stageName"], "Test");
    assert_eq!(
        Vec::from_iter(run.results.iter().map(|it| &it.test_case_title)),
        ["N.T.A", "leaks.WorkItemExecution"]
    );
    assert_eq!(ci.sandbox.log("leaks"), "***\n");
    assert!(!(ran.stdout + &ran.stderr).contains(TOKEN));
    ci.monitor(&[]).expect(0);
    assert_eq!(ci.service.state().runs.len(), 1, "a monitor does not publish it again");

    for off in ["EnableAzurePipelinesReporter=false", "EnableHelixJobMonitor=true"] {
        run_project(&ci, &item("a", "true"), &[off]).expect(0);
    }
    assert_eq!(ci.service.state().runs.len(), 1);
    ci.service.inject(|_| Some(Fault::Status(401)));
    assert_contains(&run_project(&ci, &item("a", "true"), &[]).expect(0).stderr, "were not published");
    ci.sandbox.set("SYSTEM_ACCESSTOKEN", "");
    let refused = run_project(&ci, &item("a", "true"), &["EnableAzurePipelinesReporter=true"]).expect(2);
    assert_contains(&refused.stderr, "SYSTEM_ACCESSTOKEN is not set");
}

#[test]
fn the_failures_must_be_exactly_the_expected_ones() {
    let ci = Pipeline::<Azure>::new();
    let run = |cases: &[String], properties: &[&str]| {
        let items = item("unit", &ci.reporting("a.xml", &cases.concat()));
        run_project(&ci, &(items + r#"<AzurePipelinesExpectedTestFailure Include="N.T.A"/>"#), properties)
    };
    run(&[failing("A", "no"), passing("B")], &[]).expect(0);
    run(&[failing("A", "no"), failing("B", "no")], &[]).expect(1);
    let unmet = run(&[passing("A")], &[]).expect(1);
    assert_contains(&unmet.stderr, "N.T.A was expected to fail");
    assert_eq!(unmet.json()["verdict"], "failed");
    run(&[passing("A")], &["EnableHelixJobMonitor=true"]).expect(2);
}

#[test]
#[ignore = "needs dotnet"]
fn dotnet_msbuild_reports_and_checks_expected_failures_too() {
    let mut ci = Pipeline::<Azure>::new();
    ci.sandbox.set("DOTNET_CLI_TELEMETRY_OPTOUT", "1");
    ci.sandbox.set("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT", "1");
    ci.sandbox.gyre(&["helix-sdk", "install", "--into", "sdks"]).expect(0);
    let items = item("unit", &ci.reporting("a.xml", &failing("A", "no")));
    ci.sandbox.write(
        "tests.proj",
        project(&(items + r#"<AzurePipelinesExpectedTestFailure Include="N.T.A;$(More)"/>"#)),
    );

    crate::helix_sdk::msbuild(&ci.sandbox, "-p:HelixTargetQueues=farm").expect(0);
    let job = &ci.jobs()[0];
    assert_eq!(job["labels"]["properties"]["BuildId"], "42");
    assert_eq!(ci.run_of(job["id"].as_str().unwrap()).results[0].outcome, "NotApplicable");
    let unmet = crate::helix_sdk::msbuild(&ci.sandbox, "-p:HelixTargetQueues=farm;More=N.T.B").expect(1);
    assert_contains(&unmet.stdout, "N.T.B was expected to fail");
}

#[test]
fn a_token_in_a_senders_script_is_masked_in_the_log() {
    let script = "set -x\ntrue $PWD/reporter/run.py https://ci.invalid/ app 7 secret-token || exit $?\n";
    let sandbox = Sandbox::with_spec("[[item]]\nname = 'a'\ncommand = 'sh $SANDBOX/execute.sh'");
    sandbox.write("execute.sh", script);
    sandbox.run(0);
    assert!(sandbox.log("a").ends_with("/reporter/run.py https://ci.invalid/ app 7 ***\n"));
}

#[test]
fn a_newer_push_cancels_the_jobs_of_the_older() {
    let mut ci = Pipeline::<GitHub>::new();
    ci.send(&[("old", HELD)], &[]);
    ci.send(&[("other branch", HELD)], &[("GITHUB_REF", "refs/heads/main")]);
    ci.sandbox.set("GITHUB_RUN_ID", "43");
    ci.sandbox.set("GITHUB_SHA", "222");
    ci.send(&[("new", HELD)], &[("GYRE_CANCEL_SUPERSEDED", "true")]);
    eventually("the old job to end", || ci.jobs()[2]["verdict"] == "cancelled");

    ci.sandbox.write("go", "now");
    eventually("the others to pass", || ci.jobs()[..2].iter().all(|job| job["verdict"] == "passed"));
    let labels = &ci.jobs()[0]["labels"];
    assert_eq!(
        [&labels["source"], &labels["properties"]["HelixSource"]],
        ["pr/github/acme/app/refs/pull/7/merge", "mine"]
    );
}
