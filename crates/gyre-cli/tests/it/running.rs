//! What a command sees, and how it ends.

use serde_json::json;

use crate::support::{Sandbox, assert_contains, eventually, is_alive, item, repository};

#[test]
fn the_examples_pass() {
    for (spec, tests) in [("hello", 0), ("roman/gyre.toml", 18), ("roman/roman.proj", 9)] {
        let spec = repository().join("examples").join(spec);
        let report = Sandbox::new().gyre(&["run", "--json", spec.to_str().unwrap()]).expect(0).json();
        assert_eq!(report["jobs"][0]["tests"]["passed"], tests);
    }
}

#[test]
fn items_get_helix_variables_and_no_tokens() {
    let mut sandbox =
        Sandbox::with_spec("[[item]]\nname = 'a/b \"c\" ü'\ncommand = 'env; pwd'\nenv.OWN = 'x y'");
    sandbox.set("GYRE_TOKEN", "gyre-secret-0123456789");
    sandbox.set("SYSTEM_ACCESSTOKEN", "pipeline-secret");
    sandbox.set("INHERITED", "kept");
    let job = sandbox.run(0);
    let log = sandbox.log("a/b \"c\" ü");
    let value =
        |name: &str| log.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('=')).expect(name);
    assert_eq!(value("HELIX_CORRELATION_ID"), job["id"]);
    assert_eq!(value("HELIX_WORKITEM_FRIENDLYNAME"), "a/b \"c\" ü");
    assert_eq!(value("HELIX_WORKITEM_ROOT"), log.lines().last().unwrap());
    assert!(value("HELIX_WORKITEM_ID").parse::<uuid::Uuid>().is_ok());
    for name in [
        "CORRELATION_PAYLOAD",
        "WORKITEM_PAYLOAD",
        "WORKITEM_UPLOAD_ROOT",
        "DUMP_FOLDER",
        "CURRENT_LOG",
        "PYTHONPATH",
    ] {
        assert!(value(&format!("HELIX_{name}")).starts_with('/'), "{name}");
    }
    assert_eq!((value("OWN"), value("INHERITED")), ("x y", "kept"));
    assert!(!log.contains("secret"), "{log}");
}

#[test]
fn inherited_values_are_not_stored() {
    let mut sandbox = Sandbox::with_spec(
        "[[item]]\nname = 'a'\ncommand = 'sh -c \"sleep 600; :\" $PRIVATE & sleep 0.2; test -n \"$PRIVATE\"'",
    );
    sandbox.set("PRIVATE", "a-value-found-nowhere-else");
    sandbox.run(0);
    let mut search = std::process::Command::new("grep");
    let found =
        search.args(["-rl", "a-value-found-nowhere-else"]).arg(sandbox.path("home")).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&found.stdout), "");
}

#[test]
fn post_commands_run_after_exit_and_keep_the_code() {
    let sandbox = Sandbox::with_spec(
        "pre_commands = 'A=job'\npost_commands = ['echo job post $A $B', 'exit 0']
         [[item]]\nname = 'a'\npre_commands = 'B=item'\ncommand = 'echo command; exit 7'\npost_commands = 'echo item post'",
    );
    assert_eq!(item(&sandbox.run(1), "a")["exit_code"], 7);
    assert_eq!(sandbox.log("a"), "command\nitem post\njob post job item\n");
}

#[test]
fn a_pre_commands_trap_does_not_replace_the_code() {
    let sandbox =
        Sandbox::with_spec("pre_commands = 'trap \"exit 0\" EXIT'\n[[item]]\nname = 'a'\ncommand = 'exit 4'");
    assert_eq!(item(&sandbox.run(1), "a")["exit_code"], 4);
}

#[test]
fn leftover_processes_are_killed_and_noted() {
    let sandbox = Sandbox::with_spec("[[item]]\nname = 'a'\ncommand = 'sleep 600 & echo $! >$SANDBOX/pid'");
    sandbox.run(0);
    assert!(!is_alive(&sandbox.read("pid")));
    assert_contains(&sandbox.gyre(&["show", "last", "a"]).stdout, "Killed a leftover process");
}

#[test]
fn a_timeout_keeps_log_files_results_and_evidence() {
    let sandbox = Sandbox::with_spec(
        r#"[[item]]
        name = 'hangs'
        timeout = 2
        command = '''
        echo before; echo kept >"$HELIX_WORKITEM_UPLOAD_ROOT/note.txt"; echo core >"$HELIX_DUMP_FOLDER/core.1"
        echo '<testsuite><testcase name="done"/><testcase name="hu' >junit.xml
        sleep 600'''"#,
    );
    let job = sandbox.run(1);
    assert_eq!((&job["verdict"], &item(&job, "hangs")["verdict"]), (&json!("failed"), &json!("timed_out")));
    assert_eq!(item(&job, "hangs")["tests"]["passed"], 1);
    assert_contains(&sandbox.log("hangs"), "before");
    assert_contains(&sandbox.log("hangs"), "sleep 600");
    sandbox.gyre(&["files", "last", "hangs", "--out", "out"]).expect(0);
    assert_eq!(
        (sandbox.read("out/note.txt"), sandbox.read("out/dumps/core.1")),
        ("kept\n".into(), "core\n".into())
    );
    assert!(sandbox.path("out/gyre/timeout-1").read_dir().unwrap().next().is_some());
}

#[test]
fn a_crash_names_its_signal() {
    let sandbox = Sandbox::with_spec("[[item]]\nname = 'a'\ncommand = '''sh -c 'kill -SEGV $$' '''");
    assert_contains(&sandbox.gyre(&["run"]).expect(1).stdout, "SIGSEGV");
}

#[test]
fn a_long_log_keeps_its_head_and_tail() {
    let mut sandbox =
        Sandbox::with_spec("[[item]]\nname = 'a'\ncommand = 'echo first; yes | head -c 30000000; echo last'");
    sandbox.set("GYRE_LOG_LIMIT", "10MiB");
    sandbox.run(0);
    let log = sandbox.log("a");
    assert!(log.starts_with("first\n") && log.ends_with("last\n"));
    assert!((9 << 20..11 << 20).contains(&log.len()), "{}", log.len());
}

#[test]
fn ctrl_c_cancels_running_and_waiting_items() {
    let sandbox = Sandbox::with_spec(
        "[[item]]\nname = 'a'\ncommand = 'echo begun; echo $$ >$SANDBOX/pid; sleep 600'\nmatrix.n = [1, 2, 3]",
    );
    let mut run = sandbox.start(&["run", "--json", "--slots", "1"]);
    sandbox.wait_for_file("pid");
    run.signal("INT");
    let report = run.finish().expect(130).json();
    assert_eq!(
        (&report["verdict"], &report["jobs"][0]["counts"]["cancelled"]),
        (&json!("cancelled"), &json!(3))
    );
    assert_eq!(sandbox.log("a (n=1)"), "begun\n");
    eventually("the item to end", || !is_alive(&sandbox.read("pid")));
}
