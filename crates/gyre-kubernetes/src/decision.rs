//! Which pods of one template to create, delete and retire. Nothing here blocks or reads a clock.

use std::collections::HashSet;
use std::time::Duration;

/// This many pods may be on their way at once, or as many as are at work if that is more. So a template that works
/// doubles its pods with each wave, and one that does not never has more than this.
const FIRST_WAVE: usize = 8;
/// A pod that has failed keeps its place for this long, which spaces out the tries and leaves its log to be read.
const KEEP_FAILED: Duration = Duration::from_secs(30);
/// Enough for a cluster to add a node and pull a large image.
const START_TIMEOUT: Duration = Duration::from_secs(15 * 60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// Its agent has yet to join.
    Starting,
    /// The same, and Kubernetes has said what is in the way.
    Blocked,
    /// Its agent has joined, and may be running items.
    Working,
    /// It is being deleted, or its agent takes no more work.
    Leaving,
    Finished,
    Failed,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Place {
    /// The end of the pod's name.
    pub number: u32,
    pub stage: Stage,
    /// Since it ended or, before that, since it was made.
    pub age: Duration,
    /// The template has changed since.
    pub outdated: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Demand {
    pub waiting: u64,
    /// Of all the queue's agents, in pods or not.
    pub free_slots: u64,
    pub slots_per_pod: u32,
    pub max_pods: u32,
}

/// Pods, by number.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Decision {
    pub create: Vec<u32>,
    pub delete: Vec<u32>,
    /// Their agents get no more work, and so leave once they have finished.
    pub retire: Vec<u32>,
}

/// New pods take the lowest free numbers, so controllers that see the same state ask for the same pods.
pub(crate) fn decide(demand: Demand, places: &[Place]) -> Decision {
    let is_unwanted = |place: &Place| place.outdated || place.number >= demand.max_pods;
    let is_spent = |place: &Place| match place.stage {
        Stage::Finished => true,
        Stage::Failed => place.outdated || place.age >= KEEP_FAILED,
        Stage::Blocked if demand.waiting == 0 => true,
        Stage::Starting | Stage::Blocked => is_unwanted(place) || place.age >= START_TIMEOUT,
        Stage::Working | Stage::Leaving => false,
    };
    let numbers = |chosen: &dyn Fn(&Place) -> bool| {
        places.iter().filter(|place| chosen(place)).map(|place| place.number).collect()
    };
    let count = |stages: &[Stage]| places.iter().filter(|place| stages.contains(&place.stage)).count();

    let coming = count(&[Stage::Starting, Stage::Blocked]);
    let unserved = demand.waiting.saturating_sub(demand.free_slots);
    let needed = unserved.div_ceil(demand.slots_per_pod.into()).saturating_sub(coming as u64);
    let wave = FIRST_WAVE.max(count(&[Stage::Working])).saturating_sub(coming + count(&[Stage::Failed]));
    let room = (demand.max_pods as usize).saturating_sub(places.len());
    let taken: HashSet<u32> = places.iter().map(|place| place.number).collect();
    let free = (0..demand.max_pods).filter(|number| !taken.contains(number));
    Decision {
        create: free.take(needed.min(wave.min(room) as u64) as usize).collect(),
        delete: numbers(&is_spent),
        retire: numbers(&|place| place.stage == Stage::Working && is_unwanted(place)),
    }
}

#[cfg(test)]
mod tests;
