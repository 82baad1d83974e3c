use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use gyre_blobs::{Access, Digest, Error, LayOut, Options, Roots, Store, digest_of};

use crate::rig::{Rig, SAMPLE, describe, sh};

fn large_tree(rig: &Rig) -> Digest {
    fs::write(rig.make("src", SAMPLE).join("large"), vec![7; 9 << 20]).unwrap();
    rig.snapshot("src", "")
}

fn behaves_as_a_private_copy(overlay: bool) {
    let rig = Rig::new();
    let tree = large_tree(&rig);
    let store = Store::open_with(rig.store.path(), Options { overlay, ..Options::default() }).unwrap();
    let (first, second) = (store.checkout(tree, "p").unwrap(), store.checkout(tree, "p").unwrap());
    assert_eq!(first.is_overlay(), overlay);
    sh(
        first.path(),
        r#"test ! same -ef a/one; echo more >> same; test "$(cat a/one)" = one
        ln a/one hard; echo two >> hard; cmp hard a/one; mv a b; test "$(cat b/b/two)" = two
        chmod 700 run.sh; ./run.sh; rm large; rmdir empty"#,
    );
    assert_eq!(describe(second.path()), describe(&rig.path("src")));
    let path = first.path().to_owned();
    drop(first);

    let changed = rig.snapshot("src", "echo changed > a/one");
    let third = store.checkout(changed, "p").unwrap();
    assert_eq!((third.path(), describe(third.path())), (&*path, describe(&rig.path("src"))));
    assert!(store.is_complete(tree).unwrap());
}

#[test]
fn a_kept_copy_behaves_as_a_private_copy() {
    behaves_as_a_private_copy(false);
}

#[test]
#[ignore = "needs root and Linux 6.5"]
fn an_overlay_behaves_as_a_private_copy() {
    behaves_as_a_private_copy(true);
}

#[test]
#[ignore = "needs root and Linux 6.5"]
fn an_overlay_reports_corrupt_content() {
    let rig = Rig::new();
    let tree = large_tree(&rig);
    let checkout = rig.store.checkout(tree, "").unwrap();
    checkout.verify().unwrap();
    rig.corrupt(digest_of(b"two\n"));
    assert!(matches!(checkout.verify(), Err(Error::Missing(_))));
    drop(checkout);

    rig.snapshot("src", "");
    let path = rig.store.blob_path(digest_of(b"two\n"));
    let time = fs::metadata(&path).unwrap().modified().unwrap();
    std::thread::sleep(std::time::Duration::from_millis(150));
    rig.corrupt(digest_of(b"two\n"));
    fs::File::open(&path).unwrap().set_modified(time).unwrap();
    assert!(matches!(rig.store.checkout(tree, ""), Err(Error::Missing(_))));
}

#[test]
#[ignore = "needs root and Linux 6.5"]
fn another_user_can_be_given_the_files_but_not_the_store() {
    let rig = Rig::new();
    let tree = large_tree(&rig);
    for overlay in [true, false] {
        for access in [Access::Owner { uid: 4321, gid: 4321 }, Access::Everyone] {
            let store =
                Store::open_with(rig.store.path(), Options { overlay, ..Options::default() }).unwrap();
            let checkout = store.checkout_with(tree, "", LayOut { access, ..LayOut::default() }).unwrap();
            let script = r#"cd "$0"; echo x >> a/one; touch new a/b/new; mv a b; test -d ../../../blobs -a ! -r ../../../blobs"#;
            let status =
                Command::new("sh").args(["-ec", script]).arg(checkout.path()).uid(4321).gid(4321).status();
            assert!(status.unwrap().success() && checkout.is_overlay() == overlay, "{overlay} {access:?}");
        }
    }
}

/// Starts a copy of the calling test that checks the tree out, and kills it.
fn survives_a_killed_holder(test: &str, overlay: bool) {
    let options = Options { overlay, ..Options::default() };
    if let Ok(order) = std::env::var("GYRE_TEST_HOLD") {
        let (tree, store) = order.split_at(64);
        let checkout =
            Store::open_with(store, options).unwrap().checkout(tree.parse().unwrap(), "p").unwrap();
        sh(checkout.path(), "echo bad > a/one");
        println!("\nholding {}", checkout.path().display());
        std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
        return;
    }
    let rig = Rig::new();
    let tree = large_tree(&rig);
    rig.store.release_holds().unwrap();
    let mut holder = Command::new(std::env::current_exe().unwrap())
        .args([test, "--include-ignored", "--nocapture"])
        .env("GYRE_TEST_HOLD", format!("{tree}{}", rig.store.path().display()))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(holder.stdout.take().unwrap()).lines();
    let held = lines.find_map(|line| Some(line.unwrap().strip_prefix("holding ")?.to_owned())).unwrap();
    assert_eq!(rig.store.evict(0, &Roots::default()).unwrap().bytes, 0);
    holder.kill().unwrap();
    holder.wait().unwrap();

    let store = Store::open_with(rig.store.path(), options).unwrap();
    let checkout = store.checkout(tree, if overlay { "other" } else { "p" }).unwrap();
    assert_eq!(describe(checkout.path()), describe(&rig.path("src")));
    assert_eq!(fs::exists(held).unwrap(), !overlay);
    drop(checkout);
    assert_eq!(store.evict(0, &Roots::default()).unwrap().remaining_bytes, 0);
}

#[test]
fn a_killed_holders_copy_is_repaired() {
    survives_a_killed_holder("a_killed_holders_copy", false);
}

#[test]
#[ignore = "needs root and Linux 6.5"]
fn a_killed_holders_mount_is_removed() {
    survives_a_killed_holder("a_killed_holders_mount", true);
}
