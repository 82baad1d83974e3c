use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::thread::JoinHandle;
use std::time::Duration;

use gyre_blobs::{Blame, FetchOptions, redact_url};

use crate::archives::zip_of;
use crate::rig::{Rig, sh};

fn reply(head: &str, body: &[u8]) -> Vec<u8> {
    [
        format!("HTTP/1.1 {head}\r\ncontent-length: {}\r\nconnection: close\r\n\r\n", body.len()).as_bytes(),
        body,
    ]
    .concat()
}

/// Answers one request with each reply, and gives back the requests.
fn serve(replies: Vec<Vec<u8>>) -> (String, JoinHandle<Vec<String>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://user:SECRET@{}/a.zip?sig=SECRET", listener.local_addr().unwrap());
    let answer = move |reply: Vec<u8>| {
        let (mut stream, _) = listener.accept().unwrap();
        let lines = BufReader::new(&stream).lines().map(Result::unwrap);
        let request = lines.take_while(|line| !line.is_empty()).collect::<String>();
        stream.write_all(&reply).unwrap();
        request
    };
    (url, std::thread::spawn(move || replies.into_iter().map(answer).collect()))
}

#[test]
fn a_download_is_retried_cached_and_revalidated() {
    let rig = Rig::new();
    let [one, two] =
        ["1", "2"].map(|it| reply(&format!("200 OK\r\netag: \"{it}\""), &zip_of(&[("f", it.as_bytes())])));
    let cut = one[..one.len() - 9].to_vec();
    let (url, server) = serve(vec![reply("503 Busy", b""), cut, one, reply("304 Not Modified", b""), two]);
    let fetch = |fresh_for| {
        rig.store.fetch_url(&url, &FetchOptions { fresh_for, ..FetchOptions::default() }).unwrap()
    };
    let contents =
        [Duration::ZERO, Duration::ZERO, Duration::MAX, Duration::ZERO].map(|age| rig.read(fetch(age), "f"));
    assert_eq!(contents, ["1", "1", "1", "2"]);
    let requests = server.join().unwrap();
    assert!(
        requests[3].contains("if-none-match: \"1\"") && requests[3].contains("?sig=SECRET"),
        "{requests:?}"
    );
    sh(rig.store.path(), "if grep -r SECRET . || find . | grep SECRET; then exit 1; fi");
}

#[test]
fn failures_name_the_cause_and_no_secret() {
    let rig = Rig::new();
    let options = FetchOptions { retries: 0, max_bytes: 50, ..FetchOptions::default() };
    for (reply, reason, blame) in [
        (reply("403 No", b""), "status 403", Blame::User),
        (reply("500 Oops", b""), "status 500", Blame::Machine),
        (reply("200 OK", b"<html>"), "not a zip", Blame::User),
        (reply("200 OK", &[0; 51]), "larger than 50", Blame::User),
    ] {
        let error = rig.store.fetch_url(&serve(vec![reply]).0, &options).unwrap_err();
        let text = format!("{error} {error:?}");
        assert!(text.contains(reason) && text.contains("/a.zip") && !text.contains("SECRET"), "{text}");
        assert_eq!(error.blame(), blame);
    }
    let error = rig.store.fetch_url("/a.zip?sig=SECRET", &options).unwrap_err();
    assert!(error.blame() == Blame::User && !error.to_string().contains("SECRET"), "{error}");
}

#[test]
fn a_silent_server_meets_the_deadline() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let options = FetchOptions { deadline: Duration::from_millis(100), ..FetchOptions::default() };
    let error = Rig::new()
        .store
        .fetch_url(&format!("http://{}/", listener.local_addr().unwrap()), &options)
        .unwrap_err();
    assert!(error.to_string().contains("timeout") && error.blame() == Blame::Machine, "{error}");
}

#[test]
fn redaction_keeps_only_the_place() {
    for (url, shown) in [
        ("https://u:p@host:8/a@b.zip?sig=x#y", "https://host:8/a@b.zip"),
        ("https://u:p/q@host/a", "https://host/a"),
        ("https://u:p?q@host/a", "https://"),
        ("http://[::1]/a?b", "http://[::1]/a"),
        ("host/a?next=http://x", "host/a"),
    ] {
        assert_eq!(redact_url(url), shown);
    }
}
