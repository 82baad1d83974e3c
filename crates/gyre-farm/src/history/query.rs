//! Questions about history.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use gyre_api::attempt::Metric;
use gyre_api::history::{
    FlakyTest, History, HistoryFilter, ItemRun, MetricSample, Occasion, TestHistory, TestKey, TestRun,
};
use gyre_api::{ErrorKind, Result};
use gyre_core::ledger::Status;
use gyre_core::verdict::Verdict;

use super::{block, record};
use crate::db::{Json, Tx, Value, from_row, like_literal, params};
use crate::rows::{ItemKey, Summary};

const DEFAULT_LIMIT: u32 = 30;
const MAX_LIMIT: u32 = 10_000;
const MAX_METRICS: u32 = 1_000_000;
/// The most tests that one name may select.
const MAX_MATCHES: u32 = 50;
/// An item's past is looked for in this many of the latest jobs.
const JOBS_SEARCHED: u32 = 20_000;
const IN_SCOPE: &str =
    "scopes.project = coalesce(?1, scopes.project) AND scopes.queue = coalesce(lower(?2), scopes.queue)";

from_row!(TestKey { name, project, suite, queue });
from_row!(Occasion { job, item, build, agent, finished_at });

fn limit(filter: &HistoryFilter) -> u32 {
    filter.limit.unwrap_or(DEFAULT_LIMIT).min(MAX_LIMIT)
}

fn occasion(tx: &mut Tx<'_>, item: ItemKey) -> Result<Occasion> {
    tx.one(
        "SELECT uuid, name, build, agent, items.finished_at FROM items JOIN jobs ON id = job WHERE job = ?1 AND ordinal = ?2",
        params![item.job, item.ordinal],
    )
}

pub(crate) fn of_name(tx: &mut Tx<'_>, filter: &HistoryFilter) -> Result<History> {
    let name =
        filter.name.as_ref().ok_or_else(|| ErrorKind::Invalid.because("name a test or a work item"))?;
    let items = item_runs(tx, filter, name)?;
    let find = |tx: &mut Tx<'_>, condition: &str, name: &str| {
        let sql = format!(
            "SELECT tests.name, project, suites.name, queue, suite, number FROM scopes CROSS JOIN suites CROSS JOIN tests
             WHERE {IN_SCOPE} AND scope = scopes.id AND suite = suites.id AND tests.name {condition} LIMIT ?4"
        );
        tx.all::<(TestKey, i64, u64)>(&sql, params![filter.project, filter.queue, name, MAX_MATCHES])
    };
    let mut found = find(tx, "= ?3", &record::key(name.clone()))?;
    if found.is_empty() && items.is_empty() {
        found = find(tx, "LIKE ?3 ESCAPE '\\'", &format!("%{}%", like_literal(name)))?;
    }
    let mut tests = Vec::new();
    for (test, suite, number) in found {
        let history = test_history(tx, test, suite, number, limit(filter) as usize)?;
        tests.extend((!history.runs.is_empty()).then_some(history));
    }
    Ok(History { tests, items })
}

fn test_history(
    tx: &mut Tx<'_>,
    test: TestKey,
    suite: i64,
    number: u64,
    limit: usize,
) -> Result<TestHistory> {
    let mut runs = Vec::new();
    let (mut first_failure, mut has_passed) = (None, false);
    let mut before = ItemKey { job: i64::MAX, ordinal: 0 };
    while runs.len() < limit || !has_passed {
        let page: Vec<(ItemKey, Vec<u8>)> = tx.all(
            "SELECT job, ordinal, packed FROM outcomes WHERE suite = ?1 AND block = ?2 AND (job, ordinal) < (?3, ?4)
             ORDER BY job DESC, ordinal DESC LIMIT 256",
            params![suite, number / block::TESTS, before.job, before.ordinal],
        )?;
        let Some((last, _)) = page.last() else { break };
        before = *last;
        for (item, packed) in page {
            let Some((_, status, seconds)) =
                block::entries(&packed).find(|entry| entry.0 == number % block::TESTS)
            else {
                continue;
            };
            match status {
                Status::Passed | Status::Flaky => has_passed = true,
                Status::Failed | Status::Quarantined if !has_passed => {
                    first_failure = Some((item, status, seconds))
                }
                _ => {}
            }
            runs.extend((runs.len() < limit).then_some((item, status, seconds)));
        }
    }
    let mut run = |(item, status, seconds): (ItemKey, Status, f32)| {
        Ok(TestRun {
            occasion: occasion(tx, item)?,
            status,
            seconds: (f64::from(seconds) * 1e6).round() / 1e6,
        })
    };
    let failing_since = first_failure.map(&mut run).transpose()?;
    Ok(TestHistory { test, failing_since, runs: runs.into_iter().map(run).collect::<Result<_>>()? })
}

fn item_runs(tx: &mut Tx<'_>, filter: &HistoryFilter, name: &str) -> Result<Vec<ItemRun>> {
    let sql = format!(
        "SELECT uuid, name, build, agent, items.finished_at, scopes.project, scopes.queue, items.verdict, summary
         FROM jobs CROSS JOIN items CROSS JOIN scopes
         WHERE jobs.id > (SELECT max(id) FROM jobs) - ?4 AND job = jobs.id AND name = ?3 AND attempt IS NOT NULL
           AND scopes.id = scope AND {IN_SCOPE}
         ORDER BY jobs.id DESC LIMIT ?5"
    );
    let rows: Vec<(Occasion, String, String, Verdict, Json<Summary>)> =
        tx.all(&sql, params![filter.project, filter.queue, name, JOBS_SEARCHED, limit(filter)])?;
    let run = |(occasion, project, queue, verdict, Json(summary)): (_, _, _, _, Json<Summary>)| ItemRun {
        occasion,
        project,
        queue,
        verdict,
        seconds: summary.seconds[2].into(),
    };
    Ok(rows.into_iter().map(run).collect())
}

/// The tests that passed on rerun most often.
pub(crate) fn flaky(tx: &mut Tx<'_>, filter: &HistoryFilter) -> Result<Vec<FlakyTest>> {
    let sql = format!(
        "SELECT counted.name, project, suites.name, queue, suite, times
         FROM (SELECT suite, name, count(*) AS times FROM flakes GROUP BY suite, name) AS counted
         JOIN suites ON suites.id = suite JOIN scopes ON scopes.id = scope
         WHERE {IN_SCOPE} ORDER BY times DESC, counted.name LIMIT ?3"
    );
    let ranked: Vec<(TestKey, i64, u64)> =
        tx.all(&sql, params![filter.project, filter.queue, limit(filter)])?;
    let mut runs_by_block = HashMap::new();
    let mut tests = Vec::new();
    for (test, suite, flaky) in ranked {
        let (number, last): (u64, ItemKey) = tx.one(
            "SELECT number, job, ordinal FROM flakes JOIN tests USING (suite, name) WHERE suite = ?1 AND name = ?2
             ORDER BY job DESC, ordinal DESC LIMIT 1",
            params![suite, test.name],
        )?;
        let runs = match runs_by_block.entry((suite, number / block::TESTS)) {
            Entry::Occupied(runs) => runs.into_mut(),
            Entry::Vacant(entry) => entry.insert(runs_in_block(tx, suite, number / block::TESTS)?),
        };
        tests.push(FlakyTest {
            test,
            flaky,
            runs: runs[(number % block::TESTS) as usize],
            last: occasion(tx, last)?,
        });
    }
    Ok(tests)
}

fn runs_in_block(tx: &mut Tx<'_>, suite: i64, number: u64) -> Result<Vec<u64>> {
    let mut runs = vec![0; block::TESTS as usize];
    tx.run(
        "SELECT packed FROM outcomes WHERE suite = ?1 AND block = ?2",
        params![suite, number],
        &mut |mut row| {
            if let Value::Blob(packed) = row.borrow()? {
                block::entries(packed).for_each(|(place, status, _)| {
                    runs[place as usize] += u64::from(status != Status::Skipped)
                });
            }
            Ok(())
        },
    )?;
    Ok(runs)
}

/// The latest samples, oldest first.
pub(crate) fn metrics(tx: &mut Tx<'_>, filter: &HistoryFilter) -> Result<Vec<MetricSample>> {
    let by_name = if filter.name.is_some() { "metrics.name = ?3" } else { "coalesce(?3, '') = ''" };
    let by_job = if filter.job.is_some() { "uuid = ?4" } else { "coalesce(?4, '') = ''" };
    let sql = format!(
        "SELECT metrics.name, value, dimensions, uuid, jobs.queue, items.name, metrics.attempt, sent_at
         FROM metrics JOIN items USING (job, ordinal) JOIN jobs ON jobs.id = job JOIN scopes ON scopes.id = scope
         WHERE {IN_SCOPE} AND {by_name} AND {by_job} ORDER BY metrics.id DESC LIMIT ?5"
    );
    let limit = filter.limit.unwrap_or(MAX_METRICS).min(MAX_METRICS);
    let mut samples =
        tx.map(&sql, params![filter.project, filter.queue, filter.name, filter.job, limit], |row| {
            let metric =
                Metric { name: row.take()?, value: row.take()?, dimensions: row.take::<Json<_>>()?.0 };
            Ok(MetricSample {
                metric,
                job: row.take()?,
                queue: row.take()?,
                item: row.take()?,
                attempt: row.take()?,
                sent_at: row.take()?,
            })
        })?;
    samples.reverse();
    Ok(samples)
}
