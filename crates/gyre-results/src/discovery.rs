//! The one rule for which files are taken for results without being named.

const ENDINGS: &[&str] = &[
    // Helix's.
    ".trx",
    "testresults.xml",
    "test-results.xml",
    "test_results.xml",
    "junit-results.xml",
    "junitresults.xml",
    // What common runners and their manuals choose.
    "testresult.xml",
    "junit.xml",
    "xunit.xml",
    "nunit.xml",
    "xunit-results.xml",
    "nunit-results.xml",
    "test_detail.xml",
];
const XML_BEGINNINGS: &[&str] = &["test-", "junit-", "junit_", "junit."];

/// Whether the name is also one that a test might give its own data, as `test-input.xml` is.
pub fn is_doubtful_name(file_name: &str) -> bool {
    let name = file_name.to_ascii_lowercase();
    !ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// Whether a file's name, without its folder, is one that test runners give their results. Case is ignored.
pub fn is_result_name(file_name: &str) -> bool {
    let name = file_name.to_ascii_lowercase();
    // macOS archives carry a binary `._NAME` beside each file.
    !name.starts_with("._")
        && (ENDINGS.iter().any(|ending| name.ends_with(ending))
            || name.ends_with(".xml") && XML_BEGINNINGS.iter().any(|beginning| name.starts_with(beginning)))
}
