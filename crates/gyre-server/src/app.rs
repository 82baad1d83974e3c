//! What all requests share, and how they get from the async world to the farm, which blocks.

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use gyre_api::Result;
use gyre_farm::{Farm, Polled};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::block_in_place;
use tokio::time::{Instant, sleep_until, timeout};

use crate::caller::Caller;
use crate::error::{Refusal, Reply};
use crate::stats::Stats;
use crate::{Limits, Shutdown};

/// A request that finds no room for this long is refused.
const QUEUE_TIME: Duration = Duration::from_secs(2);
/// Large bodies may fill this many times the limit of one.
const BODIES: usize = 4;

pub(crate) struct App {
    /// Use it directly only to read a row by its key.
    pub farm: Farm,
    pub limits: Limits,
    pub shutdown: Shutdown,
    pub stats: Stats,
    pub calls: Lane,
    /// Agents have their own, so that slow queries cannot make them lose their leases.
    pub exchanges: Lane,
    pub transfers: Lane,
    pub body_kibibytes: Lane,
}

/// Room for a limited number of something.
pub(crate) struct Lane {
    room: Arc<Semaphore>,
    what: &'static str,
}

impl Lane {
    fn new(size: usize, what: &'static str) -> Self {
        Self { room: Arc::new(Semaphore::new(size.min(Semaphore::MAX_PERMITS))), what }
    }

    pub async fn enter(&self, count: u32) -> Reply<OwnedSemaphorePermit> {
        let permit = timeout(QUEUE_TIME, self.room.clone().acquire_many_owned(count)).await;
        permit.ok().and_then(std::result::Result::ok).ok_or_else(|| {
            Refusal::new(
                StatusCode::TOO_MANY_REQUESTS,
                format!("the server has too many {} at once", self.what),
            )
        })
    }

    /// The work stays on this thread, which saves two hand-overs, and the thread's other tasks move.
    async fn run<T>(&self, work: impl FnOnce() -> Result<T>) -> Reply<T> {
        let _room = self.enter(1).await?;
        Ok(block_in_place(work)?)
    }
}

impl App {
    pub fn new(farm: Farm, limits: Limits, shutdown: Shutdown) -> Self {
        Self {
            farm,
            limits,
            shutdown,
            stats: Stats::default(),
            calls: Lane::new(limits.calls as usize, "calls"),
            exchanges: Lane::new(limits.calls as usize, "calls from agents"),
            transfers: Lane::new(limits.transfers as usize, "transfers"),
            body_kibibytes: Lane::new(BODIES * limits.body_bytes.div_ceil(1024) as usize, "large requests"),
        }
    }

    /// The most threads that block at once: the lanes', and housekeeping's.
    pub fn most_threads(limits: &Limits) -> usize {
        2 * limits.calls as usize + limits.transfers as usize + 3
    }

    pub async fn call<T>(&self, work: impl FnOnce(&Farm) -> Result<T>) -> Reply<T> {
        self.calls.run(|| work(&self.farm)).await
    }

    /// Polls until there is news, with no thread in between. If the client hangs up, this future is dropped.
    pub async fn hold<T>(
        &self,
        lane: &Lane,
        caller: &Caller,
        patience: Duration,
        poll: impl Fn(&Farm) -> Result<Polled<T>>,
    ) -> Reply<T> {
        let deadline = Instant::now() + patience;
        loop {
            let Polled { answer, wake } = lane.run(|| poll(&self.farm)).await?;
            let Some(wake) = wake.filter(|_| Instant::now() < deadline) else { return Ok(answer) };
            let _held = self.stats.holding();
            tokio::select! {
                biased;
                () = self.shutdown.cancelled() => return Ok(answer),
                () = wake => caller.confirm(&self.farm)?,
                () = sleep_until(deadline) => return Ok(answer),
            }
        }
    }
}
