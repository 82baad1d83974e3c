use gyre_api::agent::Condition;
use gyre_api::job::{JobFilter, JobWait, Submission};
use gyre_api::{ErrorKind, FarmApi, send};
use gyre_core::job::{Content, Job};
use gyre_core::queue::Os;
use gyre_core::verdict::Verdict;
use uuid::Uuid;

use crate::support::{Rig, job, record};

fn from(source: &str, priority: i32, items: usize) -> Job {
    let mut job = job(items);
    (job.labels.source, job.setup.policy.priority) = (source.into(), priority);
    job
}

#[test]
fn bad_jobs_are_refused_whole() {
    let rig = Rig::new();
    let refusal = |change: fn(&mut Job)| {
        let mut job = job(2);
        change(&mut job);
        send::submit(&*rig.farm, Uuid::new_v4(), job).unwrap_err().kind
    };
    assert_eq!(refusal(|job| job.queue = "nowhere".parse().unwrap()), ErrorKind::UnknownQueue);
    assert_eq!(refusal(|job| job.items[1].name = "0".into()), ErrorKind::Invalid);
    assert_eq!(refusal(|job| job.items.clear()), ErrorKind::Invalid);
    assert_eq!(
        refusal(|job| job.items[0].payload = Some(Content::Tree(gyre_blobs::digest_of(b"absent")))),
        ErrorKind::Invalid
    );
    assert_eq!(
        refusal(|job| job.items[0].payload = Some(Content::Url("file:///etc".into()))),
        ErrorKind::Invalid
    );
    assert_eq!(rig.farm.jobs(&Default::default()).unwrap(), []);
}

#[test]
fn a_job_starts_with_its_last_part_and_parts_can_be_repeated() {
    let rig = Rig::new();
    let Job { queue, labels, setup, items } = job(4);
    let id = Uuid::new_v4();
    let part = |offset: u32| {
        let (queue, labels, setup, items) =
            (queue.clone(), labels.clone(), setup.clone(), items[offset as usize..][..2].into());
        rig.farm.submit(&Submission { id, queue, labels, setup, total: 4, offset, items })
    };
    let mut agent = rig.agent("a");
    assert_eq!(part(2).unwrap_err().kind, ErrorKind::Conflict);
    for offset in [0, 0] {
        part(offset).unwrap();
    }
    assert_eq!(agent.claim(9), [""; 0]);
    for offset in [2, 0, 2] {
        part(offset).unwrap();
    }
    assert_eq!(agent.claim(9), ["0", "1", "2", "3"]);
}

#[test]
fn priority_comes_first_and_then_a_fair_share() {
    let rig = Rig::new();
    let large = rig.send(from("main", 0, 7000));
    let mut agent = rig.agent("a");
    agent.claim(4);
    let (small, urgent) = (rig.send(from("pr", 0, 3)), rig.send(from("main", 1, 1)));
    let jobs: Vec<_> =
        agent.call(|call| call.free_slots = 5).assignments.iter().map(|assignment| assignment.job).collect();
    assert_eq!(jobs, [urgent, small, small, small, large]);
}

#[test]
fn the_second_run_starts_the_longest_items_first() {
    let rig = Rig::new();
    rig.send(job(3));
    let mut agent = rig.agent("a");
    assert_eq!(agent.claim(3), ["0", "1", "2"]);
    for seconds in [1.0, 30.0, 5.0] {
        let mut passed = record(Verdict::Passed);
        passed.executions[0].seconds = seconds;
        agent.finish_with(passed);
    }
    rig.send(job(3));
    assert_eq!(agent.call(|call| call.ahead = 3).assignments, [], "long items are not reserved");
    assert_eq!(agent.claim(3), ["1", "2", "0"]);
}

#[test]
fn items_say_why_they_wait_and_give_up_in_time() {
    let rig = Rig::new();
    let id = rig.send(Job { queue: "(alias)linux@image".parse().unwrap(), ..job(2) });
    let reason = || rig.farm.waiting(id).unwrap().unwrap().reason;
    assert_eq!(reason(), "no agent is connected to the queue");
    let mut agent = rig.agent("a");
    assert_eq!((agent.claim(1), reason()), (vec![], "no agent of the queue can run containers".into()));
    agent.call(|call| call.condition = Condition::Paused("no disk".into()));
    assert_eq!(reason(), "every agent of the queue is benched, drained or paused");

    rig.farm.enforce_deadlines(gyre_api::now() + 3 * 3_600_000).unwrap();
    assert_eq!(rig.status(id).verdict, None);
    rig.farm.enforce_deadlines(gyre_api::now() + 5 * 3_600_000).unwrap();
    assert_eq!(rig.status(id).verdict, Some(Verdict::Error));
    assert!(rig.items(id)[1].reason.contains("no agent is connected"));
}

#[test]
fn container_items_go_to_agents_that_can_run_them() {
    let rig = Rig::new();
    rig.send(Job { queue: "linux@image".parse().unwrap(), ..job(1) });
    let mut agent = rig.agent("a");
    agent.info.containers = Some(Os::Linux);
    agent.restart();
    assert_eq!(agent.claim(1), ["0"]);
    assert_eq!(rig.farm.queues().unwrap()[0].containers, [Os::Linux]);
}

#[test]
fn a_busy_agent_is_told_the_next_payload() {
    let rig = Rig::new();
    let mut job = job(2);
    let next = Content::Url("http://127.0.0.1:1/next.zip".into());
    job.items[1].payload = Some(next.clone());
    rig.send(job);
    assert_eq!(rig.agent("a").call(|call| call.free_slots = 1).upcoming[0].content, next);
}

#[test]
fn a_retry_is_a_new_job_and_the_old_verdict_stands() {
    let rig = Rig::new();
    let (old, new) = (rig.send(job(3)), Uuid::new_v4());
    let mut agent = rig.agent("a");
    assert_eq!(rig.farm.retry(old, new).unwrap_err().kind, ErrorKind::Conflict);
    while agent.run_one(|name| if name == "1" { Verdict::Failed } else { Verdict::Passed }) {}
    for _ in 0..2 {
        assert_eq!(rig.farm.retry(old, new).unwrap().retry_of, Some(old));
    }
    assert_eq!(agent.claim(9), ["1"]);
    agent.finish(Verdict::Passed);
    rig.farm.cancel(new).unwrap();
    let verdict = |job| rig.farm.job(job, JobWait::default()).unwrap().verdict;
    assert_eq!((verdict(old), verdict(new)), (Some(Verdict::Failed), Some(Verdict::Passed)));
}

#[test]
fn jobs_are_listed_by_their_ci_build_and_by_being_unfinished() {
    let rig = Rig::new();
    let sent = [Some("1"), Some("1"), Some("12"), None].map(|build| {
        let mut job = job(1);
        job.labels.properties.extend(build.map(|id| ("BuildId".to_owned(), id.to_owned())));
        rig.send(job)
    });
    rig.farm.cancel(sent[0]).unwrap();
    let listed = |build_id: Option<&str>, unfinished| {
        let filter = JobFilter { build_id: build_id.map(Into::into), unfinished, ..JobFilter::default() };
        Vec::from_iter(rig.farm.jobs(&filter).unwrap().iter().rev().map(|job| job.id))
    };
    assert_eq!(listed(Some("1"), false), sent[..2]);
    assert_eq!(listed(Some("1"), true), sent[1..2]);
    assert_eq!(listed(None, true), sent[1..]);
}
