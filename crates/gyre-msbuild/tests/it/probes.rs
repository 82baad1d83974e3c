//! The questions of `tests/probes.txt`.
#![cfg(target_os = "linux")]

use crate::workshop::{Workshop, assert_same};

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/probes.txt");
const ANSWER: &str = "    => ";
const START: &str = r#"
    <PropertyGroup><S>Ubuntu.22-x.Open</S><L>a,,b</L><N>7</N></PropertyGroup>
    <ItemGroup>
      <T Include="d/a.txt" M="x" /><T Include="b.md" M="X" /><T Include="c" />
      <U Include="u1" M="x" /><U Include="u2" M="y" />
    </ItemGroup>"#;

fn project(question: &str) -> String {
    let attribute = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;");
    let body = match question.strip_prefix('?') {
        Some(test) => format!(
            r#"<ItemGroup><Out Include="holds" Condition="{}" /></ItemGroup>"#,
            attribute(test.trim())
        ),
        None if question.starts_with(['<', '|']) => question.to_owned(),
        None => format!(r#"<ItemGroup><Out Include="v" A="{}" /></ItemGroup>"#, attribute(question)),
    };
    let (outside, inside) = body.split_once("|||").unwrap_or((&body, ""));
    format!(r#"{START}{outside}<Target Name="Body">{inside}</Target>"#)
}

fn is_question(line: &str) -> bool {
    !line.is_empty() && !line.starts_with('#') && !line.starts_with(ANSWER)
}

fn read(text: &str) -> (Vec<&str>, Vec<String>, Workshop) {
    let questions: Vec<_> = text.lines().filter(|line| is_question(line)).collect();
    let answers = text.lines().filter_map(|line| line.strip_prefix(ANSWER)).map(str::to_owned).collect();
    let workshop = Workshop::new(&questions.iter().map(|question| project(question)).collect::<Vec<_>>());
    (questions, answers, workshop)
}

#[test]
fn answers_as_recorded() {
    let text = std::fs::read_to_string(FILE).unwrap();
    let (questions, answers, workshop) = read(&text);
    assert_eq!(questions.len(), answers.len(), "some questions have no recorded answer");
    assert_same(&questions, &workshop.native(), &answers);
}

#[test]
#[ignore = "needs dotnet"]
fn the_record_is_what_msbuild_answers() {
    let text = std::fs::read_to_string(FILE).unwrap();
    let (questions, answers, workshop) = read(&text);
    let real = workshop.real();
    if std::env::var_os("GYRE_RECORD").is_none() {
        return assert_same(&questions, &real, &answers);
    }
    let mut real = real.iter();
    let lines = text.lines().filter(|line| !line.starts_with(ANSWER)).map(|line| match is_question(line) {
        true => format!("{line}\n{ANSWER}{}\n", real.next().unwrap()),
        false => format!("{line}\n"),
    });
    std::fs::write(FILE, lines.collect::<String>()).unwrap();
}
