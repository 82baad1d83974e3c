use gyre_api::FarmApi;
use gyre_api::fleet::{AgentAction, AgentState};
use gyre_core::verdict::Verdict;

use crate::support::{Rig, job};

fn states(rig: &Rig) -> Vec<AgentState> {
    rig.farm.agents().unwrap().into_iter().map(|agent| agent.state).collect()
}

#[test]
fn a_machine_that_fails_everything_is_benched_and_its_victims_are_rerun() {
    let rig = Rig::new();
    let id = rig.send(job(20));
    let (mut bad, mut good) = (rig.agent("bad"), rig.agent("good"));
    // It is so quick that it goes through the whole job first.
    while bad.run_one(|_| Verdict::Failed) {}
    while good.run_one(|_| Verdict::Passed) {}
    assert_eq!(rig.status(id).verdict, Some(Verdict::Passed));
    assert_eq!(states(&rig), [AgentState::Benched, AgentState::Ready]);

    rig.send(job(1));
    bad.restart();
    assert_eq!(bad.claim(1), [""; 0]);
    rig.farm.manage_agent("bad", AgentAction::Enable).unwrap();
    assert_eq!(bad.claim(1), ["0"]);
}

#[test]
fn a_bad_job_benches_nobody() {
    let rig = Rig::new();
    let id = rig.send(job(100));
    let mut agents = ["a", "b", "c"].map(|name| rig.agent(name));
    while agents.iter_mut().filter_map(|agent| agent.run_one(|_| Verdict::Failed).then_some(())).count() > 0 {
    }
    assert_eq!((rig.status(id).counts.failed, states(&rig)), (100, vec![AgentState::Ready; 3]));
    assert!(rig.items(id).iter().filter(|item| item.attempts > 1).count() < 10);
}

#[test]
fn a_pass_elsewhere_does_not_excuse_a_failure_on_a_sound_machine() {
    let rig = Rig::new();
    let id = rig.send(job(4));
    let (mut first, mut second) = (rig.agent("first"), rig.agent("second"));
    while first.run_one(|_| Verdict::Failed) {}
    assert!(second.run_one(|_| Verdict::Passed));
    assert_eq!((rig.status(id).counts.failed, states(&rig)), (4, vec![AgentState::Ready; 2]));
    assert_eq!(rig.farm.item(id, 3).unwrap().deciding_attempt, Some(1));
}

#[test]
fn finished_jobs_keep_their_verdicts_when_their_agent_is_benched() {
    let rig = Rig::new();
    let (mut bad, mut good) = (rig.agent("bad"), rig.agent("good"));
    let mut verdicts = Vec::new();
    for _ in 0..7 {
        let id = rig.send(job(1));
        bad.run_one(|_| Verdict::Failed);
        good.run_one(|_| Verdict::Passed);
        verdicts.push((id, rig.status(id).verdict));
    }
    assert_eq!(states(&rig)[0], AgentState::Benched);
    assert_eq!((verdicts[0].1, verdicts[6].1), (Some(Verdict::Failed), Some(Verdict::Passed)));
    assert!(verdicts.into_iter().all(|(id, verdict)| rig.status(id).verdict == verdict));
}
