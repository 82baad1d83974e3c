use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use gyre_blobs::{LayOut, Roots, Store};

use crate::rig::{Rig, SAMPLE, describe, noise, settle};

#[test]
fn the_least_recently_used_goes_first() {
    let rig = Rig::new();
    let blobs = [1, 2, 3].map(|seed| {
        settle();
        rig.store.put_bytes(&noise(seed, 100 << 10)).unwrap()
    });
    settle();
    rig.store.missing(&blobs[..1]).unwrap();
    let Rig { store, .. } = &rig;
    store.release_holds().unwrap();
    assert!(store.over_limit(250 << 10) && !store.over_limit(300 << 10));
    assert_eq!(store.evict(250 << 10, &Roots::default()).unwrap().bytes, 100 << 10);
    assert_eq!(store.missing(&blobs).unwrap(), [blobs[1]]);
    assert_eq!(Store::open(store.path()).unwrap().used_bytes().unwrap(), 200 << 10);
}

#[test]
fn what_is_kept_pinned_or_new_stays() {
    let rig = Rig::new();
    let [kept, pinned, unused] =
        ["kept", "pinned", "unused"].map(|name| rig.snapshot(name, &format!("echo {name} > f")));
    let log = rig.store.put_bytes(b"log").unwrap();
    let pin = rig.store.pin(pinned).unwrap();
    // Enough to make the log of claims start over.
    (0..600).for_each(|_| drop(rig.store.pin(gyre_blobs::digest_of(b"absent")).unwrap()));
    rig.store.release_holds().unwrap();
    let new = rig.snapshot("new", "echo new > f");

    let other = Store::open(rig.store.path()).unwrap();
    other.evict(0, &Roots { trees: vec![kept], blobs: vec![log] }).unwrap();
    assert_eq!(
        [kept, pinned, new, unused].map(|tree| other.is_complete(tree).unwrap()),
        [true, true, true, false]
    );
    assert_eq!(other.read_blob(log).unwrap(), b"log");
    drop(pin);
    other.evict(0, &Roots::default()).unwrap();
    assert!(!other.is_complete(pinned).unwrap());
}

#[test]
fn a_sweep_spares_what_a_sender_was_told_exists() {
    let rig = Rig::new();
    let blobs = [b"asked", b"other"].map(|bytes| rig.store.put_bytes(bytes).unwrap());
    rig.store.release_holds().unwrap();
    assert_eq!(rig.store.sweep(&Roots::default(), Duration::MAX).unwrap().bytes, 0);
    std::thread::sleep(Duration::from_millis(1100));
    rig.store.missing(&blobs[..1]).unwrap();
    rig.store.sweep(&Roots::default(), Duration::from_secs(1)).unwrap();
    assert_eq!(rig.store.missing(&blobs).unwrap(), [blobs[1]]);
}

#[test]
fn constant_eviction_never_breaks_a_run() {
    let rig = Rig::new();
    let src = rig.make("src", SAMPLE);
    let done = AtomicBool::new(false);
    let run = || {
        for _ in 0..15 {
            let store = Store::open(rig.store.path()).unwrap();
            let tree = store.snapshot_dir(&src).unwrap();
            let mut workspace = store.workspace("p").unwrap();
            workspace.lay_out(Some(tree), LayOut::default()).unwrap();
            assert_eq!(describe(workspace.path()), describe(&src));
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Relaxed) {
                rig.store.evict(0, &Roots::default()).unwrap();
            }
        });
        let outcomes = [scope.spawn(run), scope.spawn(run)].map(|run| run.join());
        done.store(true, Relaxed);
        assert!(outcomes.iter().all(Result::is_ok));
    });
}

#[test]
fn a_store_that_is_deleted_while_in_use_starts_again() {
    let rig = Rig::new();
    let tree = rig.snapshot("src", SAMPLE);
    let _pin = rig.store.pin(tree).unwrap();
    std::fs::remove_dir_all(rig.store.path()).unwrap();
    assert_eq!(rig.snapshot("src", ""), tree);
    rig.store.release_holds().unwrap();
    rig.store.evict(0, &Roots::default()).unwrap();
    assert_eq!(describe(rig.lay_out(tree).path()), describe(&rig.path("src")));
}
