use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use gyre_blobs::{Access, Blame, Error, LayOut, Scratch, Store, Workspace, digest_of};
use proptest::prelude::*;

use crate::rig::{Rig, SAMPLE, config, describe, settle, sh};

const MISCHIEF: &[&str] = &[
    "cp -p a/one ../time; echo ONE > a/one; touch -r ../time a/one",
    "chmod 000 a/b/two a/b a",
    "chmod 000 .",
    "chmod 600 run.sh",
    "ln -f a/one ../elsewhere",
    "ln -f ../precious/file same",
    "mv a moved",
    "mv a/b a/c; mv empty a/b",
    "rm -rf a; ln -s ../precious a",
    "rm -f same; mkdir -p same/x; touch same/x/y; chmod 000 same/x",
    "rm -f link; ln -s same link",
    "mkfifo a/pipe",
    "chmod 755 locked; touch locked/new; chmod 500 locked",
    "cd ..; mv work work.$$; ln -s precious work",
    "cd ..; mv work work.$$; cp -Rp work.$$ work",
    "cd ..; mv work work.$$",
];

proptest! {
    #![proptest_config(config(40))]

    #[test]
    fn laying_out_undoes_anything(rounds in prop::collection::vec((0..3usize, prop::sample::subsequence(MISCHIEF, 0..4)), 2..5)) {
        let rig = Rig::new();
        let precious = rig.make("precious", "echo one > file");
        let other = format!("{SAMPLE}; echo new > a/one; chmod 700 run.sh a; rm same; mkdir same; rmdir empty; touch empty");
        let trees = [Some(rig.snapshot("0", SAMPLE)), Some(rig.snapshot("1", &other)), None];
        rig.make("2", "");
        let mut workspace = Workspace::open(&rig.store, rig.path("work")).unwrap();
        for (which, mischief) in rounds.into_iter().chain([(0, Vec::new())]) {
            workspace.lay_out(trees[which], LayOut::default()).unwrap();
            prop_assert_eq!(describe(workspace.path()), describe(&rig.path(&which.to_string())));
            prop_assert_eq!(fs::symlink_metadata(workspace.path()).unwrap().mode(), 0o40755);
            prop_assert!(workspace.changes().is_empty());
            let script: String = mischief.iter().map(|step| format!("(test ! -L work && cd work && {{ {step}; }}) || true\n")).collect();
            sh(rig.dir.path(), &script);
        }
        prop_assert_eq!(fs::read_to_string(precious.join("file")).unwrap(), "one\n");
    }
}

fn inode(path: &Path) -> (u64, i64, i64) {
    fs::metadata(path).map(|meta| (meta.ino(), meta.ctime(), meta.ctime_nsec())).unwrap()
}

#[test]
fn a_kept_workspace_is_repaired_by_the_next_process() {
    let rig = Rig::new();
    let tree = rig.snapshot("src", SAMPLE);
    let mut first = rig.store.workspace("project").unwrap();
    first.lay_out(Some(tree), LayOut::default()).unwrap();
    assert_ne!(rig.store.workspace("project").unwrap().path(), first.path());
    sh(first.path(), "echo bad > a/one");
    let untouched = inode(&first.path().join("same"));
    drop(first);

    let mut second = Store::open(rig.store.path()).unwrap().workspace("project").unwrap();
    second.lay_out(Some(tree), LayOut::default()).unwrap();
    assert_eq!(describe(second.path()), describe(&rig.path("src")));
    assert_eq!(inode(&second.path().join("same")), untouched);
}

#[test]
fn changes_are_writes_and_nothing_else() {
    let rig = Rig::new();
    let mut workspace = rig.lay_out(rig.snapshot("src", SAMPLE));
    let names = |names: &[&str]| names.iter().map(PathBuf::from).collect::<Vec<_>>();
    sh(
        workspace.path(),
        "chmod +x run.sh; ln nothing ../x; mkfifo pipe; echo two > a/b/two; mkdir new; touch new/r.xml",
    );
    sh(workspace.path(), &format!("{}; chmod 000 new", MISCHIEF[0]));
    assert_eq!(workspace.changes(), names(&["a/b/two", "a/one", "new/r.xml"]));

    workspace.mark().unwrap();
    sh(workspace.path(), "chmod 600 new/r.xml; echo two > a/b/two");
    assert_eq!(workspace.changes(), names(&["a/b/two"]));
}

#[test]
fn a_write_right_after_laying_out_is_seen() {
    let rig = Rig::new();
    let tree = rig.snapshot("src", "printf old > f");
    let mut workspace = rig.lay_out(tree);
    let path = workspace.path().join("f");
    for _ in 0..50 {
        let time = fs::metadata(&path).unwrap().modified().unwrap();
        fs::write(&path, "new").unwrap();
        fs::File::open(&path).unwrap().set_modified(time).unwrap();
        assert_eq!(workspace.changes(), [Path::new("f")]);
        workspace.lay_out(Some(tree), LayOut::default()).unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"old");
    }
}

#[test]
fn folders_known_to_be_empty_still_notice_a_file() {
    let rig = Rig::new();
    let mut workspace = Workspace::open(&rig.store, rig.path("work")).unwrap();
    let mut scratch = Scratch::open(rig.make("scratch", "touch old")).unwrap();
    for round in 0..8 {
        if round % 2 == 1 {
            workspace.lay_out(None, LayOut::default()).unwrap();
            scratch.clear().unwrap();
            settle();
        }
        workspace.lay_out(None, LayOut::default()).unwrap();
        scratch.clear().unwrap();
        assert!(workspace.changes().is_empty() && scratch.is_empty());
        fs::write(workspace.path().join("f"), "").unwrap();
        fs::write(scratch.path().join("f"), "").unwrap();
        assert!(workspace.changes() == [Path::new("f")] && !scratch.is_empty());
    }
}

#[test]
fn folders_nested_past_the_longest_path_are_cleared() {
    let rig = Rig::new();
    let mut scratch = Scratch::open(rig.path("top/scratch")).unwrap();
    let name = "d".repeat(200);
    sh(
        scratch.path(),
        &format!("mkdir {name}; for i in $(seq 30); do mkdir x; mv {name} x; mv x {name}; done"),
    );
    scratch.clear().unwrap();
    assert_eq!(describe(&rig.path("top")).len(), 1);
}

#[test]
fn options_change_modes_and_are_undone() {
    let rig = Rig::new();
    let tree = rig.snapshot("src", "mkdir d; touch a.sh d/b.sh");
    let mut workspace = rig.lay_out(tree);
    let mut modes = |how| {
        workspace.lay_out(Some(tree), how).unwrap();
        ["", "d", "a.sh", "d/b.sh"]
            .map(|name| fs::metadata(workspace.path().join(name)).unwrap().mode() & 0o777)
    };
    assert_eq!(modes(LayOut { executable_scripts: true, ..LayOut::default() }), [0o755, 0o755, 0o755, 0o644]);
    assert_eq!(modes(LayOut { access: Access::Everyone, ..LayOut::default() }), [0o777, 0o777, 0o666, 0o666]);
    assert_eq!(modes(LayOut::default()), [0o755, 0o755, 0o644, 0o644]);
}

#[test]
fn corrupt_content_is_dropped_and_never_laid_out() {
    for restore_time in [false, true] {
        let rig = Rig::new();
        let tree = rig.snapshot("src", SAMPLE);
        let (digest, path) = (digest_of(b"two\n"), rig.store.blob_path(digest_of(b"two\n")));
        let time = fs::metadata(&path).unwrap().modified().unwrap();
        rig.corrupt(digest);
        if restore_time {
            fs::File::open(&path).unwrap().set_modified(time).unwrap();
        }
        let error = rig.store.workspace("").unwrap().lay_out(Some(tree), LayOut::default()).unwrap_err();
        assert!(
            matches!(error, Error::Missing(missing) if missing == digest) && error.blame() == Blame::Machine
        );
        assert!(!path.exists());
    }
}

#[test]
#[ignore = "needs root"]
fn a_mount_left_by_a_test_is_detached_and_not_emptied() {
    let rig = Rig::new();
    let tree = rig.snapshot("src", SAMPLE);
    let precious = rig.make("precious", "touch file");
    let mut workspace = rig.lay_out(tree);
    sh(workspace.path(), "mkdir new; mount --bind ../precious new; mount --bind ../precious a/b");
    workspace.lay_out(Some(tree), LayOut::default()).unwrap();
    assert_eq!(describe(workspace.path()), describe(&rig.path("src")));
    assert!(precious.join("file").exists());
}

#[test]
fn a_tree_of_many_folders_is_repaired() {
    let rig = Rig::new();
    for name in (0..300).map(|n| format!("src/{}/{}{}", n % 7, n / 2, if n % 2 == 0 { "" } else { ".d" })) {
        fs::create_dir_all(rig.path(&name)).unwrap();
        fs::write(rig.path(&name).join("f"), name).unwrap();
    }
    let tree = rig.snapshot("src", "");
    let mut workspace = rig.lay_out(tree);
    let untouched = inode(&workspace.path().join("0/0/f"));
    sh(workspace.path(), "for d in */*5*; do echo bad > $d/f; touch $d/new; done; rm -r 3");
    workspace.lay_out(Some(tree), LayOut::default()).unwrap();
    assert_eq!(describe(workspace.path()), describe(&rig.path("src")));
    assert_eq!(inode(&workspace.path().join("0/0/f")), untouched);
}
