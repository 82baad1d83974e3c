use std::collections::HashMap;
use std::fs;

use gyre_results::Counts;
use gyre_runner::{Filter, Format, Outcome, Registered, Report, Runner, TestInfo};

mod math {
    #[gyre_runner::test]
    fn adds() {}

    #[gyre_runner::test(category = "slow")]
    fn divides() {
        panic!("<\"odd\" & \u{1}>");
    }
}

#[gyre_runner::test(skip = "later")]
fn waits() {}

fn run(words: &str) -> Report {
    let filter = Filter::from_arguments(words.split(' ').map(str::to_owned));
    gyre_runner::run(&mut Registered::new(), &filter, &mut |_| {})
}

#[test]
fn filters_select_by_name_class_and_category() {
    for (words, counts) in [
        ("--own word", [1, 1, 1]),
        ("-m it.math.adds --class=it", [1, 0, 1]),
        ("-c it.math --skip-category slow", [1, 0, 0]),
        ("--skip-class it.math", [0, 0, 1]),
        ("--method=misspelt", [0, 1, 0]),
    ] {
        assert_eq!(run(words).counts(), counts, "{words}");
    }
}

#[test]
fn every_format_reads_back() {
    for format in [Format::Xunit, Format::Nunit2, Format::Nunit3] {
        let read = gyre_results::read(run("").to_xml(format).as_bytes());
        assert_eq!((&read.defect, &read.errors[..]), (&None, &[][..]), "{format:?}");
        let counts = Counts::of(read.cases.iter().map(|case| case.outcome));
        assert_eq!(counts, Counts { passed: 1, failed: 1, skipped: 1 });
        assert_eq!(read.cases[2].name, "it.math.divides");
        assert_eq!(read.cases[2].detail.as_ref().unwrap().message, "<\"odd\" & \u{fffd}>");
    }
}

#[test]
fn the_android_entry_point_takes_the_instrumentations_arguments() {
    let folder = tempfile::tempdir().unwrap();
    let run = |arguments: &[(&str, &str)]| {
        let arguments = arguments.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        gyre_runner::android::run(&mut Registered::new(), &arguments, folder.path()).map(HashMap::from)
    };
    assert_eq!(run(&[]).unwrap()["return-code"], "1");
    let bundle = run(&[("include-method", "it.waits it.math.adds"), ("results-file-name", "r.xml")]).unwrap();
    assert_eq!(bundle["return-code"], "0");
    assert!(bundle["test-results-path"].ends_with("r.xml"));
    assert_eq!(gyre_results::read_file(bundle["test-results-path"].as_ref()).cases.len(), 2);

    let lists =
        [("exclude-categories-dir", folder.path().to_str().unwrap()), ("exclude-categories-file", "x.txt")];
    assert!(run(&lists).unwrap_err().to_string().contains("x.txt"));
    fs::write(folder.path().join("x.txt"), "\u{feff}category=slow\r\n").unwrap();
    fs::write(folder.path().join("a.ignore"), "# why\nit.waits\n").unwrap();
    assert!(run(&lists).unwrap()["test-execution-summary"].starts_with("Tests run: 1 Passed: 1"));
}

#[test]
fn a_custom_runner_supplies_its_own_tests() {
    struct Primes([u32; 2]);
    impl Runner for Primes {
        fn tests(&self) -> Vec<TestInfo> {
            self.0
                .map(|n| TestInfo { class: "odd".into(), method: n.to_string(), ..TestInfo::default() })
                .into()
        }

        fn run(&mut self, index: usize) -> Outcome {
            if self.0[index] % 2 == 1 { Outcome::Passed } else { Outcome::Failed("even".into()) }
        }
    }
    let mut lines = Vec::new();
    gyre_runner::run(&mut Primes([2, 3]), &Filter::default(), &mut |line| lines.push(line.to_owned()));
    assert_eq!(lines, ["[FAIL] odd.2\neven", "[PASS] odd.3"]);
}
