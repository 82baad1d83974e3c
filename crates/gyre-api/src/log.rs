//! Reading console logs, stored or live.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::attached::Bytes;

pub const MAX_CHUNK_BYTES: u64 = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct LogPosition {
    pub attempt: u32,
    pub execution: u32,
    pub offset: u64,
}

/// By default, the start of the last execution of the attempt that is running or that gave the verdict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct LogQuery {
    pub attempt: Option<u32>,
    pub execution: Option<u32>,
    pub offset: u64,
    /// Start this many bytes before the end of a stored log, in place of `offset`.
    pub tail: Option<u64>,
    /// How long to wait for an unfinished item to print more.
    pub wait_seconds: f64,
}

impl LogQuery {
    pub fn at(position: LogPosition, wait_seconds: f64) -> Self {
        let LogPosition { attempt, execution, offset } = position;
        Self { attempt: Some(attempt), execution: Some(execution), offset, tail: None, wait_seconds }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LogChunk {
    /// Where `bytes` begin. Past the place asked for if a live log has moved on.
    pub at: LogPosition,
    pub bytes: Bytes,
    /// The execution is not over.
    pub live: bool,
    /// Where to go on: in this log, or in the next execution's. None after the last byte of a finished item.
    pub next: Option<LogPosition>,
}
