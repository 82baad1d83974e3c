//! What is stored, whatever happens to the processes.

use std::io::{BufRead, BufReader};

use serde_json::json;

use crate::support::{Sandbox, eventually, is_alive, item};

const ONE_PASSES_TWO_HANG: &str = "[[item]]\nname = 'quick'\ncommand = 'echo done'
    [[item]]\nname = 'hangs'\ncommand = 'echo begun; echo $$ >$SANDBOX/pid; while [ ! -e $SANDBOX/go ]; do sleep 0.1; done; echo ended'
    [[item]]\nname = 'waits'\ncommand = 'true'";

#[test]
fn after_kill_9_results_stay_and_the_rest_is_cancelled() {
    let sandbox = Sandbox::with_spec(ONE_PASSES_TWO_HANG);
    let mut run = sandbox.start(&["run", "--slots", "1"]);
    let mut progress = BufReader::new(run.child().stderr.take().unwrap()).lines();
    assert!(progress.any(|line| line.unwrap().contains("quick")));
    sandbox.wait_for_file("pid");
    assert_eq!(sandbox.gyre(&["show", "last", "--json"]).expect(3).json()["verdict"], json!(null));
    let waiter = sandbox.start(&["wait", "last", "--json"]);
    drop(run);

    let job = waiter.finish().expect(3).json()["jobs"][0].take();
    assert_eq!(
        ["quick", "hangs", "waits"].map(|name| &item(&job, name)["verdict"]),
        ["passed", "cancelled", "cancelled"]
    );
    assert_eq!(sandbox.log("quick"), "done\n");
    eventually("the item to end", || !is_alive(&sandbox.read("pid")));
}

#[test]
fn another_process_can_follow_a_log_and_cancel() {
    for (cancels, rest) in [(false, Some("ended")), (true, None)] {
        let sandbox = Sandbox::with_spec(ONE_PASSES_TWO_HANG);
        let run = sandbox.start(&["run", "--slots", "1"]);
        sandbox.wait_for_file("pid");
        let mut follower = sandbox.start(&["logs", "-f", "last", "hangs"]);
        let mut lines = BufReader::new(follower.child().stdout.take().unwrap()).lines().map(Result::unwrap);
        assert_eq!(lines.next().unwrap(), "begun");
        if cancels {
            sandbox.gyre(&["cancel", "last"]).expect(0);
        } else {
            sandbox.write("go", "");
        }
        run.finish().expect(if cancels { 3 } else { 0 });
        assert_eq!(lines.find(|line| line == "ended").as_deref(), rest);
        follower.finish().expect(0);
    }
}

#[test]
fn runs_that_share_a_home_keep_to_their_own_items() {
    let sandbox = Sandbox::with_spec(
        "[[item]]\nname = 'a'\npayload = 'files'\ncommand = 'test $OWNER = {{owner}} && cat data'\nmatrix.n = { from = 1, to = 100 }",
    );
    sandbox.write("files/data", "x");
    let runs = ["1", "2", "3", "4"].map(|owner| {
        crate::support::Running::of(
            sandbox.command(&["run", "-p", &format!("owner={owner}")]).env("OWNER", owner),
        )
    });
    for run in runs {
        run.finish().expect(0);
    }
    assert_eq!(
        sandbox.gyre(&["jobs", "--json", "--verdict", "passed"]).json()["jobs"].as_array().unwrap().len(),
        4
    );
}
