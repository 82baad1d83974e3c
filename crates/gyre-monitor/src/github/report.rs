//! A build's failures as Markdown and as annotations.

use gyre_api::job::TestFilter;
use gyre_core::ledger::Status;
use gyre_report::text;
use gyre_results::Detail;
use serde_json::{Value, json};

use crate::{Conclusion, Failure, Farm, Result};

/// As many annotations as one request may hold.
const MAX_FINDINGS: usize = 50;
const TESTS_PER_ITEM: u32 = 10;
/// A check run's summary holds 65,535.
const MAX_SUMMARY_BYTES: usize = 60_000;

/// A failed test or, where there is none, a failed item.
struct Finding<'a> {
    failure: &'a Failure,
    name: String,
    detail: Detail,
}

pub(super) struct Report<'a> {
    conclusion: &'a Conclusion,
    findings: Vec<Finding<'a>>,
}

impl<'a> Report<'a> {
    pub fn read(farm: &Farm, conclusion: &'a Conclusion) -> Result<Self> {
        let mut findings = Vec::new();
        for failure in &conclusion.failures {
            let Failure { job, item, .. } = failure;
            if findings.len() >= MAX_FINDINGS {
                break;
            } else if item.tests.failed == 0 {
                let detail = Detail { message: item.reason.clone(), ..Detail::default() };
                findings.push(Finding { failure, name: item.name.clone(), detail });
                continue;
            }
            let tests = farm.api.tests(
                *job,
                item.index,
                TestFilter { notable: true, limit: Some(TESTS_PER_ITEM) },
            )?;
            findings.extend(tests.into_iter().filter(|test| test.status == Status::Failed).map(|test| {
                Finding { failure, detail: test.failure().cloned().unwrap_or_default(), name: test.case.name }
            }));
        }
        findings.truncate(MAX_FINDINGS);
        Ok(Self { conclusion, findings })
    }

    pub fn markdown(&self) -> String {
        let Conclusion { jobs, problems, failures, .. } = self.conclusion;
        let mut lines = vec![format!("### {}\n", if self.conclusion.passed() { "Passed" } else { "Failed" })];
        lines.extend(problems.iter().map(|problem| format!("- {}", literal(problem))));
        if !failures.is_empty() {
            let (items, tests) =
                (failures.len() as u64, failures.iter().map(|it| it.item.tests.failed).sum());
            lines.push(format!(
                "\n{} and {} did not pass.",
                text::count(items, "item"),
                text::count(tests, "test")
            ));
            lines.push("\n| Failure | Item | Queue | Message | Log |\n|---|---|---|---|---|".to_owned());
        }
        lines.extend(self.findings.iter().map(|Finding { failure, name, detail }| {
            let cells = [name, &failure.item.name, &failure.queue, &detail.message].map(|cell| literal(cell));
            let link = failure.log.as_ref().map(|link| format!("[log](<{link}>)")).unwrap_or_default();
            format!("| {} | {link} |", cells.join(" | "))
        }));
        lines.push("\n| Job | Queue | Items | Tests |\n|---|---|---|---|".to_owned());
        lines.extend(jobs.iter().map(|job| {
            let repeats =
                job.retry_of.map(|old| format!(", repeats {}", text::short(old))).unwrap_or_default();
            let (queue, items, tests) =
                (literal(job.queue.as_str()), text::items(&job.counts), text::tests(&job.tests));
            format!("| {}{repeats} | {queue} | {items} | {tests} |", text::short(job.id))
        }));

        let mut summary = String::new();
        for line in lines {
            if summary.len() + line.len() > MAX_SUMMARY_BYTES {
                return summary + "\nThe rest is left out.\n";
            }
            summary.extend([&line, "\n"]);
        }
        summary
    }

    /// Annotations are plain text.
    pub fn annotations(&self, workspace: Option<&str>) -> Vec<Value> {
        let annotation = |Finding { failure, name, detail }: &Finding| {
            let (path, line) =
                workspace.and_then(|root| source_line(&detail.stack, root)).unwrap_or((".github".into(), 1));
            json!({
                "path": path,
                "start_line": line,
                "end_line": line,
                "annotation_level": "failure",
                "title": text::clip(&text::line(name), 255),
                "message": format!("{}\n\n{failure}", text::clip(&detail.message, 4000)).trim_start(),
                "raw_details": text::clip(&detail.stack, 16_000),
            })
        };
        self.findings.iter().map(annotation).collect()
    }
}

/// `text` as a code span that a table cell can hold. Within one, nothing is markup, a mention or a link.
fn literal(text: &str) -> String {
    let plain = text::line(&text::clip(text.trim(), 200)).replace('`', "'").replace('|', "¦");
    if plain.is_empty() { plain } else { format!("`{plain}`") }
}

/// The first place under `root` that a stack names, as `path:7` or as .NET's `path:line 7`.
fn source_line(stack: &str, root: &str) -> Option<(String, u32)> {
    stack.lines().find_map(|frame| {
        let (path, rest) = frame.split_once(root)?.1.strip_prefix(['/', '\\'])?.split_once(':')?;
        let digits = rest.trim_start_matches("line ").split(|c: char| !c.is_ascii_digit()).next()?;
        Some((
            path.replace('\\', "/"),
            digits.parse().ok().filter(|line| (1..=i32::MAX as u32).contains(line))?,
        ))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_leave_its_cell() {
        assert_eq!(literal("a`|\n<img src=x> @all"), "`a'¦\\n<img src=x> @all`");
    }

    #[test]
    fn stacks_point_into_the_repository() {
        let stack = "at Assert.Equal() in /_/Assert.cs:line 3\nat T.M() in /w/app/src/T.cs:line 12";
        assert_eq!(source_line(stack, "/w/app"), Some(("src/T.cs".into(), 12)));
        assert_eq!(source_line("at f (/w/app/a.js:7:3)", "/w/app"), Some(("a.js".into(), 7)));
        assert_eq!(source_line("at f (/w/apple/a.js:7:3)", "/w/app"), None);
    }
}
