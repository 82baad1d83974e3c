//! The index of a bucket's content, with a bucket in memory so that it can be inspected and damaged.
//! The server's tests use a real one.

use std::collections::HashMap;
use std::io::{self, Cursor, Read, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use gyre_api::agent::Exchange;
use gyre_api::attached::Attached;
use gyre_api::attempt::AttemptRecord;
use gyre_api::fleet::QueueSettings;
use gyre_api::job::Retention;
use gyre_api::{ErrorKind, FarmApi, send};
use gyre_blobs::{Digest, PackLimits, Store};
use gyre_core::job::Content;
use gyre_core::verdict::Verdict;
use gyre_farm::{Bucket, Farm, Location, Options};
use uuid::Uuid;

use crate::engines;
use crate::postgres::{UNTIL_WAITED_FOR, begin};
use crate::support::{QUEUE, Rig, job, record};

const HOUR: i64 = 3_600_000;

#[derive(Debug, Default)]
struct Memory {
    objects: Mutex<HashMap<String, Vec<u8>>>,
    /// Every call fails. A `put` takes effect all the same, as when only its answer is lost.
    is_down: AtomicBool,
}

impl Memory {
    fn answer<T>(&self, value: T) -> io::Result<T> {
        if self.is_down.load(SeqCst) { Err(io::Error::other("down")) } else { Ok(value) }
    }

    fn packs(&self) -> usize {
        self.objects.lock().unwrap().keys().filter(|name| name.starts_with("packs/")).count()
    }
}

impl Bucket for Memory {
    fn put(&self, name: &str, content: &mut dyn Read) -> io::Result<()> {
        let mut bytes = Vec::new();
        content.read_to_end(&mut bytes)?;
        self.objects.lock().unwrap().insert(name.to_owned(), bytes);
        self.answer(())
    }

    fn get(&self, name: &str) -> io::Result<Option<Box<dyn Read>>> {
        self.answer(self.objects.lock().unwrap().get(name).map(|it| Box::new(Cursor::new(it.clone())) as _))
    }

    fn delete(&self, names: &[String]) -> io::Result<()> {
        self.answer(()).map(|()| self.objects.lock().unwrap().retain(|name, _| !names.contains(name)))
    }

    fn direct_url(&self, _: &str) -> io::Result<Option<String>> {
        Ok(None)
    }
}

struct Site {
    bucket: Arc<Memory>,
    database: Location,
    sender: Store,
    dir: tempfile::TempDir,
}

impl Site {
    fn new() -> Self {
        Self::at(engines::chosen)
    }

    fn at(database: impl FnOnce(&Path) -> Location) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let (database, sender) = (database(dir.path()), Store::open(dir.path().join("sender")).unwrap());
        let site = Self { bucket: Arc::default(), database, sender, dir };
        site.server().put_queue(&QueueSettings { name: QUEUE.into(), open: false }).unwrap();
        site
    }

    /// With an empty cache.
    fn server(&self) -> Farm {
        let options = Options { bucket: Some(self.bucket.clone()), ..Options::new(self.database.clone()) };
        Farm::open(options, Store::open(self.dir.path().join(Uuid::new_v4().to_string())).unwrap()).unwrap()
    }

    /// Uploads a tree of one file, as one pack.
    fn upload(&self, farm: &Farm, content: &str) -> gyre_blobs::Result<Digest> {
        let file = self.dir.path().join(content);
        std::fs::write(&file, content).unwrap();
        let tree = self.sender.snapshot_file(&file).unwrap();
        let pack = self.sender.pack(&[tree, gyre_blobs::digest_of(content.as_bytes())]);
        farm.store().read_pack(pack, PackLimits::default()).map(|_| tree)
    }

    fn collect_after(&self, hours: i64, keep_days: f64) -> u64 {
        self.server().collect(Retention { keep_days }, gyre_api::now() + hours * HOUR).unwrap().bytes
    }

    fn has(&self, content: &str) -> bool {
        self.server().store().read_blob(gyre_blobs::digest_of(content.as_bytes())).is_ok()
    }
}

fn send_with(farm: &Farm, tree: Digest) -> gyre_api::Result<Uuid> {
    let mut job = job(1);
    job.items[0].payload = Some(Content::Tree(tree));
    send::submit(farm, Uuid::new_v4(), job).map(|status| status.id)
}

#[test]
fn a_sweep_spares_what_jobs_need_and_what_is_being_sent() {
    let site = Site::new();
    let farm = site.server();
    let job = send_with(&farm, site.upload(&farm, "needed").unwrap()).unwrap();
    let unsent = site.upload(&farm, "unsent").unwrap();
    assert_eq!((site.collect_after(0, 0.0), site.bucket.packs()), (0, 2));

    assert!(site.collect_after(2, 1.0) > 0);
    assert!(site.has("needed") && !site.has("unsent") && site.bucket.packs() == 1);
    assert_eq!(send_with(&site.server(), unsent).unwrap_err().kind, ErrorKind::Invalid);
    // This server still has it in its cache, and puts it back.
    send_with(&farm, unsent).unwrap();
    assert!(site.has("unsent"));

    farm.cancel(job).unwrap();
    site.collect_after(2, 0.0);
    assert!(!site.has("needed") && site.has("unsent") && site.bucket.packs() == 1);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn old_content_that_a_sender_offers_is_either_spared_or_asked_for() {
    let url = engines::new_postgres_url();
    let site = Site::at(|_| engines::postgres(&url));
    let tree = site.upload(&site.server(), "old").unwrap();
    let both = [tree, gyre_blobs::digest_of(b"old")];
    let age = || begin(&url, "UPDATE blobs SET used_at = 0; COMMIT; SELECT 1").wait().unwrap();

    age();
    assert_eq!(site.server().store().missing(&both).unwrap(), []);
    assert_eq!(site.collect_after(0, 0.0), 0);

    age();
    let mut sweep = begin(&url, "DELETE FROM blobs; SELECT 1");
    writeln!(sweep.stdin.take().unwrap(), "{UNTIL_WAITED_FOR}; COMMIT;").unwrap();
    assert_eq!(site.server().store().missing(&both).unwrap(), both);
    sweep.wait().unwrap();
}

#[test]
fn an_upload_that_seemed_to_fail_is_removed_in_the_end() {
    let site = Site::new();
    let farm = site.server();
    site.bucket.is_down.store(true, SeqCst);
    site.upload(&farm, "stray").unwrap_err();
    site.bucket.is_down.store(false, SeqCst);
    site.collect_after(2, 1.0);
    assert_eq!(site.bucket.packs(), 1, "it might still be on its way");
    site.collect_after(26, 1.0);
    assert_eq!(site.bucket.packs(), 0);
}

#[test]
fn a_lost_or_corrupt_pack_is_asked_for_again() {
    let damages: [fn(&mut Vec<u8>) -> bool; 2] = [|_| false, |bytes| bytes.pop().is_some()];
    for damage in damages {
        let site = Site::new();
        let tree = site.upload(&site.server(), "fragile").unwrap();
        site.bucket
            .objects
            .lock()
            .unwrap()
            .retain(|name, bytes| !name.starts_with("packs/") || damage(bytes));
        let farm = site.server();
        assert!(matches!(farm.store().tree(tree), Err(gyre_blobs::Error::Missing(_))));
        assert_eq!(farm.store().missing(&[tree]).unwrap(), [tree]);
        site.upload(&farm, "fragile").unwrap();
        assert!(site.has("fragile"));
    }
}

#[test]
fn an_agent_whose_report_waits_for_the_bucket_keeps_its_lease() {
    let site = Site::new();
    let (farm, mut agent) = (Arc::new(site.server()), Rig::new().agent("a"));
    agent.farm = farm.clone();
    let id = send::submit(&*farm, Uuid::new_v4(), job(1)).unwrap().id;
    agent.claim(1);
    let mut record: AttemptRecord = record(Verdict::Passed);
    record.executions[0].log = Attached::store(vec![b'x'; 10_000], farm.store()).unwrap();
    let call = Exchange { reports: vec![agent.report(record)], ..agent.heartbeat() };
    std::thread::sleep(Duration::from_millis(5));
    let first_lease_over = gyre_api::now() + farm.lease().as_millis() as i64;

    site.bucket.is_down.store(true, SeqCst);
    assert_eq!(farm.exchange(&call).unwrap_err().kind, ErrorKind::Unavailable);
    farm.enforce_deadlines(first_lease_over).unwrap();
    site.bucket.is_down.store(false, SeqCst);
    farm.exchange(&call).unwrap();
    assert_eq!(site.server().log(id, 0, Default::default()).unwrap().bytes.0.len(), 10_000);
}
