use gyre_core::job::{ItemOptions, Shell, Source};
use gyre_plan::Request;

use crate::folder::Folder;

const FULL: &str = r#"
queues = ["linux", "win-x64"]
pre_commands = "echo {{config}}"
shared = ["tools", { payload = "sdk.tar.gz", destination = 'opt\sdk/' }]

[vars]
config = "debug"
[labels]
project = "rocket"
properties = { config = "{{ config }}" }
[policy]
max_attempts = 5
wait_timeout = "1h30m"
[defaults]
timeout = "90s"
env = { A = "default", B = 2 }

[[item]]
name = "unit"
command = """
cd bin
./unit"""
payload = "tools"
env.A = "own"
expected_exit_code = 0xC0000005
test_failure_exit_codes = [1, 2]
results = "out/*.xml"
suite = "all"
post_commands = ["a", "b"]
download_files = "cover.xml"

[[item]]
name = "plain"
command = "docker ps --format '{{.ID}}{{{{end}}'"
timeout = 2.5
payload = { file = "sdk.tar.gz" }
"#;

fn full() -> Folder {
    Folder::with(&[("gyre.toml", FULL), ("tools/x", ""), ("sdk.tar.gz", "")])
}

#[test]
fn keys_reach_the_job() {
    let folder = full();
    let request = Request { properties: vec![("CONFIG".into(), "a b".into())], ..folder.request("") };
    let plan = gyre_plan::plan(&request).unwrap();
    let [linux, windows] = &plan.jobs[..] else { panic!("{plan:?}") };
    assert_eq!((linux.setup.shell, &*linux.setup.pre_commands[0]), (Shell::Posix, "echo 'a b'"));
    assert_eq!((windows.setup.shell, &*windows.setup.pre_commands[0]), (Shell::Cmd, "echo \"a b\""));
    assert_eq!((&*linux.labels.project, &*linux.labels.properties["config"]), ("rocket", "a b"));
    assert_eq!(linux.setup.env["GYRE_VAR_CONFIG"], "a b");
    assert_eq!((linux.setup.policy.max_attempts, linux.setup.policy.wait_timeout_seconds), (5, 5400.0));
    let sdk = &linux.setup.shared[1];
    assert_eq!((&sdk.payload, &*sdk.destination), (&Source::Archive(folder.path("sdk.tar.gz")), "opt/sdk"));
    assert_eq!(plan.sending.download_dir, Some(folder.path("gyre-downloads")));

    let [unit, plain] = &linux.items[..] else { panic!("{linux:?}") };
    assert_eq!((unit.timeout_seconds, &unit.payload), (90.0, &Some(Source::Directory(folder.path("tools")))));
    let expected = ItemOptions {
        env: [("A".into(), "own".into()), ("B".into(), "2".into())].into(),
        expected_exit_code: -1_073_741_819,
        test_failure_exit_codes: vec![1, 2],
        result_globs: vec!["out/*.xml".into()],
        expects_results: true,
        suite: Some("all".into()),
        post_commands: vec!["a".into(), "b".into()],
        download_files: vec!["cover.xml".into()],
        ..ItemOptions::default()
    };
    assert_eq!(unit.options(), &expected);
    assert_eq!(
        (plain.timeout_seconds, &plain.payload),
        (2.5, &Some(Source::File(folder.path("sdk.tar.gz"))))
    );
    assert_eq!(plain.command, "docker ps --format '{{.ID}}{{end}}'");
}

#[test]
fn a_file_saved_on_windows_gives_the_same_job() {
    let folder = full();
    let clean = folder.job("");
    let text = format!("\u{feff}{}", FULL.replace('\n', "\r\n"));
    for bytes in [text.clone().into_bytes(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        folder.write("gyre.toml", bytes);
        assert_eq!(folder.job(""), clean);
    }
}

#[test]
fn requested_queues_replace_the_specs() {
    let folder = full();
    let plan = gyre_plan::plan(&Request { queues: vec!["local".parse().unwrap()], ..folder.request("") });
    let shells: Vec<_> = plan.unwrap().jobs.iter().map(|job| job.setup.shell).collect();
    assert_eq!(shells, [if cfg!(windows) { Shell::Cmd } else { Shell::Posix }]);
}

#[test]
fn a_mistyped_variable_is_refused() {
    let folder = full();
    let request = Request { properties: vec![("confg".into(), "x".into())], ..folder.request("") };
    assert_eq!(gyre_plan::plan(&request).unwrap_err().help.unwrap(), "did you mean `config`?");
}

#[test]
fn a_matrix_makes_every_combination() {
    let spec = r#"
        vars.shards = 3
        [[item]]
        name = "{{file}}"
        command = "python{{python}} {{file}}"
        payload = "src"
        [item.matrix]
        python = [3.10]
        file = { glob = "t/**/*.py", exclude = "**/slow*" }
        shard = { from = 1, to = "{{shards}}", step = 2 }
        [[item]]
        name = "{{dir}}"
        command = "make"
        payload = "{{dir}}"
        matrix.dir = { glob = "src/t/*/" }
    "#;
    let folder = Folder::with(&[("gyre.toml", spec)]);
    for file in ["t/a.py", "t/deep/b.py", "t/slow.py", "t/.venv/c.py", "other.py"] {
        folder.write(&format!("src/{file}"), "");
    }
    let items = folder.job("").items;
    let names: Vec<_> = items.iter().map(|item| &item.name).collect();
    let expected = [
        "t/a.py (python=3.10, shard=1)",
        "t/a.py (python=3.10, shard=3)",
        "t/deep/b.py (python=3.10, shard=1)",
        "t/deep/b.py (python=3.10, shard=3)",
        "src/t/deep",
    ];
    assert_eq!(names, expected);
    assert_eq!((&*items[1].command, &*items[1].options().env["GYRE_VAR_SHARD"]), ("python3.10 t/a.py", "3"));
    assert_eq!(items[4].payload, Some(Source::Directory(folder.path("src/t/deep"))));
}

#[test]
fn mistakes_point_at_their_line() {
    for (lines, expected) in [
        ("timout = 5", "4:1: unknown key `timout` in `item` / did you mean `timeout`?"),
        ("queues = 'a'", "4:1: unknown key `queues` in `item` / it belongs at the top"),
        ("timeout = 'soon'", "4:11: `timeout` must be a number of seconds"),
        ("timeout = 0", "4:11: a timeout must be above zero"),
        ("timeout = nan", "4:11: a timeout must be above zero"),
        ("timeout = ", "4:11: not valid TOML"),
        ("payload = 'gone'", "4:11: the payload"),
        ("payload = { directory = 'gyre.toml' }", "is not a folder"),
        ("payload = 'ftp://host/a.zip'", "is not an http:// or https:// URL"),
        ("results = '../*.xml'", "4:11: `../*.xml` leads outside"),
        ("results = '[a'", "4:11: error parsing glob"),
        ("suite = '{{nope}}'", "4:9: unknown variable `nope`"),
        ("env = { 'A=B' = 1 }", "1:1: work item `a`: \"A=B\" cannot be"),
        ("env.A = \"\\u0000\"", "holds a NUL"),
        ("matrix.n = []", "4:12: the matrix has no value for `n`"),
        ("matrix.n = { glob = '*.py' }", "the glob starts from"),
        ("matrix.n = [1, 1]", "two work items are named `a (n=1)`"),
        (
            "matrix = { n = { from = 1, to = 2000 }, m = { from = 1, to = 2000 } }",
            "at most 1000000 work items",
        ),
        ("[[item]]\nname = 'b'", "4:1: this item has no `command`"),
        ("[[item]]\nname = ' '\ncommand = 'x'", "4:1: a work item has an empty name"),
        ("[[shared]]\npayload = '.'\ndestination = 'a/../..'", "6:15: `a/../..` leads outside"),
        ("[policy]\nmax_attempts = 0", "5:16: a work item must have from 1 to 100 attempts"),
    ] {
        let spec = format!("[[item]]\nname = 'a'\ncommand = 'true'\n{lines}\n");
        let error = Folder::with(&[("gyre.toml", &spec)]).plan("").unwrap_err();
        let shown = format!("{error} / {}", error.help.as_deref().unwrap_or_default());
        assert!(shown.contains(expected), "{lines}: {shown}");
    }
}
