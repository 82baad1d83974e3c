//! One item's tests as Azure DevOps results. The same item always gives the same results, in the same order.

use std::collections::HashMap;

use gyre_api::job::{ItemDetail, ItemStatus, TestFilter};
use gyre_api::log::LogPosition;
use gyre_core::ledger::{Status, Test};
use gyre_core::verdict::Verdict;
use gyre_report::{junit, text};
use gyre_results::{Detail, Outcome, TestCase};
use serde::Serialize;
use serde_json::{Value, json};
use uuid::Uuid;

use super::attachments::{Attachment, Content};
use super::{Attachments, Style, names};
use crate::{Farm, Result};

/// Of one result, with its sub-results. A test with more rows is sent as several results.
const MAX_NODES: usize = 950;
const MAX_STACK: usize = 1000;
const MAX_MESSAGE: usize = 4000;
const MAX_NAME: usize = 4096;
/// An item's logs are attached to this many of its tests. The others have the link.
const TESTS_WITH_LOGS: usize = 10;

/// A result, or a sub-result.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Node {
    #[serde(flatten)]
    header: Option<Header>,
    #[serde(skip_serializing_if = "String::is_empty")]
    display_name: String,
    outcome: &'static str,
    duration_in_ms: u64,
    #[serde(skip_serializing_if = "String::is_empty")]
    error_message: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    stack_trace: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    result_group_type: Option<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sub_results: Vec<Node>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    custom_fields: Vec<Value>,
    #[serde(skip)]
    pub attachments: Vec<Attachment>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Header {
    test_case_title: String,
    automated_test_name: String,
    automated_test_storage: String,
    automated_test_type: &'static str,
    priority: u8,
    state: &'static str,
    comment: String,
}

impl Node {
    pub fn nodes(&self) -> usize {
        1 + self.sub_results.iter().map(Self::nodes).sum::<usize>()
    }

    /// The text that it holds, with its attachments.
    pub fn bytes(&self) -> usize {
        let title = self.header.as_ref().map_or(0, |header| header.test_case_title.len() * 2);
        let own = title + self.display_name.len() + self.error_message.len() + self.stack_trace.len();
        own + self
            .attachments
            .iter()
            .map(Attachment::bytes)
            .chain(self.sub_results.iter().map(Self::bytes))
            .sum::<usize>()
    }

    fn group(kind: &'static str, display_name: String, outcome: &'static str, members: Vec<Self>) -> Self {
        let telling = members.iter().find(|member| member.outcome == "Failed").unwrap_or(&members[0]);
        Self {
            display_name,
            outcome,
            duration_in_ms: members.iter().fold(0, |sum, member| member.duration_in_ms.saturating_add(sum)),
            error_message: telling.error_message.clone(),
            stack_trace: telling.stack_trace.clone(),
            result_group_type: Some(kind),
            sub_results: members,
            ..Self::default()
        }
    }
}

fn field(name: &str, value: impl Serialize) -> Value {
    json!({"fieldName": name, "value": value})
}

/// One time that a test ran.
struct Showing<'a> {
    execution: u32,
    outcome: Outcome,
    seconds: f64,
    detail: Option<&'a Detail>,
}

pub(super) struct Item<'a> {
    farm: &'a Farm,
    job: Uuid,
    status: &'a ItemStatus,
    style: Style,
    /// The log of each execution that the tests went through, if they are of interest.
    logs: Vec<LogPosition>,
    tests_with_logs: usize,
}

impl<'a> Item<'a> {
    /// Its results, and its logs if no result holds them.
    pub fn read(
        farm: &'a Farm,
        job: Uuid,
        status: &'a ItemStatus,
        style: Style,
    ) -> Result<(Vec<Node>, Vec<Attachment>)> {
        let counts = status.tests;
        let is_notable =
            status.verdict != Some(Verdict::Passed) || counts.failed + counts.flaky + counts.quarantined > 0;
        let wants_logs = is_notable || style.attachments == Attachments::All;
        let logs = if wants_logs { logs(&farm.api.item(job, status.index)?) } else { Vec::new() };
        let mut tests = match counts.total {
            0 => Vec::new(),
            _ => farm.api.tests(job, status.index, TestFilter::default())?,
        };
        if let Some(case) = junit::stand_in(status).filter(|_| counts.total > 0 || style.inline) {
            let status = if case.outcome == Outcome::Passed { Status::Passed } else { Status::Failed };
            let execution = logs.len() as u32;
            tests.push(Test { case, execution, status, reruns: Vec::new(), rule: None, may_rerun: false });
        }

        let mut item = Self { farm, job, status, style, logs, tests_with_logs: 0 };
        let results = item.results(&tests);
        let is_unheld = item.tests_with_logs == 0 && style.attachments != Attachments::None;
        let prefix = format!("{}.{}.", status.index, status.name);
        let unheld = item.logs.iter().filter(|_| is_unheld).map(|&at| item.console(&prefix, at));
        Ok((results, unheld.collect()))
    }

    fn results(&mut self, tests: &[Test]) -> Vec<Node> {
        let mut groups: Vec<Vec<&Test>> = Vec::new();
        let mut place_of = HashMap::new();
        for test in tests {
            let case = &test.case;
            let key = (names::identity(case, self.style.fully_qualified), &case.class, &case.assembly);
            let place = *place_of.entry(key).or_insert(groups.len());
            groups.resize_with(groups.len().max(place + 1), Vec::new);
            groups[place].push(test);
        }
        let comment =
            json!({"HelixJobId": self.job, "HelixWorkItemName": text::clip(&self.status.name, 150)})
                .to_string();
        let mut results = Vec::new();
        for group in groups {
            let case = &group[0].case;
            let identity = text::clip(names::identity(case, self.style.fully_qualified), MAX_NAME);
            let mut rows: Vec<Node> = group.iter().map(|test| self.test(test)).collect();
            let is_alone = rows.len() == 1;
            if !is_alone {
                rows = data_driven(&identity, rows);
            }
            for mut result in rows {
                let title = std::mem::take(&mut result.display_name);
                let is_own_name = is_alone && !self.style.fully_qualified;
                result.header = Some(Header {
                    automated_test_name: if is_own_name { title.clone() } else { identity.to_string() },
                    test_case_title: title,
                    automated_test_storage: text::clip(
                        case.assembly.as_deref().unwrap_or(&self.status.name),
                        256,
                    )
                    .into(),
                    automated_test_type: "helix",
                    priority: 1,
                    state: "Completed",
                    comment: comment.clone(),
                });
                results.push(result);
            }
        }
        results
    }

    fn test(&mut self, test: &Test) -> Node {
        let outcome = match test.status {
            Status::Passed | Status::Flaky => "Passed",
            Status::Failed => "Failed",
            Status::Skipped => "NotExecuted",
            Status::Quarantined => "NotApplicable",
        };
        let is_notable = !matches!(test.status, Status::Passed | Status::Skipped);
        let has_logs = is_notable
            && self.style.attachments != Attachments::None
            && self.tests_with_logs < TESTS_WITH_LOGS;
        self.tests_with_logs += usize::from(has_logs);
        let title = text::clip(&names::title(&test.case, self.style.fully_qualified), MAX_NAME).into_owned();
        let mut showings = showings(test);
        if !is_notable || showings.len() == 1 {
            let last = showings.iter().rposition(|it| it.outcome != Outcome::Skipped).unwrap_or(0);
            return Node { outcome, ..self.leaf(title, &showings[last], has_logs) };
        }
        showings.drain(..showings.len().saturating_sub(MAX_NODES - 2));
        let attempts = showings.iter().enumerate().map(|(earlier, showing)| Node {
            custom_fields: Vec::from_iter((earlier > 0).then(|| field("AttemptId", earlier))),
            ..self.leaf(format!("Attempt #{} - {title}", earlier + 1), showing, has_logs)
        });
        let attempts = attempts.collect();
        let flaky = (test.status == Status::Flaky).then(|| field("IsTestResultFlaky", true));
        let custom_fields = flaky.into_iter().chain([field("AttemptId", showings.len() - 1)]).collect();
        Node { custom_fields, ..Node::group("rerun", title, outcome, attempts) }
    }

    fn leaf(&self, display_name: String, showing: &Showing, has_log: bool) -> Node {
        let outcome = match showing.outcome {
            Outcome::Passed => "Passed",
            Outcome::Failed => "Failed",
            Outcome::Skipped => "NotExecuted",
        };
        let duration_in_ms = gyre_api::seconds(showing.seconds).as_millis() as u64;
        let mut node = Node { display_name, outcome, duration_in_ms, ..Node::default() };
        let has_failed = showing.outcome == Outcome::Failed;
        if let Some(Detail { message, stack, output, .. }) = showing.detail {
            node.error_message = text::clip(message, MAX_MESSAGE).into();
            node.stack_trace = text::clip(stack, MAX_STACK).into();
            if self.style.attachments == Attachments::All
                || (has_failed && self.style.attachments == Attachments::Failed)
            {
                let is_cut = node.error_message != *message || node.stack_trace != *stack;
                let whole = is_cut.then(|| ("failure.txt", format!("{message}\n\n{stack}")));
                let texts = whole
                    .into_iter()
                    .chain((!output.trim().is_empty()).then(|| ("output.txt", output.clone())));
                node.attachments.extend(texts.map(|(name, text)| Attachment::new(name, Content::Text(text))));
            }
        }
        let log = self.logs.get((showing.execution as usize).wrapping_sub(1)).copied();
        if let Some(link) =
            self.farm.log_link(self.job, self.status.index, log).filter(|_| has_failed && log.is_some())
        {
            node.error_message = format!("{}\n\nLog: {link}", node.error_message).trim_start().to_owned();
        }
        node.attachments.extend(log.filter(|_| has_log).map(|at| self.console("", at)));
        node
    }

    fn console(&self, prefix: &str, at: LogPosition) -> Attachment {
        let name = format!("{}console.{:04}{:04}.log", text::clip(prefix, 80), at.attempt, at.execution);
        Attachment::new(&name, Content::Console { index: self.status.index, at })
    }
}

fn showings(test: &Test) -> Vec<Showing<'_>> {
    let TestCase { outcome, seconds, ref detail, .. } = test.case;
    let first = Showing { execution: test.execution, outcome, seconds, detail: detail.as_deref() };
    let mut showings = match first.detail {
        // The test's own runner retried it, and the detail is that of the failure.
        Some(detail) if detail.runner_retries > 0 && outcome == Outcome::Passed => {
            vec![
                Showing { outcome: Outcome::Failed, seconds: 0.0, ..first },
                Showing { detail: None, ..first },
            ]
        }
        _ => vec![first],
    };
    showings.extend(test.reruns.iter().map(|rerun| Showing {
        execution: rerun.execution,
        outcome: rerun.outcome,
        seconds: rerun.seconds,
        detail: rerun.detail.as_deref(),
    }));
    showings
}

fn data_driven(name: &str, rows: Vec<Node>) -> Vec<Node> {
    let is_among_rows = |outcome: &&str| rows.iter().any(|row| row.outcome == *outcome);
    let outcome =
        ["Failed", "Passed", "NotApplicable"].into_iter().find(is_among_rows).unwrap_or("NotExecuted");
    let mut rows = rows.into_iter().peekable();
    let mut results = Vec::new();
    while rows.peek().is_some() {
        let mut nodes = 1;
        let mut fits = |row: &Node| {
            nodes += row.nodes();
            nodes <= MAX_NODES
        };
        let part = std::iter::from_fn(|| rows.next_if(&mut fits)).collect();
        results.push(Node::group("dataDriven", name.to_owned(), outcome, part));
    }
    results
}

/// Tests go on from one attempt to the next, but not from one that a machine's fault ended.
fn logs(item: &ItemDetail) -> Vec<LogPosition> {
    let main = item.main_attempt().map_or(0, |attempt| attempt.number);
    let went_on = |number| {
        item.attempts.iter().any(|it| it.number == number && it.record.judgement.verdict != Verdict::Error)
    };
    let starts = item.consoles().map(|(_, at, _)| at);
    starts.filter(|at| at.attempt == main || (at.attempt < main && went_on(at.attempt))).collect()
}
