use gyre_core::attempt::{Ended, Next, Tally};
use gyre_core::job::Policy;
use gyre_core::verdict::{Judgement, Verdict};
use proptest::prelude::*;

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn attempts_are_bounded(
        verdicts in prop::collection::vec(prop::sample::select(&Verdict::ALL[..]), 8),
        max_attempts in 1..4u32,
        retries_on_failure in 0..3u32,
    ) {
        let policy = Policy { max_attempts, retries_on_failure, ..Policy::default() };
        let mut tally = Tally::default();
        for verdict in verdicts {
            let judgement = Judgement::without_result(verdict, "");
            let next = tally.after(Ended { agent: 1, executions: 1, judgement: &judgement, wants_remote_rerun: false }, &policy);
            prop_assert!(tally.attempts <= max_attempts + retries_on_failure);
            if next == Next::Settle {
                break;
            }
            prop_assert!(!matches!(verdict, Verdict::Passed | Verdict::Cancelled));
        }
    }

    #[test]
    fn some_agent_may_take_an_item_and_a_fresh_one_if_there_is_one(
        agents in prop::collection::vec(0..4i64, 0..4),
        peers in prop::collection::btree_set(0..4i64, 1..4),
    ) {
        let (tally, peers) = (Tally { agents, ..Tally::default() }, Vec::from_iter(peers));
        let admitted: Vec<_> = peers.iter().filter(|&&peer| tally.admits(peer, &peers)).collect();
        let fresh: Vec<_> = peers.iter().filter(|peer| !tally.agents.contains(peer)).collect();
        prop_assert!(!admitted.is_empty());
        prop_assert!(fresh.is_empty() || admitted == fresh);
    }
}
