//! Several servers on PostgreSQL and S3, which `.ci/services` starts.

use std::io::Read;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use gyre_api::client::wire::JSON_TYPE;
use gyre_api::job::{JobWait, Retention};
use gyre_api::{Client, ClientOptions, ContentScope, ErrorKind, FarmApi};
use gyre_blobs::Digest;
use gyre_core::job::Content;
use gyre_server::{Config, Server};
use uuid::Uuid;

use crate::rig::{ADMIN, Hand, Rig, eventually, refusal};

const QUEUE: &str = "linux";

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: run the tests under .ci/services"))
}

/// A new farm's database and bucket. The way to the bucket counts requests, and can be cut.
struct Cluster {
    database: String,
    storage: String,
    is_cut: Arc<AtomicBool>,
    requests: Arc<AtomicU64>,
}

impl Cluster {
    fn new() -> Self {
        let (name, s3) = (Uuid::new_v4().simple(), variable("GYRE_TEST_S3"));
        let real = s3.split_once("endpoint=http://").unwrap().1.split('&').next().unwrap().to_owned();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let storage = s3.replace(&real, &listener.local_addr().unwrap().to_string());
        let cluster = Self {
            database: format!("{}?schema=test_{name}", variable("GYRE_TEST_POSTGRES")),
            storage: storage.replacen('?', &format!("/{name}?"), 1),
            is_cut: Arc::default(),
            requests: Arc::default(),
        };
        let (is_cut, requests) = (cluster.is_cut.clone(), cluster.requests.clone());
        std::thread::spawn(move || {
            for client in listener.incoming().take(1000) {
                let ends = [client.unwrap(), TcpStream::connect(&real).unwrap()];
                for side in 0..2 {
                    let (from, to) = (ends[side].try_clone().unwrap(), ends[1 - side].try_clone().unwrap());
                    let (is_cut, requests) = (is_cut.clone(), requests.clone());
                    std::thread::spawn(move || forward(from, to, &is_cut, &requests));
                }
            }
        });
        cluster
    }

    fn configure(&self, config: &mut Config) {
        (config.database, config.storage) =
            (Some(self.database.clone().into()), Some(self.storage.clone().into()));
    }

    /// With a cache of its own.
    fn server(&self) -> Rig {
        let rig = Rig::with(|config| self.configure(config));
        rig.queue(QUEUE, false);
        rig
    }
}

fn forward(mut from: TcpStream, mut to: TcpStream, is_cut: &AtomicBool, requests: &AtomicU64) {
    let mut buffer = vec![0; 1 << 16];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        requests.fetch_add(buffer.starts_with(b"HTTP/1.1 ").into(), SeqCst);
        if is_cut.load(SeqCst) || std::io::Write::write_all(&mut to, &buffer[..length]).is_err() {
            break;
        }
    }
    let _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
}

/// It does not compress.
fn noise(bytes: usize) -> Vec<u8> {
    (0..bytes as u32 / 32).flat_map(|block| gyre_blobs::digest_of(&block.to_le_bytes()).0).collect()
}

/// Downloads a tree through `server`, into an empty store, and reads one of its files.
fn fetch(server: &Rig, client: &Client, job: Uuid, tree: Digest, name: &str) -> gyre_blobs::Result<Vec<u8>> {
    let store = server.empty_store();
    store.pull(&*client.content(ContentScope::Tree { job, tree }).unwrap(), tree)?;
    assert!(store.is_complete(tree)?);
    store.read_blob(store.tree(tree)?.get(name).unwrap().file().unwrap().0)
}

fn impatient(server: &Rig) -> Client {
    let options = ClientOptions { patience: Duration::ZERO, ..ClientOptions::default() };
    Client::new(&server.url, Some(ADMIN.to_owned()), options).unwrap()
}

#[test]
#[ignore = "needs PostgreSQL and S3"]
fn each_step_of_a_job_can_reach_another_server_and_small_files_travel_together() {
    let cluster = Cluster::new();
    let [a, b, c] = std::thread::scope(|scope| {
        [(); 3].map(|()| scope.spawn(|| cluster.server())).map(|server| server.join().unwrap())
    });
    let dir = a.home().join("many");
    std::fs::create_dir(&dir).unwrap();
    (0..2500).for_each(|number| std::fs::write(dir.join(number.to_string()), number.to_string()).unwrap());
    let tree = a.store.snapshot_dir(&dir).unwrap();

    cluster.requests.store(0, SeqCst);
    let push =
        |server: &Rig| a.store.push(&*server.admin().content(ContentScope::Upload).unwrap(), &[tree], &[]);
    assert!(push(&a).unwrap() > 0);
    assert_eq!(push(&b).unwrap(), 0);
    let job = b.send(QUEUE, Some(Content::Tree(tree)));
    assert_eq!(fetch(&c, &c.admin(), job, tree, "1234").unwrap(), b"1234");
    assert!((3..10).contains(&cluster.requests.load(SeqCst)), "{:?} requests", cluster.requests);

    c.run_next(QUEUE, Some(b.uploaded_tree("dump", b"core")));
    assert_eq!(a.admin().job(job, JobWait::default()).unwrap().counts.failed, 1);
    assert_eq!(a.get(&format!("/api/v1/jobs/{job}/items/0/file?path=dump"), ADMIN).body(), "core");
}

#[test]
#[ignore = "needs PostgreSQL and S3"]
fn a_large_file_goes_straight_from_the_bucket_or_else_through_the_server() {
    let mut cluster = Cluster::new();
    cluster.storage.push_str("&direct_downloads=true");
    let (a, b, content) = (cluster.server(), cluster.server(), noise(20 << 20));
    let (tree, digest) = (a.uploaded_tree("large", &content), gyre_blobs::digest_of(&content));
    let job = a.send(QUEUE, Some(Content::Tree(tree)));

    assert!(fetch(&b, &b.admin(), job, tree, "large").unwrap() == content);
    let is_cached = |server: &Rig| {
        gyre_blobs::Store::open(server.home().join("bucket-cache")).unwrap().blob_path(digest).exists()
    };
    assert!(is_cached(&a) && !is_cached(&b));
    let headers = [("authorization", &*format!("Bearer {ADMIN}")), ("content-type", JSON_TYPE)];
    let foreign = format!(r#"{{"digests": ["{digest}"], "direct": true}}"#);
    let other_tree = b.uploaded_tree("small", b"small");
    let path =
        format!("/api/v1/jobs/{}/trees/{other_tree}/pack", b.send(QUEUE, Some(Content::Tree(other_tree))));
    assert_eq!(b.http("POST", &path, &headers, foreign.as_bytes()).status(), 404);

    cluster.is_cut.store(true, SeqCst);
    assert!(fetch(&a, &a.admin(), job, tree, "large").unwrap() == content);
}

#[test]
#[ignore = "needs PostgreSQL and S3"]
fn an_outage_of_the_bucket_loses_nothing() {
    let cluster = Cluster::new();
    let (a, b) = (cluster.server(), cluster.server());
    let tree = a.uploaded_tree("early", b"early");
    let job = a.send(QUEUE, Some(Content::Tree(tree)));
    let (mut agent, files) = (Hand::new(QUEUE), a.tree("dump", b"core"));
    let lease = agent.claim(&b.admin()).lease;

    cluster.is_cut.store(true, SeqCst);
    assert!(fetch(&b, &impatient(&b), job, tree, "early").is_err());
    let push = |client: Client| a.store.push(&*client.content(ContentScope::Upload).unwrap(), &[files], &[]);
    let message = push(impatient(&a)).unwrap_err().to_string();
    assert!(message.contains("the storage s3://") && !message.contains("secret"), "{message}");
    // What is only in a server's cache does not count as stored.
    let mut part = crate::rig::submission(QUEUE);
    part.items[0].payload = Some(Content::Tree(files));
    assert_eq!(refusal(impatient(&a).submit(&part)), ErrorKind::Unavailable);
    b.send(QUEUE, None);

    cluster.is_cut.store(false, SeqCst);
    assert_eq!(fetch(&b, &b.admin(), job, tree, "early").unwrap(), b"early");
    push(a.admin()).unwrap();
    agent.report(&b.admin(), lease, Some(files));
    assert_eq!(fetch(&b, &b.admin(), job, files, "dump").unwrap(), b"core");
}

#[test]
#[ignore = "needs PostgreSQL and S3"]
fn a_cache_is_kept_small_and_a_farm_keeps_to_its_own_bucket() {
    let cluster = Cluster::new();
    let server = Rig::with(|config| {
        cluster.configure(config);
        config.limits.cache_bytes = 1;
    });
    server.queue(QUEUE, false);
    let tree = server.uploaded_tree("file", b"content");
    let job = server.send(QUEUE, Some(Content::Tree(tree)));
    let cache = gyre_blobs::Store::open(server.home().join("bucket-cache")).unwrap();
    eventually(|| !cache.blob_path(gyre_blobs::digest_of(b"content")).exists());
    server.admin().collect_garbage(Some(Retention { keep_days: 0.0 })).unwrap();
    assert_eq!(fetch(&server, &server.admin(), job, tree, "file").unwrap(), b"content");

    for (storage, says) in
        [(None, "are in a bucket"), (Some(Cluster::new().storage.into()), "lacks the object")]
    {
        let config = Config { storage, listen: "127.0.0.1:0".to_owned(), ..server.config.clone() };
        let error = Server::open(&config, server.home()).err().expect("it started");
        assert!(error.message.contains(says), "{error}");
    }
}

/// Copies a running farm with a finished job, a running item and a waiting one, and finishes the work in the copy.
fn copy_and_go_on(configure: impl Fn(&mut Config)) {
    let source = Rig::new();
    source.queue(QUEUE, false);
    let payload = source.uploaded_tree("payload", b"payload");
    let jobs = [(); 3].map(|()| source.send(QUEUE, Some(Content::Tree(payload))));
    source.run_next(QUEUE, Some(source.uploaded_tree("dump", b"core")));
    let mut agent = Hand::new(QUEUE);
    let lease = agent.claim(&source.admin()).lease;
    let token = source.token(gyre_api::token::Role::Admin, &[]);

    let (home, mut config) = (tempfile::tempdir().unwrap(), Config::default());
    configure(&mut config);
    let copy = || gyre_server::copy_farm((&source.config, source.home()), (&config, home.path()));
    let copied = copy().unwrap();
    assert_eq!((copied.jobs, copied.files, copied.absent_files), (3, 4, 0));
    assert_eq!(refusal(copy()), ErrorKind::Conflict);

    let target = Rig::with(|config| {
        config.database = Some(home.path().join("farm.db").display().to_string().into());
        config.storage = Some(home.path().join("store").display().to_string().into());
        configure(config);
    });
    let client = target.client(Some(&token));
    let everything = |farm: &Client| {
        let all = farm.jobs(&Default::default()).unwrap();
        serde_json::json!([all, farm.item(jobs[0], 0).unwrap(), farm.metrics(&Default::default()).unwrap()])
    };
    assert_eq!(everything(&client), everything(&source.admin()));
    assert_eq!(target.get(&format!("/api/v1/jobs/{}/items/0/file?path=dump", jobs[0]), ADMIN).body(), "core");
    assert_eq!(fetch(&target, &client, jobs[2], payload, "payload").unwrap(), b"payload");

    agent.report(&target.admin(), lease, None);
    let new = target.send(QUEUE, None);
    (0..2).for_each(|_| target.run_next(QUEUE, None));
    for job in jobs.into_iter().chain([new]) {
        assert_eq!(client.job(job, JobWait::default()).unwrap().counts.failed, 1);
    }
}

#[test]
fn a_backup_of_a_running_farm_restores() {
    copy_and_go_on(|_| {});
}

#[test]
#[ignore = "needs PostgreSQL and S3"]
fn a_farm_moves_whole_into_postgres_and_s3() {
    let cluster = Cluster::new();
    copy_and_go_on(|config| cluster.configure(config));
}
