//! `test-configuration.json` at work.

use crate::support::{Sandbox, assert_contains, counts, item};

const RERUN: &str = r#"{"defaultOnFailure": "rerun", "localRerunCount": 2}"#;

fn first_then(first: &str, then: &str) -> String {
    format!("echo execution $GYRE_EXECUTION; if [ -e ran ]; then {then}; else touch ran; {first}; fi")
}

#[test]
fn a_flaky_test_passes_on_rerun_and_every_execution_is_kept() {
    let command =
        first_then("report junit.xml a- b+; exit 1", "test ! -e junit.xml && report junit.xml a+ b+");
    let sandbox =
        Sandbox::with_tests(&command, "").with_rules("{\n\"retryOnRules\": [{\"testName\": \"c.A\"},],\n}");
    let job = sandbox.run(0);
    assert_eq!(
        (counts(item(&job, "a")), item(&job, "a")["executions"].as_u64()),
        ([2, 2, 0, 0, 0, 1], Some(2))
    );
    assert_eq!(sandbox.log("a"), "execution 2\n");
    sandbox.gyre(&["files", "last", "a", "--out", "out"]).expect(0);
    assert_eq!(sandbox.read("out/console.00010001.log"), "execution 1\n");
    assert_contains(&sandbox.read("out/gyre/execution-1/work/junit.xml"), "it broke");
    assert_contains(
        &sandbox.read("out/run_client.log"),
        "indicates 'RERUN', re-executing workitem...\n  C.a: rerun by retryOnRules[0], line 2",
    );
}

#[test]
fn a_test_that_always_fails_is_reported_once() {
    let job = Sandbox::with_tests("report junit.xml a-", "").with_rules(RERUN).run(1);
    assert_eq!(
        (counts(item(&job, "a")), item(&job, "a")["executions"].as_u64()),
        ([1, 0, 1, 0, 0, 0], Some(3))
    );
}

#[test]
fn a_rerun_can_be_narrowed_and_the_result_is_still_complete() {
    let command =
        first_then("report junit.xml a+ b- c-", "cat \"$GYRE_RERUN_TESTS\"; report junit.xml b+ c+");
    let sandbox = Sandbox::with_tests(&command, "").with_rules(RERUN);
    assert_eq!(counts(item(&sandbox.run(0), "a")), [3, 3, 0, 0, 0, 2]);
    assert_eq!(sandbox.log("a"), "execution 2\nC.b\nC.c\n");
}

#[test]
fn a_rerun_that_writes_nothing_passes_nothing() {
    let command = first_then("report \"$HELIX_WORKITEM_UPLOAD_ROOT/junit.xml\" a-", "true");
    assert_eq!(
        counts(item(&Sandbox::with_tests(&command, "").with_rules(RERUN).run(1), "a")),
        [1, 0, 1, 0, 0, 0]
    );
}

#[test]
fn after_a_crash_only_a_complete_rerun_passes() {
    for (then, exit_code) in
        [("report junit.xml b+", 1), ("test -z \"$GYRE_RERUN_TESTS\" && report junit.xml a+ b+ c+", 0)]
    {
        Sandbox::with_tests(&first_then("report junit.xml a+ b-; kill -ABRT $$", then), "")
            .with_rules(RERUN)
            .run(exit_code);
    }
}

#[test]
fn a_cut_file_must_come_back_whole() {
    for (then, exit_code) in [("report junit.xml a+", 1), ("report junit.xml a+; report b/junit.xml b+", 0)] {
        let first = "report junit.xml a-; mkdir b; echo '<testsuite><testca' >b/junit.xml; chmod 555 b";
        Sandbox::with_tests(&first_then(first, then), "").with_rules(RERUN).run(exit_code);
    }
}

#[test]
fn a_failure_cannot_vanish_into_a_quarantined_namesake() {
    let case = |message| format!("<testcase name='a'><failure message='{message}'/></testcase>");
    let write = |cases: String| format!("echo \"<testsuite>{cases}</testsuite>\" >junit.xml");
    let rules = r#"{"defaultOnFailure": "rerun", "quarantineRules": [{"failureMessage": "known"}]}"#;
    Sandbox::with_tests(&first_then(&write(case("new") + &case("known")), &write(case("known"))), "")
        .with_rules(rules)
        .run(1);
}

#[test]
fn quarantine_excuses_only_a_known_exit_code() {
    let rules = r#"{"quarantineRules": [{"failureMessage": {"contains": "BROKE"}}]}"#;
    for (more, exit_code) in [("", 1), ("test_failure_exit_codes = 1", 0)] {
        let job =
            Sandbox::with_tests("report junit.xml a- b+; exit 1", more).with_rules(rules).run(exit_code);
        assert_eq!(counts(item(&job, "a")), [2, 1, 0, 0, 1, 0]);
    }
}

#[test]
fn a_remote_rerun_is_a_new_attempt_in_a_clean_folder() {
    let command = "test ! -e ran || exit 9; touch ran
        if [ $HELIX_WORKITEM_DELIVERY_COUNT -lt 3 ]; then report junit.xml a- b+; else report junit.xml a+; fi";
    let rules = r#"{"version": 2, "defaultOnFailure": "rerun", "localRerunCount": 0, "remoteRerunCount": 3}"#;
    let job = Sandbox::with_tests(command, "").with_rules(rules).run(0);
    assert_eq!(
        (counts(item(&job, "a")), item(&job, "a")["attempts"].as_u64()),
        ([2, 2, 0, 0, 0, 1], Some(3))
    );
}

#[test]
fn rules_in_a_shared_archive_count() {
    let sandbox = Sandbox::with_tests(&first_then("report junit.xml a-", "report junit.xml a+"), "");
    sandbox.write("test-configuration.json", format!("\u{feff}{RERUN}"));
    let mut tar = std::process::Command::new("tar");
    assert!(
        tar.args(["-cf", "shared.tar", "test-configuration.json"])
            .current_dir(sandbox.path(""))
            .status()
            .unwrap()
            .success()
    );
    sandbox.write("gyre.toml", format!("shared = 'shared.tar'\n{}", sandbox.read("gyre.toml")));
    sandbox.run(0);
}

#[test]
fn a_mistake_in_a_rule_stops_the_run_with_its_line() {
    let sandbox = Sandbox::with_tests("touch $SANDBOX/ran", "")
        .with_rules("{\n\"retryOnRules\": [\n{\"testName\": {\"regex\": \"(\"}}]}");
    assert_contains(&sandbox.gyre(&["run"]).expect(2).stderr, "test-configuration.json:3:");
    assert!(!sandbox.path("ran").exists());
}
