use std::fs;

use gyre_blobs::{TakeLimits, digest_of};

use crate::rig::{Rig, noise, sh};

#[test]
fn odd_entries_are_listed_and_the_rest_is_kept() {
    let rig = Rig::new();
    let up = rig.make(
        "up",
        "mkdir d; echo r > d/r; ln -s d/r in; echo s > ../secret; ln -s ../secret out; mkfifo pipe",
    );
    sh(&up, "echo h > ../linked; ln ../linked hard; ln -s up ../swapped");
    let dumps = rig.make("dumps", "echo core > core");
    let dirs =
        [("", &*up), ("dumps", &dumps), ("absent", &rig.path("absent")), ("swapped", &rig.path("swapped"))];
    let (tree, dropped) = rig.store.take_dirs(&dirs, TakeLimits::default()).unwrap();
    rig.store.sync().unwrap();
    assert_eq!(rig.paths(tree), ["d", "d/r", "dumps", "dumps/core", "hard", "in"]);
    assert_eq!(dropped.iter().map(|(path, _)| path).collect::<Vec<_>>(), ["out", "pipe", "swapped"]);

    sh(rig.dir.path(), "echo later > linked");
    assert_eq!([rig.read(tree, "hard"), rig.read(tree, "dumps/core")], ["h\n", "core\n"]);
}

#[test]
fn names_that_clash_between_folders_are_not_an_error() {
    let rig = Rig::new();
    let (up, dumps) = (rig.make("up", "touch dumps"), rig.make("dumps", "touch core"));
    let (tree, dropped) =
        rig.store.take_dirs(&[("", &up), ("dumps", &dumps)], TakeLimits::default()).unwrap();
    assert_eq!((rig.paths(tree), &*dropped[0].0), (vec!["dumps".into(), "dumps/core".into()], "dumps"));
}

#[test]
fn limits_drop_what_does_not_fit() {
    let rig = Rig::new();
    let up = rig.make("up", "echo 1 > a; echo far too large > b; echo 3 > c; touch d e f");
    let (tree, dropped) =
        rig.store.take_dirs(&[("", &up)], TakeLimits { max_files: 3, max_bytes: 5 }).unwrap();
    assert_eq!(rig.paths(tree), ["a", "c"]);
    assert!(dropped[0].0 == "b" && dropped[1].1.contains("2 more"), "{dropped:?}");
}

#[test]
fn files_of_any_size_are_named_by_their_content() {
    let rig = Rig::new();
    for size in [0, 1, 1 << 20, (1 << 20) + 1] {
        let bytes = noise(1, size);
        fs::write(rig.path("log"), &bytes).unwrap();
        assert_eq!(rig.store.put_file(rig.path("log")).unwrap(), (digest_of(&bytes), size as u64));
        rig.store.sync().unwrap();
        assert!(rig.store.read_blob(digest_of(&bytes)).unwrap() == bytes);
    }
}

#[test]
#[ignore = "needs root"]
fn a_full_disk_is_the_machines_fault_and_can_be_recovered_from() {
    let rig = Rig::new();
    let disk = rig.make("disk", "mount -t tmpfs -o size=4m small .");
    let outcome = std::panic::catch_unwind(|| {
        let store = gyre_blobs::Store::open(&disk).unwrap();
        let error = (0..100).find_map(|seed| store.put_bytes(&noise(seed, 100_000)).err()).unwrap();
        assert!(error.is_disk_full() && error.blame() == gyre_blobs::Blame::Machine, "{error}");
        assert!(fs::write(disk.join("filler"), noise(0, 200_000)).is_err());
        assert_eq!(store.free_bytes().unwrap(), 0);
        store.release_holds().unwrap();
        store.evict(0, &gyre_blobs::Roots::default()).unwrap();
        store.put_bytes(&noise(0, 3 << 20)).unwrap();
    });
    sh(rig.dir.path(), "umount -l disk");
    outcome.unwrap();
}

/// Gives a child another boot's name, in a mount namespace of its own. The disk is not really cut off: the
/// files are damaged under its file system, which leaves their times as a power cut would.
#[test]
#[ignore = "needs root, loop devices and mkfs.ext4"]
fn after_a_restart_unsynced_content_is_not_trusted() {
    use gyre_blobs::{Error, LayOut, Store};
    const TEXT: &str = "content that never reached the disk";
    if let Ok(order) = std::env::var("GYRE_TEST_RESTARTED") {
        let (tree, store) = order.split_at(64);
        let store = Store::open(store).unwrap();
        let blobs = [digest_of(TEXT.as_bytes()), digest_of(b"fine")];
        assert_eq!(store.missing(&blobs).unwrap(), blobs[..1]);
        let outcome = store.workspace("").unwrap().lay_out(Some(tree.parse().unwrap()), LayOut::default());
        assert!(matches!(outcome, Err(Error::Missing(_))));
        return;
    }
    let rig = Rig::new();
    let src = rig.make("src", &format!("printf '{TEXT}' > lost; printf fine > fine"));
    let disk =
        rig.make("disk", "truncate -s 8m ../image; mkfs.ext4 -q -I 256 ../image; mount -o loop ../image .");
    let stored = std::panic::catch_unwind(|| {
        let store = Store::open(&disk).unwrap();
        let tree = store.snapshot_dir(src).unwrap();
        store.workspace("").unwrap().lay_out(Some(tree), LayOut::default()).unwrap();
        tree
    });
    sh(rig.dir.path(), "umount disk");
    let mut image = fs::read(rig.path("image")).unwrap();
    let blocks = image.chunks_mut(1024).filter(|block| block.starts_with(TEXT.as_bytes()));
    assert_eq!(blocks.map(|block| block.fill(0)).count(), 2);
    fs::write(rig.path("image"), image).unwrap();

    let script = r#"mount -o loop image disk; echo other > boot; mount --bind boot /proc/sys/kernel/random/boot_id
        "$0" after_a_restart --ignored"#;
    let child = std::process::Command::new("unshare")
        .args(["-m", "sh", "-ec", script])
        .arg(std::env::current_exe().unwrap())
        .env("GYRE_TEST_RESTARTED", format!("{}{}", stored.unwrap(), disk.display()))
        .current_dir(rig.dir.path())
        .output()
        .unwrap();
    assert!(String::from_utf8_lossy(&child.stdout).contains("ok. 1 passed"), "{child:?}");
}

#[test]
fn what_cannot_be_read_is_listed() {
    let rig = Rig::new();
    let up = rig.make("up", "mkdir dir ro; echo 1 > file; echo 2 > ro/f; chmod 0 dir file; chmod 555 ro");
    let is_root = fs::read(up.join("file")).is_ok();
    let (tree, dropped) = rig.store.take_dirs(&[("", &up)], TakeLimits::default()).unwrap();
    assert_eq!((rig.paths(tree).len(), dropped.len()), if is_root { (4, 0) } else { (2, 2) });
    assert_eq!(rig.read(tree, "ro/f"), "2\n");
}
