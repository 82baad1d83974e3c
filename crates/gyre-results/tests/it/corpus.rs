//! Files that other projects' runners wrote.

use std::path::PathBuf;

use gyre_results::{Counts, Format, read, read_file, write};

#[test]
#[ignore = "needs GYRE_CORPUS"]
fn real_files_give_their_counts_and_keep_them_when_converted() {
    let folder = PathBuf::from(std::env::var_os("GYRE_CORPUS").unwrap()).join("results");
    let table = std::fs::read_to_string(folder.join("expected.tsv")).unwrap();
    assert!(table.lines().count() > 1);
    for row in table.lines().skip(1) {
        let fields: Vec<&str> = row.split('\t').collect();
        let report = read_file(&folder.join(fields[0]));
        let counts = Counts::of(report.cases.iter().map(|case| case.outcome));
        let found = [counts.total(), counts.passed, counts.failed, counts.skipped].map(|n| n.to_string());
        assert_eq!(
            (report.format.unwrap().name(), found.join(" ")),
            (fields[1], fields[2..6].join(" ")),
            "{row}"
        );
        assert_eq!((&report.errors, &report.defect), (&Vec::new(), &None), "{row}");

        for format in Format::ALL {
            let mut bytes = Vec::new();
            write(format, &report, &mut bytes).unwrap();
            let again = read(&bytes[..]);
            assert_eq!((again.cases.len(), again.errors.len()), (report.cases.len(), 0), "{row} as {format}");
            for (after, before) in again.cases.iter().zip(&report.cases) {
                assert_eq!((&after.name, after.outcome), (&before.name, before.outcome), "{row} as {format}");
            }
        }
    }
}
