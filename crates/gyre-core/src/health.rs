//! Telling a broken machine from a broken job.
//!
//! A run of failures only makes an agent a suspect, and puts its next failed items on trial. A peer runs such
//! an item, and if it passes there, the suspect runs it once more. Only if it fails again is the machine to blame:
//! an item that is simply broken fails on the peer, and one that is flaky, or fails only once, soon passes.

/// Failures in a row after which an agent's next one is put on trial.
const SUSPECT_AFTER: u32 = 2;
/// The same for a failure that is retried anyway, so that no verdict is at stake.
const WASTEFUL_AFTER: u32 = 10;
/// Trials that must go against an agent, with no pass between them, to bench it.
const BENCH_AFTER: u32 = 3;
/// A job gets no more trials once this many have found the fault in its items. One flaky item counts for all.
pub const TRIALS_PER_JOB: u32 = 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Health {
    /// Attempts in a row that did not pass.
    pub streak: u32,
    /// When the streak began.
    pub since: i64,
    /// Trials during the streak that went against it.
    pub strikes: u32,
}

impl Health {
    pub fn passed(&mut self) {
        *self = Self::default();
    }

    pub fn failed(&mut self, now: i64) {
        if self.streak == 0 {
            self.since = now;
        }
        self.streak += 1;
    }

    /// Whether its word on a peer is worth having.
    pub fn is_sound(&self) -> bool {
        self.streak < SUSPECT_AFTER
    }

    pub fn is_suspect(&self) -> bool {
        self.streak > SUSPECT_AFTER
    }

    /// Whether its latest failure should be put on trial.
    pub fn calls_for_trial(&self, verdict_at_stake: bool) -> bool {
        self.streak > if verdict_at_stake { SUSPECT_AFTER } else { WASTEFUL_AFTER }
    }

    /// It failed an item again after a peer had passed it. Returns whether that is enough to bench it.
    pub fn lost_trial(&mut self) -> bool {
        self.strikes += u32::from(self.is_suspect());
        self.strikes >= BENCH_AFTER
    }
}

/// At most half of a queue's agents are ever benched. `working` counts the one in question.
pub fn can_spare_one(working: u32, benched: u32) -> bool {
    benched + 2 <= working
}
