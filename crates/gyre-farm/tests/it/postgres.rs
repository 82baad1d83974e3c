//! What only PostgreSQL has: other servers, row locks, a network and logins.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use gyre_api::agent::LiveLog;
use gyre_api::attached::Bytes;
use gyre_api::job::JobWait;
use gyre_api::log::LogQuery;
use gyre_api::{ErrorKind, FarmApi};
use gyre_blobs::Store;
use gyre_core::verdict::Verdict;
use gyre_farm::{Farm, Options, Wake};

use crate::engines::{new_postgres_url, postgres, variable};
use crate::support::{Rig, job};

/// A statement that ends once another transaction waits for this one.
pub const UNTIL_WAITED_FOR: &str = "DO $$ BEGIN FOR i IN 1..3000 LOOP
    EXIT WHEN EXISTS (SELECT 1 FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid)));
    PERFORM pg_sleep(0.01); END LOOP; END $$";

fn program(name: &str) -> PathBuf {
    PathBuf::from(variable("GYRE_TEST_POSTGRES_BIN")).join(name)
}

#[track_caller]
fn assert_rings(wake: Option<Wake>) {
    let (mut wake, begun) = (wake.expect("the call had news"), Instant::now());
    let mut context = std::task::Context::from_waker(std::task::Waker::noop());
    while std::pin::Pin::new(&mut wake).poll(&mut context).is_pending() {
        assert!(begun.elapsed() < Duration::from_secs(30), "nothing rang");
        thread::sleep(Duration::from_millis(5));
    }
}

/// A transaction that has run `sql`, and is rolled back when its input is closed.
pub fn begin(url: &str, sql: &str) -> Child {
    let (url, schema) = url.split_once("?schema=").unwrap();
    let mut psql = Command::new(program("psql"));
    let mut psql = psql.args(["-qAtX", url]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    writeln!(psql.stdin.as_mut().unwrap(), "SET search_path = {schema}; BEGIN; {sql};").unwrap();
    assert!(BufReader::new(psql.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap() > 0);
    psql
}

/// A database server that a test may stop. It takes only TLS, and only a password.
struct Cluster {
    dir: tempfile::TempDir,
    port: u16,
}

impl Cluster {
    fn new() -> Self {
        let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let cluster = Self { dir: tempfile::tempdir().unwrap(), port };
        let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
        for (name, text) in [
            ("cert.pem", made.cert.pem()),
            ("key.pem", made.signing_key.serialize_pem()),
            ("password", "p@ss".to_owned()),
            ("hba", "hostssl all all 127.0.0.1/32 scram-sha-256".to_owned()),
        ] {
            std::fs::write(cluster.dir.path().join(name), text).unwrap();
        }
        cluster.shell("chmod 600 key.pem; [ $(id -u) != 0 ] || chown -R nobody .");
        cluster.as_owner("initdb", "-U gyre --pwfile password -E UTF8 --locale=C --no-sync");
        cluster.start();
        cluster
    }

    fn shell(&self, script: &str) {
        let output = Command::new("sh").args(["-c", script]).current_dir(&self.dir).output().unwrap();
        assert!(output.status.success() || thread::panicking(), "{script}: {output:?}");
    }

    fn as_owner(&self, name: &str, arguments: &str) {
        let owner = "$([ $(id -u) != 0 ] || echo setpriv --reuid=nobody --regid=nogroup --clear-groups)";
        self.shell(&format!("{owner} '{}' -D data {arguments}", program(name).display()));
    }

    fn start(&self) {
        let files = "-c ssl_cert_file=$PWD/cert.pem -c ssl_key_file=$PWD/key.pem -c hba_file=$PWD/hba";
        self.as_owner(
            "pg_ctl",
            &format!("-l log -w -o \"-h 127.0.0.1 -p {} -k $PWD -l {files}\" start", self.port),
        );
    }

    fn crash(&self) {
        self.as_owner("pg_ctl", "-m immediate stop");
    }

    fn url(&self) -> String {
        let roots = self.dir.path().join("cert.pem");
        format!("postgres://gyre:p%40ss@localhost:{}/postgres?sslrootcert={}", self.port, roots.display())
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.crash();
    }
}

fn open(url: &str) -> gyre_api::Result<Farm> {
    let dir = tempfile::tempdir().unwrap();
    Farm::open(Options::new(postgres(url)), Store::open(&dir).unwrap())
}

#[test]
#[ignore = "needs PostgreSQL"]
fn servers_can_start_at_once_on_an_empty_database() {
    let url = new_postgres_url();
    thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| assert_eq!(open(&url).unwrap().queues().unwrap().len(), 0));
        }
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn work_logs_cancels_and_verdicts_wake_those_who_wait_on_another_server() {
    let rig = Rig::at(postgres(&new_postgres_url()));
    let (mut agent, other) = (rig.agent("a"), rig.reopen());
    agent.farm = Arc::clone(&other);
    let hold = |agent: &mut crate::support::Agent, following: Vec<i64>| {
        let call =
            gyre_api::agent::Exchange { free_slots: 1, wait_seconds: 9.0, following, ..agent.heartbeat() };
        other.poll_exchange(&call, "").unwrap().wake
    };

    let idle = hold(&mut agent, Vec::new());
    let id = rig.send(job(1));
    assert_rings(idle);
    agent.claim(1);
    let lease = agent.held[0].lease;

    let unwatched = hold(&mut agent, Vec::new());
    let watcher = rig.farm.poll_log(id, 0, LogQuery::default()).unwrap().wake;
    assert_rings(unwatched);
    agent.call(|call| call.logs.push(LiveLog { lease, execution: 1, offset: 0, bytes: Bytes("hi".into()) }));
    assert_rings(watcher);
    assert_eq!(rig.farm.log(id, 0, LogQuery::default()).unwrap().bytes.0, b"hi");

    let running = hold(&mut agent, vec![lease]);
    rig.farm.cancel(id).unwrap();
    assert_rings(running);
    assert_eq!(agent.call(|_| {}).stop, [lease]);

    let waiter = rig.farm.poll_job(id, JobWait::default()).unwrap().wake;
    agent.finish(Verdict::Cancelled);
    assert_rings(waiter);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_item_that_another_claim_locks_and_leaves_is_not_forgotten() {
    let url = new_postgres_url();
    let rig = Rig::at(postgres(&url));
    let (id, mut agent) = (rig.send(job(2)), rig.agent("a"));
    let mut claim = begin(&url, "SELECT 1 FROM waiting WHERE ordinal = 0 FOR UPDATE");
    assert_eq!(agent.claim(2), ["1"]);
    agent.finish(Verdict::Passed);
    let call = gyre_api::agent::Exchange { free_slots: 1, wait_seconds: 9.0, ..agent.heartbeat() };
    assert_rings(rig.farm.poll_exchange(&call, "").unwrap().wake);

    assert_eq!(rig.farm.cancel(id).unwrap().counts.waiting, 1);
    claim.wait().unwrap();
    let begun = Instant::now();
    while rig.status(id).verdict.is_none() && begun.elapsed() < Duration::from_secs(30) {
        rig.farm.enforce_deadlines(gyre_api::now()).unwrap();
    }
    assert_eq!(rig.status(id).counts.cancelled, 1);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_report_that_loses_a_deadlock_is_stored_once() {
    let url = new_postgres_url();
    let rig = Rig::at(postgres(&url));
    let (id, mut agent) = (rig.send(job(1)), rig.agent("a"));
    agent.claim(1);
    // Its patience leaves it to the farm's transaction to find the deadlock and give way.
    let mut rival = begin(&url, "SET deadlock_timeout = '1min'; SELECT 1 FROM jobs FOR UPDATE");
    let script = format!("{UNTIL_WAITED_FOR}; SELECT name FROM agents FOR UPDATE;");
    writeln!(rival.stdin.take().unwrap(), "{script}").unwrap();
    agent.finish(Verdict::Passed);
    assert_eq!(rival.wait_with_output().unwrap().stdout, b"a\n");
    assert_eq!(rig.status(id).counts.passed, 1);
    assert_eq!(rig.farm.item(id, 0).unwrap().attempts.len(), 1);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_large_job_is_sent_and_cancelled_in_linear_work_and_its_rows_are_vacuumed() {
    const ITEMS: usize = 12_000;
    let url = new_postgres_url();
    let rig = Rig::at(postgres(&url));
    begin(&url, "ALTER TABLE waiting SET (autovacuum_enabled = off); COMMIT; SELECT 1").wait().unwrap();
    // The planner now takes the queue for empty.
    rig.farm.cancel(rig.send(job(1))).unwrap();
    begin(&url, "COMMIT; VACUUM ANALYZE waiting, items; SELECT 1").wait().unwrap();
    assert_eq!(rig.farm.cancel(rig.send(job(ITEMS))).unwrap().counts.cancelled, ITEMS as u64);

    // A connection reports its statistics when it ends, and otherwise only now and then.
    let other = rig.reopen();
    drop(rig);
    let ask = |sql: &str| {
        let (url, schema) = url.split_once("?schema=").unwrap();
        let sql = format!("SELECT {sql} AND schemaname = '{schema}'");
        let answer = Command::new(program("psql")).args(["-qAtX", url, "-c", &sql]).output().unwrap();
        String::from_utf8(answer.stdout).unwrap().trim().parse::<usize>().unwrap()
    };
    let begun = Instant::now();
    while ask("vacuum_count FROM pg_stat_user_tables WHERE relname = 'waiting'") < 2 {
        assert!(begun.elapsed() < Duration::from_secs(30), "it was never vacuumed");
        other.tidy(u64::MAX).unwrap();
    }
    let read = ask("sum(idx_tup_read) FROM pg_stat_user_indexes WHERE relname IN ('items', 'waiting')");
    assert!((ITEMS..15 * ITEMS).contains(&read), "{read} rows were read");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_crash_of_the_database_loses_nothing_and_wakes_everyone() {
    let cluster = Cluster::new();
    let rig = Rig::at(postgres(&cluster.url()));
    let (mut agent, other) = (rig.agent("a"), rig.reopen());
    let id = rig.send(job(2));
    agent.claim(2);
    agent.finish(Verdict::Passed);
    let waiter = other.poll_job(id, JobWait::default()).unwrap().wake;

    cluster.crash();
    let refusal = other.queues().unwrap_err();
    cluster.start();
    assert_eq!(refusal.kind, ErrorKind::Unavailable);
    assert_rings(waiter);

    // The first farm still has the connections from before the crash.
    let waiter = other.poll_job(id, JobWait::default()).unwrap().wake;
    agent.finish(Verdict::Passed);
    assert_rings(waiter);
    assert_eq!(rig.status(id).counts.passed, 2);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_login_that_cannot_be_trusted_or_is_refused_says_why() {
    let cluster = Cluster::new();
    let url = cluster.url();
    for (url, cause) in [
        (url.replace("p%40ss", "wrong"), "password authentication failed"),
        (url.replace("localhost", "127.0.0.1"), "not valid for name"),
        (url.replace("cert.pem", "password"), "holds no PEM certificate"),
        (format!("{url}&sslmode=disable"), "no encryption"),
        (format!("{}&sslmode=require", new_postgres_url()), "offers no TLS"),
    ] {
        let message = open(&url).err().expect("it was let in").message;
        assert!(message.contains(cause) && !message.contains("wrong"), "{message}");
    }
}
