//! Uploads and downloads.

use std::io;
use std::sync::atomic::Ordering::SeqCst;

use gyre_api::token::Role;
use gyre_api::{Client, ClientOptions, ContentScope, FarmApi};
use gyre_blobs::digest_of;
use gyre_core::job::Content;

use crate::relay;
use crate::rig::{ADMIN, Rig};

/// Bytes that do not compress.
pub fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    blake3::Hasher::new().finalize_xof().fill(&mut bytes);
    bytes
}

#[test]
fn only_what_is_missing_is_uploaded() {
    let rig = Rig::new();
    let (farm, tree) = (rig.admin(), rig.tree("file", &noise(100_000)));
    let remote = farm.content(ContentScope::Upload).unwrap();
    assert!(rig.store.push(&*remote, &[tree], &[]).unwrap() > 100_000);
    assert_eq!(rig.store.push(&*remote, &[tree], &[]).unwrap(), 0);
}

#[test]
fn cut_transfers_resume() {
    const SIZE: u64 = 20 << 20;
    let rig = Rig::new();
    rig.queue("q", false);
    let content = noise(SIZE as usize);
    let tree = rig.tree("large", &content);
    let cut_client = || {
        let (url, has_cut) = relay::cutting_after(rig.address, SIZE * 9 / 10);
        (Client::new(&url, Some(ADMIN.to_owned()), ClientOptions::default()).unwrap(), has_cut)
    };

    let (farm, has_cut) = cut_client();
    let sent = rig.store.push(&*farm.content(ContentScope::Upload).unwrap(), &[tree], &[]).unwrap();
    assert!(has_cut.load(SeqCst) && sent < SIZE * 3 / 2, "{sent}");

    let job = rig.send("q", Some(Content::Tree(tree)));
    let ((farm, has_cut), store) = (cut_client(), rig.empty_store());
    let received = store.pull(&*farm.content(ContentScope::Tree { job, tree }).unwrap(), tree).unwrap();
    assert!(has_cut.load(SeqCst) && received < SIZE * 3 / 2, "{received}");
    assert!(store.read_blob(digest_of(&content)).unwrap() == content);
}

#[test]
fn content_with_a_wrong_hash_is_refused_and_not_kept() {
    let rig = Rig::new();
    let (right, mut pack) = (rig.store.put_bytes(b"what was promised").unwrap(), Vec::new());
    let after = rig.store.put_bytes(&noise(4 << 20)).unwrap();
    rig.store.write_pack(&[right, after], &mut pack).unwrap();
    let mut plain = zstd::decode_all(&pack[..]).unwrap();
    let at = plain.windows(8).position(|bytes| bytes == b"promised").unwrap();
    plain[at] = b'P';

    let farm = rig.admin();
    let remote = farm.content(ContentScope::Upload).unwrap();
    let error = remote.upload(&mut &zstd::encode_all(&plain[..], 1).unwrap()[..]).unwrap_err();
    assert!(
        error.kind() == io::ErrorKind::InvalidInput && error.to_string().contains("another digest"),
        "{error}"
    );
    assert_eq!(remote.missing(&[right]).unwrap(), [right]);
}

#[test]
fn a_hash_alone_gives_no_content() {
    let rig = Rig::new();
    rig.queue("q", false);
    let [payload, files, foreign] =
        ["payload", "files", "foreign"].map(|it| rig.uploaded_tree("file", it.as_bytes()));
    let job = rig.send("q", Some(Content::Tree(payload)));
    let (agent, reader) = (rig.client_as(Role::Agent, &["q"]), rig.client_as(Role::Read, &["q"]));
    let can_pull = |farm: &Client, tree| {
        rig.empty_store().pull(&*farm.content(ContentScope::Tree { job, tree }).unwrap(), tree).is_ok()
    };
    assert!(can_pull(&agent, payload) && !can_pull(&agent, foreign) && !can_pull(&reader, foreign));
    let remote = agent.content(ContentScope::Tree { job, tree: payload }).unwrap();
    assert!(remote.download(&[digest_of(b"payload")]).is_ok());
    assert!(remote.download(&[digest_of(b"payload"), digest_of(b"foreign")]).is_err());
    assert!(remote.download_from(digest_of(b"foreign"), 1).is_err());

    rig.run_next("q", Some(files));
    assert!(can_pull(&reader, payload) && can_pull(&reader, files));
    assert!(!can_pull(&agent, payload) && !can_pull(&agent, files));
}
