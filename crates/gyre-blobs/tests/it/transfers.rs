use std::fs;
use std::io::{self, Read};

use gyre_blobs::{Blame, Digest, Error, PackLimits, Remote, Store, digest_of};
use proptest::prelude::*;

use crate::rig::{Rig, SAMPLE, config, describe, noise};

/// A store behind connections that each break after so many bytes.
struct Link<'a>(&'a Store, u64);

impl Remote for Link<'_> {
    fn missing(&self, digests: &[Digest]) -> io::Result<Vec<Digest>> {
        self.0.missing(digests).map_err(io::Error::other)
    }

    fn upload(&self, pack: &mut dyn Read) -> io::Result<()> {
        self.0.read_pack(pack.take(self.1), PackLimits::default()).map(drop).map_err(io::Error::other)
    }

    fn download(&self, digests: &[Digest]) -> io::Result<Box<dyn Read + '_>> {
        Ok(Box::new(self.0.pack(digests).take(self.1)))
    }

    fn received(&self, digest: Digest) -> io::Result<u64> {
        Ok(self.0.received(digest))
    }

    fn download_from(&self, digest: Digest, offset: u64) -> io::Result<Box<dyn Read + '_>> {
        Ok(Box::new(self.0.pack_from(digest, offset).take(self.1)))
    }
}

#[test]
fn only_what_is_missing_moves_and_a_sender_copies_nothing() {
    let (client, server, agent) = (Rig::new(), Rig::new(), Rig::new());
    let sender = Store::open_sender(client.store.path()).unwrap();
    let link = Link(&server.store, u64::MAX);
    let src = client.make("src", SAMPLE);
    fs::write(src.join("large"), noise(1, 3 << 20)).unwrap();
    for (edit, moved) in [("", 3 << 20..4 << 20), ("", 0..1), ("echo edit > a/one", 1..1000)] {
        let tree = sender.snapshot_dir(client.make("src", edit)).unwrap();
        assert!(moved.contains(&sender.push(&link, &[tree], &[]).unwrap()));
        assert!(server.store.is_complete(tree).unwrap());
        assert!(moved.contains(&agent.store.pull(&link, tree).unwrap()));
        assert_eq!(describe(agent.lay_out(tree).path()), describe(&src));
    }
    assert!(sender.used_bytes().unwrap() < 100_000);
}

#[test]
fn cut_transfers_go_on_where_they_stopped() {
    let (client, server, agent) = (Rig::new(), Rig::new(), Rig::new());
    let src = client.make("src", "");
    fs::write(src.join("large"), noise(0, 17 << 20)).unwrap();
    (1..30).for_each(|seed| fs::write(src.join(seed.to_string()), noise(seed, 200_000)).unwrap());
    let tree = client.snapshot("src", "");
    let link = Link(&server.store, 2 << 20);
    client.store.push(&link, &[tree], &[]).unwrap();
    assert!(agent.store.pull(&link, tree).unwrap() < 26 << 20);
    assert_eq!(describe(agent.lay_out(tree).path()), describe(&src));
}

#[test]
fn a_source_that_changed_after_its_snapshot_is_reported() {
    let (client, server) = (Rig::new(), Rig::new());
    let sender = Store::open_sender(client.store.path()).unwrap();
    let tree = sender.snapshot_dir(client.make("src", "echo old > file")).unwrap();
    client.make("src", "echo new > file");
    let error = sender.push(&Link(&server.store, u64::MAX), &[tree], &[]).unwrap_err();
    assert!(error.to_string().contains("file: it changed") && error.blame() == Blame::User, "{error}");
}

#[test]
fn corrupt_content_is_pulled_again_unless_the_server_lost_it_too() {
    let (server, agent) = (Rig::new(), Rig::new());
    let (tree, blob) = (server.snapshot("src", SAMPLE), digest_of(b"two\n"));
    let link = Link(&server.store, u64::MAX);
    agent.store.pull(&link, tree).unwrap();
    agent.corrupt(blob);
    agent.store.pull(&link, tree).unwrap();
    assert_eq!(agent.read(tree, "a/b/two"), "two\n");
    agent.corrupt(blob);
    server.corrupt(blob);
    assert!(matches!(agent.store.pull(&link, tree), Err(Error::Missing(lost)) if lost == blob));
}

#[test]
fn packs_are_compressed_and_limited() {
    let (from, to) = (Rig::new(), Rig::new());
    let blobs = [b"text ", b"more "].map(|word| from.store.put_bytes(&word.repeat(400_000)).unwrap());
    let mut pack = Vec::new();
    assert!(from.store.write_pack(&blobs, &mut pack).unwrap() < 100_000);
    for limits in
        [PackLimits { max_blobs: 1, max_bytes: u64::MAX }, PackLimits { max_blobs: 2, max_bytes: 3_000_000 }]
    {
        assert_eq!(to.store.read_pack(&*pack, limits).unwrap_err().blame(), Blame::User);
        assert_eq!(to.store.missing(&blobs).unwrap(), [blobs[1]]);
    }
    assert_eq!(to.store.read_pack(&*pack, PackLimits::default()).unwrap(), blobs);
}

proptest! {
    #![proptest_config(config(60))]

    #[test]
    fn a_damaged_pack_is_refused_and_stores_nothing_wrong(size in prop::sample::select(&[30, 300_000]), at in 0..90usize, flip in 1..=255u8) {
        let dir = tempfile::tempdir().unwrap();
        let [from, to] = ["from", "to"].map(|name| Store::open(dir.path().join(name)).unwrap());
        let blob = from.put_bytes(&noise(1, size)).unwrap();
        let mut plain = zstd::decode_all(from.pack(&[blob])).unwrap();
        plain[at] ^= flip;
        let pack = zstd::encode_all(&*plain, 1).unwrap();
        prop_assert!(to.read_pack(&*pack, PackLimits::default()).is_err());
        prop_assert_eq!(to.used_bytes().unwrap(), 0);
    }
}

#[test]
fn resuming_survives_a_stuck_receiver_and_a_corrupt_start() {
    let from = Rig::new();
    let blob = from.store.put_bytes(&noise(0, 17 << 20)).unwrap();
    for stuck in [true, false] {
        let to = Rig::new();
        assert!(to.store.read_pack(from.store.pack(&[blob]).take(9 << 20), PackLimits::default()).is_err());
        let partial =
            fs::File::options().write(true).open(to.path(&format!("store/partial/{blob}"))).unwrap();
        if stuck { partial.lock() } else { io::Write::write_all(&mut &partial, b"corrupt") }.unwrap();
        let sent = from.store.push(&Link(&to.store, u64::MAX), &[], &[blob]).unwrap();
        assert_eq!(sent < 10 << 20, stuck);
        assert_eq!(to.store.read_blob(blob).unwrap().len(), 17 << 20);
    }
}
