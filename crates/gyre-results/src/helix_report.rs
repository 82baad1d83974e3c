//! The JSON file in which Helix's reporter, or a runner that knows of it, leaves its results.

use std::io::{BufReader, Read};

use serde::Deserialize;

use crate::{Defect, DefectKind, Detail, Outcome, Report, TestCase};

/// The file also holds a pipeline's token, so it must never be kept or quoted.
pub const HELIX_REPORT_NAME: &str = "__test_report_v2.json";

#[derive(Deserialize)]
struct File {
    results: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    name: String,
    result: String,
    duration_seconds: Option<f64>,
    exception_type: Option<String>,
    failure_message: Option<String>,
    stack_trace: Option<String>,
    skip_reason: Option<String>,
}

pub fn read_helix_report(input: impl Read) -> Report {
    let decoded = encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).build(input);
    match serde_json::from_reader::<_, File>(BufReader::new(decoded)) {
        Ok(file) => {
            Report { cases: file.results.into_iter().filter_map(case).collect(), ..Report::default() }
        }
        Err(error) => {
            let position = Some((error.line() as u64, error.column() as u64));
            let defect =
                Defect { position, ..Defect::new(DefectKind::Malformed, "is not a whole test report") };
            Report { defect: Some(defect), ..Report::default() }
        }
    }
}

fn case(entry: Entry) -> Option<TestCase> {
    let outcome = match entry.result.to_ascii_lowercase().as_str() {
        // The reporter invents this one when it finds no results.
        "pass" if entry.name.ends_with(".WorkItemExecution") => return None,
        "pass" => Outcome::Passed,
        "skip" => Outcome::Skipped,
        _ => Outcome::Failed,
    };
    let detail = (outcome != Outcome::Passed).then(|| Detail {
        message: entry.failure_message.or(entry.skip_reason).unwrap_or_default(),
        stack: entry.stack_trace.unwrap_or_default(),
        exception_type: entry.exception_type.unwrap_or_default(),
        ..Detail::default()
    });
    let (name, seconds) = (entry.name.replace('\0', "\u{fffd}"), entry.duration_seconds.unwrap_or_default());
    Some(TestCase {
        name,
        display_name: None,
        class: None,
        assembly: None,
        outcome,
        seconds,
        detail: detail.map(Box::new),
    })
}
