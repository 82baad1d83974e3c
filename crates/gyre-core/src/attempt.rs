//! What becomes of an item when one of its attempts ends.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::job::Policy;
use crate::verdict::{Judgement, Verdict};

/// An item's earlier attempts, as far as they bear on the next.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Tally {
    pub attempts: u32,
    pub executions: u32,
    pub faults: u32,
    pub remote_reruns: u32,
    pub retries: u32,
    /// The agents that have had it, the latest last.
    pub agents: Vec<i64>,
    /// The attempt whose tests the next one continues from.
    pub continues: Option<Continuation>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Continuation {
    pub attempt: u32,
    /// The whole item is retried, as opposed to the tests that a rule chose.
    pub whole: bool,
}

/// How an attempt ended.
#[derive(Clone, Copy, Debug)]
pub struct Ended<'a> {
    pub agent: i64,
    pub executions: u32,
    pub judgement: &'a Judgement,
    /// The retry rules ask for a rerun on another machine, and allow one more.
    pub wants_remote_rerun: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    Settle,
    Requeue,
}

impl Tally {
    pub fn after(&mut self, ended: Ended<'_>, policy: &Policy) -> Next {
        self.attempts += 1;
        self.executions += ended.executions;
        self.agents.push(ended.agent);
        if ended.judgement.verdict == Verdict::Error {
            self.faults += 1;
            return if self.faults < policy.max_attempts { Next::Requeue } else { Next::Settle };
        }
        let whole = if ended.wants_remote_rerun && ended.judgement.verdict != Verdict::Cancelled {
            self.remote_reruns += 1;
            false
        } else if ended.judgement.is_failure() && self.retries < policy.retries_on_failure {
            self.retries += 1;
            true
        } else {
            return Next::Settle;
        };
        self.continues = Some(Continuation { attempt: self.attempts, whole });
        Next::Requeue
    }

    /// Whether `agent` may take the item: a new machine if there is one, else any but the latest, else any.
    pub fn admits(&self, agent: i64, peers: &[i64]) -> bool {
        let mut others = peers.iter().filter(|&&peer| peer != agent);
        if self.agents.last() == Some(&agent) {
            others.next().is_none()
        } else {
            !self.agents.contains(&agent) || others.all(|peer| self.agents.contains(peer))
        }
    }
}
