//! The agent's side of the protocol against the real farm, over a network that loses and reorders.

use gyre_api::attempt::AttemptRecord;
use gyre_api::job::ItemFilter;
use gyre_api::{FarmApi, send};
use gyre_core::job::{Labels, Setup, Shell, WorkItem};
use gyre_core::queue::Queue;
use gyre_core::verdict::Verdict;
use gyre_farm::Farm;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const ITEMS: u32 = 20;
const SLOTS: u32 = 2;

#[derive(Clone, Copy, Debug)]
enum Event {
    Pass(u64),
    Start,
    Finish,
    /// The agent gives up on a call that is still on its way.
    TimeOut,
    Deliver(usize),
    Answer(usize),
    LoseAnswer(usize),
    Pause(bool),
}

fn event() -> impl Strategy<Value = Event> {
    prop_oneof![
        3 => prop::sample::select(&[1, 30, 300][..]).prop_map(Event::Pass),
        5 => Just(Event::Start),
        4 => Just(Event::Finish),
        1 => Just(Event::TimeOut),
        6 => (0..3usize).prop_map(Event::Deliver),
        6 => (0..3usize).prop_map(Event::Answer),
        1 => (0..3usize).prop_map(Event::LoseAnswer),
        1 => prop::bool::weighted(0.3).prop_map(Event::Pause),
    ]
}

struct World {
    farm: Farm,
    dispatch: Dispatch,
    now: Instant,
    calls: Vec<Exchange>,
    answers: Vec<(u32, Orders)>,
    tasks: Vec<Task>,
    started: Vec<u32>,
}

fn take<T>(list: &mut Vec<T>, index: usize) -> Option<T> {
    (!list.is_empty()).then(|| list.remove(index % list.len()))
}

impl World {
    fn apply(&mut self, event: Event) {
        let Self { farm, dispatch, now, calls, answers, tasks, started } = self;
        match event {
            Event::Pass(millis) => *now += Duration::from_millis(millis),
            Event::Start if tasks.len() < SLOTS as usize => {
                tasks.extend(dispatch.start_task().inspect(|task| started.push(task.assignment.index)));
            }
            Event::Start => {}
            Event::Finish => {
                if let Some(task) = tasks.pop() {
                    assert!(!task.control.is_stopped());
                    let (lease, record) =
                        (task.assignment.lease, AttemptRecord::without_result(Verdict::Passed, ""));
                    let report = Report { lease, record, wants_remote_rerun: false, metrics: Vec::new() };
                    dispatch.finish_task(report, Duration::ZERO, *now);
                }
            }
            Event::TimeOut => _ = dispatch.failed(dispatch.sequence, *now),
            Event::Deliver(index) => answers.extend(
                take(calls, index).map(|call| (call.sequence, farm.poll_exchange(&call, "").unwrap().answer)),
            ),
            Event::Answer(index) => {
                drop(take(answers, index).map(|(call, orders)| dispatch.answered(call, orders, *now)))
            }
            Event::LoseAnswer(index) => {
                _ = take(answers, index).map(|(call, _)| dispatch.failed(call, *now));
            }
            Event::Pause(paused) => dispatch.pause(paused.then(|| "short of disk".to_owned()), *now),
        }
        if let Step::Call(call) = dispatch.step(*now) {
            calls.push(*call);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_item_runs_once_whatever_the_network_does(events in prop::collection::vec(event(), 0..300)) {
        let dir = tempfile::tempdir().unwrap();
        let options = gyre_farm::Options { local: true, ..gyre_farm::Options::new(dir.path().join("farm.db")) };
        let farm = Farm::open(options, gyre_blobs::Store::open(dir.path().join("store")).unwrap()).unwrap();
        let items = (0..ITEMS).map(|number| WorkItem::new(number.to_string(), "true")).collect();
        let job = gyre_core::job::Job { queue: Queue::local(), labels: Labels::default(), setup: Setup::new(Shell::Posix), items };
        let job = send::submit(&farm, Uuid::new_v4(), job).unwrap().id;
        let [name, queue, os, arch, version] = ["a"; 5].map(String::from);
        let info = AgentInfo { name, session: Uuid::new_v4(), queue, slots: SLOTS, os, arch, containers: None, version };
        let now = Instant::now();
        let dispatch = Dispatch::new(info, now);
        let mut world = World { farm, dispatch, now, calls: vec![], answers: vec![], tasks: vec![], started: vec![] };

        let calm = [Event::Pause(false), Event::Pass(100), Event::Deliver(0), Event::Answer(0), Event::Start, Event::Finish];
        for event in events.into_iter().chain(calm.into_iter().cycle().take(calm.len() * 80)) {
            world.apply(event);
        }
        world.started.sort_unstable();
        prop_assert_eq!(world.started, Vec::from_iter(0..ITEMS));
        for item in world.farm.items(job, &ItemFilter::default()).unwrap() {
            prop_assert_eq!((item.verdict, item.attempts), (Some(Verdict::Passed), 1));
        }
    }
}
