//! Reading the state of jobs and items.

use gyre_api::Result;
use gyre_api::attached::decode_ledger;
use gyre_api::job::{
    ItemDetail, ItemFilter, ItemState, ItemStatus, JobFilter, JobStatus, JobWait, MAX_PAGE, Recipe,
    TestFilter,
};
use gyre_core::ledger::{Status, Test};
use gyre_core::verdict::Judgement;
use uuid::Uuid;

use crate::Farm;
use crate::bell::{Polled, Topic};
use crate::db::{FromRow, Json, Row, Tx, like_literal, params};
use crate::rows::{self, ITEM_COUNTS, ItemKey, Summary, TEST_COUNTS};

const DEFAULT_JOBS: u32 = 20;

fn select_jobs(condition: &str) -> String {
    format!(
        "SELECT uuid, queue, labels, verdict, {ITEM_COUNTS}, {TEST_COUNTS}, created_at, finished_at, retry_of, version
         FROM jobs JOIN job_specs ON job = id WHERE {condition}"
    )
}

impl FromRow for JobStatus {
    fn from_row(row: &mut Row<'_>) -> Result<Self> {
        let (id, queue, Json(labels), verdict) = FromRow::from_row(row)?;
        let (counts, tests) = FromRow::from_row(row)?;
        let (created_at, finished_at, retry_of, version) = FromRow::from_row(row)?;
        Ok(Self { id, queue, labels, verdict, counts, tests, created_at, finished_at, retry_of, version })
    }
}

fn select_items(condition: &str) -> String {
    format!(
        "SELECT ordinal, items.name, attempts, executions, finish_order, coalesce(items.agent, agents.name), started_at, summary
         FROM items LEFT JOIN leases USING (job, ordinal) LEFT JOIN agents ON agents.id = leases.agent
         WHERE job = ?1 AND {condition}"
    )
}

impl FromRow for ItemStatus {
    fn from_row(row: &mut Row<'_>) -> Result<Self> {
        let (index, name, attempts, executions, finish_order): (_, _, u32, _, _) = FromRow::from_row(row)?;
        let (agent, started_at, summary): (Option<String>, Option<i64>, Option<Json<Summary>>) =
            FromRow::from_row(row)?;
        let mut status = Self {
            index,
            name,
            state: if agent.is_some() { ItemState::Running } else { ItemState::Waiting },
            verdict: None,
            tolerated: false,
            reason: String::new(),
            exit_code: None,
            attempts: attempts + u32::from(started_at.is_some()),
            executions,
            tests: Default::default(),
            agent,
            wait_seconds: 0.0,
            setup_seconds: 0.0,
            run_seconds: started_at.map_or(0.0, |at| (gyre_api::now() - at).max(0) as f64 / 1000.0),
            finish_order,
        };
        if let Some(Json(Summary { judgement, seconds })) = summary {
            let Judgement { verdict, tolerated, reason, exit_code, tests } = judgement;
            let [wait_seconds, setup_seconds, run_seconds] =
                seconds.map(|seconds| (f64::from(seconds) * 1e4).round() / 1e4);
            let (state, verdict) = (ItemState::Finished, Some(verdict));
            status = Self {
                state,
                verdict,
                tolerated,
                reason,
                exit_code,
                tests,
                wait_seconds,
                setup_seconds,
                run_seconds,
                ..status
            };
        }
        Ok(status)
    }
}

pub(crate) fn item_detail(tx: &mut Tx<'_>, item: ItemKey) -> Result<ItemDetail> {
    Ok(ItemDetail {
        status: tx.one(&select_items("ordinal = ?2"), params![item.job, item.ordinal])?,
        attempts: item.attempts(tx)?,
        deciding_attempt: tx.one(
            "SELECT attempt FROM items WHERE job = ?1 AND ordinal = ?2",
            params![item.job, item.ordinal],
        )?,
    })
}

impl Farm {
    pub(crate) fn job_status(&self, job: Uuid) -> Result<JobStatus> {
        self.database
            .read(|tx| tx.optional(&select_jobs("uuid = ?1"), params![job]))?
            .ok_or_else(|| rows::no_such_job(job))
    }

    /// One try at [`gyre_api::FarmApi::job`].
    pub fn poll_job(&self, job: Uuid, wait: JobWait) -> Result<Polled<JobStatus>> {
        let wake =
            self.bell.listen([if wait.after.is_some() { Topic::Job(job) } else { Topic::JobFinished(job) }]);
        let answer = self.job_status(job)?;
        let news = answer.verdict.is_some() || wait.after.is_some_and(|version| answer.version > version);
        Ok(Polled { answer, wake: (!news).then_some(wake) })
    }

    pub(crate) fn list_jobs(&self, filter: &JobFilter) -> Result<Vec<JobStatus>> {
        let JobFilter {
            id_prefix,
            project,
            source,
            build,
            build_id,
            queue,
            verdict,
            unfinished,
            before,
            limit,
        } = filter;
        let id_pattern =
            format!("{}%", like_literal(&id_prefix.as_deref().unwrap_or_default().to_lowercase()));
        // Written so that an index can serve them.
        let of_build = if build_id.is_some() { "build_id = ?9" } else { "coalesce(?9, '') = ''" };
        let in_state = if *unfinished { "verdict IS NULL" } else { "1 = 1" };
        let sql = select_jobs(&format!(
            "{of_build} AND {in_state}
             AND uuid LIKE ?1 ESCAPE '\\' AND project = coalesce(?2, project)
             AND lower(source) = lower(coalesce(?3, source))
             AND build = coalesce(?4, build) AND (lower(queue) = lower(coalesce(?5, queue)) OR pool = lower(?5))
             AND coalesce(verdict, '') = coalesce(?6, verdict, '') AND id < ?7 ORDER BY id DESC LIMIT ?8",
        ));
        self.database.read(|tx| {
            let before = before.map_or(Ok(i64::MAX), |job| rows::job_id(tx, job))?;
            let limit = limit.unwrap_or(DEFAULT_JOBS).min(MAX_PAGE);
            tx.all(&sql, params![id_pattern, project, source, build, queue, verdict, before, limit, build_id])
        })
    }

    pub(crate) fn list_items(&self, job: Uuid, filter: &ItemFilter) -> Result<Vec<ItemStatus>> {
        let (start, order) = match filter.finished_after {
            Some(after) => (after.saturating_add(1), "finish_order"),
            None => (filter.from.into(), "ordinal"),
        };
        let conditions = [
            if filter.name.is_some() { "items.name = ?4" } else { "coalesce(?4, '') = ''" },
            if filter.notable { "notable = 1" } else { "1 = 1" },
            if filter.running { "ordinal IN (SELECT ordinal FROM leases WHERE job = ?1)" } else { "1 = 1" },
        ];
        let sql = select_items(&format!(
            "{} AND {order} >= ?2 ORDER BY {order} LIMIT ?3",
            conditions.join(" AND ")
        ));
        self.database.read(|tx| {
            let job = rows::job_id(tx, job)?;
            tx.all(&sql, params![job, start, filter.limit.unwrap_or(MAX_PAGE).min(MAX_PAGE), filter.name])
        })
    }

    /// Reads something of one item.
    pub(crate) fn with_item<T>(
        &self,
        job: Uuid,
        index: u32,
        mut read: impl FnMut(&mut Tx<'_>, ItemKey) -> Result<T>,
    ) -> Result<T> {
        self.database.read(|tx| {
            let item = ItemKey::find(tx, job, index)?;
            read(tx, item)
        })
    }

    pub(crate) fn list_tests(&self, job: Uuid, index: u32, filter: TestFilter) -> Result<Vec<Test>> {
        let detail = self.with_item(job, index, item_detail)?;
        let Some(encoded) = detail.main_attempt().and_then(|attempt| attempt.record.tests.as_ref()) else {
            return Ok(Vec::new());
        };
        let mut tests = decode_ledger(encoded.open(&self.store)?)?.into_tests();
        if filter.notable {
            tests.retain(|test| !matches!(test.status, Status::Passed | Status::Skipped));
            tests.sort_by_key(|test| test.status != Status::Failed);
        }
        tests.truncate(filter.limit.map_or(usize::MAX, |limit| limit as usize));
        Ok(tests)
    }
}

pub(crate) fn recipe(tx: &mut Tx<'_>, item: ItemKey) -> Result<Recipe> {
    let queue = tx.one("SELECT queue FROM jobs WHERE id = ?1", params![item.job])?;
    Ok(Recipe { queue, setup: rows::setup(tx, item.job)?, item: item.spec(tx)? })
}
