//! From a red job to its cause: history, retry and repro.

use std::io::Write;
use std::process::Stdio;

use crate::support::{Running, Sandbox, assert_contains, counts, item};

#[test]
fn flaky_prints_a_rule_that_quarantines() {
    let command = "if [ -e ran ]; then report junit.xml a+ b+; else touch ran; report junit.xml a- b+; fi";
    let sandbox = Sandbox::with_tests(command, "").with_rules(r#"{"defaultOnFailure": "rerun"}"#);
    sandbox.run(0);
    assert_contains(&sandbox.gyre(&["flaky"]).expect(0).stdout, "1 of 1");
    let rules = sandbox.gyre(&["flaky", "--quarantine"]).expect(0).stdout;
    assert_eq!(counts(item(&sandbox.with_rules(&rules).run(0), "a")), [2, 1, 0, 0, 1, 0]);
}

#[test]
fn history_says_when_a_test_began_to_fail() {
    let sandbox = Sandbox::with_tests("report junit.xml a$(cat $SANDBOX/sign)", "");
    let jobs = [("+", 0), ("-", 1), ("-", 1)].map(|(sign, exit_code)| {
        sandbox.write("sign", sign);
        sandbox.run(exit_code)["id"].as_str().unwrap().to_owned()
    });
    assert_contains(
        &sandbox.gyre(&["history", "C.a"]).expect(0).stdout,
        &format!("first in job {}", jobs[1]),
    );
    sandbox.gyre(&["history", "unheard of"]).expect(2);
}

#[test]
fn retry_runs_only_the_failures_from_the_stored_payload() {
    let more = "payload = 'files'\n[[item]]\nname = 'b'\ncommand = 'true'";
    let sandbox = Sandbox::with_tests("cat data && test -e $SANDBOX/fixed", more);
    sandbox.write("files/data", "as sent");
    let old = sandbox.run(1)["id"].as_str().unwrap().to_owned();
    sandbox.write("files/data", "edited since");
    sandbox.write("fixed", "");
    sandbox.gyre(&["gc"]).expect(0);
    let new = sandbox.gyre(&["retry", &old[..8], "--json"]).expect(0).json()["jobs"][0].take();
    assert_eq!((new["items"].as_array().unwrap().len(), &*sandbox.log("a")), (1, "as sent"));
    sandbox.gyre(&["show", &old]).expect(1);
}

#[test]
fn repro_has_the_items_payloads_and_variables() {
    let sandbox = Sandbox::with_tests(
        "cat own $HELIX_CORRELATION_PAYLOAD/sdk/tool; echo $A $B; report junit.xml a-",
        "payload = 'own'\nenv.A = '1'\npre_commands = 'export B=2'",
    );
    sandbox.write(
        "gyre.toml",
        format!("shared = {{ payload = 'tool', destination = 'sdk' }}\n{}", sandbox.read("gyre.toml")),
    );
    sandbox.write("own", "own ");
    sandbox.write("tool", "tool ");
    sandbox.run(1);
    std::fs::remove_file(sandbox.path("own")).unwrap();

    let ran = sandbox.gyre(&["repro", "last", "a", "--dir", "again"]).expect(1);
    assert_eq!(ran.stdout, "own tool 1 2\n");
    assert_contains(&ran.stderr, "C.a");
    assert_eq!(sandbox.read("again/shared/sdk/tool"), "tool ");

    let mut shell = Running::of(
        sandbox.command(&["repro", "last", "a", "--shell", "--dir", "again"]).stdin(Stdio::piped()),
    );
    shell.child().stdin.take().unwrap().write_all(b"ls; echo $A $B $HELIX_WORKITEM_FRIENDLYNAME").unwrap();
    assert_eq!(shell.finish().expect(0).stdout, "own\n1 2 a\n");
    assert_contains(&sandbox.gyre(&["repro", "last", "a", "--dir", "."]).expect(2).stderr, "not empty");
}
