//! Whatever happens in whatever order, counts add up, verdicts stay, and every job ends.

use std::collections::HashMap;

use gyre_api::FarmApi;
use gyre_api::agent::Condition;
use gyre_core::verdict::Verdict;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::{Rig, job};

#[derive(Clone, Debug)]
enum Event {
    Send(usize),
    Cancel(usize),
    Claim(usize, u32),
    LoseAnswer(usize),
    Finish(usize, Verdict),
    Release(usize),
    Restart(usize),
    Leave(usize),
    Expire,
}

fn event() -> impl Strategy<Value = Event> {
    let agent = || 0..3usize;
    let verdict = prop::sample::select(
        &[Verdict::Passed, Verdict::Failed, Verdict::Failed, Verdict::Error, Verdict::Cancelled][..],
    );
    prop_oneof![
        3 => (1..9usize).prop_map(Event::Send),
        1 => (0..9usize).prop_map(Event::Cancel),
        8 => (agent(), 1..5u32).prop_map(|(agent, slots)| Event::Claim(agent, slots)),
        1 => agent().prop_map(Event::LoseAnswer),
        20 => (agent(), verdict).prop_map(|(agent, verdict)| Event::Finish(agent, verdict)),
        1 => agent().prop_map(Event::Release),
        1 => agent().prop_map(Event::Restart),
        1 => agent().prop_map(Event::Leave),
        1 => Just(Event::Expire),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_item_is_lost_or_judged_twice(events in prop::collection::vec(event(), 40..120)) {
        let rig = Rig::new();
        let mut agents = ["a", "b", "c"].map(|name| rig.agent(name));
        let (mut jobs, mut finished) = (vec![rig.send(job(8))], HashMap::new());
        for event in events {
            match event {
                Event::Send(items) => jobs.push(rig.send(job(items))),
                Event::Cancel(index) => drop(rig.farm.cancel(jobs[index % jobs.len()]).unwrap()),
                Event::Claim(agent, slots) => drop(agents[agent].claim(slots)),
                Event::LoseAnswer(agent) => {
                    let held = agents[agent].held.len();
                    agents[agent].claim(2);
                    agents[agent].held.truncate(held);
                }
                Event::Finish(agent, _) | Event::Release(agent) if agents[agent].held.is_empty() => {}
                Event::Finish(agent, verdict) => drop(agents[agent].finish(verdict)),
                Event::Release(agent) => {
                    let lease = agents[agent].held.remove(0).lease;
                    agents[agent].call(|call| call.released.push(lease));
                }
                Event::Restart(agent) => agents[agent].restart(),
                Event::Leave(agent) => drop(agents[agent].call(|call| call.condition = Condition::Leaving)),
                Event::Expire => rig.let_leases_expire(),
            }
            for &job in &jobs {
                if rig.status(job).verdict.is_some() || finished.contains_key(&job) {
                    let items = rig.items(job);
                    prop_assert_eq!(&*finished.entry(job).or_insert_with(|| items.clone()), &items);
                }
            }
        }
        rig.let_leases_expire();
        let mut last = rig.agent("last");
        while last.run_one(|_| Verdict::Passed) {}
        rig.farm.enforce_deadlines(gyre_api::now()).unwrap();
        for job in jobs {
            prop_assert!(rig.status(job).verdict.is_some());
            for item in rig.items(job) {
                prop_assert_eq!(rig.farm.item(job, item.index).unwrap().attempts.len() as u32, item.attempts);
            }
        }
    }
}
