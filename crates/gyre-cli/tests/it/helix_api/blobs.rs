//! The Azure Blob subset.

use std::process::Command;

use super::client::{Helix, fetch, http, text};
use crate::farm::Farm;
use crate::support::{Running, assert_contains};

#[test]
fn blocks_are_joined_in_the_order_of_their_list() {
    let farm = Farm::with_spec("");
    let container = Helix::new(&farm, "submit", "q").container();
    let put = |query: &str, body: &str| {
        http(
            "PUT",
            &format!("{}&{query}", container.writing("big")),
            &[("if-none-match", "*")],
            body.as_bytes(),
        )
    };
    for (id, content) in [("Yg%3D%3D", "second"), ("YQ%3D%3D", "first, ")] {
        http(
            "PUT",
            &format!("{}&comp=block&blockid={id}", container.writing("big")),
            &[],
            content.as_bytes(),
        )
        .expect(201);
    }
    fetch(&container.reading("big")).expect(404);
    let list =
        "\u{feff}<?xml version=\"1.0\"?><BlockList><Latest>YQ==</Latest><Latest>Yg==</Latest></BlockList>";
    assert_contains(&put("comp=blocklist", &list.replace("Yg", "Yw")).refusal(400), "was not uploaded");
    assert_contains(
        &put("comp=blocklist", &list.replace("</BlockList>", "")).refusal(400),
        "block list is wrong",
    );
    put("comp=blocklist", list).expect(201);

    assert_eq!(container.put("big", b"other").expect(409).headers["x-ms-error-code"], "BlobAlreadyExists");
    assert_eq!(http("HEAD", &container.writing("big"), &[], b"").expect(200).headers["content-length"], "13");
    assert_eq!(fetch(&container.reading("big")).expect(200).text, "first, second");
}

#[test]
#[ignore = "needs Python with azure-storage-blob"]
fn microsofts_python_client_uploads_and_downloads() {
    let farm = Farm::with_spec("");
    let container = Helix::new(&farm, "submit", "q").container();
    let mut python = Command::new("python3");
    python.args(["-c", include_str!("azure_client.py"), &container.url()]).env("NO_PROXY", "*");
    python.args([text(&container.0["WriteToken"]), text(&container.0["ReadToken"])]);
    Running::of(&mut python).finish().expect(0);
}
