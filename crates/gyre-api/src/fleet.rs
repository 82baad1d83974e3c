//! Queues and agents, as users see them.

use gyre_core::queue::Os;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct QueueSettings {
    pub name: String,
    /// Anyone may send jobs to it and read them, with no token.
    #[serde(default)]
    pub open: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct QueueStatus {
    #[serde(flatten)]
    pub settings: QueueSettings,
    /// Agents that take work, and their slots.
    pub agents: u32,
    pub slots: u32,
    /// The OSes of the containers that they can run.
    pub containers: Vec<Os>,
    pub jobs: u32,
    pub waiting: u64,
    pub running: u64,
    pub waiting_reason: Option<String>,
    /// Until everything now waiting has started.
    pub backlog_seconds: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum AgentState {
    Ready,
    /// By its own account: short of disk, or shutting down.
    Paused,
    /// By an admin's order.
    Drained,
    /// It failed what its peers passed.
    Benched,
    Offline,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AgentStatus {
    pub name: String,
    pub queue: String,
    pub state: AgentState,
    pub reason: Option<String>,
    pub slots: u32,
    pub running: u32,
    pub os: String,
    pub arch: String,
    pub containers: Option<Os>,
    pub version: String,
    pub seen_at: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum AgentAction {
    /// Let it finish what it has, and give it no more.
    Drain,
    /// Undo a drain or a benching.
    Enable,
    /// The machine is gone: end its leases now.
    Remove,
}
