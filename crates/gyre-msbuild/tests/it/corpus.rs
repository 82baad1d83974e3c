//! The cases under `tests/corpus`, whose answers come from real MSBuild on Linux.
#![cfg(unix)]

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::support::outputs;

#[test]
fn every_case_matches_msbuild() {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/corpus");
    let copy = tempfile::tempdir().unwrap();
    for entry in walkdir::WalkDir::new(&corpus).min_depth(1).into_iter().map(Result::unwrap) {
        let to = copy.path().join(entry.path().strip_prefix(&corpus).unwrap());
        if entry.path().is_dir() { fs::create_dir(to) } else { fs::copy(entry.path(), to).map(drop) }
            .unwrap();
    }
    let cases: Vec<_> =
        fs::read_dir(copy.path()).unwrap().map(|e| e.unwrap().path()).filter(|p| p.is_dir()).collect();
    assert!(cases.len() >= 30);
    let mut failures = Vec::new();
    for case in cases {
        let expected: Vec<Value> =
            serde_json::from_slice(&fs::read(case.join("expected.json")).unwrap()).unwrap();
        match outputs(&case.join("case.proj")) {
            Ok(actual) if actual == expected => {}
            Ok(actual) => {
                let first = actual
                    .iter()
                    .zip(&expected)
                    .position(|(a, b)| a != b)
                    .unwrap_or(actual.len().min(expected.len()));
                failures.push(format!(
                    "{}: got {:?}, expected {:?}",
                    case.display(),
                    actual.get(first),
                    expected.get(first)
                ));
            }
            Err(error) => failures.push(error.to_string()),
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
