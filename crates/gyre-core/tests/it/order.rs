use gyre_core::order::{Load, Rank, forecast, revise_estimate, share};
use proptest::prelude::*;

fn load(source: &str, waiting: u64, running: u64) -> Load<'_> {
    Load { priority: 0, source, waiting, running, served_at: running as i64 }
}

#[test]
fn a_small_job_does_not_wait_behind_a_large_one() {
    let jobs = [load("main", 7000, 100), load("pr", 10, 0)];
    assert_eq!(share(&jobs, 11), [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0]);
    let (small, large) = (forecast(&jobs, &[60.0; 2], 1, 100), forecast(&jobs, &[60.0; 2], 0, 100));
    assert!(small.1 < 20.0 && (4000.0..4400.0).contains(&large.1), "{small:?} {large:?}");
}

#[test]
fn many_jobs_do_not_enlarge_a_sources_share() {
    assert_eq!(share(&[load("a", 9, 0), load("a", 5, 0), load("b", 9, 0)], 4), [1, 2, 1, 2]);
}

#[test]
fn sources_take_turns_at_a_single_slot() {
    let served =
        |a, b| [Load { served_at: a, ..load("a", 5, 0) }, Load { served_at: b, ..load("b", 500, 0) }];
    assert_eq!((share(&served(1, 2), 1), share(&served(3, 2), 1)), (vec![0], vec![1]));
}

#[test]
fn unknown_then_long_then_short_then_retried() {
    let ranks = [None, Some(600.0), Some(1.0), Some(0.0)].map(Rank::longest_first);
    assert!(ranks.is_sorted_by(|a, b| a < b) && ranks[3] < Rank::back(0) && Rank::URGENT < ranks[0]);
}

#[test]
fn an_early_failure_does_not_shorten_an_estimate() {
    assert_eq!(revise_estimate(Some(100.0), 1.0, false), None);
    assert_eq!(revise_estimate(Some(100.0), 20.0, true), Some(40.0));
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn no_slot_idles_and_no_priority_is_passed_over(
        jobs in prop::collection::vec((0..3i32, "[abc]", 0..6u64, 0..6u64), 0..6),
        slots in 0..20usize,
    ) {
        let loads: Vec<_> =
            jobs.iter().map(|(priority, source, waiting, running)| Load { priority: *priority, ..load(source, *waiting, *running) }).collect();
        let turns = share(&loads, slots);
        prop_assert_eq!(turns.len() as u64, loads.iter().map(|job| job.waiting).sum::<u64>().min(slots as u64));
        let mut left: Vec<_> = loads.iter().map(|job| job.waiting).collect();
        for turn in turns {
            prop_assert!(left[turn] > 0);
            prop_assert!(loads.iter().zip(&left).all(|(job, &left)| left == 0 || job.priority <= loads[turn].priority));
            left[turn] -= 1;
        }
    }
}
