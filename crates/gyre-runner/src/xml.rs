//! Results as XML. Written here so that an app takes on no library for it.

use crate::{Outcome, Record, Report};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Xunit,
    Nunit2,
    Nunit3,
}

pub(crate) fn write(report: &Report, format: Format) -> String {
    let ([passed, failed, skipped], total) = (report.counts(), report.records.len());
    let counts = format!(r#"total="{total}" passed="{passed}" failed="{failed}" skipped="{skipped}""#);
    let suite =
        escape(report.records.first().and_then(|first| first.test.class.split('.').next()).unwrap_or(""));
    let cases: String = report.records.iter().map(|record| case(record, format)).collect();
    let body = match format {
        Format::Xunit => format!(
            "<assemblies>\n<assembly name=\"{suite}\" {counts} errors=\"0\">\n<collection name=\"{suite}\" {counts}>\n\
             {cases}</collection>\n</assembly>\n</assemblies>"
        ),
        Format::Nunit2 => format!(
            "<test-results name=\"{suite}\" total=\"{}\" errors=\"0\" failures=\"{failed}\" not-run=\"{skipped}\">\n\
             <test-suite type=\"Assembly\" name=\"{suite}\">\n<results>\n{cases}</results>\n</test-suite>\n</test-results>",
            passed + failed
        ),
        Format::Nunit3 => format!(
            "<test-run testcasecount=\"{total}\" {counts}>\n<test-suite type=\"Assembly\" name=\"{suite}\" {counts}>\n\
             {cases}</test-suite>\n</test-run>"
        ),
    };
    format!("<?xml version=\"1.0\" encoding=\"utf-8\"?>\n{body}\n")
}

fn case(Record { test, outcome, seconds }: &Record, format: Format) -> String {
    let explained = |element, text| format!("<{element}><message>{}</message></{element}>", escape(text));
    let ([xunit, nunit2, nunit3], detail) = match outcome {
        Outcome::Passed => (["Pass", "Success", "Passed"], String::new()),
        Outcome::Failed(message) => (["Fail", "Failure", "Failed"], explained("failure", message)),
        Outcome::Skipped(reason) if format == Format::Xunit => {
            (["Skip"; 3], format!("<reason>{}</reason>", escape(reason)))
        }
        Outcome::Skipped(reason) => (["Skip", "Ignored", "Skipped"], explained("reason", reason)),
    };
    let [name, class, method] = [&test.name(), &test.class, &test.method].map(|text| escape(text));
    match format {
        Format::Xunit => format!(
            "<test name=\"{name}\" type=\"{class}\" method=\"{method}\" time=\"{seconds:.6}\" result=\"{xunit}\">{detail}</test>\n"
        ),
        Format::Nunit2 => format!(
            "<test-case name=\"{name}\" executed=\"{}\" time=\"{seconds:.6}\" result=\"{nunit2}\">{detail}</test-case>\n",
            if matches!(outcome, Outcome::Skipped(_)) { "False" } else { "True" }
        ),
        Format::Nunit3 => format!(
            "<test-case name=\"{method}\" fullname=\"{name}\" classname=\"{class}\" duration=\"{seconds:.6}\" \
             result=\"{nunit3}\">{detail}</test-case>\n"
        ),
    }
}

fn escape(text: &str) -> String {
    let is_forbidden =
        |c: char| (c < ' ' && !matches!(c, '\t' | '\n' | '\r')) || matches!(c, '\u{fffe}' | '\u{ffff}');
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;");
    text.replace(is_forbidden, "\u{fffd}")
}
