//! What the SDK and the monitor do, call by call.

use serde_json::{Value, json};

use super::client::{Helix, entry, fetch, http, start_agent, text, zip};
use crate::farm::Farm;
use crate::support::assert_contains;

const FAILED_TEST: &str =
    "<testsuite><testcase classname='C' name='t'><failure message='no'/></testcase></testsuite>";

fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    list.as_array()
        .unwrap()
        .iter()
        .find(|it| it["Name"] == name)
        .unwrap_or_else(|| panic!("no {name} in {list}"))
}

#[test]
fn the_sdk_sends_waits_and_downloads() {
    let farm = Farm::with_spec("");
    let (helix, _agent) = (Helix::new(&farm, "submit", "q"), start_agent(&farm));
    assert_eq!(
        helix.get("info/queues/q?includeQueueDepth=false").json()["EstimatedRemovalDate"],
        "2999-01-01"
    );

    let (container, script) = (helix.container(), format!("scripts/{}/execute.sh", "a1".repeat(16)));
    let lines =
        "#!/bin/sh\nchmod +x $HELIX_WORKITEM_ROOT/*.sh\nset -x\n./run.sh\nexport _code=$?\nexit $_code\n";
    let scripts = container.upload("scripts.zip", &zip(&[(&script, lines)]));
    // For a host with a DNS name, Azure's library drops the container's name.
    let tools =
        container.upload("my%20tools.zip", &zip(&[("word", "shared word")])).replace("/blobs/my%20", "/my ");
    let run = r#"cat $HELIX_CORRELATION_PAYLOAD/sub/dir/word; cd $HELIX_WORKITEM_UPLOAD_ROOT
        mkdir out; printf 0123456789 >"out/a b#.txt"; echo >'..\up'"#;
    let mut item = entry("a/b c", &format!("$HELIX_CORRELATION_PAYLOAD/{script}"));
    item["PayloadUri"] = json!(container.upload("item.zip", &zip(&[("run.sh", run)])));
    item["CorrelationPayloadUrisWithDestinations"] = json!({scripts: "", tools: r"sub\dir"});
    item["TimeoutInSeconds"] = json!(0);
    let job = helix.send(&[item]);

    assert_eq!(helix.wait(&job), json!({"Total": 1, "Working": 0, "Passed": ["a/b c"], "Failed": []}));
    helix.get(&format!("jobs/{job}/wait")).expect(200);
    let item = format!("jobs/{job}/workitems/a%2Fb%20c");
    let printed = format!("{}/api/2019-06-17/{item}/console", helix.base);
    assert_contains(
        &fetch(&format!("{printed}?access_token={}", helix.token())).expect(200).text,
        "shared word",
    );
    fetch(&printed).expect(401);
    let details = helix.get(&item).json();
    assert_eq!((&details["MachineName"], &details["ExitCode"]), (&json!("machine"), &json!(0)));
    assert_contains(&fetch(text(&details["ConsoleOutputUri"])).expect(200).text, "shared word");

    assert_eq!(helix.get(&format!("jobs/{job}/results")).json(), json!({}));
    let files = helix.get(&format!("{item}/files?latestOnly=true")).json();
    assert!(!files.to_string().contains("up\""), "{files}");
    let link = text(&named(&files, "out/a b#.txt")["Link"]);
    let download =
        http("GET", &format!("{link}?access_token=x"), &[("x-ms-range", "bytes=0-268435455")], b"")
            .expect(206);
    assert_eq!(
        (&*download.text, download.headers["content-range"].as_bytes()),
        ("0123456789", &b"bytes 0-9/10"[..])
    );
    assert_eq!(download.headers["content-security-policy"], "sandbox");
    fetch(&link.replace("out/a%20b%23.txt", "run_client.log")).expect(403);
    assert_eq!(helix.get(&format!("{item}/files/out%2Fa%20b%23.txt")).expect(200).text, "0123456789");
    assert_eq!(helix.get("machines/Q/machine/state").json()["IsOnline"], true);
}

#[test]
fn no_red_item_looks_green() {
    let farm = Farm::with_spec("");
    let (helix, _agent) = (Helix::new(&farm, "submit", "q"), start_agent(&farm));
    let mut slow = entry("slow", "sleep 60");
    slow["TimeoutInSeconds"] = json!(1);
    let job = helix.send(&[
        entry("fine", "true"),
        entry("exit", "exit 7"),
        entry("test", &format!("echo \"{FAILED_TEST}\" >junit-results.xml")),
        entry("cut", "echo '<testsuite><testcase' >junit-results.xml"),
        entry("signal", "kill -9 $$"),
        slow,
    ]);
    let failed = ["exit", "test", "cut", "signal", "slow"];
    assert_eq!(helix.wait(&job), json!({"Total": 6, "Working": 0, "Passed": ["fine"], "Failed": failed}));
    let items = helix.get(&format!("jobs/{job}/workitems")).json();
    let seen =
        |name| (text(&named(&items, name)["State"]), named(&items, name)["ExitCode"].as_i64().unwrap());
    assert_eq!(
        ["fine", "exit", "test", "cut", "slow"].map(seen),
        [("Finished", 0), ("Failed", 7), ("Failed", 1), ("Failed", 1), ("TimedOut", -3)]
    );
    assert_ne!(seen("signal").1, 0);
    let details = helix.get(&format!("jobs/{job}/workitems/test")).json();
    assert_contains(text(&details["Errors"][0]["Message"]), "1 of 1 tests failed");
}

#[test]
fn retry_rules_come_from_the_correlation_payload() {
    let farm = Farm::with_spec("");
    let (helix, _agent) = (Helix::new(&farm, "submit", "q"), start_agent(&farm));
    let rules =
        zip(&[("test-configuration.json", "\u{feff}{\"version\": 1, \"defaultOnFailure\": \"rerun\",}")]);
    let passed = FAILED_TEST.replace("<failure message='no'/>", "");
    let command =
        format!("(test -e ran && echo \"{passed}\" || echo \"{FAILED_TEST}\") >junit-results.xml; touch ran");
    let mut item = entry("flaky", &command);
    item["CorrelationPayloadUrisWithDestinations"] =
        json!({helix.container().upload("rules.zip", &rules): ""});
    let job = helix.send(&[item]);
    assert_eq!(helix.wait(&job)["Passed"], json!(["flaky"]));
    let files = helix.get(&format!("jobs/{job}/workitems/flaky/files?latestOnly=false")).json().to_string();
    assert!(files.contains("console.00010002.log") && !files.contains("junit-results.xml"), "{files}");
}

#[test]
fn the_monitor_finds_cancels_and_resubmits() {
    let farm = Farm::with_spec("");
    let helix = Helix::new(&farm, "submit", "q");
    let mut again = entry("again", "test -e mark");
    again["PayloadUri"] = json!(helix.container().upload("item.zip", &zip(&[("mark", "")])));
    let first = helix.send(&[entry("other", "true"), again]);
    let find = |build| {
        let source = "PR/public/acme/app/refs/pull/7/merge";
        helix.get(&format!("jobs?Source={source}&Properties[BuildId]={build}&count=100000")).json()
    };
    assert_eq!(find(43), json!([]));
    let found = &find(42)[0];
    assert_eq!((text(&found["Name"]), found.get("Finished")), (&*first, None));
    assert_eq!(found["Properties"], json!({"BuildId": "42", "System.StageName": "Test"}));
    let waiting = &helix.get(&format!("jobs/{first}/workitems")).json()[0];
    assert_eq!((text(&waiting["State"]), waiting.get("ExitCode")), ("Waiting", None));
    assert_eq!(helix.get(&format!("jobs/{first}/pf")).json()["Working"], 2);

    for _ in 0..2 {
        helix.call("POST", &format!("jobs/{first}/cancel"), &[], b"").expect(200);
    }
    assert_eq!(helix.wait(&first)["Failed"], json!(["other", "again"]));
    assert_contains(
        &helix.get(&format!("jobs/{first}/workitems/again/console")).expect(200).text,
        "cancelled",
    );

    let mut request = helix.get(&format!("jobs/{first}/details")).json();
    let list = json!([fetch(text(&request["JobList"])).json()[1]]).to_string();
    request["ListUri"] = json!(helix.container().upload("job-list-2.json", list.as_bytes()));
    request["Properties"]["PreviousHelixJobName"] = json!(first);
    let second = helix.post("jobs", "other key", &request).json();
    let _agent = start_agent(&farm);
    assert_eq!(helix.wait(text(&second["Name"]))["Passed"], json!(["again"]));
    assert_eq!(find(42)[0]["Properties"]["PreviousHelixJobName"], first);
}

#[test]
fn a_repeated_request_gives_the_first_job() {
    let farm = Farm::with_spec("");
    let helix = Helix::new(&farm, "submit", "q");
    let mut request = helix.request(&[entry("a", "true")]);
    (request["QueueAlias"], request["DockerTag"]) = (json!("Alpine"), json!("registry.test/alpine:3"));
    let send = |key, request: &Value| helix.post("jobs", key, request).json()["Name"].take();
    let job = send("one", &request);
    assert_eq!(send("one", &request), job);
    assert_ne!(send("two", &request), job);
    assert_ne!(send("one", &helix.request(&[entry("a", "false")])), job);
    assert_eq!(helix.get("jobs").json().as_array().unwrap().len(), 3);
    let details = helix.get(&format!("jobs/{}/details", text(&job))).json();
    for field in ["QueueId", "QueueAlias", "DockerTag", "Type"] {
        assert_eq!(details[field], request[field]);
    }
}
