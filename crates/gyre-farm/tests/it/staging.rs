use std::io::{Cursor, Write};

use gyre_api::FarmApi;
use gyre_blobs::{Digest, Store};
use gyre_farm::{Farm, Options, Staged, StagedName};
use uuid::Uuid;

use crate::support::Rig;

const LATER: i64 = 1 << 50;

fn named(name: &str) -> StagedName<'_> {
    StagedName { container: Uuid::nil(), name, block: "" }
}

/// `None` if the name was taken.
fn stage(farm: &Farm, name: &str, content: &[u8], expires_at: i64, replace: bool) -> Option<Digest> {
    let file = Staged { digest: farm.store().put_bytes(content).unwrap(), size: content.len() as u64 };
    farm.stage(named(name), file, expires_at, replace).unwrap().then_some(file.digest)
}

fn found(farm: &Farm, name: &str) -> Option<Digest> {
    farm.staged(named(name)).unwrap().map(|file| file.digest)
}

#[test]
fn a_farm_signs_alike_on_every_server_and_unlike_any_other_farm() {
    let rig = Rig::new();
    let signature = rig.farm.sign(b"a").unwrap();
    assert_eq!(rig.reopen().sign(b"a").unwrap(), signature);
    assert_ne!(rig.farm.sign(b"b").unwrap(), signature);
    assert_ne!(Rig::new().farm.sign(b"a").unwrap(), signature);
}

#[test]
fn a_name_is_taken_until_it_expires_or_is_replaced() {
    let rig = Rig::new();
    stage(&rig.farm, "a", b"expired", 1, false).unwrap();
    assert_eq!(found(&rig.farm, "a"), None);
    let first = stage(&rig.farm, "a", b"first", LATER, false).unwrap();
    assert_eq!(stage(&rig.farm, "a", b"second", LATER, false), None);
    assert_eq!(found(&rig.reopen(), "a"), Some(first));
    let second = stage(&rig.farm, "a", b"second", LATER, true).unwrap();
    rig.farm.collect_garbage(None).unwrap();
    assert_eq!(found(&rig.farm, "a"), Some(second));
}

#[test]
fn an_archive_is_unpacked_once() {
    let rig = Rig::new();
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    zip.start_file("file", zip::write::SimpleFileOptions::default()).unwrap();
    zip.write_all(b"content").unwrap();
    let archive = stage(&rig.farm, "a.zip", zip.finish().unwrap().get_ref(), LATER, false).unwrap();
    let tree = rig.farm.unpack_staged(archive, "a.zip").unwrap();
    assert!(rig.farm.store().tree(tree).unwrap().get("file").is_some());
    std::fs::remove_file(rig.farm.store().blob_path(archive)).unwrap();
    assert_eq!(rig.reopen().unpack_staged(archive, "b.zip").unwrap(), tree);
}

#[test]
fn only_expired_files_are_collected() {
    let dir = tempfile::tempdir().unwrap();
    // A local farm gives new content no grace.
    let options = Options { local: true, ..Options::new(dir.path().join("farm.db")) };
    let farm = Farm::open(options, Store::open(dir.path().join("store")).unwrap()).unwrap();
    let old = stage(&farm, "old", b"old", 1, false).unwrap();
    let new = stage(&farm, "new", b"new", LATER, false).unwrap();
    farm.store().release_holds().unwrap();
    farm.collect_garbage(None).unwrap();
    assert_eq!(farm.store().missing(&[old, new]).unwrap(), [old]);
}
