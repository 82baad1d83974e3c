//! Requests that are too large, too slow or too many.

use std::io::{Read, Write};

use gyre_api::client::wire::{JSON_TYPE, PACK_TYPE};
use gyre_api::{ContentScope, ErrorKind, FarmApi};

use crate::content::noise;
use crate::rig::{ADMIN, Rig, eventually, post_head, status_of, submission};

#[test]
fn a_refusal_does_not_wait_for_the_body() {
    let rig = Rig::new();
    assert_eq!(status_of(&mut rig.connect(&post_head("jobs", JSON_TYPE, 1 << 30))), 413);
    for (path, content_type) in [("jobs", JSON_TYPE), ("content/packs", PACK_TYPE)] {
        let head = post_head(path, content_type, 1000).replace(ADMIN, "wrong");
        assert_eq!(status_of(&mut rig.connect(&head)), 401);
    }
}

#[test]
fn the_client_hears_of_size_limits() {
    let rig = Rig::with(|config| (config.limits.body_bytes, config.limits.pack_bytes) = (1000, 2000));
    let (farm, mut part) = (rig.admin(), submission("q"));
    part.items[0].command = "x".repeat(8 << 20);
    let error = farm.submit(&part).unwrap_err();
    assert!(error.kind == ErrorKind::Invalid && error.message.contains("limit of 1000 bytes"), "{error}");

    let tree = rig.tree("file", &noise(4 << 20));
    let error = rig.store.push(&*farm.content(ContentScope::Upload).unwrap(), &[tree], &[]).unwrap_err();
    assert!(error.to_string().contains("more than 2000 bytes"), "{error}");

    let chunked = post_head("jobs", JSON_TYPE, 0).replace("content-length: 0", "transfer-encoding: chunked");
    assert_eq!(status_of(&mut rig.connect(&format!("{chunked}800\r\n{}\r\n", " ".repeat(0x800)))), 413);
}

#[test]
fn a_request_that_stalls_is_dropped() {
    let rig = Rig::with(|config| (config.limits.header_seconds, config.limits.body_seconds) = (1, 1));
    let mut in_headers = rig.connect("GET /healthz HTTP/1.1\r\n");
    let mut in_body = rig.connect(&post_head("jobs", JSON_TYPE, 10));
    let mut in_pack = rig.connect(&post_head("content/packs", PACK_TYPE, 10));
    assert_eq!(in_headers.read(&mut [0]).unwrap(), 0);
    assert_eq!(status_of(&mut in_body), 408);
    assert_eq!(status_of(&mut in_pack), 409);
}

#[test]
fn a_transfer_past_the_limit_is_refused_and_the_client_tries_again() {
    let rig = Rig::with(|config| config.limits.transfers = 1);
    let head =
        post_head("content/packs", PACK_TYPE, 10).replace("host: x", "host: x\r\nexpect: 100-continue");
    let mut first = rig.connect(&head);
    assert_eq!(status_of(&mut first), 100);
    std::thread::scope(|scope| {
        scope.spawn(|| rig.uploaded_tree("file", b"content"));
        eventually(|| {
            rig.get("/metrics", ADMIN).body().contains("operation=\"upload_packs\",status=\"429\"")
        });
        drop(first);
    });
}

#[test]
fn a_connection_past_the_limit_is_closed() {
    const HEALTH: &str = "GET /healthz HTTP/1.1\r\nhost: x\r\n\r\n";
    let rig = Rig::with(|config| config.limits.connections = 1);
    let mut first = rig.connect("");
    assert_eq!(rig.connect("").read(&mut [0]).unwrap(), 0);
    first.write_all(HEALTH.as_bytes()).unwrap();
    assert_eq!(status_of(&mut first), 200);
}
