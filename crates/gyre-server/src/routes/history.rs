//! History, as far as it was made on the caller's queues.

use std::collections::HashMap;

use axum::extract::{Query, State};
use axum::{Extension, Json};
use gyre_api::history::{FlakyTest, History, HistoryFilter, MetricSample};
use gyre_api::{FarmApi, Result};
use gyre_farm::Farm;
use uuid::Uuid;

use super::{Shared, Who};
use crate::caller::Caller;
use crate::error::Reply;

/// When other queues' entries crowd a list, this many are searched for the caller's own.
const SEARCHED: u32 = 10_000;

/// History is keyed by alias, which says nothing of the queue, so each entry is judged by its job.
struct Sieve<'a> {
    farm: &'a Farm,
    caller: &'a Caller,
    known: HashMap<Uuid, bool>,
}

impl<'a> Sieve<'a> {
    fn new(farm: &'a Farm, caller: &'a Caller) -> Self {
        Self { farm, caller, known: HashMap::new() }
    }

    /// A job that has just been collected is nobody's.
    fn admits(&mut self, job: Uuid) -> bool {
        *self.known.entry(job).or_insert_with(|| self.caller.reaches_job(self.farm, job).unwrap_or(false))
    }

    /// The caller's part of `found`, with its gaps filled from a `longer` list in the same order.
    fn refill<T>(
        &mut self,
        found: Vec<T>,
        job_of: impl Fn(&T) -> Uuid,
        longer: impl FnOnce() -> Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        if found.iter().all(|entry| self.admits(job_of(entry))) {
            return Ok(found);
        }
        Ok(longer()?.into_iter().filter(|entry| self.admits(job_of(entry))).take(found.len()).collect())
    }
}

fn longer(filter: &HistoryFilter) -> HistoryFilter {
    HistoryFilter { limit: filter.limit.max(Some(SEARCHED)), ..filter.clone() }
}

/// The past of a test or a work item
#[utoipa::path(get, path = "/api/v1/history", params(HistoryFilter), responses((status = OK, body = History)))]
pub(super) async fn read_history(
    State(app): Shared,
    Extension(caller): Who,
    Query(filter): Query<HistoryFilter>,
) -> Reply<Json<History>> {
    let read = |farm: &Farm| {
        let mut sieve = Sieve::new(farm, &caller);
        let History { mut tests, items } = farm.history(&filter)?;
        tests.retain_mut(|test| {
            test.runs.retain(|run| sieve.admits(run.occasion.job));
            test.failing_since.take_if(|run| !sieve.admits(run.occasion.job));
            !test.runs.is_empty()
        });
        let items =
            sieve.refill(items, |run| run.occasion.job, || Ok(farm.history(&longer(&filter))?.items))?;
        Ok(History { tests, items })
    };
    app.call(read).await.map(Json)
}

/// The tests that passed on rerun most often
#[utoipa::path(get, path = "/api/v1/history/flaky", params(HistoryFilter),
    responses((status = OK, body = Vec<FlakyTest>)))]
pub(super) async fn list_flaky_tests(
    State(app): Shared,
    Extension(caller): Who,
    Query(filter): Query<HistoryFilter>,
) -> Reply<Json<Vec<FlakyTest>>> {
    let list = |farm: &Farm| {
        Sieve::new(farm, &caller).refill(
            farm.flaky(&filter)?,
            |it| it.last.job,
            || farm.flaky(&longer(&filter)),
        )
    };
    app.call(list).await.map(Json)
}

/// The latest metrics that work items sent, oldest first
#[utoipa::path(get, path = "/api/v1/history/metrics", params(HistoryFilter),
    responses((status = OK, body = Vec<MetricSample>)))]
pub(super) async fn list_item_metrics(
    State(app): Shared,
    Extension(caller): Who,
    Query(filter): Query<HistoryFilter>,
) -> Reply<Json<Vec<MetricSample>>> {
    let reversed = |samples: Vec<MetricSample>| samples.into_iter().rev().collect::<Vec<_>>();
    let list = |farm: &Farm| {
        let latest = reversed(farm.metrics(&filter)?);
        let more = HistoryFilter { limit: filter.limit.and(longer(&filter).limit), ..filter.clone() };
        Sieve::new(farm, &caller).refill(latest, |it| it.job, || farm.metrics(&more).map(reversed))
    };
    app.call(list).await.map(reversed).map(Json)
}
