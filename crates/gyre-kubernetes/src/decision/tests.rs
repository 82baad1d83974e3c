use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::Stage::*;
use super::*;

fn demands() -> impl Strategy<Value = Demand> {
    let waiting = prop_oneof![Just(0), 0..200u64, Just(u64::MAX)];
    (waiting, 0..20u64, 1..5u32, 0..60u32).prop_map(|(waiting, free_slots, slots_per_pod, max_pods)| Demand {
        waiting,
        free_slots,
        slots_per_pod,
        max_pods,
    })
}

fn places() -> impl Strategy<Value = Vec<Place>> {
    let stage = prop::sample::select(&[Starting, Blocked, Working, Working, Leaving, Finished, Failed][..]);
    let place = (stage, prop_oneof![0..60u64, 0..2000u64], prop::bool::weighted(0.1));
    prop::collection::btree_map(0..60u32, place, 0..30).prop_map(|places| {
        let place = |(number, (stage, age, outdated))| Place {
            number,
            stage,
            age: Duration::from_secs(age),
            outdated,
        };
        places.into_iter().map(place).collect()
    })
}

fn add(places: &mut Vec<Place>, numbers: &[u32], stage: Stage) {
    places.extend(numbers.iter().map(|&number| Place {
        number,
        stage,
        age: Duration::ZERO,
        outdated: false,
    }));
}

/// Ten seconds in which the decision is carried out, and new pods reach `stage`. Returns how many were made.
fn round(demand: Demand, places: &mut Vec<Place>, stage: Stage) -> usize {
    let decision = decide(demand, places);
    places.retain(|place| !decision.delete.contains(&place.number));
    add(places, &decision.create, stage);
    places.iter_mut().for_each(|place| place.age += Duration::from_secs(10));
    decision.create.len()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn a_pod_that_may_be_running_items_is_never_deleted(demand in demands(), places in places()) {
        let decision = decide(demand, &places);
        for place in places.iter().filter(|place| matches!(place.stage, Working | Leaving)) {
            prop_assert!(!decision.delete.contains(&place.number));
            let is_unwanted = place.outdated || place.number >= demand.max_pods;
            prop_assert_eq!(decision.retire.contains(&place.number), place.stage == Working && is_unwanted);
        }
    }

    #[test]
    fn new_pods_have_free_numbers_within_the_maximum_and_work_to_do(demand in demands(), places in places()) {
        let create = decide(demand, &places).create;
        for number in &create {
            prop_assert!(*number < demand.max_pods && places.iter().all(|place| place.number != *number));
        }
        if let Some(others) = create.len().checked_sub(1) {
            prop_assert!(places.len() + create.len() <= demand.max_pods as usize);
            prop_assert!(demand.free_slots + others as u64 * u64::from(demand.slots_per_pod) < demand.waiting);
        }
    }

    #[test]
    fn a_second_controller_only_completes_what_the_first_began(
        demand in demands(), mut places in places(), done: prop::sample::Index,
    ) {
        let first = decide(demand, &places).create;
        let (made, left) = first.split_at(done.index(first.len() + 1));
        add(&mut places, made, Starting);
        prop_assert_eq!(decide(demand, &places).create, left);
    }

    #[test]
    fn a_queue_grows_from_zero_to_its_depth_or_the_maximum(demand in demands()) {
        let mut places = Vec::new();
        for _ in 0..4 {
            let taken = places.len() as u64 * u64::from(demand.slots_per_pod);
            let left = Demand { waiting: demand.waiting.saturating_sub(taken), free_slots: 0, ..demand };
            round(left, &mut places, Working);
        }
        let wanted = demand.waiting.div_ceil(demand.slots_per_pod.into()).min(demand.max_pods.into());
        prop_assert_eq!(places.len() as u64, wanted);
    }

    #[test]
    fn pods_that_cannot_start_stay_few_and_are_tried_again_slowly(demand in demands(), fails: bool) {
        let (stage, pause) = if fails { (Failed, KEEP_FAILED) } else { (Blocked, START_TIMEOUT) };
        let (mut places, mut made) = (Vec::new(), 0);
        for _ in 0..200 {
            made += round(demand, &mut places, stage);
            prop_assert!(places.len() <= FIRST_WAVE);
        }
        prop_assert!(made <= FIRST_WAVE * (1 + 2000 / pause.as_secs() as usize));
        prop_assert_eq!(made >= 2, demand.waiting > demand.free_slots && demand.max_pods > 0);
    }

    #[test]
    fn with_nothing_waiting_only_pods_with_agents_remain(demand in demands(), mut places in places()) {
        for _ in 0..100 {
            prop_assert_eq!(round(Demand { waiting: 0, ..demand }, &mut places, Starting), 0);
        }
        prop_assert!(places.iter().all(|place| matches!(place.stage, Working | Leaving)));
    }
}
