//! `gyre monitor` and `gyre run` in a pipeline: a real server and agent, and a stand-in for the CI service.

mod azure_results;
mod azure_verdicts;
mod integrations;
mod other_systems;
mod sending;

use std::process::Command;
use std::time::Duration;

use gyre_standins::azure::{Azure, Run};
use gyre_standins::{Api, StandIn};
use serde_json::Value;

use crate::support::{Ran, Running, Sandbox, eventually};

const FARM_TOKEN: &str = "farm-token-0123456789-0123456789-0123";
/// Runs until the test makes the file `go`.
const HELD: &str = r#"until test -e "$SANDBOX/go"; do sleep 0.05; done"#;

struct Pipeline<A> {
    _processes: [Running; 2],
    sandbox: Sandbox,
    service: StandIn<A>,
}

impl<A: Api + Default> Pipeline<A> {
    fn new() -> Self {
        let mut sandbox = Sandbox::new();
        let daemon = |sandbox: &Sandbox, args: &[&str]| {
            let mut command = Command::new("sh");
            let gyre = sandbox.command(args);
            command
                .args(["-c", r#"exec "$@" >"$GYRE_HOME.log" 2>&1"#, "sh"])
                .arg(gyre.get_program())
                .args(args);
            command.env_clear().envs(gyre.get_envs().filter_map(|(name, value)| Some((name, value?))));
            Running::of(command.env("GYRE_HOME", sandbox.path(args[0])).env("GYRE_ADMIN_TOKEN", FARM_TOKEN))
        };
        let server = daemon(&sandbox, &["server", "--listen", "127.0.0.1:0"]);
        let mut url = None;
        eventually("the server", || {
            let log = std::fs::read_to_string(sandbox.path("server.log")).unwrap_or_default();
            url = log
                .split_once("listening on ")
                .and_then(|(_, rest)| Some(rest.split_once('\n')?.0.to_owned()));
            url.is_some()
        });
        sandbox.set("GYRE_SERVER", &url.unwrap());
        sandbox.set("GYRE_TOKEN", FARM_TOKEN);
        let agent = daemon(&sandbox, &["agent", "--queue", "farm", "--slots", "3"]);
        eventually("the queue", || sandbox.gyre(&["queues", "--json"]).stdout.contains("\"farm\""));

        let service = StandIn::start(A::default(), Duration::ZERO).unwrap();
        service.variables().iter().for_each(|(name, value)| sandbox.set(name, value));
        Self { _processes: [agent, server], sandbox, service }
    }
}

impl<A> Drop for Pipeline<A> {
    fn drop(&mut self) {
        self.sandbox.write("go", "now");
        self._processes[0].signal("TERM");
        eventually("the agent to leave", || self._processes[0].child().try_wait().unwrap().is_some());
    }
}

impl<A: Api> Pipeline<A> {
    /// Sends one job of these names and commands, and returns its id at once.
    fn send(&self, items: &[(&str, &str)], variables: &[(&str, &str)]) -> String {
        let item = |(name, command): &(&str, &str)| {
            format!("[[item]]\nname = {}\ncommand = {}\n", Value::from(*name), Value::from(*command))
        };
        let items: String = items.iter().map(item).collect();
        self.sandbox.write("gyre.toml", format!("queues = 'farm'\nlabels.source = 'mine'\n{items}"));
        let mut command = self.sandbox.command(&["run", "--no-wait"]);
        Running::of(command.envs(variables.iter().copied())).finish().expect(0).stdout.trim().to_owned()
    }

    /// The same, but waits until the job is over.
    fn finish(&self, items: &[(&str, &str)], variables: &[(&str, &str)]) -> String {
        let job = self.send(items, variables);
        self.sandbox.gyre(&["wait", &job]);
        job
    }

    /// The command of an item that leaves these JUnit cases as its results.
    fn reporting(&self, file: &str, cases: &str) -> String {
        self.sandbox.write(file, format!("<testsuite>{cases}</testsuite>"));
        format!(r#"cp "$SANDBOX/{file}" junit-results.xml"#)
    }

    fn start_monitor(&self, args: &[&str]) -> Running {
        self.sandbox.start(&[&["monitor", "--polling-interval-seconds", "1"], args].concat())
    }

    fn monitor(&self, args: &[&str]) -> Ran {
        self.start_monitor(args).finish()
    }

    /// Newest first.
    fn jobs(&self) -> Vec<Value> {
        self.sandbox.gyre(&["jobs", "--json"]).expect(0).json()["jobs"].as_array().unwrap().clone()
    }

    #[track_caller]
    fn assert_nothing_was_rejected(&self) {
        let rejected: Vec<_> =
            self.service.calls().into_iter().filter(|call| call.rejection.is_some()).collect();
        assert!(rejected.is_empty(), "{rejected:?}");
    }
}

impl Pipeline<Azure> {
    /// The one run that is tagged as the job's.
    #[track_caller]
    fn run_of(&self, job: &str) -> Run {
        self.assert_nothing_was_rejected();
        let tag = format!("helixjob{}", job.replace('-', ""));
        let runs: Vec<_> =
            self.service.state().runs.iter().filter(|run| run.tags.contains(&tag)).cloned().collect();
        let [run] =
            <[Run; 1]>::try_from(runs).unwrap_or_else(|runs| panic!("{} runs of job {job}", runs.len()));
        assert_eq!(run.state, "Completed");
        run
    }
}

fn passing(name: &str) -> String {
    format!(r#"<testcase classname="N.T" name="{name}"/>"#)
}

fn failing(name: &str, message: &str) -> String {
    let failure = format!(r#"<failure message="{message}">at N.T in /w/src/T.cs:line 12</failure>"#);
    format!(
        r#"<testcase classname="N.T" name="{name}">{failure}<system-out>said {name}</system-out></testcase>"#
    )
}
