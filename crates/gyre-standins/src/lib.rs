//! Stand-ins for Azure DevOps, GitHub and GitLab, written from their public API descriptions.
//!
//! Each listens on loopback, rejects what the service is documented to reject, and fails on demand.

pub mod azure;
pub mod github;
pub mod gitlab;
mod server;

pub use server::{Api, Call, Fault, Request, StandIn};

/// The one token that the stand-ins accept.
pub const TOKEN: &str = "pipeline-token-0123456789";

type Answer = Result<serde_json::Value, (u16, String)>;

fn require(holds: bool, status: u16, why: &str) -> Result<(), (u16, String)> {
    if holds { Ok(()) } else { Err((status, why.to_owned())) }
}

/// Length as .NET and JavaScript count it.
fn units(text: &str) -> usize {
    text.encode_utf16().count()
}
