//! Seeded random projects, answered by this crate and by real MSBuild.
#![cfg(target_os = "linux")]

use crate::workshop::{Workshop, assert_same};

const PROJECTS: u64 = 400;

/// Each `{rule}` in a choice stands for one of that rule's choices.
const GRAMMAR: &[(&str, &[&str])] = &[
    ("type", &["I", "J", "K", "i"]),
    ("meta", &["A", "B", "C", "a"]),
    ("any_meta", &["{meta}", "{meta}", "Identity", "Filename", "Extension"]),
    ("property", &["P", "Q", "R", "p"]),
    ("word", &["x", "y", "X", "one.cs", "two.cs", "d/a.txt", "7", "07", "a%3Bb", "true", "q r"]),
    ("call", &["ToUpper()", "Replace('x', 'y;z')", "Length", "Split('.')", "Contains('x')", "Trim('x')"]),
    (
        "text",
        &[
            "{word}",
            "{word}",
            "",
            "$({property})",
            "$({property}.{call})",
            "{word};{word}",
            "-$({property})-",
        ],
    ),
    (
        "step",
        &[
            "->'%({any_meta})'",
            "->'%(Identity)+%({meta})'",
            "->Distinct()",
            "->Reverse()",
            "->Metadata('{meta}')",
            "->HasMetadata('{meta}')",
            "->WithMetadataValue('{meta}', '{word}')",
            "->Replace('x', 'z')",
        ],
    ),
    (
        "list",
        &[
            "@({type})",
            "@({type})",
            "@({type}{step})",
            "@({type}{step}{step})",
            "@({type}->Count())",
            "@({type}, '+')",
        ],
    ),
    (
        "spec",
        &["{word}", "{word};{word};{word}", "$({property});{word}", "{list}", "{list};{word}", "d/**/*.txt"],
    ),
    // MSBuild applies an `Update` of a plain name and an escaped one to items that are added after it.
    ("pattern", &["{word}", "@({type})", "*.cs", "x;two.cs;7", "Y;d/a.txt"]),
    (
        "if",
        &[
            "",
            "",
            "",
            " Condition=\"'$({property})' != '{word}'\"",
            " Condition=\"'$({property})' == '' or 1 > 2\"",
        ],
    ),
    ("value", &["{text}", "{text}", "%({any_meta})", "%({meta}){word}", "{list}"]),
    (
        "set",
        &[
            "",
            "<A>{value}</A>",
            "<B>{value}</B><C>{value}</C>",
            "<A>{text}</A><B Condition=\"'%(A)' != 'x'\">{value}</B>",
        ],
    ),
    (
        "item",
        &[
            "<I Include=\"{spec}\"{if}>{set}</I>",
            "<J Include=\"{spec}\"{if}>{set}</J>",
            "<K Include=\"{spec}\">{set}</K>",
            "<I Include=\"{spec}\" Exclude=\"{pattern}\" />",
            "<{type} Remove=\"{pattern}\"{if} />",
            "<I Update=\"{pattern}\">{set}</I>",
            "<J Update=\"{pattern}\">{set}</J>",
        ],
    ),
    (
        "outside",
        &[
            "<PropertyGroup{if}><P{if}>{text}</P><Q>{text}</Q></PropertyGroup>",
            "<PropertyGroup><R{if}>{text}{text}</R></PropertyGroup>",
            "<ItemGroup{if}>{item}{item}</ItemGroup>",
            "<ItemGroup>{item}{item}{item}</ItemGroup>",
            "<ItemDefinitionGroup><{type} A=\"{word}\" C=\"%(C){word}\" /></ItemDefinitionGroup>",
            "<Choose><When Condition=\"'$(P)' == 'x'\"><ItemGroup>{item}</ItemGroup></When>\
         <Otherwise><PropertyGroup><Q>{text}</Q></PropertyGroup></Otherwise></Choose>",
        ],
    ),
    ("batch", &["%({type}.{any_meta})"]),
    ("batched", &["{text}", "{batch}", "{batch}", "{list}", "{batch}/{batch}", "{word}%(Identity)@({type})"]),
    ("batch_if", &["{if}", "{if}", " Condition=\"'{batch}' != '{word}'\"", " Condition=\"'{batch}' == ''\""]),
    (
        "change",
        &[
            "<{type} Include=\"{spec}\" A=\"{batched}\"{batch_if} />",
            "<{type} Include=\"{batch}\" B=\"{batched}\" />",
            "<{type} Remove=\"{pattern}\"{batch_if} />",
            "<{type} C=\"{batched}\"{batch_if} />",
            "<{type} Include=\"{list}\" KeepMetadata=\"{meta}\" />",
            "<{type} Include=\"{spec}\" KeepDuplicates=\"false\" />",
            "<Out Include=\"{list}\"{batch_if} />",
            "<Out Include=\"seen\" A=\"{batched}\" B=\"{text}\" />",
        ],
    ),
    (
        "inside",
        &[
            "<ItemGroup>{change}</ItemGroup>",
            "<ItemGroup>{change}{change}{change}</ItemGroup>",
            "<ItemGroup{if}>{change}{change}</ItemGroup>",
            "<PropertyGroup><P{batch_if}>{batched}</P></PropertyGroup>",
            "<PropertyGroup><Q>$(Q){batched}</Q></PropertyGroup>",
            "<CreateItem Include=\"{batch}\"{batch_if}><Output TaskParameter=\"Include\" ItemName=\"{type}\" /></CreateItem>",
        ],
    ),
    ("target_batch", &["", "", " Outputs=\"{batch}\""]),
    (
        "hook",
        &[
            "",
            " BeforeTargets=\"Body\"",
            " AfterTargets=\"T1\"",
            " BeforeTargets=\"T1\"",
            " AfterTargets=\"None;T1\"",
        ],
    ),
    ("later", &["T1", "T2", "T2;T1", "T3;T1;T2"]),
    (
        "project",
        &["{outside}{outside}{outside}{outside}\n\
        <Target Name=\"T1\"{if}{target_batch}>{inside}{inside}</Target>\n\
        <Target Name=\"T2\"{if}{hook}{target_batch}>{inside}</Target>\n\
        <Target Name=\"T3\"{hook}>{inside}</Target>\n\
        <Target Name=\"Body\" DependsOnTargets=\"{later}\">\
        <ItemGroup><Out Include=\"@(I);/;@(J);/;@(K)\" /><Out Include=\"p\" A=\"$(P)\" B=\"$(Q)\" C=\"$(R)\" /></ItemGroup>\
        </Target>"],
    ),
];

fn generate(rule: &str, state: &mut u64) -> String {
    *state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
    let (_, choices) = GRAMMAR.iter().find(|(name, _)| *name == rule).unwrap();
    let mut pieces = choices[(*state >> 33) as usize % choices.len()].split(['{', '}']);
    let mut text = pieces.next().unwrap().to_owned();
    while let Some((rule, following)) = pieces.next().zip(pieces.next()) {
        text += &generate(rule, state);
        text += following;
    }
    text
}

#[test]
#[ignore = "needs dotnet"]
fn generated_projects_match_msbuild() {
    let mut state = std::env::var("GYRE_SEED").map_or(1, |seed| seed.parse().unwrap());
    let projects: Vec<_> = (0..PROJECTS).map(|_| generate("project", &mut state)).collect();
    let real = Workshop::new(&projects).real();
    assert!(real.iter().filter(|answer| *answer != "error").count() > projects.len() / 2);
    assert_same(&projects, &Workshop::new(&projects).native(), &real);
}
