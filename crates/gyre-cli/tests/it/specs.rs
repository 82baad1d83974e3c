//! From a spec to jobs, on the command line.

use serde_json::json;

use crate::support::{Sandbox, assert_contains, item};

fn project(properties: &str, items: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let project = format!(
        "<Project Sdk=\"Microsoft.DotNet.Helix.Sdk\" DefaultTargets=\"Test\">\n<PropertyGroup>{properties}</PropertyGroup>\n<ItemGroup>{items}</ItemGroup>\n</Project>"
    );
    sandbox.write("job.proj", project);
    sandbox
}

#[test]
fn a_queue_of_another_platform_stops_the_run_and_names_what_can_run() {
    let sandbox = project(
        "<HelixTargetQueues>Windows.10.Amd64.Open</HelixTargetQueues>",
        "<HelixWorkItem Include='Hello World!'><Command>echo $(Word)</Command></HelixWorkItem>",
    );
    assert_contains(
        &sandbox.gyre(&["run", "job.proj", "-p", "Word=a b"]).expect(2).stderr,
        "gyre run job.proj -p 'Word=a b' --queue local",
    );
    let planned = sandbox.gyre(&["plan", "--json", "-p", "Word=x"]).expect(0).json()["jobs"][0].take();
    assert_eq!([&planned["queue"], &planned["items"][0]["command"]], ["Windows.10.Amd64.Open", "echo x"]);
    assert_eq!(planned["items"][0]["timeout_seconds"], json!(300));
    sandbox.gyre(&["run", "job.proj", "-p", "Word=a b", "--queue", "local"]).expect(0);
    assert_eq!(sandbox.log("Hello World!"), "a b\n");
}

#[test]
fn a_payloads_script_runs_by_its_bare_name() {
    let sandbox = project(
        "",
        "<HelixWorkItem Include='a'><Command>runtests.sh</Command><PayloadDirectory>tests</PayloadDirectory></HelixWorkItem>",
    );
    sandbox.write("tests/runtests.sh", "echo ran");
    sandbox.run(0);
    assert_eq!(sandbox.log("a"), "ran\n");
}

#[test]
fn a_tolerated_failure_is_still_shown() {
    let items = "<HelixWorkItem Include='a'><Command>false</Command></HelixWorkItem>";
    let job = project("<FailOnWorkItemFailure>false</FailOnWorkItemFailure>", items).run(0);
    assert_eq!([&job["verdict"], &item(&job, "a")["verdict"]], ["passed", "failed"]);
}

#[test]
fn without_a_server_the_run_always_waits() {
    let items = "<HelixWorkItem Include='a'><Command>false</Command></HelixWorkItem>";
    let sandbox = project("<WaitForWorkItemCompletion>false</WaitForWorkItemCompletion>", items);
    sandbox.run(1);
    assert_contains(&sandbox.gyre(&["run", "--no-wait"]).expect(2).stderr, "needs a server");
}

#[test]
fn errors_point_at_the_line_and_no_work_is_an_error() {
    let ran = project("", "<HelixWorkItem Include='a' Condition=\"'a' = 'b'\" />")
        .gyre(&["run", "--json"])
        .expect(2);
    assert_contains(&ran.stderr, "job.proj:3:");
    assert_contains(&ran.stderr, "3 | <ItemGroup><HelixWorkItem");
    assert_eq!(ran.json()["error"]["line"], 3);
    project("", "").gyre(&["run"]).expect(2);
    assert_eq!(project("", "").gyre(&["run", "--allow-empty", "--json"]).expect(0).json()["jobs"], json!([]));
}

#[test]
fn eval_prints_what_msbuild_prints() {
    let items = project("", "<Out Include='a;b%3Bc' />")
        .gyre(&["eval", "job.proj", "--item", "Out"])
        .expect(0)
        .json()["Items"]["Out"]
        .take();
    assert_eq!([&items[0]["Identity"], &items[1]["Identity"]], ["a", "b;c"]);
}
