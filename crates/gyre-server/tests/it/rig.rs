//! A real server on loopback, and an agent's side of the protocol played by hand.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use gyre_api::agent::{Assignment, Exchange, Report};
use gyre_api::attached::{Attached, Bytes};
use gyre_api::attempt::{AttemptRecord, ExecutionRecord, Metric};
use gyre_api::fleet::QueueSettings;
use gyre_api::job::Submission;
use gyre_api::token::{Grant, Role};
use gyre_api::{Client, ClientOptions, ContentScope, ErrorKind, FarmApi};
use gyre_blobs::{Digest, Store};
use gyre_core::execution::Ending;
use gyre_core::job::{Content, Labels, Setup, Shell, WorkItem};
use gyre_core::verdict::Verdict;
use gyre_server::{Config, Secret, Server, Shutdown};
use serde_json::json;
use tempfile::TempDir;
use ureq::http::{Request, Response};
use uuid::Uuid;

pub const ADMIN: &str = "the-admin-token-of-the-tests";
pub const LOG: &str = "<script>0123456789";

pub struct Rig {
    pub config: Config,
    pub address: SocketAddr,
    pub url: String,
    /// The store of whoever sends and runs the jobs.
    pub store: Store,
    running: Option<(Shutdown, JoinHandle<gyre_api::Result<()>>)>,
    dir: TempDir,
}

impl Rig {
    pub fn new() -> Self {
        Self::with(|_| {})
    }

    pub fn with(change: impl FnOnce(&mut Config)) -> Self {
        let dir = TempDir::new().unwrap();
        let admin_token = Some(Secret(ADMIN.to_owned()));
        let mut config = Config { listen: "127.0.0.1:0".to_owned(), admin_token, ..Config::default() };
        change(&mut config);
        let store = Store::open(dir.path().join("sender")).unwrap();
        let mut rig = Self {
            config,
            address: ([127, 0, 0, 1], 0).into(),
            url: String::new(),
            store,
            running: None,
            dir,
        };
        rig.start();
        rig
    }

    pub fn home(&self) -> &Path {
        self.dir.path()
    }

    /// On the same port as before.
    pub fn start(&mut self) {
        let server = Server::open(&self.config, self.home()).unwrap();
        (self.address, self.url) = (server.address(), server.url());
        self.config.listen = self.address.to_string();
        let shutdown = Shutdown::new();
        self.running = Some((shutdown.clone(), std::thread::spawn(move || server.run(shutdown))));
    }

    pub fn stop(&mut self) {
        if let Some((shutdown, thread)) = self.running.take() {
            shutdown.cancel();
            thread.join().unwrap().unwrap();
        }
    }

    pub fn client(&self, token: Option<&str>) -> Client {
        Client::new(&self.url, token.map(str::to_owned), ClientOptions::default()).unwrap()
    }

    pub fn admin(&self) -> Client {
        self.client(Some(ADMIN))
    }

    pub fn token(&self, role: Role, queues: &[&str]) -> String {
        self.admin().create_token(&grant(&Uuid::new_v4().to_string(), role, queues)).unwrap().token
    }

    pub fn client_as(&self, role: Role, queues: &[&str]) -> Client {
        self.client(Some(&self.token(role, queues)))
    }

    pub fn queue(&self, name: &str, open: bool) {
        self.admin().put_queue(&QueueSettings { name: name.to_owned(), open }).unwrap();
    }

    /// A tree of one file, which only the sender has so far.
    pub fn tree(&self, name: &str, content: &[u8]) -> Digest {
        let dir = self.home().join(Uuid::new_v4().to_string());
        std::fs::create_dir_all(dir.join(name).parent().unwrap()).unwrap();
        std::fs::write(dir.join(name), content).unwrap();
        self.store.snapshot_dir(&dir).unwrap()
    }

    pub fn uploaded_tree(&self, name: &str, content: &[u8]) -> Digest {
        let tree = self.tree(name, content);
        self.store.push(&*self.admin().content(ContentScope::Upload).unwrap(), &[tree], &[]).unwrap();
        tree
    }

    pub fn empty_store(&self) -> Store {
        Store::open(self.home().join(Uuid::new_v4().to_string())).unwrap()
    }

    pub fn send(&self, queue: &str, payload: Option<Content>) -> Uuid {
        let mut part = submission(queue);
        part.items[0].payload = payload;
        self.admin().submit(&part).unwrap().id
    }

    /// Takes the queue's next item and reports it as failed, with [`LOG`], a metric and `files`.
    pub fn run_next(&self, queue: &str, files: Option<Digest>) {
        let (farm, mut agent) = (self.admin(), Hand::new(queue));
        let lease = agent.claim(&farm).lease;
        agent.report(&farm, lease, files);
    }

    /// A request made without the client.
    pub fn http(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &[u8]) -> Response<String> {
        let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
        let agent = config.timeout_global(Some(Duration::from_secs(30))).build().new_agent();
        let mut request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        let response = match method {
            "POST" => agent.run(request.body(body).unwrap()),
            _ => agent.run(request.body(()).unwrap()),
        };
        response.unwrap().map(|mut body| String::from_utf8_lossy(&body.read_to_vec().unwrap()).into_owned())
    }

    pub fn get(&self, path: &str, token: &str) -> Response<String> {
        self.http("GET", path, &[("authorization", &format!("Bearer {token}"))], b"")
    }

    pub fn connect(&self, text: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.address).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
        stream.write_all(text.as_bytes()).unwrap();
        stream
    }

    pub fn await_held_calls(&self, count: u32) {
        eventually(|| self.get("/metrics", ADMIN).body().contains(&format!("gyre_held_calls {count}\n")));
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.stop();
    }
}

/// The headers of an admin's POST, for a body that may never follow.
pub fn post_head(path: &str, content_type: &str, length: usize) -> String {
    format!(
        "POST /api/v1/{path} HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {ADMIN}\r\n\
         content-type: {content_type}\r\ncontent-length: {length}\r\n\r\n"
    )
}

pub fn status_of(stream: &mut TcpStream) -> u16 {
    let mut start = [0; 12];
    stream.read_exact(&mut start).unwrap();
    str::from_utf8(&start[9..]).unwrap().parse().unwrap()
}

pub fn eventually(mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(20);
    while !holds() {
        assert!(Instant::now() < deadline, "it never came true");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn refusal<T>(result: gyre_api::Result<T>) -> ErrorKind {
    result.err().expect("the call was allowed").kind
}

pub fn grant(name: &str, role: Role, queues: &[&str]) -> Grant {
    Grant { name: name.to_owned(), role, queues: queues.iter().map(|&queue| queue.to_owned()).collect() }
}

pub fn submission(queue: &str) -> Submission {
    Submission {
        id: Uuid::new_v4(),
        queue: queue.parse().unwrap(),
        labels: Labels::default(),
        setup: Setup::new(Shell::Posix),
        total: 1,
        offset: 0,
        items: vec![WorkItem::new("a/b c", "true")],
    }
}

/// An agent that runs nothing.
pub struct Hand(Exchange);

impl Hand {
    pub fn new(queue: &str) -> Self {
        let agent = json!({"name": format!("{queue}/{}", Uuid::new_v4()), "session": Uuid::new_v4(), "queue": queue,
            "slots": 1, "os": "linux", "arch": "x86_64", "version": "0"});
        Self(serde_json::from_value(json!({"agent": agent, "sequence": 0})).unwrap())
    }

    pub fn name(&self) -> &str {
        &self.0.agent.name
    }

    pub fn call(&mut self, free_slots: u32, wait_seconds: f64) -> Exchange {
        self.0.sequence += 1;
        Exchange { free_slots, wait_seconds, ..self.0.clone() }
    }

    pub fn claim(&mut self, farm: &Client) -> Assignment {
        farm.exchange(&self.call(1, 0.0)).unwrap().assignments.remove(0)
    }

    pub fn report(&mut self, farm: &Client, lease: i64, files: Option<Digest>) {
        let log = Attached::Inline(Bytes(LOG.into()));
        let executions =
            vec![ExecutionRecord { ending: Ending::Exited(1), seconds: 0.1, log, result_files: vec![] }];
        let record =
            AttemptRecord { executions, files, ..AttemptRecord::without_result(Verdict::Failed, "exit 1") };
        let metrics = vec![Metric { name: "size".to_owned(), value: 1.0, dimensions: Default::default() }];
        let reports = vec![Report { lease, record, wants_remote_rerun: false, metrics }];
        farm.exchange(&Exchange { reports, ..self.call(0, 0.0) }).unwrap();
    }
}
