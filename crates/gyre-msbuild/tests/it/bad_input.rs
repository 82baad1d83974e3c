//! Projects that are wrong, oddly saved or past a limit.

use std::fs;

use gyre_msbuild::Result;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::support::outputs;

fn build(content: impl AsRef<[u8]>) -> Result<Vec<Value>> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.proj"), content).unwrap();
    outputs(&folder.path().join("a.proj"))
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let text =
        "<?xml version='1.0'?>\n<Project><ItemGroup><Out Include='é'><A>1\n2</A></Out></ItemGroup></Project>";
    let windows = format!("\u{FEFF}{}", text.replace('\n', "\r\n"));
    let wide = |order: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(order).collect::<Vec<_>>();
    for saved in [text.into(), windows.clone().into_bytes(), wide(u16::to_le_bytes), wide(u16::to_be_bytes)] {
        assert_eq!(build(saved).unwrap(), [json!({"Identity": "é", "A": "1\n2"})]);
    }
    assert!(build(b"<Project Label='\xE9' />").unwrap_err().message.contains("not UTF-8"));
}

#[test]
fn errors_name_the_cause_and_the_line() {
    let property = |text: &str| format!("<PropertyGroup><P>{text}</P></PropertyGroup>");
    let target = |text: &str| format!("<Target Name='A'>{text}</Target>");
    let nested = |open: &str, close: &str| format!("{}x{}", open.repeat(5000), close.repeat(5000));
    for (body, cause) in [
        (property("a && b"), "well-formed"),
        ("<PropertyGroup>".into(), "well-formed"),
        (nested("<Choose>", "</Choose>"), "nested more than"),
        (property(&nested("$([System.String]::Copy(", "))")), "nested more than"),
        (format!("<ItemGroup Condition='{}' />", nested("(", ")")), "nested more than"),
        (property("$(P.PadLeft(2000000000))"), "MiB of text"),
        ("<ItemGroup><I Include='$(Unset)/**/*' /></ItemGroup>".into(), "whole disk"),
        ("<ItemGroup><I include='a' /></ItemGroup>".into(), "must be spelled `Include`"),
        ("<Target Name='A' DependsOnTargets='B' /><Target Name='B' DependsOnTargets='A' />".into(), "A -> B -> A"),
        ("<Target Name='A' AfterTargets='B' Condition='no' /><Target Name='B' AfterTargets='A' Condition='no' />".into(), "circle"),
        ("<Target Name='A' DependsOnTargets='Absent' />".into(), "no target `Absent`"),
        (target("<MSBuild Projects='a.proj' Properties='N=$(N)1' />"), "nested more than"),
        (target("<RemoveDir Directories='./$(Unset)' />"), "holds the project"),
        (target("<Error Text='late' ContinueOnError='ErrorAndContinue' />"), "late"),
        (target("<Unknown ContinueOnError='true' />"), "not built in"),
    ] {
        let error = build(format!("<Project>\n{body}</Project>")).unwrap_err();
        assert!(error.message.contains(cause), "{cause}: {error}");
        assert_eq!(error.location.as_ref().map(|at| at.line), Some(2), "{error}");
    }
}

#[test]
fn downloads_go_through_the_host() {
    let project = r#"<Project><Target Name="A">
        <DownloadFile SourceUrl="http://localhost/f.txt?key" DestinationFolder="d" />
        <ReadLinesFromFile File="d/f.txt"><Output TaskParameter="Lines" ItemName="Out" /></ReadLinesFromFile>
      </Target></Project>"#;
    assert_eq!(build(project).unwrap(), [json!({"Identity": "from http://localhost/f.txt?key"})]);
}

const PIECES: &[&str] = &[
    "$(",
    "@(",
    "%(",
    ")",
    "(",
    "'",
    "`",
    "->",
    ",",
    ".",
    "[",
    "]",
    "::",
    ";",
    " ",
    "é",
    "I",
    "P",
    "-1",
    "0",
    "9",
    "==",
    "!",
    "%2",
    "\\",
    "Substring(",
    "Split(",
    "Count()",
    "$([MSBuild]::",
    "$([System.TimeSpan]::Parse(",
    ":",
    "$(P.",
    "Identity",
];

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_expression_gives_a_value_or_a_placed_error(pieces in prop::collection::vec(prop::sample::select(PIECES), 1..12)) {
        let text = pieces.concat();
        for item in [format!(r#"<Out Include="a" A="{text}" />"#), format!(r#"<Out Include="{text}" Condition="{text}" />"#)] {
            let start = r#"<PropertyGroup><P>é.x</P></PropertyGroup><ItemGroup><I Include="a;é" /></ItemGroup>"#;
            let result = build(format!(r#"<Project>{start}<Target Name="T"><ItemGroup>{item}</ItemGroup></Target></Project>"#));
            prop_assert!(result.err().is_none_or(|error| error.location.is_some()));
        }
    }
}
