//! The life of a job, through the client.

use gyre_api::history::HistoryFilter;
use gyre_api::job::{ItemFilter, JobFilter, JobWait, Retention, TestFilter};
use gyre_api::log::LogQuery;
use gyre_api::{ErrorKind, FarmApi};
use gyre_core::verdict::Verdict;
use uuid::Uuid;

use crate::rig::{ADMIN, Hand, LOG, Rig, post_head, refusal, submission};

const LONG_WAIT: JobWait = JobWait { after: None, wait_seconds: 60.0 };

#[test]
fn held_calls_carry_a_job_from_send_to_verdict() {
    let rig = Rig::new();
    let (farm, mut hand, part) = (rig.admin(), Hand::new("q"), submission("Q"));
    assert_eq!(refusal(farm.submit(&part)), ErrorKind::UnknownQueue);
    let (job, call) = (part.id, hand.call(1, 20.0));
    std::thread::scope(|scope| {
        let claim = scope.spawn(|| farm.exchange(&call).unwrap());
        rig.await_held_calls(1);
        farm.submit(&part).unwrap();
        farm.submit(&part).unwrap();
        let lease = claim.join().unwrap().assignments[0].lease;
        let verdict = scope.spawn(|| farm.job(job, LONG_WAIT).unwrap().verdict);
        let log =
            scope.spawn(|| farm.log(job, 0, LogQuery { wait_seconds: 60.0, ..LogQuery::default() }).unwrap());
        rig.await_held_calls(2);
        hand.report(&farm, lease, None);
        assert_eq!(verdict.join().unwrap(), Some(Verdict::Failed));
        assert_eq!(log.join().unwrap().bytes.0, LOG.as_bytes());
    });

    let failed = JobFilter { verdict: Some(Verdict::Failed), ..JobFilter::default() };
    assert_eq!(farm.jobs(&failed).unwrap().len(), 1);
    let by_name = ItemFilter { name: Some("a/b c".to_owned()), notable: true, ..ItemFilter::default() };
    assert_eq!(farm.items(job, &by_name).unwrap(), [farm.item(job, 0).unwrap().status]);
    assert_eq!(farm.tests(job, 0, TestFilter::default()).unwrap(), []);
    assert_eq!(farm.flaky(&HistoryFilter::default()).unwrap(), []);
    assert_eq!(farm.waiting(job).unwrap(), None);

    let again = farm.retry(job, Uuid::new_v4()).unwrap().id;
    assert!(farm.waiting(again).unwrap().is_some());
    assert_eq!(farm.cancel(again).unwrap().verdict, Some(Verdict::Cancelled));
    assert_eq!(farm.collect_garbage(None).unwrap().jobs, 0);
    assert_eq!(farm.collect_garbage(Some(Retention { keep_days: 0.0 })).unwrap().jobs, 2);
    assert_eq!(refusal(farm.job(job, LONG_WAIT)), ErrorKind::NotFound);
}

#[test]
fn an_agent_that_hung_up_is_given_no_work() {
    let rig = Rig::new();
    let call = serde_json::to_string(&Hand::new("q").call(1, 20.0)).unwrap();
    let connection = rig.connect(&(post_head("exchange", "application/json", call.len()) + &call));
    rig.await_held_calls(1);
    drop(connection);
    rig.await_held_calls(0);
    let job = rig.send("q", None);
    assert_eq!(Hand::new("q").claim(&rig.admin()).job, job);
}

#[test]
fn names_are_only_labels() {
    let rig = Rig::new();
    let name = r#"a/b c?"d"%2f\é"#;
    rig.queue(name, false);
    assert!(rig.get("/metrics", ADMIN).body().contains(r#"{queue="a/b c?\"d\"%2f\\é"}"#));
    rig.admin().remove_queue(name).unwrap();
    assert_eq!(rig.admin().queues().unwrap(), []);
}

#[test]
fn files_and_logs_come_in_ranges_and_never_as_pages() {
    let rig = Rig::new();
    rig.queue("q", true);
    let item = format!("/api/v1/jobs/{}/items/0", rig.send("q", None));
    rig.run_next("q", Some(rig.uploaded_tree("out/a b.html", LOG.as_bytes())));
    assert!(rig.get(&format!("{item}/files"), ADMIN).body().contains(r#"{"path":"out/a b.html","size":18}"#));

    let file = format!("{item}/file?path=out/a+b.html");
    let disposition = rig.get(&file, ADMIN).headers()["content-disposition"].clone();
    assert_eq!(disposition, "attachment; filename*=UTF-8''a%20b.html");
    for (path, content_type) in
        [(file, "application/octet-stream"), (format!("{item}/console"), "text/plain; charset=utf-8")]
    {
        let get = |range| rig.http("GET", &path, &[("range", range), ("origin", "http://site.test")], b"");
        for (range, status, body) in [
            ("bytes=8-10", 206, "012"),
            ("bytes=-2", 206, "89"),
            ("bytes=16-99", 206, "89"),
            ("lines", 200, LOG),
        ] {
            let response = get(range);
            assert_eq!((response.status().as_u16(), response.body().as_str()), (status, body));
            assert_eq!(response.headers()["content-type"], content_type);
            assert_eq!(response.headers()["x-content-type-options"], "nosniff");
            assert!(!response.headers().contains_key("access-control-allow-origin"));
        }
        assert_eq!(get("bytes=8-10").headers()["content-range"], "bytes 8-10/18");
        assert_eq!(get("bytes=18-").status(), 416);
    }
    assert_eq!(rig.get(&format!("{item}/file?path=../../farm.db"), ADMIN).status(), 404);
    assert_eq!(rig.get(&format!("{item}/console?execution=2"), ADMIN).status(), 404);
}

#[test]
fn every_error_is_json() {
    let rig = Rig::new();
    let bearer = format!("Bearer {ADMIN}");
    for (method, path, content_type, status, says) in [
        ("POST", "/api/v1/queues", "text/plain", 415, "application/json"),
        ("POST", "/api/v1/queues", "application/json", 400, "missing field `name`"),
        ("GET", "/api/v1/jobs?limit=many", "", 400, "limit"),
        ("GET", "/api/v1/jobs/seven", "", 400, "seven"),
        ("GET", "/api/v2/jobs", "", 404, "no such call"),
        ("DELETE", "/api/v1/jobs", "", 405, "method"),
    ] {
        let response =
            rig.http(method, path, &[("authorization", &bearer), ("content-type", content_type)], b"{}");
        let error: gyre_api::Error = serde_json::from_str(response.body()).unwrap();
        assert!(response.status() == status && error.message.contains(says), "{path}: {response:?}");
    }
}
