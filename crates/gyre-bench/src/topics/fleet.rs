//! A simulated day of 3,000 machines, under the farm's own ordering and under first in, first out.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use anyhow::Result;
use fastrand::Rng;
use gyre_core::order::{self, Load, Rank};

use crate::rig::Rig;
use crate::table::{Goal, Row, thousands};

const MACHINES: usize = 3000;
const DAY_SECONDS: f64 = 24.0 * 3600.0;
/// The share of the fleet's time that the builds ask for.
const LOAD: f64 = 0.85;
const SMALL_ITEMS: usize = 50;
const BRANCHES: usize = 4;

struct Build {
    /// Times are in milliseconds.
    sent_at: i64,
    source: String,
    durations: Vec<i64>,
}

#[derive(Clone, Copy, PartialEq)]
enum Order {
    Gyre,
    FirstInFirstOut,
}

/// From sending a build until its last item starts, and until its verdict.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Delays {
    wait: i64,
    verdict: i64,
}

pub fn run(rig: &Rig) -> Result<Vec<Row>> {
    let builds = builds(rig.bench.scale * DAY_SECONDS);
    let [gyre, plain] = [Order::Gyre, Order::FirstInFirstOut].map(|order| {
        let delays = builds.iter().zip(simulate(&builds, MACHINES, order));
        let (small, large): (Vec<_>, Vec<_>) =
            delays.partition(|(build, _)| build.durations.len() <= SMALL_ITEMS);
        let mut waits: Vec<i64> = small.iter().map(|(_, delays)| delays.wait).collect();
        waits.sort_unstable();
        let verdicts: Vec<i64> = large.iter().map(|(_, delays)| delays.verdict).collect();
        let slow = waits.get(waits.len() * 95 / 100).map_or(f64::NAN, |&wait| wait as f64);
        [mean(&waits), slow, mean(&verdicts)].map(|milliseconds| milliseconds / 1e3)
    });
    let figures = [
        ("mean wait of small jobs", Goal::OneIn(10)),
        ("95th percentile of that wait", Goal::OneIn(10)),
        ("mean time to the verdict of other jobs", Goal::None),
    ];
    let row = |(index, (figure, goal)): (usize, _)| {
        let work = format!(
            "{} simulated machines, {} builds: {figure}",
            thousands(MACHINES),
            thousands(builds.len())
        );
        Row::timed(work, gyre[index], "first in, first out", plain[index], goal)
    };
    Ok(figures.into_iter().enumerate().map(row).collect())
}

fn mean(values: &[i64]) -> f64 {
    values.iter().sum::<i64>() as f64 / values.len() as f64
}

/// Small and large pull requests, and full runs of a few branches, sent at random moments, oldest first.
fn builds(seconds: f64) -> Vec<Build> {
    let mut rng = Rng::with_seed(4);
    let mut builds = Vec::new();
    let mut budget = (LOAD * MACHINES as f64 * seconds * 1e3) as i64;
    while budget > 0 {
        let pull_request = format!("pr/{}", builds.len());
        let (source, items) = match rng.u32(..100) {
            ..65 => (pull_request, rng.usize(5..=SMALL_ITEMS)),
            65..92 => (pull_request, rng.usize(200..1500)),
            _ => (format!("branch/{}", rng.usize(..BRANCHES)), 7000),
        };
        // From 10 s to half an hour, evenly on a logarithmic scale.
        let durations: Vec<i64> = (0..items).map(|_| (10e3 * 180f64.powf(rng.f64())) as i64).collect();
        budget -= durations.iter().sum::<i64>();
        builds.push(Build { sent_at: (rng.f64() * seconds * 1e3) as i64, source, durations });
    }
    builds.sort_by_key(|build| build.sent_at);
    builds
}

fn simulate(builds: &[Build], machines: usize, order: Order) -> Vec<Delays> {
    let mut delays = vec![Delays::default(); builds.len()];
    // For each unfinished build: its index and its items in order, and its load.
    let mut active: Vec<(usize, std::vec::IntoIter<i64>)> = Vec::new();
    let mut loads: Vec<Load> = Vec::new();
    let mut endings: BinaryHeap<Reverse<(i64, usize)>> = BinaryHeap::new();
    let mut unsent = builds.iter().enumerate().peekable();
    loop {
        let ends_at = endings.peek().map_or(i64::MAX, |Reverse((at, _))| *at);
        let now = if let Some((index, build)) = unsent.next_if(|(_, build)| build.sent_at < ends_at) {
            let mut durations = build.durations.clone();
            if order == Order::Gyre {
                durations.sort_by_key(|&duration| Rank::longest_first(Some(duration as f64 / 1e3)));
            }
            let waiting = durations.len() as u64;
            loads.push(Load { priority: 0, source: &build.source, waiting, running: 0, served_at: 0 });
            active.push((index, durations.into_iter()));
            build.sent_at
        } else if let Some(Reverse((now, index))) = endings.pop() {
            let place = active.partition_point(|(other, _)| *other < index);
            loads[place].running -= 1;
            if loads[place].running + loads[place].waiting == 0 {
                delays[index].verdict = now - builds[index].sent_at;
                active.remove(place);
                loads.remove(place);
            }
            now
        } else {
            return delays;
        };

        let free = machines - endings.len();
        let turns = match order {
            Order::Gyre => order::share(&loads, free),
            Order::FirstInFirstOut => oldest_first(&loads, free),
        };
        for place in turns {
            let ((index, durations), load) = (&mut active[place], &mut loads[place]);
            let duration = durations.next().expect("only a build with waiting items gets a turn");
            (load.waiting, load.running, load.served_at) = (load.waiting - 1, load.running + 1, now);
            delays[*index].wait = now - builds[*index].sent_at;
            endings.push(Reverse((now + duration, *index)));
        }
    }
}

fn oldest_first(loads: &[Load], free: usize) -> Vec<usize> {
    let turns =
        loads.iter().enumerate().flat_map(|(place, load)| std::iter::repeat_n(place, load.waiting as usize));
    turns.take(free).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_build_passes_a_large_one_only_under_fair_shares() {
        let build = |sent_at, source: &str, items| Build {
            sent_at,
            source: source.into(),
            durations: vec![100; items],
        };
        let builds = [build(0, "large", 6), build(10, "small", 1)];
        let delays = |wait, verdict| Delays { wait, verdict };
        assert_eq!(simulate(&builds, 2, Order::FirstInFirstOut), [delays(200, 300), delays(290, 390)]);
        assert_eq!(simulate(&builds, 2, Order::Gyre), [delays(300, 400), delays(90, 190)]);
    }
}
