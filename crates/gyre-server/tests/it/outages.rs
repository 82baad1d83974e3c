//! Servers that restart, stay silent or are not there, and agents that vanish.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::time::Duration;

use gyre_api::job::JobWait;
use gyre_api::{Client, ClientOptions, ErrorKind, FarmApi};
use gyre_core::verdict::Verdict;

use crate::rig::{ADMIN, Hand, Rig, eventually, refusal};

#[test]
fn clients_and_leases_outlast_a_restart() {
    let mut rig = Rig::with(|config| config.lease_seconds = 2.0);
    rig.queue("q", false);
    let (farm, mut hand, job) = (rig.admin(), Hand::new("q"), rig.send("q", None));
    let lease = hand.claim(&farm).lease;
    std::thread::scope(|scope| {
        let held = scope.spawn(|| farm.job(job, JobWait { after: None, wait_seconds: 60.0 }));
        rig.await_held_calls(1);
        rig.stop();
        assert_eq!(held.join().unwrap().unwrap().verdict, None);
        assert_eq!(refusal(farm.exchange(&hand.call(0, 0.0))), ErrorKind::Unavailable);
        assert_eq!(refusal(rig.admin().queues()), ErrorKind::Unavailable);

        let patient = scope.spawn(|| farm.queues());
        std::thread::sleep(Duration::from_millis(1200));
        rig.start();
        std::thread::sleep(Duration::from_millis(300));
        hand.report(&farm, lease, None);
        assert_eq!(patient.join().unwrap().unwrap().len(), 1);
    });
    let status = farm.item(job, 0).unwrap().status;
    assert_eq!((status.verdict, status.attempts), (Some(Verdict::Failed), 1));
}

#[test]
fn a_silent_agent_loses_its_item() {
    let rig = Rig::with(|config| config.lease_seconds = 0.5);
    rig.queue("q", false);
    let (farm, mut hand, job) = (rig.admin(), Hand::new("q"), rig.send("q", None));
    let lease = hand.claim(&farm).lease;
    let waiting = || farm.job(job, JobWait::default()).unwrap().counts.waiting;
    eventually(|| waiting() == 1);
    hand.report(&farm, lease, None);
    assert_eq!(waiting(), 1);
}

fn client_of(listener: &TcpListener) -> Client {
    let options = ClientOptions { silence: Duration::from_millis(600), ..ClientOptions::default() };
    Client::new(&format!("http://{}", listener.local_addr().unwrap()), Some(ADMIN.to_owned()), options)
        .unwrap()
}

#[test]
fn a_peer_that_says_nothing_is_given_up() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let error = client_of(&listener).queues().unwrap_err();
    assert!(error.message.ends_with("did not answer in time") && !error.message.contains(ADMIN), "{error}");
}

#[test]
fn no_redirect_is_followed() {
    let (rig, listener) = (Rig::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let (mut stream, _) = listener.accept().unwrap();
            BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
            let answer = format!(
                "HTTP/1.1 307 Go\r\nlocation: {}/api/v1/queues\r\ncontent-length: 0\r\n\r\n",
                rig.url
            );
            stream.write_all(answer.as_bytes()).unwrap();
        });
        assert!(client_of(&listener).queues().unwrap_err().message.contains("follows no redirect"));
    });
}

#[test]
fn bad_addresses_and_tokens_are_refused_without_being_repeated() {
    let new = |url, token: &str| Client::new(url, Some(token.to_owned()), ClientOptions::default());
    for (url, token) in [
        ("farm.test:7420", "t"),
        ("ftp://farm.test", "t"),
        ("https://me:secret@farm.test", "t"),
        ("https://farm.test/?token=secret", "t"),
        ("https://farm.test", "secret\nmore"),
    ] {
        let error = new(url, token).err().unwrap();
        assert!(error.kind == ErrorKind::Invalid && !error.message.contains("secret"), "{error}");
    }
    assert_eq!(new(" HTTP://farm.test/gyre/ ", "t\r\n").unwrap().url(), "HTTP://farm.test/gyre");
}
