use std::fs;
use std::io::{Cursor, Write};

use gyre_blobs::{Blame, Digest, Result};
use tar::EntryType;
use zip::write::SimpleFileOptions;

use crate::rig::{Rig, SAMPLE, describe, noise, settle, sh};

pub fn header(kind: EntryType, path: &str, size: u64) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
    header.set_entry_type(kind);
    header.set_size(size);
    header.set_mode(0o644);
    header.set_cksum();
    header
}

pub fn zip_of(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in files {
        zip.start_file(*name, SimpleFileOptions::default().unix_permissions(0o751)).unwrap();
        zip.write_all(content).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

fn unpack(rig: &Rig, bytes: &[u8]) -> Result<Digest> {
    fs::write(rig.path("archive.bin"), bytes).unwrap();
    rig.store.snapshot_archive(rig.path("archive.bin"))
}

fn assert_refused(bytes: &[u8], reason: &str) {
    let error = unpack(&Rig::new(), bytes).unwrap_err();
    let text = error.to_string();
    assert!(text.contains(reason) && text.contains("archive.bin") && error.blame() == Blame::User, "{text}");
}

#[test]
fn every_kind_of_tar_gives_the_folders_tree() {
    let rig = Rig::new();
    let tree = rig.snapshot("src", &format!("{SAMPLE}; ln a/one hard; touch {}", "long".repeat(50)));
    sh(rig.dir.path(), "tar -cf plain -C src .; tar -czf gzip -C src .; tar --format=pax -cf pax -C src .");
    sh(
        rig.dir.path(),
        "(head -c 999 plain | gzip; tail -c +1000 plain | gzip; head -c 99 /dev/zero) > padded",
    );
    for name in ["plain", "gzip", "pax", "padded"] {
        assert_eq!(rig.store.snapshot_archive(rig.path(name)).unwrap(), tree, "{name}");
    }
    let zstd = zstd::encode_all(fs::File::open(rig.path("plain")).unwrap(), 1).unwrap();
    assert_eq!(unpack(&rig, &zstd).unwrap(), tree);
}

#[test]
#[ignore = "needs zip"]
fn a_zip_keeps_modes_and_links() {
    let rig = Rig::new();
    rig.make("src", &format!("{SAMPLE}; zip -qry ../a.zip ."));
    let tree = rig.store.snapshot_archive(rig.path("a.zip")).unwrap();
    assert_eq!(describe(rig.lay_out(tree).path()), describe(&rig.path("src")));
}

#[test]
fn backslashes_in_a_zip_separate_folders() {
    let rig = Rig::new();
    let tree = unpack(&rig, &zip_of(&[("bin\\tool", b"x"), ("empty\\", b"")])).unwrap();
    assert_eq!(rig.paths(tree), ["bin", "bin/tool", "empty"]);
    assert_eq!(rig.store.tree(tree).unwrap().get("bin/tool").unwrap().mode, 0o751);
}

#[test]
fn an_archive_is_unpacked_again_when_it_changes_or_its_content_is_lost() {
    let rig = Rig::new();
    unpack(&rig, &zip_of(&[("f", b"1")])).unwrap();
    settle();
    let tree = rig.store.snapshot_archive(rig.path("archive.bin")).unwrap();
    rig.corrupt(gyre_blobs::digest_of(b"1"));
    assert_eq!(rig.store.snapshot_archive(rig.path("archive.bin")).unwrap(), tree);
    assert_eq!(rig.read(tree, "f"), "1");
    assert_eq!(rig.read(unpack(&rig, &zip_of(&[("f", b"2")])).unwrap(), "f"), "2");
}

#[test]
fn entries_that_lead_outside_are_refused() {
    for name in ["../x", "a/../../x", "/x", "..\\x", "C:\\x"] {
        assert_refused(&zip_of(&[(name, b"x")]), "leads outside");
    }
    let tar_of = |entries: &[(EntryType, &str, &str)]| {
        let mut tar = tar::Builder::new(Vec::new());
        for (kind, path, target) in entries {
            let mut header = header(*kind, path, 0);
            header.set_link_name_literal(target).unwrap();
            header.set_cksum();
            tar.append(&header, &[][..]).unwrap();
        }
        tar.into_inner().unwrap()
    };
    use EntryType::{Link, Regular, Symlink};
    assert_refused(&tar_of(&[(Regular, "../x", "")]), "leads outside");
    assert_refused(&tar_of(&[(Symlink, "l", "/x")]), "leads outside");
    assert_refused(&tar_of(&[(Link, "l", "../x")]), "leads outside");
    assert_refused(&tar_of(&[(Symlink, "here", "."), (Symlink, "l", "here/..")]), "leads outside");
    assert_refused(&tar_of(&[(Symlink, "l", ".."), (Regular, "l/x", "")]), "not a folder");
}

#[test]
fn damaged_and_oversized_archives_are_refused() {
    let mut zip = zip_of(&[("f", &noise(1, 4000))]);
    assert_refused(&zip[..2000], "damaged");
    zip[1000] ^= 1;
    assert_refused(&zip, "damaged");
    assert_refused(b"<html>Sign in</html>", "not a zip");
    assert_refused(b"", "not a zip");
    assert_refused(header(EntryType::Regular, "f", 100).as_bytes(), "stated size");
    assert_refused(header(EntryType::Regular, "f", 0).as_bytes(), "cut short");
    assert_refused(header(EntryType::Regular, "f", 1 << 40).as_bytes(), "expands to more than 8 GiB");
}
