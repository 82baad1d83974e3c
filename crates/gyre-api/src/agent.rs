//! The one call that an agent makes, over and over. See `docs/architecture.md`.

use gyre_core::attempt::Tally;
use gyre_core::job::{Content, Setup, WorkItem};
use gyre_core::queue::{Os, Queue};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::attached::Bytes;
use crate::attempt::{AttemptRecord, Metric};

pub const MAX_SLOTS: u32 = 1024;
/// The most leases that one exchange hands out.
pub const MAX_CLAIM: u32 = 2048;

/// Unique within an agent's session.
pub type LeaseId = i64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AgentInfo {
    /// Stays the same across restarts.
    pub name: String,
    /// New at each start. A new session ends the leases of the one before.
    pub session: Uuid,
    pub queue: String,
    pub slots: u32,
    pub os: String,
    pub arch: String,
    /// The OS of the containers that it can run.
    pub containers: Option<Os>,
    pub version: String,
}

/// Heartbeat, results and claim in one. It can be repeated safely, and one with a later `sequence` replaces it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Exchange {
    pub agent: AgentInfo,
    /// From 1, and higher in each call.
    pub sequence: u32,
    /// This session has had an answer before. If another has replaced it since, it must stop.
    #[serde(default)]
    pub joined: bool,
    /// Leases whose items have a slot.
    #[serde(default)]
    pub running: Vec<LeaseId>,
    /// Leases held for the next free slot. They count as attempts only once they run.
    #[serde(default)]
    pub reserved: Vec<LeaseId>,
    /// Those among `running` that it is already stopping, and those whose logs it is already sending.
    #[serde(default)]
    pub stopping: Vec<LeaseId>,
    #[serde(default)]
    pub following: Vec<LeaseId>,
    /// Leases given back unused.
    #[serde(default)]
    pub released: Vec<LeaseId>,
    #[serde(default)]
    pub reports: Vec<Report>,
    #[serde(default)]
    pub logs: Vec<LiveLog>,
    /// Items that it can start at once, and short ones that it would reserve besides.
    #[serde(default)]
    pub free_slots: u32,
    #[serde(default)]
    pub ahead: u32,
    /// The jobs whose set-up it has.
    #[serde(default)]
    pub jobs: Vec<Uuid>,
    #[serde(default)]
    pub condition: Condition,
    /// How long the farm may hold the call while it has nothing to say.
    #[serde(default)]
    pub wait_seconds: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    #[default]
    Ready,
    /// It takes no work, for this reason.
    Paused(String),
    /// This is its last call.
    Leaving,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Report {
    pub lease: LeaseId,
    pub record: AttemptRecord,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub wants_remote_rerun: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub metrics: Vec<Metric>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LiveLog {
    pub lease: LeaseId,
    pub execution: u32,
    pub offset: u64,
    pub bytes: Bytes,
}

/// The farm's answer. It means that the call's reports are stored for good, or were no longer wanted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Orders {
    /// New leases, and any from an answer that never arrived.
    pub assignments: Vec<Assignment>,
    /// The set-up of assigned jobs that the agent does not have.
    pub jobs: Vec<JobBrief>,
    /// Leases that are cancelled or no longer the agent's.
    pub stop: Vec<LeaseId>,
    /// Leases whose logs somebody is watching.
    pub follow: Vec<LeaseId>,
    /// Jobs that the agent has and that are over.
    pub finished_jobs: Vec<Uuid>,
    /// Payloads that it is likely to need next.
    pub upcoming: Vec<Upcoming>,
    /// The leases end if the agent is silent for this long.
    pub lease_seconds: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Assignment {
    pub lease: LeaseId,
    pub job: Uuid,
    pub index: u32,
    pub item: WorkItem,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub earlier: Option<Box<Earlier>>,
}

/// What an item brings along from its earlier attempts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Earlier {
    pub tally: Tally,
    /// The encoded ledger of the attempt that this one continues.
    pub ledger: Option<Bytes>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct JobBrief {
    pub id: Uuid,
    pub queue: Queue,
    pub setup: Setup,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
pub struct Upcoming {
    pub job: Uuid,
    pub content: Content,
}
