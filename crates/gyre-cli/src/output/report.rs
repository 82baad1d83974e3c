//! The report for people: each failure with its cause, then the verdicts.

use std::io::Write;

use console::style;
use gyre_api::job::{ItemDetail, ItemFilter, ItemState, ItemStatus, JobStatus, TestFilter};
use gyre_api::log::LogQuery;
use gyre_core::ledger::{Status, Test};
use gyre_core::verdict::Verdict;
use uuid::Uuid;

use super::text;
use crate::connection::Connection;
use crate::failure::Result;
use crate::lookup;

const ITEMS_IN_DETAIL: usize = 20;
const ITEMS_BY_NAME: usize = 200;
const TESTS_IN_BRIEF: u32 = 10;
const LOG_TAIL_LINES: usize = 20;
const LOG_TAIL_BYTES: u64 = 16 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// Items that did not simply pass.
    Notable,
    /// A table of all items besides.
    Everything,
}

pub fn print_jobs(connection: &Connection, jobs: &[JobStatus], scope: Scope) -> Result<()> {
    let farm = &*connection.farm;
    let mut out = super::stdout();
    for job in jobs {
        if scope == Scope::Everything {
            let rows = lookup::items(farm, job.id, ItemFilter::default())
                .map(|item| item.map(|item| item_row(&item)));
            let header = ["STATE", "WAIT", "SET-UP", "RUN", "ATTEMPTS", "AGENT", "ITEM"];
            out.write_all(text::table(header, rows.collect::<gyre_api::Result<_>>()?).as_bytes())?;
        }
        write_notable(&mut out, connection, job)?;
    }
    writeln!(out)?;
    for job in jobs {
        let took = (job.finished_at.unwrap_or_else(gyre_api::now) - job.created_at) as f64 / 1000.0;
        let (verdict, queue) = (text::verdict(job.verdict), text::line(job.queue.as_str()));
        writeln!(out, "{verdict}  job {} on {queue}, {}", job.id, text::duration(took))?;
        writeln!(out, "  {}; {}", text::items(&job.counts), text::tests(&job.tests))?;
        if job.counts.tolerated > 0 {
            writeln!(
                out,
                "  By the spec, {} do not fail the job",
                text::count(job.counts.tolerated, "failed item")
            )?;
        }
        if let Some(waiting) = if job.counts.waiting > 0 { farm.waiting(job.id)? } else { None } {
            writeln!(out, "  Waiting: {}", text::waiting(&waiting))?;
        }
        if job.verdict.is_some_and(|verdict| verdict != Verdict::Passed) {
            writeln!(out, "  Run what did not pass again: {} retry {}", connection.program, job.id)?;
        }
    }
    if jobs.len() > 1 {
        let verdict = text::verdict(Verdict::of_all(jobs.iter().map(|job| job.verdict)));
        writeln!(out, "{verdict}  {} in all", text::count(jobs.len() as u64, "job"))?;
    }
    Ok(out.flush()?)
}

fn item_row(item: &ItemStatus) -> [String; 7] {
    let state = match item.state {
        ItemState::Waiting => "waiting".to_owned(),
        ItemState::Running => "running".to_owned(),
        ItemState::Finished => text::verdict(item.verdict).to_string(),
    };
    let span = |seconds: f64| {
        if seconds > 0.0 || item.state == ItemState::Finished {
            text::duration(seconds)
        } else {
            String::new()
        }
    };
    let tests = if item.tests.total > 0 { format!(" ({})", text::tests(&item.tests)) } else { String::new() };
    [
        state,
        span(item.wait_seconds),
        span(item.setup_seconds),
        span(item.run_seconds),
        item.attempts.to_string(),
        text::line(item.agent.as_deref().unwrap_or_default()),
        text::line(&item.name) + &tests,
    ]
}

fn write_notable(out: &mut dyn Write, connection: &Connection, job: &JobStatus) -> Result<()> {
    let tests = job.tests;
    if job.counts.finished() == job.counts.passed + job.counts.cancelled
        && tests.failed + tests.flaky + tests.quarantined == 0
    {
        return Ok(());
    }
    let mut items = Vec::new();
    for item in
        lookup::items(&*connection.farm, job.id, ItemFilter { notable: true, ..ItemFilter::default() })
    {
        items.extend(Some(item?).filter(|item| item.verdict != Some(Verdict::Cancelled)));
    }
    // Failures have the first claim to detail, and are printed last, where the eye is.
    items.sort_by_key(|item| (item.verdict == Some(Verdict::Passed), item.attempts == 0));
    let rest = items.split_off(items.len().min(ITEMS_IN_DETAIL));
    items.sort_by_key(|item| item.verdict != Some(Verdict::Passed));
    for item in &items {
        write_item(out, connection, job.id, item, Some(TESTS_IN_BRIEF))?;
    }
    if !rest.is_empty() {
        writeln!(out)?;
    }
    for item in rest.iter().take(ITEMS_BY_NAME) {
        writeln!(out, "{}", headline(item))?;
    }
    if let more @ 1.. = rest.len().saturating_sub(ITEMS_BY_NAME) {
        writeln!(out, "… and {more} more: {} show {}", connection.program, job.id)?;
    }
    Ok(())
}

fn headline(item: &ItemStatus) -> String {
    let why = if item.reason.is_empty() { text::tests(&item.tests) } else { text::line(&item.reason) };
    format!("{}  {}: {why}", text::verdict(item.verdict), style(text::line(&item.name)).bold())
}

fn write_item(
    out: &mut dyn Write,
    connection: &Connection,
    job: Uuid,
    item: &ItemStatus,
    limit: Option<u32>,
) -> Result<()> {
    let farm = &*connection.farm;
    writeln!(out, "\n{}", headline(item))?;
    let notable = item.tests.failed + item.tests.flaky + item.tests.quarantined;
    if notable > 0 {
        let tests = farm.tests(job, item.index, TestFilter { notable: true, limit })?;
        tests.iter().try_for_each(|test| write_test(out, test, limit.is_some()))?;
        if let more @ 1.. = notable.saturating_sub(tests.len() as u64) {
            writeln!(out, "  … and {more} more")?;
        }
    }
    if item.verdict == Some(Verdict::Passed) || item.executions == 0 {
        return Ok(());
    }
    match farm.log(job, item.index, LogQuery { tail: Some(LOG_TAIL_BYTES), ..LogQuery::default() }) {
        Ok(chunk) => {
            let log = String::from_utf8_lossy(&chunk.bytes.0);
            let start = log.trim_end().rmatch_indices('\n').nth(LOG_TAIL_LINES - 1).map_or(0, |(at, _)| at);
            writeln!(
                out,
                "  {}",
                style(if log.trim().is_empty() { "The log is empty." } else { "End of the log:" }).dim()
            )?;
            out.write_all(text::quoted(log[start..].trim_end(), "  | ", LOG_TAIL_LINES).as_bytes())?;
        }
        Err(error) => writeln!(out, "  The log cannot be read: {}", text::line(&error.message))?,
    }
    let dashes = if item.name.starts_with('-') { "-- " } else { "" };
    let (program, name) = (&connection.program, text::argument(&item.name));
    for (label, command) in [("Whole log:", "logs"), ("Details:  ", "show"), ("Reproduce:", "repro")] {
        writeln!(out, "  {} {program} {command} {job} {dashes}{name}", style(label).dim())?;
    }
    Ok(())
}

pub fn write_test(out: &mut dyn Write, test: &Test, in_brief: bool) -> std::io::Result<()> {
    let rule = test.rule.as_ref().filter(|&rule| !test.reruns.is_empty() || rule != "defaultOnFailure");
    let runs =
        if test.reruns.is_empty() { String::new() } else { format!("{} runs, ", test.reruns.len() + 1) };
    let rule = rule.map(|rule| format!(" ({runs}by {})", text::line(rule))).unwrap_or_default();
    writeln!(out, "  {} {}{}", text::status(test.status), text::line(&test.case.name), style(rule).dim())?;
    let Some(detail) = test.failure() else { return Ok(()) };
    let (message_lines, stack_lines) = match test.status {
        _ if !in_brief => (usize::MAX, usize::MAX),
        Status::Failed => (8, 6),
        _ => (2, 0),
    };
    out.write_all(text::quoted(&detail.message, "    | ", message_lines).as_bytes())?;
    if stack_lines > 0 && detail.stack.trim() != detail.message.trim() {
        write!(out, "{}", style(text::quoted(&detail.stack, "    | ", stack_lines)).dim())?;
    }
    Ok(())
}

/// All that is known of one item.
pub fn print_item(connection: &Connection, job: Uuid, detail: &ItemDetail) -> Result<()> {
    let mut out = super::stdout();
    for attempt in &detail.attempts {
        let (began, waited) = (text::time(attempt.started_at), text::duration(attempt.wait_seconds));
        writeln!(out, "{}", style(format!("{began}, after waiting {waited}")).dim())?;
        writeln!(out, "{}", text::block(&gyre_api::attempt::agent_log(std::slice::from_ref(attempt))))?;
    }
    write_item(&mut out, connection, job, &detail.status, None)?;
    Ok(out.flush()?)
}
