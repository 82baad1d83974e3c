use gyre_results::{Detail, Outcome};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;

fn failed(name: &str, message: &str) -> TestCase {
    let stack = "   at Net.Socket.Read()\n   at Net.Tests.Dial()".to_owned();
    TestCase {
        name: name.to_owned(),
        display_name: None,
        class: None,
        assembly: Some("Net.Tests".into()),
        outcome: Outcome::Failed,
        seconds: 0.0,
        detail: Some(Box::new(Detail { message: message.to_owned(), stack, ..Detail::default() })),
    }
}

fn retries(rule: &str, test: &TestCase) -> bool {
    let rules = RetryRules::parse(&format!(r#"{{"retryOnRules": [{rule}]}}"#)).unwrap();
    rules.decide(test, "item-1").fate == Fate::Rerun
}

#[test]
fn conditions_match_as_documented() {
    let test = failed("Net.Dial.Twice(port: 80)", "Network disconnected\nat once");
    for (rule, expected) in [
        (r#"{"testName": "net.dial.twice(PORT: 80)"}"#, true),
        (r#"{"testName": "Net.Dial.Twice"}"#, true),
        (r#"{"testName": "Net.Dial"}"#, false),
        (r#"{"testName": {"regex": "^net\\.dial\\..*"}}"#, true),
        (r#"{"testName": {"regex": "^(?!Net)"}}"#, false),
        (r#"{"testAssembly": {"wildcard": "net.?ests"}}"#, true),
        (r#"{"testAssembly": "ITEM-1"}"#, true),
        (r#"{"failureMessage": "network disconnected"}"#, false),
        (r#"{"failureMessage": {"contains": "network disconnected"}}"#, true),
        (r#"{"failureMessage": {"wildcard": "network*once"}}"#, true),
        (r#"{"failureMessage": {"regex": "disconn"}}"#, true),
        (r#"{"callstack": "at Net.Tests.Dial()"}"#, true),
        (r#"{"callstack": {"wildcard": "*Socket*Dial*"}}"#, false),
        (r#"{"testAssembly": "Net.Tests", "failureMessage": {"contains": "disk"}}"#, false),
        (r#"{"testName": "other"}, {"testAssembly": "Net.Tests"}"#, true),
    ] {
        assert_eq!(retries(rule, &test), expected, "{rule}");
    }
}

#[test]
fn the_deciding_rule_is_named() {
    let text = "\u{feff}{ // it's a comment\r\n \"retryOnRules\": [\r\n {\"testName\": \"a\"},\r\n {\"testName\": \"b\"},],}";
    let rules = RetryRules::parse(text).unwrap();
    assert_eq!((rules.local_reruns(), rules.remote_reruns()), (1, 0));
    assert_eq!(rules.decide(&failed("b", ""), "i").rule, "retryOnRules[1], line 4");
    assert_eq!(rules.decide(&failed("c", ""), "i").rule, "defaultOnFailure");
}

#[test]
fn with_no_file_every_failure_stands() {
    let rules = RetryRules::default();
    assert_eq!((rules.decide(&failed("a", ""), "i").fate, rules.local_reruns()), (Fate::Fail, 0));
}

#[test]
fn a_regex_that_gives_up_excuses_nothing() {
    let text = r#"{"defaultOnFailure": "rerun", "failOnRules": [{"failureMessage": {"regex": "^(a|aa|\\1a)+\\1(?!a)$"}}]}"#;
    let decision = RetryRules::parse(text).unwrap().decide(&failed("t", &("a".repeat(90) + "!")), "i");
    assert_eq!(decision.fate, Fate::Fail);
    assert!(decision.rule.ends_with("too many steps"), "{}", decision.rule);
}

#[test]
fn mistakes_have_a_place() {
    for (text, expected) in [
        ("", "line 1, column 1: the file is empty"),
        ("[]", "the file must be an object"),
        (
            "{\n \"retryOnRule\": []}",
            "line 2, column 2: unknown key `retryOnRule` in the file; did you mean `retryOnRules`?",
        ),
        (r#"{"version": 3}"#, "column 13: `version` must be a whole number from 1 to 2"),
        (r#"{"localRerunCount": -1}"#, "from 0 to 100"),
        (r#"{"defaultOnFailure": "retry"}"#, r#"must be "fail" or "rerun""#),
        (r#"{"failOnRules": [], "failOnRules": []}"#, "given twice"),
        (r#"{"failOnRules": [{}]}"#, "needs a condition"),
        (r#"{"failOnRules": [{"testName": {"regex": "("}}]}"#, "column 41: this regex cannot be used"),
        (r#"{"failOnRules": [{"testName": {"regex": "a\.b"}}]}"#, "not valid JSON"),
        (r#"{"failOnRules": [{"testName": {"regex": "a", "contains": "b"}}]}"#, "with one of"),
    ] {
        let error = RetryRules::parse(text).unwrap_err().to_string();
        assert!(error.contains(expected), "{text}: {error}");
    }
}

#[test]
#[ignore = "needs GYRE_CORPUS"]
fn real_files_load() {
    let folder = std::path::Path::new(&std::env::var_os("GYRE_CORPUS").unwrap()).join("test-configuration");
    let paths: Vec<_> = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!paths.is_empty());
    for path in paths {
        let rules = RetryRules::parse(&std::fs::read_to_string(&path).unwrap());
        assert!(rules.is_ok_and(|it| it.local_reruns() + it.remote_reruns() > 0), "{}", path.display());
    }
}

fn fits(pattern: &[u8], text: &[u8]) -> bool {
    match (pattern, text) {
        ([], _) => text.is_empty(),
        ([b'*', rest @ ..], _) => (0..=text.len()).any(|skipped| fits(rest, &text[skipped..])),
        ([wanted, rest @ ..], [found, others @ ..]) => {
            (*wanted == b'?' || wanted.eq_ignore_ascii_case(found)) && fits(rest, others)
        }
        _ => false,
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn precedence_is_the_manuals(rerun: bool, retry: bool, fail: bool, quarantine: bool) {
        let list = |matches| json!([{"testName": if matches { "t" } else { "other" }}]);
        let text = json!({
            "defaultOnFailure": if rerun { "rerun" } else { "fail" },
            "retryOnRules": list(retry), "failOnRules": list(fail), "quarantineRules": list(quarantine),
        });
        let expected = match (quarantine, rerun, fail, retry) {
            (true, ..) => Fate::Quarantine,
            (_, true, true, _) | (_, false, _, false) => Fate::Fail,
            _ => Fate::Rerun,
        };
        prop_assert_eq!(RetryRules::parse(&text.to_string()).unwrap().decide(&failed("t", ""), "i").fate, expected);
    }

    #[test]
    fn wildcards_agree_with_a_model(pattern in r"[aB.+*?*]{0,4}", name in r"[Ab.+\n]{0,4}") {
        let rule = json!({"testName": {"wildcard": pattern}}).to_string();
        prop_assert_eq!(retries(&rule, &failed(&name, "")), fits(pattern.as_bytes(), name.as_bytes()));
    }

    #[test]
    fn a_printed_rule_quarantines_its_test_alone(name in any::<String>()) {
        let rules = RetryRules::parse(&format!("{{{}}}", quarantine_rule([&name]))).unwrap();
        prop_assert_eq!(rules.decide(&failed(&name, ""), "i").fate, Fate::Quarantine);
        prop_assert_eq!(rules.decide(&failed(&format!("{name}x"), ""), "i").fate, Fate::Fail);
    }
}
