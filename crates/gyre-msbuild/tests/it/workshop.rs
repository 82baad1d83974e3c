//! Runs many small projects in one folder, natively or in one start of real MSBuild.
#![cfg(target_os = "linux")]

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use crate::support::{entry, outputs};

const FAILED: &str = "error";

pub struct Workshop {
    _folder: tempfile::TempDir,
    root: PathBuf,
    count: usize,
}

impl Workshop {
    /// Each body has a target `Body`, and leaves its answer in `Out` items.
    pub fn new(bodies: &[String]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap().join("w");
        fs::create_dir_all(root.join("d/sub")).unwrap();
        for file in ["a.txt", "b.md", "plain", "Z.txt", "_u.txt", "sub/c.txt"] {
            fs::write(root.join("d").join(file), "one;two\n").unwrap();
        }
        let check = r#"<Target Name="Check" DependsOnTargets="Body" Returns="@(Out)" KeepDuplicateOutputs="true">
            <ItemGroup><Out Include="end" /></ItemGroup></Target>"#;
        for (index, body) in bodies.iter().enumerate() {
            let project = format!("<Project DefaultTargets=\"Check\">{body}{check}</Project>");
            fs::write(root.join(format!("{index}.proj")), project).unwrap();
        }
        Self { _folder: folder, root, count: bodies.len() }
    }

    pub fn native(&self) -> Vec<String> {
        let answer =
            |index| self.show(&outputs(&self.root.join(format!("{index}.proj"))).unwrap_or_default());
        (0..self.count).map(answer).collect()
    }

    pub fn real(&self) -> Vec<String> {
        let driver = r#"<Project><Target Name="All">
            <ItemGroup><Case Include="*.proj" /></ItemGroup>
            <MSBuild Projects="%(Case.Identity)" ContinueOnError="true">
              <Output TaskParameter="TargetOutputs" ItemName="Out" />
            </MSBuild></Target></Project>"#;
        fs::write(self.root.join("all.xml"), driver).unwrap();
        let output = Command::new("timeout")
            .args(["100", "dotnet", "msbuild", "all.xml", "-t:All", "-getItem:Out", "-nodeReuse:false"])
            .env("DOTNET_CLI_TELEMETRY_OPTOUT", "1")
            .current_dir(&self.root)
            .output()
            .unwrap();
        let printed: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
        let mut answers = vec![Vec::new(); self.count];
        for item in printed["Items"]["Out"].as_array().unwrap() {
            let field = |name: &str| item[name].as_str().unwrap_or_default().to_owned();
            let source = PathBuf::from(field("MSBuildSourceProjectFile"));
            answers[source.file_stem().unwrap().to_str().unwrap().parse::<usize>().unwrap()]
                .push(entry(field));
        }
        answers.iter().map(|items| self.show(items)).collect()
    }

    fn show(&self, items: &[Value]) -> String {
        let Some((_end, items)) = items.split_last() else { return FAILED.into() };
        let show = |item: &Value| {
            let metadata =
                ["A", "B", "C"].into_iter().filter_map(|name| Some(format!(" {name}={}", item.get(name)?)));
            format!("[{}{}]", item["Identity"], metadata.collect::<String>())
        };
        let parent = self.root.parent().unwrap().to_str().unwrap();
        let text = items.iter().map(show).collect::<String>().replace(&parent[1..], "<temp>");
        if text.is_empty() { "nothing".into() } else { text }
    }
}

pub fn assert_same(questions: &[impl AsRef<str>], actual: &[String], expected: &[String]) {
    let differences =
        questions.iter().zip(actual).zip(expected).filter(|((_, actual), expected)| actual != expected);
    let differences: Vec<_> = differences
        .map(|((question, actual), expected)| {
            format!("{}\n  got      {actual}\n  expected {expected}", question.as_ref())
        })
        .collect();
    assert!(differences.is_empty(), "{} differ:\n{}", differences.len(), differences.join("\n"));
}
