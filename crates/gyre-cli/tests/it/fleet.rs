//! Which queue and which machine get the work, and what becomes of it when they are not fit.

use std::net::TcpListener;

use crate::farm::Farm;
use crate::support::{Running, Sandbox, assert_contains, eventually, item};

fn wait_for_agents(farm: &Farm, count: usize) {
    eventually("the agents", || farm.json(&["agents"])["agents"].as_array().unwrap().len() == count);
}

fn project(properties: &str) -> String {
    format!(
        "<Project Sdk='Microsoft.DotNet.Helix.Sdk'><PropertyGroup>{properties}</PropertyGroup>
         <ItemGroup><HelixWorkItem Include='a'><Command>true</Command></HelixWorkItem></ItemGroup></Project>"
    )
}

#[test]
fn an_unknown_queue_stops_the_run_or_is_left_out() {
    let farm = Farm::with_spec("");
    farm.user.write("job.proj", project("<HelixTargetQueues>q;gone</HelixTargetQueues>"));
    let send = |more: &[&str]| farm.user.gyre(&[&["run", "job.proj", "--no-wait", "--json"], more].concat());
    assert_contains(&send(&[]).expect(2).stderr, "no queue named gone");
    send(&["-p", "FailOnMissingTargetQueue=false", "--queue", "gone"]).expect(2);
    assert_eq!(farm.json(&["jobs"])["jobs"].as_array().unwrap().len(), 0);

    let sent = send(&["-p", "FailOnMissingTargetQueue=false"]).expect(0);
    assert_contains(&sent.stderr, "warning: the farm has no queue named gone");
    assert_eq!(sent.json()["jobs"][0]["waiting"]["reason"], "no agent is connected to the queue");
}

#[test]
fn each_token_goes_only_to_its_own_server() {
    let farm = Farm::with_spec("");
    let token = farm.user.read("server/admin-token");
    let settings = |url: &str| {
        project(&format!("<HelixTargetQueues>q</HelixTargetQueues><HelixBaseUri>{url}</HelixBaseUri>"))
    };
    farm.user.write("job.proj", settings("http://127.0.0.1:1"));
    farm.user.gyre(&["run", "job.proj", "--no-wait"]).expect(0);

    let mut elsewhere = Sandbox::new();
    elsewhere.write("job.proj", settings(&farm.url));
    elsewhere.set("GYRE_TOKEN", token.trim());
    elsewhere.gyre(&["run", "--no-wait"]).expect(2);
    elsewhere.gyre(&["run", "--no-wait", "-p", &format!("HelixAccessToken={}", token.trim())]).expect(0);
}

#[test]
fn a_broken_machine_is_benched_and_fails_nothing() {
    let farm = Farm::with_spec(
        "[[item]]\nname = 'a'\ncommand = 'test -z \"$BROKEN\" && sleep 0.2'\nmatrix.n = { from = 1, to = 24 }",
    );
    let _agents =
        [Running::of(farm.agent_command("broken", &[]).env("BROKEN", "1")), farm.agent("sound", &[])];
    wait_for_agents(&farm, 2);
    farm.user.run(0);
    let agents = farm.json(&["agents"])["agents"].take();
    assert_eq!([&agents[0]["state"], &agents[1]["state"]], ["benched", "ready"]);
}

#[test]
fn a_retry_goes_to_another_agent() {
    let farm = Farm::with_spec(
        "[[item]]\nname = 'a'\ncommand = 'test $HELIX_WORKITEM_DELIVERY_COUNT = 2 || gyre item retry'",
    );
    let _agents = ["one", "two"].map(|name| farm.agent(name, &[]));
    wait_for_agents(&farm, 2);
    farm.user.run(0);
    let attempts = farm.json(&["show", "last", "a"])["attempts"].take();
    assert_ne!(attempts[0]["agent"], attempts[1]["agent"]);
}

#[test]
fn ctrl_c_cancels_the_farms_work() {
    let farm = Farm::with_spec(
        "[[item]]\nname = 'a'\ncommand = 'echo begun >$SANDBOX/begun; sleep 600'\nmatrix.n = [1, 2, 3]",
    );
    let _agent = farm.agent("one", &[]);
    let mut run = farm.user.start(&["run", "--json"]);
    farm.user.wait_for_file("begun");
    run.signal("INT");
    assert_eq!(run.finish().expect(130).json()["jobs"][0]["counts"]["cancelled"], 3);
}

#[test]
fn set_up_has_a_deadline_of_its_own() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let farm = Farm::with_spec(&format!(
        "policy = {{ setup_timeout = 0.5, max_attempts = 2 }}\n[[item]]\nname = 'a'\ncommand = 'true'\npayload = 'http://{}/a.zip'",
        silent.local_addr().unwrap()
    ));
    let _agent = farm.agent("one", &[]);
    let job = farm.user.run(3);
    let item = item(&job, "a");
    assert_contains(item["reason"].as_str().unwrap(), "set-up ran out of time");
    assert!(
        item["setup_seconds"].as_f64().unwrap() >= 0.5 && item["run_seconds"] == 0.0 && item["attempts"] == 2,
        "{item}"
    );
}

#[test]
fn many_small_uploads_arrive_and_an_environment_too_large_is_named() {
    let farm = Farm::with_spec(&format!(
        "[[item]]\nname = 'many'\ncommand = 'cd $HELIX_WORKITEM_UPLOAD_ROOT; for n in $(seq 10000); do echo $((n % 500)) >$n; done'
         [[item]]\nname = 'huge'\ncommand = 'true'\nenv.LIST = '{}'",
        "x".repeat(3 << 20)
    ));
    let _agent = farm.agent("one", &[]);
    assert_contains(item(&farm.user.run(1), "huge")["reason"].as_str().unwrap(), "could not start");
    farm.user.gyre(&["files", "last", "many", "--out", "out"]).expect(0);
    assert_eq!(
        (farm.user.path("out").read_dir().unwrap().count(), &*farm.user.read("out/9999")),
        (10_002, "499\n")
    );
}
