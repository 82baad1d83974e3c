//! A real server and agent on loopback: the time from send to verdict, and the server's memory under load.
//!
//! `cargo bench -p gyre-cli --bench server`. Memory is read from `/proc`, so it is shown only on Linux.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use gyre_api::fleet::QueueSettings;
use gyre_api::job::JobWait;
use gyre_api::{Client, FarmApi, send};
use gyre_core::job::{Job, Setup, Shell, WorkItem};
use gyre_core::verdict::Verdict;
use serde_json::json;
use uuid::Uuid;

const TOKEN: &str = "the-token-of-the-benchmark";
const ROUNDS: usize = 500;
const SMALL_ITEMS: usize = 5000;
const IDLE_AGENTS: usize = 3000;
const WAITING_ITEMS: usize = 1_000_000;

struct Process(Child);

impl Process {
    fn start(home: &Path, url: &str, args: &[&str]) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_gyre"));
        command.args(args).env("GYRE_HOME", home.join(args[0])).env("GYRE_SERVER", url);
        command.env("GYRE_ADMIN_TOKEN", TOKEN).env("GYRE_TOKEN", TOKEN);
        Self(command.stderr(Stdio::piped()).spawn().unwrap())
    }

    fn footprint(&self) -> String {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.0.id())).unwrap_or_default();
        let lines = status.lines().filter(|line| line.starts_with("VmHWM") || line.starts_with("Threads"));
        lines.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

fn serve(home: &Path) -> (Process, Client) {
    let mut server = Process::start(home, "", &["server", "--listen", "127.0.0.1:0"]);
    let mut log = BufReader::new(server.0.stderr.take().unwrap()).lines().map_while(Result::ok);
    let url = log.find_map(|line| Some(line.split_once("listening on ")?.1.to_owned())).unwrap();
    std::thread::spawn(move || log.count());
    let farm = Client::new(&url, Some(TOKEN.to_owned()), Default::default()).unwrap();
    farm.put_queue(&QueueSettings { name: "q".to_owned(), open: false }).unwrap();
    (server, farm)
}

fn submit(farm: &Client, items: usize) -> Uuid {
    let items = (0..items).map(|index| WorkItem::new(format!("item {index}"), "echo hi")).collect();
    let job = Job {
        queue: "q".parse().unwrap(),
        labels: Default::default(),
        setup: Setup::new(Shell::Posix),
        items,
    };
    send::submit(farm, Uuid::new_v4(), job).unwrap().id
}

fn run(farm: &Client, items: usize) {
    let status = farm.job(submit(farm, items), JobWait { after: None, wait_seconds: 60.0 }).unwrap();
    assert_eq!(status.verdict, Some(Verdict::Passed));
}

fn time(work: impl FnOnce()) -> Duration {
    let begun = Instant::now();
    work();
    begun.elapsed()
}

fn median(mut work: impl FnMut()) -> Duration {
    let mut times: Vec<_> = (0..ROUNDS).map(|_| time(&mut work)).collect();
    times.sort();
    times[ROUNDS / 2]
}

fn compare(what: &str, took: Duration, baseline: &str, base: Duration) {
    println!("{what}: {took:.2?}, {:.2} times {baseline} ({base:.2?})", took.div_duration_f64(base));
}

fn sh(script: &str) {
    assert!(Command::new("sh").args(["-c", script]).stdout(Stdio::null()).status().unwrap().success());
}

fn speed(home: &Path) {
    let (_server, farm) = serve(home);
    let _agent = Process::start(home, farm.url(), &["agent", "--queue", "q", "--slots", "2"]);
    let mut journal = File::create(home.join("journal")).unwrap();
    let floor = median(|| {
        sh("echo hi");
        (0..2).try_for_each(|_| journal.write_all(&[0; 4096]).and_then(|()| journal.sync_data())).unwrap();
    });
    compare("one item", median(|| run(&farm, 1)), "a spawn and two syncs", floor);
    let xargs = time(|| sh(&format!("seq {SMALL_ITEMS} | xargs -P2 -n1 sh -c 'echo hi'")));
    compare(&format!("{SMALL_ITEMS} items"), time(|| run(&farm, SMALL_ITEMS)), "xargs -P2", xargs);
}

fn waiting_items(home: &Path) {
    let (server, farm) = serve(home);
    let took = time(|| _ = submit(&farm, WAITING_ITEMS));
    println!("{WAITING_ITEMS} waiting items: sent in {took:.2?}; {}", server.footprint());
}

/// Each is a connection with a call held open. It needs `ulimit -n` above their number.
fn idle_agents(home: &Path) {
    let (server, farm) = serve(home);
    let hold = |number: usize| {
        let agent = json!({"name": number.to_string(), "session": Uuid::new_v4(), "queue": "q", "slots": 1,
            "os": "", "arch": "", "version": ""});
        let call = json!({"agent": agent, "sequence": 1, "free_slots": 1, "wait_seconds": 20}).to_string();
        let mut stream = TcpStream::connect(farm.url().trim_start_matches("http://")).unwrap();
        let request = format!(
            "POST /api/v1/exchange HTTP/1.1\r\nhost: farm\r\nauthorization: Bearer {TOKEN}\r\n\
             content-type: application/json\r\ncontent-length: {}\r\n\r\n{call}",
            call.len()
        );
        stream.write_all(request.as_bytes()).map(|()| stream).unwrap()
    };
    let _held: Vec<_> = (0..IDLE_AGENTS).map(hold).collect();
    // Time for the threads that the rush of calls started to end.
    std::thread::sleep(Duration::from_secs(13));
    println!("{} idle agents: {}", farm.agents().unwrap().len(), server.footprint());
}

fn main() {
    for measure in [speed, waiting_items, idle_agents] {
        measure(tempfile::tempdir().unwrap().path());
    }
}
