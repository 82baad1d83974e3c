//! What an app's results say, whatever its exit code says.

use std::fs::File;
use std::path::{Path, PathBuf};

use gyre_results::Outcome;

use crate::exit::{Code, Result, bail};
use crate::files;

pub const FILE_NAME: &str = "testResults.xml";
pub const COVERAGE_FILE_NAME: &str = "coverage.cobertura.xml";
const FAILURES_LISTED: usize = 50;

/// Reads the TestRunner's closing line, `Tests run: 9 Passed: 8 Inconclusive: 0 Failed: 1 ...`.
pub fn failures_in_summary(line: &str) -> Option<u64> {
    let counts = line.split_once("Tests run: ")?.1.split_once(" Passed: ")?.1;
    counts.split_once("Failed: ")?.1.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

pub fn check_count(failed: u64) -> Result {
    if failed > 0 {
        bail!(TESTS_FAILED, "Tests failed: {failed}");
    }
    Ok(())
}

/// An app that is expected to exit with a failure may have failed tests, but not unusable results.
pub fn excuse(check: Result, expected_code: i32) -> Result {
    check.or_else(|failure| {
        if expected_code != 0 && failure.code == Code::TESTS_FAILED { Ok(()) } else { Err(failure) }
    })
}

/// The result files among those that an app's path stood for: a lone file, or a folder's XML.
pub fn among(mut files: Vec<PathBuf>) -> Vec<PathBuf> {
    if files.len() > 1 {
        files.retain(|file| file.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("xml")));
    }
    files
}

/// Passes only whole results, as XML or text, with no failure. Others fail with the code `unusable`.
pub fn check_file(path: &Path, unusable: Code) -> Result {
    let refuse =
        |cause: String| unusable.because(format!("No usable results in {}: {cause}", path.display()));
    let mut failures = Vec::new();
    let file = File::open(path).map_err(|cause| refuse(cause.to_string()))?;
    let summary = gyre_results::stream(file, |case| {
        if case.outcome == Outcome::Failed && failures.len() < FAILURES_LISTED {
            failures.push(case.name);
        }
    });
    if let (None, Some(defect)) = (summary.format, &summary.defect) {
        let text = files::read_text(path).map_err(|failure| refuse(failure.message))?;
        let marked = text.lines().filter(|line| line.contains("[FAIL]")).count() as u64;
        let counted = text.lines().filter_map(failures_in_summary).max();
        return check_count(counted.ok_or_else(|| refuse(defect.to_string()))?.max(marked));
    }
    let gyre_results::Counts { passed, failed, skipped } = summary.counts;
    let total = summary.counts.total();
    info!("Tests run: {total} Passed: {passed} Inconclusive: 0 Failed: {failed} Ignored: {skipped}");
    for failure in failures.iter().chain(&summary.errors) {
        error!("Failed: {failure}");
    }
    if let Some(defect) = summary.defect {
        return Err(refuse(defect.to_string()));
    }
    if total == 0 {
        warning!("{} holds no tests", path.display());
    }
    check_count(failed + summary.errors.len() as u64)
}
