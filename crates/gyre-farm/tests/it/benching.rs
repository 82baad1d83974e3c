use std::collections::HashSet;

use gyre_api::FarmApi;
use gyre_api::fleet::{AgentAction, AgentState};
use gyre_core::verdict::Verdict;

use crate::support::{Agent, Rig, job};

fn states(rig: &Rig) -> Vec<AgentState> {
    rig.farm.agents().unwrap().into_iter().map(|agent| agent.state).collect()
}

/// Gives agents turns until none gets an item. The bad ones are so quick that they take all that they can.
fn run_all(agents: &mut [Agent], mut verdict: impl FnMut(&str, &str) -> Verdict) {
    let mut is_busy = true;
    while std::mem::take(&mut is_busy) {
        for agent in &mut *agents {
            let name = agent.info.name.clone();
            while agent.run_one(|item| verdict(&name, item)) {
                is_busy = true;
                if !name.starts_with("bad") {
                    break;
                }
            }
        }
    }
}

fn by_machine(agent: &str, _item: &str) -> Verdict {
    if agent.starts_with("bad") { Verdict::Failed } else { Verdict::Passed }
}

#[test]
fn a_machine_that_fails_everything_is_benched_and_its_victims_are_rerun() {
    let rig = Rig::new();
    let id = rig.send(job(5));
    let mut agents = ["bad", "good"].map(|name| rig.agent(name));
    run_all(&mut agents, by_machine);
    assert_eq!(rig.status(id).verdict, Some(Verdict::Passed));
    assert_eq!(states(&rig), [AgentState::Benched, AgentState::Ready]);

    let [bad, _] = &mut agents;
    rig.send(job(1));
    bad.restart();
    assert_eq!(bad.claim(1), [""; 0]);
    rig.farm.manage_agent("bad", AgentAction::Enable).unwrap();
    assert_eq!(bad.claim(1), ["0"]);
}

#[test]
fn neither_other_broken_machines_nor_real_failures_shield_one() {
    let rig = Rig::new();
    let id = rig.send(job(60));
    let mut agents = ["bad 1", "bad 2", "good 1", "good 2", "good 3"].map(|name| rig.agent(name));
    for _ in 0..10 {
        agents[..2].iter_mut().for_each(|agent| assert!(agent.run_one(|_| Verdict::Failed)));
    }
    let is_broken = |item: &str| item.parse::<u32>().unwrap().is_multiple_of(3);
    run_all(
        &mut agents,
        |agent, item| if is_broken(item) { Verdict::Failed } else { by_machine(agent, item) },
    );
    rig.farm.enforce_deadlines(gyre_api::now()).unwrap();
    assert_eq!(states(&rig)[..3], [AgentState::Benched, AgentState::Benched, AgentState::Ready]);
    assert_eq!((rig.status(id).counts.failed, rig.status(id).counts.passed), (20, 40));
}

#[test]
fn a_bad_job_benches_nobody() {
    let rig = Rig::new();
    let id = rig.send(job(100));
    run_all(&mut ["a", "b", "c"].map(|name| rig.agent(name)), |_, _| Verdict::Failed);
    assert_eq!((rig.status(id).counts.failed, states(&rig)), (100, vec![AgentState::Ready; 3]));
    assert!(rig.items(id).iter().all(|item| item.attempts == 1));
}

#[test]
fn items_that_fail_only_once_bench_nobody_and_stay_failed() {
    let rig = Rig::new();
    let id = rig.send(job(10));
    let mut tried = HashSet::new();
    let mut agents = ["bad luck", "idle"].map(|name| rig.agent(name));
    run_all(
        &mut agents,
        |_, item| if tried.insert(item.to_owned()) { Verdict::Failed } else { Verdict::Passed },
    );
    assert_eq!((rig.status(id).counts.failed, states(&rig)), (10, vec![AgentState::Ready; 2]));
    assert_eq!(rig.farm.item(id, 9).unwrap().deciding_attempt, Some(1));
}

#[test]
fn a_failure_stands_if_no_peer_has_time_for_its_trial() {
    let rig = Rig::new();
    let mut job = job(3);
    job.setup.policy.wait_timeout_seconds = 3.0;
    let id = rig.send(job);
    let (mut suspect, _busy) = (rig.agent("suspect"), rig.agent("busy"));
    while suspect.run_one(|_| Verdict::Failed) {}
    assert!(rig.farm.waiting(id).unwrap().unwrap().reason.contains("kept for"));
    rig.farm.enforce_deadlines(gyre_api::now() + 4000).unwrap();
    assert_eq!((rig.status(id).verdict, rig.status(id).counts.failed), (Some(Verdict::Failed), 3));
}

#[test]
fn finished_jobs_keep_their_verdicts_when_their_agent_is_benched() {
    let rig = Rig::new();
    let mut agents = ["bad", "good"].map(|name| rig.agent(name));
    let mut verdicts = Vec::new();
    for _ in 0..5 {
        let id = rig.send(job(1));
        run_all(&mut agents, by_machine);
        verdicts.push((id, rig.status(id).verdict));
    }
    assert_eq!(states(&rig)[0], AgentState::Benched);
    assert_eq!((verdicts[0].1, verdicts[4].1), (Some(Verdict::Failed), Some(Verdict::Passed)));
    assert!(verdicts.into_iter().all(|(id, verdict)| rig.status(id).verdict == verdict));
}
