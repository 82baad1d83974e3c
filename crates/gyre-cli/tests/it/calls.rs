//! What an item can ask of its agent.

use serde_json::json;

use crate::support::{Sandbox, assert_contains, item};

#[test]
fn an_infrastructure_retry_starts_afresh_at_the_back_of_the_queue() {
    let command = "echo a >>$SANDBOX/order; test ! -e left || exit 9; touch left
        if [ $HELIX_WORKITEM_DELIVERY_COUNT = 1 ]; then report junit.xml a-; gyre item retry 'no device'; exit 1; fi";
    let sandbox = Sandbox::with_tests(command, "[[item]]\nname = 'b'\ncommand = 'echo b >>$SANDBOX/order'");
    let report = sandbox.gyre(&["run", "--json", "--slots", "1"]).expect(0).json();
    assert_eq!(
        (item(&report["jobs"][0], "a")["attempts"].as_u64(), &*sandbox.read("order")),
        (Some(2), "a\nb\na\n")
    );
    assert_contains(&sandbox.gyre(&["show", "last", "a"]).stdout, "no device");
}

#[test]
fn three_retries_end_in_error() {
    let job = Sandbox::with_tests("gyre item retry", "").run(3);
    assert_eq!((&job["verdict"], &item(&job, "a")["attempts"]), (&json!("error"), &json!(3)));
}

#[test]
fn a_local_run_never_reboots() {
    let sandbox = Sandbox::with_tests("\"$GYRE_PROGRAM\" item reboot stuck", "");
    sandbox.run(0);
    assert_contains(&sandbox.gyre(&["show", "last", "a"]).stdout, "is ignored");
}

#[test]
fn metrics_can_be_exported_safely() {
    let sandbox =
        Sandbox::with_tests("gyre item metric '=cmd()' -1.5 os=linux; gyre item metric other 2", "");
    sandbox.run(0);
    let csv = sandbox.gyre(&["metrics", "last", "--name", "=cmd()", "--csv"]).expect(0).stdout;
    assert_eq!(csv.lines().count(), 2);
    assert_contains(&csv, r#",a,'=cmd(),-1.5,"{""os"":""linux""}""#);
    sandbox.gyre(&["item", "metric", "outside", "1"]).expect(2);
}

#[test]
#[ignore = "needs python3"]
fn the_python_module_needs_no_installing() {
    let command = r#"
        python3 -c "from helix.public import send_metric; send_metric('one', 1, {'d': 2}, event_type='e')" || exit
        export PYTHONPATH=/nowhere
        $HELIX_PYTHONPATH -c "from helix.public import send_metrics, request_reboot; send_metrics({'two': 2.5}, {}); request_reboot()" || exit
        test $HELIX_WORKITEM_DELIVERY_COUNT = 2 || $HELIX_PYTHONPATH -c "from helix.workitemutil import request_infra_retry; request_infra_retry('why')""#;
    let sandbox = Sandbox::with_tests(command, "");
    assert_eq!(item(&sandbox.run(0), "a")["attempts"], 2);
    let metrics = sandbox.gyre(&["metrics", "--json"]).json()["metrics"].take();
    assert_eq!(
        (&metrics[0]["dimensions"], &metrics[3]["value"]),
        (&json!({"d": "2", "event_type": "e"}), &json!(2.5))
    );
}
