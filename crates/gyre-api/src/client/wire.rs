//! What a client and a server agree on, besides the types that a farm's calls take and give.

use gyre_digest::Digest;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::fleet::AgentAction;
use crate::job::Retention;

pub const PREFIX: &str = "/api/v1";
pub const JSON_TYPE: &str = "application/json";
pub const PACK_TYPE: &str = "application/vnd.gyre.pack";
/// A secret that a caller with no token makes up, by which the server knows the jobs that it sent.
pub const SENDER_HEADER: &str = "gyre-sender";
/// The most digests in one request.
pub const MAX_DIGESTS: usize = 10_000;

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct RetryRequest {
    /// The id of the new job, chosen by the sender.
    pub id: Uuid,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct AgentRequest {
    pub action: AgentAction,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct CollectRequest {
    /// By default, the server's own.
    pub retention: Option<Retention>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct PackRequest {
    pub digests: Vec<Digest>,
    /// With a single digest: how many of its bytes the caller already has.
    #[serde(default)]
    pub offset: u64,
    /// With a single digest and no offset: the answer may be a [`DirectPack`], as JSON.
    #[serde(default)]
    pub direct: bool,
}

/// Where a pack can be had with a plain GET, for a few minutes.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct DirectPack {
    pub url: String,
}
