//! Who may do what, and what bad input is told.

use std::net::TcpListener;

use serde_json::json;

use super::client::{Container, Helix, entry, fetch, http, text, zip};
use crate::farm::Farm;
use crate::support::assert_contains;

#[test]
fn tokens_have_their_roles_and_queues() {
    let farm = Farm::with_spec("");
    let (sender, reader) = (Helix::new(&farm, "submit", "q"), Helix::new(&farm, "read", "q"));
    let (stranger, agent) = (Helix::new(&farm, "submit", "other"), Helix::new(&farm, "agent", "q"));
    let anonymous = Helix::anonymous(&farm);
    let request = sender.request(&[entry("a", "true")]);
    let job = format!("jobs/{}", sender.send(&[entry("a", "true")]));
    let reads = [
        "",
        "/details",
        "/results",
        "/pf",
        "/workitems",
        "/workitems/a",
        "/workitems/a/console",
        "/workitems/a/files",
    ];
    for path in reads.map(|rest| format!("{job}{rest}")).iter().chain([&"info/queues/q".to_owned()]) {
        let statuses = [&sender, &reader, &stranger, &agent, &anonymous].map(|helix| helix.get(path).status);
        assert_eq!(statuses, [200, 200, 403, 403, 401], "{path}");
    }
    for (helix, status) in [(&reader, 403), (&stranger, 403), (&agent, 403), (&anonymous, 401)] {
        helix.ask_for_container(30.0).refusal(status);
        helix.post("jobs", "key", &request).refusal(status);
        helix.call("POST", &format!("{job}/cancel"), &[], b"").refusal(status);
    }
    assert_eq!((stranger.get("jobs").json(), stranger.get("info/queues").json()), (json!([]), json!([])));
    assert_contains(&stranger.get("info/queues/other").refusal(404), "no queue named other");
    assert_eq!(reader.get(&format!("{job}/details")).json().get("JobList"), None);
    sender.get("aggregate/jobs").refusal(501);
}

#[test]
fn without_a_token_only_the_sender_cancels() {
    let farm = Farm::with_spec("");
    farm.user.gyre(&["queues", "open", "q"]).expect(0);
    let helix = Helix::anonymous(&farm);
    let [own, other] = [(); 2].map(|()| helix.try_to_send(&[entry("a", "true")]).json());
    let job = format!("jobs/{}", text(&own["Name"]));
    let cancel =
        |token| helix.call("POST", &format!("{job}/cancel?jobCancellationToken={token}"), &[], b"").status;
    assert_eq!(
        ["", text(&other["CancellationToken"]), text(&own["CancellationToken"])].map(cancel),
        [403, 403, 200]
    );
    fetch(text(&helix.get(&format!("{job}/details")).json()["JobList"])).expect(200);
    let private = Helix::new(&farm, "submit", "q").send(&[entry("a", "true")]);
    assert_eq!(helix.get(&format!("jobs/{private}/details")).json().get("JobList"), None);
}

#[test]
fn upload_links_are_signed_scoped_and_expire() {
    let farm = Farm::with_spec("");
    let helix = Helix::new(&farm, "submit", "q");
    let (own, other) = (helix.container(), helix.container());
    let link = own.upload("a", b"content");
    let elsewhere = link.replace(&own.url(), &other.url());
    for wrong in [&elsewhere, &link.replace("se=", "se=1"), &format!("{}/a", own.url())] {
        fetch(wrong).refusal(403);
    }
    for wrong in [&link, &link.replace("sp=r", "sp=w"), &own.writing("a").replace(&own.url(), &other.url())] {
        http("PUT", wrong, &[], b"").refusal(403);
    }
    assert_contains(&Container(helix.ask_for_container(0.0).json()).put("a", b"").refusal(403), "expired");
    assert_eq!(fetch(&link).expect(200).text, "content");
}

#[test]
fn a_bad_job_is_refused_with_its_cause() {
    let farm = Farm::with_spec("");
    let helix = Helix::new(&farm, "submit", "q");
    let container = helix.container();
    let with = |field: &str, value| {
        let mut item = entry("a", "true");
        item[field] = value;
        item
    };
    let archive = container.upload("good.zip", &zip(&[("a", "")]));
    let shared = |folder| with("CorrelationPayloadUrisWithDestinations", json!({&archive: folder}));
    for (list, cause) in [
        (vec![], "no work items"),
        (vec![json!({"WorkItemId": "a"})], "`Command`"),
        (vec![entry("a", "true"), entry("a", "false")], "two work items"),
        (vec![entry("HelixController Work Queueing", "false")], "would ignore"),
        (vec![shared(".."), entry("b", "true")], "leads outside"),
        (vec![shared(""), entry("b", "true")], "other correlation payloads"),
        (vec![with("PayloadUri", json!(container.upload("bad.zip", b"text")))], "bad.zip: it is not a zip"),
        (vec![with("PayloadUri", json!(container.reading("none.zip")))], "does not have it"),
        (vec![with("PayloadUri", json!(archive.replace("se=", "se=1")))], "signature"),
    ] {
        assert_contains(&helix.try_to_send(&list).refusal(400), cause);
    }
    assert_eq!(helix.get("jobs").json(), json!([]));
}

#[test]
fn the_server_fetches_no_url() {
    let farm = Farm::with_spec("");
    let helix = Helix::new(&farm, "submit", "q");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let url = json!(format!("http://{}/file", listener.local_addr().unwrap()));
    let mut item = entry("a", "true");
    item["PayloadUri"] = url.clone();
    let mut request = helix.request(&[item]);
    helix.post("jobs", "one", &request).expect(200);
    request["ListUri"] = url;
    assert_contains(&helix.post("jobs", "two", &request).refusal(400), "must be uploaded");
    assert_eq!(listener.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
}
