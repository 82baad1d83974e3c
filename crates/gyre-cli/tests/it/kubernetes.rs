//! Agents in pods, and the files in `deploy`.

mod rig;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use self::rig::{Cluster, Image, rig, run};
use crate::farm::Farm;
use crate::support::{Running, Sandbox, assert_contains, eventually, item};

const PODS: &str = "kubectl get pods -l gyre/fleet -o name";

#[test]
fn an_agent_leaves_when_idle_and_not_while_it_works() {
    let farm = Farm::with_spec("[[item]]\nname = 'slow'\ncommand = 'sleep 1.5'");
    farm.user.gyre(&["run", "--no-wait"]).expect(0);
    let mut agent = Running::of(&mut farm.agent_command("one", &["--leave-when-idle", "1"]));
    eventually("the agent to leave", || agent.child().try_wait().unwrap().is_some());
    assert_contains(&agent.finish().expect(0).stderr, "lack of work");
    let report = farm.user.gyre(&["show", "last", "--json"]).expect(0).json();
    let slow = item(&report["jobs"][0], "slow");
    assert_eq!((&slow["verdict"], &slow["attempts"]), (&json!("passed"), &json!(1)));
}

#[test]
fn the_controller_guesses_no_cluster() {
    let mut user = Sandbox::new();
    let refusal = |user: &Sandbox, more: &[&str]| {
        user.gyre(&[&["kubernetes", "--fleet", "f"], more].concat()).expect(2).stderr
    };
    assert_contains(&refusal(&user, &[]), "GYRE_TOKEN");
    user.set("GYRE_SERVER", "http://127.0.0.1:1");
    user.set("GYRE_TOKEN", "unused");
    assert_contains(&refusal(&user, &[]), "--api");
    assert_contains(&refusal(&user, &["--api", "127.0.0.1:1", "--namespace", "n"]), "https://HOST:PORT");
    assert_contains(&refusal(&user, &["--api", "https://127.0.0.1:1", "--namespace", "a/b"]), "a/b");
}

#[test]
#[ignore = "needs .ci/kubernetes install"]
fn helm_and_compose_accept_their_files_and_refuse_bad_settings() {
    let helm = |action, settings: &str| {
        let settings = format!("image=gyre,{settings}");
        run(rig().args(["tool", "helm", action, "deploy/helm/gyre", "--set", &settings]))
    };
    helm("lint", "queues.linux.maxPods=5").expect(0);
    assert_contains(&helm("template", "").expect(0).stdout, "kind: PersistentVolumeClaim");
    let stateless = "server.replicas=2,server.database=postgres://db/gyre,server.storage=s3://gyre";
    let manifests = helm("template", stateless).expect(0).stdout;
    assert!(manifests.contains("--storage=s3://gyre") && !manifests.contains("PersistentVolumeClaim"));
    for (settings, named) in [
        ("server.replicas=2", "server.database"),
        ("server.enabled=false", "serverUrl"),
        ("queues.linux.slots=2", "maxPods"),
    ] {
        assert_contains(&helm("template", settings).expect(1).stderr, named);
    }

    let compose = |token| {
        let mut command = rig();
        command.args(["tool", "docker-compose", "-f", "deploy/compose.yaml", "config", "--quiet"]);
        run(command.envs([("POSTGRES_PASSWORD", "a"), ("S3_PASSWORD", "b"), ("GYRE_ADMIN_TOKEN", token)]))
    };
    compose("c").expect(0);
    assert_contains(&compose("").expect(1).stderr, "GYRE_ADMIN_TOKEN");
}

#[test]
#[ignore = "needs root, Docker and .ci/kubernetes install"]
fn pods_come_and_go_with_the_work_and_a_deleted_one_loses_nothing() {
    let image = Image::build();
    let cluster = Cluster::with_image(&image);
    install(&cluster, &image);
    assert_eq!(cluster.text(PODS), "");
    a_queue_grows_survives_deletions_and_shrinks(&cluster);
    pods_that_cannot_start_say_why_and_go(&cluster);

    let account = "--as system:serviceaccount:default:farm-controller";
    for call in ["get secret/farm-admin", "list secrets", "create pods -n kube-system", "patch podtemplates"]
    {
        assert_eq!(
            cluster.shell(&format!("kubectl auth can-i {call} {account}")).stdout.trim(),
            "no",
            "{call}"
        );
    }
}

/// With two controllers, and leases too long to run out within the test.
fn install(cluster: &Cluster, image: &Image) {
    let gate = cluster.user.path("gate");
    fs::create_dir(&gate).unwrap();
    fs::set_permissions(&gate, Permissions::from_mode(0o777)).unwrap();
    let values = json!({
        "image": image.0,
        "imagePullPolicy": "Never",
        "serverUrl": "http://127.0.0.1:7420",
        "podSpec": {"hostNetwork": true},
        "server": {"volume": {"emptyDir": {}}, "args": ["--lease=900"]},
        "controller": {"replicas": 2},
        "queues": {
            "linux": {
                "maxPods": 3,
                "idleSeconds": 3,
                "container": {"args": ["--min-free=1MiB"], "volumeMounts": [{"name": "gate", "mountPath": "/gate"}]},
                "podSpec": {"volumes": [{"name": "gate", "hostPath": {"path": gate}}]},
            },
            "absent": {"maxPods": 2, "image": "absent"},
            "crashing": {"maxPods": 1, "container": {"args": ["--no-such-flag"]}},
        },
    });
    cluster.user.write("values.json", values.to_string());
    cluster.text("helm install farm \"$CHART\" -f values.json --wait --timeout 90s");
    cluster.text("kubectl get secret farm-admin -o jsonpath={.data.token} | base64 -d >token");
    cluster
        .wait_for("gyre queues", |queues| ["linux", "absent", "crashing"].iter().all(|q| queues.contains(q)));
}

fn a_queue_grows_survives_deletions_and_shrinks(cluster: &Cluster) {
    cluster.user.write(
        "gyre.toml",
        r#"
        [[item]]
        name = "{{n}}"
        matrix.n = ["a", "b", "c", "d", "e"]
        command = '''
        test ! -e /var/run/secrets/kubernetes.io || exit 1
        env; cat /proc/[0-9]*/environ
        echo {{n}} >>/gate/begun
        until [ -e /gate/open ]; do sleep 0.2; done
        '''
        "#,
    );
    let wait_for_starts = |count| {
        cluster.wait_for("cat gate/begun 2>/dev/null || true", |begun| begun.lines().count() == count)
    };
    cluster.text("gyre run --queue linux --no-wait");
    wait_for_starts(3);
    let three = "pod/farm-agent-linux-0\npod/farm-agent-linux-1\npod/farm-agent-linux-2\n";
    assert_eq!(cluster.text(PODS), three);

    // One pod may finish its item, another is killed, and the controllers start afresh.
    cluster.text("kubectl delete pod farm-agent-linux-0 --wait=false");
    cluster.text("kubectl delete pod farm-agent-linux-1 --grace-period=1 --wait=false");
    cluster.text("kubectl delete pod -l app.kubernetes.io/component=controller --wait=false");
    wait_for_starts(4);
    assert_eq!(cluster.text(PODS), three);

    cluster.user.write("gate/open", "");
    let report = cluster.json("gyre wait last --json");
    let items = report["jobs"][0]["items"].as_array().unwrap();
    let mut attempts: Vec<_> = items.iter().map(|item| item["attempts"].as_u64().unwrap()).collect();
    attempts.sort();
    assert_eq!((&report["verdict"], attempts), (&json!("passed"), vec![1, 1, 1, 1, 2]));

    let decode = "'go-template={{range .data}}{{base64decode .}} {{end}}'";
    let tokens = cluster.text(&format!("kubectl get secret farm-agents -o {decode}"));
    let log = cluster.text("gyre logs last a");
    assert!(log.contains("GYRE_POD_UID=") && !tokens.trim().is_empty(), "{log}");
    assert!(tokens.split_whitespace().all(|token| !log.contains(token)), "{log}");

    cluster.wait_for(PODS, str::is_empty);
    cluster.wait_for("gyre agents --json", |agents| !agents.contains("farm-agent"));
}

fn pods_that_cannot_start_say_why_and_go(cluster: &Cluster) {
    cluster.text("gyre run --queue crashing --no-wait; gyre run --queue absent --no-wait");
    cluster.wait_for("kubectl get events --field-selector involvedObject.kind=PodTemplate", |events| {
        events.contains("ErrImageNeverPull") && events.contains("--no-such-flag")
    });
    assert_eq!(cluster.text(PODS).matches("absent").count(), 2);
    cluster.text("gyre cancel last");
    cluster.wait_for(PODS, |pods| !pods.contains("absent"));

    // Mending the template is enough, and an upgrade keeps the tokens.
    let mended = "--set-json 'queues.crashing.container.args=[\"--min-free=1MiB\"]'";
    cluster.text(&format!("helm upgrade farm \"$CHART\" -f values.json {mended}"));
    cluster.wait_for("gyre agents --json", |agents| agents.contains("farm-agent-crashing-0"));
}
