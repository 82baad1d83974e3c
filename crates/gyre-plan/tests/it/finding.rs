//! What the planner finds by itself: the spec, the project's name and the retry rules.

use gyre_plan::Request;

use crate::folder::Folder;

const SPEC: &str = "[[item]]\nname = 'a'\ncommand = 'true'\n";

#[test]
fn a_folder_must_hold_exactly_one_spec() {
    let folder = Folder::with(&[("none/x.txt", ""), ("two/gyre.toml", SPEC), ("two/a.proj", "")]);
    let message = |spec| folder.plan(spec).unwrap_err().message;
    assert!(message("none").ends_with("holds no gyre.toml and no *.proj"));
    assert!(message("two").ends_with("several specs: a.proj, gyre.toml"));
    assert!(message("none/x.txt").contains("not a kind of spec"));
    assert!(message("missing").starts_with("cannot read"));
    assert_eq!(folder.job("two/gyre.toml").items.len(), 1);
}

#[test]
fn no_work_is_an_error_unless_allowed() {
    let folder = Folder::with(&[("gyre.toml", "")]);
    assert!(folder.plan("").unwrap_err().message.ends_with("selects no work"));
    assert!(gyre_plan::plan(&Request { allow_empty: true, ..folder.request("") }).unwrap().jobs.is_empty());
}

#[test]
fn checkouts_of_one_repository_share_a_project() {
    let folder = Folder::with(&[
        (
            "s/.git/config",
            "[core]\n\tbare = false\n[remote \"origin\"]\n\turl = git@example.com:acme/rocket.git\n",
        ),
        ("s/.git/worktrees/w/commondir", "../..\n"),
        ("s/tests/gyre.toml", SPEC),
        ("w/.git", "gitdir: ../s/.git/worktrees/w\n"),
        ("w/tests/gyre.toml", SPEC),
        ("lone/.git/config", ""),
        ("lone/gyre.toml", SPEC),
    ]);
    for spec in ["s/tests", "w/tests", "w/tests/../tests/gyre.toml"] {
        assert_eq!(folder.job(spec).labels.project, "rocket/tests/gyre.toml");
    }
    assert_eq!(folder.job("lone").labels.project, "lone/gyre.toml");
}

#[test]
fn named_rules_win_over_the_repositorys_and_those_over_the_payloads() {
    let shared = format!("shared = 'tools'\n{SPEC}");
    let folder = Folder::with(&[("a/gyre.toml", &shared), ("a/tools/x", "")]);
    let rules = || folder.job("a").setup.retry_rules;
    assert_eq!(rules(), None);
    folder.write("a/tools/test-configuration.json", "{} // payload");
    assert_eq!(rules().unwrap(), "{} // payload");
    folder.write("eng/test-configuration.json", "\u{feff}{} // repository");
    assert_eq!(rules().unwrap(), "{} // repository");
    folder.write("a/gyre.toml", format!("retry_rules = 'own.json'\n{shared}"));
    assert_eq!(folder.plan("a").unwrap_err().location.unwrap().file, folder.path("a/gyre.toml"));
    folder.write("a/own.json", "{} // named");
    assert_eq!(rules().unwrap(), "{} // named");
}

#[test]
fn rules_are_checked_before_anything_runs() {
    let name = "eng/test-configuration.json";
    let folder = Folder::with(&[("gyre.toml", SPEC), (name, "{\n  \"localRerunCount\": \"two\"\n}")]);
    let location = folder.plan("").unwrap_err().location.unwrap();
    assert_eq!((location.file, location.line, location.column), (folder.path(name), 2, 22));
    folder.write(name, r#"{"failOnRules": [{"testName": "a"}]}"#);
    assert!(folder.plan("").unwrap().warnings[0].contains("failOnRules[0], line 1 has no effect"));
}
