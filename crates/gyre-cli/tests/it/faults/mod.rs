//! Real processes on several hosts, broken at seeded moments.
//!
//! `GYRE_FAULTS` sets the number of faults, with 100 items for each, and `GYRE_FAULT_SEED` their order.

mod cluster;
mod network;
mod services;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use gyre_api::job::{ItemFilter, ItemStatus, JobFilter, JobWait};
use gyre_api::log::LogQuery;
use gyre_api::{Client, ContentScope, ErrorKind, FarmApi, send};
use gyre_blobs::Store;
use gyre_core::verdict::Verdict;
use uuid::Uuid;

use crate::support::Sandbox;
use cluster::{AGENTS, Cluster, Fault, Size, client};

const ITEMS_PER_FAULT: u32 = 100;
const UPLOAD_BYTES: u64 = 60_000;
const TIME_PER_FAULT: Duration = Duration::from_secs(30);

/// Every item checks both payloads and spoils its own. Every tenth uploads a file, and item 7 fails.
const SPEC: &str = r#"
queues = "farm"
shared = "shared"
policy.max_attempts = 50

[[item]]
name = "{{n}}"
payload = "own"
matrix.n = { from = 0, to = 99 }
command = '''
set -e
test "$(cat data "$HELIX_CORRELATION_PAYLOAD/data")" = "own payload, shared payload"
echo spoilt >data
sleep 0.1
if [ $(({{n}} % 10)) = 0 ]; then head -c 60000 /dev/urandom >"$HELIX_WORKITEM_UPLOAD_ROOT/file"; fi
echo "$HELIX_CORRELATION_ID {{n}} $HELIX_WORKITEM_DELIVERY_COUNT"
test {{n}} != 7
'''
"#;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn no_item_is_lost_stuck_or_judged_twice() {
    in_namespaces(Size::Single);
}

#[test]
#[ignore = "needs root, iproute2, nftables, PostgreSQL and MinIO"]
fn nor_with_two_servers_on_postgres_and_s3() {
    in_namespaces(Size::ScaledOut);
}

/// On a thread of its own, since the namespaces stay with the thread.
fn in_namespaces(size: Size) {
    let faults = setting("GYRE_FAULTS", 2 * size.faults().len() as u64) as u32;
    std::thread::spawn(move || run(size, faults, setting("GYRE_FAULT_SEED", 1))).join().unwrap();
}

fn run(size: Size, faults: u32, seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut order: Vec<Fault> = size.faults().into_iter().cycle().take(faults as usize).collect();
    random.shuffle(&mut order);
    let mut cluster = Cluster::start(size);
    let deadline = Instant::now() + TIME_PER_FAULT * faults;
    let (work, farm, is_over) = (Sandbox::with_spec(SPEC), client(), AtomicBool::new(false));
    work.write("own/data", "own payload, ");
    work.write("shared/data", "shared payload");
    let store = Store::open(work.path("cache")).unwrap();

    let (jobs, first_seen) = std::thread::scope(|scope| {
        let observer = scope.spawn(|| observe(&is_over, deadline));
        let mut jobs = Vec::new();
        for fault in order {
            work.write(
                "shared/noise",
                std::iter::repeat_with(|| random.u8(..)).take(100_000).collect::<Vec<_>>(),
            );
            jobs.push(send_job(&farm, &store, &work, deadline));
            std::thread::sleep(Duration::from_millis(random.u64(0..800)));
            cluster.suffer(fault, random.usize(..AGENTS), Duration::from_millis(random.u64(0..3000)));
        }
        for &job in &jobs {
            while farm.job(job, JobWait { after: None, wait_seconds: 5.0 }).unwrap().verdict.is_none() {
                assert!(Instant::now() < deadline, "stuck: {:?} {:#?}", farm.waiting(job), farm.agents());
            }
        }
        is_over.store(true, Ordering::SeqCst);
        (jobs, observer.join().unwrap())
    });

    let mut attempts = 0;
    for job in jobs {
        let items = farm.items(job, &ItemFilter::default()).unwrap();
        assert_eq!((items.len() as u32, &items), (ITEMS_PER_FAULT, &first_seen[&job]));
        items.iter().for_each(|item| check_item(&farm, &store, job, item));
        attempts += items.iter().map(|item| item.attempts).sum::<u32>();
    }
    let items = faults * ITEMS_PER_FAULT;
    println!("{faults} faults, {items} items, {attempts} attempts");
    assert!(attempts > items, "no fault hit a running item");
}

fn send_job(farm: &Client, store: &Store, work: &Sandbox, deadline: Instant) -> Uuid {
    let id = Uuid::new_v4();
    loop {
        let plan =
            gyre_plan::plan(&gyre_plan::Request { spec: work.path("gyre.toml"), ..Default::default() })
                .unwrap();
        match send::upload(farm, store, plan.jobs)
            .and_then(|(mut jobs, _)| send::submit(farm, id, jobs.remove(0)))
        {
            Ok(_) => return id,
            Err(error) => {
                assert!(error.kind == ErrorKind::Unavailable && Instant::now() < deadline, "{error}")
            }
        }
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// Checks the counts again and again. Returns each job's items as they were when it was first seen finished.
fn observe(is_over: &AtomicBool, deadline: Instant) -> HashMap<Uuid, Vec<ItemStatus>> {
    let (farm, mut finished) = (client(), HashMap::new());
    let mut is_last = false;
    while !is_last && Instant::now() < deadline {
        is_last = is_over.load(Ordering::SeqCst);
        for job in farm.jobs(&JobFilter { limit: Some(1000), ..JobFilter::default() }).unwrap() {
            let counts = job.counts;
            assert_eq!(
                counts.waiting + counts.running + counts.finished(),
                u64::from(ITEMS_PER_FAULT),
                "{job:?}"
            );
            assert_eq!(job.verdict, counts.verdict());
            assert!(job.verdict.is_some() || !finished.contains_key(&job.id), "{job:?} was finished before");
            if job.verdict.is_some() {
                finished.entry(job.id).or_insert_with(|| farm.items(job.id, &ItemFilter::default()).unwrap());
            }
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    finished
}

fn check_item(farm: &Client, store: &Store, job: Uuid, item: &ItemStatus) {
    let detail = farm.item(job, item.index).unwrap();
    let expected = if item.index == 7 { Verdict::Failed } else { Verdict::Passed };
    let log = String::from_utf8(farm.log(job, item.index, LogQuery::default()).unwrap().bytes.0).unwrap();
    assert_eq!(item.verdict, Some(expected), "{log}\n{detail:#?}");
    assert_eq!(detail.attempts.len() as u32, item.attempts);
    assert!(
        detail.attempts.iter().filter(|attempt| attempt.record.judgement.verdict == Verdict::Passed).count()
            <= 1
    );
    assert_eq!(log, format!("{job} {} {}\n", item.name, detail.deciding_attempt.unwrap()));
    if item.index.is_multiple_of(10) {
        let tree = detail.uploads().unwrap();
        store.pull(&*farm.content(ContentScope::Tree { job, tree }).unwrap(), tree).unwrap();
        assert_eq!(store.tree(tree).unwrap().size(), UPLOAD_BYTES);
    }
}
