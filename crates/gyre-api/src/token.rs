//! Who may do what on a server.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Admin,
    /// Sends, cancels and retries jobs, and reads.
    Submit,
    Read,
    /// Takes work and reports on it, and nothing else.
    Agent,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Grant {
    /// Unique among the tokens that are not revoked.
    pub name: String,
    pub role: Role,
    /// The queues that it is limited to. Empty for all.
    #[serde(default)]
    pub queues: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct TokenInfo {
    #[serde(flatten)]
    pub grant: Grant,
    pub created_at: i64,
}

/// The only time that a token's secret is seen.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct NewToken {
    #[serde(flatten)]
    pub info: TokenInfo,
    pub token: String,
}
