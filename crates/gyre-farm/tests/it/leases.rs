use gyre_api::agent::{Condition, Exchange, LiveLog};
use gyre_api::attached::{Attached, Bytes};
use gyre_api::fleet::AgentAction;
use gyre_api::job::JobWait;
use gyre_api::log::LogQuery;
use gyre_api::token::{Grant, Role};
use gyre_api::{ErrorKind, FarmApi};
use gyre_core::verdict::Verdict;

use crate::support::{Rig, job, record};

#[test]
fn only_the_holder_of_a_lease_can_commit() {
    let rig = Rig::new();
    let id = rig.send(job(1));
    let mut slow = rig.agent("slow");
    slow.claim(1);
    rig.let_leases_expire();
    let mut other = rig.agent("other");
    other.claim(1);

    assert_eq!(slow.call(|_| {}).stop, [slow.held[0].lease]);
    slow.finish(Verdict::Passed);
    assert_eq!(rig.status(id).verdict, None);
    other.finish(Verdict::Failed);
    assert_eq!((rig.status(id).verdict, rig.items(id)[0].attempts), (Some(Verdict::Failed), 2));
}

#[test]
fn a_claim_whose_answer_was_lost_is_repeated() {
    let rig = Rig::new();
    let id = rig.send(job(3));
    let mut agent = rig.agent("a");
    agent.claim(2);
    agent.held.clear();
    assert_eq!(agent.claim(2), ["0", "1"]);
    assert_eq!((rig.status(id).counts.running, rig.items(id)[0].attempts), (2, 1));
}

#[test]
fn a_report_sent_twice_counts_once_and_an_overtaken_call_does_nothing() {
    let rig = Rig::new();
    let id = rig.send(job(2));
    let mut agent = rig.agent("a");
    let overtaken = Exchange { free_slots: 2, ..agent.heartbeat() };
    agent.claim(1);
    let report = agent.report(record(Verdict::Passed));
    agent.call(|call| call.reports.push(report.clone()));
    agent.call(|call| call.reports.push(report));
    assert_eq!(rig.farm.exchange(&overtaken).unwrap().assignments, []);
    assert_eq!((rig.status(id).counts.passed, rig.status(id).counts.waiting), (1, 1));
}

#[test]
fn leases_end_at_once_on_shutdown_restart_and_removal() {
    let rig = Rig::new();
    let id = rig.send(job(3));
    let [mut leaves, mut restarts, mut removed] =
        ["leaves", "restarts", "removed"].map(|name| rig.agent(name));
    for agent in [&mut leaves, &mut restarts, &mut removed] {
        agent.claim(1);
    }
    leaves.call(|call| (call.condition, call.free_slots) = (Condition::Leaving, 1));
    restarts.restart();
    rig.farm.manage_agent("removed", AgentAction::Remove).unwrap();
    assert_eq!(rig.status(id).counts.waiting, 3);
}

#[test]
fn a_revoked_token_loses_its_leases_and_never_comes_back() {
    let rig = Rig::new();
    let id = rig.send(job(1));
    let grant = Grant { name: "pool".into(), role: Role::Agent, queues: Vec::new() };
    let secret = rig.farm.create_token(&grant).unwrap().token;
    let mut agent = rig.agent("a");
    agent.call(|call| call.condition = Condition::Leaving);
    rig.farm.poll_exchange(&Exchange { free_slots: 1, ..agent.heartbeat() }, "pool").unwrap();
    assert_eq!(rig.status(id).counts.running, 1);
    rig.farm.revoke_token("pool").unwrap();
    assert_eq!((rig.status(id).counts.waiting, rig.farm.authenticate(&secret).unwrap()), (1, None));
    assert!(rig.farm.add_token(&grant, secret).is_err() && rig.farm.create_token(&grant).is_ok());
}

#[test]
fn a_replaced_session_is_told_to_stop() {
    let rig = Rig::new();
    let (mut old, _new) = (rig.agent("a"), rig.agent("a"));
    assert_eq!(rig.farm.exchange(&old.heartbeat()).unwrap_err().kind, ErrorKind::Conflict);
}

#[test]
fn an_item_that_kills_its_agents_ends_in_error_after_three_attempts() {
    let rig = Rig::new();
    let id = rig.send(job(1));
    for name in ["a", "b", "c"] {
        assert_eq!(rig.agent(name).claim(1), ["0"]);
        rig.let_leases_expire();
    }
    assert_eq!(
        (rig.status(id).verdict, rig.farm.item(id, 0).unwrap().attempts.len()),
        (Some(Verdict::Error), 3)
    );
}

#[test]
fn a_reserved_item_that_never_ran_loses_no_attempt() {
    let rig = Rig::new();
    let id = rig.send(job(3));
    let mut agent = rig.agent("a");
    let reserved = agent.call(|call| (call.free_slots, call.ahead) = (1, 2)).assignments;
    agent.held.truncate(1);
    agent.call(|call| (call.released, call.reserved) = (vec![reserved[1].lease], vec![reserved[2].lease]));
    rig.let_leases_expire();
    assert_eq!(rig.items(id).iter().map(|item| item.attempts).collect::<Vec<_>>(), [1, 0, 0]);
}

#[test]
fn a_fault_goes_to_the_back_and_to_another_agent() {
    let rig = Rig::new();
    rig.send(job(2));
    let (mut first, mut second) = (rig.agent("first"), rig.agent("second"));
    first.run_one(|_| Verdict::Error);
    assert_eq!(first.claim(2), ["1"]);
    second.call(|call| call.condition = Condition::Leaving);
    assert_eq!(first.claim(1), ["0"]);
}

#[test]
fn leases_outlive_the_server() {
    let rig = Rig::new();
    let id = rig.send(job(1));
    let mut agent = rig.agent("a");
    agent.claim(1);
    agent.farm = rig.reopen();
    let much_later = gyre_api::now() + 3_600_000;
    agent.farm.renew_leases(much_later).unwrap();
    agent.farm.enforce_deadlines(much_later).unwrap();
    agent.finish(Verdict::Passed);
    assert_eq!((rig.status(id).verdict, rig.items(id)[0].attempts), (Some(Verdict::Passed), 1));
}

#[test]
fn cancelling_ends_waiting_items_at_once_and_stops_running_ones() {
    let rig = Rig::new();
    let id = rig.send(job(4));
    let (mut alive, mut dead) = (rig.agent("alive"), rig.agent("dead"));
    alive.claim(1);
    dead.claim(1);
    assert_eq!(rig.farm.cancel(id).unwrap().counts.cancelled, 2);
    assert_eq!(alive.call(|_| {}).stop.len(), 1);
    alive.finish(Verdict::Cancelled);
    rig.let_leases_expire();
    assert_eq!((rig.status(id).verdict, rig.status(id).counts.cancelled), (Some(Verdict::Cancelled), 4));
}

#[test]
fn an_agent_cannot_cancel_an_item_or_pass_it_without_its_log() {
    let rig = Rig::new();
    let id = rig.send(job(2));
    let mut agent = rig.agent("a");
    agent.claim(2);
    agent.finish(Verdict::Cancelled);
    let mut passed = record(Verdict::Passed);
    passed.executions[0].log = Attached::Blob { digest: gyre_blobs::digest_of(b"never uploaded"), size: 14 };
    agent.finish_with(passed);
    assert_eq!(rig.status(id).counts.waiting, 2);
}

#[test]
fn held_calls_are_woken_by_work_and_by_the_verdict() {
    let rig = Rig::new();
    let mut agent = rig.agent("a");
    let idle = Exchange { free_slots: 1, wait_seconds: 60.0, ..agent.heartbeat() };
    let mut context = std::task::Context::from_waker(std::task::Waker::noop());
    let mut is_woken = |wake: &mut gyre_farm::Wake| std::pin::Pin::new(wake).poll(&mut context).is_ready();

    let mut work = rig.farm.poll_exchange(&idle, "").unwrap().wake.unwrap();
    assert!(!is_woken(&mut work));
    let id = rig.send(job(1));
    assert!(is_woken(&mut work));
    let mut verdict =
        rig.farm.poll_job(id, JobWait { after: None, wait_seconds: 60.0 }).unwrap().wake.unwrap();
    agent.claim(1);
    assert!(!is_woken(&mut verdict));
    agent.finish(Verdict::Passed);
    assert!(is_woken(&mut verdict));
}

#[test]
fn a_watched_log_is_live_and_continues_in_the_stored_one() {
    let rig = Rig::new();
    let id = rig.send(job(1));
    let mut agent = rig.agent("a");
    agent.claim(1);
    let lease = agent.held[0].lease;
    assert_eq!(agent.call(|_| {}).follow, [0; 0]);
    rig.farm.log(id, 0, LogQuery::default()).unwrap();
    assert_eq!(agent.call(|_| {}).follow, [lease]);
    agent.call(|call| {
        call.logs.push(LiveLog { lease, execution: 1, offset: 0, bytes: Bytes(b"pass".into()) })
    });
    let live = rig.farm.log(id, 0, LogQuery::default()).unwrap();
    agent.finish(Verdict::Passed);
    let rest = rig.farm.log(id, 0, LogQuery::at(live.next.unwrap(), 0.0)).unwrap();
    assert_eq!((&live.bytes.0[..], &rest.bytes.0[..], rest.next), (&b"pass"[..], &b"ed"[..], None));
}
