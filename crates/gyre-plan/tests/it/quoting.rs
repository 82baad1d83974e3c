//! Values stay text in commands.

use gyre_plan::{PlanError, Request};

use crate::folder::Folder;

fn substituted(shell: &str, command: &str, value: &str) -> Result<String, PlanError> {
    let spec = format!("shell = '{shell}'\n[[item]]\nname = 'a'\ncommand = '''\n{command}\n'''");
    let folder = Folder::with(&[("gyre.toml", &spec)]);
    let request = Request { properties: vec![("v".into(), value.into())], ..folder.request("") };
    Ok(gyre_plan::plan(&request)?.jobs[0].items[0].command.trim_end().to_owned())
}

#[test]
fn what_cannot_be_quoted_is_refused() {
    for command in
        ["cat <<END\n{{v}}\nEND", "echo `echo {{v}}`", "echo \"$(echo {{v}})\"", "echo \"${X:-{{v}}}\""]
    {
        assert!(
            substituted("sh", command, "a b").unwrap_err().help.unwrap().contains("GYRE_VAR_V"),
            "{command}"
        );
        assert_eq!(substituted("sh", command, "ab").unwrap(), command.replace("{{v}}", "ab"));
    }
    assert!(substituted("sh", "echo ${{v}}", "HOME").is_err());
    assert!(substituted("cmd", "echo {{v}}", "a\"b").is_err());
}

#[test]
fn cmd_gets_its_own_quotes() {
    assert_eq!(
        substituted("cmd", r#"a {{v}} "x {{v}} y""#, r"5% & \").unwrap(),
        r#"a "5%% & \\" "x 5%% & \ y""#
    );
}

#[cfg(unix)]
proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config {
        cases: 64,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        ..Default::default()
    })]

    #[test]
    fn sh_sees_the_value_itself(value in r#"[xé '"$`\\()*;#~{}\n!]{0,8}"#) {
        let command = r#"# it's {{v}}
            printf '%s|' {{v}} "<{{v}}>" '<{{v}}>' \"{{v}} "${NOT_SET}'{{v}}""#;
        let script = substituted("sh", command, &value).unwrap();
        let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
        let expected = format!("{value}|<{value}>|<{value}>|\"{value}|'{value}|");
        proptest::prop_assert_eq!(String::from_utf8(output.stdout).unwrap(), expected);
    }
}
