use std::fs;

use gyre_blobs::{Blame, Error, Kind, Options, Store, digest_of};
use proptest::prelude::*;

use crate::rig::{Rig, SAMPLE, config, describe, settle, sh};

#[test]
fn modes_links_and_empty_folders_survive() {
    let rig = Rig::new();
    let tree = rig.snapshot("src", SAMPLE);
    assert_eq!(describe(rig.lay_out(tree).path()), describe(&rig.path("src")));
    rig.store.export(tree, rig.path("out")).unwrap();
    assert_eq!(describe(&rig.path("out")), describe(&rig.path("src")));
    assert_eq!(rig.store.snapshot_dir(rig.path("out/")).unwrap(), tree);
}

#[test]
fn the_stored_form_of_a_tree_never_changes() {
    let rig = Rig::new();
    let tree = rig.snapshot("src", "mkdir d; printf hi > d/f; ln -s d l");
    let file = [&b"\x03d/f\xa4\x03\x00"[..], &digest_of(b"hi").0, b"\x02"].concat();
    let stored = [&b"gyre tree 1\n\x03\x01d\xed\x03\x01"[..], &file, b"\x01l\xff\x03\x02\x01d"].concat();
    assert_eq!(rig.store.read_blob(tree).unwrap(), stored);
}

#[test]
fn trees_from_elsewhere_are_checked() {
    let rig = Rig::new();
    for (body, reason) in [
        (&b"\x01\x02..\x00\x01"[..], "not a plain relative path"),
        (b"\x01\x03a/b\x00\x01", "not a folder"),
        (b"\x01\x01l\x00\x02\x02..", "leads outside"),
        (b"\x02\x01a\x00\x01\x01a\x00\x01", "not in order"),
        (b"\x01\x01a\xed\x13\x01", "special mode"),
        (b"\xff\xff\xff\x7f", "more than"),
        (b"\x05", "malformed"),
    ] {
        let digest = rig.store.put_bytes(&[b"gyre tree 1\n", body].concat()).unwrap();
        let error = rig.store.tree(digest).unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn an_edit_that_keeps_size_and_time_is_seen() {
    let rig = Rig::new();
    let file = rig.make("src", "echo 00 > f").join("f");
    let time = fs::metadata(&file).unwrap().modified().unwrap();
    for round in 10..40 {
        fs::write(&file, round.to_string()).unwrap();
        fs::File::open(&file).unwrap().set_modified(time).unwrap();
        if round % 10 == 0 {
            settle();
        }
        assert_eq!(rig.read(rig.store.snapshot_dir(rig.path("src")).unwrap(), "f"), round.to_string());
    }
}

#[test]
fn another_snapshot_restores_corrupt_content() {
    let rig = Rig::new();
    rig.make("src", SAMPLE);
    settle();
    let tree = rig.snapshot("src", "");
    rig.corrupt(digest_of(b"two\n"));
    assert_eq!(rig.snapshot("src", ""), tree);
    assert_eq!(rig.read(tree, "a/b/two"), "two\n");
}

#[test]
fn links_that_lead_outside_become_copies() {
    let rig = Rig::new();
    rig.make("lib", "echo x > x; ln -s x alias; ln -s ../far far; echo far > ../far");
    let tree = rig
        .snapshot("src", r#"ln -s ../lib lib; ln -s lib/x via; echo own > own; ln -s "$PWD/own" absolute"#);
    assert_eq!(
        [rig.read(tree, "lib/x"), rig.read(tree, "via"), rig.read(tree, "lib/far")],
        ["x\n", "x\n", "far\n"]
    );
    assert_eq!(rig.read(tree, "absolute"), "own\n");
    assert_eq!(
        rig.store.tree(tree).unwrap().get("lib/alias").unwrap().kind,
        Kind::Symlink { target: "x".into() }
    );
}

#[test]
fn bad_sources_are_the_users_fault() {
    let rig = Rig::new();
    for (dir, reason) in [
        (rig.make("dangling", "ln -s ../nowhere l"), "cannot be copied"),
        (rig.make("cycle", "ln -s .. l"), "which contains it"),
        (rig.make("file", "touch f").join("f"), "not a folder"),
        (rig.path("absent"), "absent"),
    ] {
        let error = rig.store.snapshot_dir(dir).unwrap_err();
        assert!(error.to_string().contains(reason) && error.blame() == Blame::User, "{error}");
    }
}

#[test]
fn the_data_folder_and_fifos_are_skipped() {
    let rig = Rig::new();
    let src = rig.make("src", "mkdir home; echo x > home/db; echo y > y; mkfifo pipe");
    let store = Store::open_with(
        src.join("cache"),
        Options { exclude: Some(src.join("home")), ..Options::default() },
    );
    let store = store.unwrap();
    let tree = store.tree(store.snapshot_dir(&src).unwrap()).unwrap();
    assert_eq!(tree.entries().iter().map(|entry| &entry.path).collect::<Vec<_>>(), ["y"]);
}

#[test]
fn merging_lets_the_later_tree_win() {
    let rig = Rig::new();
    let first = rig.snapshot("1", "mkdir d gone; echo 1 > d/f; echo 1 > d/only; touch gone/x gone.txt tools");
    let second = rig.snapshot("2", "mkdir d; echo 2 > d/f; echo 2 > gone");
    let file = rig.store.snapshot_file(rig.path("2/gone")).unwrap();
    let merged = rig.store.merge(&[("", first), (".", second), ("tools\\bin/", file)]).unwrap();
    assert_eq!(
        rig.paths(merged),
        ["d", "d/f", "d/only", "gone", "gone.txt", "tools", "tools/bin", "tools/bin/gone"]
    );
    assert_eq!(rig.read(merged, "d/f"), "2\n");
    assert!(matches!(rig.store.merge(&[("../x", file)]), Err(Error::Invalid { .. })));

    let runnable = rig.store.make_executable(merged, |path| path.starts_with("tools/")).unwrap();
    sh(rig.lay_out(runnable).path(), "test -x tools/bin/gone; test ! -x gone");
}

proptest! {
    #![proptest_config(config(150))]

    /// The system itself says where each link leads.
    #[test]
    fn no_link_in_a_tree_leads_outside(targets in prop::array::uniform3("((\\.\\.|\\.|d|p|q|r)/){0,3}(\\.\\.|d|p|q|r)")) {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path().canonicalize().unwrap();
        let store = Store::open(root.join("store")).unwrap();
        let mut tar = tar::Builder::new(Vec::new());
        for (path, target) in ["p", "d/q", "d/d/r"].iter().zip(&targets) {
            let mut header = crate::archives::header(tar::EntryType::Symlink, path, 0);
            header.set_link_name_literal(target).unwrap();
            header.set_cksum();
            tar.append(&header, &[][..]).unwrap();
        }
        fs::write(root.join("links.tar"), tar.into_inner().unwrap()).unwrap();
        if let Ok(tree) = store.snapshot_archive(root.join("links.tar")) {
            store.export(tree, root.join("out")).unwrap();
            for place in ["p", "d/q", "d/d/r"].iter().flat_map(|link| root.join("out").join(link).canonicalize()) {
                prop_assert!(place.starts_with(root.join("out")));
            }
        }
    }
}
