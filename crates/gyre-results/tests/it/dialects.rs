//! Each row is a kind of file that some runner writes, and what Gyre must make of it.

use gyre_results::{Detail, Outcome, is_result_name, read};

/// `+` passed, `-` failed, `~` skipped, `!` an error outside any test.
fn check(wrap: impl Fn(&str) -> String, rows: &[(&str, &str)]) {
    for (body, expected) in rows {
        let report = read(wrap(body).as_bytes());
        assert_eq!(report.defect, None, "{body}");
        let sign = |outcome| match outcome {
            Outcome::Passed => '+',
            Outcome::Failed => '-',
            Outcome::Skipped => '~',
        };
        let cases = report.cases.iter().map(|case| format!("{}{}", sign(case.outcome), case.name));
        let found: Vec<_> = cases.chain(report.errors.iter().map(|error| format!("!{error}"))).collect();
        assert_eq!(found.join(" | "), *expected, "{body}");
    }
}

fn detail(file: &str) -> Detail {
    *read(file.as_bytes()).cases.remove(0).detail.unwrap()
}

#[test]
fn junit() {
    check(
        |body| format!("<testsuites><testsuite name='S' tests='99'>{body}</testsuite></testsuites>"),
        &[
            (
                "<testcase classname='a.B' name='c'/><testcase classname='a.B' name='a.B.c'/>",
                "+a.B.c | +a.B.c",
            ),
            (
                "<testcase classname='A.b' name='A.b'/><testcase name='c'/><testcase class='K' name='d'/>",
                "+A.b | +S.c | +K.d",
            ),
            ("<testsuite name='in'><testcase classname='test' name='x'/></testsuite>", "+S.in.x"),
            (
                "<testcase name='a' status='notrun'/><testcase name='b' status='run' result='skipped'/>",
                "~S.a | ~S.b",
            ),
            ("<testcase name='a' status='fail'/><testcase name='b' status='exploded'/>", "-S.a | -S.b"),
            ("<testcase name='a'><skipped/><error/></testcase>", "-S.a"),
            ("<testcase name='a'><skipped type='todo'/><failure/></testcase>", "~S.a"),
            (
                "<testcase name='a'><flakyFailure/></testcase><testcase name='b'><rerunError/></testcase>",
                "+S.a | -S.b",
            ),
            ("<testcase name='a'><testcase name='b'><failure/></testcase></testcase>", "-b | +S.a"),
            ("<testcase name='a'><skipped message='tagged with !mayfail'/><failure/></testcase>", "~S.a"),
            (
                "<testsuite failures='1'><testcase name='a'><skipped message='!mayfail'/><failure/></testcase></testsuite>",
                "-S.a",
            ),
            (
                "<testcase name='a'><system-out><![CDATA[<failure/>]]></system-out><!-- <error/> --></testcase>",
                "+S.a",
            ),
            ("<error message='no class'>  at Loader</error>", "!S: no class\n  at Loader"),
            ("<testsuite name='T' errors='1'/>", "!T: the suite counts a failure, but lists no test"),
            ("<testsuite name='T' failures='1'><testcase name='a'/></testsuite>", "+T.a"),
        ],
    );
}

#[test]
fn junit_details() {
    let of = |children| detail(&format!("<testsuite><testcase name='a'>{children}</testcase></testsuite>"));
    let two =
        of("<system-out>said</system-out><failure message='x' type='E'>s</failure><failure message='y'/>");
    assert_eq!([two.message, two.stack, two.exception_type, two.output], ["x\ny", "s", "E", "said"]);
    let bare = of("<failure>Error: no\n\n    at f (a.js:1)</failure>");
    assert_eq!([bare.message, bare.stack], ["Error: no", "    at f (a.js:1)"]);
    let flaky = of(
        "<flakyError message='m'><stackTrace>s</stackTrace></flakyError><flakyError/><system-out>o</system-out>",
    );
    assert_eq!((flaky.runner_retries, &*flaky.message, &*flaky.stack, &*flaky.output), (2, "m", "s", ""));
}

#[test]
fn xunit() {
    let wrap = |body: &str| {
        format!(
            r"<assemblies><assembly name='C:\b\U.Tests.dll' test-framework='xUnit.net 2.9'>{body}</assembly></assemblies>"
        )
    };
    check(
        wrap,
        &[
            (
                r#"<collection><test name='A.b(s: \"x\")' type='A' method='b' result='Pass'/></collection>"#,
                r#"+A.b(s: "x")"#,
            ),
            (
                "<test name='Nice (i: 1)' type='A' method='b' result='Fail'/><test name='b' type='A' method='b' result='NotRun'/>",
                "-A.b(i: 1) | ~A.b",
            ),
            ("<test name='a'/><test name='b' result='Maybe'/>", "-a | -b"),
            (
                r"<errors><error type='test-class-cleanup' name='A'><failure><message>x\r\ny</message></failure></error></errors>",
                "!test-class-cleanup A: x\ny",
            ),
        ],
    );
    let case = read(wrap("<test name='Nice' type='A' method='b' result='Pass'/>").as_bytes()).cases.remove(0);
    let names = [case.display_name.as_deref(), case.class.as_deref(), case.assembly.as_deref()];
    assert_eq!(names, [Some("Nice"), Some("A"), Some("U.Tests")]);
    let version_1 = "<assembly><class><test name='a' result='Skip'><reason><message>later</message></reason></test></class></assembly>";
    assert_eq!(detail(version_1).message, "later");
}

#[test]
fn nunit() {
    check(
        str::to_owned,
        &[
            (
                "<test-run result='Failed(Child)'><test-suite result='Failed' site='Child'><failure/><test-case fullname='A.b' result='Failed'/></test-suite></test-run>",
                "-A.b",
            ),
            (
                "<test-suite name='A' result='Failed' site='TearDown'><failure><message>m</message></failure><test-case name='b' result='Failed'/></test-suite>",
                "-b | !A: m",
            ),
            (
                "<test-run result='Failed'><test-suite name='x.dll' result='Failed' label='Invalid'><reason><message>gone</message></reason></test-suite></test-run>",
                "!x.dll: gone",
            ),
            (
                "<test-run><test-case name='a' result='Inconclusive'/><test-case name='b' result='Warning'/><test-case name='c'/></test-run>",
                "~a | +b | -c",
            ),
            (
                "<test-results><test-suite result='Ignored' success='False'><results><test-case name='a' executed='False'/><test-case name='b' success='True'/></results></test-suite></test-results>",
                "~a | +b",
            ),
            (
                "<test-results><test-case name='a' executed='False' result='NotRunnable'/></test-results>",
                "-a",
            ),
        ],
    );
}

#[test]
fn trx() {
    let definitions = "<TestDefinitions>
        <UnitTest id='A'><TestMethod className='N.C, Asm, Version=1' name='M'/></UnitTest>
        <UnitTest id='b'><TestMethod className='N.F(1,2)' name='N.F(1,2).M' adapterTypeName='executor://xunit'/></UnitTest>
        </TestDefinitions>";
    let run = |outcome: &str, text: &str| {
        format!(
            "<ResultSummary outcome='{outcome}'><RunInfos><RunInfo outcome='Error'><Text>{text}</Text></RunInfo></RunInfos></ResultSummary>"
        )
    };
    let failed = "<Results><UnitTestResult testId='a' testName='M' outcome='Failed'/></Results>";
    check(
        |body| format!("<TestRun>{body}{definitions}</TestRun>"),
        &[
            (
                "<Results><UnitTestResult testId='a' testName='M (1)' outcome='Timeout'/><WebTestResult testName='w'/></Results>",
                "-N.C.M (1) | -w",
            ),
            (
                "<Results><UnitTestResult testId='b' testName='M' outcome='NotRunnable'/><UnitTestResult testId='a' outcome='NotRunnable'/></Results>",
                "~N.F(1,2).M | -N.C.M",
            ),
            (
                "<Results><TestResultAggregation testName='P' outcome='Failed'><InnerResults><UnitTestResult testName='r' outcome='Passed'/></InnerResults></TestResultAggregation></Results>",
                "+r | !P: failed outside any test",
            ),
            (&(run("Failed", "[xUnit.net] N.C.M [FAIL]") + failed), "-N.C.M"),
            (&(run("Failed", "Test host process crashed") + failed), "-N.C.M | !Test host process crashed"),
            (&run("Completed", "noise on stderr"), ""),
            ("<ResultSummary outcome='Failed'/>", "!the run's outcome is `Failed`"),
            (
                &format!("{failed}<ResultSummary outcome='Aborted'/>"),
                "-N.C.M | !the run's outcome is `Aborted`",
            ),
        ],
    );
}

#[test]
fn times() {
    for (text, expected) in [
        ("0,014", 0.014),
        ("2,503.5", 2503.5),
        ("2.503,5", 2503.5),
        ("4.5e-05", 4.5e-5),
        ("1.5s", 1.5),
        ("1.01:01:01.5", 90_061.5),
        ("NaN", 0.0),
        ("-1", 0.0),
        ("soon", 0.0),
    ] {
        let file = format!("<testsuite><testcase name='a' time='{text}'/></testsuite>");
        assert_eq!(read(file.as_bytes()).cases[0].seconds, expected, "{text}");
    }
}

#[test]
fn file_names() {
    for name in ["a.TRX", "x.testResults.xml", "junit.xml", "junit-1.xml", "TEST-a.B.xml", "TestResult.xml"] {
        assert!(is_result_name(name), "{name}");
    }
    for name in ["pom.xml", "TEST-a.txt", "testResults.xml.bak", "._a.trx", "coverage.xml"] {
        assert!(!is_result_name(name), "{name}");
    }
}
