//! The files in `integrations/`.

use std::process::Command;

use crate::support::{Running, repository};

#[test]
#[ignore = "needs actionlint and check-jsonschema"]
fn the_templates_pass_their_linters() {
    let lint = |program: &str, args: &[&str]| {
        Running::of(Command::new(program).args(args).current_dir(repository())).finish().expect(0)
    };
    lint("actionlint", &["integrations/github/example-workflow.yml"]);
    for (schema, file) in [
        ("vendor.github-actions", "integrations/github/action.yml"),
        ("vendor.gitlab-ci", "integrations/gitlab/gyre-monitor.yml"),
        ("vendor.azure-pipelines", "integrations/azure-pipelines/gyre-monitor.yml"),
    ] {
        let dialect = match schema {
            "vendor.azure-pipelines" => {
                &["--data-transform", "azure-pipelines", "--regex-variant", "nonunicode"][..]
            }
            _ => &[],
        };
        lint("check-jsonschema", &[&["--builtin-schema", schema, file], dialect].concat());
    }
}
