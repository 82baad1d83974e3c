//! Items in containers, against the machine's Docker Engine.

mod pulling;
mod rig;

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixListener;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rig::{Image, docker, sandbox};

use crate::farm::Farm;
use crate::support::{Running, Sandbox, assert_contains, eventually, item};

const OTHER_USER: &[&str] =
    &["USER helixbot", "ENTRYPOINT [\"/bin/false\"]", "ENV PATH=/bin:/opt FROM_IMAGE=yes"];
const SLEEPER: &str = "[[item]]\nname = 'a'\ncommand = 'mkdir -p a/b; echo asleep; sleep 80'";

fn wait_for_sleeper(sandbox: &Sandbox) {
    let log = sandbox.path("home/agents/0/0/console.log");
    eventually("the live log", || fs::read_to_string(&log).is_ok_and(|log| log.contains("asleep")));
}

fn start(sandbox: &Sandbox) -> Running {
    let running = sandbox.start(&["run", "--json", "--slots", "1"]);
    wait_for_sleeper(sandbox);
    running
}

/// Runs `script` as a user who may use Docker, is not root, and keeps new files private.
fn start_unprivileged(sandbox: &Sandbox, script: &str) -> Running {
    // Not in this process, where another thread's child could inherit the open file and make it busy.
    Running::of(Command::new("cp").arg(env!("CARGO_BIN_EXE_gyre")).arg(sandbox.path("gyre")))
        .finish()
        .expect(0);
    std::os::unix::fs::chown(sandbox.path(""), Some(4321), None).unwrap();
    let mut command = Command::new("sh");
    command.args(["-c", &format!("umask 077; {script}")]).env_clear();
    command.env("GYRE_HOME", sandbox.path("home")).current_dir(sandbox.path(""));
    Running::of(command.uid(4321).gid(fs::metadata("/var/run/docker.sock").unwrap().gid()))
}

#[test]
#[ignore = "needs Docker and busybox"]
fn an_item_has_its_folders_and_the_images_environment() {
    let image = Image::busybox(OTHER_USER);
    let mut sandbox = sandbox(
        &image.0,
        r#"shared = "shared"
        [[item]]
        name = "a"
        payload = "own"
        env.CHOSEN = "a 'b' $c"
        command = '''
        set -e; whoami; echo second >&2; echo third
        chmod +x own.sh; own.sh; cat $HELIX_CORRELATION_PAYLOAD/common.txt; env
        touch new $HELIX_CORRELATION_PAYLOAD/new $HELIX_DUMP_FOLDER/core; test -r $HELIX_CURRENT_LOG
        echo uploaded >$HELIX_WORKITEM_UPLOAD_ROOT/up.txt
        gyre item metric 'a "b" \é' +1.5 os=linux "two=a
        b"
        if gyre item metric a b; then exit 1; fi
        echo '<testsuite><testcase name="t"/></testsuite>' >junit.xml
        '''"#,
    );
    sandbox.write("own/own.sh", "#!/bin/sh\necho from the payload");
    sandbox.write(
        "own/fixture/junit.xml",
        r#"<testsuite><testcase name="old"><failure/></testcase></testsuite>"#,
    );
    sandbox.write("shared/common.txt", "from the shared payload\n");
    sandbox.set("ON_THE_HOST", "yes");
    assert_eq!(item(&sandbox.run(0), "a")["tests"]["passed"], 1);
    let log = sandbox.log("a");
    assert!(log.starts_with("helixbot\nsecond\nthird\nfrom the payload\nfrom the shared payload\n"), "{log}");
    for line in [
        "PATH=/bin:/opt:/gyre/tools:/gyre/work",
        "FROM_IMAGE=yes",
        "HOME=/tmp",
        "CHOSEN=a 'b' $c",
        "HELIX_WORKITEM_FRIENDLYNAME=a",
        "HELIX_CORRELATION_PAYLOAD=/gyre/shared",
    ] {
        assert_contains(&log, &format!("\n{line}\n"));
    }
    assert_contains(&log, "HELIX_DOCKER_ENTRYPOINT=/");
    assert!(!log.contains("ON_THE_HOST"));
    sandbox.gyre(&["files", "last", "a", "--out", "out"]).expect(0);
    assert_eq!(
        (sandbox.read("out/up.txt"), sandbox.read("out/dumps/core")),
        ("uploaded\n".into(), "".into())
    );
    let metrics = sandbox.gyre(&["metrics", "last", "--json"]).expect(0).json().to_string();
    for part in [r#""a \"b\" \\é""#, "1.5", r#""os":"linux""#, r#""two":"a\n "#] {
        assert_contains(&metrics, part);
    }
    assert!(image.containers().is_empty());
}

#[test]
#[ignore = "needs Docker and busybox"]
fn root_in_a_container_reaches_only_the_items_own_folders() {
    let image = Image::busybox(&[]);
    let mut sandbox = sandbox(
        &image.0,
        r#"[[item]]
        name = "a"
        command = 'ls /gyre | xargs; touch $HELIX_SCRIPT_ROOT/x; cat /proc/[0-9]*/environ; echo end'"#,
    );
    sandbox.set("GYRE_TOKEN", "the-agents-own-token");
    sandbox.run(0);
    let log = sandbox.log("a");
    assert_contains(&log, "console.log dumps mail scripts shared tools upload work\n");
    assert_contains(&log, "Read-only file system");
    assert!(log.contains("GYRE_CALLS") && !log.contains("the-agents-own-token"));
}

#[test]
#[ignore = "needs Docker and busybox"]
fn commands_end_as_they_do_outside() {
    let image = Image::busybox(OTHER_USER);
    let sandbox = sandbox(
        &image.0,
        r#"item = [
          { name = "post", pre_commands = "A=1", command = "exit 7", post_commands = "echo post $A $_commandExitCode" },
          { name = "pre", pre_commands = "exit 0", command = "true" },
          { name = "crash", command = "kill -SEGV $$", post_commands = "echo post $_commandExitCode" },
          { name = "group", command = "kill -9 0" },
          { name = "leftover", command = "sleep 77 & echo bye" },
          { name = "hang", command = "trap 'sleep 0.1; echo asked; exit 0' TERM; sleep 78 & wait", timeout = 4 },
          { name = "deaf", command = "trap '' TERM; sleep 79", timeout = 4 },
          { name = "loud", command = "echo head; yes | head -c 3000000; echo tail" },
        ]"#,
    );
    let job = &sandbox.gyre(&["run", "--json", "--slots", "3", "--log-limit", "100KiB"]).expect(1).json()["jobs"]
        [0];
    for (name, verdict, exit_code, in_log) in [
        ("post", "failed", Some(7), "post 1 7"),
        ("pre", "failed", None, "a pre command ended the shell"),
        ("crash", "failed", Some(139), "post 139"),
        ("group", "failed", Some(137), ""),
        ("leftover", "passed", Some(0), "bye"),
        ("hang", "timed_out", None, "sleep 78\nasked"),
        ("deaf", "timed_out", None, "sleep 79"),
        ("loud", "passed", Some(0), "bytes were cut here"),
    ] {
        let item = item(job, name);
        assert_eq!(
            (item["verdict"].as_str(), item["exit_code"].as_i64()),
            (Some(verdict), exit_code),
            "{item}"
        );
        assert_contains(&sandbox.log(name), in_log);
    }
    assert_contains(&item(job, "crash").to_string(), "SIGSEGV");
    assert_contains(&sandbox.gyre(&["show", "last", "leftover"]).stdout, "Killed a leftover process");
    assert!(sandbox.log("loud").ends_with("y\ntail\n"));
    sandbox.gyre(&["files", "last", "deaf", "--out", "out"]).expect(0);
    assert_contains(&sandbox.read("out/gyre/timeout-1/processes.txt"), "sleep 79");
    assert!(image.containers().is_empty());
}

#[test]
#[ignore = "needs Docker and /usr/bin/python3"]
fn the_python_module_is_there() {
    let image = Image::new("127.0.0.1:1", rig::PYTHON, &["USER 1234"]);
    let sandbox = sandbox(
        &image.0,
        r#"[[item]]
        name = "a"
        command = '''
        case $HELIX_WORKITEM_DELIVERY_COUNT in
        1) $HELIX_PYTHONPATH -c 'import helix.public; helix.public.request_infra_retry("once")' ;;
        2) $GYRE_PROGRAM item retry 'and "twice"' ;;
        esac'''"#,
    );
    assert_eq!(item(&sandbox.run(0), "a")["attempts"], 3);
}

#[test]
#[ignore = "needs root, Docker and busybox"]
fn an_agent_that_is_not_root_gets_the_files_back() {
    for settings in [&[], OTHER_USER] {
        let image = Image::busybox(settings);
        let sandbox = sandbox(
            &image.0,
            r#"retry_rules = "rules.json"
            shared = "rules.json"
            [[item]]
            name = "a"
            command = '''
            set -e; umask 077
            for dir in . $HELIX_WORKITEM_UPLOAD_ROOT $HELIX_CORRELATION_PAYLOAD; do
                mkdir -p $dir/tight/deep; chmod u+w $dir/tight/deep/file || :
                echo $GYRE_EXECUTION >>$dir/tight/deep/file
                chmod 0 $dir/tight/deep/file $dir/tight/deep $dir/tight
            done
            [ $GYRE_EXECUTION = 1 ] && failure='<failure/>' || cat $GYRE_RERUN_TESTS
            echo "<testsuite><testcase name='t'>$failure</testcase></testsuite>" >junit.xml
            '''"#,
        );
        sandbox.write("rules.json", r#"{"version": 1, "defaultOnFailure": "rerun", "localRerunCount": 1}"#);
        let script = "./gyre run --json && ./gyre files last a --out out >&2 && rm -rf home";
        let report = start_unprivileged(&sandbox, script).finish().expect(0).json();
        assert_eq!(report["jobs"][0]["items"][0]["tests"]["flaky"], 1);
        assert_eq!(sandbox.read("out/tight/deep/file"), "1\n2\n");
    }
}

#[test]
#[ignore = "needs Docker and busybox"]
fn no_container_outlives_its_agent() {
    let image = Image::busybox(OTHER_USER);
    let interrupted = sandbox(&image.0, SLEEPER);
    let mut running = start(&interrupted);
    running.signal("INT");
    running.finish().expect(130);
    assert!(image.containers().is_empty());

    let killed = sandbox(&image.0, SLEEPER);
    let mut running = start(&killed);
    let label =
        docker(&["inspect", "--format", r#"{{index .Config.Labels "gyre.agent"}}"#, &image.containers()[0]]);
    running.signal("KILL");
    running.finish();
    eventually("the container's end", || image.containers().is_empty());

    // As if the agent had died between creating a container and starting it.
    docker(&["create", "--label", &format!("gyre.agent={}", label.trim()), &image.0]);
    let others = docker(&["create", "--label", "gyre.agent=another", &image.0]);
    killed.write("gyre.toml", killed.read("gyre.toml").replace("sleep 80", "true"));
    killed.run(0);
    assert_eq!(image.containers(), [&others[..12]]);
}

#[test]
#[ignore = "needs root, Docker and busybox"]
fn a_container_that_is_ended_from_outside_is_the_machines_error() {
    let image = Image::busybox(&[]);
    let sandbox = sandbox(&image.0, &format!("policy.max_attempts = 1\n{SLEEPER}"));
    let running = start_unprivileged(&sandbox, "./gyre run --slots 1; code=$?; rm -rf home && exit $code");
    wait_for_sleeper(&sandbox);
    docker(&["kill", &image.containers()[0]]);
    running.finish().expect(3);
}

#[test]
#[ignore = "needs Docker, busybox and script"]
fn repro_runs_in_the_image() {
    let image = Image::busybox(OTHER_USER);
    let sandbox =
        sandbox(&image.0, "[[item]]\nname = 'a'\npre_commands = 'export A=set'\ncommand = 'whoami; exit 5'");
    sandbox.run(1);
    assert_eq!(sandbox.gyre(&["repro", "last", "a"]).expect(1).stdout, "helixbot\n");

    sandbox.write("keys", "echo $(whoami) $A $PWD $(tty)\nexit\n");
    let keys = || fs::File::open(sandbox.path("keys")).unwrap();
    let piped = Running::of(sandbox.command(&["repro", "last", "a", "--shell"]).stdin(keys())).finish();
    assert_eq!(piped.expect(0).stdout, "helixbot set /gyre/work not a tty\n");

    let mut terminal = Command::new("script");
    terminal
        .args(["-qec", "\"$GYRE\" repro last a --shell", "/dev/null"])
        .env("GYRE", env!("CARGO_BIN_EXE_gyre"));
    let typed = Running::of(terminal.env("GYRE_HOME", sandbox.path("home")).stdin(keys())).finish();
    assert_contains(&typed.expect(0).stdout, "helixbot set /gyre/work /dev/pts/");
    assert!(image.containers().is_empty());
}

#[test]
#[ignore = "needs Docker and busybox"]
fn a_server_gives_container_items_only_to_agents_that_can_run_them() {
    let image = Image::busybox(OTHER_USER);
    let farm =
        Farm::with_spec("shared = 'word'\n[[item]]\nname = 'a'\ncommand = 'whoami; cat /gyre/shared/word'");
    farm.user.write("word", "shared");
    let json = |args: &[&str]| farm.user.gyre(&[args, &["--json"]].concat()).expect(0).json();
    let engine = farm.user.path("engine");
    let _stuck = UnixListener::bind(&engine).unwrap();
    let _unable = Running::of(
        farm.agent_command("unable", &[]).env("DOCKER_HOST", format!("unix://{}", engine.display())),
    );
    eventually("the agent", || json(&["agents"])["agents"][0]["name"] == "unable");
    assert_eq!(json(&["queues"])["queues"][0]["containers"], serde_json::json!([]));

    farm.user.gyre(&["run", "--no-wait", "--queue", &format!("(Box)q@{}", image.0)]).expect(0);
    assert_contains(
        &farm.user.gyre(&["show", "last", "--json"]).stdout,
        "no agent of the queue can run containers",
    );
    let _able = Running::of(&mut farm.agent_command("able", &[]));
    assert_eq!(json(&["wait", "last"])["jobs"][0]["items"][0]["attempts"], 1);
    assert_eq!(farm.user.log("a"), "helixbot\nshared");
    assert_eq!(json(&["queues"])["queues"][0]["containers"], serde_json::json!(["linux"]));
    assert!(image.containers().is_empty());
}
