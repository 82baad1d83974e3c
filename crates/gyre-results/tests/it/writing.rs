//! What is written reads back, whole or cut.

use gyre_results::{Detail, Format, JunitWriter, Mark, Outcome, Report, Suite, TestCase, read, write};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn bytes(format: Format, report: &Report) -> Vec<u8> {
    let mut bytes = Vec::new();
    write(format, report, &mut bytes).unwrap();
    bytes
}

fn text() -> impl Strategy<Value = String> {
    r#"[a<&](([ab<>&"'\\n\n\t é😀\];#]|\rb){0,10}[a>\]])?"#
}

fn case() -> impl Strategy<Value = TestCase> {
    let names = (
        prop::option::of("test|[AB]{1,2}(\\.[AB])?"),
        r#"[ABé<&"]{1,2}(\([a.,"\n]{0,3}\))?"#,
        prop::option::of("U(\\.V)?"),
    );
    let outcome = prop::sample::select(&[Outcome::Passed, Outcome::Failed, Outcome::Skipped][..]);
    (names, outcome, 0..400_000_u32, [text(), text(), text()]).prop_map(
        |((class, method, assembly), outcome, quarters, [message, stack, output])| {
            let stack = if outcome == Outcome::Failed { stack } else { String::new() };
            TestCase {
                name: class.as_ref().map_or(method.clone(), |class| format!("{class}.{method}")),
                display_name: None,
                class: class.map(Into::into),
                assembly: assembly.map(Into::into),
                outcome,
                seconds: f64::from(quarters) / 4.0,
                detail: (outcome != Outcome::Passed)
                    .then(|| Box::new(Detail { message, stack, output, ..Detail::default() })),
            }
        },
    )
}

fn report() -> impl Strategy<Value = Report> {
    (prop::collection::vec(case(), 0..5), prop::collection::vec(text(), 0..3))
        .prop_map(|(cases, errors)| Report { cases, errors, ..Report::default() })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_report_survives_each_format(report in report()) {
        for format in Format::ALL {
            let mut expected = report.cases.clone();
            for case in &mut expected {
                match (format, &mut case.detail) {
                    (Format::Junit, _) => case.assembly = None,
                    (Format::Nunit2, Some(detail)) => detail.output.clear(),
                    _ => {}
                }
            }
            let again = read(&bytes(format, &report)[..]);
            prop_assert_eq!((again.format, again.errors.len(), again.defect), (Some(format), report.errors.len(), None));
            prop_assert_eq!(again.cases, expected, "{}", format);
        }
    }

    #[test]
    fn no_forbidden_character_is_written(mut case in case(), name in r"[\x00-\x1f\u{fffe}\u{ffff}]{1,8}") {
        case.name = name;
        for format in Format::ALL {
            let text = String::from_utf8(bytes(format, &Report { cases: vec![case.clone()], ..Report::default() })).unwrap();
            let allowed = |c| matches!(c, '\t' | '\n' | ' '..='\u{fffd}' | '\u{10000}'..);
            prop_assert!(text.chars().all(allowed));
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 6, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_file_cut_anywhere_keeps_its_complete_records_and_has_a_defect(report in report()) {
        for (format, element) in Format::ALL.into_iter().zip(["testcase", "test", "test-case", "test-case", "UnitTestResult"]) {
            let text = String::from_utf8(bytes(format, &report)).unwrap();
            let whole = read(text.as_bytes()).cases;
            let (start, end) = (format!("<{element} "), format!("</{element}>"));
            let record_ends: Vec<usize> = text.match_indices(&start).map(|(at, _)| {
                let tag_end = at + text[at..].find('>').unwrap() + 1;
                if text[..tag_end].ends_with("/>") { tag_end } else { at + text[at..].find(&end).unwrap() + end.len() }
            }).collect();
            for length in 0..text.trim_end().len() {
                let cut = read(&text.as_bytes()[..length]);
                prop_assert!(cut.defect.is_some(), "{} at {}", format, length);
                let complete = &whole[..record_ends.iter().filter(|end| **end <= length).count()];
                // Names apart, since a cut TRX file may have lost the definitions.
                let facts = |cases: &[TestCase]| cases.iter().map(|it| (it.outcome, it.detail.clone())).collect::<Vec<_>>();
                prop_assert_eq!(facts(&cut.cases), facts(complete), "{} at {}", format, length);
            }
        }
    }
}

#[test]
fn a_cut_file_stays_red_when_converted() {
    let cut = read(&b"<testsuite><testcase name='a'/>"[..]);
    for format in Format::ALL {
        assert!(read(&bytes(format, &cut)[..]).errors[0].contains("cut short"), "{format}");
    }
}

#[test]
fn flaky_and_quarantined_cases_fail_nothing() {
    let failed = read(&b"<testsuite><testcase name='a'><failure message='no'/></testcase></testsuite>"[..])
        .cases
        .remove(0);
    let mut writer = JunitWriter::new(Vec::new()).unwrap();
    let suite = Suite { name: "item", properties: &[("queue", "a&b")], errors: &[] };
    writer
        .suite(suite, [Mark::Flaky, Mark::Quarantined, Mark::None].into_iter().map(|mark| (&failed, mark)))
        .unwrap();
    let text = String::from_utf8(writer.finish().unwrap()).unwrap();
    assert!(
        text.contains(r#"tests="3" failures="1" errors="0" skipped="1""#)
            && text.contains(r#"value="a&amp;b""#)
    );

    let cases = read(text.as_bytes()).cases;
    let found: Vec<_> =
        cases.iter().map(|case| (case.outcome, &*case.detail.as_ref().unwrap().message)).collect();
    assert_eq!(
        found,
        [(Outcome::Passed, "no"), (Outcome::Skipped, "Quarantined: no"), (Outcome::Failed, "no")]
    );
}
