//! Telling a broken machine from a broken job.
//!
//! A run of failures only makes an agent a suspect. Its next failed items are then run by a peer as well,
//! and it is benched if the peer passes several of them. A bad job fails on the peer too, and benches nobody.

/// Failures in a row after which an agent's failures get a second opinion.
pub const SUSPECT_AFTER: u32 = 3;
/// Second opinions in a row that must go against an agent to bench it.
pub const BENCH_AFTER: u32 = 3;
/// Second opinions that must confirm a job's failures before the job gets no more.
pub const BAD_JOB_AFTER: u32 = 5;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Health {
    /// Attempts in a row that did not pass.
    pub streak: u32,
    /// When the streak began.
    pub since: i64,
    /// Items of the streak that a peer passed.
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

    pub fn is_suspect(&self) -> bool {
        self.streak > SUSPECT_AFTER
    }

    pub fn second_opinion(&mut self, peer_passed: bool) {
        self.strikes = if peer_passed && self.is_suspect() { self.strikes + 1 } else { 0 };
    }

    /// `working` counts this agent. At most half of a queue's agents are ever benched.
    pub fn deserves_bench(&self, working: usize, benched: usize) -> bool {
        self.strikes >= BENCH_AFTER && benched + 2 <= working
    }
}
