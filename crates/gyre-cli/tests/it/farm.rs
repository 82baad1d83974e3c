//! A real server and real agents.

use std::fs::File;
use std::process::Command;

use serde_json::Value;

use crate::support::{Running, Sandbox, assert_contains, eventually, item};

pub struct Farm {
    pub server: Running,
    pub user: Sandbox,
    pub url: String,
}

impl Farm {
    /// The user's sandbox has `spec` and the admin token.
    pub fn with_spec(spec: &str) -> Self {
        let mut user = Sandbox::with_spec(&format!("queues = 'q'\n{spec}"));
        let (server, url) = serve(&user, "127.0.0.1:0");
        user.set("GYRE_SERVER", &url);
        user.set("GYRE_TOKEN", user.read("server/admin-token").trim());
        user.gyre(&["queues", "add", "Q"]).expect(0);
        Self { server, user, url }
    }

    pub fn agent_token(&self, name: &str) -> String {
        let made = self.user.gyre(&["token", "create", name, "--role", "agent", "--queue", "q"]);
        made.expect(0).stdout.trim().to_owned()
    }

    pub fn agent_command(&self, name: &str, more: &[&str]) -> Command {
        let mut command = self.user.command(&["agent", "--queue", "q", "--slots", "2", "--name", name]);
        command.args(more).args(["--min-free", "1MiB"]).env("GYRE_HOME", self.user.path(name));
        command.env("GYRE_TOKEN", self.agent_token(name));
        command
    }

    pub fn agent(&self, name: &str, more: &[&str]) -> Running {
        Running::of(&mut self.agent_command(name, more))
    }

    pub fn json(&self, args: &[&str]) -> Value {
        self.user.gyre(&[args, &["--json"]].concat()).expect(0).json()
    }

    pub fn send(&self) {
        self.user.gyre(&["run", "--no-wait"]).expect(0);
    }

    fn passed_item(&self, name: &str) -> Value {
        item(&self.json(&["wait", "last"])["jobs"][0], name).clone()
    }
}

pub fn serve(user: &Sandbox, listen: &str) -> (Running, String) {
    let mut command = user.command(&["server", "--listen", listen, "--json", "--log-level", "debug"]);
    command.env("GYRE_HOME", user.path("server")).stderr(File::create(user.path("server.log")).unwrap());
    let server = Running::adopt(command.spawn().unwrap());
    let url = || {
        let log = user.read("server.log");
        log.lines()
            .find_map(|line| Some(serde_json::from_str::<Value>(line).ok()?["url"].as_str()?.to_owned()))
    };
    eventually("the server", || url().is_some());
    (server, url().unwrap())
}

const HELD: &str = r#"
    [[item]]
    name = "held"
    command = 'echo begun | tee $SANDBOX/begun; until [ -e $SANDBOX/go ]; do sleep 0.05; done; echo done'
    timeout = 60
"#;

#[test]
fn payloads_logs_and_files_cross_the_server_and_tokens_do_not() {
    let mut farm = Farm::with_spec(
        r#"
        shared = "common"
        [[item]]
        name = "a/b c"
        payload = "own"
        command = 'cat word $HELIX_CORRELATION_PAYLOAD/word >$HELIX_WORKITEM_UPLOAD_ROOT/out; seq 9999; env; exit 4'
        "#,
    );
    farm.user.write("common/word", "shared");
    farm.user.write("own/word", "own ");
    let mut command = farm.agent_command("one", &[]);
    let token = farm.agent_token("other");
    let mut agent = Running::of(command.env("GYRE_TOKEN", &token).env("COPY", &token));
    assert_eq!(item(&farm.user.run(1), "a/b c")["exit_code"], 4);
    let log = farm.user.log("a/b c");
    assert!(log.contains("\n9999\n") && !log.contains(&token), "{log}");
    farm.user.gyre(&["files", "last", "a/b c", "--out", "got"]).expect(0);
    assert_eq!(farm.user.read("got/out"), "own shared");
    farm.user.gyre(&["run", "--queue", "unknown"]).expect(2);

    if cfg!(target_os = "linux") {
        // Only root can read it at all.
        let environment = std::fs::read(format!("/proc/{}/environ", agent.child().id())).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&environment).contains(&format!("GYRE_TOKEN={token}")));
    }
    farm.json(&["token", "revoke", "other"]);
    farm.send();
    assert_contains(&agent.finish().expect(2).stderr, "revoked");
    farm.server.signal("TERM");
    farm.server.finish().expect(0);
    let log = farm.user.read("server.log");
    assert!(log.contains("take_work") && !log.contains(&token));
    assert!(!log.contains(farm.user.read("server/admin-token").trim()));
}

#[test]
fn running_work_and_its_waiter_outlast_a_killed_server() {
    let mut farm = Farm::with_spec(HELD);
    let _agent = farm.agent("one", &[]);
    let run = farm.user.start(&["run", "--json"]);
    farm.user.wait_for_file("begun");
    farm.server.child().kill().unwrap();
    farm.server.child().wait().unwrap();
    farm.user.write("go", "");
    let _server = serve(&farm.user, farm.url.trim_start_matches("http://"));
    assert_eq!(item(&run.finish().expect(0).json()["jobs"][0], "held")["attempts"], 1);
}

#[test]
fn a_log_is_followed_while_its_agent_drains() {
    let farm = Farm::with_spec(HELD);
    let mut agent = farm.agent("one", &[]);
    farm.send();
    let mut follow = farm.user.command(&["logs", "-f", "last", "held"]);
    let follow =
        Running::adopt(follow.stdout(File::create(farm.user.path("live")).unwrap()).spawn().unwrap());
    farm.user.wait_for_file("live");
    agent.signal("TERM");
    eventually("the drain", || farm.json(&["agents"])["agents"][0]["state"] == "paused");
    farm.user.write("go", "");
    agent.finish().expect(0);
    follow.finish().expect(0);
    assert_eq!(farm.user.read("live"), "begun\ndone\n");
    assert_eq!(farm.passed_item("held")["attempts"], 1);
    assert_eq!(farm.json(&["agents"])["agents"][0]["state"], "offline");
}

#[test]
fn a_second_signal_hands_the_work_to_another_agent() {
    let farm = Farm::with_spec(HELD);
    let mut first = farm.agent("one", &[]);
    farm.send();
    farm.user.wait_for_file("begun");
    first.signal("TERM");
    eventually("the drain", || farm.json(&["agents"])["agents"][0]["state"] == "paused");
    first.signal("TERM");
    first.finish().expect(0);
    farm.user.write("go", "");
    let _second = farm.agent("two", &[]);
    assert_eq!(farm.passed_item("held")["attempts"], 2);
}

#[test]
fn an_agent_that_survives_its_reboot_command_joins_again() {
    let farm = Farm::with_spec("[[item]]\nname = 'a'\ncommand = 'gyre item reboot'");
    let _agent = farm.agent("one", &["--reboot-command", "echo x >>$SANDBOX/reboots", "--reboot-wait", "0"]);
    for expected in ["x\n", "x\nx\n"] {
        farm.user.run(0);
        farm.user.wait_for_file("reboots");
        eventually("the reboot", || farm.user.read("reboots") == expected);
    }
}

#[test]
fn admins_manage_queues_agents_and_tokens() {
    let farm = Farm::with_spec("[[item]]\nname = 'a'\ncommand = 'true'");
    let anonymous_run = || Running::of(farm.user.command(&["run"]).env_remove("GYRE_TOKEN")).finish();
    assert_contains(&anonymous_run().expect(2).stderr, "GYRE_TOKEN");
    farm.send();
    assert_contains(&farm.user.gyre(&["queues"]).expect(0).stdout, "no agent is connected");

    let _agent = farm.agent("one", &[]);
    farm.user.gyre(&["queues", "open", "typo"]).expect(2);
    farm.json(&["queues", "open", "q"]);
    assert_eq!(farm.json(&["queues", "add", "q"])["queues"][0]["open"], true);
    anonymous_run().expect(0);
    assert_eq!(farm.json(&["queues", "close", "q"])["queues"][0]["open"], false);

    assert_eq!(farm.json(&["agents", "drain", "one"])["agents"][0]["state"], "drained");
    assert_contains(&farm.user.gyre(&["agents", "enable", "one"]).expect(0).stdout, "ready");
    assert_contains(&farm.user.gyre(&["queues", "remove", "q"]).expect(2).stderr, "still has agents");
    assert_eq!(farm.json(&["token", "list"])["tokens"][1]["queues"][0], "q");
}

#[test]
fn an_agent_short_of_disk_takes_no_work() {
    let farm = Farm::with_spec("[[item]]\nname = 'a'\ncommand = 'true'");
    farm.send();
    let _agent = farm.user.start(&["agent", "--queue", "q", "--min-free", "1000PiB"]);
    eventually("the pause", || farm.json(&["agents"])["agents"][0]["state"] == "paused");
    assert_eq!(farm.json(&["queues"])["queues"][0]["waiting"], 1);
}
