//! Which result files count, and what is reported of them.

use crate::support::{Sandbox, assert_contains, counts, item};

#[test]
fn exit_0_with_a_failed_test_is_red_and_the_report_leads_to_the_cause() {
    let sandbox = Sandbox::with_tests(
        "echo '##vso[task.complete] last words'; report testResults.xml good+ bad- left~",
        "",
    );
    let report = sandbox.gyre(&["run"]).expect(1).stdout;
    for part in
        ["1 of 3 tests failed", "C.bad", "it broke", "at Line.One", "last words", "gyre logs ", "gyre repro "]
    {
        assert_contains(&report, part);
    }
    assert!(!report.contains("##vso["), "{report}");
    let shown = sandbox.gyre(&["show", "last", "--json"]).expect(1).json();
    assert_eq!(counts(item(&shown["jobs"][0], "a")), [3, 1, 1, 1, 0, 0]);
}

#[test]
fn files_are_found_in_both_folders_once_each() {
    let command = r#"up=$HELIX_WORKITEM_UPLOAD_ROOT
        report one/junit.xml same+; report two/junit.xml same+; cp one/junit.xml "$up/copy.testResults.xml"
        report "$up/deep/TEST-b.xml" b+; report odd.out c+; ln -s one/junit.xml link.trx
        report notes.xml ignored-; echo '<data/>' >test-input.xml"#;
    assert_eq!(counts(item(&Sandbox::with_tests(command, "results = '*.out'").run(0), "a"))[0], 4);
}

#[test]
fn a_file_in_the_payload_decides_nothing_unless_asked_for() {
    for (more, command, exit_code, total) in [
        ("", "true", 0, 0),
        ("", "report junit.xml new+", 0, 1),
        ("read_payload_results = true", "true", 1, 1),
    ] {
        let sandbox = Sandbox::with_tests(command, &format!("payload = 'files'\n{more}"));
        sandbox.write("files/junit.xml", "<testsuite><testcase name='old'><failure/></testcase></testsuite>");
        assert_eq!(counts(item(&sandbox.run(exit_code), "a"))[0], total, "{more} {command}");
    }
}

#[test]
fn neither_modes_nor_moves_change_what_counts() {
    let hidden = "cd $HELIX_WORKITEM_UPLOAD_ROOT; report d/junit.xml a-; chmod 000 d; chmod 300 .";
    assert_eq!(counts(item(&Sandbox::with_tests(hidden, "").run(1), "a"))[2], 1);
    let moved = Sandbox::with_tests("mv old new", "payload = 'files'\nexpects_results = true");
    moved.write("files/old/junit.xml", "<testsuite><testcase name='stale'/></testsuite>");
    assert_eq!(item(&moved.run(1), "a")["reason"], "it left no test results");
}

#[test]
fn helixs_own_report_counts_where_there_is_no_other_and_is_never_kept() {
    let write = r#"echo '{"azdo": {"access_token": "hush"}, "results": [{"name": "t", "result": "Fail"}]}' >__test_report_v2.json"#;
    for more in ["", "report junit.xml t-"] {
        let sandbox = Sandbox::with_tests(&format!("{write}\n{more}"), "");
        assert_eq!(counts(item(&sandbox.run(1), "a"))[..3], [1, 0, 1]);
        assert!(!sandbox.gyre(&["files", "last", "a"]).expect(0).stdout.contains("__test_report"));
    }
}

#[test]
fn an_interrupted_pytest_run_is_red() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "junit.xml",
        "<testsuite name='pytest'><testcase name='a'/><testcase time='0.000'/></testsuite>",
    );
    assert_eq!(sandbox.gyre(&["results", "--json", "junit.xml"]).expect(1).json()["total"], 1);
}

#[test]
fn a_file_that_cannot_be_trusted_is_red() {
    let cut = "echo \"<testsuite><testcase name='whole'/><testcase na\" >junit.xml";
    for (command, total) in [
        (cut, 1),
        (": >junit.xml", 0),
        ("echo '<html/>' >junit.xml", 0),
        ("mkfifo $HELIX_WORKITEM_UPLOAD_ROOT/junit.xml", 0),
    ] {
        let job = Sandbox::with_tests(command, "").run(1);
        assert_eq!(counts(item(&job, "a"))[0], total, "{command}");
        assert_contains(item(&job, "a")["reason"].as_str().unwrap(), "junit.xml");
    }
    Sandbox::with_tests("true", "results = 'out.xml'").run(1);
}

#[test]
fn the_merged_report_has_every_test_and_each_unexplained_failure() {
    let more = "[[item]]\nname = 'no tests'\ncommand = 'true'\n[[item]]\nname = 'breaks'\ncommand = 'report junit.xml c+; exit 3'";
    let sandbox = Sandbox::with_tests("report junit.xml a+ b-; exit 1", more);
    sandbox.gyre(&["run", "--junit", "out/all.xml"]).expect(1);
    let merged = sandbox.gyre(&["results", "--json", "out/all.xml"]).expect(1).json();
    assert_eq!([&merged["total"], &merged["passed"], &merged["failed"]], [5, 3, 2]);

    sandbox.write("all.trx", sandbox.gyre(&["results", "out/all.xml", "--to", "TRX"]).expect(1).stdout);
    assert_contains(&sandbox.gyre(&["results", "all.trx"]).expect(1).stdout, "5 tests: 3 passed, 2 failed");
    assert_contains(&sandbox.gyre(&["results", "absent.xml"]).expect(2).stderr, "absent.xml");
}

#[test]
#[ignore = "needs the corpus"]
fn every_corpus_file_has_its_counts() {
    let corpus = std::path::PathBuf::from(std::env::var_os("GYRE_CORPUS").unwrap()).join("results");
    let expected = std::fs::read_to_string(corpus.join("expected.tsv")).unwrap();
    let rows: Vec<Vec<&str>> = expected.lines().skip(1).map(|row| row.split('\t').collect()).collect();
    assert!(rows.len() > 40);
    for row in rows {
        let read = Sandbox::new().gyre(&["results", "--json", corpus.join(row[0]).to_str().unwrap()]).json();
        assert_eq!(
            ["total", "passed", "failed", "skipped"].map(|key| read[key].to_string()),
            row[2..6],
            "{}",
            row[0]
        );
    }
}

#[test]
#[ignore = "needs pytest and networkx"]
fn a_real_suite_has_the_counts_that_its_own_runner_gives() {
    let pytest = "python3 -m pytest -q -p no:cacheprovider --pyargs";
    let sandbox = Sandbox::with_spec(&format!(
        "[[item]]\nname = '{{{{part}}}}'\ncommand = '{pytest} networkx.{{{{part}}}} --junitxml=junit.xml'
         results = 'junit.xml'\nmatrix.part = ['classes', 'utils']"
    ));
    let script = format!("{pytest} networkx.classes networkx.utils | tail -n 1");
    let own = std::process::Command::new("sh")
        .args(["-c", &script])
        .current_dir(sandbox.path(""))
        .output()
        .unwrap();
    let summary = String::from_utf8(own.stdout).unwrap().replace(',', "");
    let words: Vec<&str> = summary.split_whitespace().collect();
    let own = |what| {
        words.windows(2).find(|pair| pair[1] == what).map_or(0, |pair| pair[0].parse::<u64>().unwrap())
    };
    assert!(own("passed") > 1000, "{summary}");
    assert_eq!(counts(&sandbox.run(0))[1..4], [own("passed"), 0, own("skipped") + own("xfailed")]);
}
